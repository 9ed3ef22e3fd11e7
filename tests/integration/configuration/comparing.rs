//! What counts as drift, as the API server decides it, and how it is repaired.

use serde_json::json;

use super::{ENFORCE, SETTLED, Site, config_map, history, musthave, template};
use crate::support::{assert_has, eventually, yaml};

fn pod(spec: &str, rest: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: web, namespace: default}}, spec: {{{spec}}}, {rest}}}"
    )
}

#[test]
fn the_three_compliance_types_follow_a_pod() {
    let site = Site::new();
    let first = pod(
        "hostPID: false, priority: 0, tolerations: [], containers: [{name: a, image: 'a:1', resources: {limits: {memory: 1024Mi}}}]",
        "",
    );
    site.declare("has", "", &[&musthave(&first)]);
    site.declare("lacks", "", &[&template("mustnothave", &first)]);
    site.says(
        "has",
        &["NonCompliant; violation - pods [web] not found in namespace default"],
    );
    site.says("lacks", &["Compliant", "missing as expected"]);

    site.declare("has", ENFORCE, &[&musthave(&first)]);
    let status = site.says("has", &SETTLED);
    assert_has(history(&status)[1], &["was created successfully"]);
    // The server leaves out the false and rewrites the quantity.
    assert_eq!(
        status["relatedObjects"][0]["properties"]["matchesAfterDryRun"],
        true
    );
    site.says(
        "lacks",
        &["NonCompliant", "pods [web] found in namespace default"],
    );
    site.declare(
        "only",
        "",
        &[&template(
            "mustonlyhave",
            &pod("containers: [{name: b, image: b}]", ""),
        )],
    );
    site.says("only", &["NonCompliant", "found but not as specified"]);

    // A status is compared and never repaired, and holds back no other change.
    site.declare(
        "has",
        ENFORCE,
        &[&musthave(&pod(
            "containers: [{name: a, image: 'a:2'}]",
            "status: {phase: Running}",
        ))],
    );
    site.awaits("pod web", "/spec/containers/0/image", json!("a:2"));
    // The same message first tells of the image, as it was found before the repair.
    let related = eventually("the difference that is left", || {
        let status = site.says("has", &["NonCompliant", "found but not as specified"]);
        Some(status["relatedObjects"].to_string())
            .filter(|related| !related.contains("-  - image: a:1"))
    });
    assert_has(&related, &["-  phase: Pending", "+  phase: Running"]);
    assert_eq!(
        site.get("pod web").unwrap()["spec"]["containers"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    site.kubectl(r#"patch pod web --subresource status -p {"status":{"phase":"Running"}}"#)
        .ok();
    site.says("has", &SETTLED);

    site.remove("has");
    site.declare("lacks", ENFORCE, &[&template("mustnothave", &first)]);
    site.awaits("pod web", "", json!(null));
}

#[test]
fn lists_metadata_and_empty_values_are_enforced_once() {
    let site = Site::new();
    site.add_widgets();
    let rbac = |kind, rest| {
        format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: {kind}, metadata: {{name: r, namespace: default}}, {rest}}}"
        )
    };
    let role = |verbs| {
        rbac(
            "Role",
            format!("rules: [{{apiGroups: [''], resources: [pods], verbs: [{verbs}]}}]"),
        )
    };
    let binding = |subjects| {
        rbac(
            "RoleBinding",
            format!(
                "roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}}, subjects: [{subjects}]"
            ),
        )
    };
    let widget = |fields| {
        format!(
            "{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: w, namespace: default}}, {fields}}}"
        )
    };
    let existing = [
        role("get, list"),
        binding("{kind: User, name: ada}"),
        widget("size: 10, spec: {items: [' a ', b]}"),
        config_map("c, labels: {old: x}, annotations: {kept: x}", ""),
    ];
    site.apply(&existing.join("\n---\n")).ok();

    let wanted = [
        musthave(&role("list")),
        template("mustonlyhave", &binding("")),
        musthave(&widget(
            "size: null, spec: {items: [b, ' a ', c], enabled: false, count: 0, options: {}}",
        )),
        template(
            "musthave, metadataComplianceType: mustonlyhave",
            &config_map("c, labels: {blank: ''}", "a: '1'"),
        ),
        musthave(&config_map("c", "b: '2'")),
        musthave(
            "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: default}, stringData: {a: b}}",
        ),
    ];
    let wanted: Vec<_> = wanted.iter().map(String::as_str).collect();
    site.declare("all", "", &wanted);
    let verdicts = site.says("all", &["NonCompliant"])["compliancyDetails"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["Compliant"] == "Compliant")
        .collect::<Vec<_>>();
    assert_eq!(verdicts, [true, false, false, false, false, false]);
    site.declare("all", ENFORCE, &wanted);
    site.says(
        "all",
        &[
            "Compliant",
            "configmaps [c] found as specified",
            "secrets [s] found as specified",
        ],
    );

    let widget = site.get("widget w").unwrap();
    let config_map = site.get("configmap c").unwrap();
    assert_eq!(
        [&widget["size"], &widget["spec"]],
        [
            &json!(null),
            &yaml("{items: [b, ' a ', c], enabled: false, count: 0, options: {}}")
        ]
    );
    assert_eq!(
        [&config_map["data"], &config_map["metadata"]["labels"]],
        [&json!({"a": "1", "b": "2"}), &json!({"blank": ""})]
    );
    assert_eq!(
        [
            &config_map["metadata"]["annotations"]["kept"],
            &site.get("rolebinding r").unwrap()["subjects"]
        ],
        [&json!("x"), &json!(null)]
    );
    site.declare("exact", "", &[&template("mustonlyhave", &role("list"))]);
    site.says("exact", &["NonCompliant"]);

    let before = site.says("all", &["Compliant"]);
    site.script("restart", "").ok();
    crate::support::eventually("an evaluation", || {
        (site.evaluations("all") > 0.0).then_some(())
    });
    assert_eq!(
        (
            site.policy("all")["status"].take(),
            site.metric("lintel_background_writes_total", &[])
        ),
        (before, 0.0)
    );
}

