//! Decides whether a stored object should be deleted.
//!
//! This file evaluates a CleanupPolicy or a ClusterCleanupPolicy. A DeletingPolicy goes through the
//! engine's usual loop, which calls `cel.rs`. The cleanup controller does the deleting.

pub mod cel;

use lintel_expr::Error;
use lintel_expr::lookup::Need;
use serde_json::Value;

use super::scope::{Binding, RuleRun, Scope};
use super::{Engine, Evaluation, Finding, Request, Verdict, conditions, matching};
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
        if let Some(rule) = policy.rules.first()
            && matches!(rule.body, RuleBody::Cleanup)
        {
            return match self.cleanup_rule_selects(policy, rule, request) {
                Ok(true) => Ok(CleanupVerdict::Delete),
                Ok(false) => Ok(CleanupVerdict::Keep),
                Err(Error::Need(need)) => Err(need),
                Err(error) => Ok(CleanupVerdict::Error(error.to_string())),
            };
        }

        let Some(finding) =
            self.evaluate_deleting_policy(policy, &request.plural(), request.object)?
        else {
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
        self.run_policy(policy, rules, &request, &mut evaluation)?;
        Ok(evaluation.findings.pop())
    }

    /// The conditions of a cleanup policy see the object as `target`.
    fn cleanup_rule_selects(
        self,
        policy: &Policy,
        rule: &Rule,
        request: &Request,
    ) -> Result<bool, Error> {
        if !matching::rule_selects(policy, rule, request, self.cx)? {
            return Ok(false);
        }
        let run = RuleRun::new(policy, rule, self.cx);
        let root = Scope::root(&run, *request, &[]);
        let scope = root.child(Binding::Target(request.object), &rule.guard.context);
        conditions::evaluate(&rule.guard.preconditions, &scope)
            .map_err(|error| run.runtime.secrets.redact_rule_error(error))
    }
}
