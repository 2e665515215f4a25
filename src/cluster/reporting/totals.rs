//! The counts that `audit` prints and `serve` exposes.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::engine::Inspection;
use crate::policy::Level;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub by_rule: BTreeMap<String, BTreeMap<Level, usize>>,
    pub would_change: usize,
    pub stale_hashes: usize,
    pub drifted_twins: usize,
    pub ports_outside_pool: usize,
}

impl Totals {
    pub fn add(&mut self, inspection: &Inspection) {
        for finding in &inspection.findings {
            *self.by_rule.entry(finding.rule.to_string()).or_default().entry(finding.level).or_default() += 1;
        }
        self.would_change += usize::from(!inspection.changes.is_empty());
        self.stale_hashes += usize::from(inspection.stale_hash);
        self.drifted_twins += usize::from(!inspection.drifted_twins.is_empty());
        self.ports_outside_pool += inspection.outside_pool.len();
    }
}
