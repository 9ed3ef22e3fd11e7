//! Whether a trigger was itself generated, which is how loops of rules are ended.
//!
//! Such a trigger is exempt from some rules, so its labels and annotations are not proof. Either
//! lintel remembers writing it, or the rule that its labels name gives it when evaluated again.

use std::collections::HashMap;
use std::time::Instant;

use lintel_engine::eval::{Mode, Request};
use lintel_engine::model::{Policy, PolicySet, Rule};
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;

use super::Triggers;
use super::labels::Lineage;
use super::synchronize::Standing;
use crate::k8s::Locked;

pub const MAX_DEPTH: u64 = 10;
/// At least this many objects are remembered, and at most twice as many.
const REMEMBERED: usize = 25_000;

/// How an object was generated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Provenance {
    rule: u64,
    /// How many generated objects lead up to it.
    pub depth: u64,
}

impl Provenance {
    pub fn new(policy: &Policy, rule: &Rule, depth: u64) -> Self {
        Self {
            rule: digest((&policy.key, &rule.name)),
            depth,
        }
    }

    pub fn is_from(&self, policy: &Policy, rule: &Rule) -> bool {
        *self == Self::new(policy, rule, self.depth)
    }
}

/// The objects that this process generated last.
#[derive(Default)]
pub struct Generated(Locked<Records>);

#[derive(Default)]
struct Records {
    /// By a hash of the kind, namespace and name.
    newer: HashMap<u64, Record>,
    older: HashMap<u64, Record>,
}

struct Record {
    /// A hash. `None` while the write is under way, as its review may reach a worker before its
    /// reply does.
    uid: Option<u64>,
    provenance: Provenance,
}

fn address(id: &ObjectId) -> u64 {
    digest((&id.kind, &id.namespace, &id.name))
}

impl Generated {
    pub fn remember(&self, id: &ObjectId, uid: Option<&str>, provenance: Provenance) {
        let mut records = self.0.lock();
        if records.newer.len() >= REMEMBERED {
            records.older = std::mem::take(&mut records.newer);
        }
        records.newer.insert(
            address(id),
            Record {
                uid: uid.map(digest),
                provenance,
            },
        );
    }

    pub fn forget(&self, id: &ObjectId) {
        let mut records = self.0.lock();
        records.newer.remove(&address(id));
        records.older.remove(&address(id));
    }

    fn recall(&self, object: &Value) -> Option<Provenance> {
        let records = self.0.lock();
        let address = address(&ObjectId::from_object(object));
        let record = records
            .newer
            .get(&address)
            .or(records.older.get(&address))?;
        record
            .uid
            .is_none_or(|uid| uid == digest(object.uid()))
            .then_some(record.provenance)
    }
}

impl Triggers {
    /// `None` unless the object is proven to be generated.
    pub(super) async fn provenance(&self, set: &PolicySet, object: &Value) -> Option<Provenance> {
        if let Some(known) = self.generated.recall(object) {
            return Some(known);
        }
        let (mut provenance, mut trigger) = self.trace_to_trigger(set, object).await?;
        let mut chain = vec![object.uid().to_owned()];
        while provenance.depth < MAX_DEPTH && !chain.iter().any(|uid| uid == trigger.uid()) {
            if let Some(known) = self.generated.recall(&trigger) {
                provenance.depth += known.depth + 1;
                break;
            }
            let Some((_, earlier)) = self.trace_to_trigger(set, &trigger).await else {
                break;
            };
            chain.push(trigger.uid().into());
            provenance.depth += 1;
            trigger = earlier;
        }
        Some(provenance)
    }

    /// The rule and the live trigger that an object's labels name, if these do call for it. A
    /// failure proves nothing: labels that always cause one would otherwise keep rules away for
    /// good.
    async fn trace_to_trigger(
        &self,
        set: &PolicySet,
        object: &Value,
    ) -> Option<(Provenance, Value)> {
        let lineage = Lineage::of(object)?;
        let policy = set.find(&lineage.policy)?;
        let rule = policy.rule(&lineage.rule)?;
        let id = ObjectId::from_object(object);
        let is_plausible =
            lineage.trigger.could_trigger(policy, rule) && self.could_generate(policy, rule, &id);
        if !is_plausible {
            return None;
        }
        let trigger = self
            .find(&lineage.trigger, Instant::now())
            .await
            .ok()?
            .filter(|it| it.uid() != object.uid())?;
        let Ok(Standing::Matches(written)) = self.standing(set, policy, rule, &trigger).await
        else {
            return None;
        };
        let findings = self
            .evaluate(set, policy, &[rule], &Request::new(&written)?, Mode::Plan)
            .await
            .findings;
        let is_planned = findings
            .iter()
            .flat_map(|it| &it.writes)
            .any(|write| self.stored_id(&write.object) == id);
        is_planned.then(|| (Provenance::new(policy, rule, 0), trigger))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_that_takes_the_name_of_a_generated_one_is_not_generated() {
        let generated = Generated::default();
        let object =
            |uid: &str| json!({"kind": "ConfigMap", "metadata": {"name": "a", "uid": uid}});
        let provenance = Provenance { rule: 1, depth: 2 };
        generated.remember(
            &ObjectId::from_object(&object("")),
            Some("ours"),
            provenance,
        );
        assert_eq!(
            ["ours", "theirs"].map(|uid| generated.recall(&object(uid))),
            [Some(provenance), None]
        );

        for number in 0..REMEMBERED * 2 {
            generated.remember(
                &ObjectId::new("v1", "Secret", "", &number.to_string()),
                None,
                provenance,
            );
        }
        assert_eq!(generated.recall(&object("ours")), None);
    }
}
