//! Works out which RBAC permissions a rule uses, from the rule and the cluster's discovery alone.
//!
//! [`used_by`] walks a rule in `collector.rs`, and `api_path.rs` reads the paths of its API calls.
//! Policy validation and `lintel preflight` then check the result against the cluster's RBAC.

mod api_path;
mod collector;

use std::collections::BTreeSet;

use lintel_engine::model::{Policy, Rule};

use self::collector::Collector;
use crate::k8s::Discovery;

/// RBAC's wildcard. It also stands for any part that depends on a variable.
pub const ANY: &str = "*";

/// One verb on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub verb: &'static str,
    pub group: String,
    /// The plural, followed by any subresource, as in `deployments/scale`.
    pub resource: String,
    /// Empty for all namespaces.
    pub namespace: String,
    /// The only objects that it is used on, so that a grant with `resourceNames` is enough. Empty
    /// for any object.
    pub names: BTreeSet<String>,
    pub purpose: Purpose,
}

/// Why a rule needs a permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Write,
    /// A write to a kind that is not served yet. The role that grants it to lintel often comes with
    /// the CRD.
    WriteOnceServed,
    Lookup,
    /// lintel reads triggers and downstream resources to keep track of them. The author learns
    /// nothing from that.
    Tracking,
}

impl Permission {
    /// Describes the resource for messages, as in `deployments.apps in namespace shop`.
    pub fn describe_resource(&self) -> String {
        let qualified = format!("{}.{}", self.resource, self.group);
        let resource = qualified.trim_end_matches('.');
        match self.namespace.as_str() {
            "" => resource.to_owned(),
            namespace => format!("{resource} in namespace {namespace}"),
        }
    }
}

/// Returns the permissions that a rule may use, whatever the values of its variables.
pub fn used_by(policy: &Policy, rule: &Rule, discovery: &Discovery) -> BTreeSet<Permission> {
    let mut collector = Collector::new(policy, discovery);
    collector.add_rule(rule);
    collector.into_permissions()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::compile_policy;

    const CLONE_POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
spec:
  background: false
  rules:
    - name: r
      match:
        resources:
          kinds: [Pod]
      generate:
        apiVersion: v1
        kind: Secret
        namespace: a
        name: 'NAME'
        synchronize: true
        clone:
          namespace: b
          name: source
";

    const LOOKUP_POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
spec:
  background: false
  rules:
    - name: r
      match:
        resources:
          kinds: [Pod]
      context:
        - name: a
          configMap:
            namespace: a
            name: settings
        - name: b
          apiCall:
            urlPath: /api/v1/namespaces/shop/secrets/token
      validate:
        deny: {}
";

    const FOREACH_POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
spec:
  background: false
  rules:
    - name: r
      match:
        resources:
          kinds: [Pod]
      validate:
        foreach:
          - list: a
            context:
              - name: v
                apiCall:
                  urlPath: 'PATH'
            deny: {}
";

    fn permissions(document: &str) -> BTreeSet<Permission> {
        let policy = compile_policy(document);
        used_by(&policy, &policy.rules[0], &Discovery::default())
    }

    /// Returns `VERB NAME` for each permission that is limited to a name.
    fn named_permissions(document: &str) -> Vec<String> {
        let mut named = Vec::new();
        for permission in permissions(document) {
            for name in &permission.names {
                named.push(format!("{} {name}", permission.verb));
            }
        }
        named
    }

    #[test]
    fn a_permission_has_a_name_only_if_every_request_has_that_name() {
        assert_eq!(
            named_permissions(&CLONE_POLICY.replace("NAME", "copy")),
            ["delete copy", "get copy", "get source", "update copy"]
        );
        assert_eq!(
            named_permissions(&CLONE_POLICY.replace("NAME", "{{ request.name }}")),
            ["get source"]
        );
        assert_eq!(
            named_permissions(LOOKUP_POLICY),
            ["get settings", "get token"]
        );
    }

    #[test]
    fn an_api_call_needs_the_permission_that_its_path_could_use() {
        let cases = [
            (
                "/api/v1/namespaces/{{ request.namespace }}/secrets",
                "list secrets",
            ),
            (
                "/apis/apps/v1/namespaces/shop/deployments/web/scale?a=b",
                "get deployments/scale.apps",
            ),
            ("/api/v1/namespaces/shop/%73ecrets/a", "get secrets"),
            ("/api/v1/namespaces/shop/{{ request.name }}", "list *"),
            ("{{ request.name }}", "list *.*"),
        ];
        for (path, expected) in cases {
            let actual: Vec<_> = permissions(&FOREACH_POLICY.replace("PATH", path))
                .iter()
                .map(|permission| format!("{} {}", permission.verb, permission.describe_resource()))
                .collect();
            assert_eq!(actual, [expected]);
        }
    }
}
