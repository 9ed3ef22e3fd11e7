//! The objects of the fake API server, and the requests that read, write and watch them.

use std::collections::BTreeMap;

use http::{Request, Response};
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{query, response};

/// The stored objects of all kinds, and the history of their changes.
#[derive(Default)]
pub(super) struct Storage {
    objects: BTreeMap<ObjectId, Value>,
    /// Every change, as a watch event. The one at index `n` has the `resourceVersion` `n + 1`.
    events: Vec<Value>,
    /// The oldest `resourceVersion` that a watch can start from.
    compacted_version: usize,
    changed: watch::Sender<()>,
}

impl Storage {
    pub fn get(&self, id: &ObjectId) -> Option<&Value> {
        self.objects.get(id)
    }

    pub fn insert(&mut self, mut object: Value) -> Value {
        let id = ObjectId::from_object(&object);
        let (event_type, uid) = match self.get(&id) {
            Some(stored) => ("MODIFIED", stored.uid().to_owned()),
            None => ("ADDED", format!("uid-{}", self.events.len())),
        };
        object["metadata"]["uid"] = uid.into();
        self.record_event(event_type, &mut object);
        self.objects.insert(id, object.clone());
        object
    }

    pub fn remove(&mut self, id: &ObjectId) {
        if let Some(mut object) = self.objects.remove(id) {
            self.record_event("DELETED", &mut object);
        }
    }

    pub fn compact(&mut self) {
        self.compacted_version = self.events.len();
    }

    /// Returns a receiver that is notified of every later change.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Gives `object` the next `resourceVersion`, and wakes the watches.
    fn record_event(&mut self, event_type: &str, object: &mut Value) {
        object["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        self.events
            .push(json!({"type": event_type, "object": object}));
        self.changed.send_replace(());
    }

    /// Answers a request for the object or collection `id`. Returns `None` for a watch that has no
    /// event to send yet.
    pub fn respond(&mut self, id: &ObjectId, request: &Request<Value>) -> Option<Response<String>> {
        if query(request, "watch") == "true" {
            return self.watch(id, request);
        }
        let result = match request.method().as_str() {
            "GET" if id.name.is_empty() => Ok(self.list(id, request)),
            "GET" => self.require(id).cloned(),
            "POST" => self.create(request),
            "PUT" => self.update(id, request),
            "PATCH" => self.patch(id, request),
            "DELETE" => self.delete(id, request),
            method => panic!("the fake API server does not support {method}"),
        };
        Some(match result {
            Ok(body) => response(200, body),
            Err(failure) => response(failure.code(), failure.status()),
        })
    }

    fn require(&self, id: &ObjectId) -> Result<&Value, Failure> {
        self.get(id).ok_or_else(|| Failure::NotFound {
            name: id.name.clone(),
        })
    }

    /// Returns one page. The continue token is the position of the next object.
    fn list(&self, collection: &ObjectId, request: &Request<Value>) -> Value {
        let selected: Vec<_> = self
            .objects
            .values()
            .filter(|object| is_selected(object, collection, request))
            .collect();
        let start = query(request, "continue").parse().unwrap_or(0);
        let limit = query(request, "limit").parse().unwrap_or(selected.len());
        let items: Vec<_> = selected.iter().skip(start).take(limit).collect();

        let mut metadata = json!({"resourceVersion": self.events.len().to_string()});
        if start + limit < selected.len() {
            metadata["continue"] = (start + limit).to_string().into();
        }
        json!({"metadata": metadata, "items": items})
    }

    /// Returns the pending events and ends the response. The client then sends a new request.
    fn watch(&self, collection: &ObjectId, request: &Request<Value>) -> Option<Response<String>> {
        let start: usize = query(request, "resourceVersion").parse().unwrap();
        if start < self.compacted_version {
            let event = json!({"type": "ERROR", "object": Failure::Expired.status()});
            return Some(response(200, format!("{event}\n")));
        }
        let lines: Vec<_> = self.events[start..]
            .iter()
            .filter(|event| is_selected(&event["object"], collection, request))
            .map(|event| format!("{event}\n"))
            .collect();
        (!lines.is_empty()).then(|| response(200, lines.concat()))
    }

    fn create(&mut self, request: &Request<Value>) -> Result<Value, Failure> {
        if self.get(&ObjectId::from_object(request.body())).is_some() {
            return Err(Failure::Conflict);
        }
        Ok(self.commit(request.body().clone(), request))
    }

    fn update(&mut self, id: &ObjectId, request: &Request<Value>) -> Result<Value, Failure> {
        check_preconditions(self.require(id)?, &request.body()["metadata"])?;
        Ok(self.commit(request.body().clone(), request))
    }

    /// Treats a server-side apply as a merge patch that may also create the object.
    fn patch(&mut self, id: &ObjectId, request: &Request<Value>) -> Result<Value, Failure> {
        let is_apply = request.headers()["content-type"] == "application/apply-patch+yaml";
        let mut object = match self.require(id) {
            Err(_) if is_apply => json!({}),
            result => result?.clone(),
        };
        check_preconditions(&object, &request.body()["metadata"])?;
        json_patch::merge(&mut object, request.body());
        Ok(self.commit(object, request))
    }

    fn delete(&mut self, id: &ObjectId, request: &Request<Value>) -> Result<Value, Failure> {
        check_preconditions(self.require(id)?, &request.body()["preconditions"])?;
        self.remove(id);
        Ok(json!({"kind": "Status", "status": "Success"}))
    }

    /// Stores `object`, unless the request is a dry run.
    fn commit(&mut self, object: Value, request: &Request<Value>) -> Value {
        if query(request, "dryRun") == "All" {
            return object;
        }
        self.insert(object)
    }
}

/// Whether `object` is in the collection. The only field selector is `metadata.name`.
fn is_selected(object: &Value, collection: &ObjectId, request: &Request<Value>) -> bool {
    let name = query(request, "fieldSelector").strip_prefix("metadata.name%3D");
    object.api_version() == collection.api_version
        && object.kind() == collection.kind
        && (collection.namespace.is_empty() || object.namespace() == collection.namespace)
        && name.is_none_or(|name| object.name() == name)
}

/// Fails if `expected` has a `uid` or a `resourceVersion` that differs from the stored one.
fn check_preconditions(stored: &Value, expected: &Value) -> Result<(), Failure> {
    for field in ["uid", "resourceVersion"] {
        if !expected[field].is_null() && expected[field] != stored["metadata"][field] {
            return Err(Failure::Conflict);
        }
    }
    Ok(())
}

enum Failure {
    NotFound { name: String },
    Conflict,
    Expired,
}

impl Failure {
    fn code(&self) -> u16 {
        match self {
            Self::NotFound { .. } => 404,
            Self::Conflict => 409,
            Self::Expired => 410,
        }
    }

    fn status(&self) -> Value {
        let mut status = match self {
            Self::NotFound { name } => json!({"reason": "NotFound", "details": {"name": name}}),
            Self::Conflict => json!({"reason": "Conflict"}),
            Self::Expired => json!({"reason": "Expired"}),
        };
        status["kind"] = "Status".into();
        status["code"] = self.code().into();
        status["message"] = status["reason"].clone();
        status
    }
}
