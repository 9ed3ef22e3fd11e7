//! `lintel build` against the real kustomize, and the trees that lintel leaves to it.

use serde_json::{Value, json};

use crate::support::{
    Folder, assert_contains, assert_contains_all, run, tool, tools_path, unindent, yaml,
};

const BASE: &str = r#"
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      template:
        spec:
          containers:
            - name: app
              image: registry:5000/app:1
              args: ["--peer=$(PEER)", "--port=$(PORT)", "$(OTHER)"]
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: db}
    spec:
      ports: [{port: 5432}]
    ---
    apiVersion: example.com/v1
    kind: Backup
    metadata:
      name: nightly
      annotations:
        options: '{"target": {"host": "none"}}'
    spec: {service: db, url: "db://HOST/all"}
"#;

/// Returns a folder with `base/`, and with `prod/`, whose kustomization has `fields`.
fn tree(fields: &str, files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with_files(&[
        ("base/kustomization.yaml", "resources: [all.yaml]"),
        ("base/all.yaml", BASE),
        (
            "prod/kustomization.yaml",
            &format!("bases: [../base]\n{}", unindent(fields)),
        ),
    ]);
    for (name, text) in files {
        folder.write(&format!("prod/{name}"), text);
    }
    folder
}

fn objects(output: &str) -> Vec<Value> {
    output.split("\n---\n").map(yaml).collect()
}

/// Asserts that lintel and kustomize render the same objects, and returns them by kind.
#[track_caller]
fn render_with_both(folder: &Folder, flags: &str) -> Value {
    let mut kustomize = tool("kustomize");
    kustomize
        .current_dir(folder.root())
        .args(["build", "prod"])
        .args(flags.split_whitespace());
    let expected = objects(&run(&mut kustomize, "").success());
    let rendered = objects(&folder.lintel(&format!("build prod {flags}")).success());
    assert_eq!(rendered, expected);

    let by_kind = |object: Value| (object["kind"].as_str().unwrap().to_owned(), object);
    rendered.into_iter().map(by_kind).collect()
}

#[track_caller]
fn render(fields: &str, files: &[(&str, &str)]) -> Value {
    render_with_both(&tree(fields, files), "")
}

fn container(objects: &Value) -> &Value {
    &objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]
}

#[test]
fn the_older_patch_fields_replicas_and_tag_suffixes_apply() {
    let fields = r#"
        replicas: [{name: web, count: 3}]
        images: [{name: "registry:5000/app", newTag: "2"}]
        patchesStrategicMerge: [merge.yaml]
        patchesJson6902:
          - target: {version: v1, kind: Service, name: db}
            patch: '[{"op": "replace", "path": "/spec/ports/0/port", "value": 1}]'
    "#;
    let merge = r#"
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {paused: true}
    "#;
    let built = render(fields, &[("merge.yaml", merge)]);
    assert_eq!(built["Deployment"]["spec"]["replicas"], 3);
    assert_eq!(built["Deployment"]["spec"]["paused"], true);
    assert_eq!(built["Service"]["spec"]["ports"], json!([{"port": 1}]));

    let built = render("images: [{name: 'registry:5000/app', tagSuffix: -a}]", &[]);
    assert_contains(container(&built)["image"].as_str().unwrap(), "app:1-a");
}

#[test]
fn configurations_and_label_fields_reach_a_custom_kind() {
    let fields = r#"
        namePrefix: p-
        configurations: [references.yaml]
        labels:
          - pairs: {team: a}
            fields: [{kind: Backup, path: spec/labels, create: true}]
    "#;
    let references = r#"
        nameReference:
          - kind: Service
            fieldSpecs: [{kind: Backup, path: spec/service}]
    "#;
    let built = render(fields, &[("references.yaml", references)]);
    assert_eq!(built["Backup"]["spec"]["service"], "p-db");
    assert_eq!(built["Backup"]["spec"]["labels"], json!({"team": "a"}));
}

#[test]
fn vars_take_final_names_and_leave_other_variables_alone() {
    let fields = r#"
        nameSuffix: "-1"
        vars:
          - name: PEER
            objref: {apiVersion: v1, kind: Service, name: db}
          - name: PORT
            objref: {apiVersion: v1, kind: Service, name: db}
            fieldref: {fieldPath: "spec.ports[0].port"}
    "#;
    let built = render(fields, &[]);
    assert_eq!(
        container(&built)["args"],
        json!(["--peer=db-1", "--port=5432", "$(OTHER)"])
    );
}

