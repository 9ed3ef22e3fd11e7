//! Keeping what one policy made for one trigger in step with the trigger, the sources and the
//! rules.
//!
//! There is no request here. The live trigger is judged as if it had just been created, or else
//! updated, by nobody.

use std::time::Duration;

use lintel_engine::eval::{Mode, Passed, Request, Skipped, Verdict};
use lintel_engine::model::{Operation, Phase, Policy, PolicySet, Rule};
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::Triggers;
use super::adoption::Candidates;
use super::index::{Downstream, DownstreamSet, UNSETTLED};
use super::labels::{Evidence, Lineage, Origin};
use super::plan::Run;
use super::processor::Progress;
use crate::controllers::runtime::queue::Action;
use crate::k8s::Error;
use crate::k8s::watch::metadata::numeric_resource_version;

/// For a watch that is ahead of the cache that rules read from.
const CATCHING_UP: Duration = Duration::from_millis(100);
/// The version of a trigger that is known to be gone.
const ABSENT: u64 = u64::MAX;

/// What the live trigger says of a rule.
pub enum Standing {
    /// With the request to run it on.
    Matches(Value),
    NoLonger,
    /// Only a request could tell, an exception lifts the rule, or `resourceFilters` leave the
    /// trigger out.
    Unknown,
}

fn is_for_subresources(rule: &Rule) -> bool {
    rule.matches.kinds().any(|it| !it.subresource.is_empty())
}

impl Triggers {
    fn seen(&self, uid: &str) -> Option<u64> {
        self.watches.last_seen(uid).map(|seen| seen.version)
    }

    /// The UID and the settled version of each member and source.
    fn parts(group: &DownstreamSet) -> impl Iterator<Item = (&str, u64)> {
        fn parts(member: &Downstream) -> impl Iterator<Item = (&str, u64)> {
            member
                .source
                .iter()
                .map(|(source, version)| (source.uid.as_str(), *version))
                .chain([(member.uid.as_str(), member.version)])
        }
        group.members.values().flat_map(parts)
    }

    pub(super) async fn synchronize(
        &self,
        key: &str,
        progress: &mut Progress,
    ) -> Result<Action, Error> {
        let (set, Some(mut group)) = (self.context.set(), self.index.lock().get(key).cloned())
        else {
            return Ok(Action::Done);
        };
        let policy = set.find(&group.policy);
        let is_kept = |rule: &str| {
            policy
                .and_then(|it| it.rule(rule)?.generation())
                .is_some_and(|it| it.synchronize)
        };
        // What no rule keeps in step stays known while it is watched, as a rule may yet come to.
        for (id, _) in group
            .members
            .extract_if(|_, member| !is_kept(&member.rule))
            .filter(|(_, it)| self.seen(&it.uid).is_none())
        {
            self.index.lock().remove_from(key, &id);
        }
        let Some(policy) = policy
            .filter(|it| !(it.is_broken || group.members.is_empty() && group.orders.is_empty()))
        else {
            self.index.lock().change(key, |group| group.orders.clear());
            return Ok(Action::Done);
        };

        let renders = group.is_forced
            || Self::parts(&group).any(|(uid, version)| group.is_stale(version, self.seen(uid)));
        let has_trigger = group.trigger.is_stored() && group.trigger_version != ABSENT;
        if renders
            || !group.orders.is_empty()
            || has_trigger && group.is_stale(group.trigger_version, self.seen(&group.trigger.uid))
        {
            let is_blind = group.checked.elapsed() >= group.patience;
            // The trigger decides which objects a GeneratingPolicy gives, and a request only ever
            // adds to them.
            let renders = renders || policy.dialect.is_cel();
            self.index
                .lock()
                .change(key, |group| group.is_forced = false);
            let outcome = self
                .bring_in_step(key, &group, (&set, policy), renders, progress)
                .await;
            self.index.lock().change(key, |now| {
                now.is_forced |= renders && outcome.is_err();
                now.rest(is_blind);
            });
            outcome?;
            progress.told.clear();
        }

        let Some(mut group) = self.index.lock().get(key).cloned() else {
            return Ok(Action::Done);
        };
        group.members.retain(|_, member| is_kept(&member.rule));
        let has_trigger = group.trigger.is_stored()
            && group.trigger_version != ABSENT
            && !group.members.is_empty();
        let parts = Self::parts(&group)
            .chain(has_trigger.then_some((group.trigger.uid.as_str(), group.trigger_version)));
        let wait = |(uid, version): (&str, u64)| match self.seen(uid) {
            None => Some(group.patience.saturating_sub(group.checked.elapsed())),
            Some(seen) => (seen > version).then_some(CATCHING_UP),
        };
        Ok(parts
            .filter_map(wait)
            .min()
            .map_or(Action::Done, Action::After))
    }

