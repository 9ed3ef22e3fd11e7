//! lintel as its chart installs it, run by `scripts/local-cluster`.

use std::ops::Deref;

use super::pool::Baseline;
use super::{ControlPlane, fixtures};
use crate::support::{
    AUDIT_EVERYTHING, Output, elements, helm, http_get, kill, one_rule_policy, sum_metric,
    wait_until,
};

/// The configuration that holds the webhooks of validate and generate rules.
pub const RESOURCE_WEBHOOKS: &str =
    "validatingwebhookconfiguration lintel-resource-validating-webhook-cfg";

/// A control plane that one test has to itself, with a lintel process that was started for that
/// test. lintel runs with the chart's arguments and as the chart's ServiceAccount.
pub struct Installed(ControlPlane);

impl Installed {
    /// Uses the chart's default values.
    pub fn new() -> Self {
        let cluster = Self(ControlPlane::borrow(Baseline::ChartInstalled));
        cluster.start_and_wait_for_webhooks("lintel");
        cluster
    }

    /// Sets chart values with Helm arguments such as `--set workers=1`, before lintel first starts.
    pub fn with_values(helm_arguments: &str) -> Self {
        let cluster = Self(ControlPlane::borrow(Baseline::ChartInstalled));
        // The CRDs are installed already, and Helm keeps them. Skipping them halves the upgrade.
        cluster.helm_upgrade(&format!("--set crds.install=false {helm_arguments}"));
        cluster.start_and_wait_for_webhooks("lintel");
        cluster
    }

    /// Installs a release with another name, in the namespace of that name.
    pub fn as_release(release: &str, helm_arguments: &str) -> Self {
        let cluster = Self::without_release();
        cluster
            .instance()
            .install_chart(&format!("--namespace {release} {helm_arguments}"));
        cluster.start_and_wait_for_webhooks(release);
        cluster
    }

    /// Leaves it to the test to install a release and to [`start`](Self::start) it.
    pub fn without_release() -> Self {
        Self(ControlPlane::new())
    }

    /// Starts the lintel process of an installed release.
    pub fn start(&self, release: &str) {
        self.local_cluster("run", release);
    }

    fn start_and_wait_for_webhooks(&self, release: &str) {
        self.start(release);
        let configuration =
            format!("validatingwebhookconfiguration {release}-resource-validating-webhook-cfg");
        wait_until("lintel to register its webhooks", || {
            self.exists(&configuration)
        });
    }

    /// Stops lintel gracefully if it is running, and starts it with the Deployment's arguments.
    pub fn restart(&self) {
        self.local_cluster("restart", "");
    }

    pub fn start_second_replica(&self) {
        self.local_cluster("restart", "2");
    }

    fn local_cluster(&self, verb: &str, arguments: &str) {
        self.instance()
            .run_script("local-cluster", verb, arguments)
            .success();
    }

    /// Kills the first replica, and takes it out of the Service as Kubernetes would.
    pub fn crash(&self) {
        let pid = self.folder().read("lintel.pid");
        kill("KILL", pid.trim().parse().unwrap());
        self.kubectl("delete endpointslice lintel -n lintel");
    }

    /// Crashes lintel, makes changes that none of its webhooks see, and starts it again.
    pub fn while_down<T>(&self, make_changes: impl FnOnce() -> T) -> T {
        self.crash();
        self.delete_webhook_configurations();
        let probe = one_rule_policy("probe", "Pod", AUDIT_EVERYTHING);
        wait_until("the API server to stop calling lintel", || {
            self.dry_run(&probe).is_success()
        });

        let result = make_changes();
        self.restart();
        result
    }

    /// Runs Helm in the namespace `lintel`. The arguments are split at spaces.
    pub fn helm(&self, arguments: &str) -> Output {
        let kubeconfig = self.kubeconfig();
        helm(&format!(
            "{arguments} --namespace lintel --kubeconfig {kubeconfig}"
        ))
    }

    /// Changes chart values. A running lintel keeps its old arguments until it is restarted.
    #[track_caller]
    pub fn helm_upgrade(&self, arguments: &str) {
        // The API server validates the manifests anyway, and Helm's own check is slow.
        let upgrade = "upgrade lintel charts/lintel --reuse-values --disable-openapi-validation";
        self.helm(&format!("{upgrade} {arguments}")).success();
    }

    /// Gives lintel every permission on a resource type.
    pub fn grant(&self, resource: &str) {
        self.kubectl(&format!(
            "create clusterrole {resource} --verb * --resource {resource}"
        ));
        self.bind_cluster_role(resource);
    }

    /// Binds a ClusterRole to lintel's ServiceAccount.
    pub fn bind_cluster_role(&self, role: &str) {
        self.kubectl(&format!(
            "create clusterrolebinding lintel-{role} --clusterrole {role} \
             --serviceaccount lintel:lintel"
        ));
    }

    /// Installs the kind Widget, and gives lintel every permission on it.
    pub fn add_widgets(&self) {
        self.install_crds(fixtures::WIDGET_CRD);
        self.grant("widgets.example.com");
    }

    pub fn log(&self) -> String {
        self.folder().read("lintel.log")
    }

    /// Returns the container port named `https` or `metrics`.
    pub fn port(&self, name: &str) -> u64 {
        let path = "/apis/apps/v1/deployments?labelSelector=app.kubernetes.io/name=lintel";
        let deployments = self.api.get(path).unwrap();
        let container = &deployments["items"][0]["spec"]["template"]["spec"]["containers"][0];
        let ports = elements(&container["ports"]);
        let port = ports.iter().find(|port| port["name"] == name).unwrap();
        port["containerPort"].as_u64().unwrap()
    }

    /// Returns the metrics page of replica 1 or 2.
    pub fn replica_metrics(&self, replica: u8) -> String {
        let address = format!("127.0.0.{replica}:{}", self.port("metrics"));
        http_get(&address, "/metrics").unwrap()
    }

    pub fn metrics(&self) -> String {
        self.replica_metrics(1)
    }

    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        sum_metric(&self.metrics(), name, labels)
    }

    /// lintel updates a metric a moment after the write that it counts, or on a timer.
    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[&str], expected: f64) {
        wait_until(&format!("{name} with {labels:?} to be {expected}"), || {
            self.metric(name, labels) == expected
        });
    }

    /// Returns how often a controller has reconciled since lintel started.
    pub fn reconcile_count(&self, controller: &str) -> f64 {
        self.metric("kyverno_controller_reconcile_total", &[controller])
    }
}

impl Deref for Installed {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.0
    }
}
