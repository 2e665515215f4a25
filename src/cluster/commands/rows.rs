//! The list that `portkeeper ports` prints.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::details::Details;
use super::{Filter, Node, RefusedPool, Snapshot};
use crate::cluster::reporting::Fill;
use crate::policy::Policy;
use crate::ports::{Key, PortUse, Time, Usage};
use crate::service::{Ranges, ServiceName, Target, Transport};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Held,
    Reserved,
    Claimed,
    Unreadable,
}

/// Every row has every key. `docs/feed.md` describes them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'s> {
    pub node_port: i32,
    pub state: State,
    namespace: Option<String>,
    name: Option<String>,
    ports: Vec<PortRow>,
    pub health_check: bool,
    pub pool: Option<String>,
    pub expires_at: Option<Time>,
    pub forever: bool,
    pub external: Vec<String>,
    pub problem: Option<&'s str>,
    #[serde(flatten)]
    pub details: Cow<'s, Details>,
    #[serde(skip)]
    pub usage: Option<Usage>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PortRow {
    name: String,
    port: i32,
    protocol: Transport,
    target_port: Target<'static>,
    app_protocol: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddressRow<'s> {
    pub address: String,
    pub kind: &'static str,
    pub state: State,
    #[serde(flatten)]
    pub service: &'s ServiceName,
    pub expires_at: Option<Time>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing<'s> {
    pub node_ports: Vec<Row<'s>>,
    pub addresses: Vec<AddressRow<'s>>,
    nodes: Vec<Node>,
    pub usage: Vec<Fill>,
    /// The gaps between the pools, if there are any, and those within `namespacePools`.
    pub unpooled: Option<Ranges>,
    pub unclaimed: Option<Ranges>,
    pub refused_pools: Vec<&'s RefusedPool>,
}

impl Snapshot {
    pub fn listing(&self, policy: &Policy, filter: &Filter, nodes: Vec<Node>) -> Listing<'_> {
        let mut node_ports = self.rows();
        node_ports
            .retain(|row| row.usage.as_ref().map_or(filter.is_everything(), |usage| filter.includes(&usage.service)));
        let used: BTreeSet<&str> = node_ports.iter().filter_map(|row| row.pool.as_deref()).collect();
        let pools = self.pools.iter().filter(|(pool, _)| {
            let is_own = pool.is_claimed && filter.has_namespace(&pool.owner);
            self.is_partial || filter.namespace.is_none() || is_own || used.contains(&*pool.name())
        });
        let whole = filter.namespace.is_none().then(|| Fill::of_range(policy, self.range, &self.ledger, self.now.wall));
        let range = whole.as_ref().and_then(|whole| whole.range.as_ref()).filter(|_| policy.pooled.size() > 0);
        let claimed: Ranges = self.pools.iter().flat_map(|(pool, _)| pool.ranges.spans()).copied().collect();
        Listing {
            unpooled: range.map(|range| range.without(&policy.pooled)),
            unclaimed: policy.namespace_pools.as_ref().filter(|_| whole.is_some()).map(|all| all.without(&claimed)),
            usage: whole.into_iter().chain(pools.map(|(_, fill)| fill.clone())).collect(),
            refused_pools: self
                .refused_pools
                .iter()
                .filter(|refused| filter.has_namespace(&refused.namespace))
                .collect(),
            node_ports,
            addresses: self.address_rows(filter),
            nodes,
        }
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let mut claimants = BTreeMap::new();
        for claim in &self.claims {
            let is_open =
                |port: &i32| self.ledger.get(*port).and_then(|entry| entry.record.latest()) <= Some(claim.after);
            claimants.extend(claim.ports().filter_map(Key::port).filter(is_open).map(|port| (port, &claim.service)));
        }
        let row = |port: i32| {
            let key = Key::Port(port);
            let (tenancy, claimant) =
                (self.tenancy(key), claimants.get(&port).filter(|_| !self.ledger.unreadable.contains_key(&key)));
            let holder = self.ledger.get(port).and_then(|entry| entry.holder.as_ref());
            let problem = self.ledger.unreadable.get(&key).map(|unreadable| &*unreadable.problem);
            let state = match (tenancy, claimant) {
                _ if holder.is_some() => State::Held,
                (Some(_), _) => State::Reserved,
                _ if problem.is_some() => State::Unreadable,
                (None, claimant) => claimant.map(|_| State::Claimed)?,
            };
            let claimed = || claimant.map(|service| Usage::none((*service).clone()));
            let usage = tenancy.map(|tenancy| tenancy.usage.clone()).or_else(claimed);
            let details = holder.and_then(|holder| self.details.get(holder.service())).map_or_default(Cow::Borrowed);
            let port_row = |used: &PortUse| PortRow {
                name: used.name.clone(),
                port: used.port,
                protocol: used.protocol,
                target_port: used.target_port.clone(),
                app_protocol: details.app_protocol(used),
            };
            Some(Row {
                node_port: port,
                state,
                namespace: usage.as_ref().map(|usage| usage.service.namespace.clone()),
                name: usage.as_ref().map(|usage| usage.service.name.clone()),
                ports: usage.iter().flat_map(|usage| &usage.ports).map(port_row).collect(),
                health_check: usage.as_ref().is_some_and(|usage| usage.health_check),
                pool: self.pools.iter().find(|(pool, _)| pool.ranges.contains(port)).map(|(pool, _)| pool.name()),
                forever: self.is_pinned(key),
                expires_at: tenancy.and_then(|tenancy| tenancy.expires_at),
                external: usage.as_ref().and_then(|usage| self.external_addresses(usage, state)).unwrap_or_default(),
                problem,
                details,
                usage,
            })
        };
        let ports: BTreeSet<i32> =
            self.ledger.everything().filter_map(|(key, _)| key.port()).chain(claimants.keys().copied()).collect();
        ports.into_iter().filter_map(row).collect()
    }

    /// Where a balancer takes the traffic for these ports, or last did.
    fn external_addresses(&self, usage: &Usage, state: State) -> Option<Vec<String>> {
        let ((key, balancer), port) = (self.balancer_of(&usage.service)?, usage.ports.first()?.port);
        let address =
            |host: &String| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        (state != State::Held || self.ledger.holds(&usage.service, key))
            .then(|| balancer.usage.hosts().iter().map(address).collect())
    }

    fn address_rows(&self, filter: &Filter) -> Vec<AddressRow<'_>> {
        let mut rows = Vec::new();
        for (key, own) in self.all_kept().filter(|(_, own)| filter.includes(own.service())) {
            let state = if self.ledger.holds(own.service(), key) { State::Held } else { State::Reserved };
            rows.extend(own.addresses(key).into_iter().map(|address| AddressRow {
                address,
                kind: key.kind(),
                state,
                service: own.service(),
                expires_at: own.expires_at,
            }));
        }
        rows.sort_by_key(|row| (row.service, row.kind));
        rows
    }
}
