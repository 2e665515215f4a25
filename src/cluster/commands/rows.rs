//! The list that `portkeeper ports` prints.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Snapshot;
use crate::cluster::reporting::Fill;
use crate::policy::Policy;
use crate::ports::{Time, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Held,
    Reserved,
    Claimed,
    Unreadable,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'s> {
    pub node_port: i32,
    pub state: State,
    #[serde(flatten)]
    pub usage: Option<Usage>,
    pub pool: Option<&'s str>,
    pub expires_at: Option<Time>,
    pub external: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<&'s str>,
}

impl Snapshot {
    pub fn rows<'s>(&'s self, policy: &'s Policy) -> Vec<Row<'s>> {
        let mut claimants = BTreeMap::new();
        for claim in &self.claims {
            let is_open =
                |port: &i32| self.ledger.get(*port).and_then(|entry| entry.record.latest()) <= Some(claim.after);
            claimants.extend(claim.ports().filter(is_open).map(|port| (port, &claim.service)));
        }
        let row = |port: i32| {
            let (tenancy, claimant) =
                (self.tenancy(port), claimants.get(&port).filter(|_| !self.ledger.unreadable.contains_key(&port)));
            let holder = self.ledger.get(port).and_then(|entry| entry.holder.as_ref());
            let problem = self.ledger.unreadable.get(&port).map(|unreadable| &*unreadable.problem);
            let state = match (tenancy, claimant) {
                _ if holder.is_some() => State::Held,
                (Some(_), _) => State::Reserved,
                _ if problem.is_some() => State::Unreadable,
                (None, claimant) => claimant.map(|_| State::Claimed)?,
            };
            let claimed = || {
                claimant.map(|service| Usage { service: (*service).clone(), ports: Vec::new(), health_check: false })
            };
            Some(Row {
                node_port: port,
                state,
                usage: tenancy.map(|tenancy| tenancy.usage.clone()).or_else(claimed),
                pool: policy.pool_of(port).map(|(name, _)| name),
                expires_at: tenancy.and_then(|tenancy| tenancy.expires_at),
                external: holder.and_then(|holder| self.external_addresses(&holder.usage)).unwrap_or_default(),
                problem,
            })
        };
        let ports: BTreeSet<i32> =
            self.ledger.entries().map(|(port, _)| port).chain(claimants.keys().copied()).collect();
        ports.into_iter().filter_map(row).collect()
    }

    pub fn fills(&self, policy: &Policy) -> Vec<Fill> {
        Fill::all(policy, self.range, &self.ledger, self.now.wall)
    }

    /// Where a balancer takes the traffic for these ports.
    fn external_addresses(&self, usage: &Usage) -> Option<Vec<String>> {
        let (hosts, port) = (self.hosts.get(&usage.service)?, usage.ports.first()?.port);
        let address =
            |host: &String| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Some(if hosts.is_empty() { vec!["pending".into()] } else { hosts.iter().map(address).collect() })
    }
}
