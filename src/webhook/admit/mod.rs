//! The way of one review, from its body to its reply.

mod hand_over;
mod judge;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::SemaphorePermit;

use super::body::Refusal;
use super::review::{self, Limit, Reply, Unreadable};
use super::{Webhook, vet};
use crate::cluster::lookups::Busy;
use crate::cluster::settings::Settings;
use crate::engine::Request;
use crate::facts::Facts;
use crate::object::{Fields, ObjectId, json, kinds};
use crate::policy::{FailurePolicy, Moves, Phase, PolicySet};

/// A longer review is parsed and judged where it holds up no other.
const LARGE_BODY: usize = 256 << 10;
/// A review proves slow only once it is parsed. While no more slow ones are taken, a longer one is not worth that.
const SMALL_BODY: usize = 64 << 10;

/// What a path stands for. Each registered webhook has its own, so that no policy runs twice.
pub struct Route {
    pub duty: Duty,
    /// The rest of the path: the one policy of a webhook with match conditions, or several in CEL.
    pub only: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Duty {
    /// Runs the policies with this failure policy, or all.
    Judge(Phase, Option<FailurePolicy>),
    /// Runs the policies with this failure policy that do not name the version in which the request was sent.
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
    moves: Arc<Moves>,
    arrived: Instant,
    settings: Arc<Settings>,
    route: Route,
    written: Value,
    /// The kind of a subresource's parent.
    parent: Option<String>,
}

impl Webhook {
    /// The body of the reply, or why the request is no review.
    pub async fn admit(
        self: &Arc<Self>,
        route: Route,
        body: &[u8],
        arrived: Instant,
        timeout: Duration,
    ) -> Result<Vec<u8>, Refusal> {
        if self.lag.is_too_long() || body.len() > SMALL_BODY && self.resolver.join_slow_queue().is_err() {
            return Err(Busy.into());
        }
        let mut facts = self.resolver.facts(arrived, timeout);
        facts.patient = body.len() > LARGE_BODY;
        let (written, _room) = match self.parse(body, &facts).await? {
            Ok(parsed) => parsed,
            Err(Unreadable::Malformed(why)) => return Err(Refusal::malformed(why)),
            Err(Unreadable::OverLimit { uid, limit }) => {
                self.metrics.refusals.with_label_values(&[limit.reason()]).inc();
                return self.encode(Reply::over(limit), &uid);
            }
        };
        let (set, moves) = {
            let policies = self.policies.borrow();
            (policies.set.clone(), policies.moves.clone())
        };
        let (settings, parent) = (self.settings.borrow().clone(), self.parent_kind(&written));
        let admission = Admission { webhook: self.clone(), set, moves, arrived, settings, route, written, parent };
        let request = admission.request().ok_or_else(|| Refusal::malformed("the request has no operation".into()))?;
        let answer = |reply: Reply| self.encode(reply, admission.written.text(&["uid"]));
        let phase = match (admission.route.duty, &self.home) {
            (Duty::Judge(phase, _) | Duty::JudgeConverted(phase, _) | Duty::JudgeNamed(phase, _), _)
                if !admission.is_left_alone(&request, &mut facts).await =>
            {
                phase
            }
            (Duty::Judge(..) | Duty::JudgeConverted(..) | Duty::JudgeNamed(..), _) => return answer(Reply::default()),
            (Duty::VetPolicy, Some(home)) => {
                return answer(vet::vet(&request, &home.cluster, &admission.settings).await);
            }
            (Duty::VetTtl, _) => return answer(vet::ttl(request.object)),
            (Duty::Protect, Some(home)) => {
                return answer(admission.unless_paused(vet::protect(&request, &home.cluster)));
            }
            (_, None) => return Err(Refusal::malformed("this route needs a cluster".into())),
        };
        let reply = match phase {
            Phase::Mutate => admission.mutate(&request, &mut facts).await?,
            _ => admission.validate(&request, &mut facts).await?,
        };
        let is_allowed = reply.denial.is_none();
        if admission.settings.features.is_shadow {
            self.note_shadow(&reply, &request, arrived.elapsed());
        }
        let body = answer(reply);
        self.metrics.count_review(&request, phase, is_allowed, arrived.elapsed());
        if is_allowed && phase == Phase::Validate && admission.has_audits(&request) {
            facts.deadline = self.resolver.facts(Instant::now(), timeout).deadline;
            // A large object is not held on to, as nothing counts its bytes once the reply is out.
            match self.after_reply.clone().try_acquire_owned().ok().filter(|_| !facts.patient) {
                Some(permit) => drop(tokio::spawn(async move { (admission.audit(facts).await, permit) })),
                None => admission.audit(facts).await,
            }
        }
        body
    }

