//! CleanupPolicy and ClusterCleanupPolicy: one rule that deletes, on a schedule.

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{ContextSpec, MatchSpec, PolicySpec};
use crate::dialect::{Envelope, each, refuse_if};
use crate::model::schedule::{Propagation, Schedule};
use crate::model::{
    Filter, Policy, PolicyId, PolicyKind, Preconditions, ReportSettings, RequestParts, Rule,
    RuleBody, RuleOrigin, Scope,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CleanupSpec {
    schedule: String,
    #[serde(rename = "match")]
    matches: MatchSpec,
    exclude: MatchSpec,
    context: Vec<ContextSpec>,
    conditions: Value,
    deletion_propagation_policy: Option<Propagation>,
}

pub struct Cleanup {
    pub policy: Policy,
    pub schedule: Schedule,
    pub propagation: Option<Propagation>,
}

/// It also takes a DeletingPolicy, which is the same in CEL.
pub fn compile(document: &Value) -> Result<Cleanup, FieldError> {
    if let Some(kind @ PolicyKind::Deleting(_)) = PolicyKind::from_name(document.kind()) {
        let policy = crate::dialect::compile_policy(kind, document)?;
        let deletion = policy.rules.iter().find_map(|it| {
            if let RuleBody::Delete(program) = &it.body {
                Some(&program.body)
            } else {
                None
            }
        });
        let schedule = Schedule::parse(
            deletion.map_or("", |it| &it.schedule),
            &FieldPath::from_keys(&["spec", "schedule"]),
        )?;
        return Ok(Cleanup {
            propagation: deletion.and_then(|it| it.propagation),
            policy,
            schedule,
        });
    }
    let Envelope::<CleanupSpec> { spec, .. } = decode(document, &FieldPath::ROOT)?;
    let at = FieldPath::from_keys(&["spec"]);
    let kind =
        PolicyKind::from_name(document.kind()).unwrap_or(PolicyKind::Cleanup(Scope::Cluster));
    let id = PolicyId::from_document(kind, document);
    let schedule = Schedule::parse(&spec.schedule, &at.key("schedule"))?;
    each(&spec.context, &at.key("context"), |entry, at| {
        let is_refused = entry.config_map.is_some() || entry.image_registry.is_some();
        refuse_if(
            is_refused,
            at,
            "a cleanup policy has no `configMap` or `imageRegistry` context; use `apiCall`",
        )
    })?;
    let settings = PolicySpec {
        background: Some(false),
        ..PolicySpec::default()
    };
    let compiler = Compiler::for_rule(document.at(&["spec"]), &settings, id.namespace());
    let mut matches = compiler.filters(&spec.matches, &at.key("match"), true)?;
    let mut excludes = compiler.filters(&spec.exclude, &at.key("exclude"), false)?;
    for (filters, field) in [(&mut matches, "match"), (&mut excludes, "exclude")] {
        let has_user = filters.filters.iter().any(Filter::reads_user);
        refuse_if(
            has_user,
            &at.key(field),
            "a cleanup has no user, so it cannot tell subjects or roles",
        )?;
        // Nor has it an operation, and an exclusion must not lapse for naming one.
        for filter in filters.filters.iter_mut() {
            filter.operations.clear();
        }
    }
    let mut conditions = compiler.conditions(&spec.conditions, &at.key("conditions"))?;
    conditions.any.take_if(|any| any.is_empty());
    let guard = Preconditions {
        context: compiler.context(&spec.context, &at.key("context"))?,
        preconditions: conditions,
    };
    let rule = Rule {
        matches,
        excludes,
        reads: RequestParts::read_by(&guard, &RuleBody::Cleanup, &[]),
        guard,
        has_lookups: compiler.has_lookups(),
        ..Rule::new("cleanup".into(), RuleOrigin::Spec, RuleBody::Cleanup)
    };
    let policy = Policy {
        rules: vec![rule],
        admission: false,
        background: false,
        report: ReportSettings::default(),
        ..Policy::new(id, document)
    };
    Ok(Cleanup {
        policy,
        schedule,
        propagation: spec.deletion_propagation_policy,
    })
}
