//! The way from Kyverno to lintel and back, by the commands of `docs/switching.md`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Installed, LINTEL, Ran, TeamRule, assert_has, eventually, free_address, policy, project, run,
};

const MAKING: &str =
    "generate: {apiVersion: v1, kind: ConfigMap, namespace: '{{request.object.metadata.name}}', name: team-made,
    synchronize: true, data: {data: {v: right}}}";
const STATE: &str = "clusterpolicies,policyreports,updaterequests,configmaps -A";

/// What matters of Kyverno's chart: its CRDs are templates, and it holds the settings and a
/// Deployment.
fn install_kyverno(cluster: &Installed) {
    let folder = cluster.folder();
    let outside =
        std::env::var("OUTSIDE_CASES").unwrap_or(project("../shared")) + "/corpus/kyverno-crds";
    let crds = if std::fs::exists(&outside).unwrap() {
        outside
    } else {
        project("charts/lintel/files/crds")
    };
    eprintln!("starting from the CRDs in {crds}");
    let names = [
        "clusterpolicies",
        "policies",
        "clustercleanuppolicies",
        "updaterequests",
        "policyreports",
        "clusterpolicyreports",
    ];
    for file in std::fs::read_dir(crds)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let stem = file.file_stem().unwrap().to_str().unwrap();
        if names.contains(&stem.rsplit('_').next().unwrap().split('.').next().unwrap()) {
            folder.write(
                &format!("CHART/templates/{stem}.yaml"),
                &std::fs::read_to_string(&file).unwrap(),
            );
        }
    }
    folder.write(
        "CHART/Chart.yaml",
        "{apiVersion: v2, name: kyverno, version: 3.7.1}",
    );
    let labels = "{app.kubernetes.io/component: admission-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}";
    let rest = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: kyverno}}\ndata: {{resourceFilters: '[ConfigMap,*,filtered][*/*,kube-*,*]'}}\n---
apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: kyverno-admission-controller, labels: {labels}}}
spec: {{selector: {{matchLabels: {labels}}}, template: {{metadata: {{labels: {labels}}}, spec: {{containers: [{{name: kyverno, image: kyverno,
  args: [--backgroundScanInterval=2h, --enableTracing, --policyReports=true]}}]}}}}}}"
    );
    folder.write("CHART/templates/rest.yaml", &rest);
    shell(
        cluster,
        "helm install kyverno ./CHART -n kyverno --create-namespace",
    )
    .ok();
    cluster.awaits_crds();
}

/// Policies, a generated object, a report and a pending request, as Kyverno leaves them.
fn leave_kyvernos_work(cluster: &Installed) {
    cluster.kubectl("create configmap team-old").ok();
    let [done, pending] = ["done", "pending"].map(|name| {
        cluster.kubectl(&format!("create namespace {name}")).ok();
        cluster.get(&format!("namespace {name}")).unwrap()["metadata"]["uid"].take()
    });
    cluster
        .apply(
            &(TeamRule::policy()
                + &policy(
                    "each",
                    "",
                    "Namespace], names: [done, pending, new*",
                    MAKING,
                )),
        )
        .ok();
    let labels = [
        ("policy-name", "each"),
        ("policy-namespace", ""),
        ("rule-name", "r"),
        ("trigger-group", ""),
        ("trigger-version", "v1"),
        ("trigger-kind", "Namespace"),
        ("trigger-namespace", ""),
        ("trigger-uid", done.as_str().unwrap()),
    ];
    let mut labels: Value = labels
        .map(|(key, value)| (format!("generate.kyverno.io/{key}"), value))
        .into_iter()
        .collect();
    labels["app.kubernetes.io/managed-by"] = "kyverno".into();
    let judged = cluster.get("configmap team-old").unwrap()["metadata"]["uid"].take();
    let trigger =
        json!({"apiVersion": "v1", "kind": "Namespace", "name": "pending", "uid": pending});
    let objects = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "done", "name": "team-made", "labels": labels}, "data": {"v": "right"}}),
        json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": judged, "labels": {"app.kubernetes.io/managed-by": "kyverno"}},
            "scope": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "team-old", "uid": judged},
            "results": [{"source": "kyverno", "policy": "teams", "rule": "r", "result": "fail"}]}),
        json!({"apiVersion": "kyverno.io/v2", "kind": "UpdateRequest", "metadata": {"namespace": "kyverno", "name": "ur-x7k2p"},
            "spec": {"requestType": "generate", "policy": "each", "rule": "", "deleteDownstream": false, "resource": {}, "context": {},
                "ruleContext": [{"rule": "r", "deleteDownstream": false, "trigger": trigger}]}}),
    ];
    cluster
        .kubectl_with("create -f -", &objects.map(|it| it.to_string()).concat())
        .ok();
}

