//! Handles one review, from its body to its reply.
//!
//! [`Webhook::admit`] parses the body (`parse.rs`) into an [`Admission`], and dispatches on its
//! route (`route.rs`). `mutate.rs`, `validate.rs` and `audit.rs` each run their policies through
//! `evaluate.rs`, which calls the engine in `stages.rs`. After validation,
//! `store_update_requests.rs` queues the background work. `shadow.rs` logs what `--shadow` holds
//! back.

mod audit;
mod evaluate;
mod mutate;
mod parse;
mod route;
mod shadow;
mod stages;
mod store_update_requests;
mod validate;

use std::sync::Arc;
use std::time::{Duration, Instant};

use lintel_engine::eval::Request;
use lintel_engine::model::{Phase, PolicySet};
use lintel_expr::EvalContext;
use lintel_expr::memory::Reservation;
use lintel_object::kinds::{self, Gvk};
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use self::parse::{ParseError, Parsed};
pub use self::route::{Handler, PolicyFilter, Route};
use super::limits::body::BufferedBody;
use super::refusal::Refusal;
use super::review::{DecodeError, Reply};
use super::{Webhook, policy_validation};
use crate::config::settings::Settings;
use crate::k8s::Cluster;
use crate::lookups::Busy;
use crate::policies::Snapshot;
use crate::policies::route_transitions::RouteTransitions;
use crate::telemetry::spans;

/// One request, with the policies and settings that are used for it. It owns its data, so that the
/// audit can continue after the reply.
struct Admission {
    webhook: Arc<Webhook>,
    set: Arc<PolicySet>,
    route_transitions: Arc<RouteTransitions>,
    arrived_at: Instant,
    settings: Arc<Settings>,
    route: Route,
    /// The AdmissionRequest. Its objects lack the parts that no rule of `set` reads.
    raw_request: Value,
    /// Accounts for the memory of `raw_request`.
    _reservation: Reservation,
    /// For a request to a subresource, the kind of its parent.
    parent_kind: Option<String>,
}

impl Webhook {
    /// Answers an AdmissionReview, and returns the encoded reply.
    pub async fn admit(
        self: &Arc<Self>,
        route: Route,
        body: BufferedBody,
        arrived_at: Instant,
        timeout: Duration,
    ) -> Result<Vec<u8>, Refusal> {
        // The policies that decide what is parsed must be the ones that are evaluated.
        let policies = self.policies.borrow().clone();
        let choose = |request: &Value| self.needed_detail(route.handler, &policies.set, request);
        let Parsed {
            request,
            cx,
            reservation,
        } = match self.parse(body, &choose, arrived_at, timeout).await {
            Ok(parsed) => parsed,
            Err(error) => return self.answer_parse_error(error),
        };
        let admission = Admission::new(self, &policies, route, request, reservation, arrived_at);
        spans::record_request(|| admission.request().ok());

        let reply = match admission.route.handler {
            Handler::Evaluate(phase, _) => return admission.run_policies(phase, cx, timeout).await,
            Handler::ValidatePolicy => {
                let request = admission.request()?;
                let cluster = self.require_cluster()?;
                policy_validation::validate(&request, cluster, &admission.settings, &self.quota)
                    .await
            }
            Handler::ValidateTtl => policy_validation::check_ttl_label(admission.request()?.object),
            Handler::Protect => {
                let request = admission.request()?;
                let reply = policy_validation::protect(&request, self.require_cluster()?);
                admission.apply_pause(reply)
            }
        };
        admission.encode(reply)
    }

    fn answer_parse_error(&self, error: ParseError) -> Result<Vec<u8>, Refusal> {
        match error {
            ParseError::Busy => Err(Busy.into()),
            ParseError::Decode(DecodeError::Malformed(message)) => Err(Refusal::malformed(message)),
            ParseError::Decode(DecodeError::OverLimit { uid, limit }) => {
                let reason = limit.metric_reason();
                self.metrics.refusals.with_label_values(&[reason]).inc();
                self.encode(Reply::deny_over_limit(limit), &uid)
            }
        }
    }

    fn require_cluster(&self) -> Result<&Cluster, Refusal> {
        self.cluster()
            .ok_or_else(|| Refusal::malformed("this route needs a cluster".into()))
    }

    /// Encodes a reply. Every reply passes through here, so in shadow mode none can deny, patch or
    /// warn.
    fn encode(&self, reply: Reply, uid: &str) -> Result<Vec<u8>, Refusal> {
        let is_shadow = self.settings.borrow().features.is_shadow;
        let reply = if is_shadow { Reply::default() } else { reply };
        spans::record_decision(reply.denial.is_none());
        reply
            .encode(uid)
            .map_err(|error| Refusal::malformed(error.to_string()))
    }

