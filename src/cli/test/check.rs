//! One expectation against what happened.

use std::collections::HashMap;

use lintel_compare::diff;
use lintel_engine::eval::{Finding, Status, Write, WriteKind};
use lintel_engine::model::{Phase, Policy};
use lintel_object::{FieldError, FieldPath, Fields, ObjectId, yaml};
use serde_json::Value;
use similar::TextDiff;

use super::file::Expectation;
use super::index::Index;
use crate::cli::offline::{ObjectResult, in_a_namespace};

/// Among more objects than this, a wrong name gets no suggestions: each would cost a pass over them
/// all.
const MAX_SUGGESTIONS: usize = 200;

/// The objects of a result's `patchedResources` and `generatedResource` files.
pub type Wanted = HashMap<ObjectId, Value>;

pub struct Row {
    pub policy: String,
    pub rule: String,
    pub resource: String,
    pub is_ok: bool,
    pub reason: String,
    /// A status, or `excluded` where the rule gave none.
    pub actual: &'static str,
    pub message: String,
    /// From the wanted object to the one that came out.
    pub diff: String,
}

struct Checker<'a> {
    expectation: &'a Expectation,
    /// The objects that patching or generating must give, if the expectation names a file of them.
    wanted: Option<&'a Wanted>,
    policies: Vec<&'a Policy>,
}

pub fn rows(expectation: &Expectation, wanted: Option<&Wanted>, index: &Index) -> Vec<Row> {
    let checker = Checker {
        expectation,
        wanted,
        policies: policies(expectation, index),
    };
    let names = expectation.names();

    let rules: Vec<_> = checker
        .policies
        .iter()
        .flat_map(|policy| &policy.rules)
        .map(|rule| rule.name.as_str())
        .collect();
    if checker.policies.is_empty() {
        let known: Vec<_> = index
            .set
            .policies()
            .iter()
            .map(|policy| policy.name.as_str())
            .collect();
        return vec![checker.not_found(&names.join(","), "policy", &expectation.policy, &known)];
    }
    if !checker
        .policies
        .iter()
        .any(|it| it.rules.iter().any(|rule| checker.is_about(it, &rule.name)))
    {
        return vec![checker.not_found(&names.join(","), "rule", &expectation.rule, &rules)];
    }
    let few_judgements = if index.judgements.len() <= MAX_SUGGESTIONS {
        index.judgements
    } else {
        &[]
    };
    let mut rows = Vec::new();
    let mut has_known_name = false;
    for name in &names {
        // A test may name what a rule writes, in place of its trigger.
        let found = match index.objects.get(name) {
            [] => checker.rows_of_writes(index.writes.get(name)),
            subjects => checker.rows_of(subjects, name),
        };
        has_known_name |= !found.is_empty();
        if found.is_empty() {
            let known: Vec<_> = few_judgements.iter().map(|it| it.object.name()).collect();
            rows.push(checker.not_found(name, "resource", name, &known));
        }
        rows.extend(found);
    }
    if names.is_empty() {
        rows.extend(checker.rows_of(&Vec::from_iter(index.judgements), ""));
    } else if !has_known_name {
        // Kyverno then applies the result to every object, and those rows help to find the right
        // name.
        rows.extend(checker.rows_of(&Vec::from_iter(few_judgements), ""));
    }
    if rows.is_empty() {
        let reason = "Not found: the test has no resource".into();
        rows.push(Row {
            is_ok: false,
            reason,
            ..checker.row(&Value::Null, None, String::new())
        });
    }
    rows
}

/// Policies of several kinds may share a name. An `is...Policy` flag picks among them, or else the
/// rule's name does.
fn policies<'a>(expectation: &Expectation, index: &Index<'a>) -> Vec<&'a Policy> {
    let named = match index.policies_by_title.get(&expectation.policy) {
        [] => index
            .policies_by_name
            .get(expectation.policy.rsplit('/').next().unwrap_or_default()),
        exact => exact,
    };
    let is_picked = |policy: &&Policy| match expectation.policy_kind() {
        Some(kind) => kind == policy.kind.trim_start_matches("Namespaced"),
        None => !policy.dialect.is_cel() && policy.rule(&expectation.rule).is_some(),
    };
    let picked: Vec<_> = named.iter().copied().filter(is_picked).collect();
    if picked.is_empty() {
        named.to_vec()
    } else {
        picked
    }
}

