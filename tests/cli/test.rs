//! `lintel test`.

use insta::assert_snapshot;
use serde_json::Value;

use crate::fixtures::{BARE_POD, TEAM_NAMESPACE};
use crate::support::{
    AUDIT_EVERYTHING, Folder, assert_contains, assert_contains_all, documents, indent,
    one_rule_policy, read_repo_file, repo_path, yaml,
};
use crate::transcript;

/// Returns a folder with a test of the example policies, which expects `results`. The test is in a
/// hidden folder below `a`, where `lintel test` must find it.
fn folder_with_test(results: &str) -> Folder {
    let examples = repo_path("examples");
    let test = format!(
        "
        policies: ['{examples}/policies']
        resources: ['{examples}/good-pod.yaml', namespace.yaml]
        results:"
    );
    let generated = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: settings
          namespace: team-a
          labels: {role: settings}
        data: {owner: a, logLevel: info}
    "#;
    let wrongly_patched = read_repo_file("examples/good-pod.yaml")
        .replace("  name: good", "  name: good\n  labels: {team: a}");
    Folder::with_files(&[
        (
            "a/.hidden/kyverno-test.yaml",
            &(indent(&test, 0) + &indent(results, 2)),
        ),
        ("a/.hidden/namespace.yaml", TEAM_NAMESPACE),
        ("a/.hidden/generated.yaml", generated),
        ("a/.hidden/patched.yaml", &wrongly_patched),
    ])
}

/// Runs a test with one expected result. `expected` starts the row `RESULT ACTUAL REASON`.
#[track_caller]
fn assert_row(result: &str, expected: &str) {
    let output = folder_with_test(result).lintel("test . -o json");
    let rows: Value = serde_json::from_str(&output.stdout).unwrap();
    let columns = ["RESULT", "ACTUAL", "REASON"].map(|key| rows[0][key].as_str().unwrap());
    let row = columns.join(" ");
    assert!(row.starts_with(expected), "{row}");
    assert_eq!(output.is_success(), row.starts_with("Pass"), "{output:?}");
}

fn pinned_images_result(resource: &str, result: &str) -> String {
    format!(
        "
        - policy: tidy-pods
          rule: pinned-images
          resources: [{resource}]
          result: {result}"
    )
}

#[test]
fn results_are_compared_exactly() {
    assert_row(
        &pinned_images_result("default/good", "pass"),
        "Pass pass Ok",
    );
    assert_row(
        &pinned_images_result("good", "fail"),
        "Fail pass Want fail, got pass",
    );
    assert_row(
        &pinned_images_result("team-a", "skip"),
        "Pass excluded Excluded",
    );
    assert_row(
        &pinned_images_result("team-a", "pass"),
        "Fail excluded Want pass, got no result",
    );

    let generated = r#"
        - policy: furnish-namespaces
          rule: settings
          resources: [team-a]
          result: pass
          generatedResource: generated.yaml
    "#;
    assert_row(generated, "Pass pass Ok");
}

#[test]
fn an_unknown_resource_rule_or_policy_fails() {
    assert_row(
        &pinned_images_result("goood", "skip"),
        "Fail excluded Not found: unknown resource `goood`; did you mean `good`?",
    );
    assert_row(
        "- {policy: tidy-pods, rule: pinned-image, result: skip}",
        "Fail excluded Not found: unknown rule `pinned-image`",
    );
    assert_row(
        "- {policy: tidy, rule: pinned-images, result: skip}",
        "Fail excluded Not found: unknown policy `tidy`",
    );
}

/// One result has the wrong patched object, one passes, and one has a resource named with markup.
const MIXED_RESULTS: &str = r#"
    - policy: tidy-pods
      rule: default-team
      resources: [good]
      result: pass
      patchedResources: patched.yaml
    - policy: tidy-pods
      rule: memory-limits
      resources: [good, <a&b>]
      result: pass
"#;

#[test]
fn a_wrong_object_is_shown_as_a_diff() {
    let output = folder_with_test(MIXED_RESULTS).lintel("test a --fail-only");
    assert_snapshot!(transcript(&output));
}

#[test]
fn a_selector_narrows_the_run() {
    let output = folder_with_test(MIXED_RESULTS).lintel("test a -t rule=memory-*,resource=good");
    assert_contains(&output.success(), "1 tests passed and 0 tests failed");
}

