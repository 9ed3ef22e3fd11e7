//! The ledger's section for generate rules.
//!
//! A rule's record is written before its first downstream resource of each kind. It lets lintel
//! find those resources after the rule has been deleted or changed, even if lintel was down then.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use lintel_engine::model::{Generation, OnRuleDelete, Policy, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, short_hash};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::error::Error;
use crate::k8s::{self, Cluster, Resource};
use crate::ledger::Ledger;
use crate::update_requests::PolicyRef;

const SECTION: &str = "generated.v1";
/// A record that would have more scopes lists only their kinds, and not their namespaces. That
/// keeps it well below the size limit of a ConfigMap.
const MAX_SCOPES: usize = 1_000;

/// The identity of a generate rule. The rule and its policy may have been deleted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId {
    /// The key of the rule's record. It is kept as it was read, even if it is malformed.
    storage_key: String,
    pub policy: PolicyRef,
    pub name: String,
}

impl RuleId {
    pub fn new(policy: &Policy, rule: &Rule) -> Self {
        Self::from_storage_key(&storage_key(policy, rule))
    }

    pub fn from_storage_key(key: &str) -> Self {
        let (policy, name) = key.split_once(' ').unwrap_or_default();
        Self {
            storage_key: key.into(),
            policy: PolicyRef::from_storage_key(policy),
            name: name.into(),
        }
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.storage_key)
    }
}

fn storage_key(policy: &Policy, rule: &Rule) -> String {
    format!("{} {}", policy.id.storage_key(), rule.name)
}

/// A generate rule's entry in the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleRecord {
    /// The kinds that the rule generates, each in one namespace or in all.
    pub scopes: BTreeSet<ObjectId>,
    /// A hash of the rule's target: where it writes, and what it clones.
    #[serde(rename = "target")]
    pub target_hash: String,
    /// Whether the resources that the rule generated from `data` are deleted with the rule.
    #[serde(rename = "deletes")]
    pub deletes_downstream: bool,
    /// Whether its clones are then deleted too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletes_clones: bool,
    #[serde(rename = "definition")]
    pub policy_crd: PolicyCrd,
    /// When the rule began to synchronize. Every newer trigger must have its downstream resources.
    pub synchronized_since: Option<Timestamp>,
}

impl RuleRecord {
    pub fn has_target_of(&self, generation: &Generation) -> bool {
        self.target_hash == short_hash(&generation.target)
    }
}

/// The CRD in which a policy is stored. It tells a deleted policy from one that disappeared because
/// its CRD was removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum PolicyCrd {
    /// The policy comes from a file, so it has no CRD.
    FromFile,
    /// The CRD is being deleted, or is gone.
    Gone,
    Uid(String),
}

const GONE_CRD: &str = "gone";

impl From<String> for PolicyCrd {
    fn from(text: String) -> Self {
        match text.as_str() {
            "" => Self::FromFile,
            GONE_CRD => Self::Gone,
            _ => Self::Uid(text),
        }
    }
}

impl From<PolicyCrd> for String {
    fn from(crd: PolicyCrd) -> Self {
        match crd {
            PolicyCrd::FromFile => String::new(),
            PolicyCrd::Gone => GONE_CRD.into(),
            PolicyCrd::Uid(uid) => uid,
        }
    }
}

impl PolicyCrd {
    /// Reads the current CRD of a stored policy's kind.
    pub async fn read(cluster: &Cluster, policy: &PolicyRef) -> Result<Self, k8s::Error> {
        let id = policy.object_id();
        let crd = cluster
            .definition(Gvk::new(&id.api_version, &id.kind))
            .await?;
        Ok(match crd {
            Some(crd) => Self::from(crd.uid().to_owned()),
            None => Self::Gone,
        })
    }
}

/// The kind and namespace of a downstream resource that is about to be written.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub resource: &'a Resource,
    pub namespace: &'a str,
}

impl Destination<'_> {
    fn is_in(self, scopes: &BTreeSet<ObjectId>) -> bool {
        scopes.contains(&self.resource.scope(""))
            || scopes.contains(&self.resource.scope(self.namespace))
    }
}

/// The records of all generate rules.
pub struct RuleLedger {
    cluster: Arc<Cluster>,
    records: Ledger<RuleRecord>,
}

impl RuleLedger {
    pub async fn open(cluster: Arc<Cluster>, config_map: ObjectId) -> Self {
        Self {
            records: Ledger::open(cluster.clone(), config_map, SECTION).await,
            cluster,
        }
    }

