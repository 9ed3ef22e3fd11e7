//! Listing a policy's triggers, a page at a time, and ordering its rules for those that match: for
//! `generateExisting` and `mutateExistingOnPolicyUpdate`, for what went missing while lintel was
//! down, and for a catch-up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lintel_engine::eval::{Mode, Request, Verdict};
use lintel_engine::model::{Operation, Phase, Policy, PolicySet, Rule, RuleBody};
use lintel_object::Fields;
use serde_json::Value;

use super::labels::{Evidence, Origin};
use super::processor::{Attempts, Version};
use super::{Triggers, rules};
use crate::controllers::runtime::controller::Controller;
use crate::controllers::runtime::queue::{Action, Priority, QueueHandle};
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::k8s::{Error, Locked, Pages};
use crate::update_requests::backlog::{RELIED_ON, last_change};
use crate::update_requests::name_for;

const PERIOD: Duration = Duration::from_secs(3600);
/// The rest after a page, for each object on it. That is at most 200 triggers a second.
const REST_PER_OBJECT: Duration = Duration::from_millis(5);
const WHILE_BUSY: Duration = Duration::from_millis(100);
const BETWEEN_CATCH_UPS: Duration = Duration::from_secs(2);
/// How long after its admission a change may still be stored.
const MAX_REQUEST: Duration = Duration::from_secs(64);

/// Which stored triggers a rule is to run for.
#[derive(Clone, Copy)]
enum Reach {
    All,
    CreatedAfter(Timestamp),
    ChangedSince(Timestamp),
}

struct Sweep {
    rules: Vec<(String, Reach)>,
    lists: Vec<Pages>,
}

pub struct CatchUp {
    /// The version of its UpdateRequest, and when that was first seen.
    seen: (Version, Instant),
    /// With when it began.
    sweep: Option<(Sweep, Instant)>,
    /// The version of each trigger that has had its order, by UID.
    ordered: HashMap<String, u64>,
}

impl Triggers {
    async fn start_sweep(
        &self,
        policy: &Policy,
        reach: impl Fn(&Rule) -> Option<Reach>,
    ) -> Result<Sweep, Error> {
        let replayable = policy
            .rules
            .iter()
            .filter(|rule| rule.phase() == Phase::Background && !rule.needs_request());
        let rules: Vec<_> = replayable
            .filter_map(|rule| Some((rule, reach(rule)?)))
            .collect();
        let discovery = if rules.is_empty() {
            Arc::default()
        } else {
            self.context.cluster.refresh_discovery().await?
        };
        let kinds = discovery.kinds_matched_by(rules.iter().map(|(rule, _)| *rule));
        let own = policy.namespace.as_deref();
        let lists = kinds
            .iter()
            .filter(|it| it.namespaced || own.is_none())
            .map(|it| Pages::new(it, own.unwrap_or_default()));
        Ok(Sweep {
            lists: lists.collect(),
            rules: rules
                .iter()
                .map(|(rule, reach)| (rule.name.clone(), *reach))
                .collect(),
        })
    }

