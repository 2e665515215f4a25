//! What a Service uses a node port for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::service::{Port, Service, ServiceName, Target, Transport};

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
