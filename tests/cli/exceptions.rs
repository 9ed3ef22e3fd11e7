//! `lintel apply --generate-exceptions`.

use serde_json::{Value, json};

use crate::support::{
    DENY_EVERYTHING, Folder, assert_contains, documents, manifest, one_rule_policy, yaml,
};

const DEPLOYMENT: &str = r#"
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      template:
        spec:
          hostNetwork: true
          containers:
            - name: app
              image: app:1
              securityContext: {privileged: true}
"#;

const ITS_POD: &str = r#"
    apiVersion: v1
    kind: Pod
    metadata: {name: web-5d8-x2, namespace: shop}
    spec:
      hostNetwork: true
      containers:
        - name: app
          image: app:2
          securityContext: {privileged: true}
"#;

fn policies() -> [String; 3] {
    let baseline = r#"
        validate:
          podSecurity: {level: baseline, version: latest}
    "#;
    let cel = r#"
        matchConstraints:
          resourceRules:
            - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
        validations:
          - expression: "!has(object.spec.hostNetwork)"
    "#;
    [
        one_rule_policy("p", "Pod", DENY_EVERYTHING),
        one_rule_policy("p", "Pod", baseline),
        manifest("policies.kyverno.io/v1", "ValidatingPolicy", "p", cel),
    ]
}

/// Returns the output for the Deployment, which also goes to `exceptions.yaml`.
fn generate(folder: &Folder, flags: &str) -> Value {
    let command = format!("apply p.yaml -r - --generate-exceptions {flags}");
    let output = folder.lintel_with_stdin(&command, DEPLOYMENT);
    folder.write("exceptions.yaml", &output.stdout);
    yaml(&output.stdout)
}

#[test]
fn an_exception_lets_a_controller_and_its_pods_pass_and_nothing_else() {
    let others = [
        DEPLOYMENT.replace("name: web", "name: db"),
        DEPLOYMENT.replace("shop", "bank"),
        ITS_POD.replace("web-", "db-"),
    ];
    for policy in policies() {
        let folder = Folder::with_files(&[("p.yaml", &policy)]);
        generate(&folder, "");

        let apply = "apply p.yaml -e exceptions.yaml -r -";
        let excepted = folder.lintel_with_stdin(apply, &documents(&[DEPLOYMENT, ITS_POD]));
        assert_contains(&excepted.success(), "fail: 0, warn: 0, error: 0, skip: 2");
        let rest = folder.lintel_with_stdin(apply, &documents(&others));
        assert_contains(&rest.stdout, "fail: 3,");
    }
}

#[test]
fn a_pod_security_exception_names_only_the_controls_that_failed() {
    let [_, pod_security, _] = policies();
    let folder = Folder::with_files(&[("p.yaml", &pod_security)]);
    assert_eq!(
        generate(&folder, "")["spec"]["podSecurity"],
        json!([
            {"controlName": "Host Namespaces"},
            {"controlName": "Privileged Containers", "images": ["app:*"]},
        ])
    );
}

#[test]
fn an_exception_expires_unless_its_ttl_is_zero() {
    let folder = Folder::with_files(&[("p.yaml", &policies()[0])]);
    let labels = |flags| generate(&folder, flags)["metadata"]["labels"].take();
    assert_eq!(labels(""), json!({"cleanup.kyverno.io/ttl": "720h0m0s"}));
    assert_eq!(labels("--generated-exception-ttl 0"), Value::Null);
}
