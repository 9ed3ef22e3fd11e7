//! The PolicyException of `policies.kyverno.io`.

use lintel_expr::cel::Input::{Namespace, Object, OldObject, Request};
use lintel_expr::cel::{Environment, Libraries};
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::Value;

use super::program::{Builder, Predicate};
use super::spec::{ExceptionSpec, PolicyReference, ReportResult};
use super::spec_of;
use crate::dialect::{each, refuse_if};
use crate::model::{Dialect, Exception, Policy};

/// What such an exception has in place of rule names and filters.
#[derive(Debug)]
pub struct Allowance {
    policies: Vec<PolicyReference>,
    pub conditions: Vec<Predicate>,
    /// If it has these or `values`, a policy that can read them runs, and its own expressions give
    /// them meaning.
    pub images: Vec<String>,
    pub values: Vec<String>,
    pub reports_pass: bool,
    /// Of several, the highest decides what is reported.
    pub priority: i64,
}

impl Allowance {
    pub fn has_lists(&self) -> bool {
        !self.images.is_empty() || !self.values.is_empty()
    }

    pub fn names(&self, policy: &Policy) -> bool {
        policy.dialect == Dialect::Cel
            && self
                .policies
                .iter()
                .any(|it| it.kind == policy.kind && it.name == policy.name)
    }
}

pub fn exception(document: &Value) -> Result<Exception, FieldError> {
    let (spec, at): (ExceptionSpec, _) = (spec_of(document)?, FieldPath::from_keys(&["spec"]));
    refuse_if(
        spec.policy_refs.is_empty(),
        &at.key("policyRefs"),
        "Required value",
    )?;
    each(&spec.policy_refs, &at.key("policyRefs"), |it, at| {
        refuse_if(
            it.kind.is_empty() || it.name.is_empty(),
            at,
            "`kind` and `name` are required",
        )
    })?;
    let mut builder = Builder::new(
        Environment::new(&[Object, OldObject, Request, Namespace], Libraries::Kyverno),
        &at,
    );
    builder.conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    let program = builder.finish(());
    // Its author need not hold the rights that lintel would read with.
    refuse_if(
        program.uses.lookups,
        &at.key("matchConditions"),
        "an exception cannot look anything up",
    )?;
    let allowance = Allowance {
        policies: spec.policy_refs,
        conditions: program.conditions,
        images: spec.images,
        values: spec.allowed_values,
        reports_pass: spec.report_result == ReportResult::Pass,
        priority: document
            .labels()
            .text(&["polex.kyverno.io/priority"])
            .parse()
            .unwrap_or(0),
    };
    Ok(Exception {
        allowance: Some(allowance),
        ..Exception::blank(document)
    })
}
