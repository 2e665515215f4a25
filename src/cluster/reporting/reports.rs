//! Publishes the findings as one report per namespace.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};

use super::Audited;
use crate::cluster::api::{self, Kind, MANAGED_BY, MANAGER};
use crate::cluster::{Cluster, Error};
use crate::policy::Level;

/// The first that is installed is used. The second is its successor, with the same fields.
const KINDS: [Kind; 2] = [
    Kind { api_version: "wgpolicyk8s.io/v1alpha2", kind: "PolicyReport", plural: "policyreports" },
    Kind { api_version: "openreports.io/v1alpha1", kind: "Report", plural: "reports" },
];
const NAME: &str = "portkeeper";
const PERIOD: Duration = Duration::from_secs(5);
/// Every so many periods, reports that someone changed or deleted are written again.
const PERIODS_PER_REFRESH: u32 = 60;
/// Keeps a report within what etcd stores. Its summary counts everything.
const MAX_RESULTS: usize = 1000;

/// A digest of each namespace's report; `None` for one whose content isn't known.
type Published = BTreeMap<String, Option<u64>>;

pub struct Reports(pub Arc<Cluster>);

impl Reports {
    pub async fn run(self) {
        self.0.mirror.until_listed().await;
        let (mut published, mut was_missing) = (None, false);
        for round in (0..PERIODS_PER_REFRESH).cycle() {
            published.take_if(|_| round == 0);
            let result = self.publish(&mut published).await;
            let is_missing = result.as_ref().is_err_and(|error| error.status() == Some(404));
            match result {
                Err(_) if is_missing && !was_missing && published.is_none() => {
                    tracing::warn!("no reports are published until wgpolicyk8s.io or openreports.io is installed");
                }
                Err(_) if is_missing => {}
                Err(error) => tracing::warn!(%error, "can't publish PolicyReports; retrying"),
                Ok(()) => {}
            }
            was_missing = is_missing && published.take().is_none();
            tokio::time::sleep(PERIOD).await;
        }
    }

    async fn publish(&self, published: &mut Option<(Kind, Published)>) -> Result<(), Error> {
        let (kind, published) = match published {
            Some(published) => published,
            None => published.insert(self.existing_reports().await?),
        };
        let mut services = self.0.audit().filter(|service| !service.inspection.findings.is_empty()).peekable();
        let mut obsolete = published.clone();
        while let Some(namespace) = &services.peek().map(|service| service.name.namespace.clone()) {
            let within = std::iter::from_fn(|| services.next_if(|service| service.name.namespace == *namespace));
            let report = kind.manifest(report(within));
            let digest = Some(FixedState::default().hash_one(report.to_string()));
            if obsolete.remove(namespace) != Some(digest) {
                match api::apply(&kind.within(&self.0.client, namespace), NAME, &report).await {
                    // One terminating namespace must not hold up the rest.
                    Err(error) if error.status() == Some(403) => {
                        tracing::warn!(namespace, %error, "can't publish a PolicyReport")
                    }
                    result => drop(result?),
                }
                published.insert(namespace.clone(), digest);
            }
            // This thread also hands out ports.
            tokio::task::yield_now().await;
        }
        for namespace in obsolete.into_keys() {
            kind.within(&self.0.client, &namespace).delete(NAME, &DeleteParams::default()).await?;
            published.remove(&namespace);
        }
        Ok(())
    }

    async fn existing_reports(&self) -> Result<(Kind, Published), Error> {
        match self.existing(KINDS[0]).await {
            Err(error) if error.status() == Some(404) => self.existing(KINDS[1]).await,
            existing => existing,
        }
    }

    async fn existing(&self, kind: Kind) -> Result<(Kind, Published), Error> {
        let (ours, mut existing) = (ListParams::default().labels(&format!("{MANAGED_BY}={MANAGER}")), Published::new());
        api::list(&kind.all(&self.0.client), ours, |report| existing.extend([(report.namespace().to_owned(), None)]))
            .await?;
        Ok((kind, existing))
    }
}

/// Takes the Services one by one, so that memory doesn't grow with the findings that are only counted.
fn report(services: impl Iterator<Item = Audited>) -> Value {
    let (mut results, mut failures, mut warnings) = (Vec::new(), 0, 0);
    for Audited { name, uid, inspection } in services {
        for finding in inspection.findings {
            let (result, count) =
                if finding.level == Level::Deny { ("fail", &mut failures) } else { ("warn", &mut warnings) };
            *count += 1;
            if results.len() < MAX_RESULTS {
                results.push(json!({
                    "source": NAME,
                    "policy": NAME,
                    "rule": finding.rule,
                    "result": result,
                    "message": format!("{}: {}", finding.path, finding.explanation()),
                    "resources": [
                        {"apiVersion": "v1", "kind": "Service", "namespace": name.namespace, "name": name.name, "uid": uid},
                    ],
                }));
            }
        }
    }
    json!({
        "metadata": {"name": NAME, "labels": api::own_labels()},
        "summary": {"pass": 0, "fail": failures, "warn": warnings, "error": 0, "skip": 0},
        "results": results,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_counts_the_findings_that_are_not_listed() {
        let finding = |level| json!({"rule": "r", "level": level, "path": "spec", "message": "m", "fix": ""});
        let service = json!({
            "namespace": "n", "name": "s", "findings": [finding("deny"), finding("warn"), finding("warn")],
            "changes": [], "heldBack": [], "staleHash": false, "driftedTwins": [], "outsidePool": [],
        });
        let report = report((0..400).map(|_| serde_json::from_value(service.clone()).unwrap()));
        assert_eq!([&report["summary"]["fail"], &report["summary"]["warn"]], [400, 800]);
        assert_eq!(report["results"].as_array().unwrap().len(), MAX_RESULTS);
    }
}
