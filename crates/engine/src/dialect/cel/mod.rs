//! The kinds of `policies.kyverno.io`, which are written in CEL.
//!
//! ```text
//! document --spec.rs--> validating.rs, mutating.rs,  --builder.rs--> Program --> Rule
//!                       generating.rs, deleting.rs,
//!                       image_validating.rs (attestors.rs)
//! ```
//!
//! Each kind compiles into the same rules as a ClusterPolicy, with a `Program` as their body.
//! `autogen.rs` adds rules for Pod controllers, and `constraints.rs` validates `matchConstraints`.
//! `embedded.rs` compiles the CEL inside a classic policy, and `exception.rs` this API group's
//! PolicyException. `broken.rs` builds the placeholder for a stored policy that does not compile.
//! `webhook_conditions.rs` picks the match conditions that the API server evaluates as well.

mod attestors;
pub mod autogen;
mod broken;
pub(super) mod builder;
pub mod constraints;
pub(super) mod deleting;
mod embedded;
mod exception;
pub(super) mod generating;
pub(super) mod image_validating;
pub(super) mod mutating;
pub mod spec;
#[cfg(test)]
mod tests;
pub(super) mod validating;
mod webhook_conditions;

use lintel_expr::cel::{Environment, Input, Libraries};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Value, json};

pub(super) use self::broken::broken;
use self::builder::Builder;
pub(super) use self::embedded::{embedded, for_scans};
pub(super) use self::exception::compile_exception;
use self::spec::{Mode, ValidationAction, WebhookSpec};
use super::decoding::validate_timeout;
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
const PAYLOAD_INPUTS: &[Input] = &[Input::Object, Input::Exceptions];

/// Fills in a new policy's rules and settings from its document.
type CompileKind = fn(&mut Policy, &Value) -> Result<(), FieldError>;

/// Does what the kinds have in common, around `compile_kind`.
pub(super) fn compile(
    kind: PolicyKind,
    document: &Value,
    compile_kind: CompileKind,
) -> Result<Policy, FieldError> {
    let mut policy = Policy::new(PolicyId::from_document(kind, document), document);
    let spec = document.at(&["spec"]);
    if matches!(kind, PolicyKind::Validating(_)) && Mode::from_spec(spec).is_for_another_server() {
        policy.admission = false;
        policy.background = false;
        return Ok(policy);
    }

    compile_kind(&mut policy, document)?;
    policy.webhook.narrowing = json!({
        "matchConstraints": spec.at(&["matchConstraints"]),
        "matchConditions": webhook_conditions::portable(kind, spec),
    });
    if policy.apply_error.is_none() {
        let mut uses = policy.rules.iter().filter_map(Rule::cel_uses);
        policy.apply_error = uses.find_map(|uses| uses.wrong_overload.clone());
    }
    Ok(policy)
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
pub(super) fn validate_body(check: Check, actions: &[ValidationAction]) -> RuleBody {
    let action = if actions.is_empty() || actions.contains(&ValidationAction::Deny) {
        FailureAction::Enforce
    } else {
        FailureAction::Audit
    };
    RuleBody::Validate(Validation {
        check,
        message: Default::default(),
        action,
        overrides: Vec::new(),
        allows_existing_violations: false,
    })
}
