//! PolicyException: named rules do not apply to some requests.

use lintel_compare::pod_security::Level;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::ExceptionSpec;
use super::validate::check_exclusions;
use crate::dialect::{Envelope, each, refuse_if};
use crate::model::Exception;
pub use crate::model::ExceptionId; // OLD

impl Exception {
    pub fn compile(document: &Value) -> Result<Self, FieldError> {
        let Envelope::<ExceptionSpec> { spec, .. } = decode(document, &FieldPath::ROOT)?;
        let at = FieldPath::from_keys(&["spec"]);
        let compiler = Compiler::for_exception(spec.background != Some(false));
        refuse_if(spec.exceptions.is_empty(), &at, "`exceptions` is required")?;
        each(&spec.exceptions, &at.key("exceptions"), |it, at| {
            refuse_if(
                it.policy_name.is_empty() || it.rule_names.is_empty(),
                at,
                "`policyName` and `ruleNames` are required",
            )
        })?;
        refuse_if(
            spec.matches.any.is_empty() && spec.matches.all.is_empty(),
            &at.key("match"),
            "`any` or `all` is required",
        )?;
        check_exclusions(
            &spec.pod_security,
            Level::Restricted,
            &at.key("podSecurity"),
        )?;
        let mut conditions = compiler.conditions(&spec.conditions, &at.key("conditions"))?;
        conditions.any.take_if(|any| any.is_empty());
        Ok(Self {
            matches: compiler.filters(&spec.matches, &at.key("match"), false)?,
            rules: spec.exceptions,
            conditions,
            pod_security: spec.pod_security,
            background: spec.background != Some(false),
            ..Self::new(document)
        })
    }
}
