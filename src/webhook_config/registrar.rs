//! Writes the webhook configurations.

use std::collections::HashMap;
use std::sync::Arc;

use lintel_object::{Fields, ObjectId, json};
use serde_json::Value;

use super::dry_run::{DryRuns, is_refusal};
use super::webhook::set_requirements;
use super::{CLOUD_LABELS, ConfigBuilder, LeftOut};
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::k8s::{Cluster, Error};

const NAMESPACE_REQUIREMENTS: [&str; 2] = ["namespaceSelector", "matchExpressions"];

/// The writer of the configurations. It writes one only if the desired or the stored version has
/// changed since its last write.
#[derive(Default)]
pub struct Registrar {
    /// By the name of the configuration.
    last_writes: HashMap<String, LastWrite>,
    dry_runs: DryRuns,
}

/// The desired configuration of a write, and the `resourceVersion` that resulted. Versions are
/// compared, not contents, so the API server's defaults never look like someone's edit.
struct LastWrite {
    desired: Value,
    resource_version: u64,
}

impl Registrar {
    /// Brings the configurations up to date, and returns the policies that got no webhook. `stored`
    /// must include all existing configurations of this installation.
    pub async fn register(
        &mut self,
        builder: &ConfigBuilder<'_>,
        stored: &[Arc<Value>],
        cluster: &Cluster,
    ) -> Result<LeftOut, Error> {
        self.dry_runs.forget_expired();
        match self.write_all(builder, stored, cluster).await {
            Err(error) if is_refusal(&error) => {
                self.dry_runs.run(builder, cluster).await?;
                self.write_all(builder, stored, cluster).await
            }
            result => result,
        }
    }

    /// Whether `stored`, which comes from a watch, includes every write. The API server also learns
    /// of configurations through a watch, so it has then probably seen them too.
    pub fn are_writes_visible_in(&self, stored: &[Arc<Value>]) -> bool {
        self.last_writes.iter().all(|(name, write)| {
            stored.iter().any(|configuration| {
                configuration.name() == name
                    && numeric_resource_version(configuration) >= write.resource_version
            })
        })
    }

    /// If the API server refuses a configuration, the others are still written, and the first
    /// refusal is returned.
    async fn write_all(
        &mut self,
        builder: &ConfigBuilder<'_>,
        stored: &[Arc<Value>],
        cluster: &Cluster,
    ) -> Result<LeftOut, Error> {
        let (configurations, left_out) = builder.configurations(&self.dry_runs);
        let find_desired =
            |name: &str| configurations.iter().find(|desired| desired.name() == name);
        self.last_writes
            .retain(|name, _| find_desired(name).is_some());

        let mut first_refusal = None;
        for id in builder.installation.all_webhook_configs() {
            let actual = stored
                .iter()
                .find(|actual| ObjectId::from_object(actual) == id);
            let result = match (find_desired(&id.name), actual) {
                (None, None) => Ok(()),
                (None, Some(_)) => cluster.delete_without_preconditions(&id).await,
                (Some(desired), Some(actual)) if self.is_up_to_date(desired, actual) => Ok(()),
                (Some(desired), _) => self.write(&id, desired, cluster).await,
            };
            match result {
                Ok(()) => {}
                Err(error) if is_refusal(&error) => first_refusal = first_refusal.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        match first_refusal {
            Some(error) => Err(error),
            None => Ok(left_out),
        }
    }

    fn is_up_to_date(&self, desired: &Value, actual: &Value) -> bool {
        self.last_writes.get(desired.name()).is_some_and(|write| {
            write.desired == *desired && write.resource_version == numeric_resource_version(actual)
        })
    }

    async fn write(
        &mut self,
        id: &ObjectId,
        desired: &Value,
        cluster: &Cluster,
    ) -> Result<(), Error> {
        // The watch may lag, even behind lintel's own last write, so read the live object.
        let stored = match cluster.get(id).await? {
            Some(actual) if self.is_up_to_date(desired, &actual) => actual,
            Some(actual) => cluster.replace(id, &merge(desired, &actual)).await?,
            None => cluster.create(desired).await?,
        };
        let write = LastWrite {
            desired: desired.clone(),
            resource_version: numeric_resource_version(&stored),
        };
        self.last_writes.insert(id.name.clone(), write);
        Ok(())
    }
}

/// Returns `desired`, plus the labels and annotations that others have put on `actual` and the
/// selector requirements that a managed cloud has injected.
fn merge(desired: &Value, actual: &Value) -> Value {
    let mut merged = actual.clone();
    json::overlay(&mut merged, desired);
    if let Some(Value::Array(webhooks)) = merged.get_mut("webhooks") {
        for webhook in webhooks {
            keep_injected_requirements(webhook, actual);
        }
    }
    merged
}

fn keep_injected_requirements(webhook: &mut Value, actual: &Value) {
    let desired = webhook.list(&NAMESPACE_REQUIREMENTS);
    let injected = actual
        .list(&["webhooks"])
        .iter()
        .filter(|stored| stored.get("name") == webhook.get("name"))
        .flat_map(|stored| stored.list(&NAMESPACE_REQUIREMENTS))
        .filter(|requirement| CLOUD_LABELS.contains(&requirement.text(&["key"])))
        .filter(|requirement| !desired.contains(requirement));
    let requirements = desired.iter().chain(injected).cloned().collect();

    let selector = webhook
        .map_mut(&[])
        .entry("namespaceSelector")
        .or_insert(Value::Null);
    set_requirements(selector, requirements);
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml;

    use super::*;

    #[test]
    fn an_update_keeps_foreign_labels_and_injected_requirements_only() {
        let desired = r"
metadata:
  labels: {own: new}
webhooks:
  - name: a
    namespaceSelector:
      matchExpressions: [{key: own}]
";
        let actual = r"
metadata:
  labels: {own: old, foreign: kept}
webhooks:
  - name: a
    namespaceSelector:
      matchExpressions: [{key: edited}, {key: control-plane}]
  - name: b
";
        let expected = r"
metadata:
  labels: {own: new, foreign: kept}
webhooks:
  - name: a
    namespaceSelector:
      matchExpressions: [{key: own}, {key: control-plane}]
";
        let parse = |text| yaml::parse(text).unwrap();
        assert_eq!(merge(&parse(desired), &parse(actual)), parse(expected));
    }
}
