//! One replica's part in the protocol. It is told what happens, and [`Keeper::poll`] says what to do.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::claims::Claims;
use super::journal::{BEAT, Beat, Patch};
use super::notice::notices;
use super::probes::Probes;
use super::reviews::{Review, Ticket};
use super::saves::Saves;
use super::timing::{HEARTBEAT, RETRY, SWEEP};
use super::{Answer, How, Key, Ledger, Notice, Now, Position, Record, Sighting, Stored, Usage};
use crate::engine::Family;
use crate::service::Span;
use crate::service::StringMap;

/// At each sweep.
const MAX_DISCARDS: usize = 4;

pub enum Action {
    /// Patch the journal, and then call [`Keeper::sent`].
    Beat(Patch),
    /// Ask the API server whether the ports and cluster IPs are free, and then call [`Keeper::probed`].
    Probe {
        ticket: Ticket,
        keys: Vec<Key>,
        dry_run: bool,
    },
    /// If the write is refused after all, pass `claim` to [`Keeper::withdraw`].
    Answer {
        ticket: Ticket,
        answer: Answer,
        claim: Option<String>,
    },
    /// Write the record over that version, and then call [`Keeper::saved`].
    Save {
        key: Key,
        version: Option<u64>,
        record: Record,
    },
    /// Delete the record if it still has that version. The watch of records tells of it.
    Discard {
        key: Key,
        version: u64,
    },
    Announce(Notice),
}

/// What became of a beat.
pub enum Delivery {
    Stored,
    Refused(String),
    /// It may yet be stored.
    Unanswered(String),
}

pub struct Keeper {
    pub ledger: Ledger,
    /// The API server's.
    pub range: Option<Span>,
    /// That of a Service which names none.
    pub(super) default_family: Family,
    pub(super) claims: Claims,
    pub(super) reviews: BTreeMap<Ticket, Review>,
    pub(super) probes: Probes,
    pub(super) tickets: Ticket,
    pub(super) actions: Vec<Action>,
    pub(super) dice: fastrand::Rng,
    /// How long an attempt has lately taken from its beat to its answer.
    pub(super) slowest: Duration,
    saves: Saves,
    /// Whether the stream is unbroken since a complete listing.
    is_live: bool,
    /// The beats that haven't been seen yet, each with the time it was sent.
    unseen: VecDeque<(u64, Duration)>,
    /// When the last beat that has been seen was sent.
    fresh: Option<Duration>,
    /// `None` while a beat is being sent.
    next_beat: Option<Duration>,
    next_heartbeat: Duration,
    next_sweep: Duration,
}

impl Keeper {
    pub fn new(seed: u64) -> Self {
        let mut claims = Claims::default();
        claims.replica = format!("{seed:x}");
        Self {
            ledger: Ledger::default(),
            range: None,
            default_family: Family::default(),
            claims,
            reviews: BTreeMap::new(),
            probes: Probes::default(),
            tickets: 0,
            actions: Vec::new(),
            dice: fastrand::Rng::with_seed(seed),
            slowest: Duration::ZERO,
            saves: Saves::default(),
            is_live: false,
            unseen: VecDeque::new(),
            fresh: None,
            next_beat: Some(Duration::ZERO),
            next_heartbeat: Duration::ZERO,
            next_sweep: Duration::ZERO,
        }
    }

    /// For how long the stream has failed to show what it should. `None` until it first has.
    pub fn lag(&self, now: Now) -> Option<Duration> {
        self.fresh.map(|_| self.unseen.front().map_or(Duration::ZERO, |(_, sent)| now.uptime.saturating_sub(*sent)))
    }

    /// Whether [`Keeper::poll`] has something to do soon even if nothing happens.
    pub fn is_busy(&self) -> bool {
        !self.reviews.is_empty() || !self.ledger.unsaved.is_empty()
    }

    /// The stream broke. What follows is a mark, the records, a replay up to the mark, and a listing at it.
    pub fn interrupt(&mut self, now: Now) {
        self.is_live = false;
        self.unseen.push_back((self.ledger.last_beat, now.uptime));
        self.unseen.truncate(1);
        self.start_over(None, "its watch of Services is broken", now);
    }

    /// Where to try a replay from, in order: where this replica stopped, where the records do, or not at all.
    pub fn starts(&self, saved: Position, mark: Position) -> Vec<Position> {
        let is_usable = |start: &Position| start.era == mark.era && *start <= mark;
        let own = Some(self.ledger.position).filter(is_usable);
        own.into_iter()
            .chain(Some(saved).filter(|saved| is_usable(saved) && Some(*saved) > own))
            .chain([mark])
            .collect()
    }

    pub fn start_at(&mut self, position: Position, now: Now) {
        if position != self.ledger.position {
            self.ledger.skip_to(position, now);
            self.claims.gap = Some(position);
        }
    }

    pub fn listed(&mut self, position: Position, now: Now) {
        self.ledger.skip_to(position, now);
        (self.is_live, self.next_heartbeat) = (true, now.uptime);
    }

