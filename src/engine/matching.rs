//! Decides which old port a new port continues.

use std::hash::Hash;

use foldhash::HashMap;

use crate::service::Port;

/// Bounds the work on lists in which many ports look alike. Valid ones never reach it.
const MAX_CANDIDATES: usize = 16;

/// For each new port, the index of the old port that it continues. Only `wanted` new ports
/// take part, and `accept` has the last word on each pair.
pub fn pair<'p>(
    new: &'p [Port<'p>],
    old: &[&'p Port<'p>],
    wanted: impl Fn(&Port) -> bool,
    accept: impl FnMut(usize, usize, Likeness) -> bool,
) -> Vec<Option<usize>> {
    let mut pairing = Pairing {
        new,
        old,
        accept,
        open: (0..new.len()).filter(|index| wanted(&new[*index])).collect(),
        pairs: vec![None; new.len()],
        used: vec![false; old.len()],
    };
    // Identical ports go first, so that of two parting twins the unchanged one keeps the port.
    pairing.pass(Likeness::Identical, |port| (&*port.name, port.key()));
    pairing.pass(Likeness::Name, |port| &*port.name);
    pairing.pass(Likeness::Number, Port::key);
    pairing.pass(Likeness::Target, |port| (&port.target, port.transport()));
    pairing.pairs
}

#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Identical,
    Name,
    Number,
    Target,
}

struct Pairing<'p, 'o, F> {
    new: &'p [Port<'p>],
    old: &'o [&'p Port<'p>],
    accept: F,
    open: Vec<usize>,
    pairs: Vec<Option<usize>>,
    used: Vec<bool>,
}

impl<'p, F: FnMut(usize, usize, Likeness) -> bool> Pairing<'p, '_, F> {
    fn pass<K: Hash + Eq>(&mut self, likeness: Likeness, key: impl Fn(&'p Port<'p>) -> K) {
        if self.open.is_empty() {
            return;
        }
        // Old ports with one key form a chain, earliest first.
        let mut first = HashMap::with_capacity_and_hasher(self.old.len(), Default::default());
        let mut next = vec![None; self.old.len()];
        for index in (0..self.old.len()).rev().filter(|index| !self.used[*index]) {
            next[index] = first.insert(key(self.old[index]), index);
        }
        self.open.retain(|&index| {
            let head = first.get(&key(&self.new[index])).copied();
            if likeness == Likeness::Target && head.is_some_and(|head| next[head].is_some()) {
                return true;
            }
            let found = std::iter::successors(head, |candidate| next[*candidate])
                .take(MAX_CANDIDATES)
                .find(|candidate| !self.used[*candidate] && (self.accept)(index, *candidate, likeness));
            if let Some(candidate) = found {
                self.used[candidate] = true;
                self.pairs[index] = found;
            }
            found.is_none()
        });
    }
}

/// The last pass, for node ports alone: a Service that had the one port `old` still has just one like it.
pub fn is_lone_successor(new: &[Port], old: &Port) -> bool {
    matches!(new, [port] if port.transport() == old.transport())
}

/// Pairs every port, whatever its node port.
pub fn pair_all(new: &[Port], old: &[Port]) -> Vec<Option<usize>> {
    pair(new, &old.iter().collect::<Vec<_>>(), |_| true, |_, _, _| true)
}
