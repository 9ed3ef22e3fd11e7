//! A fuzz test that damages sample policies and objects at random, and evaluates those that still
//! compile. Nothing may panic, and the JSON Patch of a mutation must give the mutated object.
//!
//! Environment variables make a longer run:
//!
//! - `FUZZ_ROUNDS`: the number of cases.
//! - `FUZZ_SEED`: the seed of the random numbers.
//! - `FUZZ_CORPUS`: a folder with more YAML samples.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use jiff::Timestamp;
use lintel_compare::{diff, to_json_patch};
use lintel_expr::EvalContext;
use lintel_expr::lookup::{Lookup, Need, resolve_blocking};
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{Fields, json, yaml};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::dialect::Document;
use crate::eval::{Engine, Mode, Request, synthetic_request};
use crate::model::{Operation, Phase, Policy, PolicySet};
use crate::ocm::{Options, Part, Planner, Report};
use crate::{dialect, report};

/// The folders of the repository that hold samples.
const SAMPLE_FOLDERS: [&str; 3] = ["examples", "policies", "tests/samples"];
const MAX_SAMPLE_BYTES: usize = 20_000;
/// How many times more often an expression is damaged than a plain value.
const EXPRESSION_WEIGHT: usize = 8;

/// Tokens that tend to break a parser or a function, separated by spaces.
const EDGE_CASE_TOKENS: &str = "0 -1 -0 1e308 -9223372036854775808 9223372036854775807 \
    18446744073709551615u 99999999999999999999 0.0 1e-320 '' \"\" `` `-1` `1e30` `null` 'é' é \
    \u{1F600} \u{0} \\ % %999999d * ? . .. / ~ - ! | & , : ( ) [ ] [] [*] [::-1] [-9:] { } {} \
    {{ }} $ $( @ null nil true 1Ei 1e999 2562048h 1ns 9999-12-31T23:59:59Z";

/// The undamaged samples.
#[derive(Default)]
struct Corpus {
    policies: Vec<Value>,
    objects: Vec<Value>,
    /// Words from the expressions of all samples, so that any function can get any arguments.
    words: Vec<String>,
}

impl Corpus {
    fn load() -> Self {
        let mut folders: Vec<_> = SAMPLE_FOLDERS
            .iter()
            .map(|folder| format!("{}/../../{folder}", env!("CARGO_MANIFEST_DIR")))
            .collect();
        if let Ok(folder) = std::env::var("FUZZ_CORPUS") {
            folders.push(folder);
        }

        let mut corpus = Self::default();
        for folder in folders {
            for entry in WalkDir::new(folder).sort_by_file_name() {
                let path = entry.unwrap().into_path();
                if path.extension() == Some("yaml".as_ref())
                    && let Ok(text) = std::fs::read_to_string(path)
                    && text.len() < MAX_SAMPLE_BYTES
                {
                    corpus.add_documents(&text);
                    corpus.add_words(&text);
                }
            }
        }
        corpus.words.sort();
        corpus.words.dedup();
        corpus
    }

    fn add_documents(&mut self, text: &str) {
        for source in yaml::split(text) {
            let Ok(document) = source.parse(DuplicateKeys::LastWins) else {
                continue;
            };
            match dialect::compile(&document) {
                Ok(Some(Document::Policy(_))) => self.policies.push(document),
                Ok(None) if !document.name().is_empty() => self.objects.push(document),
                _ => {}
            }
        }
    }

    fn add_words(&mut self, text: &str) {
        // Go templates call functions without parentheses, so any word of theirs may be a function.
        let has_go_templates = text.contains("ConfigurationPolicy");
        let words = text
            .split_whitespace()
            .filter(|word| has_go_templates || word.contains('('))
            .flat_map(tokenize)
            .filter(|token| token.len() > 2);
        self.words.extend(words.map(str::to_owned));
    }
}

/// Splits text into runs of letters, digits and underscores, and single other characters.
fn tokenize(text: &str) -> Vec<&str> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut tokens = Vec::new();
    for piece in text.split_inclusive(is_separator) {
        let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
        tokens.push(word);
        tokens.push(separator);
    }
    tokens.retain(|token| !token.is_empty());
    tokens
}

