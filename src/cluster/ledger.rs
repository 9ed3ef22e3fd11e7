//! Which kinds carry lintel's marks, written before the first mark, so that it can clean up after a policy that was
//! deleted while it was down. It is a ConfigMap with a key for each entry, which only the leader writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::installation::blank;
use super::{Cluster, Error};
use crate::object::{Fields, ObjectId, json, short_hash};

/// The entries of one section.
pub struct Ledger<T> {
    cluster: Arc<Cluster>,
    id: ObjectId,
    /// With the version of its format. Entries of other sections and versions are left as they are.
    section: &'static str,
    entries: watch::Sender<BTreeMap<String, T>>,
    writing: Mutex<()>,
}

#[derive(Serialize, Deserialize)]
struct Line<T> {
    key: String,
    #[serde(flatten)]
    entry: T,
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Ledger<T> {
    /// Waits until it has been read.
    pub async fn open(cluster: Arc<Cluster>, id: ObjectId, section: &'static str) -> Self {
        let stored = cluster.follow(id.clone()).await.object();
        let read = |(name, text): (&String, &Value)| {
            let line = serde_json::from_str::<Line<T>>(text.text(&[]));
            line.inspect_err(|error| tracing::error!(entry = name, %error, "cannot read an entry of {id}; delete it"))
                .ok()
        };
        let own = stored.entries(&["data"]).filter(|(name, _)| name.rsplit_once('.').is_some_and(|it| it.0 == section));
        let entries = watch::Sender::new(own.filter_map(read).map(|line| (line.key, line.entry)).collect());
        Self { cluster, id, section, entries, writing: Mutex::new(()) }
    }

    pub fn entries(&self) -> watch::Receiver<BTreeMap<String, T>> {
        self.entries.subscribe()
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.entries.borrow().get(key).cloned()
    }

    /// Stores what `change` makes of an entry, if that differs. `None` removes it.
    pub async fn update(&self, key: &str, change: impl Fn(Option<T>) -> Result<Option<T>, Error>) -> Result<(), Error> {
        if change(self.get(key))? == self.get(key) {
            return Ok(());
        }
        let _writing = self.writing.lock().await;
        let (before, mut all) = (self.get(key), blank(&self.id, &Value::Null));
        let after = change(before.clone())?;
        if after == before {
            return Ok(());
        }
        let patch = |key: &str, entry: Option<&T>| {
            let text = entry.map(|entry| json!(Line { key: key.into(), entry }).to_string());
            json!({"data": {format!("{}.{}", self.section, short_hash(key)): text}})
        };
        let this = patch(key, after.as_ref());
        if let Err(error) = self.cluster.merge(&self.id, &this).await {
            if !error.has_code(404) {
                return Err(error);
            }
            // It is new, or someone deleted it.
            let others = self.entries.borrow().clone().into_iter().filter(|(other, _)| other != key);
            others.for_each(|(key, entry)| json::overlay(&mut all, &patch(&key, Some(&entry))));
            after.iter().for_each(|_| json::overlay(&mut all, &this));
            self.cluster.create(&all).await?;
        }
        self.entries.send_modify(|entries| {
            entries.remove(key);
            entries.extend(after.map(|entry| (key.into(), entry)));
        });
        Ok(())
    }
}
