//! Many objects of one kind, a page at a time.
//!
//! The API server sizes a page by its number of objects, and one object may be a thousand times the
//! next. So a page that proves too large is dropped unparsed and asked for again in smaller parts.

use std::ops::Deref;
use std::sync::Arc;

use http::{Method, StatusCode};
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::{Fields, json};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::api::{JSON, Reply, escaped};
use super::{Cluster, Error, Resource};

const MAX_OBJECTS: usize = 100;
/// The most JSON text in a page of several objects.
const MAX_PAGE: usize = 4 << 20;
/// The most memory that a page of several objects takes once it is parsed.
const HEAVIEST_PAGE: usize = 12 << 20;
/// The memory that all pages of one [`Reader`] take together.
const BUDGET: usize = 32 << 20;
/// An aggregated API may not offer metadata alone.
const METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Who holds a page. Each has a budget of its own, because a controller that holds a page may wait
/// for a lookup, and a lookup for a watch.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Controller,
    Lookup,
    Watch,
}

pub(super) struct PageBudgets {
    controllers: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
    watches: Arc<Semaphore>,
}

impl Default for PageBudgets {
    fn default() -> Self {
        let budget = || Arc::new(Semaphore::new(BUDGET));
        Self {
            controllers: budget(),
            lookups: budget(),
            watches: budget(),
        }
    }
}

impl PageBudgets {
    /// One object that is larger than the whole budget waits until it is alone.
    async fn reserve(&self, reader: Reader, bytes: usize) -> Result<OwnedSemaphorePermit, Error> {
        let budget = match reader {
            Reader::Controller => &self.controllers,
            Reader::Lookup => &self.lookups,
            Reader::Watch => &self.watches,
        };
        budget
            .clone()
            .acquire_many_owned(bytes.min(BUDGET) as u32)
            .await
            .map_err(Error::other)
    }
}

/// Some objects of a list. Other lists may be waiting for its memory, so drop it before asking for
/// another page.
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

/// A list that is read a page at a time. It gives, once, every object that exists from its first
/// page to its last.
#[derive(Clone)]
pub struct Pages {
    resource: Resource,
    namespace: String,
    labels: String,
    fields: String,
    accept: &'static str,
    reader: Reader,
    /// How many objects the next page is to have.
    limit: usize,
    /// `None` after the last page.
    token: Option<String>,
    resource_version: String,
}

impl Pages {
    /// An empty namespace stands for all.
    pub fn of(resource: &Resource, namespace: &str) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.into(),
            labels: String::new(),
            fields: String::new(),
            accept: JSON,
            reader: Reader::Controller,
            limit: MAX_OBJECTS,
            token: Some(String::new()),
            resource_version: String::new(),
        }
    }

    pub fn metadata_only(self) -> Self {
        Self {
            accept: METADATA,
            ..self
        }
    }

    pub fn labelled(self, selector: String) -> Self {
        Self {
            labels: selector,
            ..self
        }
    }

    /// For a caller that may hold another page, and that waits for nothing while it holds one of
    /// these.
    pub fn for_lookup(self) -> Self {
        Self {
            reader: Reader::Lookup,
            ..self
        }
    }

    /// The list that a watch begins with. All its pages are of one moment, or it fails.
    pub(super) fn for_watch(self, field_selector: String) -> Self {
        Self {
            reader: Reader::Watch,
            fields: field_selector,
            ..self
        }
    }

    /// The version of the collection that the last page was read from.
    pub(super) fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// After an error it gives the same page again.
    pub async fn next(&mut self, cluster: &Cluster) -> Result<Option<Page>, Error> {
        let mut has_resumed = false;
        loop {
            let Some(token) = &self.token else {
                return Ok(None);
            };
            let path = format!(
                "{}?limit={}&labelSelector={}&fieldSelector={}&continue={}",
                self.resource.collection(&self.namespace)?,
                self.limit,
                escaped(&self.labels),
                escaped(&self.fields),
                escaped(token),
            );
            let reply = cluster.open(Method::GET, &path, self.accept, None).await?;
            if reply.status().is_success() {
                if let Some(page) = self.read(cluster, reply).await? {
                    return Ok(Some(page));
                }
            } else if reply.status() == StatusCode::GONE
                && self.reader != Reader::Watch
                && !has_resumed
            {
                // A token lasts for minutes. The refusal has another, for the rest of the list as
                // it is now. A server that gives none leaves no way but to start over.
                let status = json::parse(&reply.body(MAX_ANSWER).await?).unwrap_or_default();
                self.token = Some(status.text(&["metadata", "continue"]).into());
                has_resumed = true;
            } else {
                return Err(reply.refusal().await);
            }
        }
    }

    /// `None` if the page is too large, and is to be asked for again.
    async fn read(&mut self, cluster: &Cluster, reply: Reply) -> Result<Option<Page>, Error> {
        let mut memory = cluster
            .page_budgets
            .reserve(self.reader, HEAVIEST_PAGE)
            .await?;
        let can_shrink = self.limit > 1;
        let text = match reply
            .body(if can_shrink { MAX_PAGE } else { MAX_ANSWER })
            .await
        {
            Err(Error::TooLarge(_)) if can_shrink => {
                self.limit = self.limit.div_ceil(10);
                return Ok(None);
            }
            text => text?,
        };
        let weight = json::weight(&text);
        self.limit = next_limit(self.limit, text.len(), weight);
        if weight <= HEAVIEST_PAGE {
            drop(memory.split(HEAVIEST_PAGE - weight));
        } else if can_shrink {
            return Ok(None);
        } else {
            drop(memory);
            memory = cluster.page_budgets.reserve(self.reader, weight).await?;
        }

        let mut list = json::parse(&text)
            .map_err(|error| Error::Other(format!("the list is not usable JSON: {error}")))?;
        self.token =
            Some(list.text(&["metadata", "continue"]).to_owned()).filter(|token| !token.is_empty());
        self.resource_version = list.resource_version().into();
        let mut objects = match list.remove_at(&[], "items") {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        };
        for object in &mut objects {
            self.resource.set_kind(object);
        }
        Ok(Some(Page {
            objects: objects.into_iter(),
            _memory: Some(memory),
        }))
    }
}

