//! Compiles Open Cluster Management's ConfigurationPolicy.
//!
//! ```text
//! document --> spec.rs --+--> selection.rs --+--> ConfigurationPolicy --> admission.rs --> rules
//!                        '--> templates.rs --'
//! ```
//!
//! Upstream reports most errors in the policy's status, and still evaluates the other templates. So
//! a stored policy compiles whenever the CRD's schema accepts it, and its errors are kept in the
//! compiled fields. Only a policy from a file is rejected for them.

mod admission;
mod selection;
pub mod spec;
mod templates;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use base64::DecodeError;
use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_expr::gotemplate::{Dialect, Encryption, GoTemplate};
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields, go, json};
use serde::Deserialize;
use serde_json::Value;

pub use self::spec::normalize_field_names;
use self::spec::{Remediation, Spec};
use self::templates::DefinitionSyntax;
pub(crate) use self::templates::render_templates;
use super::{Envelope, each, refuse_if};
use crate::model::ocm::{ByState, ConfigurationPolicy, Interval, PolicyError, Pruning, Templates};
use crate::model::{
    FailurePolicy, Policy, PolicyId, PolicyKind, ReportSettings, Scope, WebhookSettings, digest,
};

pub const API_VERSION: &str = "policy.open-cluster-management.io/v1";
/// The finalizer that delays a policy's deletion until its objects have been pruned.
pub const FINALIZER: &str = "policy.open-cluster-management.io/delete-related-objects";
/// The annotation that chooses what the policy does at admission: `off`, `warn` or `enforce`.
pub const ADMISSION_ANNOTATION: &str = "lintel.dev/admission";
const DISABLE_TEMPLATES_ANNOTATION: &str = "policy.open-cluster-management.io/disable-templates";
const ENCRYPTION_IV_ANNOTATION: &str = "policy.open-cluster-management.io/encryption-iv";

/// The strings that Go's `strconv.ParseBool` reads as true.
const GO_TRUE_VALUES: [&str; 6] = ["1", "t", "T", "true", "TRUE", "True"];
/// Upstream uses this in place of an `evaluationInterval` that it cannot parse.
const FALLBACK_INTERVAL: Duration = Duration::from_secs(10);

/// The value of the annotation `lintel.dev/admission`.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Admission {
    /// YAML reads an unquoted `off` as false.
    #[serde(alias = "false")]
    Off,
    #[default]
    Warn,
    Enforce,
}

/// Compiles a policy from a file. Such a policy has no status in which to report its errors, so it
/// is rejected for them.
pub fn compile(document: &Value) -> Result<Policy, FieldError> {
    let policy = compile_stored(document)?;

    let at = templates_path(document);
    let is_set = |field| !document.at(&["spec", field]).is_null();
    refuse_if(
        is_set("object-templates") == is_set("object-templates-raw"),
        &at.parent(),
        "set exactly one of `object-templates` and `object-templates-raw`",
    )?;
    if let Some(configuration) = &policy.configuration {
        validate(configuration, &at)?;
    }
    Ok(policy)
}

/// Compiles a policy from the cluster. Errors that its status can report do not make this fail.
pub fn compile_stored(document: &Value) -> Result<Policy, FieldError> {
    let Envelope::<Spec> { metadata, spec, .. } = decode(document, &FieldPath::ROOT)?;
    let admission = admission_mode(document)?;

    let disable_templates = annotation(document, DISABLE_TEMPLATES_ANNOTATION);
    let renders_templates = !GO_TRUE_VALUES.contains(&&*disable_templates);
    let iv = BASE64_STANDARD.decode(&*annotation(document, ENCRYPTION_IV_ANNOTATION));
    let encryption = match &iv {
        Ok(iv) if !iv.is_empty() => Some(Encryption {
            namespace: metadata.namespace,
            iv: iv.clone(),
        }),
        _ => None,
    };

    let at = templates_path(document);
    let listed = spec.object_templates.unwrap_or_default();
    let raw = spec.object_templates_raw.unwrap_or_default();
    let templates = if !renders_templates {
        // Upstream ignores the raw text if templates are disabled.
        let syntax = DefinitionSyntax::Literal {
            is_sensitive: false,
        };
        Templates::Listed(templates::compile_list(listed, syntax, &at)?)
    } else if raw.is_empty() {
        let syntax = DefinitionSyntax::GoTemplate(encryption.as_ref());
        Templates::Listed(templates::compile_list(listed, syntax, &at)?)
    } else {
        templates::compile_raw(&raw, encryption.as_ref(), &at)
    };
    let error = if renders_templates {
        templating_error(document, iv.err())
    } else {
        None
    };

    let enforces = spec.remediation_action == Remediation::Enforce;
    let selector_path = FieldPath::from_keys(&["spec", "namespaceSelector"]);
    let configuration = ConfigurationPolicy {
        name: metadata.name,
        digest: digest(document),
        enforces,
        enforces_at_admission: enforces && admission == Admission::Enforce,
        pruning: spec.prune_object_behavior,
        intervals: spec.evaluation_interval.map(|text| parse_interval(&text)),
        custom_messages: spec.custom_message.map(compile_custom_message),
        namespaces: spec.namespace_selector.compile(&selector_path),
        templates,
        error,
    };

    let mut policy = into_policy(configuration, document);
    policy.admission &= admission != Admission::Off;
    policy.report.severity = spec.severity.to_lowercase();
    Ok(policy)
}

