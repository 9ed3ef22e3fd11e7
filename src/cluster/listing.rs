//! Many objects of one kind: a page at a time, or as a list and then every change.

use futures::{Stream, StreamExt};
use http::Method;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{JSON, escaped};
use super::{Cluster, Error, Resource};
use crate::object::Fields;

const PAGE_SIZE: u32 = 100;
/// An aggregated API may not offer metadata alone.
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// A list that is read a page at a time, all as of one moment. The API server forgets it after some minutes.
#[derive(Clone)]
pub struct Pages {
    resource: Resource,
    namespace: String,
    labels: String,
    size: u32,
    accept: &'static str,
    keeps_managed_fields: bool,
    /// `None` after the last page.
    token: Option<String>,
}

impl Pages {
    /// An empty namespace stands for all.
    pub fn of(resource: &Resource, namespace: &str) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.into(),
            labels: String::new(),
            size: PAGE_SIZE,
            accept: JSON,
            keeps_managed_fields: false,
            token: Some(String::new()),
        }
    }

    pub fn metadata_only(self) -> Self {
        Self { accept: METADATA, ..self }
    }

    pub fn with_managed_fields(self) -> Self {
        Self { keeps_managed_fields: true, ..self }
    }

    pub fn sized(self, size: u32) -> Self {
        Self { size, ..self }
    }

    pub fn labelled(self, selector: String) -> Self {
        Self { labels: selector, ..self }
    }

    /// After an error it gives the same page again, or starts over if the list was forgotten.
    pub async fn next(&mut self, cluster: &Cluster) -> Result<Option<Vec<Value>>, Error> {
        let Some(token) = &self.token else { return Ok(None) };
        let (collection, labels) = (self.resource.collection(&self.namespace)?, escaped(&self.labels));
        let path = format!("{collection}?limit={}&labelSelector={labels}&continue={}", self.size, escaped(token));
        let page = cluster.call(Method::GET, &path, self.accept, None, usize::MAX).await;
        let mut page =
            page.inspect_err(|error| self.token.iter_mut().filter(|_| error.has_code(410)).for_each(String::clear))?;
        self.token = Some(page.text(&["metadata", "continue"]).to_owned()).filter(|token| !token.is_empty());
        let Some(Value::Array(items)) = page.remove_at(&[], "items") else { return Ok(Some(Vec::new())) };
        Ok(Some(items.into_iter().map(|item| self.resource.completed(item, self.keeps_managed_fields)).collect()))
    }
}

impl Cluster {
    /// Hands `take` the objects of a kind a page at a time, without their managed fields.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        mut take: impl FnMut(Vec<Value>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut pages = Pages::of(resource, namespace);
        while let Some(page) = pages.next(self).await? {
            take(page)?;
        }
        Ok(())
    }

    /// A list and then every change, of one object if `name` is not empty. After an error it resumes when next polled.
    pub fn watch(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> impl Stream<Item = Result<Event<Value>, Error>> + use<> {
        self.watch_as::<DynamicObject>(resource, namespace, name, "")
    }

    pub fn watch_metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> impl Stream<Item = Result<Event<Value>, Error>> + use<> {
        self.watch_as::<PartialObjectMeta<DynamicObject>>(resource, namespace, "", labels)
    }

    fn watch_as<K>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        labels: &str,
    ) -> impl Stream<Item = Result<Event<Value>, Error>> + use<K>
    where
        K: kube::Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
        K: Clone + Serialize + DeserializeOwned + std::fmt::Debug + Send + 'static,
    {
        let kind = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind),
            &resource.plural,
        );
        let api = match namespace {
            _ if namespace.is_empty() || !resource.namespaced => kube::Api::<K>::all_with(self.client.clone(), &kind),
            _ => kube::Api::namespaced_with(self.client.clone(), &escaped(namespace).to_string(), &kind),
        };
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        config.label_selector = (!labels.is_empty()).then(|| labels.into());
        if !name.is_empty() {
            config = config.fields(&format!(
                "metadata.name={}",
                name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")
            ));
        }
        let resource = resource.clone();
        let json = move |object| {
            serde_json::to_value::<K>(object).map(|it| resource.completed(it, false)).map_err(Error::other)
        };
        watcher::watcher(api, config).map(move |event| {
            Ok(match event.map_err(|error| Error::Other(error.to_string()))? {
                Event::Init => Event::Init,
                Event::InitApply(object) => Event::InitApply(json(object)?),
                Event::InitDone => Event::InitDone,
                Event::Apply(object) => Event::Apply(json(object)?),
                Event::Delete(object) => Event::Delete(json(object)?),
            })
        })
    }
}

impl Resource {
    /// The items of a list come without their kind. Their managed fields are often half their size, and seldom read.
    fn completed(&self, mut item: Value, keeps_managed_fields: bool) -> Value {
        if !keeps_managed_fields {
            item.remove_at(&["metadata"], "managedFields");
        }
        item.map_mut(&[]).extend([
            ("apiVersion".into(), self.gvk().api_version().into()),
            ("kind".into(), self.kind.as_str().into()),
        ]);
        item
    }
}
