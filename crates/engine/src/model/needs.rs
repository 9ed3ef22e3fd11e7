//! Decides how much of a request's objects must be parsed for some rules.

use std::sync::Arc;

use lintel_object::partial::{Detail, Selection};

use super::{Check, Exception, Rule, RuleBody};

/// What some rules and exceptions together read of an object.
#[derive(Clone, Debug)]
pub struct Needs {
    selection: Selection,
    managed_fields: bool,
}

impl Default for Needs {
    fn default() -> Self {
        Self {
            selection: Selection::PRESENCE,
            managed_fields: false,
        }
    }
}

impl Needs {
    /// An exception in CEL adds no fields, because the rules that it can name read all of them.
    pub fn of_exceptions(exceptions: &[Arc<Exception>]) -> Self {
        let mut needs = Self::default();
        for exception in exceptions {
            needs.managed_fields |= exception.reads_managed_fields;
            if exception.allowance.is_none() {
                needs.selection.merge(&exception.selection);
            }
        }
        needs
    }

    pub fn add_rule(&mut self, rule: &Rule) {
        self.selection.merge(&rule.selection);
        self.managed_fields |= rule.reads.managed_fields_content || !are_all_reads_known(rule);
    }

    pub fn detail(&self) -> Detail<'_> {
        match &self.selection {
            _ if self.managed_fields => Detail::Whole,
            Selection::Whole => Detail::WithoutManagedFields,
            parts => Detail::Selected(parts),
        }
    }
}

/// Whether `reads.rs` finds every way in which the rule could depend on the managed fields.
fn are_all_reads_known(rule: &Rule) -> bool {
    let extracts_from_metadata = rule.image_extractors.iter().any(|(_, extractor)| {
        let first = extractor.path.first();
        first.is_some_and(|key| key == "*" || key == "metadata")
    });
    let is_analyzed = match &rule.body {
        RuleBody::Validate(validation) => {
            !matches!(validation.check, Check::Assert(_) | Check::Manifests(_))
        }
        RuleBody::Mutate(_) | RuleBody::Broken(_) => true,
        // An UpdateRequest takes the time of its trigger's last change from the managed fields.
        RuleBody::Generate(_) | RuleBody::MutateExisting(_) => false,
        RuleBody::Configure(_) | RuleBody::Delete(_) | RuleBody::Cleanup => false,
    };
    is_analyzed && !extracts_from_metadata
}
