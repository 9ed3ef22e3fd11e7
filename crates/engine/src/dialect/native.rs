//! Kubernetes' own ValidatingAdmissionPolicy and MutatingAdmissionPolicy.
//!
//! A policy compiles into one rule for each of its bindings, or into a single rule if it has none.

use lintel_expr::cel::{Environment, Input, Libraries};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::cel::builder::Builder;
use super::cel::spec::{BindingSpec, NativeMutatingSpec, NativeValidatingSpec, ValidationAction};
use super::cel::{constrained_rule, validate_body};
use super::{refuse_if, spec_of};
use crate::model::constraints::Constraints;
use crate::model::{
    Check, Dialect, FailurePolicy, Patch, Policy, PolicyId, PolicyKind, RuleBody, RuleOrigin,
};

/// The kinds of native policy.
pub fn kinds() -> impl Iterator<Item = PolicyKind> {
    PolicyKind::all().filter(|kind| kind.dialect() == Dialect::Native)
}

/// The kind of the bindings for a kind of native policy.
pub fn binding_kind(policy_kind: PolicyKind) -> String {
    format!("{policy_kind}Binding")
}

/// The kind of policy that a binding of this kind binds. `None` if it is no binding.
pub fn bound_kind(binding_kind: &str) -> Option<PolicyKind> {
    let kind = PolicyKind::from_name(binding_kind.strip_suffix("Binding")?)?;
    (kind.dialect() == Dialect::Native).then_some(kind)
}

/// A ValidatingAdmissionPolicyBinding or MutatingAdmissionPolicyBinding.
#[derive(Clone)]
pub struct Binding {
    pub name: String,
    pub policy: PolicyId,
    spec: BindingSpec,
}

impl Binding {
    pub(super) fn compile(policy_kind: PolicyKind, document: &Value) -> Result<Self, FieldError> {
        let spec: BindingSpec = spec_of(document)?;
        let at = FieldPath::from_keys(&["spec"]);
        refuse_if(spec.policy_name.is_empty(), &at, "`policyName` is required")?;
        spec.match_resources.validate(&at.key("matchResources"))?;
        if let Some(reference) = &spec.param_ref {
            reference.validate(&at.key("paramRef"))?;
        }
        Ok(Self {
            name: document.name().into(),
            policy: PolicyId::new(policy_kind, "", &spec.policy_name),
            spec,
        })
    }
}

/// The variables and functions that native policies and `validate.cel` may use.
pub(super) fn environment() -> Environment {
    const INPUTS: &[Input] = &[
        Input::Object,
        Input::OldObject,
        Input::Request,
        Input::Namespace,
        Input::Parameters,
        Input::Authorizer,
    ];
    Environment::new(INPUTS, Libraries::Kubernetes)
}

/// Compiles a policy together with those of `bindings` that name it.
pub fn compile(
    kind: PolicyKind,
    document: &Value,
    bindings: &[Binding],
) -> Result<Policy, FieldError> {
    let mut policy = Policy::new(PolicyId::from_document(kind, document), document);
    for binding in bindings {
        if binding.policy == policy.id {
            add_rule(&mut policy, document, Some(binding))?;
        }
    }
    if policy.rules.is_empty() {
        add_rule(&mut policy, document, None)?;
    }
    Ok(policy)
}

fn add_rule(
    policy: &mut Policy,
    document: &Value,
    binding: Option<&Binding>,
) -> Result<(), FieldError> {
    let unbound = BindingSpec::default();
    let (name, origin, binding) = match binding {
        Some(Binding { name, spec, .. }) => (
            format!("binding/{name}"),
            RuleOrigin::Binding(name.clone()),
            spec,
        ),
        None => (policy.id.name().to_owned(), RuleOrigin::Spec, &unbound),
    };

    let at = FieldPath::from_keys(&["spec"]);
    let compiled = match policy.id.kind() {
        PolicyKind::NativeValidating(_) => compile_validating(spec_of(document)?, binding, &at)?,
        _ => compile_mutating(spec_of(document)?, binding, &at)?,
    };
    compiled.constraints.require(&at.key("matchConstraints"))?;

    policy.webhook.failure_policy = compiled.failure_policy;
    policy.emits_warnings |= binding.validation_actions.contains(&ValidationAction::Warn);
    let constraints = vec![compiled.constraints, binding.match_resources.clone()];
    let rule = constrained_rule(name, origin, constraints, compiled.body);
    policy.rules.push(rule);
    Ok(())
}

struct CompiledSpec {
    constraints: Constraints,
    failure_policy: FailurePolicy,
    body: RuleBody,
}

fn compile_validating(
    spec: NativeValidatingSpec,
    binding: &BindingSpec,
    at: &FieldPath,
) -> Result<CompiledSpec, FieldError> {
    let mut builder = Builder::new(environment(), at);
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    builder.set_parameters(spec.param_kind.as_ref(), binding.param_ref.as_ref());
    let validations =
        builder.compile_validations("validations", &spec.validations, &spec.audit_annotations)?;
    Ok(CompiledSpec {
        constraints: spec.match_constraints,
        failure_policy: spec.failure_policy,
        body: validate_body(
            Check::Cel(builder.finish(validations)),
            &binding.validation_actions,
        ),
    })
}

fn compile_mutating(
    spec: NativeMutatingSpec,
    binding: &BindingSpec,
    at: &FieldPath,
) -> Result<CompiledSpec, FieldError> {
    let mut builder = Builder::new(environment(), at);
    builder.add_variables(&spec.variables)?;
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    builder.set_parameters(spec.param_kind.as_ref(), binding.param_ref.as_ref());
    let mutations = builder.compile_mutations(&spec.mutations)?;
    Ok(CompiledSpec {
        constraints: spec.match_constraints,
        failure_policy: spec.failure_policy,
        body: RuleBody::Mutate(Patch::Cel(builder.finish(mutations))),
    })
}
