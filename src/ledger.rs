//! The ledger: a durable record of the kinds that each policy has labelled or annotated.
//!
//! A controller records a kind before it writes to the first object of that kind. It can then clean
//! up after a policy that was deleted while lintel was down. Only the leader writes the ledger.
//!
//! Each entry is one key in a ConfigMap, which is called a shard. When a shard is full, another is
//! created, so one policy's entries cannot use up the room that another's need.
//!
//! ```text
//! ConfigMap RELEASE-ledger              shard 0, which all sections share
//! ConfigMap RELEASE-ledger-SECTION-N    shard N of one section
//!   data:
//!     SECTION.HASH_OF_KEY: '{"key": KEY, ...the fields of the entry}'
//! ```

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use lintel_object::{Fields, ObjectId, short_hash};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use crate::k8s::{Cluster, Error, object_meta};

/// This is far less than a ConfigMap can hold, because etcd keeps a copy of the whole ConfigMap for
/// each write.
const MAX_SHARD_BYTES: usize = 32 << 10;

/// One section of the ledger: a persistent map from strings to `T`.
pub struct Ledger<T> {
    cluster: Arc<Cluster>,
    first_shard: ObjectId,
    /// The name of the section with the version of its format, such as `generated.v1`. Entries of
    /// other sections and versions are left untouched.
    section: &'static str,
    entries: watch::Sender<BTreeMap<String, T>>,
    /// The lock is held for the whole of an update, so updates run one at a time.
    shards: Mutex<ShardIndex>,
}

/// An entry as it is stored. It includes its key, because the ConfigMap's key has only a hash.
#[derive(Serialize, Deserialize)]
struct StoredEntry<T> {
    key: String,
    #[serde(flatten)]
    entry: T,
}

fn encode_entry(key: &str, entry: &impl Serialize) -> String {
    let stored = StoredEntry {
        key: key.into(),
        entry,
    };
    json!(stored).to_string()
}

/// The data keys that each shard may hold, with the size of each value in bytes.
///
/// An entry only ever moves to a later shard, and is written there before the old copy is removed.
/// So if there are two copies, the one in the later shard is current.
#[derive(Default)]
struct ShardIndex(BTreeMap<usize, HashMap<String, usize>>);

impl ShardIndex {
    fn insert(&mut self, shard: usize, data_key: &str, bytes: usize) {
        self.0
            .entry(shard)
            .or_default()
            .insert(data_key.into(), bytes);
    }

    fn remove(&mut self, shard: usize, data_key: &str) {
        self.0.entry(shard).or_default().remove(data_key);
    }

    fn contains(&self, shard: usize, data_key: &str) -> bool {
        self.0
            .get(&shard)
            .is_some_and(|sizes| sizes.contains_key(data_key))
    }

    /// Returns the shards that may hold a copy of an entry, in ascending order.
    fn shards_with(&self, data_key: &str) -> Vec<usize> {
        self.0
            .iter()
            .filter(|(_, sizes)| sizes.contains_key(data_key))
            .map(|(shard, _)| *shard)
            .collect()
    }

