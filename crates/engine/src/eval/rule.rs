//! The evaluation of one rule, from matching to its finding.

use std::time::Instant;

use lintel_compare::merge::Extent;
use lintel_expr::lookup::Need;
use lintel_expr::memory::footprint;
use lintel_expr::{Budget, Error};
use serde_json::Value;

use super::errors::ignore_local_error;
use super::images::ImageChanges;
use super::mutate::spares::Draft;
use super::scope::{RuleRun, Scope};
use super::{
    Engine, Finding, Mode, Passed, Request, Verdict, Write, cleanup, conditions, exceptions,
    generate, images, matching, mutate, mutation_annotations, retained, validate,
};
use crate::model::{CelEvaluator, Patch, Phase, Policy, Rule, RuleBody};
use crate::ocm;

/// The verdict of a rule's body, or `None` if the rule does not apply and reports nothing.
pub(crate) type RuleResult = Result<Option<Verdict>, Error>;

/// The outputs of a rule other than its verdict. They are kept even if the rule ends in an error.
#[derive(Default)]
pub(crate) struct Effects {
    /// The mutated object, or `None` if the rule did not change it.
    pub patched: Option<Value>,
    pub draft: Draft,
    pub writes: Vec<Write>,
    /// Whether a failure or an error denies the request.
    pub enforces: bool,
    pub properties: Vec<(String, String)>,
    pub image_changes: ImageChanges,
    pub warnings: Vec<String>,
}

/// The result of a rule that applied to a request.
pub(super) struct RuleOutcome<'p> {
    pub finding: Finding<'p>,
    /// The mutated object, or `None` if the rule did not change it.
    pub patched: Option<Value>,
    pub image_changes: ImageChanges,
}

