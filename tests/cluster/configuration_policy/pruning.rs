//! Which objects are deleted along with a policy, and which never are.

use serde_json::{Value, json};

use super::{Policies, cluster_with_admin_lintel, config_map, musthave};
use crate::harness::{Gate, Installed};
use crate::support::{assert_contains_all, helm, yaml};

fn enforce_and_prune(behavior: &str) -> String {
    format!(
        "
        remediationAction: enforce
        pruneObjectBehavior: {behavior}"
    )
}

fn must_have_config_map(name: &str) -> String {
    musthave(&config_map("default", name, "{}"))
}

fn remaining_config_maps(cluster: &Installed) -> Vec<String> {
    let mut names = cluster.names("configmaps");
    names.retain(|name| name != "kube-root-ca.crt");
    names
}

#[test]
fn each_prune_behavior_deletes_only_what_it_says() {
    let cluster = cluster_with_admin_lintel();
    let policies = Policies::in_lintel_namespace(&cluster);
    // Each policy has one object that exists already, and one that does not.
    for (name, fields) in [
        ("none", enforce_and_prune("None")),
        ("created", enforce_and_prune("DeleteIfCreated")),
        ("all", enforce_and_prune("DeleteAll")),
        ("inform", "pruneObjectBehavior: DeleteAll".to_owned()),
    ] {
        cluster.kubectl(&format!("create configmap {name}-found"));
        let found = must_have_config_map(&format!("{name}-found"));
        let made = must_have_config_map(&format!("{name}-made"));
        policies.apply(name, &fields, &[&found, &made]);
    }
    for name in ["none", "created", "all"] {
        policies.wait_for_compliant(name, &[]);
    }
    policies.wait_for_violation("inform", &[]);

    let has_finalizer = |name| policies.get(name)["metadata"]["finalizers"].is_array();
    assert!(!has_finalizer("none"));
    assert!(has_finalizer("created"));
    assert!(has_finalizer("all"));
    assert!(has_finalizer("inform"));

    // After a restart, only the status says which objects the policy created.
    cluster.while_down(|| {
        simulate_two_unconfirmed_creations(&cluster, "created");
        cluster.kubectl("delete configurationpolicies --all -n lintel --wait=false");
    });
    cluster.wait_until_none("configurationpolicies -n lintel");
    assert_eq!(
        remaining_config_maps(&cluster),
        [
            "created-found",
            "inform-found",
            "none-found",
            "none-made",
            "someone-elses"
        ]
    );
}

/// Leaves the state that a crash in the middle of creating two objects would. The first was
/// created, and someone else has since taken the name of the second.
fn simulate_two_unconfirmed_creations(cluster: &Installed, policy: &str) {
    let created_by_lintel = cluster.get(&format!("configmap {policy}-made"));
    let mut unconfirmed = yaml(&config_map("default", "unconfirmed", "{}"));
    unconfirmed["metadata"]["annotations"] = created_by_lintel["metadata"]["annotations"].clone();
    cluster.apply(&unconfirmed.to_string());
    cluster.apply(&config_map("default", "someone-elses", "{}"));

    let add_related_object = |name: &str| {
        json!({
            "op": "add",
            "path": "/status/relatedObjects/-",
            "value": {
                "object": {
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": {"namespace": "default", "name": name},
                },
                "compliant": "NonCompliant",
                "reason": "K8s creation requested",
            },
        })
    };
    let patch = json!([
        add_related_object("unconfirmed"),
        add_related_object("someone-elses")
    ]);
    let command = format!(
        "patch configurationpolicy {policy} -n lintel --subresource status \
         --type json --patch-file /dev/stdin"
    );
    cluster
        .try_kubectl_with_stdin(&command, &patch.to_string())
        .success();
}

#[test]
fn objects_are_pruned_when_a_policy_changes_or_is_deleted() {
    let cluster = cluster_with_admin_lintel();
    let policies = Policies::in_lintel_namespace(&cluster);

    the_status_names_an_object_before_it_is_created(&cluster, &policies);
    an_object_is_pruned_when_replaced_but_not_during_an_error(&cluster, &policies);
    an_object_with_a_finalizer_holds_up_the_policys_deletion(&cluster, &policies);
    a_removed_kind_does_not_hold_up_the_policys_deletion(&cluster, &policies);
    deleting_the_policy_crd_prunes_nothing(&cluster, &policies);
}

