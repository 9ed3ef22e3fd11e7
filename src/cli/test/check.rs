//! Checks one expectation against the actual results.

use std::collections::HashMap;
use std::ptr;

use lintel_compare::diff;
use lintel_engine::eval::{Finding, Status, Write, WriteKind};
use lintel_engine::model::{Phase, Policy, Rule, RuleBody, Scope};
use lintel_object::{FieldError, FieldPath, Fields, ObjectId, yaml};
use serde_json::Value;
use similar::TextDiff;

use super::expectation::Expectation;
use super::index::Index;
use crate::cli::offline::{ObjectResult, namespace_or_default, prepare_for_apply};

/// A test with more objects gets no suggestions for a wrong resource name, because each suggestion
/// costs a pass over all objects.
const MAX_OBJECTS_FOR_SUGGESTIONS: usize = 200;

/// Longer names of autogen rules are truncated.
const MAX_RULE_NAME_CHARS: usize = 63;

/// The content of an expectation's `patchedResources` and `generatedResources` files.
#[derive(Default)]
pub struct ExpectedObjects {
    pub by_id: HashMap<ObjectId, Value>,
    /// The first document, in a test that has JSON payloads.
    pub payload: Option<Value>,
}

/// The outcome of one expectation for one object.
pub struct TestRow {
    pub policy: String,
    pub rule: String,
    pub resource: String,
    pub is_ok: bool,
    pub reason: String,
    /// The rule's status, or `excluded` if the rule did not apply.
    pub actual: &'static str,
    pub message: String,
    /// A unified diff from the expected object to the actual one, if they differ.
    pub diff: String,
    pub listing: Listing,
}

/// Whether the file of expected objects has the object of a row.
#[derive(PartialEq)]
pub enum Listing {
    NotNeeded,
    Listed,
    Missing(ObjectId),
}

impl TestRow {
    fn into_failure(self, reason: impl Into<String>) -> Self {
        Self {
            is_ok: false,
            reason: reason.into(),
            ..self
        }
    }

    fn fail_if_missing(self) -> Self {
        let Listing::Missing(id) = &self.listing else {
            return self;
        };
        let reason = format!("Not found: the expected file has no {id}");
        self.into_failure(reason)
    }

    /// Turns the row into a failure with a diff, if the two values differ.
    fn compare(self, expected: &Value, actual: &Value) -> Self {
        if diff(expected, actual).is_empty() {
            return self;
        }
        let diff = TextDiff::from_lines(yaml::write(expected), yaml::write(actual))
            .unified_diff()
            .header("wanted", "got")
            .to_string();
        Self {
            diff,
            ..self.into_failure("Resource diff")
        }
    }
}

struct Checker<'a> {
    expectation: &'a Expectation,
    /// `None` if the expectation names no file of expected objects.
    expected_objects: Option<&'a ExpectedObjects>,
    /// The policies that the expectation refers to.
    policies: Vec<&'a Policy>,
}

/// Checks an expectation. There is always at least one row, so that it cannot pass by matching
/// nothing.
pub fn check(
    expectation: &Expectation,
    expected_objects: Option<&ExpectedObjects>,
    index: &Index,
) -> Vec<TestRow> {
    let checker = Checker {
        expectation,
        expected_objects,
        policies: select_policies(expectation, index),
    };
    let names = expectation.resource_names();
    if let Some(row) = checker.unknown_policy_or_rule(&names, index) {
        return vec![row];
    }

    let mut rows = if names.is_empty() {
        checker.check_objects(&index.results.iter().collect::<Vec<_>>())
    } else {
        checker.check_names(&names, index)
    };
    if rows.is_empty() {
        rows.push(checker.failure("Not found: the test has no resource"));
    }

    // As in Kyverno, the file may have only some of the objects. With none, it is the wrong file.
    let has_listed = rows.iter().any(|row| row.listing == Listing::Listed);
    if expectation.fail_on_missing_resources || !has_listed {
        rows = rows.into_iter().map(TestRow::fail_if_missing).collect();
    }
    rows
}

