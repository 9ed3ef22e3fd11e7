//! Deployments and Jobs under image policies: pinning must not set their controllers looping.

use serde_json::{Value, json};

use super::cel::IMAGE_POLICY;
use super::{ALLOW_LOOPBACK, SIGNATURE_POLICY, Setup, first_image};
use crate::harness::{Client, Installed};
use crate::support::images::{Format, Image};
use crate::support::{assert_contains_all, wait_until};

#[test]
fn deployments_are_pinned_and_roll_out_without_a_loop() {
    // By default, the chart keeps ReplicaSets from all policies.
    let unfiltered = r#"--set-json config.resourceFiltersExclude=["[ReplicaSet,*,*]"]"#;
    let cluster = Installed::with_values(&format!("{ALLOW_LOOPBACK} {unfiltered}"));
    let setup = Setup::with_cluster(cluster);
    for (name, policy) in [("classic", SIGNATURE_POLICY), ("cel", IMAGE_POLICY)] {
        let client = setup.namespace(name);
        let image = setup.signed.tagged();
        client.kubectl(&format!("create deployment old --image {image}"));
        client.kubectl(&format!("create job old-job --image {image}"));
        wait_for_pods(&client, "old", 1);
        client.wait_for_field("job old-job", "/status/active", 1);
        setup.install(name, policy);

        a_new_deployment_is_pinned(&setup, &client);
        a_replica_set_is_verified_too(&setup, &client);
        a_rollout_can_be_undone(&setup, &client, name);
        an_older_deployment_can_be_scaled(&setup, &client);
        an_older_job_can_be_edited_and_deleted(&client);
    }
}

fn a_new_deployment_is_pinned(setup: &Setup, client: &Client) {
    let unsigned = setup.unsigned.tagged();
    assert_contains_all(
        &client
            .try_kubectl(&format!("create deployment new --image {unsigned}"))
            .denial(),
        &["denied the request", "no signatures found"],
    );

    let signed = setup.signed.tagged();
    client.kubectl(&format!(
        "create deployment new --replicas 2 --image {signed}"
    ));
    let template = &client.get("deployment new")["spec"]["template"];
    assert_eq!(first_image(template), setup.signed.pinned());
    assert_eq!(
        wait_for_pods(client, "new", 2),
        [setup.signed.pinned(), setup.signed.pinned()]
    );
}

/// The other steps would prove little if lintel never saw ReplicaSets.
fn a_replica_set_is_verified_too(setup: &Setup, client: &Client) {
    let mut copy =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "copy"}});
    copy["spec"] = owned(client, "replicasets", "new")[0]["spec"].take();
    copy["spec"]["template"]["spec"]["containers"][0]["image"] = setup.unsigned.tagged().into();
    let denial = client.dry_run(&copy.to_string()).denial();
    assert_contains_all(&denial, &["denied the request", "no signatures found"]);
}

fn a_rollout_can_be_undone(setup: &Setup, client: &Client, tag: &str) {
    let set_image = |image: &Image| {
        client.kubectl(&format!("set image deployment/new app={}", image.tagged()));
    };
    let template = || client.get("deployment new")["spec"]["template"].take();
    let first = template();
    set_image(&setup.signed);
    assert_eq!(template(), first);

    let next = setup.registry.push(&format!("app:{tag}"));
    let next = setup.signer.sign(next, Format::Tag);
    set_image(&next);
    assert_eq!(first_image(&template()), next.pinned());
    // No Pod ever becomes ready, so the rollout stops after its first one.
    client.wait_for_field("deployment new", "/status/replicas", 3);

    client.kubectl("rollout undo deployment/new");
    assert_eq!(template(), first);
    client.wait_for_field("deployment new", "/status/updatedReplicas", 2);
    assert_eq!(owned(client, "replicasets", "new").len(), 2);
}

/// A Job's template cannot change, and its Pods go only once the controller removes a finalizer.
fn an_older_job_can_be_edited_and_deleted(client: &Client) {
    client.kubectl("label job old-job tier=batch");
    client.kubectl("delete job old-job --cascade=foreground --wait=false");
    client.wait_until_deleted("job old-job");
}

/// Its template still has a tag. If lintel pinned the ReplicaSet alone, the Deployment would no
/// longer recognize it, and would create one after another.
fn an_older_deployment_can_be_scaled(setup: &Setup, client: &Client) {
    client.kubectl("scale deployment old --replicas 2");
    let mut images = wait_for_pods(client, "old", 2);
    images.sort();
    assert_eq!(images, [setup.signed.tagged(), setup.signed.pinned()]);
}

/// Waits until a Deployment has its Pods, all from one ReplicaSet, and returns their images.
#[track_caller]
fn wait_for_pods(client: &Client, name: &str, count: u64) -> Vec<String> {
    wait_until(&format!("deployment {name} to have {count} Pods"), || {
        let status = &client.get(&format!("deployment {name}"))["status"];
        assert!(status["collisionCount"].is_null(), "{status}");
        assert!(owned(client, "replicasets", name).len() <= 1, "{status}");
        status["replicas"] == count && status["updatedReplicas"] == count
    });
    let pods = owned(client, "pods", name);
    pods.iter().map(|pod| first_image(pod).to_owned()).collect()
}

fn owned(client: &Client, resource: &str, deployment: &str) -> Vec<Value> {
    let mut objects = client.list(resource);
    objects.retain(|object| object["metadata"]["labels"]["app"] == deployment);
    objects
}
