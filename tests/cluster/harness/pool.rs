//! Keeps control planes running between tests.
//!
//! Starting an API server and installing the chart costs more CPU than most tests do. So a test
//! borrows a running control plane, which is first rolled back to a snapshot: either the empty
//! cluster, or the cluster with the chart installed and lintel not yet started.

use std::process::Command;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use super::Client;
use super::api::Resource;
use super::etcd::{Etcd, Snapshot};
use crate::support::{
    Folder, LINTEL, Output, command, elements, repo_path, reserve_ports, run, tools_path, wait_for,
    wait_until,
};

/// Each control plane takes up to 1 GiB of memory. Further tests wait for a free one.
const MAX_BORROWED: usize = 8;
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(30);

static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle: Vec::new(),
    borrowed: 0,
});
static RETURNED: Condvar = Condvar::new();

struct Pool {
    idle: Vec<Instance>,
    borrowed: usize,
}

/// The state that a test starts from.
#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    Empty,
    ChartInstalled,
}

/// One of the [`MAX_BORROWED`] permissions to use a control plane.
pub struct Permit(());

impl Permit {
    pub fn acquire() -> Self {
        let is_full = |pool: &mut Pool| pool.borrowed == MAX_BORROWED;
        let mut pool = RETURNED.wait_while(POOL.lock().unwrap(), is_full).unwrap();
        pool.borrowed += 1;
        Self(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        POOL.lock().unwrap().borrowed -= 1;
        RETURNED.notify_one();
    }
}

/// Returns a control plane in the given state: an idle one if possible, and otherwise a new one.
pub fn take(baseline: Baseline) -> Instance {
    while let Some(mut instance) = take_idle(baseline) {
        if instance.reset(baseline) {
            return instance;
        }
    }
    let mut instance = Instance::start(&[]);
    if baseline == Baseline::ChartInstalled {
        instance.install_default_chart();
    }
    instance
}

/// Prefers a control plane that was last used with the same baseline.
fn take_idle(baseline: Baseline) -> Option<Instance> {
    let idle = &mut POOL.lock().unwrap().idle;
    let wants_chart = baseline == Baseline::ChartInstalled;
    let best = idle
        .iter()
        .position(|instance| instance.with_chart.is_some() == wants_chart);
    match best {
        Some(index) => Some(idle.remove(index)),
        None => idle.pop(),
    }
}

pub fn give_back(instance: Instance) {
    POOL.lock().unwrap().idle.push(instance);
}

/// A running etcd, API server and controller manager. Dropping it stops them.
pub struct Instance {
    pub folder: Folder,
    pub client: Client,
    etcd: Etcd,
    empty: Checkpoint,
    with_chart: Option<Checkpoint>,
}

/// The objects of a cluster, and the resource types that it served at the time.
struct Checkpoint {
    objects: Snapshot,
    resources: Vec<Resource>,
}

impl Checkpoint {
    fn take(etcd: &Etcd, client: &Client) -> Self {
        Self {
            objects: etcd.snapshot(),
            resources: client.api.discover(),
        }
    }

    /// Returns false if the cluster cannot be rolled back.
    fn restore(&self, etcd: &Etcd, client: &Client) -> bool {
        if !etcd.restore(&self.objects) {
            return false;
        }
        // The API server is not built for changes behind its back, and now and then its discovery
        // never follows. The test then gets another control plane.
        let deadline = Instant::now() + DISCOVERY_PATIENCE;
        wait_for("discovery to follow the rollback", || {
            let served = client.api.discover();
            let differing: Vec<_> = (served.iter().chain(&self.resources))
                .filter(|resource| served.contains(resource) != self.resources.contains(resource))
                .collect();
            if differing.is_empty() {
                return Some(true);
            }
            (Instant::now() > deadline).then(|| {
                eprintln!("discovery has not followed the rollback for {differing:?}");
                false
            })
        })
    }
}

impl Instance {
    pub fn start(api_server_flags: &[&str]) -> Self {
        let folder = Folder::new();
        let etcd_port = reserve_ports(3);
        let mut up = script("control-plane", "up", &folder);
        // At the default of 5s, progress reports are a third of an idle cluster's CPU time.
        up.env("WATCH_PROGRESS_INTERVAL", "60s")
            .env("FIRST_PORT", etcd_port.to_string())
            .args(api_server_flags);
        run(&mut up, "").success();

        let client = Client::connect(folder.root());
        wait_for_controllers(&client);
        let etcd = Etcd::new(etcd_port);
        Self {
            empty: Checkpoint::take(&etcd, &client),
            with_chart: None,
            folder,
            client,
            etcd,
        }
    }

