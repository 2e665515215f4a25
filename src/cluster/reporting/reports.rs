//! Publishes the findings as one PolicyReport per namespace.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use kube::Client;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};

use super::Audited;
use crate::cluster::api::{self, Kind};
use crate::cluster::{Error, Mirror};
use crate::policy::Level;

const REPORTS: Kind = Kind { api_version: "wgpolicyk8s.io/v1alpha2", kind: "PolicyReport", plural: "policyreports" };
const NAME: &str = "portkeeper";
const PERIOD: Duration = Duration::from_secs(5);
/// Every so many periods, reports that someone changed or deleted are written again.
const PERIODS_PER_REFRESH: u32 = 60;
/// Keeps a report within what etcd stores. Its summary counts everything.
const MAX_RESULTS: usize = 1000;

/// A digest of each namespace's report; `None` for one whose content isn't known.
type Published = BTreeMap<String, Option<u64>>;

pub struct Reports {
    pub client: Client,
    pub mirror: Arc<Mirror>,
}

impl Reports {
    pub async fn run(self) {
        self.mirror.until_listed().await;
        let mut published = None;
        for round in (0..PERIODS_PER_REFRESH).cycle() {
            published.take_if(|_| round == 0);
            match self.publish(&mut published).await {
                // The definition isn't installed, and may be later.
                Err(error) if error.status() == Some(404) => published = None,
                Err(error) => tracing::warn!(%error, "can't publish PolicyReports; retrying"),
                Ok(()) => {}
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    async fn publish(&self, published: &mut Option<Published>) -> Result<(), Error> {
        let published = match published {
            Some(published) => published,
            None => published.insert(self.existing_reports().await?),
        };
        let services: Vec<Audited> =
            self.mirror.inventory().audit().filter(|service| !service.inspection.findings.is_empty()).collect();
        let mut obsolete = published.clone();
        for services in services.chunk_by(|a, b| a.name.namespace == b.name.namespace) {
            let (namespace, report) = (&services[0].name.namespace, report(services));
            let digest = Some(FixedState::default().hash_one(report.to_string()));
            if obsolete.remove(namespace) != Some(digest) {
                match api::apply(&REPORTS.within(&self.client, namespace), NAME, NAME, &report).await {
                    // One terminating namespace must not hold up the rest.
                    Err(error) if error.status() == Some(403) => {
                        tracing::warn!(namespace, %error, "can't publish a PolicyReport")
                    }
                    result => drop(result?),
                }
                published.insert(namespace.clone(), digest);
            }
        }
        for namespace in obsolete.into_keys() {
            REPORTS.within(&self.client, &namespace).delete(NAME, &DeleteParams::default()).await?;
            published.remove(&namespace);
        }
        Ok(())
    }

    async fn existing_reports(&self) -> Result<Published, Error> {
        let mut existing = Published::new();
        let ours = ListParams::default().labels("app.kubernetes.io/managed-by=portkeeper");
        api::list(&REPORTS.all(&self.client), ours, |page, _| {
            existing.extend(page.iter().map(|report| (report.namespace().to_owned(), None)))
        })
        .await?;
        Ok(existing)
    }
}

fn report(services: &[Audited]) -> Value {
    let findings = || {
        services.iter().flat_map(|service| service.inspection.findings.iter().map(move |finding| (service, finding)))
    };
    let count = |level| findings().filter(|(_, finding)| finding.level == level).count();
    let results = findings().take(MAX_RESULTS).map(|(Audited { name, uid, .. }, finding)| {
        json!({
            "source": NAME,
            "policy": NAME,
            "rule": finding.rule,
            "result": if finding.level == Level::Deny { "fail" } else { "warn" },
            "message": format!("{}: {}", finding.path, finding.explanation()),
            "resources": [{"apiVersion": "v1", "kind": "Service", "namespace": name.namespace, "name": name.name, "uid": uid}],
        })
    });
    REPORTS.manifest(json!({
        "metadata": {"name": NAME, "labels": {"app.kubernetes.io/managed-by": NAME}},
        "summary": {"pass": 0, "fail": count(Level::Deny), "warn": count(Level::Warn), "error": 0, "skip": 0},
        "results": results.collect::<Vec<_>>(),
    }))
}
