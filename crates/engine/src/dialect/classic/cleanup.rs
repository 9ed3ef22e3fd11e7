//! CleanupPolicy and ClusterCleanupPolicy, which compile into one rule that deletes on a schedule.

use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::Value;

use super::compiler::Compiler;
use super::filters::Kinds;
use super::spec::{ContextSpec, MatchSpec, PolicySpec};
use crate::dialect::{compile_policy, refuse_if, spec_of};
use crate::model::schedule::{Propagation, Schedule};
use crate::model::{
    Filters, Policy, PolicyId, PolicyKind, Preconditions, ReportSettings, RequestParts, Rule,
    RuleBody, RuleOrigin, Scope,
};

/// The `spec` of a cleanup policy.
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

/// A policy that deletes, with when and how it does so.
pub struct Cleanup {
    pub policy: Policy,
    pub schedule: Schedule,
    pub propagation: Option<Propagation>,
}

/// Compiles a cleanup policy, or a DeletingPolicy, which is its counterpart in CEL.
pub fn compile(document: &Value) -> Result<Cleanup, FieldError> {
    match PolicyKind::from_name(document.kind()) {
        Some(kind @ PolicyKind::Deleting(_)) => compile_deleting_policy(kind, document),
        Some(kind @ PolicyKind::Cleanup(_)) => compile_cleanup_policy(kind, document),
        _ => compile_cleanup_policy(PolicyKind::Cleanup(Scope::Cluster), document),
    }
}

fn compile_deleting_policy(kind: PolicyKind, document: &Value) -> Result<Cleanup, FieldError> {
    let policy = compile_policy(kind, document)?;
    let deletion = policy.rules.iter().find_map(|rule| match &rule.body {
        RuleBody::Delete(program) => Some(&program.body),
        _ => None,
    });
    let schedule = deletion.map_or("", |deletion| &deletion.schedule);
    Ok(Cleanup {
        schedule: Schedule::parse(schedule, &FieldPath::from_keys(&["spec", "schedule"]))?,
        propagation: deletion.and_then(|deletion| deletion.propagation),
        policy,
    })
}

fn compile_cleanup_policy(kind: PolicyKind, document: &Value) -> Result<Cleanup, FieldError> {
    let spec: CleanupSpec = spec_of(document)?;
    let at = FieldPath::from_keys(&["spec"]);
    let id = PolicyId::from_document(kind, document);
    let schedule = Schedule::parse(&spec.schedule, &at.key("schedule"))?;
    for (index, entry) in spec.context.iter().enumerate() {
        refuse_if(
            entry.config_map.is_some() || entry.image_registry.is_some(),
            &at.key("context").index(index),
            "a cleanup policy has no `configMap` or `imageRegistry` context; use `apiCall`",
        )?;
    }

    let settings = PolicySpec {
        background: Some(false),
        ..PolicySpec::default()
    };
    let compiler = Compiler::for_rule(document.at(&["spec"]), &settings, id.namespace());
    let policy = Policy {
        rules: vec![compile_rule(&spec, &compiler, &at)?],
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

fn compile_rule(
    spec: &CleanupSpec,
    compiler: &Compiler,
    at: &FieldPath,
) -> Result<Rule, FieldError> {
    let mut matches = compiler.filters(&spec.matches, &at.key("match"), Kinds::Required)?;
    let mut excludes = compiler.filters(&spec.exclude, &at.key("exclude"), Kinds::Optional)?;
    adapt_to_existing_objects(&mut matches, &at.key("match"))?;
    adapt_to_existing_objects(&mut excludes, &at.key("exclude"))?;

    let mut conditions = compiler.conditions(&spec.conditions, &at.key("conditions"))?;
    // Unlike in a ClusterPolicy, an empty `any` is ignored.
    conditions.any.take_if(|any| any.is_empty());
    let guard = Preconditions {
        context: compiler.context(&spec.context, &at.key("context"))?,
        preconditions: conditions,
    };
    Ok(Rule {
        matches,
        excludes,
        reads: RequestParts::read_by(&guard, &RuleBody::Cleanup, &[]),
        guard,
        has_lookups: compiler.has_lookups(),
        ..Rule::new("cleanup".into(), RuleOrigin::Spec, RuleBody::Cleanup)
    })
}

/// A cleanup has no requester and no operation. Operations are dropped from the filters, so that an
/// `exclude` that lists one still protects its objects.
fn adapt_to_existing_objects(filters: &mut Filters, at: &FieldPath) -> Result<(), FieldError> {
    for filter in &mut filters.filters {
        refuse_if(
            filter.reads_user(),
            at,
            "a cleanup has no user, so it cannot tell subjects or roles",
        )?;
        filter.operations.clear();
    }
    Ok(())
}
