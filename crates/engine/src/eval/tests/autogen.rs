//! How a policy for Pods applies to Pod controllers.

use super::*;

/// A controller whose Pod template has the hostname `web`.
fn controller(api_version: &str, kind: &str) -> Value {
    let mut spec = yaml(
        "
        template:
          spec:
            hostname: web
        ",
    );
    if kind == "CronJob" {
        spec = json!({"jobTemplate": {"spec": spec}});
    }
    pod_with(&json!({"apiVersion": api_version, "kind": kind, "spec": spec}))
}

#[test]
fn a_custom_kind_with_the_name_of_a_controller_is_matched_only_by_annotation() {
    let default = compile(&[deny_all_policy()]);
    let annotated = compile(&[overlaid(
        deny_all_policy(),
        "
        metadata:
          annotations:
            pod-policies.kyverno.io/autogen-controllers: example.com/v1/Job
        ",
    )]);
    let status = |set, api_version, kind| validate(set, &create(controller(api_version, kind)));

    assert_eq!(status(&default, "batch/v1", "Job"), "fail");
    assert_eq!(status(&default, "v1", "ReplicationController"), "fail");
    assert_eq!(status(&default, "example.com/v1", "Job"), "");
    assert_eq!(status(&default, "example.com/v1", "CronJob"), "");
    assert_eq!(status(&annotated, "example.com/v1", "Job"), "fail");
}

#[test]
fn a_cron_job_is_excluded_only_by_a_filter_that_covers_its_pods() {
    let cases = "
        - status: fail
          exclude:
            any:
              - resources:
                  namespaces: []

        - status: fail
          exclude:
            any:
              - resources: {}
                subjects: []

        - status: fail
          exclude:
            any:
              - resources:
                  kinds: [Pod]
                  namespaces: [other]
              - resources:
                  kinds: [Deployment]

        - status: ''
          exclude:
            any:
              - resources:
                  namespaces: [shop]
        ";
    let request = create(controller("batch/v1", "CronJob"));
    for case in yaml_list(cases) {
        let set = compile_rule(&json!({"exclude": case["exclude"], "validate": {"deny": {}}}));
        assert_eq!(validate(&set, &request), case["status"], "{case}");
    }
}

#[test]
fn a_generated_rule_reads_the_pod_template() {
    let set = compile_rule(
        "
        preconditions:
          - key: '{{ request.object.metadata.labels.app }}'
            operator: Equals
            value: web
        validate:
          pattern:
            spec:
              hostname: fixed
        ",
    );
    let cron_job = yaml(
        "
        apiVersion: batch/v1
        kind: CronJob
        spec:
          jobTemplate:
            spec:
              template:
                metadata:
                  labels:
                    app: web
                spec: {}
        ",
    );
    let expected = "fail: validation error: rule autogen-cronjob-r failed at path \
                    /spec/jobTemplate/spec/template/spec/hostname/";
    assert_eq!(
        results(&run(&set, Phase::Validate, &create(cron_job))),
        [expected]
    );
}

#[test]
fn a_namespace_selector_also_applies_to_controllers() {
    let set = compile(&[cel_policy(
        "ValidatingPolicy",
        "
        matchConstraints:
          resourceRules:
            - apiGroups: ['']
              apiVersions: [v1]
              operations: [CREATE]
              resources: [pods]
          namespaceSelector:
            matchLabels:
              stage: live
        validations:
          - expression: 'false'
        ",
    )]);
    let request = create(controller("apps/v1", "Deployment"));
    for (stage, finding_count) in [("live", 1), ("trial", 0)] {
        let evaluation = run_with(
            &set,
            Phase::Validate,
            &request,
            always(json!({"stage": stage})),
        );
        assert_eq!(evaluation.findings.len(), finding_count, "{stage}");
    }
}

#[test]
fn a_json_patch_may_address_the_template_of_a_controller_itself() {
    let set = compile(&[cel_policy(
        "MutatingPolicy",
        "
        matchConstraints:
          resourceRules:
            - apiGroups: ['']
              apiVersions: [v1]
              operations: [CREATE]
              resources: [pods]
        mutations:
          - patchType: JSONPatch
            jsonPatch:
              expression: |-
                [JSONPatch{
                  op: 'add',
                  path: {
                    'Pod': '',
                    'Job': '/spec/template',
                    'CronJob': '/spec/jobTemplate/spec/template'
                  }[object.kind] + '/spec/subdomain',
                  value: (
                    object.kind == 'Job' ? object.spec.template.spec :
                    has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template.spec :
                    object.spec
                  ).hostname
                }]
        ",
    )]);
    let cases = [
        (pod_with("spec: {hostname: web}"), "/spec"),
        (controller("batch/v1", "Job"), "/spec/template/spec"),
        (
            controller("batch/v1", "CronJob"),
            "/spec/jobTemplate/spec/template/spec",
        ),
    ];
    for (object, pod_spec) in cases {
        let mut expected = object.clone();
        expected.pointer_mut(pod_spec).unwrap()["subdomain"] = "web".into();
        assert_eq!(
            run(&set, Phase::Mutate, &create(object)).patched,
            Some(expected)
        );
    }
}
