//! What counts as drift, given the API server's defaults, and how lintel repairs it.

use serde_json::{Value, json};

use super::{
    ENFORCE, INFORM, Policies, cluster_with_admin_lintel, config_map, evaluation_count, history,
    musthave, mustnothave, mustonlyhave, template,
};
use crate::harness::{Client, Installed, shared_namespace};
use crate::support::{
    assert_contains, assert_contains_all, elements, indent, wait_for, wait_until,
};

/// Returns the Pod `web`. `fields` holds its spec and status.
fn pod(fields: &str) -> String {
    let header = r#"
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          namespace: compliance-types
    "#;
    indent(header, 0) + &indent(fields, 0)
}

#[test]
fn the_three_compliance_types_follow_a_pod() {
    let original = pod(r#"
        spec:
          hostPID: false
          priority: 0
          tolerations: []
          containers:
            - name: a
              image: a:1
              resources:
                limits:
                  memory: 1024Mi
    "#);
    let with_other_container = pod(r#"
        spec:
          containers:
            - {name: b, image: b}
    "#);
    let namespace = shared_namespace("compliance-types");
    let policies = Policies::in_namespace(&namespace);
    policies.apply("has", INFORM, &[&musthave(&original)]);
    policies.apply("lacks", INFORM, &[&mustnothave(&original)]);
    let not_found = "NonCompliant; violation - pods [web] not found in namespace compliance-types";
    policies.wait_for_message("has", not_found, &[]);
    policies.wait_for_compliant("lacks", &["missing as expected"]);

    policies.apply("has", ENFORCE, &[&musthave(&original)]);
    let status = policies.wait_until_settled("has");
    assert_contains(history(&status)[1], "was created successfully");
    // The API server omits `hostPID: false` and rewrites the quantity.
    assert_eq!(
        status["relatedObjects"][0]["properties"]["matchesAfterDryRun"],
        true
    );
    policies.wait_for_violation("lacks", &["pods [web] found in namespace compliance-types"]);

    policies.apply("only", INFORM, &[&mustonlyhave(&with_other_container)]);
    policies.wait_for_violation("only", &["found but not as specified"]);

    a_status_is_compared_but_never_written(&namespace, &policies);

    policies.delete("has");
    policies.apply("lacks", ENFORCE, &[&mustnothave(&original)]);
    namespace.wait_until_deleted("pod web");
}

fn a_status_is_compared_but_never_written(namespace: &Client, policies: &Policies) {
    let running_new_image = pod(r#"
        spec:
          containers:
            - name: a
              image: a:2
        status:
          phase: Running
    "#);
    policies.apply("has", ENFORCE, &[&musthave(&running_new_image)]);
    namespace.wait_for_field("pod web", "/spec/containers/0/image", "a:2");

    // At first, the same message comes with the diff from before the image was repaired.
    let related = wait_for("the remaining difference", || {
        let status = policies.wait_for_violation("has", &["found but not as specified"]);
        let related = status["relatedObjects"].to_string();
        (!related.contains("-  - image: a:1")).then_some(related)
    });
    assert_contains_all(&related, &["-  phase: Pending", "+  phase: Running"]);
    assert_eq!(
        elements(&namespace.get("pod web")["spec"]["containers"]).len(),
        1
    );

    namespace.kubectl(r#"patch pod web --subresource status -p {"status":{"phase":"Running"}}"#);
    policies.wait_until_settled("has");
}

const EXISTING_OBJECTS: &str = r#"
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata:
      name: r
    rules:
      - apiGroups: [""]
        resources: [pods]
        verbs: [get, list]
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: r
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}
    subjects:
      - {kind: User, name: ada}
    ---
    apiVersion: example.com/v1
    kind: Widget
    metadata:
      name: w
    size: 10
    spec:
      items: [" a ", b]
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: c
      labels: {old: x}
      annotations: {kept: x}
    data: {}
"#;

const ROLE_WITH_FEWER_VERBS: &str = r#"
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {name: r, namespace: default}
    rules:
      - apiGroups: [""]
        resources: [pods]
        verbs: [list]
"#;

const VIOLATED_TEMPLATES: &str = r#"
    - complianceType: mustonlyhave
      objectDefinition:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: r, namespace: default}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: r}
        subjects: []
    - complianceType: musthave
      objectDefinition:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: w, namespace: default}
        size: null
        spec:
          items: [b, " a ", c]
          enabled: false
          count: 0
          options: {}
    - complianceType: musthave
      metadataComplianceType: mustonlyhave
      objectDefinition:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: c
          namespace: default
          labels: {blank: ""}
        data: {a: "1"}
    - complianceType: musthave
      objectDefinition:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: c, namespace: default}
        data: {b: "2"}
    - complianceType: musthave
      objectDefinition:
        apiVersion: v1
        kind: Secret
        metadata: {name: s, namespace: default}
        stringData: {a: b}
