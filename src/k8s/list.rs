//! Listing objects in pages, within a memory budget.
//!
//! The API server limits a page by its number of objects, but one object may be a thousand times
//! larger than the next. So a page that turns out too large is dropped unparsed, and requested
//! again with a lower `limit`.

use std::ops::Deref;
use std::sync::Arc;

use http::{Method, StatusCode};
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::{Fields, json, partial};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::api::{JSON, RawResponse};
use super::path::percent_encode;
use super::{Cluster, Error, Resource};

const MAX_PAGE_OBJECTS: usize = 100;
/// The limit on the JSON text of a page with several objects.
const MAX_PAGE_TEXT_BYTES: usize = 4 << 20;
/// The limit on the memory that a page with several objects takes once it is parsed.
const MAX_PAGE_MEMORY_BYTES: usize = 12 << 20;
/// The limit on the memory of all pages that one kind of [`Reader`] holds at a time.
const BUDGET_BYTES: usize = 32 << 20;
/// Asks for metadata only. Whole objects are the fallback, as an aggregated API may not offer that.
const AS_METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// The kind of task that holds a page. Each has its own budget to avoid a deadlock: a controller
/// that holds a page may wait for a lookup, and a lookup may wait for a watch.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Controller,
    Lookup,
    Watch,
}

/// The memory that is left for pages, by [`Reader`]. One permit is one byte.
pub(super) struct PageBudgets {
    controllers: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
    watches: Arc<Semaphore>,
}

impl Default for PageBudgets {
    fn default() -> Self {
        let budget = || Arc::new(Semaphore::new(BUDGET_BYTES));
        Self {
            controllers: budget(),
            lookups: budget(),
            watches: budget(),
        }
    }
}

impl PageBudgets {
    /// Waits until `bytes` are free. A page that is larger than the whole budget waits for all of
    /// it.
    async fn reserve(&self, reader: Reader, bytes: usize) -> Result<OwnedSemaphorePermit, Error> {
        let budget = match reader {
            Reader::Controller => &self.controllers,
            Reader::Lookup => &self.lookups,
            Reader::Watch => &self.watches,
        };
        budget
            .clone()
            .acquire_many_owned(bytes.min(BUDGET_BYTES) as u32)
            .await
            .map_err(Error::ReservePageMemory)
    }
}

/// One page of a list, with its share of the memory budget. Drop it before requesting another page,
/// because that request, or another list, may be waiting for this memory.
#[derive(Default)]
pub struct Page {
    objects: std::vec::IntoIter<Value>,
    _memory: Option<OwnedSemaphorePermit>,
}

impl Deref for Page {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.objects.as_slice()
    }
}

impl Iterator for Page {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.objects.next()
    }
}

/// A paginated list request. An object that exists from the first page to the last is returned
/// once.
#[derive(Clone)]
pub struct Pages {
    resource: Resource,
    namespace: String,
    label_selector: String,
    field_selector: String,
    accept: &'static str,
    has_managed_fields: bool,
    reader: Reader,
    /// The number of objects to request for the next page.
    limit: usize,
    /// The token for the next page. It is empty before the first page, and `None` after the last.
    continue_token: Option<String>,
    resource_version: String,
}

