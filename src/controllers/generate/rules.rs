//! Keeps the ledger of generate rules, and sees to what a rule made when the rule goes or its
//! target changes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lintel_engine::model;
use lintel_engine::model::{Generation, Policy, PolicySet, Rule};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, short_hash};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Triggers;
use super::release::{Fate, Pass};
use crate::controllers::runtime::controller::Controller;
use crate::controllers::runtime::queue::{Action, Priority, QueueHandle};
use crate::k8s::{Error, Locked, Resource};

/// An entry with more names no namespaces, which keeps it well within the size of a ConfigMap.
const MAX_SCOPES: usize = 1_000;

/// A rule's entry in the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GeneratedKinds {
    /// The kinds that it has made, each in one namespace or in all.
    pub scopes: BTreeSet<ObjectId>,
    /// A hash of where it writes and what it clones.
    target: String,
    /// Whether what it made from `data` goes when it does.
    deletes: bool,
    /// The UID of the CRD that held its policy. Empty for a policy from a file.
    definition: String,
    /// Since when it has synchronized. Every trigger that is newer must have its objects.
    pub synchronized_since: Option<Timestamp>,
}

impl GeneratedKinds {
    pub fn is_for(&self, generation: &Generation) -> bool {
        self.target == short_hash(&generation.target)
    }
}

pub struct Rules {
    triggers: Arc<Triggers>,
    inbox: QueueHandle,
    /// By key: the passes that are under way.
    passes: Locked<HashMap<String, Pass>>,
}

pub fn key(policy: &str, rule: &str) -> String {
    format!("{policy} {rule}")
}

/// A tenant can apply any number of rules, and those must not hold up the requests of others.
fn lane(key: &str) -> Priority {
    let (policy, _) = key.split_once(' ').unwrap_or_default();
    if model::id_of(policy).namespace.is_empty() {
        Priority::Urgent
    } else {
        Priority::Bulk
    }
}

pub fn generating(set: &PolicySet) -> impl Iterator<Item = (&Policy, &Rule, &Generation)> {
    set.policies().iter().flat_map(|policy| {
        policy
            .rules
            .iter()
            .filter_map(|rule| Some((&**policy, rule, rule.generation()?)))
    })
}

impl Triggers {
    /// Brings a rule's entry up to date, with an object that is about to be marked, or else with
    /// its policy's CRD.
    pub(super) async fn note_marks(
        &self,
        policy: &Policy,
        rule: &Rule,
        object: Option<(&Resource, &ObjectId)>,
    ) -> Result<(), Error> {
        let key = key(&policy.key, &rule.name);
        let cluster = &self.context.cluster;
        let Some(generation) = rule.generation() else {
            return Ok(());
        };
        let known = self.ledger.get(&key);
        let target = short_hash(&generation.target);
        let covers = |scopes: &BTreeSet<ObjectId>, (resource, id): (&Resource, &ObjectId)| {
            ["", &id.namespace]
                .iter()
                .any(|namespace| scopes.contains(&resource.scope(namespace)))
        };
        if known
            .as_ref()
            .zip(object)
            .is_some_and(|(known, object)| known.target == target && covers(&known.scopes, object))
        {
            return Ok(());
        }
        let discovery = cluster.discovery();
        let mut scopes = BTreeSet::new();
        for output in generation.each_output() {
            let namespace = policy.namespace_of(&output.address.namespace);
            let served = output
                .kinds()
                .into_iter()
                .filter_map(|(api_version, kind)| discovery.find(Gvk::new(&api_version, &kind)));
            scopes.extend(served.map(|resource| resource.scope(&namespace)));
        }
        let uncovered = object.filter(|object| !covers(&scopes, *object));
        scopes.extend(
            uncovered.map(|(resource, _)| {
                resource.scope(policy.namespace.as_deref().unwrap_or_default())
            }),
        );
        let definition = if policy.uid.is_empty() {
            String::new()
        } else {
            self.policy_definition(&policy.key).await?
        };
        let merged = |known: Option<GeneratedKinds>| {
            if known.as_ref().is_some_and(|known| known.target != target) {
                return Err(Error::other(
                    "what the rule made for its old target is still being released",
                ));
            }
            let since = known
                .as_ref()
                .and_then(|known| known.synchronized_since)
                .unwrap_or_else(Timestamp::now);
            let mut all: BTreeSet<_> = known
                .into_iter()
                .flat_map(|known| known.scopes)
                .chain(scopes.clone())
                .collect();
            if all.len() > MAX_SCOPES {
                let namespace = policy.namespace.clone().unwrap_or_default();
                all = all
                    .into_iter()
                    .map(|scope| ObjectId {
                        namespace: namespace.clone(),
                        ..scope
                    })
                    .collect();
            }
            Ok(Some(GeneratedKinds {
                scopes: all,
                target: target.clone(),
                deletes: generation.synchronize && !generation.orphan_on_policy_delete,
                definition: definition.clone(),
                synchronized_since: generation.synchronize.then_some(since),
            }))
        };
        self.ledger.update(&key, merged).await
    }

