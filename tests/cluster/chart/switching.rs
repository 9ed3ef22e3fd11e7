//! Switching from Kyverno to lintel and back, with the commands in `docs/switching.md`.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::Installed;
use crate::harness::fixtures::team_policy;
use crate::support::{
    LINTEL, Output, assert_contains, assert_contains_all, assert_lacks, command, documents,
    one_rule_policy, read_repo_file, repo_path, reserve_ports, run, tools_path, wait_until,
};

/// The shell blocks of `docs/switching.md`, in order.
struct Page {
    preflight: String,
    install_shadow: String,
    switch: String,
    clean_up: String,
    switch_back: String,
}

impl Page {
    fn read() -> Self {
        let page = read_repo_file("docs/switching.md")
            .replace("charts/lintel", &repo_path("charts/lintel"))
            .replace(" CHART", " ./CHART");
        let blocks: Vec<_> = page
            .split("```sh\n")
            .skip(1)
            .map(|rest| rest.split_once("```").unwrap().0.to_owned())
            .collect();
        let [preflight, install_shadow, switch, clean_up, switch_back] = blocks.try_into().unwrap();
        Self {
            preflight,
            install_shadow,
            switch,
            clean_up,
            switch_back,
        }
    }

    /// Returns the switch without the commands that prepare for its `helm upgrade`.
    fn upgrade_only(&self) -> &str {
        &self.switch[self.switch.find("helm upgrade").unwrap()..]
    }
}

#[test]
fn the_documented_commands_switch_to_lintel_and_back_and_lose_nothing() {
    let page = Page::read();
    let cluster = Installed::without_release();
    write_values_file(&cluster);
    install_kyverno_stand_in(&cluster);
    create_kyvernos_state(&cluster);

    preflight_lists_what_blocks_the_switch(&cluster, &page);
    preflight_passes_once_that_is_fixed(&cluster);
    let uids_before = user_object_uids(&cluster);
    let crd_generations = kyverno_crd_generations(&cluster);

    the_shadow_sees_requests_and_writes_nothing(&cluster, &page);
    switch_to_lintel(&cluster, &page);
    lintel_continues_kyvernos_work(&cluster);
    // The API server checked each of lintel's writes against the schemas that Kyverno left.
    assert_eq!(kyverno_crd_generations(&cluster), crd_generations);
    assert_lacks(&cluster.log(), "is invalid");
    assert_lacks(&cluster.log(), "\"ERROR\"");

    // Without a node, nothing else stops lintel after the first command.
    let switch_back = page
        .switch_back
        .replacen('\n', "\nkill $(cat lintel.pid)\n", 1);
    shell(&cluster, &switch_back).success();
    let uids_after = user_object_uids(&cluster);
    assert_eq!(uids_before.len(), 6, "{uids_before:?}");
    for object in &uids_before {
        assert!(
            uids_after.contains(object),
            "{object} is not in {uids_after:?}"
        );
    }
    let deployments = cluster.kubectl("get deployments -n kyverno -o yaml");
    assert_contains(&deployments, "--enableTracing");
    cluster.assert_none("validatingwebhookconfigurations");
    cluster.assert_none("validatingadmissionpolicies");
}

fn write_values_file(cluster: &Installed) {
    let webhook_port = reserve_ports(1);
    let metrics_port = reserve_ports(1);
    let values = format!(
        "
        listenAddress: 127.0.0.1
        shutdownDelaySeconds: 0
        ports:
          webhook: {webhook_port}
          metrics: {metrics_port}"
    );
    cluster.folder().write("values.yaml", &values);
}

