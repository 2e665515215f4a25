//! What an update does to the node ports that are open.

use std::fmt;

use foldhash::HashSet;
use serde::Serialize;

use super::matching::{is_lone_successor, pair_all};
use crate::service::{Port, Spec};

/// A port whose node port doesn't stay as it is. A number is `None` where the cluster chooses it.
#[derive(Debug, Serialize)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum Move {
    Moved {
        #[serde(skip)]
        index: usize,
        port: String,
        from: Option<i32>,
        to: Option<i32>,
    },
    Opened {
        port: String,
        to: Option<i32>,
    },
    Closed {
        port: String,
        from: Option<i32>,
    },
}

fn number(port: &Port) -> Option<i32> {
    Some(port.node_port).filter(|number| *number != 0)
}

fn is_open(spec: &Spec, port: &Port) -> bool {
    spec.allocates_node_ports() || (spec.takes_node_ports() && port.node_port != 0)
}

pub fn between(old: &Spec, new: &Spec) -> Vec<Move> {
    let same =
        |(a, b): (&Port, &Port)| a.key() == b.key() && a.node_port == b.node_port && is_open(old, a) == is_open(new, b);
    if old.ports.len() == new.ports.len() && old.ports.iter().zip(&new.ports).all(same) {
        return Vec::new();
    }
    // A node port that stays on its number hasn't moved, even if the names were swapped.
    let places =
        |spec: &Spec| -> HashSet<_> { spec.exposed_ports().map(|port| (port.key(), port.node_port)).collect() };
    let (old_places, new_places) = (places(old), places(new));
    let mut continued = vec![false; old.ports.len()];
    let mut moves = Vec::new();
    for (index, (port, source)) in new.ports.iter().zip(pair_all(&new.ports, &old.ports)).enumerate() {
        if !is_open(new, port) {
            continue;
        }
        let source = source.or(matches!(&old.ports[..], [only] if is_lone_successor(&new.ports, only)).then_some(0));
        let source = source.filter(|source| is_open(old, &old.ports[*source]));
        if let Some(source) = source {
            continued[source] = true;
        }
        match source.map(|source| &old.ports[source]) {
            _ if old_places.contains(&(port.key(), port.node_port)) => {}
            Some(before) if before.node_port == port.node_port => {}
            Some(before) => {
                moves.push(Move::Moved { index, port: port.to_string(), from: number(before), to: number(port) })
            }
            None => moves.push(Move::Opened { port: port.to_string(), to: number(port) }),
        }
    }
    for (port, continued) in old.ports.iter().zip(continued) {
        if !continued && is_open(old, port) && !new_places.contains(&(port.key(), port.node_port)) {
            moves.push(Move::Closed { port: port.to_string(), from: number(port) });
        }
    }
    moves
}

impl Move {
    pub fn on_deletion(spec: &Spec) -> Vec<Self> {
        between(spec, &Spec::default())
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name =
            |number: &Option<i32>, otherwise: &str| number.map_or(otherwise.to_owned(), |n| format!("NodePort {n}"));
        match self {
            Self::Moved { port, from, to, .. } => {
                write!(f, "port {port} moves from {} to {}", name(from, "its NodePort"), name(to, "a new NodePort"))
            }
            Self::Opened { port, to } => write!(f, "port {port} gets {}", name(to, "a new NodePort")),
            Self::Closed { port, from } => write!(f, "port {port} gives up {}", name(from, "its NodePort")),
        }
    }
}
