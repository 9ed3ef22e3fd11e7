//! A real etcd, API server and controller manager on loopback.

use std::process::Command;

use serde_json::Value;

use super::{Folder, Ran, eventually, project, run, tool};

pub struct ControlPlane(pub Folder);

impl ControlPlane {
    pub fn start() -> Self {
        let cluster = Self(Folder::with(&[]));
        cluster.script("up").ok();
        cluster
    }

    /// With lintel's CRDs, for a lintel that runs without its chart.
    pub fn with_crds() -> Self {
        let cluster = Self::start();
        cluster.kubectl("create -f charts/lintel/files/crds").ok();
        cluster.awaits_crds();
        cluster
    }

    fn script(&self, verb: &str) -> Ran {
        run(
            Command::new(project("scripts/control-plane"))
                .arg(verb)
                .arg(self.0.root()),
            "",
        )
    }

    pub fn outage(&self, seconds: u8) {
        run(
            Command::new(project("scripts/control-plane"))
                .arg("outage")
                .arg(self.0.root())
                .arg(seconds.to_string()),
            "",
        )
        .ok();
    }

    pub fn kubeconfig(&self) -> String {
        self.0.path("kubeconfig").display().to_string()
    }

    /// The flags that have lintel join this cluster and be called by it, on a port that is free
    /// now.
    pub fn flags(&self) -> String {
        let address = super::free_address();
        format!(
            "--kubeconfig {} --listen {address} --webhook-url https://{address}",
            self.kubeconfig()
        )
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

    /// Applies policies, and waits until they are in force.
    pub fn enact(&self, policies: &str) {
        self.apply(policies).ok();
        self.kubectl("wait --for=condition=Ready --timeout=90s clusterpolicies,policies --all --all-namespaces").ok();
    }

    /// kubectl's wait fails on a CRD that has no conditions yet.
    pub fn awaits_crds(&self) {
        eventually("the CRDs", || {
            (self
                .kubectl("wait --for=condition=Established crds --all")
                .code
                == 0)
                .then_some(())
        });
    }

    /// The names of some objects.
    pub fn names(&self, what: &str) -> Vec<String> {
        let listed = self
            .kubectl(&format!(
                "get {what} --no-headers -o custom-columns=:.metadata.name"
            ))
            .ok();
        listed.split_whitespace().map(str::to_owned).collect()
    }

    /// Waits until a part of an object is as wanted. An absent object is null.
    #[track_caller]
    pub fn awaits(&self, what: &str, pointer: &str, wanted: Value) {
        let found = || {
            self.get(what)
                .and_then(|object| object.pointer(pointer).cloned())
                .unwrap_or_default()
        };
        eventually(&format!("{what} to have {wanted} at {pointer:?}"), || {
            (found() == wanted).then_some(())
        });
    }

    pub fn get(&self, what: &str) -> Option<Value> {
        serde_json::from_str(
            &self
                .kubectl(&format!("get {what} --ignore-not-found -o json"))
                .ok(),
        )
        .ok()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.script("down");
    }
}
