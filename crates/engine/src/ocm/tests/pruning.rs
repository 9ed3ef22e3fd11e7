//! Which objects are pruned, and what the status keeps so that a restart can still prune them.

use lintel_object::{Fields, yaml};
use serde_json::{Value, json};

use super::{FORBIDDEN_PODS, FakeController, WEB_POD, pod};
use crate::ocm::related::Removal;
use crate::ocm::{Part, Report};

/// Each case has the stored status entry of a Pod that no template targets, and what each
/// `pruneObjectBehavior` does with the Pod: `keep`, `delete`, or `delete UID` for a conditional
/// delete.
const DECISIONS: &str = r#"
- case: created by the policy
  reason: K8s creation success
  properties:
    createdByPolicy: true
    uid: u1
  DeleteIfCreated: delete u1
  DeleteAll: delete

- case: created by someone else
  reason: Resource found as expected
  properties:
    createdByPolicy: false
    uid: u1
  DeleteIfCreated: keep
  DeleteAll: delete

- case: created by the policy, but without a recorded UID
  reason: K8s creation success
  properties:
    createdByPolicy: true
  DeleteIfCreated: keep
  DeleteAll: delete

- case: its reason was dropped from a full status
  properties:
    createdByPolicy: true
    uid: u1
  DeleteIfCreated: delete u1
  DeleteAll: delete

- case: required, but missing
  reason: Resource not found but should exist
  DeleteIfCreated: keep
  DeleteAll: delete

- case: forbidden, and present
  reason: Resource found but should not exist
  DeleteIfCreated: keep
  DeleteAll: delete

- case: forbidden, and absent
  reason: Resource not found as expected
  DeleteIfCreated: keep
  DeleteAll: keep

- case: forbidden, and already deleted
  reason: K8s deletion success
  DeleteIfCreated: keep
  DeleteAll: keep

- case: the placeholder of an unnamed template
  name: "-"
  reason: Resource not found but should exist
  DeleteIfCreated: keep
  DeleteAll: keep
"#;

/// A controller that has restarted, and whose status lists one Pod in the namespace `old`. The
/// policy does not select that namespace.
fn restart_with_related_pod(case: &Value, pruning: &str) -> FakeController {
    let name = case["name"].as_str().unwrap_or("web");
    let entry = json!({
        "object": {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": "old", "name": name},
        },
        "reason": case["reason"],
        "properties": case["properties"],
    });

    let mut controller = FakeController::new(1, WEB_POD);
    controller.document["spec"]["pruneObjectBehavior"] = json!(pruning);
    controller.document["status"] = json!({"relatedObjects": [entry]});
    controller.report = Report::from_status(&controller.document);
    controller
}

fn describe(removals: &[Removal]) -> String {
    match removals {
        [] => "keep".into(),
        [Removal { uid: None, .. }] => "delete".into(),
        [Removal { uid: Some(uid), .. }] => format!("delete {uid}"),
        several => panic!("more than one removal: {several:?}"),
    }
}

#[test]
fn pruning_depends_on_the_behavior_and_on_the_recorded_state() {
    for case in yaml::parse(DECISIONS).unwrap().list(&[]) {
        for pruning in ["None", "DeleteIfCreated", "DeleteAll"] {
            for action in ["enforce", "inform"] {
                let expected = if pruning == "None" || action == "inform" {
                    "keep"
                } else {
                    case.text(&[pruning])
                };
                let label = format!("{}, {pruning}, {action}", case["case"]);
                let mut controller = restart_with_related_pod(case, pruning);
                controller.document["spec"]["remediationAction"] = json!(action);
                let policy = controller.policy();

                let on_deletion = controller.report.removals_on_deletion(&policy);
                assert_eq!(describe(&on_deletion), expected, "{label}");

                // Nothing is detached before the first evaluation, or after a failed one.
                assert_eq!(
                    controller.report.removals_for_detached(&policy),
                    [],
                    "{label}"
                );
                controller.is_unavailable = true;
                controller.enforce(&Part::POLICY);
                assert_eq!(
                    controller.report.removals_for_detached(&policy),
                    [],
                    "{label}"
                );

                controller.is_unavailable = false;
                controller.enforce(&Part::POLICY);
                assert_eq!(
                    controller.report.removals_for_detached(&policy),
                    on_deletion,
                    "{label}"
                );
            }
        }
    }
}

