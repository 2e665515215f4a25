//! Who is in the room, and who must leave it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::Instant;

/// For all requests and answers that aren't small.
pub const BYTES: usize = 12 << 20;
/// An API server takes less for a body, beside a second for each 8 MiB.
const STALL: Duration = Duration::from_secs(1);
pub const STALL_BYTES_PER_MILLI: usize = 8 << 10;
/// Once a client has stalled, the next newcomer is likely to, and there may be hundreds in line.
/// A busy API server can pause for longer, so this is not for connections that were answered before.
const WARY_STALL: Duration = Duration::from_millis(200);
const WARY: Duration = Duration::from_secs(10);

pub type Id = u64;

/// In the line for room. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub is_new: bool,
    /// The last client that stalled had the same address.
    pub is_suspect: bool,
    pub magnitude: u32,
    /// A review doesn't wait for a flood that came before it.
    pub exchange: Reverse<Id>,
    pub guest: Id,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Awaits {
    /// To finish what it has begun.
    Client,
    Room,
    Decision,
    Request,
}

pub struct Progress {
    pub id: Id,
    pub awaits: Awaits,
    pub since: Instant,
    pub bytes: usize,
    /// When a prompt client is done with the bytes, by [`State::clock`].
    pub due: Duration,
}

pub struct Occupant {
    pub task: AbortHandle,
    pub address: IpAddr,
    pub seats: usize,
    pub exchanges: Vec<Progress>,
    /// Of the arrival, or else the last answer.
    pub since: Instant,
    pub is_new: bool,
}

impl Occupant {
    /// What it has awaited the longest. It is `Decision` only if all its exchanges await that.
    pub fn status(&self) -> (Awaits, Instant) {
        let idle = (if self.is_new { Awaits::Client } else { Awaits::Request }, self.since);
        self.exchanges.iter().map(|exchange| (exchange.awaits, exchange.since)).min().unwrap_or(idle)
    }

    pub fn is_unused(&self) -> bool {
        self.is_new && self.exchanges.is_empty()
    }
}

#[derive(Default)]
pub struct State {
    pub guests: HashMap<Id, Occupant>,
    pub line: BTreeMap<Place, Arc<Notify>>,
    pub last_id: Id,
    pub seats: usize,
    pub bytes: usize,
    /// Slows down with this thread, so that its own delay isn't blamed on a client.
    pub clock: Duration,
    pub last_stall: Option<(Instant, IpAddr)>,
}

impl State {
    pub fn new_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn remove(&mut self, id: Id) {
        let Some(guest) = self.guests.remove(&id) else { return };
        guest.task.abort();
        if guest.exchanges.iter().any(|exchange| exchange.awaits == Awaits::Room) {
            self.line.extract_if(.., |place, _| place.guest == id).for_each(|(_, called)| called.notify_one());
            self.call_next();
        }
        self.seats -= guest.seats;
        self.bytes -= guest.exchanges.iter().map(|exchange| exchange.bytes).sum::<usize>();
    }

    pub fn remove_all(&mut self, is_gone: impl Fn(&Occupant) -> bool) {
        let gone: Vec<Id> = self.guests.iter().filter(|(_, guest)| is_gone(guest)).map(|(id, _)| *id).collect();
        gone.into_iter().for_each(|id| self.remove(id));
    }

    /// A flood is many guests that are alike, so the oldest of the largest such crowd goes.
    /// `None` if that crowd is reviews that are being decided.
    pub fn least_wanted(&self) -> Option<Id> {
        let mut crowds = BTreeMap::new();
        for (id, guest) in &self.guests {
            let (awaits, since) = guest.status();
            let (seats, oldest) = crowds.entry((awaits, guest.seats, guest.is_new)).or_insert((0, (since, *id)));
            (*seats, *oldest) = (*seats + guest.seats, (since, *id).min(*oldest));
        }
        let ((awaits, ..), (_, (_, oldest))) = crowds.into_iter().max_by_key(|(_, (seats, _))| *seats)?;
        (awaits != Awaits::Decision).then_some(oldest)
    }

    /// Of the clients that hold bytes, the one whose time is up first, and when.
    pub fn slowest(&self, now: Instant) -> Option<(Duration, Id)> {
        let is_wary = self.last_stall.is_some_and(|(last, _)| now < last + WARY);
        let deadline = |(id, guest): (&Id, &Occupant)| {
            let holding = guest.exchanges.iter().filter(|one| one.bytes > 0 && one.awaits == Awaits::Client);
            let stall = if is_wary && guest.is_new { WARY_STALL } else { STALL };
            Some((holding.map(|one| one.due).min()? + stall, *id))
        };
        self.guests.iter().filter_map(deadline).min()
    }

    /// Drops clients that have stalled until the bytes fit, and says whether they do.
    pub fn make_room(&mut self, bytes: usize, now: Instant) -> bool {
        while self.bytes + bytes > BYTES {
            let Some((_, id)) = self.slowest(now).filter(|(deadline, _)| *deadline < self.clock) else { return false };
            self.last_stall = self.guests.get(&id).map(|guest| (now, guest.address));
            self.remove(id);
        }
        true
    }

    pub fn call_next(&self) {
        self.line.values().take(1).for_each(|first| first.notify_one());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A full room, a moment after a client has stalled. Each guest has held half of it for `millis`.
    fn wary_room(millis: u64, are_new: [bool; 2]) -> State {
        let (address, since) = (IpAddr::from([192, 0, 2, 1]), Instant::now());
        let guest = |(id, is_new)| {
            let progress = Progress { id, awaits: Awaits::Client, since, bytes: BYTES / 2, due: Duration::ZERO };
            let task = tokio::spawn(async {}).abort_handle();
            (id, Occupant { task, address, seats: 0, exchanges: vec![progress], since, is_new })
        };
        State {
            guests: (0..).zip(are_new).map(guest).collect(),
            bytes: BYTES,
            clock: Duration::from_millis(millis),
            last_stall: Some((since, address)),
            ..State::default()
        }
    }

    #[tokio::test]
    async fn others_stalling_take_no_time_from_a_client_that_was_answered_before() {
        let staying = |millis, are_new| {
            let mut room = wary_room(millis, are_new);
            room.make_room(1, Instant::now());
            [0, 1].map(|id| room.guests.contains_key(&id))
        };
        assert_eq!(staying(100, [false, true]), [true, true]);
        assert_eq!(staying(500, [false, true]), [true, false]);
        assert_eq!(staying(500, [false, false]), [true, true]);
        assert_eq!(staying(1100, [false, false]), [false, true]);
    }
}
