//! Whether the Deployment has moved on from a replica's pod template.

use kube::Client;
use kube::api::{ListParams, ObjectMeta};
use serde::Deserialize;

use super::NAME;
use crate::cluster::Error;
use crate::cluster::api::{self, Kind};

const REPLICA_SETS: Kind = Kind { api_version: "apps/v1", kind: "ReplicaSet", plural: "replicasets" };

#[derive(Default, Deserialize)]
struct ReplicaSet {
    metadata: ObjectMeta,
}

impl ReplicaSet {
    /// A rollback gives the highest to an old one.
    fn revision(&self) -> Option<u64> {
        self.metadata.annotations.as_ref()?.get("deployment.kubernetes.io/revision")?.parse().ok()
    }

    fn template_hash(&self) -> Option<&str> {
        self.metadata.labels.as_ref()?.get("pod-template-hash").map(String::as_str)
    }
}

pub async fn is_superseded(client: &Client, namespace: &str, template_hash: &str) -> Result<bool, Error> {
    let (mut own, mut latest) = (None, None);
    let params = ListParams::default().labels(&format!("app.kubernetes.io/name={NAME}"));
    api::list(&REPLICA_SETS.within(client, namespace), params, |set| {
        let set: ReplicaSet = set.read().unwrap_or_default();
        latest = latest.max(set.revision());
        if set.template_hash() == Some(template_hash) {
            own = set.revision();
        }
    })
    .await?;
    Ok(own.is_some() && own < latest)
}