fn shell(cluster: &Installed, script: &str) -> Ran {
    let tools = run(
        Command::new(project("scripts/tools")).args(["helm", "kubectl"]),
        "",
    )
    .ok();
    let path = format!(
        "{}:{}",
        std::path::Path::new(LINTEL).parent().unwrap().display(),
        tools.trim()
    );
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script])
        .current_dir(cluster.folder().root());
    run(
        bash.env("PATH", path)
            .env("KUBECONFIG", cluster.kubeconfig())
            .env("KUBECACHEDIR", "cache"),
        "",
    )
}

/// The name and one field of the metadata of some objects.
fn listed(cluster: &Installed, what: &str, field: &str) -> Vec<String> {
    let columns = format!(":.metadata.namespace,:.kind,:.metadata.name,:.metadata.{field}");
    let lines = cluster
        .kubectl(&format!(
            "get {what} --no-headers -o custom-columns={columns}"
        ))
        .ok();
    let is_lintels_own = |line: &&str| {
        line.starts_with("lintel ") || line.starts_with("kube-") || line.contains("kube-root-ca")
    };
    lines
        .lines()
        .filter(|line| !is_lintels_own(line))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

fn assert_crds_are_owned_and_kept(cluster: &Installed) {
    for crd in cluster.get("crds").unwrap()["items"].as_array().unwrap() {
        let annotations = &crd["metadata"]["annotations"];
        assert_eq!(
            annotations["meta.helm.sh/release-name"], "kyverno",
            "{}",
            crd["metadata"]
        );
        assert_eq!(
            annotations["argocd.argoproj.io/sync-options"], "Delete=false,Prune=false",
            "{}",
            crd["metadata"]
        );
    }
}

/// The shadow of the chart's first version left its CRDs behind, and the release in Kyverno's place
/// passed them over.
fn hand_over_a_crd_of_a_removed_release(cluster: &Installed, upgrade: &str) {
    const CRD: &str = "crd finalizerpolicies.lintel.dev";
    let mut crd = cluster.get(CRD).unwrap();
    let schema = crd["spec"].clone();
    shell(
        cluster,
        &format!("{} --set crds.install=false", upgrade.trim()),
    )
    .ok();
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = json!([]);
    crd["metadata"]["annotations"]["meta.helm.sh/release-name"] = json!("lintel");
    crd["metadata"]["annotations"]["meta.helm.sh/release-namespace"] = json!("lintel");
    cluster
        .kubectl_with(
            "apply --server-side --field-manager helm -f -",
            &crd.to_string(),
        )
        .ok();

    let refusal = shell(cluster, upgrade).refused();
    shell(
        cluster,
        refusal
            .lines()
            .find(|line| line.contains("kubectl annotate"))
            .unwrap(),
    )
    .ok();
    shell(cluster, upgrade).ok();
    assert_eq!(cluster.get(CRD).unwrap()["spec"], schema);
}

#[test]
fn the_pages_commands_cross_and_come_back_with_nothing_lost() {
    let page = std::fs::read_to_string(project("docs/switching.md"))
        .unwrap()
        .replace("charts/lintel", &project("charts/lintel"));
    let blocks: Vec<_> = page
        .split("```sh\n")
        .skip(1)
        .map(|rest| {
            rest.split("```")
                .next()
                .unwrap()
                .replace(" CHART", " ./CHART")
        })
        .collect();
    let [ask, shadow, cross, tidy, back] = blocks.as_slice() else {
        panic!("{blocks:?}")
    };
    let cluster = Installed::bare();
    let ports = format!(
        "{{webhook: {}, metrics: {}}}",
        free_address().port(),
        free_address().port()
    );
    cluster.folder().write(
        "values.yaml",
        &format!("{{listenAddress: 127.0.0.1, shutdownDelaySeconds: 0, ports: {ports}}}"),
    );
    install_kyverno(&cluster);
    leave_kyvernos_work(&cluster);

    let cloning = "generate: {apiVersion: v1, kind: Secret, name: s, namespace: default, clone: {namespace: done, name: s}}";
    let signed = "verifyImages: [{imageReferences: ['*']}]";
    cluster
        .apply(
            &(policy("cloning", "", "Namespace", cloning) + &policy("signed", "", "Pod", signed)),
        )
        .ok();
    let never_ran =
        "{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: nightly},
        spec: {schedule: '0 */24 * * *', match: {any: [{resources: {kinds: [ConfigMap]}}]}}}";
    cluster.apply(never_ran).ok();
    cluster
        .kubectl(
            "create clusterrolebinding extra --clusterrole edit --serviceaccount kyverno:kyverno-cleanup-controller",
        )
        .ok();
    cluster.apply("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: cpol-teams, labels: {app.kubernetes.io/managed-by: kyverno}},
        spec: {validations: [{expression: 'true'}], matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}").ok();
    let asked = shell(&cluster, ask);
    assert_eq!(asked.code, 3, "{asked:?}");
    assert_has(
        &asked.stdout,
        &[
            "blocks  ClusterPolicy signed: spec.rules[0].verifyImages[0]: lintel does not support",
            "blocks  ClusterCleanupPolicy nightly: spec.schedule: Kyverno cannot run",
            "blocks  policy cloning: it needs create, get on secrets in namespace default",
            "blocks  ConfigMap default/team-old: teams/r: Kyverno reports fail, and lintel pass",
            "note    --backgroundScanInterval=2h: set features.backgroundScan.backgroundScanInterval",
            "note    --enableTracing=true: lintel has no such setting",
            "note    ClusterRoleBinding extra: it names kyverno-cleanup-controller",
            "note    ValidatingAdmissionPolicy cpol-teams",
            "Ready to switch: no",
        ],
    );
    cluster
        .kubectl("delete clusterpolicy/cloning clusterpolicy/signed clustercleanuppolicy/nightly")
        .ok();
    shell(&cluster, r#"kubectl patch $(kubectl get polr -o name) --type json -p '[{"op":"add","path":"/results/0/result","value":"pass"}]'"#).ok();
    let answer: Value =
        serde_json::from_str(&shell(&cluster, "lintel preflight -o json").ok()).unwrap();
    assert_eq!(
        [
            &answer["ready"],
            &answer["policies"],
            &answer["comparedResults"]
        ],
        [&json!(true), &json!(2), &json!(1)]
    );

    let versions = listed(&cluster, STATE, "resourceVersion");
    let uids = listed(
        &cluster,
        "clusterpolicies,policyreports,configmaps -A",
        "uid",
    );
    let kyvernos_crds = || {
        listed(
            &cluster,
            "crd clusterpolicies.kyverno.io updaterequests.kyverno.io policyreports.wgpolicyk8s.io",
            "generation",
        )
    };
    let schemas = kyvernos_crds();
    shell(&cluster, shadow).ok();
    cluster.script("run", "lintel").ok();
    eventually("the shadow to see requests", || {
        assert_eq!(cluster.kubectl(TeamRule::DENIED).stderr, "");
        cluster.log().contains("would deny").then_some(())
    });
    cluster.kubectl("create namespace new-in-shadow").ok();
    assert_eq!(
        [
            cluster.metric("lintel_shadow_reviews_total", &["queue"]),
            cluster.metric("lintel_leader", &[])
        ],
        [1.0, 1.0]
    );
    assert_eq!(listed(&cluster, STATE, "resourceVersion"), versions);
    assert!(!cluster.kubectl("get events -A").ok().contains("Policy"));
    cluster.crash("lintel");

    let hasty = &cross[cross.find("helm upgrade").unwrap()..];
    assert_has(
        &shell(&cluster, hasty).refused(),
        &["this upgrade would delete the CRD"],
    );
    shell(&cluster, cross).ok();
    assert_crds_are_owned_and_kept(&cluster);
    hand_over_a_crd_of_a_removed_release(&cluster, hasty);
    cluster.folder().write("lintel.log", "");
    cluster.script("run", "kyverno").ok();
    // There is no node to roll a Deployment out on.
    shell(&cluster, tidy.split_once('\n').unwrap().1).ok();
    cluster
        .kubectl("wait --for=condition=Ready --timeout=90s clusterpolicies --all")
        .ok();
    eventually("the webhooks", || {
        (cluster.kubectl(TeamRule::DENIED).code != 0).then_some(())
    });
    TeamRule::assert_in_force(&cluster);
    cluster
        .kubectl("create configmap filtered --dry-run=server")
        .ok();
    cluster.kubectl("create namespace new-after").ok();
    for namespace in ["pending", "new-after"] {
        cluster.awaits(
            &format!("configmap team-made -n {namespace}"),
            "/data/v",
            json!("right"),
        );
    }
    cluster
        .kubectl(r#"patch configmap team-made -n done -p {"data":{"v":"wrong"}}"#)
        .ok();
    cluster.awaits("configmap team-made -n done", "/data/v", json!("right"));
    cluster.awaits(
        "policyreports",
        "/items/0/results/0/message",
        json!("validation rule 'r' passed."),
    );
    eventually("the requests to go", || {
        cluster
            .names("updaterequests -n kyverno")
            .is_empty()
            .then_some(())
    });
    // The API server checked each write against the schemas that Kyverno left.
    assert_eq!(kyvernos_crds(), schemas);
    assert!(
        !cluster.log().contains("is invalid") && !cluster.log().contains("\"ERROR\""),
        "{}",
        cluster.log()
    );

    shell(
        &cluster,
        &back.replacen('\n', "\nkill $(cat lintel.pid)\n", 1),
    )
    .ok();
    let now = listed(
        &cluster,
        "clusterpolicies,policyreports,configmaps -A",
        "uid",
    );
    assert!(
        uids.len() == 6 && uids.iter().all(|line| now.contains(line)),
        "{uids:?} {now:?}"
    );
    assert_has(
        &cluster.kubectl("get deployments -n kyverno -o yaml").ok(),
        &["--enableTracing"],
    );
    assert_eq!(
        cluster.names("validatingwebhookconfigurations,validatingadmissionpolicies"),
        [""; 0]
    );
}
