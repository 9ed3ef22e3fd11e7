//! Chart values that change how policies are enforced.

use crate::harness::Installed;
use crate::harness::fixtures::team_policy;
use crate::support::{assert_contains, one_rule_policy};

#[test]
fn with_ignore_forced_a_policy_denies_only_while_lintel_is_up() {
    let cluster = Installed::with_values("--set features.forceFailurePolicyIgnore.enabled=true");
    cluster.apply_and_wait_ready(team_policy::POLICY);
    team_policy::assert_enforced(&cluster);

    cluster.crash();
    cluster.kubectl(team_policy::BAD_REQUEST);
}

#[test]
fn a_protected_object_changes_only_through_its_rule() {
    const RULE: &str = r#"
        generate:
          apiVersion: v1
          kind: ConfigMap
          name: made
          namespace: "{{request.name}}"
          synchronize: true
          data:
            data:
              size: $SIZE
    "#;
    let policy = |size| one_rule_policy("made", "Namespace", &RULE.replace("$SIZE", size));
    let cluster = Installed::with_values("--set features.protectManagedResources.enabled=true");
    cluster.apply_and_wait_ready(&policy("small"));
    cluster.kubectl("create namespace shop");
    let shop = cluster.in_namespace("shop");
    shop.wait_for_field("configmap made", "/data/size", "small");

    for change in [
        "delete configmap made",
        "label configmap made app.kubernetes.io/managed-by-",
    ] {
        assert_contains(&shop.kubectl_error(change), "can only be modified by");
    }
    shop.kubectl("create configmap own");
    shop.kubectl("delete configmap own");

    cluster.apply_and_wait_ready(&policy("large"));
    shop.wait_for_field("configmap made", "/data/size", "large");
}
