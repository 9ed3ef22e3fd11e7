//! List-and-watch: a stream of the existing objects, followed by every change to them.
//!
//! kube's `watcher` does this too, but it lists in pages of a fixed number of objects, whatever
//! their size. This one lists through `list.rs`, which limits the memory of a page.
//!
//! The stream in this file ends at its first error. Its two consumers list again after an error:
//! `store.rs` keeps a copy of each object, and `metadata.rs` keeps only names and versions and
//! sends the changes to a channel.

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

use super::{Cause, Cluster, Error, Page, Pages, Resource};

/// The `timeoutSeconds` of each watch request. The next request continues where the last one ended.
const REQUEST_TIMEOUT_SECONDS: u32 = 30;
/// A watch request that neither sends an event nor ends for this long has lost its connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(REQUEST_TIMEOUT_SECONDS as u64 + 5);

impl Cluster {
    /// Lists and watches whole objects. An empty `namespace` or `name` matches all. The stream ends
    /// after an error.
    pub fn watch<'a>(
        &'a self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> impl Stream<Item = Result<Event<Value>, Error>> + use<'a> {
        let field_selector = (!name.is_empty()).then(|| name_selector(name));
        let parameters = WatchParams {
            field_selector,
            ..WatchParams::default()
        };
        Watch::new(self, resource, namespace, parameters, Content::Whole).into_stream()
    }

    /// Lists and watches the metadata of the objects that match the label selector `labels`,
    /// without `managedFields`. The stream ends after an error.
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
        Watch::new(self, resource, namespace, parameters, Content::Metadata).into_stream()
    }
}

/// Returns the field selector for one name, with the selector syntax in the name escaped.
fn name_selector(name: &str) -> String {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("metadata.name={escaped}")
}

/// How much of each object a watch receives.
#[derive(PartialEq)]
enum Content {
    Whole,
    Metadata,
}

/// The state machine behind one stream.
struct Watch<'a> {
    cluster: &'a Cluster,
    resource: Resource,
    namespace: String,
    parameters: WatchParams,
    content: Content,
    /// The stream has yielded every change up to this version.
    resource_version: String,
    stage: Stage,
}

