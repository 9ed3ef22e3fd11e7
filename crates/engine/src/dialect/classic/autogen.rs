//! Copies of a rule for Pods that judge the Pod templates of controllers, so that a Deployment is
//! refused when it is applied and not each of its Pods afterwards.

use lintel_object::kinds::{KindSelector, POD_CONTROLLERS, built_in, pod_template_path};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Value, json};

use super::MAX_NAME;
use crate::dialect::cel;
use crate::model::Rule;

const ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";

/// The controllers that a policy asks for.
pub fn controllers(policy: &Value) -> Result<Vec<&str>, FieldError> {
    let keys = ["metadata", "annotations", ANNOTATION];
    let mut controllers = match policy.text(&keys) {
        "" => POD_CONTROLLERS.to_vec(),
        "none" => Vec::new(),
        listed => listed.split(',').map(str::trim).collect(),
    };
    controllers.sort_unstable();
    // A custom controller is fine. A word that is no kind would silently turn the copies off.
    match controllers
        .iter()
        .find(|kind| !kind.contains(char::is_uppercase) || **kind == "None")
    {
        Some(word) => Err(FieldError::unknown(
            &FieldPath::from_keys(&keys),
            "controller",
            word,
            &[&POD_CONTROLLERS[..], &["none"]].concat(),
        )),
        None => Ok(controllers),
    }
}

/// Each copy, with the position of the rule that it was made from.
pub fn autogen_rules(rules: &[Value], controllers: Vec<&str>) -> Vec<(usize, Value)> {
    let mut named = rules
        .iter()
        .flat_map(|rule| ["match", "exclude"].map(|block| filters(rule, block)))
        .flatten()
        .flat_map(kinds);
    if !rules.iter().all(allows_copies)
        || !named.any(|kind| kind == "Pod" || POD_CONTROLLERS.contains(&kind))
    {
        return Vec::new();
    }
    let (cron_jobs, others): (Vec<_>, Vec<_>) =
        controllers.into_iter().partition(|kind| *kind == "CronJob");
    let groups = [("autogen", others), ("autogen-cronjob", cron_jobs)];
    let for_pods = rules
        .iter()
        .enumerate()
        .filter(|(_, rule)| is_for_pods(rule));
    let copies = |(index, rule)| {
        groups
            .iter()
            .filter(|(_, kinds)| !kinds.is_empty())
            .map(move |(prefix, kinds)| (index, copy(rule, prefix, kinds)))
    };
    for_pods.flat_map(copies).collect()
}

/// Keeps a compiled copy from a custom kind that shares a controller's name, as that has no Pod
/// template there.
pub fn for_built_in_controllers(mut copy: Rule) -> Rule {
    for selector in copy
        .matches
        .filters
        .iter_mut()
        .flat_map(|filter| &mut filter.kinds)
    {
        if selector.group == "*"
            && POD_CONTROLLERS.contains(&selector.kind.as_str())
            && let Some(controller) = built_in().find(|known| known.kind == selector.kind)
        {
            selector.group = controller.group.into();
        }
    }
    copy
}

/// The `resources` of each filter of a `match` or `exclude`.
pub fn filters<'a>(rule: &'a Value, block: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    let block = rule.at(&[block]);
    block
        .list(&["any"])
        .iter()
        .chain(block.list(&["all"]))
        .chain([block])
        .map(|filter| filter.at(&["resources"]))
}

pub fn kinds(resources: &Value) -> impl Iterator<Item = &str> {
    resources.list(&["kinds"]).iter().filter_map(Value::as_str)
}

fn names_pod(resources: &Value) -> bool {
    kinds(resources)
        .filter_map(KindSelector::parse)
        .any(|selector| selector.kind == "Pod" && selector.subresource.is_empty())
}

/// One rule that cannot be carried over turns the copies off for its whole policy.
fn allows_copies(rule: &Value) -> bool {
    let mutate = rule.at(&["mutate"]);
    let has_json_patch = mutate
        .list(&["foreach"])
        .iter()
        .chain([mutate])
        .any(|it| !it.text(&["patchesJson6902"]).is_empty());
    let is_narrow = |resources: &Value| {
        !resources.text(&["name"]).is_empty()
            || !resources.list(&["names"]).is_empty()
            || ["selector", "annotations"]
                .iter()
                .any(|field| !resources.at(&[field]).is_null())
            || names_pod(resources) && kinds(resources).count() > 1
    };
    !has_json_patch
        && rule.at(&["generate"]).is_null()
        && !filters(rule, "match")
            .chain(filters(rule, "exclude"))
            .any(is_narrow)
}

