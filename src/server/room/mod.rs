//! Shares memory between connections. When it runs short, a client that stalls is dropped and the others wait.
//!
//! | Word | Meaning |
//! |---|---|
//! | guest | A connection |
//! | seat | What a connection's own buffers cost. HTTP/2 takes several |
//! | exchange | A request, from its headers until its answer is sent. It holds the bytes of both |

mod state;

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::sync::lock;
use state::{Awaits, BYTES, Id, Occupant, Place, Progress, STALL_BYTES_PER_MILLI, State};

/// A seat covers this much of a request or an answer, so an ordinary review never waits.
pub const SMALL: usize = 16 << 10;
const TICK: Duration = Duration::from_millis(20);
/// For the handshake and the first request's headers together.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// The API server gives up an idle connection after 90 s; closing first could fail a write that it is just sending.
const NEXT_REQUEST: Duration = Duration::from_secs(120);
/// For taking an answer. Sending a request has its own limit, with an answer that says so.
const LAST_BYTE: Duration = Duration::from_secs(15);

pub struct Room {
    state: Mutex<State>,
    seats: usize,
    bytes_taken: Notify,
}

impl Room {
    pub fn new(seats: usize) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), seats, bytes_taken: Notify::new() })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Spawns a connection's task, which is aborted if the guest must go.
    pub fn admit<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        address: IpAddr,
        serve: impl FnOnce(Arc<Guest>) -> F,
    ) {
        let id = self.state().new_id();
        let guest = Arc::new(Guest { room: self.clone(), id });
        let task = tokio::spawn(serve(guest.clone())).abort_handle();
        let occupant = Occupant { task, address, seats: 0, exchanges: Vec::new(), since: Instant::now(), is_new: true };
        self.state().guests.insert(id, occupant);
        guest.take_seats(1);
    }

    /// Must run for as long as there are guests.
    pub async fn keep_time(&self) -> ! {
        loop {
            if self.state().bytes == 0 {
                self.bytes_taken.notified().await;
            }
            sleep(TICK).await;
            let mut state = self.state();
            state.clock += TICK;
            state.call_next();
        }
    }

    pub fn close_least_wanted(&self) {
        let mut state = self.state();
        if let Some(id) = state.least_wanted() {
            state.remove(id);
        }
    }

    pub fn close_expired(&self) {
        let now = Instant::now();
        self.state().remove_all(|guest| match guest.status() {
            (Awaits::Client, since) => since + if guest.is_unused() { FIRST_REQUEST } else { LAST_BYTE } < now,
            (_, since) => since + NEXT_REQUEST < now,
        });
    }

    /// Newcomers wait in the listen queue while the seats are taken by reviews that are being decided.
    pub async fn until_open(&self) {
        let is_full = |state: &State| state.seats >= self.seats && state.least_wanted().is_none();
        while is_full(&self.state()) {
            sleep(TICK).await;
        }
    }

    pub fn close_unused(&self) {
        self.state().remove_all(Occupant::is_unused);
    }
}

pub struct Guest {
    room: Arc<Room>,
    id: Id,
}

impl Guest {
    pub fn take_seats(&self, count: usize) {
        let mut state = self.room.state();
        let Some(guest) = state.guests.get_mut(&self.id) else { return };
        guest.seats += count;
        state.seats += count;
        while state.seats > self.room.seats
            && let Some(leaving) =
                state.least_wanted().or((count > 1).then_some(self.id)).filter(|id| state.guests.contains_key(id))
        {
            state.remove(leaving);
        }
    }

    pub fn begin(self: &Arc<Self>) -> Exchange {
        let mut state = self.room.state();
        let id = state.new_id();
        let progress = Progress { id, awaits: Awaits::Client, since: Instant::now(), bytes: 0, due: Duration::ZERO };
        state.guests.entry(self.id).and_modify(|guest| guest.exchanges.push(progress));
        Exchange { guest: self.clone(), id, place: None }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.room.state().remove(self.id);
    }
}

pub struct Exchange {
    guest: Arc<Guest>,
    id: Id,
    place: Option<Place>,
}

impl Exchange {
    /// Leaves the line, and holds `bytes` from now on if they are given.
    fn set(&self, state: &mut State, awaits: Awaits, bytes: Option<usize>) {
        let guest = state.guests.get_mut(&self.guest.id);
        if let Some(progress) = guest.and_then(|guest| guest.exchanges.iter_mut().find(|one| one.id == self.id)) {
            let bytes = bytes.unwrap_or(progress.bytes);
            state.bytes = state.bytes + bytes - progress.bytes;
            let due = state.clock + Duration::from_millis((bytes / STALL_BYTES_PER_MILLI) as u64);
            *progress = Progress { id: self.id, awaits, since: Instant::now(), bytes, due };
            if bytes > 0 {
                self.guest.room.bytes_taken.notify_one();
            }
        }
        if let Some(place) = &self.place {
            state.line.remove(place);
            state.call_next();
        }
    }

    /// Waits for room for a whole body, as half-read ones could block each other for good.
    pub async fn reserve(&mut self, bytes: usize) {
        let (called, room) = (Arc::new(Notify::new()), self.guest.room.clone());
        let Some(place) = self.join_line(&mut room.state(), bytes, called.clone()) else { return };
        let is_served = || {
            let mut state = room.state();
            let is_first = state.line.keys().next() == Some(&place);
            let is_served = !state.line.contains_key(&place) || (is_first && state.make_room(bytes, Instant::now()));
            is_served.then(|| self.set(&mut state, Awaits::Client, Some(bytes))).is_some()
        };
        while !is_served() {
            called.notified().await;
        }
    }

    fn join_line(&mut self, state: &mut State, bytes: usize, called: Arc<Notify>) -> Option<Place> {
        self.set(state, Awaits::Room, None);
        let guest = state.guests.get(&self.guest.id)?;
        let place = Place {
            is_suspect: state.last_stall.is_some_and(|(_, address)| address == guest.address),
            is_new: guest.is_new,
            magnitude: bytes.ilog2(),
            exchange: Reverse(self.id),
            guest: self.guest.id,
        };
        state.line.insert(place, called);
        self.place = Some(place);
        self.place
    }

    pub fn received(&self) {
        self.set(&mut self.guest.room.state(), Awaits::Decision, None);
    }

    /// An answer can't wait for room, so well past the limit the slowest client goes at once.
    pub fn answered(&self, bytes: usize) {
        let mut state = self.guest.room.state();
        self.set(&mut state, Awaits::Client, Some(if bytes > SMALL { bytes } else { 0 }));
        while state.bytes > BYTES + BYTES / 2
            && let Some((_, slowest)) = state.slowest(Instant::now())
        {
            state.remove(slowest);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let mut state = self.guest.room.state();
        self.set(&mut state, Awaits::Decision, Some(0));
        if let Some(guest) = state.guests.get_mut(&self.guest.id) {
            guest.exchanges.retain(|exchange| exchange.id != self.id);
            (guest.since, guest.is_new) = (Instant::now(), false);
        }
    }
}
