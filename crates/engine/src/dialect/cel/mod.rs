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
pub use self::program::{Checks, Deletion, Demand, Mutations, Parameters, Program, Targets, Test};
use super::Envelope;
use crate::model::{
    Action, Body, Check, Dialect, Filters, Generation, Guard, MutateExisting, Outputs, Patch,
    Policy, Report, RequestParts, Rule, Validation, Webhook,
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
        judges_payloads: false,
        applies_one_rule: false,
        emits_warnings: false,
        webhook: Webhook::default(),
        report: Report::of(document),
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
        && !autogen::families(spec).is_empty();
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
            Body::Validate(Validation {
                check: Check::Cel(program),
                ..
            }) => &program.uses,
            Body::Mutate(Patch::Cel(program))
            | Body::MutateExisting(MutateExisting {
                patch: Patch::Cel(program),
                ..
            }) => &program.uses,
            Body::Generate(Generation {
                outputs: Outputs::Cel(program),
                ..
            }) => &program.uses,
            Body::Delete(program) => &program.uses,
            _ => return None,
        })
    }
}

/// The first of `constraints` is the policy's own.
pub(crate) fn rule(name: String, constraints: Vec<Constraints>, uses: Uses, body: Body) -> Rule {
    Rule {
        name,
        reads: RequestParts::read_by(&Guard::default(), &body, &[]),
        matches: constraints
            .first()
            .map(Constraints::filters)
            .unwrap_or_default(),
        excludes: Filters::default(),
        constraints,
        guard: Guard::default(),
        body,
        image_extractors: Vec::new(),
        has_lookups: uses.lookups,
        skips_own_writes: true,
        report_properties: Vec::new(),
    }
}

/// With no actions, it denies.
pub(crate) fn validation(
    program: Box<Program<Checks>>,
    actions: &[spec::ValidationAction],
) -> Body {
    let denies = actions.is_empty() || actions.contains(&spec::ValidationAction::Deny);
    Body::Validate(Validation {
        check: Check::Cel(program),
        message: Text::default(),
        action: if denies {
            Action::Enforce
        } else {
            Action::Audit
        },
        overrides: Vec::new(),
        allows_existing_violations: false,
    })
}
