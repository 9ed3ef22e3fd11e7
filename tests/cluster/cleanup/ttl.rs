//! The `cleanup.kyverno.io/ttl` label, when lintel's view of the cluster is out of date.

use super::{config_map, pause_and_wait};
use crate::harness::{ControlPlane, Fault, Relay};
use crate::support::{Folder, wait_until};

#[test]
fn expiry_waits_for_a_pause_to_end_and_spares_objects_that_changed_unseen() {
    let cluster = ControlPlane::with_crds();
    let relay = Relay::start(&cluster);
    let folder = Folder::new();
    let server = relay.start_lintel(&cluster, &folder);
    pause_and_wait(&cluster, &server);
    let names = ["extended", "overdue", "replaced", "unlabelled"];
    for name in names {
        cluster.create(&config_map(name, ""));
        cluster.kubectl(&format!(
            "label configmap {name} cleanup.kyverno.io/ttl=2020-01-31"
        ));
    }

    relay.inject(Fault::SilentWatch("ttl"));
    relay.wait_for_request(&["/configmaps?", "ttl", "watch=true"]);
    cluster.kubectl("label configmap extended --overwrite cleanup.kyverno.io/ttl=1d");
    cluster.kubectl("label configmap unlabelled cleanup.kyverno.io/ttl-");
    cluster.kubectl("delete configmap replaced");
    cluster.kubectl("create configmap replaced");
    assert!(cluster.exists("configmap overdue"));

    // lintel tries to delete all four, and its preconditions save the three that changed.
    cluster.resume_lintel();
    for name in names {
        relay.wait_for_request(&["DELETE", &format!("/configmaps/{name}")]);
    }
    cluster.wait_until_deleted("configmap overdue");
    assert_eq!(
        cluster.kubectl("get configmaps -o jsonpath={.items[*].metadata.name}"),
        "extended kube-root-ca.crt replaced unlabelled"
    );
    let deletions = || server.metric("kyverno_ttl_controller_deletedobjects_total", &[]);
    wait_until("the deletion to be counted", || deletions() > 0.0);
    assert_eq!(deletions(), 1.0);
}
