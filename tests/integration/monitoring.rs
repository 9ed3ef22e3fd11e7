//! A real Prometheus scrapes lintel and evaluates the chart's rules, and the switch for a bad day
//! raises one.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{
    Folder, Installed, TeamRule, WIDGETS, assert_has, eventually, free_address, helm, run, tool,
    yaml,
};

struct Prometheus {
    child: Child,
    address: String,
    _folder: Folder,
}

impl Prometheus {
    fn scraping(port: &str, rules: &Value) -> Self {
        let configuration = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "lintel-svc-metrics", "static_configs": [{"targets": [format!("127.0.0.1:{port}")]}]}],
        });
        let folder = Folder::with(&[
            ("prometheus.yaml", &configuration.to_string()),
            ("rules.yaml", &rules.to_string()),
        ]);
        run(
            tool("promtool")
                .current_dir(folder.root())
                .args(["check", "rules", "rules.yaml"]),
            "",
        )
        .ok();
        let address = free_address().to_string();
        let flags = [
            "--config.file=prometheus.yaml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ];
        let child = tool("prometheus")
            .current_dir(folder.root())
            .args(flags)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self {
            child,
            address,
            _folder: folder,
        }
    }

    fn awaits(&self, query: &str) {
        let url = format!("http://{}/api/v1/query", self.address);
        let form = format!("query={query}");
        eventually(query, || {
            let answer = run(
                tool("curl").args(["-sS", "--data-urlencode", &form, &url]),
                "",
            )
            .stdout;
            serde_json::from_str::<Value>(&answer).ok()?["data"]["result"]
                .get(0)
                .map(drop)
        });
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn rendered(feature: &str) -> Value {
    let only = "--show-only templates/monitoring.yaml --kube-version 1.34.0";
    yaml(
        &helm(&format!(
            "template lintel charts/lintel {only} --set {feature}.enabled=true"
        ))
        .ok(),
    )
}

#[test]
fn prometheus_fills_the_dashboard_and_alerts_while_lintel_is_paused() {
    let cluster = Installed::with("");
    let prometheus = Prometheus::scraping(&cluster.port("metrics"), &rendered("alerts")["spec"]);
    cluster.enact(&TeamRule::policy().replace(
        "kinds:",
        "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}, kinds:",
    ));
    TeamRule::assert_in_force(&cluster);
    run(
        tool("promtool").args(["check", "metrics"]),
        &cluster.metrics_of(1),
    )
    .ok();
    let dashboard = yaml(
        rendered("dashboard")["data"]["lintel.json"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(dashboard["panels"].as_array().unwrap().len(), 9);
    for panel in dashboard["panels"].as_array().unwrap() {
        prometheus.awaits(panel["targets"][0]["expr"].as_str().unwrap());
    }

    cluster
        .kubectl("create configmap lintel-pause -n lintel --from-literal=mode=audit")
        .ok();
    let warned = eventually("the pause", || {
        Some(cluster.kubectl(TeamRule::DENIED)).filter(|ran| ran.code == 0)
    });
    assert_has(
        &warned.stderr,
        &["lintel is paused, or it would have denied this"],
    );
    // The policy stays on its webhook, so it is in force the moment that the pause ends.
    let webhooks = "validatingwebhookconfiguration lintel-resource-validating-webhook-cfg";
    cluster.awaits(webhooks, "/webhooks/0/failurePolicy", json!("Ignore"));
    assert_eq!(
        cluster.get(webhooks).unwrap()["webhooks"][0]["name"],
        "validate.lintel.svc-fail"
    );
    prometheus.awaits(r#"ALERTS{alertname="LintelPaused", mode="audit", alertstate="firing"}"#);

    cluster.while_down(|| {
        let crd = WIDGETS.replace("example.com", "policies.kyverno.io");
        cluster
            .apply(
                &crd.replace("widgets", "laterpolicies")
                    .replace("Widget", "LaterPolicy"),
            )
            .ok();
        cluster.awaits_crds();
        cluster
            .apply(
                "{apiVersion: policies.kyverno.io/v1, kind: LaterPolicy, metadata: {name: stored}}",
            )
            .ok();
    });
    prometheus.awaits(r#"ALERTS{alertname="LintelPolicyUnenforced", kind="LaterPolicy"}"#);
}

#[test]
fn recover_unlocks_a_cluster_whose_webhook_is_down_and_outlasts_a_restart() {
    let cluster = Installed::with("");
    let recover = |flags: &str| {
        cluster
            .folder()
            .lintel(&format!("recover --kubeconfig kubeconfig {flags}"), "")
    };
    cluster.enact(&TeamRule::policy());
    cluster.crash("lintel");
    assert_has(
        &cluster.kubectl(TeamRule::ADMITTED).refused(),
        &["failed calling webhook"],
    );

    assert_has(
        &recover("--namespace other").refused(),
        &["there is no release other"],
    );
    recover("").ok();
    eventually("the cluster to be unlocked", || {
        (cluster.kubectl(TeamRule::DENIED).code == 0).then_some(())
    });
    cluster
        .helm("upgrade lintel charts/lintel --reuse-values")
        .ok();
    cluster.script("restart", "").ok();
    cluster.awaits(
        "clusterpolicy teams",
        "/status/conditions/0/reason",
        json!("Paused"),
    );
    assert_eq!(cluster.names("validatingwebhookconfigurations"), [""; 0]);
    assert_eq!(cluster.metric("lintel_paused", &[r#"mode="off""#]), 1.0);

    recover("--resume").ok();
    cluster.awaits(
        "clusterpolicy teams",
        "/status/conditions/0/status",
        json!("True"),
    );
    TeamRule::assert_in_force(&cluster);
}
