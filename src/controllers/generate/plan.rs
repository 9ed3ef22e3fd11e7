//! Running one rule for one trigger: the engine plans, and each planned write is made.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use lintel_engine::eval::{Engine, Evaluation, Finding, Mode, Request, Verdict, WriteKind};
use lintel_engine::model::{Policy, PolicySet, Rule};
use lintel_expr::EvalContext;
use lintel_expr::lookup::Lookup;
use lintel_expr::secrets::screen_refusal;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::Triggers;
use super::adoption::Candidates;
use super::labels::{Evidence, Lineage};
use super::processor::Progress;
use super::provenance::{MAX_DEPTH, Provenance};
use crate::events::{Event, policy_reference, reference_to};
use crate::k8s::Error;
use crate::k8s::watch::metadata::numeric_resource_version;
use crate::lookups::Authors;

const MAX_CONFLICTS: u32 = 5;
/// A failure is kept for as long as its work is pending, so it says only so much.
const MAX_CAUSES: usize = 2_000;
/// Tells people how many generated objects lead up to this one. It is left out where there are
/// none.
const DEPTH: &str = "lintel.dev/generation-depth";

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub set: &'a PolicySet,
    pub policy: &'a Policy,
    pub rule: &'a Rule,
    pub request: Request<'a>,
    /// Objects that someone else has changed since they were last right. Putting one back may be
    /// part of a fight.
    pub drifted: &'a [ObjectId],
    /// lintel's own write was the trigger.
    pub is_echo: bool,
    /// The objects for whose sake it runs, if nothing but their labels asks for it.
    pub candidates: Option<&'a Candidates>,
}

impl Run<'_> {
    pub fn evidence(&self) -> Evidence {
        if self.candidates.is_some() {
            Evidence::Labels
        } else {
            Evidence::Trigger
        }
    }

    /// Labels that led to nothing must not cause an event or a report on the object that they name.
    fn concerns_trigger(&self, ran: &Ran) -> bool {
        self.candidates.is_none() || !ran.objects.is_empty()
    }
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

impl Ran {
    fn causes(&self) -> String {
        let all = self
            .failures
            .iter()
            .chain(&self.stopped)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("; ");
        if all.len() <= MAX_CAUSES {
            all
        } else {
            format!("{all:.MAX_CAUSES$}...")
        }
    }
}

pub struct Evaluated<'a> {
    pub findings: Vec<Finding<'a>>,
    /// The objects that the rules looked up, or null for those that are missing.
    read: Vec<(Lookup, Arc<Value>)>,
    /// All of the above counts against the memory budget for as long as this is held.
    _facts: EvalContext,
}

