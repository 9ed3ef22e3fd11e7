//! FinalizerPolicies, which remove finalizers whose owners are gone.

use serde_json::{Value, json};

use super::{config_map, pause_and_wait};
use crate::harness::fixtures::{WIDGET_CRD, widget};
use crate::harness::{Client, ControlPlane, Fault, Installed, Relay};
use crate::support::{
    Folder, assert_contains, documents, indent, repeat_while, unindent, wait_until,
};

const POLICY: &str = "finalizerpolicy f";
const INFORM: &str = "remediationAction: inform";
const ENFORCE: &str = "remediationAction: enforce";

/// Returns a policy by which the Widget `NAME` owns the finalizer `example.com/sync_NAME`. `fields`
/// holds the rest of its spec.
fn finalizer_policy(fields: &str) -> String {
    let policy = r#"
        apiVersion: lintel.dev/v1alpha1
        kind: FinalizerPolicy
        metadata:
          name: f
        spec:
          resource: {apiVersion: v1, kind: ConfigMap}
          finalizerPrefix: example.com/
          owner: {apiVersion: example.com/v1, kind: Widget, nameAfter: _}
    "#;
    unindent(policy) + &indent(fields, 2)
}

fn create_with_finalizers(cluster: &Client, name: &str, finalizers: &Value) {
    cluster.apply(&config_map(name, &format!("finalizers: {finalizers}")));
}

#[track_caller]
fn wait_for_finalizers(cluster: &Client, name: &str, expected: Value) {
    cluster.wait_for_field(
        &format!("configmap {name}"),
        "/metadata/finalizers",
        expected,
    );
}

#[test]
fn a_finalizer_is_removed_only_when_its_owner_is_known_to_be_gone() {
    let cluster = Installed::new();
    let finalizers = json!([
        "other.io/z_gone",
        "example.com/sync_gone",
        "example.com/plain",
        "example.com/sync_alive",
        "other.io/a",
    ]);
    create_with_finalizers(&cluster, "held", &finalizers);

    the_policy_fails_while_the_owners_kind_is_not_served(&cluster);
    wait_for_finalizers(&cluster, "held", finalizers.clone());
    inform_reports_the_orphan(&cluster);
    wait_for_finalizers(&cluster, "held", finalizers);

    enforce_removes_orphans_and_keeps_concurrent_additions(&cluster);
    marked_objects_are_not_checked_again(&cluster);
    many_finalizers_are_removed_a_hundred_at_a_time(&cluster);
}

fn the_policy_fails_while_the_owners_kind_is_not_served(cluster: &Installed) {
    let warnings = cluster.try_apply(&finalizer_policy(ENFORCE)).stderr;
    assert_contains(&warnings, "does not serve example.com/v1 Widget");
    cluster.wait_for_field(POLICY, "/status/conditions/0/status", "False");
}

fn inform_reports_the_orphan(cluster: &Installed) {
    // The default is to inform.
    cluster.apply(&finalizer_policy(""));
    cluster.install_crds(WIDGET_CRD);
    let refusal = cluster.try_apply(&finalizer_policy(INFORM)).failure();
    assert_contains(&refusal, "permissions get for resource widgets");

    cluster.apply(&widget("alive"));
    cluster.grant("widgets.example.com");
    let orphans = json!(["example.com/sync_gone"]);
    cluster.wait_for_field(POLICY, "/status/wouldRemove/0/finalizers", orphans);
    cluster.wait_for_event(&["FinalizerOrphaned", "would remove example.com/sync_gone"]);
}

fn enforce_removes_orphans_and_keeps_concurrent_additions(cluster: &Installed) {
    let added_finalizer = |number: usize| format!("other.io/n{number}");
    let add_finalizer = |number| {
        let value = added_finalizer(number);
        let patch = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": value}]);
        cluster.kubectl(&format!("patch configmap held --type json -p {patch}"));
    };
    let additions = repeat_while(add_finalizer, || {
        cluster.apply(&finalizer_policy(ENFORCE));
        cluster.wait_for_field(POLICY, "/status/removedCount", 1);
    });

    let mut expected = vec![
        "other.io/z_gone".to_owned(),
        "example.com/plain".to_owned(),
        "example.com/sync_alive".to_owned(),
        "other.io/a".to_owned(),
    ];
    expected.extend((0..additions).map(added_finalizer));
    wait_for_finalizers(cluster, "held", json!(expected));

    cluster.while_down(|| cluster.kubectl("delete widget alive"));
    expected.retain(|finalizer| finalizer != "example.com/sync_alive");
    wait_for_finalizers(cluster, "held", json!(expected));
    cluster.wait_for_field(POLICY, "/status/removedCount", 2);
    cluster.wait_for_metric("lintel_finalizers_removed_total", &[], 1.0);
}