impl Pages {
    /// Lists the objects in `namespace`, or in all namespaces if it is empty.
    pub fn new(resource: &Resource, namespace: &str) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.into(),
            label_selector: String::new(),
            field_selector: String::new(),
            accept: JSON,
            has_managed_fields: true,
            reader: Reader::Controller,
            limit: MAX_PAGE_OBJECTS,
            continue_token: Some(String::new()),
            resource_version: String::new(),
        }
    }

    /// Lists only the metadata, and that [without the managed fields](Self::without_managed_fields).
    pub fn metadata_only(mut self) -> Self {
        self.accept = AS_METADATA_LIST;
        self.without_managed_fields()
    }

    /// Does not parse `managedFields`, which would take most of a page's memory.
    pub fn without_managed_fields(mut self) -> Self {
        self.has_managed_fields = false;
        self
    }

    /// Lists only the objects that match a label selector.
    pub fn with_label_selector(mut self, selector: String) -> Self {
        self.label_selector = selector;
        self
    }

    /// Uses the memory budget of lookups. The caller may already hold a controller's page, but must
    /// not wait for anything while it holds one of these.
    pub fn for_lookup(mut self) -> Self {
        self.reader = Reader::Lookup;
        self
    }

    /// Makes this the initial list of a watch. All its pages must come from one snapshot, so an
    /// expired continue token is an error.
    pub(super) fn for_watch(mut self, field_selector: String) -> Self {
        self.reader = Reader::Watch;
        self.field_selector = field_selector;
        self
    }

    /// Returns the `resourceVersion` of the list that the last page came from.
    pub(super) fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// Returns the next page, or `None` after the last. After an error, the next call requests the
    /// same page again.
    pub async fn next(&mut self, cluster: &Cluster) -> Result<Option<Page>, Error> {
        let mut may_resume = self.reader != Reader::Watch;
        while let Some(token) = &self.continue_token {
            let url = self.url(token)?;
            let response = cluster
                .request(Method::GET, &url, self.accept, None)
                .await?;
            if response.status().is_success() {
                if let Some(page) = self.read_page(&cluster.page_budgets, response).await? {
                    return Ok(Some(page));
                }
            } else if response.status() == StatusCode::GONE && may_resume {
                // A token expires after some minutes. The error carries a new one, which continues
                // from the same object in the current state. Without one, the list starts over.
                let status =
                    json::parse(&response.read_body(MAX_ANSWER).await?).unwrap_or_default();
                self.continue_token = Some(status.text(&["metadata", "continue"]).into());
                may_resume = false;
            } else {
                return Err(response.into_error().await);
            }
        }
        Ok(None)
    }

    fn url(&self, continue_token: &str) -> Result<String, Error> {
        Ok(format!(
            "{}?limit={}&labelSelector={}&fieldSelector={}&continue={}",
            self.resource.collection_path(&self.namespace)?,
            self.limit,
            percent_encode(&self.label_selector),
            percent_encode(&self.field_selector),
            percent_encode(continue_token),
        ))
    }

    /// Reads a page and adjusts `limit` to the size of its objects. Returns `None` if the page is
    /// too large, and must be requested again.
    async fn read_page(
        &mut self,
        budgets: &PageBudgets,
        response: RawResponse,
    ) -> Result<Option<Page>, Error> {
        let mut memory = budgets.reserve(self.reader, MAX_PAGE_MEMORY_BYTES).await?;
        let can_shrink = self.limit > 1;
        let max_text_bytes = if can_shrink {
            MAX_PAGE_TEXT_BYTES
        } else {
            MAX_ANSWER
        };
        let text = match response.read_body(max_text_bytes).await {
            Err(Error::TooLarge(_)) if can_shrink => {
                self.limit = self.limit.div_ceil(10);
                return Ok(None);
            }
            result => result?,
        };

        let memory_bytes = json::estimate_parsed_bytes(&text);
        self.limit = next_limit(self.limit, text.len(), memory_bytes);
        if memory_bytes <= MAX_PAGE_MEMORY_BYTES {
            let unused = memory.split(MAX_PAGE_MEMORY_BYTES - memory_bytes);
            drop(unused);
        } else if can_shrink {
            return Ok(None);
        } else {
            // A single object needs more. Waiting while holding the first permit could deadlock.
            drop(memory);
            memory = budgets.reserve(self.reader, memory_bytes).await?;
        }

        Ok(Some(Page {
            objects: self.parse_page(&text)?.into_iter(),
            _memory: Some(memory),
        }))
    }

    /// Returns the objects of a page, and advances to the next page.
    fn parse_page(&mut self, text: &[u8]) -> Result<Vec<Value>, Error> {
        let parsed = if self.has_managed_fields {
            json::parse(text)
        } else {
            partial::parse_list_without_managed_fields(text)
        };
        let mut list = parsed.map_err(Error::InvalidList)?;
        self.continue_token = match list.text(&["metadata", "continue"]) {
            "" => None,
            token => Some(token.into()),
        };
        self.resource_version = list.resource_version().into();

        let Some(Value::Array(mut objects)) = list.remove_at(&[], "items") else {
            return Ok(Vec::new());
        };
        for object in &mut objects {
            self.resource.set_type_meta(object);
            if !self.has_managed_fields {
                object.remove_at(&["metadata"], "managedFields");
            }
        }
        Ok(objects)
    }
}

/// Returns how many objects like those of the last page would fill two thirds of a page.
fn next_limit(limit: usize, text_bytes: usize, memory_bytes: usize) -> usize {
    let scale = |max_bytes: usize, bytes: usize| limit * (max_bytes / 3 * 2) / bytes.max(1);
    let by_text = scale(MAX_PAGE_TEXT_BYTES, text_bytes);
    let by_memory = scale(MAX_PAGE_MEMORY_BYTES, memory_bytes);
    by_text.min(by_memory).clamp(1, MAX_PAGE_OBJECTS)
}

impl Cluster {
    /// Lists the objects of a resource, and calls `on_page` with each page. This uses the memory
    /// budget of lookups.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        mut on_page: impl FnMut(Vec<Value>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut pages = Pages::new(resource, namespace).for_lookup();
        while let Some(mut page) = pages.next(self).await? {
            // `by_ref` keeps the page, and so its memory reservation, alive during the call.
            on_page(page.by_ref().collect())?;
        }
        Ok(())
    }
}

