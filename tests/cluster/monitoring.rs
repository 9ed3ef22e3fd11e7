//! The chart's dashboard and alerts in a real Prometheus, and `lintel recover`.

use std::process::{Child, Stdio};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::harness::fixtures::{later_policy, team_policy};
use crate::harness::{Installed, RESOURCE_WEBHOOKS};
use crate::support::{
    Folder, assert_contains, elements, free_address, helm, http_get, run, tool, wait_until, yaml,
};

/// A running Prometheus that scrapes lintel every second.
struct Prometheus {
    child: Child,
    address: String,
    _folder: Folder,
}

impl Prometheus {
    fn start(metrics_port: u64, rules: &Value) -> Self {
        let configuration = format!(
            "
            global:
              scrape_interval: 1s
              evaluation_interval: 1s
            rule_files: [rules.yaml]
            scrape_configs:
              - job_name: lintel-svc-metrics
                static_configs:
                  - targets: ['127.0.0.1:{metrics_port}']"
        );
        let folder = Folder::with_files(&[
            ("prometheus.yaml", &configuration),
            ("rules.yaml", &rules.to_string()),
        ]);
        let mut promtool = tool("promtool");
        promtool.current_dir(folder.root());
        run(promtool.args(["check", "rules", "rules.yaml"]), "").success();

        let address = free_address().to_string();
        let child = tool("prometheus")
            .current_dir(folder.root())
            .args(["--config.file=prometheus.yaml", "--storage.tsdb.path=data"])
            .args(["--web.listen-address", &address])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self {
            child,
            address,
            _folder: folder,
        }
    }

    /// Waits until a PromQL query has a result.
    #[track_caller]
    fn wait_for_result(&self, query: &str) {
        let encoded = utf8_percent_encode(query, NON_ALPHANUMERIC);
        let path = format!("/api/v1/query?query={encoded}");
        wait_until(query, || {
            let Ok(body) = http_get(&self.address, &path) else {
                return false;
            };
            let response: Value = serde_json::from_str(&body).unwrap();
            !elements(&response["data"]["result"]).is_empty()
        });
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        // Both calls fail harmlessly if the process has already exited.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns the object that the chart renders for `alerts` or `dashboard`.
fn render(feature: &str) -> Value {
    let rendered = helm(&format!(
        "template lintel charts/lintel --kube-version 1.34.0 \
         --show-only templates/monitoring.yaml --set {feature}.enabled=true"
    ));
    yaml(&rendered.success())
}

#[test]
fn prometheus_fills_the_dashboard_and_fires_the_alerts() {
    let policy = r#"
        apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata:
          name: teams
        spec:
          rules:
            - name: r
              match:
                any:
                  - resources:
                      kinds: [ConfigMap]
                      namespaceSelector:
                        matchLabels:
                          kubernetes.io/metadata.name: default
              validate:
                failureAction: Enforce
                pattern:
                  metadata:
                    name: team-* | kube-*
    "#;
    let cluster = Installed::new();
    let prometheus = Prometheus::start(cluster.port("metrics"), &render("alerts")["spec"]);
    cluster.apply_and_wait_ready(policy);
    team_policy::assert_enforced(&cluster);
    run(
        tool("promtool").args(["check", "metrics"]),
        &cluster.metrics(),
    )
    .success();

    let dashboard = yaml(render("dashboard")["data"]["lintel.json"].as_str().unwrap());
    let panels = elements(&dashboard["panels"]);
    assert_eq!(panels.len(), 9);
    for panel in panels {
        prometheus.wait_for_result(panel["targets"][0]["expr"].as_str().unwrap());
    }

    a_pause_warns_and_fires_an_alert(&cluster, &prometheus);

    cluster.while_down(|| {
        cluster.install_crds(&later_policy::crd());
        cluster.apply(&later_policy::named("stored"));
    });
    prometheus.wait_for_result(r#"ALERTS{alertname="LintelPolicyUnenforced", kind="LaterPolicy"}"#);
}

fn a_pause_warns_and_fires_an_alert(cluster: &Installed, prometheus: &Prometheus) {
    cluster.pause_lintel();
    cluster.wait_until_allowed(team_policy::BAD_REQUEST);
    let warnings = cluster.try_kubectl(team_policy::BAD_REQUEST).stderr;
    assert_contains(&warnings, "lintel is paused, or it would have denied this");

    // The policy stays on its webhook, so it is in force as soon as the pause ends.
    cluster.wait_for_field(RESOURCE_WEBHOOKS, "/webhooks/0/failurePolicy", "Ignore");
    let webhook = cluster.get(RESOURCE_WEBHOOKS)["webhooks"][0].take();
    assert_eq!(webhook["name"], "validate.lintel.svc-fail");

    prometheus
        .wait_for_result(r#"ALERTS{alertname="LintelPaused", mode="audit", alertstate="firing"}"#);
}

#[test]
fn recover_unlocks_a_cluster_whose_webhook_is_down_and_outlasts_a_restart() {
    let cluster = Installed::new();
    let recover = |flags: &str| {
        let arguments = format!("recover --kubeconfig kubeconfig {flags}");
        cluster.folder().lintel(&arguments)
    };
    cluster.apply_and_wait_ready(team_policy::POLICY);
    cluster.crash();
    assert_contains(
        &cluster.kubectl_error(team_policy::GOOD_REQUEST),
        "failed calling webhook",
    );

    assert_contains(
        &recover("--namespace other").failure(),
        "there is no release other",
    );
    recover("").success();
    cluster.wait_until_allowed(team_policy::BAD_REQUEST);

    cluster.helm_upgrade("");
    cluster.restart();
    cluster.wait_for_field(
        "clusterpolicy teams",
        "/status/conditions/0/reason",
        "Paused",
    );
    cluster.assert_none("validatingwebhookconfigurations");
    cluster.wait_for_metric("lintel_paused", &[r#"mode="off""#], 1.0);

    recover("--resume").success();
    cluster.wait_for_field("clusterpolicy teams", "/status/conditions/0/status", "True");
    team_policy::assert_enforced(&cluster);
}
