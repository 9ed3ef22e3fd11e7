//! Kyverno's labels on a downstream resource, which name its policy, rule, trigger and source.
//!
//! Anyone who can write an object can put these labels on it, so they are a claim and not a proof.

use lintel_engine::model::{Policy, PolicyKind, Rule, Scope};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, glob};
use serde_json::Value;

use crate::update_requests::{PolicyRef, TriggerKey, non_empty};

pub const PREFIX: &str = "generate.kyverno.io/";
/// The name that lintel gives to the one rule of a GeneratingPolicy.
const GENERATING_POLICY_RULE: &str = "generate";

/// A trigger or a source.
///
/// Labels give only its UID, and then `id` has an empty name. The labels of old Kyverno versions
/// give only its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub id: ObjectId,
    pub uid: Option<String>,
}

/// The reason for treating an object as a downstream resource of a trigger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// The rule generated the object when it ran for an UpdateRequest or a sweep.
    Trigger,
    /// Only the object's labels say so.
    Labels,
}

/// The policy, rule, trigger and source that an object's labels name.
#[derive(Debug, PartialEq)]
pub struct Lineage {
    pub policy: PolicyRef,
    pub rule: String,
    pub trigger: Origin,
    pub source: Option<Origin>,
}

/// Returns the value of one of Kyverno's labels, or an empty string.
pub fn label<'a>(object: &'a Value, name: &str) -> &'a str {
    object.labels().text(&[&format!("{PREFIX}{name}")])
}

impl Lineage {
    /// Returns `None` if the labels name no policy and rule, or a policy in another namespace.
    pub fn from_labels(object: &Value) -> Option<Self> {
        let name = label(object, "policy-name");
        if name.is_empty() {
            return None;
        }
        let namespace = label(object, "policy-namespace");
        let qualified_name = match namespace {
            "" => name.to_owned(),
            _ if namespace == object.namespace() => format!("{namespace}/{name}"),
            _ => return None,
        };

        let trigger = Origin::from_labels(object, "trigger");
        let (policy, rule) = match (label(object, "policy-kind"), label(object, "rule-name")) {
            // Kyverno puts no rule name on the downstream resources of a GeneratingPolicy.
            ("", "") if trigger.uid.is_some() => {
                let kind = PolicyKind::Generating(Scope::Cluster).name();
                let policy = PolicyRef::from_cel_kind(kind, "", &qualified_name);
                (policy, GENERATING_POLICY_RULE)
            }
            (_, "") => return None,
            ("", rule) => (PolicyRef::from_storage_key(&qualified_name), rule),
            (kind, rule) => (PolicyRef::from_cel_kind(kind, namespace, name), rule),
        };

        let source = Origin::from_labels(object, "source");
        let is_clone = !source.id.kind.is_empty();
        Some(Self {
            policy,
            rule: rule.into(),
            trigger,
            source: is_clone.then_some(source),
        })
    }

    /// Returns the key of the policy and trigger.
    ///
    /// Objects that are known only by their labels share a key only if their trigger labels are
    /// identical. False labels on one object therefore cannot get another object deleted.
    pub fn key(&self, evidence: Evidence) -> TriggerKey {
        let id = &self.trigger.id;
        match (evidence, &self.trigger.uid) {
            (Evidence::Labels, _) => {
                let uid = self.trigger.uid_or_empty();
                let claim = format!("labelled {} {id} {uid}", id.api_version);
                TriggerKey::new(&self.policy, &claim)
            }
            (Evidence::Trigger, Some(uid)) => TriggerKey::new(&self.policy, uid),
            (Evidence::Trigger, None) => TriggerKey::new(&self.policy, &id.to_string()),
        }
    }
}

impl Origin {
    pub fn from_object(object: &Value) -> Self {
        Self {
            id: ObjectId::from_object(object),
            uid: non_empty(object.uid()),
        }
    }

