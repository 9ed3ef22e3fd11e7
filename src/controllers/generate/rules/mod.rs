//! The rule controller. It keeps each generate rule's record in the ledger current, and cleans up
//! when a rule is deleted or its target changes.
//!
//! ```text
//! policies, ledger -> mod.rs -> decide.rs -> update the record
//!                                         -> cleanup.rs -> remove the record
//! ```

mod cleanup;
mod decide;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use lintel_engine::model::{Generation, Policy, PolicySet, Rule};

use self::cleanup::CleanupPass;
use self::decide::{Cleanup, Deletion, LoadedRule, RuleAction};
use super::error::Error;
use super::ledger::{PolicyCrd, RuleId, RuleRecord};
use super::state::SharedState;
use crate::controllers::runtime::controller::Controller;
use crate::controllers::runtime::queue::{Action, Priority, QueueHandle};
use crate::k8s::{self, Locked};

/// The controller that reconciles one generate rule at a time with its record in the ledger.
pub struct RuleController {
    state: Arc<SharedState>,
    queue: QueueHandle<RuleId>,
    /// The cleanups that are in progress.
    passes: Locked<HashMap<RuleId, CleanupPass>>,
}

/// A value that changes when a policy is edited or recreated.
#[derive(PartialEq)]
pub struct PolicyVersion {
    uid: String,
    digest: u64,
}

impl PolicyVersion {
    pub fn new(policy: &Policy) -> Self {
        Self {
            uid: policy.uid.clone(),
            digest: policy.digest,
        }
    }
}

/// Returns all generate rules of a set, each with its policy and its `generate` section.
pub fn generate_rules(set: &PolicySet) -> impl Iterator<Item = (&Policy, &Rule, &Generation)> {
    set.policies().iter().flat_map(|policy| {
        policy
            .rules
            .iter()
            .filter_map(|rule| Some((&**policy, rule, rule.generation()?)))
    })
}

impl RuleController {
    pub fn new(state: Arc<SharedState>, queue: QueueHandle<RuleId>) -> Self {
        Self {
            state,
            queue,
            passes: Locked::default(),
        }
    }

    fn enqueue(&self, rule: RuleId) {
        // A tenant can create any number of rules, and those must not delay everyone else's work.
        let priority = match rule.policy.namespace() {
            Some(_) => Priority::Bulk,
            None => Priority::Urgent,
        };
        self.queue.push(rule, priority);
    }

    /// Whether someone deleted a rule that is not loaded. A rule also disappears if its CRD is
    /// removed, or if lintel switches between policies from files and from the cluster.
    async fn was_deleted(&self, rule: &RuleId, record: &RuleRecord) -> Result<bool, Error> {
        let context = &self.state.context;
        let source = context.policies.borrow().source();
        match decide::deletion_from_record(source, &record.policy_crd) {
            Deletion::Proven => return Ok(true),
            Deletion::Unprovable => return Ok(false),
            Deletion::NeedsLiveRead => {}
        }

        let stored_policy = match context.cluster.get(&rule.policy.object_id()).await {
            Err(k8s::Error::UnknownKind(_)) => return Ok(false),
            result => result?,
        };
        if decide::is_still_stored(rule, stored_policy.as_ref()) {
            return Err(Error::RuleNotLoaded);
        }
        let current_crd = PolicyCrd::read(&context.cluster, &rule.policy).await?;
        Ok(decide::is_same_crd(&record.policy_crd, &current_crd))
    }

    /// Processes one page of a cleanup, continuing the `running` one if it is still valid. After
    /// the last page, it removes the record.
    async fn clean_up(
        &self,
        rule: &RuleId,
        record: RuleRecord,
        cleanup: Cleanup,
        running: Option<CleanupPass>,
    ) -> Result<(), k8s::Error> {
        let pass = match running {
            Some(pass) if pass.is_for(&record, cleanup) => pass,
            _ => CleanupPass::start(&self.state.context.cluster, rule, record, cleanup).await?,
        };
        let Some(rest) = pass.step(&self.state).await? else {
            return self.state.ledger.remove(rule).await;
        };
        self.passes.lock().insert(rule.clone(), rest);
        Ok(())
    }
}

impl Controller for RuleController {
    type Key = RuleId;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<RuleId> {
        &self.queue
    }

    /// Queues each rule that is new or changed, and each record whose rule is not loaded.
    async fn watch(&self) {
        let state = &self.state;
        let mut policies = state.context.policies.clone();
        let mut ledger = state.ledger.subscribe();
        let mut previous = BTreeMap::new();
        loop {
            let current: BTreeMap<_, _> = generate_rules(&state.context.policy_set())
                .map(|(policy, rule, _)| (RuleId::new(policy, rule), PolicyVersion::new(policy)))
                .collect();
            for rule in state.ledger.rule_ids() {
                if !current.contains_key(&rule) {
                    self.enqueue(rule);
                }
            }
            for (rule, version) in &current {
                if previous.get(rule) != Some(version) {
                    self.enqueue(rule.clone());
                }
            }
            previous = current;

            tokio::select! {
                Ok(()) = policies.changed() => {}
                Ok(()) = ledger.changed() => {}
                else => std::future::pending().await,
            }
        }
    }

    async fn reconcile(&self, id: &RuleId) -> Result<Action, Error> {
        let ledger = &self.state.ledger;
        let running = self.passes.lock().remove(id);
        let set = self.state.context.policy_set();
        let policy = id.policy.find_in(&set);
        let rule = policy.and_then(|policy| policy.rule(&id.name));
        let loaded = LoadedRule {
            generation: rule.and_then(Rule::generation),
            is_policy_broken: policy.is_some_and(|policy| policy.is_broken),
        };

        match decide::next_action(loaded, ledger.get(id)) {
            RuleAction::None => return Ok(Action::Done),
            RuleAction::UpdateRecord => {
                if let (Some(policy), Some(rule)) = (policy, rule) {
                    ledger.record(policy, rule, None).await?;
                }
                return Ok(Action::Done);
            }
            RuleAction::Release(record) => {
                self.clean_up(id, record, Cleanup::Release, running).await?;
            }
            RuleAction::DeleteIfRuleWasDeleted(record) => {
                if self.was_deleted(id, &record).await? {
                    let cleanup = Cleanup::for_deleted_rule(&record);
                    self.clean_up(id, record, cleanup, running).await?;
                } else {
                    ledger.remove(id).await?;
                }
            }
            RuleAction::RemoveRecord => ledger.remove(id).await?,
        }
        // The next reconcile processes another page, or records the rule's new target.
        Ok(Action::After(Duration::ZERO))
    }
}
