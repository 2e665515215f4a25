//! The claims in the journal. Anyone can post a review, so a claim is never memory: it only makes others wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashSet;

use super::journal::{CLAIM, Claim, Patch};
use super::timing::{DOUBT, GRACE, OWN_GRACE, PATIENCE, WRITE_LIFETIME};
use super::{Key, Ledger, Now, Position};
use crate::service::{ServiceName, StringMap};

/// Half of what an object's annotations may hold, because replicas add claims at the same time.
const MAX_BYTES: usize = 128 << 10;
/// Every beat pays for the size of the journal, so only this much of it is kept for long.
const MAX_LASTING_BYTES: usize = 16 << 10;
const MAX_PUBLISHED_DOUBTS: usize = 128;

pub struct Tracked {
    pub claim: Claim,
    /// When its replica has answered the review at the latest.
    answered: Duration,
    /// Its write comes after this in the stream. `None` while it is on its way to the journal.
    arrived: Option<Position>,
    /// How many of its ports the claimant hasn't been seen to take.
    open: usize,
    /// The ports that it was seen to take, but perhaps by an earlier write.
    outlasted: Vec<Key>,
    bytes: usize,
    /// The stream has a gap in which the write may have been stored and deleted again.
    is_unconfirmed: bool,
}

impl Tracked {
    /// Whether `service` must keep off its ports.
    pub fn binds(&self, service: &ServiceName, now: Now) -> bool {
        let is_namesake = self.claim.service == *service && !service.name.is_empty();
        now.uptime < self.answered + if is_namesake { OWN_GRACE } else { GRACE }
    }

    fn is_overtaken(&self, ledger: &Ledger) -> bool {
        // The claim itself took the next position, which is also given to a release that nobody saw.
        ledger
            .tenancies_of(&self.claim.service)
            .any(|(_, tenancy)| Some(tenancy.position) > self.arrived.map(Position::next))
    }
}

#[derive(Default)]
pub struct Claims {
    pub replica: String,
    /// The stream before this wasn't seen.
    pub gap: Option<Position>,
    /// This replica's claims that no write will use.
    pub withdrawn: Vec<String>,
    /// When the latest claim was first seen.
    pub latest: Duration,
    count: u64,
    by_key: BTreeMap<String, Tracked>,
    open: BTreeSet<(Key, String)>,
    bytes: usize,
    /// The ports of claims that came to nothing, and until when that matters.
    doubts: BTreeMap<Key, Duration>,
}

impl Claims {
    pub fn is_own(&self, key: &str) -> bool {
        key.split_once('-').is_some_and(|(replica, _)| replica == self.replica)
    }

    pub fn get(&self, key: &str) -> Option<&Claim> {
        self.by_key.get(key).map(|tracked| &tracked.claim)
    }

