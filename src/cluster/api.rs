//! Requests to the API server, for objects of any kind.

use std::time::Duration;

use futures::{Stream, StreamExt};
use http::{Method, header};
use http_body_util::{BodyExt, Limited};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Cluster, Resource};
use crate::facts::LARGEST_ANSWER;
use crate::object::kinds::Gvk;
use crate::object::{Fields, ObjectId, json};

pub const FIELD_MANAGER: &str = "lintel";
pub const JSON: &str = "application/json";
/// Longer than the API server lets a request run, so it only ends calls that the network has lost.
const TIMEOUT: Duration = Duration::from_secs(65);
const PAGE_SIZE: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server said no.
    #[error("{message}")]
    Status { code: u16, message: String },
    #[error("the API server does not serve {0}; check its spelling, or install its CRD")]
    UnknownKind(String),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(format!("{:#}", anyhow::Error::from_boxed(cause.into())))
    }
}

/// Makes any text one segment of a path, or one value of a query.
fn escaped(text: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED)
}

impl Resource {
    fn collection(&self, namespace: &str) -> Result<String, Error> {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = if self.namespaced && !namespace.is_empty() {
            format!("namespaces/{}/", segment(namespace)?)
        } else {
            String::new()
        };
        Ok(format!("/{root}/{}/{scope}{}", self.gvk().api_version(), self.plural))
    }
}

/// The API server decodes a path before it splits it, so escaping alone would not keep these in their place.
fn segment(name: &str) -> Result<String, Error> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(Error::Other(format!("{name:?} cannot be the name of an object")));
    }
    Ok(escaped(name).to_string())
}

/// What is sent: the media type and the text.
type Payload<'a> = Option<(&'a str, String)>;

