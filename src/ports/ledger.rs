//! Every key's record: a fold over the stream, merged with the stored copies.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;

use super::timing::DOUBT;
use super::{Key, Now, Position, Record, Tenancy, Time, Unreadable, Usage};
use crate::policy::Settings;
use crate::service::Span;
use crate::service::{Service, ServiceName};

/// How an object came to be seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum How {
    Listed,
    Written,
    Deleted,
}

/// A Service as the stream or a listing shows it.
pub struct Sighting<'a> {
    pub service: &'a Service<'a>,
    pub position: Position,
    pub how: How,
    pub retention: Duration,
    pub keeps_cluster_ip: bool,
    /// The policy's `nodePortRange`.
    pub limit: Option<Span>,
}

/// A record as the API server has it.
#[derive(Clone, Debug)]
pub struct Stored {
    /// Its resourceVersion.
    pub version: u64,
    pub record: Result<Record, Unreadable>,
}

#[derive(Default)]
pub struct Entry {
    pub record: Record,
    /// Who holds the port at the ledger's position. The record may be ahead of that, or from elsewhere.
    pub holder: Option<Tenancy>,
    pub is_terminating: bool,
    /// The resourceVersion of the stored copy, and the latest position in it.
    pub stored: Option<(u64, Option<Position>)>,
    /// Until when the API server may have the port allocated although no Service holds it.
    pub(super) doubt_until: Duration,
}

impl Entry {
    /// For whom the port is kept, if nobody holds it.
    pub fn reservation(&self, now: Time) -> Option<&Tenancy> {
        self.record.current(now).filter(|_| self.holder.is_none())
    }

    /// The hold or the reservation, whether or not the record has caught up.
    pub fn tenancy(&self, now: Time) -> Option<&Tenancy> {
        self.holder.as_ref().or(self.reservation(now))
    }

    pub fn is_reserved_for_good(&self, now: Time) -> bool {
        self.reservation(now).is_some_and(|reservation| self.record.is_pinned_to(reservation.service()))
    }

    fn agrees_with_stream(&self) -> bool {
        let recorded = self.record.tenancies.first().filter(|tenancy| tenancy.is_held());
        recorded.map(|tenancy| &tenancy.usage) == self.holder.as_ref().map(|holder| &holder.usage)
    }

    fn services(&self) -> impl Iterator<Item = &ServiceName> {
        self.record.tenancies.iter().chain(&self.holder).map(Tenancy::service)
    }
}

#[derive(Default)]
pub struct Ledger {
    /// Everything up to here is folded in.
    pub position: Position,
    pub unreadable: BTreeMap<Key, Unreadable>,
    /// Keys whose records differ from their stored copies, and up to where those are complete.
    pub(super) unsaved: BTreeMap<Key, Position>,
    /// Keys whose records the stream doesn't bear out yet, and the last beat that was sent before that.
    pub(super) unverified: BTreeMap<Key, u64>,
    pub(super) last_beat: u64,
    entries: BTreeMap<Key, Entry>,
    keys_of: HashMap<ServiceName, BTreeSet<Key>>,
}

impl Ledger {
    pub fn get(&self, key: impl Into<Key>) -> Option<&Entry> {
        self.entries.get(&key.into())
    }

    pub fn everything(&self) -> impl Iterator<Item = (Key, &Entry)> {
        self.entries.iter().map(|(key, entry)| (*key, entry))
    }

    pub fn within(&self, span: Span) -> impl Iterator<Item = &Entry> {
        let from_first = self.entries.range(Key::Port(span.first)..);
        from_first.take_while(move |(key, _)| **key <= Key::Port(span.last)).map(|(_, entry)| entry)
    }

