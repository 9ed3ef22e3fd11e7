//! Findings and traces, joined with the lines of the policies. The JSON output is this, and the
//! text is a view of it.

use lintel_compare::{Difference, diff, to_patch};
use lintel_engine::dialect::classic::exception::ExceptionId;
use lintel_engine::eval::{Finding, Request, Verdict, WriteKind};
use lintel_engine::model::{Policy, Rule, RuleBody};
use lintel_engine::trace::{Note, Site, Topic, Trace};
use lintel_manifest::{Location, Origin, PolicySources, SourceNode};
use lintel_object::{FieldPath, Fields, ObjectId, json, yaml};
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use crate::cli::offline::{Environment, Evaluator};

pub const EXCLUDED: &str = "excluded";

#[derive(Serialize)]
pub struct Account {
    pub operation: String,
    pub object: ObjectId,
    pub at: Option<Location>,
    pub allowed: bool,
    /// In the order in which they ran.
    pub rules: Vec<RuleAccount>,
}

#[derive(Default, Serialize)]
pub struct RuleAccount {
    pub policy: String,
    pub rule: String,
    pub at: Option<Location>,
    /// A status, or `excluded` for a rule that is not about the request.
    pub result: &'static str,
    pub denies: bool,
    pub message: String,
    pub steps: Vec<Step>,
    pub differences: Vec<Mismatch>,
    /// To the object itself, and then to others.
    pub writes: Vec<Edit>,
}

#[derive(Serialize)]
pub struct Step {
    pub topic: &'static str,
    pub holds: Option<bool>,
    pub text: String,
    /// The key of a condition, as it is written.
    pub expression: Option<String>,
    pub exception: Option<String>,
    pub at: Option<Location>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mismatch {
    pub path: String,
    pub text: String,
    pub at: Option<Location>,
    pub policy_at: Option<Location>,
}

#[derive(Serialize)]
pub struct Edit {
    /// `mutate`, `update` or `generate`.
    pub verb: &'static str,
    pub object: ObjectId,
    /// The fields that change. Where a Secret is involved, that is all that is told.
    pub paths: Vec<String>,
    pub diff: Option<String>,
    pub patch: Option<Value>,
}

struct Teller<'a> {
    written: &'a PolicySources,
    origin: Option<&'a Origin>,
    environment: &'a Environment,
}

impl Account {
    pub fn of(
        request: Value,
        origin: Option<&Origin>,
        judge: &Evaluator,
        written: &PolicySources,
        environment: &Environment,
    ) -> Self {
        let seen = Request::new(&request);
        let object = seen.map(|it| {
            let namespace = if it.is_namespace() {
                ""
            } else {
                it.namespace()
            };
            ObjectId::new(&it.kind.api_version(), it.kind.kind, namespace, it.name())
        });
        let operation = judge.operation_of(&request).into();
        let (judgement, traces) = judge.traced(request);
        let teller = Teller {
            written,
            origin,
            environment,
        };
        let mut rules = Vec::new();
        for policy in judge.set.policies() {
            let trace_of = |rule: &Rule| {
                traces
                    .iter()
                    .enumerate()
                    .find(|(_, it)| it.policy == policy.key && it.rule == rule.name)
            };
            let is_for_other_kinds =
                |rule: &Rule| trace_of(rule).is_some_and(|(_, trace)| is_for_other_kinds(trace));
            let originals: Vec<_> = policy
                .rules
                .iter()
                .map(|rule| written.rule(policy, rule).path)
                .collect();
            for (index, (rule, original)) in policy.rules.iter().zip(&originals).enumerate() {
                // A rule and its copies for Pod controllers are one to their author. The one for
                // this kind speaks.
                let family = policy.rules.iter().zip(&originals).enumerate();
                let mut family = family.filter(|(_, (other, it))| {
                    *it == original && other.binding() == rule.binding()
                });
                if is_for_other_kinds(rule)
                    && family.any(|(at, (it, _))| at < index || !is_for_other_kinds(it))
                {
                    continue;
                }
                let finding = judgement
                    .findings
                    .iter()
                    .find(|finding| std::ptr::eq(finding.rule, rule));
                let (turn, trace) = trace_of(rule).unzip();
                rules.push((
                    turn.unwrap_or(usize::MAX),
                    teller.rule(policy, rule, finding, trace),
                ));
            }
            if policy.rules.is_empty() {
                let message = "it has no rule that a single request can decide".into();
                let at = written.policy(policy).place();
                let policy = policy.key.clone();
                rules.push((
                    usize::MAX,
                    RuleAccount {
                        policy,
                        at,
                        result: EXCLUDED,
                        message,
                        ..RuleAccount::default()
                    },
                ));
            }
        }
        rules.sort_by_key(|(turn, _)| *turn);
        Self {
            operation,
            object: object.unwrap_or_default(),
            at: origin.map(|origin| origin.locate(&FieldPath::ROOT)),
            allowed: !judgement.findings.iter().any(Finding::denies),
            rules: rules.into_iter().map(|(_, rule)| rule).collect(),
        }
    }
}

