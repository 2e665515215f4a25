//! Judges a stored Service, for `audit` and for the metrics.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{CustomInput, Draft, Facts, Finding, Stage, Write, Writer, hash, twins};
use crate::policy::{Level, Policy, Rule, Settings};
use crate::service::{Namespace, Service};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    pub findings: Vec<Finding>,
    /// What the next write would change, beside the hash.
    pub changes: Vec<String>,
    /// What it would change but for the quiet manager that writes the Service.
    pub held_back: Vec<String>,
    pub stale_hash: bool,
    /// Twinned port numbers that differ from the last-applied annotation.
    pub drifted_twins: Vec<i32>,
    /// Node ports that it held before the pools were as they are. They stay.
    pub outside_pool: Vec<i32>,
}

impl Inspection {
    /// `service` was read on its own, and has its defaults applied.
    pub fn of(service: &Service, policy: &Policy, settings: &Arc<Settings>, namespace: Option<&Namespace>) -> Self {
        let write = Write { service, old: Some(service), writer: Writer::Unknown, stage: Stage::Stored };
        if write.is_exempt() {
            return Self::default();
        }
        let mut draft = Draft::new(write, policy, settings.clone());
        let findings = draft.decide(Facts::default(), |draft| {
            let object: Value = serde_json::from_str(service.source).unwrap_or_default();
            CustomInput::offline(draft, object.clone(), object, namespace)
        });
        let changes = |draft: &Draft| {
            draft.edits().iter().filter(|edit| edit.is_substantial()).map(ToString::to_string).collect()
        };
        let is_misplaced =
            |port: &i32| settings.level(Rule::NodePortPool) != Level::Off && policy.is_misplaced(settings, *port);
        Self {
            findings,
            changes: changes(&draft),
            held_back: if draft.is_quiet {
                changes(&Draft::begin(write, policy, settings.clone(), false))
            } else {
                Vec::new()
            },
            stale_hash: !draft.is_quiet && hash::is_stale(service, settings),
            drifted_twins: twins::drift(service),
            outside_pool: BTreeSet::from_iter(service.spec.node_ports().filter(is_misplaced)).into_iter().collect(),
        }
    }

    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
            && self.changes.is_empty()
            && self.held_back.is_empty()
            && !self.stale_hash
            && self.drifted_twins.is_empty()
            && self.outside_pool.is_empty()
    }
}
