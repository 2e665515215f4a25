//! The API calls of the port protocol, a file for each kind.

mod allocator;
mod events;
pub mod journal;
mod probe;
mod records;
pub mod store;
pub mod stream;

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

pub use allocator::Allocator;
pub use records::RecordWatch;

use crate::ports::{Now, Time};

pub fn now() -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now { wall: Time::of(SystemTime::now()), uptime: START.elapsed() }
}
