use lintel_object::yaml::parse;
use lintel_object::{FieldError, json};
use serde_json::json;

use crate::dialect::{Document, compile};
use crate::model::Policy;

/// A valid policy with `changes` laid over it, and `rule` over its one rule.
fn policy(changes: &str, rule: &str) -> Result<Policy, FieldError> {
    let mut written =
        parse("{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {deny: {}}}")
            .unwrap();
    json::overlay(&mut written, &parse(rule).unwrap());
    let mut document = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": {"rules": [written]}});
    json::overlay(&mut document, &parse(changes).unwrap());
    match compile(&document)? {
        Some(Document::Policy(policy)) => Ok(policy),
        _ => panic!("not taken for a policy"),
    }
}

fn refusal(changes: &str, rule: &str) -> String {
    policy(changes, rule)
        .expect_err(&format!("{changes} {rule}"))
        .to_string()
}

#[test]
fn faults_of_the_policy() {
    let cases = [
        (
            "{kind: Clusterpolicy}",
            "kind: unknown kind `Clusterpolicy`; did you mean `ClusterPolicy`?",
        ),
        (
            "{apiVersion: kyverno.io/v2}",
            "did you mean `kyverno.io/v1`?",
        ),
        (
            "{apiVersion: policies.kyverno.io/v1, kind: ImageValidatingPolicy}",
            "does not support ImageValidatingPolicy",
        ),
        (
            "{metadata: {namespace: a}}",
            "a ClusterPolicy has no namespace",
        ),
        (
            "{metadata: {annotations: {pod-policies.kyverno.io/autogen-controllers: all}}}",
            "unknown controller `all`",
        ),
        (
            "{spec: {backgroud: true}}",
            "spec.backgroud: unknown field `backgroud`; did you mean `background`?",
        ),
        (
            "{spec: {admission: false, background: false}}",
            "would never run",
        ),
        (
            "{spec: {webhookConfiguration: {timeoutSeconds: 31}}}",
            "between 1 and 30",
        ),
        (
            "{spec: {failurePolicy: Fail, webhookConfiguration: {failurePolicy: Fail}}}",
            "sets this too",
        ),
        (
            "{spec: {validationFailureActionOverrides: [{action: Audit, namespaces: ['a*']}, {action: Enforce, namespaces: [ab]}]}}",
            "another action",
        ),
    ];
    for (changes, words) in cases {
        let message = refusal(changes, "{}");
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn faults_of_a_rule() {
    let cases = [
        ("{match: {any: [{resources: {kinds: [pod]}}]}}", "kinds[0]: unknown kind `pod`; did you mean `Pod`?"),
        ("{match: {any: [{resources: {names: [a]}}]}}", "`resources.kinds` is required"),
        ("{match: {resources: {kinds: [Pod]}}}", "would be ignored"),
        ("{match: {any: [{resources: {kinds: ['*']}}]}}", "cannot cover kind `*`"),
        ("{exclude: {any: [{clusterRoles: [admin]}]}}", "set `spec.background: false`"),
        ("{exclude: {any: [{resources: {kinds: [Pod]}}]}}", "excludes all"),
        ("{mutate: {patchStrategicMerge: {}}}", "exactly one of `validate`"),
        (
            "{validate: null, mutate: {mutateExistingOnPolicyUpdate: true, patchStrategicMerge: {a: b}}}",
            "needs `targets`",
        ),
        (
            "{validate: null, preconditions: [{key: '{{target.a}}', operator: Equals, value: b}],
              mutate: {targets: [{apiVersion: v1, kind: Secret}], patchStrategicMerge: {a: b}}}",
            "there is no `target` yet",
        ),
        (
            "{validate: null, mutate: {patchStrategicMerge: {a: b},
              targets: [{apiVersion: v1, kind: Secret, namespace: '{{target.a}}'}]}}",
            "there is no `target` yet",
        ),
        (
            "{validate: null, mutate: {patchStrategicMerge: {a: b},
              targets: [{apiVersion: v1, kind: Secret, selector: {matchLabels: {a: '{{target.a}}'}}}]}}",
            "there is no `target` yet",
        ),
        ("{validate: {pattern: {}}}", "only one of pattern"),
        ("{validate: {deny: null, pattern: {+(a): 1}}}", "belongs in a `mutate` rule"),
        ("{validate: {deny: null, pattern: {metadata: {labels: {a: true}}}}}", "put it in quotes"),
        ("{validate: {deny: null, pattern: {a: '$(./../b)'}}}", "refers to no string"),
        (
            "{validate: {deny: null, podSecurity: {level: baseline, exclude: [{controlName: Capabilities}]}}}",
            "needs `images`",
        ),
        ("{validate: {deny: null, foreach: [{list: '{{ request.object.a }}', deny: {}}]}}", "remove the `{{ }}`"),
        ("{validate: {deny: null, cel: {}}}", "`expressions` is required"),
        ("{validate: null, verifyImages: [{}]}", "does not support image verification"),
        ("{validate: {message: '{{ reqest.name }}'}}", "unknown variable `reqest`; did you mean `request`?"),
        ("{validate: {message: '{{ request.userInfo }}'}}", "variable {{request.userInfo}} is not allowed"),
        ("{validate: {message: '{{ request.a-b }}'}}", "bad JMESPath"),
        ("{preconditions: [{key: '{{ element }}', operator: Equals, value: 1}]}", "only inside `foreach`"),
        ("{preconditions: {all: [{key: a, operator: equals, value: 1}]}}", "did you mean `Equals`?"),
        ("{preconditions: [{key: '{{request.operation}}', operator: In, value: [Create]}]}", "did you mean `CREATE`?"),
        ("{context: [{name: request, variable: {value: 1}}]}", "a built-in variable has this name"),
        ("{context: [{name: a}]}", "exactly one of `variable`"),
        ("{validate: null, mutate: {patchesJson6902: '[{op: ad, path: /a}]'}}", "did you mean `add`?"),
        ("{validate: null, mutate: {patchesJson6902: '[{op: add, path: /a}]'}}", "`value` is required"),
        ("{validate: null, generate: {kind: Secret, name: a}}", "`apiVersion`, `kind` and `name` are required"),
    ];
    for (rule, words) in cases {
        let message = refusal("{}", rule);
        assert!(
            message.starts_with("spec.rules[0]") && message.contains(words),
            "{message}"
        );
    }
}

