//! The way of one review, from its body to its reply.

mod evaluate;
mod parse;
mod stages;
mod store_update_requests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_engine::eval::Request;
use lintel_engine::model::{FailurePolicy, Phase, PolicySet};
use lintel_expr::Budget;
use lintel_expr::memory::Reservation;
use lintel_object::{Fields, ObjectId, kinds};
use serde_json::Value;

use self::parse::Parsed;
use super::limits::body::{BufferedBody, Refusal};
use super::review::{Reply, Unreadable};
use super::{Webhook, policy_validation};
use crate::config::settings::Settings;
use crate::lookups::{Busy, deadline};
use crate::policies::route_transitions::RouteTransitions;

/// What a path stands for. Each registered webhook has its own, so that no policy runs twice.
pub struct Route {
    pub duty: Handler,
    /// The rest of the path: the one policy of a webhook with match conditions, or several in CEL.
    pub only: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Handler {
    /// Runs the policies with this failure policy, or all.
    Judge(Phase, Option<FailurePolicy>),
    /// Runs the policies with this failure policy that do not name the version in which the request
    /// was sent.
    JudgeConverted(Phase, FailurePolicy),
    /// Runs the policies of this kind that the path names.
    JudgeNamed(Phase, &'static str),
    VetPolicy,
    VetTtl,
    Protect,
}

/// All that a review needs, owned, so that Audit rules can go on with it after the reply.
struct Admission {
    webhook: Arc<Webhook>,
    set: Arc<PolicySet>,
    moves: Arc<RouteTransitions>,
    arrived: Instant,
    settings: Arc<Settings>,
    route: Route,
    written: Value,
    _reservation: Reservation,
    /// The kind of a subresource's parent.
    parent: Option<String>,
}

impl Webhook {
    /// The body of the reply, or why the request is no review.
    pub async fn admit(
        self: &Arc<Self>,
        route: Route,
        body: BufferedBody,
        arrived: Instant,
        timeout: Duration,
    ) -> Result<Vec<u8>, Refusal> {
        if self.lag.would_outlast(timeout) {
            return Err(Busy.into());
        }
        let Parsed {
            request: written,
            mut cx,
            reservation,
        } = match self.parse(body, arrived, timeout).await? {
            Ok(parsed) => parsed,
            Err(Unreadable::Malformed(why)) => return Err(Refusal::malformed(why)),
            Err(Unreadable::OverLimit { uid, limit }) => {
                self.metrics
                    .refusals
                    .with_label_values(&[limit.reason()])
                    .inc();
                return self.encode(Reply::over(limit), &uid);
            }
        };
        let (set, moves) = {
            let policies = self.policies.borrow();
            (policies.set.clone(), policies.moves.clone())
        };
        let settings = self.settings.borrow().clone();
        let parent = self.parent_kind(&written);
        let admission = Admission {
            webhook: self.clone(),
            set,
            moves,
            arrived,
            settings,
            route,
            written,
            _reservation: reservation,
            parent,
        };
        let request = admission
            .request()
            .ok_or_else(|| Refusal::malformed("the request has no operation".into()))?;
        let answer = |reply: Reply| self.encode(reply, admission.written.text(&["uid"]));
        let phase = match (admission.route.duty, &self.home) {
            (
                Handler::Judge(phase, _)
                | Handler::JudgeConverted(phase, _)
                | Handler::JudgeNamed(phase, _),
                _,
            ) if !admission.is_left_alone(&request, &mut cx).await => phase,
            (Handler::Judge(..) | Handler::JudgeConverted(..) | Handler::JudgeNamed(..), _) => {
                return answer(Reply::default());
            }
            (Handler::VetPolicy, Some(home)) => {
                return answer(
                    policy_validation::validate(
                        &request,
                        &home.cluster,
                        &admission.settings,
                        &self.quota,
                    )
                    .await,
                );
            }
            (Handler::VetTtl, _) => return answer(policy_validation::ttl(request.object)),
            (Handler::Protect, Some(home)) => {
                return answer(
                    admission.unless_paused(policy_validation::protect(&request, &home.cluster)),
                );
            }
            (_, None) => return Err(Refusal::malformed("this route needs a cluster".into())),
        };
        let reply = match phase {
            Phase::Mutate => admission.mutate(&request, &mut cx).await?,
            _ => admission.validate(&request, &mut cx).await?,
        };
        let is_allowed = reply.denial.is_none();
        if admission.settings.features.is_shadow {
            self.note_shadow(&reply, &request, arrived.elapsed());
        }
        let body = answer(reply);
        self.metrics
            .count_review(&request, phase, is_allowed, arrived.elapsed());
        if is_allowed && phase == Phase::Validate && admission.has_audits(&request) {
            cx.deadline = Some(deadline(Instant::now(), timeout));
            // Slow work stays before the reply, so that it cannot arrive faster than it is done.
            match self
                .after_reply
                .clone()
                .try_acquire_owned()
                .ok()
                .filter(|_| cx.budget == Budget::Inline)
            {
                Some(permit) => drop(tokio::spawn(
                    async move { (admission.audit(cx).await, permit) },
                )),
                None => admission.audit(cx).await,
            }
        }
        body
    }

    /// Every reply leaves through here, so none of a shadow's can deny, patch or warn.
    fn encode(&self, reply: Reply, uid: &str) -> Result<Vec<u8>, Refusal> {
        let reply = if self.settings.borrow().features.is_shadow {
            Reply::default()
        } else {
            reply
        };
        reply
            .body(uid)
            .map_err(|error| Refusal::malformed(error.to_string()))
    }

    fn note_shadow(&self, reply: &Reply, request: &Request, took: Duration) {
        let decision = [
            (reply.denial.is_some(), "deny"),
            (reply.patch.is_some(), "patch"),
        ]
        .into_iter()
        .find(|it| it.0);
        self.metrics
            .shadow_reviews
            .with_label_values(&[decision.map_or("allow", |it| it.1)])
            .inc();
        if let Some((_, decision)) = decision {
            let object = ObjectId::new("", request.kind.kind, request.namespace(), request.name());
            // Only the paths, as a value may be a secret.
            let steps = reply.patch.iter().flat_map(|patch| patch.list(&[]));
            let paths = steps
                .map(|step| step.text(&["path"]))
                .collect::<Vec<_>>()
                .join(" ");
            let reason = reply.denial.as_deref();
            let microseconds = took.as_micros() as u64;
            tracing::info!(%object, operation = request.operation.name(), reason, paths, microseconds, "would {decision}");
        }
    }

    fn parent_kind(&self, written: &Value) -> Option<String> {
        if written.text(&["subResource"]).is_empty() {
            return None;
        }
        let [group, version, plural] =
            ["group", "version", "resource"].map(|part| written.text(&["resource", part]));
        let served = self.home.as_ref().and_then(|home| {
            Some(
                home.cluster
                    .discovery()
                    .find_by_plural(group, version, plural)?
                    .kind
                    .clone(),
            )
        });
        served.or_else(|| Some(kinds::by_plural(group, plural)?.kind.into()))
    }
}
