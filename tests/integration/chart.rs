//! The chart: what it renders, and its life in a cluster.

use serde_json::{Value, json};

use crate::support::{Installed, TeamRule, assert_has, eventually, helm, policy, yaml};

const EVERYTHING: &str = "--set alerts.enabled=true,dashboard.enabled=true,serviceMonitor.enabled=true \
    --set networkPolicy.enabled=true,certificates.certManager.enabled=true,hostNetwork=true \
    --set ports.webhook=1443,ports.metrics=1800,service.port=8443,priorityClassName=high,tolerations[0].operator=Exists \
    --set extraEnv[0].name=NO_PROXY,extraEnv[0].value=.svc";
const WEBHOOKS: &str = "validatingwebhookconfigurations,mutatingwebhookconfigurations";

#[test]
fn it_renders_the_same_every_time_and_refuses_unknown_values() {
    let render = |arguments: &str| {
        helm(&format!(
            "template guard charts/lintel -n policy --kube-version 1.34.0 {arguments}"
        ))
    };
    helm(&format!("lint --strict charts/lintel {EVERYTHING}")).ok();
    let rendered = render(EVERYTHING).ok();
    assert_eq!(rendered, render(EVERYTHING).ok());

    let objects: Vec<Value> = rendered.split("\n---\n").map(yaml).collect();
    let of_kind = |kind: &str| {
        objects
            .iter()
            .find(|it| it["kind"] == kind)
            .unwrap_or_else(|| panic!("no {kind}"))
    };
    let pod = &of_kind("Deployment")["spec"]["template"]["spec"];
    assert_eq!(
        [
            &pod["hostNetwork"],
            &pod["priorityClassName"],
            &pod["tolerations"]
        ],
        [
            &json!(true),
            &json!("high"),
            &json!([{"operator": "Exists"}])
        ]
    );
    let arguments = [
        "--release=guard",
        "=[::]:1443",
        "=[::]:1800",
        "--service-port=8443",
        "--cert-secret=guard-issued-tls",
    ];
    assert_has(&pod["containers"][0]["args"].to_string(), &arguments);
    assert_eq!(
        pod["containers"][0]["env"],
        json!([{"name": "NO_PROXY", "value": ".svc"}])
    );
    assert_eq!(
        of_kind("Service")["spec"]["ipFamilyPolicy"],
        "PreferDualStack"
    );
    assert!(
        !render("--set shadow=true")
            .ok()
            .contains("kind: CustomResourceDefinition")
    );
    assert_has(
        &rendered,
        &[
            "guard-svc.policy.svc",
            "[*/*,policy,*]",
            "[ClusterRole,*,guard:webhook]",
        ],
    );
    assert_eq!(
        of_kind("ServiceMonitor")["spec"]["selector"],
        of_kind("NetworkPolicy")["spec"]["podSelector"]
    );

    assert_has(&render("--set replica=3").refused(), &["replica"]);
    assert_has(
        &render("--set features.policyExceptions.enabled=true").refused(),
        &["must name a namespace"],
    );
}

