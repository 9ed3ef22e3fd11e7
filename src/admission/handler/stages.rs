//! Evaluates cluster-wide policies and a tenant's namespaced policies in separate stages.
//!
//! In a single pass, a tenant's rules could use up the time or the lookups that the cluster's rules
//! still need. Those rules would then fail with errors, which `failurePolicy: Ignore` admits.

use std::collections::HashSet;

use lintel_engine::eval::{Engine, Evaluation, Finding, Mode, Request};
use lintel_engine::model::{FailurePolicy, Phase, Policy};
use lintel_expr::lookup::Need;
use lintel_expr::{Budget, EvalContext};

use super::Admission;
use crate::lookups::{Authors, Busy};

impl Admission {
    /// Evaluates the policies that pass `filter` and apply to the request's namespace.
    pub(super) async fn evaluate_in_stages(
        &self,
        phase: Phase,
        request: &Request<'_>,
        cx: &mut EvalContext,
        filter: impl Fn(&Policy) -> bool,
    ) -> Result<Evaluation<'_>, Busy> {
        let namespace = request.namespace();
        let is_selected = |policy: &Policy| applies_in(policy, namespace) && filter(policy);
        let candidates = || {
            let candidates = self.set.candidates(phase, request.kind.kind);
            candidates.map(|(policy, _)| policy)
        };

        // A slow request must not queue for a lane only to evaluate nothing.
        if cx.budget == Budget::Full && !candidates().any(is_selected) {
            return Ok(Evaluation::default());
        }

        let exception_authors = Authors::from_exceptions(&self.set, namespace);
        let has_tenant_policies =
            candidates().any(|policy| policy.namespace.is_some() && is_selected(policy));
        if !has_tenant_policies {
            let resolver = &self.webhook.resolver;
            let run = |cx: &EvalContext| self.run_engine(phase, request, cx, &is_selected);
            return resolver.try_resolve(exception_authors, cx, run).await;
        }

        let mut policies: Vec<_> = candidates().filter(|policy| is_selected(policy)).collect();
        // Mutations keep their order, because each one sees the result of the one before.
        if phase != Phase::Mutate {
            policies.sort_by_key(|policy| Authors::from_policy(policy));
        }
        self.run_stages(phase, request, cx, &policies, exception_authors)
            .await
    }

    /// Evaluates `policies` in order. Consecutive policies with the same authors form one stage.
    async fn run_stages(
        &self,
        phase: Phase,
        request: &Request<'_>,
        cx: &mut EvalContext,
        policies: &[&Policy],
        exception_authors: Authors,
    ) -> Result<Evaluation<'_>, Busy> {
        let resolver = &self.webhook.resolver;
        let mut total = Evaluation::default();
        let stages = policies
            .chunk_by(|left, right| Authors::from_policy(left) == Authors::from_policy(right));
        for (index, policies) in stages.enumerate() {
            let stage = Stage::new(policies);
            if stage.authors == Authors::Tenant && total.findings.iter().any(is_lost_on_timeout) {
                break;
            }

            let request = match &total.patched {
                Some(patched) => request.with_object(patched),
                None => *request,
            };
            let is_in_stage = |policy: &Policy| stage.contains(policy);
            let run = |cx: &EvalContext| self.run_engine(phase, &request, cx, &is_in_stage);
            let authors = stage.authors.max(exception_authors);
            // Only the first stage may be refused. A later refusal would lose the earlier results.
            let Evaluation { findings, patched } = if index == 0 {
                resolver.try_resolve(authors, cx, run).await?
            } else {
                resolver.resolve_for(authors, cx, run).await
            };

            total.findings.extend(findings);
            total.patched = patched.or(total.patched);
        }
        Ok(total)
    }

    fn run_engine(
        &self,
        phase: Phase,
        request: &Request,
        cx: &EvalContext,
        filter: &dyn Fn(&Policy) -> bool,
    ) -> Result<Evaluation<'_>, Need> {
        let engine = Engine {
            set: &self.set,
            cx,
            mode: Mode::Trigger,
        };
        engine.run(phase, request, filter)
    }
}

/// Policies with the same authors that are evaluated together.
struct Stage {
    authors: Authors,
    /// The addresses of the policies in their `PolicySet`. The engine tests each candidate in each
    /// round, and hashing a `PolicyId` would read three strings every time.
    members: HashSet<usize>,
}

impl Stage {
    fn new(policies: &[&Policy]) -> Self {
        Self {
            authors: policies
                .first()
                .map_or(Authors::Cluster, |policy| Authors::from_policy(policy)),
            members: policies.iter().map(|policy| address(policy)).collect(),
        }
    }

    fn contains(&self, policy: &Policy) -> bool {
        self.members.contains(&address(policy))
    }
}

fn address(policy: &Policy) -> usize {
    std::ptr::from_ref(policy).addr()
}

fn applies_in(policy: &Policy, namespace: &str) -> bool {
    policy.namespace.as_ref().is_none_or(|own| own == namespace)
}

/// Whether a finding is a denial that the API server would ignore if the reply came too late. Once
/// there is one, a tenant's rules are not given the chance to delay the reply.
fn is_lost_on_timeout(finding: &Finding) -> bool {
    finding.denies() && finding.policy.webhook.failure_policy == FailurePolicy::Ignore
}
