//! The stored record of one node port. Its format is in `docs/memory.md`.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

pub use super::time::Time;
use crate::service::names::is_dns_label;
use crate::service::{Port, Service, ServiceName, Target, Transport};

/// A claim covers a write between admission and storage, which the API server ends within 34 s.
pub const CLAIM_LIFETIME: Duration = Duration::from_secs(35);
const MAX_DISPLACED: usize = 4;
/// Replicas see the same event at slightly different times.
const SAME_MOMENT: Duration = Duration::from_secs(1);

/// One Service port, as far as matching needs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PortUse {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub port: i32,
    pub protocol: Transport,
    #[serde(deserialize_with = "owned_target")]
    pub target_port: Target<'static>,
}

fn owned_target<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Target<'static>, D::Error> {
    Target::deserialize(deserializer).map(|target| target.to_static())
}

impl PortUse {
    pub fn to_port(&self, node_port: i32) -> Port<'static> {
        Port {
            name: self.name.clone().into(),
            protocol: self.protocol.name().into(),
            port: self.port,
            target: self.target_port.clone(),
            node_port,
            ..Port::default()
        }
    }
}

impl From<&Port<'_>> for PortUse {
    fn from(port: &Port) -> Self {
        Self {
            name: port.name.to_string(),
            port: port.port,
            protocol: port.transport(),
            target_port: port.target.to_static(),
        }
    }
}

/// What a Service uses one node port for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    #[serde(flatten)]
    pub service: ServiceName,
    /// Two for twins, none for the health check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<PortUse>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub health_check: bool,
}

impl Usage {
    /// Each node port that the Service holds.
    pub fn all_of(service: &Service) -> BTreeMap<i32, Self> {
        let mut usages = BTreeMap::new();
        let unused = || Self { service: service.name(), ports: Vec::new(), health_check: false };
        for port in service.spec.exposed_ports() {
            let ports = &mut usages.entry(port.node_port).or_insert_with(unused).ports;
            ports.reserve_exact(1);
            ports.push(port.into());
        }
        if let Some(node_port) = service.spec.health_check() {
            usages.entry(node_port).or_insert_with(unused).health_check = true;
        }
        usages
    }
}

/// Whether the Service's names could be stored by the API server. Outside enforce mode, or in a
/// forged review, they may be anything, and must not reach a record.
pub fn is_recordable(service: &Service) -> bool {
    let is_label = |name: &str| name.is_empty() || is_dns_label(name);
    let mut uses = HashSet::default();
    is_dns_label(&service.metadata.namespace)
        && is_label(&service.metadata.name)
        && service.spec.ports.iter().all(|port| {
            port.transport() != Transport::Invalid
                && is_label(&port.name)
                && !matches!(&port.target, Target::Name(name) if !is_label(name))
                && (port.node_port == 0 || uses.insert((port.node_port, port.transport())))
        })
}

/// A Service's hold on a port, or its reservation once it has let go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenancy {
    #[serde(flatten)]
    pub usage: Usage,
    /// Kept here because the scope can't be found once the Service is gone.
    pub retention_seconds: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// From another cluster, so no proof that the port is in this one's range.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
}

impl Tenancy {
    pub fn held(usage: Usage, retention: Duration) -> Self {
        let retention_seconds = retention.as_secs().try_into().unwrap_or(u32::MAX);
        Self { usage, retention_seconds, released_at: None, expires_at: None, imported: false }
    }

    pub fn service(&self) -> &ServiceName {
        &self.usage.service
    }

    pub fn is_held(&self) -> bool {
        self.released_at.is_none()
    }

    pub fn is_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// The reservation that follows this hold. A reservation stays as it is.
    pub fn released(mut self, now: Time) -> Self {
        if self.is_held() {
            self.released_at = Some(now);
            self.expires_at = Some(Time(now.0 + Duration::from_secs(self.retention_seconds.into())));
        }
        self
    }
}

/// A write in flight. Anyone can post a review, so a claim never changes the holder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    #[serde(flatten)]
    pub usage: Usage,
    pub claimed_at: Time,
    /// portkeeper chose the port, as opposed to the author or the API server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub picked: bool,
}

