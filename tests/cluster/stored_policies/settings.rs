//! Chart values that change how policies are enforced.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::Installed;
use crate::harness::fixtures::team_policy;
use crate::support::{assert_contains, assert_lacks, one_rule_policy, run, tool};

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

#[test]
fn metrics_follow_their_config_map_and_may_be_served_over_tls() {
    let cluster = Installed::with_values(
        "--set metricsConfig.namespaces.exclude={quiet} \
         --set metricsConfig.metricsExposure.kyverno_policy_results_total.disabledLabelDimensions={rule_name}",
    );
    cluster.kubectl("create namespace quiet");
    cluster.apply_and_wait_ready(team_policy::POLICY);
    cluster.kubectl_error(&format!("{} -n quiet", team_policy::BAD_REQUEST));
    cluster.kubectl_error(team_policy::BAD_REQUEST);

    let results = "kyverno_policy_results_total";
    let denials = [r#"rule_result="fail""#, "admission_request"];
    cluster.wait_for_metric(results, &denials, 1.0);
    assert_eq!(cluster.metric(results, &["rule_name"]), 0.0);
    assert_lacks(&cluster.metrics(), "quiet");

    cluster.helm_upgrade("--set admissionController.metering.secure=true");
    cluster.restart();
    let secret = cluster.get("secret lintel-tls -n lintel");
    let ca = BASE64_STANDARD.decode(secret["data"]["ca.crt"].as_str().unwrap());
    std::fs::write(cluster.folder().path("ca.crt"), ca.unwrap()).unwrap();
    let host = format!("lintel-svc.lintel.svc:{}", cluster.port("metrics"));
    let mut curl = tool("curl");
    curl.current_dir(cluster.folder().root())
        .args(["-sSf", "--noproxy", "*", "--cacert", "ca.crt"])
        .args(["--resolve", &format!("{host}:127.0.0.1")])
        .arg(format!("https://{host}/metrics"));
    assert_contains(&run(&mut curl, "").success(), "kyverno_info");
}