    pub fn get(&self, id: &RuleId) -> Option<RuleRecord> {
        self.records.get(&id.storage_key)
    }

    /// Returns the record of a loaded rule.
    pub fn find(&self, policy: &Policy, rule: &Rule) -> Option<RuleRecord> {
        self.records.get(&storage_key(policy, rule))
    }

    /// Returns the rules that have a record.
    pub fn rule_ids(&self) -> Vec<RuleId> {
        let records = self.records.entries();
        let records = records.borrow();
        records
            .keys()
            .map(|key| RuleId::from_storage_key(key))
            .collect()
    }

    /// Returns a receiver that is notified of each change to a record.
    pub fn subscribe(&self) -> watch::Receiver<BTreeMap<String, RuleRecord>> {
        self.records.entries()
    }

    pub async fn remove(&self, id: &RuleId) -> Result<(), k8s::Error> {
        self.records.update(&id.storage_key, |_| Ok(None)).await
    }

    /// Creates or updates a generate rule's record. With a `destination`, it only ensures that the
    /// record covers that destination, which usually needs no request.
    ///
    /// It fails if the rule has a record for another target, which must be released first.
    pub async fn record(
        &self,
        policy: &Policy,
        rule: &Rule,
        destination: Option<Destination<'_>>,
    ) -> Result<(), Error> {
        let Some(generation) = rule.generation() else {
            return Ok(());
        };
        let key = storage_key(policy, rule);
        if let Some(destination) = destination
            && let Some(stored) = self.records.get(&key)
            && stored.has_target_of(generation)
            && destination.is_in(&stored.scopes)
        {
            return Ok(());
        }

        let policy_namespace = policy.namespace.as_deref().unwrap_or_default();
        let mut scopes = self.declared_scopes(policy, generation);
        if let Some(destination) = destination
            && !destination.is_in(&scopes)
        {
            scopes.insert(destination.resource.scope(policy_namespace));
        }
        let policy_crd = if policy.uid.is_empty() {
            PolicyCrd::FromFile
        } else {
            PolicyCrd::read(&self.cluster, &PolicyRef::from(&policy.id)).await?
        };
        let current = RuleRecord {
            scopes,
            target_hash: short_hash(&generation.target),
            deletes_downstream: generation.synchronize
                && generation.on_rule_delete != OnRuleDelete::Orphan,
            deletes_clones: generation.on_rule_delete == OnRuleDelete::DeleteAll,
            policy_crd,
            synchronized_since: generation.synchronize.then(Timestamp::now),
        };

        // The target is checked inside the update, so that no other update can come in between.
        let update = self.records.update(&key, |stored| match stored {
            Some(stored) if stored.target_hash != current.target_hash => {
                Err(Error::OldTargetNotReleased)
            }
            stored => Ok(Some(merge(current.clone(), stored, policy_namespace))),
        });
        update.await
    }

    /// Returns the scopes of the served kinds that a rule names as its outputs.
    fn declared_scopes(&self, policy: &Policy, generation: &Generation) -> BTreeSet<ObjectId> {
        let discovery = self.cluster.discovery();
        let mut scopes = BTreeSet::new();
        for output in generation.static_outputs() {
            let namespace = policy.literal_namespace(&output.address.namespace);
            for (api_version, kind) in output.kinds() {
                if let Some(resource) = discovery.find(Gvk::new(&api_version, &kind)) {
                    scopes.insert(resource.scope(&namespace));
                }
            }
        }
        scopes
    }
}

