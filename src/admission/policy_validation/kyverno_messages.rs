//! Refusals and warnings in the words that scripts written for Kyverno look for.

use std::collections::BTreeSet;

use lintel_engine::dialect;
use lintel_object::{FieldError, FieldPath, Fields, Step};
use serde_json::Value;

pub fn refusal(fault: &FieldError, document: &Value) -> String {
    if let Some(text) = exclusion_faults(fault, document) {
        return text;
    }
    let is_operator =
        matches!(fault.path.steps().last(), Some(Step::Key(key)) if key == "operator");
    let hint = if is_operator {
        " (entered value of `operator` is invalid)"
    } else {
        ""
    };
    // A fault in a rule's body is set apart from the way there.
    match fault.path.steps().split_at_checked(4) {
        Some((rule @ [.., Step::Key(body)], rest))
            if ["validate", "mutate", "generate"].contains(&body.as_str()) =>
        {
            let [rule, rest] =
                [rule, rest].map(|steps| FieldPath::from_iter(steps.iter().cloned()));
            format!(
                "path: {rule}.{rest}.: {}{hint}",
                FieldError {
                    path: FieldPath::ROOT,
                    ..fault.clone()
                }
            )
        }
        _ => format!("path: {fault}{hint}"),
    }
}

/// Kyverno lists the faults of all Pod Security exclusions at once, so each is compiled by itself.
fn exclusion_faults(fault: &FieldError, document: &Value) -> Option<String> {
    let steps = fault.path.steps();
    let start = steps
        .iter()
        .position(|step| matches!(step, Step::Key(key) if key == "podSecurity"))?;
    let length = start
        + steps
            .iter()
            .skip(start)
            .position(|step| !matches!(step, Step::Key(_)))?;
    let list = FieldPath::from_iter(steps.iter().take(length).cloned());
    let worded = |(index, exclusion): (usize, &Value)| {
        let mut alone = document.clone();
        *alone.pointer_mut(&list.pointer())? = Value::from([exclusion.clone()]);
        let fault = dialect::compile(&alone)
            .err()
            .filter(|it| it.path.steps().starts_with(list.steps()))?;
        let at = list.index(index).to_string().replace(".validate.", ".");
        let control = exclusion.at(&["controlName"]);
        let images = |what| {
            format!(
                "{at}.controlName: Invalid value: {control}: exclude.images must {what} level control"
            )
        };
        match fault.path.steps().get(length + 1) {
            None => Some(images("be specified for the container")),
            Some(Step::Key(field)) if field == "images" => {
                Some(images("not be specified for the pod"))
            }
            Some(Step::Key(field)) if exclusion.get(field).is_none() => {
                Some(format!("{at}.{field}: Forbidden: {field} is required"))
            }
            _ => None,
        }
    };
    let exclusions = document
        .pointer(&list.pointer())?
        .list(&[])
        .iter()
        .take(MAX_EXCLUSIONS);
    match &*exclusions
        .enumerate()
        .filter_map(worded)
        .collect::<Vec<_>>()
    {
        [] => None,
        [only] => Some(only.clone()),
        several => Some(format!("[{}]", several.join(", "))),
    }
}

/// Each costs a compilation of the whole document.
const MAX_EXCLUSIONS: usize = 20;

pub fn deprecations(node: &Value) -> BTreeSet<String> {
    let mut found: BTreeSet<_> = node
        .entries(&[])
        .map(|(_, it)| it)
        .chain(node.list(&[]))
        .flat_map(deprecations)
        .collect();
    // A label selector has the same operators, but `values`.
    if let (operator @ ("In" | "NotIn"), Some(_)) = (node.text(&["operator"]), node.get("value")) {
        found.insert(format!("Operator {operator} has been deprecated and will be removed soon. Use these instead: [All{operator} Any{operator}]"));
    }
    found
}
