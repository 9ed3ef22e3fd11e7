//! Tests that compile policies from YAML and evaluate requests against them, one topic to a file.
//! This file has the helpers that they share.

mod autogen;
mod background;
mod cel_deletions;
mod cel_denials;
mod cel_exceptions;
mod cel_generation;
mod cel_mutations;
mod cel_rules;
mod cel_templates;
mod cel_validations;
mod configuration_policy;
mod context;
mod exceptions;
mod images;
mod matching;
mod memory;
mod mutate;
mod partial_parsing;
mod reads;
mod secrets;
mod validate;

use jiff::Timestamp;
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Answer, Lookup, LookupError, resolve_blocking};
use lintel_object::{Fields, json};
use serde_json::{Value, json};

use super::{Engine, Evaluation, Mode, Request};
use crate::dialect::{self, Document};
use crate::model::{Exception, Phase, PolicySet};

/// A whole YAML node, either as text or already parsed.
trait Node {
    fn to_value(&self) -> Value;
}

impl Node for str {
    fn to_value(&self) -> Value {
        yaml(self)
    }
}

impl Node for String {
    fn to_value(&self) -> Value {
        yaml(self)
    }
}

impl Node for Value {
    fn to_value(&self) -> Value {
        self.clone()
    }
}

fn yaml(text: &str) -> Value {
    lintel_object::yaml::parse(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// Parses a YAML list, such as a table of test cases.
fn yaml_list(text: &str) -> Vec<Value> {
    match yaml(text) {
        Value::Array(items) if !items.is_empty() => items,
        _ => panic!("expected a list with items: {text}"),
    }
}

/// Merges `changes` into `base`. Maps are merged, and any other value is replaced.
fn overlaid(mut base: Value, changes: &(impl Node + ?Sized)) -> Value {
    json::overlay(&mut base, &changes.to_value());
    base
}

/// A ClusterPolicy named `p`. Unless a rule says otherwise, it is named `r` and matches Pods.
fn policy_with_rules(rules: Vec<Value>) -> Value {
    let defaults = yaml(
        "
        name: r
        match:
          any:
            - resources:
                kinds: [Pod]
        ",
    );
    let with_defaults = |mut rule: Value| {
        for (field, default) in defaults.entries(&[]) {
            rule.map_mut(&[]).entry(field).or_insert(default.clone());
        }
        rule
    };
    let rules: Vec<_> = rules.into_iter().map(with_defaults).collect();
    json!({
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "p"},
        "spec": {"background": false, "rules": rules},
    })
}

fn policy_with_rule(rule: &(impl Node + ?Sized)) -> Value {
    policy_with_rules(vec![rule.to_value()])
}

/// A ClusterPolicy whose rule denies every Pod.
fn deny_all_policy() -> Value {
    policy_with_rule("validate: {deny: {}}")
}

/// Turns a ClusterPolicy into a Policy in the namespace `shop`.
fn namespaced(policy: Value) -> Value {
    overlaid(
        policy,
        "
        kind: Policy
        metadata:
          namespace: shop
        ",
    )
}

/// A policy of `policies.kyverno.io` named `p`. Unless `spec` says otherwise, it matches Pods.
fn cel_policy(kind: &str, spec: &(impl Node + ?Sized)) -> Value {
    let defaults = yaml(
        "
        matchConstraints:
          resourceRules:
            - apiGroups: ['']
              apiVersions: [v1]
              operations: ['*']
              resources: [pods]
        ",
    );
    json!({
        "apiVersion": "policies.kyverno.io/v1",
        "kind": kind,
        "metadata": {"name": "p", "namespace": "shop"},
        "spec": overlaid(defaults, spec),
    })
}

/// Compiles policies and exceptions into a set.
fn compile(documents: &[Value]) -> PolicySet {
    let mut policies = Vec::new();
    let mut exceptions = Vec::new();
    for document in documents {
        match dialect::compile(document).unwrap().unwrap() {
            Document::Policy(policy) => policies.push(policy.into()),
            Document::Exception(exception) => exceptions.push(exception.into()),
            Document::Binding(_) => panic!("this helper does not join bindings to policies"),
        }
    }
    PolicySet::new(policies, exceptions)
}

/// Compiles [`policy_with_rule`] into a set.
fn compile_rule(rule: &(impl Node + ?Sized)) -> PolicySet {
    compile(&[policy_with_rule(rule)])
}

/// Compiles an exception that applies only in `namespace`.
fn confined_exception(document: &Value, namespace: &str) -> Exception {
    let mut exception = dialect::compile_exception(document).unwrap();
    exception.confined_to = Some(namespace.into());
    exception
}

/// The Pod `shop/web`, with no spec.
fn pod() -> Value {
    yaml(
        "
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          namespace: shop
          uid: u1
        ",
    )
}

fn pod_with(changes: &(impl Node + ?Sized)) -> Value {
    overlaid(pod(), changes)
}

fn create(object: Value) -> Value {
    json!({
        "operation": "CREATE",
        "object": object,
        "oldObject": null,
        "userInfo": {"username": "ada", "groups": ["devs"]},
    })
}

/// The request that creates the Namespace `shop`. The API server sets `namespace` to its name.
fn create_namespace() -> Value {
    let namespace = yaml(
        "
        apiVersion: v1
        kind: Namespace
        metadata:
          name: shop
        ",
    );
    overlaid(create(namespace), "namespace: shop")
}

fn update(old_object: Value, object: Value) -> Value {
    json!({
        "operation": "UPDATE",
        "object": object,
        "oldObject": old_object,
        "userInfo": {"username": "ada"},
    })
}

/// Evaluates a phase as the server does, with `answer` as the cluster. Also returns the lookups
/// that each round asked for.
fn run_in_rounds<'p>(
    set: &'p PolicySet,
    phase: Phase,
    request: &Value,
    answer: impl Fn(&Lookup) -> Answer,
) -> (Evaluation<'p>, Vec<Vec<Lookup>>) {
    let mut cx = EvalContext::at("2030-01-31T12:00:00Z".parse::<Timestamp>().unwrap());
    let request = Request::new(request).unwrap();
    let mut rounds = Vec::new();
    let evaluation = resolve_blocking(&mut cx, answer, |cx| {
        let engine = Engine {
            set,
            cx,
            mode: Mode::Plan,
        };
        engine
            .run(phase, &request, |_| true)
            .inspect_err(|need| rounds.push(need.lookups.iter().cloned().collect()))
    });
    (evaluation, rounds)
}

