//! Every duration in the protocol. Each is measured on one replica's own steady clock.

use std::time::Duration;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

// The life of a claim, in order.

/// A replica answers within this long of sending a claim, or starts over. It promises more while it is slow.
pub const LEAST_PROMISE: Duration = millis(500);
/// The longest that a review waits, and so the most that is promised.
pub const PATIENCE: Duration = millis(7500);
/// After the promise, how long a write has to allocate before another of its name may have the ports.
/// One of the two must fail anyway, and a corrected retry shouldn't wait.
pub const OWN_GRACE: Duration = millis(1000);
/// The same for any other Service, which takes them only if the alternative is a reservation.
pub const GRACE: Duration = millis(4000);
/// After the promise, when the write can't be stored any more: the API server ends it at 34 s.
pub const WRITE_LIFETIME: Duration = millis(35_000);
/// How long a port that was given up or claimed may stay allocated to nobody. The API server frees
/// such a port on the third run of a repair that runs every three minutes.
pub const DOUBT: Duration = Duration::from_secs(15 * 60);

// Reviews.

/// Between two looks at something that a review waits for.
pub const PAUSE: Duration = millis(10);
/// How long a review waits for what it can do without: the holder of a typed port, or a port to be freed.
pub const SHORT_PATIENCE: Duration = millis(2000);

// The stream.

/// The longest time between beats. A quiet watch and a dead one look alike.
pub const HEARTBEAT: Duration = millis(10_000);
/// A replica this far behind is not ready, and watches anew.
pub const MAX_LAG: Duration = millis(15_000);
/// One API call.
pub const CALL_TIMEOUT: Duration = millis(5000);
/// The API server goes on with a probe when its caller hangs up, so that one is awaited for longer.
pub const PROBE_TIMEOUT: Duration = millis(15_000);
/// After a call failed.
pub const RETRY: Duration = millis(200);

// Records.

/// A change is saved after up to four times this, so that a burst is one write by one replica.
pub const SAVE_DELAY: Duration = millis(50);
/// How much longer saves give way to a burst of writes, and the pause that ends one.
pub const SAVE_DEFERRAL: Duration = millis(5000);
pub const LULL: Duration = millis(1500);
/// Between two looks for reservations that have expired.
pub const SWEEP: Duration = millis(1000);
/// The least time for which an address's record outlives its reservations. Unlike ports, addresses are countless.
pub const EPILOGUE: Duration = Duration::from_secs(60 * 60);
/// Expiry times that differ by less are the same release, seen by two replicas.
pub const SKEW: Duration = millis(60_000);
