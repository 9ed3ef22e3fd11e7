//! Admission keeps working while certificates and replicas change.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::fixtures::team_policy;
use crate::harness::{Installed, RESOURCE_WEBHOOKS};
use crate::support::{
    Folder, admission_review, one_rule_policy, repeat_while, run, sum_metric, tool, wait_until,
};

/// Verifies lintel's certificate against the registered CA bundle, and returns the certificate.
/// This opens a new connection, whereas the API server would keep using its old one.
fn verified_certificate(cluster: &Installed) -> String {
    let configuration = cluster.get(RESOURCE_WEBHOOKS);
    let bundle = &configuration["webhooks"][0]["clientConfig"]["caBundle"];
    let bundle = BASE64_STANDARD.decode(bundle.as_str().unwrap()).unwrap();
    let folder = Folder::with_files(&[("ca.crt", &String::from_utf8(bundle).unwrap())]);

    let address = format!("127.0.0.1:{}", cluster.port("https"));
    let mut openssl = tool("openssl");
    openssl
        .current_dir(folder.root())
        .args(["s_client", "-connect", &address, "-CAfile", "ca.crt"])
        .args([
            "-verify_return_error",
            "-verify_hostname",
            "lintel-svc.lintel.svc",
        ]);
    let printed = run(&mut openssl, "").success();
    printed.split("CERTIFICATE-----").nth(1).unwrap().to_owned()
}

#[test]
fn renewing_the_ca_and_certificate_fails_no_request() {
    let cluster = Installed::new();
    cluster.apply_and_wait_ready(team_policy::POLICY);
    let ca_key = || cluster.get("secret lintel-tls -n lintel")["data"]["ca.key"].take();
    let first_key = ca_key();
    let first_certificate = verified_certificate(&cluster);

    let check_admission = || {
        team_policy::assert_enforced(&cluster);
        verified_certificate(&cluster);
    };
    let checks = repeat_while(
        |_| check_admission(),
        || {
            cluster.kubectl(r#"patch secret lintel-tls -n lintel -p {"data":{"ca.key":null}}"#);
            wait_until("a new certificate to be served", || {
                verified_certificate(&cluster) != first_certificate
            });
        },
    );

    check_admission();
    assert!(checks > 0);
    let new_key = ca_key();
    assert_ne!(new_key, first_key);
    assert_ne!(new_key, Value::Null);
}

#[test]
fn the_other_replica_admits_and_takes_over_when_the_leader_is_killed() {
    let cluster = Installed::new();
    cluster.apply_and_wait_ready(team_policy::POLICY);
    cluster.start_second_replica();
    let leader_gauge =
        |replica| sum_metric(&cluster.replica_metrics(replica), "lintel_leader", &[]);
    assert_eq!(leader_gauge(1), 1.0);
    assert_eq!(leader_gauge(2), 0.0);

    // A request that reaches the dead replica may fail, but none may get the wrong answer.
    let check_admission = |_| {
        cluster.kubectl_error(team_policy::BAD_REQUEST);
        let good = cluster.try_kubectl(team_policy::GOOD_REQUEST);
        assert!(
            good.is_success() || good.stderr.contains("failed calling webhook"),
            "{good:?}"
        );
    };
    repeat_while(check_admission, || {
        cluster.crash();
        wait_until("the second replica to lead", || leader_gauge(2) == 1.0);
    });
    team_policy::assert_enforced(&cluster);

    let rule = r#"
        generate:
          apiVersion: v1
          kind: ConfigMap
          name: team-x
          namespace: default
          data:
            data: {a: b}
    "#;
    cluster.apply_and_wait_ready(&one_rule_policy("later", "Namespace", rule));
    cluster.kubectl("create namespace trigger");
    cluster.wait_for_field("configmap team-x", "/data", json!({"a": "b"}));
}

#[test]
fn a_policy_is_registered_and_ready_only_when_every_replica_has_loaded_it() {
    // The Lease of a replica that stays alive, but never reports that it has loaded a policy.
    const SLOW_REPLICA: &str = r#"
        apiVersion: coordination.k8s.io/v1
        kind: Lease
        metadata:
          name: lintel-replica-slow
          namespace: lintel
        spec:
          leaseTransitions: $COUNT
    "#;
    let cluster = Installed::new();
    let heartbeat =
        |count: usize| cluster.apply(&SLOW_REPLICA.replace("$COUNT", &count.to_string()));

    heartbeat(0);
    repeat_while(heartbeat, || {
        cluster.apply(team_policy::POLICY);
        wait_until("the leader to load the policy", || {
            cluster.metric("kyverno_policy_rule_info_total", &["teams"]) == 1.0
        });
        // Each label triggers a reconcile. The second one began after the policy was loaded.
        for label in ["a", "b"] {
            let before = cluster.reconcile_count("upkeep");
            cluster.kubectl(&format!("label {RESOURCE_WEBHOOKS} {label}=1"));
            wait_until("another reconcile", || {
                cluster.reconcile_count("upkeep") > before
            });
        }
        assert_eq!(cluster.get(RESOURCE_WEBHOOKS)["webhooks"], Value::Null);
        assert_eq!(cluster.get("clusterpolicy teams")["status"], Value::Null);
    });

    cluster.kubectl("delete lease lintel-replica-slow -n lintel");
    cluster.wait_for_field("clusterpolicy teams", "/status/conditions/0/status", "True");
    team_policy::assert_enforced(&cluster);
    assert_an_unseen_generation_is_refused(&cluster);
}

/// A webhook's path names the generation of each policy. A replica that has not seen that
/// generation refuses the request, unless the policy is gone.
fn assert_an_unseen_generation_is_refused(cluster: &Installed) {
    let http_status = |path: &str| {
        let url = format!(
            "https://127.0.0.1:{}{path}?timeout=4s",
            cluster.port("https")
        );
        let mut curl = tool("curl");
        curl.args(["-sk", "--data-binary", "@-", "--output", "/dev/null"])
            .args(["--write-out", "%{http_code}", &url]);
        let review = admission_review("{apiVersion: v1, kind: Secret}");
        run(&mut curl, &review.to_string()).success()
    };
    let configuration = cluster.get(RESOURCE_WEBHOOKS);
    let registered = &configuration["webhooks"][0]["clientConfig"]["service"]["path"];
    let registered = registered.as_str().unwrap();
    let next_generation = registered.replace(".1/all/teams/", ".2/all/teams/");
    let deleted_policy = next_generation.replace("teams", "gone");

    assert_eq!(http_status(registered), "200");
    assert_eq!(http_status(&next_generation), "503");
    assert_eq!(http_status(&deleted_policy), "200");
}
