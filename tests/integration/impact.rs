//! `lintel impact`, and `explain` where it needs a cluster.

use serde_json::{Value, json};

use crate::support::{ControlPlane, Folder, assert_has, eventually, policy};

const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}}";

fn denying(name: &str, action: &str) -> String {
    policy(
        name,
        "",
        "Pod",
        &format!("validate: {{failureAction: {action}, message: Never., deny: {{}}}}"),
    )
}

fn report(current: &str, proposed: &str, manifests: &str) -> Value {
    let folder = Folder::with(&[("old.yaml", current), ("new.yaml", proposed)]);
    serde_json::from_str(
        &folder
            .lintel("impact new.yaml --current old.yaml -r - -o json", manifests)
            .ok(),
    )
    .unwrap()
}

/// Each group as `effect policy: first detail`.
fn effects(report: &Value) -> String {
    let line = |it: &Value| {
        format!(
            "{} {}: {}",
            it["effect"], it["policy"], it["workloads"][0]["details"][0]["text"]
        )
    };
    report["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
        .replace(['"', '\\'], "")
}

#[test]
fn every_effect() {
    let labelling = |value| {
        policy(
            "p",
            "",
            "Pod",
            &format!(
                "mutate: {{patchStrategicMerge: {{metadata: {{labels: {{a: \"{value}\"}}}}}}}}"
            ),
        )
    };
    let generating = |kind, fields| {
        policy(
            "p",
            "",
            kind,
            &format!(
                "generate: {{apiVersion: v1, kind: ConfigMap, namespace: shop, name: c, {fields}}}"
            ),
        )
    };
    let forbidding = |action| {
        format!(
            "{{apiVersion: policy.open-cluster-management.io/v1, kind: ConfigurationPolicy, metadata: {{name: p}}, spec: \
             {{remediationAction: {action}, object-templates: [{{complianceType: mustnothave, objectDefinition: {POD}}}]}}}}"
        )
    };
    let none = policy("other", "", "Service", "validate: {deny: {}}");
    let synchronized = "synchronize: true, data: {data: {}}";
    let orphaned = "synchronize: true, orphanDownstreamOnPolicyDelete: true, data: {data: {}}";
    let random = labelling("{{ random('[a-z]{12}') }}");
    for (current, proposed, wanted) in [
        (
            denying("p", "Audit"),
            denying("p", "Enforce"),
            "denied p: r: Never.",
        ),
        (
            denying("p", "Enforce"),
            denying("p", "Enforce") + &denying("q", "Enforce"),
            "still-denied q: r: Never.",
        ),
        (
            denying("p", "Enforce"),
            denying("p", "Audit"),
            "allowed p: r: still fails, but no longer denies",
        ),
        (
            denying("p", "Enforce"),
            none.clone(),
            "allowed p: r: the rule is gone",
        ),
        (none.clone(), denying("p", "Audit"), "reported p: r: Never."),
        (
            labelling("x"),
            labelling("z"),
            "changed p: sets metadata.labels to {a:z}",
        ),
        (
            labelling("x"),
            none.clone(),
            "changed p: no longer changes metadata.labels",
        ),
        (random.clone(), random, ""),
        (
            none.clone(),
            generating("Pod", synchronized),
            "generated p: r: ConfigMap shop/c",
        ),
        (
            generating("Pod", synchronized),
            none.clone(),
            "deleted p: r: ConfigMap shop/c",
        ),
        (
            generating("Pod", orphaned),
            generating("Service", orphaned),
            "deleted p: r: ConfigMap shop/c",
        ),
        (
            generating("Pod", orphaned),
            none.clone(),
            "not-generated p: r: ConfigMap shop/c",
        ),
        (
            generating("Pod", "data: {data: {}}"),
            generating("Pod", "data: {data: {k: v}}"),
            "changed p: r: ConfigMap shop/c differs at data.k",
        ),
        (
            forbidding("inform"),
            forbidding("enforce"),
            "deleted ConfigurationPolicy:p: object-template-0: Pod shop/web must not exist",
        ),
    ] {
        assert_eq!(
            effects(&report(&current, &proposed, POD)),
            wanted,
            "{current}\n{proposed}"
        );
    }
}

#[test]
fn exceptions_that_lift_nothing_say_why() {
    let exception = |(name, labels, policy, pod)| {
        format!(
            "---\n{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: {name}, labels: {{{labels}}}}}, spec: \
             {{exceptions: [{{policyName: {policy}, ruleNames: [r]}}], match: {{any: [{{resources: {{names: [{pod}]}}}}]}}}}}}\n"
        )
    };
    let exceptions = [
        ("needed", "", "p", "web"),
        ("old", "cleanup.kyverno.io/ttl: '2020-01-31'", "p", "web"),
        ("orphan", "", "gone", "web"),
        ("unused", "", "p", "db"),
        ("needless", "", "easy", "web"),
    ];
    let policies =
        denying("p", "Enforce") + &policy("easy", "", "Pod", "validate: {pattern: {kind: Pod}}");
    let report = report("", &(policies + &exceptions.map(exception).concat()), POD);
    let stale = report["staleExceptions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["exception"], it["reason"]]));
    let wanted = json!([
        ["old", "it expired at 2020-01-31T00:00:00Z"],
        ["orphan", "it names no rule that exists"],
        ["unused", "it applies to none of the objects"],
        [
            "needless",
            "the objects that it applies to would pass without it"
        ],
    ]);
    assert_eq!(
        (Value::from_iter(stale), effects(&report)),
        (wanted, String::new())
    );
}

#[test]
fn the_report_is_bounded_and_names_stay_text() {
    let pods: String = (0..1_010)
        .map(|number| format!("---\n{}\n", POD.replace("web", &format!("'@a|<{number}'"))))
        .collect();
    let folder = Folder::with(&[("p.yaml", &denying("p", "Enforce")), ("pods.yaml", &pods)]);
    assert_has(
        &folder
            .lintel("impact p.yaml -r pods.yaml --fail-on deleted", "")
            .ok(),
        &["and 10 more objects"],
    );
    let gated = folder.lintel(
        "impact p.yaml -r pods.yaml --fail-on deleted,denied -o markdown",
        "",
    );
    assert_has(
        &gated.stdout,
        &[
            "1010 newly denied",
            r"| shop | Pod @&#8203;a\|\<0 | r: Never. (pods.yaml:2) |",
            "and 985 more objects",
        ],
    );
    assert_eq!(gated.code, 3);
    assert_has(
        &folder.lintel("impact p.yaml -r -", "").refused(),
        &["there is no object"],
    );
}

#[test]
fn a_cluster_gives_its_policies_objects_and_lookups() {
    let cluster = ControlPlane::start();
    cluster.kubectl("create -f charts/lintel/files/crds").ok();
    cluster.awaits_crds();
    let rule = |action| {
        let fields = "context: [{name: banned, configMap: {namespace: default, name: banned}}], validate: {failureAction: ACTION, \
                      deny: {conditions: {all: [{key: '{{ request.object.spec.containers[0].image }}', operator: Equals, \
                      value: '{{ banned.data.image }}'}]}}}";
        policy("images", "", "Pod", &fields.replace("ACTION", action))
    };
    cluster.apply(&rule("Audit")).ok();
    cluster
        .kubectl("create configmap banned --from-literal image=bad")
        .ok();
    cluster
        .kubectl("create deployment web --image bad --replicas 2")
        .ok();
    cluster.kubectl("create deployment fine --image good").ok();
    eventually("the Pods", || {
        (cluster.names("pods").len() == 3).then_some(())
    });
    let folder = Folder::with(&[
        ("new.yaml", &rule("Enforce")),
        (
            "other.yaml",
            &policy("other", "", "Lease", "validate: {pattern: {kind: Lease}}"),
        ),
    ]);
    let lintel = |arguments| {
        folder.lintel(
            &format!(
                "{arguments} --cluster --kubeconfig {}",
                cluster.kubeconfig()
            ),
            "",
        )
    };

    let denied = "Newly denied: policy images, 4 objects\n  namespace default\n    Deployment web (4 objects)\n";
    assert_has(
        &lintel("impact new.yaml -n default").ok(),
        &[denied, "7 objects judged: 4 newly denied."],
    );
    cluster.apply(&rule("Enforce")).ok();
    assert_has(&lintel("impact other.yaml").ok(), &["no effect"]);
    assert_has(
        &lintel("impact other.yaml --prune").ok(),
        &["4 newly allowed"],
    );
    assert_has(
        &lintel("explain -r deployments.apps/web").ok(),
        &[
            "CREATE Deployment default/web would be denied",
            "images/autogen-r",
            r#"deny condition holds: "bad" Equals "bad""#,
        ],
    );
    assert_has(
        &lintel("explain -r deploymnt/web").refused(),
        &["did you mean `Deployment`?"],
    );
    assert_has(
        &lintel("explain -r pod/gone").refused(),
        &["Pod default/gone does not exist"],
    );
}
