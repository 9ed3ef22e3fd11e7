//! The reports of image policies that only audit, from the background scan and from admission.

use serde_json::Value;

use super::cel::IMAGE_POLICY;
use super::{Setup, first_image, signature_policy_with};
use crate::harness::Client;
use crate::support::images::pod;
use crate::support::{
    assert_contains, assert_contains_all, assert_lacks, elements, indent, unindent, wait_for,
};

#[test]
fn audited_images_are_reported_by_scans_and_by_admission() {
    let setup = Setup::new();
    let classic = signature_policy_with("mutateDigest: false\nverifyDigest: false")
        .replace("failureAction: Enforce", "failureAction: Audit");
    let unpinned = "validationConfigurations: {mutateDigest: false, verifyDigest: false}";
    let cel = unindent(IMAGE_POLICY).replace("[Deny]", "[Audit]") + &indent(unpinned, 2);

    for (name, policy, source) in [
        ("classic", classic, "kyverno"),
        ("cel", cel, "KyvernoImageValidatingPolicy"),
    ] {
        // Without a scan, only admission can have written the results.
        let admitted = format!("{name}-admitted");
        let client = setup.namespace_with(&admitted, &policy);
        create_pods(&setup, &client);
        assert_reported(&setup, &client, &admitted, source);

        let scanned = format!("{name}-scanned");
        let client = setup.namespace(&scanned);
        create_pods(&setup, &client);
        let policy = policy
            .replace("background: false", "background: true")
            .replace(
                "background: {enabled: false}",
                "background: {enabled: true}",
            );
        setup.install(&scanned, &policy);
        assert_reported(&setup, &client, &scanned, source);
    }
    preflight_compares_the_scans_only_if_it_may_read_the_registry(&setup);
}

/// lintel's reports have Kyverno's label, so they stand in for Kyverno's.
fn preflight_compares_the_scans_only_if_it_may_read_the_registry(setup: &Setup) {
    let cluster = &setup.cluster;
    cluster.kubectl("delete clusterpolicy/classic-admitted imagevalidatingpolicy/cel-admitted");
    cluster.wait_until_none("policyreports -n classic-admitted");
    cluster.wait_until_none("policyreports -n cel-admitted");
    let preflight = |flags: &str| {
        let kubeconfig = cluster.kubeconfig();
        let release = format!("--namespace lintel --release lintel --kubeconfig {kubeconfig}");
        let output = cluster
            .folder()
            .lintel(&format!("preflight {release} -o json {flags}"));
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!(report["comparedResults"], 4, "{report}");
        output.stdout
    };

    let differs = "Kyverno reports";
    assert_contains_all(&preflight(""), &[differs, "--registry"]);
    assert_lacks(&preflight("--registry"), differs);
}

fn create_pods(setup: &Setup, client: &Client) {
    client.create(&pod("signed", &[&setup.signed.tagged()]));
    client.create(&pod("unsigned", &[&setup.unsigned.tagged()]));
}

#[track_caller]
fn assert_reported(setup: &Setup, client: &Client, policy: &str, source: &str) {
    let pass = wait_for_only_result(client, "signed");
    assert_eq!(pass["result"], "pass", "{pass}");
    let fail = wait_for_only_result(client, "unsigned");
    assert_eq!(fail["result"], "fail", "{fail}");
    assert_contains(fail["message"].as_str().unwrap(), "no signatures found");
    for result in [pass, fail] {
        assert_eq!(result["policy"], policy);
        assert_eq!(result["source"], source);
    }
    assert_eq!(
        first_image(&client.get("pod signed")),
        setup.signed.tagged()
    );
}

#[track_caller]
fn wait_for_only_result(client: &Client, pod: &str) -> Value {
    let query = format!("policyreport {}", client.uid(&format!("pod {pod}")));
    let report = wait_for(&format!("a report on {pod}"), || client.try_get(&query));
    assert_eq!(elements(&report["results"]).len(), 1, "{report}");
    report["results"][0].clone()
}
