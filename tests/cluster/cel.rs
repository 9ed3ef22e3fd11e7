//! The policy kinds that are written in CEL, stored in a cluster.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::harness::Installed;
use crate::harness::fixtures::{object, widget};
use crate::support::{
    assert_contains, assert_contains_all, assert_lacks, documents, gadgets, indent, manifest,
    wait_until,
};

/// Returns a policy that matches creating and updating resources of the core group. `fields` holds
/// the rest of its spec.
fn core_policy(kind: &str, name: &str, resources: &[&str], fields: &str) -> String {
    let constraints = r#"
        matchConstraints:
          resourceRules:
            - apiGroups: [""]
              apiVersions: [v1]
              operations: [CREATE, UPDATE]
              resources: $RESOURCES
    "#;
    let constraints = constraints.replace("$RESOURCES", &json!(resources).to_string());
    manifest("policies.kyverno.io/v1", kind, name, &constraints) + &indent(fields, 2)
}

fn validation(expression: &str) -> String {
    let fields = r#"
        validations:
          - expression: "$EXPRESSION"
            message: refused
    "#;
    fields.replace("$EXPRESSION", expression)
}

fn validating_policy(name: &str, resource: &str, expression: &str) -> String {
    core_policy(
        "ValidatingPolicy",
        name,
        &[resource],
        &validation(expression),
    )
}

#[test]
fn validating_and_mutating_policies_admit_report_and_honour_exceptions() {
    let cluster = Installed::with_values(
        "--set features.policyExceptions.enabled=true,features.policyExceptions.namespace=default",
    );
    expressions_are_checked_when_a_policy_is_stored(&cluster);
    a_custom_list_is_merged_by_the_keys_of_its_crd(&cluster);
    a_match_condition_may_use_kyvernos_functions(&cluster);
    policies_of_one_name_and_three_kinds_admit(&cluster);
    results_are_reported_and_follow_an_exception(&cluster);
}

fn expressions_are_checked_when_a_policy_is_stored(cluster: &Installed) {
    let unknown_function = validating_policy("p", "pods", "nope(object)");
    assert_contains_all(
        &cluster.try_apply(&unknown_function).failure(),
        &["spec.validations[0].expression", "nope"],
    );

    let misspelled_field = validating_policy("p", "secrets", "object.type != object.tpye");
    let warnings = cluster.dry_run(&misspelled_field).stderr;
    assert_contains(&warnings, "undefined field 'tpye'");
    assert_lacks(&warnings, "'type'");

    for (expression, message) in [
        (
            "resource.list('v1', 'secrets', 'default') != null",
            "no matching overload for `resource.list` in a namespaced policy",
        ),
        (
            "http.get('https://a.example') != null",
            "http.* is not allowed in namespaced policies",
        ),
    ] {
        let kind = "NamespacedValidatingPolicy";
        let policy = core_policy(kind, "p", &["pods"], &validation(expression));
        assert_contains(&cluster.try_apply(&policy).failure(), message);
    }
}

fn a_custom_list_is_merged_by_the_keys_of_its_crd(cluster: &Installed) {
    cluster.apply(gadgets::CRD);
    cluster.add_widgets();
    cluster.grant("gadgets.example.com");
    cluster.apply_and_wait_ready(gadgets::ADD_WEST_PEER_POLICY);

    let mutated = cluster
        .try_kubectl_with_stdin(
            "create --dry-run=server -o yaml -f -",
            gadgets::WITH_EAST_PEER,
        )
        .success();
    assert_contains_all(&mutated, &["zone: east", "zone: west"]);
}

/// The API server does not know `sha256`, so lintel cannot put this condition on the webhook.
fn a_match_condition_may_use_kyvernos_functions(cluster: &Installed) {
    let policy = r#"
        apiVersion: policies.kyverno.io/v1
        kind: ValidatingPolicy
        metadata:
          name: widgets
        spec:
          matchConstraints:
            resourceRules:
              - apiGroups: [example.com]
                apiVersions: [v1]
                operations: [CREATE, UPDATE]
                resources: [widgets]
          matchConditions:
            - name: c
              expression: sha256(object.metadata.name) != ''
          validations:
            - expression: has(object.size)
              message: refused
    "#;
    cluster.apply_and_wait_ready(policy);
    let denial = cluster.try_apply(&widget("w")).failure();
    assert_contains(&denial, "Policy widgets failed");
}

const CREATE_UNPINNED: &str = "create deployment web --image app:latest --dry-run=server";