fn is_for_pods(rule: &Value) -> bool {
    let excludes_other_kinds = filters(rule, "exclude").flat_map(kinds).next().is_some()
        && !filters(rule, "exclude").any(names_pod);
    filters(rule, "match").any(names_pod)
        && !excludes_other_kinds
        && !rule.text(&["name"]).starts_with("autogen-")
        && rule.list(&["mutate", "targets"]).is_empty()
}

fn copy(rule: &Value, prefix: &str, controllers: &[&str]) -> Value {
    let is_cron_job = controllers == ["CronJob"];
    let template =
        pod_template_path(if is_cron_job { "CronJob" } else { "Job" }).unwrap_or_default();
    let mut copy = rule.clone();
    let shift = if rule.at(&["validate", "cel"]).is_null() {
        shift_variables
    } else {
        cel::autogen::shift
    };
    shift(&mut copy, &template.join("."));

    let mut name = format!("{prefix}-{}", rule.text(&["name"]));
    name.truncate(name.floor_char_boundary(MAX_NAME));
    copy.map_mut(&[]).insert("name".into(), name.into());

    for block in ["/match", "/exclude"] {
        for (list, is_listed) in [("/any/*", true), ("/all/*", true), ("", false)] {
            visit(&mut copy, &format!("{block}{list}"), &mut |filter| {
                // Given a kind, an empty exclusion would exclude every CronJob. So would one for
                // another kind.
                let has_kinds = kinds(filter.at(&["resources"])).next().is_some();
                let may_take_kind = block == "/match" || !has_kinds && !is_empty(filter);
                if names_pod(filter.at(&["resources"])) || is_cron_job && is_listed && may_take_kind
                {
                    filter
                        .map_mut(&["resources"])
                        .insert("kinds".into(), json!(controllers));
                }
            });
        }
    }
    let mut nest = |shape: &mut Value| {
        *shape = template
            .iter()
            .rev()
            .fold(shape.take(), |inner, key| json!({*key: inner}))
    };
    for shapes in [
        "/validate/pattern",
        "/validate/anyPattern/*",
        "/validate/assert/object",
        "/validate/assert/oldObject",
    ] {
        visit(&mut copy, shapes, &mut nest);
    }
    visit(&mut copy, "/mutate", &mut |mutate| {
        nest_patches(mutate, &mut nest)
    });
    copy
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

fn nest_patches(mutate: &mut Value, nest: &mut dyn FnMut(&mut Value)) {
    visit(mutate, "/patchStrategicMerge", nest);
    visit(mutate, "/foreach/*", &mut |inner| nest_patches(inner, nest));
}

/// Calls `change` on what `pointer` names, if that is set. A final `/*` stands for every item.
fn visit(root: &mut Value, pointer: &str, change: &mut dyn FnMut(&mut Value)) {
    match pointer.strip_suffix("/*") {
        Some(list) => root
            .pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(change),
        None => root
            .pointer_mut(pointer)
            .filter(|value| !value.is_null())
            .into_iter()
            .for_each(change),
    }
}

fn shift_variables(value: &mut Value, template: &str) {
    let shifted = |text: &str| {
        let places = ["request.object", "request.oldObject"]
            .into_iter()
            .flat_map(|object| ["spec", "metadata"].map(|part| (object, part)));
        places.fold(text.to_owned(), |text, (object, part)| {
            text.replace(
                &format!("{object}.{part}"),
                &format!("{object}.{template}.{part}"),
            )
        })
    };
    match value {
        Value::String(text) => *text = shifted(text),
        Value::Array(items) => {
            for item in items.iter_mut() {
                shift_variables(item, template);
            }
        }
        Value::Object(map) => {
            for value in map.values_mut() {
                shift_variables(value, template);
            }
            *map = std::mem::take(map)
                .into_iter()
                .map(|(key, value)| (shifted(&key), value))
                .collect();
        }
        _ => {}
    }
}