    /// Does one page, and gives its length. `is_new` may pass over a trigger.
    async fn sweep_page(
        &self,
        set: &PolicySet,
        policy: &Policy,
        sweep: &mut Sweep,
        mut is_new: impl FnMut(&Value) -> bool,
    ) -> Result<usize, Error> {
        let Some(mut pages) = sweep.lists.pop() else {
            return Ok(0);
        };
        let page = pages.next(&self.context.cluster).await;
        match &page {
            Ok(None) => {}
            Ok(Some(_)) => sweep.lists.push(pages),
            // A kind that cannot be listed waits for the others.
            Err(_) => sweep.lists.insert(0, pages),
        }
        let settings = self.context.settings.borrow().clone();
        let page = page?.unwrap_or_default();
        for trigger in page
            .iter()
            .filter(|it| it.at(&["metadata", "deletionTimestamp"]).is_null())
        {
            let created = trigger
                .text(&["metadata", "creationTimestamp"])
                .parse::<Timestamp>()
                .ok();
            let is_reached = |reach: &Reach| match *reach {
                Reach::All => true,
                Reach::CreatedAfter(since) => created > Some(since),
                Reach::ChangedSince(since) => last_change(trigger) >= Some(since),
            };
            let reached = sweep.rules.iter().filter(|(_, reach)| is_reached(reach));
            let rules: Vec<_> = reached.filter_map(|(name, _)| policy.rule(name)).collect();
            if rules.is_empty() || !is_new(trigger) {
                continue;
            }
            let is_update = sweep
                .rules
                .iter()
                .any(|(_, it)| matches!(it, Reach::ChangedSince(since) if created < Some(*since)));
            let written = self.context.cluster.synthetic_request(
                trigger,
                if is_update {
                    Operation::Update
                } else {
                    Operation::Create
                },
            );
            let Some(request) = Request::new(&written).filter(|it| !settings.filters_out(it))
            else {
                continue;
            };
            let findings = self
                .evaluate(set, policy, &rules, &request, Mode::Trigger)
                .await
                .findings;
            let mut due: Vec<_> = findings
                .iter()
                .filter(|it| !matches!(it.verdict, Verdict::Skip(_)))
                .map(|finding| finding.rule)
                .collect();
            if !due.is_empty()
                && let Some(provenance) = self.provenance(set, trigger).await
            {
                let is_for_all = |rule: &Rule| {
                    sweep
                        .rules
                        .iter()
                        .any(|(name, it)| *name == rule.name && matches!(it, Reach::All))
                };
                due.retain(|rule| match is_for_all(rule) {
                    true => !provenance.is_from(policy, rule),
                    // The sweep stands in for a request, which was lintel's own.
                    false => !rule.skip_background_requests,
                });
            }
            if !due.is_empty() {
                let key = name_for(&policy.key, trigger.uid());
                let mut index = self.index.lock();
                let group = index.group(&key, &policy.key, &Origin::of(trigger), Evidence::Trigger);
                group
                    .orders
                    .extend(due.iter().map(|rule| rule.name.clone()));
                self.inbox.push(&key, Priority::Bulk);
            }
        }
        Ok(page.len())
    }

    /// Lists the triggers again and again, until no request that relied on the catch-up can still
    /// be on its way and all that it ordered is done. Gives how long to rest, or `None` at the end.
    pub(super) async fn catch_up(
        &self,
        set: &PolicySet,
        policy: &Policy,
        since: Timestamp,
        version: Version,
        progress: &mut Attempts,
    ) -> Result<Option<Duration>, Error> {
        let fresh = || CatchUp {
            seen: (version.clone(), Instant::now()),
            sweep: None,
            ordered: HashMap::new(),
        };
        let CatchUp {
            seen,
            sweep: current,
            ordered,
        } = progress.catch_up.get_or_insert_with(fresh);
        if seen.0 != version {
            *seen = (version, Instant::now());
        }
        if self.inbox.is_busy() {
            return Ok(Some(WHILE_BUSY));
        }
        let (sweep, began) = match current {
            Some(current) => current,
            None => current.insert((
                self.start_sweep(policy, |_| Some(Reach::ChangedSince(since)))
                    .await?,
                Instant::now(),
            )),
        };
        self.sweep_page(set, policy, sweep, |it| {
            ordered.insert(it.uid().into(), numeric_resource_version(it))
                != Some(numeric_resource_version(it))
        })
        .await?;
        if !sweep.lists.is_empty() {
            return Ok(Some(Duration::ZERO));
        }
        let is_last = *began > seen.1 + RELIED_ON + MAX_REQUEST;
        // The rests grow, as ever less can still be on its way.
        let rest = (seen.1.elapsed() / 4).clamp(BETWEEN_CATCH_UPS, MAX_REQUEST);
        *current = None;
        Ok((!is_last || self.index.lock().has_orders(&policy.key)).then_some(rest))
    }
}

