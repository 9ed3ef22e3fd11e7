//! The request that rules are evaluated against.

use std::borrow::Cow;
use std::sync::LazyLock;

use lintel_expr::lookup::Lookup;
use lintel_object::kinds::{Gvk, plural_of};
use lintel_object::{Fields, NULL};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::Operation;
use crate::trace::Tracer;

/// A borrowed view of an AdmissionRequest. Its object can be replaced without copying any JSON,
/// which is how a rule sees the mutations before it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    json: &'a Value,
    pub operation: Operation,
    /// For a subresource, the kind of its parent.
    pub kind: Gvk<'a>,
    pub subresource: &'a str,
    /// The plural name of the resource. If it is empty, [`Self::plural`] derives one from the kind.
    pub known_plural: &'a str,
    pub object: &'a Value,
    pub old_object: &'a Value,
    /// `userInfo`. It is null if there is no requester, as in a background scan.
    pub user: &'a Value,
    /// The requester's `{roles, clusterRoles}`. If this is `None`, they are looked up when needed.
    pub roles: Option<&'a Value>,
    /// Whether lintel itself made the request.
    pub is_from_lintel: bool,
    /// Whether it is a write of a cluster-wide generate or mutate-existing rule.
    pub is_background_request: bool,
    /// Records the reasons for each rule's verdict, for `lintel explain`.
    pub tracer: Option<&'a Tracer>,
}

/// A synthetic AdmissionRequest for an existing object, with no `userInfo`.
pub fn synthetic_request(object: &Value, operation: Operation) -> Value {
    let gvk = Gvk::from_object(object);
    let namespace = if gvk.kind == "Namespace" {
        object.name()
    } else {
        object.namespace()
    };
    let old_object = if operation == Operation::Update {
        object
    } else {
        &NULL
    };
    json!({
        "operation": operation.name(),
        "kind": {"group": gvk.group, "version": gvk.version, "kind": gvk.kind},
        "name": object.name(),
        "namespace": namespace,
        "dryRun": false,
        "object": object,
        "oldObject": old_object,
    })
}

impl<'a> Request<'a> {
    /// Reads an AdmissionRequest. Returns `None` if it has no valid `operation`.
    pub fn new(json: &'a Value) -> Option<Self> {
        let object = json.at(&["object"]);
        let old_object = json.at(&["oldObject"]);
        let kind = match json.text(&["kind", "kind"]) {
            "" if object.is_null() => Gvk::from_object(old_object),
            "" => Gvk::from_object(object),
            kind => Gvk {
                group: json.text(&["kind", "group"]),
                version: json.text(&["kind", "version"]),
                kind,
            },
        };
        Some(Self {
            json,
            operation: Operation::deserialize(json.at(&["operation"])).ok()?,
            kind,
            subresource: json.text(&["subResource"]),
            known_plural: json.text(&["resource", "resource"]),
            object,
            old_object,
            user: json.at(&["userInfo"]),
            roles: None,
            is_from_lintel: false,
            is_background_request: false,
            tracer: None,
        })
    }

    /// A CREATE request for an existing object, with no `userInfo`. Unlike [`synthetic_request`],
    /// it does not copy the object, and its `request` variable has only `operation`.
    pub fn for_existing(object: &'a Value) -> Self {
        static CREATE_REQUEST: LazyLock<Value> =
            LazyLock::new(|| json!({"operation": Operation::Create.name()}));
        Self {
            json: &CREATE_REQUEST,
            operation: Operation::Create,
            kind: Gvk::from_object(object),
            subresource: "",
            known_plural: "",
            object,
            old_object: &NULL,
            user: &NULL,
            roles: None,
            is_from_lintel: false,
            is_background_request: false,
            tracer: None,
        }
    }

    pub fn plural(&self) -> Cow<'a, str> {
        if self.known_plural.is_empty() {
            plural_of(self.kind.kind).into()
        } else {
            self.known_plural.into()
        }
    }

    pub fn with_object(self, object: &'a Value) -> Self {
        Self { object, ..self }
    }

    /// A CREATE request for the old object, from a user with no name and no roles. It shows whether
    /// a violation existed before this request.
    pub fn creating_old_object(self) -> Self {
        static UNNAMED_USER: LazyLock<Value> = LazyLock::new(|| json!({"username": ""}));
        // Nothing is created through a subresource, so a rule that matches only a subresource has
        // no existing violations.
        let kind = if self.subresource.is_empty() {
            self.kind
        } else {
            Gvk::from_object(self.old_object)
        };
        Self {
            operation: Operation::Create,
            kind,
            subresource: "",
            object: self.old_object,
            old_object: &NULL,
            user: &UNNAMED_USER,
            roles: Some(&NULL),
            tracer: None,
            ..self
        }
    }

    /// The object that the request is about. For a DELETE, that is the old object.
    pub fn subject(&self) -> &'a Value {
        if self.object.is_null() {
            self.old_object
        } else {
            self.object
        }
    }

    pub fn name(&self) -> &'a str {
        match self.subject().name() {
            "" => self.json.text(&["name"]),
            name => name,
        }
    }

    /// For a Namespace object, the API server sets this to the Namespace's own name.
    pub fn namespace(&self) -> &'a str {
        match self.subject().namespace() {
            "" => self.json.text(&["namespace"]),
            namespace => namespace,
        }
    }

    /// Whether the request is for a Namespace object.
    pub fn is_namespace(&self) -> bool {
        self.kind.kind == "Namespace" && self.kind.group.is_empty()
    }

    pub fn is_deletion(&self) -> bool {
        self.operation == Operation::Delete
    }

    pub fn is_dry_run(&self) -> bool {
        self.json.at(&["dryRun"]) == true
    }

    pub fn username(&self) -> &'a str {
        self.user.text(&["username"])
    }

    pub fn groups(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.user.list(&["groups"]).iter().filter_map(Value::as_str)
    }

    /// The lookup for the requester's roles in the request's namespace.
    pub fn roles_lookup(&self) -> Lookup {
        Lookup::Roles {
            user: self.username().into(),
            groups: self.groups().map(str::to_owned).collect(),
            namespace: self.namespace().into(),
        }
    }

    /// The names of the AdmissionRequest's fields.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.json.entries(&[]).map(|(key, _)| key.as_str())
    }

    /// `request.<key>`, with this view's objects and operation in place of the original ones.
    pub fn field(&self, key: &str) -> Option<&'a Value> {
        static CREATE: LazyLock<Value> = LazyLock::new(|| Operation::Create.name().into());
        let original = self.json.get(key)?;
        Some(match key {
            "object" => self.object,
            "oldObject" => self.old_object,
            "operation" if self.operation == Operation::Create => &CREATE,
            _ => original,
        })
    }
}