#[test]
fn junit_and_markdown_escape_markup() {
    let folder = folder_with_test(MIXED_RESULTS);
    assert_snapshot!("junit", folder.lintel("test a -o junit").stdout);
    assert_snapshot!("markdown", folder.lintel("test a -o markdown").stdout);
}

#[test]
fn a_test_file_with_an_unknown_field_fails() {
    let test = r#"
        policies: []
        resluts: []
    "#;
    assert_contains(
        &Folder::with_files(&[("kyverno-test.yaml", test)])
            .lintel("test .")
            .failure(),
        "kyverno-test.yaml:2: resluts: unknown field `resluts`; did you mean `results`?",
    );
}

#[test]
fn finding_no_test_file_fails_only_on_request() {
    let folder = Folder::with_files(&[("kyverno-test.yaml", "resluts: []")]);
    folder.lintel("test . -f other.yaml").success();
    folder
        .lintel("test . -f other.yaml --require-tests")
        .failure();
}

#[test]
fn a_test_that_checks_nothing_fails() {
    let folder = folder_with_test(&pinned_images_result("good", "pass"));
    folder.write("b/kyverno-test.yaml", "# lost in a merge\n");
    assert_contains(
        &folder.lintel("test .").failure(),
        "b/kyverno-test.yaml: the file holds no test",
    );

    let without_resources = r#"
        policies: ["$POLICIES"]
        resources: [none.yaml]
        results:
          - {policy: tidy-pods, rule: pinned-images, result: pass}
    "#;
    let policies = repo_path("examples/policies");
    folder.write(
        "b/kyverno-test.yaml",
        &without_resources.replace("$POLICIES", &policies),
    );
    folder.write("b/none.yaml", "");
    assert_contains_all(
        &folder.lintel("test b").stdout,
        &[
            "the test has no resource",
            "0 tests passed and 1 tests failed",
        ],
    );
}

#[test]
fn a_result_picks_its_policy_by_kind_and_values_give_the_operation() {
    let validating_policy = r#"
        apiVersion: policies.kyverno.io/v1
        kind: ValidatingPolicy
        metadata:
          name: p
        spec:
          matchConstraints:
            resourceRules:
              - apiGroups: [""]
                apiVersions: [v1]
                operations: [DELETE]
                resources: [secrets]
          validations:
            - expression: oldObject.metadata.name == "a"
    "#;
    let secret = r#"
        apiVersion: v1
        kind: Secret
        metadata:
          name: a
    "#;
    let test = r#"
        policies: [p.yaml]
        resources: [secret.yaml]
        values:
          globalValues:
            request.operation: DELETE
        results:
          - {policy: p, rule: r, resources: [a], result: fail}
          - {policy: p, isValidatingPolicy: true, resources: [a], result: pass}
    "#;
    let cluster_policy = one_rule_policy("p", "Secret", AUDIT_EVERYTHING);
    let folder = Folder::with_files(&[
        ("p.yaml", &documents(&[validating_policy, &cluster_policy])),
        ("secret.yaml", secret),
        ("kyverno-test.yaml", test),
    ]);
    assert_contains(
        &folder.lintel("test .").success(),
        "2 tests passed and 0 tests failed",
    );
}

#[test]
fn an_expected_file_may_lack_some_objects_unless_the_test_forbids_that() {
    let rule = "mutate: {patchStrategicMerge: {metadata: {labels: {seen: a}}}}";
    let patched = indent(BARE_POD, 0) + "  labels: {seen: a}";
    let folder = Folder::with_files(&[
        ("p.yaml", &one_rule_policy("p", "Pod", rule)),
        (
            "pods.yaml",
            &documents(&[BARE_POD, &BARE_POD.replace("web", "db")]),
        ),
        ("web.yaml", &patched),
    ]);
    for (fields, passes) in [
        ("resources: [web, db]", true),
        ("resources: [web, db], failOnMissingResources: true", false),
        ("resources: [db]", false),
    ] {
        let test = format!(
            "
            policies: [p.yaml]
            resources: [pods.yaml]
            results:
              - {{policy: p, result: pass, patchedResources: web.yaml, {fields}}}"
        );
        folder.write("kyverno-test.yaml", &test);
        let output = folder.lintel("test . -o json");
        assert_eq!(output.is_success(), passes, "{fields}");
        assert_eq!(yaml(&output.stdout)[0]["RULE"], "r");
    }
}
