//! Damages policies and objects at random, and runs what still loads. Nothing may panic, and a
//! patch must give the mutated object. `FUZZ_ROUNDS`, `FUZZ_SEED` and `FUZZ_CORPUS`, a folder of
//! further samples, make a longer run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use lintel_compare::{diff, to_patch};
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Lookup, Need, resolve_blocking};
use lintel_object::{Fields, json, yaml};
use serde_json::{Value, json};

use crate::dialect::Document;
use crate::eval::{Engine, Mode, Request, synthetic_request};
use crate::model::{Operation, Phase, PolicySet};
use crate::ocm::{Options, Part, Planner, Report};
use crate::{dialect, report};

/// What tends to break a parser or a function.
const AWKWARD: &str = "0 -1 -0 1e308 -9223372036854775808 9223372036854775807 18446744073709551615u 99999999999999999999 \
    0.0 1e-320 '' \"\" `` `-1` `1e30` `null` 'é' é \u{1F600} \u{0} \\ % %999999d * ? . .. / ~ - ! | & , : ( ) [ ] [] [*] [::-1] \
    [-9:] { } {} {{ }} $ $( @ null nil true 1Ei 1e999 2562048h 1ns 9999-12-31T23:59:59Z";

struct Fuzzer {
    random: Rng,
    policies: Vec<Value>,
    objects: Vec<Value>,
    /// Of all the samples, so that any function may meet any arguments.
    words: Vec<String>,
}

/// Runs of letters and digits, and each other character by itself.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let pieces = text.split_inclusive(|c| !is_word(c));
    pieces
        .flat_map(|piece| {
            <[_; 2]>::from(piece.split_at(piece.trim_end_matches(|c| !is_word(c)).len()))
        })
        .filter(|it| !it.is_empty())
        .collect()
}

fn nodes(value: &Value, pointer: String, all: &mut Vec<String>) {
    let fields = value
        .entries(&[])
        .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it));
    let items = value
        .list(&[])
        .iter()
        .enumerate()
        .map(|(index, it)| (index.to_string(), it));
    for (step, it) in fields.chain(items) {
        nodes(it, format!("{pointer}/{step}"), all);
    }
    // Expressions are picked far more often than plain values.
    let weight = if value.text(&[]).contains(['(', '{']) {
        8
    } else {
        1
    };
    all.extend(std::iter::repeat_n(pointer, weight));
}

impl Fuzzer {
    fn new(seed: u64) -> Self {
        let own = ["examples", "policies", "tests/samples"]
            .map(|folder| format!("{}/../../{folder}", env!("CARGO_MANIFEST_DIR")));
        let folders = own.into_iter().chain(std::env::var("FUZZ_CORPUS"));
        let files = folders
            .flat_map(|it| walkdir::WalkDir::new(it).sort_by_file_name())
            .map(Result::unwrap);
        let texts = files
            .filter(|it| it.path().extension() == Some("yaml".as_ref()))
            .filter_map(|it| std::fs::read_to_string(it.path()).ok());
        let mut fuzzer = Self {
            random: Rng::with_seed(seed),
            policies: Vec::new(),
            objects: Vec::new(),
            words: Vec::new(),
        };
        for text in texts.filter(|text| text.len() < 20_000) {
            for document in yaml::split(&text)
                .iter()
                .filter_map(|it| it.parse(yaml::DuplicateKeys::LastWins).ok())
            {
                match dialect::compile(&document) {
                    Ok(Some(Document::Policy(_))) => fuzzer.policies.push(document),
                    Ok(None) if !document.name().is_empty() => fuzzer.objects.push(document),
                    _ => {}
                }
            }
            let calls = text
                .split_whitespace()
                .filter(|word| word.contains('(') || text.contains("ConfigurationPolicy"));
            fuzzer.words.extend(
                calls
                    .flat_map(tokens)
                    .filter(|word| word.len() > 2)
                    .map(str::to_owned),
            );
        }
        fuzzer.words.sort();
        fuzzer.words.dedup();
        fuzzer
    }

    fn text(&mut self, text: &str) -> String {
        let mut tokens = tokens(text);
        let at = self.random.usize(..=tokens.len());
        let end = (at + self.random.usize(..3)).min(tokens.len());
        let fresh = match self.random.u8(..8) {
            0 => Vec::new(),
            1 => tokens[at..end].repeat(self.random.choice([2, 3, 700]).unwrap()),
            2..5 => vec![self.random.choice(&self.words).unwrap().as_str()],
            _ => vec![
                self.random
                    .choice(Vec::from_iter(AWKWARD.split(' ')))
                    .unwrap(),
            ],
        };
        tokens.splice(at..end, fresh);
        tokens.concat()
    }