    /// A large body gets a thread of its own, and holds room for what it becomes.
    async fn parse(
        &self,
        body: &[u8],
        facts: &Facts,
    ) -> Result<Result<(Value, Option<SemaphorePermit<'_>>), Unreadable>, Busy> {
        if !facts.patient {
            return Ok(review::parse(body).map(|written| (written, None)));
        }
        let _place = self.resolver.join_slow_queue()?;
        let parse = || match json::weight(body) {
            weight @ ..=review::HEAVIEST => {
                let room = self.parsed.try_acquire_many(weight as u32).map_err(|_| Busy)?;
                Ok(review::parse(body).map(|written| (written, Some(room))))
            }
            _ => Ok(Err(review::over(Limit::Weight, body))),
        };
        self.resolver.run(true, facts.deadline, parse).await
    }

    /// Every reply leaves through here, so none of a shadow's can deny, patch or warn.
    fn encode(&self, reply: Reply, uid: &str) -> Result<Vec<u8>, Refusal> {
        let reply = if self.settings.borrow().features.is_shadow { Reply::default() } else { reply };
        reply.body(uid).map_err(|error| Refusal::malformed(error.to_string()))
    }

    fn note_shadow(&self, reply: &Reply, request: &Request, took: Duration) {
        let decision = [(reply.denial.is_some(), "deny"), (reply.patch.is_some(), "patch")].into_iter().find(|it| it.0);
        self.metrics.shadow_reviews.with_label_values(&[decision.map_or("allow", |it| it.1)]).inc();
        if let Some((_, decision)) = decision {
            let object = ObjectId::new("", request.kind.kind, request.namespace(), request.name());
            // Only the paths, as a value may be a secret.
            let steps = reply.patch.iter().flat_map(|patch| patch.list(&[]));
            let paths = Vec::from_iter(steps.map(|step| step.text(&["path"]))).join(" ");
            let (reason, microseconds) = (reply.denial.as_deref(), took.as_micros() as u64);
            tracing::info!(%object, operation = request.operation.name(), reason, paths, microseconds, "would {decision}");
        }
    }

    fn parent_kind(&self, written: &Value) -> Option<String> {
        if written.text(&["subResource"]).is_empty() {
            return None;
        }
        let [group, version, plural] = ["group", "version", "resource"].map(|part| written.text(&["resource", part]));
        let served = self
            .home
            .as_ref()
            .and_then(|home| Some(home.cluster.catalog().by_plural(group, version, plural)?.kind.clone()));
        served.or_else(|| Some(kinds::by_plural(group, plural)?.kind.into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;
    use crate::cluster::lookups::{Outbound, Resolver};
    use crate::telemetry::Metrics;

    #[tokio::test(flavor = "multi_thread")]
    async fn while_slow_work_is_refused_only_small_reviews_are_parsed() {
        let (metrics, settings) = (Arc::new(Metrics::new().unwrap()), watch::channel(Arc::default()).1);
        let resolver = Arc::new(Resolver::new(None, Outbound::default(), settings.clone(), metrics.clone()));
        let webhook =
            Arc::new(Webhook::new(watch::channel(Arc::default()).1, settings, resolver.clone(), None, metrics));
        let is_served = async |padding: usize| {
            let request =
                json!({"uid": "1", "operation": "CREATE", "object": {"kind": "Pod", "x": "x".repeat(padding)}});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
            let route = Route { duty: Duty::Judge(Phase::Validate, None), only: None };
            webhook.admit(route, review.to_string().as_bytes(), Instant::now(), Duration::from_secs(30)).await.is_ok()
        };
        let places = Vec::from_iter(std::iter::from_fn(|| resolver.join_slow_queue().ok()));
        assert_eq!([is_served(0).await, is_served(SMALL_BODY).await], [true, false]);
        drop(places);
        assert!(is_served(SMALL_BODY).await);
    }
}
