//! Stores an UpdateRequest for each policy whose generate or mutate-existing rules a request
//! triggers. This happens before the reply, so the work survives a restart of lintel.

use futures::future::join_all;
use http::StatusCode;
use lintel_engine::eval::{Engine, Evaluation, Finding, Mode, Request, Verdict, WriteKind};
use lintel_engine::model::{FailurePolicy, Phase, Policy, Rule};
use lintel_expr::lookup::{Answer, Lookup, LookupError, resolve_blocking};
use lintel_expr::{Budget, EvalContext};
use lintel_object::ObjectId;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::Admission;
use super::evaluate::{all_policies, log_findings};
use crate::admission::ClusterServices;
use crate::admission::review::Reply;
use crate::k8s::Cluster;
use crate::lookups::Busy;
use crate::update_requests::confirmation::StateBefore;
use crate::update_requests::{UpdateRequest, confirmation};

/// The trigger as the cluster has it before the request is applied.
struct LiveTrigger {
    /// Null if the trigger does not exist, or lintel may not read it.
    object: Value,
    before: StateBefore,
}

/// The result of [`read_live_trigger`], which all the policies of a request share.
type TriggerCell = OnceCell<Result<Option<LiveTrigger>, String>>;

/// An UpdateRequest that could not be stored.
struct StoreFailure<'a> {
    policy: &'a Policy,
    cause: String,
}

impl Admission {
    /// If an UpdateRequest cannot be stored, its policy's `failurePolicy` decides whether `reply`
    /// gets a denial or a warning.
    pub(super) async fn store_update_requests(
        &self,
        request: &Request<'_>,
        cx: &mut EvalContext,
        reply: &mut Reply,
    ) -> Result<(), Busy> {
        let Evaluation { findings, .. } = self
            .evaluate(Phase::Background, request, cx, all_policies)
            .await?;
        let (mut triggered, excepted): (Vec<_>, Vec<_>) = findings
            .into_iter()
            .partition(|finding| finding.exceptions().is_empty());
        self.report(Phase::Background, request, &excepted, all_policies);
        // A rule with an error is queued too, because its lookup may work when a worker retries it.
        triggered.retain(|finding| !matches!(finding.verdict, Verdict::Skip(_)));

        let trigger = TriggerCell::new();
        let attempts = triggered
            .chunk_by(|left, right| left.policy.id == right.policy.id)
            .map(|findings| self.queue_policy(findings, request, cx, &trigger));
        for result in join_all(attempts).await {
            if let Err(failure) = result {
                self.apply_failure(&failure, reply);
            }
        }
        Ok(())
    }

    /// Queues the rules in `findings`, which all belong to one policy.
    async fn queue_policy<'p>(
        &self,
        findings: &[Finding<'p>],
        request: &Request<'_>,
        cx: &EvalContext,
        trigger: &TriggerCell,
    ) -> Result<(), StoreFailure<'p>> {
        let Some(first) = findings.first() else {
            return Ok(());
        };
        let policy = first.policy;
        let rules: Vec<_> = findings.iter().map(|finding| finding.rule).collect();

        if self.settings.features.is_shadow {
            self.record_shadow_work(policy, &rules, request);
            return Ok(());
        }
        let Some(services) = &self.webhook.services else {
            self.log_planned_writes(policy, request).await;
            return Ok(());
        };
        // Every admission request has a deadline.
        let Some(deadline) = cx.deadline else {
            return Ok(());
        };

