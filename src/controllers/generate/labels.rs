//! What Kyverno's labels say of a generated object. Anyone who can write an object can put them on
//! it.

use lintel_engine::dialect::cel;
use lintel_engine::model;
use lintel_engine::model::{Policy, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, glob};
use serde_json::Value;

use crate::update_requests::name_for;

pub const PREFIX: &str = "generate.kyverno.io/";
/// The one rule of a GeneratingPolicy.
const CEL_RULE: &str = "generate";

/// A trigger or a source. Labels give its UID, or if an old Kyverno wrote them, its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub id: ObjectId,
    pub uid: String,
}

/// Why lintel takes an object to be downstream of a trigger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    /// The rule was run for a request or a sweep, and gave it.
    Trigger,
    /// The object says so.
    Labels,
}

#[derive(Debug, PartialEq)]
pub struct Lineage {
    /// Its key.
    pub policy: String,
    pub rule: String,
    pub trigger: Origin,
    pub source: Option<Origin>,
}

impl Lineage {
    /// `None` for an object that names no policy and rule, or a Policy of another namespace.
    pub fn of(object: &Value) -> Option<Self> {
        let label = |name: &str| object.labels().text(&[&format!("{PREFIX}{name}")]);
        let origin = |role: &str| {
            let [group, version, kind, namespace, name, uid] =
                ["group", "version", "kind", "namespace", "name", "uid"]
                    .map(|part| label(&format!("{role}-{part}")));
            // A name beside a UID may have been copied from another object's labels.
            let name = if uid.is_empty() { name } else { "" };
            Origin {
                id: ObjectId::new(
                    &Gvk {
                        group,
                        version,
                        kind,
                    }
                    .api_version(),
                    kind,
                    namespace,
                    name,
                ),
                uid: uid.into(),
            }
        };
        let policy = Some(label("policy-name")).filter(|it| !it.is_empty())?;
        let rule = label("rule-name");
        let trigger = origin("trigger");
        let source = Some(origin("source")).filter(|it| !it.id.kind.is_empty());
        let policy: String = match label("policy-namespace") {
            "" => policy.into(),
            own if own == object.namespace() => format!("{own}/{policy}"),
            _ => return None,
        };
        let (policy, rule) = match (label("policy-kind"), rule) {
            // Kyverno gives what a GeneratingPolicy makes no rule.
            ("", "") if !trigger.uid.is_empty() => {
                (cel::key("GeneratingPolicy", "", &policy), CEL_RULE)
            }
            ("", _) => (policy, rule),
            (kind, _) => (
                cel::key(kind, label("policy-namespace"), label("policy-name")),
                rule,
            ),
        };
        (!rule.is_empty()).then(|| Self {
            policy,
            rule: rule.into(),
            trigger,
            source,
        })
    }

    /// The key of its policy and trigger. Objects that are known by their labels share one only if
    /// they say the very same of the trigger, so that what one of them says cannot harm another.
    pub fn key(&self, evidence: Evidence) -> String {
        let Origin { id, uid } = &self.trigger;
        match evidence {
            Evidence::Labels => name_for(
                &self.policy,
                &format!("labelled {} {id} {uid}", id.api_version),
            ),
            Evidence::Trigger if uid.is_empty() => name_for(&self.policy, &id.to_string()),
            Evidence::Trigger => name_for(&self.policy, uid),
        }
    }

    pub fn is_of(&self, policy: &str, rule: &str) -> bool {
        self.policy == policy && self.rule == rule
    }
}

impl Origin {
    pub fn of(object: &Value) -> Self {
        Self {
            id: ObjectId::from_object(object),
            uid: object.uid().into(),
        }
    }

    /// An `exec` and the like leave nothing that could be read again.
    pub fn is_stored(&self) -> bool {
        !(self.uid.is_empty() && self.id.name.is_empty())
    }

    /// Whether it is a stored object of a kind that a rule matches, and within its policy's reach.
    pub fn could_trigger(&self, policy: &Policy, rule: &Rule) -> bool {
        self.is_stored()
            && policy
                .namespace
                .as_ref()
                .is_none_or(|own| *own == self.id.namespace)
            && rule
                .matches
                .kinds()
                .any(|selector| glob::matches(&selector.kind, &self.id.kind))
    }
}

/// Selects at least what a rule made.
pub fn selector(policy: &str, rule: &str) -> String {
    let ObjectId {
        kind,
        namespace,
        name,
        ..
    } = model::id_of(policy);
    if kind.ends_with("GeneratingPolicy") {
        format!("{PREFIX}policy-name={name}")
    } else {
        format!(
            "{PREFIX}policy-name={name},{PREFIX}policy-namespace={namespace},{PREFIX}rule-name={rule}"
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lineage(namespace: &str, labels: &[(&str, &str)]) -> Option<Lineage> {
        let labels: Value = labels
            .iter()
            .map(|(name, value)| (format!("{PREFIX}{name}"), *value))
            .collect();
        Lineage::of(&json!({"metadata": {"namespace": namespace, "labels": labels}}))
    }

    #[test]
    fn a_policy_owns_nothing_outside_its_namespace() {
        let labels = [
            ("policy-name", "p"),
            ("policy-namespace", "a"),
            ("rule-name", "r"),
        ];
        assert_eq!(lineage("a", &labels).unwrap().policy, "a/p");
        assert_eq!(lineage("b", &labels), None);
    }

    #[test]
    fn labels_that_differ_about_a_trigger_share_no_key() {
        let [true_one, false_one] = ["Namespace", "ConfigMap"].map(|kind| {
            let labels = [
                ("policy-name", "p"),
                ("rule-name", "r"),
                ("trigger-kind", kind),
                ("trigger-uid", "u"),
            ];
            lineage("a", &labels).unwrap()
        });
        assert_ne!(
            false_one.key(Evidence::Labels),
            true_one.key(Evidence::Labels)
        );
        assert_ne!(
            false_one.key(Evidence::Labels),
            true_one.key(Evidence::Trigger)
        );
    }

    #[test]
    fn old_labels_name_their_trigger() {
        let labels = [
            ("policy-name", "p"),
            ("rule-name", "r"),
            ("trigger-version", "v1"),
            ("trigger-kind", "Namespace"),
            ("trigger-name", "a"),
        ];
        let Lineage {
            trigger, source, ..
        } = lineage("a", &labels).unwrap();
        assert_eq!(
            (trigger.id, source),
            (ObjectId::new("v1", "Namespace", "", "a"), None)
        );
    }
}
