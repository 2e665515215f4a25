//! The view of a Service that the engine reads. It borrows from the JSON it was read from.

mod canonical;
mod defaults;
mod json;
mod metadata;
pub mod names;
mod namespace;
mod port;
mod ranges;
mod span;
mod spec;

use std::fmt;
use std::net::IpAddr;

use serde::de::{IgnoredAny, MapAccess};
use serde::{Deserialize, Serialize};

pub use canonical::{Allocated, Canonical};
pub use json::{Text, Unknown};
pub use metadata::{Metadata, StringMap};
pub use namespace::{NAMESPACE_NAME_LABEL, Namespace, POOL_ANNOTATION, PoolStanding};
pub use port::{Filled, Mark, Port, PortKey, Target, Transport};
pub use ranges::Ranges;
pub use span::Span;
pub use spec::{ServiceType, Spec};

use json::{Fields, List, deserialize_fields};

/// Most addresses times ports of one Service that are compared with other Services'.
const MAX_ENDPOINTS: usize = 4096;

const SOURCE_RANGES_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

/// Where a Service asks MetalLB, Cilium or kube-vip for its addresses.
pub const ADDRESS_ANNOTATIONS: [&str; 5] = [
    "metallb.io/loadBalancerIPs",
    "metallb.universe.tf/loadBalancerIPs",
    "lbipam.cilium.io/ips",
    "io.cilium/lb-ipam-ips",
    "kube-vip.io/loadbalancerIPs",
];

#[derive(Clone, Debug, Default)]
pub struct Service<'a> {
    pub metadata: Metadata<'a>,
    pub spec: Spec<'a>,
    /// `status.loadBalancer.ingress`.
    pub ingress: Vec<Ingress<'a>>,
    /// Whether the JSON has a `metadata` and a `spec` object that a patch can add to.
    pub has_metadata: bool,
    pub has_spec: bool,
    /// The JSON that the Service is borrowed from, which may hold more than the Service.
    pub source: &'a str,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ingress<'a> {
    #[serde(borrow)]
    pub ip: Text<'a>,
    #[serde(borrow)]
    pub hostname: Text<'a>,
}

/// A namespace and a name: what ports are reserved for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceName {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// An external address with one of the Service's ports.
pub type Endpoint = (IpAddr, PortKey);

/// Why a Service can't be read.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct ReadError {
    pub path: String,
    pub problem: String,
}

impl<'a> Service<'a> {
    /// Reads a Service as it is written, without defaults.
    pub fn from_json(json: &'a str) -> Result<Self, ReadError> {
        serde_json::from_str(json).map(|service| Self { source: json, ..service }).map_err(|error| {
            // Tracking the path costs time, so it is done only once there is an error.
            let mut reader = serde_json::Deserializer::from_str(json);
            let tracked = serde_path_to_error::deserialize::<_, Service>(&mut reader).err();
            let problem = error.to_string();
            let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(text, _)| text);
            ReadError {
                path: tracked.map_or_default(|error| error.path().to_string()),
                problem: problem.chars().take(200).collect(),
            }
        })
    }

    /// Reads a Service that the API server has stored, with the defaults applied.
    pub fn stored(json: &'a str) -> Result<Self, ReadError> {
        let mut service = Self::from_json(json)?;
        service.spec.apply_defaults(None);
        Ok(service)
    }

    pub fn managed_fields<T: Deserialize<'a>>(&self) -> Option<T> {
        self.metadata.managed_fields(self.source)
    }

    pub fn name(&self) -> ServiceName {
        ServiceName { namespace: self.metadata.namespace.to_string(), name: self.metadata.name.to_string() }
    }

    /// Whom a balancer lets in. The annotation counts where the field is empty, and none at all admits everybody.
    pub fn source_ranges(&self) -> Vec<&str> {
        if !self.spec.source_ranges.is_empty() {
            return self.spec.source_ranges.iter().map(|range| range.trim()).collect();
        }
        let annotated = self.metadata.annotations.get(SOURCE_RANGES_ANNOTATION).unwrap_or_default();
        annotated.split(',').map(str::trim).filter(|range| !range.is_empty()).collect()
    }

    /// Every external address on which the Service asks for, or gets, traffic, with each port
    /// and that port's index.
    pub fn endpoints(&self) -> Vec<(Endpoint, usize)> {
        let spec = &self.spec;
        let mut addresses: Vec<&str> = spec.external_ips.iter().map(|ip| &**ip).collect();
        if spec.service_type() == ServiceType::LoadBalancer {
            let requested = ADDRESS_ANNOTATIONS.iter().filter_map(|key| self.metadata.annotations.get(key));
            addresses.extend(requested.flat_map(|list| list.split(',').map(str::trim)));
            addresses.push(&spec.load_balancer_ip);
            addresses.extend(self.ingress.iter().map(|ingress| &*ingress.ip));
        }
        let mut addresses: Vec<IpAddr> = addresses.into_iter().filter_map(parse_address).collect();
        // To kube-vip, 0.0.0.0 means an address by DHCP.
        addresses.retain(|address| !address.is_unspecified());
        addresses.sort_unstable();
        addresses.dedup();
        addresses
            .into_iter()
            .flat_map(|address| spec.ports.iter().map(move |port| (address, port.key())).zip(0..))
            .take(MAX_ENDPOINTS)
            .collect()
    }
}

/// Parses an IP address as the API server does, which reads `010` as decimal 10.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let octets = text.split('.').map(|octet| octet.parse().ok().filter(|_| !octet.starts_with('+')));
        let octets: [u8; 4] = octets.collect::<Option<Vec<u8>>>()?.try_into().ok()?;
        Some(octets.into())
    })
}

#[derive(Deserialize)]
struct Status<'a> {
    #[serde(borrow, rename = "loadBalancer")]
    load_balancer: Option<LoadBalancerStatus<'a>>,
}

#[derive(Deserialize)]
struct LoadBalancerStatus<'a> {
    #[serde(borrow, default)]
    ingress: List<Ingress<'a>>,
}

impl<'de: 'a, 'a> Fields<'de> for Service<'a> {
    fn read<M: MapAccess<'de>>(&mut self, key: Text<'de>, map: &mut M) -> Result<(), M::Error> {
        match &*key {
            "metadata" => {
                let metadata: Option<Metadata> = map.next_value()?;
                self.has_metadata = metadata.is_some();
                self.metadata = metadata.unwrap_or_default();
            }
            "spec" => {
                let spec: Option<Spec> = map.next_value()?;
                self.has_spec = spec.is_some();
                self.spec = spec.unwrap_or_default();
            }
            "status" => {
                let balancer = map.next_value::<Option<Status>>()?.and_then(|s| s.load_balancer);
                self.ingress = balancer.map_or_default(|balancer| balancer.ingress.0);
            }
            _ => drop(map.next_value::<IgnoredAny>()?),
        }
        Ok(())
    }
}

deserialize_fields!(Service);