/// The placeholder for a stored policy that does not compile. It reports `error` in its status, and
/// changes no object.
pub fn broken(document: &Value, error: &FieldError) -> Policy {
    let configuration = ConfigurationPolicy {
        name: document.name().into(),
        digest: digest(document),
        enforces: false,
        enforces_at_admission: false,
        pruning: Pruning::None,
        intervals: ByState {
            compliant: Interval::Watch,
            noncompliant: Interval::Watch,
        },
        custom_messages: ByState::default(),
        namespaces: Err(error.clone()),
        templates: Templates::Invalid(error.clone()),
        error: Some(PolicyError {
            reason: "Invalid spec",
            message: error.to_string(),
        }),
    };
    Policy {
        is_broken: true,
        ..into_policy(configuration, document)
    }
}

/// Adds the admission rules and the settings that every kind of policy has.
fn into_policy(configuration: ConfigurationPolicy, document: &Value) -> Policy {
    let configuration = Arc::new(configuration);
    let kind = PolicyKind::Configuration(Scope::Namespaced);
    let id = PolicyId::new(kind, document.namespace(), document.name());
    Policy {
        namespace: None,
        rules: admission::rules(&configuration),
        admission: configuration.error.is_none(),
        background: false,
        emits_warnings: true,
        // The controller handles any drift that gets past admission, so an unavailable webhook need
        // not block requests.
        webhook: WebhookSettings {
            failure_policy: FailurePolicy::Ignore,
            ..WebhookSettings::default()
        },
        report: ReportSettings {
            is_disabled: true,
            ..ReportSettings::from_document(document)
        },
        configuration: Some(configuration),
        ..Policy::new(id, document)
    }
}

/// Returns the first of the errors that a stored policy would report in its status.
fn validate(policy: &ConfigurationPolicy, templates_path: &FieldPath) -> Result<(), FieldError> {
    // Fields that a hub would fill in cannot be validated.
    if policy.error.is_some() {
        return Ok(());
    }
    if let Err(error) = &policy.namespaces {
        return Err(error.clone());
    }
    if let Templates::Invalid(error) = &policy.templates {
        return Err(error.clone());
    }
    each(
        policy.templates.listed(),
        templates_path,
        templates::validate,
    )?;
    Ok(())
}

/// Returns an annotation as text, which is empty if the annotation is not set.
fn annotation<'a>(document: &'a Value, key: &str) -> Cow<'a, str> {
    match document.at(&["metadata", "annotations"]).get(key) {
        Some(value) => json::format_like_go(value),
        None => Cow::Borrowed(""),
    }
}

fn admission_mode(document: &Value) -> Result<Admission, FieldError> {
    let mode = annotation(document, ADMISSION_ANNOTATION);
    if mode.is_empty() {
        return Ok(Admission::default());
    }
    let at = FieldPath::from_keys(&["metadata", "annotations", ADMISSION_ANNOTATION]);
    decode(&mode.into(), &at)
}

/// The path of whichever field holds the object templates.
fn templates_path(document: &Value) -> FieldPath {
    let field = if document.at(&["spec", "object-templates-raw"]).is_null() {
        "object-templates"
    } else {
        "object-templates-raw"
    };
    FieldPath::from_keys(&["spec", field])
}

/// The error, if any, that prevents all of the policy's Go templates from being rendered.
fn templating_error(document: &Value, iv_error: Option<DecodeError>) -> Option<PolicyError> {
    if document.at(&["spec"]).to_string().contains("{{hub") {
        let message = "the governance-standalone-hub-templating addon must be enabled to resolve \
                       hub templates on the managed cluster";
        return Some(PolicyError {
            reason: "Hub template resolution failure",
            message: message.into(),
        });
    }

    let iv_error = iv_error?;
    Some(PolicyError {
        reason: "Template encryption configuration error",
        message: format!(
            "the policy annotation of {ENCRYPTION_IV_ANNOTATION:?} is not Base64: {iv_error}"
        ),
    })
}

fn compile_custom_message(text: String) -> Option<Result<GoTemplate, String>> {
    if text.is_empty() {
        return None;
    }
    Some(GoTemplate::compile(text, Dialect::Message))
}

fn parse_interval(text: &str) -> Interval {
    match text {
        "" | "watch" => Interval::Watch,
        "never" => Interval::Never,
        _ => {
            let parsed = go::duration::Duration::parse(text);
            let nanoseconds = parsed.and_then(|duration| u64::try_from(duration.0).ok());
            Interval::Every(nanoseconds.map_or(FALLBACK_INTERVAL, Duration::from_nanos))
        }
    }
}
