//! When a record is saved. No review waits for that: the stream and the journal cover the time between.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::timing::{LULL, RETRY, SAVE_DEFERRAL, SAVE_DELAY};
use super::{Action, Ledger, Now};

const MAX_RUNNING: usize = 8;
/// With more than this many unsaved, saving them would slow down the writes that are still coming.
const BURST: usize = 32;

#[derive(Default)]
pub struct Saves {
    due: BTreeMap<i32, Duration>,
    running: BTreeSet<i32>,
    paused_until: Duration,
    next_look: Duration,
}

impl Saves {
    pub fn start(
        &mut self,
        ledger: &Ledger,
        last_claim: Duration,
        dice: &mut fastrand::Rng,
        now: Now,
        actions: &mut Vec<Action>,
    ) {
        if now.uptime < self.next_look.max(self.paused_until) {
            return;
        }
        self.next_look = now.uptime + SAVE_DELAY;
        self.due.retain(|port, _| ledger.unsaved.contains_key(port));
        let is_burst = ledger.unsaved.len() > BURST && now.uptime < last_claim + LULL;
        let deferral = if is_burst { SAVE_DEFERRAL } else { Duration::ZERO };
        let mut ready = Vec::new();
        for port in
            ledger.unsaved.keys().filter(|port| !self.running.contains(port) && !ledger.unverified.contains_key(port))
        {
            let due = *self.due.entry(*port).or_insert_with(|| now.uptime + SAVE_DELAY.mul_f32(3.0 * dice.f32()));
            ready.extend((due + deferral <= now.uptime).then_some(*port));
        }
        // Each replica goes in its own order, so that they share a backlog instead of racing through it.
        for port in dice.choose_multiple(ready, MAX_RUNNING - self.running.len()) {
            let Some(entry) = ledger.get(port) else { continue };
            self.due.remove(&port);
            self.running.insert(port);
            actions.push(Action::Save {
                port,
                version: entry.stored.map(|(version, _)| version),
                record: entry.record.clone(),
            });
        }
    }

    pub fn done(&mut self, port: i32, succeeded: bool, now: Now) {
        self.running.remove(&port);
        if !succeeded {
            self.paused_until = now.uptime + 5 * RETRY;
        } else if self.running.len() <= MAX_RUNNING / 2 {
            self.next_look = now.uptime;
        }
    }
}
