//! `ports release` and `ports import`, on a port that no Service holds.

use std::time::Duration;

use portkeeper::ports::journal::{EDITED, MARK};
use portkeeper::ports::{PortUse, Record, Tenancy, Usage};
use portkeeper::service::{ServiceName, Target, Transport};

use crate::storage::position;
use crate::world::{NAMES, World};

pub fn usage(name: usize, slot: usize) -> Usage {
    let service = ServiceName { namespace: NAMES[name].0.into(), name: NAMES[name].1.into() };
    let (port, protocol) = [(80, Transport::Tcp), (81, Transport::Udp)][slot];
    let port = PortUse { name: format!("p{slot}"), port, protocol, target_port: Target::Number(port) };
    Usage { service, ports: vec![port], health_check: false }
}

impl World {
    /// The command runs at one moment, so whatever it must outrank is in replicas that lag.
    fn edit(&mut self, port: i32, change: impl FnOnce(&mut Record)) {
        let stored = self.storage.records.get(&port).cloned();
        let mut record = stored.clone().map(|stored| stored.record.unwrap()).unwrap_or_default();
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
