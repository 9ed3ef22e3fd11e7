//! The limits on what a namespace's own policies and exceptions can do.

use super::namespaced_policy;
use crate::harness::fixtures::team_policy;
use crate::harness::{Client, Installed, shared_namespace};
use crate::support::{
    Output, assert_contains, assert_contains_all, documents, one_rule_policy, wait_until,
};

const POLICIES_OF_SHOP: &str = r#"
    apiVersion: kyverno.io/v1
    kind: Policy
    metadata:
      name: wild
      namespace: shop
    spec:
      background: false
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: ["*"]
          validate:
            failureAction: Enforce
            pattern:
              metadata:
                name: "!tmp-*"
    ---
    apiVersion: kyverno.io/v1
    kind: Policy
    metadata:
      name: erring
      namespace: shop
    spec:
      webhookConfiguration:
        matchConditions:
          - name: c
            expression: object.absent == 1
      rules:
        - name: r
          match:
            any:
              - resources:
                  kinds: [Secret]
          validate:
            failureAction: Enforce
            pattern:
              metadata:
                name: "!tmp-*"
"#;

/// Two policies name version 2 of HorizontalPodAutoscaler, and one names no version.
fn autoscaler_policies() -> String {
    const V2: &str = "autoscaling/v2/HorizontalPodAutoscaler";
    let cap_replicas = r#"
        validate:
          failureAction: Enforce
          pattern:
            spec:
              maxReplicas: <=10
    "#;
    let append_finalizer = r#"
        mutate:
          patchesJson6902: |-
            - op: add
              path: /metadata/finalizers/-
              value: example.com/seen
    "#;
    let check_name = r#"
        validate:
          failureAction: Enforce
          pattern:
            metadata:
              name: "!tmp-*"
    "#;
    documents(&[
        one_rule_policy("capped", V2, cap_replicas),
        one_rule_policy("noted", V2, append_finalizer),
        one_rule_policy("named", "HorizontalPodAutoscaler", check_name),
    ])
}

/// On success, the output is the finalizers of the admitted object.
fn dry_run_autoscaler(client: &Client, version: &str, max_replicas: u32) -> Output {
    let autoscaler = format!(
        "
        apiVersion: autoscaling/{version}
        kind: HorizontalPodAutoscaler
        metadata:
          name: web
          finalizers: [example.com/first]
        spec:
          maxReplicas: {max_replicas}
          scaleTargetRef:
            apiVersion: apps/v1
            kind: Deployment
            name: web"
    );
    let create = "create --dry-run=server -o jsonpath={.metadata.finalizers} -f -";
    client.try_kubectl_with_stdin(create, &autoscaler)
}

#[test]
fn a_policy_applies_only_in_its_namespace_and_sees_the_version_that_it_names() {
    let cluster = Installed::new();
    cluster.kubectl("create namespace shop");
    let shop = cluster.in_namespace("shop");
    cluster.apply_and_wait_ready(&documents(&[&autoscaler_policies(), POLICIES_OF_SHOP]));

    for version in ["v1", "v2"] {
        assert_contains(
            &dry_run_autoscaler(&cluster, version, 500).failure(),
            "capped",
        );
        let finalizers = dry_run_autoscaler(&cluster, version, 5).success();
        assert_eq!(
            finalizers.matches("example.com/seen").count(),
            1,
            "{finalizers}"
        );
    }

    // The wildcard policy runs once, although a cluster-wide policy matches the request too.
    dry_run_autoscaler(&shop, "v2", 5).success();
    let labels = ["\"wild\"", "HorizontalPodAutoscaler"];
    assert_eq!(cluster.metric("kyverno_policy_results_total", &labels), 1.0);
    assert_contains(&shop.kubectl_error("create serviceaccount tmp-a"), "wild");
    assert_contains(
        &shop.kubectl_error("create secret generic a"),
        "no such key: absent",
    );

    // The API server does not even call lintel for these kinds in other namespaces.
    cluster.crash();
    cluster.kubectl("create secret generic a");
    cluster.kubectl("create serviceaccount tmp-a");
}

