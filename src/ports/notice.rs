//! What to tell a Service's owner. It is read off the stream, so only stored writes count, and
//! those that no review saw count too.

use foldhash::HashSet;

use super::addresses::describe_address_loss;
use super::claims::Claims;
use super::recall::{Recall, describe_loss};
use super::{Balancer, Former, Key, Ledger, Sighting, Time};
use crate::engine::{Family, Restored, Slot, has_typed_cluster_ip, node_ports, predecessor, typed_node_ports};
use crate::service::ServiceName;
use crate::service::Span;

const NOT_ASKED: &str =
    "portkeeper didn't fill this write; its namespace is excluded or only observed, or the webhook was off";
const NOT_TO_BE_HAD: &str = "it was in use or outside the Service range, or portkeeper didn't fill this write";
const OVERLAPPED: &str = "the write that had it wasn't known yet when this one was reviewed";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Restored,
    Lost,
    /// Another Service took the reserved port.
    ReservationLost,
}

#[derive(Debug)]
pub struct Notice {
    pub reason: Reason,
    pub key: Key,
    pub service: ServiceName,
    /// `None` for a Service that doesn't exist.
    pub uid: Option<String>,
    pub message: String,
    /// The same on every replica, so that only the first to tell succeeds.
    pub identity: String,
}

struct Telling<'a> {
    recall: Recall<'a>,
    claims: &'a Claims,
    sighting: &'a Sighting<'a>,
    gained: &'a [Key],
    notices: Vec<Notice>,
}

/// `ledger` has the Service's old keys released, and doesn't have the `gained` ones, which are sorted, yet.
pub fn notices(
    ledger: &Ledger,
    claims: &Claims,
    sighting: &Sighting,
    gained: &[Key],
    range: Span,
    now: Time,
) -> Vec<Notice> {
    let (name, predecessor) = (sighting.service.name(), predecessor(&sighting.service.metadata));
    let recall = Recall { ledger, service: &name, predecessor: predecessor.as_ref(), range, now };
    let mut telling = Telling { recall, claims, sighting, gained, notices: Vec::new() };
    telling.of_reservations();
    telling.of_node_ports();
    telling.of_cluster_ips();
    telling.of_balancer();
    telling.notices
}

impl Telling<'_> {
    fn tell(&mut self, reason: Reason, about: &ServiceName, key: Key, message: String) {
        let metadata = &self.sighting.service.metadata;
        self.notices.push(Notice {
            reason,
            key,
            service: about.clone(),
            uid: (about == self.recall.service).then(|| metadata.uid.to_string()),
            message,
            identity: format!("{reason:?} {key} {} {}", &*metadata.uid, &*metadata.resource_version),
        });
    }

    fn of_reservations(&mut self) {
        let Recall { ledger, service: name, now, .. } = self.recall;
        for key in self.gained.iter().filter(|key| !key.is_balancer()) {
            let reservation = ledger.get(*key).and_then(|entry| entry.reservation(now));
            if let Some(lost) =
                reservation.filter(|lost| self.recall.is_stranger(lost) && lost.position < self.sighting.position)
            {
                let message = format!("{} is no longer reserved for this Service: {name} has taken it", key.describe());
                self.tell(Reason::ReservationLost, lost.service(), *key, message);
            }
        }
    }

    fn of_node_ports(&mut self) {
        let (service, name, claims) = (self.sighting.service, self.recall.service, self.claims);
        let memory = self.recall.memory(|_| false);
        if memory.is_empty() {
            return;
        }
        // What the Service would have been given, had it asked for the ports that its author didn't type.
        let (mut spec, typed) = (service.spec.outline(), typed_node_ports(service));
        let drawn: Vec<(Slot, i32)> = Slot::filled(&spec)
            .filter(|(slot, port)| self.gained.binary_search(&Key::Port(*port)).is_ok() && !typed.contains(slot))
            .collect();
        drawn.iter().for_each(|(slot, _)| slot.fill(&mut spec, 0));
        let mut told = HashSet::default();
        for Restored { slot, index } in node_ports::restore(&mut spec, &memory) {
            let (had, has, place) = (memory[index].node_port, slot.number(&service.spec), slot.describe(&spec));
            let claimant = claims.claimant(has.into(), name);
            let (reason, message) = match memory[index].lost.as_deref() {
                _ if had == has && claimant.is_some_and(|key| claims.is_own(key)) => {
                    (Reason::Restored, format!("restored NodePort {had} to {place}"))
                }
                _ if had == has => continue,
                None if claimant.is_some() => (Reason::Lost, describe_loss(&place, had, OVERLAPPED)),
                cause => (Reason::Lost, describe_loss(&place, had, cause.unwrap_or(NOT_ASKED))),
            };
            if told.insert(had) {
                self.tell(reason, name, had.into(), message);
            }
        }
    }

    fn of_cluster_ips(&mut self) {
        let name = self.recall.service;
        for address in self.gained.iter().filter_map(|key| key.cluster_ip()) {
            let Some(Former { key, lost, .. }) = self.recall.cluster_ip(Family::of(address)) else { continue };
            if key != Key::ClusterIp(address) && !has_typed_cluster_ip(self.sighting.service) {
                let message = describe_address_loss("cluster IP", key, lost.as_deref().unwrap_or(NOT_TO_BE_HAD));
                self.tell(Reason::Lost, name, key, message);
            } else if self.claims.claimant(key, name).is_some_and(|claim| self.claims.is_own(claim)) {
                self.tell(Reason::Restored, name, key, format!("restored {}", key.describe()));
            }
        }
    }

    fn of_balancer(&mut self) {
        let Some(key) = self.gained.iter().find(|key| key.is_balancer()) else { return };
        let Some((new, former)) = Balancer::of(self.sighting.service).zip(self.recall.balancer()) else { return };
        let old = former.tenancy.usage.hosts();
        if !old.iter().all(|host| new.hosts.contains(host)) {
            let cause = former.lost.map_or_default(|cause| format!(": {cause}"));
            let message =
                format!("the balancer address is now {}, and was {}{cause}", new.hosts.join(", "), old.join(", "));
            self.tell(Reason::Lost, self.recall.service, *key, message);
        }
    }
}
