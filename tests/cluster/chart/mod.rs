//! The chart in a cluster: install, upgrade and uninstall, and replacing Kyverno.

mod switching;

use crate::harness::Installed;
use crate::harness::fixtures::team_policy;
use crate::support::{assert_contains, assert_lacks, cluster_policy, wait_until};

#[test]
fn install_upgrade_and_uninstall_leave_nothing_that_blocks() {
    let cluster = Installed::new();
    the_release_has_few_privileges(&cluster);

    cluster.apply_and_wait_ready(team_policy::POLICY);
    team_policy::assert_enforced(&cluster);
    // lintel has changed none of the chart's objects, so a GitOps tool sees no drift.
    let manifests = cluster.helm("get manifest lintel").success();
    cluster
        .try_kubectl_with_stdin("diff --server-side --field-manager gitops -f -", &manifests)
        .success();

    an_upgrade_passes_a_policy_that_denies_everything(&cluster);
    an_uninstall_leaves_only_the_policies(&cluster);
    cluster.helm("install lintel charts/lintel").success();
}

fn the_release_has_few_privileges(cluster: &Installed) {
    // The API server would warn if lintel's Pods broke the restricted profile.
    let labelled =
        cluster.try_kubectl("label namespace lintel pod-security.kubernetes.io/enforce=restricted");
    assert_eq!(labelled.stderr, "");
    labelled.success();

    for (action, expected) in [
        ("get secrets -n default", "no"),
        ("create pods -n default", "no"),
        ("list pods -A", "yes"),
    ] {
        let question = format!("auth can-i {action} --as system:serviceaccount:lintel:lintel");
        let answer = cluster.try_kubectl(&question).stdout;
        assert_eq!(answer.trim(), expected, "{action}");
    }
}

fn an_upgrade_passes_a_policy_that_denies_everything(cluster: &Installed) {
    let spec = r#"
        background: false
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: ["*"]
            validate:
              failureAction: Enforce
              deny: {}
    "#;
    cluster.apply_and_wait_ready(&cluster_policy("nothing", spec));

    let values = r"config.resourceFiltersInclude={[ConfigMap\,*\,nameless]},replicas=3";
    cluster
        .helm(&format!(
            "upgrade lintel charts/lintel --reuse-values --set {values}"
        ))
        .success();
    // The new filter takes effect without a restart.
    cluster.wait_until_allowed(team_policy::BAD_REQUEST);

    cluster.restart();
    cluster.wait_until_denied(team_policy::GOOD_REQUEST, "was blocked");
}

/// The binary keeps running through the uninstall, like a Pod that is slow to stop.
fn an_uninstall_leaves_only_the_policies(cluster: &Installed) {
    cluster.helm("uninstall lintel").success();
    wait_until("the webhooks to be deleted", || {
        cluster.webhook_configuration_names().is_empty()
    });
    wait_until("the Leases and Secrets to be deleted", || {
        cluster.list("leases -n lintel").is_empty() && cluster.list("secrets -n lintel").is_empty()
    });

    cluster.kubectl(team_policy::GOOD_REQUEST);
    assert_eq!(cluster.names("clusterpolicies"), ["nothing", "teams"]);
    cluster.assert_none("validatingwebhookconfigurations");
    cluster.assert_none("mutatingwebhookconfigurations");
}

#[test]
fn in_kyvernos_place_the_release_has_kyvernos_names_and_messages() {
    let cluster = Installed::as_release("kyverno", "-f charts/lintel/values-kyverno.yaml");
    cluster.apply_and_wait_ready(team_policy::POLICY);

    let denial = cluster.kubectl_error(team_policy::BAD_REQUEST);
    assert_contains(&denial, "validate.kyverno.svc-fail");
    assert_lacks(&denial, "what to change");
    let configuration =
        cluster.get("validatingwebhookconfiguration kyverno-resource-validating-webhook-cfg");
    let labels = &configuration["metadata"]["labels"];
    assert_eq!(labels["webhook.kyverno.io/managed-by"], "kyverno");

    both_of_kyvernos_label_schemes_aggregate_roles(&cluster);
    a_schedule_that_kyverno_never_runs_is_only_a_warning(&cluster);
    recover_prints_the_command_that_resumes(&cluster);
}

fn both_of_kyvernos_label_schemes_aggregate_roles(cluster: &Installed) {
    for (resource, labels) in [
        (
            "secrets",
            "rbac.kyverno.io/aggregate-to-cleanup-controller=true",
        ),
        (
            "nodes",
            "app.kubernetes.io/component=background-controller \
             app.kubernetes.io/instance=kyverno \
             app.kubernetes.io/part-of=kyverno",
        ),
    ] {
        cluster.kubectl(&format!(
            "create clusterrole {resource} --verb list,delete --resource {resource}"
        ));
        cluster.kubectl(&format!("label clusterrole {resource} {labels}"));
        let account = "system:serviceaccount:kyverno:kyverno-background-controller";
        cluster.wait_until_allowed(&format!("auth can-i delete {resource} --as {account}"));
    }
}

fn a_schedule_that_kyverno_never_runs_is_only_a_warning(cluster: &Installed) {
    let policy = r#"
        apiVersion: kyverno.io/v2
        kind: ClusterCleanupPolicy
        metadata:
          name: nightly
        spec:
          schedule: 0 */24 * * *
          match:
            any:
              - resources:
                  kinds: [Secret]
    "#;
    let warnings = cluster.try_apply(policy).stderr;
    assert_contains(&warnings, "Warning: this policy will delete nothing");
    cluster.wait_for_event(&["clustercleanuppolicy/nightly", "it deletes nothing"]);
}

fn recover_prints_the_command_that_resumes(cluster: &Installed) {
    let folder = cluster.folder();
    let printed = folder.lintel("recover --kubeconfig kubeconfig").success();
    cluster.wait_until_allowed(team_policy::BAD_REQUEST);

    let resume = printed.split('`').nth(1).unwrap();
    folder
        .lintel(resume.strip_prefix("lintel ").unwrap())
        .success();
    cluster.wait_until_denied(team_policy::BAD_REQUEST, "was blocked");
}
