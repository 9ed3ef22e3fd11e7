//! Evaluates the objects of one page, and deletes those that match.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use lintel_engine::eval::{CleanupVerdict, Engine, Mode, Request};
use lintel_engine::model::schedule::Propagation;
use lintel_engine::model::{Operation, Policy};
use lintel_expr::EvalContext;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::decide::{self, ObjectAction, ObjectObservation};
use super::{CleanupController, PolicyState};
use crate::controllers::is_terminating;
use crate::events::{Event, RESOURCE_CLEANED_UP, reference_to};
use crate::k8s;
use crate::lookups::Authors;

/// How long the objects of a page share the results of lookups, such as their namespace's labels.
const LOOKUP_LIFETIME: Duration = Duration::from_secs(1);
/// How often an object is evaluated if it keeps changing between the evaluation and the delete.
const MAX_EVALUATIONS: usize = 3;

/// Why one object could not be cleaned up.
#[derive(Debug, thiserror::Error)]
pub enum DeleteError {
    #[error("{0}")]
    Evaluate(String),
    #[error(transparent)]
    Delete(k8s::Error),
    #[error(transparent)]
    ReadAfterConflict(k8s::Error),
    #[error("it keeps changing")]
    TooManyConflicts,
}

enum Outcome {
    Kept,
    Deleted,
    /// lintel is paused, or the policy was edited or deleted.
    Stopped,
}

impl CleanupController {
    /// An error for one object is reported, and does not stop the others.
    pub(super) async fn delete_matching_objects(
        &self,
        stored: &Value,
        state: &mut PolicyState,
        page: &[Value],
    ) {
        let metrics = &self.context.metrics;
        let propagation = state
            .cleanup
            .propagation
            .map(Propagation::name)
            .unwrap_or_default();
        let mut cx = self.context.eval_context_in(stored.namespace());
        let mut cx_created = Instant::now();

        for object in page {
            if cx_created.elapsed() > LOOKUP_LIFETIME {
                cx = self.context.eval_context_in(stored.namespace());
                cx_created = Instant::now();
            }
            let labels = [
                stored.kind(),
                stored.namespace(),
                stored.name(),
                object.kind(),
                propagation,
            ];
            match self.delete_if_matching(state, object, &mut cx).await {
                Ok(Outcome::Kept) => {}
                Ok(Outcome::Stopped) => {
                    state.remaining_lists = None;
                    return;
                }
                Ok(Outcome::Deleted) => {
                    metrics.cleanup_deletions.with_label_values(&labels).inc();
                    self.report_deletion(stored, &state.cleanup.policy, object);
                }
                Err(error) => {
                    state.has_failed = true;
                    metrics.cleanup_errors.with_label_values(&labels).inc();
                    let id = ObjectId::from_object(object);
                    self.report_error(
                        stored,
                        Some(object),
                        format!("cannot clean up {id}: {error}"),
                    );
                }
            }
        }
    }

    /// The delete has the evaluated UID and `resourceVersion` as preconditions. If the object has
    /// changed since it was listed, it is read and evaluated again.
    async fn delete_if_matching(
        &self,
        state: &PolicyState,
        listed: &Value,
        cx: &mut EvalContext,
    ) -> Result<Outcome, DeleteError> {
        let cluster = &self.context.cluster;
        let id = ObjectId::from_object(listed);
        let propagation = state.cleanup.propagation.map(Propagation::name);

        let mut object = Cow::Borrowed(listed);
        for _ in 0..MAX_EVALUATIONS {
            // An evaluation can be slow, so the policy and the pause are checked after it.
            let verdict = self.evaluate(&state.cleanup.policy, &object, cx).await;
            let observation = ObjectObservation {
                verdict,
                is_policy_current: self.is_policy_current(state),
                is_paused: self.context.is_paused(),
            };
            match decide::object_action(observation) {
                ObjectAction::StopRun => return Ok(Outcome::Stopped),
                ObjectAction::Fail(message) => return Err(DeleteError::Evaluate(message)),
                ObjectAction::Keep => return Ok(Outcome::Kept),
                ObjectAction::Delete => {}
            }

            let evaluated = Revision::from_object(&object);
            match cluster
                .delete_with_propagation(&id, &evaluated, propagation)
                .await
            {
                Ok(()) => return Ok(Outcome::Deleted),
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(DeleteError::Delete(error)),
            }
            match cluster
                .get(&id)
                .await
                .map_err(DeleteError::ReadAfterConflict)?
            {
                Some(current) => object = Cow::Owned(current),
                None => return Ok(Outcome::Kept),
            }
        }
        Err(DeleteError::TooManyConflicts)
    }

    /// Whether the watch still has the version of the policy that is running.
    fn is_policy_current(&self, state: &PolicyState) -> bool {
        let policies = self.policies.lock();
        policies
            .get(&state.id)
            .is_some_and(|watched| state.version.matches(watched))
    }

    /// An object is always kept if it is terminating, or if `resourceFilters` excludes it.
    async fn evaluate(
        &self,
        policy: &Policy,
        object: &Value,
        cx: &mut EvalContext,
    ) -> CleanupVerdict {
        let context = &self.context;
        if is_terminating(object) {
            return CleanupVerdict::Keep;
        }
        let raw_request = context.cluster.synthetic_request(object, Operation::Create);
        let Some(request) = Request::new(&raw_request) else {
            return CleanupVerdict::Keep;
        };
        if context.settings.borrow().filters_out(&request) {
            return CleanupVerdict::Keep;
        }

        let set = context.policy_set();
        let evaluate = |cx: &EvalContext| {
            let engine = Engine {
                set: &set,
                cx,
                mode: Mode::Trigger,
            };
            engine.evaluate_cleanup(policy, &request)
        };
        let authors =
            Authors::from_policy(policy).max(Authors::from_exceptions(&set, object.namespace()));
        context.resolver.resolve_for(authors, cx, evaluate).await
    }

    fn report_deletion(&self, stored: &Value, policy: &Policy, object: &Value) {
        let id = ObjectId::from_object(object);
        tracing::info!(policy = %policy.id, object = %id, verb = "delete", "wrote an object");
        let event = Event {
            reason: "PolicyApplied",
            action: RESOURCE_CLEANED_UP,
            regarding: &reference_to(stored),
            related: Some(&reference_to(object)),
            note: format!(
                "successfully cleaned up the target resource {}/{}/{}",
                id.kind, id.namespace, id.name
            ),
        };
        self.context.emit("cleanup", &event);
    }
}
