//! The reads and writes of one synchronization. `decide.rs` makes the decisions between them.

use lintel_engine::eval::Request;
use lintel_engine::model::Rule;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::SynchronizerProgress;
use super::decide::{
    self, Cause, IndexUpdate, Observed, OriginCrd, RuleOutcome, Triage, TriggerState,
};
use crate::controllers::generate::adoption::{Candidates, could_generate};
use crate::controllers::generate::error::Error;
use crate::controllers::generate::evaluate::LoadedPolicy;
use crate::controllers::generate::index::{Downstream, DownstreamSet, SyncedVersion};
use crate::controllers::generate::labels::Evidence;
use crate::controllers::generate::matching::{TriggerMatch, match_live_trigger};
use crate::controllers::generate::state::SharedState;
use crate::controllers::generate::writer::{RuleFailures, RuleResult, RuleRun, Writer};
use crate::k8s;
use crate::update_requests::TriggerKey;

/// One synchronization of one downstream set.
pub struct Pass<'a> {
    pub state: &'a SharedState,
    pub writer: &'a Writer,
    pub key: &'a TriggerKey,
    /// A copy of the set from when the pass started. The index may change during the pass.
    pub set: &'a DownstreamSet,
    pub loaded: LoadedPolicy<'a>,
    /// Whether all matching rules are rendered. If not, only the pending rules are.
    pub is_rendering: bool,
}