    async fn bring_in_step(
        &self,
        key: &str,
        group: &DownstreamSet,
        (set, policy): (&PolicySet, &Policy),
        renders: bool,
        progress: &mut Progress,
    ) -> Result<(), Error> {
        // A rule's `match` may have changed since it was triggered, but a Scale and the like were
        // never stored.
        let is_known = policy
            .rules
            .iter()
            .filter(|rule| rule.phase() == Phase::Background)
            .any(|rule| {
                group.trigger.could_trigger(policy, rule)
                    || group.evidence == Evidence::Trigger
                        && group.trigger.is_stored()
                        && !is_for_subresources(rule)
            });
        let trigger = if is_known {
            self.find(&group.trigger, group.grown).await?
        } else {
            None
        };
        let mut outcome = Ok(());
        for rule in &policy.rules {
            let members: Vec<_> = group
                .members
                .iter()
                .filter(|(_, member)| member.rule == rule.name)
                .collect();
            let is_ordered = group.orders.contains(&rule.name);
            if members.is_empty() && !is_ordered {
                continue;
            }
            let standing = match &trigger {
                Some(trigger) => self.standing(set, policy, rule, trigger).await,
                None if is_known && rule.generation().is_some_and(|it| it.follows_deletion) => {
                    Ok(Standing::NoLonger)
                }
                None => Ok(Standing::Unknown),
            };
            let kept_in_step = async {
                let standing = standing?;
                let mut rendered = Vec::new();
                let mut outcome = Ok(());
                if let Standing::Matches(written) = &standing
                    && let Some(request) = Request::new(written).filter(|_| renders || is_ordered)
                {
                    let has_drifted = |it: &Downstream| {
                        it.was_settled
                            && (it.version == UNSETTLED || self.seen(&it.uid) > Some(it.version))
                    };
                    let drifted = &members
                        .iter()
                        .filter(|it| has_drifted(it.1))
                        .map(|it| it.0.clone())
                        .collect::<Vec<_>>();
                    let candidates = (group.evidence == Evidence::Labels)
                        .then(|| Candidates(members.iter().map(|(id, _)| (*id).clone()).collect()));
                    let run = Run {
                        set,
                        policy,
                        rule,
                        request,
                        drifted,
                        is_echo: false,
                        candidates: candidates.as_ref(),
                    };
                    let ran = self
                        .run(
                            run,
                            progress.patched.entry(rule.name.clone()).or_default(),
                            &mut progress.missing,
                        )
                        .await;
                    (outcome, rendered) = (self.complain(&run, &ran, progress), ran.objects);
                }
                let is_unwanted = matches!(standing, Standing::NoLonger);
                for (id, member) in members
                    .iter()
                    .filter(|it| is_unwanted || renders && !rendered.contains(it.0))
                {
                    // A GeneratingPolicy's objects are those that it last gave, and no others.
                    let is_dropped = policy.dialect.is_cel()
                        && matches!(standing, Standing::Matches(_))
                        && outcome.is_ok();
                    if group.evidence == Evidence::Labels && !self.could_generate(policy, rule, id)
                    {
                        self.index.lock().remove_from(key, id);
                        continue;
                    }
                    let cause = (is_unwanted || is_dropped)
                        .then(|| trigger.is_none().then_some(&group.trigger));
                    self.review(key, group, (id, member), cause, outcome.is_err())
                        .await?;
                }
                outcome
            };
            match kept_in_step.await {
                Err(error) => outcome = Err(error),
                Ok(()) => {
                    progress.patched.remove(&rule.name);
                    self.index.lock().change(key, |group| {
                        group.orders.retain(|it| !is_ordered || *it != rule.name)
                    });
                }
            }
        }
        self.index.lock().change(key, |now| {
            now.orders.retain(|rule| policy.rule(rule).is_some());
            now.trigger.id.name = trigger
                .as_ref()
                .map_or(&*now.trigger.id.name, |it| it.name())
                .into();
            now.trigger_version = if outcome.is_ok() {
                trigger.as_ref().map_or(ABSENT, numeric_resource_version)
            } else {
                UNSETTLED
            };
        });
        outcome.map_err(|error| {
            Error::Other(format!(
                "policy {} for {}: {error}",
                policy.key, group.trigger.id
            ))
        })
    }

