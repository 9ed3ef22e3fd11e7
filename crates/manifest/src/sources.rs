//! The source documents of compiled policies, so that a finding can point to the line of the policy
//! that caused it.

use std::collections::HashMap;

use lintel_compare::{Difference, Expected};
use lintel_engine::eval::Finding;
use lintel_engine::model::{Exception, ExceptionId, Policy, PolicyId, Rule, RuleOrigin};
use lintel_object::{Anchor, FieldPath, Fields, NULL, Step, glob};
use serde_json::Value;

use crate::{Location, Origin};

/// The fields of a rule's body that hold one pattern or patch.
const PATTERN_FIELDS: [&str; 3] = ["pattern", "patchStrategicMerge", "objectDefinition"];

/// The fields of a rule's body that hold its check.
const CHECK_FIELDS: [&str; 8] = [
    "cel",
    "deny",
    "podSecurity",
    "foreach",
    "pattern",
    "anyPattern",
    "assert",
    "objectDefinition",
];

/// The source document of each policy and exception.
#[derive(Clone, Default)]
pub struct PolicySources {
    policies: HashMap<PolicyId, Source>,
    exceptions: HashMap<ExceptionId, Source>,
}

#[derive(Clone)]
struct Source {
    document: Value,
    /// `None` for a document from a cluster.
    origin: Option<Origin>,
}

/// A value in a source document, with its path. A field that does not exist has the value null.
#[derive(Clone)]
pub struct SourceNode<'a> {
    path: FieldPath,
    pub value: &'a Value,
    origin: Option<&'a Origin>,
}

impl Source {
    fn new(document: &Value, origin: Option<&Origin>) -> Self {
        Self {
            document: document.clone(),
            origin: origin.cloned(),
        }
    }
}

impl PolicySources {
    pub(super) fn insert_policy(
        &mut self,
        policy: &Policy,
        document: &Value,
        origin: Option<&Origin>,
    ) {
        self.policies
            .insert(policy.id.clone(), Source::new(document, origin));
    }

    pub(super) fn insert_exception(
        &mut self,
        exception: &Exception,
        document: &Value,
        origin: Option<&Origin>,
    ) {
        self.exceptions
            .insert(exception.id(), Source::new(document, origin));
    }

    /// Adds the documents of `other`, without replacing any.
    pub(super) fn add_missing_from(&mut self, other: &Self) {
        for (id, source) in &other.policies {
            self.policies
                .entry(id.clone())
                .or_insert_with(|| source.clone());
        }
        for (id, source) in &other.exceptions {
            self.exceptions
                .entry(id.clone())
                .or_insert_with(|| source.clone());
        }
    }

    pub fn policy(&self, policy: &Policy) -> SourceNode<'_> {
        SourceNode::root(self.policies.get(&policy.id))
    }

    pub fn exception(&self, id: &ExceptionId) -> SourceNode<'_> {
        SourceNode::root(self.exceptions.get(id))
    }

    /// The part of the policy that `rule` was compiled from. For an autogen rule, that is the
    /// original rule.
    pub fn rule(&self, policy: &Policy, rule: &Rule) -> SourceNode<'_> {
        let spec = self.policy(policy).key("spec");
        if !policy.semantics().has_named_rules {
            return spec;
        }
        let (field, index) = match rule.origin {
            RuleOrigin::Authored { index } | RuleOrigin::Autogen { of: index } => ("rules", index),
            RuleOrigin::Template { index } => ("object-templates", index),
            RuleOrigin::Spec | RuleOrigin::Binding(_) => return spec,
        };
        let list = spec.key(field);
        list.items().nth(index).unwrap_or(list)
    }
}

impl<'a> SourceNode<'a> {
    fn root(source: Option<&'a Source>) -> Self {
        Self {
            path: FieldPath::ROOT,
            value: source.map_or(&NULL, |source| &source.document),
            origin: source.and_then(|source| source.origin.as_ref()),
        }
    }