/// Adds the JSON pointer of every node in `value`. Those of expressions are added several times.
fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (key, field) in value.entries(&[]) {
        let key = key.replace('~', "~0").replace('/', "~1");
        collect_pointers(field, format!("{pointer}/{key}"), pointers);
    }
    for (index, item) in value.list(&[]).iter().enumerate() {
        collect_pointers(item, format!("{pointer}/{index}"), pointers);
    }
    let is_expression = value.text(&[]).contains(['(', '{']);
    let weight = if is_expression { EXPRESSION_WEIGHT } else { 1 };
    pointers.extend(std::iter::repeat_n(pointer, weight));
}

/// The inputs of one round.
struct Case {
    policy: Value,
    object: Value,
    /// The policy as YAML text, damaged once more, for the YAML parser.
    policy_text: String,
}

struct Fuzzer {
    random: Rng,
    corpus: Corpus,
}

impl Fuzzer {
    fn next_case(&mut self) -> Case {
        let policy = self.random.choice(&self.corpus.policies).unwrap().clone();
        let object = self.pick_object_for(&policy);
        let policy_changes = self.random.usize(..3);
        let object_changes = self.random.usize(..3);

        let policy = self.damage(policy, policy_changes);
        let object = self.damage(object, object_changes);
        let policy_text = self.damage_text(&yaml::write(&policy));
        Case {
            policy,
            object,
            policy_text,
        }
    }

    /// Prefers an object whose kind the policy mentions, so that the policy is likely to match it.
    fn pick_object_for(&mut self, policy: &Value) -> Value {
        let policy_text = policy.to_string().to_lowercase();
        for _ in 0..50 {
            let object = self.random.choice(&self.corpus.objects).unwrap();
            if policy_text.contains(&format!("\"{}", object.kind().to_lowercase())) {
                return object.clone();
            }
        }
        self.corpus.objects[0].clone()
    }

    /// Replaces random nodes with damaged text, a copy of another node, or an edge case.
    fn damage(&mut self, mut value: Value, changes: usize) -> Value {
        for _ in 0..changes {
            let mut pointers = Vec::new();
            collect_pointers(&value, String::new(), &mut pointers);
            let target = self.random.choice(&pointers).unwrap();
            let other = self.random.choice(&pointers).unwrap();

            let replacement = match (value.pointer(target).unwrap(), self.random.u8(..10)) {
                (Value::String(text), ..7) => self.damage_text(text).into(),
                (_, 7) => value.pointer(other).unwrap().clone(),
                _ => self.edge_case_value(),
            };
            *value.pointer_mut(target).unwrap() = replacement;
        }
        value
    }

    fn edge_case_value(&mut self) -> Value {
        let values = [
            json!(null),
            json!([]),
            json!({}),
            json!(""),
            json!(i64::MIN),
            json!(u64::MAX),
            json!(1e300),
            json!([null, []]),
        ];
        self.random.choice(values).unwrap()
    }

    /// Deletes, repeats or replaces up to two adjacent tokens.
    fn damage_text(&mut self, text: &str) -> String {
        let mut tokens = tokenize(text);
        let start = self.random.usize(..=tokens.len());
        let end = (start + self.random.usize(..3)).min(tokens.len());
        let replacement = match self.random.u8(..8) {
            0 => Vec::new(),
            1 => tokens[start..end].repeat(self.random.choice([2, 3, 700]).unwrap()),
            2..5 => vec![self.random.choice(&self.corpus.words).unwrap().as_str()],
            _ => {
                let edge_cases: Vec<_> = EDGE_CASE_TOKENS.split(' ').collect();
                vec![self.random.choice(edge_cases).unwrap()]
            }
        };
        tokens.splice(start..end, replacement);
        tokens.concat()
    }
}