/// Installs the parts of Kyverno's chart that matter here: CRDs as templates, the settings and a
/// Deployment. It uses Kyverno's own CRDs if the outside cases are present.
fn install_kyverno_stand_in(cluster: &Installed) {
    const CRDS: [&str; 6] = [
        "clusterpolicies",
        "policies",
        "clustercleanuppolicies",
        "updaterequests",
        "policyreports",
        "clusterpolicyreports",
    ];
    const CHART: &str = r#"
        apiVersion: v2
        name: kyverno
        version: 3.7.1
    "#;
    const WORKLOAD: &str = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: kyverno
        data:
          resourceFilters: "[ConfigMap,*,filtered][*/*,kube-*,*]"
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: kyverno-admission-controller
          labels: &labels
            app.kubernetes.io/component: admission-controller
            app.kubernetes.io/instance: kyverno
            app.kubernetes.io/part-of: kyverno
        spec:
          selector:
            matchLabels: *labels
          template:
            metadata:
              labels: *labels
            spec:
              containers:
                - name: kyverno
                  image: kyverno
                  args: [--backgroundScanInterval=2h, --enableTracing, --policyReports=true]
    "#;
    let outside_cases = std::env::var("OUTSIDE_CASES").unwrap_or(repo_path("../shared"));
    let mut crd_folder = format!("{outside_cases}/corpus/kyverno-crds");
    if !Path::new(&crd_folder).exists() {
        crd_folder = repo_path("charts/lintel/files/crds");
    }
    eprintln!("starting from the CRDs in {crd_folder}");

    let folder = cluster.folder();
    for entry in std::fs::read_dir(crd_folder).unwrap() {
        let path = entry.unwrap().path();
        // Kyverno's files are named GROUP_PLURAL.yaml, and lintel's PLURAL.GROUP.yaml.
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let plural = stem.rsplit('_').next().unwrap().split('.').next().unwrap();
        if CRDS.contains(&plural) {
            let crd = std::fs::read_to_string(&path).unwrap();
            folder.write(&format!("CHART/templates/{stem}.yaml"), &crd);
        }
    }
    folder.write("CHART/Chart.yaml", CHART);
    folder.write("CHART/templates/workload.yaml", WORKLOAD);
    shell(
        cluster,
        "helm install kyverno ./CHART -n kyverno --create-namespace",
    )
    .success();
    cluster.wait_for_crds();
}

/// Creates policies, a generated object, a report and a pending request, as Kyverno leaves them.
fn create_kyvernos_state(cluster: &Installed) {
    const GENERATE_POLICY: &str = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: each
        spec:
          rules:
            - name: r
              match:
                any:
                  - resources:
                      kinds: [Namespace]
                      names: [done, pending, new*]
              generate:
                apiVersion: v1
                kind: ConfigMap
                namespace: "{{request.object.metadata.name}}"
                name: team-made
                synchronize: true
                data:
                  data: {v: right}
    "#;
    const STATE: &str = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata:
          namespace: done
          name: team-made
          labels:
            app.kubernetes.io/managed-by: kyverno
            generate.kyverno.io/policy-name: each
            generate.kyverno.io/policy-namespace: ""
            generate.kyverno.io/rule-name: r
            generate.kyverno.io/trigger-group: ""
            generate.kyverno.io/trigger-version: v1
            generate.kyverno.io/trigger-kind: Namespace
            generate.kyverno.io/trigger-namespace: ""
            generate.kyverno.io/trigger-uid: $DONE_UID
        data: {v: right}
        ---
        apiVersion: wgpolicyk8s.io/v1alpha2
        kind: PolicyReport
        metadata:
          name: $REPORTED_UID
          labels:
            app.kubernetes.io/managed-by: kyverno
        scope:
          apiVersion: v1
          kind: ConfigMap
          namespace: default
          name: team-old
          uid: $REPORTED_UID
        results:
          - {source: kyverno, policy: teams, rule: r, result: fail}
        ---
        apiVersion: kyverno.io/v2
        kind: UpdateRequest
        metadata:
          namespace: kyverno
          name: ur-x7k2p
        spec:
          requestType: generate
          policy: each
          rule: ""
          deleteDownstream: false
          resource: {}
          context: {}
          ruleContext:
            - rule: r
              deleteDownstream: false
              trigger: {apiVersion: v1, kind: Namespace, name: pending, uid: $PENDING_UID}
    "#;
    cluster.kubectl("create configmap team-old");
    cluster.kubectl("create namespace done");
    cluster.kubectl("create namespace pending");
    cluster.apply(&documents(&[team_policy::POLICY, GENERATE_POLICY]));
    let state = STATE
        .replace("$DONE_UID", &cluster.uid("namespace done"))
        .replace("$PENDING_UID", &cluster.uid("namespace pending"))
        .replace("$REPORTED_UID", &cluster.uid("configmap team-old"));
    cluster.create(&state);
}

