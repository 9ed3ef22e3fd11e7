//! Finding a trigger or a source again from the labels that name it. Only a live read shows that
//! one is gone.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
use tokio::sync::Mutex;

use super::Triggers;
use super::labels::Origin;
use crate::k8s::{Cluster, Error, Pages};

const LIST_LIFETIME: Duration = Duration::from_secs(30);

/// Names by UID.
type Names = HashMap<String, String>;

/// Labels give no name, so one that no watch shows takes a list. Many lookups share one.
#[derive(Default)]
pub struct Origins(Mutex<HashMap<ObjectId, (Instant, Names)>>);

impl Origins {
    /// `known` is when the object is known to have existed by. An older list proves nothing.
    async fn name(
        &self,
        cluster: &Cluster,
        Origin { id, uid }: &Origin,
        known: Instant,
    ) -> Result<Option<String>, Error> {
        let resource = cluster
            .resource(Gvk::new(&id.api_version, &id.kind))
            .await?;
        let mut lists = self.0.lock().await;
        let scope = resource.scope(&id.namespace);
        if lists
            .get(&scope)
            .is_none_or(|(began, names)| *began < known && !names.contains_key(uid))
        {
            let began = Instant::now();
            let mut names = Names::new();
            let mut pages = Pages::new(&resource, &id.namespace)
                .metadata_only()
                .for_lookup();
            while let Some(page) = pages.next(cluster).await? {
                names.extend(
                    page.iter()
                        .map(|object| (object.uid().into(), object.name().into())),
                );
            }
            lists.insert(scope.clone(), (began, names));
        }
        Ok(lists
            .get(&scope)
            .and_then(|(_, names)| names.get(uid).cloned()))
    }

    pub fn forget_old_lists(&self) {
        if let Ok(mut lists) = self.0.try_lock() {
            lists.retain(|_, (began, _)| began.elapsed() < LIST_LIFETIME);
        }
    }
}

impl Triggers {
    /// `None` if it is gone, or on its way out.
    pub(super) async fn find(
        &self,
        origin: &Origin,
        known: Instant,
    ) -> Result<Option<Value>, Error> {
        let cluster = &self.context.cluster;
        let read = async {
            let name = match self.watches.last_seen(&origin.uid) {
                _ if !origin.id.name.is_empty() => Some(origin.id.name.clone()),
                Some(seen) => Some(seen.name.into()),
                None => self.origins.name(cluster, origin, known).await?,
            };
            let Some(name) = name else { return Ok(None) };
            cluster
                .get(&ObjectId {
                    name,
                    ..origin.id.clone()
                })
                .await
        };
        let found = read.await.or_else(|error| match error {
            Error::UnknownKind(_) => Ok(None),
            _ if error.is_not_found() => Ok(None),
            _ => Err(Error::Other(format!(
                "cannot read the {} that the labels name: {error}",
                origin.id.kind
            ))),
        })?;
        Ok(found.filter(|it| {
            ["", it.uid()].contains(&origin.uid.as_str())
                && it.at(&["metadata", "deletionTimestamp"]).is_null()
        }))
    }

    /// Whether an origin that is gone was deleted, and did not go with its CRD. A CRD that is newer
    /// than the downstream object was installed again.
    pub(super) async fn was_deleted(
        &self,
        origin: &Origin,
        downstream: &Value,
    ) -> Result<bool, Error> {
        let made = |object: &Value| object.text(&["metadata", "creationTimestamp"]).to_owned();
        let definition = self
            .context
            .cluster
            .definition(Gvk::new(&origin.id.api_version, &origin.id.kind))
            .await?;
        Ok(definition.is_some_and(|definition| made(&definition) <= made(downstream)))
    }
}
