//! Requests go on being judged while certificates and replicas change.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::{
    Folder, Installed, TeamRule, eventually, meanwhile, policy, review, run, sum_of, tool,
};

const CONFIGURATION: &str = "validatingwebhookconfiguration lintel-resource-validating-webhook-cfg";

/// A new connection that trusts what the API server is told to trust. The API server would keep its
/// old one.
fn handshake(cluster: &Installed, port: &str) -> String {
    let registered = cluster.get(CONFIGURATION).unwrap();
    let bundle = BASE64_STANDARD.decode(
        registered["webhooks"][0]["clientConfig"]["caBundle"]
            .as_str()
            .unwrap(),
    );
    let folder = Folder::with(&[("ca.crt", &String::from_utf8(bundle.unwrap()).unwrap())]);
    let flags = format!(
        "s_client -connect 127.0.0.1:{port} -CAfile ca.crt -verify_return_error -verify_hostname lintel-svc.lintel.svc"
    );
    let shown = run(
        tool("openssl")
            .current_dir(folder.root())
            .args(flags.split(' ')),
        "",
    )
    .ok();
    shown.split("CERTIFICATE-----").nth(1).unwrap().into()
}

#[test]
fn a_new_ca_and_certificate_fail_no_request() {
    let cluster = Installed::with("");
    cluster.enact(&TeamRule::policy());
    let port = cluster.port("https");
    let first = handshake(&cluster, &port);
    let key = || cluster.get("secret lintel-tls -n lintel").unwrap()["data"]["ca.key"].take();
    let first_key = key();

    let step = || {
        TeamRule::assert_in_force(&cluster);
        handshake(&cluster, &port);
    };
    let steps = meanwhile(step, || {
        cluster
            .kubectl(r#"patch secret lintel-tls -n lintel -p {"data":{"ca.key":null}}"#)
            .ok();
        eventually("a new certificate to be served", || {
            (handshake(&cluster, &port) != first).then_some(())
        });
    });
    step();
    assert!(steps > 0 && ![first_key, Value::Null].contains(&key()));
}

#[test]
fn when_the_leader_is_killed_the_other_replica_admits_and_takes_over() {
    let cluster = Installed::with("");
    cluster.enact(&TeamRule::policy());
    cluster.script("restart", "2").ok();
    let leads = |replica| sum_of(&cluster.metrics_of(replica), "lintel_leader", &[]);
    assert_eq!((leads(1), leads(2)), (1.0, 0.0));

    // A request that reaches the dead replica may fail, but none may get the wrong answer.
    let step = || {
        cluster.kubectl(TeamRule::DENIED).refused();
        let admitted = cluster.kubectl(TeamRule::ADMITTED);
        assert!(
            admitted.code == 0 || admitted.stderr.contains("failed calling webhook"),
            "{admitted:?}"
        );
    };
    meanwhile(step, || {
        cluster.crash("lintel");
        eventually("the other to lead", || (leads(2) == 1.0).then_some(()));
    });
    TeamRule::assert_in_force(&cluster);

    let made = "generate: {apiVersion: v1, kind: ConfigMap, name: team-x, namespace: default, data: {data: {a: b}}}";
    cluster.enact(&policy("later", "", "Namespace", made));
    cluster.kubectl("create namespace trigger").ok();
    cluster.awaits("configmap team-x", "/data", json!({"a": "b"}));
}

#[test]
fn a_policy_is_registered_and_ready_only_when_every_replica_holds_it() {
    let cluster = Installed::with("");
    let lease = |renewed: usize| {
        format!(
            "{{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {{name: lintel-replica-slow, namespace: lintel}}, spec: {{leaseTransitions: {renewed}}}}}"
        )
    };
    let beats = std::sync::atomic::AtomicUsize::new(0);
    let beat = || {
        drop(
            cluster
                .apply(&lease(
                    beats.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
                ))
                .ok(),
        )
    };
    beat();
    meanwhile(beat, || {
        cluster.apply(&TeamRule::policy()).ok();
        let holds = || cluster.metric("kyverno_policy_rule_info_total", &["teams"]) == 1.0;
        eventually("the leader to hold it", || holds().then_some(()));
        // The leader's rounds that follow from here have all seen the policy.
        let rounds = || cluster.metric("kyverno_controller_reconcile_total", &["upkeep"]);
        for label in ["a", "b"] {
            let before = rounds();
            cluster
                .kubectl(&format!("label {CONFIGURATION} {label}=1"))
                .ok();
            eventually("another round", || (rounds() > before).then_some(()));
        }
        assert_eq!(cluster.get(CONFIGURATION).unwrap()["webhooks"], Value::Null);
        assert_eq!(
            cluster.get("clusterpolicy teams").unwrap()["status"],
            Value::Null
        );
    });
    cluster
        .kubectl("delete lease lintel-replica-slow -n lintel")
        .ok();
    cluster.awaits(
        "clusterpolicy teams",
        "/status/conditions/0/status",
        json!("True"),
    );
    TeamRule::assert_in_force(&cluster);

    // The path names the policy's version. A replica that has not seen it refuses, unless the
    // policy is gone.
    let registered = cluster.get(CONFIGURATION).unwrap();
    let path = registered["webhooks"][0]["clientConfig"]["service"]["path"]
        .as_str()
        .unwrap();
    let status = |path: &str| {
        let url = format!(
            "https://127.0.0.1:{}{path}?timeout=4s",
            cluster.port("https")
        );
        let flags = [
            "-sk",
            "--data-binary",
            "@-",
            "--output",
            "/dev/null",
            "--write-out",
            "%{http_code}",
            &url,
        ];
        run(
            tool("curl").args(flags),
            &review("{apiVersion: v1, kind: Secret}").to_string(),
        )
        .ok()
    };
    let later = path.replace(".1/all/teams/", ".2/all/teams/");
    assert_eq!(
        [
            status(path),
            status(&later),
            status(&later.replace("teams", "gone"))
        ],
        ["200", "503", "200"]
    );
}
