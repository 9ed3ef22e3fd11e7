//! Which parts of a request a rule reads.

use super::*;

fn parts_read_by(rule: &Value) -> Vec<&'static str> {
    let rule = overlaid(rule.clone(), "match: {resources: {kinds: [Secret]}}");
    let reads = compile_rule(&rule).policies()[0].rules[0].reads;
    let parts = [
        ("user", reads.user),
        ("oldObject", reads.old_object),
        ("managedFields", reads.managed_fields),
        ("status", reads.status),
    ];
    parts
        .into_iter()
        .filter(|(_, is_read)| *is_read)
        .map(|(name, _)| name)
        .collect()
}

#[test]
fn a_condition_reads_the_parts_that_its_key_can_reach() {
    let cases: [(&str, &[&str]); 6] = [
        (
            "{{ request.object.spec.list[{{ request.object.spec.at }}].oldObject }}",
            &[],
        ),
        (
            r#"{{ request.object.metadata.labels."{{ request.name }}" }}"#,
            &[],
        ),
        ("{{ request.oldObject.spec }}", &["oldObject"]),
        ("{{ request.object.metadata }}", &["managedFields"]),
        (
            "{{ request.object.{{ request.name }}.x }}",
            &["managedFields", "status"],
        ),
        (
            "{{ to_string(request) }}",
            &["user", "oldObject", "managedFields", "status"],
        ),
    ];
    let rule = "
        validate:
          deny:
            conditions:
              - key: 'KEY'
                operator: Equals
                value: 1
        ";
    for (key, expected) in cases {
        assert_eq!(
            parts_read_by(&yaml(&rule.replace("KEY", key))),
            expected,
            "{key}"
        );
    }
}

#[test]
fn a_rule_reads_what_its_expressions_reach_and_not_what_its_text_mentions() {
    let cases = r#"
        - reads: []
          rule:
            validate:
              message: no oldObject or managedFields
              pattern:
                spec:
                  status: x
        - reads: [status]
          rule:
            validate:
              pattern:
                =(status):
                  phase: x
        - reads: [managedFields]
          rule:
            validate:
              pattern:
                metadata:
                  managedFields:
                    - manager: '{{ request.name }}'
        - reads: [user]
          rule:
            validate:
              foreach:
                - list: request.userInfo.groups
                  deny: {}
        - reads: [user]
          rule:
            context:
              - name: v
                variable:
                  jmesPath: request.roles
            validate:
              deny: {}
        - reads: []
          rule:
            context:
              - name: v
                apiCall:
                  urlPath: /x
                  jmesPath: '@'
            validate:
              deny: {}
        - reads: [oldObject, status]
          rule:
            validate:
              assert:
                oldObject:
                  a: 1
                object:
                  (status.phase): x
        - reads: [managedFields]
          rule:
            validate:
              cel:
                expressions:
                  - expression: size(object.metadata.managedFields) > 1
        "#;
    for case in yaml_list(cases) {
        assert_eq!(json!(parts_read_by(&case["rule"])), case["reads"], "{case}");
    }
}
