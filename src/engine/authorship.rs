//! What the author provably typed. The mutator can't see that in the Service itself, but
//! `kubectl apply` and server-side apply each leave a record.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Slot, Stage, Write, Writer};
use crate::service::{Port, PortKey, Service};

#[derive(Clone, Copy, Default)]
pub struct Typed {
    pub target: bool,
    pub app_protocol: bool,
}

/// Reads the records on first use; most writes never ask.
pub struct Authorship<'a> {
    write: Write<'a>,
    typed: OnceCell<HashMap<PortKey, Typed>>,
}

impl<'a> Authorship<'a> {
    pub fn new(write: Write<'a>) -> Self {
        Self { write, typed: OnceCell::new() }
    }

    /// The typed fields of the port, if the port itself is typed.
    pub fn of(&self, port: &Port) -> Option<Typed> {
        self.typed.get_or_init(|| self.read()).get(&port.key()).copied()
    }

    fn read(&self) -> HashMap<PortKey, Typed> {
        let mut typed: HashMap<PortKey, Typed> = HashMap::default();
        let mut add = |key, target, app_protocol| {
            let fields = typed.entry(key).or_default();
            fields.target |= target;
            fields.app_protocol |= app_protocol;
        };
        let last_applied = self.write.service.metadata.last_applied().and_then(|json| Service::from_json(json).ok());
        let manifest = (self.write.stage == Stage::Manifest).then_some(self.write.service);
        for port in last_applied.iter().chain(manifest).flat_map(|service| &service.spec.ports) {
            add(port.key(), !port.target.is_absent() && !port.target_defaulted, port.app_protocol.is_some());
        }
        // Only an applier's fields are proof: other managers also own the defaults.
        for manager in appliers(self.write.service) {
            for (key, fields) in manager.fields.spec.ports {
                if let Some(Ok(key)) = key.strip_prefix("k:").map(serde_json::from_str) {
                    add(key, fields.target.is_some(), fields.app_protocol.is_some());
                }
            }
        }
        typed
    }
}

fn appliers(service: &Service) -> impl Iterator<Item = Manager> {
    let managers: Option<Vec<Manager>> = service.managed_fields();
    managers.into_iter().flatten().filter(|manager| manager.operation == Some(Operation::Apply))
}

/// The places of a stored Service whose node ports some client sent. What a webhook or the
/// API server filled in has no manager.
pub fn typed_node_ports(service: &Service) -> HashSet<Slot> {
    let managers: Vec<Manager> = service.managed_fields().unwrap_or_default();
    let specs = || managers.iter().map(|manager| &manager.fields.spec);
    let typed = specs().flat_map(|spec| &spec.ports).filter(|(_, fields)| fields.node_port.is_some());
    let keys: HashSet<PortKey> =
        typed.filter_map(|(key, _)| serde_json::from_str(key.strip_prefix("k:")?).ok()).collect();
    let ports = service.spec.ports.iter().enumerate().filter(|(_, port)| keys.contains(&port.key()));
    let health_check = specs().any(|spec| spec.health_check.is_some()).then_some(Slot::HealthCheck);
    ports.map(|(index, _)| Slot::Port(index)).chain(health_check).collect()
}

pub fn is_server_side_apply(write: &Write) -> bool {
    matches!(write.writer, Writer::Manager(name) if appliers(write.service).any(|applier| applier.manager == name))
}

#[derive(Deserialize)]
struct Manager {
    #[serde(default)]
    manager: String,
    operation: Option<Operation>,
    #[serde(default, rename = "fieldsV1")]
    fields: OwnedFields,
}

#[derive(Deserialize, PartialEq)]
enum Operation {
    Apply,
    Update,
}

#[derive(Default, Deserialize)]
struct OwnedFields {
    #[serde(default, rename = "f:spec")]
    spec: OwnedSpec,
}

#[derive(Default, Deserialize)]
struct OwnedSpec {
    #[serde(default, rename = "f:ports")]
    ports: BTreeMap<String, OwnedPort>,
    #[serde(rename = "f:healthCheckNodePort")]
    health_check: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct OwnedPort {
    #[serde(rename = "f:targetPort")]
    target: Option<IgnoredAny>,
    #[serde(rename = "f:nodePort")]
    node_port: Option<IgnoredAny>,
    #[serde(rename = "f:appProtocol")]
    app_protocol: Option<IgnoredAny>,
}