/// Adds the history in the stored record to a record of the rule's current state.
/// `policy_namespace` is empty for a cluster-scoped policy.
fn merge(mut record: RuleRecord, stored: Option<RuleRecord>, policy_namespace: &str) -> RuleRecord {
    let stored_since = stored.as_ref().and_then(|stored| stored.synchronized_since);
    // A rule that starts to synchronize does so at the time of this write.
    if let Some(since) = &mut record.synchronized_since {
        *since = stored_since.unwrap_or_else(Timestamp::now);
    }
    if let Some(stored) = stored {
        record.scopes.extend(stored.scopes);
    }
    if record.scopes.len() > MAX_SCOPES {
        let widen = |scope| ObjectId {
            namespace: policy_namespace.into(),
            ..scope
        };
        record.scopes = record.scopes.into_iter().map(widen).collect();
    }
    record
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::controllers::generate::testing::{NAMESPACE_RULE, policy_with_rule};
    use crate::k8s::fake::FakeApiServer;

    fn config_maps_in(namespace: &str) -> ObjectId {
        ObjectId::collection("v1", "ConfigMap", namespace)
    }

    fn record_in(namespace: &str, synchronized_since: Option<Timestamp>) -> RuleRecord {
        RuleRecord {
            scopes: [config_maps_in(namespace)].into(),
            target_hash: "target".into(),
            deletes_downstream: true,
            deletes_clones: false,
            policy_crd: PolicyCrd::FromFile,
            synchronized_since,
        }
    }

    #[tokio::test]
    async fn a_ledger_from_version_0_1_0_is_read_completely() {
        let stored: Value =
            serde_json::from_str(include_str!("../../../tests/samples/ledger-0.1.0.json")).unwrap();
        let id = ObjectId::from_object(&stored);
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": [stored]});
        let cluster = Cluster::stub(move |_| (200, list.clone()));
        let ledger = RuleLedger::open(cluster.into(), id).await;

        let keys: Vec<_> = ledger.rule_ids().iter().map(RuleId::to_string).collect();
        assert_eq!(keys, ["default/own quota", "note-changes note"]);
        for (_, text) in stored.entries(&["data"]) {
            let mut entry: Value = serde_json::from_str(text.text(&[])).unwrap();
            let key = entry.remove_at(&[], "key").unwrap();
            let record = ledger.get(&RuleId::from_storage_key(key.text(&[])));
            assert_eq!(json!(record), entry);
        }
    }

    #[tokio::test]
    async fn a_new_target_is_recorded_only_after_the_old_record_is_removed() {
        let cluster = Arc::new(FakeApiServer::new().cluster());
        let id = ObjectId::new("v1", "ConfigMap", "lintel", "lintel-ledger");
        let ledger = RuleLedger::open(cluster, id).await;
        let old = policy_with_rule(NAMESPACE_RULE);
        let new = policy_with_rule(&NAMESPACE_RULE.replace("made", "renamed"));

        ledger.record(&old, &old.rules[0], None).await.unwrap();
        let old_record = ledger.find(&old, &old.rules[0]);
        let result = ledger.record(&new, &new.rules[0], None).await;
        assert!(matches!(result, Err(Error::OldTargetNotReleased)));
        assert_eq!(ledger.find(&new, &new.rules[0]), old_record);

        ledger
            .remove(&RuleId::new(&old, &old.rules[0]))
            .await
            .unwrap();
        ledger.record(&new, &new.rules[0], None).await.unwrap();
    }

    #[test]
    fn any_storage_key_is_kept_as_it_is() {
        for key in ["p r", "shop/p a rule", "FuturePolicy:p r", "no-space"] {
            assert_eq!(RuleId::from_storage_key(key).to_string(), key);
        }
    }

    #[test]
    fn the_policy_crd_is_stored_as_a_string() {
        let cases = [
            (PolicyCrd::FromFile, ""),
            (PolicyCrd::Gone, "gone"),
            (PolicyCrd::Uid("u".into()), "u"),
        ];
        for (crd, text) in cases {
            assert_eq!(json!(crd), text);
            assert_eq!(PolicyCrd::deserialize(json!(text)).unwrap(), crd);
        }
    }

    #[test]
    fn merging_keeps_old_scopes_and_the_start_of_synchronization() {
        let stored = record_in("a", Some(Timestamp::UNIX_EPOCH));
        let merged = merge(
            record_in("b", Some(Timestamp::now())),
            Some(stored.clone()),
            "",
        );
        assert_eq!(
            merged.scopes,
            [config_maps_in("a"), config_maps_in("b")].into()
        );
        assert_eq!(merged.synchronized_since, Some(Timestamp::UNIX_EPOCH));

        let unsynchronized = merge(record_in("a", None), Some(stored), "");
        assert_eq!(unsynchronized.synchronized_since, None);
    }

    #[test]
    fn too_many_scopes_are_widened_to_all_namespaces() {
        let mut stored = record_in("a", None);
        stored.scopes = (0..MAX_SCOPES)
            .map(|number| config_maps_in(&number.to_string()))
            .collect();
        let merged = merge(record_in("a", None), Some(stored), "");
        assert_eq!(merged.scopes, [config_maps_in("")].into());
    }
}
