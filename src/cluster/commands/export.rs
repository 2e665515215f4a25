//! The file that carries ports and addresses from one cluster to another, and `ports export`.

use std::net::IpAddr;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Filter, Snapshot};
use crate::ports::{Balancer, Key, PortUse, Position, Tenancy, Time, Usage};
use crate::service::names::is_dns_label;
use crate::service::{ServiceName, Span};

pub const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Export {
    pub format: u64,
    pub node_ports: Vec<Item>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Item {
    /// Exactly one of these three.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<i32>,
    #[serde(rename = "clusterIP", skip_serializing_if = "Option::is_none")]
    pub cluster_ip: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub balancer: Option<Box<Balancer>>,
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<PortUse>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub health_check: bool,
    /// As `ports reserve` leaves it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_port: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forever: bool,
    pub retention_seconds: Option<u32>,
    /// Absent for a port that was in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Time>,
}

impl Item {
    pub fn service(&self) -> ServiceName {
        ServiceName { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn key(&self) -> Key {
        self.node_port
            .map(Key::Port)
            .or(self.cluster_ip.map(Key::ClusterIp))
            .unwrap_or_else(|| Key::balancer_of(&self.service()))
    }

    pub fn problem(&self, range: Span) -> Option<(&'static str, String)> {
        let given = [self.node_port.is_some(), self.cluster_ip.is_some(), self.balancer.is_some()];
        Some(if given.into_iter().filter(|is_given| *is_given).count() != 1 {
            ("name", "give one of nodePort, clusterIP and balancer".into())
        } else if let Some(port) = self.node_port.filter(|port| !range.contains(*port)) {
            ("nodePort", format!("{port} is outside {range}"))
        } else if self.balancer.as_ref().is_some_and(|balancer| balancer.hosts.is_empty()) {
            ("balancer", "it has no hosts".into())
        } else if self.node_port.is_none()
            && (self.forever || self.health_check || self.any_port || !self.ports.is_empty())
        {
            (self.key().kind(), "only a nodePort takes ports, healthCheck, anyPort or forever".into())
        } else if !is_dns_label(&self.namespace) {
            ("namespace", "not a namespace's name".into())
        } else if !is_dns_label(&self.name) {
            ("name", "not a Service's name".into())
        } else if self.node_port.is_some() && self.ports.is_empty() && !self.health_check && !self.any_port {
            ("ports", "give the ports that use it, or healthCheck or anyPort: true".into())
        } else if self.ports.iter().any(|port| !Span::ALL_PORTS.contains(port.port)) {
            ("ports", "a port is outside 1-65535".into())
        } else {
            return None;
        })
    }

    /// The retention starts anew, so that an old export is still of use.
    pub fn reservation(&self, retention: Duration, position: Position, now: Time) -> Tenancy {
        let usage = Usage {
            service: self.service(),
            ports: self.ports.clone(),
            health_check: self.health_check,
            balancer: self.balancer.clone(),
        };
        let retention = self.retention_seconds.map_or(retention, |seconds| Duration::from_secs(seconds.into()));
        let mut tenancy = Tenancy::held(usage, retention, position);
        tenancy.release(now);
        // The time of release still says which of a port's numbers was its latest.
        Tenancy { imported: true, released_at: self.released_at.or(Some(now)), ..tenancy }
    }
}

impl Snapshot {
    pub fn export(&self, filter: &Filter) -> Export {
        let mut tenancies: Vec<(Key, &Tenancy)> = self.all_kept().collect();
        tenancies.retain(|(_, tenancy)| filter.includes(tenancy.service()));
        tenancies.sort_by_key(|(_, tenancy)| (tenancy.position, tenancy.released_at));
        // An export has only times to tell a Service's latest port by, so they are made to follow the stream.
        let mut latest: HashMap<&ServiceName, (Position, Time)> = HashMap::default();
        let mut items = Vec::new();
        for (key, tenancy) in tenancies {
            let released_at = tenancy.released_at.map(|own| {
                let (position, time) = latest.entry(tenancy.service()).or_insert((tenancy.position, own));
                let step =
                    Duration::from_millis((std::mem::replace(position, tenancy.position) != tenancy.position).into());
                *time = own.max(Time(time.0 + step));
                *time
            });
            // The replicas' policy counts, and this command may have been given another.
            let recorded = self.ledger.get(key).and_then(|entry| entry.record.of(tenancy.service()));
            let retention_seconds = Some(recorded.unwrap_or(tenancy).retention_seconds);
            let (any_port, forever) = (key.port().is_some() && tenancy.usage.is_for_any_port(), self.is_pinned(key));
            let Usage { service: ServiceName { namespace, name }, ports, health_check, balancer } =
                tenancy.usage.clone();
            items.push(Item {
                node_port: key.port(),
                cluster_ip: key.cluster_ip(),
                balancer,
                namespace,
                name,
                ports,
                health_check,
                any_port,
                forever,
                retention_seconds,
                released_at,
            });
        }
        items.sort_by_key(Item::key);
        let (node_ports, addresses) = items.into_iter().partition(|item| item.node_port.is_some());
        Export { format: FORMAT, node_ports, addresses }
    }
}
