//! The record of one key. Its stored format is in `docs/memory.md`.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::key::digest;
use super::timing::EPILOGUE;
use super::{End, Position, Tenancy, Time, Usage};
use crate::service::ServiceName;

const FORMAT: u64 = 1;
const MAX_DISPLACED: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pin {
    pub position: Position,
    #[serde(flatten)]
    pub service: ServiceName,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// At most one per Service. The first that hasn't ended has the port.
    pub tenancies: Vec<Tenancy>,
    /// `ports release` ended every tenancy up to here, also those that no record showed yet.
    pub released_through: Option<Position>,
    pub pin: Option<Pin>,
}

impl Record {
    pub fn is_pinned_to(&self, service: &ServiceName) -> bool {
        self.pin.as_ref().is_some_and(|pin| pin.service == *service)
    }

    pub fn pin_to(&mut self, service: &ServiceName, position: Position) {
        self.pin = self.pin.take().max(Some(Pin { position, service: service.clone() }));
    }

    /// Ends one Service's reservation, and gives another the same.
    pub fn hand_over(&mut self, reservation: &Tenancy, heir: &ServiceName, position: Position, now: Time) {
        let usage = Usage { service: heir.clone(), ..reservation.usage.clone() };
        let lasting = Time(now.0 + Duration::from_secs(reservation.retention_seconds.into()));
        self.put(Tenancy { usage, position, expires_at: Some(lasting), ..reservation.clone() });
        self.put(Tenancy {
            position,
            expires_at: Some(now),
            ended: Some(End::Released),
            moved: true,
            ..reservation.clone()
        });
        if self.is_pinned_to(reservation.service()) {
            self.pin_to(heir, position);
        }
    }

    pub fn of(&self, service: &ServiceName) -> Option<&Tenancy> {
        self.tenancies.iter().find(|tenancy| tenancy.service() == service)
    }

    /// Who holds the port, or for whom it is reserved.
    pub fn current(&self, now: Time) -> Option<&Tenancy> {
        self.tenancies.iter().find(|tenancy| tenancy.end(now).is_none())
    }

    /// Whether every tenancy ended so long ago that its owner needn't be told any more.
    pub fn is_spent(&self, now: Time) -> bool {
        self.tenancies.iter().all(|tenancy| {
            let epilogue = EPILOGUE.max(Duration::from_secs(tenancy.retention_seconds.into()));
            tenancy.ended.is_some() && tenancy.expires_at.is_none_or(|end| now.since(end) > epilogue)
        })
    }

    pub fn latest(&self) -> Option<Position> {
        self.tenancies
            .iter()
            .map(|tenancy| tenancy.position)
            .chain(self.released_through)
            .chain(self.pin.as_ref().map(|pin| pin.position))
            .max()
    }

    /// Adds a tenancy, unless the record knows better. It is in order again after [`Record::tidy`].
    pub fn put(&mut self, tenancy: Tenancy) {
        match self.tenancies.iter_mut().find(|known| known.service() == tenancy.service()) {
            Some(known) if tenancy.supersedes(known) => *known = tenancy,
            Some(_) => {}
            None => self.tenancies.push(tenancy),
        }
    }

    /// Takes in the stored copy, which wins where the two are equally new.
    pub fn merge(&mut self, stored: Self) {
        let own = std::mem::replace(self, stored);
        self.released_through = self.released_through.max(own.released_through);
        self.pin = self.pin.take().max(own.pin);
        own.tenancies.into_iter().for_each(|tenancy| self.put(tenancy));
    }

    /// Draws the conclusions: only the latest tenancy can be a hold, and reservations end.
    pub fn tidy(&mut self, now: Time) {
        self.pin.take_if(|pin| Some(pin.position) <= self.released_through);
        let is_pinned = |tenancy: &Tenancy| self.pin.as_ref().is_some_and(|pin| pin.service == *tenancy.service());
        self.tenancies.sort_by_key(|tenancy| Reverse((tenancy.position, tenancy.is_held())));
        for (index, tenancy) in self.tenancies.iter_mut().enumerate() {
            let is_revoked = Some(tenancy.position) <= self.released_through;
            if index > 0 || is_revoked {
                tenancy.release(now);
            }
            if is_pinned(tenancy) && tenancy.ended != Some(End::Released) {
                (tenancy.ended, tenancy.expires_at) = (None, None);
            } else if let (Some(released), None) = (tenancy.released_at, tenancy.expires_at)
                && !is_revoked
            {
                tenancy.expires_at = Some(Time(released.0 + Duration::from_secs(tenancy.retention_seconds.into())));
            }
            tenancy.ended = tenancy.end(now);
            if is_revoked && tenancy.ended.is_none() {
                (tenancy.ended, tenancy.expires_at) = (Some(End::Released), Some(now));
            }
        }
        self.tenancies.sort_by_key(|tenancy| (tenancy.ended.is_some(), !tenancy.is_held(), !is_pinned(tenancy)));
        // Short-lived Services must not push out the one whose owner would want to be told.
        while self.tenancies.len() > 1 + MAX_DISPLACED {
            let least = (1..self.tenancies.len())
                .rev()
                .min_by_key(|index| (is_pinned(&self.tenancies[*index]), self.tenancies[*index].loss()));
            self.tenancies.remove(least.unwrap_or(1));
        }
    }

    /// Notes that the Service, if the record has it holding the port, still did at `position`.
    pub fn confirm_hold(&mut self, service: &ServiceName, position: Position) {
        if let Some(hold) = self.of(service).filter(|tenancy| tenancy.is_held()).cloned() {
            self.put(Tenancy { position, ..hold });
        }
    }

