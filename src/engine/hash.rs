//! The `portkeeper.io/hash` annotation. Its format is in `docs/behaviour.md`.

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::policy::Settings;
use crate::service::{Allocated, Canonical, Service, Spec, StringMap};

pub const ANNOTATION: &str = "portkeeper.io/hash";

#[derive(Serialize)]
struct Intent<'s> {
    annotations: Kept<'s>,
    labels: Kept<'s>,
    spec: Canonical<&'s Spec<'s>>,
}

/// The entries of a map that count.
struct Kept<'s> {
    map: &'s StringMap<'s>,
    settings: &'s Settings,
    is_bookkeeping: fn(&str) -> bool,
}

impl Serialize for Kept<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_ignored =
            |key| (self.is_bookkeeping)(key) || self.settings.hash_ignore.iter().any(|pattern| pattern.matches(key));
        serializer.collect_map(self.map.iter().filter(|(key, _)| !is_ignored(key)))
    }
}

/// The hash of a Service that has its defaults applied.
pub fn compute(service: &Service, settings: &Settings) -> String {
    let intent = Intent {
        annotations: Kept {
            map: &service.metadata.annotations,
            settings,
            is_bookkeeping: |key| key.starts_with("portkeeper.io/") || key.contains("last-applied"),
        },
        labels: Kept { map: &service.metadata.labels, settings, is_bookkeeping: |_| false },
        spec: Canonical(&service.spec, Allocated::Omit),
    };
    let mut json = Vec::with_capacity(1024 + 80 * service.spec.ports.len());
    // Writing to memory fails only on an unknown field nested too deeply to sort; the text up to it counts.
    let _ = serde_json::to_writer(&mut json, &intent);
    format!("v1:{}", hex::encode(Sha256::digest(&json)))
}

/// Whether the Service carries a hash that isn't its own, as after a write that passed no webhook.
pub fn is_stale(service: &Service, settings: &Settings) -> bool {
    settings.hash_enabled
        && service.metadata.annotations.get(ANNOTATION).is_some_and(|stored| stored != compute(service, settings))
}