"#;

#[test]
fn lists_metadata_and_empty_values_are_enforced_once() {
    let cluster = cluster_with_admin_lintel();
    let policies = Policies::in_lintel_namespace(&cluster);
    cluster.add_widgets();
    cluster.apply(EXISTING_OBJECTS);
    let templates = [&musthave(ROLE_WITH_FEWER_VERBS), VIOLATED_TEMPLATES];

    policies.apply("all", INFORM, &templates);
    let status = policies.wait_for_violation("all", &[]);
    let is_compliant: Vec<_> = elements(&status["compliancyDetails"])
        .iter()
        .map(|details| details["Compliant"] == "Compliant")
        .collect();
    assert_eq!(is_compliant, [true, false, false, false, false, false]);

    policies.apply("all", ENFORCE, &templates);
    policies.wait_for_compliant(
        "all",
        &[
            "configmaps [c] found as specified",
            "secrets [s] found as specified",
        ],
    );
    assert_objects_are_repaired(&cluster);

    policies.apply("exact", INFORM, &[&mustonlyhave(ROLE_WITH_FEWER_VERBS)]);
    policies.wait_for_violation("exact", &[]);

    // After a restart, lintel evaluates the policy again and writes nothing.
    let status_before = policies.wait_for_compliant("all", &[]);
    cluster.restart();
    wait_until("an evaluation", || evaluation_count(&cluster, "all") > 0.0);
    assert_eq!(policies.get("all")["status"], status_before);
    assert_eq!(cluster.metric("lintel_background_writes_total", &[]), 0.0);
}

fn assert_objects_are_repaired(cluster: &Installed) {
    assert_eq!(cluster.get("rolebinding r")["subjects"], Value::Null);

    let widget = cluster.get("widget w");
    assert_eq!(widget["size"], Value::Null);
    assert_eq!(
        widget["spec"],
        json!({"items": ["b", " a ", "c"], "enabled": false, "count": 0, "options": {}})
    );

    let config_map = cluster.get("configmap c");
    assert_eq!(config_map["data"], json!({"a": "1", "b": "2"}));
    assert_eq!(config_map["metadata"]["labels"], json!({"blank": ""}));
    assert_eq!(config_map["metadata"]["annotations"]["kept"], "x");
}

#[test]
fn an_immutable_object_is_recreated_only_as_the_template_allows() {
    let namespace = shared_namespace("recreate");
    let policies = Policies::in_namespace(&namespace);
    let enforce = |value: &str, recreate_option: &str| {
        let object = config_map("recreate", "f", &format!("v: {value}")) + "immutable: true\n";
        let options = format!("complianceType: musthave\nrecreateOption: {recreate_option}");
        policies.apply("frozen", ENFORCE, &[&template(&options, &object)]);
    };
    let settled_properties =
        || policies.wait_until_settled("frozen")["relatedObjects"][0]["properties"].take();

    enforce("a", "None");
    let first = settled_properties();
    enforce("b", "None");
    policies.wait_for_violation(
        "frozen",
        &[r#"you may set spec["object-templates"][].recreateOption"#],
    );

    enforce("b", "IfRequired");
    let second = settled_properties();
    assert_ne!(second["uid"], first["uid"]);
    assert_eq!(second["createdByPolicy"], true);

    namespace.kubectl(r#"patch configmap f -p {"metadata":{"finalizers":["example.com/hold"]}}"#);
    enforce("c", "Always");
    policies.wait_for_violation(
        "frozen",
        &["timed out waiting for the object to delete during recreate"],
    );
    namespace.kubectl(r#"patch configmap f -p {"metadata":{"finalizers":null}}"#);
    namespace.wait_for_field("configmap f", "/data/v", "c");
}
