//! `lintel serve` with policies from files, beside an API server that calls it. There is no chart.

use serde_json::json;

use crate::harness::{ControlPlane, RESOURCE_WEBHOOKS};
use crate::support::{
    Folder, Server, admission_review, assert_contains, assert_contains_all, assert_lacks, wait_for,
    wait_until,
};

/// The API server starts to use a webhook configuration a moment after storing it.
fn wait_until_webhooks_deny(cluster: &ControlPlane, request: &str) {
    cluster.wait_until_denied(&format!("{request} --dry-run=server"), "denied the request");
}

fn pending_requests(cluster: &ControlPlane) -> usize {
    cluster.list("updaterequests -n lintel").len()
}

#[test]
fn the_example_policies_deny_mutate_and_generate() {
    let cluster = ControlPlane::new();
    cluster.kubectl("create secret generic pull-secret --from-literal=token=hunter2");
    let folder = Folder::new();
    let arguments = format!("--policies EXAMPLES/policies {}", cluster.serve_flags());
    let server = Server::start(&folder, &arguments);
    wait_until_webhooks_deny(&cluster, "apply -f examples/bad-pod.yaml");

    let rules = cluster.get(RESOURCE_WEBHOOKS)["webhooks"][0]["rules"].to_string();
    assert_contains_all(&rules, &["\"pods\"", "\"namespaces\""]);
    assert_lacks(&rules, "secrets");

    pods_are_validated_and_mutated(&cluster);
    a_namespace_gets_its_generated_objects(&cluster);
    a_configuration_policy_patches_the_request(&cluster);
    the_results_are_counted(&server);
    assert_lacks(&folder.read("log"), "aHVudGVyMg");

    server.terminate();
    server.assert_clean_exit();
    cluster.assert_none("validatingwebhookconfigurations");
    cluster.assert_none("mutatingwebhookconfigurations");
}

fn pods_are_validated_and_mutated(cluster: &ControlPlane) {
    assert_contains_all(
        &cluster.kubectl_error("apply -f examples/bad-pod.yaml"),
        &[
            "rule pinned-images\n    failed at path /spec/containers/0/image/",
            r#"spec.containers[app].image: wanted "*:* & !*:latest", found "shop/app:latest""#,
            r#"spec.containers[proxy].image: wanted "*:* & !*:latest", found "shop/proxy""#,
            r#"spec.containers[app].resources.limits.memory: wanted ">0 & <=4Gi", found "8Gi""#,
        ],
    );
    let denial = cluster.kubectl_error("create deployment web --image=web:latest");
    assert_contains(&denial, "autogen-pinned-images");

    cluster.kubectl("apply -f examples/good-pod.yaml");
    let pod = cluster.get("pod good");
    assert_eq!(pod["metadata"]["labels"], json!({"team": "unassigned"}));
}

fn a_namespace_gets_its_generated_objects(cluster: &ControlPlane) {
    cluster.kubectl("create namespace team-dry --dry-run=server");
    assert_eq!(pending_requests(cluster), 0);

    cluster.kubectl("create namespace team-a");
    let clone = wait_for("the clone", || {
        cluster.try_get("secret pull-secret -n team-a")
    });
    assert_eq!(clone["data"], json!({"token": "aHVudGVyMg=="}));
    cluster.wait_until_none("updaterequests -n lintel");
    let settings = cluster.get("configmap settings -n team-a");
    assert_eq!(settings["data"], json!({"owner": "a", "logLevel": "info"}));
}

fn a_configuration_policy_patches_the_request(cluster: &ControlPlane) {
    let patch = json!({"data": {"logLevel": "debug", "more": "x"}});
    let command = format!("patch configmap settings -n team-a -p {patch}");
    let output = cluster.try_kubectl(&(command + " -o jsonpath={.data}"));
    assert_contains(
        &output.stderr,
        "Warning: policy log-level.object-template-0: patched into compliance: \
         data.logLevel: wanted \"info\", found \"debug\"",
    );
    assert_eq!(
        output.stdout,
        r#"{"logLevel":"info","more":"x","owner":"a"}"#
    );
}

