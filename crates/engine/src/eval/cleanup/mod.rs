//! Decides whether a stored object should be deleted.
//!
//! This file evaluates a CleanupPolicy or a ClusterCleanupPolicy. A DeletingPolicy goes through the
//! engine's usual loop, which calls `cel.rs`. The cleanup controller does the deleting.

pub mod cel;

use std::time::Duration;

use lintel_compare::Disclosure;
use lintel_expr::Error;
use lintel_expr::lookup::Need;
use serde_json::Value;

use super::scope::{Binding, RuleRun, Scope};
use super::{Engine, Evaluation, Failure, Finding, Passed, Request, Verdict, conditions, matching};
use crate::model::{Phase, Policy, Rule, RuleBody};

/// What a cleanup policy or a DeletingPolicy decides about one object.
#[derive(Debug, PartialEq)]
pub enum CleanupVerdict {
    Delete,
    Keep,
    /// The evaluation failed with this message, so the object must be kept.
    Error(String),
}

impl<'p> Engine<'p, '_> {
    /// Evaluates a cleanup policy or a DeletingPolicy against the request's object.
    pub fn evaluate_cleanup(
        self,
        policy: &'p Policy,
        request: &Request,
    ) -> Result<CleanupVerdict, Need> {
        let finding = if let Some(rule) = policy.rules.first()
            && matches!(rule.body, RuleBody::Cleanup)
        {
            self.evaluate_cleanup_rule(policy, rule, request)?
        } else {
            self.evaluate_deleting_policy(policy, &request.plural(), request.object)?
        };
        let Some(finding) = finding else {
            return Ok(CleanupVerdict::Keep);
        };
        match finding.verdict {
            Verdict::Error(message) => Ok(CleanupVerdict::Error(message)),
            _ if finding.deletes() => Ok(CleanupVerdict::Delete),
            _ => Ok(CleanupVerdict::Keep),
        }
    }

    /// Evaluates a DeletingPolicy against a stored object of the resource `plural`. Returns `None`
    /// if the policy does not match it. Delete the object only if [`Finding::deletes`] is true.
    pub fn evaluate_deleting_policy(
        self,
        policy: &'p Policy,
        plural: &str,
        object: &Value,
    ) -> Result<Option<Finding<'p>>, Need> {
        let mut request = Request::for_existing(object);
        request.known_plural = plural;
        let rules = policy
            .rules
            .iter()
            .filter(|rule| rule.phase() == Phase::Delete);

        let mut evaluation = Evaluation::default();
        self.run_policy(Phase::Delete, policy, rules, &request, &mut evaluation)?;
        Ok(evaluation.findings.pop())
    }

    /// Evaluates the one rule of a cleanup policy. As with a DeletingPolicy, an object that should
    /// be deleted passes, one that a condition spares fails, and one that the policy does not match
    /// has no finding.
    pub fn evaluate_cleanup_rule(
        self,
        policy: &'p Policy,
        rule: &'p Rule,
        request: &Request,
    ) -> Result<Option<Finding<'p>>, Need> {
        if let Some(tracer) = request.tracer {
            tracer.begin_rule(policy, rule, request.subject());
        }
        let holds = match matching::rule_selects(policy, rule, request, self.cx) {
            Ok(false) => return Ok(None),
            Ok(true) => self.cleanup_conditions_hold(policy, rule, request),
            Err(error) => Err(error),
        };
        let verdict = match holds {
            Ok(true) => Verdict::Pass(Passed::Deleted),
            Ok(false) => kept("a condition does not hold, so the object stays"),
            Err(Error::Need(need)) => return Err(need),
            Err(error) => Verdict::Error(error.to_string()),
        };
        Ok(Some(Finding::of_cleanup(policy, rule, verdict)))
    }

    /// The conditions of a cleanup policy see the object as `target`.
    fn cleanup_conditions_hold(
        self,
        policy: &Policy,
        rule: &Rule,
        request: &Request,
    ) -> Result<bool, Error> {
        let run = RuleRun::new(policy, rule, self.cx);
        let root = Scope::root(&run, *request, &[]);
        let scope = root.child(Binding::Target(request.subject()), &rule.guard.context);
        conditions::evaluate(&rule.guard.preconditions, &scope)
            .map_err(|error| run.runtime.secrets.redact_rule_error(error))
    }
}

impl<'p> Finding<'p> {
    /// The failure that Kyverno's CLI gives an object that a cleanup policy does not match.
    pub fn outside_cleanup(policy: &'p Policy, rule: &'p Rule) -> Self {
        let verdict = kept("the policy does not match the object, so it stays");
        Self::of_cleanup(policy, rule, verdict)
    }

    fn of_cleanup(policy: &'p Policy, rule: &'p Rule, verdict: Verdict) -> Self {
        Self {
            policy,
            rule,
            phase: Phase::Delete,
            verdict,
            warnings: Vec::new(),
            enforces: false,
            writes: Vec::new(),
            properties: Vec::new(),
            has_read_secret: false,
            duration: Duration::ZERO,
        }
    }
}

/// The message is fixed, and there are no differences, so nothing needs to be hidden.
fn kept(message: &str) -> Verdict {
    Verdict::Fail(Failure::new(message.into(), Disclosure::All))
}