fn create_obstacles(cluster: &Installed) {
    let clone_secret = r#"
        generate:
          apiVersion: v1
          kind: Secret
          name: s
          namespace: default
          clone: {namespace: done, name: s}
    "#;
    let pgp_key = r#"
        verifyImages:
          - imageReferences: ["*"]
            failureAction: Enforce
            attestors:
              - entries:
                  - keys:
                      publicKeys: |
                        -----BEGIN PGP PUBLIC KEY BLOCK-----
                        AAAA
                        -----END PGP PUBLIC KEY BLOCK-----
    "#;
    let others = r#"
        apiVersion: kyverno.io/v2
        kind: ClusterCleanupPolicy
        metadata:
          name: nightly
        spec:
          schedule: 0 */24 * * *
          match:
            any:
              - resources:
                  kinds: [ConfigMap]
        ---
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata:
          name: cpol-teams
          labels:
            app.kubernetes.io/managed-by: kyverno
        spec:
          matchConstraints:
            resourceRules:
              - apiGroups: [""]
                apiVersions: [v1]
                operations: [CREATE]
                resources: [pods]
          validations:
            - expression: "true"
    "#;
    cluster.apply(&one_rule_policy("cloning", "Namespace", clone_secret));
    cluster.apply(&one_rule_policy("signed", "Pod", pgp_key));
    cluster.apply(others);
    cluster.kubectl(
        "create clusterrolebinding extra --clusterrole edit \
         --serviceaccount kyverno:kyverno-cleanup-controller",
    );
}

fn preflight_lists_what_blocks_the_switch(cluster: &Installed, page: &Page) {
    create_obstacles(cluster);
    let output = shell(cluster, &page.preflight);
    assert_eq!(output.code, 3, "{output:?}");
    assert_contains_all(
        &output.stdout,
        &[
            "blocks  ClusterPolicy signed: spec.rules[0].verifyImages[0].attestors[0].entries[0]\
             .keys: lintel does not support PGP keys",
            "blocks  ClusterCleanupPolicy nightly: spec.schedule: Kyverno cannot run",
            "blocks  policy cloning: it needs create, get on secrets in namespace default",
            "blocks  ConfigMap default/team-old: teams/r: Kyverno reports fail, and lintel pass",
            "note    --backgroundScanInterval=2h: \
             set features.backgroundScan.backgroundScanInterval",
            "note    --enableTracing=true: set admissionController.tracing.enabled to the same",
            "note    ClusterRoleBinding extra: it names kyverno-cleanup-controller",
            "note    ValidatingAdmissionPolicy cpol-teams",
            "Ready to switch: no",
        ],
    );
}

fn preflight_passes_once_that_is_fixed(cluster: &Installed) {
    cluster
        .kubectl("delete clusterpolicy/cloning clusterpolicy/signed clustercleanuppolicy/nightly");
    let report = cluster.uid("configmap team-old");
    let patch = json!([{"op": "add", "path": "/results/0/result", "value": "pass"}]);
    cluster.kubectl(&format!(
        "patch policyreport {report} --type json -p {patch}"
    ));

    let printed = shell(cluster, "lintel preflight -o json").success();
    let result: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(result["ready"], true);
    assert_eq!(result["policies"], 2);
    assert_eq!(result["comparedResults"], 1);
}

fn the_shadow_sees_requests_and_writes_nothing(cluster: &Installed, page: &Page) {
    let resource_versions = || {
        let resources = [
            "clusterpolicies",
            "policyreports",
            "updaterequests",
            "configmaps",
        ];
        describe_user_objects(cluster, &resources, "resourceVersion")
    };
    let versions_before = resource_versions();

    shell(cluster, &page.install_shadow).success();
    cluster.start("lintel");
    wait_until("the shadow to see requests", || {
        assert_eq!(cluster.try_kubectl(team_policy::BAD_REQUEST).stderr, "");
        cluster.log().contains("would deny")
    });
    cluster.kubectl("create namespace new-in-shadow");

    cluster.wait_for_metric("lintel_shadow_reviews_total", &["queue"], 1.0);
    cluster.wait_for_metric("lintel_leader", &[], 1.0);
    assert_eq!(resource_versions(), versions_before);
    assert_lacks(&cluster.events().join("\n"), "Policy");
    cluster.crash();
}

fn switch_to_lintel(cluster: &Installed, page: &Page) {
    let refusal = shell(cluster, page.upgrade_only()).failure();
    assert_contains(&refusal, "this upgrade would delete the CRD");

    shell(cluster, &page.switch).success();
    for crd in cluster.list("customresourcedefinitions") {
        let name = &crd["metadata"]["name"];
        let annotations = &crd["metadata"]["annotations"];
        assert_eq!(
            annotations["meta.helm.sh/release-name"], "kyverno",
            "{name}"
        );
        let sync_options = &annotations["argocd.argoproj.io/sync-options"];
        assert_eq!(sync_options, "Delete=false,Prune=false", "{name}");
    }
    an_upgrade_says_how_to_adopt_an_orphaned_crd(cluster, page.upgrade_only());

    cluster.folder().write("lintel.log", "");
    cluster.start("kyverno");
    // The first line waits for the Deployment's rollout, which needs a node.
    let (_rollout_status, clean_up) = page.clean_up.split_once('\n').unwrap();
    shell(cluster, clean_up).success();
}

