//! Autogen: a rule for Pods is copied for the Pod templates of controllers. A bad Deployment is
//! then denied when it is applied, instead of each of its Pods later.
//!
//! As in Kyverno, the copies are made by rewriting the rule's JSON.

use lintel_object::kinds::{KindSelector, POD_CONTROLLERS, built_in, pod_template_path};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Map, Value, json};

use super::MAX_NAME_BYTES;
use crate::dialect::cel;
use crate::model::Rule;

const ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";

/// The kinds of controllers for which a policy wants autogen rules, sorted.
pub fn controllers(policy: &Value) -> Result<Vec<&str>, FieldError> {
    let keys = ["metadata", "annotations", ANNOTATION];
    let mut controllers = match policy.text(&keys) {
        "" => POD_CONTROLLERS.to_vec(),
        "none" => Vec::new(),
        listed => listed.split(',').map(str::trim).collect(),
    };
    controllers.sort_unstable();

    // A custom controller is fine, but a word such as `all` would silently turn autogen off.
    for &kind in &controllers {
        if !kind.contains(char::is_uppercase) || kind == "None" {
            let known = [&POD_CONTROLLERS[..], &["none"]].concat();
            let at = FieldPath::from_keys(&keys);
            return Err(FieldError::unknown(&at, "controller", kind, &known));
        }
    }
    Ok(controllers)
}

/// The autogen rules for a policy's `rules`, each with the index of its original.
pub fn autogen_rules(rules: &[Value], controllers: Vec<&str>) -> Vec<(usize, Value)> {
    let mut named_kinds = rules.iter().flat_map(all_filters).flat_map(kinds);
    let names_workload = named_kinds.any(|kind| kind == "Pod" || POD_CONTROLLERS.contains(&kind));
    if !names_workload || !rules.iter().all(allows_autogen) {
        return Vec::new();
    }

    // A CronJob has its Pod template at a deeper path, so it gets a rule of its own.
    let (cron_jobs, others): (Vec<_>, Vec<_>) =
        controllers.into_iter().partition(|kind| *kind == "CronJob");
    let mut copies = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        if !is_for_pods(rule) {
            continue;
        }
        for (prefix, controllers) in [("autogen", &others), ("autogen-cronjob", &cron_jobs)] {
            if !controllers.is_empty() {
                copies.push((index, copy_rule(rule, prefix, controllers)));
            }
        }
    }
    copies
}

/// Restricts a compiled autogen rule to the API groups of the built-in controllers. A custom kind
/// that is also named Job, for example, has no Pod template at the same path.
pub(super) fn for_built_in_controllers(mut rule: Rule) -> Rule {
    for filter in &mut rule.matches.filters {
        for selector in &mut filter.kinds {
            if selector.group == "*"
                && let Some(group) = controller_group(&selector.kind)
            {
                selector.group = group.into();
            }
        }
    }
    rule
}

/// Returns an autogen rule as a policy's status shows it, with the group and version of each
/// built-in controller.
pub fn with_full_kinds(mut rule: Value) -> Value {
    for block in ["/match", "/exclude"] {
        for list in ["/any/*", "/all/*", ""] {
            for filter in select_mut(&mut rule, &format!("{block}{list}")) {
                for kind in select_mut(filter, "/resources/kinds/*") {
                    if let Some(group) = controller_group(kind.text(&[])) {
                        let full_kind = format!("{group}/v1/{}", kind.text(&[]));
                        *kind = full_kind.trim_start_matches('/').into();
                    }
                }
            }
        }
    }
    rule
}

/// Returns the API group of a built-in Pod controller.
fn controller_group(kind: &str) -> Option<&'static str> {
    let controller = built_in().find(|known| known.kind == kind)?;
    POD_CONTROLLERS.contains(&kind).then_some(controller.group)
}

/// The `resources` of each filter in a raw rule's `block`, which is `match` or `exclude`.
pub fn filters<'a>(rule: &'a Value, block: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    let block = rule.at(&[block]);
    block
        .list(&["any"])
        .iter()
        .chain(block.list(&["all"]))
        .chain([block])
        .map(|filter| filter.at(&["resources"]))
}

fn all_filters(rule: &Value) -> impl Iterator<Item = &Value> {
    filters(rule, "match").chain(filters(rule, "exclude"))
}

/// The `kinds` in the `resources` of a filter.
pub fn kinds(resources: &Value) -> impl Iterator<Item = &str> {
    resources.list(&["kinds"]).iter().filter_map(Value::as_str)
}

fn names_pod(resources: &Value) -> bool {
    kinds(resources)
        .filter_map(KindSelector::parse)
        .any(|selector| selector.kind == "Pod" && selector.subresource.is_empty())
}

/// If one rule does not allow autogen, its whole policy gets none.
fn allows_autogen(rule: &Value) -> bool {
    let mutate = rule.at(&["mutate"]);
    let mut patches = mutate.list(&["foreach"]).iter().chain([mutate]);
    let has_json_patch = patches.any(|patch| !patch.text(&["patchesJson6902"]).is_empty());
    !has_json_patch && rule.at(&["generate"]).is_null() && !all_filters(rule).any(prevents_autogen)
}

