//! Rules against requests, from YAML to verdict.

mod autogen;
mod background;
mod cel;
mod configure;
mod context;
mod memory;
mod mutate;
mod reads;
mod samples;
mod secrets;
mod selection;
mod validate;

use jiff::Timestamp;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Answer, Lookup, LookupError, resolve_blocking};
use lintel_object::json;
use lintel_object::yaml::parse;
use serde_json::{Value, json};

use super::{Engine, Evaluation, Request};
use crate::dialect;
use crate::dialect::Document;
use crate::eval::Mode;
use crate::model::{Phase, PolicySet};

const PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";

fn yaml(text: &str) -> Value {
    parse(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn overlaid(mut base: Value, over: &str) -> Value {
    json::overlay(&mut base, &yaml(over));
    base
}

/// A ClusterPolicy named `p` with these rules.
fn cluster_policy(rules: &str) -> Value {
    let spec = json!({"background": false, "rules": yaml(&format!("[{rules}]"))});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec})
}

fn set_of(documents: &[Value]) -> PolicySet {
    let mut policies = Vec::new();
    let mut exceptions = Vec::new();
    for document in documents {
        match dialect::compile(document).unwrap().unwrap() {
            Document::Policy(policy) => policies.push(policy.into()),
            Document::Exception(exception) => exceptions.push(exception.into()),
            Document::Binding(_) => panic!("a binding is joined to its policy in a bundle"),
        }
    }
    PolicySet::new(policies, exceptions)
}

pub fn policy_set(rules: &str) -> PolicySet {
    set_of(&[cluster_policy(rules)])
}

/// A policy with one rule for Pods, named `r`.
fn pod_rule(fields: &str) -> PolicySet {
    policy_set(&format!("{{name: r, {PODS}, {fields}}}"))
}

/// The Pod `shop/web` with `fields` laid over it.
fn pod(fields: &str) -> Value {
    overlaid(
        yaml("{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, uid: u1}}"),
        fields,
    )
}

fn create(object: Value) -> Value {
    json!({"operation": "CREATE", "object": object, "oldObject": null, "userInfo": {"username": "ada", "groups": ["devs"]}})
}

fn update(old_object: Value, object: Value) -> Value {
    json!({"operation": "UPDATE", "object": object, "oldObject": old_object, "userInfo": {"username": "ada"}})
}

/// Runs a phase as the server does, and gives the lookups of each round too.
fn settle<'p>(
    set: &'p PolicySet,
    phase: Phase,
    written: &Value,
    answer: impl Fn(&Lookup) -> Answer,
) -> (Evaluation<'p>, Vec<Vec<Lookup>>) {
    let mut cx = EvalContext::at("2030-01-31T12:00:00Z".parse::<Timestamp>().unwrap());
    let mut rounds = Vec::new();
    let request = Request::new(written).unwrap();
    let evaluation = resolve_blocking(&mut cx, answer, |cx| {
        Engine {
            set,
            cx,
            mode: Mode::Plan,
        }
        .run(phase, &request, |_| true)
        .inspect_err(|need| rounds.push(need.lookups.iter().cloned().collect()))
    });
    (evaluation, rounds)
}

/// With every lookup failing.
fn run<'p>(set: &'p PolicySet, phase: Phase, written: &Value) -> Evaluation<'p> {
    settle(set, phase, written, |_| {
        Err(LookupError::failed("the cluster is away"))
    })
    .0
}

/// Each finding as `status: message`.
fn told(outcome: &Evaluation) -> Vec<String> {
    outcome
        .findings
        .iter()
        .map(|finding| format!("{}: {}", finding.status().name(), finding.message()))
        .collect()
}

/// The statuses of validating, joined by commas.
fn statuses(set: &PolicySet, written: &Value) -> String {
    let names: Vec<_> = run(set, Phase::Validate, written)
        .findings
        .iter()
        .map(|finding| finding.status().name())
        .collect();
    names.join(",")
}
