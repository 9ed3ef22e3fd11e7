//! `lintel apply`.

use serde_json::{Value, json};

use crate::support::{Folder, assert_has, policy, project, yaml};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web, namespace: shop}\n";

#[test]
fn it_says_what_failed_and_ends_with_kyvernos_summary() {
    let ran = Folder::with(&[]).lintel(
        "apply EXAMPLES/policies -r EXAMPLES/bad-pod.yaml,EXAMPLES/good-pod.yaml",
        "",
    );
    let failure = "policy tidy-pods -> resource default/Pod/bad failed:\n\
                   1 - pinned-images validation error: Images need a tag other than latest. rule pinned-images failed at path /spec/containers/0/image/\n    \
                   EXAMPLES/bad-pod.yaml:8: spec.containers[app].image: wanted \"*:* & !*:latest\", found \"shop/app:latest\"\n";
    assert_has(
        &ran.stdout,
        &[
            "Applying 12 policy rule(s) to 2 resource(s)...",
            &failure.replace("EXAMPLES", &project("examples")),
            "    team: unassigned\n",
        ],
    );
    assert!(
        ran.stdout
            .ends_with("\npass: 4, fail: 2, warn: 0, error: 0, skip: 0 \n")
            && !ran.stdout.contains('\u{1b}'),
        "{}",
        ran.stdout
    );
    assert_eq!((ran.code, ran.stderr.as_str()), (1, ""));
}

#[test]
fn exit_codes() {
    let folder = Folder::with(&[
        (
            "audit.yaml",
            &policy("p", "", "Pod", "validate: {deny: {}}"),
        ),
        (
            "other.yaml",
            &policy("p", "", "Service", "validate: {deny: {}}"),
        ),
    ]);
    for (arguments, code) in [
        ("audit.yaml", 1),
        ("audit.yaml --audit-warn", 0),
        ("audit.yaml --audit-warn --warn-exit-code 3", 3),
        ("other.yaml --warn-exit-code 3", 0),
        ("other.yaml --warn-exit-code 3 --warn-no-pass", 3),
    ] {
        assert_eq!(
            folder.lintel(&format!("apply {arguments} -r -"), POD).code,
            code,
            "{arguments}"
        );
    }
}

#[test]
fn values_users_and_exceptions_stand_in_for_a_cluster() {
    let rule = "context: [{name: cm, configMap: {namespace: a, name: b}}], \
                validate: {message: '{{ cm.data.k }} {{ serviceAccountName }} {{ request.operation }}', deny: {}}";
    let selected = policy("p", "background: false", "Pod", rule).replace(
        "[Pod]}",
        "[Pod], namespaceSelector: {matchLabels: {tier: prod}}}",
    );
    let exception = "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e}, spec: \
                     {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {names: [web]}}]}}}";
    let folder = Folder::with(&[
        ("p.yaml", &selected),
        (
            "values.yaml",
            "{namespaceSelector: [{name: shop, labels: {tier: prod}}], policies: [{name: p, rules: [{name: r, values: {cm.data.k: v}}]}]}",
        ),
        (
            "user.yaml",
            "{userInfo: {username: 'system:serviceaccount:ci:deployer'}}",
        ),
        ("exception.yaml", exception),
    ]);
    let command = "apply p.yaml -r - -f values.yaml -u user.yaml --set request.operation=DELETE";
    assert_has(
        &folder.lintel(command, POD).stdout,
        &["1 - r v deployer DELETE"],
    );
    assert_has(
        &folder
            .lintel(&format!("{command} -e exception.yaml"), POD)
            .ok(),
        &["skip: 1"],
    );
    assert_has(
        &folder
            .lintel(
                &format!("{command} --exceptions-with-resources"),
                &format!("{POD}---\n{exception}"),
            )
            .ok(),
        &["skip: 1"],
    );
}

