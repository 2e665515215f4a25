//! What the feed tells of a live Service, beside what the ledger knows.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::Serialize;

use crate::ports::{Balancer, PortUse};
use crate::service::{PortKey, Service, ServiceType, StringMap, parse_address};

/// Empty in a row that no Service holds.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    #[serde(rename = "type")]
    service_type: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    source_ranges: Vec<String>,
    external_traffic_policy: Option<String>,
    health_check_node_port: Option<i32>,
    /// A balancer that has no address yet.
    pub pending: bool,
    #[serde(skip)]
    app_protocols: BTreeMap<PortKey, String>,
}

/// As the API server reads it. One that can't be read admits nobody: left out, it might admit everybody.
fn normal_range(text: &str) -> String {
    let parts = text.split_once('/').and_then(|(address, bits)| parse_address(address).zip(bits.parse().ok()));
    parts
        .and_then(|(address, bits)| IpNet::new(address, bits).ok())
        .map_or("0.0.0.0/32".into(), |net| net.trunc().to_string())
}

fn owned(map: &StringMap) -> BTreeMap<String, String> {
    let wanted = map.iter().filter(|(key, _)| !key.ends_with("/last-applied-configuration"));
    wanted.map(|(key, value)| (key.into(), value.into())).collect()
}

impl Details {
    pub(super) fn of(service: &Service) -> Self {
        let Service { spec, metadata, .. } = service;
        let app_protocols =
            spec.ports.iter().filter_map(|port| Some((port.key(), port.app_protocol.as_deref()?.into())));
        Self {
            service_type: Some(spec.type_name.to_string()),
            labels: owned(&metadata.labels),
            annotations: owned(&metadata.annotations),
            source_ranges: service.source_ranges().into_iter().map(normal_range).collect(),
            external_traffic_policy: Some(spec.external_traffic_policy.to_string()),
            health_check_node_port: spec.health_check(),
            pending: spec.service_type() == ServiceType::LoadBalancer && Balancer::of(service).is_none(),
            app_protocols: app_protocols.collect(),
        }
    }

    pub(super) fn app_protocol(&self, port: &PortUse) -> Option<String> {
        self.app_protocols.get(&port.to_port(0).key()).cloned()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_are_written_as_other_programs_read_them() {
        let ranges = ["010.1.2.3/8", "2001:DB8::1/32", "nonsense"].map(super::normal_range);
        assert_eq!(ranges, ["10.0.0.0/8", "2001:db8::/32", "0.0.0.0/32"]);
    }
}