    /// Moves what claims to be from after `position` to just before it.
    pub fn clamp(&mut self, position: Position) {
        let positions = self.tenancies.iter_mut().map(|tenancy| &mut tenancy.position);
        positions
            .chain(&mut self.released_through)
            .chain(self.pin.iter_mut().map(|pin| &mut pin.position))
            .filter(|own| **own > position)
            .for_each(|own| *own = position.previous());
    }

    pub fn read(spec: Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            holder: Option<Tenancy>,
            #[serde(default)]
            displaced: Vec<Tenancy>,
            released_through: Option<Position>,
            forever: Option<Pin>,
        }
        if spec["format"] != FORMAT {
            return Err(format!("its format is not {FORMAT}"));
        }
        let spec: Spec = serde_path_to_error::deserialize(spec).map_err(|error| error.to_string())?;
        let mut record = Self { tenancies: Vec::new(), released_through: spec.released_through, pin: spec.forever };
        spec.holder.into_iter().chain(spec.displaced).for_each(|tenancy| record.put(tenancy));
        Ok(record)
    }

    pub fn spec(&self) -> Value {
        let holder = self.tenancies.first();
        let state = match holder.filter(|holder| holder.ended.is_none()) {
            Some(holder) if holder.is_held() => "Held",
            Some(_) => "Reserved",
            None => "Free",
        };
        let displaced = self.tenancies.get(1..).filter(|displaced| !displaced.is_empty());
        let fields = [
            ("format", json!(FORMAT)),
            ("state", json!(state)),
            ("holder", json!(holder)),
            ("displaced", json!(displaced)),
            ("releasedThrough", json!(self.released_through)),
            ("forever", json!(self.pin)),
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

/// A stored record that can't be read. It is never written, and its port is never picked.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub problem: String,
    /// Only these say whose it is.
    pub labels: Vec<String>,
}

/// The key of the label on each record that mentions a Service.
pub fn label(service: &ServiceName) -> String {
    format!("service.portkeeper.io/{}", hex::encode(digest(service)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time(Time::EPOCH.0 + Duration::from_secs(seconds))
    }

    /// Held from time 0 until `released`, if that is given.
    fn tenancy(name: &str, version: u64, retention: u64, released: Option<u64>) -> Tenancy {
        let service = ServiceName { namespace: "default".into(), name: name.into() };
        let usage = Usage { health_check: true, ..Usage::none(service) };
        let held = Tenancy::held(usage, Duration::from_secs(retention), Position { era: 1, version });
        let mut tenancy = Tenancy { held_millis: Some(0), held_since: Some(at(0)), ..held };
        released.into_iter().for_each(|time| tenancy.release(at(time)));
        tenancy
    }

    fn record(tenancies: impl IntoIterator<Item = Tenancy>, now: u64) -> Record {
        let mut record = Record::default();
        tenancies.into_iter().for_each(|tenancy| record.put(tenancy));
        record.tidy(at(now));
        record
    }

    fn owner(record: &Record, now: u64) -> Option<&str> {
        record.current(at(now)).map(|tenancy| &*tenancy.service().name)
    }

    #[test]
    fn a_displaced_reservation_returns_when_the_takers_ends() {
        let record = record([tenancy("a", 1, 100, Some(0)), tenancy("b", 2, 5, Some(1))], 1);
        assert_eq!([5, 6, 100].map(|now| owner(&record, now)), [Some("b"), Some("a"), None]);
    }

    #[test]
    fn a_slow_clock_does_not_cut_a_retention_short() {
        let [slow, right] = [1000, 5000].map(|time| record([tenancy("a", 1, 600, Some(time))], time));
        for (mut own, stored) in [(slow.clone(), right.clone()), (right.clone(), slow)] {
            own.merge(stored);
            assert_eq!(own, right);
        }
    }

    #[test]
    fn a_pin_outlives_a_merge_and_only_an_earlier_release() {
        let (unpinned, position) = (record([tenancy("a", 1, 100, None)], 0), |version| Position { era: 1, version });
        let (mut pinned, service) = (unpinned.clone(), unpinned.tenancies[0].service().clone());
        pinned.pin_to(&service, position(5));
        for (mut own, stored) in [(pinned.clone(), unpinned.clone()), (unpinned, pinned)] {
            own.merge(stored);
            let is_pinned_after_release = |version| {
                own.released_through = Some(position(version));
                own.tidy(at(1));
                own.is_pinned_to(&service)
            };
            assert_eq!([4, 5].map(is_pinned_after_release), [true, false]);
        }
    }

    #[test]
    fn short_lived_owners_are_forgotten_before_a_long_lived_one() {
        let brief = (2..20).map(|version| tenancy(&format!("ci{version}"), version, 9000, Some(1)));
        let record = record(brief.chain([tenancy("database", 1, 9000, Some(60))]), 60);
        let names: Vec<&str> = record.tenancies.iter().map(|tenancy| &*tenancy.service().name).collect();
        assert_eq!(names, ["ci19", "ci18", "ci17", "ci16", "database"]);
    }

    #[test]
    fn a_record_reads_back_as_it_was_written() {
        let mut record = record([tenancy("a", 1, 100, Some(0)), tenancy("b", 3, 5, None)], 1);
        record.released_through = Some(Position { era: 1, version: 2 });
        record.tidy(at(2));
        assert_eq!(record.tenancies[1].ended, Some(End::Released));
        assert_eq!(Record::read(record.spec()), Ok(record));
    }
}
