//! What stands in for a stored policy that does not compile, so that what it would have judged is
//! an error.

use lintel_expr::cel::Uses;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::constraints::ResourceRule;
use super::{Constraints, autogen, blank, rule};
use crate::model::{FailurePolicy, Policy, PolicyKind, RuleBody, Scope};

pub fn broken(document: &Value, fault: &FieldError) -> Policy {
    let mut policy = blank(document, PolicyKind::Deleting(Scope::Cluster));
    let spec = document.at(&["spec"]);
    let is_mild = |action: &Value| action == "Audit" || action == "Warn";
    let (name, would_act) = match (
        document.kind().trim_start_matches("Namespaced"),
        spec.list(&["validationActions"]),
    ) {
        ("ValidatingPolicy", actions) => (
            "validate",
            actions.is_empty() || !actions.iter().all(is_mild),
        ),
        ("MutatingPolicy", _) => ("mutate", spec.at(&["targetMatchConstraints"]).is_null()),
        _ => ("", false),
    };
    let copies = autogen::controller_groups(spec)
        .into_iter()
        .map(|family| (family.prefix, family.retargeted(spec)));
    for (prefix, spec) in [("", spec.clone())]
        .into_iter()
        .chain(copies)
        .filter(|_| would_act)
    {
        let constraints = readable(spec.at(&["matchConstraints"]));
        if !constraints.resource_rules.is_empty() {
            policy.rules.push(rule(
                format!("{prefix}{name}"),
                super::origin(prefix),
                vec![constraints],
                Uses::default(),
                RuleBody::broken(fault),
            ));
        }
    }
    policy.webhook.failure_policy =
        FailurePolicy::deserialize(spec.at(&["failurePolicy"])).unwrap_or_default();
    let admission = spec.at(&["evaluation", "admission", "enabled"]) != false
        && spec.at(&["evaluation", "mode"]) != "JSON";
    Policy {
        is_broken: true,
        admission,
        background: false,
        ..policy
    }
}

/// The constraints, or if the fault is in them, the resource rules that can be read.
fn readable(written: &Value) -> Constraints {
    let at = &FieldPath::ROOT;
    let sound = |constraints: Constraints| constraints.check(at).ok().map(|()| constraints);
    decode(written, at).ok().and_then(sound).unwrap_or_else(|| {
        let only = |rule: ResourceRule| {
            sound(Constraints {
                resource_rules: vec![rule],
                ..Constraints::default()
            })
        };
        let rules = written
            .list(&["resourceRules"])
            .iter()
            .filter_map(|rule| only(decode(rule, at).ok()?));
        Constraints {
            resource_rules: rules.flat_map(|it| it.resource_rules).collect(),
            ..Constraints::default()
        }
    })
}
