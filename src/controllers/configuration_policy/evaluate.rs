//! Planning parts of a policy on live reads, and making the writes of the plans.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use lintel_engine::dialect::ocm::{ConfigurationPolicy, Interval};
use lintel_engine::ocm::write::{Pending, Refusal, Write};
use lintel_engine::ocm::{Part, Plan, RetryClass};
use lintel_expr::lookup::{Fetch, Found, Lookup, LookupError, Need, Scheduler, resolve};
use lintel_expr::{Budget, EvalContext};
use lintel_object::{Fields, ObjectId, Revision};
use serde_json::Value;

use super::interests::{Changes, Cover, subject};
use super::schedule::interval;
use super::{Configurations, Run, STOPPED};
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::k8s::{Error, Locked, WriteOperation};
use crate::lookups::answer_live;

const AT_ONCE: usize = 8;
/// After this, an API group is not asked again in the same evaluation.
const PATIENCE: Duration = Duration::from_secs(15);
/// With more facts than this, planning is long enough to hold up a request that shares its thread.
const FEW_FACTS: usize = 50;
/// How often a part is planned in one run, if its object keeps changing between the read and the
/// write.
const MAX_ROUNDS: usize = 3;

/// The reads of one evaluation.
pub struct Reading<'a> {
    owner: &'a Configurations,
    key: &'a str,
    /// Whether a watch may come to drive the policy, and whether one does now.
    may_watch: bool,
    must_watch: bool,
    silent: Locked<HashSet<String>>,
    versions: Locked<Changes>,
}

impl<'a> Reading<'a> {
    pub fn new(owner: &'a Configurations, key: &'a str) -> Self {
        Self {
            owner,
            key,
            may_watch: false,
            must_watch: false,
            silent: Locked::default(),
            versions: Locked::default(),
        }
    }

    /// Unlike a request, it has no cap on its lookups: a policy may well be about every namespace.
    pub async fn resolve<T>(&self, mut plan: impl FnMut(&EvalContext) -> Result<T, Need>) -> T {
        let context = &self.owner.context;
        let mut cx = context.eval_context();
        cx.deadline = None;
        let round = |cx: &EvalContext| plan(cx).inspect_err(|_| cx.memory.retain_only(0));
        let Ok(planned) = resolve(&mut cx, self, self, round).await;
        planned
    }

    /// Keeps the oldest version at which each object was read.
    fn record_versions(&self, found: &Value) {
        let mut versions = self.versions.lock();
        for object in found.list(&[]).iter().chain([found]) {
            if object.is_object() {
                let version = versions
                    .entry(ObjectId::from_object(object))
                    .or_insert(u64::MAX);
                *version = numeric_resource_version(object).min(*version);
            }
        }
    }

    async fn answer(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, LookupError> {
        let context = &self.owner.context;
        let subject = subject(lookup);
        let group = if let Lookup::DryRun { id, .. } = lookup {
            Some(id)
        } else {
            subject.as_ref()
        };
        let group = group.map_or("", |id| &id.api_version);
        let silence = || {
            Err(LookupError::Failed(format!(
                "the API server did not answer for {group} in {PATIENCE:?}"
            )))
        };
        if self.silent.lock().contains(group) {
            return silence();
        }
        let read = async {
            if let Some(subject) = subject.as_ref().filter(|_| self.may_watch)
                && self.owner.interests.add(self.key, subject).await == Cover::Unwatchable
                && self.must_watch
            {
                return Err(LookupError::Unwatchable);
            }
            let cluster = if matches!(lookup, Lookup::EncryptionKey(_)) {
                &context.cluster
            } else {
                &context.target
            };
            answer_live(cluster, lookup, cx)
                .await
                .map_err(LookupError::failed)
        };
        tokio::time::timeout(PATIENCE, read)
            .await
            .unwrap_or_else(|_| {
                self.silent.lock().insert(group.into());
                silence()
            })
    }
}

impl Fetch for Reading<'_> {
    async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, LookupError> {
        let found = self.answer(lookup, cx).await?;
        if subject(lookup).is_some() {
            self.record_versions(&found.value);
        }
        Ok(found)
    }
}

impl Scheduler for Reading<'_> {
    type Refusal = Infallible;

    async fn run<T>(&self, cx: &EvalContext, round: impl FnOnce() -> T) -> T {
        let is_slow = cx.budget == Budget::Full || cx.lookups.count() > FEW_FACTS;
        self.owner.context.resolver.run(is_slow, None, round).await
    }
}

