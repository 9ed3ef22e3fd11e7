//! Requests to the API server, for objects of any kind.

use std::time::Duration;

use http::{Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use lintel_expr::lookup::MAX_ANSWER;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision, json};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Cluster, Error, Resource};

pub const FIELD_MANAGER: &str = "lintel";
/// Kyverno's, so that an apply also removes the fields that Kyverno applied and the rule no longer
/// has.
pub const GENERATE_MANAGER: &str = "kyverno-generate";
/// For writes that only take a mark or a finalizer away. No policy sees them, so they change
/// nothing else.
pub const TIDY_MANAGER: &str = "lintel-tidy";
pub const JSON: &str = "application/json";
/// Longer than the API server lets a request run, so it only ends calls that the network has lost.
const TIMEOUT: Duration = Duration::from_secs(65);

const WHEN_THROTTLED: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(2),
];

/// Makes any text one segment of a path, or one value of a query.
pub(super) fn escaped(text: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED)
}

impl Resource {
    pub(super) fn collection(&self, namespace: &str) -> Result<String, Error> {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = if self.namespaced && !namespace.is_empty() {
            format!("namespaces/{}/", segment(namespace)?)
        } else {
            String::new()
        };
        Ok(format!(
            "/{root}/{}/{scope}{}",
            self.gvk().api_version(),
            self.plural
        ))
    }
}

/// The API server decodes a path before it splits it, so escaping alone would not keep these in
/// their place.
fn segment(name: &str) -> Result<String, Error> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(Error::Other(format!(
            "{name:?} cannot be the name of an object"
        )));
    }
    Ok(escaped(name).to_string())
}

