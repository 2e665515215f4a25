//! Reads and judges every Service in a cluster, and counts what it finds.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Client;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};

use super::api::{self, NAMESPACES, Object, SERVICES};
use super::inventory::{Audited, Inventory, Namespaces, Summary};
use super::{Error, is_covered};
use crate::document::Source;
use crate::engine::Inspection;
use crate::policy::{Level, Policy};
use crate::service::StringMap;

pub struct Audit {
    pub service_count: usize,
    /// Those with something to report, by name.
    pub services: Vec<Audited>,
    pub unreadable: Vec<String>,
}

/// The counts that `audit` prints and `serve` exposes.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub by_rule: BTreeMap<String, BTreeMap<Level, usize>>,
    pub would_change: usize,
    pub stale_hashes: usize,
    pub drifted_twins: usize,
}

impl Totals {
    pub fn add(&mut self, inspection: &Inspection) {
        for finding in &inspection.findings {
            *self.by_rule.entry(finding.rule.to_string()).or_default().entry(finding.level).or_default() += 1;
        }
        self.would_change += usize::from(!inspection.changes.is_empty());
        self.stale_hashes += usize::from(inspection.stale_hash);
        self.drifted_twins += usize::from(!inspection.drifted_twins.is_empty());
    }
}

pub(super) fn labels_of(namespace: &Object) -> Arc<StringMap<'static>> {
    #[derive(Deserialize)]
    struct Outline {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        labels: BTreeMap<String, String>,
    }
    Arc::new(
        namespace.read::<Outline>().map(|outline| outline.metadata.labels.into_iter().collect()).unwrap_or_default(),
    )
}

/// Reads Namespaces only if the policy needs them, so that listing Services is enough of a right.
pub(super) async fn read_namespaces(client: &Client, policy: &Policy) -> Result<Namespaces, Error> {
    let mut namespaces = Namespaces::default();
    if policy.reads_namespace_labels() {
        let add = |page: Vec<Object>, _| {
            namespaces.extend(page.iter().map(|object| (object.name().to_owned(), labels_of(object))))
        };
        api::list(&NAMESPACES.all(client), ListParams::default(), add).await?;
    }
    Ok(namespaces)
}

/// `progress` gets the number of Services read and, if it is known, the number to come.
pub async fn run(
    client: &Client,
    policy: &Policy,
    own_namespace: &str,
    mut progress: impl FnMut(usize, Option<i64>),
) -> Result<Audit, Error> {
    let namespaces = read_namespaces(client, policy).await?;
    let mut inventory = Inventory::default();
    let mut unreadable = Vec::new();
    api::list(&SERVICES.all(client), ListParams::default(), |page, remaining| {
        for object in page {
            let labels = namespaces.get(object.namespace()).map(|labels| &**labels);
            match Summary::read(&object, policy, labels, |name| is_covered(name, own_namespace)) {
                Ok(summary) => drop(inventory.insert(Arc::new(summary))),
                Err(error) => unreadable.push(format!("{}/{}: {error}", object.namespace(), object.name())),
            }
        }
        progress(inventory.service_count(), remaining);
    })
    .await?;
    Ok(Audit { service_count: inventory.service_count(), services: inventory.audit().collect(), unreadable })
}

/// The policy in the ConfigMap that the chart installs.
pub async fn installed_policy(client: &Client, namespace: &str) -> Result<Option<Source>, Error> {
    let config_maps =
        api::Kind { api_version: "v1", kind: "ConfigMap", plural: "configmaps" }.within(client, namespace);
    let Some(object) = config_maps.get_opt("portkeeper-policy").await? else { return Ok(None) };
    let name = format!("ConfigMap {namespace}/portkeeper-policy");
    Ok(object.read::<serde_json::Value>()?["data"]["policy.yaml"].as_str().map(|text| Source::new(&name, text)))
}
