//! The loop over policies and their rules.

use lintel_expr::lookup::Need;
use lintel_expr::{Budget, EvalContext};
use serde_json::Value;

use super::rule::RuleOutcome;
use super::{Finding, Passed, Request, Status, Verdict};
use crate::model::{Phase, Policy, PolicySet, Rule};

/// The evaluator: a set of policies, and the context in which to evaluate them.
#[derive(Clone, Copy)]
pub struct Engine<'p, 'cx> {
    pub set: &'p PolicySet,
    pub cx: &'cx EvalContext,
    pub mode: Mode,
}

/// How far generate and mutate-existing rules are evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// They only report whether the request triggers them, which is all that admission needs.
    Trigger,
    /// They also compute the objects to write.
    Plan,
}

/// The result of evaluating policies against one request.
#[derive(Default)]
pub struct Evaluation<'p> {
    pub findings: Vec<Finding<'p>>,
    /// The mutated object, or `None` if no rule changed it.
    pub patched: Option<Value>,
}

impl<'p> Engine<'p, '_> {
    /// Evaluates one phase of the policies that `is_wanted` accepts. Each mutation sees the result
    /// of the mutations before it.
    ///
    /// The lookups that different policies need are returned together, so that the caller can fetch
    /// them in one round.
    pub fn run(
        self,
        phase: Phase,
        request: &Request,
        is_wanted: impl Fn(&Policy) -> bool,
    ) -> Result<Evaluation<'p>, Need> {
        let mut evaluation = Evaluation::default();
        let mut pending = Need::default();
        for (policy, rules) in self.set.candidates(phase, request.kind.kind) {
            if !is_wanted(policy) {
                continue;
            }
            if let Err(need) = self.run_policy(phase, policy, rules, request, &mut evaluation) {
                // Later mutations depend on this one, and a policy that needs the full budget
                // restarts the whole evaluation.
                if phase == Phase::Mutate || need.budget == Budget::Full {
                    return Err(need);
                }
                pending.add(need);
            }
        }
        pending.or(evaluation)
    }

    /// Evaluates some rules of one policy, and adds their results to `evaluation`. The rules must
    /// all run in `phase`.
    pub fn run_policy(
        self,
        phase: Phase,
        policy: &'p Policy,
        rules: impl Iterator<Item = &'p Rule>,
        request: &Request,
        evaluation: &mut Evaluation<'p>,
    ) -> Result<(), Need> {
        // The policy's patches are staged here, and discarded if one of its rules has an error.
        let mut staged = None;
        let mut pending = Need::default();
        for rule in rules {
            let current = match staged.as_ref().or(evaluation.patched.as_ref()) {
                // A pattern with a tag would stop matching an image that another rule has pinned.
                Some(patched) if phase != Phase::VerifyImages => request.with_object(patched),
                _ => *request,
            };
            let outcome = match self.evaluate_rule(phase, policy, rule, &current) {
                Ok(Some(outcome)) => outcome,
                Ok(None) => continue,
                // In both cases, the next rule depends on the result of this one.
                Err(need) if phase == Phase::Mutate || policy.applies_one_rule => {
                    return Err(need);
                }
                Err(need) => {
                    pending.add(need);
                    continue;
                }
            };

            let RuleOutcome {
                finding,
                patched,
                image_changes,
            } = outcome;
            if !image_changes.is_empty() {
                let object = evaluation
                    .patched
                    .get_or_insert_with(|| request.object.clone());
                image_changes.apply(policy, rule, object);
                if let Some(tracer) = request.tracer {
                    tracer.record_change(request.object, object);
                }
            }

            let status = finding.verdict.status();
            if finding.verdict != Verdict::Pass(Passed::Pinned) {
                evaluation.findings.push(finding);
            }
            if patched.is_some() {
                staged = patched;
            }
            match status {
                Status::Error if phase == Phase::Mutate => return Ok(()),
                Status::Pass | Status::Fail if policy.applies_one_rule => break,
                _ => {}
            }
        }

        if staged.is_some() {
            evaluation.patched = staged;
        }
        pending.or(())
    }
}
