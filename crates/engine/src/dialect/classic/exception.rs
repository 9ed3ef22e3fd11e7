//! The PolicyException of `kyverno.io`, which exempts some requests from named rules.

use lintel_compare::pod_security::Level;
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use super::compiler::Compiler;
use super::filters::Kinds;
use super::pod_security::check_exclusions;
use super::spec::ExceptionSpec;
use crate::dialect::{refuse_if, spec_of};
use crate::model::{Analysis, Exception};

pub fn compile(document: &Value) -> Result<Exception, FieldError> {
    let spec: ExceptionSpec = spec_of(document)?;
    let at = FieldPath::from_keys(&["spec"]);

    refuse_if(spec.exceptions.is_empty(), &at, "`exceptions` is required")?;
    for (index, entry) in spec.exceptions.iter().enumerate() {
        refuse_if(
            entry.policy_name.is_empty() || entry.rule_names.is_empty(),
            &at.key("exceptions").index(index),
            "`policyName` and `ruleNames` are required",
        )?;
    }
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

    let background = spec.background != Some(false);
    let compiler = Compiler {
        runs_in_background: background,
        ..Compiler::default()
    };
    let mut conditions = compiler.conditions(&spec.conditions, &at.key("conditions"))?;
    // Unlike in a rule, an empty `any` is ignored.
    conditions.any.take_if(|any| any.is_empty());

    let analysis = Analysis::of_conditions(&conditions);
    Ok(Exception {
        matches: compiler.filters(&spec.matches, &at.key("match"), Kinds::Optional)?,
        rules: spec.exceptions,
        reads_managed_fields: analysis.parts.managed_fields_content,
        selection: analysis.object.selection,
        conditions,
        pod_security: spec.pod_security,
        background,
        ..Exception::new(document)
    })
}
