//! Which kinds carry lintel's marks, written before the first mark, so that it can clean up after a
//! policy that was deleted while it was down. Only the leader writes it.
//!
//! Each entry is a key in a ConfigMap. When one ConfigMap is full, another is made, so no policy's
//! entries can take the room that another's need.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lintel_object::{Fields, ObjectId, short_hash};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use crate::config::installation::blank;
use crate::k8s::{Cluster, Error};

/// Far less than a ConfigMap holds, because etcd keeps a copy of the whole ConfigMap for each
/// write.
const SHARD_BYTES: usize = 32 << 10;

/// The entries of one section.
pub struct Ledger<T> {
    cluster: Arc<Cluster>,
    /// The first shard, which all sections share.
    id: ObjectId,
    /// With the version of its format. Entries of other sections and versions are left as they are.
    section: &'static str,
    entries: watch::Sender<BTreeMap<String, T>>,
    /// It is locked for the whole of a write.
    shards: Mutex<Shards>,
}

#[derive(Serialize, Deserialize)]
struct Line<T> {
    key: String,
    #[serde(flatten)]
    entry: T,
}

/// By the number of each shard: the size of what it may hold under each name.
///
/// An entry only ever moves to a later shard, and is written there first. So of two copies, the
/// later one counts.
#[derive(Default)]
struct Shards(BTreeMap<usize, HashMap<String, usize>>);

impl Shards {
    fn holding(&self, name: &str) -> Vec<usize> {
        self.0
            .iter()
            .filter(|(_, sizes)| sizes.contains_key(name))
            .map(|(number, _)| *number)
            .collect()
    }

