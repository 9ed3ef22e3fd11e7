//! Selects objects by type, name, namespace, labels and annotations, for the `target` of a patch
//! and for the `select` and `reject` of a replacement.

use lintel_object::go::regexp;
use lintel_object::go::regexp::Regexp;
use lintel_object::kinds::Gvk;
use lintel_object::selector::Selector;
use lintel_object::{Fields, json};
use serde_json::Value;

use super::resource_set::{Resource, ResourceSet};
use super::setting::Setting;
use super::spec::Target;
use crate::Error;

/// A compiled [`Target`].
pub struct Selection<'a> {
    group: TextMatcher<'a>,
    version: TextMatcher<'a>,
    kind: TextMatcher<'a>,
    name: TextMatcher<'a>,
    namespace: TextMatcher<'a>,
    labels: Selector,
    annotations: Selector,
}

impl<'a> Selection<'a> {
    pub fn compile(target: &'a Target, at: &Setting) -> Result<Self, Error> {
        let compile = |pattern, field| {
            TextMatcher::compile(pattern).map_err(|error| at.key(field).error(error))
        };
        let parse = |text, field| Selector::parse(text).map_err(|error| at.key(field).error(error));
        Ok(Self {
            group: compile(&target.group, "group")?,
            version: compile(&target.version, "version")?,
            kind: compile(&target.kind, "kind")?,
            name: compile(&target.name, "name")?,
            namespace: compile(&target.namespace, "namespace")?,
            labels: parse(&target.label_selector, "labelSelector")?,
            annotations: parse(&target.annotation_selector, "annotationSelector")?,
        })
    }

    /// Returns the indexes of the objects that a patch applies to. The name and the namespace may
    /// each match either the object's original ID or its current one.
    pub fn patch_targets(&self, set: &ResourceSet) -> Vec<usize> {
        self.indexes_where(set, |resource| {
            let ids = [resource.original_id(), resource.id()];
            self.matches_type(resource.id().gvk())
                && ids.iter().any(|id| self.name.matches(&id.name))
                && ids.iter().any(|id| self.namespace.matches(&id.namespace))
                && self.matches_metadata(resource)
        })
    }

    /// Returns the indexes of the objects that a replacement writes to. One of an object's IDs, of
    /// any age, must match as a whole.
    pub fn replacement_targets(&self, rejections: &[Self], set: &ResourceSet) -> Vec<usize> {
        self.indexes_where(set, |resource| {
            self.matches_any_id(resource)
                && self.matches_metadata(resource)
                && !rejections.iter().any(|other| other.rejects(resource))
        })
    }

    fn indexes_where(
        &self,
        set: &ResourceSet,
        predicate: impl Fn(&Resource) -> bool,
    ) -> Vec<usize> {
        let name = match self.name {
            TextMatcher::Literal(name) => Some(name),
            _ => None,
        };
        set.candidates(name)
            .into_iter()
            .filter(|(_, resource)| predicate(resource))
            .map(|(index, _)| index)
            .collect()
    }

    /// In an entry of `reject`, the ID and the selectors each reject on their own.
    fn rejects(&self, resource: &Resource) -> bool {
        let has_id = [
            &self.group,
            &self.version,
            &self.kind,
            &self.name,
            &self.namespace,
        ]
        .iter()
        .any(|matcher| !matches!(matcher, TextMatcher::Any));
        let has_selector = !self.labels.is_empty() || !self.annotations.is_empty();
        has_id && self.matches_any_id(resource) || has_selector && self.matches_metadata(resource)
    }

    fn matches_any_id(&self, resource: &Resource) -> bool {
        let former = resource
            .former_ids
            .iter()
            .map(|id| (id, id.namespace.as_str()));
        // Here a missing namespace does not count as `default`.
        let current = (resource.id(), resource.value.namespace());
        former.chain([current]).any(|(id, namespace)| {
            self.matches_type(id.gvk())
                && self.name.matches(&id.name)
                && self.namespace.matches(namespace)
        })
    }

    fn matches_type(&self, gvk: Gvk) -> bool {
        self.kind.matches(gvk.kind)
            && self.group.matches(gvk.group)
            && self.version.matches(gvk.version)
    }

    fn matches_metadata(&self, resource: &Resource) -> bool {
        selector_matches(&self.labels, &resource.value, "labels")
            && selector_matches(&self.annotations, &resource.value, "annotations")
    }
}

/// A compiled field of a `target`, such as its `name`.
enum TextMatcher<'a> {
    Any,
    /// Text without metacharacters. It needs no regular expression, and a name can be looked up in
    /// the set's index.
    Literal(&'a str),
    Regexp(Box<Regexp>),
}

impl<'a> TextMatcher<'a> {
    fn compile(pattern: &'a str) -> Result<Self, String> {
        if pattern.is_empty() {
            return Ok(Self::Any);
        }
        if pattern
            .chars()
            .all(|c| c.is_alphanumeric() || "-_:".contains(c))
        {
            return Ok(Self::Literal(pattern));
        }
        let regexp = regexp::compile(&format!("^(?:{pattern})$"))?;
        Ok(Self::Regexp(regexp.into()))
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Literal(literal) => *literal == text,
            Self::Regexp(regexp) => regexp.is_match(text),
        }
    }
}

/// Matches a selector against `metadata.<field>`, with every value converted to a string.
fn selector_matches(selector: &Selector, object: &Value, field: &str) -> bool {
    if selector.is_empty() {
        return true;
    }
    let strings: Value = object
        .entries(&["metadata", field])
        .map(|(key, value)| (key, json::text(value)))
        .collect();
    selector.matches(&strings)
}
