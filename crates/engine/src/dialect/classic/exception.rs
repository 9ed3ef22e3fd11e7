//! PolicyException: named rules do not apply to some requests.

use jiff::Timestamp;
use lintel_compare::pod_security::{Exclusion, Level};
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields, glob, ttl};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{ExceptedRules, ExceptionSpec};
use super::validate::check_exclusions;
use crate::dialect::cel::Allowance;
use crate::dialect::{Envelope, each, refuse_if};
use crate::model::{Conditions, Dialect, ExceptionApi, Filters, Policy, Rule};

/// Tells an exception from one of the same name in the other API group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExceptionId {
    api: ExceptionApi,
    key: String,
}

impl ExceptionId {
    /// Of the exception with this key that can name `policy`.
    pub fn for_policy(policy: &Policy, key: &str) -> Self {
        Self {
            api: policy.semantics().exceptions,
            key: key.into(),
        }
    }
}

#[derive(Debug)]
pub struct Exception {
    /// `namespace/name`.
    pub key: String,
    /// Only in an exception of `policies.kyverno.io`, which has no rules, filters or conditions
    /// beside it.
    pub allowance: Option<Allowance>,
    pub(crate) rules: Vec<ExceptedRules>,
    pub matches: Filters,
    pub conditions: Conditions,
    /// If there are any, it lifts these and not the whole of a `podSecurity` rule.
    pub pod_security: Vec<Exclusion>,
    /// From its `cleanup.kyverno.io/ttl` label. It stops counting then, whether or not it is
    /// deleted in time.
    pub expires: Option<Timestamp>,
    /// Whether it counts in a scan.
    pub background: bool,
    /// The one namespace in which it counts, if the operator wants that.
    pub confined_to: Option<String>,
}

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
            ..Self::blank(document)
        })
    }

    /// One that lifts nothing yet.
    pub(crate) fn blank(document: &Value) -> Self {
        Self {
            key: [document.namespace(), document.name()].join(if document.namespace().is_empty() {
                ""
            } else {
                "/"
            }),
            allowance: None,
            rules: Vec::new(),
            matches: Filters::default(),
            conditions: Conditions::default(),
            pod_security: Vec::new(),
            expires: ttl::expiry(document),
            background: true,
            confined_to: None,
        }
    }

    pub fn id(&self) -> ExceptionId {
        ExceptionId {
            api: match self.allowance {
                Some(_) => ExceptionApi::Cel,
                None => ExceptionApi::Classic,
            },
            key: self.key.clone(),
        }
    }

    pub fn names(&self, policy: &Policy, rule: &Rule) -> bool {
        let is_named = |it: &ExceptedRules| {
            it.policy_name == policy.key && glob::any_matches(&it.rule_names, &rule.name)
        };
        match &self.allowance {
            Some(allowance) => allowance.names(policy),
            None => policy.dialect == Dialect::Classic && self.rules.iter().any(is_named),
        }
    }
}
