//! The records that a sweep has read and not yet met in the listing.
//!
//! Parsed, 100,000 records would not fit a function, so each is kept as text, compressed against
//! the first. Records are much alike, and that leaves a few hundred bytes of each.

use std::collections::HashMap;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use undrift_core::{Record, SecretId};

#[derive(Default)]
pub struct Unmet {
    dictionary: Vec<u8>,
    packed: HashMap<SecretId, Box<[u8]>>,
}

impl Unmet {
    /// Keeps all that the planner reads: not the history, nor what is owed.
    pub fn insert(&mut self, record: Record) {
        let record = Record { history: Vec::new(), outbox: Vec::new(), ..record };
        let text = serde_json::to_vec(&record).expect("it was read from JSON");
        if self.dictionary.is_empty() {
            self.dictionary.clone_from(&text);
        }
        let packed = compress_prepend_size_with_dict(&text, &self.dictionary);
        self.packed.insert(record.secret, packed.as_slice().into());
    }

    pub fn take(&mut self, secret: &SecretId) -> Option<Record> {
        let packed = self.packed.remove(secret)?;
        let text = decompress_size_prepended_with_dict(&packed, &self.dictionary)
            .expect("it was packed here");
        Some(serde_json::from_slice(&text).expect("it was written here"))
    }

    pub fn contains(&self, secret: &SecretId) -> bool {
        self.packed.contains_key(secret)
    }

    pub fn names(&self) -> Vec<&SecretId> {
        let mut names: Vec<_> = self.packed.keys().collect();
        names.sort_unstable();
        names
    }
}
