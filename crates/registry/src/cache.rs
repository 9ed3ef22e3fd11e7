//! A map whose entries expire, and that is bounded in entries and in bytes.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

/// The SHA-256 of a value. As a key, it has a fixed size, and keeps no credential in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; SHA256_OUTPUT_LEN]);

impl Fingerprint {
    /// A derived `Hash` writes each length and each variant, so unequal values of one type never
    /// give the same bytes.
    pub fn of(value: impl Hash) -> Self {
        let mut hasher = Sha256(Context::new(&SHA256));
        value.hash(&mut hasher);
        let mut bytes = [0; SHA256_OUTPUT_LEN];
        bytes.copy_from_slice(hasher.0.finish().as_ref());
        Self(bytes)
    }
}

struct Sha256(Context);

impl Hasher for Sha256 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        lintel_object::digest(self.0.clone().finish().as_ref())
    }
}

/// When it is full, expired entries go first, and then those that were used longest ago.
pub struct Cache<V> {
    max_entries: usize,
    max_bytes: usize,
    contents: Mutex<Contents<V>>,
}

struct Contents<V> {
    entries: HashMap<Fingerprint, Entry<V>>,
    bytes: usize,
    uses: u64,
}

struct Entry<V> {
    value: V,
    bytes: usize,
    expires: Timestamp,
    last_use: u64,
}

impl<V: Clone> Cache<V> {
    pub fn new(max_entries: usize) -> Self {
        Self {
            max_entries,
            max_bytes: usize::MAX,
            contents: Mutex::new(Contents {
                entries: HashMap::new(),
                bytes: 0,
                uses: 0,
            }),
        }
    }

    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    pub fn get(&self, key: Fingerprint, now: Timestamp) -> Option<V> {
        self.lock().get(key, now)
    }

    /// Stores a value that takes `bytes`, unless it would fill more than a quarter of the cache.
    pub fn insert(&self, key: Fingerprint, value: V, bytes: usize, lifetime: Lifetime) {
        if bytes <= self.max_bytes / 4 {
            self.store(&mut self.lock(), key, value, bytes, lifetime);
        }
    }

    /// For values whose size is bounded, and therefore not counted.
    pub fn get_or_insert_with(
        &self,
        key: Fingerprint,
        lifetime: Lifetime,
        create: impl FnOnce() -> V,
    ) -> V {
        let mut contents = self.lock();
        contents.get(key, lifetime.start).unwrap_or_else(|| {
            let value = create();
            self.store(&mut contents, key, value.clone(), 0, lifetime);
            value
        })
    }

    fn store(
        &self,
        contents: &mut Contents<V>,
        key: Fingerprint,
        value: V,
        bytes: usize,
        lifetime: Lifetime,
    ) {
        contents.remove(key);
        if lifetime.end <= lifetime.start {
            return;
        }
        while contents.entries.len() >= self.max_entries || contents.bytes + bytes > self.max_bytes
        {
            let entries = contents.entries.iter();
            let least_useful =
                entries.min_by_key(|(_, entry)| (entry.expires > lifetime.start, entry.last_use));
            let Some((&evicted, _)) = least_useful else {
                return;
            };
            contents.remove(evicted);
        }

        contents.uses += 1;
        contents.bytes += bytes;
        let entry = Entry {
            value,
            bytes,
            expires: lifetime.end,
            last_use: contents.uses,
        };
        contents.entries.insert(key, entry);
    }

    fn lock(&self) -> MutexGuard<'_, Contents<V>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<V: Clone> Contents<V> {
    fn get(&mut self, key: Fingerprint, now: Timestamp) -> Option<V> {
        let entry = self.entries.get_mut(&key)?;
        if entry.expires <= now {
            self.remove(key);
            return None;
        }
        self.uses += 1;
        entry.last_use = self.uses;
        Some(entry.value.clone())
    }

    fn remove(&mut self, key: Fingerprint) {
        if let Some(entry) = self.entries.remove(&key) {
            self.bytes -= entry.bytes;
        }
    }
}

/// From when until when something may be used.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Lifetime {
    pub fn new(start: Timestamp, duration: std::time::Duration) -> Self {
        let end = start.checked_add(duration).unwrap_or(Timestamp::MAX);
        Self { start, end }
    }

    pub fn ending_by(self, latest: Option<Timestamp>) -> Self {
        let end = latest.map_or(self.end, |latest| latest.min(self.end));
        Self { end, ..self }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::testing::at;

    fn key(name: &str) -> Fingerprint {
        Fingerprint::of(name)
    }

    fn lifetime(start: i64, seconds: u64) -> Lifetime {
        Lifetime::new(at(start), Duration::from_secs(seconds))
    }

    fn held(cache: &Cache<()>, now: i64) -> String {
        let names = ["a", "b", "c", "d", "e"].into_iter();
        names
            .filter(|name| cache.get(key(name), at(now)).is_some())
            .collect()
    }

    #[test]
    fn text_that_is_split_differently_has_another_fingerprint() {
        assert_ne!(Fingerprint::of(("ab", "c")), Fingerprint::of(("a", "bc")));
        assert_eq!(Fingerprint::of(("a", "b")), Fingerprint::of(("a", "b")));
    }

    #[test]
    fn an_entry_ends_at_the_earlier_of_its_two_limits() {
        let cache = Cache::new(9);
        cache.insert(key("a"), (), 0, lifetime(0, 10).ending_by(Some(at(5))));
        cache.insert(key("b"), (), 0, lifetime(0, 10).ending_by(Some(at(50))));
        assert_eq!([4, 5, 10].map(|now| held(&cache, now)), ["ab", "b", ""]);
    }

    #[test]
    fn an_expired_entry_is_evicted_first_and_then_the_one_used_longest_ago() {
        let cache = Cache::new(3);
        cache.insert(key("a"), (), 0, lifetime(0, 100));
        cache.insert(key("b"), (), 0, lifetime(0, 100));
        cache.insert(key("c"), (), 0, lifetime(0, 1));
        cache.insert(key("d"), (), 0, lifetime(5, 100));
        cache.get(key("a"), at(5));
        cache.insert(key("e"), (), 0, lifetime(5, 100));
        assert_eq!(held(&cache, 5), "ade");
    }

    #[test]
    fn bytes_are_bounded_and_no_entry_takes_more_than_a_quarter() {
        let cache = Cache::new(9).with_max_bytes(100);
        for name in ["a", "b", "c", "d", "e"] {
            cache.insert(key(name), (), 25, lifetime(0, 100));
        }
        cache.insert(key("a"), (), 26, lifetime(0, 100));
        assert_eq!(held(&cache, 0), "bcde");
    }

    #[test]
    fn a_cache_of_no_entries_holds_nothing() {
        let cache = Cache::new(0);
        cache.insert(key("a"), (), 0, lifetime(0, 100));
        assert_eq!(held(&cache, 0), "");
    }
}
