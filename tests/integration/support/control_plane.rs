//! A real etcd, API server and controller manager on loopback.

use std::process::Command;

use serde_json::Value;

use super::{Folder, Ran, project, run, tool};

pub struct ControlPlane(Folder);

impl ControlPlane {
    pub fn start() -> Self {
        let cluster = Self(Folder::with(&[]));
        cluster.script("up").ok();
        cluster
    }

    fn script(&self, verb: &str) -> Ran {
        run(Command::new(project("scripts/control-plane")).arg(verb).arg(self.0.root()), "")
    }

    pub fn kubeconfig(&self) -> String {
        self.0.path("kubeconfig").display().to_string()
    }

    /// The flags that have lintel join this cluster and be called by it, on a port that is free now.
    pub fn flags(&self) -> String {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        format!("--kubeconfig {} --listen {address} --webhook-url https://{address}", self.kubeconfig())
    }

    /// The arguments are split at spaces.
    pub fn kubectl_with(&self, arguments: &str, stdin: &str) -> Ran {
        let mut kubectl = tool("kubectl");
        kubectl
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.0.path("cache"))
            .current_dir(project("."));
        run(kubectl.args(arguments.split_whitespace()), stdin)
    }

    pub fn kubectl(&self, arguments: &str) -> Ran {
        self.kubectl_with(arguments, "")
    }

    pub fn apply(&self, manifests: &str) -> Ran {
        self.kubectl_with("apply -f -", &format!("---\n{manifests}"))
    }

    pub fn get(&self, what: &str) -> Option<Value> {
        serde_json::from_str(&self.kubectl(&format!("get {what} --ignore-not-found -o json")).ok()).ok()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.script("down");
    }
}
