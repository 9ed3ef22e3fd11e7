//! Writing the webhook configurations.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lintel_object::{Fields, ObjectId, json};
use serde_json::Value;

use super::dry_run::{DryRuns, is_refusal};
use super::{CLOUD_LABELS, Wanted};
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::k8s::{Cluster, Error};

/// Why a policy has no webhook, by its kind and key.
pub type LeftOut = BTreeMap<(String, String), String>;

/// Writes the configurations, and only when they differ from what it last wrote.
#[derive(Default)]
pub struct Registrar {
    /// By name: what was sent, and the `resourceVersion` that came of it. Defaults, and whatever
    /// else the API server made of it, then never look like an edit.
    written: HashMap<String, (Value, u64)>,
    trials: DryRuns,
}

impl Registrar {
    /// `stored` holds at least the configurations of this installation.
    pub async fn register(
        &mut self,
        wanted: &Wanted<'_>,
        stored: &[Arc<Value>],
        cluster: &Cluster,
    ) -> Result<LeftOut, Error> {
        self.trials.forget_old();
        match self.write_all(wanted, stored, cluster).await {
            Err(error) if is_refusal(&error) => {
                self.trials.run(wanted, cluster).await?;
                self.write_all(wanted, stored, cluster).await
            }
            outcome => outcome,
        }
    }

    /// Whether a watch has brought all that was written. The API server learns of it through a
    /// watch as well.
    pub fn is_seen_in(&self, stored: &[Arc<Value>]) -> bool {
        let is_seen = |name: &str, version| {
            stored
                .iter()
                .any(|it| it.name() == name && numeric_resource_version(it) >= version)
        };
        self.written
            .iter()
            .all(|(name, (_, version))| is_seen(name, *version))
    }

    /// A configuration that is refused does not hold up the others.
    async fn write_all(
        &mut self,
        wanted: &Wanted<'_>,
        stored: &[Arc<Value>],
        cluster: &Cluster,
    ) -> Result<LeftOut, Error> {
        let (configurations, left_out) = wanted.configurations(&self.trials);
        self.written
            .retain(|name, _| configurations.iter().any(|it| it.name() == name));
        let mut outcome = Ok(());
        for id in wanted.installation.all_webhook_configs() {
            let found = stored.iter().find(|it| ObjectId::from_object(it) == id);
            let written = match (configurations.iter().find(|it| it.name() == id.name), found) {
                (None, None) => Ok(()),
                (None, Some(_)) => cluster.delete_without_preconditions(&id).await,
                (Some(wanted), Some(found)) if self.is_as_written(wanted, found) => Ok(()),
                (Some(wanted), _) => self.write(&id, wanted, cluster).await,
            };
            match written {
                Err(error) if !is_refusal(&error) => return Err(error),
                written => outcome = outcome.and(written),
            }
        }
        outcome.map(|()| left_out)
    }

    fn is_as_written(&self, wanted: &Value, found: &Value) -> bool {
        self.written
            .get(wanted.name())
            .is_some_and(|(sent, version)| {
                sent == wanted && *version == numeric_resource_version(found)
            })
    }

    async fn write(
        &mut self,
        id: &ObjectId,
        wanted: &Value,
        cluster: &Cluster,
    ) -> Result<(), Error> {
        // The watch may be behind, even on lintel's own last write.
        let stored = match cluster.get(id).await? {
            Some(found) if self.is_as_written(wanted, &found) => found,
            Some(found) => cluster.replace(id, &over(wanted, &found)).await?,
            None => cluster.create(wanted).await?,
        };
        self.written.insert(
            id.name.clone(),
            (wanted.clone(), numeric_resource_version(&stored)),
        );
        Ok(())
    }
}

/// `wanted`, keeping the labels and annotations of others, and the selectors that a cloud has
/// injected.
fn over(wanted: &Value, found: &Value) -> Value {
    let mut merged = found.clone();
    json::overlay(&mut merged, wanted);
    for webhook in merged
        .get_mut("webhooks")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let keys = ["namespaceSelector", "matchExpressions"];
        let before = found
            .list(&["webhooks"])
            .iter()
            .filter(|it| it.get("name") == webhook.get("name"))
            .flat_map(|it| it.list(&keys));
        let injected = before.filter(|term| {
            CLOUD_LABELS.contains(&term.text(&["key"])) && !webhook.list(&keys).contains(term)
        });
        let terms: Value = webhook
            .list(&keys)
            .iter()
            .chain(injected)
            .cloned()
            .collect();
        webhook
            .map_mut(&["namespaceSelector"])
            .insert("matchExpressions".into(), terms);
    }
    merged
}
