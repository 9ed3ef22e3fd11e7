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
    Check, Dialect, FailureAction, Filters, Generation, MutateExisting, Outputs, Patch, Policy,
    Preconditions, ReportSettings, RequestParts, Rule, RuleBody, Validation, WebhookSettings,
};

pub const GROUP: &str = "policies.kyverno.io";
pub const STORED_VERSION: &str = "policies.kyverno.io/v1beta1";

pub(crate) fn spec_of<S: DeserializeOwned>(document: &Value) -> Result<S, FieldError> {
    decode::<Envelope<S>>(document, &FieldPath::ROOT).map(|envelope| envelope.spec)
}

/// A policy with no rules yet, and every setting at its default.
pub(crate) fn blank(document: &Value, dialect: Dialect) -> Policy {
    let kind = document.kind();
    let name = document.name();
    let namespace = Some(document.namespace())
        .filter(|it| !it.is_empty())
        .unwrap_or("default");
    let namespace = kind.starts_with("Namespaced").then_some(namespace);
    Policy {
        api_version: document.api_version().into(),
        kind: kind.into(),
        dialect,
        name: name.into(),
        namespace: namespace.map(str::to_owned),
        key: key(kind, namespace.unwrap_or_default(), name),
        uid: document.uid().into(),
        is_broken: false,
        digest: super::digest(document),
        rules: Vec::new(),
        admission: true,
        background: true,
        is_for_json_payloads: false,
        applies_one_rule: false,
        emits_warnings: false,
        webhook: WebhookSettings::default(),
        report: ReportSettings::of(document),
        configuration: None,
    }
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
    constraints: Vec<Constraints>,
    uses: Uses,
    body: RuleBody,
) -> Rule {
    Rule {
        name,
        reads: RequestParts::read_by(&Preconditions::default(), &body, &[]),
        matches: constraints
            .first()
            .map(Constraints::filters)
            .unwrap_or_default(),
        excludes: Filters::default(),
        constraints,
        guard: Preconditions::default(),
        body,
        image_extractors: Vec::new(),
        has_lookups: uses.lookups,
        skip_background_requests: true,
        report_properties: Vec::new(),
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
