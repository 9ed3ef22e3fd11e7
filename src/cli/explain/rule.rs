//! Explains one rule, from its finding, its trace and its source lines.

use lintel_compare::{diff, to_json_patch};
use lintel_engine::eval::{Finding, Verdict, WriteKind};
use lintel_engine::model::{Check, ExceptionId, Policy, Rule, RuleBody};
use lintel_engine::trace::{Note, Site, Topic, Trace};
use lintel_manifest::{Origin, PolicySources, SourceNode};
use lintel_object::{Fields, ObjectId, json, yaml};
use serde_json::Value;
use similar::TextDiff;

use super::explanation::{EXCLUDED, Edit, Mismatch, RuleExplanation, Step};
use crate::cli::offline::Environment;

const DIFF_CONTEXT_LINES: usize = 2;

/// The inputs that the explanations of all rules for one request share.
pub struct RuleExplainer<'a> {
    pub sources: &'a PolicySources,
    pub object_origin: Option<&'a Origin>,
    pub environment: &'a Environment,
}

impl RuleExplainer<'_> {
    /// `finding` is `None` if the rule did not apply, and `trace` is `None` if it was not
    /// evaluated.
    pub fn explain(
        &self,
        policy: &Policy,
        rule: &Rule,
        finding: Option<&Finding>,
        trace: Option<&Trace>,
    ) -> RuleExplanation {
        let source = self.sources.rule(policy, rule);
        let mut explanation = RuleExplanation {
            rule: rule.name.clone(),
            ..excluded(policy, &source)
        };
        if let Some(trace) = trace {
            explanation.steps = self.steps(trace, policy, &source);
        }
        let Some(finding) = finding else {
            explanation.message = self.reason_for_no_finding(policy, rule, trace);
            return explanation;
        };

        explanation.result = finding.status().name();
        explanation.denies = finding.denies();
        explanation.message = finding.message();
        explanation.steps.extend(admission_caveats(policy));
        explanation.differences = self.mismatches(finding, &source);
        if let Some(trace) = trace {
            explanation.writes = self.edits(finding, trace);
        }
        explanation
    }

    pub fn explain_policy_without_rules(&self, policy: &Policy) -> RuleExplanation {
        RuleExplanation {
            message: "it has no rule that a single request can decide".into(),
            ..excluded(policy, &self.sources.policy(policy))
        }
    }

    /// Why a rule has no finding. It is empty if the steps already show that.
    fn reason_for_no_finding(&self, policy: &Policy, rule: &Rule, trace: Option<&Trace>) -> String {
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

        if !last_test_held(trace, Topic::Match) || last_test_held(trace, Topic::Exclude) {
            String::new()
        } else if matches!(rule.body, RuleBody::Configure(_)) {
            let selection = self.template_selection(policy, rule);
            format!("the template selects other objects: {selection}")
        } else if matches!(rule.check(), Some(Check::Images(_))) {
            "the object has no image that the rule is for".into()
        } else if trace.notes.iter().any(|note| note.topic == Topic::Loop) {
            "no element of a loop was judged".into()
        } else {
            "a deletion has no object to check or to change".into()
        }
    }

    /// Lists the fields by which a ConfigurationPolicy's template selects objects.
    fn template_selection(&self, policy: &Policy, rule: &Rule) -> String {
        let template = self.sources.rule(policy, rule).value;
        let spec = self.sources.policy(policy).key("spec").value;
        let metadata = template.at(&["objectDefinition", "metadata"]);
        let fields = [
            ("name", metadata.at(&["name"])),
            ("namespace", metadata.at(&["namespace"])),
            ("objectSelector", template.at(&["objectSelector"])),
            ("namespaceSelector", spec.at(&["namespaceSelector"])),
        ];
        let present: Vec<_> = fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| format!("{name} {}", json::text(value)))
            .collect();
        present.join(", ")
    }

    fn steps(&self, trace: &Trace, policy: &Policy, rule: &SourceNode) -> Vec<Step> {
        let mut steps: Vec<_> = trace
            .notes
            .iter()
            .map(|note| self.step(note, policy, rule))
            .collect();
        if trace.omitted > 0 {
            steps.push(remark(format!("{} more steps are left out", trace.omitted)));
        }
        steps
    }

    fn step(&self, note: &Note, policy: &Policy, rule: &SourceNode) -> Step {
        let exception = note.exception.as_ref().map(|key| {
            self.sources
                .exception(&ExceptionId::for_policy(policy, key))
        });
        let mut expression = None;
        let node = match &note.site {
            Site::Rule => None,
            Site::Anchor(difference) => Some(rule.cause_of(difference)),
            Site::Condition(path) => {
                let condition = match &exception {
                    Some(exception) => exception.at(path),
                    None => self.sources.policy(policy).at(path),
                };
                let key = condition.value.text(&["key"]);
                if key.contains("{{") {
                    expression = Some(key.to_owned());
                }
                Some(condition)
            }
            Site::Filter(index, field) => {
                let block = match &exception {
                    Some(exception) => exception.key("spec").key(note.topic.name()),
                    None => rule.key(note.topic.name()),
                };
                filter_field(block, *index, field)
            }
        };
        Step {
            topic: note.topic.name(),
            holds: note.holds,
            text: note.text.clone(),
            expression,
            exception: note.exception.clone(),
            at: node.or(exception).and_then(|node| node.location()),
        }
    }

    fn mismatches(&self, finding: &Finding, rule: &SourceNode) -> Vec<Mismatch> {
        let mut mismatches = Vec::new();
        for (difference, text) in finding.differences() {
            mismatches.push(Mismatch {
                path: difference.path.pointer(),
                text,
                at: self
                    .object_origin
                    .map(|origin| origin.locate(&difference.path)),
                policy_at: rule.cause_in(finding, difference).location(),
            });
        }
        mismatches
    }

    fn edits(&self, finding: &Finding, trace: &Trace) -> Vec<Edit> {
        let mut edits = Vec::new();
        if let (Verdict::Pass(_), Some((before, after))) = (&finding.verdict, &trace.change) {
            edits.push(edit("mutate", before, after, trace));
        }
        for write in &finding.writes {
            let after = &write.object;
            match write.kind {
                WriteKind::Generate => edits.push(edit("generate", &Value::Null, after, trace)),
                WriteKind::Update { .. } => {
                    let before = self
                        .environment
                        .existing_object(&ObjectId::from_object(after));
                    edits.push(edit("update", &before, after, trace));
                }
                WriteKind::None => {}
            }
        }
        edits
    }
}

