//! Each fault shows in a log line and a metric, and ends in the right state without help.

use serde_json::json;

use crate::support::{
    ControlPlane, Fault, Folder, Installed, Relay, TeamRule, assert_has, eventually, policy,
};

const MAKING: &str =
    "generate: {apiVersion: v1, kind: ConfigMap, namespace: default, name: 'team-{{request.name}}',
    synchronize: true, data: {data: {v: right}}}";

#[test]
fn throttling_and_expired_watches_lose_no_change() {
    let cluster = ControlPlane::with_crds();
    let relay = Relay::to(&cluster);
    let folder = Folder::with(&[]);
    let server = relay.serve(&cluster, &folder);
    cluster.enact(&(TeamRule::policy() + &policy("each", "", "ServiceAccount", MAKING)));
    cluster.kubectl("create serviceaccount a").ok();
    cluster.awaits("configmap team-a", "/data/v", json!("right"));

    for (fault, word) in [
        (Fault::Expiring, "Expired"),
        (Fault::Throttling, "TooManyRequests"),
    ] {
        cluster.enact(&TeamRule::policy());
        let failures = server.metric("lintel_watch_failures_total", &["ClusterPolicy"]);
        relay.inject(fault);
        assert_has(
            &cluster.kubectl(TeamRule::DENIED).refused(),
            &["was blocked"],
        );
        cluster.kubectl("delete configmap team-a").ok();
        cluster.kubectl("delete clusterpolicy teams").ok();
        let is_told = || {
            server
                .logged("a watch failed")
                .iter()
                .any(|line| line.to_string().contains(word))
        };
        eventually("the fault to show", || {
            (is_told()
                && server.metric("lintel_watch_failures_total", &["ClusterPolicy"]) > failures)
                .then_some(())
        });

        relay.inject(Fault::None);
        cluster.awaits("configmap team-a", "/data/v", json!("right"));
        eventually("the policy to go", || {
            (cluster.kubectl(TeamRule::DENIED).code == 0).then_some(())
        });
    }
    assert!(server.metric("lintel_throttled_calls_total", &[]) > 0.0);

    // Each failed watch is followed by a discovery, which must not take the kind for removed.
    cluster.enact(&TeamRule::policy());
    let failures = || server.metric("lintel_watch_failures_total", &["ClusterPolicy"]);
    let before = failures();
    relay.inject(Fault::Starting);
    eventually("the watch to be tried again", || {
        (failures() >= before + 3.0).then_some(())
    });
    assert_has(
        &cluster.kubectl(TeamRule::DENIED).refused(),
        &["was blocked"],
    );
    // Nor must a first discovery, which has no earlier one to go by.
    let explained = folder.lintel(
        "explain --cluster --kubeconfig relayed -r namespace/default",
        "",
    );
    assert_has(&explained.refused(), &["ServiceUnavailable"]);
}

#[test]
fn a_removed_crd_withdrawn_rights_and_a_lost_lease_heal() {
    let cluster = Installed::with("");
    let shows = |words: &str, metric: &str, is_right: fn(f64) -> bool| {
        eventually(words, || {
            (cluster.log().contains(words) && is_right(cluster.metric(metric, &[]))).then_some(())
        });
    };
    cluster.add_widgets();
    cluster.enact(
        &(policy("each", "", "ServiceAccount", MAKING)
            + &policy(
                "none",
                "",
                "Widget",
                "validate: {failureAction: Enforce, deny: {}}",
            )),
    );

    cluster.kubectl("delete crd widgets.example.com").ok();
    shows("the kind is not served", "lintel_unserved_kinds", |count| {
        count == 1.0
    });
    cluster.apply(crate::support::WIDGETS).ok();
    let widget = "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}";
    eventually("the rule to be back", || {
        cluster
            .kubectl_with("create --dry-run=server -f -", widget)
            .stderr
            .contains("was blocked")
            .then_some(())
    });

    cluster
        .kubectl("delete clusterrolebinding lintel:writable")
        .ok();
    cluster.kubectl("create serviceaccount a").ok();
    shows(
        "configmaps is forbidden",
        "lintel_background_failures_total",
        |count| count > 0.0,
    );

    // The work is still owed when another replica takes the Lease, and then dies.
    cluster
        .kubectl(r#"patch lease lintel -n lintel -p {"spec":{"holderIdentity":"another"}}"#)
        .ok();
    shows("lost the Lease", "lintel_leader", |leads| leads == 0.0);
    cluster.grant("configmaps");
    cluster.kubectl("create serviceaccount b").ok();
    cluster.awaits("configmap team-a", "/data/v", json!("right"));
    cluster.awaits("configmap team-b", "/data/v", json!("right"));
    assert_eq!(
        [
            cluster.metric("lintel_leader", &[]),
            cluster.metric("lintel_unserved_kinds", &[])
        ],
        [1.0, 0.0]
    );
}
