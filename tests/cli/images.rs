//! The commands with `--registry`, against a real registry and real signatures.

use serde_json::Value;

use crate::support::images::{Behaviour, Format, Front, Image, Registry, Signer, pod};
use crate::support::{
    Folder, Output, assert_contains, assert_contains_all, assert_lacks, documents, elements, run,
    yaml,
};

const CLASSIC_POLICY: &str = r#"
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: signed
    spec:
      rules:
        - name: release
          match:
            any:
              - resources:
                  kinds: [Pod]
          verifyImages:
            - imageReferences: ["127.0.0.1:*"]
              failureAction: Enforce
              attestors:
                - entries:
                    - keys:
                        publicKeys: $KEY
                        rekor: {ignoreTlog: true}
"#;

const CEL_POLICY: &str = r#"
    apiVersion: policies.kyverno.io/v1
    kind: ImageValidatingPolicy
    metadata:
      name: signed
    spec:
      validationActions: [Deny]
      matchConstraints:
        resourceRules:
          - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      matchImageReferences:
        - glob: "127.0.0.1:*"
      attestors:
        - name: release
          cosign:
            key:
              data: $KEY
            ctlog: {insecureIgnoreTlog: true}
      validations:
        - expression: images.containers.all(i, verifyImageSignatures(i, [attestors.release]) > 0)
          message: every image must be signed
"#;

const TEST: &str = r#"
    apiVersion: cli.kyverno.io/v1alpha1
    kind: Test
    metadata:
      name: signed
    policies: [classic.yaml]
    resources: [good.yaml, bad.yaml]
    results:
      - {policy: signed, rule: release, kind: Pod, resources: [good], result: pass}
      - {policy: signed, rule: release, kind: Pod, resources: [bad], result: fail}
"#;

const POLICIES: [&str; 2] = ["classic.yaml", "cel.yaml"];

/// A folder with both policies, the test, and the Pods `good` (signed) and `bad` (unsigned).
struct Setup {
    folder: Folder,
    front: Front,
    signed: Image,
    _registry: Registry,
}

impl Setup {
    fn new() -> Self {
        let registry = Registry::start();
        let front = Front::start(&registry, Behaviour::Forward);
        let signer = Signer::new();
        let signed = signer.sign(registry.push("app:signed"), Format::Tag);
        let signed = signed.behind(&front);
        let unsigned = registry.push("app:unsigned").behind(&front);
        let folder = Folder::with_files(&[
            ("classic.yaml", &signer.fill_in(CLASSIC_POLICY)),
            ("cel.yaml", &signer.fill_in(CEL_POLICY)),
            ("good.yaml", &pod("good", &[&signed.tagged()])),
            ("bad.yaml", &pod("bad", &[&unsigned.tagged()])),
            ("kyverno-test.yaml", TEST),
        ]);
        Self {
            folder,
            front,
            signed,
            _registry: registry,
        }
    }

    /// Runs lintel with the folder's Docker logins, and not the user's.
    fn lintel(&self, arguments: &str) -> Output {
        let mut lintel = self.folder.lintel_command(arguments);
        run(lintel.env("DOCKER_CONFIG", self.folder.path("docker")), "")
    }
}

#[test]
fn apply_prints_the_pinned_pod_and_fails_an_unsigned_one() {
    let setup = Setup::new();
    for policy in POLICIES {
        let printed = setup.lintel(&format!("apply {policy} -r good.yaml --registry --stdin"));
        let pod = yaml(printed.success().trim_end_matches("---\n"));
        assert_eq!(pod["spec"]["containers"][0]["image"], setup.signed.pinned());

        let output = setup.lintel(&format!("apply {policy} -r bad.yaml --registry"));
        assert_eq!(output.code, 1, "{output:?}");
        assert_contains_all(&output.stdout, &["no signatures found", "error: 0"]);
    }
}

#[test]
fn apply_uses_dockers_login_and_counts_an_outage_as_an_error() {
    let setup = Setup::new();
    let apply = || setup.lintel("apply classic.yaml -r good.yaml --registry");
    setup.front.set(Behaviour::DemandLogin("ada:secret"));
    assert_contains(&apply().stdout, "UNAUTHORIZED");

    let config = r#"{"auths": {"$HOST": {"username": "ada", "password": "secret"}}}"#;
    let config = config.replace("$HOST", &setup.front.host);
    setup.folder.write("docker/config.json", &config);
    assert_contains(&apply().success(), "fail: 0");

    setup.front.set(Behaviour::Down);
    let output = apply();
    assert!(!output.is_success(), "{output:?}");
    assert_contains_all(&output.stdout, &["503", "fail: 0"]);
}

#[test]
fn test_checks_the_expected_results_against_the_registry() {
    let setup = Setup::new();
    let printed = setup.lintel("test . --registry").success();
    assert_contains(&printed, "2 tests passed and 0 tests failed");

    let too_hopeful = TEST.replace("result: fail", "result: pass");
    setup.folder.write("kyverno-test.yaml", &too_hopeful);
    let output = setup.lintel("test . --registry");
    assert_eq!(output.code, 1, "{output:?}");
    assert_contains(&output.stdout, "1 tests passed and 1 tests failed");
}

#[test]
fn explain_shows_the_digest_or_the_cause() {
    let setup = Setup::new();
    for policy in POLICIES {
        let explain = |pod| setup.lintel(&format!("explain {policy} -r {pod} --registry"));
        let good = explain("good.yaml").success();
        assert_contains(&good, &setup.signed.digest);
        assert_lacks(&good, "no signatures found");
        assert_contains(&explain("bad.yaml").success(), "no signatures found");
    }
}

#[test]
fn impact_lists_the_unsigned_pod_as_denied() {
    let setup = Setup::new();
    let unrelated = CLASSIC_POLICY
        .replace("[Pod]", "[Service]")
        .replace("$KEY", "k8s://a/b");
    setup.folder.write("current.yaml", &documents(&[unrelated]));
    for policy in POLICIES {
        let printed = setup.lintel(&format!(
            "impact {policy} --current current.yaml -r good.yaml -r bad.yaml --registry -o json"
        ));
        let report: Value = serde_json::from_str(&printed.success()).unwrap();
        let groups = elements(&report["groups"]);
        let denied = groups.iter().find(|group| group["effect"] == "denied");
        let workloads = &denied.unwrap_or_else(|| panic!("{report}"))["workloads"];
        assert_eq!(elements(workloads).len(), 1, "{report}");
        assert_contains_all(&workloads.to_string(), &["bad", "no signatures found"]);
    }
}

#[test]
fn without_the_flag_each_command_names_it_and_asks_no_registry() {
    let setup = Setup::new();
    for arguments in [
        "apply classic.yaml -r good.yaml",
        "apply cel.yaml -r good.yaml",
        "test .",
        "explain classic.yaml -r good.yaml",
        "impact classic.yaml --current cel.yaml -r good.yaml",
    ] {
        let output = setup.lintel(arguments);
        assert_contains(&(output.stdout + &output.stderr), "--registry");
    }
    assert!(!setup.lintel("apply classic.yaml -r good.yaml").is_success());
    assert_eq!(setup.front.requests(), 0);
}
