//! Parsing, validating and mutating one review, without HTTP, logs or metrics.
//!
//! ```sh
//! cargo bench -p lintel-engine -- mutate
//! ```
//!
//! The inputs are the default ones of `benches/compare`.

#![allow(
    clippy::disallowed_methods,
    clippy::indexing_slicing,
    clippy::unwrap_used,
    reason = "a benchmark reads files, and fails by panicking"
)]

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use lintel_compare::{diff, to_json_patch};
use lintel_engine::dialect::{self, Document};
use lintel_engine::eval::{Engine, Evaluation, Mode, Request};
use lintel_engine::model::{Phase, PolicySet};
use lintel_expr::{Budget, EvalContext};
use lintel_object::partial::{self, Detail};
use lintel_object::yaml::{self, DuplicateKeys};
use serde_json::Value;

/// The allocator of the `lintel` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn read(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benches/inputs");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

fn load_policies(name: &str) -> PolicySet {
    let mut policies = Vec::new();
    for source in yaml::split(&read(&format!("{name}.yaml"))) {
        let document = source.parse(DuplicateKeys::Reject).unwrap();
        if let Some(Document::Policy(policy)) = dialect::compile(&document).unwrap() {
            policies.push(policy.into());
        }
    }
    PolicySet::new(policies, Vec::new())
}

/// The request of a review, parsed as the server would parse it for these policies.
fn load_request(name: &str, set: &PolicySet, phase: Phase) -> Value {
    let body = read(&format!("{name}.json"));
    let choose = |_: &Value| set.needed_detail(phase, "Pod");
    partial::parse_review(body.as_bytes(), &choose).unwrap()["request"].take()
}

fn with_containers(mut request: Value, count: usize) -> Value {
    let containers = &mut request["object"]["spec"]["containers"];
    let copies = containers.as_array().unwrap().iter().cycle().cloned();
    let renamed = copies.zip(0..count).map(|(mut container, number)| {
        container["name"] = format!("container-{number}").into();
        container
    });
    *containers = renamed.collect();
    request
}

fn evaluate<'p>(set: &'p PolicySet, phase: Phase, request: &Value) -> Evaluation<'p> {
    let mut cx = EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
    cx.budget = Budget::Full;
    let engine = Engine {
        set,
        cx: &cx,
        mode: Mode::Trigger,
    };
    let request = Request::new(request).unwrap();
    engine.run(phase, &request, |_| true).unwrap()
}

fn parse(criterion: &mut Criterion) {
    let set = load_policies("pod-security");
    for name in ["pod-compliant", "pod-update-label"] {
        let body = read(&format!("{name}.json"));
        for (level, detail) in [
            ("identity", Detail::Identity),
            ("pod-security", set.needed_detail(Phase::Validate, "Pod")),
            ("without-managed-fields", Detail::WithoutManagedFields),
            ("whole", Detail::Whole),
        ] {
            criterion.bench_function(&format!("parse/{name}/{level}"), |bencher| {
                bencher.iter(|| partial::parse_review(body.as_bytes(), &|_| detail).unwrap())
            });
        }
    }
}

fn validate(criterion: &mut Criterion) {
    for policies in ["pod-security", "pod-security-cel", "validate"] {
        let set = load_policies(policies);
        let load = |name| load_request(name, &set, Phase::Validate);
        for (name, request) in [
            ("compliant", load("pod-compliant")),
            ("violating", load("pod-violating")),
            (
                "200-containers",
                with_containers(load("pod-compliant"), 200),
            ),
        ] {
            criterion.bench_function(&format!("validate/{policies}/{name}"), |bencher| {
                bencher.iter(|| evaluate(&set, Phase::Validate, &request))
            });
        }
    }
}

fn mutate(criterion: &mut Criterion) {
    let set = load_policies("mutate");
    for count in [2, 20, 200] {
        let request = with_containers(load_request("pod-compliant", &set, Phase::Mutate), count);
        criterion.bench_function(&format!("mutate/{count}-containers"), |bencher| {
            bencher.iter(|| {
                let patched = evaluate(&set, Phase::Mutate, &request).patched.unwrap();
                to_json_patch(&diff(&request["object"], &patched))
            })
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = parse, validate, mutate
}
criterion_main!(benches);
