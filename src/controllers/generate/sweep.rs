//! Sweeps, which list a policy's triggers a page at a time and request runs of the matching rules.
//!
//! They implement `generateExisting`, `mutateExistingOnPolicyUpdate` and `mutateExisting`, restore
//! the downstream resources that were deleted while lintel was down, and do the listing for a
//! catch-up. A sweep writes nothing. It adds pending rules to the index, and the synchronizer runs
//! them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lintel_engine::eval::{Mode, Request, Verdict};
use lintel_engine::model::{Generation, Operation, Phase, Policy, PolicyId, Rule, RuleBody};
use lintel_object::Fields;
use serde_json::Value;
use tokio::time::Instant;

use super::error::Error;
use super::evaluate::LoadedPolicy;
use super::labels::Origin;
use super::provenance::{Provenance, find_provenance};
use super::rules::PolicyVersion;
use super::state::SharedState;
use crate::config::settings::Settings;
use crate::controllers::runtime::controller::Controller;
use crate::controllers::runtime::queue::{Action, Priority, QueueHandle};
use crate::k8s::{self, Cluster, Locked, Pages};
use crate::update_requests::backlog::last_change;
use crate::update_requests::confirmation::is_terminating;
use crate::update_requests::{PolicyRef, TriggerKey};

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// The delay after a page, for each object in it. This allows at most 200 triggers a second.
const DELAY_PER_OBJECT: Duration = Duration::from_millis(5);
/// The delay before the next page while the trigger controller's queue is long.
pub const DELAY_WHILE_BUSY: Duration = Duration::from_millis(100);

/// The triggers that a sweep runs a rule for.
#[derive(Clone, Copy, PartialEq)]
pub enum TriggerFilter {
    All,
    CreatedAfter(Timestamp),
    ChangedSince(Timestamp),
}

impl TriggerFilter {
    fn includes(self, trigger: &Value, created_at: Option<Timestamp>) -> bool {
        match self {
            Self::All => true,
            Self::CreatedAfter(since) => created_at > Some(since),
            Self::ChangedSince(since) => last_change(trigger) >= Some(since),
        }
    }
}

/// The reason for a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    Hourly,
    /// The policy is new, or this replica has become the leader.
    Start,
    /// The policy has changed, or the sweep stands in for requests. Each trigger fires again.
    Replay,
}

struct SweptRule {
    name: String,
    filter: TriggerFilter,
}

/// One pass over the triggers of a policy.
pub struct Sweep {
    occasion: Occasion,
    rules: Vec<SweptRule>,
    /// One list for each kind that is not finished. The last is read next.
    lists: Vec<Pages>,
}

impl Sweep {
    /// Starts a sweep of some rules of `policy`, each for the triggers that its filter includes.
    /// Only background rules count, and of those none that needs a real admission request.
    pub async fn start(
        cluster: &Cluster,
        policy: &Policy,
        occasion: Occasion,
        filters: Vec<(&Rule, TriggerFilter)>,
    ) -> Result<Self, k8s::Error> {
        let mut sweep = Self {
            occasion,
            rules: Vec::new(),
            lists: Vec::new(),
        };
        let mut rules = Vec::new();
        for (rule, filter) in filters {
            if rule.phase() == Phase::Background && !rule.needs_request() {
                let name = rule.name.clone();
                sweep.rules.push(SweptRule { name, filter });
                rules.push(rule);
            }
        }
        if rules.is_empty() {
            return Ok(sweep);
        }

        let discovery = cluster.refresh_discovery().await?;
        let namespace = policy.namespace.as_deref();
        for resource in discovery.kinds_matched_by(rules.into_iter()) {
            if resource.namespaced || namespace.is_none() {
                sweep
                    .lists
                    .push(Pages::new(&resource, namespace.unwrap_or_default()));
            }
        }
        Ok(sweep)
    }

    pub fn is_finished(&self) -> bool {
        self.lists.is_empty()
    }

    /// Processes the next page, and returns the number of objects in it. A trigger is skipped if
    /// `should_process` returns false for it.
    pub async fn process_page(
        &mut self,
        state: &SharedState,
        loaded: LoadedPolicy<'_>,
        mut should_process: impl FnMut(&Value) -> bool,
    ) -> Result<usize, k8s::Error> {
        let Some(mut pages) = self.lists.pop() else {
            return Ok(0);
        };
        let page = match pages.next(&state.context.cluster).await {
            Ok(Some(page)) => page,
            Ok(None) => return Ok(0),
            Err(error) => {
                // This kind is retried after the others, so that it does not block them.
                self.lists.insert(0, pages);
                return Err(error);
            }
        };
        self.lists.push(pages);

        let settings = state.context.settings.borrow().clone();
        for trigger in page.iter().filter(|trigger| !is_terminating(trigger)) {
            let rules = self.rules_for(loaded.policy, trigger);
            if !rules.is_empty() && should_process(trigger) {
                let due = self
                    .due_rules(state, &settings, loaded, &rules, trigger)
                    .await;
                request_runs(state, loaded.policy, &due, trigger, self.occasion);
            }
        }
        Ok(page.len())
    }

