//! `lintel build`, and kustomizations as the input of other commands.

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::{
    AUDIT_EVERYTHING, Folder, assert_contains, assert_contains_all, one_rule_policy, yaml,
};

const BASE_KUSTOMIZATION: &str = r#"
    resources: [web.yaml]
    configMapGenerator:
      - name: settings
        literals: [a=1]
"#;

const WEB: &str = r#"
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      template:
        spec:
          serviceAccountName: web
          containers:
            - name: app
              image: registry:5000/app:1
              envFrom:
                - configMapRef: {name: settings}
                - secretRef: {name: foreign}
            - name: log
              image: log:1
    ---
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: web}
"#;

/// Returns a folder with `base/`, and with `prod/` as its overlay.
fn with_overlay(kustomization: &str) -> Folder {
    Folder::with_files(&[
        ("base/kustomization.yaml", BASE_KUSTOMIZATION),
        ("base/web.yaml", WEB),
        ("prod/kustomization.yaml", kustomization),
    ])
}

#[test]
fn an_overlay_renames_labels_and_sorts_and_references_follow() {
    let overlay = r#"
        resources: [../base, binding.yaml]
        namespace: prod
        namePrefix: p-
        commonLabels: {tier: one}
        images:
          - name: registry:5000/app
            newTag: "2"
          - name: log
            digest: sha256:ab
    "#;
    let binding = r#"
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata:
          name: b
        subjects:
          - {kind: ServiceAccount, name: web}
          - {kind: ServiceAccount, name: web, namespace: other}
    "#;
    let folder = with_overlay(overlay);
    folder.write("prod/binding.yaml", binding);
    assert_snapshot!(folder.lintel("build prod").success());
}

#[test]
fn each_copy_of_a_base_keeps_its_own_references() {
    let folder = with_overlay("resources: [../a, ../b]");
    for name in ["a", "b"] {
        let copy = format!("resources: [../base]\nnamePrefix: {name}-");
        folder.write(&format!("{name}/kustomization.yaml"), &copy);
    }
    let built = folder.lintel("build prod").success();
    let objects: Vec<Value> = built.split("---\n").map(yaml).collect();
    let accounts: Vec<_> = objects[4..]
        .iter()
        .map(|deployment| deployment["spec"]["template"]["spec"]["serviceAccountName"].clone())
        .collect();
    assert_eq!(accounts, ["a-web", "b-web"]);
}

#[test]
fn patches_components_and_generators_are_applied() {
    let overlay = r#"
        resources: [../base]
        components: [part]
        sortOptions: {order: fifo}
        buildMetadata: [originAnnotations]
        configMapGenerator:
          - name: settings
            behavior: merge
            envs: [vars]
            literals: ['q="x=y"']
        patches:
          - path: patch.yaml
          - target:
              kind: Deploy.*
              labelSelector: "!old"
            patch: |
              - {op: add, path: /metadata/annotations/a, value: b}
              - {op: replace, path: /spec/replicas, value: 2}
    "#;
    let patch = r#"
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: web
        spec:
          template:
            spec:
              containers:
                - name: log
                  args: [yes]
        ---
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: web
        $patch: delete
    "#;
    let component = r#"
        kind: Component
        secretGenerator:
          - name: s
            literals: [k=v]
            options: {disableNameSuffixHash: true}
    "#;
    let folder = with_overlay(overlay);
    folder.write("prod/patch.yaml", patch);
    folder.write("prod/vars", "\u{FEFF}# comment\r\n\r\n  b='2'\r\n");
    folder.write("prod/part/kustomization.yml", component);
    assert_snapshot!(folder.lintel("build prod").success());
}

#[track_caller]
fn assert_refused(overlay: &str, message: &str) {
    let folder = with_overlay(overlay);
    folder.write("prod/web.yaml", WEB);
    assert_contains(&folder.lintel("build prod").failure(), message);
}

#[test]
fn an_unsupported_or_unknown_field_is_refused() {
    assert_refused(
        "resources: [../base]\nhelmCharts: [{name: web}]",
        "prod/kustomization.yaml:2: helmCharts:",
    );
    assert_refused("resorces: [../base]", "did you mean `resources`?");
    assert_refused("", "the kustomization is empty");
}

