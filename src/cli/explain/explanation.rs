//! The explanation of one request. These types are the JSON output, and `text.rs` prints the same
//! data as text.

use std::ptr;

use json_patch::Patch;
use lintel_engine::eval::{Finding, Request};
use lintel_engine::model::{Policy, PolicyId, Rule, RuleOrigin};
use lintel_engine::trace::{Site, Trace};
use lintel_manifest::{Location, PolicySources};
use lintel_object::{FieldPath, ObjectId};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::requests::LocatedRequest;
use super::rule::RuleExplainer;
use crate::cli::offline::{Environment, Evaluator};

/// The `result` of a rule that does not apply to the request.
pub const EXCLUDED: &str = "excluded";

/// The position in the evaluation order of a rule that was never evaluated.
const NOT_EVALUATED: usize = usize::MAX;

/// What every rule did with one request.
#[derive(Serialize)]
pub struct Explanation {
    pub operation: String,
    pub object: ObjectId,
    pub at: Option<Location>,
    pub allowed: bool,
    /// In the order of evaluation.
    pub rules: Vec<RuleExplanation>,
}

/// What one rule did, and why.
#[derive(Serialize)]
pub struct RuleExplanation {
    #[serde(serialize_with = "serialize_storage_key")]
    pub policy: PolicyId,
    pub rule: String,
    pub at: Option<Location>,
    /// The name of a status, or [`EXCLUDED`].
    pub result: &'static str,
    pub denies: bool,
    pub message: String,
    pub steps: Vec<Step>,
    pub differences: Vec<Mismatch>,
    /// The change to the request's object comes first, then the changes to other objects.
    pub writes: Vec<Edit>,
}

/// One step of a rule's evaluation, such as a `match` filter or a precondition.
#[derive(Serialize)]
pub struct Step {
    pub topic: &'static str,
    /// The result of a test, or `None` if the step is not a test.
    pub holds: Option<bool>,
    pub text: String,
    /// The `key` of a condition, before its variables are substituted.
    pub expression: Option<String>,
    /// The exception that the step belongs to.
    pub exception: Option<String>,
    pub at: Option<Location>,
}

/// A field of the object that violates a rule.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mismatch {
    pub path: String,
    pub text: String,
    pub at: Option<Location>,
    pub policy_at: Option<Location>,
}

/// A change that a rule makes to an object.
#[derive(Serialize)]
pub struct Edit {
    /// `mutate`, `update` or `generate`.
    pub verb: &'static str,
    pub object: ObjectId,
    /// The fields that change.
    pub paths: Vec<String>,
    /// `None` if a Secret is involved, and so is `patch`.
    pub diff: Option<String>,
    pub patch: Option<Patch>,
}

fn serialize_storage_key<S: Serializer>(id: &PolicyId, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(id.storage_key())
}

impl Explanation {
    /// Evaluates a request, and joins its findings and traces with the policies' source lines.
    pub fn new(
        request: LocatedRequest,
        evaluator: &Evaluator,
        sources: &PolicySources,
        environment: &Environment,
    ) -> Self {
        let origin = request.object_origin.as_ref();
        let object = object_id(&request.raw).unwrap_or_default();
        let operation = evaluator.operation_of(&request.raw).to_owned();
        let (result, traces) = evaluator.trace(request.raw);
        let explainer = RuleExplainer {
            sources,
            object_origin: origin,
            environment,
        };

        let mut rules = Vec::new();
        for policy in evaluator.set.policies() {
            if policy.rules.is_empty() {
                rules.push((
                    NOT_EVALUATED,
                    explainer.explain_policy_without_rules(policy),
                ));
            }
            for (index, rule) in policy.rules.iter().enumerate() {
                if is_redundant(policy, index, rule, &traces) {
                    continue;
                }
                let finding = result
                    .findings
                    .iter()
                    .find(|finding| ptr::eq(finding.rule, rule));
                let position = trace_position(&traces, policy, rule).unwrap_or(NOT_EVALUATED);
                let explained = explainer.explain(policy, rule, finding, traces.get(position));
                rules.push((position, explained));
            }
        }
        rules.sort_by_key(|(position, _)| *position);

        Self {
            operation,
            object,
            at: origin.map(|origin| origin.locate(&FieldPath::ROOT)),
            allowed: !result.findings.iter().any(Finding::denies),
            rules: rules.into_iter().map(|(_, rule)| rule).collect(),
        }
    }
}

fn object_id(raw_request: &Value) -> Option<ObjectId> {
    let request = Request::new(raw_request)?;
    let namespace = if request.is_namespace() {
        ""
    } else {
        request.namespace()
    };
    let gvk = request.kind;
    Some(ObjectId::new(
        &gvk.api_version(),
        gvk.kind,
        namespace,
        request.name(),
    ))
}

fn trace_position(traces: &[Trace], policy: &Policy, rule: &Rule) -> Option<usize> {
    traces
        .iter()
        .position(|trace| trace.policy == policy.id && trace.rule == rule.name)
}

/// Whether to leave out `rule`, which is at `index` in its policy.
///
/// To its author, a rule and its autogen copies are one rule. So only those that match the
/// request's kind are shown, or only the first if none does.
fn is_redundant(policy: &Policy, index: usize, rule: &Rule, traces: &[Trace]) -> bool {
    let is_for_other_kinds = |rule: &Rule| {
        let trace = trace_position(traces, policy, rule).and_then(|position| traces.get(position));
        trace.is_some_and(only_mismatched_kinds)
    };
    is_for_other_kinds(rule)
        && policy.rules.iter().enumerate().any(|(other_index, other)| {
            have_same_source(rule, other) && (other_index < index || !is_for_other_kinds(other))
        })
}

fn only_mismatched_kinds(trace: &Trace) -> bool {
    trace.notes.iter().all(|note| {
        matches!(note.site, Site::Filter(_, "kinds") | Site::Rule) && note.holds == Some(false)
    })
}

/// Whether two rules of one policy were compiled from the same part of it, for the same binding.
fn have_same_source(left: &Rule, right: &Rule) -> bool {
    let source_index = |rule: &Rule| match rule.origin {
        RuleOrigin::Authored { index }
        | RuleOrigin::Autogen { of: index }
        | RuleOrigin::Template { index } => index,
        RuleOrigin::Spec | RuleOrigin::Binding(_) => 0,
    };
    source_index(left) == source_index(right) && left.binding() == right.binding()
}