/// Evaluates in a cluster where every lookup finds `object`.
fn resolve_with<T>(object: &Value, evaluate: impl Fn(&EvalContext) -> Result<T, Need>) -> T {
    let mut cx = EvalContext::at("2030-01-31T12:00:00Z".parse().unwrap());
    let answer = |lookup: &Lookup| {
        let value = match lookup {
            Lookup::List { .. } => json!([object]),
            Lookup::Kind { .. } => json!({"plural": "things", "namespaced": true}),
            _ => object.clone(),
        };
        Ok(value.into())
    };
    resolve_blocking(&mut cx, answer, evaluate)
}

/// Returns the number of findings.
fn run_case(case: &Case) -> usize {
    exercise_yaml(case);
    let policy = match dialect::compile(&case.policy) {
        Ok(Some(Document::Policy(policy))) => *policy,
        Err(error) => dialect::broken(&case.policy, &error),
        Ok(_) => return 0,
    };
    exercise_planner(&policy, case);
    exercise_engine(policy, &case.object)
}

fn exercise_yaml(case: &Case) {
    for document in yaml::split(&case.policy_text) {
        if document.parse(DuplicateKeys::Reject).is_ok() {
            // Any result is fine, as long as there is no panic.
            let _ = yaml::Outline::parse(document.text);
        }
    }

    let from_yaml = yaml::parse(&yaml::write(&case.object)).unwrap();
    let from_json = yaml::parse(&case.object.to_string()).unwrap();
    assert!(json::equal(&from_yaml, &from_json));
}

/// Plans the changes and the status of a ConfigurationPolicy. Other policies have no plan.
fn exercise_planner(policy: &Policy, case: &Case) {
    let Some(policy) = &policy.configuration else {
        return;
    };
    let mut report = Report::default();
    report.merge(resolve_with(&case.object, |cx| {
        let planner = Planner {
            policy,
            cx,
            options: Options::default(),
        };
        planner.plan(&Part::POLICY, &report)
    }));
    resolve_with(&case.object, |cx| {
        let planner = Planner {
            policy,
            cx,
            options: Options::default(),
        };
        planner.status_updates(&report, &case.policy)
    });
}

/// Evaluates every phase, and returns the number of findings.
fn exercise_engine(policy: Policy, object: &Value) -> usize {
    let set = PolicySet::new(vec![policy.into()], Vec::new());
    let request = synthetic_request(object, Operation::Create);
    let request = Request::new(&request).unwrap();

    let mut finding_count = 0;
    for phase in [
        Phase::Mutate,
        Phase::VerifyImages,
        Phase::Validate,
        Phase::Background,
        Phase::Delete,
    ] {
        let evaluation = resolve_with(object, |cx| {
            let engine = Engine {
                set: &set,
                cx,
                mode: Mode::Plan,
            };
            engine.run(phase, &request, |_| true)
        });

        // Messages are built on demand, so build them here.
        for finding in &evaluation.findings {
            finding.reasons();
            report::to_result(finding, Timestamp::UNIX_EPOCH);
        }
        finding_count += evaluation.findings.len();

        if let Some(patched) = evaluation.patched {
            let mut copy = object.clone();
            json_patch::patch(&mut copy, &to_json_patch(&diff(object, &patched))).unwrap();
            assert!(json::equal(&copy, &patched));
        }
    }
    finding_count
}

fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn fuzz() {
    let rounds = number_from_env("FUZZ_ROUNDS", 1_500);
    let mut fuzzer = Fuzzer {
        random: Rng::with_seed(number_from_env("FUZZ_SEED", 7)),
        corpus: Corpus::load(),
    };

    let mut finding_count = 0;
    let mut failures = Vec::new();
    for _ in 0..rounds {
        let case = fuzzer.next_case();
        match catch_unwind(AssertUnwindSafe(|| run_case(&case))) {
            Ok(count) => finding_count += count as u64,
            Err(_) => failures.push(format!("{}\n{}", case.policy, case.object)),
        }
    }

    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(
        finding_count > rounds / 5,
        "only {finding_count} findings: too few samples reach the rules"
    );
}

#[test]
fn damaged_policies_and_objects_cause_no_panic() {
    // Deeply nested input needs the stack size that lintel's own threads have.
    let thread = std::thread::Builder::new().stack_size(lintel_object::STACK_SIZE);
    thread.spawn(fuzz).unwrap().join().unwrap();
}