fn the_results_are_counted(server: &Server) {
    let results = |rule: &str, result: &str| {
        let rule = format!(r#"rule_name="{rule}""#);
        let result = format!(r#"rule_result="{result}""#);
        server.metric(
            "kyverno_policy_results_total",
            &[&rule, &result, r#"dry_run="false""#],
        )
    };
    assert_eq!(results("pinned-images", "fail"), 1.0);
    assert_eq!(results("pinned-images", "pass"), 1.0);
    assert_eq!(results("default-team", "pass"), 2.0);
    assert_eq!(results("settings", "pass"), 1.0);
    assert!(results("object-template-0", "pass") >= 1.0);

    let denials = server.metric(
        "kyverno_admission_requests_total",
        &[r#"request_allowed="false""#],
    );
    assert!(denials >= 2.0);
    let creations = server.metric("lintel_background_writes_total", &[r#"verb="create""#]);
    assert_eq!(creations, 2.0);
}

#[test]
fn pending_work_survives_a_crash_and_is_done_only_for_real_triggers() {
    let cluster = ControlPlane::new();
    let folder = Folder::new();
    let arguments = format!("--policies EXAMPLES/policies {}", cluster.serve_flags());
    let server = Server::start(&folder, &arguments);
    wait_until_webhooks_deny(&cluster, "apply -f examples/bad-pod.yaml");

    cluster.kubectl("create namespace team-a");
    wait_until("the request's status to show the failure", || {
        cluster
            .list("updaterequests -n lintel")
            .iter()
            .any(|request| {
                let status = request["status"].to_string();
                status.contains("Secret default/pull-secret does not exist")
            })
    });

    // The API server did not send this review, and the real team-b will have another UID.
    let namespace = r#"
        apiVersion: v1
        kind: Namespace
        metadata:
          name: team-b
          uid: forged
    "#;
    let mut forged = admission_review(namespace);
    forged["request"]["kind"] = json!({"group": "", "version": "v1", "kind": "Namespace"});
    forged["request"]["resource"] = json!({"group": "", "version": "v1", "resource": "namespaces"});
    assert!(server.allows("/validate", &forged));
    assert_eq!(pending_requests(&cluster), 2);

    drop(server);
    cluster.delete_webhook_configurations();
    cluster.kubectl("create namespace team-b");
    cluster.kubectl("create secret generic pull-secret");

    let _restarted = Server::start(&folder, &arguments);
    wait_until("the clone", || {
        cluster.exists("secret pull-secret -n team-a")
    });
    wait_until("its request to be deleted", || {
        pending_requests(&cluster) == 1
    });
    assert!(!cluster.exists("configmap settings -n team-b"));
}

const POLICIES_THAT_USE_THE_CLUSTER: &str = r#"
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: quota
    spec:
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: [Secret]
          context:
            - name: limits
              configMap: {namespace: default, name: limits}
            - name: count
              apiCall:
                urlPath: /api/v1/namespaces/{{ request.namespace }}/secrets
                jmesPath: length(items)
          validate:
            failureAction: Enforce
            deny:
              conditions:
                - key: "{{ to_string(count) == limits.data.secrets }}"
                  operator: Equals
                  value: true
    ---
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: stamp
    spec:
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: [Secret]
          mutate:
            targets:
              - {apiVersion: v1, kind: ConfigMap, name: lim*}
            patchStrategicMerge:
              data:
                last: "{{ request.name }}"
    ---
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: no-zero
    spec:
      background: false
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: [Deployment/scale]
          validate:
            failureAction: Enforce
            deny:
              conditions:
                - key: "{{ request.object.spec.replicas || `0` }}"
                  operator: Equals
                  value: 0
    ---
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: frozen
    spec:
      background: false
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: [ConfigMap]
                  namespaceSelector:
                    matchLabels:
                      frozen: "true"
                clusterRoles: [edit]
          validate:
            failureAction: Enforce
            deny:
              conditions:
                - key: "{{ request.operation }}"
                  operator: Equals
                  value: CREATE
"#;

#[test]
fn rules_read_and_change_the_cluster() {
    let cluster = ControlPlane::new();
    cluster.kubectl("create configmap limits --from-literal=secrets=1");
    cluster.kubectl("create deployment web --image=web");
    let folder = Folder::with_files(&[("p.yaml", POLICIES_THAT_USE_THE_CLUSTER)]);
    let _server = Server::start(
        &folder,
        &format!("--policies p.yaml {}", cluster.serve_flags()),
    );
    wait_until_webhooks_deny(&cluster, "scale deployment web --replicas=0");

    lookups_and_targets_follow_the_cluster(&cluster);
    rules_match_on_namespace_labels_and_cluster_roles(&cluster);
    apply_evaluates_a_stored_object(&cluster, &folder);
}

fn lookups_and_targets_follow_the_cluster(cluster: &ControlPlane) {
    cluster.kubectl("create secret generic first");
    assert_contains(
        &cluster.kubectl_error("create secret generic second"),
        "quota:",
    );
    cluster.wait_for_field("configmap limits", "/data/last", "first");

    cluster.kubectl(r#"patch configmap limits -p {"data":{"secrets":"2"}}"#);
    cluster.wait_until_allowed("create secret generic second");
}

fn rules_match_on_namespace_labels_and_cluster_roles(cluster: &ControlPlane) {
    cluster.kubectl("create rolebinding ada --clusterrole=edit --user=ada");
    cluster.kubectl("create configmap before --as=ada");
    cluster.kubectl("label namespace default frozen=true");
    wait_until_webhooks_deny(cluster, "create configmap after --as=ada");
    cluster.kubectl("create configmap by-someone-else");

    // A ClusterRole that is bound in one namespace does not count in another.
    cluster.kubectl("create namespace other");
    cluster.kubectl("label namespace other frozen=true");
    cluster.kubectl("create rolebinding ada -n other --clusterrole=cluster-admin --user=ada");
    cluster.wait_until_allowed("auth can-i create configmaps -n other --as=ada");
    cluster.kubectl("create configmap elsewhere -n other --as=ada");
}

fn apply_evaluates_a_stored_object(cluster: &ControlPlane, folder: &Folder) {
    cluster.kubectl("run stored --image a");
    let kubeconfig = cluster.kubeconfig();
    let output = folder.lintel(&format!(
        "apply EXAMPLES/policies/pods.yaml --cluster --kubeconfig {kubeconfig} -r stored"
    ));
    assert_contains_all(
        &output.stdout,
        &["resource default/Pod/stored failed", "pass: 1, fail: 2,"],
    );
}