    /// Runs `scripts/NAME VERB FOLDER ARGUMENTS`. The arguments are split at spaces.
    pub fn run_script(&self, name: &str, verb: &str, arguments: &str) -> Output {
        let mut script = script(name, verb, &self.folder);
        run(script.args(arguments.split_whitespace()), "")
    }

    /// Installs the chart without starting lintel.
    pub fn install_chart(&self, helm_arguments: &str) {
        let webhook_port = reserve_ports(1);
        let metrics_port = reserve_ports(1);
        let arguments = format!(
            "--set ports.webhook={webhook_port},ports.metrics={metrics_port} {helm_arguments}"
        );
        self.run_script("local-cluster", "install", &arguments)
            .success();
        self.client.wait_for_crds();
    }

    fn install_default_chart(&mut self) {
        self.install_chart("");
        // The controllers' last reactions to the chart.
        self.client
            .wait_for_field("deployment lintel -n lintel", "/status/replicas", 2);
        self.client.wait_for_field(
            "poddisruptionbudget lintel -n lintel",
            "/status/expectedPods",
            2,
        );
        self.with_chart = Some(Checkpoint::take(&self.etcd, &self.client));
    }

    /// Undoes the previous test. Returns false if that is not possible.
    fn reset(&mut self, baseline: Baseline) -> bool {
        for entry in std::fs::read_dir(self.folder.root()).unwrap() {
            let entry = entry.unwrap();
            // These are the logs, pid files and kubeconfigs of lintel's replicas.
            if entry.file_name().to_string_lossy().starts_with("lintel") {
                std::fs::remove_file(entry.path()).unwrap();
            }
        }
        // kubectl caches discovery. The folder is absent if kubectl has not run since the last
        // reset.
        let _ = std::fs::remove_dir_all(self.folder.path("cache/discovery"));

        if baseline == Baseline::ChartInstalled
            && let Some(checkpoint) = &self.with_chart
            && checkpoint.restore(&self.etcd, &self.client)
        {
            return true;
        }

        self.with_chart = None;
        if !self.empty.restore(&self.etcd, &self.client) {
            return false;
        }
        if baseline == Baseline::ChartInstalled {
            self.install_default_chart();
        }
        true
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // If this fails, the supervisor stops the processes later.
        let _ = self.run_script("local-cluster", "down", "");
    }
}

fn script(name: &str, verb: &str, folder: &Folder) -> Command {
    let path = tools_path("etcd kube-apiserver kube-controller-manager kubectl helm");
    let mut script = command(repo_path(&format!("scripts/{name}")));
    script
        .env("PATH", path)
        .env("LINTEL", LINTEL)
        .current_dir(repo_path("."))
        .arg(verb)
        .arg(folder.root());
    script
}

/// Waits for the objects that the controller manager adds to a new cluster.
fn wait_for_controllers(client: &Client) {
    for namespace in ["default", "kube-public", "kube-node-lease"] {
        let client = client.in_namespace(namespace);
        wait_until("the namespace's default objects", || {
            client.exists("serviceaccount default") && client.exists("configmap kube-root-ca.crt")
        });
    }
    // `admin` aggregates `edit`, which aggregates `view`. Only `view` grants reading Namespaces.
    wait_until("the ClusterRoles to be aggregated", || {
        elements(&client.get("clusterrole admin")["rules"])
            .iter()
            .any(|rule| rule["resources"][0] == "namespaces")
    });
}