impl Configurations {
    pub(super) async fn evaluate(
        &self,
        key: &str,
        run: &mut Run,
        policy: &ConfigurationPolicy,
        parts: Vec<Part>,
    ) {
        let began = Instant::now();
        let mut round = parts.clone();
        for _ in 0..MAX_ROUNDS {
            let reading = Reading {
                may_watch: [true, false]
                    .iter()
                    .any(|state| *policy.intervals.when(*state) == Interval::Watch),
                must_watch: interval(&run.stored, policy) == Interval::Watch,
                ..Reading::new(self, key)
            };
            let plan = |cx: &EvalContext| {
                let mut need = Need::default();
                let plans = round
                    .iter()
                    .map(|part| self.planner(policy, cx).plan(part, &run.report));
                let plans: Vec<_> = plans
                    .filter_map(|plan| plan.map_err(|more| need.add(more)).ok())
                    .collect();
                need.or(plans)
            };
            let mut plans = reading.resolve(plan).await;
            self.carry_out(key, run, policy, &mut plans).await;
            for plan in plans {
                run.report.merge(plan);
            }
            // What only a later round has read may be news to the parts of an earlier one.
            if round == parts && parts == [Part::POLICY] {
                self.interests.discard(key, &reading.versions.lock());
            }
            let stale = run
                .report
                .troubles()
                .filter(|(_, trouble, _)| *trouble == RetryClass::Stale);
            round = run
                .report
                .widened(stale.map(|(part, ..)| part.clone()), policy);
            if round.is_empty() || began.elapsed() > PATIENCE / 5 || self.must_stop(key, run) {
                break;
            }
        }
        run.schedule.note_evaluation(&parts, policy, &run.report);
        run.is_unpublished = true;
        self.context
            .metrics
            .configurations
            .count_evaluation(&run.loaded.policy, began.elapsed());
    }

    async fn carry_out(
        &self,
        key: &str,
        run: &mut Run,
        policy: &ConfigurationPolicy,
        plans: &mut [Plan],
    ) {
        let mut writes: Vec<_> = plans.iter_mut().flat_map(Plan::writes).collect();
        if let Err(error) = self.record_creations(run, policy, &mut writes).await {
            let refusal = Refusal::Status {
                code: 0,
                message: format!("cannot write the policy's status: {error}"),
            };
            for creation in writes.extract_if(.., |it| {
                matches!(it.write, Write::Create(_) | Write::Recreate { .. })
            }) {
                creation.finish(Err(refusal.clone()));
            }
        }
        let mut by_template = BTreeMap::<_, Vec<Pending>>::new();
        for pending in writes {
            by_template
                .entry(pending.template)
                .or_default()
                .push(pending);
        }
        for mut writes in by_template.into_values() {
            while !writes.is_empty() {
                if self.must_stop(key, run) {
                    for pending in writes {
                        pending.finish(Err(Refusal::Changed(STOPPED.into())));
                    }
                    break;
                }
                let some: Vec<_> = writes
                    .drain(writes.len().saturating_sub(AT_ONCE)..)
                    .collect();
                let made: Vec<_> = some
                    .iter()
                    .map(|pending| self.write(key, &pending.id, &pending.write))
                    .collect();
                let results = futures::future::join_all(made).await;
                for (pending, result) in some.into_iter().zip(results) {
                    pending.finish(result);
                }
            }
        }
    }

    async fn write(&self, key: &str, id: &ObjectId, write: &Write) -> Result<Value, Refusal> {
        let target = &self.context.target;
        let delete =
            async |evaluated: &Revision| target.delete_with_propagation(id, evaluated, None).await;
        let (verb, written) = match write {
            Write::Create(object) => (
                "create",
                target
                    .put_strictly(WriteOperation::Create, id, object)
                    .await,
            ),
            Write::Update(object) => (
                "update",
                target
                    .put_strictly(WriteOperation::Replace, id, object)
                    .await,
            ),
            Write::Delete { evaluated } => {
                ("delete", delete(evaluated).await.map(|()| Value::Null))
            }
            Write::Recreate { evaluated, object } => {
                match delete(evaluated).await {
                    Err(error) if error.is_conflict() => {
                        return Err(Refusal::Changed(error.to_string()));
                    }
                    Err(error) => return Err(Refusal::NotDeleted(error.to_string())),
                    Ok(()) => {}
                }
                let mut created = target
                    .put_strictly(WriteOperation::Create, id, object)
                    .await;
                for _ in 1..3 {
                    if created.as_ref().is_err_and(|error| error.is_conflict()) {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                        created = target
                            .put_strictly(WriteOperation::Create, id, object)
                            .await;
                    }
                }
                ("create", created)
            }
        };
        written
            .inspect(|_| self.context.count_write(key, verb, id))
            .map_err(|error| match error {
                Error::Api(status) => Refusal::Status {
                    code: status.code,
                    message: status.message,
                },
                other => Refusal::Status {
                    code: 0,
                    message: other.to_string(),
                },
            })
    }
}
