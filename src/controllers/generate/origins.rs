//! Finding a trigger or a source from the labels that name it.
//!
//! A watch may supply the name, but only a live read or list can show that the object is gone.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;
use tokio::sync::Mutex;

use super::error::Error;
use super::labels::Origin;
use crate::k8s::watch::metadata::MetadataWatches;
use crate::k8s::{self, Cluster, Pages, Resource};
use crate::update_requests::confirmation::is_terminating;

const LIST_LIFETIME: Duration = Duration::from_secs(30);

/// A reader of triggers and sources, with a cache that maps UIDs to names.
pub struct OriginFinder {
    cluster: Arc<Cluster>,
    watches: Arc<MetadataWatches>,
    /// Recent lists, by kind and namespace. The lock is held during a list, so that concurrent
    /// lookups share it.
    lists: Mutex<HashMap<ObjectId, NameList>>,
}

struct NameList {
    started_at: Instant,
    names_by_uid: HashMap<String, String>,
}

impl OriginFinder {
    pub fn new(cluster: Arc<Cluster>, watches: Arc<MetadataWatches>) -> Self {
        Self {
            cluster,
            watches,
            lists: Mutex::default(),
        }
    }

    /// Reads the live object. Returns `None` if it is gone, terminating or recreated, or if its
    /// kind is not served.
    ///
    /// `existed_by` is a time by which the object had been created. A list that started earlier
    /// cannot prove that the object is gone.
    pub async fn find(&self, origin: &Origin, existed_by: Instant) -> Result<Option<Value>, Error> {
        let live = match self.read(origin, existed_by).await {
            Ok(Some(live)) => live,
            Ok(None) | Err(k8s::Error::UnknownKind(_)) => return Ok(None),
            Err(error) if error.is_not_found() => return Ok(None),
            Err(cause) => {
                let kind = origin.id.kind.clone();
                return Err(Error::ReadOrigin { kind, cause });
            }
        };
        let is_same_object = origin.uid.as_ref().is_none_or(|uid| uid == live.uid());
        Ok((is_same_object && !is_terminating(&live)).then_some(live))
    }

    async fn read(
        &self,
        origin: &Origin,
        existed_by: Instant,
    ) -> Result<Option<Value>, k8s::Error> {
        let mut id = origin.id.clone();
        if id.name.is_empty() {
            let name = match self.watches.last_seen(origin.uid_or_empty()) {
                Some(seen) => Some(seen.name.into()),
                None => self.name_from_list(origin, existed_by).await?,
            };
            let Some(name) = name else {
                return Ok(None);
            };
            id.name = name;
        }
        self.cluster.get(&id).await
    }

    async fn name_from_list(
        &self,
        origin: &Origin,
        existed_by: Instant,
    ) -> Result<Option<String>, k8s::Error> {
        let id = &origin.id;
        let uid = origin.uid_or_empty();
        let resource = self
            .cluster
            .resource(Gvk::new(&id.api_version, &id.kind))
            .await?;
        let scope = resource.scope(&id.namespace);

        let mut lists = self.lists.lock().await;
        if let Some(list) = lists.get(&scope) {
            let name = list.names_by_uid.get(uid);
            if name.is_some() || list.started_at >= existed_by {
                return Ok(name.cloned());
            }
        }
        let list = self.list_names(&resource, &id.namespace).await?;
        let name = list.names_by_uid.get(uid).cloned();
        lists.insert(scope, list);
        Ok(name)
    }

    async fn list_names(
        &self,
        resource: &Resource,
        namespace: &str,
    ) -> Result<NameList, k8s::Error> {
        let mut list = NameList {
            started_at: Instant::now(),
            names_by_uid: HashMap::new(),
        };
        let mut pages = Pages::new(resource, namespace).metadata_only().for_lookup();
        while let Some(page) = pages.next(&self.cluster).await? {
            for object in page.iter() {
                list.names_by_uid
                    .insert(object.uid().into(), object.name().into());
            }
        }
        Ok(list)
    }

    /// Drops the expired lists, unless a lookup is in progress.
    pub fn forget_old_lists(&self) {
        if let Ok(mut lists) = self.lists.try_lock() {
            lists.retain(|_, list| list.started_at.elapsed() < LIST_LIFETIME);
        }
    }
}
