//! Builds a status's compliance message, and the events that carry it.

use jiff::Timestamp;
use lintel_expr::gotemplate::{Data, GoTemplate, Trace};
use lintel_expr::lookup::{Lookup, Need};
use lintel_expr::secrets::without_secret_values;
use lintel_expr::{Error, EvalContext, Runtime};
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::message::COMPLIANT;
use super::related::NO_NAME;
use super::{Planner, StatusUpdate};
use crate::model::ocm::Interval;

const MAX_MESSAGE_BYTES: usize = 4_096;
/// Events name upstream's controller as their source.
const COMPONENT: &str = "configuration-policy-controller";

/// Shortens `text` to `max_bytes`, including a mark that shows the truncation.
pub fn truncate(mut text: String, max_bytes: usize) -> String {
    const MARK: &str = "...[truncated]";
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes.saturating_sub(MARK.len())));
        text += MARK;
    }
    text
}

fn conditions(status: &Value) -> impl Iterator<Item = &Value> {
    status
        .list(&["compliancyDetails"])
        .iter()
        .flat_map(|detail| detail.list(&["conditions"]))
}

/// Returns the message for `status.history` and for the parent's event. It is the policy's
/// `customMessage` if there is one, and otherwise lists the conditions of `status`.
pub fn compliance_message(
    planner: Planner,
    document: &Value,
    status: &Value,
) -> Result<String, Need> {
    let state = status.text(&["compliant"]);
    let mut default = state.to_owned();
    for condition in conditions(status) {
        let condition_type = condition.text(&["type"]);
        let message = condition.text(&["message"]);
        default += &format!("; {condition_type} - {message}");
    }

    let default_with_error = |step: &str, cause: &str| {
        format!("{default} (failure processing the custom message: failed to {step}: {cause})")
    };
    let message = match planner.policy.custom_messages.for_state(state == COMPLIANT) {
        None => default,
        Some(Err(syntax_error)) => default_with_error("parse custom template", syntax_error),
        Some(Ok(template)) => {
            match render_custom_message(planner, template, &default, document, status) {
                Ok(text) if text.starts_with(&format!("{state}; ")) => text,
                Ok(text) => format!("{state}; {text}"),
                Err(Error::Need(need)) => return Err(need),
                Err(error) => default_with_error("execute", &error.to_string()),
            }
        }
    };
    Ok(truncate(message, MAX_MESSAGE_BYTES))
}

/// Renders a `customMessage`, in which `.Policy` is `document` with the new `status`.
fn render_custom_message(
    planner: Planner,
    template: &GoTemplate,
    default_message: &str,
    document: &Value,
    status: &Value,
) -> Result<String, Error> {
    let Planner { policy, cx, .. } = planner;
    let is_compliant = status.text(&["compliant"]) == COMPLIANT;
    let is_watching = *policy.intervals.for_state(is_compliant) == Interval::Watch;

    let mut status = status.clone();
    if is_watching && template.source_contains("relatedObjects") {
        expand_related_objects(&mut status, cx)?;
    }
    let mut document = document.clone();
    document.map_mut(&[]).insert("status".into(), status);

    let runtime = Runtime::new(cx, &policy.name, "message");
    let dot = Data::record([
        ("DefaultMessage", default_message.into()),
        ("Policy", Data::copy_from_json(&document, &runtime)?),
    ]);
    template.render(&dot, &runtime, &mut Trace::default())
}

/// Replaces each reference in `relatedObjects` with the whole object, apart from a Secret's values.
/// The reference stays if the object is missing or cannot be read.
fn expand_related_objects(status: &mut Value, cx: &EvalContext) -> Result<(), Need> {
    let Some(Value::Array(related)) = status.get_mut("relatedObjects") else {
        return Ok(());
    };
    let mut need = Need::default();
    for reference in related
        .iter_mut()
        .filter_map(|entry| entry.get_mut("object"))
    {
        if reference.name() == NO_NAME {
            continue;
        }
        let lookup = Lookup::Object(ObjectId::from_object(reference));
        match cx.lookups.get(lookup) {
            Ok(Ok(object)) if !object.is_null() => *reference = without_secret_values(object),
            Ok(_) => {}
            Err(unanswered) => need.add(unanswered),
        }
    }
    need.or(())
}

impl StatusUpdate {
    pub fn is_compliant(&self) -> bool {
        self.status.text(&["compliant"]) == COMPLIANT
    }

    /// The text of the policy's own `PolicyUpdate` event.
    pub fn summary(&self) -> String {
        let state = self.status.text(&["compliant"]);
        let messages: Vec<_> = conditions(&self.status)
            .map(|condition| condition.text(&["message"]))
            .collect();
        let summary = format!("Policy status is {state}: {}", messages.join("; "));
        truncate(summary, MAX_MESSAGE_BYTES)
    }

    /// The Event for the first owner of `policy`, if one is due. The caller must create it before
    /// writing the status.
    pub fn parent_event(&self, policy: &Value, instance: &str, now: Timestamp) -> Option<Value> {
        let message = self.event.as_ref()?;
        let owner = policy.list(&["metadata", "ownerReferences"]).first()?;
        let owner_name = owner.text(&["name"]);
        let namespace = policy.namespace();
        let timestamp = format!("{now:.0}");
        let event_type = if self.is_compliant() {
            "Normal"
        } else {
            "Warning"
        };

        Some(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "namespace": namespace,
                "name": format!("{owner_name}.{:x}", now.as_nanosecond()),
            },
            "involvedObject": {
                "apiVersion": owner.api_version(),
                "kind": owner.kind(),
                "namespace": namespace,
                "name": owner_name,
                "uid": owner.text(&["uid"]),
            },
            "related": {
                "apiVersion": policy.api_version(),
                "kind": policy.kind(),
                "namespace": namespace,
                "name": policy.name(),
                "uid": policy.uid(),
            },
            "reason": format!("policy: {namespace}/{}", policy.name()),
            "action": "ComplianceStateUpdate",
            "type": event_type,
            "message": message,
            "count": 1,
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "source": {"component": COMPONENT, "host": instance},
            "reportingComponent": COMPONENT,
            "reportingInstance": instance,
        }))
    }
}