fn marked_objects_are_not_checked_again(cluster: &Installed) {
    const MARK: &str = "/metadata/annotations/example.com~1swept";

    // Without a mark, the finalizer is removed when its owner is deleted.
    cluster.apply(&widget("followed"));
    create_with_finalizers(cluster, "followed", &json!(["example.com/sync_followed"]));
    cluster.wait_for_field("configmap followed", MARK, Value::Null);
    cluster.kubectl("delete widget followed");
    wait_for_finalizers(cluster, "followed", Value::Null);

    cluster.apply(&widget("marked"));
    create_with_finalizers(cluster, "marked", &json!(["example.com/sync_marked"]));
    let marking = r#"
        remediationAction: enforce
        markAnnotation: example.com/swept
    "#;
    cluster.apply(&finalizer_policy(marking));
    cluster.wait_for_field("configmap marked", MARK, "true");
    cluster.kubectl("delete widget marked");

    // A new object shows that lintel has seen the owner's deletion.
    create_with_finalizers(cluster, "late", &json!(["example.com/sync_marked"]));
    wait_for_finalizers(cluster, "late", Value::Null);
    wait_for_finalizers(cluster, "marked", json!(["example.com/sync_marked"]));
}

/// One object cannot hold up the others, and it is marked only with its last batch.
fn many_finalizers_are_removed_a_hundred_at_a_time(cluster: &Installed) {
    let many: Value = (0..250)
        .map(|number| format!("example.com/sync_{number}"))
        .collect();
    create_with_finalizers(cluster, "crowded", &many);
    cluster.wait_for_field(POLICY, "/status/removedCount", 254);
    wait_for_finalizers(cluster, "crowded", Value::Null);

    let removals = cluster.get(POLICY)["status"]["removed"].to_string();
    assert_eq!(removals.matches("crowded").count(), 3, "{removals}");
}

#[test]
fn a_finalizer_survives_a_wrong_404_a_silent_watch_a_pause_and_a_deleted_crd() {
    let policy = |action| finalizer_policy(action).replace(", nameAfter: _", "");
    let cluster = ControlPlane::with_crds();
    cluster.install_crds(WIDGET_CRD);
    cluster.apply(&documents(&[widget("first"), widget("second")]));
    let all = json!([
        "example.com/gone",
        "example.com/first",
        "example.com/second"
    ]);
    create_with_finalizers(&cluster, "held", &all);
    cluster.apply(&policy(ENFORCE));

    let relay = Relay::start(&cluster);
    let folder = Folder::new();
    let server = relay.start_lintel(&cluster, &folder);
    let finalizers = || cluster.get("configmap held")["metadata"]["finalizers"].take();
    let first_and_second = json!(["example.com/first", "example.com/second"]);
    cluster.wait_for_field(POLICY, "/status/removedCount", 1);

    // A 404 for a whole API group does not mean that an owner is gone.
    relay.inject(Fault::GroupNotFound);
    cluster.kubectl("label configmap held touched=yes");
    cluster.wait_for_field(POLICY, "/status/conditions/0/status", "False");
    assert_eq!(finalizers(), first_and_second);

    // The switch to inform counts although no watch reports it, and the silent watch is replaced.
    relay.inject(Fault::SilentWatch("finalizerpolicies"));
    relay.wait_for_request(&["finalizerpolicies", "watch=true"]);
    relay.forward_new_requests();
    cluster.apply(&policy(INFORM));
    cluster.kubectl("delete widget first");
    let orphans = json!(["example.com/first"]);
    cluster.wait_for_field(POLICY, "/status/wouldRemove/0/finalizers", orphans);
    assert_eq!(finalizers(), first_and_second);

    // A paused lintel removes nothing.
    pause_and_wait(&cluster, &server);
    let reconciles = || {
        server.metric(
            "kyverno_controller_reconcile_total",
            &["finalizer-policies"],
        )
    };
    let before = reconciles();
    cluster.apply(&policy(ENFORCE));
    wait_until("a whole reconcile to run", || reconciles() >= before + 2.0);
    assert_eq!(finalizers(), first_and_second);
    cluster.resume_lintel();
    cluster.wait_for_field(POLICY, "/status/removedCount", 2);

    // Owners that disappear with their CRD do not count as deleted.
    cluster.kubectl("delete crd widgets.example.com");
    cluster.wait_for_field(POLICY, "/status/conditions/0/status", "False");
    assert_eq!(finalizers(), json!(["example.com/second"]));
}
