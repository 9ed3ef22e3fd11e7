//! Runs the conformance cases of the CEL specification, from the file that `CEL_CASES` names.

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::Fields;
use serde_json::Value;

use super::tests::{evaluate, evaluate_with};

/// Converts a recorded value, such as `{"int": "1"}`, to a CEL expression that gives that value.
fn to_cel(recorded: &Value) -> String {
    let (kind, value) = recorded.entries(&[]).next().unwrap();
    match kind.as_str() {
        "null" => "null".into(),
        "bool" => value.to_string(),
        "type" => value.text(&[]).into(),
        "string" => format!("string({})", bytes_literal(value.text(&[]).as_bytes())),
        "bytes" => bytes_literal(&BASE64_STANDARD.decode(value.text(&[])).unwrap()),
        "list" => {
            let items: Vec<_> = value.list(&[]).iter().map(to_cel).collect();
            format!("[{}]", items.join(", "))
        }
        "map" => {
            let entries: Vec<_> = value
                .list(&[])
                .iter()
                .map(|pair| format!("{}: {}", to_cel(&pair[0]), to_cel(&pair[1])))
                .collect();
            format!("{{{}}}", entries.join(", "))
        }
        number_type => format!("{number_type}({value})"),
    }
}

fn bytes_literal(bytes: &[u8]) -> String {
    let escaped: String = bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect();
    format!("b'{escaped}'")
}

/// Returns the case's expression, wrapped in a `cel.bind` for each of its bindings.
fn source_with_bindings(case: &Value) -> String {
    // The line break ends a trailing comment.
    let mut source = format!("{}\n", case.text(&["expr"]));
    for (name, value) in case.entries(&["bindings"]) {
        // Some cases bind a keyword, to show that the binding has no effect.
        if !["true", "false", "null"].contains(&name.as_str()) {
            source = format!("cel.bind({name}, {}, {source})", to_cel(value));
        }
    }
    source
}

/// Runs a case. On a mismatch, the error is the result that the case gave instead.
fn check(case: &Value) -> Result<(), Result<Value, String>> {
    /// NaN is the only value that differs from itself.
    const IS_SAME_VALUE: &str = "type(variables.v0) == type(variables.v1) \
        && (variables.v0 == variables.v1 \
            || variables.v0 != variables.v0 && variables.v1 != variables.v1)";

    let source = source_with_bindings(case);
    if case["expected"] == "error" {
        // Wrapping the value in a list avoids errors from converting it to JSON.
        return match evaluate(&format!("[{source}].size()")) {
            Err(_) => Ok(()),
            actual => Err(actual),
        };
    }
    match evaluate_with(&[source, to_cel(&case["expected"])], IS_SAME_VALUE) {
        Ok(Value::Bool(true)) => Ok(()),
        actual => Err(actual),
    }
}

/// Whether Kyverno, and therefore lintel, is known to depart from the specification in this case.
fn is_known_difference(case: &Value, actual: &Result<Value, String>) -> bool {
    const OLDER_FORMAT_CASES: &[&str] = &[
        "%e",
        "%.6e",
        "NaN",
        "Infinity",
        "format([[",
        "format([{",
        "dyn([",
        "%f\".format([2])",
        "[3u]",
    ];
    let source = case.text(&["expr"]);
    let contains_any = |parts: &[&str]| parts.iter().any(|part| source.contains(part));

    // Unknown names are rejected at compile time. That includes quoted and dotted names.
    let has_unknown_name = case["unchecked"] == true
        || source.contains('`')
        || case
            .entries(&["bindings"])
            .any(|(name, _)| name.contains('.'));
    let is_rejected_name = has_unknown_name
        && actual
            .as_ref()
            .is_err_and(|error| error.starts_with("refused"));

    // Kubernetes has an older version of `format`.
    let is_older_format = case["section"] == "format"
        && (contains_any(OLDER_FORMAT_CASES)
            || case.at(&["bindings"]).to_string().contains("%.6e"));

    let is_tolerated_error = case["expected"] == "error"
        && (contains_any(&["ndexOf('a', 30)", "true:3}", "0u: 2}"])
            || (case["file"] == "optionals" && source.contains("dyn(")));

    let is_ipv4_mapped_address = source.contains("::ffff:c0a8");

    is_rejected_name || is_older_format || is_tolerated_error || is_ipv4_mapped_address
}

#[test]
#[ignore = "needs a file of upstream cases; see CONTRIBUTING.md"]
fn recorded_language_cases() {
    let file = std::fs::read(std::env::var("CEL_CASES").unwrap()).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&file).unwrap();
    assert!(!cases.is_empty());

    let mut known_differences = Vec::new();
    let mut failures = Vec::new();
    for case in &cases {
        let Err(actual) = check(case) else {
            continue;
        };
        if is_known_difference(case, &actual) {
            known_differences.push(case["expr"].to_string());
        } else {
            failures.push(format!(
                "{} wanted {}: {actual:?}",
                case["expr"], case["expected"]
            ));
        }
    }

    println!(
        "{} cases, {} known differences:\n{}",
        cases.len(),
        known_differences.len(),
        known_differences.join("\n")
    );
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