#[test]
fn a_resource_that_cannot_be_loaded_is_refused() {
    assert_refused(
        "resources: [github.com/a/b//c?ref=v1]",
        "does not fetch URLs or Git repositories",
    );
    assert_refused(
        "resources: [../base/web.yaml]",
        "base/web.yaml is not in or below prod",
    );
    assert_refused(
        "resources: [gone.yaml]",
        "prod/kustomization.yaml:1: resources[0]: cannot read prod/gone.yaml",
    );
    assert_refused("resources: [.]", "cycle detected");
    assert_refused("components: [../base]", "list it under `resources`");
    assert_refused(
        "resources: [../base, web.yaml]",
        "prod/web.yaml:1: may not add resource with an already registered id: \
         Deployment.v1.apps/web.[noNs]; the other is at base/web.yaml:1",
    );
}

#[test]
fn a_bad_generator_is_refused() {
    let same_name_as_in_base = r#"
        resources: [../base]
        configMapGenerator:
          - name: settings
    "#;
    assert_refused(
        same_name_as_in_base,
        "exists at base/kustomization.yaml:3; behavior must be merge or replace",
    );

    // The message ends without repeating the secret.
    let literal_without_key = r#"
        secretGenerator:
          - name: s
            literals: [hunter2]
    "#;
    assert_refused(
        literal_without_key,
        "secretGenerator[0].literals[0]: write KEY=VALUE\n",
    );
}

#[test]
fn a_patch_that_does_not_apply_is_refused() {
    let wrong_api_version = r#"
        resources: [../base]
        patches:
          - patch: |
              apiVersion: v1
              kind: Deployment
              metadata: {name: web}
    "#;
    assert_refused(wrong_api_version, "there is Deployment.v1.apps/web");

    let missing_parent = r#"
        resources: [../base]
        patches:
          - target: {kind: Deployment}
            patch: |
              - {op: test, path: /kind, value: Deployment}
              - {op: add, path: /a/b, value: 1}
    "#;
    assert_refused(
        missing_parent,
        "prod/kustomization.yaml:6: [1]: cannot patch Deployment web: \
         the map or list above /a/b does not exist",
    );
}

#[test]
fn a_violation_names_the_line_that_last_set_the_field() {
    let overlay = r#"
        resources: [../base]
        patches: [{path: patch.yaml}]
        images:
          - {name: log, newTag: latest}
    "#;
    let patch = r#"
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          template:
            spec:
              containers:
                - name: log
                  tty: true
    "#;
    let rule = r#"
        validate:
          pattern:
            spec:
              containers:
                - image: none
                  X(tty): null
    "#;
    let folder = with_overlay(overlay);
    folder.write("prod/patch.yaml", patch);
    folder.write("p.yaml", &one_rule_policy("p", "Pod", rule));

    // A base that is given together with its overlay is rendered only through the overlay.
    for resources in ["prod", "prod/kustomization.yaml", "base,prod"] {
        assert_contains_all(
            &folder
                .lintel(&format!("apply p.yaml -r {resources}"))
                .stdout,
            &[
                "to 3 resource(s)",
                "prod/patch.yaml:9: spec.template.spec.containers[log].tty",
                "prod/kustomization.yaml:4: spec.template.spec.containers[log].image",
                "base/web.yaml:10: spec.template.spec.containers[app].image",
            ],
        );
    }
}

#[test]
fn a_policy_that_two_overlays_render_is_an_error_that_names_both() {
    let folder = Folder::with_files(&[
        ("base/kustomization.yaml", "resources: [p.yaml]"),
        (
            "base/p.yaml",
            &one_rule_policy("p", "Pod", AUDIT_EVERYTHING),
        ),
        ("a/kustomization.yaml", "resources: [../base]"),
        ("b/kustomization.yaml", "resources: [../base]"),
    ]);
    assert_contains(
        &folder.lintel("apply . -r -").failure(),
        "both ./a and ./b render it",
    );
}
