//! A request as rules see it: a view of an AdmissionRequest, in which the object can be swapped
//! without a copy.

use std::borrow::Cow;
use std::sync::LazyLock;

use lintel_expr::lookup::Lookup;
use lintel_object::kinds::{Gvk, plural_of};
use lintel_object::{Fields, NULL};
use serde::Deserialize;
use serde_json::Value;

use crate::model::Operation;
use crate::trace::Tracer;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    json: &'a Value,
    pub operation: Operation,
    /// For a subresource, the kind of its parent.
    pub kind: Gvk<'a>,
    pub subresource: &'a str,
    /// The name of its resource, or empty where that must be told from the kind.
    pub known_plural: &'a str,
    pub object: &'a Value,
    pub old_object: &'a Value,
    /// `userInfo`. Null where nobody is asking, as in a scan.
    pub user: &'a Value,
    /// `{roles, clusterRoles}`, where they are given and not to be looked up.
    pub roles: Option<&'a Value>,
    /// lintel itself is writing.
    pub is_own: bool,
    /// Takes down why each rule decided as it did.
    pub tracer: Option<&'a Tracer>,
}

/// The request by which nobody would have brought about a stored object.
pub fn synthetic_request(object: &Value, operation: Operation) -> Value {
    let Gvk {
        group,
        version,
        kind,
    } = Gvk::from_object(object);
    serde_json::json!({
        "operation": operation.name(),
        "kind": {"group": group, "version": version, "kind": kind},
        "name": object.name(),
        "namespace": if kind == "Namespace" { object.name() } else { object.namespace() },
        "dryRun": false,
        "object": object,
        "oldObject": (operation == Operation::Update).then_some(object),
    })
}

impl<'a> Request<'a> {
    /// `None` if `json` names no operation.
    pub fn new(json: &'a Value) -> Option<Self> {
        let object = json.at(&["object"]);
        let old_object = json.at(&["oldObject"]);
        let kind = match ["group", "version", "kind"].map(|part| json.text(&["kind", part])) {
            [.., ""] => Gvk::from_object(if object.is_null() { old_object } else { object }),
            [group, version, kind] => Gvk {
                group,
                version,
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
            is_own: false,
            tracer: None,
        })
    }

    /// The request by which nobody would create `object`.
    pub fn about(object: &'a Value) -> Self {
        static WRITTEN: LazyLock<Value> =
            LazyLock::new(|| serde_json::json!({"operation": Operation::Create.name()}));
        Self {
            json: &WRITTEN,
            operation: Operation::Create,
            kind: Gvk::from_object(object),
            subresource: "",
            known_plural: "",
            object,
            old_object: &NULL,
            user: &NULL,
            roles: None,
            is_own: false,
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

    /// The request by which some stranger would have created the old object.
    pub fn creating_old_object(self) -> Self {
        static STRANGER: LazyLock<Value> = LazyLock::new(|| serde_json::json!({"username": ""}));
        Self {
            operation: Operation::Create,
            // Nothing is created through a subresource, so a rule for one has no existing
            // violations.
            kind: if self.subresource.is_empty() {
                self.kind
            } else {
                Gvk::from_object(self.old_object)
            },
            subresource: "",
            object: self.old_object,
            old_object: &NULL,
            user: &STRANGER,
            roles: Some(&NULL),
            tracer: None,
            ..self
        }
    }

    /// The object that the request is about: for a DELETE, the old one.
    pub fn subject(&self) -> &'a Value {
        if self.object.is_null() {
            self.old_object
        } else {
            self.object
        }
    }

    pub fn name(&self) -> &'a str {
        Some(self.subject().name())
            .filter(|name| !name.is_empty())
            .unwrap_or(self.json.text(&["name"]))
    }

    /// For a Namespace, the API server gives its own name here.
    pub fn namespace(&self) -> &'a str {
        Some(self.subject().namespace())
            .filter(|name| !name.is_empty())
            .unwrap_or(self.json.text(&["namespace"]))
    }

    pub fn is_namespace(&self) -> bool {
        self.kind.kind == "Namespace" && self.kind.group.is_empty()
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

    /// The lookup of the roles that the requester holds where the request is.
    pub fn roles_lookup(&self) -> Lookup {
        let groups = self.groups().map(str::to_owned).collect();
        Lookup::Roles {
            user: self.username().into(),
            groups,
            namespace: self.namespace().into(),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.json.entries(&[]).map(|(key, _)| key.as_str())
    }

    /// `request.KEY`.
    pub fn field(&self, key: &str) -> Option<&'a Value> {
        static CREATE: LazyLock<Value> = LazyLock::new(|| Operation::Create.name().into());
        let written = self.json.get(key)?;
        Some(match key {
            "object" => self.object,
            "oldObject" => self.old_object,
            "operation" if self.operation == Operation::Create => &CREATE,
            _ => written,
        })
    }
}