    /// Returns the first shard that has room for an entry, starting at the one that holds it now.
    /// An entry that does not grow stays where it is, and one that is alone may exceed the limit.
    fn choose_shard(&self, data_key: &str, bytes: usize) -> usize {
        let mut shard = self.shards_with(data_key).pop().unwrap_or(0);
        while let Some(sizes) = self.0.get(&shard) {
            let old_bytes = sizes.get(data_key).copied().unwrap_or(0);
            let other_bytes = sizes.values().sum::<usize>() - old_bytes;
            if bytes <= old_bytes || other_bytes == 0 || other_bytes + bytes <= MAX_SHARD_BYTES {
                break;
            }
            shard += 1;
        }
        shard
    }
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Ledger<T> {
    /// Reads one section of the ledger. Waits until the ConfigMaps in its namespace can be listed.
    pub async fn open(cluster: Arc<Cluster>, first_shard: ObjectId, section: &'static str) -> Self {
        let whole_namespace = ObjectId {
            name: String::new(),
            ..first_shard.clone()
        };
        let config_maps = cluster.reflect(whole_namespace).await.objects();

        let mut ledger = Self {
            cluster,
            first_shard,
            section,
            entries: watch::Sender::default(),
            shards: Mutex::default(),
        };
        // Shards are loaded in ascending order, so a later copy of an entry replaces an earlier
        // one.
        let shards: BTreeMap<usize, _> = config_maps
            .iter()
            .filter_map(|config_map| Some((ledger.shard_number(config_map.name())?, config_map)))
            .collect();
        for (shard, config_map) in shards {
            ledger.load_shard(shard, config_map);
        }
        ledger
    }

    fn load_shard(&mut self, shard: usize, config_map: &Value) {
        for (data_key, value) in config_map.entries(&["data"]) {
            let text = value.as_str().unwrap_or_default();
            // The entries of other sections take up room too.
            self.shards.get_mut().insert(shard, data_key, text.len());

            let section = data_key.rsplit_once('.').map(|(section, _hash)| section);
            if section != Some(self.section) {
                continue;
            }
            match serde_json::from_str::<StoredEntry<T>>(text) {
                Ok(stored) => self.set_in_memory(stored.key, Some(stored.entry)),
                Err(error) => {
                    let id = ObjectId::from_object(config_map);
                    tracing::error!(
                        entry = data_key,
                        %error,
                        "cannot read an entry of {id}; delete it"
                    );
                }
            }
        }
    }

    /// Returns a receiver of all entries, which is notified of each later update.
    pub fn entries(&self) -> watch::Receiver<BTreeMap<String, T>> {
        self.entries.subscribe()
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.entries.borrow().get(key).cloned()
    }

    /// Replaces an entry with the result of `change`, where `None` means that there is no entry.
    /// Nothing is written if the result is the same. `change` may be called twice.
    pub async fn update<E: From<Error>>(
        &self,
        key: &str,
        change: impl Fn(Option<T>) -> Result<Option<T>, E>,
    ) -> Result<(), E> {
        // A call that changes nothing need not wait for the lock.
        if change(self.get(key))? == self.get(key) {
            return Ok(());
        }
        let mut shards = self.shards.lock().await;
        let old = self.get(key);
        let new = change(old.clone())?;
        if new == old {
            return Ok(());
        }

        let data_key = self.data_key(key);
        let mut outdated_shards = shards.shards_with(&data_key);
        if let Some(entry) = &new {
            let text = encode_entry(key, entry);
            let shard = shards.choose_shard(&data_key, text.len());
            outdated_shards.retain(|outdated| *outdated != shard);
            // The index is updated first, because a write that fails may still have been stored.
            shards.insert(shard, &data_key, text.len());
            self.write_entry(&shards, shard, &data_key, text).await?;
        }
        for shard in outdated_shards {
            self.delete_entry(shard, &data_key).await?;
            shards.remove(shard, &data_key);
        }
        self.set_in_memory(key.into(), new);
        Ok(())
    }

    fn set_in_memory(&self, key: String, entry: Option<T>) {
        self.entries.send_modify(|entries| {
            match entry {
                Some(entry) => entries.insert(key, entry),
                None => entries.remove(&key),
            };
        });
    }

    /// Patches one key of a shard, which leaves all other keys untouched.
    async fn write_entry(
        &self,
        shards: &ShardIndex,
        shard: usize,
        data_key: &str,
        text: String,
    ) -> Result<(), Error> {
        let id = self.shard_id(shard);
        let patch = json!({"data": {data_key: text}});
        match self.cluster.merge_patch(&id, &patch).await {
            Ok(_) => return Ok(()),
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }

        // The shard is new, or someone deleted it. In that case this section's entries are
        // restored.
        let mut data = self.encode_shard(shards, shard);
        data.insert(data_key.into(), text);
        let config_map = json!(ConfigMap {
            metadata: object_meta::managed_by_lintel(&id, None),
            data: Some(data),
            ..ConfigMap::default()
        });
        self.cluster.create(&config_map).await?;
        Ok(())
    }

    async fn delete_entry(&self, shard: usize, data_key: &str) -> Result<(), Error> {
        let patch = json!({"data": {data_key: null}});
        match self
            .cluster
            .merge_patch(&self.shard_id(shard), &patch)
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Returns the ConfigMap data for this section's entries in one shard.
    fn encode_shard(&self, shards: &ShardIndex, shard: usize) -> BTreeMap<String, String> {
        let mut data = BTreeMap::new();
        for (key, entry) in self.entries.borrow().iter() {
            let data_key = self.data_key(key);
            if shards.contains(shard, &data_key) {
                data.insert(data_key, encode_entry(key, entry));
            }
        }
        data
    }

    /// Returns the key in a ConfigMap's `data` for the entry `key`.
    fn data_key(&self, key: &str) -> String {
        format!("{}.{}", self.section, short_hash(key))
    }

    fn shard_id(&self, shard: usize) -> ObjectId {
        let mut id = self.first_shard.clone();
        if shard > 0 {
            id.name = format!("{}{shard}", self.shard_name_prefix());
        }
        id
    }

    /// Returns `None` for a ConfigMap that is not a shard of this section.
    fn shard_number(&self, config_map_name: &str) -> Option<usize> {
        if config_map_name == self.first_shard.name {
            return Some(0);
        }
        config_map_name
            .strip_prefix(&self.shard_name_prefix())?
            .parse()
            .ok()
    }

    fn shard_name_prefix(&self) -> String {
        format!("{}-{}-", self.first_shard.name, self.section)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::fake::{FakeApiServer, config_map, config_map_id};

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Entry {
        text: String,
    }

    fn entry(length: usize) -> Entry {
        Entry {
            text: "x".repeat(length),
        }
    }

    /// Stores an entry of the section `a.v1` directly in the ConfigMap `shard`.
    fn preload(server: &FakeApiServer, shard: &str, key: &str, length: usize) {
        let stored = server.object(&config_map_id(shard));
        let mut shard = stored.unwrap_or_else(|| config_map(shard));
        let data_key = format!("a.v1.{}", short_hash(key));
        shard["data"][data_key] = encode_entry(key, &entry(length)).into();
        server.insert(shard);
    }

    async fn open(server: &FakeApiServer, section: &'static str) -> Ledger<Entry> {
        Ledger::open(server.cluster().into(), config_map_id("ledger"), section).await
    }

    async fn set(ledger: &Ledger<Entry>, key: &str, length: Option<usize>) {
        ledger
            .update::<Error>(key, |_| Ok(length.map(entry)))
            .await
            .unwrap();
    }

    fn lengths(ledger: &Ledger<Entry>) -> Vec<(String, usize)> {
        let entries = ledger.entries.borrow();
        entries
            .iter()
            .map(|(key, entry)| (key.clone(), entry.text.len()))
            .collect()
    }

    #[tokio::test]
    async fn entries_of_every_section_go_to_new_shards_when_one_is_full() {
        let server = FakeApiServer::new();
        preload(&server, "ledger", "large", 1_040_000);
        preload(&server, "ledger", "growing", 1);
        let first = open(&server, "a.v1").await;
        let second = open(&server, "b.v1").await;

        set(&first, "growing", Some(20_000)).await;
        set(&second, "other", Some(20_000)).await;
        for number in 0..120 {
            set(&first, &format!("new {number}"), Some(10_000)).await;
        }

        assert_eq!(lengths(&first).len(), 122);
        assert_eq!(lengths(&open(&server, "a.v1").await), lengths(&first));
        assert_eq!(
            lengths(&open(&server, "b.v1").await),
            [("other".into(), 20_000)]
        );
        let first_shard = server.object(&config_map_id("ledger")).unwrap();
        assert_eq!(first_shard.entries(&["data"]).count(), 1);

        let new_shards = (1..).map(|shard| server.object(&first.shard_id(shard)));
        for shard in new_shards.map_while(|shard| shard) {
            assert!(shard["data"].to_string().len() <= MAX_SHARD_BYTES);
        }
    }

    #[tokio::test]
    async fn after_an_interrupted_move_the_later_copy_wins_and_a_delete_removes_both() {
        let server = FakeApiServer::new();
        preload(&server, "ledger-a.v1-2", "moved", 1);
        preload(&server, "ledger-a.v1-10", "moved", 2);
        let ledger = open(&server, "a.v1").await;
        assert_eq!(lengths(&ledger), [("moved".into(), 2)]);

        set(&ledger, "moved", None).await;
        assert_eq!(lengths(&open(&server, "a.v1").await), []);
    }

    #[tokio::test]
    async fn a_deleted_shard_is_restored_by_the_next_write() {
        let server = FakeApiServer::new();
        let ledger = open(&server, "a.v1").await;
        set(&ledger, "first", Some(1)).await;

        server.remove(&config_map_id("ledger"));
        set(&ledger, "second", Some(2)).await;
        assert_eq!(
            lengths(&open(&server, "a.v1").await),
            [("first".into(), 1), ("second".into(), 2)]
        );
    }

    #[tokio::test]
    async fn a_write_keeps_other_sections_and_unreadable_entries() {
        let server = FakeApiServer::new();
        let mut shard = config_map("ledger");
        shard["data"] = json!({"a.v1.broken": "not JSON", "a.v2.newer": "another format"});
        server.insert(shard.clone());

        let ledger = open(&server, "a.v1").await;
        set(&ledger, "key", Some(1)).await;
        set(&ledger, "key", None).await;
        let stored = server.object(&config_map_id("ledger")).unwrap();
        assert_eq!(stored["data"], shard["data"]);
    }
}