#[test]
fn the_policies_of_a_namespace_share_a_memory_quota() {
    // Each could take 12 MiB once it is compiled, and a namespace has 28.
    let rule = r#"
        validate:
          message: $MESSAGE
          deny: {}
    "#;
    let rule = rule.replace("$MESSAGE", &".".repeat(60_000));
    let large_policy = |name| namespaced_policy(name, "LimitRange", &rule);

    let namespace = shared_namespace("quota");
    let three = documents(&[large_policy("a"), large_policy("b"), large_policy("c")]);
    assert_contains_all(
        &namespace
            .try_kubectl_with_stdin("create -f -", &three)
            .failure(),
        &["policies of namespace quota", "28 MiB"],
    );
    assert_eq!(namespace.names("policies"), ["a", "b"]);

    let neighbour = shared_namespace("quota-neighbour");
    neighbour.create(&large_policy("c"));
    namespace.kubectl("delete policies --all");
    neighbour.kubectl("delete policies --all");
}

#[test]
fn an_author_needs_the_permissions_that_a_policy_uses() {
    let rule = r#"
        context:
          - name: private
            configMap: {name: private, namespace: default}
        validate:
          message: "{{private}}"
          deny: {}
    "#;
    let policy = namespaced_policy("peek", "Service", rule);
    let cluster = Installed::new();
    let create_as_ada = || cluster.try_kubectl_with_stdin("create --as ada -f -", &policy);
    cluster.kubectl("create role author --verb create,get --resource policies.kyverno.io");
    cluster.kubectl("create rolebinding author --role author --user ada");
    assert_contains(
        &create_as_ada().failure(),
        "get configmaps in namespace default, which ada may not",
    );

    cluster.kubectl("create rolebinding reader --clusterrole view --user ada");
    wait_until("the policy to be admitted", || create_as_ada().is_success());

    permissions_are_checked_for_a_kind_that_is_not_served_yet(&cluster);
}

fn permissions_are_checked_for_a_kind_that_is_not_served_yet(cluster: &Installed) {
    let cleanup_policy = r#"
        apiVersion: kyverno.io/v2
        kind: CleanupPolicy
        metadata:
          name: early
        spec:
          schedule: 0 0 * * *
          match:
            any:
              - resources:
                  kinds: [example.com/v1/Widget]
    "#;
    let deleting_policy = r#"
        apiVersion: policies.kyverno.io/v1
        kind: NamespacedDeletingPolicy
        metadata:
          name: early
        spec:
          schedule: 0 0 * * *
          matchConstraints:
            resourceRules:
              - apiGroups: [example.com]
                apiVersions: [v1]
                resources: [widgets]
    "#;
    cluster
        .kubectl("create rolebinding cleaner --clusterrole lintel:rbac:admin:policies --user ada");
    for policy in [cleanup_policy, deleting_policy] {
        // Until the binding takes effect, the API server itself refuses ada.
        wait_until("lintel to refuse the policy", || {
            let refusal = cluster
                .try_kubectl_with_stdin("create --as ada -f -", policy)
                .failure();
            refusal.contains("delete widgets.example.com in namespace default")
        });
        cluster.apply(policy);
    }
}

#[test]
fn a_confined_exception_applies_only_in_its_namespace() {
    let no_root = r#"
        apiVersion: policies.kyverno.io/v1
        kind: ValidatingPolicy
        metadata:
          name: no-root
        spec:
          matchConstraints:
            resourceRules:
              - apiGroups: [""]
                apiVersions: [v1]
                operations: [CREATE]
                resources: [serviceaccounts]
          validations:
            - expression: object.metadata.name != 'root'
    "#;
    let exceptions = r#"
        apiVersion: kyverno.io/v2
        kind: PolicyException
        metadata:
          name: everything
        spec:
          exceptions:
            - policyName: teams
              ruleNames: ["*"]
          match:
            any:
              - resources:
                  kinds: [ConfigMap]
                  namespaces: ["*"]
        ---
        apiVersion: policies.kyverno.io/v1
        kind: PolicyException
        metadata:
          name: everything
        spec:
          policyRefs:
            - kind: ValidatingPolicy
              name: no-root
    "#;
    let cluster = Installed::with_values(
        "--set features.policyExceptions.enabled=true \
         --set features.policyExceptions.namespace=* \
         --set features.policyExceptions.confine=true",
    );
    cluster.kubectl("create namespace shop");
    let shop = cluster.in_namespace("shop");
    cluster.apply_and_wait_ready(&documents(&[no_root, team_policy::POLICY]));
    let requests = [
        team_policy::BAD_REQUEST,
        "create serviceaccount root --dry-run=server",
    ];
    for request in requests {
        shop.wait_until_denied(request, "denied the request");
    }

    shop.apply(exceptions);
    for request in requests {
        shop.wait_until_allowed(request);
    }
    for request in requests {
        cluster.kubectl_error(request);
    }
}