/// Goes over a policy when it is new or changed, when this replica comes to lead, and every hour.
pub struct Sweeps {
    triggers: Arc<Triggers>,
    inbox: QueueHandle,
    /// By policy: the sweep that is under way, and for which version of the policy.
    running: Locked<HashMap<String, (u64, Sweep)>>,
}

impl Sweeps {
    pub fn new(triggers: Arc<Triggers>, inbox: QueueHandle) -> Self {
        Self {
            triggers,
            inbox,
            running: Locked::default(),
        }
    }

    fn reach(&self, policy: &Policy, rule: &Rule) -> Option<Reach> {
        match &rule.body {
            RuleBody::Generate(it) if it.generate_existing => Some(Reach::All),
            RuleBody::MutateExisting(it) => it.runs_on_policy_update.then_some(Reach::All),
            // Only for such a rule does a stored trigger prove that it ran.
            RuleBody::Generate(it)
                if it.follows_deletion
                    && policy.admission
                    && !rule.excludes.filters.iter().any(|it| it.reads_user()) =>
            {
                let marks = self
                    .triggers
                    .ledger
                    .get(&rules::key(&policy.key, &rule.name))?;
                marks
                    .synchronized_since
                    .filter(|_| it.synchronize && marks.is_for(it))
                    .map(Reach::CreatedAfter)
            }
            _ => None,
        }
    }
}

impl Controller for Sweeps {
    type Key = String;
    type Error = Error;

    fn queue(&self) -> &QueueHandle {
        &self.inbox
    }

    fn watch(&self) -> impl Future<Output = ()> + Send {
        Box::pin(async {
            let Triggers {
                context,
                index,
                inbox,
                ..
            } = &*self.triggers;
            let mut policies = context.policies.clone();
            let mut known = HashMap::new();
            let mut hours = tokio::time::interval_at(tokio::time::Instant::now() + PERIOD, PERIOD);
            loop {
                let set = context.set();
                let before = std::mem::take(&mut known);
                for policy in set.policies().iter().filter(|it| {
                    it.rules
                        .iter()
                        .any(|rule| rule.phase() == Phase::Background)
                }) {
                    known.insert(policy.key.clone(), (policy.uid.clone(), policy.digest));
                    if before.get(&policy.key) != known.get(&policy.key) {
                        self.inbox.push(&policy.key, Priority::Bulk);
                        let mut index = index.lock();
                        for key in index.keys(Some(&policy.key)) {
                            index.change(&key, |group| group.is_forced = true);
                            inbox.push(&key, Priority::Bulk);
                        }
                    }
                }
                tokio::select! {
                    Ok(()) = policies.changed() => {}
                    _ = hours.tick() => known.clear(),
                }
            }
        })
    }

    fn policy_namespace(&self, key: &String) -> Option<String> {
        key.split_once('/').map(|(namespace, _)| namespace.into())
    }

    fn reconcile(&self, key: &String) -> impl Future<Output = Result<Action, Error>> + Send {
        Box::pin(async move {
            if self.triggers.inbox.is_busy() {
                return Ok(Action::After(WHILE_BUSY));
            }
            let set = self.triggers.context.set();
            let running = self.running.lock().remove(key);
            let Some(policy) = set.find(key) else {
                return Ok(Action::Done);
            };
            let mut sweep = match running.filter(|(digest, _)| *digest == policy.digest) {
                Some((_, sweep)) => sweep,
                None => {
                    self.triggers
                        .start_sweep(policy, |rule| self.reach(policy, rule))
                        .await?
                }
            };
            let swept = self
                .triggers
                .sweep_page(&set, policy, &mut sweep, |_| true)
                .await;
            if sweep.lists.is_empty() {
                return swept.map(|_| Action::Done);
            }
            self.running
                .lock()
                .insert(key.into(), (policy.digest, sweep));
            swept
                .map(|length| Action::After(REST_PER_OBJECT * length as u32))
                .map_err(|error| Error::Other(format!("cannot list the triggers: {error}")))
        })
    }
}
