//! The loop over policies and their rules.

use lintel_compare::merge::Extent;
use lintel_expr::lookup::Need;
use lintel_expr::{Budget, EvalContext};
use serde_json::Value;

use super::mutate::spares::Spares;
use super::rule::RuleOutcome;
use super::{Finding, Passed, Request, Status, Verdict, mutation_annotations};
use crate::model::{Dialect, Phase, Policy, PolicySet, Rule};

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
        let mut spares = Spares::default();
        for (policy, rules) in self.set.candidates(phase, request.kind.kind) {
            if !is_wanted(policy) {
                continue;
            }
            let result =
                self.run_rules(phase, policy, rules, request, &mut evaluation, &mut spares);
            if let Err(need) = result {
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
        self.run_rules(
            phase,
            policy,
            rules,
            request,
            evaluation,
            &mut Spares::default(),
        )
    }

    fn run_rules(
        self,
        phase: Phase,
        policy: &'p Policy,
        rules: impl Iterator<Item = &'p Rule>,
        request: &Request,
        evaluation: &mut Evaluation<'p>,
        spares: &mut Spares<'p>,
    ) -> Result<(), Need> {
        // Only classic mutate rules use a spare.
        if policy.id.kind().dialect() != Dialect::Classic {
            spares.clear();
        }
        // The policy's patches are staged here, and discarded if one of its rules has an error.
        let mut staged = None;
        let committed_version = spares.version();
        let mut pending = Need::default();
        for rule in rules {
            let current = match staged.as_ref().or(evaluation.patched.as_ref()) {
                // A pattern with a tag would stop matching an image that another rule has pinned.
                Some(patched) if phase != Phase::VerifyImages => request.with_object(patched),
                _ => *request,
            };
            spares.prepare_draft(current.object);
            let draft = &mut spares.draft;
            let outcome = match self.evaluate_rule(phase, policy, rule, &current, draft) {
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
            if let Some(patched) = patched {
                let version = spares.version();
                spares.record_change(self.changed_parts(policy, rule));
                spares.retire(staged.replace(patched), version);
            }
            match status {
                Status::Error if phase == Phase::Mutate => {
                    if staged.is_some() {
                        spares.clear();
                    }
                    return Ok(());
                }
                Status::Pass | Status::Fail if policy.applies_one_rule => break,
                _ => {}
            }
        }

        if let Some(staged) = staged {
            spares.retire(evaluation.patched.replace(staged), committed_version);
        }
        pending.or(())
    }

    /// The parts of the object that a rule may have changed, with the annotation that records it.
    fn changed_parts(self, policy: &Policy, rule: &'p Rule) -> &'p Extent {
        static WHOLE: Extent = Extent::Whole;
        if mutation_annotations::is_recorded(policy, self.cx) {
            &WHOLE
        } else {
            &rule.changes
        }
    }
}
