//! What stands in for a stored policy that does not compile, so that what it would have judged is
//! an error and not a silent pass.

use lintel_object::decode::decode;
use lintel_object::kinds::KindSelector;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::autogen;
use super::compiler::Compiler;
use super::spec::MatchSpec;
use crate::model::{
    FailurePolicy, Filter, Filters, Operation, Policy, ReportSettings, Rule, RuleBody, RuleOrigin,
    WebhookSettings,
};

pub fn broken(document: &Value, fault: &FieldError) -> Policy {
    let spec = document.at(&["spec"]);
    let written = spec.list(&["rules"]);
    let copies =
        autogen::autogen_rules(written, autogen::controllers(document).unwrap_or_default());
    let mut rules = Vec::new();
    for (index, rule) in written.iter().enumerate() {
        if would_act(rule, spec) {
            rules.push(stand_in(rule, RuleOrigin::Authored { index }, fault));
        }
    }
    for (original, copy) in &copies {
        if would_act(copy, spec) {
            let origin = RuleOrigin::Autogen { of: *original };
            rules.push(autogen::for_built_in_controllers(stand_in(
                copy, origin, fault,
            )));
        }
    }
    let mut failure_policies = [
        spec.at(&["webhookConfiguration", "failurePolicy"]),
        spec.at(&["failurePolicy"]),
    ]
    .into_iter();
    Policy {
        is_broken: true,
        rules,
        admission: spec.at(&["admission"]) != false,
        background: false,
        webhook: WebhookSettings {
            failure_policy: failure_policies
                .find_map(|it| FailurePolicy::deserialize(it).ok())
                .unwrap_or_default(),
            ..WebhookSettings::default()
        },
        report: ReportSettings::default(),
        ..Policy::new(super::policy_id(document), document)
    }
}

/// Whether the rule would change or deny a request, as far as can be told.
fn would_act(rule: &Value, spec: &Value) -> bool {
    let enforces = |action: &Value| action.text(&[]).eq_ignore_ascii_case("enforce");
    let checks = rule
        .list(&["verifyImages"])
        .iter()
        .chain(rule.get("validate"));
    let check_enforces = |check: &Value| {
        let mut overrides = check
            .list(&["failureActionOverrides"])
            .iter()
            .chain(spec.list(&["validationFailureActionOverrides"]));
        enforces(
            check
                .get("failureAction")
                .unwrap_or(spec.at(&["validationFailureAction"])),
        ) || overrides.any(|it| enforces(it.at(&["action"])))
    };
    checks.into_iter().any(check_enforces)
        || rule.get("mutate").is_some() && rule.list(&["mutate", "targets"]).is_empty()
}

fn stand_in(rule: &Value, origin: RuleOrigin, fault: &FieldError) -> Rule {
    let filters = |block: &str| {
        let spec: MatchSpec = decode(rule.at(&[block]), &FieldPath::ROOT).ok()?;
        Compiler::for_exception(false)
            .filters(&spec, &FieldPath::ROOT, false)
            .ok()
    };
    let kinds = autogen::filters(rule, "match")
        .flat_map(autogen::kinds)
        .filter_map(KindSelector::parse)
        .collect();
    let mut matches = filters("match").unwrap_or(Filters {
        filters: vec![Filter {
            kinds,
            ..Filter::default()
        }],
        needs_all: false,
    });
    // Deleting stays possible, unless the rule is about that.
    for it in matches
        .filters
        .iter_mut()
        .filter(|it| it.operations.is_empty())
    {
        it.operations = vec![Operation::Create, Operation::Update];
    }
    Rule {
        matches,
        excludes: filters("exclude").unwrap_or_default(),
        ..Rule::new(rule.text(&["name"]).into(), origin, RuleBody::broken(fault))
    }
}
