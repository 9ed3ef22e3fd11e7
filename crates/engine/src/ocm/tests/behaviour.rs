use super::*;

const WEB: &str = "{objectDefinition: {metadata: {name: web}, spec: {a: 1, paused: false}}}";

#[test]
fn a_creation_is_told_twice_and_then_all_is_quiet() {
    let mut rig = Rig::new(2, WEB);
    let updates = rig.evaluate(&Part::POLICY);
    assert_eq!(
        updates[0].summary(),
        "Policy status is NonCompliant: pods [web] not found in namespaces: n0, n1"
    );
    let event = updates[1]
        .parent_event(&rig.document, "me", jiff::Timestamp::UNIX_EPOCH)
        .unwrap();
    assert_eq!(
        event["message"],
        "Compliant; notification - pods [web] was created successfully in namespaces: n0, n1"
    );
    for object in rig.objects.values_mut() {
        drop(object.remove_at(&["spec"], "paused"));
    }
    assert_eq!(
        rig.events(),
        ["Compliant; notification - pods [web] found as specified in namespaces: n0, n1"]
    );
    assert_eq!(
        rig.related()[0]["properties"],
        json!({"createdByPolicy": true, "uid": "u3", "matchesAfterDryRun": true})
    );
    assert!(
        rig.evaluate(&Part::POLICY)
            .iter()
            .all(|update| !update.is_news)
    );
}

#[test]
fn one_drifted_object_is_repaired_without_reading_the_others() {
    let mut rig = Rig::new(200, WEB);
    rig.events();
    rig.put(&pod("n7", "web"), "{spec: {a: 2}}");
    rig.lookups = 0;
    let events = rig.events_after(&pod("n7", "web"));
    assert_eq!(
        events[0],
        "NonCompliant; violation - pods [web] found but not as specified in namespace n7"
    );
    assert!(events[1].ends_with("pods [web] was updated successfully in namespace n7"));
    assert_eq!(
        (
            rig.lookups,
            rig.related().len(),
            rig.report.watched().count()
        ),
        (3, 200, 201)
    );
    assert_eq!(rig.report.affected(&pod("n7", "other")), []);
}

#[test]
fn merging_parts_gives_what_a_whole_evaluation_gives() {
    let mut random = fastrand::Rng::with_seed(9);
    let templates = [
        WEB,
        "{objectDefinition: {spec: {a: 1}}}",
        "{objectSelector: {matchLabels: {t: v1}}, objectDefinition: {spec: {a: 1}}}",
        "{complianceType: mustnothave, objectSelector: {}, objectDefinition: {spec: {a: 1}}}",
        "{objectDefinition: {metadata: {name: web, namespace: '{{ .ObjectNamespace }}'}}}",
    ];
    for template in templates {
        let mut rig = Rig::new(1, template);
        rig.edit("{remediationAction: inform}");
        rig.events();
        for _ in 0..60 {
            let namespace = format!("n{}", random.u8(..2));
            let name = random.choice(["web", "db", ""]).unwrap();
            let id = if name.is_empty() {
                ObjectId::new("v1", "Namespace", "", &namespace)
            } else {
                pod(&namespace, name)
            };
            rig.put(
                &id,
                &format!(
                    "{{metadata: {{labels: {{t: v{}}}}}, spec: {{a: {}}}}}",
                    random.u8(..2),
                    random.u8(..2)
                ),
            );
            rig.objects.retain(|it, _| *it != id || random.u8(..3) > 0);
            rig.events_after(&id);
            assert!(
                rig.evaluate(&Part::POLICY)
                    .iter()
                    .all(|update| !update.is_news),
                "{template} after {id}"
            );
        }
    }
}

