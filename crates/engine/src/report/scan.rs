//! Evaluates a stored object for the background scan.

use lintel_compare::Disclosure;
use lintel_expr::Budget;
use lintel_expr::lookup::Need;

use crate::eval::{Engine, Evaluation, Failure, Finding, Request, Skipped, Verdict};
use crate::model::{CelEvaluator, Check, Phase, Policy, Rule, RuleBody};

impl Policy {
    /// Whether the background scan evaluates this rule, which it can if the rule needs nothing but
    /// the stored object.
    pub fn scans_rule(&self, rule: &Rule) -> bool {
        let is_scanned_type = match rule.body {
            RuleBody::Validate(_) => true,
            RuleBody::Mutate(_) => self.semantics().scans_mutations,
            _ => false,
        };
        let webhook = &self.webhook;
        let can_test_webhook_conditions =
            webhook.match_conditions.is_empty() || webhook.scan_conditions.is_some();
        is_scanned_type
            && self.background
            && !self.report.is_disabled
            && can_test_webhook_conditions
    }
}

/// As in Kyverno, a scan checks the signatures of a `verifyImages` rule, and demands no digest of an
/// object that was stored before the rule could pin it.
fn scanned_phase(rule: &Rule) -> Phase {
    match rule.check() {
        Some(Check::Images(_)) if rule.runs_in(Phase::VerifyImages) => Phase::VerifyImages,
        _ => Phase::Validate,
    }
}

impl<'p> Engine<'p, '_> {
    /// Evaluates the rules of the background scan against a stored object.
    pub fn scan(self, request: &Request) -> Result<Vec<Finding<'p>>, Need> {
        let mut findings = self.scan_validations(request)?;
        findings.append(&mut self.scan_mutations(request)?);
        Ok(findings)
    }

    /// A ValidatingPolicy has no result for an object that fails its match conditions.
    fn scan_validations(self, request: &Request) -> Result<Vec<Finding<'p>>, Need> {
        let mut excluded = Vec::new();
        for (policy, mut rules) in self.set.candidates(Phase::Validate, request.kind.kind) {
            if let Some(rule) = rules.next()
                && self.is_excluded_by_webhook(policy, rule, request)?
            {
                excluded.push(&policy.id);
            }
        }

        let is_scanned = |policy: &Policy| {
            policy.rules.iter().any(|rule| policy.scans_rule(rule))
                && !excluded.contains(&&policy.id)
        };
        let mut evaluation = Evaluation::default();
        let mut pending = Need::default();
        for phase in [Phase::VerifyImages, Phase::Validate] {
            for (policy, rules) in self.set.candidates(phase, request.kind.kind) {
                if !is_scanned(policy) {
                    continue;
                }
                let rules = rules.filter(|rule| scanned_phase(rule) == phase);
                match self.run_policy(phase, policy, rules, request, &mut evaluation) {
                    Err(need) if need.budget == Budget::Full => return Err(need),
                    Err(need) => pending.add(need),
                    Ok(()) => {}
                }
            }
            // A scan patches nothing.
            evaluation.patched = None;
        }

        let mut findings = pending.or(evaluation.findings)?;
        findings.retain(|finding| {
            let is_unmatched = matches!(finding.verdict, Verdict::Skip(Skipped::Conditions(_)));
            !is_unmatched || finding.policy.semantics().cel.evaluator != CelEvaluator::Kyverno
        });
        Ok(findings)
    }

    /// Each policy is evaluated against the stored object alone, and fails if it would change it.
    fn scan_mutations(self, request: &Request) -> Result<Vec<Finding<'p>>, Need> {
        let mut findings = Vec::new();
        for (policy, rules) in self.set.candidates(Phase::Mutate, request.kind.kind) {
            let rules = rules.filter(|rule| policy.scans_rule(rule));
            let mut evaluation = Evaluation::default();
            self.run_policy(Phase::Mutate, policy, rules, request, &mut evaluation)?;

            if evaluation.patched.is_some() {
                for finding in &mut evaluation.findings {
                    let message = "mutation is not applied".into();
                    finding.verdict = Verdict::Fail(Failure::new(message, Disclosure::Nothing));
                }
            }
            findings.append(&mut evaluation.findings);
        }
        Ok(findings)
    }
}
