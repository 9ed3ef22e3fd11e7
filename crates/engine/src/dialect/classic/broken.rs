//! The placeholder for a stored policy that does not compile. It turns each request that the policy
//! might have denied or mutated into an error, so that `failurePolicy` decides.

use lintel_object::decode::decode;
use lintel_object::kinds::KindSelector;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::autogen;
use super::compiler::Compiler;
use super::filters::Kinds;
use super::spec::MatchSpec;
use crate::model::{
    FailurePolicy, Filter, Filters, Operation, Policy, ReportSettings, Rule, RuleBody, RuleOrigin,
};

pub fn broken(document: &Value, error: &FieldError) -> Policy {
    let spec = document.at(&["spec"]);
    let mut policy = Policy::new(super::policy_id(document), document);
    policy.is_broken = true;
    policy.admission = spec.at(&["admission"]) != false;
    policy.background = false;
    policy.report = ReportSettings::default();
    policy.webhook.failure_policy =
        FailurePolicy::deserialize(spec.at(&["webhookConfiguration", "failurePolicy"]))
            .or_else(|_| FailurePolicy::deserialize(spec.at(&["failurePolicy"])))
            .unwrap_or_default();

    let raw_rules = spec.list(&["rules"]);
    for (index, raw) in raw_rules.iter().enumerate() {
        if might_deny_or_mutate(raw, spec) {
            let origin = RuleOrigin::Authored { index };
            policy.rules.push(placeholder_rule(raw, origin, error));
        }
    }
    let controllers = autogen::controllers(document).unwrap_or_default();
    for (index, raw) in autogen::autogen_rules(raw_rules, controllers) {
        if might_deny_or_mutate(&raw, spec) {
            let rule = placeholder_rule(&raw, RuleOrigin::Autogen { of: index }, error);
            policy.rules.push(autogen::for_built_in_controllers(rule));
        }
    }
    policy
}

fn might_deny_or_mutate(rule: &Value, spec: &Value) -> bool {
    let mutates_request =
        rule.get("mutate").is_some() && rule.list(&["mutate", "targets"]).is_empty();
    let mut checks = rule
        .list(&["verifyImages"])
        .iter()
        .chain(rule.get("validate"));
    mutates_request || checks.any(|check| is_enforced_anywhere(check, spec))
}

/// `check` is a rule's `validate`, or an entry of its `verifyImages`.
fn is_enforced_anywhere(check: &Value, spec: &Value) -> bool {
    let is_enforce = |action: &Value| action.text(&[]).eq_ignore_ascii_case("enforce");
    let policy_action = spec.at(&["validationFailureAction"]);
    let mut overrides = check
        .list(&["failureActionOverrides"])
        .iter()
        .chain(spec.list(&["validationFailureActionOverrides"]));
    is_enforce(check.get("failureAction").unwrap_or(policy_action))
        || overrides.any(|entry| is_enforce(entry.at(&["action"])))
}

fn placeholder_rule(raw: &Value, origin: RuleOrigin, error: &FieldError) -> Rule {
    let mut matches = try_filters(raw.at(&["match"])).unwrap_or_else(|| match_kinds_only(raw));
    // Objects can still be deleted, unless the rule lists DELETE.
    matches.set_default_operations(&[Operation::Create, Operation::Update]);
    Rule {
        matches,
        excludes: try_filters(raw.at(&["exclude"])).unwrap_or_default(),
        ..Rule::new(raw.text(&["name"]).into(), origin, RuleBody::broken(error))
    }
}

fn try_filters(raw: &Value) -> Option<Filters> {
    let at = &FieldPath::ROOT;
    let spec: MatchSpec = decode(raw, at).ok()?;
    Compiler::default().filters(&spec, at, Kinds::Optional).ok()
}

/// For a `match` that does not compile: every object of the kinds that it names.
fn match_kinds_only(rule: &Value) -> Filters {
    let kinds = autogen::filters(rule, "match")
        .flat_map(autogen::kinds)
        .filter_map(KindSelector::parse)
        .collect();
    let filter = Filter {
        kinds,
        ..Filter::default()
    };
    Filters {
        filters: vec![filter],
        needs_all: false,
    }
}
