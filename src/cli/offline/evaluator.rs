//! Runs policies on one object in the order that a cluster would: mutate, verify images,
//! validate, generate and delete.

use std::ptr;

use lintel_engine::eval::{Engine, Evaluation, Finding, Mode, Request, Verdict, Write, WriteKind};
use lintel_engine::model::{Operation, Patch, Phase, Policy, PolicySet, Rule, RuleBody};
use lintel_engine::trace::{Trace, Tracer};
use lintel_expr::EvalContext;
use lintel_expr::overrides::{Overrides, set_dotted};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, json};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{OfflineCluster, User, Values, image_results, with_whole_numbers};

/// A set of policies, with the inputs that stand in for a cluster.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub set: &'a PolicySet,
    pub values: &'a Values,
    pub user: &'a User,
    pub cluster: &'a OfflineCluster,
    /// If set, it is the operation of every request, whatever the values say.
    pub operation: Option<Operation>,
    pub unmatched_by_cleanup: UnmatchedByCleanup,
}

/// The result of a cleanup policy for an object that it does not match.
#[derive(Clone, Copy, PartialEq)]
pub enum UnmatchedByCleanup {
    /// There is none, as with any other policy.
    NoResult,
    /// It fails like every object that stays, as in Kyverno's CLI.
    Fails,
}

/// The result of evaluating all policies on one object.
pub struct ObjectResult<'p> {
    /// The object before any mutation. For a JSON payload, it holds only a name.
    pub object: Value,
    /// The JSON payload before any mutation, if this is the result for one.
    pub payload: Option<Value>,
    pub findings: Vec<Finding<'p>>,
    /// One stage for each policy with mutate rules that matched, and then for each that pinned
    /// images.
    pub stages: Vec<MutationStage<'p>>,
}

/// The object after one policy's mutate rules, whether or not they changed it.
pub struct MutationStage<'p> {
    pub policy: &'p Policy,
    pub object: Value,
}

impl<'p> ObjectResult<'p> {
    /// The object or payload before any mutation.
    pub fn original(&self) -> &Value {
        self.payload.as_ref().unwrap_or(&self.object)
    }

    /// The object or payload after all mutations.
    pub fn patched(&self) -> &Value {
        self.stages
            .last()
            .map_or(self.original(), |stage| &stage.object)
    }

    pub fn patched_mut(&mut self) -> &mut Value {
        match self.stages.last_mut() {
            Some(stage) => &mut stage.object,
            None => &mut self.object,
        }
    }

    /// The other objects that generate and mutate-existing rules would create or change.
    pub fn effective_writes(&self) -> impl Iterator<Item = (&Finding<'p>, &Write)> {
        self.findings
            .iter()
            .flat_map(|finding| finding.writes.iter().map(move |write| (finding, write)))
            .filter(|(_, write)| write.kind != WriteKind::None)
    }
}

/// The rules of one policy in one phase.
struct Step<'p, 's> {
    phase: Phase,
    policy: &'p Policy,
    rules: &'s [&'p Rule],
    /// The object with the digests that earlier policies have pinned.
    pinned: Option<&'s Value>,
}

impl<'p, 's> Step<'p, 's> {
    fn new(phase: Phase, policy: &'p Policy, rules: &'s [&'p Rule]) -> Self {
        Self {
            phase,
            policy,
            rules,
            pinned: None,
        }
    }
}

/// The parts of a request that are the same for every policy.
struct BaseRequest<'r> {
    raw: &'r Value,
    /// Whether a real API server sent it. Such a request is never rebuilt from values.
    is_captured: bool,
    kind: Gvk<'r>,
    subresource: &'r str,
    /// Empty if no policy needs it.
    plural: String,
    /// Whether the user's roles are taken from the request. If not, the cluster is asked.
    has_roles: bool,
}

