//! `lintel build`, and kustomizations in the other commands.

use serde_json::{Value, json};

use crate::support::{Folder, Server, assert_has, eventually, policy, review, yaml};

const WEB: &str = "\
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
        envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: foreign}}]
      - name: log
        image: log:1
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
";
const BASE: &str =
    "resources: [web.yaml]\nconfigMapGenerator: [{name: settings, literals: [a=1]}]\n";

fn tree(overlay: &str, files: &[(&str, &str)]) -> Folder {
    let base = [
        ("base/kustomization.yaml", BASE),
        ("base/web.yaml", WEB),
        ("prod/kustomization.yaml", overlay),
    ];
    Folder::with(&[&base, files].concat())
}

fn built(overlay: &str, files: &[(&str, &str)]) -> Vec<Value> {
    tree(overlay, files)
        .lintel("build prod", "")
        .ok()
        .split("---\n")
        .map(yaml)
        .collect()
}

fn each(objects: &[Value], pointer: &str) -> Value {
    objects
        .iter()
        .map(|object| object.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

#[test]
fn an_overlay_renames_labels_and_sorts_and_references_follow() {
    let overlay = "resources: [../base, rb.yaml]\nnamespace: prod\nnamePrefix: p-\ncommonLabels: {tier: one}\n\
                   images: [{name: 'registry:5000/app', newTag: '2'}, {name: log, digest: 'sha256:ab'}]";
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b}, \
                   subjects: [{kind: ServiceAccount, name: web}, {kind: ServiceAccount, name: web, namespace: other}]}";
    let objects = built(overlay, &[("prod/rb.yaml", binding)]);
    assert_eq!(
        each(&objects, "/metadata/name"),
        json!(["p-web", "p-b", "p-settings-h29d89cmmt", "p-web"])
    );
    assert_eq!(
        each(&objects, "/metadata/namespace"),
        json!(["prod", null, "prod", "prod"])
    );
    let subjects = "[{kind: ServiceAccount, name: p-web, namespace: prod}, {kind: ServiceAccount, name: web, namespace: other}]";
    assert_eq!(objects[1]["subjects"], yaml(subjects));
    let spec = "{selector: {matchLabels: {tier: one}}, template: {metadata: {labels: {tier: one}}, spec: {serviceAccountName: p-web, \
                containers: [{name: app, image: 'registry:5000/app:2', envFrom: [{configMapRef: {name: p-settings-h29d89cmmt}}, \
                {secretRef: {name: foreign}}]}, {name: log, image: 'log@sha256:ab'}]}}}";
    assert_eq!(objects[3]["spec"], yaml(spec));
}

#[test]
fn each_copy_of_a_base_keeps_its_own_references() {
    let copies = ["a", "b"].map(|it| {
        (
            format!("{it}/kustomization.yaml"),
            format!("{{resources: [../base], namePrefix: {it}-}}"),
        )
    });
    let objects = built(
        "resources: [../a, ../b]",
        &copies.each_ref().map(|(name, text)| (&**name, &**text)),
    );
    assert_eq!(
        each(&objects[4..], "/spec/template/spec/serviceAccountName"),
        json!(["a-web", "b-web"])
    );
}

#[test]
fn patches_components_and_generators() {
    let overlay = "resources: [../base]\ncomponents: [part]\nsortOptions: {order: fifo}\nbuildMetadata: [originAnnotations]\n\
                   configMapGenerator: [{name: settings, behavior: merge, envs: [vars], literals: ['q=\"x=y\"']}]\n\
                   patches:\n- path: patch.yaml\n- target: {kind: Deploy.*, labelSelector: '!old'}\n  patch: |\n    \
                   - {op: add, path: /metadata/annotations/a, value: b}\n    - {op: replace, path: /spec/replicas, value: 2}";
    let patch = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: \
                 [{name: log, args: [yes]}]}}}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, $patch: delete}";
    let part = "{kind: Component, secretGenerator: [{name: s, literals: [k=v], options: {disableNameSuffixHash: true}}]}";
    let vars = "\u{FEFF}# comment\r\n\r\n  b='2'\r\n";
    let objects = built(
        overlay,
        &[
            ("prod/patch.yaml", patch),
            ("prod/vars", vars),
            ("prod/part/kustomization.yml", part),
        ],
    );
    assert_eq!(
        each(&objects, "/data"),
        json!([null, {"a": "1", "b": "'2'", "q": "x=y"}, {"k": "dg=="}])
    );
    assert_eq!(
        objects[0]["spec"]["template"]["spec"]["containers"][0],
        json!({"name": "log", "image": "log:1", "args": ["yes"]})
    );
    assert_eq!(
        objects[0]["metadata"]["annotations"],
        json!({"a": "b", "config.kubernetes.io/origin": "path: ../base/web.yaml\n"})
    );
    assert_eq!(
        (
            &objects[0]["spec"]["replicas"],
            &objects[2]["metadata"]["name"]
        ),
        (&json!(2), &json!("s"))
    );
}

