//! A compiled PolicyException, of either API group.

use jiff::Timestamp;
use lintel_compare::pod_security::Exclusion;
use lintel_object::partial::Selection;
use lintel_object::{Fields, glob, ttl};
use serde::Deserialize;
use serde_json::Value;

use super::cel::Predicate;
use super::{Conditions, Dialect, ExceptionApi, Filters, Policy, Rule};

/// A PolicyException: some rules or policies are skipped for the requests that it matches.
#[derive(Debug)]
pub struct Exception {
    /// `namespace/name`.
    pub key: String,
    /// Present in an exception of `policies.kyverno.io`, whose `rules`, `matches` and `conditions`
    /// are then empty.
    pub allowance: Option<CelException>,
    pub(crate) rules: Vec<ExceptedRules>,
    pub matches: Filters,
    pub conditions: Conditions,
    /// If there are any, only these controls of a `podSecurity` rule are skipped.
    pub pod_security: Vec<Exclusion>,
    /// The earlier of `expiresAt` and its `cleanup.kyverno.io/ttl` label. It stops applying then,
    /// even if it is not deleted.
    pub expires: Option<Timestamp>,
    /// Whether it also applies in background scans.
    pub background: bool,
    /// The only namespace in which it applies, if the operator confines exceptions.
    pub confined_to: Option<String>,
    /// Whether its conditions may read an object's `managedFields`.
    pub(crate) reads_managed_fields: bool,
    /// The parts of the request's objects that its conditions may read.
    pub(crate) selection: Selection,
}

impl Exception {
    /// An exception that names no policy yet.
    pub(crate) fn new(document: &Value) -> Self {
        let key = match document.namespace() {
            "" => document.name().to_owned(),
            namespace => format!("{namespace}/{}", document.name()),
        };
        Self {
            key,
            allowance: None,
            rules: Vec::new(),
            matches: Filters::default(),
            conditions: Conditions::default(),
            pod_security: Vec::new(),
            expires: ttl::expiry(document),
            background: true,
            confined_to: None,
            reads_managed_fields: false,
            selection: Selection::Whole,
        }
    }

    pub fn id(&self) -> ExceptionId {
        let api = match self.allowance {
            Some(_) => ExceptionApi::Cel,
            None => ExceptionApi::Classic,
        };
        ExceptionId {
            api,
            key: self.key.clone(),
        }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expiry| expiry <= now)
    }

    /// Whether it lists this rule, or the rule's whole policy.
    pub fn names(&self, policy: &Policy, rule: &Rule) -> bool {
        if let Some(allowance) = &self.allowance {
            return allowance.names(policy);
        }
        policy.id.kind().dialect() == Dialect::Classic
            && self.rules.iter().any(|entry| {
                entry.policy_name == policy.id.storage_key()
                    && glob::any_matches(&entry.rule_names, &rule.name)
            })
    }
}

/// The identity of an exception. Two exceptions in different API groups may share a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExceptionId {
    api: ExceptionApi,
    key: String,
}

impl ExceptionId {
    /// The exception with this key in the API group that can name `policy`.
    pub fn for_policy(policy: &Policy, key: &str) -> Self {
        Self {
            api: policy.semantics().exceptions,
            key: key.into(),
        }
    }
}

/// An entry of `exceptions`, in a PolicyException of `kyverno.io`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ExceptedRules {
    /// `name`, or `namespace/name` for a Policy.
    pub policy_name: String,
    pub rule_names: Vec<String>,
}

/// The `spec` of a PolicyException of `policies.kyverno.io`.
#[derive(Debug)]
pub struct CelException {
    pub(crate) policies: Vec<PolicyReference>,
    pub conditions: Vec<Predicate>,
    /// With `images` or `values`, a policy that can read `exceptions` is not skipped. Its own
    /// expressions decide what the lists allow.
    pub images: Vec<String>,
    pub values: Vec<String>,
    /// Whether the result is reported as `pass` instead of `skip`.
    pub reports_pass: bool,
    /// If several exceptions match, the one with the highest priority decides what is reported.
    pub priority: i64,
}

impl CelException {
    pub fn has_lists(&self) -> bool {
        !self.images.is_empty() || !self.values.is_empty()
    }

    /// Whether `policyRefs` lists the policy.
    pub fn names(&self, policy: &Policy) -> bool {
        let kind = policy.id.kind();
        kind.dialect() == Dialect::Cel
            && self.policies.iter().any(|reference| {
                reference.kind == kind.name() && reference.name == policy.id.name()
            })
    }
}

/// An entry of `policyRefs`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PolicyReference {
    pub kind: String,
    pub name: String,
}
