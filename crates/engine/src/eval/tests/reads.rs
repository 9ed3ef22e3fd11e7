//! Which parts of a request a rule reads.

use super::*;

/// The parts that a rule for Secrets with these fields reads.
fn read_by(fields: &str) -> Vec<&'static str> {
    let set = policy_set(&format!(
        "{{name: r, match: {{resources: {{kinds: [Secret]}}}}, {fields}}}"
    ));
    let reads = set.policies()[0].rules[0].reads;
    let parts = [
        (reads.user, "user"),
        (reads.old_object, "old"),
        (reads.managed_fields, "fields"),
        (reads.status, "status"),
    ];
    parts
        .into_iter()
        .filter(|part| part.0)
        .map(|part| part.1)
        .collect()
}

#[test]
fn a_rule_reads_what_its_expressions_reach_and_not_what_its_text_mentions() {
    let deny = |key: &str| {
        format!(
            "validate: {{deny: {{conditions: [{{key: '{key}', operator: Equals, value: 1}}]}}}}"
        )
    };
    let cases: [(String, &[&str]); 14] = [
        ("validate: {message: no oldObject or managedFields, pattern: {spec: {status: x}}}".into(), &[]),
        (deny("{{ request.object.spec.list[{{ request.object.spec.at }}].oldObject }}"), &[]),
        (deny(r#"{{ request.object.metadata.labels."{{ request.name }}" }}"#), &[]),
        (deny("{{ request.oldObject.spec }}"), &["old"]),
        (deny("{{ request.object.metadata }}"), &["fields"]),
        (deny("{{ request.object.{{ request.name }}.x }}"), &["fields", "status"]),
        (deny("{{ to_string(request) }}"), &["user", "old", "fields", "status"]),
        ("validate: {pattern: {=(status): {phase: x}}}".into(), &["status"]),
        ("validate: {pattern: {metadata: {managedFields: [{manager: '{{ request.name }}'}]}}}".into(), &["fields"]),
        ("validate: {foreach: [{list: request.userInfo.groups, deny: {}}]}".into(), &["user"]),
        ("context: [{name: v, variable: {jmesPath: request.roles}}], validate: {deny: {}}".into(), &["user"]),
        ("context: [{name: v, apiCall: {urlPath: /x, jmesPath: '@'}}], validate: {deny: {}}".into(), &[]),
        ("validate: {assert: {oldObject: {a: 1}, object: {(status.phase): x}}}".into(), &["old", "status"]),
        (
            "validate: {cel: {expressions: [{expression: 'size(object.metadata.managedFields) > 1'}]}}".into(),
            &["fields"],
        ),
    ];
    for (fields, wanted) in cases {
        assert_eq!(read_by(&fields), wanted, "{fields}");
    }
}
