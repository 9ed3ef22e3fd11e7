//! Failures and errors as SARIF 2.1.0, which code review tools show next to the lines concerned.

use std::collections::BTreeMap;

use lintel_engine::eval::Status;
use lintel_manifest::{Location, PolicySources, SourceNode};
use lintel_object::{FieldPath, Fields};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::rows::{ResultRow, resource_path};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// The characters to percent-encode in a file's URI.
const URI_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_');

/// Builds a SARIF log with one result for each difference, or for each failure that has none.
pub fn build(rows: &[ResultRow], sources: &PolicySources) -> Value {
    let mut descriptors = BTreeMap::new();
    let mut results = Vec::new();
    for row in rows.iter().filter(|row| row.finding.is_failure_or_error()) {
        let policy = row.finding.policy;
        let id = format!("{}/{}", policy.id, row.finding.rule.name);
        descriptors
            .entry(id.clone())
            .or_insert_with(|| rule_descriptor(&id, &sources.policy(policy)));

        let rule = sources.rule(policy, row.finding.rule);
        let differences = row.finding.differences();
        if differences.is_empty() {
            let text = row.message();
            results.push(build_result(row, &id, &text, &FieldPath::ROOT, &rule));
            continue;
        }
        let summary = shared_message(row, &rule);
        for (difference, reason) in differences {
            let text = format!("{}\n{reason}", summary.trim());
            let cause = rule.cause_in(row.finding, difference);
            results.push(build_result(row, &id, &text, &difference.path, &cause));
        }
    }

    let descriptors: Vec<_> = descriptors.into_values().collect();
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {
                "driver": {
                    "name": "lintel",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": descriptors,
                },
            },
            "results": results,
        }],
    })
}

/// The text to put before each difference. The finding's message names only the first difference,
/// so the rule's own `validate.message` is better, unless it has variables.
fn shared_message(row: &ResultRow, rule: &SourceNode) -> String {
    let authored = rule.value.text(&["validate", "message"]);
    if authored.is_empty() || authored.contains("{{") {
        row.message()
    } else {
        authored.to_owned()
    }
}

fn rule_descriptor(rule_id: &str, policy: &SourceNode) -> Value {
    let annotation = |key: &str| {
        let text = policy.value.text(&["metadata", "annotations", key]).trim();
        (!text.is_empty()).then_some(text)
    };
    let title = annotation("policies.kyverno.io/title").unwrap_or(rule_id);
    let description = annotation("policies.kyverno.io/description").unwrap_or(title);
    let category = annotation("policies.kyverno.io/category");
    json!({
        "id": rule_id,
        "shortDescription": message(title),
        "fullDescription": message(description),
        "properties": {"tags": category.as_slice()},
    })
}

/// `path` is the offending field of the object, and `cause` is the part of the policy that it
/// violates.
fn build_result(
    row: &ResultRow,
    rule_id: &str,
    text: &str,
    path: &FieldPath,
    cause: &SourceNode,
) -> Value {
    let resource = resource_path(row.object());
    let mut in_object = row
        .location(path)
        .map_or_else(|| json!({}), physical_location);
    let logical = json!([{"fullyQualifiedName": resource, "kind": "resource"}]);
    in_object
        .map_mut(&[])
        .insert("logicalLocations".into(), logical);

    let mut related = Vec::new();
    if let Some(location) = cause.location() {
        let mut in_policy = physical_location(&location);
        let label = message("The policy asks for it here.");
        in_policy.map_mut(&[]).insert("message".into(), label);
        related.push(in_policy);
    }

    json!({
        "ruleId": rule_id,
        "level": if row.status == Status::Warn { "warning" } else { "error" },
        "message": message(&format!("{resource}: {text}")),
        "locations": [in_object],
        "relatedLocations": related,
    })
}

fn physical_location(location: &Location) -> Value {
    let scheme = if location.file.starts_with('/') {
        "file://"
    } else {
        ""
    };
    let path = utf8_percent_encode(location.file.trim_start_matches("./"), URI_ESCAPES);
    json!({
        "physicalLocation": {
            "artifactLocation": {"uri": format!("{scheme}{path}")},
            "region": {"startLine": location.line},
        },
    })
}

/// Builds a SARIF message. Even in plain text, SARIF reads braces as placeholders and `[a](b)` as a
/// link, so both are escaped.
fn message(text: &str) -> Value {
    let escaped = text
        .replace('{', "{{")
        .replace('}', "}}")
        .replace("](", "] (");
    json!({"text": escaped})
}
