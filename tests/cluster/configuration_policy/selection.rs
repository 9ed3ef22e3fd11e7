//! Which cluster, namespaces and objects a policy applies to, and when it is evaluated.

use std::time::Instant;

use serde_json::json;

use super::{
    ENFORCE, INFORM, Policies, cluster_with_admin_lintel, config_map, evaluation_count, musthave,
    related_objects, template,
};
use crate::harness::fixtures::object;
use crate::harness::{ControlPlane, Installed, shared_namespace};
use crate::support::{assert_lacks, documents, sum_metric, wait_until};

const CONFIG_MAP_WITHOUT_NAMESPACE: &str = r#"
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: c
    data: {a: b}
"#;

#[test]
fn with_a_target_cluster_the_objects_go_there_and_the_status_stays_here() {
    let target = ControlPlane::new();
    let flag = format!("--target-kubeconfig={}", target.kubeconfig());
    let cluster = Installed::with_values(&format!("--set extraArgs[0]={flag}"));
    let policies = Policies::in_lintel_namespace(&cluster);

    policies.apply(
        "far",
        ENFORCE,
        &[&musthave(&object("v1", "Namespace", "far"))],
    );
    let message = "Compliant; notification - namespaces [far] found as specified";
    policies.wait_for_message("far", message, &[]);
    assert!(target.exists("namespace far"));
    assert!(!cluster.exists("namespace far"));

    cluster.wait_for_event(&["PolicyUpdate", "configurationpolicy/far"]);
    let webhooks = cluster.get("validatingwebhookconfigurations").to_string();
    assert_lacks(&webhooks, "\"namespaces\"");
}

#[test]
fn a_missing_or_malformed_namespace_selector_is_a_violation() {
    let policies = Policies::in_namespace(&shared_namespace("no-selector"));
    let namespaced = musthave(CONFIG_MAP_WITHOUT_NAMESPACE);
    let cluster_scoped = musthave(&object("v1", "Namespace", "no-selector"));

    policies.apply("nowhere", INFORM, &[&cluster_scoped, &namespaced]);
    policies.wait_for_message(
        "nowhere",
        "NonCompliant; notification - namespaces [no-selector] found as specified; violation",
        &["has no namespace specified"],
    );

    let malformed = r#"
        namespaceSelector:
          include: ["["]
    "#;
    policies.apply("glob", malformed, &[&namespaced]);
    policies.wait_for_violation("glob", &["error parsing 'include' pattern '['"]);
}

