//! Running one rule for one trigger: the engine plans, and each planned write is made.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Triggers;
use super::labels::Lineage;
use super::requests::Progress;
use crate::cluster::Error;
use crate::cluster::events::{Event, policy_reference, reference_to};
use crate::cluster::watches::version_of;
use crate::engine::{Change, Engine, Finding, Outcome, Request, Verdict};
use crate::facts::{Facts, Lookup};
use crate::object::{Fields, ObjectId};
use crate::policy::{Policy, PolicySet, Rule};

const MOST_CONFLICTS: u32 = 5;
/// How many generated objects lead up to this one. It is left out where there are none.
const DEPTH: &str = "lintel.dev/generation-depth";
const GREATEST_DEPTH: u64 = 10;

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub set: &'a PolicySet,
    pub policy: &'a Policy,
    pub rule: &'a Rule,
    pub request: Request<'a>,
    /// Objects that someone else has changed since they were last right. Putting one back may be part of a fight.
    pub drifted: &'a [ObjectId],
    /// lintel's own write was the trigger.
    pub is_echo: bool,
}

/// What a run came to.
#[derive(Default)]
pub struct Ran {
    /// The objects that the rule calls for, whether or not they had to be written.
    pub objects: Vec<ObjectId>,
    pub failures: Vec<String>,
    /// Why it was stopped for good, if it was.
    pub stopped: Option<String>,
}

impl Triggers {
    /// The findings of some rules, and the objects that they looked up, or null for those that are missing.
    pub(super) async fn judge<'a>(
        &self,
        set: &'a PolicySet,
        policy: &'a Policy,
        rules: &[&'a Rule],
        request: &Request<'_>,
        plans: bool,
    ) -> (Vec<Finding<'a>>, Vec<(Lookup, Arc<Value>)>) {
        let (mut facts, mut asked) = (self.context.facts(), Vec::new());
        let evaluate = |facts: &Facts| {
            let mut outcome = Outcome::default();
            let ran = Engine { set, facts, plans }.run_policy(policy, rules.iter().copied(), request, &mut outcome);
            ran.inspect_err(|need| asked.extend(need.lookups.iter().cloned())).map(|()| outcome.findings)
        };
        let findings = self.context.resolver.settle(&mut facts, evaluate).await;
        let answer = |lookup: Lookup| Some((lookup.clone(), facts.get(lookup).ok()?.clone().ok()?));
        (findings, asked.into_iter().filter_map(answer).collect())
    }

    /// `done` holds the targets that are patched already: a patch need not be one that can be applied twice.
    pub(super) async fn run(&self, run: Run<'_>, done: &mut HashSet<ObjectId>, missing: &mut Vec<ObjectId>) -> Ran {
        let depth = match depth(&run) {
            Ok(depth) => depth,
            Err(why) => return Ran { stopped: Some(why), ..Ran::default() },
        };
        let mut conflicts = 0;
        loop {
            let (mut findings, read) = self.judge(run.set, run.policy, &[run.rule], &run.request, true).await;
            let (mut ran, mut has_conflict) = (Ran::default(), false);
            for Finding { verdict, writes, .. } in &findings {
                ran.failures.extend(if let Verdict::Error(cause) = verdict { Some(cause.clone()) } else { None });
                for mut write in writes.iter().cloned() {
                    let id = ObjectId::of(&write.object);
                    let written = match &write.change {
                        Change::Generate => {
                            set_depth(&mut write.object, depth);
                            let source_version = source_version(&write.object, &read);
                            self.generate(&run, write.object, source_version).await
                        }
                        _ if done.contains(&id) => Ok(id.clone()),
                        Change::None => continue,
                        Change::Update { .. } if run.is_echo && !self.fights.allows(&id) => {
                            ran.stopped =
                                Some(format!("its own change to {id} triggers it again and again, so it was stopped"));
                            continue;
                        }
                        Change::Update { .. } => {
                            self.update(&run, &write).await.inspect(|id| done.extend([id.clone()]))
                        }
                    };
                    has_conflict |= written.as_ref().is_err_and(|error| error.has_code(409));
                    match written {
                        Ok(id) => ran.objects.push(id),
                        Err(error) => ran.failures.push(format!("cannot write {id}: {error}")),
                    }
                }
            }
            conflicts += 1;
            if !has_conflict || conflicts == MOST_CONFLICTS {
                for finding in findings.iter_mut().filter(|_| !ran.failures.is_empty()) {
                    (finding.verdict, finding.writes) = (Verdict::Error(ran.failures.join("; ")), Vec::new());
                }
                self.report(&run, &findings);
                let absent = read.into_iter().filter(|(_, found)| found.is_null() && !ran.failures.is_empty());
                missing.extend(absent.filter_map(|(it, _)| if let Lookup::Object(id) = it { Some(id) } else { None }));
                return ran;
            }
            tokio::time::sleep(Duration::from_millis(10) * conflicts).await;
        }
    }

