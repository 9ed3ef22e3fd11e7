//! Builds manifests from the YAML in raw strings.
//!
//! A raw string that starts with a line break may be indented like the code around it. Where a test
//! varies one value, the string has a placeholder such as `$NAME` for `str::replace`.

use serde_json::{Value, json};

/// A rule body that fails every object, but denies none.
pub const AUDIT_EVERYTHING: &str = r#"
    validate:
      deny: {}
"#;

/// A rule body that denies every object.
pub const DENY_EVERYTHING: &str = r#"
    validate:
      failureAction: Enforce
      deny: {}
"#;

/// If `text` starts with a line break, removes that and the indentation of the first line from
/// every line. Any other text is returned unchanged.
pub fn unindent(text: &str) -> String {
    let Some(block) = text.strip_prefix('\n') else {
        return text.to_owned();
    };
    let margin = " ".repeat(block.len() - block.trim_start_matches(' ').len());

    let mut result = String::new();
    for line in block.trim_end().lines() {
        result += line.strip_prefix(&margin).unwrap_or(line);
        result.push('\n');
    }
    result
}

/// Indents a YAML node, so that it can be nested in another one.
pub fn indent(node: &str, spaces: usize) -> String {
    let margin = " ".repeat(spaces);
    unindent(node)
        .lines()
        .map(|line| format!("{margin}{line}\n"))
        .collect()
}

#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(&unindent(text)).unwrap()
}

/// Joins YAML documents into one stream.
pub fn documents(texts: &[impl AsRef<str>]) -> String {
    let texts: Vec<_> = texts.iter().map(|text| indent(text.as_ref(), 0)).collect();
    texts.join("---\n")
}

/// Returns an object with the given `spec`, which starts on line 6.
pub fn manifest(api_version: &str, kind: &str, name: &str, spec: &str) -> String {
    let header = format!(
        "
        apiVersion: {api_version}
        kind: {kind}
        metadata:
          name: {name}
        spec:"
    );
    unindent(&header) + &indent(spec, 2)
}

/// Returns a ClusterPolicy with the given `spec`, which starts on line 6.
pub fn cluster_policy(name: &str, spec: &str) -> String {
    manifest("kyverno.io/v1", "ClusterPolicy", name, spec)
}

/// Returns a ClusterPolicy with one rule, named `r`, that matches one kind. The kind is on line 11,
/// and `rule`, which holds the rule's other fields, starts on line 12.
pub fn one_rule_policy(name: &str, kind: &str, rule: &str) -> String {
    let spec = format!(
        "
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [{kind}]"
    );
    cluster_policy(name, &spec) + &indent(rule, 6)
}

/// Returns the AdmissionReview for the user `ada` creating an object.
pub fn admission_review(object: &str) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "u-1",
            "operation": "CREATE",
            "object": yaml(object),
            "userInfo": {"username": "ada"},
        },
    })
}
