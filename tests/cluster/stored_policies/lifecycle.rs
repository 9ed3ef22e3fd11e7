//! How a policy is validated, registered on a webhook, and removed.

use serde_json::{Value, json};

use crate::harness::fixtures::{later_policy, team_policy};
use crate::harness::{Installed, RESOURCE_WEBHOOKS, shared_namespace};
use crate::support::{
    assert_contains, assert_contains_all, cluster_policy, documents, one_rule_policy, wait_until,
    yaml,
};

fn misspelled_policy() -> String {
    team_policy::POLICY.replace("pattern:", "patern:")
}

#[test]
fn a_misspelled_field_is_refused() {
    let namespace = shared_namespace("misspelled-field");
    assert_contains_all(
        &namespace.try_apply(&misspelled_policy()).failure(),
        &["spec.rules[0].validate", "patern", "pattern"],
    );
}

#[test]
fn a_kind_that_is_not_served_is_a_warning_or_an_error() {
    const SPEC: &str = r#"
        background: $BACKGROUND
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [$KIND]
            validate:
              deny: {}
    "#;
    let namespace = shared_namespace("unserved-kinds");
    let dry_run = |kind: &str, background: &str| {
        let spec = SPEC
            .replace("$KIND", kind)
            .replace("$BACKGROUND", background);
        namespace.dry_run(&cluster_policy("p", &spec))
    };

    // Its CRD may be installed later.
    let output = namespace.dry_run(&team_policy::POLICY.replace("ConfigMap", "Gizmo"));
    assert_contains_all(
        &output.stderr,
        &["Warning: spec.rules[0].match", "does not serve Gizmo"],
    );
    output.success();
    assert_contains_all(
        &dry_run("example.com/v1/Scale", "true").stderr,
        &["Warning", "does not serve"],
    );

    // No CRD will ever provide the kind of a subresource.
    assert_contains(
        &dry_run("Scale", "true").failure(),
        "a background scan cannot cover Scale",
    );
    assert_contains_all(
        &dry_run("PodExecOptions", "false").stderr,
        &["Warning", "write Pod/exec"],
    );
}

#[test]
fn the_namespace_of_a_generate_rule_must_suit_its_kinds() {
    let namespace = shared_namespace("generate-scopes");
    for (generate, message) in [
        (
            "{apiVersion: v1, kind: Namespace, name: a, namespace: b, data: {}}",
            "must not be set for a cluster-wide resource",
        ),
        (
            "{apiVersion: v1, kind: Secret, name: a, data: {}}",
            "must be set for a namespaced resource",
        ),
        (
            "{cloneList: {namespace: b, kinds: [v1/Namespace]}}",
            "forbidden for cluster-wide target resources",
        ),
        (
            "{namespace: a, cloneList: {namespace: b, kinds: [v1/Secret, v1/Namespace]}}",
            "mixed scope",
        ),
    ] {
        let policy = one_rule_policy("p", "LimitRange", &format!("generate: {generate}"));
        assert_contains(&namespace.dry_run(&policy).failure(), message);
    }
}

#[test]
fn kubectl_explain_describes_nested_fields() {
    let namespace = shared_namespace("explain");
    for field in [
        "clusterpolicy.spec.rules.validate.foreach.list",
        "generatingpolicy.spec.generate.template.interpolate",
        "configurationpolicy.spec.object-templates.complianceType",
    ] {
        let explanation = namespace.kubectl(&format!("explain {field}"));
        let (_, description) = explanation.split_once("DESCRIPTION:").unwrap();
        assert!(description.split_whitespace().count() > 3, "{explanation}");
    }
}

#[test]
fn a_policy_is_enforced_from_ready_until_deleted() {
    let cluster = Installed::new();
    cluster.apply_and_wait_ready(team_policy::POLICY);
    team_policy::assert_enforced(&cluster);
    cluster.wait_for_event(&["clusterpolicy/teams", "(blocked)"]);
    // The default settings exempt kube-system.
    cluster.kubectl(&format!("{} -n kube-system", team_policy::BAD_REQUEST));

    let stored = cluster.get("clusterpolicy teams");
    assert_eq!(
        stored["spec"]["rules"],
        yaml(team_policy::POLICY)["spec"]["rules"]
    );
    assert_eq!(stored["metadata"]["generation"], 1);

    webhook_edits_are_undone_except_an_injected_selector(&cluster);

    cluster.kubectl("delete clusterpolicy teams");
    cluster.wait_for_field(RESOURCE_WEBHOOKS, "/webhooks", Value::Null);
    cluster.kubectl(team_policy::BAD_REQUEST);
}

