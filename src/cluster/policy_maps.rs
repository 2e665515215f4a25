//! The ConfigMap of the policy, and the copy of the last good one that replicas can start from.

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::{Api, Client};
use serde_json::json;

use super::api::{self, CONFIG_MAPS, in_time};
use super::{Error, registration};
use crate::document::Source;

pub const POLICY: &str = "portkeeper-policy";
pub const LAST_GOOD: &str = "portkeeper-policy-last-good";
pub const KEY: &str = "policy.yaml";

pub async fn read(client: &Client, namespace: &str, name: &str) -> Result<Option<Source>, Error> {
    let text =
        api::get::<ConfigMap>(client, namespace, name).await?.and_then(|config_map| config_map.data?.remove(KEY));
    Ok(text.map(|text| Source::new(&format!("ConfigMap {namespace}/{name}"), &text)))
}

pub async fn uid(client: &Client, namespace: &str) -> Result<Option<String>, Error> {
    Ok(api::get::<ConfigMap>(client, namespace, POLICY).await?.and_then(|config_map| config_map.metadata.uid))
}

/// The webhook's Service owns it, so that a later install doesn't start from this one's policy.
pub async fn save_last_good(client: &Client, namespace: &str, text: &str) -> Result<(), Error> {
    let save = async {
        let owner = Api::<Service>::namespaced(client.clone(), namespace).get(registration::NAME).await?.metadata;
        let metadata = json!({
            "name": LAST_GOOD,
            "labels": api::own_labels(),
            "ownerReferences": [{"apiVersion": "v1", "kind": "Service", "name": owner.name, "uid": owner.uid}],
        });
        let manifest = CONFIG_MAPS.manifest(json!({"metadata": metadata, "data": {KEY: text}}));
        api::apply(&CONFIG_MAPS.within(client, namespace), LAST_GOOD, &manifest).await
    };
    in_time(save).await.map(drop)
}
