//! The placeholder for a stored policy that does not compile. It turns each request that the policy
//! might have denied or mutated into an error, so that `failurePolicy` decides.

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::spec::Mode;
use super::{autogen, constrained_rule, image_validating, mutating, validating};
use crate::model::constraints::Constraints;
use crate::model::{FailurePolicy, Policy, PolicyId, PolicyKind, RuleBody, RuleOrigin};

pub fn broken(kind: PolicyKind, document: &Value, error: &FieldError) -> Policy {
    let spec = document.at(&["spec"]);
    let mut policy = Policy::new(PolicyId::from_document(kind, document), document);
    policy.is_broken = true;
    policy.background = false;
    policy.admission = spec.at(&["evaluation", "admission", "enabled"]) != false
        && Mode::from_spec(spec) == Mode::Kubernetes;
    policy.webhook.failure_policy =
        FailurePolicy::deserialize(spec.at(&["failurePolicy"])).unwrap_or_default();

    let Some(name) = blocking_rule_name(kind, spec) else {
        return policy;
    };
    let mut add_rule = |name: String, origin: RuleOrigin, raw_constraints: &Value| {
        let constraints = salvage_constraints(raw_constraints);
        if !constraints.resource_rules.is_empty() {
            let body = RuleBody::broken(error);
            let rule = constrained_rule(name, origin, vec![constraints], body);
            policy.rules.push(rule);
        }
    };
    add_rule(
        name.into(),
        RuleOrigin::Spec,
        spec.at(&["matchConstraints"]),
    );
    for group in autogen::controller_groups(spec) {
        let constraints = group.match_constraints(spec);
        add_rule(group.rule_name(name), autogen::ORIGIN, &constraints);
    }
    policy
}

/// The name of the rule with which the policy would have denied or mutated requests, if any.
fn blocking_rule_name(kind: PolicyKind, spec: &Value) -> Option<&'static str> {
    match kind {
        PolicyKind::Validating(_) => may_deny(spec).then_some(validating::RULE_NAME),
        PolicyKind::ImageValidating(_) => may_deny(spec).then_some(image_validating::RULE_NAME),
        PolicyKind::Mutating(_) => {
            let mutates_request = spec.at(&["targetMatchConstraints"]).is_null();
            mutates_request.then_some(mutating::RULE_NAME)
        }
        PolicyKind::Generating(_)
        | PolicyKind::Deleting(_)
        | PolicyKind::Classic(_)
        | PolicyKind::Cleanup(_)
        | PolicyKind::NativeValidating(_)
        | PolicyKind::NativeMutating(_)
        | PolicyKind::Configuration(_) => None,
    }
}

fn may_deny(spec: &Value) -> bool {
    let actions = spec.list(&["validationActions"]);
    let is_deny = |action: &Value| action != "Audit" && action != "Warn";
    actions.is_empty() || actions.iter().any(is_deny)
}

/// The constraints if they are valid, and otherwise only their valid resource rules.
fn salvage_constraints(raw: &Value) -> Constraints {
    let at = &FieldPath::ROOT;
    if let Ok(constraints) = decode::<Constraints>(raw, at)
        && constraints.validate(at).is_ok()
    {
        return constraints;
    }
    let mut salvaged = Constraints::default();
    for rule in raw.list(&["resourceRules"]) {
        if let Ok(rule) = decode(rule, at) {
            salvaged.resource_rules.push(rule);
        }
    }
    salvaged
        .resource_rules
        .retain(|rule| rule.validate(at).is_ok());
    salvaged
}