/// How many objects like those of the last page fill two thirds of a page.
fn next_limit(limit: usize, length: usize, weight: usize) -> usize {
    let fitting = |most: usize, taken: usize| limit * (most / 3 * 2) / taken.max(1);
    fitting(MAX_PAGE, length)
        .min(fitting(HEAVIEST_PAGE, weight))
        .clamp(1, MAX_OBJECTS)
}

impl Cluster {
    /// Hands `take` the objects of a kind a page at a time.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        mut take: impl FnMut(Vec<Value>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut pages = Pages::of(resource, namespace).for_lookup();
        while let Some(mut page) = pages.next(self).await? {
            take(page.by_ref().collect())?;
        }
        Ok(())
    }
}

impl Resource {
    /// The items of a list come without their kind, and metadata comes with a kind of its own.
    pub(super) fn set_kind(&self, object: &mut Value) {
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
    use crate::k8s::fake::{config_maps, query};

    /// Serves `objects`. A token is the position of the next one, and with `expires` each must
    /// first be renewed.
    fn serving(objects: Vec<Value>, expires: bool) -> Cluster {
        Cluster::stub(move |request| {
            let token = query(request, "continue");
            if expires && !token.is_empty() && !token.starts_with("renewed") {
                return (
                    410,
                    json!({"message": "too old", "metadata": {"continue": format!("renewed{token}")}}),
                );
            }
            let start: usize = token.trim_start_matches("renewed").parse().unwrap_or(0);
            let end = objects
                .len()
                .min(start + query(request, "limit").parse::<usize>().unwrap());
            let token = if end < objects.len() {
                end.to_string()
            } else {
                String::new()
            };
            (
                200,
                json!({"metadata": {"continue": token}, "items": objects[start..end]}),
            )
        })
    }

    fn numbered(contents: impl Iterator<Item = Value>) -> Vec<Value> {
        contents
            .enumerate()
            .map(|(number, data)| json!({"number": number, "data": data}))
            .collect()
    }

    /// The numbers on each page.
    async fn read_all(cluster: &Cluster) -> Vec<Vec<u64>> {
        let mut pages = Pages::of(&config_maps(), "");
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
    async fn pages_shrink_where_large_objects_follow_small_ones_and_grow_again() {
        let long = Value::from("x".repeat(1 << 20));
        let heavy = Value::from(vec![json!({"a": 1}); 5_000]);
        for large in [long, heavy] {
            let is_large = |number: u64| (100..108).contains(&number);
            let contents = (0..400).map(|number| {
                if is_large(number) {
                    large.clone()
                } else {
                    Value::Null
                }
            });
            let pages = read_all(&serving(numbered(contents), false)).await;
            assert_eq!(pages.concat(), Vec::from_iter(0..400));
            assert!(
                pages
                    .iter()
                    .all(|page| page.iter().filter(|it| is_large(**it)).count() < 4),
                "{pages:?}"
            );
            assert_eq!(pages[pages.len() - 2].len(), MAX_OBJECTS);
        }
    }

    #[tokio::test]
    async fn a_list_goes_on_from_where_its_token_expired_unless_a_watch_follows_it() {
        let cluster = serving(numbered(std::iter::repeat_n(Value::Null, 250)), true);
        assert_eq!(read_all(&cluster).await.concat(), Vec::from_iter(0..250));

        let mut pages = Pages::of(&config_maps(), "").for_watch(String::new());
        assert!(pages.next(&cluster).await.is_ok());
        assert!(
            pages
                .next(&cluster)
                .await
                .is_err_and(|error| error.has_code(http::StatusCode::GONE))
        );
    }

    #[tokio::test]
    async fn controllers_wait_for_each_others_pages_and_lookups_do_not() {
        let cluster = serving(
            numbered([Value::from(vec![json!({"a": 1}); 30_000])].into_iter()),
            false,
        );
        let held = Pages::of(&config_maps(), "").next(&cluster).await.unwrap();
        assert!(
            Pages::of(&config_maps(), "")
                .for_lookup()
                .next(&cluster)
                .await
                .unwrap()
                .is_some()
        );
        let has_room = || {
            cluster
                .page_budgets
                .reserve(Reader::Controller, HEAVIEST_PAGE)
                .now_or_never()
                .is_some()
        };
        assert!(!has_room());
        drop(held);
        assert!(has_room());
    }
}