#[test]
fn an_unconfirmed_creation_is_pruned_only_if_it_is_confirmed_as_the_policys() {
    let case = json!({"reason": "K8s creation requested"});
    for (created_uid, expected) in [(Some("u9"), "delete u9"), (None, "keep")] {
        let mut controller = restart_with_related_pod(&case, "DeleteIfCreated");
        let policy = controller.policy();
        controller.reconcile_policy();
        assert_eq!(
            controller.report.unconfirmed_creations(),
            [pod("old", "web")]
        );
        assert_eq!(controller.related_objects()[1]["reason"], case["reason"]);

        controller
            .report
            .confirm_creation(&pod("old", "web"), created_uid);
        assert_eq!(
            describe(&controller.report.removals_for_detached(&policy)),
            expected
        );
    }
}

#[test]
fn changing_the_api_version_of_a_template_detaches_nothing() {
    let mut controller = FakeController::new(1, WEB_POD);
    controller.edit_spec("pruneObjectBehavior: DeleteAll");
    controller.reconcile_policy();

    controller.edit_template(
        "
        objectDefinition:
          apiVersion: v2
        ",
    );
    controller.enforce(&Part::POLICY);
    assert_eq!(
        controller
            .report
            .removals_for_detached(&controller.policy()),
        []
    );
}

#[test]
fn recreating_an_object_of_someone_else_does_not_make_it_the_policys() {
    let mut controller = FakeController::new(1, WEB_POD);
    controller.edit_spec("pruneObjectBehavior: DeleteIfCreated");
    controller.edit_template("recreateOption: Always");
    controller.put(&pod("n0", "web"), &json!({"spec": {"a": 2}}));

    assert!(controller.reconcile_policy()[1].contains("was updated successfully"));
    assert_eq!(
        controller.report.removals_on_deletion(&controller.policy()),
        []
    );
}

#[test]
fn an_object_that_stops_violating_mustnothave_is_not_pruned() {
    let mut controller = FakeController::new(1, FORBIDDEN_PODS);
    controller.edit_spec(
        "
        remediationAction: inform
        pruneObjectBehavior: DeleteAll
        ",
    );
    controller.put(&pod("n0", "bad"), &json!({"spec": {"a": 1}}));
    controller.put(&pod("n0", "fixed"), &json!({"spec": {"a": 1}}));
    controller.reconcile_policy();

    controller.put(&pod("n0", "fixed"), &json!({"spec": {"a": 2}}));
    controller.edit_spec("remediationAction: enforce");
    controller.reconcile_policy();
    assert!(!controller.objects.contains_key(&pod("n0", "bad")));
    assert!(controller.objects.contains_key(&pod("n0", "fixed")));
}

#[test]
fn created_objects_are_remembered_across_an_error_and_a_restart() {
    let mut controller = FakeController::new(2, WEB_POD);
    controller.edit_spec("pruneObjectBehavior: DeleteIfCreated");
    controller.create(&pod("n1", "web"));
    controller.reconcile_policy();

    controller.is_unavailable = true;
    assert!(controller.reconcile_policy()[0].ends_with("namespaceSelector: away"));

    controller.is_unavailable = false;
    controller.report = Report::from_status(&controller.document);
    let created = Removal {
        id: pod("n0", "web"),
        uid: Some("u4".into()),
    };
    assert_eq!(
        controller.report.removals_on_deletion(&controller.policy()),
        [created]
    );

    controller.edit_spec(
        "
        namespaceSelector:
          exclude: ['*']
        ",
    );
    controller.reconcile_policy();
    assert!(!controller.objects.contains_key(&pod("n0", "web")));
    assert!(controller.objects.contains_key(&pod("n1", "web")));

    controller.report.record_undeleted(&[pod("n0", "web")]);
    let (_, _, message) = controller.report.errors().next().unwrap();
    assert_eq!(
        message,
        r#"Failed to delete objects: /v1, Kind=Pod "web" in namespace n0"#
    );
}

#[test]
fn a_large_status_keeps_the_data_that_pruning_needs() {
    let template = "
        objectSelector: {}
        objectDefinition:
          metadata:
            namespace: n0
    ";
    let mut controller = FakeController::new(0, template);
    for index in 0..5_000 {
        controller.create(&pod("n0", &format!("{index:0>140}")));
    }
    controller.edit_spec("pruneObjectBehavior: DeleteAll");

    let update = controller.reconcile(&Part::POLICY).remove(0);
    assert!(controller.document.to_string().len() < 1_350_000);
    let related = controller.related_objects();
    assert_eq!(related.len() + update.unrecorded_count, 5_000);
    assert!(related.len() > 3_500);
    assert_eq!(related[0].get("reason"), None);
}
