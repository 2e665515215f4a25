//! One Service's hold on one key, and the reservation that it becomes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::timing::SKEW;
use super::{Key, Position, Time, Usage};
use crate::service::ServiceName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenancy {
    #[serde(flatten)]
    pub usage: Usage,
    /// Where it was last seen to change.
    #[serde(default)]
    pub position: Position,
    /// Kept here because the scope can't be found once the Service is gone.
    pub retention_seconds: u32,
    /// How long the port was held up to the last release, across restores; `None` if that isn't known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_millis: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// A reservation that has ended is kept, so that its owner can be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<End>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// It was released by `ports move`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Expired,
    Released,
}

/// What it costs to take a reservation away. The least yields first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loss {
    retention_seconds: u32,
    held_seconds: u64,
}

impl Loss {
    /// Losses of one size are too alike to be worth waiting for the lesser.
    pub fn size(self) -> (u32, Option<u32>) {
        (self.retention_seconds, self.held_seconds.checked_ilog2())
    }
}

impl Tenancy {
    pub fn held(usage: Usage, retention: Duration, position: Position) -> Self {
        Self {
            usage,
            position,
            retention_seconds: retention.as_secs().try_into().unwrap_or(u32::MAX),
            held_millis: None,
            held_since: None,
            released_at: None,
            expires_at: None,
            ended: None,
            imported: false,
            moved: false,
        }
    }

    pub fn service(&self) -> &ServiceName {
        &self.usage.service
    }

    /// None for a port.
    pub fn addresses(&self, key: Key) -> Vec<String> {
        key.cluster_ip().map(|address| address.to_string()).into_iter().chain(self.usage.hosts().to_vec()).collect()
    }

    pub fn is_held(&self) -> bool {
        self.released_at.is_none()
    }

    pub fn end(&self, now: Time) -> Option<End> {
        self.ended.or(self.expires_at.filter(|expiry| *expiry <= now).map(|_| End::Expired))
    }

    pub fn loss(&self) -> Loss {
        let held_seconds = self.held_millis.map_or(u64::MAX, |millis| millis.saturating_add(500) / 1000);
        Loss { retention_seconds: self.retention_seconds, held_seconds }
    }

    /// Turns a hold into a reservation. A reservation stays as it is.
    pub fn release(&mut self, now: Time) {
        if self.is_held() {
            let held = self.held_since.take().map(|since| now.since(since).as_millis() as u64);
            self.held_millis = self.held_millis.zip(held).map(|(before, held)| before.saturating_add(held));
            self.released_at = Some(now);
            self.expires_at = Some(Time(now.0 + Duration::from_secs(self.retention_seconds.into())));
        }
    }

    /// Of two copies, the later in the stream wins, and then the one that is further along.
    pub(super) fn supersedes(&self, other: &Self) -> bool {
        let progress = |tenancy: &Self| (tenancy.position, !tenancy.is_held(), tenancy.ended.is_some());
        // A slow clock must not cut the retention short.
        let lasts_longer = self.expires_at.zip(other.expires_at).is_some_and(|(own, other)| own.since(other) > SKEW);
        (progress(self), lasts_longer && self.ended.is_none()) > (progress(other), false)
    }
}
