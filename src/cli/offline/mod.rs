//! Judging objects outside admission, as a cluster would: mutate, then validate, then generate.

mod cluster;
mod context;
mod environment;
mod live;
pub mod nulls;
mod values;

use std::path::PathBuf;

use lintel_engine::eval::{Engine, Evaluation, Finding, Mode, Request};
use lintel_engine::model::{Phase, Policy, PolicySet, Rule};
use lintel_engine::trace::{Trace, Tracer};
use lintel_expr::EvalContext;
use lintel_expr::overrides::Overrides;
use lintel_manifest::{Bundle, Item, STDIN};
use lintel_object::kinds::{Gvk, KindSelector, is_cluster_scoped};
use lintel_object::{Fields, json};
use rayon::prelude::*;
use serde_json::{Value, json};

pub use self::cluster::OfflineCluster;
pub use self::context::read_payload;
pub use self::environment::{Environment, Flags};
pub use self::live::Live;
pub use self::values::{User, Values};

pub struct Evaluator<'a> {
    pub set: &'a PolicySet,
    pub values: &'a Values,
    pub user: &'a User,
    pub world: &'a OfflineCluster,
}

/// All that the policies made of one object.
pub struct ObjectResult<'p> {
    pub object: Value,
    pub findings: Vec<Finding<'p>>,
    /// The object after each policy that has mutate rules for it.
    pub stages: Vec<(&'p Policy, Value)>,
}

impl ObjectResult<'_> {
    pub fn patched(&self) -> &Value {
        self.stages
            .last()
            .map_or(&self.object, |(_, object)| object)
    }
}

/// The objects of a bundle. As in Kyverno's CLI, one without a namespace is in `default`, whatever
/// its kind.
pub fn objects(bundle: Bundle) -> Vec<Value> {
    for warning in bundle.warnings.iter() {
        super::terminal::complain("warning", warning);
    }
    bundle
        .items
        .into_iter()
        .map(|Item { value, .. }| in_a_namespace(value))
        .collect()
}

/// Standard input can be read only once.
pub fn refuse_shared_stdin(lists: &[&[PathBuf]]) -> anyhow::Result<()> {
    let readers = lists
        .iter()
        .filter(|paths| paths.iter().any(|path| path.as_os_str() == STDIN))
        .count();
    anyhow::ensure!(
        readers < 2,
        "policies and manifests cannot both come from standard input"
    );
    Ok(())
}

/// A manifest as `apply` and `test` evaluate it: without nulls, and in `default` unless it names a
/// namespace.
pub fn in_a_namespace(mut object: Value) -> Value {
    nulls::remove(&mut object);
    if object.namespace().is_empty() {
        object
            .map_mut(&["metadata"])
            .insert("namespace".into(), "default".into());
    }
    object
}

/// As `kubectl` would send it: in `namespace`, or `default`, unless it names its own or its kind
/// has none.
pub fn as_sent(mut object: Value, namespace: &str) -> Value {
    nulls::remove(&mut object);
    if object.namespace().is_empty()
        && !is_cluster_scoped(&KindSelector::from_gvk(Gvk::from_object(&object)))
    {
        let namespace = if namespace.is_empty() {
            "default"
        } else {
            namespace
        };
        object
            .map_mut(&["metadata"])
            .insert("namespace".into(), namespace.into());
    }
    object
}

