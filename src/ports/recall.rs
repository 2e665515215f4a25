//! The node ports that a Service once had, and why it can't have one back.

use std::cmp::Reverse;

use super::{End, Entry, Key, Ledger, Tenancy, Time};
use crate::engine::{Remembered, Use};
use crate::service::ServiceName;
use crate::service::Span;

pub struct Recall<'a> {
    pub ledger: &'a Ledger,
    pub service: &'a ServiceName,
    /// The Service whose reservations it may take over.
    pub predecessor: Option<&'a ServiceName>,
    pub range: Span,
    pub now: Time,
}

impl Recall<'_> {
    /// What counts most comes first. Ports that the Service holds, or that `is_known`, are for inheritance to hand on.
    pub fn memory(&self, is_known: impl Fn(i32) -> bool) -> Vec<Remembered> {
        let own = self.memory_of(self.service, &is_known);
        let Some(predecessor) = self.predecessor else { return own };
        let is_own =
            |port| is_known(port) || self.ledger.tenancies_of(self.service).any(|(own, _)| own == Key::Port(port));
        let inherited = match self.has_succeeded() {
            true => self.memory_of(predecessor, &is_own),
            false => self.memory_of(predecessor, &|port| is_known(port) || self.ledger.holds(self.service, port)),
        };
        let (first, last): (Vec<_>, Vec<_>) =
            inherited.into_iter().partition(|one| one.lost.is_none() && !self.has_succeeded());
        [first, own, last].concat()
    }

    /// Whether it has taken a port over before. The predecessor's name may be another Service's by now.
    pub fn has_succeeded(&self) -> bool {
        self.ledger.everything_of(self.service).any(|(_, entry)| {
            let both = self
                .predecessor
                .and_then(|predecessor| entry.record.of(predecessor))
                .zip(entry.record.of(self.service));
            both.is_some_and(|(earlier, own)| earlier.position < own.position)
        })
    }

    pub(super) fn is_stranger(&self, other: &Tenancy) -> bool {
        other.service() != self.service && Some(other.service()) != self.predecessor
    }

    /// Why the Service can't have the key of that tenancy back, if it can't.
    pub fn loss(&self, key: impl Into<Key>, entry: &Entry, tenancy: &Tenancy) -> Option<String> {
        let is_stranger = |other: &&Tenancy| self.is_stranger(other);
        let holder = entry.holder.as_ref().filter(|holder| holder.service() != self.service);
        let taker = holder.or(entry.record.current(self.now).filter(is_stranger));
        let taker = taker.or_else(|| self.ledger.balancer_rivals(tenancy, self.now).find(is_stranger));
        match (tenancy.end(self.now), taker) {
            (Some(End::Expired), _) => {
                Some(format!("its reservation expired at {}", tenancy.expires_at.unwrap_or(self.now)))
            }
            (Some(End::Released), _) if tenancy.moved => {
                Some("its reservation was moved to another Service".to_owned())
            }
            (Some(End::Released), _) => Some("its reservation was released".to_owned()),
            (None, Some(taker)) if taker.service() == tenancy.service() => {
                Some(format!("{} still holds it", taker.service()))
            }
            (None, Some(taker)) => Some(format!("{} has taken it", taker.service())),
            (None, None) => key
                .into()
                .port()
                .filter(|port| !self.range.contains(*port))
                .map(|_| format!("it is outside the range {}", self.range)),
        }
    }

    /// Latest first.
    fn memory_of(&self, owner: &ServiceName, is_known: &dyn Fn(i32) -> bool) -> Vec<Remembered> {
        let (held, gone): (Vec<_>, Vec<_>) =
            self.ledger.entries_of(owner).partition(|(port, _)| is_known(*port) || self.ledger.holds(owner, *port));
        let mut had: Vec<(i32, &Entry, &Tenancy)> =
            gone.into_iter().filter_map(|(port, entry)| Some((port, entry, entry.record.of(owner)?))).collect();
        // Who asks for no retention doesn't want to hear that it has passed.
        had.retain(|(_, entry, tenancy)| tenancy.retention_seconds > 0 || entry.record.is_pinned_to(owner));
        // Only tenancies that came in together, from an export or another cluster, are left to the clock.
        had.sort_by_key(|(.., tenancy)| Reverse((tenancy.position, tenancy.is_held(), tenancy.released_at)));
        let latest = had.first().map(|(.., tenancy)| tenancy.position).filter(|_| held.is_empty());
        let used = || had.iter().map(|(.., tenancy)| *tenancy).filter(|tenancy| !tenancy.usage.is_for_any_port());
        let last = used().next().map(|tenancy| tenancy.position);
        let is_last = |tenancy: &Tenancy| Some(tenancy.position) == last;
        let last_ports = used().filter(|tenancy| is_last(tenancy)).map(|tenancy| tenancy.usage.ports.len());
        let had_one_port = held.is_empty() && last_ports.sum::<usize>() == 1;

        let mut memory = Vec::new();
        for &(node_port, entry, tenancy) in &had {
            let lost = self.loss(node_port, entry, tenancy);
            // Any port fits it, so a lost one would otherwise be mourned by every new port.
            let is_open = tenancy.usage.is_for_any_port() && (lost.is_none() || Some(tenancy.position) == latest);
            let ports = tenancy.usage.ports.iter().map(|used| Use::Port(used.to_port(node_port)));
            let uses = ports
                .chain(tenancy.usage.health_check.then_some(Use::HealthCheck))
                .chain(is_open.then_some(Use::AnyPort));
            memory.extend(uses.map(|used| Remembered {
                node_port,
                was_only_port: had_one_port && is_last(tenancy) && matches!(used, Use::Port(_)),
                used,
                lost: lost.clone(),
            }));
        }
        memory
    }
}

/// What both the warning and the Event say.
pub fn describe_loss(place: &str, node_port: i32, cause: &str) -> String {
    format!("{place} lost NodePort {node_port} and gets a new one: {cause}")
}