    pub(super) async fn standing(
        &self,
        set: &PolicySet,
        policy: &Policy,
        rule: &Rule,
        trigger: &Value,
    ) -> Result<Standing, Error> {
        let mut is_certain = rule
            .matches
            .filters
            .iter()
            .any(|it| it.operations.contains(&Operation::Update));
        for written in [Operation::Create, Operation::Update]
            .map(|operation| self.context.cluster.synthetic_request(trigger, operation))
        {
            let Some(request) = Request::new(&written) else {
                continue;
            };
            if self.context.settings.borrow().filters_out(&request) {
                return Ok(Standing::Unknown);
            }
            match self
                .evaluate(set, policy, &[rule], &request, Mode::Trigger)
                .await
                .findings
                .pop()
                .map(|finding| finding.verdict)
            {
                None => {}
                Some(_) if rule.reads_request() => is_certain = false,
                Some(Verdict::Skip(Skipped::Preconditions(_) | Skipped::Conditions(_))) => {}
                Some(Verdict::Skip(_) | Verdict::Pass(Passed::Excepted(_))) => is_certain = false,
                Some(Verdict::Error(cause)) => {
                    return Err(Error::Other(format!("rule {}: {cause}", rule.name)));
                }
                Some(_) => return Ok(Standing::Matches(written)),
            }
        }
        Ok(if is_certain && !is_for_subresources(rule) {
            Standing::NoLonger
        } else {
            Standing::Unknown
        })
    }

    /// A member that was not rendered goes if its rule no longer wants it or its source is gone,
    /// and else stays as it is. `unwanted` holds the trigger if the cause is that this is gone.
    /// `is_owed` says that a failure is to be retried.
    async fn review(
        &self,
        key: &str,
        group: &DownstreamSet,
        (id, member): (&ObjectId, &Downstream),
        unwanted: Option<Option<&Origin>>,
        is_owed: bool,
    ) -> Result<(), Error> {
        let cluster = &self.context.cluster;
        let mut cause = unwanted;
        let mut source_version = 1;
        if let Some((source, _)) = member.source.as_ref().filter(|_| unwanted.is_none()) {
            let found = self.find(source, group.grown).await?;
            (cause, source_version) = (
                found.is_none().then_some(Some(source)),
                found.as_ref().map_or(ABSENT, numeric_resource_version),
            );
        }
        let live = match cluster.get(id).await {
            Err(Error::UnknownKind(_)) => None,
            live => live?,
        };
        let is_own = |it: &Value| {
            Lineage::of(it)
                .is_some_and(|it| it.rule == member.rule && it.key(group.evidence) == key)
        };
        let Some(live) = live.filter(is_own) else {
            if !is_owed {
                self.index.lock().remove_from(key, id);
            }
            return Ok(());
        };
        let goes = match cause {
            Some(Some(origin)) => self.was_deleted(origin, &live).await?,
            cause => cause.is_some(),
        };
        if goes && self.index.lock().is_downstream(key, id) {
            cluster.delete(id, &Revision::from_object(&live)).await?;
            tracing::info!(policy = group.policy, rule = member.rule, object = %id, verb = "delete", "wrote an object");
            self.context.metrics.count_write(&group.policy, "delete");
        }
        match cause {
            // It stays known, to be made again when its source is back.
            _ if is_owed => {}
            Some(_) => self.index.lock().remove_from(key, id),
            None => self.index.lock().keep(key, &live, source_version),
        }
        Ok(())
    }
}
