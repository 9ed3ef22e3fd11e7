//! The PolicyException of `policies.kyverno.io`.

use jiff::Timestamp;
use lintel_expr::cel::{Environment, Input, Libraries};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::builder::Builder;
use super::spec::{ExceptionSpec, ReportResult};
use crate::dialect::{refuse_if, spec_of};
use crate::model::{CelException, Exception};

const INPUTS: &[Input] = &[
    Input::Object,
    Input::OldObject,
    Input::Request,
    Input::Namespace,
];

pub fn compile_exception(document: &Value) -> Result<Exception, FieldError> {
    let spec: ExceptionSpec = spec_of(document)?;
    let at = FieldPath::from_keys(&["spec"]);

    let references_at = at.key("policyRefs");
    refuse_if(
        spec.policy_refs.is_empty(),
        &references_at,
        "Required value",
    )?;
    for (index, reference) in spec.policy_refs.iter().enumerate() {
        refuse_if(
            reference.kind.is_empty() || reference.name.is_empty(),
            &references_at.index(index),
            "`kind` and `name` are required",
        )?;
    }

    let conditions_at = at.key("matchConditions");
    let mut builder = Builder::new(Environment::new(INPUTS, Libraries::Kyverno), &at);
    builder.add_conditions(&spec.match_conditions, &conditions_at)?;
    let program = builder.finish(());
    // A lookup would use lintel's permissions, which the exception's author may not have.
    refuse_if(
        program.uses.lookups,
        &conditions_at,
        "an exception cannot look anything up",
    )?;

    let priority = document.labels().text(&["polex.kyverno.io/priority"]);
    let allowance = CelException {
        policies: spec.policy_refs,
        conditions: program.conditions,
        images: spec.images,
        values: spec.allowed_values,
        reports_pass: spec.report_result == ReportResult::Pass,
        priority: priority.parse().unwrap_or(0),
    };
    let mut exception = Exception::new(document);
    exception.allowance = Some(allowance);
    exception.reads_managed_fields = program.uses.managed_fields;
    if let Some(text) = &spec.expires_at {
        let expires_at = parse_time(text, &at.key("expiresAt"))?;
        exception.expires = Some(
            exception
                .expires
                .map_or(expires_at, |ttl| ttl.min(expires_at)),
        );
    }
    Ok(exception)
}

fn parse_time(text: &str, at: &FieldPath) -> Result<Timestamp, FieldError> {
    text.parse().map_err(|_| {
        FieldError::new(at, format!("{text:?} is not an RFC 3339 time"))
            .help("write it as `2030-01-31T00:00:00Z`")
    })
}
