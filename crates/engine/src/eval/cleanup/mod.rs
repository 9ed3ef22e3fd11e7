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

impl<'p> Engine<'p, '_> {
    /// Whether a cleanup policy or a DeletingPolicy selects the request's object for deletion. The
    /// inner error is the message of an evaluation error, after which the object must be kept.
    pub fn should_delete(
        self,
        policy: &'p Policy,
        request: &Request,
    ) -> Result<Result<bool, String>, Need> {
        if let Some(rule) = policy.rules.first()
            && matches!(rule.body, RuleBody::Cleanup)
        {
            return match self.cleanup_rule_selects(policy, rule, request) {
                Ok(is_selected) => Ok(Ok(is_selected)),
                Err(Error::Need(need)) => Err(need),
                Err(error) => Ok(Err(error.to_string())),
            };
        }

        let Some(finding) =
            self.evaluate_deleting_policy(policy, &request.plural(), request.object)?
        else {
            return Ok(Ok(false));
        };
        match finding.verdict {
            Verdict::Error(message) => Ok(Err(message)),
            _ => Ok(Ok(finding.deletes())),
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
