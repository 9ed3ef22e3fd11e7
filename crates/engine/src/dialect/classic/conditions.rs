//! `preconditions` and `deny.conditions`.

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields, glob};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{ConditionSpec, ConditionsSpec};
use crate::dialect::{each, refuse_if};
use crate::model::{Condition, Conditions};

const OPERATIONS: [&str; 5] = ["CREATE", "UPDATE", "DELETE", "CONNECT", "BACKGROUND"];

impl Compiler<'_> {
    /// Accepts `{any, all}`, or the deprecated plain list, which means `all`.
    pub fn conditions(&self, raw: &Value, at: &FieldPath) -> Result<Conditions, FieldError> {
        if raw.is_array() {
            let specs: Vec<ConditionSpec> = decode(raw, at)?;
            let all = self.condition_list(&specs, at)?;
            return Ok(Conditions { any: None, all });
        }
        let spec: ConditionsSpec = decode::<Option<_>>(raw, at)?.unwrap_or_default();
        let any = match &spec.any {
            Some(specs) => Some(self.condition_list(specs, &at.key("any"))?),
            None => None,
        };
        let all = self.condition_list(&spec.all, &at.key("all"))?;
        Ok(Conditions { any, all })
    }

    fn condition_list(
        &self,
        specs: &[ConditionSpec],
        at: &FieldPath,
    ) -> Result<Vec<Condition>, FieldError> {
        each(specs, at, |spec, at| self.condition(spec, at))
    }

    fn condition(&self, spec: &ConditionSpec, at: &FieldPath) -> Result<Condition, FieldError> {
        let Some(operator) = spec.operator else {
            return Err(FieldError::new(at, "`operator` is required"));
        };
        refuse_if(
            !self.is_in_loop && (spec.key.is_null() || spec.value.is_null()),
            at,
            "`key` and `value` are required",
        )?;
        if spec.key.text(&[]).replace(' ', "") == "{{request.operation}}" {
            validate_operations(&spec.value, &at.key("value"))?;
        }
        Ok(Condition {
            at: at.clone(),
            key: self.template(&spec.key, at.key("key"))?,
            operator,
            value: self.template(&spec.value, at.key("value"))?,
            message: self.text(&spec.message, at.key("message"))?,
        })
    }
}

/// Rejects a value such as `Create`, which `request.operation` never equals.
fn validate_operations(value: &Value, at: &FieldPath) -> Result<(), FieldError> {
    let values = match value {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    for pattern in values.iter().filter_map(Value::as_str) {
        let can_match = OPERATIONS.iter().any(|known| glob::matches(pattern, known));
        if !can_match && !pattern.contains("{{") {
            return Err(FieldError::unknown(at, "operation", pattern, &OPERATIONS));
        }
    }
    Ok(())
}
