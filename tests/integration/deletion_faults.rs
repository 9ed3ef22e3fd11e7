//! FinalizerPolicies and the ttl label remove nothing by mistake while the API server answers late
//! or wrongly.

use serde_json::{Value, json};

use crate::support::{ControlPlane, Fault, Folder, Relay, Server, WIDGETS, eventually};

const POLICY: &str = "
apiVersion: lintel.dev/v1alpha1
kind: FinalizerPolicy
metadata: {name: owners}
spec:
  remediationAction: enforce
  resource: {apiVersion: v1, kind: ConfigMap}
  finalizerPrefix: example.com/
  owner: {apiVersion: example.com/v1, kind: Widget}";

const HELD: &str = "
apiVersion: v1
kind: ConfigMap
metadata:
  name: held
  finalizers: [example.com/gone, example.com/first, example.com/second]";

fn pause(cluster: &ControlPlane, server: &Server) {
    cluster
        .kubectl("create configmap lintel-pause -n lintel --from-literal=mode=audit")
        .ok();
    eventually("the pause", || {
        (server.metric("lintel_paused", &[]) == 1.0).then_some(())
    });
}

fn resume(cluster: &ControlPlane) {
    cluster
        .kubectl("delete configmap lintel-pause -n lintel")
        .ok();
}

#[test]
fn a_finalizer_outlasts_a_wrong_answer_a_silent_watch_a_pause_and_its_owners_crd() {
    let cluster = ControlPlane::with_crds();
    cluster.apply(WIDGETS).ok();
    cluster.awaits_crds();
    for name in ["first", "second"] {
        cluster
            .apply(&format!(
                "{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: {name}}}}}"
            ))
            .ok();
    }
    cluster.apply(HELD).ok();
    cluster.apply(POLICY).ok();
    let relay = Relay::to(&cluster);
    let folder = Folder::with(&[]);
    let server = relay.serve(&cluster, &folder);
    let awaits_status =
        |pointer: &str, wanted: Value| cluster.awaits("finalizerpolicy owners", pointer, wanted);
    let finalizers = || cluster.get("configmap held").unwrap()["metadata"]["finalizers"].take();
    let both = json!(["example.com/first", "example.com/second"]);
    awaits_status("/status/removedCount", json!(1));

    // A 404 for a path says nothing of an owner.
    relay.inject(Fault::Unserved);
    cluster.kubectl("label configmap held touched=yes").ok();
    awaits_status("/status/conditions/0/status", json!("False"));
    assert_eq!(finalizers(), both);

    // The edit counts although no watch tells of it, and the silent connection is replaced.
    relay.inject(Fault::Silent("finalizerpolicies"));
    relay.awaits_request(&["finalizerpolicies", "watch=true"]);
    relay.spare_new_requests();
    cluster.apply(&POLICY.replace("enforce", "inform")).ok();
    cluster.kubectl("delete widget first").ok();
    awaits_status(
        "/status/wouldRemove/0/finalizers",
        json!(["example.com/first"]),
    );
    assert_eq!(finalizers(), both);

    pause(&cluster, &server);
    let runs = || {
        server.metric(
            "kyverno_controller_reconcile_total",
            &["finalizer-policies"],
        )
    };
    let before = runs();
    cluster.apply(POLICY).ok();
    eventually("a run to begin and end", || {
        (runs() >= before + 2.0).then_some(())
    });
    assert_eq!(finalizers(), both);
    resume(&cluster);
    awaits_status("/status/removedCount", json!(2));

    cluster.kubectl("delete crd widgets.example.com").ok();
    awaits_status("/status/conditions/0/status", json!("False"));
    assert_eq!(finalizers(), json!(["example.com/second"]));
}

#[test]
fn an_expiry_waits_for_a_pause_and_spares_what_has_changed_unseen() {
    let cluster = ControlPlane::with_crds();
    let relay = Relay::to(&cluster);
    let folder = Folder::with(&[]);
    let server = relay.serve(&cluster, &folder);
    pause(&cluster, &server);
    let names = ["extended", "overdue", "replaced", "unlabelled"];
    for name in names {
        cluster.kubectl(&format!("create configmap {name}")).ok();
        cluster
            .kubectl(&format!(
                "label configmap {name} cleanup.kyverno.io/ttl=2020-01-31"
            ))
            .ok();
    }

    relay.inject(Fault::Silent("ttl"));
    relay.awaits_request(&["/configmaps?", "ttl", "watch=true"]);
    cluster
        .kubectl("label configmap extended --overwrite cleanup.kyverno.io/ttl=1d")
        .ok();
    cluster
        .kubectl("label configmap unlabelled cleanup.kyverno.io/ttl-")
        .ok();
    cluster.kubectl("delete configmap replaced").ok();
    cluster.kubectl("create configmap replaced").ok();
    assert!(cluster.get("configmap overdue").is_some());

    resume(&cluster);
    for name in names {
        relay.awaits_request(&["DELETE", &format!("/configmaps/{name}")]);
    }
    cluster.awaits("configmap overdue", "", Value::Null);
    assert_eq!(
        cluster.names("configmaps"),
        ["extended", "kube-root-ca.crt", "replaced", "unlabelled"]
    );
    assert_eq!(
        server.metric("kyverno_ttl_controller_deletedobjects_total", &[]),
        1.0
    );
}
