//! What a ConfigurationPolicy does at admission.

use std::sync::Arc;

use lintel_compare::compliance::Compliance;
use lintel_object::Fields;

use super::{ConfigurationPolicy, ObjectTemplate};

/// The body of an admission rule that was compiled from a ConfigurationPolicy.
#[derive(Debug)]
pub struct AdmissionRule {
    pub policy: Arc<ConfigurationPolicy>,
    /// The index of the rule's object template. It is `None` for `object-templates-raw`, where the
    /// rule covers every rendered template that has the rule's `action`.
    pub template_index: Option<usize>,
    pub action: DriftAction,
}

/// The response to a request that would make its object noncompliant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DriftAction {
    Warn,
    /// Patches the object into compliance.
    Repair,
    Deny,
}

impl AdmissionRule {
    pub fn repairs(&self) -> bool {
        self.action == DriftAction::Repair
    }

    pub fn denies(&self) -> bool {
        self.action == DriftAction::Deny
    }
}

impl ConfigurationPolicy {
    /// Decides how one of the policy's templates is enforced at admission.
    pub fn drift_action(&self, template: &ObjectTemplate) -> DriftAction {
        let source = &template.source;
        // A patch would show a Secret's values to the requester.
        if !self.enforces_at_admission || template.is_sensitive || source.definition.is_secret() {
            DriftAction::Warn
        } else if source.is_additive() {
            DriftAction::Repair
        } else if source.compliance == Compliance::MustNotHave {
            DriftAction::Deny
        } else {
            // Enforcing `mustonlyhave` would need the API server's defaults.
            DriftAction::Warn
        }
    }
}
