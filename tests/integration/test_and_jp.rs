//! `lintel test`, `lintel jp` and completions.

use serde_json::{Value, json};

use crate::support::{Folder, assert_has, policy, project};

/// A test of the example policies, with these results.
fn suite(results: &str) -> Folder {
    let examples = project("examples");
    let test = json!({
        "policies": [format!("{examples}/policies")],
        "resources": [format!("{examples}/good-pod.yaml"), "others.yaml"],
        "results": crate::support::yaml(results),
    });
    Folder::with(&[
        ("a/.hidden/kyverno-test.yaml", &test.to_string()),
        (
            "a/.hidden/others.yaml",
            "{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}",
        ),
        (
            "a/.hidden/patched.yaml",
            &std::fs::read_to_string(format!("{examples}/good-pod.yaml"))
                .unwrap()
                .replace("  name: good", "  name: good\n  labels: {team: a}"),
        ),
        (
            "a/.hidden/made.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: team-a, labels: {role: settings}}, data: {owner: a, logLevel: info}}",
        ),
    ])
}

#[test]
fn the_example_passes() {
    assert_has(
        &Folder::with(&[]).lintel("test EXAMPLES", "").ok(),
        &["Test Summary: 3 tests passed and 0 tests failed"],
    );
}

#[test]
fn outcomes_are_compared_exactly() {
    let pods = "policy: tidy-pods, rule: pinned-images";
    let cases = [
        (format!("{pods}, resources: [default/good], result: pass"), "Pass pass Ok"),
        (format!("{pods}, resources: [team-a], result: skip"), "Pass excluded Excluded"),
        ("policy: furnish-namespaces, rule: settings, resources: [team-a], result: pass, generatedResource: made.yaml".into(), "Pass pass Ok"),
        (format!("{pods}, resources: [good], result: fail"), "Fail pass Want fail, got pass"),
        (format!("{pods}, resources: [team-a], result: pass"), "Fail excluded Want pass, got no result"),
        (format!("{pods}, resources: [goood], result: skip"), "Fail excluded Not found: unknown resource `goood`; did you mean `good`?"),
        ("policy: tidy-pods, rule: pinned-image, result: skip".into(), "Fail excluded Not found: unknown rule `pinned-image`"),
        ("policy: tidy, rule: pinned-images, result: skip".into(), "Fail excluded Not found: unknown policy `tidy`"),
    ];
    for (result, wanted) in cases {
        let ran = suite(&format!("[{{{result}}}]")).lintel("test . -o json", "");
        let row = serde_json::from_str::<Value>(&ran.stdout).unwrap()[0].take();
        let said = ["RESULT", "ACTUAL", "REASON"]
            .map(|key| row[key].as_str().unwrap())
            .join(" ");
        assert!(
            said.starts_with(wanted) && (ran.code == 0) == said.starts_with("Pass"),
            "{result}: {said}, exit {}",
            ran.code
        );
    }
}

#[test]
fn a_wrong_object_is_shown_as_a_diff_and_filters_narrow_the_run() {
    let folder = suite(
        "[{policy: tidy-pods, rule: default-team, resources: [good], result: pass, patchedResources: patched.yaml}, \
          {policy: tidy-pods, rule: memory-limits, resources: [good, '<a&b>'], result: pass}]",
    );
    assert_has(
        &folder.lintel("test a --fail-only", "").stdout,
        &[
            "Resource diff",
            "-    team: a\n+    team: unassigned\n",
            "1 tests passed and 2 tests failed",
        ],
    );
    assert_has(
        &folder
            .lintel("test a -t rule=memory-*,resource=good", "")
            .ok(),
        &["1 tests passed and 0 tests failed"],
    );
    assert_has(
        &folder.lintel("test a -o junit", "").stdout,
        &[
            r#"<testsuites tests="3" failures="2" errors="0">"#,
            r#"name="&lt;a&amp;b&gt;""#,
        ],
    );
    assert_has(
        &folder.lintel("test a -o markdown", "").stdout,
        &[r"| \<a\&b\> | Fail |"],
    );
}

#[test]
fn a_test_that_cannot_run_fails() {
    let folder = Folder::with(&[("kyverno-test.yaml", "policies: []\nresluts: []\n")]);
    assert_has(
        &folder.lintel("test .", "").refused(),
        &["kyverno-test.yaml:2: resluts: unknown field `resluts`; did you mean `results`?"],
    );
    folder.lintel("test . -f other.yaml", "").ok();
    folder
        .lintel("test . -f other.yaml --require-tests", "")
        .refused();
}

#[test]
fn jp_queries_explains_and_parses() {
    let folder = Folder::with(&[]);
    assert_eq!(
        folder
            .lintel(
                "jp query -c spec.containers[].name -i EXAMPLES/bad-pod.yaml",
                ""
            )
            .ok(),
        "# spec.containers[].name\n[\"app\",\"proxy\"]\n"
    );
    assert_eq!(
        folder.lintel("jp query -u to_upper(a)", "a: b").ok(),
        "# to_upper(a)\nB\n"
    );
    assert_has(
        &folder.lintel("jp query missing", "a: b").refused(),
        &["Unknown key \"missing\" in path"],
    );
    assert_has(
        &folder.lintel("jp function truncate", "").ok(),
        &["Signature: truncate(string, number) string"],
    );
    assert_eq!(
        folder.lintel("jp parse a|b", "").ok(),
        "# a|b\nPipe\n  Field \"a\"\n  Field \"b\"\n"
    );
    assert_has(
        &folder.lintel("completion bash", "").ok(),
        &["--policy-report"],
    );
}

#[test]
fn a_test_that_checks_nothing_fails() {
    let folder =
        suite("[{policy: tidy-pods, rule: pinned-images, resources: [good], result: pass}]");
    folder.write("b/kyverno-test.yaml", "# lost in a merge\n");
    assert_has(
        &folder.lintel("test .", "").refused(),
        &["b/kyverno-test.yaml: the file holds no test"],
    );

    let results = json!([{"policy": "tidy-pods", "rule": "pinned-images", "result": "pass"}]);
    let test = json!({"policies": [project("examples/policies")], "resources": ["none.yaml"], "results": results});
    folder.write("b/kyverno-test.yaml", &test.to_string());
    folder.write("b/none.yaml", "");
    assert_has(
        &folder.lintel("test b", "").stdout,
        &[
            "the test has no resource",
            "0 tests passed and 1 tests failed",
        ],
    );
}

#[test]
fn a_result_finds_its_policy_among_those_of_one_name_and_values_give_the_operation() {
    let in_cel = "{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {\
                  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [DELETE], \
                  resources: [secrets]}]}, validations: [{expression: 'oldObject.metadata.name == \"a\"'}]}}\n";
    let test = "{policies: [p.yaml], resources: [a.yaml], values: {globalValues: {request.operation: DELETE}}, results: [\
                {policy: p, rule: r, resources: [a], result: fail}, \
                {policy: p, isValidatingPolicy: true, resources: [a], result: pass}]}";
    let folder = Folder::with(&[
        (
            "p.yaml",
            &(in_cel.to_owned() + &policy("p", "", "Secret", "validate: {deny: {}}")),
        ),
        (
            "a.yaml",
            "{apiVersion: v1, kind: Secret, metadata: {name: a}}",
        ),
        ("kyverno-test.yaml", test),
    ]);
    assert_has(
        &folder.lintel("test .", "").ok(),
        &["2 tests passed and 0 tests failed"],
    );
}
