//! The kinds that are written in CEL, compiled into the same rules as the others.

pub mod autogen;
mod broken;
pub mod constraints;
mod embedded;
mod exception;
mod kinds;
pub(crate) mod program;
pub mod spec;
#[cfg(test)]
mod tests;

use lintel_expr::cel::{Environment, Input, Libraries, Uses};
use lintel_expr::variables::Text;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::broken::broken;
pub use self::constraints::Constraints;
pub use self::embedded::{embedded, for_scans};
pub use self::exception::{Allowance, exception};
pub use self::kinds::compile;
pub use self::program::{
    CelValidation, Deletion, Mutations, Parameters, Predicate, Program, Targets, Validations,
};
use super::Envelope;
use crate::model::{
    Check, FailureAction, Generation, MutateExisting, Outputs, Patch, Policy, PolicyId, PolicyKind,
    Preconditions, RequestParts, Rule, RuleBody, RuleOrigin, Validation,
};

pub const GROUP: &str = "policies.kyverno.io";
pub const STORED_VERSION: &str = "policies.kyverno.io/v1beta1";

pub(crate) fn spec_of<S: DeserializeOwned>(document: &Value) -> Result<S, FieldError> {
    decode::<Envelope<S>>(document, &FieldPath::ROOT).map(|envelope| envelope.spec)
}

/// A policy of the document's kind, with no rules yet. An unknown kind counts as `fallback`.
pub(crate) fn blank(document: &Value, fallback: PolicyKind) -> Policy {
    let kind = PolicyKind::from_name(document.kind()).unwrap_or(fallback);
    Policy::new(PolicyId::from_document(kind, document), document)
}

/// `Kind:name`, or `namespace/Kind:name`. Policies of different kinds may share a name.
pub fn key(kind: &str, namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        format!("{kind}:{name}")
    } else {
        format!("{namespace}/{kind}:{name}")
    }
}

/// The match conditions that an API server can test before it calls lintel, which tests them all
/// again. There are none where they would be wrong for a controller, or are about other objects
/// than the request's.
pub fn portable_conditions(document: &Value) -> Vec<Value> {
    let spec = document.at(&["spec"]);
    let has_copies = document.kind().trim_start_matches("Namespaced") != "GeneratingPolicy"
        && !autogen::controller_groups(spec).is_empty();
    let is_for_request =
        !has_copies && spec.at(&["evaluation", "mutateExisting", "enabled"]) != true;
    // An absent `oldObject` is null there, and an empty map here.
    let mut environment = Environment::new(&[Input::Object, Input::Request], Libraries::Kubernetes);
    let is_portable = |it: &&Value| {
        is_for_request
            && environment
                .compile(it.text(&["expression"]), &FieldPath::ROOT)
                .is_ok()
    };
    spec.list(&["matchConditions"])
        .iter()
        .filter(is_portable)
        .cloned()
        .collect()
}

impl Rule {
    /// What its CEL may read, if it has any.
    pub fn cel_uses(&self) -> Option<&Uses> {
        Some(match &self.body {
            RuleBody::Validate(Validation {
                check: Check::Cel(program),
                ..
            }) => &program.uses,
            RuleBody::Mutate(Patch::Cel(program))
            | RuleBody::MutateExisting(MutateExisting {
                patch: Patch::Cel(program),
                ..
            }) => &program.uses,
            RuleBody::Generate(Generation {
                outputs: Outputs::Cel(program),
                ..
            }) => &program.uses,
            RuleBody::Delete(program) => &program.uses,
            _ => return None,
        })
    }
}

/// The first of `constraints` is the policy's own.
pub(crate) fn rule(
    name: String,
    origin: RuleOrigin,
    constraints: Vec<Constraints>,
    uses: Uses,
    body: RuleBody,
) -> Rule {
    Rule {
        reads: RequestParts::read_by(&Preconditions::default(), &body, &[]),
        matches: constraints
            .first()
            .map(Constraints::filters)
            .unwrap_or_default(),
        constraints,
        has_lookups: uses.lookups,
        skip_background_requests: true,
        ..Rule::new(name, origin, body)
    }
}

/// The origin of a rule whose name starts with the autogen `prefix`, which is empty for the
/// policy's own rule.
fn origin(prefix: &str) -> RuleOrigin {
    if prefix.is_empty() {
        RuleOrigin::Spec
    } else {
        RuleOrigin::Autogen { of: 0 }
    }
}

/// With no actions, it denies.
pub(crate) fn validation(
    program: Box<Program<Validations>>,
    actions: &[spec::ValidationAction],
) -> RuleBody {
    let denies = actions.is_empty() || actions.contains(&spec::ValidationAction::Deny);
    RuleBody::Validate(Validation {
        check: Check::Cel(program),
        message: Text::default(),
        action: if denies {
            FailureAction::Enforce
        } else {
            FailureAction::Audit
        },
        overrides: Vec::new(),
        allows_existing_violations: false,
    })
}
