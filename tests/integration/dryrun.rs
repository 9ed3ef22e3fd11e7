//! `lintel dryrun`.

use std::process::Command;

use crate::support::{ControlPlane, Folder, LINTEL, assert_has, run, yaml};

fn policy(definition: &str) -> String {
    format!(
        "apiVersion: policy.open-cluster-management.io/v1\nkind: ConfigurationPolicy\nmetadata: {{name: p}}\nspec:\n  \
         remediationAction: enforce\n  namespaceSelector: {{include: [default]}}\n  \
         object-templates: [{{complianceType: musthave, objectDefinition: {definition}}}]\n"
    )
}

fn service(spec: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{ports: [{{port: 80}}], {spec}}}}}"
    )
}

#[test]
fn drift_is_a_diff_and_exit_code_2() {
    let folder = Folder::with(&[(
        "p.yaml",
        &policy(&service("selector: {app: '{{ .ObjectName }}'}")),
    )]);
    let ran = folder.lintel(
        "dryrun -p p.yaml --no-colors --status-path status.yaml",
        &service("selector: {app: db}"),
    );
    assert_eq!(
        (ran.code, &*ran.stderr),
        (2, "Error: policy is NonCompliant\n")
    );
    assert_has(
        &ran.stdout,
        &[
            "v1 Service default/web:\n",
            "\n-    app: db\n+    app: web\n",
            "[web] found but not as",
        ],
    );
    assert_eq!(
        yaml(&folder.read("status.yaml"))["compliant"],
        "NonCompliant"
    );
    assert_eq!(
        folder
            .lintel(
                "dryrun -p p.yaml --print-diffs=false",
                &service("selector: {app: web}")
            )
            .ok(),
        "# Compliance messages:\nCompliant; notification - services [web] found as specified in namespace default\n"
    );
    assert_has(
        &folder
            .lintel("apply p.yaml -r -", &service("selector: {app: db}"))
            .stdout,
        &[r#"wanted "web""#],
    );
}

#[test]
fn bad_input_is_exit_code_1_and_no_report() {
    let cases = [
        (
            policy(&service("a: '{{ nope }}'")),
            "",
            r#"function "nope" not defined"#,
        ),
        (
            policy("{apiVersion: a/v1, kind: Widget}"),
            "",
            "couldn't find mapping resource with kind Widget",
        ),
        (
            policy(&service("")),
            "{apiVersion: a/v1, kind: Widget}",
            "--mappings-file",
        ),
        (
            policy(&service("")) + "  severty: low",
            "",
            "p.yaml:8: spec.severty: unknown field",
        ),
    ];
    for (policy, objects, cause) in cases {
        let ran = Folder::with(&[("p.yaml", &policy)]).lintel("dryrun -p p.yaml", objects);
        assert_eq!((ran.code, &*ran.stdout), (1, ""));
        assert_has(&ran.stderr, &["Error: ", cause]);
    }
}

#[test]
fn from_a_cluster_the_server_decides_and_nothing_changes() {
    let cluster = ControlPlane::start();
    cluster.apply(&service("")).ok();
    let before = cluster.get("service web");
    let dryrun = |arguments: &str, spec| {
        let mut lintel = Command::new(LINTEL);
        run(
            lintel
                .env("KUBECONFIG", cluster.kubeconfig())
                .arg("dryrun")
                .args(arguments.split(' ')),
            &policy(&service(spec)),
        )
    };
    let told = |spec| dryrun("-p - --from-cluster --no-colors", spec).stdout;
    assert_has(&told("publishNotReadyAddresses: false"), &["\nCompliant; "]);
    assert_has(
        &told("publishNotReadyAddresses: true"),
        &["\n+  publishNotReadyAddresses: true\n"],
    );
    assert_has(
        &told("clusterIP: None"),
        &["\n+  clusterIP: None\n", "found but not as specified"],
    );
    assert_has(&told("nope: 1"), &["Error validating the object web"]);
    assert_has(
        &dryrun("generate", "").ok(),
        &["kind: Service\n  plural: services\n  scope: namespace\n"],
    );
    assert_eq!(cluster.get("service web"), before);
}

#[test]
#[ignore = "needs upstream's policies, in the folder that OCM_CORPUS names"]
fn recorded_policies_load() {
    let root = std::env::var("OCM_CORPUS").unwrap() + "/collection";
    let index = std::fs::read_to_string(format!("{root}/index.tsv")).unwrap();
    let is_wrong = |row: &&str| {
        let fields: Vec<_> = row.split('\t').collect();
        let file = format!("{root}/{}", fields[0]);
        let pod = "{apiVersion: a/v1, kind: Unrelated, metadata: {name: a}}";
        let applied = run(Command::new(LINTEL).args(["apply", &file, "-r", "-"]), pod);
        let ran = run(Command::new(LINTEL).args(["dryrun", "-p", &file]), "");
        if fields[8].starts_with("unknown:") {
            return !(applied.stderr.contains("unknown field")
                && ran.stderr.contains("unknown field"));
        }
        let is_loaded = applied.code == 0
            && !ran.stderr.contains("unable to read")
            && !ran.stderr.contains("failed to parse");
        !is_loaded || ran.stdout.contains("to resolve hub templates") != (fields[6] == "yes")
    };
    assert!(index.lines().count() > 1);
    assert_eq!(
        index.lines().skip(1).filter(is_wrong).collect::<Vec<_>>(),
        [""; 0]
    );
}
