//! What goes with a policy, and what never does.

use serde_json::json;

use super::{SETTLED, Site, config_map, musthave};
use crate::support::{Gate, assert_has, eventually};

fn pruning(behaviour: &str) -> String {
    format!("remediationAction: enforce, pruneObjectBehavior: {behaviour}")
}

fn left(site: &Site) -> Vec<String> {
    site.names("configmaps")
        .into_iter()
        .filter(|name| name != "kube-root-ca.crt")
        .collect()
}

/// As if lintel had died while it created two objects, and someone else had then taken the name of
/// the second.
fn leave_two_creations_unconfirmed(site: &Site, policy: &str) {
    let made = site.get(&format!("configmap {policy}-made")).unwrap();
    let annotations = &made["metadata"]["annotations"];
    site.apply(&config_map(
        &format!("unconfirmed, annotations: {annotations}"),
        "",
    ))
    .ok();
    site.apply(&config_map("someone-elses", "")).ok();
    let additions = ["unconfirmed", "someone-elses"].map(|name| {
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "default", "name": name}});
        let entry = json!({"object": object, "compliant": "NonCompliant", "reason": "K8s creation requested"});
        json!({"op": "add", "path": "/status/relatedObjects/-", "value": entry})
    });
    let patch = format!(
        "patch configurationpolicy {policy} -n lintel --subresource status --type json --patch-file /dev/stdin"
    );
    site.kubectl_with(&patch, &json!(additions).to_string())
        .ok();
}

#[test]
fn each_behaviour_deletes_just_what_it_says() {
    let site = Site::new();
    let cases = [
        ("none", pruning("None")),
        ("created", pruning("DeleteIfCreated")),
        ("all", pruning("DeleteAll")),
        ("inform", "pruneObjectBehavior: DeleteAll".into()),
    ];
    for (name, settings) in &cases {
        site.kubectl(&format!("create configmap {name}-found")).ok();
        site.declare(
            name,
            settings,
            &[
                &musthave(&config_map(&format!("{name}-found"), "")),
                &musthave(&config_map(&format!("{name}-made"), "")),
            ],
        );
    }
    for (name, _) in cases.iter() {
        drop(site.says(
            name,
            &[if *name == "inform" {
                "NonCompliant"
            } else {
                "Compliant"
            }],
        ))
    }
    assert_eq!(
        cases
            .each_ref()
            .map(|(name, _)| site.policy(name)["metadata"]["finalizers"].is_array()),
        [false, true, true, true]
    );

    // Who made an object is known from the status after a restart.
    site.while_down(|| {
        leave_two_creations_unconfirmed(&site, "created");
        site.kubectl("delete configurationpolicies --all -n lintel --wait=false")
            .ok();
    });
    eventually("the policies to go", || {
        site.names("configurationpolicies -n lintel")
            .is_empty()
            .then_some(())
    });
    assert_eq!(
        left(&site),
        [
            "created-found",
            "inform-found",
            "none-found",
            "none-made",
            "someone-elses"
        ]
    );
}

#[test]
fn a_detached_object_goes_but_not_in_an_error_and_one_that_lingers_holds_the_policy() {
    let site = Site::new();
    let declare = |name: &str| {
        site.declare(
            "p",
            &pruning("DeleteIfCreated"),
            &[&musthave(&config_map(name, ""))],
        )
    };
    // The status names an object before it is created, in case lintel dies before it hears the
    // answer.
    let gate = Gate::before("CREATE", "first", &site);
    declare("first, labels: {gate: first}");
    gate.meanwhile(|| {
        assert_has(
            &site.policy("p")["status"]["relatedObjects"].to_string(),
            &["first", "K8s creation requested"],
        );
    });
    site.says("p", &SETTLED);
    declare("'{{ fromConfigMap \"default\" \"absent\" \"name\" }}'");
    site.says("p", &["NonCompliant", "failed to resolve the template"]);
    assert_eq!(left(&site), ["first"]);
    declare("second, finalizers: [example.com/hold]");
    site.says("p", &SETTLED);
    assert_eq!(left(&site), ["second"]);

    site.kubectl("delete configurationpolicy p -n lintel --wait=false")
        .ok();
    site.says(
        "p",
        &[
            "Terminating",
            "Failed to delete objects: /v1, Kind=ConfigMap \"second\" in namespace default",
        ],
    );
    site.kubectl(r#"patch configmap second -p {"metadata":{"finalizers":null}}"#)
        .ok();
    site.awaits("configurationpolicy p -n lintel", "", json!(null));

    site.add_widgets();
    site.declare(
        "w",
        &pruning("DeleteAll"),
        &[&musthave(
            "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: default}}",
        )],
    );
    site.says("w", &SETTLED);
    site.kubectl("delete crd widgets.example.com").ok();
    site.remove("w");

    declare("third");
    site.says("p", &SETTLED);
    site.kubectl(
        "delete crd configurationpolicies.policy.open-cluster-management.io --timeout 90s",
    )
    .ok();
    assert_eq!(left(&site), ["third"]);
}

#[test]
fn the_uninstall_hook_releases_the_finalizers_with_the_charts_rights() {
    let site = Site(crate::support::Installed::with(
        "--set configurationPolicies.namespaces={lintel,default}",
    ));
    site.declare(
        "p",
        &pruning("DeleteAll"),
        &[&musthave(&config_map("kept", ""))],
    );
    site.says("p", &SETTLED);

    let job = crate::support::helm(
        "template lintel charts/lintel -n lintel --kube-version 1.34.0 -s templates/uninstall.yaml",
    )
    .ok();
    let arguments: Vec<String> = serde_json::from_value(
        crate::support::yaml(&job)["spec"]["template"]["spec"]["containers"][0]["args"].take(),
    )
    .unwrap();
    site.folder()
        .lintel(
            &arguments
                .join(" ")
                .replace("--in-cluster", "--kubeconfig lintel.kubeconfig"),
            "",
        )
        .ok();
    assert_eq!(site.policy("p")["metadata"]["finalizers"], json!(null));
    assert_eq!(site.names("validatingwebhookconfigurations"), [""; 0]);

    site.helm("uninstall lintel").ok();
    site.awaits("configmap lintel-pause -n lintel", "", json!(null));
    site.remove("p");
    assert_eq!(left(&site), ["kept"]);
}
