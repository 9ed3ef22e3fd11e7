//! ValidatingAdmissionPolicy and MutatingAdmissionPolicy: one rule for each binding, or one if
//! there is none.

use lintel_expr::cel::Input::{Authorizer, Namespace, Object, OldObject, Parameters, Request};
use lintel_expr::cel::{Environment, Libraries};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::cel::program::Builder;
use super::cel::spec::{BindingSpec, NativeMutatingSpec, NativeValidatingSpec, ValidationAction};
use super::cel::{blank, key, rule, spec_of, validation};
use crate::dialect::refuse_if;
use crate::model::{Patch, Policy, PolicyKind, RuleBody, RuleOrigin, Scope};

const BOUND: &str = "binding/";

#[derive(Clone)]
pub struct Binding {
    pub name: String,
    /// The key of its policy.
    pub policy: String,
    spec: BindingSpec,
}

impl Binding {
    pub fn compile(document: &Value) -> Result<Self, FieldError> {
        let (spec, at): (BindingSpec, _) = (spec_of(document)?, FieldPath::from_keys(&["spec"]));
        refuse_if(spec.policy_name.is_empty(), &at, "`policyName` is required")?;
        spec.match_resources.check(&at.key("matchResources"))?;
        spec.param_ref
            .iter()
            .try_for_each(|reference| reference.check(&at.key("paramRef")))?;
        let policy = key(
            document.kind().trim_end_matches("Binding"),
            "",
            &spec.policy_name,
        );
        Ok(Self {
            name: document.name().into(),
            policy,
            spec,
        })
    }
}

/// What Kubernetes' own policies and `validate.cel` may name.
pub fn environment() -> Environment {
    Environment::new(
        &[
            Object, OldObject, Request, Namespace, Parameters, Authorizer,
        ],
        Libraries::Kubernetes,
    )
}

/// Of `bindings`, those that name it count.
pub fn compile(document: &Value, bindings: &[Binding]) -> Result<Policy, FieldError> {
    let mut policy = blank(document, PolicyKind::NativeMutating(Scope::Cluster));
    let at = FieldPath::from_keys(&["spec"]);
    let none = BindingSpec::default();
    let own = bindings
        .iter()
        .filter(|binding| binding.policy == policy.key);
    let mut bound: Vec<_> = own
        .map(|binding| {
            (
                format!("{BOUND}{}", binding.name),
                RuleOrigin::Binding(binding.name.clone()),
                &binding.spec,
            )
        })
        .collect();
    if bound.is_empty() {
        bound.push((policy.name.clone(), RuleOrigin::Spec, &none));
    }
    for (name, origin, binding) in bound {
        let mut builder = Builder::new(environment(), &at);
        let conditions_at = at.key("matchConditions");
        let (constraints, failure_policy, uses, body) =
            if document.kind() == "ValidatingAdmissionPolicy" {
                let spec: NativeValidatingSpec = spec_of(document)?;
                builder
                    .variables(&spec.variables)?
                    .conditions(&spec.match_conditions, &conditions_at)?;
                builder.parameters(spec.param_kind.as_ref(), binding.param_ref.as_ref());
                let checks = builder
                    .validations(("validations", &spec.validations), &spec.audit_annotations)?;
                let uses = builder.environment.uses.clone();
                let program = builder.finish(checks);
                (
                    spec.match_constraints,
                    spec.failure_policy,
                    uses,
                    validation(program, &binding.validation_actions),
                )
            } else {
                let spec: NativeMutatingSpec = spec_of(document)?;
                builder
                    .variables(&spec.variables)?
                    .conditions(&spec.match_conditions, &conditions_at)?;
                builder.parameters(spec.param_kind.as_ref(), binding.param_ref.as_ref());
                let mutations = builder.mutations(&spec.mutations)?;
                let uses = builder.environment.uses.clone();
                let program = builder.finish(mutations);
                (
                    spec.match_constraints,
                    spec.failure_policy,
                    uses,
                    RuleBody::Mutate(Patch::Cel(program)),
                )
            };
        constraints.require(&at.key("matchConstraints"))?;
        policy.webhook.failure_policy = failure_policy;
        policy.emits_warnings |= binding.validation_actions.contains(&ValidationAction::Warn);
        policy.rules.push(rule(
            name,
            origin,
            vec![constraints, binding.match_resources.clone()],
            uses,
            body,
        ));
    }
    Ok(policy)
}