#[test]
fn a_refusal_names_the_place_and_the_cause() {
    for (overlay, words) in [
        (
            "resources: [../base]\nhelmCharts: []",
            "prod/kustomization.yaml:2: helmCharts: lintel does not support `helmCharts`",
        ),
        (
            "bases: [../base]",
            "lintel does not support `bases`; use `resources`",
        ),
        ("resorces: [../base]", "did you mean `resources`?"),
        (
            "resources: [github.com/a/b//c?ref=v1]",
            "does not fetch URLs or Git repositories",
        ),
        (
            "resources: [../base/web.yaml]",
            "base/web.yaml is not in or below prod",
        ),
        (
            "resources: [gone.yaml]",
            "prod/kustomization.yaml:1: resources[0]: cannot read prod/gone.yaml",
        ),
        ("resources: [.]", "cycle detected"),
        ("components: [../base]", "list it under `resources`"),
        ("", "the kustomization is empty"),
        (
            "resources: [../base, web.yaml]",
            "prod/web.yaml:1: may not add resource with an already registered id: Deployment.v1.apps/web.[noNs]; the other is at base/web.yaml:1",
        ),
        (
            "resources: [../base]\nconfigMapGenerator: [{name: settings}]",
            "exists at base/kustomization.yaml:2; behavior must be merge or replace",
        ),
        (
            "secretGenerator: [{name: s, literals: [hunter2]}]",
            "secretGenerator[0].literals[0]: write KEY=VALUE\n",
        ),
        (
            "resources: [../base]\npatches:\n- patch: '{apiVersion: v1, kind: Deployment, metadata: {name: web}}'",
            "there is Deployment.v1.apps/web",
        ),
        (
            "resources: [../base]\npatches:\n- target: {kind: Deployment}\n  patch: |\n    - {op: test, path: /kind, value: Deployment}\n    - {op: add, path: /a/b, value: 1}\n",
            "prod/kustomization.yaml:6: [1]: cannot patch Deployment web: the map or list above /a/b does not exist",
        ),
    ] {
        assert_has(
            &tree(overlay, &[("prod/web.yaml", WEB)])
                .lintel("build prod", "")
                .refused(),
            &[words],
        );
    }
}

#[test]
fn a_finding_names_the_line_that_last_set_the_field() {
    let overlay = "resources: [../base]\npatches: [{path: patch.yaml}]\nimages:\n- {name: log, newTag: latest}\n";
    let patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  template:\n    spec:\n      \
                 containers:\n      - name: log\n        tty: true\n";
    let rule = policy(
        "p",
        "",
        "Pod",
        "validate: {pattern: {spec: {containers: [{image: none, X(tty): null}]}}}",
    );
    let folder = tree(overlay, &[("prod/patch.yaml", patch), ("p.yaml", &rule)]);
    // A base that is named beside its overlay is left to that.
    for manifests in ["prod", "prod/kustomization.yaml", "base,prod"] {
        assert_has(
            &folder
                .lintel(&format!("apply p.yaml -r {manifests}"), "")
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
fn two_overlays_of_one_policy_are_told_apart() {
    let rule = policy("p", "", "Pod", "validate: {deny: {}}");
    let overlay = "resources: [../base]";
    let base = [
        ("base/kustomization.yaml", "resources: [p.yaml]"),
        ("base/p.yaml", &*rule),
    ];
    let folder = Folder::with(
        &[
            base,
            [
                ("a/kustomization.yaml", overlay),
                ("b/kustomization.yaml", overlay),
            ],
        ]
        .concat(),
    );
    assert_has(
        &folder.lintel("apply . -r -", "").refused(),
        &["both ./a and ./b render it"],
    );
}

#[test]
fn a_server_reloads_when_a_base_changes() {
    let rule = |action| {
        policy(
            "p",
            "",
            "Pod",
            &format!("validate: {{failureAction: {action}, deny: {{}}}}"),
        )
    };
    let folder = Folder::with(&[
        ("base/kustomization.yaml", "resources: [p.yaml]"),
        ("base/p.yaml", &rule("Audit")),
        (
            "prod/kustomization.yaml",
            "{resources: [../base], namespace: of-no-account}",
        ),
    ]);
    let server = Server::start(&folder, "--policies prod");
    let pod = review("{apiVersion: v1, kind: Pod, metadata: {name: a}}");
    assert_eq!(server.ask("/validate", &pod)["allowed"], true);
    folder.write("base/p.yaml", &rule("Enforce"));
    eventually("the denial", || {
        (server.ask("/validate", &pod)["allowed"] == false).then_some(())
    });
}
