//! The annotation in which a policy records how its rules changed an object.
//!
//! Its value is a JSON map from rule names to changes, such as `{"add-team":["add /spec/x"]}`.

use std::collections::BTreeMap;

use json_patch::PatchOperation;
use lintel_compare::{diff, to_json_patch};
use lintel_expr::EvalContext;
use lintel_object::{Fields, short_hash};
use serde_json::{Value, json};

use super::scope::RuleRun;
use crate::model::Policy;

/// Kubernetes' limit for the part of an annotation key after the slash.
const MAX_NAME_BYTES: usize = 63;
/// All annotations of an object share 256 KiB, so the record of each rule is kept small.
const MAX_CHANGES_PER_RULE: usize = 10;
const MAX_PATH_CHARS: usize = 200;

/// The key of the policy's annotation. It is stored on users' objects, so it must never change.
///
/// Policies in different namespaces or dialects may share a name, so both are part of the prefix.
pub fn key(policy: &Policy) -> String {
    let domain = policy.semantics().mutation_annotation_domain;
    let prefix = match policy.id.namespace() {
        Some(namespace) => format!("{namespace}.{domain}"),
        None => domain.to_owned(),
    };
    let name = policy.id.name();
    if name.len() <= MAX_NAME_BYTES {
        format!("{prefix}/{name}")
    } else {
        format!("{prefix}/{name:.50}-{:.12}", short_hash(name))
    }
}

/// Whether the policy or the operator asks for the annotation.
pub(super) fn is_recorded(policy: &Policy, cx: &EvalContext) -> bool {
    policy.report.records_mutations || cx.config.records_mutations
}

/// Records in `after` how it differs from `before`, if [that is asked for](is_recorded).
pub(super) fn record(run: &RuleRun, before: &Value, after: &mut Value) {
    let policy = run.policy;
    if !is_recorded(policy, run.runtime.cx) {
        return;
    }

    let key = key(policy);
    let stored = before.text(&["metadata", "annotations", key.as_str()]);
    let mut changes_by_rule: BTreeMap<String, Vec<String>> =
        serde_json::from_str(stored).unwrap_or_default();
    changes_by_rule.retain(|name, _| policy.rule(name).is_some());
    changes_by_rule.insert(run.rule.name.clone(), describe_changes(before, after));

    let annotations = after.map_mut(&["metadata", "annotations"]);
    annotations.insert(key, json!(changes_by_rule).to_string().into());
}

/// Lists operations and paths only, because a value may be secret.
fn describe_changes(before: &Value, after: &Value) -> Vec<String> {
    let operations = to_json_patch(&diff(before, after)).0;
    let mut changes: Vec<_> = operations
        .iter()
        .take(MAX_CHANGES_PER_RULE)
        .map(describe_operation)
        .collect();
    let more = operations.len() - changes.len();
    if more > 0 {
        changes.push(format!("and {more} more"));
    }
    changes
}

fn describe_operation(operation: &PatchOperation) -> String {
    let name = match operation {
        PatchOperation::Add(_) => "add",
        PatchOperation::Remove(_) => "remove",
        PatchOperation::Replace(_) => "replace",
        PatchOperation::Move(_) => "move",
        PatchOperation::Copy(_) => "copy",
        PatchOperation::Test(_) => "test",
    };
    format!("{name} {:.MAX_PATH_CHARS$}", operation.path().as_str())
}
