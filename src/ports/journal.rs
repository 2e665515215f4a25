//! The annotations of the journal. Each write is a merge patch, so writers never conflict.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Key, Position};
use crate::service::Span;
use crate::service::{ServiceName, StringMap};

pub const NAME: &str = "portkeeper-journal";
pub const BEAT: &str = "portkeeper.io/beat";
/// Followed by the claim's key.
pub const CLAIM: &str = "claim.portkeeper.io/";
/// Changed by whoever needs a position to list Services at.
pub const MARK: &str = "portkeeper.io/mark";
/// Changed after `ports` has edited records, which replicas then read before they go on.
pub const EDITED: &str = "portkeeper.io/edited";

/// Annotations to set, or for `None` to remove.
pub type Patch = BTreeMap<String, Option<String>>;

#[derive(Default, Serialize, Deserialize)]
pub struct Beat {
    pub replica: String,
    pub number: u64,
    /// The stored records tell of everything up to here. Whoever starts replays the stream from it.
    pub saved: Position,
    /// The API server's, for `ports`.
    pub range: Option<Span>,
    /// The ports of claims that came to nothing, for replicas that weren't there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Key>,
}

impl Beat {
    pub fn read(journal: &StringMap) -> Self {
        journal.get(BEAT).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// Under `generateName`, ports are picked before the Service has a name.
    #[serde(flatten)]
    pub service: ServiceName,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restored: Vec<Key>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub picked: Vec<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub typed: Vec<Key>,
    /// Where its replica stood in the stream.
    pub after: Position,
    /// Its replica answers the review within this long of sending the claim, or not with these ports.
    pub promise_millis: u32,
}

impl Claim {
    pub fn new(service: ServiceName, after: Position) -> Self {
        Self { service, restored: Vec::new(), picked: Vec::new(), typed: Vec::new(), after, promise_millis: 0 }
    }

    pub fn all_in<'j>(journal: &'j StringMap) -> impl Iterator<Item = (&'j str, &'j str)> {
        journal.iter().filter_map(|(key, text)| Some((key.strip_prefix(CLAIM)?, text)))
    }

    pub fn filled(&self) -> impl Iterator<Item = Key> {
        self.restored.iter().copied().chain(self.picked.iter().copied().map(Key::Port))
    }

    pub fn ports(&self) -> impl Iterator<Item = Key> {
        self.filled().chain(self.typed.iter().copied())
    }

    pub fn has_ports_of(&self, other: &Self) -> bool {
        (&self.restored, &self.picked, &self.typed) == (&other.restored, &other.picked, &other.typed)
    }

    pub fn is_for(&self, service: &ServiceName) -> bool {
        self.service.namespace == service.namespace
            && (self.service.name == service.name || self.service.name.is_empty())
    }
}