    /// Returns the rules whose filter includes the trigger.
    fn rules_for<'a>(&self, policy: &'a Policy, trigger: &Value) -> Vec<&'a Rule> {
        let created_at = creation_time(trigger);
        self.rules
            .iter()
            .filter(|rule| rule.filter.includes(trigger, created_at))
            .filter_map(|rule| policy.rule(&rule.name))
            .collect()
    }

    /// A catch-up presents a trigger that is older than the catch-up as an UPDATE, and so does the
    /// sweep of a MutatingPolicy. Every other trigger is presented as a CREATE.
    fn operation_for(&self, policy: &Policy, trigger: &Value) -> Operation {
        let created_at = creation_time(trigger);
        let is_update = self.rules.iter().any(|rule| match rule.filter {
            TriggerFilter::ChangedSince(since) => created_at < Some(since),
            TriggerFilter::All | TriggerFilter::CreatedAfter(_) => policy.sweep_rule.is_some(),
        });
        if is_update {
            Operation::Update
        } else {
            Operation::Create
        }
    }

    /// Evaluates `rules`, and returns the ones that must run for the trigger.
    async fn due_rules<'a>(
        &self,
        state: &SharedState,
        settings: &Settings,
        loaded: LoadedPolicy<'a>,
        rules: &[&'a Rule],
        trigger: &Value,
    ) -> Vec<&'a Rule> {
        let context = &state.context;
        let raw_request = context
            .cluster
            .synthetic_request(trigger, self.operation_for(loaded.policy, trigger));
        let Some(request) = Request::new(&raw_request) else {
            return Vec::new();
        };
        if settings.filters_out(&request) {
            return Vec::new();
        }

        let findings = loaded
            .evaluate(context, rules, &request, Mode::Trigger)
            .await
            .findings;
        let mut due: Vec<_> = findings
            .iter()
            .filter(|finding| !matches!(finding.verdict, Verdict::Skip(_)))
            .map(|finding| finding.rule)
            .collect();
        if !due.is_empty()
            && let Some(provenance) = find_provenance(state, loaded.set, trigger).await
        {
            due.retain(|rule| self.runs_for_generated_trigger(loaded.policy, rule, provenance));
        }
        due
    }

    fn runs_for_generated_trigger(
        &self,
        policy: &Policy,
        rule: &Rule,
        provenance: Provenance,
    ) -> bool {
        let is_for_all_triggers = self
            .rules
            .iter()
            .any(|swept| swept.name == rule.name && swept.filter == TriggerFilter::All);
        if is_for_all_triggers {
            !provenance.is_from(policy, rule)
        } else {
            // The sweep replays the trigger's admission request, and lintel sent that request.
            !rule.skip_background_requests
        }
    }
}

fn creation_time(object: &Value) -> Option<Timestamp> {
    object.text(&["metadata", "creationTimestamp"]).parse().ok()
}

/// Marks rules as pending for a trigger, and queues the trigger.
fn request_runs(
    state: &SharedState,
    policy: &Policy,
    rules: &[&Rule],
    trigger: &Value,
    occasion: Occasion,
) {
    if rules.is_empty() {
        return;
    }
    let policy = PolicyRef::from(&policy.id);
    let key = TriggerKey::new(&policy, trigger.uid());
    let names = rules.iter().map(|rule| rule.name.clone());
    let mut index = state.index.lock();
    index.add_pending_rules(&key, &policy, &Origin::from_object(trigger), names);
    index.update(&key, |set| set.has_fired |= occasion == Occasion::Replay);
    state.trigger_queue.push(key, Priority::Bulk);
}

/// The controller that sweeps a policy when it is new or changed, when this replica becomes the
/// leader, and every hour.
pub struct SweepController {
    state: Arc<SharedState>,
    queue: QueueHandle<PolicyId>,
    /// The sweeps that are due and have not started.
    due: Locked<HashMap<PolicyId, Occasion>>,
    running: Locked<HashMap<PolicyId, RunningSweep>>,
}

struct RunningSweep {
    /// If the policy's digest changes, the sweep starts over.
    policy_digest: u64,
    sweep: Sweep,
}

impl SweepController {
    pub fn new(state: Arc<SharedState>, queue: QueueHandle<PolicyId>) -> Self {
        Self {
            state,
            queue,
            due: Locked::default(),
            running: Locked::default(),
        }
    }

