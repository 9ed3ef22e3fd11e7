//! ConfigurationPolicies over stored objects.

mod comparing;
mod pruning;
mod selecting;
mod telling;
mod templates;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Installed, WIDGETS, assert_has, eventually, yaml};

/// lintel with every right, as upstream's controller has.
struct Site(Installed);

impl Site {
    fn new() -> Self {
        Self::with("")
    }

    fn with(helm_arguments: &str) -> Self {
        let cluster = Installed::with(helm_arguments);
        cluster
            .kubectl("create clusterrolebinding all --clusterrole cluster-admin --serviceaccount lintel:lintel")
            .ok();
        Self(cluster)
    }

    /// `settings` are further fields of the spec.
    fn declare(&self, name: &str, settings: &str, templates: &[&str]) {
        self.declare_with(
            &format!("name: {name}"),
            &format!("object-templates: [{}], {settings}", templates.join(", ")),
        );
    }

    fn declare_with(&self, metadata: &str, spec: &str) {
        let kind = "apiVersion: policy.open-cluster-management.io/v1, kind: ConfigurationPolicy";
        let policy = format!(
            "---\n{{{kind}, metadata: {{namespace: lintel, {metadata}}}, spec: {{{spec}}}}}"
        );
        // A merge patch would lose the nulls of a template.
        self.kubectl_with("apply --server-side -f -", &policy).ok();
    }

    fn policy(&self, name: &str) -> Value {
        self.get(&format!("configurationpolicy {name} -n lintel"))
            .unwrap_or_default()
    }

    /// Waits until the latest message about a policy's current spec begins with the first of
    /// `parts` and has the others. Gives the status.
    #[track_caller]
    fn says(&self, name: &str, parts: &[&str]) -> Value {
        let mut latest = String::new();
        eventually(&format!("{name} to say {parts:?}"), || {
            let mut policy = self.policy(name);
            let message = policy["status"]["history"][0]["message"]
                .as_str()
                .unwrap_or_default();
            if latest != message {
                latest = message.into();
                eprintln!("{name}: {latest}");
            }
            let is_current =
                policy["status"]["lastEvaluatedGeneration"] == policy["metadata"]["generation"];
            let is_it =
                latest.starts_with(parts[0]) && parts.iter().all(|part| latest.contains(part));
            (is_current && is_it).then(|| policy["status"].take())
        })
    }

    fn evaluations(&self, name: &str) -> f64 {
        self.metric(
            "config_policy_evaluation_total",
            &[&format!("name=\"{name}\"")],
        )
    }

    fn remove(&self, name: &str) {
        self.kubectl(&format!(
            "delete configurationpolicy {name} -n lintel --timeout 90s"
        ))
        .ok();
    }
}

impl Deref for Site {
    type Target = Installed;

    fn deref(&self) -> &Installed {
        &self.0
    }
}

const ENFORCE: &str = "remediationAction: enforce";
const SETTLED: [&str; 2] = ["Compliant", "found as specified"];

/// An object template. `compliance` may have further fields after it.
fn template(compliance: &str, object: &str) -> String {
    format!("{{complianceType: {compliance}, objectDefinition: {object}}}")
}

/// In `default`. `name` may have further metadata after it.
fn config_map(name: &str, data: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{namespace: default, name: {name}}}, data: {{{data}}}}}"
    )
}

fn musthave(object: &str) -> String {
    template("musthave", object)
}

fn history(status: &Value) -> Vec<&str> {
    status["history"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["message"].as_str().unwrap())
        .collect()
}

fn related(status: &Value) -> Vec<String> {
    let place = |entry: &Value| {
        ["namespace", "name"]
            .map(|it| entry["object"]["metadata"][it].as_str().unwrap_or_default())
            .join("/")
    };
    status["relatedObjects"]
        .as_array()
        .into_iter()
        .flatten()
        .map(place)
        .collect()
}

#[test]
fn a_missing_right_kind_or_api_group_is_told_and_stalls_no_other_policy() {
    let site = Site(Installed::with(""));
    site.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com}, spec: {group: down.example.com,
          version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}",
    )
    .ok();
    let widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: default}, size: 10}";
    site.declare(
        "widget",
        ENFORCE,
        &[&musthave(widget), &musthave("{kind: Pod}")],
    );
    site.declare(
        "down",
        "",
        &[&musthave("{apiVersion: down.example.com/v1, kind: Thing}")],
    );
    site.declare(
        "secret",
        "",
        &[&template(
            "mustnothave",
            "{apiVersion: v1, kind: Secret, metadata: {namespace: default}}",
        )],
    );
    site.declare("fine", ENFORCE, &[&musthave(&config_map("fine", "a: b"))]);
    site.says("fine", &SETTLED);
    site.says("secret", &["NonCompliant", "secrets is forbidden"]);
    site.says(
        "down",
        &[
            "NonCompliant",
            "couldn't find mapping resource with kind Thing",
        ],
    );
    site.says(
        "widget",
        &[
            "NonCompliant",
            "please check if you have CRD deployed",
            "fields are required on the object template at index 1",
        ],
    );
    assert!(
        site.metric(
            "policy_user_errors_total",
            &[r#"template="widget""#, "no-object-CRD"]
        ) > 0.0
    );

    site.declare("widget", ENFORCE, &[&musthave(widget)]);
    site.add_widgets();
    site.grant("secrets");
    assert_eq!(
        site.says("widget", &SETTLED)["compliancyDetails"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    site.says("secret", &["Compliant", "missing as expected"]);
    site.kubectl_with("delete -f -", &format!("---\n{WIDGETS}"))
        .ok();
    site.says(
        "widget",
        &["NonCompliant", "please check if you have CRD deployed"],
    );

    let mut policy = yaml(
        "{apiVersion: policy.open-cluster-management.io/v1, kind: ConfigurationPolicy, metadata: {name: p}, spec: {}}",
    );
    assert_has(
        &site.apply(&policy.to_string()).stderr,
        &["lintel runs only the ConfigurationPolicies in lintel"],
    );
    policy["spec"] = json!({"remediationAction": "enforse"});
    assert_has(
        &site.apply(&policy.to_string()).refused(),
        &["spec.remediationAction", "did you mean `Enforce`?"],
    );
}

#[test]
fn with_a_target_the_objects_are_there_and_the_status_is_here() {
    let target = ControlPlane::start();
    let site = Site(Installed::with(&format!(
        "--set extraArgs={{--target-kubeconfig={}}}",
        target.kubeconfig()
    )));
    site.declare(
        "far",
        ENFORCE,
        &[&musthave(
            "{apiVersion: v1, kind: Namespace, metadata: {name: far}}",
        )],
    );
    site.says(
        "far",
        &["Compliant; notification - namespaces [far] found as specified"],
    );
    assert!(target.get("namespace far").is_some() && site.get("namespace far").is_none());
    site.awaits_event(&["PolicyUpdate", "configurationpolicy/far"]);
    assert!(
        !site
            .get("validatingwebhookconfigurations")
            .unwrap()
            .to_string()
            .contains("\"namespaces\"")
    );
}
