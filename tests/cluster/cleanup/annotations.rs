//! The annotations in which a policy records its mutations.

use serde_json::json;

use super::config_map;
use crate::harness::Installed;
use crate::support::{assert_contains, documents, wait_until};

const RECORD_KEY: &str = "mutations.lintel.dev/stamp";

/// Stops updates of the ConfigMap `app-b`.
const GUARD: &str = r#"
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: guard
    spec:
      matchConstraints:
        resourceRules:
          - apiGroups: [""]
            apiVersions: [v1]
            operations: [UPDATE]
            resources: [configmaps]
      validations:
        - expression: object.metadata.name != 'app-b'
    ---
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: guard
    spec:
      policyName: guard
      validationActions: [Deny]
"#;

/// Returns a policy that adds an annotation of its own name, and records that mutation.
fn recording_policy(name: &str, kind: &str) -> String {
    let policy = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: $NAME
          annotations:
            lintel.dev/record-mutations: "true"
        spec:
          rules:
            - name: r
              match:
                any:
                  - resources:
                      kinds: [$KIND]
                      names: [app-*]
              mutate:
                patchStrategicMerge:
                  metadata:
                    annotations:
                      $NAME: "yes"
    "#;
    policy.replace("$NAME", name).replace("$KIND", kind)
}

#[test]
fn deleting_a_policy_removes_its_annotation_everywhere_and_nothing_else() {
    const ANNOTATIONS: &str = "/metadata/annotations";
    let cluster = Installed::new();
    let record = |name: &str| {
        cluster.get(&format!("configmap {name}"))["metadata"]["annotations"][RECORD_KEY].take()
    };
    let warnings = cluster.try_apply(&recording_policy("stamp", "Pod")).stderr;
    assert_contains(&warnings, "requires permissions patch for resource pods");

    cluster.apply_and_wait_ready(&recording_policy("stamp", "ConfigMap"));
    cluster.kubectl("create namespace far");
    cluster.create(&documents(&[
        config_map("app-a", "annotations: {own: kept}"),
        config_map("app-b", ""),
        config_map("app-c", "namespace: far"),
    ]));
    assert_eq!(
        record("app-a"),
        r#"{"r":["add /metadata/annotations/stamp"]}"#
    );

    // Three obstacles: the rule now matches another kind, a second policy would annotate any write,
    // and the API server rejects updates of one object.
    cluster.apply_and_wait_ready(&documents(&[
        recording_policy("stamp", "LimitRange"),
        recording_policy("other", "ConfigMap"),
    ]));
    cluster.apply(GUARD);
    cluster.wait_until_denied("label configmap app-b a=b --dry-run=server", "guard");

    cluster.while_down(|| cluster.kubectl("delete clusterpolicy stamp"));
    cluster.wait_for_field(
        "configmap app-a",
        ANNOTATIONS,
        json!({"own": "kept", "stamp": "yes"}),
    );
    cluster.wait_for_field(
        "configmap app-c -n far",
        ANNOTATIONS,
        json!({"stamp": "yes"}),
    );
    assert!(record("app-b").is_string());

    cluster.kubectl("delete validatingadmissionpolicybinding guard");
    cluster.wait_for_field("configmap app-b", ANNOTATIONS, json!({"stamp": "yes"}));
    wait_until("lintel's stored state to drop the annotation", || {
        let state = cluster.get("configmap lintel-ledger -n lintel");
        !state["data"].to_string().contains(RECORD_KEY)
    });
    cluster.wait_for_metric("lintel_mutation_records_removed_total", &[], 3.0);
}
