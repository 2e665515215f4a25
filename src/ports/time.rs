//! Positions, which order things, and clocks, which only expire them.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A place in the stream, written `1799064903.398`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Position {
    /// When the journal was created, in seconds. Versions from another cluster are of another era.
    pub era: u64,
    /// A resourceVersion of Services.
    pub version: u64,
}

impl Position {
    pub fn next(self) -> Self {
        Self { version: self.version.saturating_add(1), ..self }
    }

    pub fn previous(self) -> Self {
        Self { version: self.version.saturating_sub(1), ..self }
    }
}

impl TryFrom<String> for Position {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts = text.split_once('.').and_then(|(era, version)| era.parse().ok().zip(version.parse().ok()));
        parts.map(|(era, version)| Self { era, version }).ok_or("not a position such as 1799064903.398")
    }
}

impl From<Position> for String {
    fn from(position: Position) -> Self {
        format!("{}.{}", position.era, position.version)
    }
}

/// One replica's clocks.
#[derive(Clone, Copy)]
pub struct Now {
    /// May differ between replicas, and jump.
    pub wall: Time,
    /// Steady, from any start.
    pub uptime: Duration,
}

/// A moment, to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Time(pub SystemTime);

impl Time {
    pub const EPOCH: Self = Self(UNIX_EPOCH);

    pub fn of(time: SystemTime) -> Self {
        Self(UNIX_EPOCH + Duration::from_millis(Self(time).since(Self::EPOCH).as_millis() as u64))
    }

    /// How long after `earlier` this is; zero if it isn't.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).unwrap_or_default()
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        humantime::parse_rfc3339(&text).map(Self).map_err(|_| "not a UTC time such as 2027-01-31T12:00:00Z".to_owned())
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        humantime::format_rfc3339_millis(time.0).to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(self.0).fmt(f)
    }
}