    /// `role` is `trigger` or `source`.
    fn from_labels(object: &Value, role: &str) -> Self {
        let part = |name: &str| label(object, &format!("{role}-{name}"));
        let gvk = Gvk {
            group: part("group"),
            version: part("version"),
            kind: part("kind"),
        };
        let uid = non_empty(part("uid"));
        // A name next to a UID is ignored, because it may have been copied from another object.
        let name = if uid.is_some() { "" } else { part("name") };
        Self {
            id: ObjectId::new(&gvk.api_version(), gvk.kind, part("namespace"), name),
            uid,
        }
    }

    /// Returns the UID in the form that `Fields::uid` and the watches use.
    pub fn uid_or_empty(&self) -> &str {
        self.uid.as_deref().unwrap_or_default()
    }

    /// Whether this can be read from the cluster. The trigger of an `exec`, for example, cannot.
    pub fn is_stored(&self) -> bool {
        self.uid.is_some() || !self.id.name.is_empty()
    }

    /// Whether this is a stored object of a kind that the rule matches, and for a namespaced
    /// policy, in the policy's namespace.
    pub fn could_trigger(&self, policy: &Policy, rule: &Rule) -> bool {
        let confined_to = policy.namespace.as_ref();
        let mut kinds = rule.matches.kinds();
        self.is_stored()
            && confined_to.is_none_or(|namespace| *namespace == self.id.namespace)
            && kinds.any(|selector| glob::matches(&selector.kind, &self.id.kind))
    }
}

/// Returns a label selector for a rule's downstream resources. It may select other objects too.
pub fn selector(policy: &PolicyRef, rule: &str) -> String {
    let ObjectId {
        namespace, name, ..
    } = policy.object_id();
    let by_name = format!("{PREFIX}policy-name={name}");
    if policy.is_generating_policy() {
        return by_name;
    }
    format!("{by_name},{PREFIX}policy-namespace={namespace},{PREFIX}rule-name={rule}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::generate::testing::{downstream, downstream_with_label, labelled};

    #[test]
    fn a_policy_owns_nothing_outside_its_namespace() {
        let own = Lineage::from_labels(&downstream_with_label("policy-namespace", "a"));
        assert_eq!(own.unwrap().policy.storage_key(), "a/p");
        let foreign = Lineage::from_labels(&downstream_with_label("policy-namespace", "b"));
        assert_eq!(foreign, None);
    }

    #[test]
    fn the_kind_and_rule_labels_choose_the_policy() {
        let cases = [
            ("rule-name", "r", "p", "r"),
            ("rule-name", "", "GeneratingPolicy:p", "generate"),
            ("policy-kind", "GeneratingPolicy", "GeneratingPolicy:p", "r"),
            ("policy-kind", "FuturePolicy", "FuturePolicy:p", "r"),
        ];
        for (label, value, policy, rule) in cases {
            let lineage = Lineage::from_labels(&downstream_with_label(label, value)).unwrap();
            assert_eq!(lineage.policy.storage_key(), policy);
            assert_eq!(lineage.rule, rule);
        }
        assert_eq!(
            Lineage::from_labels(&labelled(&[("policy-name", "p")])),
            None
        );
    }

    #[test]
    fn labels_that_differ_about_a_trigger_share_no_key() {
        let genuine = Lineage::from_labels(&downstream()).unwrap();
        let forged = downstream_with_label("trigger-kind", "ConfigMap");
        let forged_key = Lineage::from_labels(&forged).unwrap().key(Evidence::Labels);
        assert_ne!(forged_key, genuine.key(Evidence::Labels));
        assert_ne!(forged_key, genuine.key(Evidence::Trigger));
    }

    #[test]
    fn labels_from_old_kyverno_versions_give_the_name_of_the_trigger() {
        let object = labelled(&[
            ("policy-name", "p"),
            ("rule-name", "r"),
            ("trigger-version", "v1"),
            ("trigger-kind", "Namespace"),
            ("trigger-name", "a"),
        ]);
        let lineage = Lineage::from_labels(&object).unwrap();
        assert_eq!(
            lineage.trigger.id,
            ObjectId::new("v1", "Namespace", "", "a")
        );
        assert_eq!(lineage.source, None);
    }
}