/// Finds the policies that an expectation names. If policies of several kinds have the name, an
/// `is...Policy` field selects among them, or else the name of the rule does.
fn select_policies<'a>(expectation: &Expectation, index: &Index<'a>) -> Vec<&'a Policy> {
    let mut named = index.policies_by_qualified_name.get(&expectation.policy);
    if named.is_empty() {
        named = index
            .policies_by_name
            .get(last_segment(&expectation.policy));
    }
    let is_selected = |policy: &&Policy| match expectation.policy_kind() {
        Some(kind) => policy.id.kind().with_scope(Scope::Cluster) == kind,
        None => policy.semantics().has_named_rules && policy.rule(&expectation.rule).is_some(),
    };
    let selected: Vec<_> = named.iter().copied().filter(is_selected).collect();
    if selected.is_empty() {
        named.to_vec()
    } else {
        selected
    }
}

impl Checker<'_> {
    /// Returns a failure if the expectation names a policy or rule that does not exist.
    fn unknown_policy_or_rule(&self, names: &[String], index: &Index) -> Option<TestRow> {
        let Expectation { policy, rule, .. } = self.expectation;
        if self.policies.is_empty() {
            let known: Vec<_> = index
                .set
                .policies()
                .iter()
                .map(|policy| policy.id.name())
                .collect();
            return Some(self.not_found(&names.join(","), "policy", policy, &known));
        }

        let mut known = Vec::new();
        for policy in &self.policies {
            for candidate in &policy.rules {
                if self.names_rule(policy, candidate) {
                    return None;
                }
                known.push(candidate.name.as_str());
            }
        }
        Some(self.not_found(&names.join(","), "rule", rule, &known))
    }

    /// Whether the expectation names `rule`, or the rule that it is an autogen copy of.
    ///
    /// This compares names and not `rule.origin`, because a policy that an old Kyverno stored has
    /// its autogen rules written out as ordinary rules.
    fn names_rule(&self, policy: &Policy, rule: &Rule) -> bool {
        let expected = &self.expectation.rule;
        if !policy.semantics().has_named_rules || expected.is_empty() {
            return true;
        }
        ["", "autogen-", "autogen-cronjob-"].iter().any(|prefix| {
            let name = prefix.chars().chain(expected.chars());
            name.take(MAX_RULE_NAME_CHARS).eq(rule.name.chars())
        })
    }

    fn is_relevant(&self, finding: &Finding) -> bool {
        self.policies
            .iter()
            .any(|policy| ptr::eq(*policy, finding.policy))
            && self.names_rule(finding.policy, finding.rule)
    }

    fn check_names(&self, names: &[String], index: &Index) -> Vec<TestRow> {
        let mut suggestions = Vec::new();
        if index.results.len() <= MAX_OBJECTS_FOR_SUGGESTIONS {
            suggestions.extend(index.results);
        }

        let mut rows = Vec::new();
        let mut has_known_name = false;
        for name in names {
            let found = self.check_name(name, index);
            if found.is_empty() {
                let known: Vec<_> = suggestions
                    .iter()
                    .map(|other| other.object.name())
                    .collect();
                rows.push(self.not_found(name, "resource", name, &known));
            } else {
                has_known_name = true;
                rows.extend(found);
            }
        }
        // In this case Kyverno checks every object. Those rows help to find the right name.
        if !has_known_name {
            rows.extend(self.check_objects(&suggestions));
        }
        rows
    }

    /// Returns no rows if nothing has this name.
    fn check_name(&self, name: &str, index: &Index) -> Vec<TestRow> {
        let results = index.results_by_object.get(name);
        if results.is_empty() {
            // A test may name the object that a rule writes, instead of its trigger.
            let writes = index.writes_by_object.get(name).iter();
            return writes
                .filter(|(finding, _)| self.is_relevant(finding))
                .map(|(finding, write)| self.check_write(finding, write))
                .collect();
        }

        // Objects of several kinds may have this name. If any of the expected kind has a finding,
        // the other kinds are ignored.
        let kind = last_segment(&self.expectation.kind);
        let of_expected_kind: Vec<_> = results
            .iter()
            .copied()
            .filter(|result| result.object.kind() == kind)
            .filter(|result| {
                result
                    .findings
                    .iter()
                    .any(|finding| self.is_relevant(finding))
            })
            .collect();
        if name.is_empty() || of_expected_kind.is_empty() {
            self.check_objects(results)
        } else {
            self.check_objects(&of_expected_kind)
        }
    }

    /// Checks the relevant findings of some objects. Only if none of them has any does each object
    /// get an `excluded` row.
    fn check_objects(&self, results: &[&ObjectResult]) -> Vec<TestRow> {
        let mut rows = Vec::new();
        for result in results {
            for finding in &result.findings {
                if self.is_relevant(finding) {
                    rows.extend(self.check_finding(result, finding));
                }
            }
        }
        if rows.is_empty() {
            for result in results {
                rows.push(self.check_status(&result.object, None, String::new()));
            }
        }
        rows
    }

    fn check_finding(&self, result: &ObjectResult, finding: &Finding) -> Vec<TestRow> {
        let status = finding.status();
        let row = self.check_finding_status(&result.object, status, finding);
        let stage = result
            .stages
            .iter()
            .find(|stage| ptr::eq(stage.policy, finding.policy));
        match (finding.rule.phase(), stage) {
            (Phase::Mutate, Some(stage)) if result.payload.is_some() => {
                vec![self.check_payload(row, &stage.object)]
            }
            (Phase::Mutate, Some(stage)) => vec![self.check_object(row, &stage.object, status)],
            (Phase::Validate, Some(_)) if finding.rule.runs_in(Phase::VerifyImages) => {
                vec![self.check_object(row, result.patched(), status)]
            }
            (Phase::Background, _) if status != Status::Error => self.check_writes(finding, row),
            _ => vec![row],
        }
    }

    /// Checks the objects that a generate or mutate-existing rule writes.
    fn check_writes(&self, finding: &Finding, trigger_row: TestRow) -> Vec<TestRow> {
        // One trigger may produce several objects, each with its own expectation and file. So if
        // this file has some of them, the others are ignored.
        let is_listed = |write: &Write| self.find_expected(&write.object).is_some();
        let has_listed = finding.writes.iter().any(is_listed);
        let mut rows: Vec<_> = finding
            .writes
            .iter()
            .filter(|write| !has_listed || is_listed(write))
            .map(|write| self.check_write(finding, write))
            .collect();

        if rows.is_empty() && finding.status() == Status::Pass && self.expected_objects.is_some() {
            return vec![trigger_row.into_failure("Nothing was generated")];
        }
        if rows.is_empty() || matches!(finding.rule.body, RuleBody::MutateExisting(_)) {
            rows.push(trigger_row);
        }
        rows
    }

    fn check_write(&self, finding: &Finding, write: &Write) -> TestRow {
        let status = if write.kind == WriteKind::None {
            Status::Skip
        } else {
            Status::Pass
        };
        let row = self.check_finding_status(&write.object, status, finding);
        self.check_object(row, &write.object, status)
    }

    /// An expectation without a rule covers them all, so each of its rows names its own.
    fn check_finding_status(&self, object: &Value, status: Status, finding: &Finding) -> TestRow {
        let mut row = self.check_status(object, Some(status), finding.message());
        if row.rule.is_empty() && finding.policy.semantics().has_named_rules {
            row.rule.clone_from(&finding.rule.name);
        }
        row
    }

    /// Compares a status with the expected one. `None`, for a rule that did not apply, counts as
    /// `skip`.
    fn check_status(&self, object: &Value, status: Option<Status>, message: String) -> TestRow {
        let expected = self.expectation.result;
        let is_ok = status.unwrap_or(Status::Skip) == expected;
        let reason = if !is_ok {
            let actual = status.map_or("no result: the rule does not apply", Status::name);
            format!("Want {}, got {actual}", expected.name())
        } else if status.is_none() {
            "Excluded".into()
        } else {
            "Ok".into()
        };
        TestRow {
            policy: self.expectation.policy.clone(),
            rule: self.expectation.rule.clone(),
            resource: resource_label(object),
            is_ok,
            reason,
            actual: status.map_or("excluded", Status::name),
            message,
            diff: String::new(),
            listing: Listing::NotNeeded,
        }
    }

    /// Fails a passing row if `actual` differs from the expected object. An object that the rule
    /// did not change needs no expected one, unless the test asks for that.
    fn check_object(&self, mut row: TestRow, actual: &Value, status: Status) -> TestRow {
        if !row.is_ok || self.expected_objects.is_none() {
            return row;
        }
        let Some(expected) = self.find_expected(actual) else {
            if status == Status::Pass || self.expectation.fail_on_missing_resources {
                row.listing = Listing::Missing(ObjectId::from_object(actual));
            }
            return row;
        };

        row.listing = Listing::Listed;
        let expected = normalize(expected.clone());
        let actual = normalize(prepare_for_apply(actual.clone()));
        row.compare(&expected, &actual)
    }

    /// A payload has no identity, so it is compared with the first expected document.
    fn check_payload(&self, row: TestRow, actual: &Value) -> TestRow {
        match self
            .expected_objects
            .and_then(|expected| expected.payload.as_ref())
        {
            Some(expected) if row.is_ok => row.compare(expected, actual),
            _ => row,
        }
    }

    fn find_expected(&self, actual: &Value) -> Option<&Value> {
        let expected_objects = self.expected_objects?;
        let id = ObjectId {
            namespace: namespace_or_default(actual.namespace()).into(),
            ..ObjectId::from_object(actual)
        };
        expected_objects.by_id.get(&id)
    }

    /// A failure that is about no object.
    fn failure(&self, reason: impl Into<String>) -> TestRow {
        self.check_status(&Value::Null, None, String::new())
            .into_failure(reason)
    }

    /// A failure for an unknown `name`, which suggests a similar one from `known`.
    fn not_found(&self, resource: &str, noun: &str, name: &str, known: &[&str]) -> TestRow {
        let error = FieldError::unknown(&FieldPath::ROOT, noun, name, known);
        TestRow {
            resource: resource.into(),
            ..self.failure(format!("Not found: {error}"))
        }
    }
}

fn last_segment(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, last)| last)
}

/// `apiVersion/Kind/namespace/name`. A JSON payload has only a name.
fn resource_label(object: &Value) -> String {
    match object.kind() {
        "" => object.name().into(),
        kind => format!(
            "{}/{kind}/{}/{}",
            object.api_version(),
            object.namespace(),
            object.name()
        ),
    }
}

/// Removes what a comparison ignores: empty values, and the labels that mark a generated object.
fn normalize(mut object: Value) -> Value {
    object
        .map_mut(&["metadata", "labels"])
        .retain(|key, value| !is_generate_label(key, value));
    remove_empty_values(&mut object);
    object
}

fn is_generate_label(key: &str, value: &Value) -> bool {
    key.starts_with("generate.kyverno.io/")
        || (key == "app.kubernetes.io/managed-by" && value == "kyverno")
}

/// Removes nulls, empty maps and empty lists at any depth. Returns whether anything is left.
fn remove_empty_values(value: &mut Value) -> bool {
    match value {
        Value::Null => false,
        Value::Object(map) => {
            map.retain(|_, field| remove_empty_values(field));
            !map.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(remove_empty_values);
            !items.is_empty()
        }
        _ => true,
    }
}
