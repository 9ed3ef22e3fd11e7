//! Which namespaces and objects a policy selects. The errors are in upstream's words, as its status
//! repeats them.

use lintel_object::decode::decode;
use lintel_object::selector::Selector;
use lintel_object::{FieldError, FieldPath, Fields, glob};
use regex::Regex;
use serde_json::{Value, json};

use super::spec::{Expression, LabelSelector, NamespaceSelector, Terminating};
use crate::dialect::{each, refuse_if};

#[derive(Debug)]
pub struct Namespaces {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    pub labels: Option<Selector>,
    terminating: Terminating,
}

impl Namespaces {
    /// With neither `include` nor labels, none is selected.
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.labels.is_none()
    }

    /// Whether the name is selected, if the labels are too.
    pub fn allows(&self, name: &str) -> bool {
        let is_in = |globs: &[Regex]| globs.iter().any(|glob| glob.is_match(name));
        !self.is_empty()
            && (self.include.is_empty() || is_in(&self.include))
            && !is_in(&self.exclude)
    }

    /// `drops_terminating` decides where the policy leaves that open.
    pub fn selects(&self, namespace: &Value, drops_terminating: bool) -> bool {
        let drops = self.terminating == Terminating::Never
            || self.terminating == Terminating::Default && drops_terminating;
        self.allows(namespace.name())
            && self
                .labels
                .as_ref()
                .is_none_or(|labels| labels.matches(namespace.labels()))
            && (!drops || namespace.at(&["metadata", "deletionTimestamp"]).is_null())
    }
}

impl NamespaceSelector {
    pub(super) fn compile(self, at: &FieldPath) -> Result<Namespaces, FieldError> {
        let globs = |globs: &[String], field| {
            each(globs, &at.key(field), |glob, at| {
                let fault = || {
                    FieldError::new(
                        at,
                        format!(
                            "error parsing '{field}' pattern '{glob}': syntax error in pattern"
                        ),
                    )
                };
                glob::compile_with_classes(glob).ok_or_else(fault)
            })
        };
        let has_labels = self.match_labels.is_some() || self.match_expressions.is_some();
        let labels = LabelSelector {
            match_labels: self.match_labels.unwrap_or_default(),
            match_expressions: self.match_expressions.unwrap_or_default(),
        };
        let labels = labels.compile(at).map_err(|error| FieldError {
            message: format!("error parsing namespace LabelSelector: {}", error.message),
            ..error
        })?;
        Ok(Namespaces {
            include: globs(&self.include, "include")?,
            exclude: globs(&self.exclude, "exclude")?,
            labels: has_labels.then_some(labels),
            terminating: self.terminating_inclusion,
        })
    }
}

impl LabelSelector {
    pub(super) fn compile(&self, at: &FieldPath) -> Result<Selector, FieldError> {
        // Kyverno's selectors would take these for wildcards.
        let has_wildcard = self
            .match_labels
            .iter()
            .any(|(key, value)| glob::has_wildcard(key) || glob::has_wildcard(value));
        refuse_if(
            has_wildcard,
            &at.key("matchLabels"),
            "a label cannot hold `*` or `?`",
        )?;
        let match_expressions = each(
            &self.match_expressions,
            &at.key("matchExpressions"),
            |expression, at| {
                let Expression {
                    key,
                    operator,
                    values,
                } = expression;
                let fault = match (operator.as_str(), values.is_empty()) {
                    ("In" | "NotIn", true) => {
                        "for 'in', 'notin' operators, values set can't be empty".into()
                    }
                    ("Exists" | "DoesNotExist", false) => {
                        "values set must be empty for exists and does not exist".into()
                    }
                    ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {
                        return decode(
                            &json!({"key": key, "operator": operator, "values": values}),
                            at,
                        );
                    }
                    _ => format!("{operator:?} is not a valid label selector operator"),
                };
                Err(FieldError::new(at, fault))
            },
        )?;
        Ok(Selector {
            match_labels: self.match_labels.clone(),
            match_expressions,
        })
    }
}
