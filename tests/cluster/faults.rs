//! Each fault shows in a log line and a metric, and lintel recovers from it without help.

use crate::harness::fixtures::{WIDGET_CRD, team_policy, widget};
use crate::harness::{ControlPlane, Fault, Installed, Relay};
use crate::support::{
    DENY_EVERYTHING, Folder, Server, assert_contains, documents, one_rule_policy, wait_until,
};

/// Gives each ServiceAccount a ConfigMap `team-NAME`.
fn generate_policy() -> String {
    let rule = r#"
        generate:
          apiVersion: v1
          kind: ConfigMap
          namespace: default
          name: team-{{request.name}}
          synchronize: true
          data:
            data: {v: right}
    "#;
    one_rule_policy("each", "ServiceAccount", rule)
}

fn policy_watch_failures(server: &Server) -> f64 {
    server.metric("lintel_watch_failures_total", &["ClusterPolicy"])
}

#[test]
fn throttling_and_expired_watches_lose_no_change() {
    let cluster = ControlPlane::with_crds();
    let relay = Relay::start(&cluster);
    let folder = Folder::new();
    let server = relay.start_lintel(&cluster, &folder);
    cluster.apply_and_wait_ready(&documents(&[team_policy::POLICY, &generate_policy()]));
    cluster.kubectl("create serviceaccount a");
    cluster.wait_for_field("configmap team-a", "/data/v", "right");

    for (fault, reason) in [
        (Fault::ExpiredWatches, "Expired"),
        (Fault::Throttling, "TooManyRequests"),
    ] {
        cluster.apply_and_wait_ready(team_policy::POLICY);
        let failures_before = policy_watch_failures(&server);
        relay.inject(fault);
        assert_contains(
            &cluster.kubectl_error(team_policy::BAD_REQUEST),
            "was blocked",
        );
        cluster.kubectl("delete configmap team-a");
        cluster.kubectl("delete clusterpolicy teams");
        wait_until("the fault to be logged and counted", || {
            let entries = server.log_entries("a watch failed");
            let is_logged = entries
                .iter()
                .any(|entry| entry.to_string().contains(reason));
            is_logged && policy_watch_failures(&server) > failures_before
        });

        // lintel catches up with both deletions.
        relay.inject(Fault::None);
        cluster.wait_for_field("configmap team-a", "/data/v", "right");
        cluster.wait_until_allowed(team_policy::BAD_REQUEST);
    }
    assert!(server.metric("lintel_throttled_calls_total", &[]) > 0.0);

    // A discovery follows each failed watch. It must not conclude that the kind was removed.
    cluster.apply_and_wait_ready(team_policy::POLICY);
    let failures_before = policy_watch_failures(&server);
    relay.inject(Fault::CrdsNotLoaded);
    wait_until("the watch to be retried", || {
        policy_watch_failures(&server) >= failures_before + 3.0
    });
    assert_contains(
        &cluster.kubectl_error(team_policy::BAD_REQUEST),
        "was blocked",
    );

    // Neither must a first discovery, which has no earlier result to compare with.
    let explained = folder.lintel("explain --cluster --kubeconfig relayed -r namespace/default");
    assert_contains(&explained.failure(), "ServiceUnavailable");
}

#[test]
fn lintel_recovers_from_a_removed_crd_revoked_permissions_and_a_lost_lease() {
    let cluster = Installed::new();
    let is_logged = |text| cluster.log().contains(text);
    let metric = |name| cluster.metric(name, &[]);
    cluster.add_widgets();
    cluster.apply_and_wait_ready(&documents(&[
        generate_policy(),
        one_rule_policy("none", "Widget", DENY_EVERYTHING),
    ]));

    cluster.kubectl("delete crd widgets.example.com");
    wait_until("the missing kind to show", || {
        is_logged("the kind is not served") && metric("lintel_unserved_kinds") == 1.0
    });
    cluster.apply(WIDGET_CRD);
    wait_until("the rule to apply again", || {
        cluster.dry_run(&widget("w")).stderr.contains("was blocked")
    });

    cluster.kubectl("delete clusterrolebinding lintel:writable");
    cluster.kubectl("create serviceaccount a");
    wait_until("the missing permission to show", || {
        is_logged("configmaps is forbidden") && metric("lintel_background_failures_total") > 0.0
    });

    // The work is still pending when another replica takes the Lease and then dies.
    cluster.kubectl(r#"patch lease lintel -n lintel -p {"spec":{"holderIdentity":"another"}}"#);
    wait_until("the lost Lease to show", || {
        is_logged("lost the Lease") && metric("lintel_leader") == 0.0
    });
    cluster.grant("configmaps");
    cluster.kubectl("create serviceaccount b");
    cluster.wait_for_field("configmap team-a", "/data/v", "right");
    cluster.wait_for_field("configmap team-b", "/data/v", "right");
    assert_eq!(metric("lintel_leader"), 1.0);
    cluster.wait_for_metric("lintel_unserved_kinds", &[], 0.0);
}
