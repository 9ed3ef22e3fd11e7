//! Reloading policies when their files change.

use super::{pod_policy, pod_review};
use crate::support::{
    DENY_EVERYTHING, Folder, Server, assert_contains, one_rule_policy, wait_until,
};

#[test]
fn a_bad_policy_stops_the_start_but_not_a_running_server() {
    let misspelled_rule = r#"
        validate:
          patern: {}
    "#;
    let bad_policy = one_rule_policy("p", "Pod", misspelled_rule);
    let folder = Folder::with_files(&[("policies/p.yaml", &bad_policy)]);
    assert_contains(
        &folder.lintel("serve --policies policies").failure(),
        "policies/p.yaml:13: spec.rules[0].validate.patern: \
         unknown field `patern`; did you mean `pattern`?",
    );

    folder.write(
        "policies/p.yaml",
        &one_rule_policy("p", "Pod", DENY_EVERYTHING),
    );
    let server = Server::start(&folder, "--policies policies");
    for (half_written, failed_reloads) in [(bad_policy.as_str(), 1), ("", 2)] {
        folder.write("policies/p.yaml", half_written);
        wait_until("the reload to fail", || {
            server.log_entries("cannot reload").len() == failed_reloads
        });
        assert!(!server.allows("/validate", &pod_review()));
    }

    folder.write(
        "policies/p.yaml",
        &one_rule_policy("other", "Service", DENY_EVERYTHING),
    );
    wait_until("the new policy to load", || {
        server.allows("/validate", &pod_review())
    });
    let deletions = server.metric(
        "kyverno_policy_changes_total",
        &[r#"policy_change_type="deleted""#],
    );
    assert_eq!(deletions, 1.0);
    let old_results = server.metric("kyverno_policy_results_total", &[r#"policy_name="p""#]);
    assert_eq!(old_results, 0.0);
}

#[test]
fn a_policy_whose_failure_policy_changes_is_in_force_on_both_routes() {
    let folder = Folder::with_files(&[("p.yaml", &pod_policy("p", "", DENY_EVERYTHING))]);
    let server = Server::start(&folder, "--policies p.yaml");
    let is_denied = |route| !server.allows(route, &pod_review());
    assert!(is_denied("/validate/fail"));
    assert!(!is_denied("/validate/ignore"));

    folder.write(
        "p.yaml",
        &pod_policy("p", "failurePolicy: Ignore", DENY_EVERYTHING),
    );
    wait_until("the edit to load", || is_denied("/validate/ignore"));
    assert!(is_denied("/validate/fail"));
}

#[test]
fn a_kustomization_is_reloaded_when_its_base_changes() {
    // The namespace must not turn the ClusterPolicy into a namespaced one.
    let overlay = r#"
        resources: [../base]
        namespace: elsewhere
    "#;
    let enforcing = one_rule_policy("p", "Pod", DENY_EVERYTHING);
    let folder = Folder::with_files(&[
        ("base/kustomization.yaml", "resources: [p.yaml]"),
        ("base/p.yaml", &enforcing.replace("Enforce", "Audit")),
        ("prod/kustomization.yaml", overlay),
    ]);
    let server = Server::start(&folder, "--policies prod");
    assert!(server.allows("/validate", &pod_review()));

    folder.write("base/p.yaml", &enforcing);
    wait_until("the denial", || !server.allows("/validate", &pod_review()));
}
