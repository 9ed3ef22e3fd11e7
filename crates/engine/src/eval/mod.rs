//! Rules and a request in; verdicts, a patched object and wanted objects out.
//!
//! The webhook, the workers and the command line all come through here. Nothing here does I/O: what
//! is not known yet comes back as a [`Need`].

mod cel;
mod cleanup;
mod conditions;
mod context;
mod exceptions;
mod finding;
mod generate;
mod images;
pub(crate) mod matching;
mod mutate;
pub mod mutation_annotations;
mod request;
mod retained;
pub(crate) mod scope;
mod targets;
#[cfg(test)]
pub mod tests;
mod validate;

use std::time::Instant;

use lintel_expr::lookup::Need;
use lintel_expr::memory::footprint;
use lintel_expr::{Budget, Error, EvalContext};
use lintel_object::Fields;
use serde_json::Value;

pub use self::finding::{Failure, Finding, Passed, Skipped, Status, Verdict, Write, WriteKind};
pub use self::request::{Request, synthetic_request};
use self::scope::{RuleRun, Scope};
use crate::model::{
    Generation, MutateExisting, Outputs, Patch, Phase, Policy, PolicySet, Rule, RuleBody,
};
use crate::ocm;

#[derive(Clone, Copy)]
pub struct Engine<'p, 'f> {
    pub set: &'p PolicySet,
    pub cx: &'f EvalContext,
    pub mode: Mode,
}

/// How far generate and mutate-existing rules are evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// They only report that the request triggers them. Admission needs no more.
    Trigger,
    /// They work out their writes.
    Plan,
}

#[derive(Default)]
pub struct Evaluation<'p> {
    pub findings: Vec<Finding<'p>>,
    /// The object, if a rule changed it.
    pub patched: Option<Value>,
}

/// What a rule does beside giving a verdict.
#[derive(Default)]
pub struct Effects {
    pub(crate) patched: Option<Value>,
    writes: Vec<Write>,
    /// Whether a failure or an error denies the request.
    pub(crate) enforces: bool,
    properties: Vec<(String, String)>,
}

pub(crate) type RuleResult = Result<Option<Verdict>, Error>;

