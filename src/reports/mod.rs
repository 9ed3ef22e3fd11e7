//! PolicyReports. Each resource has one report, which is named after its UID and owned by it.
//!
//! ```text
//! admission, generate -> pending.rs   waits until the request's change is stored
//!                            |
//! background scan ------> mod.rs      merges results, and writes only if they differ
//!                            |
//!                        manifest.rs  the stored form
//! ```

mod manifest;
mod pending;

use std::sync::Arc;
use std::time::Duration;

use lintel_engine::model::Scope;
use lintel_engine::report;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, NULL, ObjectId, Revision};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{Interval, MissedTickBehavior};

use self::manifest::PolicyReport;
use self::pending::PendingResults;
use crate::config::settings::ReportOptions;
use crate::k8s::{Cluster, Error};
use crate::policies::Snapshot;

/// The key and value of the label by which other tools select Kyverno's reports.
pub const MANAGED_BY_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "kyverno");
const MAX_CONFLICTS: usize = 5;
const MIN_WRITE_INTERVAL: Duration = Duration::from_millis(1);

/// The rate-limited writer of reports.
pub struct Reporter {
    cluster: Arc<Cluster>,
    policies: watch::Receiver<Arc<Snapshot>>,
    options: ReportOptions,
    /// Each write waits for one tick.
    rate_limit: Mutex<Interval>,
    pending: mpsc::Sender<PendingResults>,
}

/// The resource that a report is about.
pub struct Subject {
    pub id: ObjectId,
    pub uid: String,
}

impl Subject {
    pub fn from_object(object: &Value) -> Self {
        Self {
            id: ObjectId::from_object(object),
            uid: object.uid().into(),
        }
    }

    /// Returns the subject that a stored report names in its `scope`.
    pub fn from_report(report: &Value) -> Self {
        let scope = report.at(&["scope"]);
        let name = scope.text(&["name"]);
        Self {
            id: ObjectId::new(scope.api_version(), scope.kind(), report.namespace(), name),
            uid: scope.text(&["uid"]).into(),
        }
    }

    pub fn kind(&self) -> Gvk<'_> {
        Gvk::new(&self.id.api_version, &self.id.kind)
    }
}

/// Events and reports get no report, because writing one would cause another, without end.
pub fn can_have_report(kind: Gvk) -> bool {
    kind.kind != "Event" && !matches!(kind.group, "wgpolicyk8s.io" | "openreports.io")
}

impl Reporter {
    /// Starts the task that writes pending results. Returns `None` if reports are turned off, or
    /// limited to zero writes a second.
    pub fn start(
        cluster: Arc<Cluster>,
        policies: watch::Receiver<Arc<Snapshot>>,
        options: &ReportOptions,
    ) -> Option<Arc<Self>> {
        if !options.is_enabled {
            return None;
        }
        let write_interval = Duration::from_secs(1).checked_div(options.writes_per_second)?;
        let mut rate_limit = tokio::time::interval(write_interval.max(MIN_WRITE_INTERVAL));
        rate_limit.set_missed_tick_behavior(MissedTickBehavior::Delay);

        let (sender, receiver) = mpsc::channel(pending::QUEUE_CAPACITY);
        let reporter = Arc::new(Self {
            cluster,
            policies,
            options: options.clone(),
            rate_limit: rate_limit.into(),
            pending: sender,
        });
        tokio::spawn(reporter.clone().process_pending(receiver));
        Some(reporter)
    }

    /// Returns the kind of report for namespaced or for cluster-scoped resources, as an id without
    /// a name.
    pub fn kind(&self, scope: Scope) -> ObjectId {
        let (api_version, kind) = match (self.options.uses_openreports, scope) {
            (true, Scope::Namespaced) => ("openreports.io/v1alpha1", "Report"),
            (true, Scope::Cluster) => ("openreports.io/v1alpha1", "ClusterReport"),
            (false, Scope::Namespaced) => ("wgpolicyk8s.io/v1alpha2", "PolicyReport"),
            (false, Scope::Cluster) => ("wgpolicyk8s.io/v1alpha2", "ClusterPolicyReport"),
        };
        ObjectId::collection(api_version, kind, "")
    }

    /// Whether the CRD for reports is installed.
    pub fn is_served(&self) -> bool {
        let kind = self.kind(Scope::Namespaced);
        self.cluster
            .discovery()
            .find(Gvk::new(&kind.api_version, &kind.kind))
            .is_some()
    }

    /// Merges `fresh` results into the subject's report. Any other stored result is kept only if
    /// `keep` returns true for it. Returns the results that the report had before.
    pub async fn write(
        &self,
        subject: &Subject,
        fresh: &[Value],
        keep: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let scope = match subject.id.namespace.as_str() {
            "" => Scope::Cluster,
            _ => Scope::Namespaced,
        };
        let id = ObjectId {
            name: subject.uid.clone(),
            namespace: subject.id.namespace.clone(),
            ..self.kind(scope)
        };
        let mut conflicts = 0;
        loop {
            let stored = self.cluster.get(&id).await?;
            let before = stored.as_ref().unwrap_or(&NULL).list(&["results"]);
            let results = report::merge_results(before, fresh, &keep);
            if before == results {
                return Ok(results);
            }

            self.rate_limit.lock().await.tick().await;
            let Err(error) = self.store(&id, subject, stored.as_ref(), results).await else {
                return Ok(before.to_vec());
            };
            let lost_race = error.is_conflict() || (error.is_not_found() && stored.is_some());
            if lost_race && conflicts < MAX_CONFLICTS {
                conflicts += 1;
            } else if error.is_not_found() || error.is_namespace_terminating() {
                // The subject is being deleted with its namespace, and needs no report.
                return Ok(before.to_vec());
            } else {
                return Err(error);
            }
        }
    }

    /// Creates or updates a report, or deletes it if it has no results left.
    async fn store(
        &self,
        id: &ObjectId,
        subject: &Subject,
        stored: Option<&Value>,
        results: Vec<Value>,
    ) -> Result<(), Error> {
        let verb = match stored {
            Some(stored) if results.is_empty() => {
                self.cluster
                    .delete(id, &Revision::from_object(stored))
                    .await?;
                "delete"
            }
            Some(_) => {
                let report = json!(PolicyReport::new(id, subject, stored, results));
                self.cluster.replace(id, &report).await?;
                "update"
            }
            None => {
                let report = json!(PolicyReport::new(id, subject, None, results));
                self.cluster.create(&report).await?;
                "create"
            }
        };
        let writes = &self.cluster.metrics.report_writes;
        writes.with_label_values(&[verb]).inc();
        Ok(())
    }
}
