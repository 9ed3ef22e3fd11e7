//! A real API server calls lintel, which runs beside it with policies from files.

use serde_json::json;

use crate::support::{ControlPlane, Folder, Server, assert_has, eventually, policy, review};

const VALIDATING: &str = "validatingwebhookconfiguration lintel-resource-validating-webhook-cfg";

/// The API server takes up a new configuration a moment after it has stored it.
fn await_webhooks(cluster: &ControlPlane, probe: &str) {
    eventually("the webhooks to be called", || {
        cluster
            .kubectl(probe)
            .stderr
            .contains("denied the request")
            .then_some(())
    });
}

fn pending(cluster: &ControlPlane) -> usize {
    cluster
        .kubectl("get updaterequests -n lintel -o name")
        .ok()
        .lines()
        .count()
}

#[test]
fn it_denies_patches_and_generates() {
    let cluster = ControlPlane::start();
    let folder = Folder::with(&[]);
    cluster
        .kubectl("create secret generic pull-secret --from-literal=token=hunter2")
        .ok();
    let server = Server::start(
        &folder,
        &format!("--policies EXAMPLES/policies {}", cluster.flags()),
    );
    await_webhooks(&cluster, "apply -f examples/bad-pod.yaml --dry-run=server");

    let registered = cluster.get(VALIDATING).unwrap()["webhooks"][0]["rules"].to_string();
    assert!(
        registered.contains("\"pods\"")
            && registered.contains("\"namespaces\"")
            && !registered.contains("secrets"),
        "{registered}"
    );

    let reasons = [
        "rule pinned-images\n    failed at path /spec/containers/0/image/",
        r#"spec.containers[app].image: wanted "*:* & !*:latest", found "shop/app:latest""#,
        r#"spec.containers[proxy].image: wanted "*:* & !*:latest", found "shop/proxy""#,
        r#"spec.containers[app].resources.limits.memory: wanted ">0 & <=4Gi", found "8Gi""#,
    ];
    assert_has(
        &cluster.kubectl("apply -f examples/bad-pod.yaml").refused(),
        &reasons,
    );
    assert_has(
        &cluster
            .kubectl("create deployment web --image=web:latest")
            .refused(),
        &["autogen-pinned-images"],
    );
    cluster.kubectl("apply -f examples/good-pod.yaml").ok();
    assert_eq!(
        cluster.get("pod good").unwrap()["metadata"]["labels"],
        json!({"team": "unassigned"})
    );

    cluster
        .kubectl("create namespace team-dry --dry-run=server")
        .ok();
    assert_eq!(pending(&cluster), 0);
    cluster.kubectl("create namespace team-a").ok();
    assert_eq!(
        eventually("the clone", || cluster.get("secret pull-secret -n team-a"))["data"],
        json!({"token": "aHVudGVyMg=="})
    );
    assert_eq!(
        cluster.get("configmap settings -n team-a").unwrap()["data"],
        json!({"owner": "a", "logLevel": "info"})
    );
    eventually("the queue to drain", || {
        (pending(&cluster) == 0).then_some(())
    });

    let patched = cluster.kubectl(
        r#"patch configmap settings -n team-a -p {"data":{"logLevel":"debug","more":"x"}} -o jsonpath={.data}"#,
    );
    assert_has(
        &patched.stderr,
        &[
            r#"Warning: policy log-level.object-template-0: patched into compliance: data.logLevel: wanted "info", found "debug""#,
        ],
    );
    assert_eq!(
        patched.stdout,
        r#"{"logLevel":"info","more":"x","owner":"a"}"#
    );

    let results = |rule: &str, result: &str| {
        server.metric(
            "kyverno_policy_results_total",
            &[
                &format!("rule_name=\"{rule}\""),
                &format!("rule_result=\"{result}\""),
                r#"dry_run="false""#,
            ],
        )
    };
    assert_eq!(
        [
            results("pinned-images", "fail"),
            results("pinned-images", "pass"),
            results("default-team", "pass")
        ],
        [1.0, 1.0, 2.0]
    );
    assert_eq!(
        [
            results("settings", "pass"),
            results("object-template-0", "pass").min(1.0)
        ],
        [1.0, 1.0]
    );
    assert!(
        server.metric(
            "kyverno_admission_requests_total",
            &[r#"request_allowed="false""#]
        ) >= 2.0
    );
    assert_eq!(
        server.metric("lintel_background_writes_total", &[r#"verb="create""#]),
        2.0
    );
    assert!(!folder.read("log").contains("aHVudGVyMg"));

    server.terminate();
    server.assert_clean_exit();
    assert_eq!(
        cluster
            .kubectl("get validatingwebhookconfigurations,mutatingwebhookconfigurations -o name")
            .ok(),
        ""
    );
}

#[test]
fn stored_work_survives_a_crash_and_is_done_only_for_what_happened() {
    let cluster = ControlPlane::start();
    let folder = Folder::with(&[]);
    let arguments = format!("--policies EXAMPLES/policies {}", cluster.flags());
    let server = Server::start(&folder, &arguments);
    await_webhooks(&cluster, "apply -f examples/bad-pod.yaml --dry-run=server");

    cluster.kubectl("create namespace team-a").ok();
    let status = || {
        cluster
            .kubectl("get updaterequests -n lintel -o jsonpath={.items[*].status}")
            .ok()
    };
    eventually("the failure to show", || {
        status()
            .contains("Secret default/pull-secret does not exist")
            .then_some(())
    });
    // Not the API server, and not the Namespace that exists.
    let mut forged =
        review("{apiVersion: v1, kind: Namespace, metadata: {name: team-b, uid: forged}}");
    forged["request"]["kind"] = json!({"group": "", "version": "v1", "kind": "Namespace"});
    forged["request"]["resource"] = json!({"group": "", "version": "v1", "resource": "namespaces"});
    assert_eq!(server.ask("/validate", &forged)["allowed"], true);
    assert_eq!(pending(&cluster), 2);
    drop(server);

    cluster
        .kubectl("delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all")
        .ok();
    cluster.kubectl("create namespace team-b").ok();
    cluster.kubectl("create secret generic pull-secret").ok();
    let _restarted = Server::start(&folder, &arguments);
    eventually("the clone", || cluster.get("secret pull-secret -n team-a"));
    eventually("the request to be deleted", || {
        (pending(&cluster) == 1).then_some(())
    });
    assert_eq!(cluster.get("configmap settings -n team-b"), None);
}

#[test]
fn rules_read_and_change_the_cluster() {
    let deny_if = |key: &str, value: &str| {
        format!(
            "validate: {{failureAction: Enforce, deny: {{conditions: [{{key: '{{{{ {key} }}}}', operator: Equals, value: {value}}}]}}}}"
        )
    };
    let limits = "{name: limits, configMap: {namespace: default, name: limits}}";
    let count = "{name: count, apiCall: {urlPath: '/api/v1/namespaces/{{ request.namespace }}/secrets', jmesPath: length(items)}}";
    let stamp = "targets: [{apiVersion: v1, kind: ConfigMap, name: 'lim*'}], patchStrategicMerge: {data: {last: '{{ request.name }}'}}";
    let policies = [
        policy(
            "quota",
            "",
            "Secret",
            &format!("context: [{limits}, {count}], {}", deny_if("to_string(count) == limits.data.secrets", "true")),
        ),
        policy("stamp", "", "Secret", &format!("mutate: {{{stamp}}}")),
        policy(
            "no-zero",
            "background: false",
            "Deployment/scale",
            &deny_if("request.object.spec.replicas || `0`", "0"),
        ),
        policy("frozen", "background: false", "ConfigMap", &deny_if("request.operation", "CREATE")).replace(
            "[ConfigMap]}",
            "[ConfigMap], namespaceSelector: {matchLabels: {frozen: 'true'}}}, clusterRoles: [edit]",
        ),
    ];
    let cluster = ControlPlane::start();
    let folder = Folder::with(&[("p.yaml", &policies.concat())]);
    cluster
        .kubectl("create configmap limits --from-literal=secrets=1")
        .ok();
    cluster.kubectl("create deployment web --image=web").ok();
    let _server = Server::start(&folder, &format!("--policies p.yaml {}", cluster.flags()));
    await_webhooks(
        &cluster,
        "scale deployment web --replicas=0 --dry-run=server",
    );

    cluster.kubectl("create secret generic first").ok();
    assert_has(
        &cluster.kubectl("create secret generic second").refused(),
        &["quota:"],
    );
    eventually("the target to change", || {
        (cluster.get("configmap limits")?["data"]["last"] == "first").then_some(())
    });
    cluster
        .kubectl(r#"patch configmap limits -p {"data":{"secrets":"2"}}"#)
        .ok();
    eventually("the new limit", || {
        (cluster.kubectl("create secret generic second").code == 0).then_some(())
    });

    cluster
        .kubectl("create rolebinding ada --clusterrole=edit --user=ada")
        .ok();
    cluster.kubectl("create configmap before --as=ada").ok();
    cluster.kubectl("label namespace default frozen=true").ok();
    await_webhooks(&cluster, "create configmap after --as=ada --dry-run=server");
    cluster.kubectl("create configmap by-someone-else").ok();
    // A ClusterRole that is bound in one namespace is not held in another.
    cluster
        .apply(
            "{apiVersion: v1, kind: Namespace, metadata: {name: other, labels: {frozen: 'true'}}}",
        )
        .ok();
    cluster
        .kubectl("create rolebinding ada -n other --clusterrole=cluster-admin --user=ada")
        .ok();
    eventually("ada's rights", || {
        (cluster
            .kubectl("auth can-i create configmaps -n other --as=ada")
            .code
            == 0)
            .then_some(())
    });
    cluster
        .kubectl("create configmap elsewhere -n other --as=ada")
        .ok();

    cluster
        .apply("{apiVersion: v1, kind: Pod, metadata: {name: stored}, spec: {containers: [{name: a, image: a}]}}")
        .ok();
    let report = folder.lintel(
        &format!(
            "apply EXAMPLES/policies/pods.yaml --cluster --kubeconfig {} -r stored",
            cluster.kubeconfig()
        ),
        "",
    );
    assert_has(
        &report.stdout,
        &["resource default/Pod/stored failed", "pass: 1, fail: 2,"],
    );
}