    /// Returns the existing triggers that a rule must run for, if there are any.
    fn filter_for(
        &self,
        policy: &Policy,
        rule: &Rule,
        occasion: Occasion,
    ) -> Option<TriggerFilter> {
        match &rule.body {
            RuleBody::MutateExisting(mutation)
                if occasion == Occasion::Hourly && mutation.has_target_expression() =>
            {
                None
            }
            RuleBody::MutateExisting(mutation) if mutation.runs_on_policy_update => {
                Some(TriggerFilter::All)
            }
            RuleBody::Generate(generation) if generation.generate_existing => {
                Some(TriggerFilter::All)
            }
            RuleBody::Generate(generation) if runs_for_every_create(policy, rule, generation) => {
                let record = self.state.ledger.find(policy, rule)?;
                if !generation.synchronize || !record.has_target_of(generation) {
                    return None;
                }
                record.synchronized_since.map(TriggerFilter::CreatedAfter)
            }
            _ => None,
        }
    }

    fn mark_due(&self, policy: &PolicyId, occasion: Occasion) {
        let mut due = self.due.lock();
        let earlier = due.entry(policy.clone()).or_insert(occasion);
        *earlier = occasion.max(*earlier);
    }

    async fn start_sweep(&self, policy: &Policy, occasion: Occasion) -> Result<Sweep, k8s::Error> {
        let filters = policy
            .rules_with_sweep_rule()
            .filter_map(|rule| Some((rule, self.filter_for(policy, rule, occasion)?)))
            .collect();
        let result = Sweep::start(&self.state.context.cluster, policy, occasion, filters).await;
        if result.is_err() {
            self.mark_due(&policy.id, occasion);
        }
        result
    }

    /// Queues a sweep of a policy, and a new render of all its known downstream resources.
    fn refresh(&self, policy: &PolicyId, occasion: Occasion) {
        self.mark_due(policy, occasion);
        self.queue.push(policy.clone(), Priority::Bulk);
        let mut index = self.state.index.lock();
        for key in index.keys_of_policy(policy) {
            index.update(&key, |set| set.must_render = true);
            self.state.trigger_queue.push(key, Priority::Bulk);
        }
    }
}

/// Whether the existence of a matching trigger proves that the rule ran when it was created.
fn runs_for_every_create(policy: &Policy, rule: &Rule, generation: &Generation) -> bool {
    let excludes_users = rule
        .excludes
        .filters
        .iter()
        .any(|filter| filter.reads_user());
    generation.follows_deletion && policy.admission && !excludes_users
}

fn has_background_rule(policy: &Policy) -> bool {
    policy
        .rules
        .iter()
        .any(|rule| rule.phase() == Phase::Background)
}

impl Controller for SweepController {
    type Key = PolicyId;
    type Error = Error;

    fn queue(&self) -> &QueueHandle<PolicyId> {
        &self.queue
    }

    async fn watch(&self) {
        let context = &self.state.context;
        let mut policies = context.policies.clone();
        let mut hourly = tokio::time::interval_at(Instant::now() + SWEEP_INTERVAL, SWEEP_INTERVAL);
        let mut swept = HashMap::new();
        let mut is_hourly = false;
        loop {
            let set = context.policy_set();
            let previous = std::mem::take(&mut swept);
            for policy in set.policies() {
                if !has_background_rule(policy) {
                    continue;
                }
                let version = PolicyVersion::new(policy);
                match previous.get(&policy.id) {
                    None => self.refresh(&policy.id, Occasion::Start),
                    Some(old) if *old != version => self.refresh(&policy.id, Occasion::Replay),
                    Some(_) if is_hourly => self.refresh(&policy.id, Occasion::Hourly),
                    Some(_) => {}
                }
                swept.insert(policy.id.clone(), version);
            }
            is_hourly = tokio::select! {
                Ok(()) = policies.changed() => false,
                _ = hourly.tick() => true,
            };
        }
    }

    fn policy_namespace(&self, id: &PolicyId) -> Option<String> {
        id.namespace().map(str::to_owned)
    }

    async fn reconcile(&self, id: &PolicyId) -> Result<Action, Error> {
        let state = &*self.state;
        if state.trigger_queue.is_busy() {
            return Ok(Action::After(DELAY_WHILE_BUSY));
        }
        let set = state.context.policy_set();
        let running = self.running.lock().remove(id);
        let due = self.due.lock().remove(id);
        let Some(policy) = set.get(id) else {
            return Ok(Action::Done);
        };
        let mut sweep = match running {
            Some(running) if running.policy_digest == policy.digest => running.sweep,
            Some(_) => self.start_sweep(policy, Occasion::Replay).await?,
            None => match due {
                Some(occasion) => self.start_sweep(policy, occasion).await?,
                None => return Ok(Action::Done),
            },
        };

        let loaded = LoadedPolicy { set: &set, policy };
        let result = sweep.process_page(state, loaded, |_| true).await;
        // A sweep whose list failed is never finished.
        if sweep.is_finished() {
            return Ok(Action::Done);
        }
        let running = RunningSweep {
            policy_digest: policy.digest,
            sweep,
        };
        self.running.lock().insert(id.clone(), running);
        let object_count = result.map_err(Error::ListTriggers)?;
        Ok(Action::After(DELAY_PER_OBJECT * object_count as u32))
    }
}
