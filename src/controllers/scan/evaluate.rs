//! Judging stored objects, and bringing their reports up to date.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use lintel_engine::eval::{Engine, Mode, Request};
use lintel_engine::model::{Operation, Phase, Policy, PolicySet, Rule};
use lintel_engine::report;
use lintel_expr::EvalContext;
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;

use super::{Scan, key};
use crate::events::Occasion;
use crate::k8s::{Error, Page};
use crate::lookups::Authors;
use crate::reports::Subject;

const AT_ONCE: usize = 4;
/// A sweep does not wait for a namespace whose own policies take this long for one object.
const SLOW: Duration = Duration::from_millis(100);

/// Hashes of an object as it was last judged, and of the results that its report then got.
#[derive(Clone, Copy)]
pub struct Scanned {
    look: u64,
    results: u64,
}

/// Changes with all of an object that its rules can read. The generation leaves out the status and
/// the managed fields.
fn look(object: &Value, set: &PolicySet) -> u64 {
    let follows_every_change = scanning_rules(set, object.kind())
        .any(|(_, rule)| rule.reads.status || rule.reads.managed_fields);
    match object
        .at(&["metadata", "generation"])
        .as_u64()
        .filter(|_| !follows_every_change)
    {
        Some(generation) => digest((
            generation,
            object.labels(),
            object.at(&["metadata", "annotations"]),
        )),
        None => digest(object.resource_version()),
    }
}

fn scanning_rules<'a>(
    set: &'a PolicySet,
    kind: &'a str,
) -> impl Iterator<Item = (&'a Policy, &'a Rule)> {
    let candidates = [Phase::Validate, Phase::Mutate]
        .into_iter()
        .flat_map(move |phase| set.candidates(phase, kind));
    candidates.flat_map(|(policy, rules)| {
        rules
            .filter(|rule| policy.scans_with(rule))
            .map(move |rule| (policy, rule))
    })
}

pub(super) fn has_tenant_rules(set: &PolicySet, kind: &str, namespace: &str) -> bool {
    set.has_confined_exceptions(namespace)
        || scanning_rules(set, kind)
            .any(|(policy, _)| policy.namespace.as_deref() == Some(namespace))
}

impl Scan {
    pub(super) fn has_scanned(&self, object: &Value) -> bool {
        let look = look(object, &self.set.lock());
        self.judged
            .lock()
            .get(&digest(object.uid()))
            .is_some_and(|judged| judged.look == look)
    }

    pub(super) fn forget(&self, object: &Value) {
        self.judged.lock().remove(&digest(object.uid()));
    }

    pub(super) async fn scan_one(&self, id: &ObjectId) -> Result<(), Error> {
        let Some(object) = self.context.cluster.get(id).await? else {
            return Ok(());
        };
        self.scan(&object).await
    }

    /// An object that fails gets a key of its own. So does one of a slow namespace, and one that
    /// has changed since its page was read, as that page may be minutes old.
    pub(super) async fn scan_all(&self, page: Page) {
        let scan = |object: Value| async move {
            let is_behind = || {
                let seen = self.watches.last_seen(object.uid());
                seen.is_some_and(|seen| {
                    seen.version > crate::k8s::watch::metadata::numeric_resource_version(&object)
                })
            };
            let is_slow = self.slow_namespaces.lock().contains(object.namespace());
            if is_slow || is_behind() || self.scan(&object).await.is_err() || is_behind() {
                self.changed
                    .lock()
                    .insert(key(&ObjectId::from_object(&object)));
            }
        };
        stream::iter(page).for_each_concurrent(AT_ONCE, scan).await;
    }

    async fn scan(&self, object: &Value) -> Result<(), Error> {
        let context = &self.context;
        let set = self.set.lock().clone();
        let written = self
            .context
            .cluster
            .synthetic_request(object, Operation::Create);
        let settings = context.settings.borrow().clone();
        let subject = Subject::of(object);
        let Some(request) = Request::new(&written).filter(|_| !subject.uid.is_empty()) else {
            return Ok(());
        };
        let is_filtered = settings.features.reports.filters_scan && settings.filters_out(&request);
        let evaluate = |cx: &EvalContext| {
            if is_filtered {
                Ok(Vec::new())
            } else {
                Engine {
                    set: &set,
                    cx,
                    mode: Mode::Trigger,
                }
                .scan(&request)
            }
        };
        let namespace = object.namespace();
        let authors = if has_tenant_rules(&set, object.kind(), namespace) {
            Authors::Tenant
        } else {
            Authors::Cluster
        };
        let mut cx = context.eval_context_in(namespace);
        let began = Instant::now();
        let findings = context
            .resolver
            .resolve_for(authors, &mut cx, evaluate)
            .await;
        if authors == Authors::Tenant && began.elapsed() > SLOW {
            self.slow_namespaces.lock().insert(namespace.into());
        } else {
            self.slow_namespaces.lock().remove(namespace);
        }
        context
            .metrics
            .count_findings(&findings, &request, "background_scan");
        context
            .metrics
            .scanned
            .with_label_values(&[object.kind()])
            .inc();

        let fresh: Vec<_> = findings
            .iter()
            .map(|finding| report::result(finding, cx.now))
            .collect();
        let gist = fresh
            .iter()
            .flat_map(|result| result.entries(&[]))
            .filter(|(field, _)| *field != "timestamp");
        let judged = Scanned {
            look: look(object, &set),
            results: digest(Vec::from_iter(gist)),
        };
        let uid = digest(object.uid());
        if self
            .judged
            .lock()
            .get(&uid)
            .is_none_or(|before| before.results != judged.results)
        {
            let is_from_request = |(policy, rule): (&Policy, &Rule)| !policy.scans_with(rule);
            let stays = |old: &Value| {
                report::rule_of(&context.set(), old, subject.kind()).is_some_and(is_from_request)
            };
            let before = self.reporter.write(&subject, &fresh, stays).await?;
            let news = findings
                .into_iter()
                .zip(&fresh)
                .filter(|(_, new)| !before.iter().any(|old| report::is_same(old, new)));
            context.events.record(
                &news.map(|(finding, _)| finding).collect::<Vec<_>>(),
                &request,
                Occasion::Scanned,
                &settings,
            );
        }
        self.judged.lock().insert(uid, judged);
        // A sweep that began meanwhile may have been here first, with newer policies.
        if !std::sync::Arc::ptr_eq(&set, &self.set.lock()) {
            self.changed.lock().insert(key(&subject.id));
        }
        Ok(())
    }

    /// Takes the results of rules that have gone out of some reports. The next round sees to any
    /// that fails.
    pub(super) async fn tidy_all(&self, reports: Page) {
        let tidy = |report: Value| async move {
            let subject = Subject::of_report(&report);
            let set = self.context.set();
            let stays = |old: &Value| report::rule_of(&set, old, subject.kind()).is_some();
            if subject.uid != report.name() || report.list(&["results"]).iter().all(stays) {
                return;
            }
            if let Err(error) = self.reporter.write(&subject, &[], stays).await {
                tracing::warn!(object = %subject.id, %error, "cannot take old results out of a report");
                self.context
                    .metrics
                    .drops
                    .with_label_values(&["reports"])
                    .inc();
            }
            // If the rule comes back, its result must too.
            self.judged.lock().remove(&digest(subject.uid.as_str()));
        };
        stream::iter(reports)
            .for_each_concurrent(AT_ONCE, tidy)
            .await;
    }
}
