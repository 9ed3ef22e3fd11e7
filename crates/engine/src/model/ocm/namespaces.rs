//! The namespaces that a ConfigurationPolicy selects.

use lintel_object::Fields;
use lintel_object::selector::Selector;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

/// A compiled `namespaceSelector`.
#[derive(Debug)]
pub struct NamespaceFilter {
    pub(crate) include: Vec<Regex>,
    pub(crate) exclude: Vec<Regex>,
    /// `None` if neither `matchLabels` nor `matchExpressions` is set.
    pub labels: Option<Selector>,
    pub(crate) terminating: Terminating,
}

/// The `terminatingInclusion`: whether namespaces that are being deleted are selected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Terminating {
    /// lintel's own configuration decides.
    #[default]
    Default,
    IfMatch,
    Never,
}

impl NamespaceFilter {
    /// Whether it has neither `include` nor a label selector, and therefore selects nothing.
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.labels.is_none()
    }

    /// Whether a namespace of this name is selected, provided that its labels match too.
    pub fn matches_name(&self, name: &str) -> bool {
        let matches_any = |globs: &[Regex]| globs.iter().any(|glob| glob.is_match(name));
        !self.is_empty()
            && (self.include.is_empty() || matches_any(&self.include))
            && !matches_any(&self.exclude)
    }

    /// Whether a Namespace object is selected. `drops_terminating_by_default` applies if the policy
    /// does not choose a `terminatingInclusion`.
    pub fn selects(&self, namespace: &Value, drops_terminating_by_default: bool) -> bool {
        if !self.matches_name(namespace.name()) {
            return false;
        }
        if let Some(selector) = &self.labels
            && !selector.matches(namespace.labels())
        {
            return false;
        }

        let drops_terminating = match self.terminating {
            Terminating::Default => drops_terminating_by_default,
            Terminating::IfMatch => false,
            Terminating::Never => true,
        };
        !drops_terminating || namespace.at(&["metadata", "deletionTimestamp"]).is_null()
    }
}
