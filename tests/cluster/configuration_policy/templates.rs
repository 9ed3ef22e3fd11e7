//! Go templates in policies, and the objects that they read.

use serde_json::{Value, json};

use super::{ENFORCE, INFORM, Policies, config_map, musthave, related_objects};
use crate::harness::fixtures::WIDGET_CRD;
use crate::harness::{Installed, shared_namespace};
use crate::support::assert_lacks;

#[test]
fn a_policy_follows_the_objects_that_its_templates_read() {
    let cluster =
        Installed::with_values("--set configurationPolicies.templateFunctionDenylist={lower}");
    cluster.bind_cluster_role("cluster-admin");
    let policies = Policies::in_lintel_namespace(&cluster);

    a_secret_and_a_kind_that_is_installed_later_are_followed(&cluster, &policies);
    a_lookup_in_raw_templates_is_followed(&cluster, &policies);
    a_template_sees_each_selected_object(&cluster, &policies);

    policies.apply(
        "denied",
        INFORM,
        &[&with_action("default", r#"{{ lower "A" }}"#)],
    );
    policies.wait_for_violation("denied", &["is not allowed"]);
}

fn a_secret_and_a_kind_that_is_installed_later_are_followed(
    cluster: &Installed,
    policies: &Policies,
) {
    let templates = r#"
        - complianceType: musthave
          objectDefinition:
            apiVersion: v1
            kind: Secret
            metadata: {name: copy, namespace: default}
            data: '{{ copySecretData "default" "source" }}'
        - complianceType: musthave
          objectDefinition:
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: claimed, namespace: default}
            data:
              id: '{{ fromClusterClaim "id" }}'
    "#;
    cluster.kubectl("create secret generic source --from-literal a=one");
    policies.apply("p", ENFORCE, &[templates]);
    policies.wait_for_violation(
        "p",
        &[
            "secrets [copy] found as specified",
            "failed to resolve the template",
        ],
    );

    cluster.kubectl(r#"patch secret source -p {"stringData":{"a":"two"}}"#);
    cluster.wait_for_field("secret copy", "/data/a", "dHdv");

    let claim_crd = WIDGET_CRD
        .replace("example.com", "cluster.open-cluster-management.io")
        .replace("Namespaced", "Cluster")
        .replace("Widget", "ClusterClaim")
        .replace("widgets", "clusterclaims")
        .replace("name: v1", "name: v1alpha1");
    let claim = r#"
        apiVersion: cluster.open-cluster-management.io/v1alpha1
        kind: ClusterClaim
        metadata:
          name: id
        spec:
          value: blue
    "#;
    cluster.install_crds(&claim_crd);
    cluster.apply(claim);
    cluster.wait_for_field("configmap claimed", "/data/id", "blue");
}

fn a_lookup_in_raw_templates_is_followed(cluster: &Installed, policies: &Policies) {
    let spec = r#"
        remediationAction: enforce
        object-templates-raw: |
          {{ range (lookup "v1" "Secret" "default" "" "mirrored").items }}
          - complianceType: musthave
            objectDefinition:
              apiVersion: v1
              kind: ConfigMap
              metadata:
                namespace: default
                name: mirror-{{ .metadata.name }}
              data: {}
          {{ end }}
    "#;
    policies.apply_spec("raw", spec);
    policies.wait_for_compliant("raw", &["contains no object templates to check"]);

    cluster.kubectl("label secret source mirrored=yes");
    let status = policies.wait_until_settled("raw");
    assert_eq!(related_objects(&status), ["default/mirror-source"]);
}

fn a_template_sees_each_selected_object(cluster: &Installed, policies: &Policies) {
    let template = r#"
        - complianceType: musthave
          objectSelector: {}
          objectDefinition:
            apiVersion: v1
            kind: ConfigMap
            metadata:
              namespace: default
              labels:
                own: >-
                  {{ skipObject (ne .ObjectName "claimed") -}}
                  {{ .Object.data.id }}-{{ .ObjectNamespace }}
    "#;
    policies.apply("each", ENFORCE, &[template]);
    let status = policies.wait_until_settled("each");
    assert_eq!(related_objects(&status), ["default/claimed"]);
    cluster.wait_for_field("configmap claimed", "/metadata/labels/own", "blue-default");
}

/// Returns an object template whose ConfigMap has a Go template action as its one value.
fn with_action(namespace: &str, action: &str) -> String {
    musthave(&config_map(namespace, "x", &format!("a: '{action}'")))
}

#[test]
fn a_template_that_cannot_run_is_a_violation() {
    let policies = Policies::in_namespace(&shared_namespace("bad-templates"));
    for (action, message) in [
        (r#"{{ env "HOME" }}"#, "is considered a security risk"),
        ("{{ unclosed", "failed to parse the template"),
        (
            "{{hub .ManagedClusterName hub}}",
            "addon must be enabled to resolve hub templates",
        ),
    ] {
        policies.apply("bad", INFORM, &[&with_action("bad-templates", action)]);
        policies.wait_for_violation("bad", &[message]);
    }
}

#[test]
fn encrypted_values_are_decrypted_with_the_current_or_the_previous_key() {
    // The value is `openssl enc -aes-256-cbc` of "hunter2". The key is 32 times `k`, and the IV is
    // 16 times `v`.
    const POLICY: &str = r#"
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: p
          annotations:
            policy.open-cluster-management.io/encryption-iv: $IV
        spec:
          remediationAction: enforce
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: v1
                kind: ConfigMap
                metadata: {namespace: default, name: $NAME}
                data:
                  a: $ocm_encrypted:sR6PyQBcEDWaYKIEvI3UVQ==
    "#;
    const IV: &str = "dnZ2dnZ2dnZ2dnZ2dnZ2dg==";
    let key = "k".repeat(32);
    let cluster = Installed::new();
    let policies = Policies::in_lintel_namespace(&cluster);
    let apply_policy =
        |iv, name| policies.apply_manifest(&POLICY.replace("$IV", iv).replace("$NAME", name));
    let set_keys = |keys: Value| {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "policy-encryption-key", "namespace": "lintel"},
            "stringData": keys,
        });
        cluster.apply(&secret.to_string());
    };

    apply_policy(IV, "first");
    policies.wait_for_violation(
        "p",
        &["failed to get the encryption key from Secret lintel/policy-encryption-key"],
    );
    set_keys(json!({"key": "short"}));
    policies.wait_for_violation("p", &["contains an invalid AES key"]);
    set_keys(json!({"key": key}));
    cluster.wait_for_field("configmap first", "/data/a", "hunter2");

    set_keys(json!({"key": "z".repeat(32), "previousKey": key}));
    apply_policy(IV, "second");
    cluster.wait_for_field("configmap second", "/data/a", "hunter2");

    apply_policy("dnZ2", "third");
    policies.wait_for_violation("p", &["is not a valid initialization vector"]);
    assert_lacks(&cluster.log(), "hunter2");
}