impl Pass<'_> {
    pub async fn run(
        &self,
        progress: &mut SynchronizerProgress,
        failures: &mut RuleFailures,
    ) -> Result<(), Error> {
        let was_poll_due = self.set.is_poll_due();
        // This is cleared first, so that a request to render that arrives meanwhile is not lost.
        self.update_set(|set| set.must_render = false);
        let result = self.sync_rules(progress, failures).await;
        self.update_set(|set| {
            set.must_render |= self.is_rendering && result.is_err();
            set.mark_checked(was_poll_due);
        });
        result
    }

    /// Synchronizes every rule, even after one has failed. Returns the last error.
    async fn sync_rules(
        &self,
        progress: &mut SynchronizerProgress,
        failures: &mut RuleFailures,
    ) -> Result<(), Error> {
        let policy = self.loaded.policy;
        let trigger = self.read_trigger().await?;
        let mut result = Ok(());
        for rule in policy.rules_with_sweep_rule() {
            let is_pending = self.set.pending_rules.contains(&rule.name);
            if !is_pending && self.members_of(rule).next().is_none() {
                continue;
            }
            if let Err(error) = self.sync_rule(rule, &trigger, progress, failures).await {
                result = Err(error);
                continue;
            }
            progress.patched.remove(&rule.name);
            if is_pending {
                self.update_set(|set| {
                    set.pending_rules.remove(&rule.name);
                });
            }
        }

        self.update_set(|set| {
            set.pending_rules.retain(|name| policy.rule(name).is_some());
            set.has_fired &= !set.pending_rules.is_empty();
            if let Some(live) = trigger.live() {
                set.trigger.id.name = live.name().into();
            }
            set.trigger_version = match result {
                Ok(()) => SyncedVersion::from_live(trigger.live()),
                Err(_) => SyncedVersion::Unverified,
            };
        });
        result.map_err(|error| error.for_trigger(&self.set.policy, &self.set.trigger.id))
    }

    async fn read_trigger(&self) -> Result<TriggerState, Error> {
        let set = self.set;
        if !decide::should_read_trigger(self.loaded.policy, &set.trigger, set.evidence) {
            return Ok(TriggerState::NotRead);
        }
        let live = self
            .state
            .origins
            .find(&set.trigger, set.last_added_at)
            .await?;
        Ok(live.map_or(TriggerState::Gone, TriggerState::Live))
    }

    /// Renders a rule if it matches and is due, and then checks the members that it did not render.
    async fn sync_rule(
        &self,
        rule: &Rule,
        trigger: &TriggerState,
        progress: &mut SynchronizerProgress,
        failures: &mut RuleFailures,
    ) -> Result<(), Error> {
        let policy = self.loaded.policy;
        let trigger_match = match trigger.live() {
            Some(live) => match_live_trigger(&self.state.context, self.loaded, rule, live).await?,
            None => decide::match_without_trigger(rule, trigger),
        };

        let mut rendered = RuleResult::default();
        if let TriggerMatch::Matches(raw_request) = &trigger_match
            && (self.is_rendering || self.set.pending_rules.contains(&rule.name))
            && let Some(request) = Request::new(raw_request)
        {
            rendered = self.render(rule, request, progress, failures).await;
        }

        let outcome = RuleOutcome {
            trigger_match: &trigger_match,
            is_rendering: self.is_rendering,
            has_failed: rendered.error.is_some(),
            prunes_unrendered: policy.semantics().prunes_unrendered,
            evidence: self.set.evidence,
        };
        for (id, member) in self.members_of(rule) {
            let was_rendered = rendered.objects.contains(id);
            let fits_rule = || could_generate(&self.state.ledger, policy, rule, id);
            match decide::triage(outcome, was_rendered, fits_rule) {
                Triage::Skip => {}
                Triage::Forget => self.state.index.lock().remove_from(self.key, id),
                Triage::Check(cause) => self.check_member(id, member, cause, outcome).await?,
            }
        }
        rendered.error.map_or(Ok(()), Err)
    }

    async fn render(
        &self,
        rule: &Rule,
        request: Request<'_>,
        progress: &mut SynchronizerProgress,
        failures: &mut RuleFailures,
    ) -> RuleResult {
        let drifted: Vec<_> = self
            .members_of(rule)
            .filter(|(_, member)| member.has_drifted(self.state.watched_version(&member.uid)))
            .map(|(id, _)| id.clone())
            .collect();
        let candidates = match self.set.evidence {
            Evidence::Trigger => None,
            Evidence::Labels => {
                let ids = self.members_of(rule).map(|(id, _)| id.clone());
                Some(Candidates(ids.collect()))
            }
        };
        let run = RuleRun {
            set: self.loaded.set,
            policy: self.loaded.policy,
            rule,
            request,
            drifted: &drifted,
            has_fired: self.set.has_fired,
            is_caused_by_lintel: false,
            candidates: candidates.as_ref(),
        };
        let patched = progress.patched.entry(rule.name.clone()).or_default();
        self.writer.run_rule(&run, patched, failures).await
    }

    /// Reads a member's source, the member itself and a CRD, as far as they are needed. Then it
    /// deletes or keeps the member.
    async fn check_member(
        &self,
        id: &ObjectId,
        member: &Downstream,
        mut cause: Cause,
        outcome: RuleOutcome<'_>,
    ) -> Result<(), Error> {
        let mut source_version = SyncedVersion::OLDEST;
        if cause == Cause::Wanted
            && let Some(source) = member.source_origin()
        {
            let live_source = self
                .state
                .origins
                .find(source, self.set.last_added_at)
                .await?;
            source_version = SyncedVersion::from_live(live_source.as_ref());
            if live_source.is_none() {
                cause = Cause::SourceGone;
            }
        }

        let owned = self.read_if_owned(id, member).await?;
        let origin_crd = match &owned {
            Some(live) => self.read_origin_crd(member, cause, live).await?,
            None => None,
        };
        let is_still_member = self.state.index.lock().is_member(self.key, id);
        let decision = decide::decide(Observed {
            cause,
            is_owned: owned.is_some(),
            origin_crd,
            is_still_member,
            will_retry: outcome.has_failed,
        });

        if decision.should_delete
            && let Some(live) = &owned
        {
            self.delete(id, member, live).await?;
        }
        let mut index = self.state.index.lock();
        match (decision.index_update, &owned) {
            (IndexUpdate::Remove, _) => index.remove_from(self.key, id),
            (IndexUpdate::MarkKept, Some(live)) => index.mark_kept(self.key, live, source_version),
            (IndexUpdate::MarkKept, None) | (IndexUpdate::None, _) => {}
        }
        Ok(())
    }

    /// Returns the live member, unless it is gone or its labels name another owner.
    async fn read_if_owned(
        &self,
        id: &ObjectId,
        member: &Downstream,
    ) -> Result<Option<Value>, k8s::Error> {
        let live = match self.state.context.cluster.get(id).await {
            Err(k8s::Error::UnknownKind(_)) => None,
            result => result?,
        };
        let evidence = self.set.evidence;
        Ok(live.filter(|live| decide::has_owner_labels(live, &member.rule, self.key, evidence)))
    }

    /// Reads the CRD of the trigger or source that is gone. Returns `None` for any other cause.
    async fn read_origin_crd(
        &self,
        member: &Downstream,
        cause: Cause,
        live: &Value,
    ) -> Result<Option<OriginCrd>, k8s::Error> {
        let origin = match (cause, member.source_origin()) {
            (Cause::TriggerGone, _) => &self.set.trigger,
            (Cause::SourceGone, Some(source)) => source,
            _ => return Ok(None),
        };
        let gvk = Gvk::new(&origin.id.api_version, &origin.id.kind);
        let crd = self.state.context.cluster.definition(gvk).await?;
        Ok(Some(OriginCrd::new(crd.as_ref(), live)))
    }

    /// The delete has preconditions, so it fails if the object has changed since it was `live`.
    async fn delete(
        &self,
        id: &ObjectId,
        member: &Downstream,
        live: &Value,
    ) -> Result<(), k8s::Error> {
        let context = &self.state.context;
        context
            .cluster
            .delete(id, &Revision::from_object(live))
            .await?;
        let policy = self.loaded.policy.id.storage_key();
        let verb = "delete";
        tracing::info!(policy, rule = member.rule, object = %id, verb, "wrote an object");
        context.metrics.count_write(policy, verb);
        Ok(())
    }

    fn members_of(&self, rule: &Rule) -> impl Iterator<Item = (&ObjectId, &Downstream)> {
        self.set
            .members
            .iter()
            .filter(|(_, member)| member.rule == rule.name)
            .map(|(id, member)| (id, &**member))
    }

    fn update_set(&self, change: impl FnOnce(&mut DownstreamSet)) {
        self.state.index.lock().update(self.key, change);
    }
}
