//! Pull Secrets and keys in Secrets: which ones lintel reads, and for whom.

use serde_json::json;

use super::{
    ALLOW_LOOPBACK, SIGNATURE_POLICY, Setup, assert_admitted, assert_denied, signature_policy_with,
};
use crate::harness::{Client, Installed};
use crate::support::images::{Behaviour, Front, Signer, pod};
use crate::support::{
    Output, assert_contains, assert_contains_all, assert_lacks, wait_until, yaml,
};

const LOGIN: &str = "ada:correct-horse";

#[test]
fn secrets_serve_only_the_policies_and_pods_that_may_use_them() {
    let values = format!("{ALLOW_LOOPBACK} --set existingImagePullSecrets={{operator}}");
    let setup = Setup::with_cluster(Installed::with_values(&values));
    a_rule_names_its_pull_secret(&setup);
    the_operators_pull_secret_serves_only_cluster_policies(&setup);
    a_changed_key_counts_at_once(&setup);
    a_namespaced_policy_may_not_name_another_namespaces_secret(&setup);

    let front = Front::start(&setup.registry, Behaviour::DemandLogin(LOGIN));
    a_pods_pull_secret_needs_the_charts_permission(&setup, &front);
    another_namespace_gets_neither_the_login_nor_the_cached_result(&setup, &front);
    a_namespaced_policy_reads_its_own_secrets(&setup, &front);
}

fn create_pull_secret(client: &Client, name: &str, front: &Front, login: &str) {
    let (user, password) = login.split_once(':').unwrap();
    client.kubectl(&format!(
        "create secret docker-registry {name} --docker-server {} \
         --docker-username {user} --docker-password {password}",
        front.host
    ));
}

fn create_key_secret(client: &Client, signer: &Signer) {
    let path = signer.public_key_path();
    client.kubectl(&format!("create secret generic key --from-file {path}"));
}

fn policy_with_secret(secret: &str) -> String {
    signature_policy_with(&format!(
        "imageRegistryCredentials: {{secrets: [{secret}]}}"
    ))
}

/// Turns a ClusterPolicy into a Policy of the namespace that it is for.
fn namespaced(policy: &str) -> String {
    let mut policy = yaml(policy);
    policy["kind"] = "Policy".into();
    policy["metadata"]["namespace"] = "$NAME".into();
    let resources = &mut policy["spec"]["rules"][0]["match"]["any"][0]["resources"];
    *resources = json!({"kinds": ["Pod"]});
    policy.to_string().replace("\"$KEY\"", "$KEY")
}

fn a_rule_names_its_pull_secret(setup: &Setup) {
    let front = Front::start(&setup.registry, Behaviour::DemandLogin(LOGIN));
    let signed = setup.signed.behind(&front).tagged();
    let client = setup.namespace_with("rule", &policy_with_secret("pull"));
    assert_denied(
        &client,
        &signed,
        &["UNAUTHORIZED", "lintel/pull does not exist"],
    );

    let own = setup.cluster.in_namespace("lintel");
    create_pull_secret(&own, "pull", &front, "ada:wrong-horse");
    let denial = assert_denied(&client, &signed, &["UNAUTHORIZED"]);
    assert_lacks(&denial, "wrong-horse");

    own.kubectl("delete secret pull");
    create_pull_secret(&own, "pull", &front, LOGIN);
    assert_admitted(&client, &signed);
    let unsigned = setup.unsigned.behind(&front).tagged();
    assert_denied(&client, &unsigned, &["no signatures found"]);
    assert_lacks(&setup.cluster.log(), "horse");
}

fn the_operators_pull_secret_serves_only_cluster_policies(setup: &Setup) {
    let front = Front::start(&setup.registry, Behaviour::DemandLogin(LOGIN));
    create_pull_secret(
        &setup.cluster.in_namespace("lintel"),
        "operator",
        &front,
        LOGIN,
    );
    let image = setup.signed.behind(&front).pinned();
    assert_admitted(&setup.namespace_with("operator", SIGNATURE_POLICY), &image);

    let tenant = setup.namespace_with("tenant", &namespaced(SIGNATURE_POLICY));
    assert_denied(&tenant, &image, &["UNAUTHORIZED"]);
}

