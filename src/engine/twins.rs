//! Repairs TCP/UDP twins after `kubectl apply`, which merges ports by number alone.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{Stage, Write, Writer};
use crate::service::{Port, PortKey, Service, Target, Text};
use crate::text::first_of;

/// More than kubectl can make of three protocols. It keeps the merge from growing with the square.
const MAX_ON_ONE_NUMBER: usize = 8;
/// In the warning.
const MAX_NAMED: usize = 5;

/// The ports on one twinned number, in each of the four versions of the Service.
#[derive(Default)]
struct Versions<'p, 'a> {
    /// The previous manifest.
    previous: Vec<&'p Port<'p>>,
    /// The manifest being applied.
    applied: Vec<&'p Port<'p>>,
    stored: Vec<&'p Port<'a>>,
    /// What kubectl's patch made of the stored ports.
    merged: Vec<&'p Port<'a>>,
}

/// Redoes the three-way merge for the twinned numbers. Returns a warning if that changed anything.
pub fn repair<'a>(ports: &mut Vec<Port<'a>>, write: &Write<'a>) -> Option<String> {
    let old = write.old?;
    let (previous, applied) = (old.metadata.last_applied(), write.service.metadata.last_applied()?);
    if previous == Some(applied) || !is_client_side_apply(write, old) {
        return None;
    }
    let applied = Service::from_json(applied).ok().filter(|manifest| manifest.has_spec)?.spec.ports;
    let previous = Service::from_json(previous.unwrap_or("{}")).ok()?.spec.ports;

    let mut repaired = BTreeMap::new();
    let mut damaged = Vec::new();
    for (number, versions) in twinned(&previous, &applied, &old.spec.ports, ports) {
        let wanted = versions.merge();
        if versions.is_damaged(&wanted) {
            damaged.push(number);
        }
        repaired.insert(number, wanted);
    }
    put_back(ports, repaired, (!damaged.is_empty()).then_some(&applied));
    let numbers = first_of(damaged, MAX_NAMED)?;
    Some(format!("repaired the TCP/UDP twins on port {numbers}, which kubectl apply merges by number alone"))
}

/// The twinned numbers on which a stored Service differs from its last-applied annotation.
pub fn drift(service: &Service) -> Vec<i32> {
    let Some(Ok(manifest)) = service.metadata.last_applied().map(Service::from_json) else { return Vec::new() };
    let (applied, stored) = (&manifest.spec.ports, &service.spec.ports);
    let differs = |versions: &Versions| {
        let as_stored = |port: &Port| {
            find(&versions.stored, port.key())
                .is_some_and(|stored| same_ports([stored].into_iter(), [port].into_iter()))
        };
        !versions.merge().iter().all(as_stored)
    };
    twinned(applied, applied, stored, stored)
        .into_iter()
        .filter(|(_, versions)| differs(versions))
        .map(|(number, _)| number)
        .collect()
}

fn is_client_side_apply(write: &Write, old: &Service) -> bool {
    match write.writer {
        _ if write.stage == Stage::Manifest => false,
        Writer::Unknown | Writer::Manager("kubectl-client-side-apply") => true,
        // kubectl's other verbs, and its server-side apply, send the ports as they are meant.
        Writer::Manager(name) => name != "kubectl" && !name.starts_with("kubectl-"),
        // `set-last-applied` names no manager and leaves the ports alone.
        Writer::Unnamed => !same_ports(write.service.spec.ports.iter(), old.spec.ports.iter()),
    }
}

fn same_ports<'p>(a: impl Iterator<Item = &'p Port<'p>>, b: impl Iterator<Item = &'p Port<'p>>) -> bool {
    let fields = |port: &'p Port| (port.key(), &port.name, &port.target, port.node_port, &port.app_protocol);
    a.map(fields).eq(b.map(fields))
}

fn twinned<'p, 'a>(
    previous: &'p [Port<'p>],
    applied: &'p [Port<'p>],
    stored: &'p [Port<'a>],
    merged: &'p [Port<'a>],
) -> BTreeMap<i32, Versions<'p, 'a>> {
    let mut numbers: BTreeMap<i32, Versions> = BTreeMap::new();
    for ports in [previous, applied, stored] {
        let mut seen = HashSet::default();
        for port in ports.iter().filter(|port| !seen.insert(port.port)) {
            numbers.entry(port.port).or_default();
        }
    }
    macro_rules! gather {
        ($($version:ident),*) => {$(
            for port in $version {
                if let Some(versions) = numbers.get_mut(&port.port) {
                    versions.$version.push(port);
                }
            }
        )*};
    }
    gather!(previous, applied, stored, merged);
    // One protocol twice in a manifest is a duplicate, and says nothing about what was meant.
    let distinct = |ports: &[&Port]| ports.iter().map(|port| port.key()).collect::<HashSet<_>>().len() == ports.len();
    numbers.retain(|_, Versions { previous, applied, stored, merged }| {
        distinct(applied) && distinct(stored) && previous.len().max(merged.len()) <= MAX_ON_ONE_NUMBER
    });
    numbers
}