/// A Pod's name, labels and annotations say nothing about its controller's.
fn prevents_autogen(resources: &Value) -> bool {
    let mixes_pod_with_other_kinds = names_pod(resources) && kinds(resources).count() > 1;
    mixes_pod_with_other_kinds
        || !resources.text(&["name"]).is_empty()
        || !resources.list(&["names"]).is_empty()
        || !resources.at(&["selector"]).is_null()
        || !resources.at(&["annotations"]).is_null()
}

fn is_for_pods(rule: &Value) -> bool {
    let excludes_only_other_kinds = filters(rule, "exclude").flat_map(kinds).next().is_some()
        && !filters(rule, "exclude").any(names_pod);
    filters(rule, "match").any(names_pod)
        && !excludes_only_other_kinds
        && !rule.text(&["name"]).starts_with("autogen-")
        && rule.list(&["mutate", "targets"]).is_empty()
}

fn copy_rule(rule: &Value, prefix: &str, controllers: &[&str]) -> Value {
    let example_kind = if controllers == ["CronJob"] {
        "CronJob"
    } else {
        "Job"
    };
    let template_path = pod_template_path(example_kind).unwrap_or_default();

    let mut copy = rule.clone();
    if rule.at(&["validate", "cel"]).is_null() {
        shift_variables(&mut copy, &template_path.join("."));
    } else {
        cel::autogen::shift(&mut copy, &template_path.join("."));
    }

    let mut name = format!("{prefix}-{}", rule.text(&["name"]));
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    copy.map_mut(&[]).insert("name".into(), name.into());

    replace_kinds(&mut copy, controllers);
    for pointer in [
        "/validate/pattern",
        "/validate/anyPattern/*",
        "/validate/assert/object",
        "/validate/assert/oldObject",
    ] {
        for pattern in select_mut(&mut copy, pointer) {
            nest(pattern, template_path);
        }
    }
    for mutate in select_mut(&mut copy, "/mutate") {
        nest_patches(mutate, template_path);
    }
    copy
}

/// Makes the filters of a rule match `controllers` instead of Pods.
fn replace_kinds(rule: &mut Value, controllers: &[&str]) {
    let is_cron_job = controllers == ["CronJob"];
    for block in ["/match", "/exclude"] {
        for list in ["/any/*", "/all/*", ""] {
            for filter in select_mut(rule, &format!("{block}{list}")) {
                // For CronJobs, Kyverno also sets the kind of listed filters that do not name Pods.
                // An exclusion that is empty or is for another kind must not get it, because it
                // would then exclude every CronJob.
                let has_kinds = kinds(filter.at(&["resources"])).next().is_some();
                let can_take_kind = block == "/match" || (!has_kinds && !is_empty(filter));
                let is_listed = !list.is_empty();
                if names_pod(filter.at(&["resources"]))
                    || (is_cron_job && is_listed && can_take_kind)
                {
                    let resources = filter.map_mut(&["resources"]);
                    resources.insert("kinds".into(), json!(controllers));
                }
            }
        }
    }
}

fn is_empty(filter: &Value) -> bool {
    match filter {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_empty),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Wraps `value` in one map for each key of `path`.
fn nest(value: &mut Value, path: &[&str]) {
    for &key in path.iter().rev() {
        *value = json!({key: value.take()});
    }
}

fn nest_patches(mutate: &mut Value, path: &[&str]) {
    for patch in select_mut(mutate, "/patchStrategicMerge") {
        nest(patch, path);
    }
    for entry in select_mut(mutate, "/foreach/*") {
        nest_patches(entry, path);
    }
}

/// The value at a JSON pointer, if it is set. A final `/*` selects every item of a list.
fn select_mut<'a>(root: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    if let Some(list_pointer) = pointer.strip_suffix("/*") {
        return match root.pointer_mut(list_pointer) {
            Some(Value::Array(items)) => items,
            _ => &mut [],
        };
    }
    match root.pointer_mut(pointer) {
        Some(value) if !value.is_null() => std::slice::from_mut(value),
        _ => &mut [],
    }
}

/// Rewrites every string and key in `value` to read from the Pod template at the dotted path
/// `template`.
fn shift_variables(value: &mut Value, template: &str) {
    match value {
        Value::String(text) => *text = shift_text(text, template),
        Value::Array(items) => {
            for item in items {
                shift_variables(item, template);
            }
        }
        Value::Object(map) => {
            let mut shifted = Map::new();
            for (key, mut value) in std::mem::take(map) {
                shift_variables(&mut value, template);
                shifted.insert(shift_text(&key, template), value);
            }
            *map = shifted;
        }
        _ => {}
    }
}

fn shift_text(text: &str, template: &str) -> String {
    let mut text = text.to_owned();
    for object in ["request.object", "request.oldObject"] {
        for field in ["spec", "metadata"] {
            let moved = format!("{object}.{template}.{field}");
            text = text.replace(&format!("{object}.{field}"), &moved);
        }
    }
    text
}