#[test]
fn a_replacement_writes_whole_fields_parts_of_text_and_embedded_json() {
    let fields = r#"
        replacements:
          - source: {kind: Service, name: db}
            targets:
              - select: {kind: Deployment}
                fieldPaths: ["spec.template.spec.containers.[name=app].env.[name=DB].value"]
                options: {create: true}
              - select: {name: nightly}
                fieldPaths: [spec.url]
                options: {delimiter: /, index: 2}
              - select: {name: nightly}
                fieldPaths: [metadata.annotations.options.target.host]
    "#;
    let built = render(fields, &[]);
    assert_eq!(
        container(&built)["env"],
        json!([{"name": "DB", "value": "db"}])
    );
    assert_eq!(built["Backup"]["spec"]["url"], "db://db/all");
    assert_eq!(
        built["Backup"]["metadata"]["annotations"]["options"],
        r#"{"target":{"host":"db"}}"#
    );
}

#[test]
fn built_in_transformers_and_generators_run_from_files_and_inline() {
    let fields = r#"
        generators: [generator.yaml]
        transformers:
          - |
            apiVersion: builtin
            kind: PrefixTransformer
            metadata: {name: prefix}
            prefix: x-
            fieldSpecs: [{kind: Service, path: metadata/name}]
    "#;
    let generator = r#"
        apiVersion: builtin
        kind: ConfigMapGenerator
        metadata: {name: settings}
        literals: [a=1]
    "#;
    let built = render(fields, &[("generator.yaml", generator)]);
    assert_eq!(built["Service"]["metadata"]["name"], "x-db");
    assert_eq!(built["Deployment"]["metadata"]["name"], "web");
    assert_eq!(built["ConfigMap"]["data"], json!({"a": "1"}));
}

#[test]
fn a_file_outside_the_folder_is_read_only_without_the_load_restriction() {
    let folder = tree(
        "",
        &[("kustomization.yaml", "resources: [../base/all.yaml]")],
    );
    assert_contains(&folder.lintel("build prod").failure(), "--load-restrictor");

    let built = render_with_both(&folder, "--load-restrictor LoadRestrictionsNone");
    assert_eq!(built["Service"]["metadata"]["name"], "db");
}

#[test]
fn a_replacement_that_keeps_doubling_a_field_is_refused() {
    let copy_into_itself = r#"
        - source: {kind: Backup, fieldPath: spec}
          targets:
            - select: {kind: Backup}
              fieldPaths: [spec.a, spec.b]
              options: {create: true}
    "#;
    let fields = format!("replacements:\n{}", unindent(copy_into_itself).repeat(40));
    assert_contains(
        &tree(&fields, &[]).lintel("build prod").failure(),
        "may copy 256 MiB in all",
    );
}

#[test]
fn a_helm_chart_is_rendered_by_the_users_kustomize_only_when_a_flag_asks() {
    let chart = "{apiVersion: v2, name: tiny, version: 1.0.0}";
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}";
    let folder = tree(
        "helmCharts: [{name: tiny, releaseName: from-helm}]",
        &[
            ("charts/tiny/Chart.yaml", chart),
            ("charts/tiny/values.yaml", "{}"),
            ("charts/tiny/templates/map.yaml", template),
        ],
    );
    assert_contains_all(
        &folder.lintel("build prod").failure(),
        &["prod/kustomization.yaml:2: helmCharts", "--enable-helm"],
    );

    let mut build = folder.lintel_command("build prod --enable-helm");
    build.env("PATH", tools_path("kustomize helm"));
    assert_contains_all(
        &run(&mut build, "").success(),
        &["name: from-helm", "name: nightly"],
    );

    let without_the_program = folder.lintel("build prod --enable-helm --run-kustomize=./gone");
    assert_contains(&without_the_program.failure(), "cannot run ./gone");
}

#[test]
fn a_plugin_is_refused_by_name_and_no_program_runs_for_a_tree_that_needs_none() {
    let plugin = "{apiVersion: example.com/v1, kind: Signer, metadata: {name: s}}";
    let folder = tree("transformers: [plugin.yaml]", &[("plugin.yaml", plugin)]);
    assert_contains_all(
        &folder.lintel("build prod").failure(),
        &["prod/plugin.yaml:1", "Signer", "--kustomize-arg"],
    );

    let built = folder.lintel("build base --run-kustomize=./gone").success();
    assert_contains(&built, "name: nightly");
}
