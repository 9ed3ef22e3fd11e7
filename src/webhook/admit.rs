//! The way of one review, from its body to its reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::SemaphorePermit;

use super::body::Refusal;
use super::registration::cel;
use super::review::{self, Limit, Reply, Unreadable};
use super::{Home, Webhook, denial, vet};
use crate::cluster::events::Occasion;
use crate::cluster::lookups::Busy;
use crate::cluster::settings::Settings;
use crate::cluster::update_request::UpdateRequest;
use crate::compare::{diff, to_patch};
use crate::engine::{Engine, Finding, Outcome, Request, Verdict};
use crate::facts::{Facts, Lookup};
use crate::object::kinds::{self, Gvk};
use crate::object::{Fields, ObjectId, json};
use crate::policy::{Dialect, FailurePolicy, Operation, Phase, Policy, PolicySet};

/// A longer review is parsed and judged where it holds up no other.
const LARGE_BODY: usize = 256 << 10;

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
        if self.lag.is_too_long() {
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
        let (set, settings) = (self.policies.borrow().set.clone(), self.settings.borrow().clone());
        let admission =
            Admission { webhook: self.clone(), set, settings, parent: self.parent_kind(&written), route, written };
        let request = admission.request().ok_or_else(|| Refusal::malformed("the request has no operation".into()))?;
        let answer = |reply: Reply| self.encode(reply, admission.written.text(&["uid"]));
        let phase = match (admission.route.duty, &self.home) {
            (Duty::Judge(phase, _) | Duty::JudgeNamed(phase, _), _)
                if !admission.is_left_alone(&request, &mut facts).await =>
            {
                phase
            }
            (Duty::Judge(..) | Duty::JudgeNamed(..), _) => return answer(Reply::default()),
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

impl Admission {
    fn request(&self) -> Option<Request<'_>> {
        let mut request = Request::new(&self.written)?;
        if let Some(kind) = &self.parent {
            request.kind = Gvk {
                group: self.written.text(&["resource", "group"]),
                version: self.written.text(&["resource", "version"]),
                kind,
            };
        }
        request.is_own = self.webhook.home.as_ref().is_some_and(|home| home.cluster.is_author_of(&self.written));
        Some(request)
    }

    fn runs(&self, policy: &Policy) -> bool {
        policy.admission
            && match (&self.route.only, self.route.duty) {
                (Some(names), Duty::JudgeNamed(_, kind)) => policy.kind == kind && cel::names(names, policy),
                (Some(key), _) => policy.key == *key,
                // In a cluster it has a webhook of its own.
                (None, Duty::Judge(_, Some(_))) if policy.dialect == Dialect::Cel && self.webhook.home.is_some() => {
                    false
                }
                (None, Duty::Judge(_, Some(wanted))) => {
                    self.settings.failure_policy(policy) == wanted && policy.webhook.match_conditions.is_empty()
                }
                (None, _) => true,
            }
    }

    /// Whether the settings keep this object or this user from all policies. If roles cannot be read, none counts.
    async fn is_left_alone(&self, request: &Request<'_>, facts: &mut Facts) -> bool {
        let is_tidying = || self.webhook.home.as_ref().is_some_and(|home| home.cluster.is_tidying(&self.written));
        if self.settings.filters_out(request) || is_tidying() {
            return true;
        }
        let lookup =
            || Lookup::Roles { user: request.username().into(), groups: request.groups().map(str::to_owned).collect() };
        let roles = match self.settings.excludes_by_role() {
            true => self.webhook.resolver.settle(facts, |facts| facts.get(lookup()).cloned()).await.ok(),
            false => None,
        };
        self.settings.excludes_user(request, roles.as_deref().unwrap_or(&Value::Null))
    }

    fn unless_paused(&self, reply: Reply) -> Reply {
        if self.settings.pause.is_some() { reply.paused() } else { reply }
    }

    /// The reply that findings call for, which is also told as events.
    fn reply(&self, findings: &[Finding], request: &Request, patch: Option<Value>) -> Reply {
        let reply = self.unless_paused(Reply { patch, ..denial::reply(findings, request, &self.settings) });
        if let Some(home) = &self.webhook.home {
            home.events.record(
                findings,
                request,
                if reply.denial.is_some() { Occasion::Denied } else { Occasion::Admitted },
                &self.settings,
            );
        }
        reply
    }

    fn report(&self, phase: Phase, request: &Request, findings: &[Finding], has_run: fn(&Policy) -> bool) {
        if let Some(reporter) = self.webhook.home.as_ref().and_then(|home| home.reporter.as_ref()) {
            let ran = self.set.candidates(phase, request.kind.kind).filter(|(it, _)| self.runs(it) && has_run(it));
            reporter.note_request(
                request,
                findings,
                ran.flat_map(|(policy, rules)| rules.map(move |rule| (policy, rule))),
            );
        }
    }

    async fn run(
        &self,
        phase: Phase,
        request: &Request<'_>,
        facts: &mut Facts,
        is_wanted: impl Fn(&Policy) -> bool,
    ) -> Result<Outcome<'_>, Busy> {
        let is_wanted = |policy: &Policy| self.runs(policy) && is_wanted(policy);
        let evaluate = |facts: &Facts| Engine { set: &self.set, facts, plans: false }.run(phase, request, is_wanted);
        let outcome = self.webhook.resolver.try_settle(facts, evaluate).await?;
        self.webhook.metrics.count_findings(&outcome.findings, request, "admission_request");
        outcome.findings.iter().for_each(|finding| log(finding, request));
        Ok(outcome)
    }

    async fn mutate(&self, request: &Request<'_>, facts: &mut Facts) -> Result<Reply, Busy> {
        if request.operation == Operation::Delete {
            return Ok(Reply::default());
        }
        let Outcome { findings, patched } = self.run(Phase::Mutate, request, facts, |_| true).await?;
        let differences = patched.map(|patched| diff(request.object, &patched)).unwrap_or_default();
        let reply = self.reply(&findings, request, (!differences.is_empty()).then(|| to_patch(&differences)));
        if reply.denial.is_none() && self.settings.pause.is_none() {
            self.report(Phase::Mutate, request, &findings, |_| true);
        }
        Ok(reply)
    }

    async fn validate(&self, request: &Request<'_>, facts: &mut Facts) -> Result<Reply, Busy> {
        let findings = self.run(Phase::Validate, request, facts, Policy::shapes_reply).await?.findings;
        let mut reply = self.reply(&findings, request, None);
        if reply.denial.is_some() || request.is_dry_run() {
            return Ok(reply);
        }
        self.report(Phase::Validate, request, &findings, Policy::shapes_reply);
        let triggered = self.run(Phase::Background, request, facts, |_| true).await?.findings;
        let (excepted, mut triggered): (Vec<_>, Vec<_>) =
            triggered.into_iter().partition(|it| !it.exceptions().is_empty());
        self.report(Phase::Background, request, &excepted, |_| true);
        // A rule in error is queued too: its lookup may work by the time a worker tries it.
        triggered.retain(|finding| !matches!(finding.verdict, Verdict::Skip(_)));
        let by_policy = triggered.chunk_by(|left, right| std::ptr::eq(left.policy, right.policy));
        for (policy, cause) in
            futures::future::join_all(by_policy.map(|findings| self.hand_over(findings, request, facts)))
                .await
                .into_iter()
                .flatten()
        {
            let message =
                format!("policy {}: lintel could not store the work that this request calls for: {cause}", policy.name);
            tracing::error!(policy = policy.key, %cause, "cannot store an UpdateRequest");
            match self.settings.failure_policy(policy) {
                FailurePolicy::Fail => reply.denial = Some(message + "; try again"),
                FailurePolicy::Ignore => reply.warnings.push(message),
            }
        }
        Ok(reply)
    }

    /// Stores the work of one policy. Gives the policy and the cause if that fails.
    async fn hand_over<'p>(
        &'p self,
        findings: &[Finding<'p>],
        request: &Request<'_>,
        facts: &Facts,
    ) -> Option<(&'p Policy, String)> {
        let policy = findings.first()?.policy;
        let rules: Vec<_> = findings.iter().map(|finding| finding.rule).collect();
        if self.settings.features.is_shadow {
            let trigger = ObjectId::new("", request.kind.kind, request.namespace(), request.name());
            rules.iter().for_each(
                |it| tracing::info!(policy = policy.key, rule = it.name, %trigger, "would {}", it.body.rule_type()),
            );
            self.webhook.metrics.shadow_reviews.with_label_values(&["queue"]).inc();
            return None;
        }
        let Some(Home { backlog, .. }) = &self.webhook.home else {
            self.log_plan(policy, request).await;
            return None;
        };
        let work = UpdateRequest::new(policy, &rules, request, &self.written);
        match tokio::time::timeout_at(
            facts.deadline?.into(),
            backlog.add(&work, &rules, request, self.settings.most_requests),
        )
        .await
        {
            Ok(stored) => stored.err().map(|error| (policy, error.to_string())),
            Err(_) => Some((policy, "the API server did not answer in time".into())),
        }
    }

    /// Without a cluster there is nothing to write to, and the source of a clone is taken to exist.
    async fn log_plan(&self, policy: &Policy, request: &Request<'_>) {
        let mut facts = Facts::at(jiff::Timestamp::now());
        (facts.offline, facts.patient) = (true, true);
        let plan = || loop {
            match (Engine { set: &self.set, facts: &facts, plans: true }).run(Phase::Background, request, |it| std::ptr::eq(it, policy)) {
                Ok(outcome) => return outcome.findings,
                Err(need) => need.lookups.into_iter().for_each(|lookup| {
                    let answer = match &lookup {
                        Lookup::Object(ObjectId { api_version, kind, namespace, name }) => {
                            Ok(serde_json::json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}}).into())
                        }
                        _ => Err("lintel has joined no cluster".into()),
                    };
                    facts.learn(lookup, answer);
                }),
            }
        };
        for finding in self.webhook.resolver.run(true, None, plan).await {
            log(&finding, request);
            for write in &finding.writes {
                let verb = if write.change == crate::engine::Change::Generate { "generate" } else { "update" };
                tracing::info!(policy = policy.key, rule = finding.rule.name, object = %ObjectId::of(&write.object), "would {verb}, but no cluster is joined");
            }
        }
    }

    fn has_audits(&self, request: &Request) -> bool {
        let mut candidates = self.set.candidates(Phase::Validate, request.kind.kind);
        candidates.any(|(policy, _)| self.runs(policy) && !policy.shapes_reply())
    }

    async fn audit(self, mut facts: Facts) {
        if let Some(request) = self.request() {
            let Ok(Outcome { findings, .. }) =
                self.run(Phase::Validate, &request, &mut facts, |it| !it.shapes_reply()).await
            else {
                return self.webhook.metrics.drops.with_label_values(&["audit"]).inc();
            };
            self.webhook
                .home
                .iter()
                .for_each(|home| home.events.record(&findings, &request, Occasion::Admitted, &self.settings));
            self.report(Phase::Validate, &request, &findings, |policy| !policy.shapes_reply());
        }
    }
}

fn log(finding: &Finding, request: &Request) {
    let (policy, rule, operation) = (&finding.policy.key, &finding.rule.name, request.operation.name());
    let object = || ObjectId::new("", request.kind.kind, request.namespace(), request.name());
    match &finding.verdict {
        Verdict::Error(error) => {
            tracing::error!(policy, rule, operation, object = %object(), error, "a rule could not be evaluated")
        }
        Verdict::Fail(_) => {
            tracing::info!(policy, rule, operation, object = %object(), enforced = finding.enforces, reason = finding.message(), "a rule failed");
        }
        _ => {
            tracing::debug!(policy, rule, operation, object = %object(), result = finding.status().name(), "a rule ran")
        }
    }
}
