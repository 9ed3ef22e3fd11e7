//! Denials and warnings in Kyverno's words, for when lintel replaces Kyverno and scripts look for
//! those words.

use std::collections::BTreeSet;

use lintel_engine::dialect;
use lintel_engine::dialect::{EXCEPTION_KIND, cel};
use lintel_engine::model::PolicyKind;
use lintel_object::{FieldError, FieldPath, Fields, Step};
use serde_json::Value;

use crate::admission::review::Reply;

/// Checking one exclusion costs a compilation of the whole document.
const MAX_EXCLUSIONS: usize = 20;
/// The number of steps in the path of a rule's body, such as `spec.rules[0].validate`.
const RULE_BODY_DEPTH: usize = 4;

/// Builds the reply for a document that was checked with this outcome.
pub fn reply(document: &Value, error: Option<FieldError>, mut warnings: Vec<String>) -> Reply {
    let denial = if document.api_version().starts_with(cel::GROUP) {
        let denial = error.map(|error| error.to_string());
        // Kyverno repeats the denial of a CEL policy as a warning.
        if document.kind() != EXCEPTION_KIND {
            warnings.extend(denial.clone());
        }
        denial
    } else {
        warnings.extend(deprecation_warnings(document.at(&["spec"])));
        if error.is_none() {
            warnings.extend(deprecated_kind_warning(document));
        }
        error.map(|error| classic_denial(&error, document))
    };
    Reply {
        denial,
        warnings,
        patch: None,
    }
}

fn deprecated_kind_warning(document: &Value) -> Option<String> {
    let kind = document.kind();
    let successors = match PolicyKind::from_name(kind) {
        Some(PolicyKind::Classic(_)) => "ValidatingPolicy, MutatingPolicy and GeneratingPolicy",
        Some(PolicyKind::Cleanup(_)) => "DeletingPolicy",
        None if kind == EXCEPTION_KIND => EXCEPTION_KIND,
        _ => return None,
    };
    Some(format!(
        "{kind} (kyverno.io) is deprecated by Kyverno in favour of {successors} ({}); lintel still runs it",
        cel::GROUP
    ))
}

fn classic_denial(error: &FieldError, document: &Value) -> String {
    if let Some(message) = pod_security_denial(error, document) {
        return message;
    }
    let steps = error.path.steps();
    let hint = match steps.last() {
        Some(Step::Key(key)) if key == "operator" => " (entered value of `operator` is invalid)",
        _ => "",
    };

    // For an error in a rule's body, Kyverno prints the path to the body and the path within it,
    // each followed by a dot.
    if let Some((to_body, within_body)) = steps.split_at_checked(RULE_BODY_DEPTH)
        && let Some(Step::Key(body)) = to_body.last()
        && matches!(body.as_str(), "validate" | "mutate" | "generate")
    {
        let message = FieldError {
            path: FieldPath::ROOT,
            ..error.clone()
        };
        return format!(
            "path: {}.{}.: {message}{hint}",
            to_path(to_body),
            to_path(within_body)
        );
    }
    format!("path: {error}{hint}")
}

fn to_path(steps: &[Step]) -> FieldPath {
    steps.iter().cloned().collect()
}

/// For an error in a Pod Security exclusion, lists the errors of all the exclusions, as Kyverno
/// does. Returns `None` for any other error.
fn pod_security_denial(error: &FieldError, document: &Value) -> Option<String> {
    let list_path = exclusion_list_path(&error.path)?;
    let exclusions = document.pointer(&list_path.pointer())?.list(&[]);

    let mut messages = Vec::new();
    for (index, exclusion) in exclusions.iter().enumerate().take(MAX_EXCLUSIONS) {
        messages.extend(exclusion_error(document, &list_path, index, exclusion));
    }
    match messages.as_slice() {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(format!("[{}]", several.join(", "))),
    }
}

/// Returns the start of `path`, up to the first list below `podSecurity`.
fn exclusion_list_path(path: &FieldPath) -> Option<FieldPath> {
    let mut is_in_pod_security = false;
    for (depth, step) in path.steps().iter().enumerate() {
        match step {
            Step::Key(key) => is_in_pod_security |= key == "podSecurity",
            _ if is_in_pod_security => return Some(to_path(path.steps().get(..depth)?)),
            _ => {}
        }
    }
    None
}

/// Returns Kyverno's message for one exclusion. The compiler stops at the first error, so the
/// document is compiled with only this exclusion in the list.
fn exclusion_error(
    document: &Value,
    list_path: &FieldPath,
    index: usize,
    exclusion: &Value,
) -> Option<String> {
    let mut isolated = document.clone();
    *isolated.pointer_mut(&list_path.pointer())? = Value::from([exclusion.clone()]);
    let error = dialect::compile(&isolated).err()?;
    // The first step after the list is the index, and the second is a field of the exclusion.
    let field = error.path.steps().strip_prefix(list_path.steps())?.get(1);

    let at = list_path
        .index(index)
        .to_string()
        .replace(".validate.", ".");
    let control = exclusion.at(&["controlName"]);
    let images_must = |requirement| {
        format!(
            "{at}.controlName: Invalid value: {control}: exclude.images must {requirement} level \
             control"
        )
    };
    match field {
        None => Some(images_must("be specified for the container")),
        Some(Step::Key(field)) if field == "images" => {
            Some(images_must("not be specified for the pod"))
        }
        Some(Step::Key(field)) if exclusion.get(field).is_none() => {
            Some(format!("{at}.{field}: Forbidden: {field} is required"))
        }
        _ => None,
    }
}

/// Returns a warning for each deprecated condition operator anywhere in `node`.
fn deprecation_warnings(node: &Value) -> BTreeSet<String> {
    let mut warnings = BTreeSet::new();
    let field_values = node.entries(&[]).map(|(_, value)| value);
    for child in field_values.chain(node.list(&[])) {
        warnings.extend(deprecation_warnings(child));
    }

    // A label selector has the same operators, but `values` instead of `value`.
    let operator = node.text(&["operator"]);
    if matches!(operator, "In" | "NotIn") && node.get("value").is_some() {
        warnings.insert(format!(
            "Operator {operator} has been deprecated and will be removed soon. Use these instead: \
             [All{operator} Any{operator}]"
        ));
    }
    warnings
}
