//! Policy reports: one for each object, named by its UID and owned by it, and written only when it
//! differs.

mod pending;

use std::sync::Arc;
use std::time::Duration;

use lintel_engine::report;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{Interval, MissedTickBehavior};

use self::pending::Note;
use crate::config::settings::ReportOptions;
use crate::k8s::{Cluster, Error};
use crate::policies::Snapshot;

/// Readers of Kyverno's reports select them by this.
pub const LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "kyverno");
const MAX_CONFLICTS: usize = 5;

pub struct Reporter {
    cluster: Arc<Cluster>,
    policies: watch::Receiver<Arc<Snapshot>>,
    options: ReportOptions,
    pace: Mutex<Interval>,
    notes: mpsc::Sender<Note>,
}

/// The object that a report is about.
pub struct Subject {
    pub id: ObjectId,
    pub uid: String,
}

impl Subject {
    pub fn of(object: &Value) -> Self {
        Self {
            id: ObjectId::from_object(object),
            uid: object.uid().into(),
        }
    }

    pub fn of_report(report: &Value) -> Self {
        let [api_version, kind, name, uid] =
            ["apiVersion", "kind", "name", "uid"].map(|it| report.text(&["scope", it]));
        Self {
            id: ObjectId::new(api_version, kind, report.namespace(), name),
            uid: uid.into(),
        }
    }

    pub fn kind(&self) -> Gvk<'_> {
        Gvk::new(&self.id.api_version, &self.id.kind)
    }
}

/// A report on a report or an event would cause the next one.
pub fn can_have_report(kind: Gvk) -> bool {
    kind.kind != "Event" && !matches!(kind.group, "wgpolicyk8s.io" | "openreports.io")
}

impl Reporter {
    /// `None` if reports are turned off.
    pub fn start(
        cluster: Arc<Cluster>,
        policies: watch::Receiver<Arc<Snapshot>>,
        options: &ReportOptions,
    ) -> Option<Arc<Self>> {
        let spacing = Duration::from_secs(1)
            .checked_div(options.writes_per_second)
            .filter(|_| options.is_enabled)?;
        let mut pace = tokio::time::interval(spacing.max(Duration::from_millis(1)));
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (notes, waiting) = mpsc::channel(pending::BACKLOG);
        let reporter = Arc::new(Self {
            cluster,
            policies,
            options: options.clone(),
            pace: pace.into(),
            notes,
        });
        tokio::spawn(reporter.clone().work_off(waiting));
        Some(reporter)
    }

    /// The kind of report for objects that have a namespace, or for the others.
    pub fn kind(&self, is_namespaced: bool) -> ObjectId {
        let (api_version, kind) = if self.options.uses_openreports {
            ("openreports.io/v1alpha1", "Report")
        } else {
            ("wgpolicyk8s.io/v1alpha2", "PolicyReport")
        };
        ObjectId::new(
            api_version,
            &format!("{}{kind}", if is_namespaced { "" } else { "Cluster" }),
            "",
            "",
        )
    }

    /// Whether the reports' CRD is installed.
    pub fn is_served(&self) -> bool {
        let kind = self.kind(true);
        self.cluster
            .discovery()
            .find(Gvk::new(&kind.api_version, &kind.kind))
            .is_some()
    }

    /// Puts `fresh` results into a report, and takes out the others that `stays` does not keep.
    /// Gives the results that it had before.
    pub async fn write(
        &self,
        subject: &Subject,
        fresh: &[Value],
        stays: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let namespace = subject.id.namespace.clone();
        let id = ObjectId {
            name: subject.uid.clone(),
            namespace,
            ..self.kind(!subject.id.namespace.is_empty())
        };
        let mut conflicts = 0;
        loop {
            let stored = self.cluster.get(&id).await?.unwrap_or_default();
            let before = stored.list(&["results"]);
            let results = report::merged(stored.list(&["results"]), fresh, &stays);
            if before == results {
                return Ok(results);
            }
            self.pace.lock().await.tick().await;
            match self.store(&id, subject, &stored, results).await {
                Ok(verb) => self
                    .cluster
                    .metrics
                    .report_writes
                    .with_label_values(&[verb])
                    .inc(),
                Err(error)
                    if (error.is_conflict() || error.is_not_found() && !stored.is_null())
                        && conflicts < MAX_CONFLICTS =>
                {
                    conflicts += 1;
                    continue;
                }
                // The object goes with its namespace.
                Err(error) if error.is_not_found() || error.is_namespace_terminating() => {}
                Err(error) => return Err(error),
            }
            return Ok(before.to_vec());
        }
    }

    async fn store(
        &self,
        id: &ObjectId,
        subject: &Subject,
        stored: &Value,
        results: Vec<Value>,
    ) -> Result<&'static str, Error> {
        if results.is_empty() {
            return self
                .cluster
                .delete(id, &Revision::from_object(stored))
                .await
                .map(|()| "delete");
        }
        let Subject {
            id:
                ObjectId {
                    api_version,
                    kind,
                    name,
                    ..
                },
            uid,
        } = subject;
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid});
        let mut report = crate::config::installation::new_managed_object(id, &owner);
        let mut scope = json!(subject.id);
        scope.map_mut(&[]).insert("uid".into(), uid.as_str().into());
        let metadata = report.map_mut(&["metadata"]);
        metadata.extend(
            stored
                .entries(&["metadata"])
                .filter(|(field, _)| *field != "managedFields")
                .map(|(field, value)| (field.clone(), value.clone())),
        );
        report
            .map_mut(&["metadata", "labels"])
            .insert(LABEL.0.into(), LABEL.1.into());
        let summary = report::summary(results.iter());
        report.map_mut(&[]).extend([
            ("scope".into(), scope),
            ("summary".into(), summary),
            ("results".into(), results.into()),
        ]);
        if stored.is_null() {
            self.cluster.create(&report).await.map(|_| "create")
        } else {
            self.cluster.replace(id, &report).await.map(|_| "update")
        }
    }
}
