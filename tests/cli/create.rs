//! `lintel create` and `lintel version`.

use serde_json::json;

use crate::fixtures::BARE_POD;
use crate::support::{DENY_EVERYTHING, Folder, assert_contains, one_rule_policy, yaml};

#[test]
fn a_created_test_runs_with_created_values() {
    let rule = r#"
        context:
          - {name: tier, apiCall: {urlPath: /tier}}
        validate:
          deny:
            conditions:
              - {key: "{{ tier }}", operator: Equals, value: prod}
    "#;
    let folder = Folder::with_files(&[
        ("p.yaml", &one_rule_policy("p", "Pod", rule)),
        ("pod.yaml", BARE_POD),
    ]);
    let create_test = "create test -p p.yaml -r pod.yaml -f values.yaml \
        --fail p,r,web,shop,Pod -o kyverno-test.yaml";
    folder.lintel(create_test).success();

    for (tier, passes) in [("prod", true), ("dev", false)] {
        let create_values = format!("create values --rule p,r,tier={tier} -o values.yaml");
        folder.lintel(&create_values).success();
        let output = folder.lintel("test . --require-tests");
        assert_eq!(output.is_success(), passes, "{output:?}");
    }
}

#[test]
fn a_created_exception_and_user_are_read_by_apply() {
    let rule = r#"
        exclude:
          any:
            - clusterRoles: [operator]
        validate:
          deny: {}
    "#;
    let by_user = one_rule_policy("p", "Pod", rule) + "  background: false\n";
    let folder = Folder::with_files(&[
        ("by-user.yaml", &by_user),
        ("deny.yaml", &one_rule_policy("p", "Pod", DENY_EVERYTHING)),
        ("pod.yaml", BARE_POD),
    ]);
    for (create, policy, flag) in [
        ("user-info -u ada -c operator", "by-user.yaml", "-u"),
        (
            "exception e --policy-rules p,r --any kind=Pod,name=web",
            "deny.yaml",
            "-e",
        ),
    ] {
        let apply = format!("apply {policy} -r pod.yaml");
        assert_eq!(folder.lintel(&apply).code, 1);
        folder.lintel(&format!("create {create} -o made")).success();
        folder.lintel(&format!("{apply} {flag} made")).success();
    }
}

#[test]
fn a_created_role_is_aggregated_and_a_metrics_config_has_its_filter() {
    let create = |arguments| yaml(&Folder::new().lintel(arguments).success());

    let role = create("create cluster-role r -g apps --resources deployments --verbs get");
    assert_eq!(
        role["metadata"]["labels"],
        json!({"rbac.kyverno.io/aggregate-to-background-controller": "true"})
    );
    assert_eq!(role["rules"][0]["resources"], json!(["deployments"]));

    let config = create("create metrics-config -e noisy");
    let filter = yaml(config["data"]["namespaces"].as_str().unwrap());
    assert_eq!(filter["exclude"], json!(["noisy"]));
}

#[test]
fn an_incomplete_result_is_refused() {
    let output = Folder::new().lintel("create test --pass p,r");
    assert_contains(&output.failure(), "POLICY,RULE,RESOURCE,NAMESPACE,KIND");
}

#[test]
fn the_version_is_printed_in_kyvernos_form() {
    let expected = format!("Version: {}\n", env!("CARGO_PKG_VERSION"));
    assert_contains(&Folder::new().lintel("version").success(), &expected);
}
