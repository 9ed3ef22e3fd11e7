//! Open Cluster Management's ConfigurationPolicies, applied to stored objects.

mod comparison;
mod errors;
mod pruning;
mod selection;
mod status;
mod templates;

use serde_json::Value;

use crate::harness::{Client, Installed};
use crate::support::{elements, indent, manifest, wait_for};

const INFORM: &str = "";
const ENFORCE: &str = "remediationAction: enforce";

/// Returns a cluster in which lintel has every permission, as upstream's controller has.
fn cluster_with_admin_lintel() -> Installed {
    let cluster = Installed::new();
    cluster.bind_cluster_role("cluster-admin");
    cluster
}

/// The ConfigurationPolicies of one namespace.
struct Policies(Client);

impl Policies {
    /// With the chart's defaults, lintel runs only the policies in its own namespace.
    fn in_lintel_namespace(cluster: &Client) -> Self {
        Self(cluster.in_namespace("lintel"))
    }

    /// For a namespace of the shared cluster.
    fn in_namespace(namespace: &Client) -> Self {
        Self(namespace.clone())
    }

    /// Creates or updates a policy. `fields` holds the fields of its spec other than the templates.
    #[track_caller]
    fn apply(&self, name: &str, fields: &str, templates: &[&str]) {
        let mut spec = indent(fields, 0) + "object-templates:\n";
        for template in templates {
            spec += &indent(template, 2);
        }
        self.apply_spec(name, &spec);
    }

    #[track_caller]
    fn apply_spec(&self, name: &str, spec: &str) {
        let api_version = "policy.open-cluster-management.io/v1";
        self.apply_manifest(&manifest(api_version, "ConfigurationPolicy", name, spec));
    }

    #[track_caller]
    fn apply_manifest(&self, policy: &str) {
        // A client-side apply sends a merge patch, which would drop the nulls in a template.
        self.0
            .try_kubectl_with_stdin("apply --server-side -f -", policy)
            .success();
    }

    #[track_caller]
    fn get(&self, name: &str) -> Value {
        self.0.get(&format!("configurationpolicy {name}"))
    }

    /// Deletes a policy, and waits for its finalizer to be removed.
    #[track_caller]
    fn delete(&self, name: &str) {
        self.0
            .kubectl(&format!("delete configurationpolicy {name} --timeout 90s"));
    }

    /// Waits until the latest message about the policy's current spec starts with `prefix` and
    /// contains all of `parts`. Returns the status.
    #[track_caller]
    fn wait_for_message(&self, name: &str, prefix: &str, parts: &[&str]) -> Value {
        let mut last_logged = String::new();
        wait_for(
            &format!("{name} to report {prefix:?} with {parts:?}"),
            || {
                let policy = self.get(name);
                let status = &policy["status"];
                let message = status["history"][0]["message"].as_str()?;
                if message != last_logged {
                    eprintln!("{name}: {message}");
                    last_logged = message.to_owned();
                }
                let is_current =
                    status["lastEvaluatedGeneration"] == policy["metadata"]["generation"];
                let matches =
                    message.starts_with(prefix) && parts.iter().all(|part| message.contains(part));
                (is_current && matches).then(|| status.clone())
            },
        )
    }

    #[track_caller]
    fn wait_for_compliant(&self, name: &str, parts: &[&str]) -> Value {
        self.wait_for_message(name, "Compliant", parts)
    }

    #[track_caller]
    fn wait_for_violation(&self, name: &str, parts: &[&str]) -> Value {
        self.wait_for_message(name, "NonCompliant", parts)
    }

    /// Waits until the policy finds its objects as specified, with nothing left to write.
    #[track_caller]
    fn wait_until_settled(&self, name: &str) -> Value {
        self.wait_for_compliant(name, &["found as specified"])
    }
}

/// Returns an item of `object-templates`. `options` holds its fields other than the object.
fn template(options: &str, object: &str) -> String {
    format!(
        "- objectDefinition:\n{}{}",
        indent(object, 4),
        indent(options, 2)
    )
}

fn musthave(object: &str) -> String {
    template("complianceType: musthave", object)
}

fn mustnothave(object: &str) -> String {
    template("complianceType: mustnothave", object)
}

fn mustonlyhave(object: &str) -> String {
    template("complianceType: mustonlyhave", object)
}

/// Returns a ConfigMap. `data` is a whole YAML node, such as `{a: b}`.
fn config_map(namespace: &str, name: &str, data: &str) -> String {
    let config_map = format!(
        "
        apiVersion: v1
        kind: ConfigMap
        metadata:
          namespace: {namespace}
          name: {name}
        data:"
    );
    indent(&config_map, 0) + &indent(data, 2)
}

fn evaluation_count(cluster: &Installed, policy: &str) -> f64 {
    cluster.metric(
        "config_policy_evaluation_total",
        &[&format!(r#"name="{policy}""#)],
    )
}

/// Returns the messages in a status, newest first.
fn history(status: &Value) -> Vec<&str> {
    elements(&status["history"])
        .iter()
        .map(|entry| entry["message"].as_str().unwrap())
        .collect()
}

/// Returns the related objects in a status, each as `namespace/name`.
fn related_objects(status: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for related in elements(&status["relatedObjects"]) {
        let metadata = &related["object"]["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or_default();
        let name = metadata["name"].as_str().unwrap_or_default();
        names.push(format!("{namespace}/{name}"));
    }
    names
}
