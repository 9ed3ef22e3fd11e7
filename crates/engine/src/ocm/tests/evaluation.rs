//! Enforcement, statuses and events.

use jiff::Timestamp;
use lintel_object::{Fields, ObjectId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{FORBIDDEN_PODS, FakeController, WEB_POD, namespace, pod};
use crate::ocm::Part;
use crate::ocm::write::WriteError;

/// Reconciles the whole policy, and returns whether that left the status as it was.
fn is_status_stable(controller: &mut FakeController) -> bool {
    let updates = controller.reconcile(&Part::POLICY);
    updates.iter().all(|update| !update.has_changes)
}

#[test]
fn a_creation_reports_the_violation_and_then_the_result() {
    let mut controller = FakeController::new(2, WEB_POD);
    let updates = controller.reconcile(&Part::POLICY);
    assert_eq!(
        updates[0].summary(),
        "Policy status is NonCompliant: pods [web] not found in namespaces: n0, n1"
    );
    let event = updates[1].parent_event(&controller.document, "me", Timestamp::UNIX_EPOCH);
    assert_eq!(
        event.unwrap()["message"],
        "Compliant; notification - pods [web] was created successfully in namespaces: n0, n1"
    );

    // A field that the API server omits is not drift.
    for object in controller.objects.values_mut() {
        object.remove_at(&["spec"], "paused");
    }
    assert_eq!(
        controller.reconcile_policy(),
        ["Compliant; notification - pods [web] found as specified in namespaces: n0, n1"]
    );
    assert_eq!(
        controller.related_objects()[0]["properties"],
        json!({"createdByPolicy": true, "uid": "u3", "matchesAfterDryRun": true})
    );
    assert!(is_status_stable(&mut controller));
}

#[test]
fn one_drifted_object_is_repaired_without_reading_the_others() {
    let mut controller = FakeController::new(200, WEB_POD);
    controller.reconcile_policy();
    controller.put(&pod("n7", "web"), &json!({"spec": {"a": 2}}));
    controller.lookup_count = 0;

    let events = controller.reconcile_change(&pod("n7", "web"));
    assert_eq!(
        events[0],
        "NonCompliant; violation - pods [web] found but not as specified in namespace n7"
    );
    assert!(events[1].ends_with("pods [web] was updated successfully in namespace n7"));
    assert_eq!(controller.lookup_count, 3);
    assert_eq!(controller.related_objects().len(), 200);
    assert_eq!(controller.report.watched_lookups().count(), 201);
    assert_eq!(controller.report.affected_parts(&pod("n7", "other")), []);
}

/// A write to one object, or its deletion if there are no `fields`.
#[derive(Clone, Debug)]
struct ObjectChange {
    id: ObjectId,
    fields: Option<Value>,
}

fn object_change() -> impl Strategy<Value = ObjectChange> {
    let ids = vec![
        namespace("n0"),
        pod("n0", "web"),
        pod("n0", "db"),
        namespace("n1"),
        pod("n1", "web"),
        pod("n1", "db"),
    ];
    let fields = (0..2, 0..2).prop_map(|(label, a)| {
        json!({
            "metadata": {"labels": {"t": format!("v{label}")}},
            "spec": {"a": a},
        })
    });
    (
        prop::sample::select(ids),
        prop::option::weighted(0.67, fields),
    )
        .prop_map(|(id, fields)| ObjectChange { id, fields })
}

const UNNAMED_POD: &str = "
objectDefinition:
  spec:
    a: 1
";

const LABELLED_PODS: &str = "
objectSelector:
  matchLabels:
    t: v1
objectDefinition:
  spec:
    a: 1
";

const POD_IN_TEMPLATED_NAMESPACE: &str = "
objectDefinition:
  metadata:
    name: web
    namespace: '{{ .ObjectNamespace }}'
";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn reconciling_only_the_affected_parts_gives_the_status_of_a_full_evaluation(
        changes in prop::collection::vec(object_change(), 1..=30),
    ) {
        let templates =
            [WEB_POD, UNNAMED_POD, LABELLED_PODS, FORBIDDEN_PODS, POD_IN_TEMPLATED_NAMESPACE];
        for template in templates {
            let mut controller = FakeController::new(1, template);
            controller.edit_spec("remediationAction: inform");
            controller.reconcile_policy();

            for ObjectChange { id, fields } in &changes {
                match fields {
                    Some(fields) => controller.put(id, fields),
                    None => controller.objects.remove(id).unwrap_or_default(),
                };
                controller.reconcile_change(id);
                prop_assert!(is_status_stable(&mut controller), "{} after {}", template, id);
            }
        }
    }
}

#[test]
fn mustnothave_deletes_only_the_objects_that_match() {
    let mut controller = FakeController::new(1, FORBIDDEN_PODS);
    controller.edit_spec("pruneObjectBehavior: DeleteAll");
    controller.create(&pod("n0", "good"));
    assert_eq!(
        controller.reconcile_policy(),
        ["Compliant; notification - pods missing as expected in namespace n0"]
    );

    controller.put(&pod("n0", "bad"), &json!({"spec": {"a": 1}}));
    assert_eq!(
        controller.reconcile_change(&pod("n0", "bad")),
        ["Compliant; notification - pods [bad] was deleted successfully in namespace n0"]
    );
    assert!(controller.objects.contains_key(&pod("n0", "good")));
}

#[test]
fn a_failed_list_does_not_make_mustnothave_compliant() {
    let template = "
        complianceType: mustnothave
        objectDefinition:
          metadata:
            namespace: n0
    ";
    let mut controller = FakeController::new(0, template);
    controller.is_unavailable = true;
    let events = controller.reconcile_policy();
    assert!(events[0].starts_with("NonCompliant; violation - Error retrieving an object"));
}

#[test]
fn an_immutable_field_needs_recreation_and_a_lasting_failure_does_not_flap() {
    let template = "
        objectDefinition:
          metadata:
            name: web
          spec:
            fixed: 1
    ";
    let mut controller = FakeController::new(1, template);
    controller.reconcile_policy();
    controller.put(&pod("n0", "web"), &json!({"spec": {"fixed": 2}}));
    assert!(controller.reconcile_policy()[1].ends_with("recreateOption to recreate the object"));
    assert!(controller.reconcile_policy().is_empty());

    controller.edit_template("recreateOption: IfRequired");
    controller.write_error = Some(WriteError::NotDeleted("no".into()));
    let events = controller.reconcile_policy();
    assert!(events[1].ends_with("failed to delete when recreating with the error no"));

    controller.write_error = Some(WriteError::Status {
        code: 409,
        message: String::new(),
    });
    assert!(controller.reconcile_policy()[1].contains("timed out waiting"));

    controller.write_error = None;
    assert!(controller.reconcile_policy()[1].contains("was updated successfully"));
    let properties = &controller.related_objects()[0]["properties"];
    assert_eq!(properties["createdByPolicy"], true);
}

#[test]
fn messages_can_be_customised() {
    let mut controller = FakeController::new(1, WEB_POD);
    controller.edit_spec(
        "
        customMessage:
          compliant: '{{ range .Policy.status.relatedObjects }}a={{ .object.spec.a }}{{ end }}'
          noncompliant: '{{ if 1 }}'
        evaluationInterval:
          noncompliant: never
        ",
    );
    let events = controller.reconcile_policy();
    assert!(
        events[0].contains("\"never\". (failure processing the custom message: failed to parse"),
        "{events:?}"
    );
    assert_eq!(events[1], "Compliant; a=1");
}