impl Claim {
    /// Under `generateName`, a port is picked before the Service has a name.
    pub fn is_for(&self, service: &ServiceName) -> bool {
        let claimant = &self.usage.service;
        claimant.namespace == service.namespace && (claimant.name == service.name || claimant.name.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Tenancy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Box<Claim>>,
    /// Reservations that were taken over, latest first, so that their owners can be told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub displaced: Vec<Tenancy>,
}

impl Record {
    pub fn state(&self) -> &'static str {
        match &self.holder {
            Some(holder) if holder.is_held() => "Held",
            Some(_) => "Reserved",
            None => "Claimed",
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Every Service that the record mentions.
    pub fn services(&self) -> impl Iterator<Item = &ServiceName> {
        let claimant = self.claim.iter().map(|claim| &claim.usage.service);
        self.holder.iter().chain(&self.displaced).map(Tenancy::service).chain(claimant)
    }

    /// The Services that, by this record, may hold the port right now.
    pub fn possible_holders(&self) -> impl Iterator<Item = &ServiceName> {
        let claimant = self.claim.iter().map(|claim| &claim.usage.service).filter(|service| !service.name.is_empty());
        self.holder.iter().filter(|holder| holder.is_held()).map(Tenancy::service).chain(claimant)
    }

    /// Whether the record already tells of this release.
    pub fn reflects(&self, release: &Tenancy) -> bool {
        self.holder.iter().chain(&self.displaced).any(|known| {
            known.usage == release.usage
                && known
                    .released_at
                    .zip(release.released_at)
                    .is_some_and(|(known, seen)| seen.since(known) < SAME_MOMENT)
        })
    }

    pub fn hand_to(&mut self, tenancy: Tenancy, now: Time) {
        if let Some(previous) = self.holder.take() {
            self.displaced.insert(0, previous.released(now));
        }
        self.displaced.retain(|displaced| displaced.service() != tenancy.service());
        self.displaced.truncate(MAX_DISPLACED);
        self.claim.take_if(|claim| tenancy.is_held() || claim.is_for(tenancy.service()));
        self.holder = Some(tenancy);
    }

    /// The record as it should be, given who holds the port and who was last seen to let go.
    pub fn settled(mut self, holder: Option<Tenancy>, release: Option<Tenancy>, now: Time) -> Self {
        if let Some(release) = release.filter(|release| !self.reflects(release)) {
            self.hand_to(release, now);
        }
        match holder {
            Some(holder) => self.hand_to(holder, now),
            None => self.holder = self.holder.map(|holder| holder.released(now)),
        }
        self.displaced.retain(|displaced| !displaced.is_expired(now));
        self.holder.take_if(|holder| holder.is_expired(now));
        if self.holder.is_none() && !self.displaced.is_empty() {
            self.holder = Some(self.displaced.remove(0));
        }
        self
    }

    pub fn has_expired_claim(&self, now: Time) -> bool {
        self.claim.as_ref().is_some_and(|claim| now.since(claim.claimed_at) >= CLAIM_LIFETIME)
    }

    pub fn has_expired_reservation(&self, now: Time) -> bool {
        self.holder.iter().chain(&self.displaced).any(|tenancy| tenancy.is_expired(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time(std::time::UNIX_EPOCH + Duration::from_secs(seconds))
    }

    fn held(name: &str, retention: u64) -> Tenancy {
        let service = ServiceName { namespace: "default".into(), name: name.into() };
        Tenancy::held(Usage { service, ports: Vec::new(), health_check: true }, Duration::from_secs(retention))
    }

    #[test]
    fn a_reservation_expires_once_and_is_not_extended() {
        let reserved = Record::default().settled(Some(held("a", 10)), None, at(0)).settled(None, None, at(5));
        assert_eq!(reserved.holder.as_ref().and_then(|holder| holder.expires_at), Some(at(15)));
        assert_eq!(reserved.clone().settled(None, Some(held("a", 10).released(at(5))), at(14)), reserved);
        assert!(reserved.settled(None, None, at(15)).is_empty());
    }

    #[test]
    fn a_displaced_reservation_returns_when_the_takers_ends() {
        let taken = Record::default().settled(Some(held("b", 1)), Some(held("a", 100).released(at(0))), at(1));
        assert_eq!(taken.services().map(|service| &*service.name).collect::<Vec<_>>(), ["b", "a"]);
        let returned = taken.settled(None, None, at(2)).settled(None, None, at(3));
        assert_eq!(returned, Record { holder: Some(held("a", 100).released(at(0))), ..Record::default() });
    }
}
