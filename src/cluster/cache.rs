//! This replica's picture of the cluster. It may lag, so whatever must be right is confirmed live.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::inventory::{Inventory, Summary};
use super::namespaces::Namespaces;
use super::record::{Record, Tenancy, Time};
use super::store::Stored;
use crate::policy::Span;
use crate::service::ServiceName;

#[derive(Default)]
pub struct Cache {
    pub inventory: Inventory,
    pub namespaces: Namespaces,
    pub records: BTreeMap<i32, Stored>,
    /// Ports that were given up, until their records say so.
    pub releases: HashMap<i32, Tenancy>,
    /// Ports whose claims are on their way from this replica to its watch.
    pub picking: HashMap<i32, Time>,
    /// From the lowest to the highest port seen in use.
    pub seen: Option<Span>,
    /// Whether any port was seen that nobody typed.
    pub has_seen_draw: bool,
    /// Ports whose records may be out of date.
    pub unsettled: HashMap<i32, Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Cause {
    Record,
    Service,
}

impl Cache {
    pub fn record(&self, port: i32) -> Option<&Record> {
        self.records.get(&port)?.readable()
    }

    /// The readable records that mention a Service.
    pub fn records_of(&self, name: &ServiceName) -> BTreeMap<i32, Stored> {
        let mentions =
            |stored: &Stored| stored.readable().is_some_and(|record| record.services().any(|service| service == name));
        self.records
            .iter()
            .filter(|(_, stored)| mentions(stored))
            .map(|(port, stored)| (*port, stored.clone()))
            .collect()
    }

    pub fn unsettle(&mut self, port: i32, cause: Cause) {
        let known = self.unsettled.entry(port).or_insert(cause);
        *known = cause.max(*known);
    }

    fn see(&mut self, port: i32) {
        let Span { first, last } = self.seen.unwrap_or(Span { first: port, last: port });
        self.seen = Some(Span { first: first.min(port), last: last.max(port) });
    }

    pub fn put_service(&mut self, summary: Arc<Summary>) {
        let previous = self.inventory.insert(summary.clone());
        self.has_seen_draw |= summary.has_drawn_ports;
        for (port, tenancy) in &summary.tenancies {
            self.see(*port);
            if self.releases.get(port).is_some_and(|release| release.service() == tenancy.service()) {
                self.releases.remove(port);
            }
            if self.record(*port).is_none_or(|record| record.holder.as_ref() != Some(tenancy)) {
                self.unsettle(*port, Cause::Service);
            }
        }
        if let Some(previous) = previous {
            self.note_releases(&previous, |port| summary.tenancy(port).is_none());
        }
    }

    pub fn remove_service(&mut self, name: &ServiceName) {
        if let Some(summary) = self.inventory.remove(name) {
            self.note_releases(&summary, |_| true);
        }
    }

    fn note_releases(&mut self, summary: &Summary, is_released: impl Fn(i32) -> bool) {
        for (port, tenancy) in summary.tenancies.iter().filter(|(port, _)| is_released(*port)) {
            self.releases.insert(*port, tenancy.clone().released(Time::now()));
            self.forget_recorded_release(*port);
            self.unsettle(*port, Cause::Service);
        }
    }

    pub fn put_record(&mut self, port: i32, stored: Stored) {
        if stored.readable().and_then(|record| record.holder.as_ref()).is_some_and(|holder| !holder.imported) {
            self.see(port);
        }
        self.records.insert(port, stored);
        self.picking.remove(&port);
        self.forget_recorded_release(port);
        self.unsettle(port, Cause::Record);
    }

    pub fn remove_record(&mut self, port: i32) {
        self.records.remove(&port);
        self.unsettle(port, Cause::Record);
    }

    fn forget_recorded_release(&mut self, port: i32) {
        if self.releases.get(&port).zip(self.record(port)).is_some_and(|(release, record)| record.reflects(release)) {
            self.releases.remove(&port);
        }
    }

    /// Whom a port that nobody seems to hold is kept for.
    pub fn reservation(&self, port: i32, now: Time) -> Option<&Tenancy> {
        let tenancy = self.releases.get(&port).or_else(|| self.record(port)?.holder.as_ref());
        tenancy.filter(|tenancy| !tenancy.is_expired(now) && self.inventory.holder(port).is_none())
    }

    pub fn reserved_ports(&self, now: Time) -> impl Iterator<Item = i32> {
        let unrecorded = self.releases.keys().filter(|port| !self.records.contains_key(port));
        unrecorded.chain(self.records.keys()).copied().filter(move |port| self.reservation(*port, now).is_some())
    }

    /// The other Services that may hold a port, by the cache and by `record`.
    pub fn rivals(&self, port: i32, record: Option<&Record>, service: &ServiceName) -> Vec<ServiceName> {
        let cached = self.inventory.holder(port).map(Tenancy::service);
        let mut rivals: Vec<ServiceName> = cached
            .into_iter()
            .chain(record.into_iter().flat_map(Record::possible_holders))
            .filter(|rival| *rival != service)
            .cloned()
            .collect();
        rivals.dedup();
        rivals
    }
}
