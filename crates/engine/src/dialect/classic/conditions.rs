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
    /// `{any, all}`, or in the old spelling a list that must all hold.
    pub fn conditions(&self, written: &Value, at: &FieldPath) -> Result<Conditions, FieldError> {
        let list = |specs: &[ConditionSpec], at: &FieldPath| {
            each(specs, at, |spec, at| self.condition(spec, at))
        };
        if written.is_array() {
            return Ok(Conditions {
                any: None,
                all: list(&decode::<Vec<_>>(written, at)?, at)?,
            });
        }
        let ConditionsSpec { any, all } = decode::<Option<_>>(written, at)?.unwrap_or_default();
        Ok(Conditions {
            any: any.map(|any| list(&any, &at.key("any"))).transpose()?,
            all: list(&all, &at.key("all"))?,
        })
    }

    fn condition(&self, spec: &ConditionSpec, at: &FieldPath) -> Result<Condition, FieldError> {
        let operator = spec
            .operator
            .ok_or_else(|| FieldError::new(at, "`operator` is required"))?;
        refuse_if(
            !self.is_in_loop() && (spec.key.is_null() || spec.value.is_null()),
            at,
            "`key` and `value` are required",
        )?;
        if spec.key.text(&[]).replace(' ', "") == "{{request.operation}}" {
            let values = spec
                .value
                .as_array()
                .map_or(std::slice::from_ref(&spec.value), Vec::as_slice);
            let is_wrong = |word: &&str| {
                !word.contains("{{") && !OPERATIONS.iter().any(|known| glob::matches(word, known))
            };
            if let Some(word) = values.iter().filter_map(Value::as_str).find(is_wrong) {
                return Err(FieldError::unknown(
                    &at.key("value"),
                    "operation",
                    word,
                    &OPERATIONS,
                ));
            }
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