#[test]
fn a_field_called_target_may_help_to_find_a_target() {
    let rule = "{validate: null, mutate: {patchStrategicMerge: {a: b},
        targets: [{apiVersion: v1, kind: Secret, name: '{{ request.object.links[?target].name | [0] }}'}]}}";
    policy("{}", rule).unwrap();
}

#[test]
fn a_namespaced_policy_stays_at_home() {
    let secret = "apiVersion: v1, kind: Secret, name: s";
    for rule in [
        "{context: [{name: c, configMap: {name: c, namespace: other}}]}".to_owned(),
        "{context: [{name: g, globalReference: {name: g}}]}".to_owned(),
        format!("{{validate: null, generate: {{{secret}, namespace: other}}}}"),
        format!(
            "{{validate: null, generate: {{{secret}, namespace: home, clone: {{namespace: other, name: s}}}}}}"
        ),
        format!(
            "{{validate: null, mutate: {{patchStrategicMerge: {{}}, targets: [{{{secret}, namespace: other}}]}}}}"
        ),
        "{validate: null, generate: {apiVersion: v1, kind: Namespace, name: a}}".to_owned(),
    ] {
        assert!(
            refusal("{kind: Policy, metadata: {namespace: home}}", &rule).contains("a Policy"),
            "{rule}"
        );
        assert!(policy("{}", &rule).is_ok(), "{rule}");
    }
}

#[test]
fn when_rules_are_copied_for_controllers() {
    let names = |changes, rule| {
        policy(changes, rule)
            .unwrap()
            .rules
            .into_iter()
            .map(|rule| rule.name)
            .collect::<Vec<_>>()
    };
    assert_eq!(names("{}", "{}"), ["r", "autogen-r", "autogen-cronjob-r"]);
    assert_eq!(
        names(
            "{metadata: {annotations: {pod-policies.kyverno.io/autogen-controllers: 'Job,Deployment'}}}",
            "{}"
        ),
        ["r", "autogen-r"]
    );
    assert_eq!(
        names(
            "{metadata: {annotations: {pod-policies.kyverno.io/autogen-controllers: none}}}",
            "{}"
        ),
        ["r"]
    );
    for rule in [
        "{exclude: {resources: {names: [a]}}}",
        "{match: {any: [{resources: {kinds: [Pod, Service]}}]}}",
        "{match: {any: [{resources: {kinds: [v1/Pod]}}]}}",
        "{validate: null, mutate: {patchesJson6902: '[]'}}",
    ] {
        assert_eq!(names("{}", rule), ["r"], "{rule}");
    }
}
