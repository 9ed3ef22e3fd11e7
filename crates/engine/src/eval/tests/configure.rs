use super::*;

fn configuration(template: &str, changes: &str) -> PolicySet {
    let document = format!(
        "{{apiVersion: policy.open-cluster-management.io/v1, kind: ConfigurationPolicy, \
          metadata: {{name: c, annotations: {{lintel.dev/admission: enforce}}}}, \
          spec: {{remediationAction: enforce, namespaceSelector: {{include: ['s[a-h]*']}}, object-templates: [{template}]}}}}"
    );
    set_of(&[overlaid(yaml(&document), changes)])
}

fn template(compliance: &str, fields: &str) -> String {
    format!(
        "{{complianceType: {compliance}, objectDefinition: {}}}",
        overlaid(
            yaml("{apiVersion: v1, kind: Pod, metadata: {name: web}}"),
            fields
        )
    )
}

/// For each failure of the validating phase, whether it denies.
fn denials(set: &PolicySet, written: &Value) -> Vec<bool> {
    run(set, Phase::Validate, written)
        .findings
        .iter()
        .filter(|it| it.status().name() == "fail")
        .map(|it| it.enforces)
        .collect()
}

#[test]
fn musthave_patches_a_new_object_and_undoes_only_new_drift() {
    let set = configuration(
        &template(
            "musthave",
            "{spec: {a: 1, b: 1, args: [z, c]}, status: {s: 1}}",
        ),
        "{}",
    );
    let patched = |written: Value| run(&set, Phase::Mutate, &written).patched;
    assert_eq!(
        patched(create(pod("{spec: {args: [c, d]}}"))),
        Some(pod("{spec: {a: 1, b: 1, args: [c, d, z]}}"))
    );
    let old = pod("{spec: {a: 1, b: 0, args: [c]}}");
    assert_eq!(
        patched(update(
            old.clone(),
            pod("{spec: {a: 0, b: 0, args: [d, c]}}")
        )),
        Some(pod("{spec: {a: 1, b: 0, args: [d, c]}}"))
    );
    assert_eq!(patched(update(old.clone(), old)), None);
    assert_eq!(patched(create(pod("{metadata: {namespace: sky}}"))), None);
    assert_eq!(
        patched(update(
            pod("{metadata: {finalizers: [f]}, spec: {a: 1}}"),
            pod("{}")
        )),
        None
    );
}

#[test]
fn mustnothave_denies_unless_the_old_object_offended() {
    let selected = "{complianceType: mustnothave, objectSelector: {}, objectDefinition: {apiVersion: v1, kind: Pod, spec: {a: 1}}}";
    let set = configuration(selected, "{}");
    let bad = pod("{spec: {a: 1}}");
    assert_eq!(denials(&set, &create(bad.clone())), [true]);
    assert_eq!(denials(&set, &update(pod("{}"), bad.clone())), [true]);
    assert!(
        denials(&set, &update(bad.clone(), bad.clone())).is_empty()
            && denials(&set, &create(pod("{}"))).is_empty()
    );
    assert!(denials(&set, &json!({"operation": "DELETE", "oldObject": bad})).is_empty());
}

#[test]
fn all_else_only_warns() {
    let wants_a = template("musthave", "{spec: {a: 1}}");
    let cases = [
        (
            configuration(&wants_a, "{spec: {remediationAction: inform}}"),
            pod("{}"),
        ),
        (
            configuration(&wants_a, "{metadata: {annotations: null}}"),
            pod("{}"),
        ),
        (
            configuration(&template("mustonlyhave", "{spec: {a: 1}}"), "{}"),
            pod("{}"),
        ),
        (
            configuration(
                &template("musthave", "{kind: Secret, stringData: {k: hunter2}}"),
                "{}",
            ),
            pod("{kind: Secret}"),
        ),
    ];
    for (set, object) in cases {
        let written = create(object);
        assert_eq!(
            (
                run(&set, Phase::Mutate, &written).patched,
                denials(&set, &written)
            ),
            (None, vec![false])
        );
        assert!(
            !run(&set, Phase::Validate, &written).findings[0]
                .reasons()
                .concat()
                .contains("hunter2")
        );
    }
}

#[test]
fn templates_are_rendered_for_the_request_and_secrets_only_warn() {
    let answer = |_: &Lookup| Ok(json!({"data": {"k": "hunter2"}}).into());
    let reading = |function: &str| {
        let fields = format!(
            r#"{{spec: {{a: '{{{{ .ObjectName }}}}-{{{{ {function} .ObjectNamespace "c" "k" }}}}'}}}}"#
        );
        configuration(&template("musthave", &fields), "{}")
    };
    let open = reading("fromConfigMap");
    let secret = reading("fromSecret");
    let written = create(pod("{}"));
    assert_eq!(
        settle(&open, Phase::Mutate, &written, answer).0.patched,
        Some(pod("{spec: {a: web-hunter2}}"))
    );
    let warned = settle(&secret, Phase::Mutate, &written, answer).0;
    assert_eq!(told(&warned), ["fail: Pod shop/web is not as specified"]);
    assert!(
        warned.patched.is_none()
            && !warned.findings[0].enforces
            && warned.findings[0].reasons().is_empty()
    );
}

#[test]
fn raw_text_acts_on_the_kinds_that_it_spells_out() {
    let raw = "{{ range list `web` `db` }}\n- complianceType: mustnothave\n  objectDefinition:\n    apiVersion: v1\n    \
               kind: Pod\n    metadata:\n      name: {{ . }}\n{{ end }}";
    let set = configuration(
        "",
        &json!({"spec": {"object-templates": null, "object-templates-raw": raw}}).to_string(),
    );
    assert_eq!(denials(&set, &create(pod("{}"))), [true]);
    assert!(denials(&set, &create(pod("{metadata: {name: other}}"))).is_empty());
}