    pub fn see_service(&mut self, sighting: &Sighting, now: Now) {
        let (name, usages) = (sighting.service.name(), Usage::all_of(sighting));
        // The API server's own Service is always of the first family.
        if (&*name.namespace, &*name.name) == ("default", "kubernetes") {
            self.default_family = sighting.service.spec.cluster_addresses().next().map_or_default(Family::of);
        }
        // Then a replica that is further along has already told.
        let is_old_news = self.ledger.tenancies_of(&name).any(|(_, tenancy)| tenancy.position >= sighting.position);
        let is_new = |key: Key| {
            let recorded = self.ledger.get(key).and_then(|entry| entry.record.of(&name));
            !self.ledger.holds(&name, key) && recorded.is_none_or(|tenancy| !tenancy.is_held())
        };
        let gained: Vec<Key> =
            usages.keys().copied().filter(|key| sighting.how != How::Deleted && is_new(*key)).collect();
        self.ledger.release_dropped(sighting, &usages, now);
        if !gained.is_empty() && !is_old_news {
            let range = self.range.unwrap_or(Span::ALL_PORTS).narrowed(sighting.limit);
            let notices = notices(&self.ledger, &self.claims, sighting, &gained, range, now.wall);
            self.actions.extend(notices.into_iter().map(Action::Announce));
        }
        usages.keys().filter(|_| sighting.how != How::Deleted).for_each(|key| self.claims.fulfil(*key, &name));
        self.ledger.hold(sighting, usages, now);
    }

    pub fn see_journal(&mut self, journal: &StringMap, position: Position, now: Now) {
        let beat = Beat::read(journal);
        self.claims.follow(journal, &beat.doubts, self.ledger.position, now);
        self.ledger.position = position;
        if self.is_live && beat.replica == self.claims.replica {
            while let Some((_, sent)) = self.unseen.pop_front_if(|(number, _)| *number <= beat.number) {
                self.fresh = Some(sent);
            }
            self.ledger.verify(beat.number, now);
            self.conclude(beat.number, now);
        }
    }

    pub fn see_record(&mut self, key: Key, stored: Stored, how: How, now: Now) {
        // The answer to a save may have overtaken the watch. A listing counts, as etcd may have been restored.
        let known = self.ledger.get(key).and_then(|entry| entry.stored).map(|(version, _)| version);
        match how {
            How::Written if known >= Some(stored.version) => {}
            How::Deleted if known > Some(stored.version) => {}
            _ => self.ledger.merge(key, (how != How::Deleted).then_some(stored), now),
        }
    }

    pub fn sent(&mut self, delivery: Delivery, now: Now) {
        self.next_beat = Some(now.uptime);
        let number = self.ledger.last_beat;
        if let Delivery::Refused(_) = delivery {
            // The watch may be well, and writes that need no port don't need the journal.
            self.unseen.pop_back_if(|(last, _)| *last == number && self.is_live);
        }
        if let Delivery::Refused(error) | Delivery::Unanswered(error) = delivery {
            (self.next_beat, self.next_heartbeat) = (Some(now.uptime + RETRY), now.uptime);
            self.start_over(Some(number), &format!("it can't write its journal: {error}"), now);
        }
    }

    /// `result` is the record as the API server now has it, whether or not the save went through.
    pub fn saved(&mut self, key: Key, result: Result<Option<Stored>, ()>, now: Now) {
        self.saves.done(key, result.is_ok(), now);
        if let Ok(stored) = result {
            self.ledger.merge(key, stored, now);
        }
    }

    pub fn poll(&mut self, now: Now) -> Vec<Action> {
        self.give_up_overdue(now);
        if self.is_live {
            if self.next_sweep <= now.uptime {
                self.next_sweep = now.uptime + SWEEP;
                self.ledger.sweep(now);
                let spent = self.dice.choose_multiple(self.ledger.drop_spent(now), MAX_DISCARDS);
                self.actions.extend(spent.into_iter().map(|(key, version)| Action::Discard { key, version }));
            }
            self.beat(now);
            self.saves.start(&self.ledger, self.claims.latest, &mut self.dice, now, &mut self.actions);
        }
        std::mem::take(&mut self.actions)
    }

    /// One beat at a time, for all the reviews that have come meanwhile.
    fn beat(&mut self, now: Now) {
        if self.next_beat.is_none_or(|earliest| now.uptime < earliest) {
            return;
        }
        let (last, mut patch) = (self.ledger.last_beat, Patch::new());
        let is_awaited = self.propose(last + 1, &mut patch, now);
        let is_useful =
            !self.claims.withdrawn.is_empty() || self.ledger.unverified.values().any(|before| *before == last);
        if !is_awaited && !is_useful && now.uptime < self.next_heartbeat {
            return;
        }
        let doubts = self.claims.tidy(&mut patch, &self.ledger, self.fresh.unwrap_or_default(), now);
        let saved =
            self.ledger.unsaved.values().copied().chain(self.claims.oldest()).fold(self.ledger.position, Ord::min);
        let beat = Beat { replica: self.claims.replica.clone(), number: last + 1, saved, range: self.range, doubts };
        patch.insert(BEAT.into(), serde_json::to_string(&beat).ok());
        self.ledger.last_beat = beat.number;
        self.unseen.push_back((beat.number, now.uptime));
        (self.next_beat, self.next_heartbeat) = (None, now.uptime + HEARTBEAT);
        self.actions.push(Action::Beat(patch));
    }
}
