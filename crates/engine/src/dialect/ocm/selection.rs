//! Compiles `namespaceSelector` and `objectSelector`. The errors use upstream's wording, because
//! they appear in the policy's status.

use lintel_object::decode::decode;
use lintel_object::selector::Selector;
use lintel_object::{FieldError, FieldPath, glob};
use regex::Regex;
use serde_json::json;

use super::spec::{Expression, LabelSelector, NamespaceSelector};
use crate::dialect::{each, refuse_if};
use crate::model::ocm::NamespaceFilter;

impl NamespaceSelector {
    pub(super) fn compile(self, at: &FieldPath) -> Result<NamespaceFilter, FieldError> {
        let has_labels = self.match_labels.is_some() || self.match_expressions.is_some();
        let labels = LabelSelector {
            match_labels: self.match_labels.unwrap_or_default(),
            match_expressions: self.match_expressions.unwrap_or_default(),
        };
        let labels = labels.compile(at).map_err(|error| FieldError {
            message: format!("error parsing namespace LabelSelector: {}", error.message),
            ..error
        })?;

        Ok(NamespaceFilter {
            include: compile_globs(&self.include, "include", at)?,
            exclude: compile_globs(&self.exclude, "exclude", at)?,
            labels: has_labels.then_some(labels),
            terminating: self.terminating_inclusion,
        })
    }
}

fn compile_globs(globs: &[String], field: &str, at: &FieldPath) -> Result<Vec<Regex>, FieldError> {
    each(globs, &at.key(field), |glob, at| {
        glob::compile_with_classes(glob).ok_or_else(|| {
            let message =
                format!("error parsing '{field}' pattern '{glob}': syntax error in pattern");
            FieldError::new(at, message)
        })
    })
}

impl LabelSelector {
    pub(super) fn compile(&self, at: &FieldPath) -> Result<Selector, FieldError> {
        // `Selector` follows Kyverno, and would treat these characters as wildcards.
        let has_wildcard = self
            .match_labels
            .iter()
            .any(|(key, value)| glob::has_wildcard(key) || glob::has_wildcard(value));
        refuse_if(
            has_wildcard,
            &at.key("matchLabels"),
            "a label cannot hold `*` or `?`",
        )?;

        let at = at.key("matchExpressions");
        let match_expressions = each(&self.match_expressions, &at, |expression, at| {
            expression.validate(at)?;
            let requirement = json!({
                "key": expression.key,
                "operator": expression.operator,
                "values": expression.values,
            });
            decode(&requirement, at)
        })?;
        Ok(Selector {
            match_labels: self.match_labels.clone(),
            match_expressions,
        })
    }
}

impl Expression {
    fn validate(&self, at: &FieldPath) -> Result<(), FieldError> {
        match self.operator.as_str() {
            "In" | "NotIn" => refuse_if(
                self.values.is_empty(),
                at,
                "for 'in', 'notin' operators, values set can't be empty",
            ),
            "Exists" | "DoesNotExist" => refuse_if(
                !self.values.is_empty(),
                at,
                "values set must be empty for exists and does not exist",
            ),
            operator => {
                let message = format!("{operator:?} is not a valid label selector operator");
                Err(FieldError::new(at, message))
            }
        }
    }
}
