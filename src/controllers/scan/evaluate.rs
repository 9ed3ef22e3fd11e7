//! Evaluates stored objects, and updates their reports.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use lintel_engine::eval::{Engine, Finding, Mode, Request};
use lintel_engine::model::{Operation, PolicySet};
use lintel_engine::report;
use lintel_expr::EvalContext;
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;

use super::{Error, ScanController, decide};
use crate::config::settings::Settings;
use crate::events::FindingSource;
use crate::k8s::Page;
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::lookups::Authors;
use crate::reports::Subject;

const MAX_CONCURRENT_OBJECTS: usize = 4;
/// A namespace is slow if its own policies take this long for one object. Sweeps do not wait for
/// its objects.
const SLOW_THRESHOLD: Duration = Duration::from_millis(100);

/// The digests of an object when it was last scanned, and of the results of that scan.
#[derive(Clone, Copy)]
pub struct LastScan {
    object: u64,
    results: u64,
}

impl ScanController {
    fn last_scan(&self, object: &Value) -> Option<LastScan> {
        self.last_scans.lock().get(&digest(object.uid())).copied()
    }

    /// Whether nothing that the rules can read has changed since the object's last scan.
    pub(super) fn is_scan_current(&self, object: &Value) -> bool {
        let current = decide::object_digest(object, &self.set.lock());
        self.last_scan(object)
            .is_some_and(|last| last.object == current)
    }

    pub(super) fn forget_scan(&self, object: &Value) {
        self.last_scans.lock().remove(&digest(object.uid()));
    }

    pub(super) async fn read_and_scan(&self, id: &ObjectId) -> Result<(), Error> {
        match self.context.cluster.get(id).await.map_err(Error::Read)? {
            Some(object) => self.scan(&object).await,
            None => Ok(()),
        }
    }

    /// Scans a page. An object that cannot be finished here is queued under a key of its own.
    pub(super) async fn scan_page(&self, page: Page) {
        let scan_or_queue = |object: Value| async move {
            if !self.try_scan_listed(&object).await {
                self.changed_objects
                    .lock()
                    .insert(ObjectId::from_object(&object));
            }
        };
        stream::iter(page)
            .for_each_concurrent(MAX_CONCURRENT_OBJECTS, scan_or_queue)
            .await;
    }

    /// Returns false if the object is in a slow namespace, if its scan fails, or if it has changed
    /// since it was listed. A page can be minutes old.
    async fn try_scan_listed(&self, object: &Value) -> bool {
        let is_slow = self.slow_namespaces.lock().contains(object.namespace());
        if is_slow || self.is_outdated(object) {
            return false;
        }
        self.scan(object).await.is_ok() && !self.is_outdated(object)
    }

    /// Whether a watch has seen a later version of the object.
    fn is_outdated(&self, object: &Value) -> bool {
        let last_seen = self.watches.last_seen(object.uid());
        last_seen.is_some_and(|seen| seen.version > numeric_resource_version(object))
    }

    async fn scan(&self, object: &Value) -> Result<(), Error> {
        let context = &self.context;
        let set = self.set.lock().clone();
        let raw_request = context.cluster.synthetic_request(object, Operation::Create);
        let settings = context.settings.borrow().clone();
        let subject = Subject::from_object(object);
        let Some(request) = Request::new(&raw_request) else {
            return Ok(());
        };
        // A report is named after its object's UID.
        if subject.uid.is_empty() {
            return Ok(());
        }

        let mut cx = context.eval_context_in(object.namespace());
        let findings = self
            .evaluate(&set, object, &request, &settings, &mut cx)
            .await;
        context
            .metrics
            .count_findings(&findings, &request, "background_scan");
        context
            .metrics
            .scanned_objects
            .with_label_values(&[object.kind()])
            .inc();

        let results: Vec<_> = findings
            .iter()
            .map(|finding| report::to_result(finding, cx.now))
            .collect();
        let scan = LastScan {
            object: decide::object_digest(object, &set),
            results: decide::results_digest(&results),
        };
        if self
            .last_scan(object)
            .is_none_or(|last| last.results != scan.results)
        {
            let previous = self.write_report(&subject, &results).await?;
            let mut new_findings = Vec::new();
            for (finding, result) in findings.into_iter().zip(&results) {
                if !previous
                    .iter()
                    .any(|old| report::is_same_result(old, result))
                {
                    new_findings.push(finding);
                }
            }
            context
                .events
                .record(&new_findings, &request, FindingSource::Scanned, &settings);
        }
        self.last_scans.lock().insert(digest(object.uid()), scan);

        // If the policies have changed meanwhile, a newer sweep may already have passed this
        // object, and its results may just have been overwritten.
        if !Arc::ptr_eq(&set, &self.set.lock()) {
            self.changed_objects.lock().insert(subject.id);
        }
        Ok(())
    }

    /// Evaluates the scanning rules, and records whether the object's namespace is slow.
    async fn evaluate<'p>(
        &self,
        set: &'p PolicySet,
        object: &Value,
        request: &Request<'_>,
        settings: &Settings,
        cx: &mut EvalContext,
    ) -> Vec<Finding<'p>> {
        let is_filtered = settings.features.reports.filters_scan && settings.filters_out(request);
        let evaluate = |cx: &EvalContext| {
            if is_filtered {
                return Ok(Vec::new());
            }
            let engine = Engine {
                set,
                cx,
                mode: Mode::Trigger,
            };
            engine.scan(request)
        };
        let namespace = object.namespace();
        let authors = if decide::has_tenant_rules(set, object.kind(), namespace) {
            Authors::Tenant
        } else {
            Authors::Cluster
        };

        let started = Instant::now();
        let findings = self
            .context
            .resolver
            .resolve_for(authors, cx, evaluate)
            .await;
        if authors == Authors::Tenant && started.elapsed() > SLOW_THRESHOLD {
            self.slow_namespaces.lock().insert(namespace.into());
        } else {
            self.slow_namespaces.lock().remove(namespace);
        }
        findings
    }

    /// Replaces the scan results in a report, and keeps the results that come from requests.
    /// Returns the results that the report had before.
    async fn write_report(
        &self,
        subject: &Subject,
        results: &[Value],
    ) -> Result<Vec<Value>, Error> {
        let is_from_request = |result: &Value| {
            report::find_rule(&self.context.policy_set(), result, subject.kind())
                .is_some_and(|(policy, rule)| !policy.scans_rule(rule))
        };
        self.reporter
            .write(subject, results, is_from_request)
            .await
            .map_err(Error::WriteReport)
    }

    /// Removes the results of rules that no longer exist from a page of reports. A report that
    /// cannot be written is left for the next sweep.
    pub(super) async fn prune_reports(&self, reports: Page) {
        stream::iter(reports)
            .for_each_concurrent(MAX_CONCURRENT_OBJECTS, |report| self.prune_report(report))
            .await;
    }

    async fn prune_report(&self, report: Value) {
        let subject = Subject::from_report(&report);
        let set = self.context.policy_set();
        let has_rule = |result: &Value| report::find_rule(&set, result, subject.kind()).is_some();
        if subject.uid != report.name() || report.list(&["results"]).iter().all(has_rule) {
            return;
        }

        if let Err(error) = self.reporter.write(&subject, &[], has_rule).await {
            tracing::warn!(object = %subject.id, %error, "cannot remove old results from a report");
            self.context
                .metrics
                .drops
                .with_label_values(&["reports"])
                .inc();
        }
        // If the rule is created again, the next scan must write its result again.
        self.last_scans.lock().remove(&digest(subject.uid.as_str()));
    }
}
