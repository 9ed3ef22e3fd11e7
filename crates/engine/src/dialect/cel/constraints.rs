//! Validates `matchConstraints` and `paramRef`.

use lintel_object::{FieldError, FieldPath, kinds};

use crate::dialect::{each, refuse_if};
use crate::model::cel::ParameterReference;
use crate::model::constraints::{Constraints, ResourceRule};

/// A rule names every combination of its groups, versions and resources.
const MAX_RESOURCES: usize = 10_000;

impl Constraints {
    /// Validates a policy's constraints, which unlike a binding's need a resource rule.
    pub(crate) fn require(&self, at: &FieldPath) -> Result<(), FieldError> {
        refuse_if(
            self.resource_rules.is_empty(),
            at,
            "Required value: a matchConstraints with at least one resource rule is required",
        )?;
        self.validate(at)
    }

    pub(crate) fn validate(&self, at: &FieldPath) -> Result<(), FieldError> {
        for (field, rules) in [
            ("resourceRules", &self.resource_rules),
            ("excludeResourceRules", &self.exclude_resource_rules),
        ] {
            each(rules, &at.key(field), ResourceRule::validate)?;
        }
        self.namespace_selector
            .validate(&at.key("namespaceSelector"))?;
        self.object_selector.validate(&at.key("objectSelector"))
    }
}

impl ResourceRule {
    pub(super) fn validate(&self, at: &FieldPath) -> Result<(), FieldError> {
        let combinations = self
            .api_groups
            .len()
            .saturating_mul(self.api_versions.len())
            .saturating_mul(self.resources.len());
        refuse_if(
            combinations > MAX_RESOURCES,
            at,
            &format!("a rule can name at most {MAX_RESOURCES} resources"),
        )?;

        for (index, resource) in self.resources.iter().enumerate() {
            if let Some(plural) = self.plural_if_kind(resource) {
                let at = at.key("resources").index(index);
                return Err(FieldError::unknown(&at, "resource", resource, &[&plural]));
            }
        }
        Ok(())
    }

    /// The right name for a resource that was written as its kind, such as `pods` for `Pod`. Such a
    /// rule would never match.
    fn plural_if_kind(&self, resource: &str) -> Option<String> {
        let known = kinds::built_in().find(|known| {
            self.api_groups == [known.group] && known.kind.eq_ignore_ascii_case(resource)
        })?;
        let plural = known.plural();
        (plural != resource).then_some(plural)
    }
}

impl ParameterReference {
    pub(crate) fn validate(&self, at: &FieldPath) -> Result<(), FieldError> {
        refuse_if(
            self.name.is_empty() == self.selector.is_none(),
            at,
            "set exactly one of `name` and `selector`",
        )?;
        match &self.selector {
            Some(selector) => selector.validate(&at.key("selector")),
            None => Ok(()),
        }
    }
}
