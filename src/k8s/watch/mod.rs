//! A list of some objects, and then every change to them.
//!
//! kube's `watcher` does this too, but it reads the list in pages of a fixed number of objects,
//! whatever their size.

pub mod metadata;
pub mod store;

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use kube::api::{WatchEvent, WatchParams};
use kube::runtime::watcher::Event;
use lintel_object::Fields;
use serde_json::Value;
use tokio::time::timeout;

use super::{Cluster, Error, Page, Pages, Resource};

/// The API server ends each request for changes after this long, and the next begins where it
/// ended.
const REQUEST_SECONDS: u32 = 30;
/// A connection that brings neither a change nor the end of the request for this long is lost.
const MAX_SILENCE: Duration = Duration::from_secs(REQUEST_SECONDS as u64 + 5);

impl Cluster {
    /// Of one object if `name` is not empty. The stream ends after an error.
    pub fn watch<'a>(
        &'a self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> impl Stream<Item = Result<Event<Value>, Error>> + use<'a> {
        let name = name
            .replace('\\', r"\\")
            .replace(',', r"\,")
            .replace('=', r"\=");
        let field_selector = (!name.is_empty()).then(|| format!("metadata.name={name}"));
        let parameters = WatchParams {
            field_selector,
            ..WatchParams::default()
        };
        Watch::new(self, resource, namespace, parameters, Content::Whole).events()
    }

    pub fn watch_metadata<'a>(
        &'a self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> impl Stream<Item = Result<Event<Value>, Error>> + use<'a> {
        let label_selector = (!labels.is_empty()).then(|| labels.into());
        let parameters = WatchParams {
            label_selector,
            ..WatchParams::default()
        };
        Watch::new(self, resource, namespace, parameters, Content::Metadata).events()
    }
}

#[derive(PartialEq)]
enum Content {
    Whole,
    Metadata,
}

struct Watch<'a> {
    cluster: &'a Cluster,
    resource: Resource,
    namespace: String,
    parameters: WatchParams,
    content: Content,
    /// All changes up to this version have been told.
    resource_version: String,
    stage: Stage,
}

enum Stage {
    New,
    Listing(Box<Pages>, Page),
    Disconnected,
    Watching(BoxStream<'static, kube::Result<WatchEvent<Value>>>),
}

impl<'a> Watch<'a> {
    fn new(
        cluster: &'a Cluster,
        resource: &Resource,
        namespace: &str,
        parameters: WatchParams,
        content: Content,
    ) -> Self {
        Self {
            cluster,
            resource: resource.clone(),
            namespace: namespace.into(),
            parameters: parameters.timeout(REQUEST_SECONDS),
            content,
            resource_version: String::new(),
            stage: Stage::New,
        }
    }

    fn events(self) -> impl Stream<Item = Result<Event<Value>, Error>> + use<'a> {
        stream::try_unfold(self, |mut watch| async move {
            let event = watch.next().await?.modify(|object| {
                watch.resource.set_kind(object);
                // They are most of an object's metadata.
                if watch.content == Content::Metadata {
                    object.remove_at(&["metadata"], "managedFields");
                }
            });
            Ok(Some((event, watch)))
        })
    }

    async fn next(&mut self) -> Result<Event<Value>, Error> {
        loop {
            match &mut self.stage {
                Stage::New => {
                    self.stage = Stage::Listing(self.pages().into(), Page::default());
                    return Ok(Event::Init);
                }
                Stage::Listing(pages, page) => {
                    if let Some(object) = page.next() {
                        return Ok(Event::InitApply(object));
                    }
                    drop(std::mem::take(page));
                    if let Some(next) = pages.next(self.cluster).await? {
                        *page = next;
                        continue;
                    }
                    self.resource_version = pages.resource_version().into();
                    self.stage = Stage::Disconnected;
                    return Ok(Event::InitDone);
                }
                Stage::Disconnected => self.stage = self.connect().await?,
                Stage::Watching(changes) => {
                    let Ok(Some(change)) = timeout(MAX_SILENCE, changes.next()).await else {
                        self.stage = Stage::Disconnected;
                        continue;
                    };
                    match change.map_err(Error::other)? {
                        WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                            self.resource_version = object.resource_version().into();
                            return Ok(Event::Apply(object));
                        }
                        WatchEvent::Deleted(object) => {
                            self.resource_version = object.resource_version().into();
                            return Ok(Event::Delete(object));
                        }
                        WatchEvent::Bookmark(bookmark) => {
                            self.resource_version = bookmark.metadata.resource_version
                        }
                        WatchEvent::Error(status) => {
                            return Err(Error::Api(status));
                        }
                    }
                }
            }
        }
    }

    fn pages(&self) -> Pages {
        let pages = Pages::of(&self.resource, &self.namespace)
            .labelled(self.parameters.label_selector.clone().unwrap_or_default())
            .for_watch(self.parameters.field_selector.clone().unwrap_or_default());
        if self.content == Content::Metadata {
            pages.metadata_only()
        } else {
            pages
        }
    }

    /// Takes only what can be shared between threads, which a running request cannot.
    fn connect(&self) -> impl Future<Output = Result<Stage, Error>> + use<'a> {
        let request = self.request();
        let client = &self.cluster.client;
        async move {
            match timeout(MAX_SILENCE, client.request_events(request?)).await {
                Ok(changes) => Ok(Stage::Watching(changes.map_err(Error::other)?.boxed())),
                Err(_) => Ok(Stage::Disconnected),
            }
        }
    }

    fn request(&self) -> Result<http::Request<Vec<u8>>, Error> {
        if self.resource_version.is_empty() {
            return Err(Error::Other(format!(
                "{} has no resourceVersion to watch from",
                self.resource.kind
            )));
        }
        let collection = kube::core::Request::new(self.resource.collection(&self.namespace)?);
        let request = match self.content {
            Content::Whole => collection.watch(&self.parameters, &self.resource_version),
            Content::Metadata => {
                collection.watch_metadata(&self.parameters, &self.resource_version)
            }
        };
        request.map_err(Error::other)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::fake::{config_maps, query};

    #[tokio::test]
    async fn each_request_begins_at_the_last_version_that_was_told() {
        let object =
            |version: &str| json!({"metadata": {"resourceVersion": version, "managedFields": []}});
        let cluster = Cluster::stub(move |request| {
            let body = match query(request, "resourceVersion") {
                "" => json!({"metadata": {"resourceVersion": "5"}, "items": [object("1")]}),
                "5" => json!({"type": "MODIFIED", "object": object("6")}),
                "6" => json!({"type": "BOOKMARK", "object": {
                    "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"resourceVersion": "8"},
                }}),
                "8" => json!({"type": "DELETED", "object": object("9")}),
                _ => json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}),
            };
            (200, body)
        });
        let describe = |event| match event {
            Ok(Event::Init) => "init".into(),
            Ok(Event::InitDone) => "done".into(),
            Ok(Event::InitApply(object)) => Value::to_string(&object),
            Ok(Event::Apply(object)) => format!("changed {}", object.resource_version()),
            Ok(Event::Delete(object)) => format!("deleted {}", object.resource_version()),
            Err(error) => Error::to_string(&error),
        };
        let events: Vec<String> = cluster
            .watch(&config_maps(), "", "")
            .map(describe)
            .collect()
            .await;
        let listed = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"managedFields":[],"resourceVersion":"1"}}"#;
        assert_eq!(
            events,
            ["init", listed, "done", "changed 6", "deleted 9", "too old"]
        );
    }
}
