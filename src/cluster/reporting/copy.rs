//! A compressed copy of a Service, by which a new policy can judge it without asking for it again.

use crate::cluster::api::Object;

/// What Services have in common needn't be kept for each.
const DICTIONARY: &[u8] = include_bytes!("typical-service.json");
const MAX_COPY: usize = 16 << 10;
/// For all copies together. Whoever can write Services decides how large they are.
pub const MAX_COPIES: usize = 24 << 20;

#[derive(Clone, Default)]
pub struct Compressed {
    pub version: u64,
    /// Empty if there was no room.
    bytes: Box<[u8]>,
}

impl Compressed {
    pub fn of(object: &Object, room: usize) -> Self {
        let compressed = lz4_flex::block::compress_prepend_size_with_dict(object.json().as_bytes(), DICTIONARY);
        let kept = if compressed.len() <= room.min(MAX_COPY) { &compressed[..] } else { &[] };
        Self { version: object.version().unwrap_or_default(), bytes: kept.into() }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn json(&self) -> Option<String> {
        String::from_utf8(lz4_flex::block::decompress_size_prepended_with_dict(&self.bytes, DICTIONARY).ok()?).ok()
    }
}