#[test]
fn install_upgrade_and_uninstall_leave_nothing_that_blocks() {
    let cluster = Installed::with("");
    let restricted =
        cluster.kubectl("label namespace lintel pod-security.kubernetes.io/enforce=restricted");
    assert_eq!((restricted.code, restricted.stderr.as_str()), (0, ""));
    for (right, answer) in [
        ("get secrets -n default", "no"),
        ("create pods -n default", "no"),
        ("list pods -A", "yes"),
    ] {
        let asked = cluster.kubectl(&format!(
            "auth can-i {right} --as system:serviceaccount:lintel:lintel"
        ));
        assert_eq!(asked.stdout.trim(), answer, "{right}");
    }
    cluster.enact(&TeamRule::policy());
    TeamRule::assert_in_force(&cluster);
    // Nothing that runs has changed what the chart holds, so a GitOps tool sees no drift.
    cluster
        .kubectl_with(
            "diff --server-side --field-manager gitops -f -",
            &cluster.helm("get manifest lintel").ok(),
        )
        .ok();

    cluster.enact(&policy(
        "nothing",
        "background: false",
        "'*'",
        "validate: {failureAction: Enforce, deny: {}}",
    ));
    cluster.helm("upgrade lintel charts/lintel --reuse-values --set config.resourceFiltersInclude={[ConfigMap\\,*\\,nameless]},replicas=3").ok();
    eventually("the new settings", || {
        (cluster.kubectl(TeamRule::DENIED).code == 0).then_some(())
    });
    cluster.script("restart", "").ok();
    eventually("a denial", || {
        cluster
            .kubectl(TeamRule::ADMITTED)
            .stderr
            .contains("was blocked")
            .then_some(())
    });

    // The binary is still running, like a Pod that is slow to stop.
    cluster.helm("uninstall lintel").ok();
    eventually("the webhooks to go", || {
        cluster.names(WEBHOOKS).is_empty().then_some(())
    });
    eventually("the rest to go", || {
        cluster
            .names("leases,secrets -n lintel")
            .is_empty()
            .then_some(())
    });
    cluster.kubectl(TeamRule::ADMITTED).ok();
    assert_eq!(cluster.names("clusterpolicies"), ["nothing", "teams"]);
    assert_eq!(cluster.names(WEBHOOKS), [""; 0]);
    cluster.helm("install lintel charts/lintel").ok();
}

#[test]
fn in_kyvernos_place_it_has_kyvernos_names_and_words() {
    let cluster = Installed::with("--namespace kyverno -f charts/lintel/values-kyverno.yaml");
    cluster.enact(&TeamRule::policy());
    let denial = cluster.kubectl(TeamRule::DENIED).refused();
    assert!(
        denial.contains("validate.kyverno.svc-fail") && !denial.contains("what to change"),
        "{denial}"
    );
    let labelled = cluster.names(&format!(
        "{WEBHOOKS} -l webhook.kyverno.io/managed-by=kyverno"
    ));
    assert!(
        labelled.contains(&"kyverno-resource-validating-webhook-cfg".into()),
        "{labelled:?}"
    );

    let schemes = [
        (
            "secrets",
            "rbac.kyverno.io/aggregate-to-cleanup-controller=true",
        ),
        (
            "nodes",
            "app.kubernetes.io/component=background-controller app.kubernetes.io/instance=kyverno app.kubernetes.io/part-of=kyverno",
        ),
    ];
    for (resource, labels) in schemes {
        cluster
            .kubectl(&format!(
                "create clusterrole {resource} --verb list,delete --resource {resource}"
            ))
            .ok();
        cluster
            .kubectl(&format!("label clusterrole {resource} {labels}"))
            .ok();
        let question = format!(
            "auth can-i delete {resource} --as system:serviceaccount:kyverno:kyverno-background-controller"
        );
        eventually("the right to be aggregated", || {
            (cluster.kubectl(&question).code == 0).then_some(())
        });
    }

    // Kyverno stores this schedule and never runs it.
    let nightly =
        "{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: nightly},
        spec: {schedule: '0 */24 * * *', match: {any: [{resources: {kinds: [Secret]}}]}}}";
    assert_has(
        &cluster.apply(nightly).stderr,
        &["Warning: this policy will delete nothing"],
    );
    cluster.awaits_event(&["clustercleanuppolicy/nightly", "it deletes nothing"]);

    let paused = cluster
        .folder()
        .lintel("recover --kubeconfig kubeconfig", "")
        .ok();
    eventually("the cluster to be unlocked", || {
        (cluster.kubectl(TeamRule::DENIED).code == 0).then_some(())
    });
    let way_back = paused
        .split('`')
        .nth(1)
        .unwrap()
        .strip_prefix("lintel ")
        .unwrap();
    cluster.folder().lintel(way_back, "").ok();
    eventually("the policy to be back", || {
        (cluster.kubectl(TeamRule::DENIED).code != 0).then_some(())
    });
}
