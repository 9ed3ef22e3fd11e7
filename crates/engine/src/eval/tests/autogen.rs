//! Which controllers a policy for Pods reaches, and what it does to them.

use lintel_object::Fields;

use super::*;

fn controller(api_version: &str, kind: &str) -> Value {
    let template = "{template: {spec: {hostname: web}}}";
    let spec = if kind == "CronJob" {
        format!("{{jobTemplate: {{spec: {template}}}}}")
    } else {
        template.into()
    };
    pod(&format!(
        "{{apiVersion: {api_version}, kind: {kind}, spec: {spec}}}"
    ))
}

fn cel_policy(kind: &str, fields: &str) -> PolicySet {
    let rules = "[{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]";
    let spec = overlaid(
        json!({"matchConstraints": {"resourceRules": yaml(rules)}}),
        fields,
    );
    set_of(&[
        json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "p"}, "spec": spec}),
    ])
}

#[test]
fn a_custom_kind_with_a_controllers_name_is_reached_only_on_request() {
    let policy = cluster_policy(&format!("{{name: r, {PODS}, validate: {{deny: {{}}}}}}"));
    let status = |policy: &Value, api_version, kind| {
        statuses(
            &set_of(std::slice::from_ref(policy)),
            &create(controller(api_version, kind)),
        )
    };
    assert_eq!(status(&policy, "batch/v1", "Job"), "fail");
    assert_eq!(status(&policy, "v1", "ReplicationController"), "fail");
    assert_eq!(status(&policy, "example.com/v1", "Job"), "");
    assert_eq!(status(&policy, "example.com/v1", "CronJob"), "");
    let annotation = "{metadata: {annotations: {pod-policies.kyverno.io/autogen-controllers: example.com/v1/Job}}}";
    assert_eq!(
        status(&overlaid(policy, annotation), "example.com/v1", "Job"),
        "fail"
    );
}

#[test]
fn only_an_exclusion_that_covers_pods_spares_a_cron_job() {
    let cases = [
        ("{resources: {namespaces: []}}", "fail"),
        ("{resources: {}, subjects: []}", "fail"),
        (
            "{resources: {kinds: [Pod], namespaces: [other]}}, {resources: {kinds: [Deployment]}}",
            "fail",
        ),
        ("{resources: {namespaces: [shop]}}", ""),
    ];
    for (exclusions, wanted) in cases {
        let set = pod_rule(&format!(
            "exclude: {{any: [{exclusions}]}}, validate: {{deny: {{}}}}"
        ));
        assert_eq!(
            statuses(&set, &create(controller("batch/v1", "CronJob"))),
            wanted,
            "{exclusions}"
        );
    }
}

#[test]
fn a_namespace_selector_carries_over_to_controllers() {
    let set = cel_policy(
        "ValidatingPolicy",
        "{matchConstraints: {namespaceSelector: {matchLabels: {stage: live}}}, validations: [{expression: 'false'}]}",
    );
    let request = create(controller("apps/v1", "Deployment"));
    for (stage, findings) in [("live", 1), ("trial", 0)] {
        let (outcome, _) = settle(&set, Phase::Validate, &request, |_| {
            Ok(json!({"stage": stage}).into())
        });
        assert_eq!(outcome.findings.len(), findings, "{stage}");
    }
}

#[test]
fn a_json_patch_may_find_the_template_itself() {
    let path = "{'Pod': '', 'Job': '/spec/template', 'CronJob': '/spec/jobTemplate/spec/template'}[object.kind]";
    let spec = "object.kind == 'Job' ? object.spec.template.spec : \
                has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template.spec : object.spec";
    let patch = format!(
        "[JSONPatch{{op: 'add', path: {path} + '/spec/subdomain', value: ({spec}).hostname}}]"
    );
    let set = cel_policy(
        "MutatingPolicy",
        &format!("{{mutations: [{{jsonPatch: {{expression: {patch:?}}}, patchType: JSONPatch}}]}}"),
    );
    let cases: [(Value, &[&str]); 3] = [
        (pod("{spec: {hostname: web}}"), &["spec"]),
        (controller("batch/v1", "Job"), &["spec", "template", "spec"]),
        (
            controller("batch/v1", "CronJob"),
            &["spec", "jobTemplate", "spec", "template", "spec"],
        ),
    ];
    for (object, pod_spec) in cases {
        let mut wanted = object.clone();
        wanted
            .map_mut(pod_spec)
            .insert("subdomain".into(), "web".into());
        assert_eq!(
            run(&set, Phase::Mutate, &create(object)).patched,
            Some(wanted)
        );
    }
}
