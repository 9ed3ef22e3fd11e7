//! Open Cluster Management's ConfigurationPolicy.
//!
//! Upstream tells of most faults in a policy's status, and goes on with its other templates. So a
//! fault that the schema lets through is kept where it stands, and refuses only a policy from a
//! file.

mod admission;
mod selection;
pub mod spec;
mod templates;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_expr::gotemplate::{Dialect, Encryption, GoTemplate};
use lintel_object::decode::decode;
use lintel_object::go::duration::Duration;
use lintel_object::{FieldError, FieldPath, Fields, json};
use serde::Deserialize;
use serde_json::Value;

pub use self::admission::{Configuration, Response};
pub use self::selection::Namespaces;
pub use self::spec::{ByState, Pruning, RecordDiff, Recreate, respell};
use self::spec::{Remediation, Spec};
use self::templates::Reading;
pub use self::templates::{Given, ObjectTemplate, Templates};
use super::{Envelope, each, refuse_if};
use crate::model::{
    FailurePolicy, Policy, PolicyId, PolicyKind, ReportSettings, Scope, WebhookSettings,
};

pub const API_VERSION: &str = "policy.open-cluster-management.io/v1";
/// Holds a policy back until what it made has been pruned.
pub const FINALIZER: &str = "policy.open-cluster-management.io/delete-related-objects";
pub const ADMISSION: &str = "lintel.dev/admission";
const DISABLE_TEMPLATES: &str = "policy.open-cluster-management.io/disable-templates";
const ENCRYPTION_IV: &str = "policy.open-cluster-management.io/encryption-iv";

#[derive(Debug)]
pub struct ConfigurationPolicy {
    pub name: String,
    /// As [`Policy::digest`].
    pub digest: u64,
    pub enforces: bool,
    enforces_at_admission: bool,
    pub pruning: Pruning,
    pub intervals: ByState<Interval>,
    pub custom_messages: ByState<Option<Result<GoTemplate, String>>>,
    pub namespaces: Result<Namespaces, FieldError>,
    pub templates: Templates,
    /// What keeps all of it from being evaluated.
    pub obstacle: Option<PolicyError>,
}

/// When a policy is evaluated again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval {
    /// When something that it read changes.
    Watch,
    Every(std::time::Duration),
    Never,
}

