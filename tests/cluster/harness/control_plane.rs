//! A control plane that one test has to itself.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Client;
use super::pool::{self, Baseline, Instance, Permit};
use crate::support::{Folder, free_address};

/// Exclusive use of a real etcd, API server and controller manager on loopback. There is no node,
/// so Pods stay Pending. Dropping it kills lintel and returns the control plane to the pool.
pub struct ControlPlane {
    /// Only `drop` takes it out.
    instance: Option<Instance>,
    is_reusable: AtomicBool,
    _permit: Permit,
}

impl ControlPlane {
    /// Borrows an empty control plane.
    pub fn new() -> Self {
        Self::borrow(Baseline::Empty)
    }

    /// Borrows a control plane with lintel's CRDs, for a lintel that runs without its chart.
    pub fn with_crds() -> Self {
        let cluster = Self::new();
        cluster.kubectl("create -f charts/lintel/files/crds");
        cluster.wait_for_crds();
        cluster
    }

    /// Starts a new control plane, which is never reused.
    pub fn with_api_server_flags(flags: &[&str]) -> Self {
        let permit = Permit::acquire();
        Self {
            instance: Some(Instance::start(flags)),
            is_reusable: AtomicBool::new(false),
            _permit: permit,
        }
    }

    pub(super) fn borrow(baseline: Baseline) -> Self {
        let permit = Permit::acquire();
        Self {
            instance: Some(pool::take(baseline)),
            is_reusable: AtomicBool::new(true),
            _permit: permit,
        }
    }

    pub(super) fn instance(&self) -> &Instance {
        self.instance.as_ref().unwrap()
    }

    /// Returns the folder with `kubeconfig`, the logs and the pid files.
    pub fn folder(&self) -> &Folder {
        &self.instance().folder
    }

    /// Kills the API server, and starts it again after some seconds.
    pub fn api_server_outage(&self, seconds: u8) {
        // The controller manager backs off during an outage, which would delay the next test.
        self.is_reusable.store(false, Ordering::Relaxed);
        self.instance()
            .run_script("control-plane", "outage", &seconds.to_string())
            .success();
    }

    /// Returns the flags with which `lintel serve` joins this cluster and registers its webhooks.
    pub fn serve_flags(&self) -> String {
        let kubeconfig = self.kubeconfig();
        let address = free_address();
        format!("--kubeconfig {kubeconfig} --listen {address} --webhook-url https://{address}")
    }
}

impl Deref for ControlPlane {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.instance().client
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        let instance = self.instance.take().unwrap();
        if std::thread::panicking() {
            let log = std::fs::read_to_string(instance.folder.path("lintel.log"));
            eprintln!("{}", log.unwrap_or_default());
        } else if *self.is_reusable.get_mut() {
            instance.run_script("local-cluster", "stop", "").success();
            pool::give_back(instance);
        }
    }
}
