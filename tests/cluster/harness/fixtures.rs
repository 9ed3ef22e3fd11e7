//! Manifests that many tests use.

use crate::support::unindent;

/// The namespaced kind `example.com/v1` Widget, which may have any fields.
pub const WIDGET_CRD: &str = r#"
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: widgets.example.com
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Widget, plural: widgets}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              x-kubernetes-preserve-unknown-fields: true
"#;

/// Returns an object that has only a name.
pub fn object(api_version: &str, kind: &str, name: &str) -> String {
    unindent(&format!(
        "
        apiVersion: {api_version}
        kind: {kind}
        metadata:
          name: {name}"
    ))
}

pub fn widget(name: &str) -> String {
    object("example.com/v1", "Widget", name)
}

/// A policy kind that a later Kyverno might add, and that lintel does not know.
pub mod later_policy {
    pub fn crd() -> String {
        super::WIDGET_CRD
            .replace("example.com", "policies.kyverno.io")
            .replace("widgets", "laterpolicies")
            .replace("Widget", "LaterPolicy")
    }

    pub fn named(name: &str) -> String {
        super::object("policies.kyverno.io/v1", "LaterPolicy", name)
    }
}

/// A policy on the names of ConfigMaps, with one request that it denies and one that it allows.
pub mod team_policy {
    use crate::harness::Client;
    use crate::support::assert_contains;

    pub const POLICY: &str = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: teams
        spec:
          rules:
            - name: r
              match:
                any:
                  - resources:
                      kinds: [ConfigMap]
              validate:
                failureAction: Enforce
                pattern:
                  metadata:
                    name: team-* | kube-*
    "#;
    pub const BAD_REQUEST: &str = "create configmap nameless --dry-run=server";
    pub const GOOD_REQUEST: &str = "create configmap team-a --dry-run=server";

    #[track_caller]
    pub fn assert_enforced(cluster: &Client) {
        let denial = cluster.kubectl_error(BAD_REQUEST);
        assert_contains(&denial, "was blocked due to the following policies");
        cluster.kubectl(GOOD_REQUEST);
    }
}