/// `None` only if the API server says that the object does not exist.
pub fn unless_absent<T>(id: &ObjectId, answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(error) if error.is_object_not_found() => Ok(None),
        // A path that is no longer served has the same code, and says nothing of the object.
        Err(error) if error.is_not_found() => Err(Error::UnknownKind(format!(
            "{} {}",
            id.api_version, id.kind
        ))),
        answer => answer.map(Some),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Put {
    Create,
    /// Fails with 409 unless the object has the stored `resourceVersion`.
    Replace,
    /// A server-side apply by this manager, which takes over the fields that it sets.
    Apply(&'static str),
}

/// What is sent: the media type and the text.
type Payload<'a> = Option<(&'a str, String)>;

/// An answer whose body has not been read yet.
pub struct Reply(http::Response<kube::client::Body>);

impl Reply {
    pub fn status(&self) -> StatusCode {
        self.0.status()
    }

    pub fn into_body(self) -> kube::client::Body {
        self.0.into_body()
    }

    /// It stops reading as soon as there is too much.
    pub async fn body(self, most_bytes: usize) -> Result<Vec<u8>, Error> {
        match in_time(Limited::new(self.0.into_body(), most_bytes).collect()).await? {
            Ok(body) => Ok(body.to_bytes().into()),
            Err(cause) if cause.is::<http_body_util::LengthLimitError>() => {
                Err(Error::TooLarge(most_bytes))
            }
            Err(cause) => Err(Error::other(cause)),
        }
    }

    /// What an answer that is no success says.
    pub async fn refusal(self) -> Error {
        let status = self.status();
        let body = self.body(MAX_ANSWER).await.unwrap_or_default();
        Error::from_response(status, &body)
    }
}

async fn in_time<T>(work: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(TIMEOUT, work)
        .await
        .map_err(|_| Error::other("the API server did not answer"))
}

impl Cluster {
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        payload: Payload<'_>,
        most_bytes: usize,
    ) -> Result<Value, Error> {
        let reply = self.open(method, path, accept, payload).await?;
        if !reply.status().is_success() {
            return Err(reply.refusal().await);
        }
        json::parse(&reply.body(most_bytes).await?)
            .map_err(|error| Error::Other(format!("the answer is not usable JSON: {error}")))
    }

    /// A throttled request was not carried out, so it is safe to send again.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        payload: Payload<'_>,
    ) -> Result<Reply, Error> {
        let (media_type, body) = payload.unwrap_or((JSON, String::new()));
        let mut waits = WHEN_THROTTLED.into_iter();
        loop {
            self.metrics
                .queries
                .with_label_values(&[method.as_str(), "dynamic"])
                .inc();
            let request = http::Request::builder()
                .method(&method)
                .uri(path)
                .header(header::ACCEPT, accept)
                .header(header::CONTENT_TYPE, media_type)
                .body(body.clone().into_bytes().into())
                .map_err(Error::other)?;
            let reply = Reply(
                in_time(self.client.send(request))
                    .await?
                    .map_err(Error::other)?,
            );
            if reply.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(reply);
            }
            self.metrics.throttled.inc();
            let Some(wait) = waits.next() else {
                return Ok(reply);
            };
            drop(reply);
            tokio::time::sleep(wait).await;
        }
    }

    /// The path of one object. Its kind may name a subresource, as in `Node/status`.
    pub async fn path_of(&self, id: &ObjectId) -> Result<String, Error> {
        let (kind, subresource) = id.kind.split_once('/').unwrap_or((&id.kind, ""));
        let resource = self.resource(Gvk::new(&id.api_version, kind)).await?;
        if resource.namespaced && id.namespace.is_empty() {
            return Err(Error::Other(format!("{id} needs a namespace")));
        }
        let below = if subresource.is_empty() {
            String::new()
        } else {
            format!("/{}", segment(subresource)?)
        };
        Ok(format!(
            "{}/{}{below}",
            resource.collection(&id.namespace)?,
            segment(&id.name)?
        ))
    }

    /// `None` only if the API server says that the object does not exist.
    pub async fn get(&self, id: &ObjectId) -> Result<Option<Value>, Error> {
        let found = self
            .call(
                Method::GET,
                &self.path_of(id).await?,
                JSON,
                None,
                MAX_ANSWER,
            )
            .await;
        unless_absent(id, found)
    }

    async fn send(
        &self,
        method: Method,
        path: String,
        media_type: &str,
        body: &Value,
    ) -> Result<Value, Error> {
        self.call(
            method,
            &path,
            JSON,
            Some((media_type, body.to_string())),
            MAX_ANSWER,
        )
        .await
    }

    /// Gives the object as it is stored, or with `is_trial` as it would be.
    pub async fn put(
        &self,
        how: Put,
        id: &ObjectId,
        object: &Value,
        is_trial: bool,
    ) -> Result<Value, Error> {
        self.put_with(how, id, object, if is_trial { "&dryRun=All" } else { "" })
            .await
    }

    /// A field that the kind does not have is refused, not dropped.
    pub async fn put_strictly(
        &self,
        how: Put,
        id: &ObjectId,
        object: &Value,
    ) -> Result<Value, Error> {
        self.put_with(how, id, object, "&fieldValidation=Strict")
            .await
    }

    async fn put_with(
        &self,
        how: Put,
        id: &ObjectId,
        object: &Value,
        options: &str,
    ) -> Result<Value, Error> {
        let (method, media_type, manager) = match how {
            Put::Create => (Method::POST, JSON, FIELD_MANAGER.into()),
            Put::Replace => (Method::PUT, JSON, FIELD_MANAGER.into()),
            Put::Apply(manager) => (
                Method::PATCH,
                "application/apply-patch+yaml",
                format!("{manager}&force=true"),
            ),
        };
        let path = match how {
            Put::Create => self
                .resource(Gvk::of(object))
                .await?
                .collection(&id.namespace)?,
            _ => self.path_of(id).await?,
        };
        self.send(
            method,
            format!("{path}?fieldManager={manager}{options}"),
            media_type,
            object,
        )
        .await
    }

    pub async fn create(&self, object: &Value) -> Result<Value, Error> {
        self.put(Put::Create, &ObjectId::of(object), object, false)
            .await
    }

    pub async fn replace(&self, id: &ObjectId, object: &Value) -> Result<Value, Error> {
        self.put(Put::Replace, id, object, false).await
    }

    pub async fn apply(&self, object: &Value) -> Result<Value, Error> {
        self.put(
            Put::Apply(FIELD_MANAGER),
            &ObjectId::of(object),
            object,
            false,
        )
        .await
    }

    pub async fn merge(&self, id: &ObjectId, patch: &Value) -> Result<Value, Error> {
        self.merge_as(FIELD_MANAGER, id, patch).await
    }

    /// Fails with 409 unless `object` is the stored version.
    pub async fn merge_status(&self, object: &Value, status: &Value) -> Result<Value, Error> {
        let id = ObjectId {
            kind: format!("{}/status", object.kind()),
            ..ObjectId::of(object)
        };
        self.merge(
            &id,
            &json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status}),
        )
        .await
    }

    /// Merges into an object's metadata, unseen by policies.
    pub async fn patch_bypassing_policies(
        &self,
        id: &ObjectId,
        metadata: Value,
    ) -> Result<Value, Error> {
        self.merge_as(TIDY_MANAGER, id, &json!({"metadata": metadata}))
            .await
    }

    async fn merge_as(&self, manager: &str, id: &ObjectId, patch: &Value) -> Result<Value, Error> {
        let path = format!("{}?fieldManager={manager}", self.path_of(id).await?);
        self.send(Method::PATCH, path, "application/merge-patch+json", patch)
            .await
    }

    /// Fails with 409 if the object is no longer the one that was `evaluated`. An object that is
    /// gone already is fine.
    pub async fn delete(&self, id: &ObjectId, evaluated: &Revision) -> Result<(), Error> {
        self.delete_with(id, evaluated, Some("Background")).await
    }

    /// Without a `propagation` policy, the kind's default decides what becomes of the objects that
    /// it owns.
    pub async fn delete_with(
        &self,
        id: &ObjectId,
        evaluated: &Revision,
        propagation: Option<&str>,
    ) -> Result<(), Error> {
        self.send_delete(id, Some(evaluated), propagation).await
    }

    /// Only for the objects that `Installation` names, which go whatever they hold.
    pub async fn delete_own(&self, id: &ObjectId) -> Result<(), Error> {
        self.send_delete(id, None, Some("Background")).await
    }

    async fn send_delete(
        &self,
        id: &ObjectId,
        preconditions: Option<&Revision>,
        propagation: Option<&str>,
    ) -> Result<(), Error> {
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions, "propagationPolicy": propagation});
        let deleted = self
            .call(
                Method::DELETE,
                &self.path_of(id).await?,
                JSON,
                Some((JSON, options.to_string())),
                MAX_ANSWER,
            )
            .await;
        unless_absent(id, deleted).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(
            segment("system:a b?watch=1").unwrap(),
            "system%3Aa%20b%3Fwatch%3D1"
        );
        for name in ["", "..", "a/../../secrets/b"] {
            assert!(segment(name).is_err(), "{name}");
        }
    }
}
