//! Anyone can write labels and send reviews, so lintel takes neither as proof.

use serde_json::{Value, json};

use super::{GeneratePolicy, generated_names, wait_until_idle};
use crate::harness::Installed;
use crate::support::{Output, documents, run, tool, wait_for};

/// Each policy gives a Namespace named `team-*` a ConfigMap in itself and another in `default`.
const TEAM_POLICIES: &str = r#"
    apiVersion: kyverno.io/v1
    kind: ClusterPolicy
    metadata:
      name: classic
    spec:
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: [Namespace]
                  names: [team-*]
          generate:
            synchronize: true
            foreach:
              - list: "[request.name, 'default']"
                apiVersion: v1
                kind: ConfigMap
                namespace: "{{element}}"
                name: classic-{{request.name}}
                data:
                  data: {v: right}
    ---
    apiVersion: policies.kyverno.io/v1
    kind: GeneratingPolicy
    metadata:
      name: cel
    spec:
      evaluation:
        synchronize:
          enabled: true
      matchConstraints:
        resourceRules:
          - apiGroups: [""]
            apiVersions: [v1]
            resources: [namespaces]
            operations: [CREATE, UPDATE]
      matchConditions:
        - name: c
          expression: object.metadata.name.startsWith('team-')
      generate:
        - expression: >-
            [object.metadata.name, 'default'].all(target, generator.Apply(target, [{
              'apiVersion': dyn('v1'),
              'kind': dyn('ConfigMap'),
              'metadata': dyn({'name': 'cel-' + object.metadata.name}),
              'data': dyn({'v': 'right'})
            }]))
"#;
const POLICY_NAMES: [&str; 2] = ["classic", "cel"];

/// Returns the labels of an object that a policy generated for a trigger.
fn generated_labels(policy: &str, trigger_kind: &str, trigger_uid: &str) -> Value {
    let rule = if policy == "cel" { "" } else { "r" };
    json!({
        "generate.kyverno.io/policy-name": policy,
        "generate.kyverno.io/rule-name": rule,
        "generate.kyverno.io/trigger-version": "v1",
        "generate.kyverno.io/trigger-kind": trigger_kind,
        "generate.kyverno.io/trigger-uid": trigger_uid,
    })
}

/// Returns the name and resource version of each ConfigMap that the tenant must not affect.
fn versions_outside_the_tenant(cluster: &Installed) -> Vec<String> {
    let mut versions = Vec::new();
    for namespace in ["default", "team-older", "team-cel"] {
        for object in cluster.in_namespace(namespace).list("configmaps") {
            let metadata = &object["metadata"];
            if metadata["name"] != "kube-root-ca.crt" {
                versions.push(format!(
                    "{namespace} {} {}",
                    metadata["name"], metadata["resourceVersion"]
                ));
            }
        }
    }
    versions
}

#[test]
fn forged_labels_affect_no_other_namespace_and_bypass_no_rule() {
    let triggers_itself = GeneratePolicy {
        name: "loop",
        resources: "
            kinds: [ConfigMap]
            names: [seed*]",
        ..Default::default()
    };
    let cluster = Installed::new();
    cluster.kubectl("create namespace team-tenant");
    cluster.kubectl("create namespace team-older");
    cluster.apply_and_wait_ready(&documents(&[TEAM_POLICIES, &triggers_itself.to_yaml()]));

    a_trigger_that_claims_to_be_generated_still_gets_its_objects(&cluster);
    cluster.kubectl("create configmap seed");
    cluster.wait_for_field("configmap seed-made", "/data/v", "right");
    wait_until_idle(&cluster);
    let versions_before = versions_outside_the_tenant(&cluster);

    forge_generated_objects_in_the_tenant(&cluster);
    the_tenants_own_objects_are_adopted_and_repaired(&cluster);
    assert_eq!(versions_outside_the_tenant(&cluster), versions_before);

    // After a restart, lintel knows generated objects only by their labels.
    cluster.restart();
    the_tenants_own_objects_are_adopted_and_repaired(&cluster);
    assert_eq!(versions_outside_the_tenant(&cluster), versions_before);

    // A loop still ends, although this process did not generate the object or send the request.
    cluster.kubectl("label configmap seed-made touched=true");
    cluster.wait_for_event(&["PolicyError", "it made ConfigMap default/seed-made itself"]);
    assert_eq!(generated_names(&cluster), ["seed"]);
}

fn a_trigger_that_claims_to_be_generated_still_gets_its_objects(cluster: &Installed) {
    let claimed_uid = cluster.uid("namespace team-older");
    for policy in POLICY_NAMES {
        let name = format!("team-{policy}");
        let namespace = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {
                "name": name,
                "labels": generated_labels(policy, "Namespace", &claimed_uid),
                "annotations": {"lintel.dev/generation-depth": "10"},
            },
        });
        cluster.create(&namespace.to_string());
        cluster.wait_for_field(
            &format!("configmap {policy}-{name} -n {name}"),
            "/data/v",
            "right",
        );
    }
}

fn forge_generated_objects_in_the_tenant(cluster: &Installed) {
    for policy in POLICY_NAMES {
        for (claimed_kind, trigger) in [
            ("Namespace", "team-older"),
            ("Namespace", "team-tenant"),
            ("ConfigMap", "team-cel"),
        ] {
            let uid = cluster.uid(&format!("namespace {trigger}"));
            let forgery = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {
                    "namespace": "team-tenant",
                    "name": format!("{policy}-{trigger}"),
                    "labels": generated_labels(policy, claimed_kind, &uid),
                },
            });
            cluster.create(&forgery.to_string());
        }
    }
}

