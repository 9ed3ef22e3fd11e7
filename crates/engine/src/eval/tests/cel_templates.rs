//! The templates of a GeneratingPolicy.

use super::*;

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: made\n";

fn policy(kind: &str, value: &str) -> Value {
    let template = json!({"interpolate": "cel", "value": value});
    cel_policy(kind, &json!({"generate": [{"template": template}]}))
}

/// The objects that the policy generates for a Pod, or the rule's error.
fn generated(policy: Value) -> Result<Vec<Value>, String> {
    let set = compile(&[policy]);
    let trigger = pod_with(&json!({"spec": {"note": "x\nkind: Secret", "count": 2}}));
    let evaluation = run(&set, Phase::Background, &create(trigger));
    let finding = &evaluation.findings[0];
    if finding.is_failure_or_error() {
        return Err(finding.message());
    }
    Ok(finding
        .writes
        .iter()
        .map(|write| write.object.clone())
        .collect())
}

#[test]
fn a_placeholder_gives_a_value_and_never_adds_structure_by_its_text() {
    let data = r#"
data:
  whole: (( object.spec ))
  quoted: "(( object.spec.count ))"
  none: (( null ))
  text: (( object.metadata.name ))-(( object.spec.count ))-(( true ))
  note: say (( object.spec.note ))
  escaped: $\((1 + 2))
  word: no
"#;
    let objects = generated(policy("GeneratingPolicy", &format!("{CONFIG_MAP}{data}"))).unwrap();
    let expected = json!({
        "whole": {"note": "x\nkind: Secret", "count": 2},
        "quoted": 2,
        "none": null,
        "text": "web-2-true",
        "note": "say x\nkind: Secret",
        "escaped": "$((1 + 2))",
        "word": "no",
    });
    assert_eq!(objects[0]["data"], expected);
    assert_eq!(objects[0].kind(), "ConfigMap");
}

#[test]
fn each_document_goes_to_its_own_namespace() {
    let whole = r#""(( {'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 's', 'namespace': 'b'}} ))""#;
    let value = format!("---\n{CONFIG_MAP}  namespace: a\n---\n# nothing\n---\n{whole}\n");
    let objects = generated(policy("GeneratingPolicy", &value)).unwrap();
    let places: Vec<_> = objects
        .iter()
        .map(|object| (object.kind(), object.namespace()))
        .collect();
    assert_eq!(places, [("ConfigMap", "a"), ("Secret", "b")]);
}

#[test]
fn a_namespaced_policy_generates_only_in_its_own_namespace() {
    let kind = "NamespacedGeneratingPolicy";
    assert_eq!(
        generated(policy(kind, CONFIG_MAP)).unwrap()[0].namespace(),
        "shop"
    );

    let cluster_scoped = "{apiVersion: v1, kind: Namespace, metadata: {name: bank}}";
    for value in [&format!("{CONFIG_MAP}  namespace: bank"), cluster_scoped] {
        let error = generated(policy(kind, value)).unwrap_err();
        assert!(error.contains("is outside the"), "{error}");
    }
}

#[test]
fn without_interpolation_brackets_are_text() {
    let template = json!({"value": format!("{CONFIG_MAP}data: {{a: (( b }}")});
    let policy = cel_policy(
        "GeneratingPolicy",
        &json!({"generate": [{"template": template}]}),
    );
    assert_eq!(generated(policy).unwrap()[0]["data"], json!({"a": "(( b"}));
}

#[test]
fn text_takes_only_scalars() {
    for expression in ["null", "[1]", "object.spec"] {
        let value = format!("{CONFIG_MAP}data:\n  a: x(( {expression} ))");
        let error = generated(policy("GeneratingPolicy", &value)).unwrap_err();
        assert!(
            error.contains("line 6 of the template: a placeholder inside text"),
            "{error}"
        );
    }
}

#[test]
fn a_mistake_is_refused_at_load_with_its_line() {
    let cases = [
        (
            "data:\n  (( 'k' )): v",
            "line 6 of the template: a key cannot",
        ),
        (
            "data:\n  a: (( ))",
            "line 6 of the template: a placeholder is empty",
        ),
        (
            "data:\n  a: (( 1",
            "line 6 of the template: a placeholder is not closed",
        ),
        (
            "---\na: (( nope ))",
            "line 6 of the template: unknown variable",
        ),
        (
            "a: &a {b: c}\ndata:\n  <<: *a\n  d: (( 1 ))",
            "line 7 of the template: a map with",
        ),
        (
            "---\n- a",
            "line 6 of the template: a document must be an object",
        ),
        ("kind: Secret", "line 5 of the template"),
    ];
    for (rest, expected) in cases {
        let document = policy("GeneratingPolicy", &format!("{CONFIG_MAP}{rest}"));
        let error = dialect::compile_kyverno_policy(&document).unwrap_err();
        assert_eq!(error.path.to_string(), "spec.generate[0].template.value");
        assert!(error.message.starts_with(expected), "{rest}: {error}");
    }

    let both = json!({"expression": "true", "template": {"value": CONFIG_MAP}});
    for (entry, expected) in [
        (both, "exactly one"),
        (json!({}), "exactly one"),
        (
            json!({"template": {"value": "---\n"}}),
            "at least one object",
        ),
    ] {
        let document = cel_policy("GeneratingPolicy", &json!({"generate": [entry]}));
        let error = dialect::compile_kyverno_policy(&document).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }
}
