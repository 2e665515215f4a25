//! `ports release`, `import`, `move` and `reserve --forever`, on a port that no Service holds.

use std::time::Duration;

use portkeeper::ports::journal::{EDITED, MARK};
use portkeeper::ports::{PortUse, Record, Tenancy, Usage};
use portkeeper::service::{ServiceName, Target, Transport};

use crate::storage::position;
use crate::truth::{BRIEF, Use};
use crate::world::{NAMES, World};

pub fn usage(name: usize, slot: usize) -> Usage {
    let service = ServiceName { namespace: NAMES[name].0.into(), name: NAMES[name].1.into() };
    let (port, protocol) = [(80, Transport::Tcp), (81, Transport::Udp)][slot];
    let port = PortUse { name: format!("p{slot}"), port, protocol, target_port: Target::Number(port) };
    Usage { ports: vec![port], ..Usage::none(service) }
}

impl World {
    /// The command runs at one moment, so whatever it must outrank is in replicas that lag.
    fn edit(&mut self, port: i32, change: impl FnOnce(&mut Record)) {
        let stored = self.storage.records.get(&port).cloned();
        let mut record = stored.clone().map_or_default(|stored| stored.record.unwrap());
        change(&mut record);
        record.tidy(self.wall_clock(0));
        self.write_record(port, stored.map(|stored| stored.version), record);
    }

    pub fn release(&mut self, port: i32) {
        if self.truth.now().reservation(port).is_some() && self.reach().is_some() {
            self.trace(format_args!("ports release {port}"));
            let mark = Some(position(self.mark(MARK)));
            self.edit(port, |record| record.released_through = record.released_through.max(mark));
            self.mark(EDITED);
            self.truth.release(port);
        }
    }

    pub fn pin(&mut self, port: i32, name: usize) {
        let is_free = |world: &Self| world.truth.now().reservation(port).is_none();
        let was_free = is_free(self);
        self.import(port, name);
        if was_free && !is_free(self) {
            self.trace(format_args!("{port} is pinned to s{name}"));
            let mark = position(self.mark(MARK));
            self.edit(port, |record| record.pin_to(&usage(name, 0).service, mark));
            self.mark(EDITED);
            self.truth.pin(port, name);
        }
    }

    /// Where no clock decides what is reserved, or which of a port's numbers was its latest.
    pub fn hand_over(&mut self, name: usize, heir: usize) {
        let state = self.truth.now().clone();
        let own: Vec<_> = state.0.iter().filter(|used| used.name == name).copied().collect();
        let is_clear = |used: &Use| {
            let is_reserved = state.reservation(used.port).is_some_and(|owner| owner.name == name);
            is_reserved && used.retention != BRIEF && own.iter().filter(|other| other.slot == used.slot).count() == 1
        };
        let is_vacant = !state.0.iter().any(|used| used.name == heir && used.released.is_none());
        if name == heir || own.is_empty() || !own.iter().all(is_clear) || !is_vacant || self.reach().is_none() {
            return;
        }
        self.trace(format_args!("ports move s{name} s{heir}"));
        let (mark, now) = (position(self.mark(MARK)), self.wall_clock(0));
        for used in own {
            let mut reservation = Tenancy::held(usage(name, used.slot), Duration::from_secs(used.retention), mark);
            reservation.release(now);
            self.edit(used.port, |record| record.hand_over(&reservation, &usage(heir, 0).service, mark, now));
            self.truth.hand_over(used, heir, self.storage.revision);
            self.truth.owed.retain(|(_, owner, _)| ![name, heir].contains(owner));
            self.count("moved");
        }
        self.mark(EDITED);
    }

    pub fn import(&mut self, port: i32, name: usize) {
        let state = self.truth.now();
        if state.holder(port).is_none() && state.reservation(port).is_none() && self.reach().is_some() {
            self.trace(format_args!("ports import {port} for s{name}"));
            let (retention, now) = (self.retentions[name], self.wall_clock(0));
            let mark = position(self.mark(MARK));
            let held: Vec<_> = self
                .truth
                .now()
                .0
                .iter()
                .filter(|used| used.name == name && used.released.is_none())
                .copied()
                .collect();
            for used in &held {
                let hold = Tenancy::held(usage(name, used.slot), Duration::from_secs(retention), mark.next());
                self.edit(used.port, |record| record.put(hold));
            }
            let mut tenancy = Tenancy::held(usage(name, 0), Duration::from_secs(retention), mark);
            tenancy.release(now);
            self.edit(port, |record| record.put(tenancy));
            self.mark(EDITED);
            // Replicas take a record that is ahead of them to mean that its writer has told the owner.
            self.truth.owed.retain(|(_, owner, port)| *owner != name && held.iter().all(|used| used.port != *port));
            self.truth.reserve(port, name, retention, self.storage.revision, self.now);
        }
    }
}
