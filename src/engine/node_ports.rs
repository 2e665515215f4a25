//! Fills absent node ports: from the old Service, from memory, and from a twin.

use foldhash::{HashMap, HashSet};

use super::matching::{Likeness, is_lone_successor, pair};
use crate::service::Span;
use crate::service::{Port, Spec};

/// A place in a Service that holds a node port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Port(usize),
    HealthCheck,
}

impl Slot {
    /// Every place that has a node port, with its number.
    pub fn filled(spec: &Spec) -> impl Iterator<Item = (Self, i32)> {
        let ports = spec.ports.iter().enumerate().map(|(index, port)| (Self::Port(index), port.node_port));
        ports.chain([(Self::HealthCheck, spec.health_check_node_port)]).filter(|(_, number)| *number != 0)
    }

    pub fn path(self) -> String {
        match self {
            Self::Port(index) => format!("spec.ports[{index}].nodePort"),
            Self::HealthCheck => "spec.healthCheckNodePort".to_owned(),
        }
    }

    pub fn describe(self, spec: &Spec) -> String {
        match self {
            Self::Port(index) => format!("port {}", spec.ports[index]),
            Self::HealthCheck => "the health check".to_owned(),
        }
    }

    pub fn number(self, spec: &Spec) -> i32 {
        match self {
            Self::Port(index) => spec.ports[index].node_port,
            Self::HealthCheck => spec.health_check_node_port,
        }
    }

    pub fn fill(self, spec: &mut Spec, node_port: i32) {
        match self {
            Self::Port(index) => spec.ports[index].node_port = node_port,
            Self::HealthCheck => spec.health_check_node_port = node_port,
        }
    }
}

