//! Background rules (generate and mutate-existing), with the chart's permissions.

mod durability;
mod matrix;
mod rules;
mod trust;

use crate::harness::Installed;
use crate::support::{cluster_policy, indent, wait_until};

/// A ClusterPolicy whose one rule, `r`, gives each trigger a ConfigMap `NAME-made` with `v: right`.
/// The text fields hold further YAML fields for their part of the policy.
struct GeneratePolicy<'a> {
    name: &'a str,
    spec: &'a str,
    rule: &'a str,
    /// The fields of `match.any[0].resources`.
    resources: &'a str,
    generate: &'a str,
    /// The variable that gives `NAME`.
    name_from: &'a str,
    namespace: &'a str,
}

impl Default for GeneratePolicy<'_> {
    fn default() -> Self {
        Self {
            name: "each",
            spec: "",
            rule: "",
            resources: "kinds: [ServiceAccount]",
            generate: "",
            name_from: "request.object.metadata.name",
            namespace: "default",
        }
    }
}

impl GeneratePolicy<'_> {
    fn to_yaml(&self) -> String {
        let start_of_rule = r#"
            rules:
              - name: r
                match:
                  any:
                    - resources:
        "#;
        // The label's value is a number, which lintel has to turn into a string.
        let generate = r#"
            generate:
              apiVersion: v1
              kind: ConfigMap
              namespace: $NAMESPACE
              name: "{{$NAME_FROM}}-made"
              data:
                metadata:
                  labels: {number: 1}
                data: {v: right}
        "#;
        let generate = generate
            .replace("$NAMESPACE", self.namespace)
            .replace("$NAME_FROM", self.name_from);
        [
            cluster_policy(self.name, self.spec),
            indent(start_of_rule, 2),
            indent(self.resources, 14),
            indent(self.rule, 6),
            indent(&generate, 6),
            indent(self.generate, 8),
        ]
        .concat()
    }
}

/// Returns the `NAME` of each ConfigMap `NAME-made` in `default`, in order.
fn generated_names(cluster: &Installed) -> Vec<String> {
    cluster
        .names("configmaps")
        .iter()
        .filter_map(|name| name.strip_suffix("-made"))
        .map(str::to_owned)
        .collect()
}

fn wait_until_idle(cluster: &Installed) {
    cluster.wait_until_none("updaterequests -n lintel");
    wait_until("the queues to drain", || {
        cluster.metric("lintel_queue_depth", &[]) == 0.0
    });
}