/// An explanation with no result and no details.
fn excluded(policy: &Policy, source: &SourceNode) -> RuleExplanation {
    RuleExplanation {
        policy: policy.id.clone(),
        rule: String::new(),
        at: source.location(),
        result: EXCLUDED,
        denies: false,
        message: String::new(),
        steps: Vec::new(),
        differences: Vec::new(),
        writes: Vec::new(),
    }
}

/// Remarks on why a cluster might not give this result at admission.
fn admission_caveats(policy: &Policy) -> Vec<Step> {
    let mut caveats = Vec::new();
    if !policy.admission {
        caveats.push(remark("this policy does not run at admission"));
    }
    if !policy.webhook.match_conditions.is_empty() {
        caveats.push(remark(
            "the API server would first test the policy's `matchConditions`, \
             which are not tested here",
        ));
    }
    caveats
}

fn remark(text: impl Into<String>) -> Step {
    Step {
        topic: "note",
        holds: None,
        text: text.into(),
        expression: None,
        exception: None,
        at: None,
    }
}

/// Whether the rule's own last test of a topic held. The tests of exceptions are ignored.
fn last_test_held(trace: &Trace, topic: Topic) -> bool {
    let last = trace
        .notes
        .iter()
        .rfind(|note| note.topic == topic && note.exception.is_none());
    last.is_some_and(|note| note.holds == Some(true))
}

/// Finds a field of the filter at `index` in a `match` or `exclude` block, or else the nearest node
/// above it.
fn filter_field<'a>(block: SourceNode<'a>, index: usize, field: &str) -> Option<SourceNode<'a>> {
    // A block without `any` or `all` is itself the only filter.
    let filter = block
        .first_of(&["any", "all"])
        .items()
        .nth(index)
        .unwrap_or(block);
    // The field is either in the filter itself, like `subjects`, or under `resources`.
    let node = filter.first_of(&[field, "resources"]).first_of(&[field]);
    (!node.value.is_null()).then_some(node)
}

/// `before` is null for a new object.
fn edit(verb: &'static str, before: &Value, after: &Value, trace: &Trace) -> Edit {
    let differences = diff(before, after);
    let paths = differences
        .iter()
        .filter(|difference| !difference.path.is_root())
        .map(|difference| difference.path.to_string())
        .collect();
    let shows_values = !trace.is_confidential && !after.is_secret();
    Edit {
        verb,
        object: ObjectId::from_object(after),
        paths,
        diff: shows_values.then(|| unified_diff(before, after)),
        patch: shows_values.then(|| to_json_patch(&differences)),
    }
}

fn unified_diff(before: &Value, after: &Value) -> String {
    let to_yaml = |object: &Value| match object {
        Value::Null => String::new(),
        _ => yaml::write(object),
    };
    TextDiff::from_lines(to_yaml(before), to_yaml(after))
        .unified_diff()
        .context_radius(DIFF_CONTEXT_LINES)
        .to_string()
}
