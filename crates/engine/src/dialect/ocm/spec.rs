//! A ConfigurationPolicy as it is written.

use std::collections::BTreeMap;

use lintel_compare::compliance::Compliance;
use lintel_object::closest;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    pub remediation_action: Remediation,
    pub severity: String,
    pub namespace_selector: NamespaceSelector,
    #[serde(rename = "object-templates")]
    pub object_templates: Option<Vec<TemplateSpec>>,
    #[serde(rename = "object-templates-raw")]
    pub object_templates_raw: Option<String>,
    pub evaluation_interval: ByState<String>,
    pub prune_object_behavior: Pruning,
    pub custom_message: ByState<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remediation {
    #[default]
    #[serde(alias = "Inform")]
    Inform,
    #[serde(alias = "Enforce")]
    Enforce,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Pruning {
    #[default]
    None,
    DeleteIfCreated,
    DeleteAll,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound = "T: Default + Deserialize<'de>")]
pub struct ByState<T> {
    compliant: T,
    noncompliant: T,
}

impl<T> ByState<T> {
    /// A state that is not known counts as noncompliant.
    pub fn when(&self, is_compliant: bool) -> &T {
        if is_compliant {
            &self.compliant
        } else {
            &self.noncompliant
        }
    }

    pub(super) fn map<U>(self, convert: impl Fn(T) -> U) -> ByState<U> {
        ByState {
            compliant: convert(self.compliant),
            noncompliant: convert(self.noncompliant),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NamespaceSelector {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub match_labels: Option<BTreeMap<String, String>>,
    pub match_expressions: Option<Vec<Expression>>,
    pub terminating_inclusion: Terminating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Terminating {
    #[default]
    Default,
    IfMatch,
    Never,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Expression>,
}

/// The schema lets any operator through, so a wrong one is for the status to tell of.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub key: String,
    pub operator: String,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct TemplateSpec {
    pub compliance_type: Compliance,
    pub metadata_compliance_type: Option<Compliance>,
    pub object_definition: Value,
    pub object_selector: Option<LabelSelector>,
    #[serde(default)]
    pub recreate_option: Recreate,
    pub record_diff: Option<RecordDiff>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Recreate {
    #[default]
    None,
    IfRequired,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum RecordDiff {
    InStatus,
    Log,
    None,
}

const TEMPLATE_FIELDS: &str = "complianceType metadataComplianceType objectDefinition objectSelector recreateOption recordDiff";
const OTHER_FIELDS: &str = "remediationAction severity namespaceSelector object-templates object-templates-raw \
    evaluationInterval pruneObjectBehavior customMessage compliant noncompliant include exclude matchLabels \
    matchExpressions terminatingInclusion key operator values";

/// Where no API server stands between a `spec` and upstream, Go reads its field names in any case.
pub fn respell(part: &mut Value) {
    match part {
        Value::Array(items) => items.iter_mut().for_each(respell),
        Value::Object(map) => {
            for (key, mut value) in std::mem::take(map) {
                let mut fields = TEMPLATE_FIELDS.split(' ').chain(OTHER_FIELDS.split(' '));
                let key = fields
                    .find(|field| field.eq_ignore_ascii_case(&key))
                    .map_or(key, str::to_owned);
                if !matches!(key.as_str(), "objectDefinition" | "matchLabels") {
                    respell(&mut value);
                }
                map.insert(key, value);
            }
        }
        _ => {}
    }
}

/// Upstream passes over unknown fields in raw text. One that looks like a slip stays, to be
/// refused.
pub fn forgive(templates: &mut Value) {
    respell(templates);
    for template in templates
        .as_array_mut()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        template.retain(|key, _| closest(key, TEMPLATE_FIELDS.split(' ')).is_some());
        for field in ["complianceType", "metadataComplianceType"] {
            if let Some(Value::String(word)) = template.get_mut(field) {
                word.make_ascii_lowercase();
            }
        }
    }
}