/// A node port that a Service once had.
#[derive(Clone, Debug)]
pub struct Remembered {
    pub node_port: i32,
    pub used: Use,
    /// Whether it was the Service's one port, the last time that it had any.
    pub was_only_port: bool,
    /// Why it can't come back, if it can't.
    pub lost: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Use {
    Port(Port<'static>),
    HealthCheck,
    /// It was set aside before the Service had ports.
    AnyPort,
}

/// A place that matched `memory[index]`, and was filled unless that port is lost.
#[derive(Clone, Copy, Debug)]
pub struct Restored {
    pub slot: Slot,
    pub index: usize,
}

/// The port number on which each node port is in use; `None` for the health check.
struct Owners(HashMap<i32, Owner>);

#[derive(Clone, Copy)]
struct Owner {
    number: Option<i32>,
    typed: bool,
}

impl Owners {
    fn of(spec: &Spec) -> Self {
        let mut owners = HashMap::with_capacity_and_hasher(spec.ports.len(), Default::default());
        owners.extend(Slot::filled(spec).map(|(slot, node_port)| match slot {
            Slot::Port(index) => (node_port, Owner { number: Some(spec.ports[index].port), typed: true }),
            Slot::HealthCheck => (node_port, Owner { number: None, typed: true }),
        }));
        Self(owners)
    }

    /// Takes the node port for a port number, if it is free or a twin has it.
    /// `as_before` also lets it stay on two numbers, as long as neither typed it.
    fn take(&mut self, node_port: i32, number: i32, as_before: bool) -> bool {
        let owner = *self.0.entry(node_port).or_insert(Owner { number: Some(number), typed: false });
        owner.number == Some(number) || (as_before && !owner.typed)
    }
}

pub fn has_unfilled_port(spec: &Spec) -> bool {
    spec.allocates_node_ports() && spec.ports.iter().any(|port| port.node_port == 0)
}

pub fn lacks_health_check(spec: &Spec) -> bool {
    spec.needs_health_check() && spec.health_check_node_port == 0
}

pub fn new_since(old: Option<&Spec>, spec: &Spec) -> Vec<i32> {
    let held = || old.into_iter().flat_map(Spec::node_ports);
    if spec.node_ports().eq(held()) {
        return Vec::new();
    }
    let mut known: HashSet<i32> = held().collect();
    spec.node_ports().filter(|port| Span::ALL_PORTS.contains(*port) && known.insert(*port)).collect()
}

/// Matches the ports without a node port to `sources`, giving no node port to two numbers.
/// `only` is the source that was its Service's one port.
fn match_unfilled(spec: &Spec, sources: &[&Port], only: Option<usize>, may_stay_shared: bool) -> Vec<Option<usize>> {
    if !has_unfilled_port(spec) {
        return Vec::new();
    }
    // A source that a typed port already continues is no rival in the match by target.
    let typed: HashSet<_> = spec.exposed_ports().map(|port| (port.node_port, port.transport())).collect();
    let (indices, open): (Vec<usize>, Vec<&Port>) = sources
        .iter()
        .enumerate()
        .filter(|(_, source)| !typed.contains(&(source.node_port, source.transport())))
        .unzip();
    let mut owners = Owners::of(spec);
    let accept = |new: usize, source: usize, likeness| {
        let (port, node_port) = (&spec.ports[new], open[source].node_port);
        owners.take(node_port, port.port, may_stay_shared && likeness == Likeness::Identical)
    };
    let pairs = pair(&spec.ports, &open, |port| port.node_port == 0, accept);
    let pairs = pairs.into_iter().map(|source| source.map(|source| indices[source]));
    let only = only.filter(|only| sources[*only].node_port != spec.health_check_node_port);
    pairs.map(|source| source.or(only.filter(|only| is_lone_successor(&spec.ports, sources[*only])))).collect()
}

pub fn inherit(spec: &mut Spec, old: &Spec) {
    let sources: Vec<&Port> = old.exposed_ports().collect();
    let pairs = match_unfilled(spec, &sources, (old.ports.len() == 1 && sources.len() == 1).then_some(0), true);
    for (port, source) in spec.ports.iter_mut().zip(pairs) {
        if let Some(source) = source {
            port.node_port = sources[source].node_port;
        }
    }
}

/// Gives the unfilled places the ports they once had. `memory` has the latest first.
pub fn restore(spec: &mut Spec, memory: &[Remembered]) -> Vec<Restored> {
    // Of the node ports that one port has had, only the latest counts.
    let mut seen = HashSet::default();
    let (indices, sources): (Vec<usize>, Vec<&Port>) = memory
        .iter()
        .enumerate()
        .filter_map(
            |(index, remembered)| if let Use::Port(port) = &remembered.used { Some((index, port)) } else { None },
        )
        .filter(|(_, port)| seen.insert((&*port.name, port.key())))
        .unzip();
    let only = indices.iter().position(|index| memory[*index].was_only_port);
    let mut restored: Vec<Restored> = match_unfilled(spec, &sources, only, false)
        .into_iter()
        .enumerate()
        .filter_map(|(port, source)| Some(Restored { slot: Slot::Port(port), index: indices[source?] }))
        .collect();
    if lacks_health_check(spec)
        && let Some(index) = memory.iter().position(|remembered| matches!(remembered.used, Use::HealthCheck))
        && !spec.node_ports().any(|used| used == memory[index].node_port)
    {
        restored.push(Restored { slot: Slot::HealthCheck, index });
    }
    for Restored { slot, index } in restored.iter().filter(|found| memory[found.index].lost.is_none()) {
        slot.fill(spec, memory[*index].node_port);
    }
    let is_open = |index: &usize| {
        matches!(memory[*index].used, Use::AnyPort) && !spec.node_ports().any(|used| used == memory[*index].node_port)
    };
    let mut open: Vec<usize> = (0..memory.len()).filter(is_open).collect();
    if !open.is_empty() {
        open.sort_by_key(|index| (memory[*index].lost.is_some(), memory[*index].node_port));
        for (slot, index) in unfilled(spec).into_iter().filter(|slot| *slot != Slot::HealthCheck).zip(open) {
            slot.fill(spec, if memory[index].lost.is_none() { memory[index].node_port } else { 0 });
            restored.push(Restored { slot, index });
        }
    }
    restored
}

/// The places that still need a node port of their own: one for each pair of twins.
pub fn unfilled(spec: &Spec) -> Vec<Slot> {
    let mut slots = Vec::new();
    if has_unfilled_port(spec) {
        let mut served: HashSet<i32> = spec.exposed_ports().map(|port| port.port).collect();
        let ports = spec.ports.iter().enumerate();
        slots.extend(ports.filter(|(_, port)| served.insert(port.port)).map(|(index, _)| Slot::Port(index)));
    }
    if lacks_health_check(spec) {
        slots.push(Slot::HealthCheck);
    }
    slots
}

pub fn share_between_twins(spec: &mut Spec) {
    if !has_unfilled_port(spec) {
        return;
    }
    let mut in_use: HashSet<_> = spec.exposed_ports().map(|port| (port.node_port, port.transport())).collect();
    let by_number: HashMap<i32, i32> = spec.exposed_ports().map(|port| (port.port, port.node_port)).collect();
    for port in spec.ports.iter_mut().filter(|port| port.node_port == 0) {
        if let Some(&node_port) = by_number.get(&port.port)
            && in_use.insert((node_port, port.transport()))
        {
            port.node_port = node_port;
        }
    }
}
