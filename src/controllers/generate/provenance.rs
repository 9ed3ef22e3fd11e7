//! Loop detection: whether a trigger was itself generated, by which rule, and at what depth.
//!
//! A generated trigger is exempt from some rules, so its labels and annotations are not trusted.
//! An object counts as generated only if lintel remembers writing it, or if the rule that its
//! labels name generates it when it is evaluated again.

use std::collections::HashMap;
use std::time::Instant;

use lintel_engine::eval::{Mode, Request};
use lintel_engine::model::{Policy, PolicySet, Rule};
use lintel_object::{Fields, ObjectId, digest};
use serde_json::Value;

use super::adoption::{could_generate, stored_id};
use super::evaluate::LoadedPolicy;
use super::labels::Lineage;
use super::matching::{TriggerMatch, match_live_trigger};
use super::state::SharedState;
use crate::k8s::Locked;

/// No generate rule runs for a trigger at this depth.
const MAX_DEPTH: u64 = 10;
/// At least this many generated objects are remembered, and at most twice as many.
const MIN_REMEMBERED: usize = 25_000;

/// The rule that generated an object, and the object's place in a chain of generated triggers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Provenance {
    rule_digest: u64,
    /// The number of generated objects that lead up to this one.
    pub depth: u64,
}

/// The reason why a rule must not run for a trigger.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Loop {
    #[error("it made {0} itself, so it was stopped; exclude its own objects from `match`")]
    OwnDownstream(ObjectId),
    #[error(
        "{0} ends a chain of {MAX_DEPTH} generated triggers, so it was stopped; rules trigger each \
         other"
    )]
    ChainTooLong(ObjectId),
    /// A mutate-existing rule keeps changing its own trigger.
    #[error("its own change to {0} triggers it again and again, so it was stopped")]
    OwnMutation(ObjectId),
}

impl Provenance {
    pub fn new(policy: &Policy, rule: &Rule, depth: u64) -> Self {
        Self {
            rule_digest: digest((&policy.id, &rule.name)),
            depth,
        }
    }

    pub fn is_from(&self, policy: &Policy, rule: &Rule) -> bool {
        *self == Self::new(policy, rule, self.depth)
    }
}

/// Returns the depth of the objects that a rule generates for a trigger, unless running the rule
/// would continue a loop. `provenance` is the trigger's, if the trigger was generated.
pub fn downstream_depth(
    policy: &Policy,
    rule: &Rule,
    trigger: &Value,
    provenance: Option<Provenance>,
) -> Result<u64, Loop> {
    let Some(provenance) = provenance else {
        return Ok(0);
    };
    if provenance.is_from(policy, rule) {
        return Err(Loop::OwnDownstream(ObjectId::from_object(trigger)));
    }
    if provenance.depth >= MAX_DEPTH {
        return Err(Loop::ChainTooLong(ObjectId::from_object(trigger)));
    }
    Ok(provenance.depth + 1)
}

/// A walk from a generated object back through its triggers, which counts the object's depth.
struct Chain {
    provenance: Provenance,
    /// The UIDs of the object and of the generated triggers so far.
    visited: Vec<String>,
}

impl Chain {
    fn new(object: &Value, provenance: Provenance) -> Self {
        Self {
            provenance,
            visited: vec![object.uid().into()],
        }
    }

    /// The walk ends at the depth limit, and where labels form a cycle.
    fn should_visit(&self, trigger: &Value) -> bool {
        self.provenance.depth < MAX_DEPTH && !self.visited.iter().any(|uid| uid == trigger.uid())
    }

    /// Counts a trigger that was itself generated.
    fn visit(&mut self, trigger: &Value) {
        self.visited.push(trigger.uid().into());
        self.provenance.depth += 1;
    }

    /// Ends the walk at a generated trigger whose depth is known.
    fn end_at(mut self, trigger: Provenance) -> Provenance {
        self.provenance.depth += trigger.depth + 1;
        self.provenance
    }
}

/// The objects that this process generated most recently. It stores only hashes, to save memory.
#[derive(Default)]
pub struct RecentlyGenerated(Locked<Records>);

/// Two generations of records, by [`address_digest`]. When `newer` is full, it replaces `older`.
#[derive(Default)]
struct Records {
    newer: HashMap<u64, Record>,
    older: HashMap<u64, Record>,
}

struct Record {
    /// `None` while the create is in flight. Its admission review may reach a worker before the
    /// response with the UID arrives.
    uid_digest: Option<u64>,
    provenance: Provenance,
}

fn address_digest(id: &ObjectId) -> u64 {
    digest((&id.kind, &id.namespace, &id.name))
}

impl RecentlyGenerated {
    pub fn remember(&self, id: &ObjectId, uid: Option<&str>, provenance: Provenance) {
        let mut records = self.0.lock();
        if records.newer.len() >= MIN_REMEMBERED {
            records.older = std::mem::take(&mut records.newer);
        }
        let record = Record {
            uid_digest: uid.map(digest),
            provenance,
        };
        records.newer.insert(address_digest(id), record);
    }

    pub fn forget(&self, id: &ObjectId) {
        let address = address_digest(id);
        let mut records = self.0.lock();
        records.newer.remove(&address);
        records.older.remove(&address);
    }

    fn recall(&self, object: &Value) -> Option<Provenance> {
        let address = address_digest(&ObjectId::from_object(object));
        let records = self.0.lock();
        let record = records
            .newer
            .get(&address)
            .or(records.older.get(&address))?;
        let is_same_object = record
            .uid_digest
            .is_none_or(|uid| uid == digest(object.uid()));
        is_same_object.then_some(record.provenance)
    }
}

