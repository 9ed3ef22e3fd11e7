//! The kinds of `kyverno.io`: ClusterPolicy and Policy, and in files of their own the cleanup
//! policies, PolicyException and GlobalContextEntry.
//!
//! ```text
//! document --spec.rs--> raw rules --references.rs--> --autogen.rs--> --rule.rs--> Rule
//! ```
//!
//! Rules stay JSON until `$(...)` references are resolved and the autogen rules are derived.
//! `rule.rs` then compiles each with a `Compiler` (`compiler.rs`), which knows the variables that
//! the rule may use. The compiler's methods are in one file for each part of a rule: `filters.rs`,
//! `context.rs`, `conditions.rs`, `validate.rs`, `mutate.rs`, `generate.rs`, `images.rs` and
//! `manifests.rs`.

mod apply_checks;
pub mod autogen;
mod broken;
pub mod cleanup;
mod compiler;
mod conditions;
mod context;
pub mod exception;
mod filters;
mod generate;
mod global;
mod images;
mod manifests;
mod mutate;
mod pod_security;
mod references;
mod rule;
pub mod spec;
#[cfg(test)]
mod tests;
mod validate;

use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields};
use serde_json::{Value, json};

pub use self::broken::broken;
pub use self::filters::check_kind;
pub use self::global::check_global_entry;
use self::rule::compile_rule;
use self::spec::{ApplyRules, PolicySpec};
pub use self::validate::check_labels;
use super::decoding::validate_timeout;
use super::{Envelope, each, refuse_if};
use crate::model::{Policy, PolicyId, PolicyKind, Rule, RuleOrigin, Scope, WebhookSettings};

pub const GROUP: &str = "kyverno.io";

/// The names of policies and rules are used as label values.
const MAX_NAME_BYTES: usize = 63;

/// Compiles a ClusterPolicy or a Policy.
pub fn compile(document: &Value) -> Result<Policy, FieldError> {
    let Envelope::<PolicySpec> { metadata, spec, .. } = decode(document, &FieldPath::ROOT)?;
    let id = policy_id(document);

    let metadata_at = FieldPath::from_keys(&["metadata"]);
    refuse_if(
        metadata.name.len() > MAX_NAME_BYTES,
        &metadata_at.key("name"),
        "a policy's name must have at most 63 characters",
    )?;
    if id.namespace().is_none() && !metadata.namespace.is_empty() {
        let message = "a ClusterPolicy has no namespace";
        let error = FieldError::new(&metadata_at.key("namespace"), message);
        return Err(error.help("use `kind: Policy`"));
    }
    validate_settings(&spec, id.kind().scope())?;

    Ok(Policy {
        rules: compile_rules(document, &spec, id.namespace())?,
        admission: spec.admission != Some(false),
        background: spec.background != Some(false),
        applies_one_rule: spec.apply_rules == ApplyRules::One,
        emits_warnings: spec.emit_warning,
        webhook: webhook_settings(&spec),
        apply_error: apply_checks::first_error(document),
        warnings: warnings(&spec),
        ..Policy::new(id, document)
    })
}

fn warnings(spec: &PolicySpec) -> Vec<FieldError> {
    let at = FieldPath::from_keys(&["spec", "rules"]);
    let rules = spec.rules.iter().enumerate();
    rules
        .flat_map(|(index, rule)| images::warnings(rule, &at.index(index)))
        .collect()
}

fn policy_id(document: &Value) -> PolicyId {
    let kind = match PolicyKind::from_name(document.kind()) {
        Some(kind @ PolicyKind::Classic(_)) => kind,
        _ => PolicyKind::Classic(Scope::Cluster),
    };
    PolicyId::from_document(kind, document)
}

