//! The cluster in numbers, for the metrics.

use std::iter::once;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Totals;
use crate::cluster::Cluster;
use crate::policy::{Policy, Pool};
use crate::ports::{Ledger, Time};
use crate::service::{Ranges, Span};

pub struct Statistics {
    pub services: usize,
    pub totals: Totals,
    pub fills: Vec<Fill>,
    pub unreadable_records: usize,
    pub unsaved_records: usize,
    pub lag: Duration,
    pub restored: u64,
    pub lost: u64,
}

/// How full the range or one pool is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fill {
    /// `None` for the whole range.
    pub pool: Option<String>,
    /// `None` for the whole range while that is unknown.
    pub range: Option<Ranges>,
    pub size: Option<i32>,
    pub held: usize,
    pub reserved: usize,
}

impl Fill {
    /// `range` is the API server's.
    pub fn of_range(policy: &Policy, range: Option<Span>, ledger: &Ledger, now: Time) -> Self {
        let whole = range.map(|range| range.narrowed(policy.node_port_range)).or(policy.node_port_range);
        Self::of(None, whole.map(|whole| Ranges::from_iter([whole])), ledger, now)
    }

    pub fn of_pool(pool: &Pool, ledger: &Ledger, now: Time) -> Self {
        Self::of(Some(pool.name()), Some(pool.ranges.clone()), ledger, now)
    }

    fn of(pool: Option<String>, range: Option<Ranges>, ledger: &Ledger, now: Time) -> Self {
        let spans = range.as_ref().map_or(&[Span::ALL_PORTS][..], Ranges::spans);
        let entries = || spans.iter().flat_map(|span| ledger.within(*span));
        let held = entries().filter(|entry| entry.holder.is_some()).count();
        let reserved = entries().filter(|entry| entry.reservation(now).is_some()).count();
        Self { pool, size: range.as_ref().map(Ranges::size), range, held, reserved }
    }
}

impl Statistics {
    /// `None` until the cluster has been read.
    pub fn of(cluster: &Cluster, policy: &Policy) -> Option<Self> {
        let (lag, events) = (cluster.allocator.lag()?, &cluster.allocator.events);
        let services = cluster.mirror.inventory().service_count();
        let mut totals = Totals::default();
        cluster.audit().for_each(|service| totals.add(&service.inspection));
        let pools = cluster.namespaces.grants().pools(policy);
        Some(cluster.allocator.look(|keeper, now| {
            Self {
                services,
                totals,
                fills: once(Fill::of_range(policy, keeper.range, &keeper.ledger, now.wall))
                    .chain(pools.iter().map(|pool| Fill::of_pool(pool, &keeper.ledger, now.wall)))
                    .collect(),
                unreadable_records: keeper.ledger.unreadable.len(),
                unsaved_records: keeper.ledger.unsaved_count(),
                lag,
                restored: events.restored.load(Ordering::Relaxed),
                lost: events.lost.load(Ordering::Relaxed),
            }
        }))
    }
}