fn a_changed_key_counts_at_once(setup: &Setup) {
    let own = setup.cluster.in_namespace("lintel");
    create_key_secret(&own, &setup.signer);
    let policy = SIGNATURE_POLICY.replace("$KEY", "k8s://lintel/key");
    let client = setup.namespace_with("keys", &policy);
    let image = setup.signed.pinned();
    assert_admitted(&client, &image);

    own.kubectl("delete secret key");
    assert_denied(&client, &image, &["Secret lintel/key does not exist"]);
    create_key_secret(&own, &Signer::new());
    assert_denied(&client, &image, &["no matching signatures"]);
}

fn a_namespaced_policy_may_not_name_another_namespaces_secret(setup: &Setup) {
    for (policy, field) in [
        (
            policy_with_secret("lintel/pull"),
            "imageRegistryCredentials",
        ),
        (
            SIGNATURE_POLICY.replace("$KEY", "k8s://lintel/key"),
            "entries[0].keys",
        ),
    ] {
        let policy = setup.signer.fill_in(&namespaced(&policy));
        let refusal = setup.cluster.dry_run(&policy.replace("$NAME", "keys"));
        assert_contains_all(
            &refusal.denial(),
            &[field, "only the Secrets of its own namespace"],
        );
    }
}

/// Sends a Pod that names the pull Secret `pull` through admission.
fn try_pod_with_pull_secret(client: &Client, image: &str) -> Output {
    let mut pod = yaml(&pod("probe", &[image]));
    pod["spec"]["imagePullSecrets"] = json!([{"name": "pull"}]);
    client.dry_run(&pod.to_string())
}

fn a_pods_pull_secret_needs_the_charts_permission(setup: &Setup, front: &Front) {
    let policy = SIGNATURE_POLICY.replace("[$NAME]", "[team-*]");
    let client = setup.namespace_with("team-a", &policy);
    create_pull_secret(&client, "pull", front, LOGIN);
    let image = setup.signed.behind(front).pinned();
    assert_contains_all(
        &try_pod_with_pull_secret(&client, &image).denial(),
        &["UNAUTHORIZED", "rbac.readImagePullSecrets"],
    );

    setup
        .cluster
        .helm_upgrade("--set rbac.readImagePullSecrets=true");
    wait_until("lintel to use the Pod's pull Secret", || {
        try_pod_with_pull_secret(&client, &image).is_success()
    });
}

/// The same rule has just verified the same image for `team-a`.
fn another_namespace_gets_neither_the_login_nor_the_cached_result(setup: &Setup, front: &Front) {
    let client = setup.namespace("team-b");
    let image = setup.signed.behind(front).pinned();
    assert_denied(&client, &image, &["UNAUTHORIZED"]);
    let denial = try_pod_with_pull_secret(&client, &image).denial();
    assert_contains(&denial, "UNAUTHORIZED");

    create_pull_secret(&client, "pull", front, "ada:wrong-horse");
    let denial = try_pod_with_pull_secret(&client, &image).denial();
    assert_contains(&denial, "UNAUTHORIZED");
}

/// The `pull` in lintel's namespace is for another registry, so only the namespace's own can work.
fn a_namespaced_policy_reads_its_own_secrets(setup: &Setup, front: &Front) {
    let policy = policy_with_secret("pull").replace("$KEY", "k8s://$NAME/key");
    let client = setup.namespace_with("own", &namespaced(&policy));
    create_pull_secret(&client, "pull", front, LOGIN);
    create_key_secret(&client, &setup.signer);
    assert_admitted(&client, &setup.signed.behind(front).tagged());
}