/// Of the forgeries, lintel adopts those that the rule would have generated anyway.
fn the_tenants_own_objects_are_adopted_and_repaired(cluster: &Installed) {
    for policy in POLICY_NAMES {
        let adopted = format!("configmap {policy}-team-tenant -n team-tenant");
        cluster.wait_for_field(&adopted, "/data/v", "right");
        let patch = json!({"data": {"v": "wrong"}});
        cluster.kubectl(&format!("patch {adopted} -p {patch}"));
        cluster.wait_for_field(&adopted, "/data/v", "right");
    }
    wait_until_idle(cluster);
}

/// It has a webhook of its own, so the webhook of the generate rules still allows the request.
const DENY_SOME_SUBRESOURCE_REQUESTS: &str = r#"
    apiVersion: policies.kyverno.io/v1
    kind: ValidatingPolicy
    metadata:
      name: refusing
    spec:
      validationActions: [Deny]
      matchConstraints:
        resourceRules:
          - apiGroups: ["", apps]
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [deployments/scale, pods/eviction]
      validations:
        - expression: >-
            object.kind == 'Scale' ? object.spec.replicas < 9 : request.name != 'spared'
"#;

fn policies_for_unconfirmed_requests() -> String {
    let on_accounts = GeneratePolicy {
        name: "accounts",
        resources: "
            kinds: [ServiceAccount]
            names: [older, absent]
            operations: [CREATE, DELETE]",
        generate: "synchronize: true",
        name_from: "request.name",
        ..Default::default()
    };
    let on_scale = GeneratePolicy {
        name: "scaled",
        spec: "background: false",
        resources: "kinds: [Deployment/scale]",
        generate: "synchronize: true",
        name_from: "request.object.spec.replicas",
        ..Default::default()
    };
    let on_eviction = GeneratePolicy {
        name: "evicted",
        resources: "kinds: [Pod/eviction]",
        name_from: "request.name",
        ..on_scale
    };
    let on_large_update = GeneratePolicy {
        name: "waiting",
        spec: "background: false",
        resources: "
            kinds: [ConfigMap]
            names: [large]
            operations: [UPDATE]",
        name_from: "request.oldObject.data.round",
        namespace: "later",
        ..Default::default()
    };
    documents(&[
        &on_accounts.to_yaml(),
        &on_scale.to_yaml(),
        &on_eviction.to_yaml(),
        &on_large_update.to_yaml(),
        DENY_SOME_SUBRESOURCE_REQUESTS,
    ])
}

/// Sends lintel a review of a ServiceAccount that the API server never sent.
fn send_forged_review(cluster: &Installed, operation: &str, account: &Value) {
    let object_field = if operation == "DELETE" {
        "oldObject"
    } else {
        "object"
    };
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": operation,
            "operation": operation,
            "kind": {"group": "", "version": "v1", "kind": "ServiceAccount"},
            "resource": {"group": "", "version": "v1", "resource": "serviceaccounts"},
            "name": account["metadata"]["name"],
            "namespace": "default",
            "userInfo": {"username": "nobody"},
            object_field: account,
        },
    });
    let mut curl = tool("curl");
    curl.args(["-sS", "--fail", "--insecure", "--data-binary", "@-"])
        .args(["-H", "Content-Type: application/json"])
        .arg(format!(
            "https://127.0.0.1:{}/validate",
            cluster.port("https")
        ));
    run(&mut curl, &review.to_string()).success();
}

fn evict(cluster: &Installed, pod: &str) -> Output {
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    let create = format!("create --raw /api/v1/namespaces/default/pods/{pod}/eviction -f -");
    cluster.try_kubectl_with_stdin(&create, &eviction.to_string())
}

#[test]
fn only_requests_that_the_cluster_confirms_generate_and_large_ones_can_wait() {
    let cluster = Installed::new();
    cluster.kubectl("create serviceaccount older");
    cluster.kubectl("create deployment web --image web --replicas 0");
    cluster.kubectl("run evicted --image web");
    cluster.kubectl("run spared --image web");
    let large = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "large"},
        "data": {"round": "0", "bulk": "x".repeat(900_000)},
    });
    cluster.create(&large.to_string());
    cluster.apply_and_wait_ready(&policies_for_unconfirmed_requests());
    cluster.wait_until_denied(
        "scale deployment web --replicas 9 --dry-run=server",
        "refusing",
    );

    // Of these six requests, only one eviction and one scaling take effect.
    send_forged_review(&cluster, "CREATE", &cluster.get("serviceaccount older"));
    let absent = json!({"metadata": {"name": "absent", "namespace": "default", "uid": "1"}});
    send_forged_review(&cluster, "DELETE", &absent);
    evict(&cluster, "spared").failure();
    evict(&cluster, "evicted").success();
    cluster.kubectl("scale deployment web --replicas 1");
    cluster.wait_for_field("configmap 1-made", "/data/v", "right");
    cluster.kubectl_error("scale deployment web --replicas 9");

    // These requests have to be stored until their target namespace exists.
    for round in 1..=5 {
        let patch = json!({"data": {"round": round.to_string()}});
        // On a busy machine, storing a request of this size can take longer than admission may.
        let output = wait_for("the request to be stored in time", || {
            let output = cluster.try_kubectl(&format!("patch configmap large -p {patch}"));
            (!output.stderr.contains("did not answer in time")).then_some(output)
        });
        output.success();
    }
    cluster.kubectl("create namespace later");
    cluster.wait_for_field("configmap 0-made -n later", "/data/v", "right");
    cluster.wait_for_field("configmap 4-made -n later", "/data/v", "right");

    assert_eq!(generated_names(&cluster), ["1", "evicted"]);
}
