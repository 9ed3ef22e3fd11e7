//! Turns the inputs of `explain` into AdmissionRequests.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use lintel_engine::eval::Request;
use lintel_manifest::{Item, Origin, STDIN};
use lintel_object::{FieldError, FieldPath, Fields, kinds};
use serde_json::{Value, json};

use crate::cli::offline::{self, Environment, EnvironmentFlags, Evaluator};
use crate::cli::terminal::print_warnings;

/// A manifest, a captured AdmissionReview, or an object from the cluster.
pub struct Input {
    pub document: Value,
    /// `None` for an object from the cluster.
    origin: Option<Origin>,
}

/// An AdmissionRequest, and the place in a file that its object came from.
pub struct LocatedRequest {
    pub raw: Value,
    pub object_origin: Option<Origin>,
}

/// Reads the values of `--resource`. With `--cluster`, a value that is not a file is `KIND/NAME`.
pub fn read_inputs(
    resources: &[PathBuf],
    flags: &EnvironmentFlags,
    environment: &Environment,
) -> anyhow::Result<Vec<Input>> {
    let is_file =
        |path: &PathBuf| environment.live.is_none() || path.as_os_str() == STDIN || path.exists();
    let (files, references): (Vec<_>, Vec<_>) = resources.iter().cloned().partition(is_file);

    let bundle = flags
        .read_documents(&files)?
        .map_objects(|objects| objects)?;
    print_warnings(&bundle.warnings);
    let mut inputs = Vec::new();
    for Item { value, origin } in bundle.items {
        inputs.push(Input {
            document: value,
            origin: Some(origin),
        });
    }
    if let Some(live) = &environment.live {
        for reference in references {
            inputs.push(Input {
                document: live.get(&reference.to_string_lossy())?,
                origin: None,
            });
        }
    }
    ensure!(!inputs.is_empty(), "there is no object in {resources:?}");
    Ok(inputs)
}

impl Input {
    /// Extracts the request of an AdmissionReview, or builds a request that creates the object.
    /// `namespace` is for a manifest that has none.
    pub fn into_request(
        self,
        namespace: &str,
        evaluator: &Evaluator,
        environment: &Environment,
    ) -> anyhow::Result<LocatedRequest> {
        let object = match &self.origin {
            Some(origin) if self.document.kind() == "AdmissionReview" => {
                return captured_request(self.document, origin, environment);
            }
            Some(_) => offline::prepare_like_kubectl(self.document, namespace),
            None => self.document,
        };
        Ok(LocatedRequest {
            raw: evaluator.create_request(object),
            object_origin: self.origin,
        })
    }
}

fn captured_request(
    mut review: Value,
    origin: &Origin,
    environment: &Environment,
) -> anyhow::Result<LocatedRequest> {
    let at = FieldPath::from_keys(&["request"]);
    let mut raw = review.remove_at(&[], "request").unwrap_or_default();
    if Request::new(&raw).is_none_or(|request| request.subject().is_null()) {
        let message = "a review needs a `request` with an `operation` and an object";
        bail!(origin.error_at_line(&FieldError::new(&at, message)));
    }

    // Rules match a subresource by the kind of its parent.
    if let Some(kind) = parent_kind(&raw, environment) {
        raw.map_mut(&[]).insert("kind".into(), kind);
    }
    let fields = raw.map_mut(&[]);
    for (key, value) in environment.user.request_fields() {
        fields.entry(key).or_insert(value);
    }
    // The evaluator recognises a captured request by its `uid`.
    fields.entry("uid").or_insert("".into());

    let object_field = if raw.at(&["object"]).is_null() {
        "oldObject"
    } else {
        "object"
    };
    Ok(LocatedRequest {
        raw,
        object_origin: Some(origin.at(&at.key(object_field))),
    })
}

/// For a request about a subresource, the group, version and kind of the parent resource.
fn parent_kind(request: &Value, environment: &Environment) -> Option<Value> {
    if request.text(&["subResource"]).is_empty() {
        return None;
    }
    let group = request.text(&["resource", "group"]);
    let version = request.text(&["resource", "version"]);
    let plural = request.text(&["resource", "resource"]);
    let live = environment.live.as_ref();
    let kind = match live.and_then(|live| live.kind_of(group, version, plural)) {
        Some(kind) => kind,
        None => kinds::by_plural(group, plural)?.kind.to_owned(),
    };
    Some(json!({"group": group, "version": version, "kind": kind}))
}