impl Resource {
    /// Sets `apiVersion` and `kind`. List items lack them, and metadata-only objects have the kind
    /// `PartialObjectMetadata`.
    pub(super) fn set_type_meta(&self, object: &mut Value) {
        let fields = object.map_mut(&[]);
        fields.insert("apiVersion".into(), self.gvk().api_version().into());
        fields.insert("kind".into(), self.kind.as_str().into());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::k8s::fake::{FakeApiServer, config_map, config_maps, query};

    /// Serves one object for each item of `data`, with its position in the field `number`. Each
    /// continue token is the position of the next object.
    fn serving(data: Vec<Value>) -> Cluster {
        let objects = numbered(data);
        Cluster::stub(move |request| {
            let start = query(request, "continue").parse().unwrap_or(0);
            (200, page(&objects, start, request))
        })
    }

    /// Like [`serving`], but each token has expired, and the 410 response carries a valid one.
    fn serving_with_expiring_tokens(data: Vec<Value>) -> Cluster {
        let objects = numbered(data);
        Cluster::stub(move |request| {
            let token = query(request, "continue");
            if token.is_empty() {
                return (200, page(&objects, 0, request));
            }
            if let Some(start) = token.strip_prefix("renewed") {
                return (200, page(&objects, start.parse().unwrap(), request));
            }
            let metadata = json!({"continue": format!("renewed{token}")});
            (410, json!({"message": "too old", "metadata": metadata}))
        })
    }

    fn numbered(data: Vec<Value>) -> Vec<Value> {
        data.into_iter()
            .enumerate()
            .map(|(number, data)| json!({"number": number, "data": data}))
            .collect()
    }

    fn page(objects: &[Value], start: usize, request: &http::Request<Value>) -> Value {
        let limit: usize = query(request, "limit").parse().unwrap();
        let end = objects.len().min(start + limit);
        let token = if end < objects.len() {
            end.to_string()
        } else {
            String::new()
        };
        json!({"metadata": {"continue": token}, "items": objects[start..end]})
    }

    fn all_config_maps() -> Pages {
        Pages::new(&config_maps(), "")
    }

    /// Returns the numbers of the objects on each page.
    async fn read_all(cluster: &Cluster) -> Vec<Vec<u64>> {
        let mut pages = all_config_maps();
        let mut numbers = Vec::new();
        while let Some(page) = pages.next(cluster).await.unwrap() {
            numbers.push(
                page.map(|object| object["number"].as_u64().unwrap())
                    .collect(),
            );
        }
        numbers
    }

    #[tokio::test]
    async fn pages_shrink_for_large_objects_and_then_grow_again() {
        let large_as_text = Value::from("x".repeat(1 << 20));
        let large_in_memory = Value::from(vec![json!({"a": 1}); 5_000]);
        for large in [large_as_text, large_in_memory] {
            let mut data = vec![Value::Null; 400];
            data[100..108].fill(large);

            let pages = read_all(&serving(data)).await;
            assert_eq!(pages.concat(), (0..400).collect::<Vec<_>>());
            for page in &pages {
                let large_objects = page.iter().filter(|number| (100..108).contains(*number));
                assert!(large_objects.count() < 4, "{pages:?}");
            }
            assert_eq!(pages[pages.len() - 2].len(), MAX_PAGE_OBJECTS);
        }
    }

    #[tokio::test]
    async fn a_list_resumes_after_an_expired_token_unless_it_is_for_a_watch() {
        let cluster = serving_with_expiring_tokens(vec![Value::Null; 250]);
        assert_eq!(
            read_all(&cluster).await.concat(),
            (0..250).collect::<Vec<_>>()
        );

        let mut pages = all_config_maps().for_watch(String::new());
        assert!(pages.next(&cluster).await.is_ok());
        let second_page = pages.next(&cluster).await;
        assert!(second_page.is_err_and(|error| error.has_code(StatusCode::GONE)));
    }

    #[tokio::test]
    async fn a_list_starts_over_if_an_expired_token_is_not_replaced() {
        let server = FakeApiServer::new();
        for number in 0..150 {
            server.insert(config_map(&format!("{number:03}")));
        }
        let cluster = server.cluster();
        let mut pages = all_config_maps();
        let mut next_page_start = async || {
            let page = pages.next(&cluster).await.unwrap()?;
            Some(page[0].name().to_owned())
        };

        assert_eq!(next_page_start().await.unwrap(), "000");
        server.respond_once(410, json!({"reason": "Expired"}));
        assert_eq!(next_page_start().await.unwrap(), "000");
        assert_eq!(next_page_start().await.unwrap(), "100");
        assert_eq!(next_page_start().await, None);
    }

    #[tokio::test]
    async fn a_page_that_a_controller_holds_blocks_controllers_but_not_lookups() {
        let cluster = serving(vec![Value::from(vec![json!({"a": 1}); 30_000])]);
        let controllers_have_room = || {
            let budgets = &cluster.page_budgets;
            let reservation = budgets.reserve(Reader::Controller, MAX_PAGE_MEMORY_BYTES);
            reservation.now_or_never().is_some()
        };

        let controller_page = all_config_maps().next(&cluster).await.unwrap();
        let lookup_page = all_config_maps().for_lookup().next(&cluster).await.unwrap();
        assert!(lookup_page.is_some());
        assert!(!controllers_have_room());

        drop(controller_page);
        assert!(controllers_have_room());
    }
}
