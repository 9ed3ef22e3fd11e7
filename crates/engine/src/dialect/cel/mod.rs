//! The kinds of `policies.kyverno.io`, which are written in CEL.
//!
//! ```text
//! document --spec.rs--> validating.rs, mutating.rs,  --builder.rs--> Program --> Rule
//!                       generating.rs, deleting.rs
//! ```
//!
//! Each kind compiles into the same rules as a ClusterPolicy, with a [`Program`] as their body.
//! `autogen.rs` adds rules for Pod controllers, and `constraints.rs` validates `matchConstraints`.
//! `embedded.rs` compiles the CEL inside a classic policy, and `exception.rs` this API group's
//! PolicyException. `broken.rs` builds the placeholder for a stored policy that does not compile.

pub mod autogen;
mod broken;
pub(super) mod builder;
pub mod constraints;
pub(super) mod deleting;
mod embedded;
mod exception;
pub(super) mod generating;
pub(super) mod mutating;
pub mod spec;
#[cfg(test)]
mod tests;
pub(super) mod validating;

use lintel_expr::cel::{Environment, Input, Libraries};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Value, json};

pub(super) use self::broken::broken;
use self::builder::Builder;
pub(super) use self::embedded::{embedded, for_scans};
pub(super) use self::exception::compile_exception;
use self::spec::{ValidationAction, WebhookSpec};
use super::crd_defaults::{self, Defaults};
use super::decoding::validate_timeout;
use crate::model::cel::{Program, Validations};
use crate::model::constraints::Constraints;
use crate::model::{
    Check, FailureAction, FailurePolicy, Policy, PolicyId, PolicyKind, RequestParts, Rule,
    RuleBody, RuleOrigin, Validation, WebhookSettings,
};

pub const GROUP: &str = "policies.kyverno.io";
/// The version at which lintel reads this group's objects from a cluster.
pub const STORED_VERSION: &str = "policies.kyverno.io/v1beta1";

const ADMISSION_INPUTS: &[Input] = &[
    Input::Object,
    Input::OldObject,
    Input::Request,
    Input::Namespace,
    Input::Exceptions,
];

/// Fills in a new policy's rules and settings from its document.
type CompileKind = fn(&mut Policy, &Value) -> Result<(), FieldError>;

/// Does what the kinds have in common, around `compile_kind`.
pub(super) fn compile(
    kind: PolicyKind,
    document: &Value,
    compile_kind: CompileKind,
) -> Result<Policy, FieldError> {
    let attempt = |document: &Value| {
        let mut policy = Policy::new(PolicyId::from_document(kind, document), document);
        compile_kind(&mut policy, document)?;
        policy.webhook.narrowing = json!({
            "matchConstraints": document.at(&["spec", "matchConstraints"]),
            "matchConditions": portable_conditions(kind, document.at(&["spec"])),
        });
        Ok(policy)
    };
    let error = match attempt(document) {
        Ok(policy) => return Ok(policy),
        Err(error) => error,
    };

    // A file that was exported from a cluster may hold a default that a newer CRD filled in.
    if matches!(kind, PolicyKind::Mutating(_) | PolicyKind::Generating(_))
        && crd_defaults::is_unknown_field(&error)
        && let Some(cleaned) = Defaults::for_exported_files().without(document, &error.path)
    {
        return attempt(&cleaned);
    }
    Err(error)
}

/// The match conditions that the API server can evaluate before it calls lintel. lintel evaluates
/// all of them again, so leaving one out only costs a call.
fn portable_conditions(kind: PolicyKind, spec: &Value) -> Vec<Value> {
    // Conditions on a Pod would be wrong for its controller, and those of `mutateExisting` are
    // about other objects than the request's.
    let has_autogen_rules =
        !matches!(kind, PolicyKind::Generating(_)) && !autogen::controller_groups(spec).is_empty();
    if has_autogen_rules || spec.at(&["evaluation", "mutateExisting", "enabled"]) == true {
        return Vec::new();
    }

    // `oldObject` is left out: when absent, it is null in the API server and an empty map here.
    let mut environment = Environment::new(&[Input::Object, Input::Request], Libraries::Kubernetes);
    let mut portable = Vec::new();
    for condition in spec.list(&["matchConditions"]) {
        let expression = condition.text(&["expression"]);
        if environment.compile(expression, &FieldPath::ROOT).is_ok() {
            portable.push(condition.clone());
        }
    }
    portable
}

/// A builder with the functions that a policy of this scope may call.
fn builder_for<'a>(policy: &Policy, inputs: &'static [Input], at: &'a FieldPath) -> Builder<'a> {
    let libraries = match policy.namespace {
        Some(_) => Libraries::Kyverno,
        None => Libraries::ClusterWide,
    };
    Builder::new(Environment::new(inputs, libraries), at)
}

fn webhook_settings(
    spec: &WebhookSpec,
    failure_policy: FailurePolicy,
    at: &FieldPath,
) -> Result<WebhookSettings, FieldError> {
    let timeout_at = at.key("webhookConfiguration").key("timeoutSeconds");
    validate_timeout(spec.timeout_seconds, &timeout_at)?;
    Ok(WebhookSettings {
        failure_policy,
        timeout_seconds: spec.timeout_seconds,
        ..WebhookSettings::default()
    })
}

/// A rule that matches by `constraints`, of which the first is the policy's own.
pub(super) fn constrained_rule(
    name: String,
    origin: RuleOrigin,
    constraints: Vec<Constraints>,
    body: RuleBody,
) -> Rule {
    let mut rule = Rule::new(name, origin, body);
    if let Some(own) = constraints.first() {
        rule.matches = own.filters();
    }
    rule.constraints = constraints;
    rule.reads = RequestParts::read_by(&rule.guard, &rule.body, &[]);
    rule.has_lookups = rule.cel_uses().is_some_and(|uses| uses.lookups);
    rule.skip_background_requests = true;
    rule
}

/// The body of a validate rule. If `actions` is empty, a failure denies the request.
pub(super) fn validate_body(
    program: Box<Program<Validations>>,
    actions: &[ValidationAction],
) -> RuleBody {
    let action = if actions.is_empty() || actions.contains(&ValidationAction::Deny) {
        FailureAction::Enforce
    } else {
        FailureAction::Audit
    };
    RuleBody::Validate(Validation {
        check: Check::Cel(program),
        message: Default::default(),
        action,
        overrides: Vec::new(),
        allows_existing_violations: false,
    })
}
