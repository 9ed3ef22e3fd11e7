//! Policies that cannot be applied say why, and recover when the cause goes away.

use super::{ENFORCE, INFORM, Policies, config_map, musthave, mustnothave};
use crate::harness::fixtures::WIDGET_CRD;
use crate::harness::{Installed, shared_namespace};
use crate::support::{assert_contains, assert_contains_all, elements, manifest};

#[test]
fn an_object_that_the_api_server_rejects_is_a_violation() {
    let unknown_field = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: t, namespace: rejected-objects}
        date: {a: b}
    "#;
    let wrong_type = r#"
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: t, namespace: rejected-objects}
        immutable: 7
    "#;
    let namespace = shared_namespace("rejected-objects");
    let policies = Policies::in_namespace(&namespace);

    policies.apply("typo", ENFORCE, &[&musthave(unknown_field)]);
    policies.wait_for_violation("typo", &["cannot be created", r#"unknown field "date""#]);
    namespace.kubectl("create configmap t");
    policies.wait_for_violation("typo", &["Error validating the object t"]);

    policies.apply("shape", INFORM, &[&musthave(wrong_type)]);
    policies.wait_for_violation("shape", &[]);
}

#[test]
fn an_object_is_created_once_its_namespace_exists() {
    let policies = Policies::in_namespace(&shared_namespace("missing-namespace"));
    policies.apply(
        "early",
        ENFORCE,
        &[&musthave(&config_map("created-later", "e", "{}"))],
    );
    policies.wait_for_violation("early", &[r#"namespaces "created-later" not found"#]);

    shared_namespace("created-later");
    policies.wait_until_settled("early");
}

#[test]
fn a_missing_permission_kind_or_api_group_is_reported_and_blocks_no_other_policy() {
    let unavailable_api = r#"
        apiVersion: apiregistration.k8s.io/v1
        kind: APIService
        metadata:
          name: v1.down.example.com
        spec:
          group: down.example.com
          version: v1
          groupPriorityMinimum: 1
          versionPriority: 1
          insecureSkipTLSVerify: true
          service: {namespace: default, name: absent}
    "#;
    let widget = r#"
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: w, namespace: default}
        size: 10
    "#;
    let any_secret = r#"
        apiVersion: v1
        kind: Secret
        metadata:
          namespace: default
    "#;
    let cluster = Installed::new();
    let policies = Policies::in_lintel_namespace(&cluster);
    cluster.apply(unavailable_api);
    policies.apply(
        "widget",
        ENFORCE,
        &[&musthave(widget), &musthave("kind: Pod")],
    );
    policies.apply(
        "down",
        INFORM,
        &[&musthave("{apiVersion: down.example.com/v1, kind: Thing}")],
    );
    policies.apply("secret", INFORM, &[&mustnothave(any_secret)]);
    policies.apply(
        "fine",
        ENFORCE,
        &[&musthave(&config_map("default", "fine", "{a: b}"))],
    );

    policies.wait_until_settled("fine");
    policies.wait_for_violation("secret", &["secrets is forbidden"]);
    policies.wait_for_violation("down", &["couldn't find mapping resource with kind Thing"]);
    policies.wait_for_violation(
        "widget",
        &[
            "please check if you have CRD deployed",
            "fields are required on the object template at index 1",
        ],
    );
    let labels = [r#"template="widget""#, "no-object-CRD"];
    assert!(cluster.metric("policy_user_errors_total", &labels) > 0.0);

    policies.apply("widget", ENFORCE, &[&musthave(widget)]);
    cluster.add_widgets();
    cluster.grant("secrets");
    let status = policies.wait_until_settled("widget");
    assert_eq!(elements(&status["compliancyDetails"]).len(), 1);
    policies.wait_for_compliant("secret", &["missing as expected"]);

    cluster
        .try_kubectl_with_stdin("delete -f -", WIDGET_CRD)
        .success();
    policies.wait_for_violation("widget", &["please check if you have CRD deployed"]);

    policies_are_validated_when_they_are_stored(&cluster);
}

fn policies_are_validated_when_they_are_stored(cluster: &Installed) {
    let apply_in_default = |spec| {
        let api_version = "policy.open-cluster-management.io/v1";
        cluster.try_apply(&manifest(api_version, "ConfigurationPolicy", "p", spec))
    };
    assert_contains(
        &apply_in_default("{}").stderr,
        "lintel runs only the ConfigurationPolicies in lintel",
    );
    assert_contains_all(
        &apply_in_default("remediationAction: enforse").failure(),
        &["spec.remediationAction", "did you mean `Enforce`?"],
    );
}
