//! The `spec` of a ConfigurationPolicy, as serde decodes it. The CRD's schema is derived from these
//! types.

use std::collections::BTreeMap;

use lintel_compare::compliance::Compliance;
use lintel_object::closest;
use serde::Deserialize;
use serde_json::Value;

use crate::model::ocm::{ByState, Pruning, RecordDiff, Recreate, Terminating};

/// The `spec` of a ConfigurationPolicy.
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

/// The `remediationAction`.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remediation {
    #[default]
    #[serde(alias = "Inform")]
    Inform,
    #[serde(alias = "Enforce")]
    Enforce,
}

/// The `namespaceSelector`. `include` and `exclude` hold globs.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NamespaceSelector {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub match_labels: Option<BTreeMap<String, String>>,
    pub match_expressions: Option<Vec<Expression>>,
    pub terminating_inclusion: Terminating,
}

/// A Kubernetes label selector.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Expression>,
}

/// One entry of `matchExpressions`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub key: String,
    /// The schema accepts any string, so an invalid operator is reported in the policy's status.
    pub operator: String,
    #[serde(default)]
    pub values: Vec<String>,
}

/// One entry of `object-templates`.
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

/// The field names of [`TemplateSpec`].
const TEMPLATE_FIELDS: &[&str] = &[
    "complianceType",
    "metadataComplianceType",
    "objectDefinition",
    "objectSelector",
    "recreateOption",
    "recordDiff",
];

/// The field names of all other structs in a [`Spec`].
const OTHER_FIELDS: &[&str] = &[
    "remediationAction",
    "severity",
    "namespaceSelector",
    "object-templates",
    "object-templates-raw",
    "evaluationInterval",
    "pruneObjectBehavior",
    "customMessage",
    "compliant",
    "noncompliant",
    "include",
    "exclude",
    "matchLabels",
    "matchExpressions",
    "terminatingInclusion",
    "key",
    "operator",
    "values",
];

/// Corrects the letter case of the field names in a `spec`, or in a part of one.
///
/// Go decodes field names case-insensitively. Upstream therefore accepts any case in input that no
/// API server has validated: raw text, and the files of `dryrun`.
pub fn normalize_field_names(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                normalize_field_names(item);
            }
        }
        Value::Object(map) => {
            for (key, mut child) in std::mem::take(map) {
                let key = canonical_field_name(key);
                let has_user_keys = matches!(key.as_str(), "objectDefinition" | "matchLabels");
                if !has_user_keys {
                    normalize_field_names(&mut child);
                }
                map.insert(key, child);
            }
        }
        _ => {}
    }
}

fn canonical_field_name(key: String) -> String {
    let mut fields = TEMPLATE_FIELDS.iter().chain(OTHER_FIELDS);
    match fields.find(|field| field.eq_ignore_ascii_case(&key)) {
        Some(field) => (*field).to_owned(),
        None => key,
    }
}

/// Rewrites the list in `object-templates-raw` so that strict decoding accepts what upstream does.
///
/// Upstream ignores unknown fields there, so they are removed. A field that looks like a misspelled
/// known field is kept, so that decoding rejects it.
pub(super) fn normalize_raw_templates(templates: &mut Value) {
    normalize_field_names(templates);
    let Some(templates) = templates.as_array_mut() else {
        return;
    };
    for template in templates.iter_mut().filter_map(Value::as_object_mut) {
        template.retain(|key, _| closest(key, TEMPLATE_FIELDS.iter().copied()).is_some());
        for field in ["complianceType", "metadataComplianceType"] {
            if let Some(Value::String(compliance_type)) = template.get_mut(field) {
                compliance_type.make_ascii_lowercase();
            }
        }
    }
}