fn is_for_other_kinds(trace: &Trace) -> bool {
    trace.notes.iter().all(|note| {
        matches!(note.site, Site::Filter(_, "kinds") | Site::Rule) && note.holds == Some(false)
    })
}

impl Teller<'_> {
    fn rule(
        &self,
        policy: &Policy,
        rule: &Rule,
        finding: Option<&Finding>,
        trace: Option<&Trace>,
    ) -> RuleAccount {
        let part = self.written.rule(policy, rule);
        let mut steps: Vec<_> = trace
            .iter()
            .flat_map(|it| &it.notes)
            .map(|note| self.step(note, policy, &part))
            .collect();
        let mut remark = |text: String| {
            steps.push(Step {
                topic: "note",
                holds: None,
                text,
                expression: None,
                exception: None,
                at: None,
            });
        };
        if let Some(trace) = trace.filter(|trace| trace.omitted > 0) {
            remark(format!("{} more steps are left out", trace.omitted));
        }
        if finding.is_some() && !policy.admission {
            remark("this policy does not run at admission".into());
        }
        if finding.is_some() && !policy.webhook.match_conditions.is_empty() {
            remark("the API server would first test the policy's `matchConditions`, which are not tested here".into());
        }
        let mismatch = |(difference, text): (&Difference, String)| Mismatch {
            path: difference.path.pointer(),
            text,
            at: self.origin.map(|origin| origin.locate(&difference.path)),
            policy_at: part.cause_of(difference).place(),
        };
        RuleAccount {
            policy: policy.key.clone(),
            rule: rule.name.clone(),
            at: part.place(),
            result: finding.map_or(EXCLUDED, |finding| finding.status().name()),
            denies: finding.is_some_and(Finding::denies),
            message: finding.map_or_else(|| self.silence(policy, rule, trace), Finding::message),
            steps,
            differences: finding
                .iter()
                .flat_map(|it| it.differences())
                .map(mismatch)
                .collect(),
            writes: finding
                .zip(trace)
                .map(|(finding, trace)| self.edits(finding, trace))
                .unwrap_or_default(),
        }
    }

    /// Why a rule has no finding, where its steps do not say.
    fn silence(&self, policy: &Policy, rule: &Rule, trace: Option<&Trace>) -> String {
        if policy.is_for_json_payloads {
            return "it is for JSON payloads; use `apply --json`".into();
        }
        let Some(trace) = trace else {
            let cause = if policy.applies_one_rule {
                "decided, and `applyRules` is One"
            } else {
                "is in error"
            };
            return format!("it was not reached: an earlier rule of the policy {cause}");
        };
        let last = |topic| {
            trace
                .notes
                .iter()
                .rfind(|it| it.topic == topic && it.exception.is_none())
                .and_then(|it| it.holds)
        };
        let is_excluded = last(Topic::Exclude) == Some(true);
        match &rule.body {
            _ if last(Topic::Match) != Some(true) || is_excluded => String::new(),
            RuleBody::Configure(_) => {
                let template = self.written.rule(policy, rule);
                let spec = self.written.policy(policy).key("spec");
                let metadata = template.value.at(&["objectDefinition", "metadata"]);
                let parts = [
                    ("name", metadata.at(&["name"])),
                    ("namespace", metadata.at(&["namespace"])),
                    ("objectSelector", template.value.at(&["objectSelector"])),
                    ("namespaceSelector", spec.value.at(&["namespaceSelector"])),
                ];
                let given = parts
                    .iter()
                    .filter(|(_, it)| !it.is_null())
                    .map(|(key, it)| format!("{key} {}", json::text(it)));
                format!(
                    "the template selects other objects: {}",
                    Vec::from_iter(given).join(", ")
                )
            }
            _ if trace.notes.iter().any(|note| note.topic == Topic::Loop) => {
                "no element of a loop was judged".into()
            }
            _ => "a deletion has no object to check or to change".into(),
        }
    }

    fn step(&self, note: &Note, policy: &Policy, rule: &SourceNode) -> Step {
        let document = match &note.exception {
            Some(key) => self
                .written
                .exception(&ExceptionId::for_policy(policy, key)),
            None => self.written.policy(policy),
        };
        let part = match &note.site {
            Site::Rule => None,
            Site::Condition(path) => Some(document.at(path)),
            Site::Anchor(difference) => Some(rule.cause_of(difference)),
            Site::Filter(index, field) => {
                let owner = if note.exception.is_some() {
                    document.key("spec")
                } else {
                    rule.clone()
                };
                let block = owner.key(note.topic.name());
                let filter = block
                    .first_of(&["any", "all"])
                    .items()
                    .nth(*index)
                    .unwrap_or(block);
                let filter = filter.first_of(&[field, "resources"]).first_of(&[field]);
                Some(filter).filter(|filter| !filter.value.is_null())
            }
        };
        let key = part
            .as_ref()
            .filter(|_| matches!(note.site, Site::Condition(_)))
            .map(|it| it.value.text(&["key"]));
        Step {
            topic: note.topic.name(),
            holds: note.holds,
            text: note.text.clone(),
            expression: key.filter(|key| key.contains("{{")).map(str::to_owned),
            exception: note.exception.clone(),
            at: part
                .or(note.exception.as_ref().map(|_| document))
                .and_then(|part| part.place()),
        }
    }

    fn edits(&self, finding: &Finding, trace: &Trace) -> Vec<Edit> {
        let own = trace
            .change
            .iter()
            .filter(|_| matches!(finding.verdict, Verdict::Pass(_)));
        let own = own.map(|(before, after)| edit("mutate", before, after, trace));
        let others = finding
            .writes
            .iter()
            .filter(|write| write.change != WriteKind::None)
            .map(|write| match write.change {
                WriteKind::Update { .. } => edit(
                    "update",
                    &self
                        .environment
                        .stored(&ObjectId::from_object(&write.object)),
                    &write.object,
                    trace,
                ),
                _ => edit("generate", &Value::Null, &write.object, trace),
            });
        own.chain(others).collect()
    }
}

fn edit(verb: &'static str, before: &Value, after: &Value, trace: &Trace) -> Edit {
    let differences = diff(before, after);
    let is_shown = !trace.is_confidential && !after.is_secret();
    let text = |object: &Value| {
        if object.is_null() {
            String::new()
        } else {
            yaml::write(object)
        }
    };
    let lines = || {
        TextDiff::from_lines(text(before), text(after))
            .unified_diff()
            .context_radius(2)
            .to_string()
    };
    Edit {
        verb,
        object: ObjectId::from_object(after),
        paths: differences
            .iter()
            .filter(|it| !it.path.is_root())
            .map(|it| it.path.to_string())
            .collect(),
        diff: is_shown.then(lines),
        patch: is_shown.then(|| to_patch(&differences)),
    }
}
