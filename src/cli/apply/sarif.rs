//! The faults as SARIF 2.1.0, which code review tools show on the lines that they are about.

use std::collections::BTreeMap;

use lintel_engine::eval::Status;
use lintel_manifest::{Location, PolicySources, SourceNode};
use lintel_object::{FieldPath, Fields};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Row;
use super::text::resource_path;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub fn of(rows: &[Row], written: &PolicySources) -> Value {
    let mut rules = BTreeMap::new();
    let mut results = Vec::new();
    for row in rows.iter().filter(|row| row.finding.is_failure_or_error()) {
        let policy = row.finding.policy;
        let rule = row.finding.rule;
        let id = format!("{}/{}", policy.key, rule.name);
        let part = written.rule(policy, rule);
        rules
            .entry(id.clone())
            .or_insert_with(|| descriptor(&id, &written.policy(policy)));
        let differences = row.finding.differences();
        if differences.is_empty() {
            results.push(result(row, &id, &row.message(), &FieldPath::ROOT, &part));
        }
        // The check's own message names only the first difference, so the author's words go with
        // each.
        let words = Some(part.value.text(&["validate", "message"]))
            .filter(|it| !it.is_empty() && !it.contains("{{"));
        let words = words.map_or_else(|| row.message(), str::to_owned);
        for (difference, reason) in differences {
            let text = format!("{}\n{reason}", words.trim());
            results.push(result(
                row,
                &id,
                &text,
                &difference.path,
                &part.cause_of(difference),
            ));
        }
    }
    let driver = json!({"name": "lintel", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules.values())});
    json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]})
}

fn descriptor(id: &str, policy: &SourceNode) -> Value {
    let annotation = |name: &str| {
        let text = policy
            .value
            .text(&[
                "metadata",
                "annotations",
                &format!("policies.kyverno.io/{name}"),
            ])
            .trim();
        Some(text).filter(|text| !text.is_empty())
    };
    let title = annotation("title").unwrap_or(id);
    json!({
        "id": id,
        "shortDescription": message(title),
        "fullDescription": message(annotation("description").unwrap_or(title)),
        "properties": {"tags": Vec::from_iter(annotation("category"))},
    })
}

fn result(row: &Row, id: &str, text: &str, path: &FieldPath, cause: &SourceNode) -> Value {
    let object = resource_path(&row.judgement.object);
    let mut place = row.places.get(path).map_or_else(|| json!({}), location);
    let logical = json!([{"fullyQualifiedName": object, "kind": "resource"}]);
    place
        .map_mut(&[])
        .insert("logicalLocations".into(), logical);
    let mut asked_at: Vec<_> = cause.place().as_ref().map(location).into_iter().collect();
    for place in &mut asked_at {
        place
            .map_mut(&[])
            .insert("message".into(), message("The policy asks for it here."));
    }
    json!({
        "ruleId": id,
        "level": if row.status == Status::Warn { "warning" } else { "error" },
        "message": message(&format!("{object}: {text}")),
        "locations": [place],
        "relatedLocations": asked_at,
    })
}

fn location(place: &Location) -> Value {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'-')
        .remove(b'.')
        .remove(b'_');
    let scheme = if place.file.starts_with('/') {
        "file://"
    } else {
        ""
    };
    let uri = format!(
        "{scheme}{}",
        utf8_percent_encode(place.file.trim_start_matches("./"), ESCAPED)
    );
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}})
}

/// Even in plain text, SARIF takes braces for a placeholder and `[…](…)` for a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}
