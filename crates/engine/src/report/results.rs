//! Turns a finding into an entry of a PolicyReport's `results`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use lintel_object::Fields;
use lintel_object::kinds::Gvk;
use serde_json::{Map, Value, json};

use super::{CEL_SOURCE_PREFIX, CLASSIC_SOURCE};
use crate::eval::{Finding, Passed, Skipped, Status, Verdict, WriteKind};
use crate::model::{ReportStyle, RuleBody, Scope};

/// The limit for a message or a property.
const MAX_TEXT_BYTES: usize = 4_096;

/// The report result for a finding.
pub fn to_result(finding: &Finding, now: Timestamp) -> Value {
    to_result_with(finding, finding.status(), finding.message(), now)
}

/// The report result for a finding, with the caller's status and message in place of its own.
pub fn to_result_with(finding: &Finding, status: Status, message: String, now: Timestamp) -> Value {
    let mut properties = result_properties(finding);
    // A rule can replace the message with the property `message`, or else with one for the status,
    // such as `passMessage`.
    let status_message = properties.remove(&format!("{}Message", status.name()));
    let message = properties
        .remove("message")
        .or(status_message)
        .unwrap_or_else(|| truncate(&message).into());

    let policy = finding.policy;
    let mut result = json!({
        "source": finding.report_source(),
        "policy": policy.id.qualified_name(),
        "rule": finding.report_rule(),
        "result": status.name(),
        "message": message,
        "scored": !policy.report.unscored,
        "category": policy.report.category,
        "severity": policy.report.severity,
        "timestamp": {"seconds": now.as_second(), "nanos": 0},
        "properties": properties,
    });
    result.map_mut(&[]).retain(|_, value| value != "");
    result
}

fn result_properties(finding: &Finding) -> Map<String, Value> {
    let mut properties = Map::new();
    for (key, text) in finding.report_properties() {
        properties.insert(key, truncate(&text).into());
    }
    if let Verdict::Fail(failure) = &finding.verdict {
        for (key, text) in &failure.properties {
            properties.insert((*key).into(), text.as_str().into());
        }
    }

    let mut generated = Vec::new();
    let mut patched = Vec::new();
    for write in &finding.writes {
        match write.kind {
            WriteKind::Generate => generated.push(describe_object(&write.object)),
            WriteKind::Update { .. } => patched.push(describe_object(&write.object)),
            WriteKind::None => {}
        }
    }
    for (key, objects) in [
        ("generated-resources", generated),
        ("patched-target", patched),
    ] {
        if !objects.is_empty() {
            properties.insert(key.into(), truncate(&objects.join("; ")).into());
        }
    }
    properties
}

fn truncate(text: &str) -> &str {
    text.get(..text.floor_char_boundary(MAX_TEXT_BYTES))
        .unwrap_or_default()
}

/// For example, `/v1, Kind=Secret Name=db Namespace=shop`.
fn describe_object(object: &Value) -> String {
    let Gvk {
        group,
        version,
        kind,
    } = Gvk::from_object(object);
    let name = object.name();
    match object.namespace() {
        "" => format!("{group}/{version}, Kind={kind} Name={name}"),
        namespace => format!("{group}/{version}, Kind={kind} Name={name} Namespace={namespace}"),
    }
}

impl Finding<'_> {
    /// The `source` of the finding's result.
    pub fn report_source(&self) -> String {
        let kind = self.policy.id.kind();
        match self.policy.semantics().report_style {
            ReportStyle::Classic => CLASSIC_SOURCE.into(),
            ReportStyle::KyvernoKind => {
                format!("{CEL_SOURCE_PREFIX}{}", kind.with_scope(Scope::Cluster))
            }
            ReportStyle::Kind => kind.name().into(),
        }
    }

    /// The `rule` of the finding's result. Kyverno's CEL policies have no named rules, so for them
    /// it is usually empty.
    pub fn report_rule(&self) -> &str {
        let style = self.policy.semantics().report_style;
        if style == ReportStyle::Classic {
            &self.rule.name
        } else if !self.exceptions().is_empty() {
            "exception"
        } else if style == ReportStyle::Kind || matches!(self.rule.body, RuleBody::Generate(_)) {
            self.policy.id.name()
        } else if matches!(self.verdict, Verdict::Error(_)) {
            "evaluation"
        } else {
            ""
        }
    }

    /// The keys of the exceptions that exempted the request from the rule.
    pub fn exceptions(&self) -> &[String] {
        match &self.verdict {
            Verdict::Skip(Skipped::Exceptions(keys)) | Verdict::Pass(Passed::Excepted(keys)) => {
                keys
            }
            _ => &[],
        }
    }

    /// The rule's own properties, and those that name the process, the exceptions and the binding.
    pub fn report_properties(&self) -> BTreeMap<String, String> {
        let process = if self.policy.background {
            "background scan"
        } else {
            "admission review"
        };
        let exception_names: Vec<_> = self
            .exceptions()
            .iter()
            .filter_map(|key| key.rsplit('/').next())
            .collect();
        let binding_key = match self.rule.body {
            RuleBody::Mutate(_) => "mapBinding",
            _ => "binding",
        };

        let mut properties: BTreeMap<_, _> = self.properties.iter().cloned().collect();
        for (key, text) in [
            ("process", process),
            ("exceptions", &exception_names.join(",")),
            (binding_key, self.rule.binding().unwrap_or_default()),
        ] {
            if !text.is_empty() {
                properties.insert(key.into(), text.into());
            }
        }
        properties
    }
}