impl<'a> Evaluator<'a> {
    pub fn all(&self, objects: Vec<Value>) -> Vec<ObjectResult<'a>> {
        objects
            .into_par_iter()
            .map(|object| self.one(object))
            .collect()
    }

    pub fn one(&self, object: Value) -> ObjectResult<'a> {
        self.knowing(object, &mut self.world.eval_context())
    }

    /// Two judgements that share their facts see the same clock, random numbers and lookups.
    pub fn knowing(&self, object: Value, cx: &mut EvalContext) -> ObjectResult<'a> {
        self.request(self.creation(object), cx, None)
    }

    /// The request that would create an object.
    pub fn creation(&self, object: Value) -> Value {
        self.written_request(object, &mut Overrides::default())
    }

    /// That of the request, unless it is made up and the values name another.
    pub fn operation_of<'r>(&'r self, request: &'r Value) -> &'r str {
        let given = self
            .values
            .global_values
            .get("request.operation")
            .and_then(Value::as_str);
        given
            .filter(|_| request.get("uid").is_none())
            .unwrap_or(request.text(&["operation"]))
    }

    /// With a tracer, and with every rule, even those that are for other kinds.
    pub fn traced(&self, request: Value) -> (ObjectResult<'a>, Vec<Trace>) {
        let mut traces = Vec::new();
        (
            self.request(request, &mut self.world.eval_context(), Some(&mut traces)),
            traces,
        )
    }

    /// JSON of any shape, by the policies that are for that. Its results go by `name`.
    pub fn payload(&self, name: &str, payload: &Value) -> ObjectResult<'a> {
        let findings = self.world.resolve(&mut self.world.eval_context(), |cx| {
            let engine = Engine {
                set: self.set,
                cx,
                mode: Mode::Plan,
            };
            let mut outcome = Evaluation::default();
            for policy in self
                .set
                .policies()
                .iter()
                .filter(|policy| policy.is_for_json_payloads)
            {
                engine.run_policy(
                    policy,
                    policy.rules.iter(),
                    &Request::about(payload),
                    &mut outcome,
                )?;
            }
            Ok(outcome.findings)
        });
        ObjectResult {
            object: json!({"metadata": {"name": name}}),
            findings,
            stages: Vec::new(),
        }
    }

    /// Without a kind, all the rules of the phase.
    fn rules(&self, phase: Phase, kind: Option<&str>) -> Vec<(&'a Policy, Vec<&'a Rule>)> {
        let in_phase = |policy: &'a Policy| {
            (
                policy,
                policy
                    .rules
                    .iter()
                    .filter(|it| it.phase() == phase)
                    .collect(),
            )
        };
        match kind {
            Some(kind) => self
                .set
                .candidates(phase, kind)
                .map(|(policy, rules)| (policy, rules.collect()))
                .collect(),
            None => self
                .set
                .policies()
                .iter()
                .filter(|it| !it.is_for_json_payloads)
                .map(|it| in_phase(it))
                .collect(),
        }
    }

    fn request(
        &self,
        mut plain: Value,
        cx: &mut EvalContext,
        mut traces: Option<&mut Vec<Trace>>,
    ) -> ObjectResult<'a> {
        let mut findings = Vec::new();
        let mut stages = Vec::<(&Policy, Value)>::new();
        let object = plain.at(&["object"]);
        // One that an API server sent says itself what it is about, and a cluster knows its
        // requester's roles.
        let captured = plain.get("uid").and_then(|_| Request::new(&plain));
        let (kind, subresource) = captured.map_or_else(
            || self.values.parent_of(object),
            |it| (it.kind, it.subresource),
        );
        let has_constraints = self
            .set
            .policies()
            .iter()
            .any(|policy| policy.dialect.is_cel());
        let plural = if has_constraints {
            self.world.plural(kind, cx)
        } else {
            String::new()
        };
        let has_roles = captured.is_none() || self.world.cluster.is_none();
        for phase in [
            Phase::Mutate,
            Phase::Validate,
            Phase::Background,
            Phase::Delete,
        ] {
            for (policy, rules) in self.rules(phase, traces.is_none().then_some(kind.kind)) {
                let current = stages.last().map_or(object, |(_, object)| object);
                // A DeletingPolicy looks at stored objects, so there is no request for values to
                // describe.
                let takes_values = phase != Phase::Delete;
                cx.overrides = if takes_values {
                    self.values.for_policy(policy, object.name())
                } else {
                    Overrides::default()
                };
                let own = (captured.is_none() && cx.overrides.all_rules.get("request").is_some())
                    .then(|| self.written_request(current.clone(), &mut cx.overrides));
                let request = own.as_ref().map_or_else(
                    || Request::new(&plain).map(|it| it.with_object(current)),
                    Request::new,
                );
                let Some(mut request) = request else { continue };
                (request.kind, request.subresource) = (kind, subresource);
                if request.known_plural.is_empty() {
                    request.known_plural = &plural;
                }
                request.roles = has_roles.then(|| own.as_ref().unwrap_or(&plain));
                let (outcome, tracer) = self.world.resolve(cx, |cx: &EvalContext| {
                    let engine = Engine {
                        set: self.set,
                        cx,
                        mode: Mode::Plan,
                    };
                    let mut outcome = Evaluation::default();
                    let tracer = traces.is_some().then(Tracer::default);
                    let mut request = request;
                    request.tracer = tracer.as_ref();
                    engine.run_policy(policy, rules.iter().copied(), &request, &mut outcome)?;
                    Ok((outcome, tracer))
                });
                if let Some((traces, tracer)) = traces.as_mut().zip(tracer) {
                    traces.extend(tracer.into_traces());
                }
                if phase == Phase::Mutate && !outcome.findings.is_empty() {
                    stages.push((
                        policy,
                        outcome.patched.unwrap_or_else(|| request.subject().clone()),
                    ));
                }
                findings.extend(outcome.findings);
            }
        }
        ObjectResult {
            object: plain.remove_at(&[], "object").unwrap_or_default(),
            findings,
            stages,
        }
    }

    /// The request for an object. What values say of the operation and the objects is taken out of
    /// `given` and made true, so that matching and patterns see it as well as variables.
    fn written_request(&self, object: Value, given: &mut Overrides) -> Value {
        let operation = Some(given.all_rules.text(&["request", "operation"]))
            .filter(|it| matches!(*it, "UPDATE" | "DELETE"));
        // For a Namespace, an API server gives its own name there.
        let is_namespace = object.kind() == "Namespace" && object.namespace().is_empty();
        let namespace = if is_namespace {
            object.name()
        } else {
            object.namespace()
        };
        let mut request =
            json!({"operation": operation.unwrap_or("CREATE"), "namespace": namespace});
        let fields = request.map_mut(&[]);
        fields.extend(self.user.fields());
        fields.extend(operation.map(|_| ("oldObject".into(), object.clone())));
        fields.extend((operation != Some("DELETE")).then(|| ("object".into(), object)));
        if operation.is_some() {
            given.all_rules.remove_at(&["request"], "operation");
        }
        for field in ["object", "oldObject"] {
            if let Some((real, values)) = fields
                .get_mut(field)
                .and_then(|real| Some((real, given.all_rules.remove_at(&["request"], field)?)))
            {
                json::overlay(real, &values);
            }
        }
        request
    }
}
