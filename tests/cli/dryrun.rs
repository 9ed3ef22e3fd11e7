//! `lintel dryrun`.

use insta::assert_snapshot;

use crate::support::{
    Folder, LINTEL, assert_contains, assert_contains_all, command, indent, manifest, run, yaml,
};
use crate::transcript;

/// Returns a ConfigurationPolicy that requires one object, whose definition starts on line 12.
fn policy_requiring(object: &str) -> String {
    let spec = r#"
        remediationAction: enforce
        namespaceSelector:
          include: [default]
        object-templates:
          - complianceType: musthave
            objectDefinition:
    "#;
    let api_version = "policy.open-cluster-management.io/v1";
    manifest(api_version, "ConfigurationPolicy", "p", spec) + &indent(object, 8)
}

fn service_for_app(app: &str) -> String {
    let service = r#"
        apiVersion: v1
        kind: Service
        metadata:
          name: web
        spec:
          ports:
            - port: 80
          selector:
            app: '$APP'
    "#;
    service.replace("$APP", app)
}

fn folder_with_service_policy() -> Folder {
    let policy = policy_requiring(&service_for_app("{{ .ObjectName }}"));
    Folder::with_files(&[("p.yaml", &policy)])
}

#[test]
fn drift_is_a_diff_and_exit_code_2() {
    let folder = folder_with_service_policy();
    let arguments = "dryrun -p p.yaml --no-colors --status-path status.yaml";
    assert_snapshot!(transcript(
        &folder.lintel_with_stdin(arguments, &service_for_app("db"))
    ));
    assert_eq!(
        yaml(&folder.read("status.yaml"))["compliant"],
        "NonCompliant"
    );
}

#[test]
fn a_compliant_object_gets_only_the_message() {
    let output = folder_with_service_policy().lintel_with_stdin(
        "dryrun -p p.yaml --print-diffs=false",
        &service_for_app("web"),
    );
    assert_eq!(
        output.success(),
        "# Compliance messages:\n\
         Compliant; notification - services [web] found as specified in namespace default\n"
    );
}

#[test]
fn apply_resolves_the_same_template() {
    let output =
        folder_with_service_policy().lintel_with_stdin("apply p.yaml -r -", &service_for_app("db"));
    assert_contains(&output.stdout, r#"wanted "web""#);
}

#[test]
fn bad_input_is_exit_code_1_and_no_report() {
    let assert_error = |policy: &str, objects: &str, cause: &str| {
        let folder = Folder::with_files(&[("p.yaml", policy)]);
        let output = folder.lintel_with_stdin("dryrun -p p.yaml", objects);
        assert_eq!(output.code, 1, "{output:?}");
        assert_eq!(output.stdout, "");
        assert_contains_all(&output.stderr, &["Error: ", cause]);
    };
    let valid = policy_requiring(&service_for_app("web"));
    let unknown_kind = r#"
        apiVersion: a/v1
        kind: Widget
    "#;

    let unknown_function = policy_requiring(&service_for_app("{{ nope }}"));
    assert_error(&unknown_function, "", r#"function "nope" not defined"#);
    assert_error(
        &policy_requiring(unknown_kind),
        "",
        "couldn't find mapping resource with kind Widget",
    );
    assert_error(&valid, unknown_kind, "--mappings-file");
    assert_error(
        &(valid + "  severty: low"),
        "",
        "p.yaml:21: spec.severty: unknown field",
    );
}

#[test]
#[ignore = "needs upstream's policies, in the folder that OCM_CORPUS names"]
fn recorded_policies_load() {
    let root = std::env::var("OCM_CORPUS").unwrap() + "/collection";
    let index = std::fs::read_to_string(format!("{root}/index.tsv")).unwrap();
    let rows: Vec<_> = index.lines().skip(1).collect();
    assert!(!rows.is_empty());

    let mut wrong_rows = rows;
    wrong_rows.retain(|row| !loads_as_recorded(&root, row));
    assert!(wrong_rows.is_empty(), "{wrong_rows:#?}");
}

/// Returns whether `apply` and `dryrun` treat a policy as its row in the corpus's index says.
fn loads_as_recorded(root: &str, row: &str) -> bool {
    let columns: Vec<_> = row.split('\t').collect();
    let file = format!("{root}/{}", columns[0]);
    let has_hub_templates = columns[6] == "yes";
    let has_unknown_field = columns[8].starts_with("unknown:");

    let unrelated_object = "{apiVersion: a/v1, kind: Unrelated, metadata: {name: a}}";
    let apply = run(
        command(LINTEL).args(["apply", &file, "-r", "-"]),
        unrelated_object,
    );
    let dryrun = run(command(LINTEL).args(["dryrun", "-p", &file]), "");
    if has_unknown_field {
        return apply.stderr.contains("unknown field") && dryrun.stderr.contains("unknown field");
    }
    apply.is_success()
        && !dryrun.stderr.contains("unable to read")
        && !dryrun.stderr.contains("failed to parse")
        && dryrun.stdout.contains("to resolve hub templates") == has_hub_templates
}
