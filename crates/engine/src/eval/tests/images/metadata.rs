//! `imageRegistry` and `image.getMetadata`.

use super::*;

fn shown(policy: Value) -> Value {
    let found = json!({"digest": DIGEST, "index": null, "manifest": {}, "config": {"os": "linux"}});
    let set = compile(&[policy]);
    let evaluation = run_with(&set, Phase::Validate, &create(pod()), always(found));
    yaml(&evaluation.findings[0].message())
}

fn context_policy(entry: &str) -> Value {
    policy_with_rule(&format!(
        "
        context: [{{name: data, imageRegistry: {entry}}}]
        validate: {{message: '{{{{ data }}}}', deny: {{}}}}
        "
    ))
}

#[test]
fn the_context_entry_has_kyvernos_fields() {
    let expected = json!({
        "image": "r.example/app:1",
        "resolvedImage": format!("r.example/app@{DIGEST}"),
        "registry": "r.example",
        "repository": "app",
        "identifier": "1",
        "manifestList": null,
        "manifest": {},
        "configData": {"os": "linux"},
    });
    assert_eq!(
        shown(context_policy("{reference: 'r.example/app:1'}")),
        expected
    );
    let official = context_policy("{reference: app, jmesPath: repository}");
    assert_eq!(shown(official), "library/app");
}

#[test]
fn the_function_keeps_the_tag_and_leaves_out_empty_fields() {
    let expression = "[image.getMetadata('r.example/app:1')].map(m, \
                      [m.resolvedImage, m.tag, m.config.os, string(has(m.imageIndex))].join(' '))[0]";
    let spec = json!({"validations": [{"expression": "false", "messageExpression": expression}]});
    assert_eq!(
        shown(cel_policy("ValidatingPolicy", &spec)),
        format!("r.example/app:1@{DIGEST} 1 linux false")
    );
}

#[test]
fn a_tenants_entry_cannot_use_the_credentials_of_others() {
    for credentials in ["{secrets: [other/login]}", "{providers: [amazon]}"] {
        let entry = format!("{{reference: app, imageRegistryCredentials: {credentials}}}");
        let mut policy = namespaced(context_policy(&entry));
        policy["spec"]["rules"][0]["preconditions"] =
            yaml("all: [{key: '{{ data.registry }}', operator: Equals, value: x}]");
        let set = compile(&[policy]);
        let (evaluation, rounds) = run_in_rounds(&set, Phase::Validate, &create(pod()), registry);
        assert!(results(&evaluation)[0].contains("a namespaced policy"));
        assert!(rounds.is_empty());
    }
}