#[test]
fn objects_and_reports_come_out_as_data() {
    let folder = Folder::with(&[(
        "source.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: pull-secret}}",
    )]);
    let command = "apply EXAMPLES/policies/pods.yaml -r EXAMPLES/good-pod.yaml";
    let piped = folder.lintel(&format!("{command} --stdin"), "").ok();
    assert_eq!(
        yaml(piped.trim_end_matches("---\n"))["metadata"]["labels"],
        json!({"team": "unassigned"})
    );

    let report: Value = serde_json::from_str(
        &folder
            .lintel(&format!("{command} -p --output-format json"), "")
            .ok(),
    )
    .unwrap();
    assert_eq!(
        report["summary"],
        json!({"pass": 3, "fail": 0, "warn": 0, "error": 0, "skip": 0})
    );
    assert_eq!(
        report["results"][1]["message"],
        "validation rule 'pinned-images' passed."
    );
    assert_eq!(
        report["results"][1]["resources"],
        json!([{"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "good"}])
    );

    let namespaces = "{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}\n---\n{apiVersion: v1, kind: Widget, metadata: {name: ../x}}";
    folder
        .lintel(
            "apply EXAMPLES/policies -r - --target-resource source.yaml -o out",
            namespaces,
        )
        .ok();
    assert_has(
        &folder.read("out/furnish-namespaces-generated.yaml"),
        &["owner: a", "kind: Secret"],
    );
    assert_has(&folder.read("out/.._x-mutated.yaml"), &["kind: Widget"]);
}

#[test]
fn files_as_people_have_them_give_the_same_result() {
    let read = |path| std::fs::read_to_string(project(path)).unwrap();
    let policy = read("examples/policies/pods.yaml");
    let pod = read("examples/bad-pod.yaml");
    let result = |policy: &str, pod: &str| {
        let ran =
            Folder::with(&[("p/a.yml", policy), ("r/deep/b.yaml", pod)]).lintel("apply p -r r", "");
        regex::Regex::new(r"b\.yaml:\d+")
            .unwrap()
            .replace_all(&ran.stdout, "b.yaml")
            .into_owned()
    };
    let forms: [fn(&str) -> String; 4] = [
        |text| format!("\u{FEFF}{}", text.replace('\n', "\r\n")),
        |text| format!("---\n# Source: chart/empty.yaml\n---\n{text}\n---\n"),
        |text| format!("{:#}", yaml(text)),
        |text| json!({"apiVersion": "v1", "kind": "List", "items": [yaml(text)]}).to_string(),
    ];
    let clean = result(&policy, &pod);
    assert_has(&clean, &["fail: 2"]);
    for form in forms.iter() {
        assert_eq!(result(&form(&policy), &form(&pod)), clean, "{}", form(&pod));
    }
}

#[test]
fn what_would_go_green_by_mistake_is_an_error() {
    let good = policy("p", "", "Pod", "validate: {deny: {}}");
    for (policy, manifest, words) in [
        (
            good.replace("[Pod]", "[pod]"),
            POD.into(),
            "p.yaml:5: spec.rules[0].match.any[0].resources.kinds[0]: unknown kind `pod`; did you mean `Pod`?",
        ),
        (
            good.clone(),
            POD.replace("Pod", "pod"),
            "standard input:2: kind: unknown kind `pod`; did you mean `Pod`?",
        ),
        (
            good.clone(),
            POD.replace("kind", "Kind"),
            "standard input:2: Kind: unknown field `Kind`; did you mean `kind`?",
        ),
        (
            good.clone() + &good.replace("ClusterPolicy", "Ｐｏｌｉｃｙ"),
            POD.into(),
            "(U+FF30) in it",
        ),
        (
            good.repeat(2),
            POD.into(),
            "p.yaml:9: metadata.name: ClusterPolicy p is also defined at p.yaml:2",
        ),
        (POD.into(), POD.into(), "there is no policy"),
    ] {
        assert_has(
            &Folder::with(&[("p.yaml", &policy)])
                .lintel("apply p.yaml -r -", &manifest)
                .refused(),
            &[words],
        );
    }
}

/// A Pod in a List that fails twice, one that passes, and one that is skipped, under names that are
/// markup.
fn reported(format: &str) -> String {
    let policy = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: p}\nspec:\n  rules:\n  - name: r\n    \
                  match: {resources: {kinds: [Pod]}}\n    validate:\n      message: 'Use <b> & [a](b)'\n      \
                  pattern:\n        spec:\n          (hostname): h\n          containers:\n          - image: good\n";
    let pods = "kind: PodList\napiVersion: v1\nitems:\n- metadata: {name: skipped}\n  spec: {}\n\
                - metadata: {name: passes}\n  spec: {hostname: h, containers: []}\n\
                - metadata: {name: 'a\"<'}\n  spec:\n    hostname: h\n    containers:\n    - {name: x, image: bad}\n    - name: z\n";
    let folder = Folder::with(&[("p.yaml", policy), ("my pods/#1.yaml", pods)]);
    let ran = folder.lintel(&format!("apply p.yaml -r . --output-format {format}"), "");
    assert_eq!(ran.code, 1, "{ran:?}");
    ran.stdout
}

#[test]
fn sarif_has_a_result_for_each_difference_with_both_lines() {
    let sarif: Value = serde_json::from_str(&reported("sarif")).unwrap();
    let run = &sarif["runs"][0];
    let place = |it: &Value| {
        let physical = &it[0]["physicalLocation"];
        format!(
            "{}:{}",
            physical["artifactLocation"]["uri"].as_str().unwrap(),
            physical["region"]["startLine"]
        )
    };
    let results = run["results"].as_array().unwrap();
    let places: Vec<_> = results
        .iter()
        .map(|it| [place(&it["locations"]), place(&it["relatedLocations"])])
        .collect();
    assert_eq!(
        places,
        [
            ["my%20pods/%231.yaml:12", "p.yaml:14"],
            ["my%20pods/%231.yaml:13", "p.yaml:14"]
        ]
    );
    assert_eq!(
        results[1]["message"]["text"],
        "default/Pod/a\"<: Use <b> & [a] (b)\nspec.containers[z].image: wanted \"good\", found nothing"
    );
    assert_eq!(
        [
            &sarif["version"],
            &results[0]["level"],
            &results[0]["ruleId"]
        ],
        ["2.1.0", "error", "p/r"]
    );
    assert_eq!(run["tool"]["driver"]["rules"][0]["id"], "p/r");
}

#[test]
fn junit_has_a_case_for_each_rule_and_object() {
    assert_has(
        &reported("junit"),
        &[
            r#"<testsuite name="p" tests="3" failures="1" errors="0" skipped="1">"#,
            r#"name="default/Pod/passes"/>"#,
            r#"name="default/Pod/skipped"><skipped message="conditional anchor"#,
            r#"name="default/Pod/a&quot;&lt;" file="./my pods/#1.yaml" line="8"><failure message="validation error: Use &lt;b&gt; &amp;"#,
            "#1.yaml:12: spec.containers[x].image: wanted &quot;good&quot;",
        ],
    );
}

#[test]
fn a_folder_that_kubectl_would_apply_is_evaluated_with_warnings() {
    let pattern = "validate: {message: a, message: b, pattern: {metadata: {=(annotations): {=(format): json}}}}";
    let cleanup = "{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: drafts}, \
                   spec: {schedule: '0 * * * *', match: {any: [{resources: {kinds: [ConfigMap]}}]}}}";
    let folder = Folder::with(&[
        ("all/p.yaml", &policy("p", "", "ConfigMap", pattern)),
        ("all/c.yaml", cleanup),
    ]);
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations:\ndata:\n  commit: 83e4512\n";
    let ran = folder.lintel("apply all -r - --stdin", manifest);
    assert_has(
        &ran.stderr,
        &[
            "p.yaml:5: `message` is given twice",
            "c.yaml:1: passed over ClusterCleanupPolicy drafts",
            "pass: 1, fail: 0",
        ],
    );
    assert_has(&ran.ok(), &["annotations: null", "commit: \"83e4512\""]);
}
