//! `lintel apply`.

use serde_json::{Value, json};

use crate::support::{Folder, assert_has, policy, project, yaml};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web, namespace: shop}\n";

#[test]
fn it_says_what_failed_and_ends_with_kyvernos_summary() {
    let ran = Folder::with(&[]).lintel("apply EXAMPLES/policies -r EXAMPLES/bad-pod.yaml,EXAMPLES/good-pod.yaml", "");
    let failure = "policy tidy-pods -> resource default/Pod/bad failed:\n\
                   1 - pinned-images validation error: Images need a tag other than latest. rule pinned-images failed at path /spec/containers/0/image/\n    \
                   spec.containers[app].image: wanted \"*:* & !*:latest\", found \"shop/app:latest\"\n";
    assert_has(&ran.stdout, &["Applying 12 policy rule(s) to 2 resource(s)...", failure, "    team: unassigned\n"]);
    assert!(
        ran.stdout.ends_with("\npass: 4, fail: 2, warn: 0, error: 0, skip: 0 \n") && !ran.stdout.contains('\u{1b}'),
        "{}",
        ran.stdout
    );
    assert_eq!((ran.code, ran.stderr.as_str()), (1, ""));
}

#[test]
fn exit_codes() {
    let folder = Folder::with(&[
        ("audit.yaml", &policy("p", "", "Pod", "validate: {deny: {}}")),
        ("other.yaml", &policy("p", "", "Service", "validate: {deny: {}}")),
    ]);
    for (arguments, code) in [
        ("audit.yaml", 1),
        ("audit.yaml --audit-warn", 0),
        ("audit.yaml --audit-warn --warn-exit-code 3", 3),
        ("other.yaml --warn-exit-code 3", 0),
        ("other.yaml --warn-exit-code 3 --warn-no-pass", 3),
    ] {
        assert_eq!(folder.lintel(&format!("apply {arguments} -r -"), POD).code, code, "{arguments}");
    }
}

#[test]
fn values_users_and_exceptions_stand_in_for_a_cluster() {
    let rule = "context: [{name: cm, configMap: {namespace: a, name: b}}], \
                validate: {message: '{{ cm.data.k }} {{ serviceAccountName }} {{ request.operation }}', deny: {}}";
    let selected = policy("p", "background: false", "Pod", rule)
        .replace("[Pod]}", "[Pod], namespaceSelector: {matchLabels: {tier: prod}}}");
    let exception = "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e}, spec: \
                     {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {names: [web]}}]}}}";
    let folder = Folder::with(&[
        ("p.yaml", &selected),
        (
            "values.yaml",
            "{namespaceSelector: [{name: shop, labels: {tier: prod}}], policies: [{name: p, rules: [{name: r, values: {cm.data.k: v}}]}]}",
        ),
        ("user.yaml", "{userInfo: {username: 'system:serviceaccount:ci:deployer'}}"),
        ("exception.yaml", exception),
    ]);
    let command = "apply p.yaml -r - -f values.yaml -u user.yaml --set request.operation=DELETE";
    assert_has(&folder.lintel(command, POD).stdout, &["1 - r v deployer DELETE"]);
    assert_has(&folder.lintel(&format!("{command} -e exception.yaml"), POD).ok(), &["skip: 1"]);
    assert_has(
        &folder.lintel(&format!("{command} --exceptions-with-resources"), &format!("{POD}---\n{exception}")).ok(),
        &["skip: 1"],
    );
}

#[test]
fn objects_and_reports_come_out_as_data() {
    let folder = Folder::with(&[("source.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: pull-secret}}")]);
    let command = "apply EXAMPLES/policies/pods.yaml -r EXAMPLES/good-pod.yaml";
    let piped = folder.lintel(&format!("{command} --stdin"), "").ok();
    assert_eq!(yaml(piped.trim_end_matches("---\n"))["metadata"]["labels"], json!({"team": "unassigned"}));

    let report: Value =
        serde_json::from_str(&folder.lintel(&format!("{command} -p --output-format json"), "").ok()).unwrap();
    assert_eq!(report["summary"], json!({"pass": 3, "fail": 0, "warn": 0, "error": 0, "skip": 0}));
    assert_eq!(report["results"][1]["message"], "validation rule 'pinned-images' passed.");
    assert_eq!(
        report["results"][1]["resources"],
        json!([{"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "good"}])
    );

    let namespaces = "{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}\n---\n{apiVersion: v1, kind: Widget, metadata: {name: ../x}}";
    folder.lintel("apply EXAMPLES/policies -r - --target-resource source.yaml -o out", namespaces).ok();
    assert_has(&folder.read("out/furnish-namespaces-generated.yaml"), &["owner: a", "kind: Secret"]);
    assert_has(&folder.read("out/.._x-mutated.yaml"), &["kind: Widget"]);
}

#[test]
fn files_as_people_have_them_give_the_same_result() {
    let read = |path| std::fs::read_to_string(project(path)).unwrap();
    let (policy, pod) = (read("examples/policies/pods.yaml"), read("examples/bad-pod.yaml"));
    let result = |policy: &str, pod: &str| {
        Folder::with(&[("p/a.yml", policy), ("r/deep/b.yaml", pod)]).lintel("apply p -r r", "").stdout
    };
    let forms: [fn(&str) -> String; 4] = [
        |text| format!("\u{FEFF}{}", text.replace('\n', "\r\n")),
        |text| format!("---\n# Source: chart/empty.yaml\n---\n{text}\n---\n"),
        |text| format!("{:#}", yaml(text)),
        |text| json!({"apiVersion": "v1", "kind": "List", "items": [yaml(text)]}).to_string(),
    ];
    let clean = result(&policy, &pod);
    assert_has(&clean, &["fail: 2"]);
    forms.iter().for_each(|form| assert_eq!(result(&form(&policy), &form(&pod)), clean, "{}", form(&pod)));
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
        (good.clone(), POD.replace("Pod", "pod"), "standard input:2: kind: unknown kind `pod`; did you mean `Pod`?"),
        (
            good.clone(),
            POD.replace("kind", "Kind"),
            "standard input:2: Kind: unknown field `Kind`; did you mean `kind`?",
        ),
        (good.clone() + "spec: {}\n", POD.into(), "p.yaml:6: duplicate"),
        (good.repeat(2), POD.into(), "p.yaml:9: metadata.name: ClusterPolicy p is also defined at p.yaml:2"),
        (POD.into(), POD.into(), "there is no policy"),
    ] {
        assert_has(&Folder::with(&[("p.yaml", &policy)]).lintel("apply p.yaml -r -", &manifest).refused(), &[words]);
    }
}
