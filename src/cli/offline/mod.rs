//! Judging objects outside admission, for `apply` and `test`: mutate, then validate, then generate, as a cluster would.

mod values;
mod world;

use rayon::prelude::*;
use serde_json::{Value, json};

pub use self::values::{User, Values};
pub use self::world::World;
use crate::bundle::{Bundle, Item};
use crate::engine::{Engine, Finding, Outcome, Request};
use crate::facts::{Facts, StandIns};
use crate::object::{Fields, json};
use crate::policy::{Phase, Policy, PolicySet};

pub struct Judge<'a> {
    pub set: &'a PolicySet,
    pub values: &'a Values,
    pub user: &'a User,
    pub world: &'a World,
}

/// All that the policies made of one object.
pub struct Judgement<'p> {
    pub object: Value,
    pub findings: Vec<Finding<'p>>,
    /// The object after each policy that has mutate rules for it.
    pub stages: Vec<(&'p Policy, Value)>,
}

impl Judgement<'_> {
    pub fn patched(&self) -> &Value {
        self.stages.last().map_or(&self.object, |(_, object)| object)
    }
}

/// The objects of a bundle. As in Kyverno's CLI, one without a namespace is in `default`, whatever its kind.
pub fn objects(bundle: Bundle) -> Vec<Value> {
    bundle.warnings.iter().for_each(|warning| super::terminal::complain("warning", warning));
    bundle.items.into_iter().map(|Item { value, .. }| in_a_namespace(value)).collect()
}

pub fn in_a_namespace(mut object: Value) -> Value {
    if object.namespace().is_empty() {
        object.map_mut(&["metadata"]).insert("namespace".into(), "default".into());
    }
    object
}

impl<'a> Judge<'a> {
    pub fn all(&self, objects: Vec<Value>) -> Vec<Judgement<'a>> {
        objects.into_par_iter().map(|object| self.one(object)).collect()
    }

    pub fn one(&self, object: Value) -> Judgement<'a> {
        let (mut findings, mut stages) = (Vec::new(), Vec::<(&Policy, Value)>::new());
        let (mut facts, mut plain) = (self.world.facts(), self.written_request(object, &mut StandIns::default()));
        let object = plain.at(&["object"]);
        let (kind, subresource) = self.values.parent_of(object);
        for phase in [Phase::Mutate, Phase::Validate, Phase::Background] {
            for (policy, rules) in self.set.candidates(phase, kind.kind) {
                let (current, rules) = (stages.last().map_or(object, |(_, object)| object), Vec::from_iter(rules));
                facts.stand_ins = self.values.for_policy(policy, object.name());
                let own = facts
                    .stand_ins
                    .all_rules
                    .get("request")
                    .is_some()
                    .then(|| self.written_request(current.clone(), &mut facts.stand_ins));
                let request =
                    own.as_ref().map_or_else(|| Request::new(&plain).map(|it| it.with_object(current)), Request::new);
                let Some(mut request) = request else { continue };
                (request.kind, request.subresource, request.roles) =
                    (kind, subresource, Some(own.as_ref().unwrap_or(&plain)));
                let outcome = self.world.settle(&mut facts, |facts: &Facts| {
                    let (engine, mut outcome) = (Engine { set: self.set, facts, plans: true }, Outcome::default());
                    engine.run_policy(policy, rules.iter().copied(), &request, &mut outcome).map(|()| outcome)
                });
                if phase == Phase::Mutate && !outcome.findings.is_empty() {
                    stages.push((policy, outcome.patched.unwrap_or_else(|| request.subject().clone())));
                }
                findings.extend(outcome.findings);
            }
        }
        Judgement { object: plain.remove_at(&[], "object").unwrap_or_default(), findings, stages }
    }

    /// The request for an object. What values say of the operation and the objects is taken out of `given` and
    /// made true, so that matching and patterns see it as well as variables.
    fn written_request(&self, object: Value, given: &mut StandIns) -> Value {
        let operation =
            Some(given.all_rules.text(&["request", "operation"])).filter(|it| matches!(*it, "UPDATE" | "DELETE"));
        let mut request = json!({"operation": operation.unwrap_or("CREATE"), "namespace": object.namespace()});
        let fields = request.map_mut(&[]);
        fields.extend(self.user.fields());
        fields.extend(operation.map(|_| ("oldObject".into(), object.clone())));
        fields.extend((operation != Some("DELETE")).then(|| ("object".into(), object)));
        if operation.is_some() {
            given.all_rules.remove_at(&["request"], "operation");
        }
        for field in ["object", "oldObject"] {
            if let Some((real, values)) =
                fields.get_mut(field).and_then(|real| Some((real, given.all_rules.remove_at(&["request"], field)?)))
            {
                json::overlay(real, &values);
            }
        }
        request
    }
}