impl<'p> Engine<'p, '_> {
    /// Returns `None` if the rule does not apply to the request.
    pub(super) fn evaluate_rule(
        self,
        phase: Phase,
        policy: &'p Policy,
        rule: &'p Rule,
        request: &Request,
        draft: &mut Draft,
    ) -> Result<Option<RuleOutcome<'p>>, Need> {
        if let Some(tracer) = request.tracer {
            tracer.begin_rule(policy, rule, request.subject());
        }
        let selected = matching::rule_selects(policy, rule, request, self.cx);
        if selected == Ok(false) {
            return Ok(None);
        }

        let started = Instant::now();
        let added_before = draft.added_bytes;
        // Assume the strictest action until the one for this request is known, so that a failed
        // lookup cannot admit a request that the rule would deny.
        let mut effects = Effects {
            enforces: rule.may_deny(),
            draft: std::mem::take(draft),
            ..Effects::default()
        };
        let run = RuleRun::new(policy, rule, self.cx);
        let result = selected
            .and_then(|_| self.evaluate_selected(phase, &run, request, started, &mut effects))
            .map_err(|error| run.runtime.secrets.redact_rule_error(error));
        *draft = effects.draft;
        let verdict = match result {
            Ok(None) => return Ok(None),
            Ok(Some(verdict)) => verdict,
            Err(Error::Need(need)) => return Err(need),
            Err(error) => Verdict::Error(error_message(&error, &run)),
        };

        let mut patched = effects.patched;
        if let Some(patched) = &mut patched {
            if request.subresource.is_empty() {
                mutation_annotations::record(&run, request.object, patched);
            }
            if let Some(tracer) = request.tracer {
                tracer.record_change(request.object, patched);
            }
        }

        effects.properties.extend(run.audit_annotations.take());
        let mut finding = Finding {
            policy,
            rule,
            phase,
            verdict,
            warnings: effects.warnings,
            enforces: effects.enforces,
            writes: effects.writes,
            properties: effects.properties,
            has_read_secret: run.runtime.secrets.has_read_any(),
            duration: started.elapsed(),
        };
        // A rule within the inline budget cannot have added enough to be worth measuring.
        let added_bytes = match &patched {
            Some(patched) if self.cx.budget == Budget::Full => match rule.changes {
                Extent::Whole => footprint(patched).saturating_sub(footprint(request.object)),
                _ => draft.added_bytes - added_before,
            },
            _ => 0,
        };
        match retained::charge_effects(&finding.writes, added_bytes, self.cx) {
            Ok(()) => retained::charge_explanation(&mut finding, self.cx),
            Err(cause) => {
                finding.verdict =
                    Verdict::Error(format!("cannot keep what the rule has made: {cause}"));
                finding.writes = Vec::new();
                patched = None;
            }
        }
        Ok(Some(RuleOutcome {
            finding,
            patched,
            image_changes: effects.image_changes,
        }))
    }

    /// Evaluates a rule that selects the request: its action, report properties, preconditions and
    /// body, in that order.
    fn evaluate_selected(
        self,
        phase: Phase,
        run: &RuleRun,
        request: &Request,
        started: Instant,
        effects: &mut Effects,
    ) -> RuleResult {
        let rule = run.rule;
        let scope = Scope::root(run, *request, &rule.guard.context);
        if let RuleBody::Validate(validation) = &rule.body {
            effects.enforces = validate::is_enforced(validation, request, self.cx)?;
        }
        if self.cx.deadline.is_some_and(|deadline| started > deadline) {
            return Err(Error::invalid(
                "the request's deadline passed before this rule's turn; raise `timeoutSeconds`",
            ));
        }

        for (key, template) in &rule.report_properties {
            if let Some(text) = ignore_local_error(template.render_message(&scope))? {
                effects.properties.push((key.clone(), text));
            }
        }
        if let Some(skipped) = conditions::check_preconditions(&rule.guard.preconditions, &scope)? {
            return Ok(Some(Verdict::Skip(skipped)));
        }
        self.evaluate_body(phase, &scope, effects)
    }

    /// Evaluates the rule's body, unless an exception applies.
    fn evaluate_body(self, phase: Phase, scope: &Scope, effects: &mut Effects) -> RuleResult {
        const TRIGGERED: RuleResult = Ok(Some(Verdict::Pass(Passed::Triggered)));
        let rule = scope.rule();
        let writes = &mut effects.writes;

        // A MutatingPolicy matches its exceptions against each target, and not against the trigger.
        if let RuleBody::MutateExisting(mutation) = &rule.body
            && let Patch::Cel(program) = &mutation.patch
        {
            let exceptions = &self.set.exceptions;
            return mutate::existing::cel::evaluate(program, self.mode, exceptions, scope, writes);
        }
        // `matching.rs` keeps lintel's own writes from the rules that they would trigger.
        let skips_mutation = scope.request.is_background_request
            && rule.skip_background_requests
            && matches!(rule.body, RuleBody::Mutate(Patch::Cel(_)))
            && scope.policy().semantics().cel.evaluator == CelEvaluator::Kyverno;
        if skips_mutation {
            return Ok(None);
        }

        let exceptions = exceptions::find_applicable(&self.set.exceptions, scope)?;
        if exceptions::exempt_whole_rule(&exceptions, rule) {
            return Ok(Some(exceptions::verdict(&exceptions, rule)));
        }

        match &rule.body {
            RuleBody::Validate(validation) if phase == Phase::VerifyImages => {
                images::verify_and_pin(&validation.check, scope, effects)
            }
            RuleBody::Validate(validation) => {
                validate::evaluate(validation, self.set, &exceptions, scope, effects)
            }
            RuleBody::Mutate(patch) => mutate::evaluate(patch, &exceptions, scope, effects),
            RuleBody::MutateExisting(mutation) => match self.mode {
                Mode::Trigger => TRIGGERED,
                Mode::Plan => mutate::existing::evaluate(mutation, scope, writes),
            },
            RuleBody::Generate(generation) => {
                generate::evaluate(generation, self.mode, &exceptions, scope, writes)
            }
            RuleBody::Configure(configuration) => {
                ocm::evaluate_admission(configuration, scope, effects)
            }
            RuleBody::Delete(program) => cleanup::cel::evaluate(program, scope),
            // `Engine::evaluate_cleanup` evaluates these rules, and they have no finding.
            RuleBody::Cleanup => Ok(None),
            RuleBody::Broken(cause) => Err(Error::invalid(cause)),
        }
    }
}

/// The message for a rule's error. Without a cluster, it adds how to supply the rule's lookups.
fn error_message(error: &Error, run: &RuleRun) -> String {
    if run.runtime.cx.offline && run.rule.has_lookups {
        let hint = run.policy.semantics().offline_lookup_hint;
        format!("{error} (without a cluster, give what the rule looks up {hint})")
    } else {
        error.to_string()
    }
}
