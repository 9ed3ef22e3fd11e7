//! The compiled CEL of a rule. Every policy kind builds it from these same parts.

use lintel_compare::merge::Atomics;
use lintel_expr::cel::{Expression, Template, Uses, Variable};
use lintel_object::FieldPath;
use lintel_object::selector::Selector;
use serde::Deserialize;

use super::constraints::{Constraints, ResourceRule};
use super::schedule::Propagation;

/// The variables and match conditions of a rule in CEL, around a body of type `T`.
#[derive(Debug)]
pub struct Program<T> {
    pub variables: Vec<Variable>,
    /// `matchConditions` or `celPreconditions`. The body is evaluated only if all of them hold.
    pub conditions: Vec<Predicate>,
    pub parameters: Option<Parameters>,
    pub uses: Uses,
    pub body: T,
}

/// An expression that evaluates to a bool.
#[derive(Debug)]
pub struct Predicate {
    /// Its place in the policy's document.
    pub at: FieldPath,
    pub expression: Expression,
}

/// The objects that are bound to `params`. The program is evaluated once for each.
#[derive(Debug)]
pub struct Parameters {
    pub kind: ParameterKind,
    pub reference: ParameterReference,
}

/// `paramKind`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ParameterKind {
    pub api_version: String,
    pub kind: String,
}

/// `paramRef`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ParameterReference {
    pub name: String,
    pub namespace: String,
    pub selector: Option<Selector>,
    pub parameter_not_found_action: Option<NotFoundAction>,
}

/// What happens to a request if no object matches `paramRef`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum NotFoundAction {
    Allow,
    Deny,
}

/// The body of a program that validates.
#[derive(Debug)]
pub struct Validations {
    pub validations: Vec<CelValidation>,
    pub annotations: Vec<AuditAnnotation>,
}

/// An entry of `auditAnnotations`, which becomes a property of the rule's result.
#[derive(Debug)]
pub struct AuditAnnotation {
    pub key: String,
    pub value: Expression,
}

/// An entry of `validations`.
#[derive(Debug)]
pub struct CelValidation {
    pub predicate: Predicate,
    pub message: String,
    pub message_expression: Option<Expression>,
}

/// The body of a program that mutates.
#[derive(Debug)]
pub struct Mutations {
    pub steps: Vec<(PatchType, Expression)>,
    pub annotations: Vec<AuditAnnotation>,
    pub atomics: Atomics,
    /// Whether the mutations were written for Pods, and are applied to a controller's Pod template.
    pub is_for_template: bool,
    /// The existing objects that are mutated instead of the request's.
    pub targets: Option<Targets>,
}

/// What a mutation's expression evaluates to.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum PatchType {
    ApplyConfiguration,
    #[serde(rename = "JSONPatch")]
    JsonPatch,
}

/// The stored objects that a MutatingPolicy with `mutateExisting` changes.
#[derive(Debug)]
pub struct Targets {
    pub source: TargetSource,
    /// What a target must match. Its rules name no subresources.
    pub constraints: Constraints,
    /// `targetMatchConditions`.
    pub conditions: Vec<Predicate>,
    /// The target rules that name a subresource, through which their targets are written.
    pub subresource_rules: Vec<ResourceRule>,
}

/// Where the targets come from.
#[derive(Debug)]
pub enum TargetSource {
    /// An expression that evaluates to an object, to a list with `items`, or to null.
    Expression(Expression),
    /// The resources that the constraints name are listed.
    List,
    /// The only target is the object that the rule is evaluated for.
    Trigger,
}

/// The body of a GeneratingPolicy.
#[derive(Debug)]
pub struct Generators {
    pub steps: Vec<Generator>,
    pub annotations: Vec<AuditAnnotation>,
}

/// An entry of `generate`.
#[derive(Debug)]
pub enum Generator {
    /// An expression that calls `generator.apply`.
    Expression(Expression),
    Template(Template),
}

/// The body of a DeletingPolicy. The program's conditions decide which objects are deleted.
#[derive(Debug)]
pub struct Deletion {
    /// The cron expression, not yet parsed.
    pub schedule: String,
    pub propagation: Option<Propagation>,
}
