//! `lintel apply`.

use insta::assert_snapshot;
use regex::Regex;
use serde_json::{Value, json};

use crate::fixtures::{BARE_POD, TEAM_NAMESPACE};
use crate::support::{
    AUDIT_EVERYTHING, Folder, Output, assert_contains, cluster_policy, documents, elements,
    manifest, one_rule_policy, read_repo_file, yaml,
};
use crate::transcript;

#[test]
fn the_output_shows_each_failure_and_ends_with_kyvernos_summary() {
    let output = Folder::new()
        .lintel("apply EXAMPLES/policies -r EXAMPLES/bad-pod.yaml,EXAMPLES/good-pod.yaml");
    assert_snapshot!(transcript(&output));
    // Scripts match this line, with its trailing space.
    let summary = "\npass: 4, fail: 2, warn: 0, error: 0, skip: 0 \n";
    assert!(output.stdout.ends_with(summary), "{}", output.stdout);
}

#[test]
fn the_exit_code_follows_the_warning_flags() {
    let folder = Folder::with_files(&[
        ("audit.yaml", &one_rule_policy("p", "Pod", AUDIT_EVERYTHING)),
        (
            "other.yaml",
            &one_rule_policy("p", "Service", AUDIT_EVERYTHING),
        ),
    ]);
    for (arguments, expected) in [
        ("audit.yaml", 1),
        ("audit.yaml --audit-warn", 0),
        ("audit.yaml --audit-warn --warn-exit-code 3", 3),
        ("other.yaml --warn-exit-code 3", 0),
        ("other.yaml --warn-exit-code 3 --warn-no-pass", 3),
    ] {
        let output = folder.lintel_with_stdin(&format!("apply {arguments} -r -"), BARE_POD);
        assert_eq!(output.code, expected, "{arguments}");
    }
}

#[test]
fn values_users_and_exceptions_stand_in_for_a_cluster() {
    let spec = r#"
        background: false
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [Pod]
                    namespaceSelector:
                      matchLabels: {tier: prod}
            context:
              - name: cm
                configMap: {namespace: a, name: b}
            validate:
              message: "{{ cm.data.k }} {{ serviceAccountName }} {{ request.operation }}"
              deny: {}
    "#;
    let values = r#"
        namespaceSelector:
          - name: shop
            labels: {tier: prod}
        policies:
          - name: p
            rules:
              - name: r
                values:
                  cm.data.k: v
    "#;
    let user = r#"
        userInfo:
          username: system:serviceaccount:ci:deployer
    "#;
    let exception = r#"
        apiVersion: kyverno.io/v2
        kind: PolicyException
        metadata:
          name: e
        spec:
          exceptions:
            - policyName: p
              ruleNames: [r]
          match:
            any:
              - resources:
                  names: [web]
    "#;
    let folder = Folder::with_files(&[
        ("p.yaml", &cluster_policy("p", spec)),
        ("values.yaml", values),
        ("user.yaml", user),
        ("exception.yaml", exception),
    ]);
    let apply = |flags: &str, manifests: &str| {
        let common = "apply p.yaml -r - -f values.yaml -u user.yaml --set request.operation=DELETE";
        folder.lintel_with_stdin(&format!("{common} {flags}"), manifests)
    };

    assert_contains(&apply("", BARE_POD).stdout, "1 - r v deployer DELETE");
    assert_contains(&apply("-e exception.yaml", BARE_POD).success(), "skip: 1");
    let pod_and_exception = documents(&[BARE_POD, exception]);
    assert_contains(
        &apply("--exceptions-with-resources", &pod_and_exception).success(),
        "skip: 1",
    );
}

const APPLY_TO_GOOD_POD: &str = "apply EXAMPLES/policies/pods.yaml -r EXAMPLES/good-pod.yaml";

#[test]
fn the_stdin_flag_prints_only_the_mutated_objects() {
    let printed = Folder::new()
        .lintel(&format!("{APPLY_TO_GOOD_POD} --stdin"))
        .success();
    let pod = yaml(printed.trim_end_matches("---\n"));
    assert_eq!(pod["metadata"]["labels"], json!({"team": "unassigned"}));
}