/// Evaluates a phase with `answer` as the cluster.
fn run_with<'p>(
    set: &'p PolicySet,
    phase: Phase,
    request: &Value,
    answer: impl Fn(&Lookup) -> Answer,
) -> Evaluation<'p> {
    let (evaluation, _) = run_in_rounds(set, phase, request, answer);
    evaluation
}

/// Evaluates a phase in which every lookup fails.
fn run<'p>(set: &'p PolicySet, phase: Phase, request: &Value) -> Evaluation<'p> {
    run_with(set, phase, request, unreachable_cluster)
}

fn unreachable_cluster(_: &Lookup) -> Answer {
    Err(LookupError::failed("the cluster is unreachable"))
}

/// A cluster that gives the same answer to every lookup.
fn always(answer: Value) -> impl Fn(&Lookup) -> Answer {
    move |_| Ok(answer.clone().into())
}

/// Each finding as `status: message`.
fn results(evaluation: &Evaluation) -> Vec<String> {
    evaluation
        .findings
        .iter()
        .map(|finding| format!("{}: {}", finding.status().name(), finding.message()))
        .collect()
}

/// The statuses of the findings, joined by commas.
fn statuses(evaluation: &Evaluation) -> String {
    let names: Vec<_> = evaluation
        .findings
        .iter()
        .map(|finding| finding.status().name())
        .collect();
    names.join(",")
}

/// The [`statuses`] of the validate phase, in which every lookup fails.
fn validate(set: &PolicySet, request: &Value) -> String {
    statuses(&run(set, Phase::Validate, request))
}