impl<'p> Engine<'p, '_> {
    /// Runs one phase of the policies that `is_wanted` picks. Each mutation sees those before it.
    pub fn run(
        self,
        phase: Phase,
        request: &Request,
        is_wanted: impl Fn(&Policy) -> bool,
    ) -> Result<Evaluation<'p>, Need> {
        let mut outcome = Evaluation::default();
        let mut need = Need::default();
        for (policy, rules) in self
            .set
            .candidates(phase, request.kind.kind)
            .filter(|(policy, _)| is_wanted(policy))
        {
            match self.run_policy(policy, rules, request, &mut outcome) {
                Ok(()) => {}
                Err(more) if phase == Phase::Mutate || more.budget == Budget::Full => {
                    return Err(more);
                }
                Err(more) => need.add(more),
            }
        }
        need.or(outcome)
    }

    /// Adds to `outcome` what some rules of one policy, all of one phase, make of the request.
    pub fn run_policy(
        self,
        policy: &'p Policy,
        rules: impl Iterator<Item = &'p Rule>,
        request: &Request,
        outcome: &mut Evaluation<'p>,
    ) -> Result<(), Need> {
        // A policy's patches count only if none of its rules is in error.
        let mut staged = None;
        let mut need = Need::default();
        for rule in rules {
            let request = staged
                .as_ref()
                .or(outcome.patched.as_ref())
                .map_or(*request, |object| request.with_object(object));
            let (finding, patched) = match self.evaluate(policy, rule, &request) {
                Ok(Some(judged)) => judged,
                Ok(None) => continue,
                Err(more) if rule.phase() == Phase::Mutate || policy.applies_one_rule => {
                    return Err(more);
                }
                Err(more) => {
                    need.add(more);
                    continue;
                }
            };
            let status = finding.verdict.status();
            outcome.findings.push(finding);
            staged = patched.or(staged);
            match status {
                Status::Error if rule.phase() == Phase::Mutate => return Ok(()),
                Status::Pass | Status::Fail if policy.applies_one_rule => break,
                _ => {}
            }
        }
        outcome.patched = staged.or(outcome.patched.take());
        need.or(())
    }

    /// `None` if the rule has nothing to say about the request.
    fn evaluate(
        self,
        policy: &'p Policy,
        rule: &'p Rule,
        request: &Request,
    ) -> Result<Option<(Finding<'p>, Option<Value>)>, Need> {
        if let Some(tracer) = request.tracer {
            tracer.begin(policy, rule, request.subject().is_secret());
        }
        let selected = matching::selects(policy, rule, request, self.cx);
        if selected == Ok(false) {
            return Ok(None);
        }
        let started = Instant::now();
        // This stands until the request's own action is known, so that a failed lookup on the way
        // admits nothing.
        let mut effects = Effects {
            enforces: rule.may_deny(),
            ..Effects::default()
        };
        let is_late = self.cx.deadline.is_some_and(|deadline| started > deadline);
        let run = RuleRun::new(policy, rule, self.cx);
        let judged =
            selected.and_then(|_| self.evaluate_body(&run, request, is_late, &mut effects));
        let verdict = match judged.map_err(|error| run.runtime.secrets.screen_rule_error(error)) {
            Ok(None) => return Ok(None),
            Ok(Some(verdict)) => verdict,
            Err(Error::Need(need)) => return Err(need),
            Err(error) if self.cx.offline && rule.has_lookups => {
                let place = if policy.dialect.is_cel() {
                    "in a Context file"
                } else {
                    "as values"
                };
                Verdict::Error(format!(
                    "{error} (without a cluster, give what the rule looks up {place})"
                ))
            }
            Err(error) => Verdict::Error(error.to_string()),
        };
        let Effects {
            mut patched,
            writes,
            enforces,
            properties,
        } = effects;
        if let Some(patched) = patched.as_mut().filter(|_| request.subresource.is_empty()) {
            mutation_annotations::note(policy, rule, self.cx, request.object, patched);
        }
        if let Some((tracer, patched)) = request.tracer.zip(patched.as_ref()) {
            tracer.note_change(request.object, patched);
        }
        let has_read_secret = run.runtime.secrets.has_any();
        let took = started.elapsed();
        let mut finding = Finding {
            policy,
            rule,
            verdict,
            enforces,
            writes,
            properties,
            has_read_secret,
            took,
        };
        // A quick rule cannot have added enough to be worth measuring.
        let grown = patched.as_ref().filter(|_| self.cx.budget == Budget::Full);
        let growth = grown.map_or(0, |patched| {
            footprint(patched).saturating_sub(footprint(request.object))
        });
        let stands = retained::keep(&mut finding, growth, self.cx);
        Ok(Some((finding, patched.filter(|_| stands))))
    }

    fn evaluate_body(
        self,
        run: &RuleRun,
        request: &Request,
        is_late: bool,
        effects: &mut Effects,
    ) -> RuleResult {
        let rule = run.rule;
        let scope = Scope::root(run, *request, &rule.guard.context);
        if let RuleBody::Validate(validation) = &rule.body {
            effects.enforces = validate::is_enforced(validation, request, self.cx)?;
        }
        if is_late {
            return Err(Error::invalid(
                "the request's deadline passed before this rule's turn; raise `timeoutSeconds`",
            ));
        }
        for (key, text) in &rule.report_properties {
            effects.properties.extend(
                context::unless_faulty(text.render_message(&scope))?
                    .map(|text| (key.clone(), text)),
            );
        }
        if let Some(unmet) = conditions::unmet(&rule.guard.preconditions, &scope)? {
            return Ok(Some(Verdict::Skip(unmet)));
        }
        if let RuleBody::MutateExisting(MutateExisting {
            patch: patch @ Patch::Cel(program),
            ..
        }) = &rule.body
        {
            return if self.mode == Mode::Plan {
                cel::existing::run(
                    (patch, program),
                    &self.set.exceptions,
                    &scope,
                    &mut effects.writes,
                )
            } else {
                Ok(Some(Verdict::Pass(Passed::Triggered)))
            };
        }
        let exceptions = exceptions::applying(&self.set.exceptions, &scope)?;
        if exceptions::lift_whole_rule(&exceptions, rule) {
            return Ok(Some(exceptions::skip(&exceptions)));
        }
        match &rule.body {
            RuleBody::Validate(validation) => {
                validate::run(validation, &exceptions, effects.enforces, &scope)
                    .inspect(|_| effects.properties.append(&mut run.annotations.borrow_mut()))
            }
            RuleBody::Delete(program) => cel::delete::run(program, &scope),
            RuleBody::Generate(Generation {
                outputs: Outputs::Cel(program),
                ..
            }) if self.mode == Mode::Trigger => {
                cel::generate::run(program, &exceptions, &scope, None)
            }
            RuleBody::Cleanup => Ok(None),
            RuleBody::Broken(cause) => Err(Error::invalid(cause)),
            RuleBody::Mutate(patch) => mutate::run(patch, &scope, effects),
            RuleBody::Configure(configuration) => ocm::run(configuration, &scope, effects),
            RuleBody::Generate(_) | RuleBody::MutateExisting(_) if self.mode == Mode::Trigger => {
                Ok(Some(Verdict::Pass(Passed::Triggered)))
            }
            RuleBody::Generate(generation) => {
                generate::run(generation, &exceptions, &scope, &mut effects.writes)
            }
            RuleBody::MutateExisting(mutation) => {
                targets::run(mutation, &scope, &mut effects.writes)
            }
        }
    }
}

/// Gathers what goes wrong in the independent parts of a rule, so that one neither stops the others
/// nor costs a round of lookups to itself.
#[derive(Default)]
pub(crate) struct PartialErrors {
    need: Need,
    first_error: Option<Error>,
}

impl PartialErrors {
    pub(crate) fn note<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(Error::Need(need)) if need.budget == Budget::Inline => self.need.add(need),
            Err(error) if error.is_local() => drop(self.first_error.get_or_insert(error)),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        self.need.or(())?;
        self.first_error.map_or(Ok(()), Err)
    }
}