/// A shadow of the chart's first version left its CRDs behind, owned by a release that is gone.
fn an_upgrade_says_how_to_adopt_an_orphaned_crd(cluster: &Installed, upgrade: &str) {
    const CRD: &str = "customresourcedefinition finalizerpolicies.lintel.dev";
    let mut crd = cluster.get(CRD);
    let current_spec = crd["spec"].clone();
    shell(
        cluster,
        &format!("{} --set crds.install=false", upgrade.trim()),
    )
    .success();

    crd["spec"]["versions"][0]["additionalPrinterColumns"] = json!([]);
    crd["metadata"]["annotations"]["meta.helm.sh/release-name"] = json!("lintel");
    crd["metadata"]["annotations"]["meta.helm.sh/release-namespace"] = json!("lintel");
    crd["metadata"]["managedFields"] = Value::Null;
    cluster
        .try_kubectl_with_stdin(
            "apply --server-side --field-manager helm -f -",
            &crd.to_string(),
        )
        .success();

    let refusal = shell(cluster, upgrade).failure();
    let advice = refusal
        .lines()
        .find(|line| line.contains("kubectl annotate"));
    shell(cluster, advice.unwrap()).success();
    shell(cluster, upgrade).success();
    assert_eq!(cluster.get(CRD)["spec"], current_spec);
}

fn lintel_continues_kyvernos_work(cluster: &Installed) {
    cluster.wait_until_ready("clusterpolicy teams");
    cluster.wait_until_ready("clusterpolicy each");
    cluster.wait_until_denied(team_policy::BAD_REQUEST, "was blocked");
    team_policy::assert_enforced(cluster);
    // Kyverno's settings still apply.
    cluster.kubectl("create configmap filtered --dry-run=server");

    cluster.kubectl("create namespace new-after");
    cluster.wait_for_field("configmap team-made -n pending", "/data/v", "right");
    cluster.wait_for_field("configmap team-made -n new-after", "/data/v", "right");
    cluster.kubectl(r#"patch configmap team-made -n done -p {"data":{"v":"wrong"}}"#);
    cluster.wait_for_field("configmap team-made -n done", "/data/v", "right");

    let passed = "validation rule 'r' passed.";
    cluster.wait_for_field("policyreports", "/items/0/results/0/message", passed);
    cluster.wait_until_none("updaterequests -n kyverno");
}

/// Runs a script in the cluster's folder, with lintel, Helm and kubectl on its `PATH`.
fn shell(cluster: &Installed, script: &str) -> Output {
    let lintel_folder = Path::new(LINTEL).parent().unwrap().display();
    let mut bash = command("bash");
    bash.args(["-euo", "pipefail", "-c", script])
        .current_dir(cluster.folder().root())
        .env(
            "PATH",
            format!("{lintel_folder}:{}", tools_path("helm kubectl")),
        )
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("KUBECACHEDIR", "cache");
    run(&mut bash, "")
}

/// Returns the identity and one metadata field of each object, except lintel's and Kubernetes' own.
fn describe_user_objects(cluster: &Installed, resources: &[&str], field: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for resource in resources {
        for object in cluster.list(&format!("{resource} -A")) {
            let metadata = &object["metadata"];
            let namespace = metadata["namespace"].as_str().unwrap_or_default();
            let name = metadata["name"].as_str().unwrap();
            if namespace != "lintel"
                && !namespace.starts_with("kube-")
                && name != "kube-root-ca.crt"
            {
                lines.push(format!("{resource} {namespace}/{name} {}", metadata[field]));
            }
        }
    }
    lines
}

fn user_object_uids(cluster: &Installed) -> Vec<String> {
    describe_user_objects(
        cluster,
        &["clusterpolicies", "policyreports", "configmaps"],
        "uid",
    )
}

fn kyverno_crd_generations(cluster: &Installed) -> Vec<Value> {
    [
        "clusterpolicies.kyverno.io",
        "updaterequests.kyverno.io",
        "policyreports.wgpolicyk8s.io",
    ]
    .iter()
    .map(|name| cluster.get(&format!("customresourcedefinition {name}")))
    .map(|crd| crd["metadata"]["generation"].clone())
    .collect()
}
