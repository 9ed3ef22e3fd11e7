//! Labels and reviews that anyone can write are not proof.

use serde_json::{Value, json};

use super::{await_drained, made, making};
use crate::support::{Installed, eventually, policy, run, tool};

/// In each dialect, a Namespace named `team-*` gets a ConfigMap, and another in `default`.
const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  rules:
    - name: r
      match: {any: [{resources: {kinds: [Namespace], names: [team-*]}}]}
      generate:
        synchronize: true
        foreach:
          - list: "[request.name, 'default']"
            apiVersion: v1
            kind: ConfigMap
            namespace: "{{element}}"
            name: classic-{{request.name}}
            data: {data: {v: right}}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: cel}
spec:
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}]
  matchConditions: [{name: c, expression: "object.metadata.name.startsWith('team-')"}]
  generate:
    - expression: >-
        [object.metadata.name, 'default'].all(target, generator.Apply(target, [{'apiVersion': dyn('v1'),
        'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'cel-' + object.metadata.name}), 'data': dyn({'v': 'right'})}]))
"#;
const DIALECTS: [&str; 2] = ["classic", "cel"];

/// The labels of what a policy makes for a trigger of this kind and UID.
fn lineage(policy: &str, kind: &str, uid: &Value) -> Value {
    let rule = if policy == "cel" { "" } else { "r" };
    json!({
        "generate.kyverno.io/policy-name": policy,
        "generate.kyverno.io/rule-name": rule,
        "generate.kyverno.io/trigger-version": "v1",
        "generate.kyverno.io/trigger-kind": kind,
        "generate.kyverno.io/trigger-uid": uid,
    })
}

fn create(cluster: &Installed, kind: &str, metadata: Value) {
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
    cluster
        .kubectl_with("create -f -", &object.to_string())
        .ok();
}

fn uid(cluster: &Installed, what: &str) -> Value {
    cluster.get(what).unwrap()["metadata"]["uid"].take()
}

/// The name and version of each ConfigMap of a namespace.
fn versions(cluster: &Installed, namespace: &str) -> String {
    let columns = ":.metadata.name,:.metadata.resourceVersion";
    let selector = "metadata.name!=kube-root-ca.crt";
    cluster
        .kubectl(&format!(
            "get configmaps -n {namespace} --field-selector {selector} -o custom-columns={columns}"
        ))
        .ok()
}

#[test]
fn labels_reach_no_other_namespace_exempt_from_no_rule_and_loops_still_end() {
    let cluster = Installed::with("");
    for namespace in ["team-tenant", "team-older"] {
        cluster
            .kubectl(&format!("create namespace {namespace}"))
            .ok();
    }
    cluster.enact(
        &(POLICIES.to_owned() + &policy("loop", "", "ConfigMap], names: [seed*", &making(""))),
    );
    cluster.awaits(
        "generatingpolicy cel",
        "/status/conditionStatus/ready",
        json!(true),
    );

    // A trigger that claims to be generated gets its objects like any other.
    for dialect in DIALECTS {
        let labels = lineage(dialect, "Namespace", &uid(&cluster, "namespace team-older"));
        let annotations = json!({"lintel.dev/generation-depth": "10"});
        let name = format!("team-{dialect}");
        create(
            &cluster,
            "Namespace",
            json!({"name": name, "labels": labels, "annotations": annotations}),
        );
        cluster.awaits(
            &format!("configmap {dialect}-{name} -n {name}"),
            "/data/v",
            json!("right"),
        );
    }
    cluster.kubectl("create configmap seed").ok();
    cluster.awaits("configmap seed-made", "/data/v", json!("right"));
    await_drained(&cluster);
    let others =
        || ["default", "team-older", "team-cel"].map(|namespace| versions(&cluster, namespace));
    let before = others();

    for dialect in DIALECTS {
        let forgeries = [
            (format!("{dialect}-team-older"), "Namespace", "team-older"),
            (format!("{dialect}-team-tenant"), "Namespace", "team-tenant"),
            (format!("{dialect}-team-cel"), "ConfigMap", "team-cel"),
        ];
        for (name, kind, trigger) in forgeries {
            let labels = lineage(
                dialect,
                kind,
                &uid(&cluster, &format!("namespace {trigger}")),
            );
            create(
                &cluster,
                "ConfigMap",
                json!({"namespace": "team-tenant", "name": name, "labels": labels}),
            );
        }
    }
    // After a restart, labels are all that lintel has. What the rule would make is adopted, and put
    // back.
    for restarts in [false, true] {
        if restarts {
            cluster.script("restart", "").ok();
        }
        for dialect in DIALECTS {
            let adopted = format!("configmap {dialect}-team-tenant -n team-tenant");
            cluster.awaits(&adopted, "/data/v", json!("right"));
            cluster
                .kubectl(&format!(r#"patch {adopted} -p {{"data":{{"v":"wrong"}}}}"#))
                .ok();
            cluster.awaits(&adopted, "/data/v", json!("right"));
        }
        await_drained(&cluster);
        assert_eq!(others(), before);
    }

    // This process did not make it, and the request is not lintel's own.
    cluster
        .kubectl("label configmap seed-made touched=true")
        .ok();
    cluster.awaits_event(&["PolicyError", "it made ConfigMap default/seed-made itself"]);
    assert_eq!(made(&cluster), ["seed"]);
}

/// Sends lintel a review that the API server never sent.
fn forge(cluster: &Installed, operation: &str, object: &Value) {
    let request = json!({
        "uid": operation,
        "operation": operation,
        "kind": {"group": "", "version": "v1", "kind": "ServiceAccount"},
        "resource": {"group": "", "version": "v1", "resource": "serviceaccounts"},
        "name": object["metadata"]["name"],
        "namespace": "default",
        "userInfo": {"username": "nobody"},
        if operation == "DELETE" { "oldObject" } else { "object" }: object,
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let url = format!("https://127.0.0.1:{}/validate", cluster.port("https"));
    let flags = [
        "-sS",
        "--fail",
        "--insecure",
        "-H",
        "Content-Type: application/json",
        "--data-binary",
        "@-",
    ];
    run(tool("curl").args(flags).arg(url), &review.to_string()).ok();
}

#[test]
fn only_requests_that_the_cluster_confirms_generate_and_large_ones_can_wait() {
    let cluster = Installed::with("");
    cluster.kubectl("create serviceaccount older").ok();
    cluster
        .kubectl("create deployment web --image web --replicas 0")
        .ok();
    for name in ["evicted", "spared"] {
        cluster.kubectl(&format!("run {name} --image web")).ok();
    }
    let large = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"},
        "data": {"round": "0", "bulk": "x".repeat(900_000)}});
    cluster.kubectl_with("create -f -", &large.to_string()).ok();

    let named =
        |name: &str| making("synchronize: true").replace("request.object.metadata.name", name);
    let waiting = making("")
        .replace(
            "request.object.metadata.name",
            "request.oldObject.data.round",
        )
        .replace("namespace: default", "namespace: later");
    // It has a webhook of its own, so the one that generates admits the request.
    let refusing = "---\n{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: refusing}, spec: {
        validationActions: [Deny],
        matchConstraints: {resourceRules: [{apiGroups: ['', apps], apiVersions: [v1], operations: [CREATE, UPDATE],
            resources: [deployments/scale, pods/eviction]}]},
        validations: [{expression: \"object.kind == 'Scale' ? object.spec.replicas < 9 : request.name != 'spared'\"}]}}";
    let policies = [
        policy(
            "accounts",
            "",
            "ServiceAccount], names: [older, absent], operations: [CREATE, DELETE",
            &named("request.name"),
        ),
        policy(
            "scaled",
            "background: false",
            "Deployment/scale",
            &named("request.object.spec.replicas"),
        ),
        policy(
            "evicted",
            "background: false",
            "Pod/eviction",
            &named("request.name"),
        ),
        policy(
            "waiting",
            "background: false",
            "ConfigMap], names: [large], operations: [UPDATE",
            &waiting,
        ),
        refusing.into(),
    ];
    cluster.enact(&policies.concat());
    cluster.awaits(
        "validatingpolicy refusing",
        "/status/conditionStatus/ready",
        json!(true),
    );
    eventually("the refusal", || {
        (cluster
            .kubectl("scale deployment web --replicas 9 --dry-run=server")
            .code
            != 0)
            .then_some(())
    });

    forge(
        &cluster,
        "CREATE",
        &cluster.get("serviceaccount older").unwrap(),
    );
    forge(
        &cluster,
        "DELETE",
        &json!({"metadata": {"name": "absent", "namespace": "default", "uid": "1"}}),
    );
    let evict = |name: &str| {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        let command = format!("create --raw /api/v1/namespaces/default/pods/{name}/eviction -f -");
        cluster.kubectl_with(&command, &eviction.to_string())
    };
    evict("spared").refused();
    evict("evicted").ok();
    cluster.kubectl("scale deployment web --replicas 1").ok();
    cluster.awaits("configmap 1-made", "/data/v", json!("right"));
    cluster
        .kubectl("scale deployment web --replicas 9")
        .refused();

    for round in 1..=5 {
        cluster
            .kubectl(&format!(
                r#"patch configmap large -p {{"data":{{"round":"{round}"}}}}"#
            ))
            .ok();
    }
    cluster.kubectl("create namespace later").ok();
    for round in [0, 4] {
        cluster.awaits(
            &format!("configmap {round}-made -n later"),
            "/data/v",
            json!("right"),
        );
    }
    assert_eq!(made(&cluster), ["1", "evicted"]);
}
