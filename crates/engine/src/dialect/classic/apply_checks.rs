//! Rules that lintel can run, but that Kyverno refuses when a policy is applied.

use lintel_object::{FieldError, FieldPath, Fields, yaml};
use serde_json::Value;

use crate::dialect::{each, refuse_if};

/// Returns the first reason for which Kyverno would refuse the rules of a policy document.
pub fn first_error(document: &Value) -> Option<FieldError> {
    let keys = ["spec", "rules"];
    each(
        document.list(&keys),
        &FieldPath::from_keys(&keys),
        check_rule,
    )
    .err()
}

fn check_rule(rule: &Value, at: &FieldPath) -> Result<(), FieldError> {
    refuse_if(
        !rule.list(&["context"]).is_empty() && !rule.at(&["validate", "cel"]).is_null(),
        &at.key("context"),
        "`validate.cel` cannot read `context`; use `validate.cel.variables`",
    )?;

    let mutate = rule.at(&["mutate"]);
    let at = at.key("mutate");
    // Kyverno checks only a patch that is valid YAML before its variables are substituted.
    let patch = yaml::parse(mutate.text(&["patchesJson6902"])).unwrap_or_default();
    let has_variable_path = |operation: &Value| operation.text(&["path"]).contains("{{");
    refuse_if(
        patch.list(&[]).iter().any(has_variable_path),
        &at.key("patchesJson6902"),
        "a `path` may have a variable only inside `foreach`",
    )?;
    each(
        mutate.list(&["foreach"]),
        &at.key("foreach"),
        check_mutate_loop,
    )?;
    Ok(())
}

fn check_mutate_loop(entry: &Value, at: &FieldPath) -> Result<(), FieldError> {
    let inner_loops = entry.list(&["foreach"]);
    let has_guard = !entry.list(&["context"]).is_empty() || !entry.at(&["preconditions"]).is_null();
    refuse_if(
        has_guard && !inner_loops.is_empty(),
        at,
        "a nested `foreach` cannot be beside `context` or `preconditions`; move them into it",
    )?;
    each(inner_loops, &at.key("foreach"), check_mutate_loop)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_names_its_field() {
        let cases = r#"
            - rule: {context: [{name: a}], validate: {cel: {}}}
              at: spec.rules[0].context
            - rule: {mutate: {patchesJson6902: "- {op: remove, path: '/a/{{ b }}'}"}}
              at: spec.rules[0].mutate.patchesJson6902
            - rule: {mutate: {foreach: [{preconditions: {}, foreach: [{}]}]}}
              at: spec.rules[0].mutate.foreach[0]

            - rule: {mutate: {patchesJson6902: "- {op: add, path: /a, value: '{{ b }}'}"}}
            - rule: {mutate: {foreach: [{patchesJson6902: "- {op: remove, path: '/{{ b }}'}"}]}}
            - rule: {mutate: {foreach: [{foreach: [{preconditions: {}}]}]}}
        "#;
        for case in yaml::parse(cases).unwrap().list(&[]) {
            let error = first_error(&json!({"spec": {"rules": [case["rule"]]}}));
            let at = error.map(|error| error.path.to_string());
            assert_eq!(at.as_deref(), case["at"].as_str(), "{case}");
        }
    }
}