#[test]
fn a_policy_report_can_be_json() {
    let arguments = format!("{APPLY_TO_GOOD_POD} -p --output-format json");
    let report: Value = serde_json::from_str(&Folder::new().lintel(&arguments).success()).unwrap();
    assert_eq!(
        report["summary"],
        json!({"pass": 3, "fail": 0, "warn": 0, "error": 0, "skip": 0})
    );
    let result = &report["results"][1];
    assert_eq!(result["message"], "validation rule 'pinned-images' passed.");
    assert_eq!(
        result["resources"],
        json!([{"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "good"}])
    );
}

#[test]
fn an_output_folder_gets_a_safely_named_file_for_each_object() {
    let clone_source = r#"
        apiVersion: v1
        kind: Secret
        metadata:
          name: pull-secret
    "#;
    let named_like_a_path = r#"
        apiVersion: v1
        kind: Widget
        metadata:
          name: ../x
    "#;
    let folder = Folder::with_files(&[("source.yaml", clone_source)]);
    folder
        .lintel_with_stdin(
            "apply EXAMPLES/policies -r - --target-resource source.yaml -o out",
            &documents(&[TEAM_NAMESPACE, named_like_a_path]),
        )
        .success();
    assert_snapshot!(folder.read("out/furnish-namespaces-generated.yaml"));
    assert_contains(&folder.read("out/.._x-mutated.yaml"), "kind: Widget");
}

#[test]
fn line_endings_empty_documents_json_and_lists_give_the_same_result() {
    let policy = read_repo_file("examples/policies/pods.yaml");
    let pod = read_repo_file("examples/bad-pod.yaml");
    let line_number = Regex::new(r"b\.yaml:\d+").unwrap();
    let apply = |policy: &str, pod: &str| {
        let folder = Folder::with_files(&[("p/a.yml", policy), ("r/deep/b.yaml", pod)]);
        let stdout = folder.lintel("apply p -r r").stdout;
        line_number.replace_all(&stdout, "b.yaml").into_owned()
    };
    let expected = apply(&policy, &pod);
    assert_contains(&expected, "fail: 2");

    let rewrites: [fn(&str) -> String; 4] = [
        |text| format!("\u{FEFF}{}", text.replace('\n', "\r\n")),
        |text| format!("---\n# Source: chart/empty.yaml\n---\n{text}\n---\n"),
        |text| format!("{:#}", yaml(text)),
        |text| json!({"apiVersion": "v1", "kind": "List", "items": [yaml(text)]}).to_string(),
    ];
    for rewrite in rewrites {
        assert_eq!(
            apply(&rewrite(&policy), &rewrite(&pod)),
            expected,
            "{}",
            rewrite(&pod)
        );
    }
}

#[test]
fn mistakes_that_would_pass_unnoticed_are_errors() {
    let error = |policies: &str, manifests: &str| {
        let folder = Folder::with_files(&[("p.yaml", policies)]);
        folder
            .lintel_with_stdin("apply p.yaml -r -", manifests)
            .failure()
    };
    let policy = one_rule_policy("p", "Pod", AUDIT_EVERYTHING);

    assert_contains(
        &error(&one_rule_policy("p", "pod", AUDIT_EVERYTHING), BARE_POD),
        "p.yaml:11: spec.rules[0].match.any[0].resources.kinds[0]: \
         unknown kind `pod`; did you mean `Pod`?",
    );
    assert_contains(
        &error(&policy, &BARE_POD.replace("Pod", "pod")),
        "standard input:2: kind: unknown kind `pod`; did you mean `Pod`?",
    );
    assert_contains(
        &error(&policy, &BARE_POD.replace("kind", "Kind")),
        "standard input:2: Kind: unknown field `Kind`; did you mean `kind`?",
    );

    let lookalike_kind = policy.replace("ClusterPolicy", "Ｐｏｌｉｃｙ");
    assert_contains(
        &error(&documents(&[&policy, &lookalike_kind]), BARE_POD),
        "(U+FF30) in it",
    );
    assert_contains(
        &error(&documents(&[&policy, &policy]), BARE_POD),
        "p.yaml:18: metadata.name: ClusterPolicy p is also defined at p.yaml:1",
    );
    assert_contains(&error(BARE_POD, BARE_POD), "there is no policy");
}

/// Applies a policy to three Pods: one is skipped, one passes, and one fails twice. The message and
/// the names contain markup.
fn apply_with_output_format(format: &str) -> Output {
    let policy = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata: {name: p}
        spec:
          rules:
            - name: r
              match: {resources: {kinds: [Pod]}}
              validate:
                message: Use <b> & [a](b)
                pattern:
                  spec:
                    (hostname): h
                    containers:
                      - image: good
    "#;
    let pods = r#"
        kind: PodList
        apiVersion: v1
        items:
          - metadata: {name: skipped}
            spec: {}
          - metadata: {name: passes}
            spec: {hostname: h, containers: []}
          - metadata: {name: 'a"<'}
            spec:
              hostname: h
              containers:
                - {name: x, image: bad}
                - name: z
    "#;
    let folder = Folder::with_files(&[("p.yaml", policy), ("my pods/#1.yaml", pods)]);
    folder.lintel(&format!("apply p.yaml -r . --output-format {format}"))
}

#[test]
fn sarif_has_a_result_for_each_difference_with_both_lines() {
    let output = apply_with_output_format("sarif");
    assert_eq!(output.code, 1, "{output:?}");
    let sarif: Value = serde_json::from_str(&output.stdout).unwrap();
    let run = &sarif["runs"][0];
    let results = elements(&run["results"]);
    let first_locations = |field: &str| -> Vec<String> {
        let mut locations = Vec::new();
        for result in results {
            let location = &result[field][0]["physicalLocation"];
            let file = location["artifactLocation"]["uri"].as_str().unwrap();
            locations.push(format!("{file}:{}", location["region"]["startLine"]));
        }
        locations
    };

    assert_eq!(sarif["version"], "2.1.0");
    assert_eq!(run["tool"]["driver"]["rules"][0]["id"], "p/r");
    assert_eq!(results[0]["ruleId"], "p/r");
    assert_eq!(results[0]["level"], "error");
    assert_eq!(
        first_locations("locations"),
        ["my%20pods/%231.yaml:12", "my%20pods/%231.yaml:13"]
    );
    assert_eq!(
        first_locations("relatedLocations"),
        ["p.yaml:14", "p.yaml:14"]
    );
    assert_eq!(
        results[1]["message"]["text"],
        "default/Pod/a\"<: Use <b> & [a] (b)\n\
         spec.containers[z].image: wanted \"good\", found nothing"
    );
}

#[test]
fn junit_has_a_case_for_each_rule_and_object() {
    assert_snapshot!(transcript(&apply_with_output_format("junit")));
}

#[test]
fn a_folder_that_kubectl_would_accept_is_evaluated_with_warnings() {
    let rule_with_repeated_key = r#"
        validate:
          message: a
          message: b
          pattern:
            metadata:
              =(annotations):
                =(format): json
    "#;
    let cleanup_policy = r#"
        apiVersion: kyverno.io/v2
        kind: ClusterCleanupPolicy
        metadata:
          name: drafts
        spec:
          schedule: 0 * * * *
          match:
            any:
              - resources:
                  kinds: [ConfigMap]
    "#;
    // The annotations are null, and the commit looks like a number.
    let config_map = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: a
          annotations:
        data:
          commit: 83e4512
    "#;
    let folder = Folder::with_files(&[
        (
            "all/p.yaml",
            &one_rule_policy("p", "ConfigMap", rule_with_repeated_key),
        ),
        ("all/c.yaml", cleanup_policy),
    ]);
    assert_snapshot!(transcript(
        &folder.lintel_with_stdin("apply all -r - --stdin", config_map)
    ));
}

#[test]
fn a_cleanup_policy_passes_what_it_would_delete() {
    let spec = r#"
        schedule: "0 * * * *"
        match:
          any:
            - resources: {kinds: [Pod]}
        conditions:
          all:
            - {key: "{{ target.metadata.name }}", operator: Equals, value: web}
    "#;
    let policy = manifest("kyverno.io/v2", "ClusterCleanupPolicy", "c", spec);
    let other_pod = BARE_POD.replace("web", "db");
    let folder = Folder::with_files(&[
        ("c.yaml", &policy),
        (
            "all.yaml",
            &documents(&[BARE_POD, &other_pod, TEAM_NAMESPACE]),
        ),
    ]);
    let output = folder.lintel("apply c.yaml -r all.yaml");
    assert_contains(&output.stdout, "pass: 1, fail: 2,");
}

#[test]
fn with_continue_on_fail_an_unreadable_manifest_fails_the_run_but_not_the_others() {
    let folder = Folder::with_files(&[
        ("p.yaml", &one_rule_policy("p", "Service", AUDIT_EVERYTHING)),
        ("all/a.yaml", "kind: [unclosed"),
        ("all/b.yaml", BARE_POD),
    ]);
    assert_eq!(folder.lintel("apply p.yaml -r all").stdout, "");

    let output = folder.lintel("apply p.yaml -r all --continue-on-fail");
    assert_contains(&output.stdout, "to 1 resource(s)");
    assert_contains(&output.failure(), "all/a.yaml:");
}
