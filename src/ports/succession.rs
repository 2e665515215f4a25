//! What a write with `portkeeper.io/ports-from` is told.

use super::Key;
use super::journal::Claim;
use super::plan::Planner;
use crate::engine::Facts;
use crate::text::listed;

impl Planner<'_> {
    /// The ports that the write asks for while its predecessor still holds them.
    pub(super) fn held_by_predecessor(&self) -> Option<String> {
        let Self { request, ledger, .. } = self;
        let predecessor =
            request.predecessor.as_ref().filter(|_| request.is_succeeding && !self.recall().has_succeeded())?;
        let held: Vec<i32> = ledger.held_by(predecessor).filter_map(Key::port).collect();
        (!held.is_empty()).then(|| listed(held))
    }

    pub(super) fn tell_of_succession(&self, facts: &mut Facts, claim: &Claim) {
        let Self { request, ledger, now, .. } = self;
        let Some(predecessor) = request.predecessor.as_ref().filter(|_| request.is_succeeding) else { return };
        let (name, is_taken) = (&predecessor.name, |port: &i32| claim.ports().any(|own| own == Key::Port(*port)));
        let left: Vec<i32> =
            ledger.reserved_for(predecessor, now.wall).filter_map(Key::port).filter(|port| !is_taken(port)).collect();
        let is_unknown = ledger.entries_of(predecessor).next().is_none();
        facts.notes.extend(match &request.held[..] {
            _ if self.recall().has_succeeded() => None,
            [] if is_unknown && !claim.picked.is_empty() => {
                Some(format!("nothing is reserved for {name}, so the NodePorts are new"))
            }
            _ if left.is_empty() => None,
            [] => Some(format!("no port here matches what {name} used {} for; type nodePort to have it", listed(left))),
            held => Some(format!(
                "this Service already holds {}, not {name}'s {}; delete and create it again, or type those",
                listed(held),
                listed(left)
            )),
        });
    }
}