/// The author's rules, followed by the autogen rules.
fn compile_rules(
    document: &Value,
    spec: &PolicySpec,
    namespace: Option<&str>,
) -> Result<Vec<Rule>, FieldError> {
    let at = FieldPath::from_keys(&["spec", "rules"]);
    let raw_rules = each(&spec.rules, &at, references::resolve)?;

    let mut rules = Vec::new();
    for (index, raw) in raw_rules.iter().enumerate() {
        let origin = RuleOrigin::Authored { index };
        rules.push(compile_rule(
            raw,
            origin,
            spec,
            namespace,
            &at.index(index),
        )?);
    }
    for (index, rule) in rules.iter().enumerate() {
        let mut earlier = rules.iter().take(index);
        refuse_if(
            earlier.any(|other| other.name == rule.name),
            &at.index(index).key("name"),
            "an earlier rule has this name",
        )?;
    }

    for (index, raw) in autogen::autogen_rules(&raw_rules, autogen::controllers(document)?) {
        // Old versions of Kyverno stored the autogen rules in the policy itself.
        if rules.iter().any(|rule| rule.name == raw.text(&["name"])) {
            continue;
        }
        let origin = RuleOrigin::Autogen { of: index };
        let rule = compile_rule(&raw, origin, spec, namespace, &at.index(index))?;
        rules.push(autogen::for_built_in_controllers(rule));
    }
    Ok(rules)
}

/// Validates the fields of `spec` other than its rules.
fn validate_settings(spec: &PolicySpec, scope: Scope) -> Result<(), FieldError> {
    let at = FieldPath::from_keys(&["spec"]);
    refuse_if(
        spec.admission == Some(false) && spec.background == Some(false),
        &at.key("admission"),
        "with `admission` and `background` both false, the policy would never run",
    )?;
    validate_webhook_settings(spec, &at)?;
    refuse_if(
        spec.generate_existing_on_policy_update.is_some(),
        &at.key("generateExistingOnPolicyUpdate"),
        "this field was removed; use `generateExisting`",
    )?;

    let overrides = &spec.validation_failure_action_overrides;
    let overrides_at = at.key("validationFailureActionOverrides");
    refuse_if(
        scope == Scope::Namespaced && !overrides.is_empty(),
        &overrides_at,
        "only a ClusterPolicy can tell namespaces apart",
    )?;
    validate::check_overrides(overrides, &overrides_at)
}

/// The timeout and the failure policy each have a deprecated field directly under `spec`.
fn validate_webhook_settings(spec: &PolicySpec, at: &FieldPath) -> Result<(), FieldError> {
    const SET_TWICE: &str = "`webhookConfiguration` sets this too; remove it here";
    let webhook = &spec.webhook_configuration;
    let webhook_at = at.key("webhookConfiguration");

    validate_timeout(
        spec.webhook_timeout_seconds,
        &at.key("webhookTimeoutSeconds"),
    )?;
    validate_timeout(webhook.timeout_seconds, &webhook_at.key("timeoutSeconds"))?;
    refuse_if(
        spec.webhook_timeout_seconds.is_some() && webhook.timeout_seconds.is_some(),
        &at.key("webhookTimeoutSeconds"),
        SET_TWICE,
    )?;
    refuse_if(
        spec.failure_policy.is_some() && webhook.failure_policy.is_some(),
        &at.key("failurePolicy"),
        SET_TWICE,
    )?;

    for (index, condition) in webhook.match_conditions.iter().enumerate() {
        refuse_if(
            condition.name.is_empty() || condition.expression.is_empty(),
            &webhook_at.key("matchConditions").index(index),
            "`name` and `expression` are required",
        )?;
    }
    Ok(())
}

fn webhook_settings(spec: &PolicySpec) -> WebhookSettings {
    let webhook = &spec.webhook_configuration;
    let failure_policy = webhook.failure_policy.or(spec.failure_policy);
    let match_conditions = webhook
        .match_conditions
        .iter()
        .map(|condition| json!({"name": condition.name, "expression": condition.expression}))
        .collect();
    WebhookSettings {
        failure_policy: failure_policy.unwrap_or_default(),
        timeout_seconds: webhook.timeout_seconds.or(spec.webhook_timeout_seconds),
        match_conditions,
        scan_conditions: super::cel::for_scans(&webhook.match_conditions),
        narrowing: Value::Null,
    }
}