impl Checker<'_> {
    /// A policy in CEL has no rules to name.
    fn is_about(&self, policy: &Policy, rule: &str) -> bool {
        let copy = |prefix: &str| {
            format!("{prefix}{}", self.expectation.rule)
                .chars()
                .take(63)
                .eq(rule.chars())
        };
        policy.dialect.is_cel()
            || self.expectation.rule.is_empty()
            || ["", "autogen-", "autogen-cronjob-"].into_iter().any(copy)
    }

    fn is_ours(&self, finding: &Finding) -> bool {
        self.policies
            .iter()
            .any(|policy| std::ptr::eq(*policy, finding.policy))
            && self.is_about(finding.policy, &finding.rule.name)
    }

    fn findings<'j>(&self, judgement: &'j ObjectResult) -> impl Iterator<Item = &'j Finding<'j>> {
        judgement
            .findings
            .iter()
            .filter(|finding| self.is_ours(finding))
    }

    /// Objects of several kinds may share a name. Those of the expected kind that have a result
    /// count, or else those of any kind that have one.
    fn rows_of(&self, subjects: &[&ObjectResult], name: &str) -> Vec<Row> {
        let judged: Vec<_> = subjects
            .iter()
            .filter(|it| self.findings(it).next().is_some())
            .collect();
        let is_of_kind =
            |it: &ObjectResult| self.expectation.kind.rsplit('/').next() == Some(it.object.kind());
        let is_narrowed = !name.is_empty() && judged.iter().any(|it| is_of_kind(it));
        let mut rows = Vec::new();
        for judgement in judged
            .into_iter()
            .filter(|it| !is_narrowed || is_of_kind(it))
        {
            for finding in self.findings(judgement) {
                rows.extend(self.rows_of_finding(judgement, finding));
            }
        }
        if rows.is_empty() {
            rows.extend(
                subjects
                    .iter()
                    .map(|it| self.row(&it.object, None, String::new())),
            );
        }
        rows
    }

    fn rows_of_finding(&self, judgement: &ObjectResult, finding: &Finding) -> Vec<Row> {
        let own = self.row(&judgement.object, Some(finding.status()), finding.message());
        let stage = judgement
            .stages
            .iter()
            .find(|(policy, _)| std::ptr::eq(*policy, finding.policy));
        match (finding.rule.phase(), stage) {
            (Phase::Mutate, Some((_, patched))) => {
                vec![self.compared(own, patched, finding.status() == Status::Pass)]
            }
            (Phase::Background, _) if finding.status() != Status::Error => {
                // One trigger may make several objects, each with an expectation and a file of its
                // own.
                let is_listed = |object: &Value| {
                    self.wanted
                        .is_some_and(|wanted| counterpart(wanted, object).is_some())
                };
                let has_listed = finding.writes.iter().any(|write| is_listed(&write.object));
                let writes = finding
                    .writes
                    .iter()
                    .filter(|write| !has_listed || is_listed(&write.object));
                let mut rows: Vec<_> = writes
                    .map(|write| self.row_of_write(finding, write))
                    .collect();
                if rows.is_empty() && finding.status() == Status::Pass && self.wanted.is_some() {
                    return vec![Row {
                        is_ok: false,
                        reason: "Nothing was generated".into(),
                        ..own
                    }];
                }
                rows.extend(
                    (rows.is_empty() || finding.rule.body.rule_type() == "mutate").then_some(own),
                );
                rows
            }
            _ => vec![own],
        }
    }

    fn rows_of_writes(&self, writes: &[(&Finding, &Write)]) -> Vec<Row> {
        let ours = writes.iter().filter(|(finding, _)| self.is_ours(finding));
        ours.map(|(finding, write)| self.row_of_write(finding, write))
            .collect()
    }

    fn row_of_write(&self, finding: &Finding, write: &Write) -> Row {
        let status = if write.change == WriteKind::None {
            Status::Skip
        } else {
            Status::Pass
        };
        self.compared(
            self.row(&write.object, Some(status), finding.message()),
            &write.object,
            status == Status::Pass,
        )
    }

    /// No result is as good as a skip.
    fn row(&self, object: &Value, status: Option<Status>, message: String) -> Row {
        let Expectation {
            policy,
            rule,
            result,
            ..
        } = self.expectation;
        let actual = status.map_or("excluded", Status::name);
        let is_ok = status.unwrap_or(Status::Skip) == *result;
        let reason = match status {
            _ if !is_ok => format!(
                "Want {}, got {}",
                result.name(),
                status.map_or("no result: the rule does not apply", Status::name)
            ),
            None => "Excluded".into(),
            Some(_) => "Ok".into(),
        };
        let resource = match object.kind() {
            "" => object.name().into(),
            kind => format!(
                "{}/{kind}/{}/{}",
                object.api_version(),
                object.namespace(),
                object.name()
            ),
        };
        Row {
            policy: policy.clone(),
            rule: rule.clone(),
            resource,
            is_ok,
            reason,
            actual,
            message,
            diff: String::new(),
        }
    }

    fn not_found(&self, resource: &str, what: &str, name: &str, known: &[&str]) -> Row {
        let reason = format!(
            "Not found: {}",
            FieldError::unknown(&FieldPath::ROOT, what, name, known)
        );
        Row {
            resource: resource.into(),
            is_ok: false,
            reason,
            ..self.row(&Value::Null, None, String::new())
        }
    }

    /// Fails a row whose object is not the wanted one. One that was changed must be in the file.
    fn compared(&self, row: Row, found: &Value, was_changed: bool) -> Row {
        let Some(wanted) = self.wanted.filter(|_| row.is_ok) else {
            return row;
        };
        match counterpart(wanted, found)
            .map(|wanted| (essence(wanted), essence(&in_a_namespace(found.clone()))))
        {
            Some((wanted, found)) if !diff(&wanted, &found).is_empty() => {
                let diff = TextDiff::from_lines(yaml::write(&wanted), yaml::write(&found))
                    .unified_diff()
                    .header("wanted", "got")
                    .to_string();
                Row {
                    is_ok: false,
                    reason: "Resource diff".into(),
                    diff,
                    ..row
                }
            }
            None if was_changed => Row {
                is_ok: false,
                reason: format!(
                    "Not found: the expected file has no {}",
                    ObjectId::from_object(found)
                ),
                ..row
            },
            _ => row,
        }
    }
}

fn counterpart<'a>(wanted: &'a Wanted, found: &Value) -> Option<&'a Value> {
    let id = ObjectId {
        namespace: Some(found.namespace())
            .filter(|it| !it.is_empty())
            .unwrap_or("default")
            .into(),
        ..ObjectId::from_object(found)
    };
    wanted.get(&id)
}

/// Without what is empty, and without the labels that mark a generated object.
fn essence(object: &Value) -> Value {
    fn prune(value: &mut Value) -> bool {
        match value {
            Value::Object(map) => map.retain(|_, value| prune(value)),
            Value::Array(items) => items.retain_mut(prune),
            _ => {}
        }
        !(value.is_null()
            || value.as_object().is_some_and(|map| map.is_empty())
            || value.as_array().is_some_and(Vec::is_empty))
    }
    let mut object = object.clone();
    let is_mark = |key: &str, value: &Value| {
        key.starts_with("generate.kyverno.io/")
            || key == "app.kubernetes.io/managed-by" && value == "kyverno"
    };
    object
        .map_mut(&["metadata", "labels"])
        .retain(|key, value| !is_mark(key, value));
    prune(&mut object);
    object
}