impl Cluster {
    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        payload: Payload<'_>,
        most_bytes: usize,
    ) -> Result<Value, Error> {
        self.metrics.queries.with_label_values(&[method.as_str(), "dynamic"]).inc();
        let (media_type, body) = payload.unwrap_or((JSON, String::new()));
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, media_type);
        let exchange = async {
            let response = self
                .client
                .send(request.body(body.into_bytes().into()).map_err(Error::other)?)
                .await
                .map_err(Error::other)?;
            let status = response.status();
            let body = Limited::new(response.into_body(), most_bytes).collect().await;
            let too_large =
                || Error::Other(format!("the answer is over the limit of {most_bytes} bytes; ask for less"));
            Ok((
                status,
                body.map_err(|cause| {
                    if cause.is::<http_body_util::LengthLimitError>() { too_large() } else { Error::other(cause) }
                })?
                .to_bytes(),
            ))
        };
        let (status, body) = tokio::time::timeout(TIMEOUT, exchange)
            .await
            .map_err(|_| Error::other("the API server did not answer"))??;
        let parsed = json::parse(&body);
        if status.is_success() {
            return parsed.map_err(|error| Error::Other(format!("the answer is not usable JSON: {error}")));
        }
        let message = parsed.ok().and_then(|it| Some(it.get("message")?.as_str()?.to_owned()));
        Err(Error::Status { code: status.as_u16(), message: message.unwrap_or_else(|| status.to_string()) })
    }

    /// The path of one object. Its kind may name a subresource, as in `Node/status`.
    pub(super) async fn path_of(&self, id: &ObjectId) -> Result<String, Error> {
        let (kind, subresource) = id.kind.split_once('/').unwrap_or((&id.kind, ""));
        let resource = self.resource(Gvk::new(&id.api_version, kind)).await?;
        if resource.namespaced && id.namespace.is_empty() {
            return Err(Error::Other(format!("{id} needs a namespace")));
        }
        let below = if subresource.is_empty() { String::new() } else { format!("/{}", segment(subresource)?) };
        Ok(format!("{}/{}{below}", resource.collection(&id.namespace)?, segment(&id.name)?))
    }

    /// `None` only if the API server says that the object does not exist.
    pub async fn get(&self, id: &ObjectId) -> Result<Option<Value>, Error> {
        let found = self.call(Method::GET, &self.path_of(id).await?, JSON, None, LARGEST_ANSWER).await;
        found.map(Some).or_else(|error| if error.has_code(404) { Ok(None) } else { Err(error) })
    }

    /// Hands `take` the objects of a kind a page at a time, without their managed fields.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: &str,
        mut take: impl FnMut(Vec<Value>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (collection, mut token) = (resource.collection(namespace)?, String::new());
        loop {
            let path = format!("{collection}?limit={PAGE_SIZE}&continue={}", escaped(&token));
            let mut page = self.call(Method::GET, &path, JSON, None, usize::MAX).await?;
            let Some(Value::Array(items)) = page.remove_at(&[], "items") else { return Ok(()) };
            take(items.into_iter().map(|item| resource.completed(item)).collect())?;
            token = page.text(&["metadata", "continue"]).into();
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    async fn write(
        &self,
        method: Method,
        path: String,
        query: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<Value, Error> {
        let path = format!("{path}?fieldManager={FIELD_MANAGER}{query}");
        self.call(method, &path, JSON, Some((media_type, body.to_string())), LARGEST_ANSWER).await
    }

    pub async fn create(&self, object: &Value) -> Result<Value, Error> {
        let resource = self.resource(Gvk::of(object)).await?;
        self.write(Method::POST, resource.collection(object.namespace())?, "", JSON, object).await
    }

    /// A dry run.
    pub async fn try_to_create(&self, object: &Value) -> Result<(), Error> {
        let resource = self.resource(Gvk::of(object)).await?;
        self.write(Method::POST, resource.collection(object.namespace())?, "&dryRun=All", JSON, object).await.map(drop)
    }

    /// Fails with 409 unless the object has the stored `resourceVersion`.
    pub async fn replace(&self, id: &ObjectId, object: &Value) -> Result<Value, Error> {
        self.write(Method::PUT, self.path_of(id).await?, "", JSON, object).await
    }

    /// A server-side apply that takes over the fields that it sets.
    pub async fn apply(&self, object: &Value) -> Result<Value, Error> {
        self.write(
            Method::PATCH,
            self.path_of(&ObjectId::of(object)).await?,
            "&force=true",
            "application/apply-patch+yaml",
            object,
        )
        .await
    }

    pub async fn merge(&self, id: &ObjectId, patch: &Value) -> Result<Value, Error> {
        self.write(Method::PATCH, self.path_of(id).await?, "", "application/merge-patch+json", patch).await
    }

    /// `preconditions` may name the `uid` and `resourceVersion` that are meant. An object that is gone already is fine.
    pub async fn delete(&self, id: &ObjectId, preconditions: Value) -> Result<(), Error> {
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
        let deleted = self
            .call(Method::DELETE, &self.path_of(id).await?, JSON, Some((JSON, options.to_string())), LARGEST_ANSWER)
            .await;
        deleted.map(drop).or_else(|error| if error.has_code(404) { Ok(()) } else { Err(error) })
    }

    /// A list and then every change, of one object if `name` is not empty. After an error it resumes when next polled.
    pub fn watch(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> impl Stream<Item = Result<Event<Value>, Error>> + use<> {
        let kind = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind),
            &resource.plural,
        );
        let api = match namespace {
            _ if namespace.is_empty() || !resource.namespaced => {
                kube::Api::<DynamicObject>::all_with(self.client.clone(), &kind)
            }
            _ => kube::Api::namespaced_with(self.client.clone(), &escaped(namespace).to_string(), &kind),
        };
        let mut config = watcher::Config::default().page_size(PAGE_SIZE as u32);
        if !name.is_empty() {
            config = config.fields(&format!(
                "metadata.name={}",
                name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")
            ));
        }
        let resource = resource.clone();
        let json = move |object| {
            serde_json::to_value::<DynamicObject>(object).map(|object| resource.completed(object)).map_err(Error::other)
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
    /// The items of a list come without their kind. Their managed fields are often half their size, and unread.
    fn completed(&self, mut item: Value) -> Value {
        item.remove_at(&["metadata"], "managedFields");
        item.map_mut(&[]).extend([
            ("apiVersion".into(), self.gvk().api_version().into()),
            ("kind".into(), self.kind.as_str().into()),
        ]);
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(segment("system:a b?watch=1").unwrap(), "system%3Aa%20b%3Fwatch%3D1");
        for name in ["", "..", "a/../../secrets/b"] {
            assert!(segment(name).is_err(), "{name}");
        }
    }
}
