//! What `portkeeper explain` says of one Service.

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::engine::{Family, predecessor, requested_profile};
use crate::policy::{Granted, Mode, Policy, Pool, Settings};
use crate::ports::{Entry, Former, Keeper, Recall, Tenancy, Time};
use crate::service::{Metadata, Namespace, ServiceName, Span};

const OBSERVED: &str = "portkeeper only observes this Service";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    #[serde(flatten)]
    pub service: ServiceName,
    pub exists: bool,
    pub scope: Option<String>,
    pub mode: Mode,
    pub pool: Option<Pool>,
    pub pool_problem: Option<String>,
    pub profile: Option<String>,
    pub retention_seconds: u64,
    pub exceptions: Vec<Granted>,
    pub held: Vec<Kept>,
    pub reserved: Vec<Kept>,
    /// For each use, the port that it has or had last.
    pub recreate: Vec<Kept>,
    pub addresses: Vec<KeptAddress>,
    pub last_change: Option<String>,
    pub events: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    pub node_port: i32,
    pub used_for: String,
    pub forever: bool,
    pub expires_at: Option<Time>,
    /// Why a recreate wouldn't get it.
    pub lost: Option<String>,
}

/// What the Service has or had last, of one kind.
#[derive(Serialize, Deserialize)]
pub struct KeptAddress {
    pub kind: String,
    pub addresses: Vec<String>,
    /// Why a recreate wouldn't ask for it.
    pub lost: Option<String>,
}

fn addresses(recall: &Recall, settings: &Settings) -> Vec<KeptAddress> {
    let kept = |Former { key, tenancy, lost }| {
        let is_kept = if key.is_balancer() { settings.balancer_address.is_some() } else { settings.keeps_cluster_ip };
        let observed = (settings.mode == Mode::Observe).then_some(OBSERVED);
        let setback = (!is_kept).then_some("the policy doesn't keep it").or(observed).map(str::to_owned);
        KeptAddress { kind: key.kind().into(), addresses: tenancy.addresses(key), lost: lost.or(setback) }
    };
    [recall.cluster_ip(Family::V4), recall.cluster_ip(Family::V6), recall.balancer()]
        .into_iter()
        .flatten()
        .map(kept)
        .collect()
}

/// A port that the Service holds or once held.
type Had<'l> = (i32, &'l Entry, &'l Tenancy);

/// What it holds, and what it gave up with the latest first.
fn ports<'l>(Recall { ledger, service, .. }: &Recall<'l>) -> (Vec<Had<'l>>, Vec<Had<'l>>) {
    let (mut held, mut earlier) = (Vec::new(), Vec::new());
    for (port, entry) in ledger.entries_of(service) {
        match entry.holder.as_ref().filter(|holder| holder.service() == *service) {
            Some(hold) => held.push((port, entry, hold)),
            None => earlier.extend(entry.record.of(service).map(|tenancy| (port, entry, tenancy))),
        }
    }
    earlier.sort_by_key(|(.., tenancy)| Reverse((tenancy.position, tenancy.released_at)));
    (held, earlier)
}

fn last_change(recall: &Recall, held: &[Had], earlier: &[Had]) -> Option<String> {
    let &(port, entry, tenancy) = earlier.iter().find(|(.., tenancy)| !tenancy.usage.is_for_any_port())?;
    let when = tenancy.released_at.map_or_default(|time| format!(" at {time}"));
    let outcome = match held.iter().find(|(.., hold)| hold.usage.shares_a_port_with(&tenancy.usage)) {
        Some((new, ..)) => {
            let cause = recall.loss(port, entry, tenancy);
            format!(
                " and now has {new}: {}",
                cause.as_deref().unwrap_or("a write typed the new one, or wasn't reviewed")
            )
        }
        None => ": the port, its type or the Service was removed".into(),
    };
    Some(format!("{} gave up {port}{when}{outcome}", tenancy.usage.describe()))
}

/// Of the ports that had one use, the first.
fn one_for_each_use<'h, 'l>(ports: &'h [Had<'l>]) -> impl Iterator<Item = &'h Had<'l>> {
    let mut seen = HashSet::default();
    ports.iter().filter(move |(.., tenancy)| tenancy.usage.is_for_any_port() || seen.insert(tenancy.usage.describe()))
}

impl Explanation {
    /// `exists` and `events` are left to the asker, whose own rights decide what they show.
    pub(super) fn of(metadata: &Metadata, namespace: &Namespace, policy: &Policy, keeper: &Keeper, now: Time) -> Self {
        let service = ServiceName { namespace: namespace.name.clone(), name: metadata.name.to_string() };
        let (settings, predecessor) = (policy.select(metadata, Some(namespace)).settings, predecessor(metadata));
        let range = keeper.range.unwrap_or(Span::ALL_PORTS).narrowed(policy.node_port_range);
        let recall =
            Recall { ledger: &keeper.ledger, service: &service, predecessor: predecessor.as_ref(), range, now };
        let (held, earlier) = ports(&recall);
        let kept = |&(port, entry, tenancy): &Had| Kept {
            node_port: port,
            used_for: tenancy.usage.describe(),
            forever: entry.record.is_pinned_to(&service),
            expires_at: tenancy.expires_at,
            lost: recall.loss(port, entry, tenancy).or_else(|| setback(&settings, entry, tenancy)),
        };
        let is_reserved = |(_, entry, _): &&Had| entry.reservation(now).is_some_and(|one| *one.service() == service);
        let applies = |Granted { exception, .. }: &Granted| {
            exception.namespace == service.namespace && exception.name.as_ref().is_none_or(|name| *name == service.name)
        };
        Self {
            exists: false,
            scope: settings.scope.clone(),
            mode: settings.mode,
            pool: settings.pool.clone(),
            pool_problem: settings.pool_problem.clone(),
            profile: requested_profile(metadata).map(str::to_owned).or(settings.profile.clone()),
            retention_seconds: settings.retention.as_secs(),
            exceptions: policy.exceptions.list().filter(applies).collect(),
            held: held.iter().map(kept).collect(),
            reserved: earlier.iter().filter(is_reserved).map(kept).collect(),
            recreate: one_for_each_use(if held.is_empty() { &earlier } else { &held }).map(kept).collect(),
            addresses: addresses(&recall, &settings),
            last_change: last_change(&recall, &held, &earlier),
            events: Vec::new(),
            service: service.clone(),
        }
    }
}

/// What the policy does to a port that is still the Service's.
fn setback(settings: &Settings, entry: &Entry, tenancy: &Tenancy) -> Option<String> {
    let is_forgotten =
        tenancy.is_held() && settings.retention.is_zero() && !entry.record.is_pinned_to(tenancy.service());
    let observed = (settings.mode == Mode::Observe).then_some(OBSERVED);
    observed.or(is_forgotten.then_some("its retention is 0s")).map(str::to_owned)
}