#[test]
fn only_what_was_created_is_pruned_and_never_on_an_error() {
    let mut rig = Rig::new(2, WEB);
    rig.edit("{pruneObjectBehavior: DeleteIfCreated}");
    rig.put(&pod("n1", "web"), "{}");
    rig.events();
    rig.is_down = true;
    assert!(rig.events()[0].ends_with("namespaceSelector: away"));
    (rig.is_down, rig.report) = (false, Report::resume(&rig.document));
    assert_eq!(
        rig.report.remains(&rig.policy()),
        [related::Removal {
            id: pod("n0", "web"),
            uid: Some("u4".into())
        }]
    );
    rig.edit("{namespaceSelector: {exclude: ['*']}}");
    rig.events();
    assert_eq!(
        ["n0", "n1"].map(|it| rig.objects.contains_key(&pod(it, "web"))),
        [false, true]
    );
    rig.report.note_lingering(&[pod("n0", "web")]);
    assert_eq!(
        rig.report.troubles().next().unwrap().2,
        r#"Failed to delete objects: /v1, Kind=Pod "web" in namespace n0"#
    );
}

#[test]
fn mustnothave_deletes_only_what_matches_and_a_failed_list_is_not_empty() {
    let mut rig = Rig::new(
        1,
        "{complianceType: mustnothave, objectSelector: {}, objectDefinition: {spec: {a: 1}}}",
    );
    rig.edit("{pruneObjectBehavior: DeleteAll}");
    rig.put(&pod("n0", "good"), "{}");
    assert_eq!(
        rig.events(),
        ["Compliant; notification - pods missing as expected in namespace n0"]
    );
    rig.put(&pod("n0", "bad"), "{spec: {a: 1}}");
    assert_eq!(
        rig.events_after(&pod("n0", "bad")),
        ["Compliant; notification - pods [bad] was deleted successfully in namespace n0"]
    );
    assert!(rig.objects.contains_key(&pod("n0", "good")));
    let mut rig = Rig::new(
        0,
        "{complianceType: mustnothave, objectDefinition: {metadata: {namespace: n0}}}",
    );
    rig.is_down = true;
    assert!(rig.events()[0].starts_with("NonCompliant; violation - Error retrieving an object"));
}

#[test]
fn an_immutable_field_needs_recreation_and_a_lasting_failure_does_not_flap() {
    let mut rig = Rig::new(
        1,
        "{objectDefinition: {metadata: {name: web}, spec: {fixed: 1}}}",
    );
    rig.events();
    rig.put(&pod("n0", "web"), "{spec: {fixed: 2}}");
    assert!(
        rig.events()[1].ends_with("recreateOption to recreate the object")
            && rig.events().is_empty()
    );
    rig.document["spec"]["object-templates"][0]["recreateOption"] = json!("IfRequired");
    rig.refusal = Some(Refusal::NotDeleted("no".into()));
    assert!(rig.events()[1].ends_with("failed to delete when recreating with the error no"));
    rig.refusal = Some(Refusal::Status {
        code: 409,
        message: String::new(),
    });
    assert!(rig.events()[1].contains("timed out waiting"));
    rig.refusal = None;
    assert!(rig.events()[1].contains("was updated successfully"));
    assert_eq!(rig.related()[0]["properties"]["createdByPolicy"], true);
}

#[test]
fn messages_can_be_customised() {
    let mut rig = Rig::new(1, WEB);
    rig.edit(
        "{customMessage: {compliant: '{{ range .Policy.status.relatedObjects }}a={{ .object.spec.a }}{{ end }}'}}",
    );
    rig.edit(
        "{customMessage: {noncompliant: '{{ if 1 }}'}, evaluationInterval: {noncompliant: never}}",
    );
    let events = rig.events();
    assert!(
        events[0].contains("\"never\". (failure processing the custom message: failed to parse"),
        "{events:?}"
    );
    assert_eq!(events[1], "Compliant; a=1");
}

#[test]
fn a_large_status_keeps_what_pruning_needs() {
    let mut rig = Rig::new(
        0,
        "{objectSelector: {}, objectDefinition: {metadata: {namespace: n0}}}",
    );
    for at in 0..5_000 {
        drop(rig.put(&pod("n0", &format!("{at:0>140}")), "{}"));
    }
    rig.edit("{pruneObjectBehavior: DeleteAll}");
    let update = rig.evaluate(&Part::POLICY).remove(0);
    assert!(rig.document.to_string().len() < 1_350_000);
    assert_eq!(rig.related().len() + update.unrecorded, 5_000);
    assert!(rig.related().len() > 3_500 && rig.related()[0].get("reason").is_none());
}
