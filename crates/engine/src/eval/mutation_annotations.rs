//! The annotation in which a policy notes what its rules did to an object.

use std::collections::BTreeMap;

use lintel_compare::{diff, to_patch};
use lintel_expr::EvalContext;
use lintel_object::{Fields, short_hash};
use serde_json::Value;

use crate::model::{Dialect, Policy, Rule};

const MAX_NAME: usize = 63;
/// For each rule. All the annotations of an object share 256 KiB.
const MAX_CHANGES: usize = 10;
const MAX_CHANGE: usize = 200;

/// The same in every release. Each namespace and dialect has a prefix of its own, as their policies
/// may share a name.
pub fn key(policy: &Policy) -> String {
    let domain = match policy.dialect {
        Dialect::Classic => "mutations.lintel.dev",
        Dialect::Ocm => "repairs.lintel.dev",
        Dialect::Cel | Dialect::Native => "cel-mutations.lintel.dev",
    };
    let prefix = policy
        .key
        .split_once('/')
        .map_or(domain.into(), |it| format!("{}.{domain}", it.0));
    let name = &policy.name;
    match name.len() {
        ..=MAX_NAME => format!("{prefix}/{name}"),
        _ => format!("{prefix}/{name:.50}-{:.12}", short_hash(name)),
    }
}

/// Adds to `after` how it differs from `before`, as paths only: a value may be a secret.
pub fn note(policy: &Policy, rule: &Rule, cx: &EvalContext, before: &Value, after: &mut Value) {
    if !(policy.report.records_mutations || cx.config.records_mutations) {
        return;
    }
    let key = key(policy);
    let patch = to_patch(&diff(before, after));
    let mut record: BTreeMap<String, Vec<String>> =
        serde_json::from_str(before.text(&["metadata", "annotations", key.as_str()]))
            .unwrap_or_default();
    record.retain(|name, _| policy.rule(name).is_some());
    let describe = |step: &Value| {
        format!(
            "{} {:.MAX_CHANGE$}",
            step.text(&["op"]),
            step.text(&["path"])
        )
    };
    let mut changes: Vec<_> = patch.list(&[]).iter().map(describe).collect();
    let more = changes.len().saturating_sub(MAX_CHANGES);
    changes.splice(
        changes.len() - more..,
        (more > 0).then(|| format!("and {more} more")),
    );
    record.insert(rule.name.clone(), changes);
    after
        .map_mut(&["metadata", "annotations"])
        .insert(key, serde_json::json!(record).to_string().into());
}