fn require_only(policies: &Policies, template: &str) {
    policies.apply("p", &enforce_and_prune("DeleteIfCreated"), &[template]);
}

/// lintel might crash before it gets the API server's answer.
fn the_status_names_an_object_before_it_is_created(cluster: &Installed, policies: &Policies) {
    let gated = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          namespace: default
          name: first
          labels: {gate: first}
        data: {}
    "#;
    let gate = Gate::install(cluster, "CREATE", "first");
    require_only(policies, &musthave(gated));
    gate.while_holding_write(|| {
        let related = policies.get("p")["status"]["relatedObjects"].to_string();
        assert_contains_all(&related, &["first", "K8s creation requested"]);
    });
    policies.wait_until_settled("p");
}

fn an_object_is_pruned_when_replaced_but_not_during_an_error(
    cluster: &Installed,
    policies: &Policies,
) {
    let unresolvable_name = r#"'{{ fromConfigMap "default" "absent" "name" }}'"#;
    require_only(policies, &must_have_config_map(unresolvable_name));
    policies.wait_for_violation("p", &["failed to resolve the template"]);
    assert_eq!(remaining_config_maps(cluster), ["first"]);

    let with_finalizer = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          namespace: default
          name: second
          finalizers: [example.com/hold]
        data: {}
    "#;
    require_only(policies, &musthave(with_finalizer));
    policies.wait_until_settled("p");
    assert_eq!(remaining_config_maps(cluster), ["second"]);
}

fn an_object_with_a_finalizer_holds_up_the_policys_deletion(
    cluster: &Installed,
    policies: &Policies,
) {
    cluster.kubectl("delete configurationpolicy p -n lintel --wait=false");
    let reason = r#"Failed to delete objects: /v1, Kind=ConfigMap "second" in namespace default"#;
    policies.wait_for_message("p", "Terminating", &[reason]);

    cluster.kubectl(r#"patch configmap second -p {"metadata":{"finalizers":null}}"#);
    cluster.wait_until_deleted("configurationpolicy p -n lintel");
}

fn a_removed_kind_does_not_hold_up_the_policys_deletion(cluster: &Installed, policies: &Policies) {
    let widget = r#"
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: w, namespace: default}
    "#;
    cluster.add_widgets();
    policies.apply("w", &enforce_and_prune("DeleteAll"), &[&musthave(widget)]);
    policies.wait_until_settled("w");

    cluster.kubectl("delete crd widgets.example.com");
    policies.delete("w");
}

fn deleting_the_policy_crd_prunes_nothing(cluster: &Installed, policies: &Policies) {
    require_only(policies, &must_have_config_map("third"));
    policies.wait_until_settled("p");

    cluster.kubectl(
        "delete crd configurationpolicies.policy.open-cluster-management.io --timeout 90s",
    );
    assert_eq!(remaining_config_maps(cluster), ["third"]);
}

#[test]
fn the_uninstall_hook_removes_the_finalizers_with_the_charts_permissions() {
    let cluster = Installed::with_values("--set configurationPolicies.namespaces={lintel,default}");
    let policies = Policies::in_lintel_namespace(&cluster);
    policies.apply(
        "p",
        &enforce_and_prune("DeleteAll"),
        &[&must_have_config_map("kept")],
    );
    policies.wait_until_settled("p");

    // There is no node to run the hook's Job, so this runs its command as lintel's ServiceAccount.
    let job = helm(
        "template lintel charts/lintel -n lintel --kube-version 1.34.0 -s templates/uninstall.yaml",
    );
    let arguments =
        yaml(&job.success())["spec"]["template"]["spec"]["containers"][0]["args"].take();
    let arguments: Vec<String> = serde_json::from_value(arguments).unwrap();
    let arguments = arguments
        .join(" ")
        .replace("--in-cluster", "--kubeconfig lintel.kubeconfig");
    cluster.folder().lintel(&arguments).success();
    assert_eq!(policies.get("p")["metadata"]["finalizers"], Value::Null);
    cluster.assert_none("validatingwebhookconfigurations");

    cluster.helm("uninstall lintel").success();
    cluster.wait_until_deleted("configmap lintel-pause -n lintel");
    policies.delete("p");
    assert_eq!(remaining_config_maps(&cluster), ["kept"]);
}