/// Returns how an object was generated, or `None` unless it is proven to be generated.
pub async fn find_provenance(
    state: &SharedState,
    set: &PolicySet,
    object: &Value,
) -> Option<Provenance> {
    if let Some(provenance) = state.generated.recall(object) {
        return Some(provenance);
    }
    let verified = verify_labels(state, set, object).await?;
    let mut chain = Chain::new(object, verified.provenance);
    let mut trigger = verified.trigger;
    while chain.should_visit(&trigger) {
        if let Some(provenance) = state.generated.recall(&trigger) {
            return Some(chain.end_at(provenance));
        }
        let Some(verified) = verify_labels(state, set, &trigger).await else {
            break;
        };
        chain.visit(&trigger);
        trigger = verified.trigger;
    }
    Some(chain.provenance)
}

/// The rule, at depth 0, and the live trigger that were shown to generate an object.
struct VerifiedLabels {
    provenance: Provenance,
    trigger: Value,
}

/// Checks that the rule in an object's labels generates the object for the trigger in its labels.
///
/// An error counts as "not generated". Otherwise, labels that always cause an error would exempt
/// the object from rules forever.
async fn verify_labels(
    state: &SharedState,
    set: &PolicySet,
    object: &Value,
) -> Option<VerifiedLabels> {
    let context = &state.context;
    let lineage = Lineage::from_labels(object)?;
    let policy = lineage.policy.find_in(set)?;
    let rule = policy.rule(&lineage.rule)?;
    let id = ObjectId::from_object(object);
    if !lineage.trigger.could_trigger(policy, rule)
        || !could_generate(&state.ledger, policy, rule, &id)
    {
        return None;
    }

    let Ok(Some(trigger)) = state.origins.find(&lineage.trigger, Instant::now()).await else {
        return None;
    };
    if trigger.uid() == object.uid() {
        return None;
    }
    let loaded = LoadedPolicy { set, policy };
    let Ok(TriggerMatch::Matches(raw_request)) =
        match_live_trigger(context, loaded, rule, &trigger).await
    else {
        return None;
    };

    let request = Request::new(&raw_request)?;
    let evaluated = loaded
        .evaluate(context, &[rule], &request, Mode::Plan)
        .await;
    let is_planned = evaluated
        .findings
        .iter()
        .flat_map(|finding| &finding.writes)
        .any(|write| stored_id(&context.cluster, &write.object) == id);
    is_planned.then(|| VerifiedLabels {
        provenance: Provenance::new(policy, rule, 0),
        trigger,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controllers::generate::testing::{NAMESPACE_RULE, policy_with_rule};

    fn object(uid: &str) -> Value {
        json!({"kind": "ConfigMap", "metadata": {"name": "a", "uid": uid}})
    }

    fn from_other_rule(depth: u64) -> Provenance {
        Provenance {
            rule_digest: 1,
            depth,
        }
    }

    #[test]
    fn a_rule_stops_at_its_own_downstream_and_at_the_depth_limit() {
        let policy = policy_with_rule(NAMESPACE_RULE);
        let rule = &policy.rules[0];
        let trigger = object("u");
        let id = ObjectId::from_object(&trigger);
        let from_this_rule = |depth| Some(Provenance::new(&policy, rule, depth));

        let cases = [
            (None, Ok(0)),
            (Some(from_other_rule(0)), Ok(1)),
            (Some(from_other_rule(9)), Ok(10)),
            (
                Some(from_other_rule(10)),
                Err(Loop::ChainTooLong(id.clone())),
            ),
            (from_this_rule(0), Err(Loop::OwnDownstream(id.clone()))),
            (from_this_rule(10), Err(Loop::OwnDownstream(id))),
        ];
        for (provenance, expected) in cases {
            assert_eq!(
                downstream_depth(&policy, rule, &trigger, provenance),
                expected
            );
        }
    }

    #[test]
    fn a_chain_ends_at_a_cycle_and_at_the_depth_limit() {
        let mut chain = Chain::new(&object("start"), from_other_rule(0));
        assert!(!chain.should_visit(&object("start")));
        for number in 0..MAX_DEPTH {
            let trigger = object(&number.to_string());
            assert!(chain.should_visit(&trigger));
            chain.visit(&trigger);
            assert!(!chain.should_visit(&trigger));
        }
        assert!(!chain.should_visit(&object("further")));
        assert_eq!(chain.provenance.depth, MAX_DEPTH);
    }

    #[test]
    fn a_chain_adds_the_depth_of_a_remembered_trigger() {
        let mut chain = Chain::new(&object("start"), from_other_rule(0));
        chain.visit(&object("trigger"));
        assert_eq!(chain.end_at(from_other_rule(3)).depth, 5);
    }

    #[test]
    fn an_object_that_takes_the_name_of_a_generated_one_is_not_generated() {
        let generated = RecentlyGenerated::default();
        let provenance = from_other_rule(2);
        let id = ObjectId::from_object(&object("ours"));
        generated.remember(&id, Some("ours"), provenance);
        assert_eq!(generated.recall(&object("ours")), Some(provenance));
        assert_eq!(generated.recall(&object("theirs")), None);
    }

    #[test]
    fn old_records_are_forgotten() {
        let generated = RecentlyGenerated::default();
        let provenance = from_other_rule(2);
        generated.remember(&ObjectId::from_object(&object("ours")), None, provenance);
        assert_eq!(generated.recall(&object("ours")), Some(provenance));

        for number in 0..MIN_REMEMBERED * 2 {
            let id = ObjectId::new("v1", "Secret", "", &number.to_string());
            generated.remember(&id, None, provenance);
        }
        assert_eq!(generated.recall(&object("ours")), None);
    }
}
