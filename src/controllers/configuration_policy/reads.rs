//! Answers the lookups of one evaluation with live reads.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use lintel_engine::model::PolicyId;
use lintel_expr::lookup::{Fetch, Found, Lookup, LookupError, Need, Scheduler, resolve};
use lintel_expr::{Budget, EvalContext};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::ConfigurationController;
use super::dependencies::{Versions, WatchStatus, dependency_of};
use crate::k8s::Locked;
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::lookups::fetch_live;

/// The time limit of one read. After a timeout, the same `apiVersion` is not read again in that
/// evaluation.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// With more lookups than this, planning takes long enough to delay requests on the same thread.
const MAX_INLINE_LOOKUPS: usize = 50;

/// Whether each read also starts a watch on what it reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Watching {
    Never,
    /// The policy depends on watches in its other compliance state, which it may be about to enter.
    IfPossible,
    /// The policy depends on watches, so reading a kind that has no watch verb is an error.
    Required,
}

/// The reads of one evaluation.
pub struct LiveReads<'a> {
    controller: &'a ConfigurationController,
    policy: PolicyId,
    watching: Watching,
    timed_out_api_versions: Locked<HashSet<String>>,
    /// The oldest version at which each object was read.
    pub versions: Locked<Versions>,
}

impl<'a> LiveReads<'a> {
    pub fn new(
        controller: &'a ConfigurationController,
        policy: PolicyId,
        watching: Watching,
    ) -> Self {
        Self {
            controller,
            policy,
            watching,
            timed_out_api_versions: Locked::default(),
            versions: Locked::default(),
        }
    }

    /// Runs `plan` until all its lookups are answered. Unlike an admission request, it has no limit
    /// on their number or total time, because a policy may cover every namespace.
    pub async fn resolve<T>(&self, mut plan: impl FnMut(&EvalContext) -> Result<T, Need>) -> T {
        let mut cx = self.controller.context.eval_context();
        cx.deadline = None;
        let round = |cx: &EvalContext| {
            let result = plan(cx);
            if result.is_err() {
                cx.memory.retain_only(0);
            }
            result
        };
        let Ok(planned) = resolve(&mut cx, self, self, round).await;
        planned
    }

    /// `found` is one object, or a list of objects.
    fn record_versions(&self, found: &Value) {
        let mut versions = self.versions.lock();
        for object in found.list(&[]).iter().chain([found]) {
            if object.is_object() {
                let oldest = versions
                    .entry(ObjectId::from_object(object))
                    .or_insert(u64::MAX);
                *oldest = numeric_resource_version(object).min(*oldest);
            }
        }
    }

    async fn watch_and_read(
        &self,
        lookup: &Lookup,
        dependency: Option<&ObjectId>,
        cx: &EvalContext,
    ) -> Result<Found, LookupError> {
        if self.watching != Watching::Never
            && let Some(dependency) = dependency
        {
            let status = self
                .controller
                .dependencies
                .add(&self.policy, dependency)
                .await;
            if status == WatchStatus::Unwatchable && self.watching == Watching::Required {
                return Err(LookupError::Unwatchable);
            }
        }

        // The encryption key is stored beside the policy, and not in the target cluster.
        let context = &self.controller.context;
        let cluster = match lookup {
            Lookup::EncryptionKey(_) => &context.cluster,
            _ => &context.target,
        };
        fetch_live(cluster, lookup, cx)
            .await
            .map_err(LookupError::failed)
    }
}

fn timeout_error(api_version: &str) -> LookupError {
    LookupError::Failed(format!(
        "the API server did not answer for {api_version} in {READ_TIMEOUT:?}"
    ))
}

impl Fetch for LiveReads<'_> {
    async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, LookupError> {
        let dependency = dependency_of(lookup);
        let api_version = match (lookup, &dependency) {
            (Lookup::DryRun { id, .. }, _) | (_, Some(id)) => id.api_version.as_str(),
            (_, None) => "",
        };
        if self.timed_out_api_versions.lock().contains(api_version) {
            return Err(timeout_error(api_version));
        }

        let read = self.watch_and_read(lookup, dependency.as_ref(), cx);
        let Ok(result) = tokio::time::timeout(READ_TIMEOUT, read).await else {
            self.timed_out_api_versions
                .lock()
                .insert(api_version.into());
            return Err(timeout_error(api_version));
        };
        let found = result?;
        if dependency.is_some() {
            self.record_versions(&found.value);
        }
        Ok(found)
    }
}

impl Scheduler for LiveReads<'_> {
    type Refusal = Infallible;

    async fn run<T>(&self, cx: &EvalContext, round: impl FnOnce() -> T) -> T {
        let is_slow = cx.budget == Budget::Full || cx.lookups.count() > MAX_INLINE_LOOKUPS;
        if is_slow {
            self.controller.context.resolver.run_slow(None, round).await
        } else {
            round()
        }
    }
}