fn find<'p, 'a>(ports: &[&'p Port<'a>], key: PortKey) -> Option<&'p Port<'a>> {
    ports.iter().copied().find(|port| port.key() == key)
}

impl<'a> Versions<'_, 'a> {
    fn merge(&self) -> Vec<Port<'a>> {
        let typed = self.applied.iter().map(|port| self.merge_port(port));
        let is_from_others = |key| find(&self.applied, key).is_none() && find(&self.previous, key).is_none();
        let stored = self.stored.iter().filter(|port| is_from_others(port.key()));
        // An earlier webhook may have added one during this request.
        let added =
            self.merged.iter().filter(|port| is_from_others(port.key()) && find(&self.stored, port.key()).is_none());
        let origin = |key| find(&self.merged, key).and_then(|port| port.origin);
        typed
            .chain(stored.chain(added).map(|port| (*port).clone()))
            .map(|port| Port { origin: origin(port.key()), ..port })
            .collect()
    }

    fn merge_port(&self, applied: &Port) -> Port<'a> {
        let key = applied.key();
        let base = find(&self.stored, key).or(find(&self.merged, key));
        let mut port = Port {
            name: self
                .merge_field(key, |port| Some(port.name.to_static()).filter(|name| !name.is_empty()))
                .unwrap_or_default(),
            protocol: applied.protocol.to_static(),
            port: applied.port,
            target: self
                .merge_field(key, |port| Some(port.target.to_static()).filter(|target| !target.is_absent()))
                .unwrap_or(Target::Number(0)),
            node_port: self.merge_field(key, |port| Some(port.node_port).filter(|number| *number != 0)).unwrap_or(0),
            app_protocol: self.merge_field(key, |port| port.app_protocol.as_ref().map(Text::to_static)),
            unknown: base.map_or_default(|port| port.unknown.clone()),
            ..Port::default()
        };
        port.apply_defaults();
        port
    }

    fn merge_field<T: PartialEq>(&self, key: PortKey, field: impl Fn(&Port) -> Option<T>) -> Option<T> {
        let of = |ports: &[&Port]| find(ports, key).and_then(&field);
        if let Some(typed) = of(&self.applied) {
            return Some(typed);
        }
        let dropped = of(&self.previous);
        let merged = of(&self.merged);
        // kubectl may have set or deleted the field on behalf of the twin. Anything else in
        // the merged port was put there by a webhook.
        let mut twins =
            [&self.previous[..], &self.applied, &self.stored].into_iter().flatten().filter(|port| port.key() != key);
        let is_suspect = match &merged {
            Some(_) => merged == dropped || twins.any(|twin| field(twin) == merged),
            None => find(&self.merged, key).is_none() || twins.any(|twin| field(twin).is_some()),
        };
        match (is_suspect, dropped) {
            (false, _) => merged,
            (true, Some(_)) => None,
            (true, None) => of(&self.stored),
        }
    }

    /// Whether kubectl got it wrong, as opposed to carrying values that we fill again anyway.
    fn is_damaged(&self, wanted: &[Port]) -> bool {
        self.merged.len() != wanted.len()
            || self.merged.iter().zip(wanted).any(|(merged, wanted)| {
                let refilled = Port {
                    node_port: if wanted.node_port == 0 { merged.node_port } else { wanted.node_port },
                    app_protocol: wanted.app_protocol.clone().or(merged.app_protocol.clone()),
                    ..wanted.clone()
                };
                !same_ports([*merged].into_iter(), [&refilled].into_iter())
            })
    }
}

/// Replaces the ports on the repaired numbers. Given a manifest, also takes on its order,
/// because kubectl pairs twins by position and would damage them again.
fn put_back<'a>(ports: &mut Vec<Port<'a>>, repaired: BTreeMap<i32, Vec<Port<'a>>>, manifest: Option<&Vec<Port>>) {
    ports.retain(|port| !repaired.contains_key(&port.port));
    ports.extend(repaired.into_values().flatten());
    let positions: HashMap<PortKey, usize> = manifest.into_iter().flatten().map(Port::key).zip(0..).collect();
    ports.sort_by_key(|port| {
        (positions.get(&port.key()).copied().unwrap_or(usize::MAX), port.origin.unwrap_or(u32::MAX))
    });
    // A port that changed places is removed and added again.
    let mut last = None;
    for port in ports {
        port.origin = port.origin.filter(|_| port.origin > last);
        last = last.max(port.origin);
    }
}
