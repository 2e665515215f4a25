//! The checks. An answer is right if it fits some state that the truth was in while its review ran.

use portkeeper::ports::journal::CLAIM;
use portkeeper::ports::{Reason, Record, Tenancy};

use crate::storage::{Allocation, ERA, Layout};
use crate::truth::{BRIEF, State, Use};
use crate::world::{EXCLUDED, HEIR, NAMES, POOLED, PREDECESSOR, World};
use crate::writes::Write;

impl World {
    fn states_during(&self, id: usize) -> &[State] {
        &self.truth.states[self.writes[id].first_state - 1..]
    }

    /// Clocks may expire things, and a skewed one may do so at once.
    fn may_have_expired(&self, used: &Use) -> bool {
        used.retention == BRIEF
            && !used.is_pinned
            && (self.has_skew || used.released.is_some_and(|time| self.now >= time + 1000 * BRIEF))
    }

    /// Each reservation that may be the port's, and `None` if it may be free.
    fn possible_owners<'s>(&self, state: &'s State, port: i32) -> Vec<Option<&'s Use>> {
        let reservations = state.reservations(port);
        let last = reservations.iter().position(|used| !self.may_have_expired(used)).unwrap_or(reservations.len());
        reservations.into_iter().map(Some).chain([None]).take(last + 1).collect()
    }

    /// The ports that a write may be given anew.
    fn domain(&self, id: usize) -> impl Iterator<Item = i32> {
        let is_pooled = self.writes[id].name == POOLED;
        self.storage
            .range
            .ports()
            .filter(move |port| self.pool.as_ref().is_none_or(|pool| pool.contains(*port) == is_pooled))
    }

    pub fn check_given(&mut self, id: usize, slot: usize, port: i32, notes: &[String]) {
        let write = &self.writes[id];
        if self.truth.hidden_names.contains(&write.name) || self.truth.hidden_ports.contains(&port) {
            return self.count("ports unchecked after a gap");
        }
        if self.states_during(id).len() > 1 && write.old.is_some() || !self.is_running(write.server) {
            // The write may be of an old Service that has changed, and then it will fail.
            let own =
                |state: &State| state.0.iter().filter(|used| used.name == write.name).map(|used| used.changed).max();
            if own(&self.states_during(id)[0]) != own(self.truth.now()) || !self.is_running(write.server) {
                return;
            }
        }
        if self.is_heir(write.name) {
            return self.check_inherited(id, slot, port);
        }
        let last = |state: &State| state.last(write.name, slot).copied().filter(|last| !write.held(last.port));
        let is_own = |state: &State, last: &Use| {
            let owners = self
                .possible_owners(state, last.port)
                .into_iter()
                .map(|owner| owner.is_some_and(|owner| owner.name == write.name));
            owners
                .map(|is_own| is_own && state.holder(last.port).is_none() && self.storage.range.contains(last.port))
                .collect::<Vec<_>>()
        };
        let is_restored =
            |state: &State| last(state).is_some_and(|last| last.port == port && is_own(state, &last).contains(&true));
        let may_be_new = |state: &State| {
            last(state).is_none_or(|last| {
                is_own(state, &last).contains(&false)
                    || write.asked.contains(&Some(last.port))
                    || self.truth.hidden_ports.contains(&last.port)
            })
        };
        let is_told = |state: &State| {
            last(state).is_none_or(|last| {
                last.port == port
                    || write.asked.contains(&Some(last.port))
                    || notes.iter().any(|note| note.contains(&format!("lost NodePort {}", last.port)))
            })
        };
        let states = self.states_during(id);
        let about = format!(
            "write {id} got {port} for p{slot}, which last had {:?}",
            last(self.truth.now()).map(|last| last.port)
        );
        let problem = if states.iter().any(is_restored) {
            self.count("ports checked");
            return self.count("restored");
        } else if !states.iter().any(may_be_new) {
            Some("Fresh")
        } else if !states.iter().any(is_told) {
            Some("Never silent")
        } else {
            self.flaw_in_pick(id, port)
        };
        problem.into_iter().for_each(|guarantee| self.violate(guarantee, about.clone()));
        self.count("ports checked");
        self.count(if notes.is_empty() { "picked" } else { "lost with a warning" });
    }

    /// An heir without ports of its own gets its predecessor's, and never a stranger's while another is free.
    fn check_inherited(&mut self, id: usize, slot: usize, port: i32) {
        let (write, states) = (&self.writes[id], self.states_during(id));
        let is_family = |used: &Use| [PREDECESSOR, HEIR].contains(&used.name);
        let is_known = |state: &State| state.0.iter().any(|used| used.port == port && is_family(used));
        let owed = |state: &State| {
            let last = state
                .last(PREDECESSOR, slot)
                .filter(|last| last.retention != BRIEF && !write.asked.contains(&Some(last.port)))?;
            let is_reserved = state.reservation(last.port).is_some_and(|owner| owner.name == PREDECESSOR);
            let is_first = !state.0.iter().any(|used| used.name == HEIR);
            (is_reserved && is_first && self.storage.range.contains(last.port)).then_some(last.port)
        };
        let is_hidden =
            |port: i32| self.truth.hidden_names.contains(&PREDECESSOR) || self.truth.hidden_ports.contains(&port);
        let is_missed = states.iter().all(|state| owed(state).is_some_and(|owed| owed != port && !is_hidden(owed)));
        let is_taken_over = states.iter().any(|state| owed(state) == Some(port));
        let problem = if is_missed {
            Some("Fresh")
        } else {
            (!states.iter().any(is_known)).then(|| self.flaw_in_pick(id, port)).flatten()
        };
        problem
            .into_iter()
            .for_each(|guarantee| self.violate(guarantee, format!("the heir's write {id} got {port} for p{slot}")));
        self.count(if is_taken_over { "taken over" } else { "ports of an heir" });
    }

    fn is_pinned(state: &State, port: i32) -> bool {
        state.0.iter().any(|used| used.port == port && used.is_pinned)
    }

    fn flaw_in_pick(&self, id: usize, port: i32) -> Option<&'static str> {
        let (write, states) = (&self.writes[id], self.states_during(id));
        // The retention that is lost with a port: at least, and at most.
        let losses = |port: i32| {
            let unheld = states.iter().filter(move |state| state.holder(port).is_none());
            unheld
                .flat_map(move |state| self.possible_owners(state, port))
                .map(|owner| owner.map(|owner| owner.retention))
        };
        let Some(loss) = losses(port).min().filter(|_| self.domain(id).any(|allowed| allowed == port)) else {
            return Some("Spared");
        };
        if states.iter().all(|state| Self::is_pinned(state, port)) {
            return Some("Reserved for good");
        }
        let is_alternative = |other: &i32| {
            !write.layout.contains(&Some(*other))
                && !self.truth.hidden_ports.contains(other)
                && states.iter().all(|state| state.holder(*other).is_none() && !Self::is_pinned(state, *other))
                && !self.truth.refusals.iter().any(|(time, refused)| *time >= write.started && refused == other)
        };
        match self.domain(id).filter(is_alternative).filter_map(|other| losses(other).max()).min() {
            Some(None) if loss.is_some() => Some("Spared"),
            Some(least) if least < loss => Some("Least loss"),
            _ => None,
        }
    }

    /// A full pool or range is the one refusal.
    pub fn check_full(&mut self, id: usize) {
        let write = &self.writes[id];
        let lacking = write.layout.iter().filter(|port| **port == Some(0)).count();
        let is_open = |port: &i32| {
            !write.layout.contains(&Some(*port))
                && self
                    .states_during(id)
                    .iter()
                    .all(|state| state.holder(*port).is_none() && !Self::is_pinned(state, *port))
        };
        if self.domain(id).filter(is_open).count() >= lacking && self.is_running(write.server) {
            self.violate("Admits what stock admits", format!("write {id} was refused as full"));
        }
        self.count("refused as full");
    }

    /// The API server wouldn't allocate a port that portkeeper filled in.
    pub fn check_refusal(&mut self, id: usize, port: i32) {
        let write = &self.writes[id];
        let is_doomed = self.storage.services[write.name].as_ref().map(|now| now.revision)
            != write.old.as_ref().map(|old| old.revision);
        // What no review saw is beyond portkeeper. So is a namesake that types the port, which looks like a second pass.
        let is_namesake = |other: &Write| other.name == write.name && other.asked.contains(&Some(port));
        let is_doomed =
            is_doomed || self.writes.iter().any(|other| is_namesake(other) && other.started + 2000 > write.started);
        let rival = self.storage.allocators.get(&port).copied();
        let guarantee = match self.storage.allocated.get(&port) {
            _ if is_doomed || rival.is_some_and(|rival| self.writes[rival].is_unclaimed) => {
                return self.count("collisions beyond portkeeper");
            }
            Some(Allocation::Write(other)) if self.is_running(self.writes[*other].server) => "Exclusive",
            Some(Allocation::Stored) => "Exclusive",
            _ => "Admits what stock admits",
        };
        self.violate(
            guarantee,
            format!("write {id} failed on {port}, allocated for {:?}", self.storage.allocated.get(&port)),
        );
    }

    pub fn check_forward_only(&mut self, port: i32, before: &Record, after: &Record) {
        let progress = |tenancy: &Tenancy| (tenancy.position, !tenancy.is_held(), tenancy.ended.is_some());
        let is_ours = |tenancy: &&Tenancy| tenancy.position.era <= ERA;
        let went_back = |old: &Tenancy| after.of(old.service()).is_none_or(|new| progress(new) < progress(old));
        if before.tenancies.iter().filter(is_ours).any(went_back) || after.released_through < before.released_through {
            self.violate(
                "Forward only",
                format!("the record of {port} went from {} to {}", before.spec(), after.spec()),
            );
        }
    }

    /// A replica missed the stream between two revisions. What came and went in it, and isn't recorded, is hidden.
    /// So is what only a listing after an earlier gap had shown, and no replica lived to save.
    pub fn note_gap(&mut self, from: u64, to: u64) {
        let only_listed = self.truth.last_gap;
        if from < to {
            self.truth.last_gap = only_listed.max(to);
            self.is_unbroken &= self.now < 500;
            self.count(if self.now < 500 { "first listings" } else { "gaps" });
        }
        let is_recorded = |used: &Use| {
            let record = self.storage.records.get(&used.port).and_then(|stored| stored.record.as_ref().ok());
            let tenancies = record.into_iter().flat_map(|record| &record.tenancies);
            tenancies.into_iter().any(|tenancy| {
                tenancy.service().name == NAMES[used.name].1
                    && tenancy.position.era == ERA
                    && tenancy.position.version >= used.gained
            })
        };
        let uses = self.truth.states.iter().flat_map(|state| &state.0);
        let hidden = uses.filter(|used| {
            (used.gained > from || (1..=only_listed).contains(&used.gained))
                && used.released.is_some()
                && used.changed <= to
                && !is_recorded(used)
        });
        for used in hidden.copied().collect::<Vec<_>>() {
            self.truth.hidden_names.insert(used.name);
            self.truth.hidden_ports.insert(used.port);
        }
    }

    /// Called just before a Service is stored with this layout.
    pub fn expect_notices(&mut self, name: usize, layout: Layout, typed: [bool; 2]) {
        let state = self.truth.now().clone();
        for (slot, port) in layout.into_iter().enumerate().filter_map(|(slot, port)| Some((slot, port?))) {
            let owner = state.reservation(port).filter(|owner| owner.name != name && owner.retention != BRIEF);
            let owner = owner.filter(|owner| !self.is_heir(name) || owner.name != PREDECESSOR);
            if let Some(owner) = owner {
                self.count("reservations yielded");
                self.truth.owed.push((Reason::ReservationLost, owner.name, port));
            }
            let is_new = self.storage.services[name].is_none() && !typed[slot] && !self.is_heir(name);
            if let Some(last) = state.last(name, slot).filter(|last| is_new && !layout.contains(&Some(last.port))) {
                self.truth.owed.push((Reason::Lost, name, last.port));
            }
        }
    }

    /// Once all is quiet, the records tell the truth, the journal is empty, and everybody has been told.
    pub fn check_settled(&mut self) {
        for port in 30_000..30_012 {
            let state = self.truth.now();
            let record = self.storage.records.get(&port).map_or_default(|stored| stored.record.clone().unwrap());
            let recorded =
                record.current(self.wall_clock(0)).map(|tenancy| (tenancy.service().name.clone(), tenancy.is_held()));
            let owners =
                state.holder(port).map_or_else(|| self.possible_owners(state, port), |holder| vec![Some(holder)]);
            let mut owners = owners
                .into_iter()
                .map(|owner| owner.map(|used| (NAMES[used.name].1.to_owned(), used.released.is_none())));
            if !self.truth.hidden_ports.contains(&port) && !owners.any(|owner| owner == recorded) {
                self.violate("Only stored writes count", format!("the record of {port} ends as {}", record.spec()));
            }
        }
        if self.is_unbroken && self.storage.journal.iter().any(|(key, _)| key.starts_with(CLAIM)) {
            self.violate("Only stored writes count", "a claim stays in the journal".into());
        }
        for (reason, name, port) in
            std::mem::take(&mut self.truth.owed).into_iter().filter(|_| self.is_unbroken).collect::<Vec<_>>()
        {
            self.count(if name == EXCLUDED { "notices checked in excluded namespaces" } else { "notices checked" });
            let mut told =
                self.notices.iter().filter(|notice| notice.reason == reason && notice.service.name == NAMES[name].1);
            if !told.any(|notice| notice.message.contains(&port.to_string())) {
                self.violate("Never silent", format!("s{name} got no {reason:?} Event about {port}"));
            }
        }
    }
}