    /// The UID of the CRD that holds a stored policy, or a word for one that is going or gone.
    async fn policy_definition(&self, policy: &str) -> Result<String, Error> {
        let id = model::id_of(policy);
        let definition = self
            .context
            .cluster
            .definition(Gvk::new(&id.api_version, &id.kind))
            .await?;
        Ok(definition
            .as_ref()
            .map_or(NO_DEFINITION, |it| it.uid())
            .into())
    }
}

const NO_DEFINITION: &str = "gone";

impl Controller for Rules {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            let mut policies = self.triggers.context.policies.clone();
            let mut ledger = self.triggers.ledger.entries();
            let mut known = BTreeSet::new();
            loop {
                let set = self.triggers.context.set();
                let current: BTreeSet<_> = generating(&set)
                    .map(|(it, rule, _)| (key(&it.key, &rule.name), it.uid.clone(), it.digest))
                    .collect();
                let keys: BTreeSet<_> = current.iter().map(|(key, ..)| key).collect();
                let gone: Vec<_> = ledger
                    .borrow()
                    .keys()
                    .filter(|key| !keys.contains(key))
                    .cloned()
                    .collect();
                for key in gone
                    .iter()
                    .chain(current.difference(&known).map(|(key, ..)| key))
                {
                    self.inbox.push(key, lane(key));
                }
                known = current;
                tokio::select! {
                    Ok(()) = policies.changed() => {}
                    Ok(()) = ledger.changed() => {}
                    else => std::future::pending().await,
                }
            }
        })
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            let Triggers {
                context, ledger, ..
            } = &*self.triggers;
            let (policy_key, name) = key.split_once(' ').unwrap_or_default();
            let running = self.passes.lock().remove(key);
            let set = context.set();
            let policy = set.find(policy_key);
            let rule = policy.and_then(|policy| {
                Some((
                    policy,
                    policy.rule(name).filter(|it| it.generation().is_some())?,
                ))
            });
            let target = rule
                .and_then(|(_, rule)| rule.generation())
                .map(|it| short_hash(&it.target));
            let Some(marks) = ledger
                .get(key)
                .filter(|marks| Some(&marks.target) != target.as_ref())
            else {
                if let Some((policy, rule)) = rule {
                    self.triggers.note_marks(policy, rule, None).await?;
                }
                return Ok(Action::Done);
            };
            if policy.is_some_and(|policy| policy.is_broken) {
                return Ok(Action::Done);
            }
            let fate = if rule.is_some() {
                Fate::Released
            } else {
                Fate::Deleted
            };
            if fate == Fate::Released
                || marks.deletes && self.was_removed(policy_key, name, &marks).await?
            {
                let pass = match running.filter(|pass| pass.fate == fate && pass.marks == marks) {
                    Some(pass) => pass,
                    None => Pass::start(&self.triggers, policy_key, name, marks, fate).await?,
                };
                if let Some(rest) = pass.step(&self.triggers).await? {
                    self.passes.lock().insert(key.into(), rest);
                    return Ok(Action::After(Duration::ZERO));
                }
            }
            ledger
                .update(key, |_| Ok(None))
                .await
                .map(|()| Action::After(Duration::ZERO))
        })
    }
}

impl Rules {
    pub fn new(triggers: Arc<Triggers>, inbox: QueueHandle) -> Self {
        Self {
            triggers,
            inbox,
            passes: Locked::default(),
        }
    }

    /// Whether a rule that is no longer in force was taken away by someone's choice.
    async fn was_removed(
        &self,
        policy: &str,
        rule: &str,
        marks: &GeneratedKinds,
    ) -> Result<bool, Error> {
        let context = &self.triggers.context;
        let is_from_files = context.policies.borrow().digest.is_empty();
        if is_from_files || marks.definition.is_empty() {
            return Ok(is_from_files && marks.definition.is_empty());
        }
        let stored = match context.cluster.get(&model::id_of(policy)).await {
            Err(Error::UnknownKind(_)) => return Ok(false),
            stored => stored?.unwrap_or_default(),
        };
        let is_it = |it: &Value| it.text(&["name"]) == rule && it.get("generate").is_some();
        if stored.list(&["spec", "rules"]).iter().any(is_it)
            || stored.kind().ends_with("GeneratingPolicy")
        {
            return Err(Error::other("the rule is stored but not loaded yet"));
        }
        let definition = self.triggers.policy_definition(policy).await?;
        Ok(definition == marks.definition && definition != NO_DEFINITION)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::Cluster;
    use crate::ledger::Ledger;

    #[tokio::test]
    async fn a_ledger_that_version_0_1_0_stored_opens_whole() {
        let stored: Value =
            serde_json::from_str(include_str!("../../../tests/samples/ledger-0.1.0.json")).unwrap();
        let id = ObjectId::from_object(&stored);
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": [stored]});
        let cluster = Cluster::stub(move |_| (200, list.clone()));
        let ledger = Ledger::<GeneratedKinds>::open(cluster.into(), id, "generated.v1").await;

        assert_eq!(
            Vec::from_iter(ledger.entries().borrow().keys()),
            ["default/own quota", "note-changes note"]
        );
        for (_, text) in stored.entries(&["data"]) {
            let mut line: Value = serde_json::from_str(text.text(&[])).unwrap();
            let key = line.remove_at(&[], "key").unwrap();
            assert_eq!(json!(ledger.get(key.text(&[]))), line);
        }
    }
}