enum Stage {
    New,
    Listing {
        pages: Box<Pages>,
        current: Page,
    },
    /// The list is complete, and no watch request is open.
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
            parameters: parameters.timeout(REQUEST_TIMEOUT_SECONDS),
            content,
            resource_version: String::new(),
            stage: Stage::New,
        }
    }

    fn into_stream(self) -> impl Stream<Item = Result<Event<Value>, Error>> + use<'a> {
        stream::try_unfold(self, |mut watch| async move {
            let event = watch.next_event().await?.modify(|object| {
                watch.resource.set_type_meta(object);
                // `managedFields` is most of an object's metadata.
                if watch.content == Content::Metadata {
                    object.remove_at(&["metadata"], "managedFields");
                }
            });
            Ok(Some((event, watch)))
        })
    }

    async fn next_event(&mut self) -> Result<Event<Value>, Error> {
        loop {
            match &mut self.stage {
                Stage::New => {
                    self.stage = Stage::Listing {
                        pages: Box::new(self.pages()),
                        current: Page::default(),
                    };
                    return Ok(Event::Init);
                }
                Stage::Listing { pages, current } => {
                    if let Some(object) = current.next() {
                        return Ok(Event::InitApply(object));
                    }
                    // Release this page's memory before waiting for the next page's.
                    *current = Page::default();
                    if let Some(page) = pages.next(self.cluster).await? {
                        *current = page;
                        continue;
                    }
                    self.resource_version = pages.resource_version().into();
                    self.stage = Stage::Disconnected;
                    return Ok(Event::InitDone);
                }
                Stage::Disconnected => self.stage = self.connect().await?,
                Stage::Watching(changes) => {
                    let Ok(Some(change)) = timeout(IDLE_TIMEOUT, changes.next()).await else {
                        self.stage = Stage::Disconnected;
                        continue;
                    };
                    let change = change.map_err(|error| Error::Watch(Cause::new(error)))?;
                    if let Some(event) = self.advance(change)? {
                        return Ok(event);
                    }
                }
            }
        }
    }

    /// Moves `resource_version` past a change, and returns its event. A bookmark has none.
    fn advance(&mut self, change: WatchEvent<Value>) -> Result<Option<Event<Value>>, Error> {
        match change {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                self.resource_version = object.resource_version().into();
                Ok(Some(Event::Apply(object)))
            }
            WatchEvent::Deleted(object) => {
                self.resource_version = object.resource_version().into();
                Ok(Some(Event::Delete(object)))
            }
            WatchEvent::Bookmark(bookmark) => {
                self.resource_version = bookmark.metadata.resource_version;
                Ok(None)
            }
            WatchEvent::Error(status) => Err(Error::Api(status)),
        }
    }

    fn pages(&self) -> Pages {
        let pages = Pages::new(&self.resource, &self.namespace)
            .with_label_selector(self.parameters.label_selector.clone().unwrap_or_default())
            .for_watch(self.parameters.field_selector.clone().unwrap_or_default());
        if self.content == Content::Metadata {
            pages.metadata_only()
        } else {
            pages
        }
    }

    /// Sends a watch request, and returns the next stage.
    ///
    /// This is not an `async fn`, because the future would then borrow `self` and not be `Send`:
    /// the stream in [`Stage::Watching`] is not `Sync`.
    fn connect(&self) -> impl Future<Output = Result<Stage, Error>> + use<'a> {
        let request = self.request();
        let client = &self.cluster.client;
        async move {
            match timeout(IDLE_TIMEOUT, client.request_events(request?)).await {
                Ok(Ok(changes)) => Ok(Stage::Watching(changes.boxed())),
                Ok(Err(error)) => Err(Error::Watch(Cause::new(error))),
                Err(_elapsed) => Ok(Stage::Disconnected),
            }
        }
    }

    fn request(&self) -> Result<http::Request<Vec<u8>>, Error> {
        if self.resource_version.is_empty() {
            return Err(Error::NoResourceVersion {
                kind: self.resource.kind.clone(),
            });
        }
        let collection = kube::core::Request::new(self.resource.collection_path(&self.namespace)?);
        let request = match self.content {
            Content::Whole => collection.watch(&self.parameters, &self.resource_version),
            Content::Metadata => {
                collection.watch_metadata(&self.parameters, &self.resource_version)
            }
        };
        request.map_err(|error| Error::BuildRequest(Cause::new(error)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::fake::{config_maps, query};

    fn object(version: &str) -> Value {
        json!({"metadata": {"resourceVersion": version, "managedFields": []}})
    }

    fn describe(event: Result<Event<Value>, Error>) -> String {
        match event {
            Ok(Event::Init) => "init".into(),
            Ok(Event::InitDone) => "done".into(),
            Ok(Event::InitApply(object)) => object.to_string(),
            Ok(Event::Apply(object)) => format!("changed {}", object.resource_version()),
            Ok(Event::Delete(object)) => format!("deleted {}", object.resource_version()),
            Err(error) => error.to_string(),
        }
    }

    #[tokio::test]
    async fn each_request_starts_at_the_last_version_seen_and_a_410_ends_the_stream() {
        let cluster = Cluster::stub(move |request| {
            let body = match query(request, "resourceVersion") {
                "" => json!({"metadata": {"resourceVersion": "5"}, "items": [object("1")]}),
                "5" => json!({"type": "MODIFIED", "object": object("6")}),
                "6" => json!({"type": "BOOKMARK", "object": {
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": {"resourceVersion": "8"},
                }}),
                "8" => json!({"type": "DELETED", "object": object("9")}),
                _ => json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}),
            };
            (200, body)
        });

        let stream = cluster.watch(&config_maps(), "", "");
        let events: Vec<String> = stream.map(describe).collect().await;

        let listed = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"managedFields": [], "resourceVersion": "1"},
        });
        assert_eq!(
            events,
            [
                "init",
                &listed.to_string(),
                "done",
                "changed 6",
                "deleted 9",
                "too old"
            ]
        );
    }

    #[test]
    fn a_name_cannot_add_terms_to_the_field_selector() {
        assert_eq!(name_selector(r"a,b=c\"), r"metadata.name=a\,b\=c\\");
    }
}
