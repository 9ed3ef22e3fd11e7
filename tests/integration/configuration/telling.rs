//! Status, events, diffs and metrics.

use serde_json::json;

use super::{ENFORCE, SETTLED, Site, config_map, history, musthave, template};
use crate::support::{assert_has, eventually};

#[test]
fn a_parent_hears_of_each_step_in_order() {
    let site = Site::new();
    site.kubectl("create configmap parent -n lintel").ok();
    let uid = site.get("configmap parent -n lintel").unwrap()["metadata"]["uid"].take();
    let metadata = format!(
        "name: p, ownerReferences: [{{apiVersion: v1, kind: ConfigMap, name: parent, uid: {uid}}}]"
    );
    site.kubectl("create configmap c --from-literal a=old").ok();
    let wanted = template("musthave, recordDiff: Log", &config_map("c", "a: new"));
    site.declare_with(
        &metadata,
        &format!("{ENFORCE}, severity: high, object-templates: [{wanted}]"),
    );
    let status = site.says("p", &SETTLED);
    let steps = [
        "NonCompliant; violation - configmaps [c] found but not as specified in namespace default",
        "Compliant; notification - configmaps [c] was updated successfully in namespace default",
        "Compliant; notification - configmaps [c] found as specified in namespace default",
    ];
    assert!(history(&status).into_iter().rev().eq(steps), "{status}");
    let events = site
        .get("events -n lintel --field-selector involvedObject.name=parent")
        .unwrap()["items"]
        .take();
    let told = events
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["reason"], it["type"], it["message"]]));
    assert!(
        told.eq(["Warning", "Normal", "Normal"]
            .iter()
            .zip(steps)
            .map(|(kind, step)| json!(["policy: lintel/p", kind, step]))),
        "{events}"
    );
    assert_has(&site.log(), &["Logging the diff:", "+  a: new"]);

    let state = |site: &Site| {
        site.metrics_of(1)
            .lines()
            .find(|it| it.starts_with("cluster_policy_governance_info{"))
            .map(str::to_owned)
    };
    assert_has(
        &state(&site).unwrap(),
        &[r#"policy="p",policy_namespace="lintel",severity="high"} 0"#],
    );
    site.declare("rival", "", &[&musthave(&config_map("c", "a: other"))]);
    let redacted =
        site.says("rival", &["NonCompliant"])["relatedObjects"][0]["properties"]["diff"].take();
    assert_has(redacted.as_str().unwrap(), &["The difference is redacted"]);
    let sharing = || {
        site.metric(
            "lintel_policies_sharing_object",
            &["ConfigMap default/c", "lintel/rival"],
        )
    };
    eventually("the shared object to be counted", || {
        (sharing() == 2.0).then_some(())
    });
    site.kubectl("delete configurationpolicies --all -n lintel")
        .ok();
    eventually("the series to go", || {
        (state(&site).is_none() && sharing() + site.evaluations("p") == 0.0).then_some(())
    });
}

#[test]
fn custom_messages_see_the_objects_and_are_cut() {
    let site = Site::new();
    site.kubectl("create configmap c --from-literal a=old").ok();
    let say = |text: &str| {
        let wanted = template("musthave, recordDiff: InStatus", &config_map("c", "a: new"));
        site.declare(
            "p",
            &format!("customMessage: {{noncompliant: '{text}'}}"),
            &[&wanted],
        );
    };
    say(
        "{{ range .Policy.status.relatedObjects }}{{ upper .object.data.a }} {{ .properties.diff }}{{ end }} {{ .DefaultMessage }}",
    );
    site.says(
        "p",
        &[
            "NonCompliant; OLD ",
            "+  a: new",
            "found but not as specified",
        ],
    );
    say("{{ if }}");
    site.says(
        "p",
        &[
            "NonCompliant; violation",
            "failure processing the custom message",
        ],
    );
    say(r#"{{ repeat 5000 "x" }}"#);
    assert_eq!(
        history(&site.says("p", &["NonCompliant; xxx", "...[truncated]"]))[0].len(),
        4096
    );
}

#[test]
fn a_stored_policy_stops_drift_at_the_door_and_a_pause_stops_its_repairs() {
    let site = Site::with("--set configurationPolicies.admission=enforce");
    site.declare("p", ENFORCE, &[&musthave(&config_map("c", "a: b"))]);
    site.says("p", &SETTLED);
    let drift =
        || site.kubectl(r#"patch configmap c -p {"data":{"a":"drift"}} -o jsonpath={.data.a}"#);
    eventually("the request to be patched", || {
        Some(drift()).filter(|it| it.stdout == "b" && it.stderr.contains("patched into compliance"))
    });

    site.kubectl("create configmap lintel-pause -n lintel --from-literal mode=audit")
        .ok();
    eventually("the pause", || (drift().stdout == "drift").then_some(()));
    site.script("restart", "").ok();
    eventually("a leader", || {
        (site.metric(
            "kyverno_controller_reconcile_total",
            &["configuration-policies"],
        ) > 0.0)
            .then_some(())
    });
    assert_eq!(site.get("configmap c").unwrap()["data"]["a"], "drift");
    site.kubectl("delete configmap lintel-pause -n lintel").ok();
    site.awaits("configmap c", "/data/a", json!("b"));
}
