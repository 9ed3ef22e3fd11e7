//! Updates of Pods that are older than the policy.

use super::cel::{SIGNED_BY_A, image_policy};
use super::*;

fn both_kinds() -> [PolicySet; 2] {
    [signed_policy("{}"), image_policy(SIGNED_BY_A, "{}")].map(|policy| compile(&[policy]))
}

#[test]
fn only_an_update_that_does_nothing_but_release_a_pod_is_not_checked() {
    let held = "metadata: {finalizers: [a, b], ownerReferences: [{name: job}]}";
    let old = overlaid(pod_of(&["r.example/unsigned:1"]), held);
    for set in both_kinds() {
        let admit = |changes: &str| {
            let request = update(old.clone(), overlaid(old.clone(), changes));
            admit_with(&set, &request, registry)
        };
        for changes in [
            "metadata: {finalizers: [b]}",
            "metadata: {ownerReferences: []}",
        ] {
            let admitted = admit(changes);
            assert_eq!(admitted.statuses(), "/", "{changes}");
            assert_eq!(admitted.images(), ["r.example/unsigned:1"]);
        }
        for changes in [
            "{}",
            "metadata: {finalizers: [c]}",
            "metadata: {finalizers: [], ownerReferences: [{name: other}]}",
            "metadata: {finalizers: [], labels: {env: prod}}",
            "metadata: {finalizers: [], annotations: {image: other}}",
            "{metadata: {finalizers: []}, spec: {containers: [{name: c0, image: r.example/bad}]}}",
        ] {
            assert!(admit(changes).statuses().ends_with("/fail"), "{changes}");
        }
    }
}

#[test]
fn an_existing_ephemeral_container_stays_unpinned_wherever_it_is_in_the_list() {
    let tag = "r.example/by-a:1";
    let pinned = format!("{tag}@{DIGEST}");
    let with_debuggers = |names: &[&str]| {
        let mut pod = pod_of(&[&pinned]);
        let debuggers = names.iter().map(|name| json!({"name": name, "image": tag}));
        pod["spec"]["ephemeralContainers"] = debuggers.collect();
        pod
    };
    let every_list = SIGNED_BY_A.replace(
        "images.containers",
        "(images.containers + images.ephemeralContainers)",
    );
    for policy in [signed_policy("{}"), image_policy(&every_list, "{}")] {
        let request = update(with_debuggers(&["old"]), with_debuggers(&["new", "old"]));
        let set = compile(&[policy]);
        let admitted = admit_with(&set, &request, registry);
        let debuggers = &admitted.object["spec"]["ephemeralContainers"];
        assert_eq!(debuggers[0]["image"], pinned);
        assert_eq!(debuggers[1]["image"], tag);
        assert!(admitted.statuses().ends_with("/pass"));

        let unpinned = run_with(&set, Phase::Validate, &request, registry);
        assert_eq!(statuses(&unpinned), "fail");
    }
}

#[test]
fn an_update_that_drops_the_annotations_gets_them_back() {
    let set = compile(&[signed_policy("{}")]);
    let stored = admit_with(&set, &create(pod_of(&["r.example/by-a:1"])), registry).object;
    let mut replaced = stored.clone();
    replaced["metadata"]["annotations"] = json!({});

    let outage = |_: &Lookup| Err(LookupError::failed("connection refused"));
    let admitted = admit_with(&set, &update(stored.clone(), replaced), outage);
    assert_eq!(admitted.statuses(), "/pass");
    assert_eq!(admitted.object, stored);
}
