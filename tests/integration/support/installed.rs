//! lintel as its chart installs it, run by `scripts/local-cluster`.

use std::ops::Deref;
use std::process::Command;

use super::{
    ControlPlane, Folder, LINTEL, Ran, eventually, fetch, policy, project, run, sum_of, tool,
};

pub struct Installed(ControlPlane);

/// The arguments are split at spaces.
pub fn helm(arguments: &str) -> Ran {
    run(
        tool("helm")
            .current_dir(project("."))
            .args(arguments.split_whitespace()),
        "",
    )
}

impl Installed {
    pub fn with(helm_arguments: &str) -> Self {
        let installed = Self(ControlPlane(Folder::with(&[])));
        installed.script("up", helm_arguments).ok();
        installed
    }

    /// A control plane in which lintel is yet to be installed.
    pub fn bare() -> Self {
        Self(ControlPlane::start())
    }

    pub fn script(&self, verb: &str, arguments: &str) -> Ran {
        let mut script = Command::new(project("scripts/local-cluster"));
        script
            .env("LINTEL", LINTEL)
            .current_dir(project("."))
            .arg(verb)
            .arg(self.folder().root());
        run(script.args(arguments.split_whitespace()), "")
    }

    pub fn folder(&self) -> &Folder {
        &self.0.0
    }

    pub fn helm(&self, arguments: &str) -> Ran {
        helm(&format!(
            "{arguments} --namespace lintel --kubeconfig {}",
            self.kubeconfig()
        ))
    }

    /// Kills a replica, `lintel` or `lintel-N`, and takes it out of the Service as Kubernetes
    /// would.
    pub fn crash(&self, replica: &str) {
        let pid = self.folder().read(&format!("{replica}.pid"));
        run(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -KILL {pid}")),
            "",
        )
        .ok();
        self.kubectl(&format!("delete endpointslice {replica} -n lintel"))
            .ok();
    }

    /// Makes changes that lintel hears nothing of, and starts it again.
    pub fn while_down(&self, change: impl FnOnce()) {
        self.crash("lintel");
        self.kubectl("delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all")
            .ok();
        let probe = policy("probe", "", "Pod", "validate: {deny: {}}");
        eventually("the webhooks to go", || {
            (self
                .kubectl_with("create --dry-run=server -f -", &probe)
                .code
                == 0)
                .then_some(())
        });
        change();
        self.script("restart", "").ok();
    }

    /// Gives lintel every right to some resources.
    pub fn grant(&self, resources: &str) {
        let name = resources.replace(',', "-");
        self.kubectl(&format!(
            "create clusterrole {name} --verb * --resource {resources}"
        ))
        .ok();
        self.kubectl(&format!(
            "create clusterrolebinding {name} --clusterrole {name} --serviceaccount lintel:lintel"
        ))
        .ok();
    }

    pub fn log(&self) -> String {
        self.folder().read("lintel.log")
    }

    /// Installs the kind Widget, and gives lintel every right to it.
    pub fn add_widgets(&self) {
        self.apply(super::WIDGETS).ok();
        self.awaits_crds();
        self.grant("widgets.example.com");
    }

    /// Waits for an event that holds all of `parts`.
    #[track_caller]
    pub fn awaits_event(&self, parts: &[&str]) {
        let is_it = |line: &str| parts.iter().all(|part| line.contains(part));
        eventually(&format!("an event with {parts:?}"), || {
            self.kubectl("get events -A")
                .ok()
                .lines()
                .any(is_it)
                .then_some(())
        });
    }

    /// The port named `https` or `metrics`.
    pub fn port(&self, name: &str) -> String {
        let path = format!(
            r#"{{.items[0].spec.template.spec.containers[0].ports[?(@.name=="{name}")].containerPort}}"#
        );
        self.kubectl(&format!(
            "get deployments -A -l app.kubernetes.io/name=lintel -o jsonpath={path}"
        ))
        .ok()
    }

    pub fn metrics_of(&self, replica: u8) -> String {
        fetch(&format!(
            "http://127.0.0.{replica}:{}/metrics",
            self.port("metrics")
        ))
        .ok()
    }

    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        sum_of(&self.metrics_of(1), name, labels)
    }
}

impl Deref for Installed {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.0
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        self.script("down", "");
        if std::thread::panicking() {
            eprintln!(
                "{}",
                std::fs::read_to_string(self.folder().path("lintel.log")).unwrap_or_default()
            );
        }
    }
}
