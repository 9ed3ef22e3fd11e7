//! How policies decide the response to an AdmissionReview.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{pod_policy, pod_review};
use crate::fixtures::TEAM_NAMESPACE;
use crate::support::{
    AUDIT_EVERYTHING, Folder, Server, admission_review, assert_contains, assert_contains_all,
    command, documents, elements, run, wait_for, wait_until,
};

#[test]
fn without_flags_it_serves_built_in_policies_and_prints_a_curl_command() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");

    let curl_line = wait_for("the curl command", || {
        let stdout = folder.read("stdout");
        let line = stdout.lines().find(|line| line.starts_with("curl"))?;
        Some(line.to_owned())
    });
    let mut shell = command("sh");
    shell.current_dir(folder.root()).args(["-c", &curl_line]);
    assert_contains_all(
        &run(&mut shell, "").success(),
        &[
            r#""allowed":false"#,
            "spec.containers[app].securityContext.privileged: wanted false or nothing, found true",
        ],
    );

    let validated = server.review("/validate?timeout=10s", &pod_review());
    assert_eq!(validated, json!({"uid": "u-1", "allowed": true}));

    let mutated = server.review("/mutate/fail", &pod_review());
    assert_eq!(mutated["patchType"], "JSONPatch");
    let patch = BASE64_STANDARD
        .decode(mutated["patch"].as_str().unwrap())
        .unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&patch).unwrap(),
        json!([{"op": "add", "path": "/metadata/labels", "value": {"lintel.dev/admitted": "true"}}])
    );

    for probe in ["/healthz", "/readyz"] {
        assert_eq!(run(&mut server.curl(probe), "").success(), "ok\n");
    }
}

#[test]
fn each_rule_has_its_own_action_and_errors_follow_the_failure_policy() {
    const IGNORE: &str = "failurePolicy: Ignore";
    let missing_variable = r#"
        validate:
          failureAction: Enforce
          deny:
            conditions:
              - key: "{{ request.object.nothing }}"
                operator: Equals
                value: 1
    "#;
    let two_line_message = r#"
        validate:
          message: "two\nlines"
          deny: {}
    "#;
    let impossible_patch = r#"
        mutate:
          patchesJson6902: |-
            - {op: replace, path: /nothing, value: 1}
    "#;
    let policies = documents(&[
        pod_policy("strict", "", missing_variable),
        pod_policy("lenient", IGNORE, missing_variable),
        pod_policy("quiet", IGNORE, AUDIT_EVERYTHING),
        pod_policy(
            "loud",
            "failurePolicy: Ignore\nemitWarning: true",
            two_line_message,
        ),
        pod_policy("patch", "", impossible_patch),
    ]);
    let folder = Folder::with_files(&[("p.yaml", &policies)]);
    let server = Server::start(&folder, "--policies p.yaml");

    assert_contains(
        &server.denial("/validate/fail", &pod_review()),
        "\n\nresource Pod/shop/web was blocked due to the following policies \n\n\
         strict:\n  r: 'failed to check",
    );
    assert_contains(
        &server.denial("/mutate", &pod_review()),
        "mutation policy patch error: failed to apply policy patch rules [r: ",
    );

    let response = server.review("/validate/ignore", &pod_review());
    assert_eq!(response["allowed"], true);
    let warnings = elements(&response["warnings"]);
    assert_contains(
        warnings[0].as_str().unwrap(),
        "policy lenient.r: failed to check deny conditions",
    );
    assert_eq!(warnings[1..], ["policy loud.r: two lines"]);

    let labels = [
        r#"policy_name="quiet""#,
        r#"rule_result="fail""#,
        r#"policy_validation_mode="audit""#,
    ];
    wait_until("the Audit result to be counted", || {
        server.metric("kyverno_policy_results_total", &labels) == 1.0
    });
    assert_eq!(server.log_entries("could not be evaluated").len(), 3);
}

#[test]
fn a_generate_rule_only_logs_its_objects() {
    let folder = Folder::new();
    let server = Server::start(&folder, "--policies EXAMPLES/policies");
    assert!(server.allows("/validate", &admission_review(TEAM_NAMESPACE)));

    let objects: Vec<_> = server
        .log_entries("would generate")
        .iter()
        .map(|entry| entry["object"].clone())
        .collect();
    assert_eq!(
        objects,
        ["ConfigMap team-a/settings", "Secret team-a/pull-secret"]
    );
}