    /// A MutatingPolicy reports on its targets, and any other rule on its trigger.
    fn report(&self, run: &Run, findings: &[Finding]) {
        let Some(reporter) = &self.context.reporter else { return };
        if !run.policy.dialect.is_cel() || run.rule.generation().is_some() {
            return reporter.note_trigger(&run.request, findings);
        }
        for write in findings.iter().flat_map(|finding| &finding.writes).filter(|it| it.change != Change::None) {
            reporter.note_trigger(&Request::about(&write.object), findings);
        }
    }

    /// Tells of a failure on the policy and on the trigger, unless it is the one that was last told.
    pub(super) fn complain(&self, run: &Run, ran: &Ran, progress: &mut Progress) -> Result<(), Error> {
        let Run { policy, rule, request, .. } = run;
        let causes = ran.failures.iter().chain(&ran.stopped).map(String::as_str).collect::<Vec<_>>().join("; ");
        if causes.is_empty() {
            return Ok(());
        }
        self.context.metrics.count_failure(&policy.key);
        let note = format!("policy {}/{} error: {causes}", policy.name, rule.name);
        if progress.told.insert(rule.name.clone(), causes.clone()).as_ref() != Some(&causes) && !policy.uid.is_empty() {
            let (policy, trigger) = (&policy_reference(policy), &reference_to(request.subject()));
            for (regarding, related) in [(policy, trigger), (trigger, policy)] {
                let event = Event {
                    reason: "PolicyError",
                    action: "None",
                    regarding,
                    related: Some(related),
                    note: note.clone(),
                };
                self.context.emit(rule.body.rule_type(), &event);
            }
        }
        if ran.failures.is_empty() {
            tracing::warn!(
                policy = policy.key,
                rule = rule.name,
                reason = causes,
                "stopped a rule that triggers itself"
            );
            return Ok(());
        }
        Err(Error::Other(format!("rule {}: {causes}", rule.name)))
    }
}

/// The depth of what a run generates, or why it must not.
fn depth(Run { policy, rule, request, .. }: &Run) -> Result<u64, String> {
    let trigger = request.subject();
    let Some(lineage) = Lineage::of(trigger).filter(|_| rule.generation().is_some()) else { return Ok(0) };
    let depth = trigger.text(&["metadata", "annotations", DEPTH]).parse().unwrap_or(0_u64).saturating_add(1);
    let id = ObjectId::of(trigger);
    if lineage.is_of(&policy.key, &rule.name) {
        Err(format!("it made {id} itself, so it was stopped; exclude its own objects from `match`"))
    } else if depth > GREATEST_DEPTH {
        Err(format!(
            "{id} ends a chain of {GREATEST_DEPTH} generated triggers, so it was stopped; rules trigger each other"
        ))
    } else {
        Ok(depth)
    }
}

fn set_depth(object: &mut Value, depth: u64) {
    object.remove_at(&["metadata", "annotations"], DEPTH);
    if depth > 0 {
        object.map_mut(&["metadata", "annotations"]).insert(DEPTH.into(), depth.to_string().into());
    }
}

/// The version of the source that a clone was planned from.
fn source_version(clone: &Value, read: &[(Lookup, Arc<Value>)]) -> u64 {
    let Some(source) = Lineage::of(clone).and_then(|it| it.source) else { return 1 };
    let mut objects =
        read.iter().flat_map(|(_, found)| found.list(&[]).iter().chain(found.list(&["items"])).chain([&**found]));
    objects.find(|it| it.uid() == source.uid).map_or(1, version_of)
}