#[derive(Debug)]
pub struct PolicyError {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Admission {
    /// Unquoted, YAML reads `off` as false.
    #[serde(alias = "false")]
    Off,
    #[default]
    Warn,
    Enforce,
}

/// For a policy from a file, which has no status to tell of its faults.
pub fn compile(document: &Value) -> Result<Policy, FieldError> {
    let policy = compile_stored(document)?;
    let at = templates_path(document);
    let is_set = |field| !document.at(&["spec", field]).is_null();
    let message = "set exactly one of `object-templates` and `object-templates-raw`";
    refuse_if(
        is_set("object-templates") == is_set("object-templates-raw"),
        &at.parent(),
        message,
    )?;
    policy
        .configuration
        .iter()
        .try_for_each(|configuration| configuration.check(&at))
        .map(|()| policy)
}

/// Refuses only what the schema refuses.
pub fn compile_stored(document: &Value) -> Result<Policy, FieldError> {
    let Envelope::<Spec> { metadata, spec, .. } = decode(document, &FieldPath::ROOT)?;
    let annotation = |key| {
        document
            .at(&["metadata", "annotations"])
            .get(key)
            .map(json::format_like_go)
            .unwrap_or_default()
    };
    let admission: Admission = match &*annotation(ADMISSION) {
        "" => Admission::default(),
        word => decode(
            &word.into(),
            &FieldPath::from_keys(&["metadata", "annotations", ADMISSION]),
        )?,
    };
    let is_literal =
        ["1", "t", "T", "true", "TRUE", "True"].contains(&&*annotation(DISABLE_TEMPLATES));
    let iv = BASE64_STANDARD.decode(&*annotation(ENCRYPTION_IV));
    let encryption = iv.clone().ok().filter(|iv| !iv.is_empty());
    let encryption = encryption.map(|iv| Encryption {
        namespace: metadata.namespace.clone(),
        iv,
    });
    let reading = if is_literal {
        Reading::Literal {
            is_sensitive: false,
        }
    } else {
        Reading::Templated(encryption.as_ref())
    };
    let at = templates_path(document);
    let enforces = spec.remediation_action == Remediation::Enforce;
    let configuration = Arc::new(ConfigurationPolicy {
        name: metadata.name.clone(),
        digest: super::digest(document),
        enforces,
        enforces_at_admission: enforces && admission == Admission::Enforce,
        pruning: spec.prune_object_behavior,
        intervals: spec.evaluation_interval.map(|text| Interval::parse(&text)),
        custom_messages: spec
            .custom_message
            .map(|text| (!text.is_empty()).then(|| GoTemplate::compile(text, Dialect::Message))),
        namespaces: spec
            .namespace_selector
            .compile(&FieldPath::from_keys(&["spec", "namespaceSelector"])),
        // As upstream, raw text is not read at all where templates are disabled.
        templates: match spec
            .object_templates_raw
            .filter(|text| !is_literal && !text.is_empty())
        {
            Some(text) => Templates::raw(&text, encryption.as_ref(), &at),
            None => Templates::listed(spec.object_templates.unwrap_or_default(), reading, &at)?,
        },
        obstacle: obstacle(document, iv.err()).filter(|_| !is_literal),
    });
    let mut policy = around(configuration, document);
    policy.admission &= admission != Admission::Off;
    policy.report.severity = spec.severity.to_lowercase();
    Ok(policy)
}

/// Stands in for a stored policy that does not compile. It tells of the fault in its status, and
/// touches nothing.
pub fn broken(document: &Value, fault: &FieldError) -> Policy {
    let configuration = ConfigurationPolicy {
        name: document.name().into(),
        digest: super::digest(document),
        enforces: false,
        enforces_at_admission: false,
        pruning: Pruning::None,
        intervals: ByState::<()>::default().map(|()| Interval::Watch),
        custom_messages: ByState::<()>::default().map(|()| None),
        namespaces: Err(fault.clone()),
        templates: Templates::Unreadable(fault.clone()),
        obstacle: Some(PolicyError {
            reason: "Invalid spec",
            message: fault.to_string(),
        }),
    };
    Policy {
        is_broken: true,
        ..around(configuration.into(), document)
    }
}

fn around(configuration: Arc<ConfigurationPolicy>, document: &Value) -> Policy {
    let kind = PolicyKind::Configuration(Scope::Namespaced);
    let id = PolicyId::new(kind, document.namespace(), document.name());
    Policy {
        namespace: None,
        rules: admission::rules(&configuration),
        admission: configuration.obstacle.is_none(),
        background: false,
        emits_warnings: true,
        // Drift that gets past is for a controller to repair, so a webhook that is down need not
        // block anyone.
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

fn templates_path(document: &Value) -> FieldPath {
    let is_raw = !document.at(&["spec", "object-templates-raw"]).is_null();
    FieldPath::from_keys(&[
        "spec",
        if is_raw {
            "object-templates-raw"
        } else {
            "object-templates"
        },
    ])
}

fn obstacle(document: &Value, bad_iv: Option<base64::DecodeError>) -> Option<PolicyError> {
    if document.at(&["spec"]).to_string().contains("{{hub") {
        let message = "the governance-standalone-hub-templating addon must be enabled to resolve hub templates on the \
                       managed cluster";
        return Some(PolicyError {
            reason: "Hub template resolution failure",
            message: message.into(),
        });
    }
    let message = format!(
        "the policy annotation of {ENCRYPTION_IV:?} is not Base64: {}",
        bad_iv?
    );
    Some(PolicyError {
        reason: "Template encryption configuration error",
        message,
    })
}

impl ConfigurationPolicy {
    fn check(&self, at: &FieldPath) -> Result<(), FieldError> {
        match (&self.namespaces, &self.templates) {
            // What a hub would fill in cannot be judged.
            _ if self.obstacle.is_some() => Ok(()),
            (Err(error), _) | (_, Templates::Unreadable(error)) => Err(error.clone()),
            _ => each(self.templates.known(), at, ObjectTemplate::check).map(drop),
        }
    }
}

impl Interval {
    fn parse(text: &str) -> Self {
        match text {
            "" | "watch" => Self::Watch,
            "never" => Self::Never,
            _ => {
                let nanoseconds =
                    Duration::parse(text).and_then(|duration| u64::try_from(duration.0).ok());
                Self::Every(nanoseconds.map_or(
                    std::time::Duration::from_secs(10),
                    std::time::Duration::from_nanos,
                ))
            }
        }
    }
}
