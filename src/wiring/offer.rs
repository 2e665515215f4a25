//! What a Service shows to those that refer to it, small enough to keep for every Service in a cluster.

use std::sync::Arc;

use super::PortRef;
use super::monitors::Labelled;
use crate::service::{PortKey, Service, ServiceName, ServiceType, Target};
use crate::text::listed;

#[derive(Debug)]
pub struct Offer {
    pub name: Arc<ServiceName>,
    /// The file or render that it came from.
    pub(super) input: Option<usize>,
    /// As JSON, which takes a quarter of the memory of a map.
    labels: Box<str>,
    ports: Box<[Offered]>,
    /// An ExternalName only answers DNS, so any port goes.
    is_alias: bool,
}

#[derive(Debug)]
struct Offered {
    name: Box<str>,
    key: PortKey,
    /// `None` for a name, which only a pod can resolve.
    target: Option<i32>,
}

impl Offer {
    /// `service` has its defaults applied.
    pub fn of(service: &Service) -> Self {
        let ports = service.spec.ports.iter().map(|port| Offered {
            name: (*port.name).into(),
            key: port.key(),
            target: if let Target::Number(number) = port.target { Some(number) } else { None },
        });
        Self {
            name: Arc::new(service.name()),
            input: None,
            labels: serde_json::to_string(&service.metadata.labels).unwrap_or_default().into(),
            ports: ports.collect(),
            is_alias: service.spec.service_type() == ServiceType::ExternalName,
        }
    }

    pub(super) fn labelled(&self) -> Labelled<'_> {
        (&self.name.namespace, serde_json::from_str(&self.labels).unwrap_or_default())
    }

    pub(super) fn has(&self, wanted: &PortRef) -> bool {
        self.is_alias
            || self.ports.iter().any(|port| match wanted {
                PortRef::Number(key) => port.key == *key,
                PortRef::Name(name) => port.name == *name,
                PortRef::Target(number) => port.target.is_none_or(|target| target == *number),
            })
    }

    /// The ports that there are, in the terms of one that is missing.
    pub(super) fn instead_of(&self, missing: &PortRef) -> String {
        listed(self.ports.iter().map(|port| match (missing, port.target) {
            (PortRef::Target(_), Some(target)) => format!("targetPort {target}"),
            _ => port.key.with_name(&port.name).to_string(),
        }))
    }
}