    /// What a Service holds or once held.
    pub fn everything_of<'l>(&'l self, service: &ServiceName) -> impl Iterator<Item = (Key, &'l Entry)> + use<'l> {
        self.keys_of.get(service).into_iter().flatten().filter_map(|key| Some((*key, self.get(*key)?)))
    }

    /// The ports among that.
    pub fn entries_of<'l>(&'l self, service: &ServiceName) -> impl Iterator<Item = (i32, &'l Entry)> + use<'l> {
        self.everything_of(service).filter_map(|(key, entry)| Some((key.port()?, entry)))
    }

    pub fn holds(&self, service: &ServiceName, key: impl Into<Key>) -> bool {
        self.get(key).and_then(|entry| entry.holder.as_ref()).is_some_and(|holder| holder.service() == service)
    }

    pub fn tenancies_of(&self, service: &ServiceName) -> impl Iterator<Item = (Key, &Tenancy)> {
        self.everything_of(service).filter_map(move |(key, entry)| Some((key, entry.record.of(service)?)))
    }

    pub fn held_by(&self, service: &ServiceName) -> impl Iterator<Item = Key> {
        self.everything_of(service).map(|(key, _)| key).filter(|key| self.holds(service, *key))
    }

    pub fn reserved_for(&self, service: &ServiceName, now: Time) -> impl Iterator<Item = Key> {
        let is_own = move |entry: &Entry| entry.reservation(now).is_some_and(|own| own.service() == service);
        self.everything_of(service).filter(move |(_, entry)| is_own(entry)).map(|(key, _)| key)
    }

    /// The holds and the later reservations that have one of this tenancy's balancer addresses.
    pub fn balancer_rivals(&self, own: &Tenancy, now: Time) -> impl Iterator<Item = &Tenancy> {
        let balancers = own.usage.balancer.iter().flat_map(|_| self.entries.range(Key::Balancer([0; 16])..));
        let later = move |other: &&Tenancy| other.position > own.position;
        balancers
            .filter_map(move |(_, entry)| entry.holder.as_ref().or(entry.reservation(now).filter(later)))
            .filter(|other| other.usage.shares_a_host_with(&own.usage))
    }

    pub fn unsaved_count(&self) -> usize {
        self.unsaved.len()
    }

    /// The one way in which an entry changes.
    fn edit(&mut self, key: Key, now: Now, change: impl FnOnce(&mut Entry)) {
        let entry = self.entries.entry(key).or_default();
        let (before, mentioned) = (entry.record.clone(), entry.services().cloned().collect::<Vec<_>>());
        change(entry);
        entry.record.tidy(now.wall);
        if entry.record != before {
            entry.doubt_until = now.uptime + DOUBT;
            if !self.unreadable.contains_key(&key) {
                self.unsaved.entry(key).or_insert(self.position);
            }
        }
        for service in mentioned.iter().filter(|service| !entry.services().any(|other| other == *service)) {
            if self.keys_of.get_mut(service).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.keys_of.remove(service);
            }
        }
        for service in entry.services().filter(|service| !mentioned.contains(service)) {
            self.keys_of.entry(service.clone()).or_default().insert(key);
        }
    }

    /// Folds in a Service, and moves on to its position.
    pub fn apply(&mut self, sighting: &Sighting, now: Now) {
        let usages = Usage::all_of(sighting);
        self.release_dropped(sighting, &usages, now);
        self.hold(sighting, usages, now);
    }

    /// For a Service that is unchanged, under a policy that isn't.
    pub fn set_terms(&mut self, service: &Service, settings: &Settings, now: Now) {
        let (retention, keeps_cluster_ip) = (settings.retention, settings.keeps_cluster_ip);
        self.apply(
            &Sighting { service, position: self.position, how: How::Listed, retention, keeps_cluster_ip, limit: None },
            now,
        );
    }

    /// The first half of [`Ledger::apply`]. Nothing has been written over by the Service's new ports after it.
    pub(super) fn release_dropped(&mut self, sighting: &Sighting, kept: &BTreeMap<Key, Usage>, now: Now) {
        let name = sighting.service.name();
        let dropped = |(key, entry): (Key, &Entry)| {
            let recorded =
                entry.record.of(&name).filter(|tenancy| tenancy.is_held() && tenancy.position < sighting.position);
            let held = entry.holder.as_ref().filter(|holder| *holder.service() == name).or(recorded)?;
            // A listing doesn't say when, and a guess could outrank what happened since.
            let position = if sighting.how == How::Listed { held.position.next() } else { sighting.position };
            (!kept.contains_key(&key)).then(|| (key, Tenancy { position, ..held.clone() }))
        };
        for (key, tenancy) in self.everything_of(&name).filter_map(dropped).collect::<Vec<_>>() {
            self.release(key, tenancy, now);
        }
    }

    /// The second half of [`Ledger::apply`].
    pub(super) fn hold(&mut self, sighting: &Sighting, usages: BTreeMap<Key, Usage>, now: Now) {
        let created = (sighting.how == How::Listed && !usages.is_empty())
            .then_some(&sighting.service.metadata.creation_timestamp);
        let created = created.and_then(|text| Time::try_from(text.to_string()).ok());
        for (key, usage) in usages {
            let entry = self.entries.entry(key).or_default();
            let live = entry.holder.as_ref().filter(|holder| *holder.service() == usage.service);
            let known = live.or(entry.record.of(&usage.service));
            let hold = known.filter(|known| known.is_held());
            // A hold that this replica saw begin is timed by its clock alone.
            let since = live.or(hold.filter(|_| sighting.how != How::Written));
            let tenancy = Tenancy {
                held_millis: known.and_then(|known| known.held_millis).or(Some(0)),
                held_since: since.and_then(|hold| hold.held_since).or(created).or(Some(now.wall)),
                ..Tenancy::held(usage, sighting.retention, sighting.position)
            };
            if sighting.how == How::Deleted {
                self.release(key, tenancy, now);
                continue;
            }
            let is_recorded = entry.record.tenancies.first().is_some_and(|first| {
                let terms = |tenancy: &Tenancy| (tenancy.position.era, tenancy.retention_seconds);
                first.is_held() && first.usage == tenancy.usage && terms(first) == terms(&tenancy)
            });
            self.edit(key, now, |entry| {
                if !is_recorded {
                    entry.record.put(tenancy.clone());
                }
                entry.holder = Some(tenancy);
                entry.is_terminating = sighting.service.metadata.terminating;
            });
        }
        self.position = sighting.position;
    }

    fn release(&mut self, key: Key, mut tenancy: Tenancy, now: Now) {
        tenancy.release(now.wall);
        self.edit(key, now, |entry| {
            entry.holder.take_if(|holder| holder.service() == tenancy.service());
            entry.record.put(tenancy);
            // The API server frees a port just after the event, or not at all if it dies in between.
            entry.doubt_until = now.uptime + DOUBT;
        });
    }

    /// Forgets the holders that weren't seen at `position`, and goes on from there.
    pub fn skip_to(&mut self, position: Position, now: Now) {
        self.position = position;
        for key in self.entries.keys().copied().collect::<Vec<_>>() {
            if self.entries[&key].holder.as_ref().is_some_and(|holder| holder.position != position) {
                self.edit(key, now, |entry| entry.holder = None);
            }
            self.question(key);
        }
    }

    /// Merges a stored record; `None` if it was deleted, which forgets what it held.
    pub fn merge(&mut self, key: Key, stored: Option<Stored>, now: Now) {
        self.unreadable.remove(&key);
        let (version, copy) = match stored {
            Some(Stored { version, record: Ok(record) }) => (Some(version), record),
            Some(Stored { version, record: Err(unreadable) }) => {
                self.unsaved.remove(&key);
                self.unreadable.insert(key, unreadable);
                return self.entries.entry(key).or_default().stored = Some((version, None));
            }
            None => (None, Record::default()),
        };
        let position = self.position;
        self.edit(key, now, |entry| {
            // What is ahead came from an earlier copy, and another replica may since have found it to be foreign.
            entry.record.tenancies.retain(|tenancy| tenancy.position <= position);
            entry.record.released_through.take_if(|through| *through > position);
            entry.record.pin.take_if(|pin| pin.position > position);
            let before = std::mem::replace(&mut entry.stored, version.map(|version| (version, copy.latest())));
            if let (None, Some((_, latest))) = (version, before) {
                entry.record.tenancies.retain(|tenancy| Some(tenancy.position) > latest);
                entry.record.released_through = entry.record.released_through.max(latest);
            }
            entry.record.merge(copy.clone());
        });
        let record = &self.entries[&key].record;
        if *record == copy || (version.is_none() && record.tenancies.is_empty()) {
            self.unsaved.remove(&key);
        } else {
            self.unsaved.entry(key).or_insert(self.position);
        }
        self.question(key);
    }

    fn question(&mut self, key: Key) {
        let entry = &self.entries[&key];
        if entry.record.latest() > Some(self.position) || !entry.agrees_with_stream() {
            self.unverified.insert(key, self.last_beat);
        }
    }

    /// Called at this replica's own beat. A record that was read before the beat was sent can't be
    /// ahead of it, so where it still differs from the stream, it is out of date or from elsewhere.
    pub(super) fn verify(&mut self, beat: u64, now: Now) {
        let position = self.position;
        for (key, _) in self.unverified.extract_if(.., |_, before| *before < beat).collect::<Vec<_>>() {
            self.edit(key, now, |entry| {
                entry.record.clamp(position);
                match entry.holder.clone() {
                    _ if entry.agrees_with_stream() => {}
                    Some(holder) => entry.record.put(Tenancy { position, ..holder }),
                    // Nobody saw the release, so it counts as the earliest that it can have been.
                    None => entry.record.tenancies.iter_mut().filter(|tenancy| tenancy.is_held()).for_each(|hold| {
                        hold.position = hold.position.next();
                        hold.release(now.wall);
                    }),
                }
            });
        }
    }

    /// Writes down which reservations have expired.
    pub(super) fn sweep(&mut self, now: Now) {
        let is_due =
            |entry: &Entry| entry.record.tenancies.iter().any(|tenancy| tenancy.ended != tenancy.end(now.wall));
        for key in self.everything().filter(|(_, entry)| is_due(entry)).map(|(key, _)| key).collect::<Vec<_>>() {
            self.edit(key, now, |_| {});
        }
    }

    /// Drops the addresses that nobody needs. Returns the stored records that must go first, with their versions.
    pub(super) fn drop_spent(&mut self, now: Now) -> Vec<(Key, u64)> {
        let addresses = self.entries.range(Key::Port(i32::MAX)..).filter(|(key, entry)| {
            let is_settled = !self.unsaved.contains_key(key) && !self.unverified.contains_key(key);
            entry.holder.is_none()
                && entry.record.is_spent(now.wall)
                && is_settled
                && !self.unreadable.contains_key(key)
        });
        let mut stored = Vec::new();
        for (key, copy) in addresses.map(|(key, entry)| (*key, entry.stored)).collect::<Vec<_>>() {
            if let Some((version, _)) = copy {
                stored.push((key, version));
                continue;
            }
            self.edit(key, now, |entry| entry.record = Record::default());
            self.entries.remove(&key);
            self.unsaved.remove(&key);
        }
        stored
    }
}