fn policies_of_one_name_and_three_kinds_admit(cluster: &Installed) {
    cluster.kubectl("create namespace shop");
    cluster.kubectl("create deployment old --image app:latest --replicas 0");
    let is_pinned = "object.spec.containers.all(c, !c.image.endsWith(':latest'))";
    let add_label = r#"
        mutations:
          - patchType: ApplyConfiguration
            applyConfiguration:
              expression: "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}"
    "#;
    cluster.apply_and_wait_ready(&documents(&[
        validating_policy("pinned", "pods", is_pinned),
        core_policy("MutatingPolicy", "pinned", &["serviceaccounts"], add_label),
    ]));
    cluster
        .in_namespace("shop")
        .apply_and_wait_ready(&core_policy(
            "NamespacedValidatingPolicy",
            "pinned",
            &["serviceaccounts"],
            &validation("object.metadata.name != 'root'"),
        ));

    let denial = cluster.kubectl_error(CREATE_UNPINNED);
    assert_contains(&denial, "Policy pinned failed: refused");
    cluster.kubectl_error("create serviceaccount root -n shop");
    let label = cluster.kubectl("create serviceaccount root -o jsonpath={.metadata.labels.seen}");
    assert_eq!(label, "yes");

    let status = cluster.get("validatingpolicy pinned")["status"].take();
    assert!(
        status["autogen"]["configs"]["cronjobs"].is_object(),
        "{status}"
    );
    let labels = [r#"policy_name="pinned""#, r#"result="fail""#];
    assert!(cluster.metric("kyverno_validating_policy_results_total", &labels) > 0.0);
}

fn results_are_reported_and_follow_an_exception(cluster: &Installed) {
    let wait_for_result = |object: &str, source: &str, result: &str| {
        wait_until(&format!("{source} to report {result} for {object}"), || {
            let reports = cluster.list("policyreports");
            let report = reports
                .iter()
                .find(|report| report["scope"]["name"] == object);
            report.is_some_and(|report| {
                let first = &report["results"][0];
                first["source"] == source
                    && first["policy"] == "pinned"
                    && first["result"] == result
            })
        });
    };
    wait_for_result("old", "KyvernoValidatingPolicy", "fail");
    wait_for_result("root", "KyvernoMutatingPolicy", "pass");
    wait_for_result("default", "KyvernoMutatingPolicy", "fail");

    let exception = r#"
        apiVersion: policies.kyverno.io/v1
        kind: PolicyException
        metadata:
          name: e
        spec:
          policyRefs:
            - kind: ValidatingPolicy
              name: pinned
    "#;
    cluster.apply(exception);
    wait_for_result("old", "KyvernoValidatingPolicy", "skip");
    cluster.kubectl(CREATE_UNPINNED);

    // Nothing is written when an exception expires, yet the report follows.
    let soon = Timestamp::now() + SignedDuration::from_secs(3);
    let patch = json!({"spec": {"expiresAt": soon.to_string()}});
    cluster.kubectl(&format!(
        "patch policyexceptions.policies.kyverno.io e --type merge -p {patch}"
    ));
    wait_for_result("old", "KyvernoValidatingPolicy", "fail");
    cluster.kubectl_error(CREATE_UNPINNED);
}

#[test]
fn policies_whose_names_do_not_fit_one_webhook_path_are_all_in_force() {
    let cluster = Installed::with_values("--set features.policyReports.enabled=false");
    let long_name = |number: usize| format!("p{number:062}");
    let mut policies = Vec::new();
    for number in 0..300 {
        let expression = format!("object.metadata.name != 'n{number}'");
        policies.push(validating_policy(
            &long_name(number),
            "serviceaccounts",
            &expression,
        ));
    }

    let (last, others) = policies.split_last().unwrap();
    cluster
        .try_kubectl_with_stdin("create --validate=false -f -", &documents(others))
        .success();
    cluster.apply_and_wait_ready(last);

    cluster.kubectl("create serviceaccount other");
    for number in [0, 127, 128, 299] {
        let denial = cluster.kubectl_error(&format!("create serviceaccount n{number}"));
        assert_contains(&denial, &format!("Policy {} failed", long_name(number)));
    }
}

#[test]
fn policies_generate_mutate_and_delete_stored_objects() {
    let deletable = r#"[{"apiGroups":[""],"resources":["configmaps"]}]"#;
    let cluster = Installed::with_values(&format!(
        "--set inKyvernosPlace=true --set-json rbac.deletable={deletable}"
    ));
    // The deletion runs at the next full minute, so it is scheduled first and checked last.
    schedule_a_deletion(&cluster);
    a_generating_policy_synchronizes_its_objects(&cluster);
    a_mutating_policy_changes_an_existing_object(&cluster);
    a_template_updates_its_object_in_place_and_sets_off_no_other_policy(&cluster);

    cluster.while_down(|| cluster.kubectl("delete generatingpolicy p"));
    cluster.wait_until_deleted("configmap one");

    cluster.wait_until_deleted("configmap doomed");
    assert_eq!(cluster.names("configmaps"), ["kube-root-ca.crt", "target"]);
    // lintel may delete ResourceQuotas, but only for generate rules.
    cluster.wait_for_event(&["cleanups may not delete resourcequotas"]);
    assert_eq!(cluster.names("resourcequotas"), ["doomed"]);
}

fn schedule_a_deletion(cluster: &Installed) {
    let invalid = core_policy("DeletingPolicy", "p", &["configmaps"], "schedule: never");
    assert_contains(&cluster.try_apply(&invalid).failure(), "spec.schedule");

    cluster.kubectl("create configmap doomed");
    cluster.kubectl("create quota doomed");
    let fields = r#"
        schedule: "* * * * *"
        conditions:
          - name: c
            expression: object.metadata.name == 'doomed'
    "#;
    let resources = ["configmaps", "resourcequotas"];
    cluster.apply(&core_policy("DeletingPolicy", "p", &resources, fields));
}

fn a_generating_policy_synchronizes_its_objects(cluster: &Installed) {
    let fields = r#"
        evaluation:
          synchronize:
            enabled: true
        matchConditions:
          - name: c
            expression: has(object.metadata.annotations.make)
        generate:
          - expression: >-
              generator.Apply('default', object.metadata.annotations.make.split(',').map(name, {
                'apiVersion': dyn('v1'),
                'kind': dyn('ConfigMap'),
                'metadata': dyn({'name': name}),
                'data': dyn({'v': 'right'})
              }))
    "#;
    let trigger = r#"
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: a
          annotations:
            make: one,two
    "#;
    cluster.apply_and_wait_ready(&core_policy(
        "GeneratingPolicy",
        "p",
        &["serviceaccounts"],
        fields,
    ));
    cluster.apply(trigger);
    cluster.wait_for_field("configmap two", "/data/v", "right");

    cluster.kubectl(r#"patch configmap one -p {"data":{"v":"wrong"}}"#);
    cluster.wait_for_field("configmap one", "/data/v", "right");

    let uid = cluster.uid("configmap one");
    cluster.kubectl("annotate serviceaccount a make=one --overwrite");
    cluster.wait_until_deleted("configmap two");
    assert_eq!(cluster.uid("configmap one"), uid);
}

fn a_mutating_policy_changes_an_existing_object(cluster: &Installed) {
    let fields = r#"
        evaluation:
          mutateExisting:
            enabled: true
        targetMatchConstraints:
          resourceRules:
            - apiGroups: [""]
              apiVersions: [v1]
              resources: [configmaps]
              resourceNames: [target]
        mutations:
          - patchType: JSONPatch
            jsonPatch:
              expression: "[JSONPatch{op: 'add', path: '/data', value: {'v': 'marked'}}]"
    "#;
    let policy = core_policy("NamespacedMutatingPolicy", "p", &["limitranges"], fields);
    cluster.kubectl("create configmap target");
    cluster.apply_and_wait_ready(&policy);
    // A new policy runs once without a trigger.
    cluster.wait_for_field("configmap target", "/data/v", "marked");

    cluster.kubectl(r#"patch configmap target -p {"data":{"v":"changed"}}"#);
    cluster.apply(&object("v1", "LimitRange", "trigger"));
    cluster.wait_for_field("configmap target", "/data/v", "marked");
}

fn a_template_updates_its_object_in_place_and_sets_off_no_other_policy(cluster: &Installed) {
    let template = r#"
        generate:
          - template:
              interpolate: cel
              value: |
                apiVersion: v1
                kind: $KIND
                metadata:
                  name: (( object.metadata.name ))
                  annotations:
                    v: (( object.metadata.annotations.v ))
    "#;
    let policy = |name, trigger, kind| {
        let fields = template.replace("$KIND", kind);
        core_policy("NamespacedGeneratingPolicy", name, &[trigger], &fields)
    };
    cluster.kubectl("create namespace templates");
    let namespace = cluster.in_namespace("templates");
    namespace.apply_and_wait_ready(&documents(&[
        policy("first", "limitranges", "ResourceQuota"),
        policy("second", "resourcequotas", "ConfigMap"),
    ]));

    let trigger = |kind, name, value| {
        let metadata = json!({"name": name, "annotations": {"v": value}});
        namespace
            .apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).to_string());
    };
    trigger("LimitRange", "a", "1");
    namespace.wait_for_field("resourcequota a", "/metadata/annotations/v", "1");
    let uid = namespace.uid("resourcequota a");
    trigger("LimitRange", "a", "2");
    namespace.wait_for_field("resourcequota a", "/metadata/annotations/v", "2");
    assert_eq!(namespace.uid("resourcequota a"), uid);

    trigger("ResourceQuota", "by-hand", "3");
    namespace.wait_for_field("configmap by-hand", "/metadata/annotations/v", "3");
    assert!(!namespace.exists("configmap a"));
}
