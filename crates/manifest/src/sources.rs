//! Policies as their authors wrote them, so that a finding can point to the line that asked for it.

use std::collections::HashMap;

use lintel_compare::{Difference, Expected};
use lintel_engine::dialect::classic::exception::ExceptionId;
use lintel_engine::model::{Exception, Policy, Rule};
use lintel_object::{Anchor, FieldPath, Fields, NULL, Step, glob};
use serde_json::Value;

use crate::{Location, Origin};

/// Documents by the key of their policy or exception. One from a cluster has no origin.
#[derive(Clone, Default)]
pub struct PolicySources {
    policies: HashMap<String, (Value, Option<Origin>)>,
    exceptions: HashMap<ExceptionId, (Value, Option<Origin>)>,
}

/// A part of a document.
#[derive(Clone)]
pub struct SourceNode<'a> {
    pub path: FieldPath,
    pub value: &'a Value,
    origin: Option<&'a Origin>,
}

impl PolicySources {
    pub fn keep_policy(&mut self, policy: &Policy, document: &Value, origin: Option<&Origin>) {
        self.policies
            .insert(policy.key.clone(), (document.clone(), origin.cloned()));
    }

    pub fn keep_exception(
        &mut self,
        exception: &Exception,
        document: &Value,
        origin: Option<&Origin>,
    ) {
        self.exceptions
            .insert(exception.id(), (document.clone(), origin.cloned()));
    }

    /// Adds those of `other` that this lacks.
    pub(super) fn fall_back_on(&mut self, other: &Self) {
        for (key, document) in &other.policies {
            self.policies
                .entry(key.clone())
                .or_insert_with(|| document.clone());
        }
        for (id, document) in &other.exceptions {
            self.exceptions
                .entry(id.clone())
                .or_insert_with(|| document.clone());
        }
    }

    pub fn policy(&self, policy: &Policy) -> SourceNode<'_> {
        SourceNode::whole(self.policies.get(&policy.key))
    }

    pub fn exception(&self, id: &ExceptionId) -> SourceNode<'_> {
        SourceNode::whole(self.exceptions.get(id))
    }

    /// The rule, or the one that it is a copy of, or a ConfigurationPolicy's template, or a whole
    /// `spec` in CEL.
    pub fn rule(&self, policy: &Policy, rule: &Rule) -> SourceNode<'_> {
        let spec = self.policy(policy).key("spec");
        if policy.dialect.is_cel() {
            return spec;
        }
        if let Some(index) = rule
            .name
            .strip_prefix("object-template-")
            .filter(|_| spec.value.get("rules").is_none())
        {
            let template = spec
                .key("object-templates")
                .items()
                .nth(index.parse().unwrap_or_default());
            return template.unwrap_or_else(|| spec.key("object-templates-raw"));
        }
        let rules = spec.key("rules");
        let named =
            |is_it: &dyn Fn(&str) -> bool| rules.items().find(|it| is_it(it.value.text(&["name"])));
        let mut names = ["", "autogen-cronjob-", "autogen-"]
            .into_iter()
            .filter_map(|it| rule.name.strip_prefix(it));
        // The name of a copy may have been cut short.
        let original = names.clone().find_map(|name| named(&|it| it == name));
        original
            .or_else(|| names.find_map(|name| named(&|it| it.starts_with(name))))
            .unwrap_or(rules)
    }
}

impl<'a> SourceNode<'a> {
    fn whole(document: Option<&'a (Value, Option<Origin>)>) -> Self {
        let (value, origin) =
            document.map_or((&NULL, None), |(value, origin)| (value, origin.as_ref()));
        Self {
            path: FieldPath::ROOT,
            value,
            origin,
        }
    }

    pub fn key(&self, key: &str) -> Self {
        Self {
            path: self.path.key(key),
            value: self.value.at(&[key]),
            ..*self
        }
    }

    pub fn at(&self, path: &FieldPath) -> Self {
        Self {
            path: self.path.join(path),
            value: path.get_in(self.value),
            ..*self
        }
    }

    pub fn items(&self) -> impl Iterator<Item = Self> + use<'a> {
        let list = self.clone();
        let items = self.value.list(&[]).iter().enumerate();
        items.map(move |(index, value)| Self {
            path: list.path.item(index, value),
            value,
            ..list
        })
    }

    /// The first of some fields that is set, or else this.
    pub fn first_of(&self, keys: &[&str]) -> Self {
        keys.iter()
            .map(|key| self.key(key))
            .find(|part| !part.value.is_null())
            .unwrap_or_else(|| self.clone())
    }

    pub fn place(&self) -> Option<Location> {
        self.origin.map(|origin| origin.locate(&self.path))
    }

    /// What in this rule asked for a difference: a field of a pattern, or else the check as a
    /// whole.
    pub fn cause_of(&self, difference: &Difference) -> Self {
        let body = self.first_of(&["validate", "mutate"]);
        let steps = difference.path.steps();
        let shapes = if matches!(difference.expected, Expected::Not(..)) {
            Vec::new()
        } else {
            body.shapes()
        };
        // A copy for controllers, or a loop, applies its pattern to a part of the object.
        let tails = (0..steps.len()).filter_map(|start| steps.get(start..));
        let mut fields = tails.flat_map(|tail| {
            shapes
                .iter()
                .flat_map(|shape| shape.follow(tail))
                .collect::<Vec<_>>()
        });
        let is_exact = |field: &Self| matches!(&difference.expected, Expected::Value(wanted) if wanted == field.value);
        let field = fields.clone().find(is_exact).or_else(|| fields.next());
        let checks = [
            "deny",
            "podSecurity",
            "foreach",
            "pattern",
            "anyPattern",
            "assert",
            "objectDefinition",
        ];
        field.unwrap_or_else(|| body.first_of(&checks))
    }

    /// Its patterns and patches, those of loops too.
    fn shapes(&self) -> Vec<Self> {
        let single =
            ["pattern", "patchStrategicMerge", "objectDefinition"].map(|key| self.key(key));
        let in_loops = self.key("foreach").items().flat_map(|each| each.shapes());
        single
            .into_iter()
            .filter(|it| !it.value.is_null())
            .chain(self.key("anyPattern").items())
            .chain(in_loops)
            .collect()
    }

    /// The fields of a pattern that speak of the object's field at `steps`.
    fn follow(&self, steps: &[Step]) -> Vec<Self> {
        let Some((step, rest)) = steps.split_first() else {
            return vec![self.clone()];
        };
        let below: Vec<_> = match step {
            Step::Key(key) => {
                let keys = self.value.entries(&[]).map(|(written, _)| written);
                keys.filter(|written| glob::matches(Anchor::split(written).1, key))
                    .map(|it| self.key(it))
                    .collect()
            }
            Step::Item { .. } => self.items().collect(),
        };
        below.iter().flat_map(|part| part.follow(rest)).collect()
    }
}