    /// The field `key` of this map.
    pub fn key(&self, key: &str) -> Self {
        Self {
            path: self.path.key(key),
            value: self.value.at(&[key]),
            origin: self.origin,
        }
    }

    /// The node at a path relative to this one.
    pub fn at(&self, path: &FieldPath) -> Self {
        Self {
            path: self.path.join(path),
            value: path.get_in(self.value),
            origin: self.origin,
        }
    }

    /// The items of this list.
    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let list = self.clone();
        let items = self.value.list(&[]).iter().enumerate();
        items.map(move |(index, value)| Self {
            path: list.path.item(index, value),
            value,
            origin: list.origin,
        })
    }

    /// The first of the fields `keys` that is set, or this node if none is.
    pub fn first_of(&self, keys: &[&str]) -> Self {
        keys.iter()
            .map(|key| self.key(key))
            .find(|field| !field.value.is_null())
            .unwrap_or_else(|| self.clone())
    }

    /// The file and line of this node. `None` for a document from a cluster.
    pub fn location(&self) -> Option<Location> {
        self.origin.map(|origin| origin.locate(&self.path))
    }

    /// Like [`Self::cause_of`], but it can also tell which of the `validations` failed.
    pub fn cause_in(&self, finding: &Finding, difference: &Difference) -> Self {
        let validation = finding
            .validation_index()
            .and_then(|index| self.key("validations").items().nth(index));
        validation.unwrap_or_else(|| self.cause_of(difference))
    }

    /// The part of this rule that caused a difference: a field of a pattern if one can be found,
    /// and otherwise the whole check.
    pub fn cause_of(&self, difference: &Difference) -> Self {
        let body = self.first_of(&["validate", "mutate"]);
        body.pattern_field_for(difference)
            .unwrap_or_else(|| body.first_of(&CHECK_FIELDS))
    }

    /// Searches the patterns of this rule body for the path of a difference. A field that has the
    /// expected value is preferred, and otherwise the first match wins.
    fn pattern_field_for(&self, difference: &Difference) -> Option<Self> {
        if matches!(difference.expected, Expected::Not(..)) {
            return None;
        }
        let patterns = self.patterns();
        let steps = difference.path.steps();
        let mut first_match = None;
        // Autogen rules and `foreach` apply a pattern to a part of the object, so every suffix of
        // the path is tried, longest first.
        for start in 0..steps.len() {
            let suffix = steps.get(start..)?;
            for field in patterns
                .iter()
                .flat_map(|pattern| pattern.fields_matching(suffix))
            {
                if matches!(&difference.expected, Expected::Value(value) if value == field.value) {
                    return Some(field);
                }
                first_match.get_or_insert(field);
            }
        }
        first_match
    }

    /// The patterns and patches of this rule body, including those inside `foreach`.
    fn patterns(&self) -> Vec<Self> {
        let mut patterns: Vec<_> = PATTERN_FIELDS
            .iter()
            .map(|key| self.key(key))
            .filter(|pattern| !pattern.value.is_null())
            .collect();
        patterns.extend(self.key("anyPattern").items());
        for foreach in self.key("foreach").items() {
            patterns.extend(foreach.patterns());
        }
        patterns
    }

    /// The fields of this pattern that apply to the object's field at `steps`. A pattern's keys may
    /// have anchors and wildcards.
    fn fields_matching(&self, steps: &[Step]) -> Vec<Self> {
        let Some((step, rest)) = steps.split_first() else {
            return vec![self.clone()];
        };
        let children: Vec<_> = match step {
            Step::Key(key) => self
                .value
                .entries(&[])
                .filter(|(pattern_key, _)| glob::matches(Anchor::split(pattern_key).1, key))
                .map(|(pattern_key, _)| self.key(pattern_key))
                .collect(),
            Step::Item { .. } => self.items().collect(),
        };
        children
            .iter()
            .flat_map(|child| child.fields_matching(rest))
            .collect()
    }
}