#[test]
fn a_policy_follows_its_namespaces_and_rereads_only_the_object_that_drifted() {
    const FOUND_IN: &str =
        "Compliant; notification - configmaps [c] found as specified in namespaces:";
    let fields = r#"
        remediationAction: enforce
        namespaceSelector:
          include: [team-*]
          exclude: [team-8]
          matchExpressions:
            - {key: spared, operator: DoesNotExist}
    "#;
    let cluster = cluster_with_admin_lintel();
    let policies = Policies::in_lintel_namespace(&cluster);
    let namespaces: Vec<_> = (1..=8)
        .map(|number| object("v1", "Namespace", &format!("team-{number}")))
        .collect();
    cluster.create(&documents(&namespaces));
    policies.apply("teams", fields, &[&musthave(CONFIG_MAP_WITHOUT_NAMESPACE)]);
    let all_seven = format!("{FOUND_IN} team-1, team-2, team-3, team-4, team-5, team-6, team-7");
    policies.wait_for_message("teams", &all_seven, &[]);

    let config_map_reads = || {
        let metrics = cluster.kubectl("get --raw /metrics");
        let labels = [r#"resource="configmaps""#, r#"verb="GET""#];
        sum_metric(&metrics, "apiserver_request_total", &labels)
    };
    let reads_before = config_map_reads();
    let drifted = config_map("team-3", "c", "{a: drift}");
    cluster
        .try_kubectl_with_stdin("replace -f -", &drifted)
        .success();
    wait_until("the repair", || {
        cluster.metric("lintel_background_writes_total", &[r#"verb="update""#]) == 1.0
    });
    policies.wait_for_compliant(
        "teams",
        &["found as specified in namespaces: team-1, team-2, team-3,"],
    );
    let reads = config_map_reads() - reads_before;
    assert!(reads < 7.0, "{reads} reads");

    cluster.while_down(|| cluster.kubectl("label namespace team-1 spared=yes"));
    cluster.kubectl("create namespace team-9");
    cluster.kubectl("delete namespace team-2");
    let status = policies.wait_for_message("teams", &format!("{FOUND_IN} team-3,"), &["team-9"]);
    assert_eq!(
        related_objects(&status),
        [
            "team-3/c", "team-4/c", "team-5/c", "team-6/c", "team-7/c", "team-9/c"
        ]
    );
}

#[test]
fn an_object_selector_follows_labels_and_spares_objects_with_other_content() {
    let any_bad_config_map = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          namespace: object-selector
        data: {v: bad}
    "#;
    let selecting_templates = r#"
        - complianceType: musthave
          objectSelector:
            matchLabels: {picked: "yes"}
          objectDefinition:
            apiVersion: v1
            kind: ConfigMap
            metadata:
              namespace: object-selector
            data: {seen: "yes"}
        - complianceType: mustnothave
          objectSelector:
            matchLabels: {picked: "yes"}
          objectDefinition:
            apiVersion: v1
            kind: ConfigMap
            metadata:
              namespace: object-selector
            data: {v: bad}
    "#;
    let namespace = shared_namespace("object-selector");
    let policies = Policies::in_namespace(&namespace);
    policies.apply("some", ENFORCE, &[&musthave(any_bad_config_map)]);
    policies.apply("picked", ENFORCE, &[selecting_templates]);
    policies.wait_for_compliant("picked", &["No objects of kind ConfigMap were matched"]);
    policies.wait_for_violation("some", &[]);

    namespace.apply(&documents(&[
        config_map("object-selector", "good", "{v: good}"),
        config_map("object-selector", "bad", "{v: bad}"),
        config_map("object-selector", "other", "{v: bad}"),
    ]));
    let status = policies.wait_for_compliant("some", &["[bad, other]"]);
    assert_eq!(
        related_objects(&status),
        ["object-selector/bad", "object-selector/other"]
    );

    namespace.kubectl("label configmap good bad picked=yes");
    namespace.wait_until_deleted("configmap bad");
    namespace.wait_for_field("configmap good", "/data/seen", "yes");
    assert_eq!(
        namespace.get("configmap other")["data"],
        json!({"v": "bad"})
    );

    let invalid_selector = r#"
        complianceType: musthave
        objectSelector:
          matchExpressions:
            - {key: a, operator: Maybe}
    "#;
    policies.apply(
        "wrong",
        INFORM,
        &[&template(invalid_selector, any_bad_config_map)],
    );
    policies.wait_for_violation("wrong", &["Error parsing provided objectSelector"]);
}

#[test]
fn evaluation_intervals_replace_the_watch() {
    let never = "evaluationInterval: {compliant: never}";
    let often = "evaluationInterval: {compliant: 1s, noncompliant: 1s}";
    let hourly = r#"
        evaluationInterval: {compliant: 1h, noncompliant: 1h}
        namespaceSelector:
          include: [default, new-*]
    "#;
    let cluster = cluster_with_admin_lintel();
    let policies = Policies::in_lintel_namespace(&cluster);
    cluster.kubectl("create configmap c --from-literal a=b");
    let in_default = musthave(&config_map("default", "c", "{a: b}"));
    policies.apply("never", never, &[&in_default]);
    policies.apply("hourly", hourly, &[&musthave(CONFIG_MAP_WITHOUT_NAMESPACE)]);
    policies.apply("often", often, &[&in_default]);
    let last_time = "will not be evaluated again due to spec.evaluationInterval.compliant";
    let status_of_never = policies.wait_for_compliant("never", &[last_time]);
    let status_of_hourly = policies.wait_until_settled("hourly");
    policies.wait_until_settled("often");

    // Neither drift, an unrelated namespace nor a restart has the other two evaluated early.
    cluster.kubectl("delete configmap c");
    cluster.kubectl("create namespace unselected");
    policies.wait_for_violation("often", &[]);
    cluster.restart();
    wait_until("two evaluations", || {
        evaluation_count(&cluster, "often") >= 2.0
    });
    assert_eq!(policies.get("never")["status"], status_of_never);
    assert_eq!(policies.get("hourly")["status"], status_of_hourly);

    // A newly selected namespace does.
    cluster.kubectl("create namespace new-one");
    policies.wait_for_violation("hourly", &["default, new-one"]);
}

#[test]
fn a_kind_that_cannot_be_watched_needs_an_evaluation_interval() {
    let policies = Policies::in_namespace(&shared_namespace("unwatchable"));
    let unwatchable = musthave(&object("v1", "ComponentStatus", "etcd-0"));
    policies.apply("p", INFORM, &[&unwatchable]);
    policies.wait_for_violation("p", &["it may require evaluationInterval to be set"]);

    let interval = "evaluationInterval: {compliant: 5s, noncompliant: 5s}";
    policies.apply("p", interval, &[&unwatchable]);
    policies.wait_until_settled("p");
}

#[test]
fn evaluations_are_rate_limited_when_an_object_keeps_changing() {
    let cluster = cluster_with_admin_lintel();
    let policies = Policies::in_lintel_namespace(&cluster);
    cluster.kubectl("create configmap source --from-literal n=0");
    let data = r#"v: '{{ fromConfigMap "default" "source" "n" }}'"#;
    policies.apply(
        "copy",
        ENFORCE,
        &[&musthave(&config_map("default", "copy", data))],
    );
    policies.wait_until_settled("copy");

    let start = Instant::now();
    for number in 1..=30 {
        let patch = json!({"data": {"n": number.to_string()}});
        cluster.kubectl(&format!("patch configmap source -p {patch}"));
    }
    cluster.wait_for_field("configmap copy", "/data/v", "30");

    // The limit is a small burst, and then one evaluation every two seconds.
    let evaluations = evaluation_count(&cluster, "copy");
    assert!(
        evaluations <= 7.0 + start.elapsed().as_secs_f64() / 2.0,
        "{evaluations}"
    );
}