/// Some managed clusters add such a selector to every webhook.
fn webhook_edits_are_undone_except_an_injected_selector(cluster: &Installed) {
    const RESOURCES: &str = "/webhooks/0/rules/0/resources";
    const SELECTORS: &str = "/webhooks/0/namespaceSelector/matchExpressions";
    let injected = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let patch = json!([
        {"op": "replace", "path": RESOURCES, "value": ["secrets"]},
        {"op": "add", "path": format!("{SELECTORS}/-"), "value": injected},
    ]);
    cluster.kubectl(&format!("patch {RESOURCE_WEBHOOKS} --type json -p {patch}"));

    cluster.wait_for_field(RESOURCE_WEBHOOKS, RESOURCES, json!(["configmaps"]));
    cluster.wait_for_field(RESOURCE_WEBHOOKS, &format!("{SELECTORS}/2"), injected);
}

#[test]
fn an_invalid_policy_that_was_stored_unchecked_fails_closed_and_affects_no_other() {
    // The API server would refuse the whole webhook configuration for this match condition.
    let unregistrable = r#"
        webhookConfiguration:
          matchConditions:
            - name: c
              expression: nonsense(
        rules:
          - name: r
            match:
              any:
                - resources:
                    kinds: [Secret]
            validate:
              deny: {}
    "#;
    let valid_rule = r#"
        validate:
          pattern:
            kind: Service
    "#;
    let policies = documents(&[
        misspelled_policy(),
        cluster_policy("unregistrable", unregistrable),
        one_rule_policy("other", "Service", valid_rule),
    ]);
    let cluster = Installed::new();
    cluster.crash();
    cluster.kubectl("delete validatingwebhookconfiguration lintel-policy-validating-webhook-cfg");
    wait_until("the policies to be stored", || {
        cluster.try_apply(&policies).is_success()
    });
    cluster.restart();

    cluster.wait_for_field(
        "clusterpolicy teams",
        "/status/conditions/0/status",
        "False",
    );
    cluster.wait_for_field("clusterpolicy other", "/status/conditions/0/status", "True");
    assert_contains(&cluster.kubectl_error(team_policy::GOOD_REQUEST), "patern");

    let status = cluster.get("clusterpolicy unregistrable")["status"].take();
    assert_contains_all(
        &status["conditions"][0].to_string(),
        &[
            "False",
            "refuses its webhook",
            "matchConditions[0].expression",
        ],
    );
    cluster.wait_for_metric("lintel_unenforced_policies", &["no_webhook"], 1.0);
}

#[test]
fn a_later_kyvernos_kinds_are_refused_and_its_defaults_break_nothing() {
    let cluster = Installed::new();
    cluster.apply_and_wait_ready(team_policy::POLICY);
    cluster.while_down(|| {
        cluster.install_crds(&later_policy::crd());
        cluster.apply(&later_policy::named("stored"));
        add_a_defaulted_rule_field(&cluster);
    });

    wait_until("the stored policy to be counted", || {
        cluster.metric(
            "lintel_unenforced_policies",
            &["LaterPolicy", "unsupported_kind"],
        ) == 1.0
    });
    assert_contains_all(
        &cluster.log(),
        &["a stored policy is not in force", "LaterPolicy"],
    );
    wait_until("the webhook for policies to be registered again", || {
        !cluster.dry_run(&later_policy::named("new")).is_success()
    });
    let refusal = cluster.try_apply(&later_policy::named("new")).failure();
    assert_contains(&refusal, "does not support LaterPolicy");

    // The new field's default is accepted, and any other value is refused.
    team_policy::assert_enforced(&cluster);
    cluster.apply(&team_policy::POLICY.replace("name: teams", "name: more"));
    let mut with_other_value = yaml(team_policy::POLICY);
    with_other_value["spec"]["rules"][0]["retries"] = json!(4);
    assert_contains(
        &cluster.try_apply(&with_other_value.to_string()).failure(),
        "retries",
    );
}

fn add_a_defaulted_rule_field(cluster: &Installed) {
    let patch = json!([{
        "op": "add",
        "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec\
                 /properties/rules/items/properties/retries",
        "value": {"type": "integer", "default": 3},
    }]);
    cluster.kubectl(&format!(
        "patch crd clusterpolicies.kyverno.io --type json -p {patch}"
    ));
    cluster.wait_for_field("clusterpolicy teams", "/spec/rules/0/retries", 3);
}
