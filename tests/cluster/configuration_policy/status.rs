//! What a policy reports: status, events, diffs, metrics and admission warnings.

use serde_json::json;

use super::{
    ENFORCE, INFORM, Policies, cluster_with_admin_lintel, config_map, evaluation_count, history,
    musthave, template,
};
use crate::harness::{Installed, shared_namespace};
use crate::support::{assert_contains, assert_contains_all, wait_until};

const OWNED_POLICY: &str = r#"
    apiVersion: policy.open-cluster-management.io/v1
    kind: ConfigurationPolicy
    metadata:
      name: p
      ownerReferences:
        - {apiVersion: v1, kind: ConfigMap, name: parent, uid: $UID}
    spec:
      remediationAction: enforce
      severity: high
      object-templates:
        - complianceType: musthave
          recordDiff: Log
          objectDefinition:
            apiVersion: v1
            kind: ConfigMap
            metadata: {namespace: default, name: c}
            data: {a: new}
"#;

#[test]
fn a_repair_shows_in_the_history_the_parents_events_the_log_and_the_metrics() {
    const FOUND: &str =
        "NonCompliant; violation - configmaps [c] found but not as specified in namespace default";
    const UPDATED: &str =
        "Compliant; notification - configmaps [c] was updated successfully in namespace default";
    const SETTLED: &str =
        "Compliant; notification - configmaps [c] found as specified in namespace default";
    let cluster = cluster_with_admin_lintel();
    let policies = Policies::in_lintel_namespace(&cluster);
    cluster.kubectl("create configmap parent -n lintel");
    cluster.kubectl("create configmap c --from-literal a=old");
    policies
        .apply_manifest(&OWNED_POLICY.replace("$UID", &cluster.uid("configmap parent -n lintel")));

    let status = policies.wait_until_settled("p");
    assert_eq!(history(&status), [SETTLED, UPDATED, FOUND]);
    let events: Vec<_> = cluster
        .list("events -n lintel")
        .iter()
        .filter(|event| event["involvedObject"]["name"] == "parent")
        .map(|event| json!([event["reason"], event["type"], event["message"]]))
        .collect();
    assert_eq!(
        events,
        [
            json!(["policy: lintel/p", "Warning", FOUND]),
            json!(["policy: lintel/p", "Normal", UPDATED]),
            json!(["policy: lintel/p", "Normal", SETTLED]),
        ]
    );
    assert_contains_all(&cluster.log(), &["Logging the diff:", "+  a: new"]);

    metrics_follow_the_policies(&cluster, &policies);
}

fn metrics_follow_the_policies(cluster: &Installed, policies: &Policies) {
    let compliance_series = || {
        let metrics = cluster.metrics();
        let mut lines = metrics.lines();
        let series = lines.find(|line| line.starts_with("cluster_policy_governance_info{"));
        series.map(str::to_owned)
    };
    let sharing_count = || {
        let labels = ["ConfigMap default/c", "lintel/rival"];
        cluster.metric("lintel_policies_sharing_object", &labels)
    };
    assert_contains(
        &compliance_series().unwrap(),
        r#"policy="p",policy_namespace="lintel",severity="high"} 0"#,
    );

    policies.apply(
        "rival",
        INFORM,
        &[&musthave(&config_map("default", "c", "{a: other}"))],
    );
    let status = policies.wait_for_violation("rival", &[]);
    let diff = &status["relatedObjects"][0]["properties"]["diff"];
    assert_contains(diff.as_str().unwrap(), "The difference is redacted");
    wait_until("the shared object to be counted", || sharing_count() == 2.0);

    cluster.kubectl("delete configurationpolicies --all -n lintel");
    wait_until("the series to be removed", || {
        compliance_series().is_none()
            && sharing_count() == 0.0
            && evaluation_count(cluster, "p") == 0.0
    });
}

#[test]
fn a_custom_message_sees_the_objects_and_is_truncated() {
    let namespace = shared_namespace("custom-message");
    let policies = Policies::in_namespace(&namespace);
    namespace.kubectl("create configmap c --from-literal a=old");
    let options = r#"
        complianceType: musthave
        recordDiff: InStatus
    "#;
    let violated = template(options, &config_map("custom-message", "c", "{a: new}"));
    let set_message = |message: &str| {
        let fields = format!("customMessage:\n  noncompliant: '{message}'");
        policies.apply("p", &fields, &[&violated]);
    };

    set_message(
        "{{ range .Policy.status.relatedObjects }}\
         {{ upper .object.data.a }} {{ .properties.diff }}\
         {{ end }} {{ .DefaultMessage }}",
    );
    policies.wait_for_message(
        "p",
        "NonCompliant; OLD ",
        &["+  a: new", "found but not as specified"],
    );

    set_message("{{ if }}");
    policies.wait_for_message(
        "p",
        "NonCompliant; violation",
        &["failure processing the custom message"],
    );

    set_message(r#"{{ repeat 5000 "x" }}"#);
    let status = policies.wait_for_message("p", "NonCompliant; xxx", &["...[truncated]"]);
    assert_eq!(history(&status)[0].len(), 4096);
}

#[test]
fn drift_is_corrected_at_admission_and_a_pause_stops_all_repairs() {
    let cluster = Installed::with_values("--set configurationPolicies.admission=enforce");
    cluster.bind_cluster_role("cluster-admin");
    let policies = Policies::in_lintel_namespace(&cluster);
    policies.apply(
        "p",
        ENFORCE,
        &[&musthave(&config_map("default", "c", "{a: b}"))],
    );
    policies.wait_until_settled("p");
    let try_drift = || {
        cluster.try_kubectl(r#"patch configmap c -p {"data":{"a":"drift"}} -o jsonpath={.data.a}"#)
    };
    wait_until("the request to be patched", || {
        let output = try_drift();
        output.stdout == "b" && output.stderr.contains("patched into compliance")
    });

    cluster.pause_lintel();
    wait_until("the pause to let the drift in", || {
        try_drift().stdout == "drift"
    });
    cluster.restart();
    wait_until("the controller to run", || {
        cluster.reconcile_count("configuration-policies") > 0.0
    });
    assert_eq!(cluster.get("configmap c")["data"]["a"], "drift");

    cluster.resume_lintel();
    cluster.wait_for_field("configmap c", "/data/a", "b");
}
