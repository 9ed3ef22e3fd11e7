//! Stores the work that an admitted request calls for, before the reply.

use lintel_engine::eval::{Engine, Finding, Mode, Request, Verdict};
use lintel_engine::model::{FailurePolicy, Phase, Policy};
use lintel_expr::lookup::{Answer, Lookup, LookupError, resolve_blocking};
use lintel_expr::{Budget, EvalContext};
use lintel_object::ObjectId;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::Admission;
use super::evaluate::log;
use crate::admission::ClusterServices;
use crate::admission::review::Reply;
use crate::k8s::Cluster;
use crate::lookups::Busy;
use crate::update_requests::confirmation::Before;
use crate::update_requests::{UpdateRequest, confirmation};

/// The live trigger and what a worker needs of it, or `None` if the request does not start from the
/// cluster's state.
type Confirmation = Result<Option<(Value, Before)>, String>;

impl Admission {
    /// Work that cannot be stored changes the reply, as its policy's `failurePolicy` says.
    pub(super) async fn queue_work(
        &self,
        request: &Request<'_>,
        cx: &mut EvalContext,
        reply: &mut Reply,
    ) -> Result<(), Busy> {
        let triggered = self
            .run(Phase::Background, request, cx, |_| true)
            .await?
            .findings;
        let (excepted, mut triggered): (Vec<_>, Vec<_>) = triggered
            .into_iter()
            .partition(|it| !it.exceptions().is_empty());
        self.report(Phase::Background, request, &excepted, |_| true);
        // A rule in error is queued too: its lookup may work by the time a worker tries it.
        triggered.retain(|finding| !matches!(finding.verdict, Verdict::Skip(_)));
        let by_policy = triggered.chunk_by(|left, right| std::ptr::eq(left.policy, right.policy));
        let confirmation = OnceCell::new();
        let handed = by_policy.map(|findings| self.hand_over(findings, request, cx, &confirmation));
        for (policy, cause) in futures::future::join_all(handed)
            .await
            .into_iter()
            .flatten()
        {
            let message = format!(
                "policy {}: lintel could not store the work that this request calls for: {cause}",
                policy.name
            );
            tracing::error!(policy = policy.key, %cause, "cannot store an UpdateRequest");
            match self.settings.failure_policy(policy) {
                FailurePolicy::Fail => reply.denial = Some(message + "; try again"),
                FailurePolicy::Ignore => reply.warnings.push(message),
            }
        }
        Ok(())
    }

    /// Stores the work of one policy. Gives the policy and the cause if that fails.
    async fn hand_over<'p>(
        &'p self,
        findings: &[Finding<'p>],
        request: &Request<'_>,
        cx: &EvalContext,
        confirmation: &OnceCell<Confirmation>,
    ) -> Option<(&'p Policy, String)> {
        let policy = findings.first()?.policy;
        let rules: Vec<_> = findings.iter().map(|finding| finding.rule).collect();
        if self.settings.features.is_shadow {
            let trigger = ObjectId::new("", request.kind.kind, request.namespace(), request.name());
            for it in rules.iter() {
                tracing::info!(policy = policy.key, rule = it.name, %trigger, "would {}", it.body.rule_type());
            }
            self.webhook
                .metrics
                .shadow_reviews
                .with_label_values(&["queue"])
                .inc();
            return None;
        }
        let Some(ClusterServices {
            backlog, cluster, ..
        }) = &self.webhook.home
        else {
            self.log_plan(policy, request).await;
            return None;
        };
        let store = async {
            let confirmation = confirmation.get_or_init(|| confirm(cluster, request)).await;
            let Some((live, before)) = confirmation.as_ref().map_err(String::clone)? else {
                return Ok(());
            };
            let work = UpdateRequest::new(policy, &rules, (request, &self.written), (live, before));
            backlog
                .add(&work, &rules, request, self.settings.max_update_requests)
                .await
                .map_err(|error| error.to_string())
        };
        match tokio::time::timeout_at(cx.deadline?.into(), store).await {
            Ok(stored) => stored.err().map(|cause| (policy, cause)),
            Err(_) => Some((policy, "the API server did not answer in time".into())),
        }
    }

    /// Without a cluster there is nothing to write to, and the source of a clone is taken to exist.
    async fn log_plan(&self, policy: &Policy, request: &Request<'_>) {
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
                Ok(engine
                    .run(Phase::Background, request, is_this_policy)?
                    .findings)
            })
        };
        for finding in self.webhook.resolver.run(true, None, plan).await {
            log(&finding, request);
            for write in &finding.writes {
                let verb = if write.change == lintel_engine::eval::WriteKind::Generate {
                    "generate"
                } else {
                    "update"
                };
                tracing::info!(policy = policy.key, rule = finding.rule.name, object = %ObjectId::from_object(&write.object), "would {verb}, but no cluster is joined");
            }
        }
    }
}

async fn confirm(cluster: &Cluster, request: &Request<'_>) -> Confirmation {
    let trigger = confirmation::trigger_of(request);
    // A TokenReview and the like are never stored.
    if trigger.name.is_empty() {
        return Ok(None);
    }
    let live = match cluster.read_trigger(&trigger, request.subresource).await {
        Ok(live) => live,
        Err(error) if error.has_code(http::StatusCode::METHOD_NOT_ALLOWED) => return Ok(None),
        // The UpdateRequest fails, and names the missing permission, until that is granted.
        Err(error) if error.is_forbidden() => return Ok(Some((Value::Null, Before::default()))),
        Err(error) => return Err(format!("cannot read {trigger}: {error}")),
    };
    let before = Before::confirm(request, &live);
    if before.is_none() {
        tracing::info!(%trigger, "a review does not start from what is stored, so it triggers no rule");
    }
    Ok(before.map(|before| (live, before)))
}

fn assume_object_exists(lookup: &Lookup) -> Answer {
    let Lookup::Object(id) = lookup else {
        return Err(LookupError::failed("lintel has joined no cluster"));
    };
    let object = serde_json::json!({
        "apiVersion": id.api_version,
        "kind": id.kind,
        "metadata": {"namespace": id.namespace, "name": id.name},
    });
    Ok(object.into())
}