impl Triggers {
    pub(super) async fn evaluate<'a>(
        &self,
        set: &'a PolicySet,
        policy: &'a Policy,
        rules: &[&'a Rule],
        request: &Request<'_>,
        mode: Mode,
    ) -> Evaluated<'a> {
        let mut cx = self
            .context
            .eval_context_in(policy.namespace.as_deref().unwrap_or(request.namespace()));
        cx.lookups.keep_managed_fields = rules.iter().any(|rule| rule.reads.managed_fields);
        let mut asked = Vec::new();
        let evaluate = |cx: &EvalContext| {
            let mut outcome = Evaluation::default();
            let ran = Engine { set, cx, mode }.run_policy(
                policy,
                rules.iter().copied(),
                request,
                &mut outcome,
            );
            ran.inspect_err(|need| asked.extend(need.lookups.iter().cloned()))
                .map(|()| outcome.findings)
        };
        // Targets may be in any namespace, so the exceptions of all count.
        let mut confined = set
            .exceptions
            .iter()
            .filter(|exception| exception.confined_to.is_some());
        let has_tenant_conditions =
            confined.any(|exception| rules.iter().any(|rule| exception.names(policy, rule)));
        let authors = if has_tenant_conditions {
            Authors::Tenant
        } else {
            Authors::of(policy)
        };
        let findings = self
            .context
            .resolver
            .resolve_for(authors, &mut cx, evaluate)
            .await;
        let answer =
            |lookup: Lookup| Some((lookup.clone(), cx.lookups.get(lookup).ok()?.clone().ok()?));
        let read = asked.into_iter().filter_map(answer).collect();
        Evaluated {
            findings,
            read,
            _facts: cx,
        }
    }

    /// `done` holds the targets that are patched already: a patch need not be one that can be
    /// applied twice.
    pub(super) async fn run(
        &self,
        run: Run<'_>,
        done: &mut HashSet<ObjectId>,
        missing: &mut Vec<ObjectId>,
    ) -> Ran {
        let depth = match self.depth(&run).await {
            Ok(depth) => depth,
            Err(why) => {
                return Ran {
                    stopped: Some(why),
                    ..Ran::default()
                };
            }
        };
        let mut conflicts = 0;
        loop {
            let Evaluated {
                mut findings,
                read,
                _facts,
            } = self
                .evaluate(run.set, run.policy, &[run.rule], &run.request, Mode::Plan)
                .await;
            let mut ran = Ran::default();
            let mut has_conflict = false;
            if let Some(candidates) = run.candidates {
                let planned = findings
                    .iter()
                    .flat_map(|it| &it.writes)
                    .map(|write| self.stored_id(&write.object));
                let namespaces = candidates.namespaces(planned);
                for finding in &mut findings {
                    finding.writes.retain(|write| {
                        namespaces.contains(&self.stored_id(&write.object).namespace)
                    });
                }
            }
            for Finding {
                verdict,
                writes,
                has_read_secret,
                ..
            } in &findings
            {
                ran.failures.extend(if let Verdict::Error(cause) = verdict {
                    Some(cause.clone())
                } else {
                    None
                });
                for mut write in writes.iter().cloned() {
                    let id = ObjectId::from_object(&write.object);
                    let may_hold_secret = *has_read_secret || write.object.is_secret();
                    let written = match &write.change {
                        WriteKind::Generate => {
                            set_depth(&mut write.object, depth);
                            let source_version = source_version(&write.object, &read);
                            let provenance = Provenance::new(run.policy, run.rule, depth);
                            self.generate(&run, write.object, provenance, source_version)
                                .await
                        }
                        _ if done.contains(&id) => Ok(id.clone()),
                        WriteKind::None => continue,
                        WriteKind::Update { .. } if run.is_echo && !self.fights.allows(&id) => {
                            ran.stopped = Some(format!(
                                "its own change to {id} triggers it again and again, so it was stopped"
                            ));
                            continue;
                        }
                        WriteKind::Update { .. } => self
                            .update(&run, &write)
                            .await
                            .inspect(|id| done.extend([id.clone()])),
                    };
                    has_conflict |= written.as_ref().is_err_and(|error| error.is_conflict());
                    match written {
                        Ok(id) => ran.objects.push(id),
                        Err(Error::Api(status)) if may_hold_secret => {
                            ran.failures.push(format!(
                                "cannot write {id}: {}",
                                screen_refusal(status.code, &status.message)
                            ));
                        }
                        Err(error) => ran.failures.push(format!("cannot write {id}: {error}")),
                    }
                }
            }
            conflicts += 1;
            if !has_conflict || conflicts == MAX_CONFLICTS {
                for finding in findings.iter_mut().filter(|_| !ran.failures.is_empty()) {
                    (finding.verdict, finding.writes) = (Verdict::Error(ran.causes()), Vec::new());
                }
                if run.concerns_trigger(&ran) {
                    self.report(&run, &findings);
                }
                let absent = read
                    .into_iter()
                    .filter(|(_, found)| found.is_null() && !ran.failures.is_empty());
                missing.extend(absent.filter_map(|(it, _)| {
                    if let Lookup::Object(id) = it {
                        Some(id)
                    } else {
                        None
                    }
                }));
                return ran;
            }
            tokio::time::sleep(Duration::from_millis(10) * conflicts).await;
        }
    }

    /// A MutatingPolicy reports on its targets, and any other rule on its trigger.
    fn report(&self, run: &Run, findings: &[Finding]) {
        let Some(reporter) = &self.context.reporter else {
            return;
        };
        if !run.policy.dialect.is_cel() || run.rule.generation().is_some() {
            return reporter.note_trigger(&run.request, findings);
        }
        for write in findings
            .iter()
            .flat_map(|finding| &finding.writes)
            .filter(|it| it.change != WriteKind::None)
        {
            reporter.note_trigger(&Request::about(&write.object), findings);
        }
    }

    /// Tells of a failure on the policy and on the trigger, unless it is the one that was last
    /// told.
    pub(super) fn complain(
        &self,
        run: &Run,
        ran: &Ran,
        progress: &mut Progress,
    ) -> Result<(), Error> {
        let Run {
            policy,
            rule,
            request,
            ..
        } = run;
        let causes = ran.causes();
        if causes.is_empty() {
            return Ok(());
        }
        self.context.metrics.count_failure(&policy.key);
        let note = format!("policy {}/{} error: {causes}", policy.name, rule.name);
        if progress
            .told
            .insert(rule.name.clone(), causes.clone())
            .as_ref()
            != Some(&causes)
            && !policy.uid.is_empty()
        {
            let policy = &policy_reference(policy);
            let trigger = &reference_to(request.subject());
            let on_trigger = run.concerns_trigger(ran).then_some((trigger, policy));
            for (regarding, related) in [(policy, trigger)].into_iter().chain(on_trigger) {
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

    /// The depth of what a run generates, or why it must not.
    async fn depth(
        &self,
        Run {
            set,
            policy,
            rule,
            request,
            ..
        }: &Run<'_>,
    ) -> Result<u64, String> {
        if rule.generation().is_none() {
            return Ok(0);
        }
        let Some(provenance) = self.provenance(set, request.subject()).await else {
            return Ok(0);
        };
        let id = ObjectId::from_object(request.subject());
        if provenance.is_from(policy, rule) {
            Err(format!(
                "it made {id} itself, so it was stopped; exclude its own objects from `match`"
            ))
        } else if provenance.depth >= MAX_DEPTH {
            Err(format!(
                "{id} ends a chain of {MAX_DEPTH} generated triggers, so it was stopped; rules trigger each other"
            ))
        } else {
            Ok(provenance.depth + 1)
        }
    }
}

fn set_depth(object: &mut Value, depth: u64) {
    object.remove_at(&["metadata", "annotations"], DEPTH);
    if depth > 0 {
        object
            .map_mut(&["metadata", "annotations"])
            .insert(DEPTH.into(), depth.to_string().into());
    }
}

/// The version of the source that a clone was planned from.
fn source_version(clone: &Value, read: &[(Lookup, Arc<Value>)]) -> u64 {
    let Some(source) = Lineage::of(clone).and_then(|it| it.source) else {
        return 1;
    };
    let mut objects = read.iter().flat_map(|(_, found)| {
        found
            .list(&[])
            .iter()
            .chain(found.list(&["items"]))
            .chain([&**found])
    });
    objects
        .find(|it| it.uid() == source.uid)
        .map_or(1, numeric_resource_version)
}
