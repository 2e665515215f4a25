//! Profiles: the port layout of a product, as data.

use std::num::NonZeroU16;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Invalid;
use crate::service::names::{is_dns_label, is_qualified_name};
use crate::service::{PortKey, Transport};
use crate::text::quoted;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Profile {
    /// The ports that the pods listen on.
    pub listeners: Vec<Listener>,
    /// Name every unnamed port after its number.
    pub name_by_number: bool,
    /// Remove underscores from port and listener names.
    pub remove_underscores: bool,
    /// Add no ports, and aim each typed port at the listener of its name.
    pub typed_ports_only: bool,
    /// Create ClusterIP Services with clusterIP: None.
    pub headless: bool,
    /// Set sessionAffinity: ClientIP.
    #[serde(rename = "clientIPAffinity")]
    pub client_ip_affinity: bool,
    /// Annotations to fill.
    pub annotations: Vec<Annotation>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Listener {
    /// The port's number unless given.
    #[serde(default)]
    pub name: String,
    /// The container port.
    pub port: NonZeroU16,
    #[serde(default)]
    pub protocol: Transport,
    pub app_protocol: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Annotation {
    pub key: String,
    /// `{name}` stands for the Service's name.
    pub value: String,
    /// Fill it only if this other annotation is "true".
    pub when_true: Option<String>,
}

impl Listener {
    pub fn key(&self) -> PortKey {
        PortKey { port: self.port.get().into(), protocol: self.protocol }
    }

    fn name_after_number(&mut self) {
        if self.name.is_empty() {
            self.name = self.key().as_name();
        }
    }
}

impl Profile {
    /// Names the unnamed listeners, and refuses what would produce an invalid Service.
    pub(super) fn compile(mut self, path: &str) -> Result<Self, Invalid> {
        self.listeners.iter_mut().for_each(Listener::name_after_number);
        validate(&self.listeners)
            .map_err(|(index, problem)| Invalid::new(format!("{path}.listeners[{index}]"), problem))?;
        match self.annotations.iter().position(|annotation| !is_qualified_name(&annotation.key)) {
            Some(index) => Err(Invalid::new(format!("{path}.annotations[{index}].key"), "not a valid annotation key")),
            None => Ok(self),
        }
    }

    /// The listeners as changed by a list such as `query=9131,syslog=514/UDP,5672`.
    pub fn listeners_with(&self, changes: &str) -> Result<Vec<Listener>, String> {
        let mut listeners = self.listeners.clone();
        let mut unchanged: HashMap<&str, usize> =
            self.listeners.iter().enumerate().map(|(index, listener)| (&*listener.name, index)).collect();
        let mut bare = Vec::new();
        for entry in changes.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let listener = self.parse_listener(entry).ok_or_else(|| format!("{} is not a listener", quoted(entry)))?;
            if listener.name.is_empty() {
                bare.push(listener);
            } else if let Some(index) = unchanged.remove(&*listener.name) {
                let app_protocol = listeners[index].app_protocol.take();
                listeners[index] = Listener { app_protocol, ..listener };
            } else {
                listeners.push(listener);
            }
        }
        // A bare number that is already a listener adds nothing.
        let mut known: HashSet<PortKey> = listeners.iter().map(Listener::key).collect();
        listeners.extend(bare.into_iter().filter(|listener| known.insert(listener.key())));
        listeners.iter_mut().for_each(Listener::name_after_number);
        validate(&listeners).map_err(|(_, problem)| problem)?;
        Ok(listeners)
    }

    fn parse_listener(&self, entry: &str) -> Option<Listener> {
        let (name, address) = match entry.split_once('=') {
            Some(("", _)) => return None,
            Some((name, address)) => (name.trim(), address),
            None => ("", entry),
        };
        let key: PortKey = address.to_uppercase().parse().ok()?;
        Some(Listener {
            name: if self.remove_underscores { name.replace('_', "") } else { name.to_owned() },
            port: NonZeroU16::new(key.port.try_into().ok()?)?,
            protocol: key.protocol,
            app_protocol: None,
        })
    }
}

fn validate(listeners: &[Listener]) -> Result<(), (usize, String)> {
    let (mut names, mut keys) = (HashSet::default(), HashSet::default());
    for (index, listener) in listeners.iter().enumerate() {
        let problem = if !is_dns_label(&listener.name) {
            format!("{} is not a valid port name", quoted(&listener.name))
        } else if !names.insert(&listener.name) {
            format!("two listeners are named {}", quoted(&listener.name))
        } else if !keys.insert(listener.key()) {
            format!("two listeners are on {}", listener.key())
        } else if let Some(value) = listener.app_protocol.as_ref().filter(|value| !is_qualified_name(value)) {
            format!("{} is not a valid appProtocol", quoted(value))
        } else {
            continue;
        };
        return Err((index, problem));
    }
    Ok(())
}