        let storing = self.store(services, policy, &rules, request, trigger);
        let result = match tokio::time::timeout_at(deadline.into(), storing).await {
            Ok(result) => result,
            Err(_) => Err("the API server did not answer in time".into()),
        };
        result.map_err(|cause| StoreFailure { policy, cause })
    }

    async fn store(
        &self,
        services: &ClusterServices,
        policy: &Policy,
        rules: &[&Rule],
        request: &Request<'_>,
        trigger: &TriggerCell,
    ) -> Result<(), String> {
        let read_trigger = || read_live_trigger(&services.cluster, request);
        let trigger = match trigger.get_or_init(read_trigger).await {
            Ok(Some(trigger)) => trigger,
            Ok(None) => return Ok(()),
            Err(cause) => return Err(cause.clone()),
        };
        let update_request = UpdateRequest::from_admission(
            policy,
            rules,
            request,
            &self.raw_request,
            &trigger.object,
            &trigger.before,
        );
        services
            .backlog
            .add(
                &update_request,
                rules,
                request,
                self.settings.max_update_requests,
            )
            .await
            .map_err(|error| error.to_string())
    }

    fn apply_failure(&self, failure: &StoreFailure, reply: &mut Reply) {
        let StoreFailure { policy, cause } = failure;
        tracing::error!(policy = policy.id.storage_key(), %cause, "cannot store an UpdateRequest");

        let message = format!(
            "policy {}: lintel could not store the work that this request calls for: {cause}",
            policy.id.name()
        );
        match self.settings.failure_policy(policy) {
            FailurePolicy::Fail => reply.denial = Some(message + "; try again"),
            FailurePolicy::Ignore => reply.warnings.push(message),
        }
    }

    /// Logs what a policy would write, when lintel runs without a cluster.
    async fn log_planned_writes(&self, policy: &Policy, request: &Request<'_>) {
        let mut cx = EvalContext::at(jiff::Timestamp::now());
        cx.offline = true;
        cx.budget = Budget::Full;
        let plan = || {
            resolve_blocking(&mut cx, assume_object_exists, |cx| {
                let engine = Engine {
                    set: &self.set,
                    cx,
                    mode: Mode::Plan,
                };
                let is_this_policy = |other: &Policy| other.id == policy.id;
                engine.run(Phase::Background, request, is_this_policy)
            })
        };
        let evaluation = self.webhook.resolver.run_slow(None, plan).await;

        log_findings(&evaluation.findings, request);
        for finding in &evaluation.findings {
            for write in &finding.writes {
                let verb = match write.kind {
                    WriteKind::Generate => "generate",
                    _ => "update",
                };
                tracing::info!(
                    policy = policy.id.storage_key(),
                    rule = finding.rule.name,
                    object = %ObjectId::from_object(&write.object),
                    "would {verb}, but no cluster is joined"
                );
            }
        }
    }
}

/// Reads the trigger from the cluster. Returns `None` if the request must not trigger any rule:
/// its object is never stored, or the request does not match what is stored.
async fn read_live_trigger(
    cluster: &Cluster,
    request: &Request<'_>,
) -> Result<Option<LiveTrigger>, String> {
    let trigger = confirmation::resource_id(request);
    // Kinds such as TokenReview have no name, and are never stored.
    if trigger.name.is_empty() {
        return Ok(None);
    }

    let object = match cluster.read_trigger(&trigger, request.subresource).await {
        Ok(object) => object,
        Err(error) if error.has_code(StatusCode::METHOD_NOT_ALLOWED) => return Ok(None),
        // The UpdateRequest is still stored. It fails, and names the missing permission, until that
        // is granted.
        Err(error) if error.is_forbidden() => {
            return Ok(Some(LiveTrigger {
                object: Value::Null,
                before: StateBefore::default(),
            }));
        }
        Err(error) => return Err(format!("cannot read {trigger}: {error}")),
    };

    let Some(before) = StateBefore::confirm_start(request, &object) else {
        tracing::info!(
            %trigger,
            "a review does not match the stored object, so it triggers no rule"
        );
        return Ok(None);
    };
    Ok(Some(LiveTrigger { object, before }))
}

/// Answers lookups without a cluster. Any object, such as the source of a clone, exists and is
/// empty.
fn assume_object_exists(lookup: &Lookup) -> Answer {
    let Lookup::Object(id) = lookup else {
        return Err(LookupError::failed("lintel has joined no cluster"));
    };
    let object = json!({
        "apiVersion": id.api_version,
        "kind": id.kind,
        "metadata": {"namespace": id.namespace, "name": id.name},
    });
    Ok(object.into())
}