#[test]
fn what_cannot_be_written_says_why_and_heals() {
    let site = Site::new();
    site.declare(
        "typo",
        ENFORCE,
        &[&musthave("{apiVersion: v1, kind: ConfigMap, metadata: {name: t, namespace: default}, date: {a: b}}")],
    );
    site.says(
        "typo",
        &[
            "NonCompliant",
            "cannot be created",
            "unknown field \"date\"",
        ],
    );
    site.kubectl("create configmap t").ok();
    site.says("typo", &["NonCompliant", "Error validating the object t"]);
    site.declare(
        "shape",
        "",
        &[&musthave("{apiVersion: v1, kind: ConfigMap, metadata: {name: t, namespace: default}, immutable: 7}")],
    );
    site.says("shape", &["NonCompliant"]);

    site.declare(
        "early",
        ENFORCE,
        &[&musthave(&config_map("e", "").replace("default", "later"))],
    );
    site.says("early", &["NonCompliant", "namespaces \"later\" not found"]);
    site.kubectl("create namespace later").ok();
    site.says("early", &SETTLED);

    let frozen = |value, option| {
        template(
            &format!("musthave, recreateOption: {option}"),
            &config_map("f", &format!("v: {value}")).replace(" data:", " immutable: true, data:"),
        )
    };
    site.declare("frozen", ENFORCE, &[&frozen("a", "None")]);
    let first = site.says("frozen", &SETTLED)["relatedObjects"][0]["properties"].take();
    site.declare("frozen", ENFORCE, &[&frozen("b", "None")]);
    site.says(
        "frozen",
        &[
            "NonCompliant",
            "you may set spec[\"object-templates\"][].recreateOption",
        ],
    );
    site.declare("frozen", ENFORCE, &[&frozen("b", "IfRequired")]);
    let second = site.says("frozen", &SETTLED)["relatedObjects"][0]["properties"].take();
    assert!(
        second["uid"] != first["uid"] && second["createdByPolicy"] == true,
        "{second}"
    );

    site.kubectl(r#"patch configmap f -p {"metadata":{"finalizers":["example.com/hold"]}}"#)
        .ok();
    site.declare("frozen", ENFORCE, &[&frozen("c", "Always")]);
    site.says(
        "frozen",
        &[
            "NonCompliant",
            "timed out waiting for the object to delete during recreate",
        ],
    );
    site.kubectl(r#"patch configmap f -p {"metadata":{"finalizers":null}}"#)
        .ok();
    site.awaits("configmap f", "/data/v", json!("c"));
}
