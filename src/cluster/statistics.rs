//! The cache in numbers, for the metrics.

use std::sync::atomic::Ordering;

use serde::Serialize;

use super::Cluster;
use super::audit::Totals;
use super::record::Time;
use crate::policy::{Policy, Span};

pub struct Statistics {
    pub services: usize,
    pub totals: Totals,
    pub fills: Vec<Fill>,
    pub unreadable_records: usize,
    pub restored: u64,
    pub lost: u64,
}

/// How full the range or one pool is.
#[derive(Debug, Serialize)]
pub struct Fill {
    /// The scope's name, or `None` for the whole range.
    pub pool: Option<String>,
    /// `None` for the whole range without `nodePortRange`.
    pub range: Option<Span>,
    pub size: Option<i32>,
    pub held: usize,
    pub reserved: usize,
}

impl Fill {
    pub(super) fn all(policy: &Policy, held: &[i32], reserved: &[i32]) -> Vec<Self> {
        let pools = policy.pools().map(|(name, span)| (Some(name.to_owned()), Some(span)));
        let fill = |(pool, range): (_, Option<Span>)| {
            let count =
                |ports: &[i32]| ports.iter().filter(|port| range.is_none_or(|range| range.contains(**port))).count();
            Self { pool, range, size: range.map(Span::size), held: count(held), reserved: count(reserved) }
        };
        [(None, policy.node_port_range)].into_iter().chain(pools).map(fill).collect()
    }
}

impl Cluster {
    pub fn statistics(&self) -> Statistics {
        let cache = self.cache();
        let mut totals = Totals::default();
        cache.inventory.audit().for_each(|service| totals.add(&service.inspection));
        let held: Vec<i32> = cache.inventory.held_ports().collect();
        let reserved: Vec<i32> = cache.reserved_ports(Time::now()).collect();
        Statistics {
            services: cache.inventory.service_count(),
            totals,
            fills: Fill::all(&self.policy.load(), &held, &reserved),
            unreadable_records: cache.records.values().filter(|stored| stored.record.is_err()).count(),
            restored: self.announcements.restored.load(Ordering::Relaxed),
            lost: self.announcements.lost.load(Ordering::Relaxed),
        }
    }
}