impl BaseRequest<'_> {
    /// The request that one policy sees. `overridden` replaces the raw request if values changed it
    /// for this policy, and `object` is the object as mutated so far.
    fn for_policy<'r>(
        &'r self,
        overridden: Option<&'r Value>,
        object: &'r Value,
    ) -> Option<Request<'r>> {
        let mut request = match overridden {
            Some(raw) => Request::new(raw)?,
            None => Request::new(self.raw)?.with_object(object),
        };
        request.kind = self.kind;
        request.subresource = self.subresource;
        if request.known_plural.is_empty() {
            request.known_plural = &self.plural;
        }
        request.roles = self.has_roles.then_some(overridden.unwrap_or(self.raw));
        Some(request)
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(
        set: &'a PolicySet,
        values: &'a Values,
        user: &'a User,
        cluster: &'a OfflineCluster,
    ) -> Self {
        Self {
            set,
            values,
            user,
            cluster,
            operation: None,
            unmatched_by_cleanup: UnmatchedByCleanup::NoResult,
        }
    }

    /// Evaluates objects in parallel. The results are in the same order.
    pub fn evaluate_all(&self, objects: Vec<Value>) -> Vec<ObjectResult<'a>> {
        objects
            .into_par_iter()
            .map(|object| self.evaluate(object))
            .collect()
    }

    /// Evaluates a request to create `object`.
    pub fn evaluate(&self, object: Value) -> ObjectResult<'a> {
        self.evaluate_in(object, &mut self.cluster.eval_context())
    }

    /// Like [`evaluate`](Self::evaluate). Evaluations that share `cx` see the same time, random
    /// numbers and lookup results.
    pub fn evaluate_in(&self, object: Value, cx: &mut EvalContext) -> ObjectResult<'a> {
        self.evaluate_request(self.create_request(object), cx, None)
    }

    /// Evaluates a request and traces every rule, including the rules for other kinds.
    pub fn trace(&self, request: Value) -> (ObjectResult<'a>, Vec<Trace>) {
        let mut traces = Vec::new();
        let mut cx = self.cluster.eval_context();
        let result = self.evaluate_request(request, &mut cx, Some(&mut traces));
        (result, traces)
    }

    /// Evaluates arbitrary JSON with the policies in JSON mode. In the result, the payload appears
    /// as an object called `name`.
    pub fn evaluate_payload(&self, name: &str, payload: Value) -> ObjectResult<'a> {
        let mut cx = self.cluster.eval_context();
        let mut findings = Vec::new();
        let mut stages = Vec::new();
        let mut current = payload.clone();
        for phase in Phase::ALL {
            for policy in self.set.policies() {
                if !policy.is_for_json_payloads {
                    continue;
                }
                let rules = policy.rules.iter().filter(|rule| rule.phase() == phase);
                let rules: Vec<_> = rules.collect();
                let request = Request::for_existing(&current);
                let step = Step::new(phase, policy, &rules);
                let evaluation = self.run_policy(step, request, &mut cx, None);
                if phase == Phase::Mutate && !evaluation.findings.is_empty() {
                    current = evaluation.patched.unwrap_or(current);
                    let object = with_whole_numbers(current.clone());
                    stages.push(MutationStage { policy, object });
                }
                findings.extend(evaluation.findings);
            }
        }
        for finding in &mut findings {
            if let Verdict::Fail(failure) = &mut finding.verdict {
                for difference in &mut failure.differences {
                    difference.actual = difference.actual.take().map(with_whole_numbers);
                }
            }
        }
        ObjectResult {
            object: json!({"metadata": {"name": name}}),
            payload: Some(with_whole_numbers(payload)),
            findings,
            stages,
        }
    }

    /// Builds the AdmissionRequest that would create `object`.
    pub fn create_request(&self, object: Value) -> Value {
        self.build_request(object, &mut Overrides::default())
    }

    /// The operation that policies see. Global values can override it, except in a captured
    /// request.
    pub fn operation_of<'r>(&'r self, request: &'r Value) -> &'r str {
        let is_captured = request.get("uid").is_some();
        match self.values.global_values.get("request.operation") {
            Some(Value::String(operation)) if !is_captured => operation,
            _ => request.text(&["operation"]),
        }
    }

    fn evaluate_request(
        &self,
        mut raw: Value,
        cx: &mut EvalContext,
        mut traces: Option<&mut Vec<Trace>>,
    ) -> ObjectResult<'a> {
        let original = raw.at(&["object"]);
        let base = self.base_request(&raw, cx);
        let mut findings = Vec::new();
        let mut stages = Vec::<MutationStage>::new();

        for phase in Phase::ALL {
            let candidates = if traces.is_some() {
                self.all_rules(phase)
            } else {
                self.rules_for_kind(phase, base.kind.kind)
            };
            // Rules for images all see the object as it was before any of them pinned it.
            let stages_before = stages.len();
            for (policy, rules) in candidates {
                let (seen, pinned) = match phase {
                    Phase::VerifyImages => stages.split_at(stages_before),
                    _ => (stages.as_slice(), &[][..]),
                };
                let object = seen.last().map_or(original, |stage| &stage.object);
                let pinned = pinned.last().map(|stage| &stage.object);
                cx.overrides = self.overrides(policy, phase, original.name());
                let mut overridden = None;
                if !base.is_captured && cx.overrides.all_rules.get("request").is_some() {
                    overridden = Some(self.build_request(object.clone(), &mut cx.overrides));
                }
                let Some(request) = base.for_policy(overridden.as_ref(), object) else {
                    continue;
                };

                let step = Step {
                    pinned,
                    ..Step::new(phase, policy, &rules)
                };
                let mut evaluation = self.run_policy(step, request, cx, traces.as_deref_mut());
                if phase == Phase::Background && !self.cluster.is_live() {
                    self.keep_given_targets(&mut evaluation.findings);
                }
                if phase == Phase::Mutate && !evaluation.findings.is_empty() {
                    let object = evaluation
                        .patched
                        .unwrap_or_else(|| request.subject().clone());
                    stages.push(MutationStage { policy, object });
                } else if let Some(object) = evaluation.patched
                    && &object != pinned.unwrap_or(request.object)
                {
                    stages.push(MutationStage { policy, object });
                }
                findings.extend(evaluation.findings);
            }
        }

        image_results::merge_findings(&mut findings);
        if self.unmatched_by_cleanup == UnmatchedByCleanup::Fails {
            self.add_unmatched_cleanups(&mut findings);
        }

        ObjectResult {
            object: raw.remove_at(&[], "object").unwrap_or_default(),
            payload: None,
            findings,
            stages,
        }
    }

    fn overrides(&self, policy: &Policy, phase: Phase, object_name: &str) -> Overrides {
        let mut overrides = self.values.overrides_for(policy, object_name);
        if phase == Phase::Delete {
            // Such a policy runs on existing objects, so there is no request to override.
            overrides.all_rules.remove_at(&[], "request");
        } else if let Some(operation) = self.operation {
            let name = operation.name().into();
            set_dotted(&mut overrides.all_rules, "request.operation", &name);
            for variables in overrides.by_rule.values_mut() {
                variables.remove_at(&["request"], "operation");
            }
        }
        overrides
    }

    /// Drops what a MutatingPolicy would write to the objects under evaluation. Its lookups find
    /// them, but its targets are only the objects that were given as such.
    fn keep_given_targets(&self, findings: &mut [Finding]) {
        for finding in findings {
            if is_cel_mutate_existing(finding.rule) {
                let inputs = &self.cluster.inputs;
                finding
                    .writes
                    .retain(|write| !inputs.contains(&write.object));
            }
        }
    }

    fn add_unmatched_cleanups(&self, findings: &mut Vec<Finding<'a>>) {
        for policy in self.set.policies() {
            if let Some(rule) = cleanup_rule(policy)
                && !findings.iter().any(|finding| ptr::eq(finding.rule, rule))
            {
                findings.push(Finding::outside_cleanup(policy, rule));
            }
        }
    }

    fn base_request<'r>(&'r self, raw: &'r Value, cx: &mut EvalContext) -> BaseRequest<'r> {
        // Only a request from an API server has a UID, and it names its own kind and subresource.
        let captured = if raw.get("uid").is_some() {
            Request::new(raw)
        } else {
            None
        };
        let (kind, subresource) = match captured {
            Some(request) => (request.kind, request.subresource),
            None => self.values.kind_and_subresource(raw.at(&["object"])),
        };
        let mut policies = self.set.policies().iter();
        let needs_plural = policies.any(|policy| policy.semantics().has_match_constraints);
        let plural = if needs_plural {
            self.cluster.plural(kind, cx)
        } else {
            String::new()
        };
        BaseRequest {
            raw,
            is_captured: captured.is_some(),
            kind,
            subresource,
            plural,
            has_roles: captured.is_none() || !self.cluster.is_live(),
        }
    }

    fn rules_for_kind(&self, phase: Phase, kind: &str) -> Vec<(&'a Policy, Vec<&'a Rule>)> {
        // Without targets, a MutatingPolicy has a result only for the admitted object.
        let has_targets = self.cluster.is_live() || !self.cluster.objects.is_empty();
        let runs = |rule: &&Rule| has_targets || !is_cel_mutate_existing(rule);
        self.set
            .candidates(phase, kind)
            .map(|(policy, rules)| (policy, rules.filter(runs).collect()))
            .collect()
    }

    fn all_rules(&self, phase: Phase) -> Vec<(&'a Policy, Vec<&'a Rule>)> {
        self.set
            .policies()
            .iter()
            .filter(|policy| !policy.is_for_json_payloads)
            .map(|policy| {
                let rules = policy.rules.iter().filter(|rule| rule.runs_in(phase));
                (policy.as_ref(), rules.collect())
            })
            .collect()
    }

    fn run_policy(
        &self,
        step: Step<'a, '_>,
        request: Request,
        cx: &mut EvalContext,
        traces: Option<&mut Vec<Trace>>,
    ) -> Evaluation<'a> {
        let Step {
            phase,
            policy,
            rules,
            pinned,
        } = step;
        // The closure runs again after each round of lookups, so each run needs a new tracer.
        let (evaluation, tracer) = self.cluster.resolve(cx, |cx| {
            let engine = Engine {
                set: self.set,
                cx,
                mode: Mode::Plan,
            };
            let tracer = traces.is_some().then(Tracer::default);
            let mut request = request;
            request.tracer = tracer.as_ref();
            let mut evaluation = Evaluation {
                findings: Vec::new(),
                patched: pinned.cloned(),
            };
            if let Some(rule) = cleanup_rule(policy)
                && !rules.is_empty()
            {
                let finding = engine.evaluate_cleanup_rule(policy, rule, &request)?;
                evaluation.findings.extend(finding);
            } else {
                engine.run_policy(
                    phase,
                    policy,
                    rules.iter().copied(),
                    &request,
                    &mut evaluation,
                )?;
            }
            Ok((evaluation, tracer))
        });
        if let (Some(traces), Some(tracer)) = (traces, tracer) {
            for trace in tracer.into_traces() {
                image_results::add_trace(traces, trace);
            }
        }
        evaluation
    }

    /// Builds the AdmissionRequest for an object.
    ///
    /// Overrides of `request.operation`, `request.object` and `request.oldObject` are moved into
    /// the request, so that `match` and patterns see them too, and not only variables.
    fn build_request(&self, object: Value, overrides: &mut Overrides) -> Value {
        let variables = &mut overrides.all_rules;
        let operation = match variables.text(&["request", "operation"]) {
            "UPDATE" => "UPDATE",
            "DELETE" => "DELETE",
            _ => "CREATE",
        };
        // For a Namespace, the API server sets `request.namespace` to the Namespace's name.
        let is_namespace = object.kind() == "Namespace" && object.namespace().is_empty();
        let namespace = if is_namespace {
            object.name()
        } else {
            object.namespace()
        };

        let mut request = json!({"operation": operation, "namespace": namespace});
        let fields = request.map_mut(&[]);
        fields.extend(self.user.request_fields());
        if operation != "CREATE" {
            fields.insert("oldObject".into(), object.clone());
            variables.remove_at(&["request"], "operation");
        }
        if operation != "DELETE" {
            fields.insert("object".into(), object);
        }
        for field in ["object", "oldObject"] {
            if let Some(object) = fields.get_mut(field)
                && let Some(overlay) = variables.remove_at(&["request"], field)
            {
                json::overlay(object, &overlay);
            }
        }
        request
    }
}

fn cleanup_rule(policy: &Policy) -> Option<&Rule> {
    let rule = policy.rules.first()?;
    matches!(rule.body, RuleBody::Cleanup).then_some(rule)
}

/// Whether it is the rule with which a MutatingPolicy changes its targets.
fn is_cel_mutate_existing(rule: &Rule) -> bool {
    matches!(&rule.body, RuleBody::MutateExisting(mutation) if matches!(mutation.patch, Patch::Cel(_)))
}