    /// For a request to a subresource, returns the kind of its parent: from discovery, or else from
    /// the table of built-in kinds.
    fn parent_kind(&self, raw_request: &Value) -> Option<String> {
        if raw_request.text(&["subResource"]).is_empty() {
            return None;
        }
        let group = raw_request.text(&["resource", "group"]);
        let version = raw_request.text(&["resource", "version"]);
        let plural = raw_request.text(&["resource", "resource"]);

        if let Some(cluster) = self.cluster()
            && let Some(resource) = cluster.discovery().find_by_plural(group, version, plural)
        {
            return Some(resource.kind.clone());
        }
        Some(kinds::by_plural(group, plural)?.kind.into())
    }
}

impl Admission {
    fn new(
        webhook: &Arc<Webhook>,
        policies: &Snapshot,
        route: Route,
        raw_request: Value,
        reservation: Reservation,
        arrived_at: Instant,
    ) -> Self {
        let settings = webhook.settings.borrow().clone();
        Self {
            webhook: webhook.clone(),
            set: policies.set.clone(),
            route_transitions: policies.route_transitions.clone(),
            arrived_at,
            settings,
            route,
            parent_kind: webhook.parent_kind(&raw_request),
            raw_request,
            _reservation: reservation,
        }
    }

    /// Returns the engine's view of the request.
    fn request(&self) -> Result<Request<'_>, Refusal> {
        let raw = &self.raw_request;
        let Some(mut request) = Request::new(raw) else {
            return Err(Refusal::malformed("the request has no operation".into()));
        };
        if let Some(kind) = &self.parent_kind {
            request.kind = Gvk {
                group: raw.text(&["resource", "group"]),
                version: raw.text(&["resource", "version"]),
                kind,
            };
        }
        if let Some(cluster) = self.webhook.cluster() {
            // In Kyverno's place, lintel's user is the background controller, which Kyverno knows
            // by its name alone.
            let is_background_controller = self.settings.features.replaces_kyverno
                && cluster.is_foreign_write_by_own_user(raw);
            request.is_from_lintel = is_background_controller || cluster.is_own_write(raw);
            request.is_background_request =
                is_background_controller || cluster.is_background_write(raw);
        }
        Ok(request)
    }

    /// Runs the route's policies, and returns the encoded reply.
    async fn run_policies(
        self,
        phase: Phase,
        mut cx: EvalContext,
        timeout: Duration,
    ) -> Result<Vec<u8>, Refusal> {
        let request = self.request()?;
        if self.is_excluded(&request, &mut cx).await {
            return self.encode(Reply::default());
        }

        let reply = match phase {
            Phase::Mutate => self.mutate(&request, &mut cx).await?,
            _ => self.validate(&request, &mut cx).await?,
        };
        let is_allowed = reply.denial.is_none();
        if self.settings.features.is_shadow {
            self.record_shadow_reply(&reply, &request);
        }
        let encoded = self.encode(reply);
        let metrics = &self.webhook.metrics;
        metrics.count_review(&request, phase, is_allowed, self.arrived_at.elapsed());

        if is_allowed && phase == Phase::Validate && self.has_audit_policies(&request) {
            self.start_audit(cx, timeout).await;
        }
        encoded
    }

    /// Whether no policy applies, because the settings exclude the object or the user, or because
    /// lintel marked its own write to bypass policies.
    async fn is_excluded(&self, request: &Request<'_>, cx: &mut EvalContext) -> bool {
        if self.settings.filters_out(request) {
            return true;
        }
        if let Some(cluster) = self.webhook.cluster()
            && cluster.is_policy_bypass(&self.raw_request)
        {
            return true;
        }

        // If the user's roles cannot be read, no exclusion by role applies.
        let roles = if self.settings.excludes_by_role() {
            let get_roles = |cx: &EvalContext| cx.lookups.get(request.roles_lookup()).cloned();
            self.webhook.resolver.resolve(cx, get_roles).await.ok()
        } else {
            None
        };
        let roles = roles.as_deref().unwrap_or(&Value::Null);
        self.settings.excludes_user(request, roles)
    }

    /// Softens a reply while lintel is paused.
    fn apply_pause(&self, reply: Reply) -> Reply {
        match self.settings.pause {
            Some(_) => reply.into_paused(),
            None => reply,
        }
    }

    fn encode(&self, reply: Reply) -> Result<Vec<u8>, Refusal> {
        self.webhook.encode(reply, self.raw_request.text(&["uid"]))
    }
}

/// Returns the kind, namespace and name of the request's object, for log messages.
fn object_for_logs(request: &Request) -> ObjectId {
    ObjectId::new("", request.kind.kind, request.namespace(), request.name())
}