    /// Where an entry of this size is to be written.
    fn choose(&self, name: &str, size: usize) -> usize {
        let mut number = self.holding(name).pop().unwrap_or(0);
        while let Some(sizes) = self.0.get(&number) {
            let before = sizes.get(name).copied().unwrap_or(0);
            let others = sizes.values().sum::<usize>() - before;
            if size <= before || others == 0 || others + size <= SHARD_BYTES {
                break;
            }
            number += 1;
        }
        number
    }
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Ledger<T> {
    /// Waits until it has been read.
    pub async fn open(cluster: Arc<Cluster>, id: ObjectId, section: &'static str) -> Self {
        let stored = cluster
            .reflect(ObjectId {
                name: String::new(),
                ..id.clone()
            })
            .await
            .objects();
        Self::from_config_maps(cluster, id, section, &stored)
    }

    fn from_config_maps(
        cluster: Arc<Cluster>,
        id: ObjectId,
        section: &'static str,
        stored: &[Arc<Value>],
    ) -> Self {
        let prefix = format!("{}-{section}-", id.name);
        let number = |name: &str| {
            if name == id.name {
                Some(0)
            } else {
                name.strip_prefix(&prefix)?.parse().ok()
            }
        };
        let numbered: BTreeMap<usize, _> = stored
            .iter()
            .filter_map(|it| Some((number(it.name())?, it)))
            .collect();

        let mut entries = BTreeMap::new();
        let mut shards = Shards::default();
        for (number, config_map) in numbered {
            for (name, text) in config_map.entries(&["data"]) {
                shards
                    .0
                    .entry(number)
                    .or_default()
                    .insert(name.clone(), text.text(&[]).len());
                if name.rsplit_once('.').is_none_or(|(own, _)| own != section) {
                    continue;
                }
                match serde_json::from_str::<Line<T>>(text.text(&[])) {
                    Ok(line) => drop(entries.insert(line.key, line.entry)),
                    Err(error) => {
                        let shard = ObjectId::of(config_map);
                        tracing::error!(entry = name, %error, "cannot read an entry of {shard}; delete it");
                    }
                }
            }
        }
        Self {
            cluster,
            id,
            section,
            entries: watch::Sender::new(entries),
            shards: Mutex::new(shards),
        }
    }

    pub fn entries(&self) -> watch::Receiver<BTreeMap<String, T>> {
        self.entries.subscribe()
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.entries.borrow().get(key).cloned()
    }

    /// Stores what `change` makes of an entry, if that differs. `None` removes it.
    pub async fn update(
        &self,
        key: &str,
        change: impl Fn(Option<T>) -> Result<Option<T>, Error>,
    ) -> Result<(), Error> {
        if change(self.get(key))? == self.get(key) {
            return Ok(());
        }
        let mut shards = self.shards.lock().await;
        let before = self.get(key);
        let after = change(before.clone())?;
        if after == before {
            return Ok(());
        }

        let name = self.name_of(key);
        let mut outdated = shards.holding(&name);
        if let Some(entry) = &after {
            let text = line(key, entry);
            let number = shards.choose(&name, text.len());
            outdated.retain(|other| *other != number);
            // A write that fails may still have been stored.
            shards
                .0
                .entry(number)
                .or_default()
                .insert(name.clone(), text.len());
            self.write(&shards, number, &name, text).await?;
        }
        for number in outdated {
            match self
                .cluster
                .merge(&self.shard(number), &json!({"data": {&name: null}}))
                .await
            {
                Err(error) if !error.is_not_found() => return Err(error),
                _ => drop(shards.0.entry(number).or_default().remove(&name)),
            }
        }
        self.entries.send_modify(|entries| match after {
            Some(entry) => drop(entries.insert(key.into(), entry)),
            None => drop(entries.remove(key)),
        });
        Ok(())
    }

    async fn write(
        &self,
        shards: &Shards,
        number: usize,
        name: &str,
        text: String,
    ) -> Result<(), Error> {
        let id = self.shard(number);
        match self
            .cluster
            .merge(&id, &json!({"data": {name: text}}))
            .await
        {
            Err(error) if error.is_not_found() => {}
            written => return written.map(drop),
        }
        // It is new, or someone deleted it.
        let mut config_map = blank(&id, &Value::Null);
        let data = config_map.map_mut(&["data"]);
        for (key, entry) in self.entries.borrow().iter() {
            let name = self.name_of(key);
            if shards
                .0
                .get(&number)
                .is_some_and(|sizes| sizes.contains_key(&name))
            {
                data.insert(name, line(key, entry).into());
            }
        }
        data.insert(name.into(), text.into());
        self.cluster.create(&config_map).await.map(drop)
    }

    fn name_of(&self, key: &str) -> String {
        format!("{}.{}", self.section, short_hash(key))
    }

    fn shard(&self, number: usize) -> ObjectId {
        match number {
            0 => self.id.clone(),
            _ => ObjectId {
                name: format!("{}-{}-{number}", self.id.name, self.section),
                ..self.id.clone()
            },
        }
    }
}

fn line(key: &str, entry: &impl Serialize) -> String {
    json!(Line {
        key: key.into(),
        entry
    })
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::Locked;

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Entry {
        text: String,
    }

    /// ConfigMaps by name, which hold 1 MiB each.
    #[derive(Clone, Default)]
    struct Store(Arc<Locked<BTreeMap<String, Value>>>);

    impl Store {
        fn answer(&self, request: &http::Request<Value>) -> (u16, Value) {
            let mut stored = self.0.lock();
            let mut config_map = match stored.get(request.uri().path().rsplit('/').next().unwrap())
            {
                Some(found) => found.clone(),
                None if request.method() == "POST" => json!({}),
                None => return (404, json!({})),
            };
            json_patch::merge(&mut config_map, request.body());
            if config_map["data"].to_string().len() > 1 << 20 {
                return (422, json!({"message": "too long"}));
            }
            stored.insert(config_map.name().into(), config_map);
            (200, json!({}))
        }

        fn put(&self, name: &str, key: &str, text: &str) {
            let data = json!({format!("a.v1.{}", short_hash(key)): line(key, &Entry { text: text.into() })});
            let patch = json!({"metadata": {"name": name}, "data": data});
            json_patch::merge(self.0.lock().entry(name.into()).or_default(), &patch);
        }

        fn open(&self, section: &'static str) -> Ledger<Entry> {
            let store = self.clone();
            let cluster = Cluster::stub(move |request| store.answer(request));
            let stored: Vec<_> = self.0.lock().values().cloned().map(Arc::new).collect();
            Ledger::from_config_maps(
                cluster.into(),
                ObjectId::new("v1", "ConfigMap", "n", "ledger"),
                section,
                &stored,
            )
        }
    }

    async fn set(ledger: &Ledger<Entry>, key: &str, length: Option<usize>) {
        ledger
            .update(key, |_| {
                Ok(length.map(|length| Entry {
                    text: "x".repeat(length),
                }))
            })
            .await
            .unwrap();
    }

    fn lengths(ledger: &Ledger<Entry>) -> Vec<(String, usize)> {
        ledger
            .entries
            .borrow()
            .iter()
            .map(|(key, entry)| (key.clone(), entry.text.len()))
            .collect()
    }

    #[tokio::test]
    async fn a_full_config_map_keeps_no_entry_of_any_section_out() {
        let store = Store::default();
        store.put("ledger", "large", &"x".repeat(1_040_000));
        store.put("ledger", "growing", "x");
        let [first, second] = ["a.v1", "b.v1"].map(|section| store.open(section));
        set(&first, "growing", Some(20_000)).await;
        set(&second, "other", Some(20_000)).await;
        for number in 0..120 {
            set(&first, &format!("new {number}"), Some(10_000)).await;
        }
        assert_eq!(lengths(&first).len(), 122);
        assert_eq!(lengths(&store.open("a.v1")), lengths(&first));
        assert_eq!(lengths(&store.open("b.v1")), [("other".into(), 20_000)]);
        assert_eq!(
            store.0.lock()["ledger"]["data"].as_object().unwrap().len(),
            1
        );
    }

    #[tokio::test]
    async fn a_move_that_was_cut_short_leaves_the_later_copy_in_force_and_both_are_removed() {
        let store = Store::default();
        store.put("ledger-a.v1-2", "moved", "x");
        store.put("ledger-a.v1-10", "moved", "xx");
        let ledger = store.open("a.v1");
        assert_eq!(lengths(&ledger), [("moved".into(), 2)]);
        set(&ledger, "moved", None).await;
        assert_eq!(lengths(&store.open("a.v1")), []);
    }

    #[tokio::test]
    async fn a_deleted_config_map_is_written_again_whole() {
        let store = Store::default();
        let ledger = store.open("a.v1");
        set(&ledger, "first", Some(1)).await;
        store.0.lock().clear();
        set(&ledger, "second", Some(2)).await;
        assert_eq!(
            lengths(&store.open("a.v1")),
            [("first".into(), 1), ("second".into(), 2)]
        );
    }
}
