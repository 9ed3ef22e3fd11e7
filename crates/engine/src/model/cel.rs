//! The compiled CEL of a rule. Every policy kind builds it from these same parts.

use lintel_expr::cel::{Expression, Uses, Variable};
use lintel_object::FieldPath;
use lintel_object::selector::Selector;
use serde::Deserialize;

use super::constraints::Constraints;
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
    /// `auditAnnotations`, by key.
    pub annotations: Vec<(String, Expression)>,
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

/// `targetMatchConstraints`.
#[derive(Debug)]
pub enum Targets {
    /// An expression that evaluates to an object, or to a list with `items`.
    Expression(Expression),
    Matching(Constraints),
}

/// The body of a DeletingPolicy. The program's conditions decide which objects are deleted.
#[derive(Debug)]
pub struct Deletion {
    /// The cron expression, not yet parsed.
    pub schedule: String,
    pub propagation: Option<Propagation>,
}