    /// False once another write of the same Service has taken one of its ports, which ends the claim on it.
    pub fn is_intact(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|tracked| tracked.open == tracked.claim.ports().count())
    }

    /// The claims whose writes may yet take the port, or may have left it allocated.
    pub fn on(&self, port: Key) -> impl Iterator<Item = (&str, &Tracked)> {
        let keys = self.open.range((port, String::new())..).take_while(move |(claimed, _)| *claimed == port);
        keys.filter_map(|(_, key)| Some((&**key, self.by_key.get(key)?)))
    }

    /// The claim under which the port was filled in for this Service, this replica's first.
    pub fn claimant(&self, port: Key, service: &ServiceName) -> Option<&str> {
        let gave = |claim: &Claim| claim.is_for(service) && !claim.typed.contains(&port);
        self.on(port).filter(|(_, tracked)| gave(&tracked.claim)).map(|(key, _)| key).max_by_key(|key| self.is_own(key))
    }

    /// The Service's claims of which neither the stream nor a record says what became.
    pub fn unconfirmed(&self, service: &ServiceName, ledger: &Ledger) -> Vec<&Tracked> {
        let unconfirmed = self.by_key.values().filter(|tracked| tracked.is_unconfirmed && tracked.open > 0);
        let is_named = |tracked: &Tracked| tracked.claim.service == *service && !service.name.is_empty();
        unconfirmed.filter(|tracked| is_named(tracked) && !tracked.is_overtaken(ledger)).collect()
    }

    /// From where a replay shows what becomes of every open claim.
    pub fn oldest(&self) -> Option<Position> {
        let open = self.by_key.values().filter(|tracked| tracked.open > 0 && !tracked.is_unconfirmed);
        open.map(|tracked| tracked.claim.after).min()
    }

    /// Adds a claim of this replica to `patch`, and returns its key. `None` if the journal is full.
    pub fn propose(&mut self, claim: Claim, patch: &mut Patch, now: Now) -> Option<String> {
        let text = serde_json::to_string(&claim).ok().filter(|_| self.bytes < MAX_BYTES)?;
        self.count += 1;
        let key = format!("{}-{}", self.replica, self.count);
        self.track(&key, claim, &text, now);
        patch.insert(format!("{CLAIM}{key}"), Some(text));
        Some(key)
    }

    fn track(&mut self, key: &str, claim: Claim, text: &str, now: Now) {
        let open = claim.ports().filter(|port| self.open.insert((*port, key.to_owned()))).count();
        let answered = now.uptime + PATIENCE.min(Duration::from_millis(claim.promise_millis.into()));
        let bytes = CLAIM.len() + key.len() + text.len();
        (self.bytes, self.latest) = (self.bytes + bytes, now.uptime);
        self.by_key.insert(
            key.to_owned(),
            Tracked { claim, answered, arrived: None, open, outlasted: Vec::new(), bytes, is_unconfirmed: false },
        );
    }

    fn forget(&mut self, key: &str, now: Now) {
        let Some(tracked) = self.by_key.remove(key) else { return };
        self.bytes -= tracked.bytes;
        let open = tracked.claim.ports().filter(|port| self.open.remove(&(*port, key.to_owned())));
        self.doubts.extend(open.map(|port| (port, now.uptime + DOUBT)));
    }

    pub fn withdraw(&mut self, key: String, now: Now) {
        self.forget(&key, now);
        self.withdrawn.push(key);
    }

    /// Whether a write or a probe that came to nothing may have left the port allocated.
    pub fn is_in_doubt(&self, port: Key) -> bool {
        self.doubts.contains_key(&port)
    }

    /// The stream shows that the Service holds the port.
    pub fn fulfil(&mut self, port: Key, service: &ServiceName) {
        self.doubts.remove(&port);
        // A replica that lags is shown older holds after it has sent a claim.
        let fulfilled = self.on(port).filter(|(_, tracked)| tracked.arrived.is_some() && tracked.claim.is_for(service));
        let mut fulfilled: Vec<_> = fulfilled.collect();
        fulfilled.sort_by_key(|(_, tracked)| tracked.arrived);
        // If it was filled in twice, the later write may be yet to come. Its claim outlasts this one sighting.
        let filled = fulfilled
            .iter()
            .filter(|(_, tracked)| !tracked.claim.typed.contains(&port) && !tracked.outlasted.contains(&port));
        let later = filled.skip(1).last().map(|(key, _)| key.to_string());
        for key in fulfilled.into_iter().map(|(key, _)| key.to_owned()).collect::<Vec<_>>() {
            if later.as_ref() == Some(&key) {
                self.by_key.entry(key).and_modify(|tracked| tracked.outlasted.push(port));
                continue;
            }
            self.by_key.entry(key.clone()).and_modify(|tracked| tracked.open -= 1);
            self.open.remove(&(port, key));
        }
    }

    /// Follows the journal. The stream was at `before` until this version of it.
    pub fn follow(&mut self, journal: &StringMap, doubts: &[Key], before: Position, now: Now) {
        let (gap, mut present) = (self.gap.take(), HashSet::default());
        for (key, text) in Claim::all_in(journal) {
            present.insert(key);
            if !self.by_key.contains_key(key) {
                match serde_json::from_str(text) {
                    Ok(claim) if !self.is_own(key) => self.track(key, claim, text, now),
                    _ => self.withdrawn.push(key.to_owned()),
                }
            }
            let Some(tracked) = self.by_key.get_mut(key) else { continue };
            tracked.is_unconfirmed |= Some(tracked.claim.after) < gap;
            tracked.arrived.get_or_insert(if gap.is_some() { tracked.claim.after } else { before });
        }
        let gone =
            self.by_key.iter().filter(|(key, tracked)| tracked.arrived.is_some() && !present.contains(key.as_str()));
        for key in gone.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.forget(&key, now);
        }
        self.doubts.extend(doubts.iter().filter(|_| gap.is_some()).map(|port| (*port, now.uptime + DOUBT)));
    }

    /// Removes from the journal what nobody needs, and returns the doubts to publish in its place.
    /// The stream has been seen up to the time `fresh`.
    pub fn tidy(&mut self, patch: &mut Patch, ledger: &Ledger, fresh: Duration, now: Now) -> Vec<Key> {
        let (mut spent, has_room) = (Vec::new(), self.bytes < MAX_LASTING_BYTES);
        for (key, tracked) in &self.by_key {
            let lifetime = if self.bytes < MAX_BYTES { WRITE_LIFETIME } else { GRACE };
            let is_kept = tracked.is_unconfirmed && has_room && !tracked.is_overtaken(ledger);
            if tracked.open == 0 {
                // Until its ports are saved, a claim is their only trace outside the stream.
                let is_saved = tracked.claim.ports().all(|port| !ledger.unsaved.contains_key(&port));
                spent.extend((is_saved || !has_room).then(|| key.clone()));
            } else if tracked.answered + lifetime < fresh && !is_kept {
                self.doubts.extend(tracked.claim.ports().map(|port| (port, now.uptime + DOUBT)));
                spent.push(key.clone());
            }
        }
        for key in spent.into_iter().chain(std::mem::take(&mut self.withdrawn)) {
            if self.by_key.get(&key).is_some_and(|tracked| tracked.arrived.is_none()) {
                self.forget(&key, now);
            }
            patch.insert(format!("{CLAIM}{key}"), None);
        }
        self.doubts.retain(|_, until| now.uptime < *until);
        let mut latest: Vec<_> = self.doubts.iter().collect();
        latest.sort_by_key(|(_, until)| Reverse(**until));
        latest.into_iter().take(MAX_PUBLISHED_DOUBTS).map(|(port, _)| *port).collect()
    }
}
