//! Writes a spec or a port as JSON with sorted keys and no empty fields.

use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Port, Spec, StringMap, Text, Unknown};

/// A larger unknown field is written as it came: a tree of it could take 100 times its size.
const MAX_SORTED_BYTES: usize = 64 << 10;

/// Whether to write what the API server allocates. Without it, ports are sorted too.
#[derive(Clone, Copy, PartialEq)]
pub enum Allocated {
    Keep,
    Omit,
}

pub struct Canonical<T>(pub T, pub Allocated);

/// Merges the unknown fields in among the known ones, which must come in order.
struct SortedObject<'u, M> {
    map: M,
    unknown: &'u [(Text<'u>, &'u RawValue)],
}

impl<'u, M: SerializeMap> SortedObject<'u, M> {
    fn new(map: M, unknown: &'u Unknown<'u>) -> Self {
        Self { map, unknown: &unknown.0 }
    }

    fn write_unknown(&mut self, before: Option<&str>) -> Result<(), M::Error> {
        while let [(name, raw), rest @ ..] = self.unknown
            && before.is_none_or(|before| &**name < before)
        {
            if raw.get().len() > MAX_SORTED_BYTES {
                self.map.serialize_entry(name, raw)?;
            } else {
                let mut value: Value = serde_json::from_str(raw.get()).map_err(M::Error::custom)?;
                value.sort_all_objects();
                self.map.serialize_entry(name, &value)?;
            }
            self.unknown = rest;
        }
        Ok(())
    }

    fn field(&mut self, name: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
        let Some(value) = value else { return Ok(()) };
        self.write_unknown(Some(name))?;
        self.map.serialize_entry(name, &value)
    }

    fn text(&mut self, name: &str, text: &str) -> Result<(), M::Error> {
        self.field(name, Some(text).filter(|text| !text.is_empty()))
    }

    fn list(&mut self, name: &str, items: &[impl Serialize]) -> Result<(), M::Error> {
        self.field(name, Some(items).filter(|items| !items.is_empty()))
    }

    fn end(mut self) -> Result<M::Ok, M::Error> {
        self.write_unknown(None)?;
        self.map.end()
    }
}

impl Allocated {
    fn node_port(self, number: i32) -> Option<i32> {
        (self == Self::Keep && number != 0).then_some(number)
    }
}

impl Serialize for Canonical<&Port<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(port, allocated) = self;
        let mut object = SortedObject::new(serializer.serialize_map(None)?, &port.unknown);
        object.field("appProtocol", port.app_protocol.as_ref())?;
        object.text("name", &port.name)?;
        object.field("nodePort", allocated.node_port(port.node_port))?;
        object.field("port", Some(port.port))?;
        object.text("protocol", &port.protocol)?;
        object.field("targetPort", Some(&port.target))?;
        object.end()
    }
}

impl Serialize for Canonical<&Spec<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(spec, allocated) = self;
        let mut ports: Vec<_> = spec.ports.iter().map(|port| Canonical(port, allocated)).collect();
        if allocated == Allocated::Omit {
            ports.sort_by_key(|port| port.0.key());
        }
        let affinity = spec.affinity_seconds.map(|seconds| json!({"clientIP": {"timeoutSeconds": seconds}}));

        let mut object = SortedObject::new(serializer.serialize_map(None)?, &spec.unknown);
        object.field("allocateLoadBalancerNodePorts", spec.allocate_node_ports)?;
        if allocated == Allocated::Keep || spec.is_headless() {
            object.text("clusterIP", &spec.cluster_ip)?;
        }
        object.list("externalIPs", &spec.external_ips)?;
        object.text("externalName", &spec.external_name)?;
        object.text("externalTrafficPolicy", &spec.external_traffic_policy)?;
        object.field("healthCheckNodePort", allocated.node_port(spec.health_check_node_port))?;
        object.text("internalTrafficPolicy", &spec.internal_traffic_policy)?;
        object.text("loadBalancerClass", &spec.load_balancer_class)?;
        object.text("loadBalancerIP", &spec.load_balancer_ip)?;
        object.list("loadBalancerSourceRanges", &spec.source_ranges)?;
        object.list("ports", &ports)?;
        object.field("publishNotReadyAddresses", spec.publish_not_ready_addresses.then_some(true))?;
        object.field("selector", Some(&spec.selector).filter(|selector| !selector.is_empty()))?;
        object.text("sessionAffinity", &spec.session_affinity)?;
        object.field("sessionAffinityConfig", affinity)?;
        object.text("trafficDistribution", &spec.traffic_distribution)?;
        object.text("type", &spec.type_name)?;
        object.end()
    }
}

impl Serialize for StringMap<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
