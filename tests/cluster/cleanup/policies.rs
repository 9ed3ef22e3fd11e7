//! Cleanup policies.

use jiff::Timestamp;

use super::config_map;
use crate::harness::{Gate, Installed};
use crate::support::{assert_contains, assert_contains_all, documents, wait_until};

/// Deletes drafts, except those with the label `spare: default`.
fn cleanup_policy(kind: &str, schedule: &str) -> String {
    let policy = r#"
        apiVersion: kyverno.io/v2
        kind: ClusterCleanupPolicy
        metadata:
          name: drafts
        spec:
          schedule: "$SCHEDULE"
          deletionPropagationPolicy: Background
          match:
            any:
              - resources:
                  kinds: [$KIND]
                  names: [draft-*]
          context:
            - name: word
              apiCall:
                urlPath: /api/v1/namespaces/default
                jmesPath: metadata.name
          conditions:
            all:
              - key: '{{ target.metadata.labels.spare || `""` }}'
                operator: NotEquals
                value: "{{ word }}"
    "#;
    policy.replace("$KIND", kind).replace("$SCHEDULE", schedule)
}

#[test]
fn a_policy_needs_a_valid_schedule_and_permission_to_delete() {
    let cluster = Installed::new();
    assert_contains_all(
        &cluster
            .try_apply(&cleanup_policy("ConfigMap", "daily"))
            .failure(),
        &["spec.schedule", "not in proper cron format"],
    );
    assert_contains_all(
        &cluster
            .try_apply(&cleanup_policy("Pod", "* * * * *"))
            .failure(),
        &[
            "permissions delete for resource pods",
            "aggregate-to-cleanup-controller",
        ],
    );

    // A permission for one name is enough for a policy that matches only that name.
    cluster.kubectl("create clusterrole one --verb delete --resource pods --resource-name preview");
    cluster.bind_cluster_role("one");
    let for_names = |names| cleanup_policy("Pod", "@daily").replace("[draft-*]", names);
    wait_until("the permission to take effect", || {
        cluster.dry_run(&for_names("[preview]")).is_success()
    });
    let refusal = cluster.dry_run(&for_names("[preview, checkout]")).failure();
    assert_contains(&refusal, "permissions delete for resource pods");
}

#[test]
fn a_missed_run_is_made_up_once_and_labelled_objects_expire() {
    let cluster = Installed::new();
    create_objects_and_let_one_expire(&cluster);
    cluster.apply(&cleanup_policy("ConfigMap", "* * * * *"));

    let (first_gate, second_gate) = cluster.while_down(|| {
        cluster.apply(&documents(&[
            config_map("draft-1-gate", "labels: {gate: draft-1-gate}"),
            config_map("draft-2-relabelled", ""),
            config_map("draft-3-touched", ""),
            config_map("draft-4-gate", "labels: {gate: draft-4-gate}"),
            config_map("draft-5-paused", ""),
            config_map("draft-a", ""),
            config_map("overdue", "labels: {cleanup.kyverno.io/ttl: '2020-01-31'}"),
        ]));
        let first_gate = Gate::install(&cluster, "DELETE", "draft-1-gate");
        let second_gate = Gate::install(&cluster, "DELETE", "draft-4-gate");
        wait_until_a_run_is_missed(&cluster);
        (first_gate, second_gate)
    });

    // The run has listed all the drafts by the time that it reaches the first gate.
    first_gate.while_holding_write(|| {
        cluster.kubectl("label configmap draft-2-relabelled spare=default");
        cluster.kubectl("label configmap draft-3-touched other=label");
    });
    a_pause_stops_the_run(&cluster, second_gate);
    the_run_finishes_after_the_pause(&cluster);
    the_next_run_is_on_schedule(&cluster);
}

fn create_objects_and_let_one_expire(cluster: &Installed) {
    let output = cluster.try_apply(&documents(&[
        config_map("draft-spared", "labels: {spare: default}"),
        config_map("draft-filtered", "namespace: kube-public"),
        config_map("lasting", "labels: {cleanup.kyverno.io/ttl: 1d}"),
        config_map("unreadable", "labels: {cleanup.kyverno.io/ttl: soon}"),
        config_map("brief", "labels: {cleanup.kyverno.io/ttl: 1s}"),
    ]));
    assert_contains(&output.stderr, "ttl label value cannot be parsed");
    cluster.wait_until_deleted("configmap brief");
}

/// Waits for the first full minute after the policy's last run, or else after its creation.
fn wait_until_a_run_is_missed(cluster: &Installed) {
    let policy = cluster.get("clustercleanuppolicy drafts");
    let created = policy["metadata"]["creationTimestamp"].as_str().unwrap();
    let since = policy["status"]["lastExecutionTime"]
        .as_str()
        .unwrap_or(created);
    let minute = |time: Timestamp| time.as_second() / 60;
    wait_until("a run to be missed", || {
        minute(Timestamp::now()) > minute(since.parse().unwrap())
    });
}

fn a_pause_stops_the_run(cluster: &Installed, gate: Gate) {
    gate.while_holding_write(|| {
        cluster.pause_lintel();
        wait_until("lintel to pause", || {
            cluster.metric("lintel_paused", &[]) == 1.0
        });
    });
    cluster.wait_until_deleted("configmap draft-4-gate");

    // kubectl is slow enough for a run that ignored the pause to reach the next drafts.
    let remaining = cluster.kubectl("get configmaps -o jsonpath={.items[:3].metadata.name}");
    assert_eq!(remaining, "draft-2-relabelled draft-5-paused draft-a");
}

fn the_run_finishes_after_the_pause(cluster: &Installed) {
    cluster.resume_lintel();
    wait_until("the run to be recorded", || {
        cluster.get("clustercleanuppolicy drafts")["status"]["lastExecutionTime"].is_string()
    });
    cluster.wait_until_deleted("configmap overdue");
    cluster.wait_until_deleted("configmap draft-a");

    assert_eq!(
        cluster.names("configmaps"),
        [
            "draft-2-relabelled",
            "draft-spared",
            "kube-root-ca.crt",
            "lasting",
            "unreadable"
        ]
    );
    assert!(cluster.exists("configmap draft-filtered -n kube-public"));
    let expired = cluster.metric(
        "kyverno_ttl_controller_deletedobjects_total",
        &["configmaps"],
    );
    assert_eq!(expired, 1.0);
}

fn the_next_run_is_on_schedule(cluster: &Installed) {
    cluster.apply(&config_map("draft-b", ""));
    cluster.wait_until_deleted("configmap draft-b");
    let deleted = cluster.metric(
        "kyverno_cleanup_controller_deletedobjects_total",
        &[r#"deletion_propagation="Background""#],
    );
    assert!(deleted >= 1.0);
}