    fn damaged(&mut self, sample: &Value, times: usize) -> Value {
        let mut value = sample.clone();
        for _ in 0..times {
            let mut all = Vec::new();
            nodes(&value, String::new(), &mut all);
            let [target, other] = [0; 2].map(|_| self.random.choice(&all).unwrap());
            let fresh = match (value.pointer(target).unwrap(), self.random.u8(..10)) {
                (Value::String(text), ..7) => self.text(text).into(),
                (_, 7) => value.pointer(other).unwrap().clone(),
                _ => self
                    .random
                    .choice([
                        json!(null),
                        json!([]),
                        json!({}),
                        json!(""),
                        json!(i64::MIN),
                        json!(u64::MAX),
                        json!(1e300),
                        json!([null, []]),
                    ])
                    .unwrap(),
            };
            *value.pointer_mut(target).unwrap() = fresh;
        }
        value
    }

    /// A policy, and an object that it is likely to be about.
    fn case(&mut self) -> [Value; 2] {
        let policy = self.random.choice(&self.policies).unwrap().clone();
        let text = policy.to_string().to_lowercase();
        let mut picks =
            std::iter::repeat_with(|| self.random.choice(&self.objects).unwrap()).take(50);
        let object = picks
            .find(|it| text.contains(&format!("\"{}", it.kind().to_lowercase())))
            .unwrap_or(&self.objects[0])
            .clone();
        let times = [0; 2].map(|_| self.random.usize(..3));
        [
            self.damaged(&policy, times[0]),
            self.damaged(&object, times[1]),
        ]
    }
}

/// Every lookup finds the object itself.
fn settle<T>(object: &Value, evaluate: impl Fn(&EvalContext) -> Result<T, Need>) -> T {
    let mut cx = EvalContext::at("2030-01-31T12:00:00Z".parse().unwrap());
    let answer = |lookup: &Lookup| {
        let found = match lookup {
            Lookup::List { .. } => json!([object]),
            Lookup::Kind { .. } => json!({"plural": "things", "namespaced": true}),
            _ => object.clone(),
        };
        Ok(found.into())
    };
    resolve_blocking(&mut cx, answer, evaluate)
}

/// Gives how many rules had something to say.
fn exercise([document, object]: &[Value; 2]) -> usize {
    assert!(json::equal(
        &yaml::parse(&yaml::write(object)).unwrap(),
        &yaml::parse(&object.to_string()).unwrap()
    ));
    let policy = match dialect::compile(document) {
        Ok(Some(Document::Policy(policy))) => policy,
        Err(fault) => dialect::broken(document, &fault),
        _ => return 0,
    };
    if let Some(policy) = &policy.configuration {
        let mut report = Report::default();
        report.merge(settle(object, |cx| {
            Planner {
                policy,
                cx,
                options: Options::default(),
            }
            .plan(&Part::POLICY, &report)
        }));
        settle(object, |cx| {
            Planner {
                policy,
                cx,
                options: Options::default(),
            }
            .updates(&report, document)
        });
    }
    let set = PolicySet::new(vec![policy.into()], Vec::new());
    let written = synthetic_request(object, Operation::Create);
    let request = Request::new(&written).unwrap();
    let mut count = 0;
    for phase in [
        Phase::Mutate,
        Phase::Validate,
        Phase::Background,
        Phase::Delete,
    ] {
        let outcome = settle(object, |cx| {
            Engine {
                set: &set,
                cx,
                mode: Mode::Plan,
            }
            .run(phase, &request, |_| true)
        });
        count += outcome
            .findings
            .iter()
            .map(|it| {
                (
                    it.reasons(),
                    report::result(it, jiff::Timestamp::UNIX_EPOCH),
                )
            })
            .collect::<Vec<_>>()
            .len();
        if let Some(patched) = outcome.patched {
            let mut copy = object.clone();
            let patch = to_patch(&diff(object, &patched));
            json_patch::patch(
                &mut copy,
                &serde_json::from_value::<json_patch::Patch>(patch).unwrap(),
            )
            .unwrap();
            assert!(json::equal(&copy, &patched));
        }
    }
    count
}

#[test]
fn damaged_policies_and_objects_cause_no_panic() {
    let setting =
        |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let run = move || {
        let mut fuzzer = Fuzzer::new(setting("FUZZ_SEED", 7));
        let rounds = setting("FUZZ_ROUNDS", 1_500);
        let mut findings = 0;
        let mut failures = Vec::new();
        for _ in 0..rounds {
            let case = fuzzer.case();
            let text = fuzzer.text(&yaml::write(&case[0]));
            let all = || {
                let readable = yaml::split(&text)
                    .into_iter()
                    .filter(|it| it.parse(yaml::DuplicateKeys::Reject).is_ok());
                for document in readable {
                    drop(yaml::Outline::parse(document.text));
                }
                exercise(&case)
            };
            match catch_unwind(AssertUnwindSafe(all)) {
                Ok(count) => findings += count as u64,
                Err(_) => failures.push(format!("{}\n{}", case[0], case[1])),
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n\n"));
        assert!(
            findings > rounds / 5,
            "only {findings} findings: the samples no longer reach the rules"
        );
    };
    std::thread::Builder::new()
        .stack_size(lintel_object::STACK_SIZE)
        .spawn(run)
        .unwrap()
        .join()
        .unwrap();
}
