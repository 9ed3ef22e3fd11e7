//! What a status is told as: the compliance message, and the events that carry it.

use jiff::Timestamp;
use lintel_expr::gotemplate::{Data, GoTemplate, Trace};
use lintel_expr::lookup::{Lookup, Need};
use lintel_expr::secrets::without_values;
use lintel_expr::{Error, Runtime};
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::{Planner, Update};
use crate::dialect::ocm::Interval;

const MAX_MESSAGE: usize = 4_096;
const COMPONENT: &str = "configuration-policy-controller";

pub fn cut(mut text: String, longest: usize) -> String {
    const MARK: &str = "...[truncated]";
    if text.len() > longest {
        text.truncate(text.floor_char_boundary(longest.saturating_sub(MARK.len())));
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

pub fn compliance_message(
    planner: Planner,
    stored: &Value,
    status: &Value,
) -> Result<String, Need> {
    let state = status.text(&["compliant"]);
    let clauses = conditions(status)
        .map(|it| format!("; {} - {}", it.text(&["type"]), it.text(&["message"])));
    let default = clauses.fold(state.to_owned(), |message, clause| message + &clause);
    let failed = |step, cause| {
        format!("{default} (failure processing the custom message: failed to {step}: {cause})")
    };
    let message = match planner.policy.custom_messages.when(state == "Compliant") {
        None => default.clone(),
        Some(Err(fault)) => failed("parse custom template", fault.clone()),
        Some(Ok(template)) => match custom_message(planner, template, &default, stored, status) {
            Ok(text) if text.starts_with(&format!("{state}; ")) => text,
            Ok(text) => format!("{state}; {text}"),
            Err(Error::Need(need)) => return Err(need),
            Err(error) => failed("execute", error.to_string()),
        },
    };
    Ok(cut(message, MAX_MESSAGE))
}

fn custom_message(
    planner: Planner,
    template: &GoTemplate,
    default: &str,
    stored: &Value,
    status: &Value,
) -> Result<String, Error> {
    let Planner { policy, cx, .. } = planner;
    let mut document = stored.clone();
    let mut status = status.clone();
    let mut need = Need::default();
    let is_watching = *policy
        .intervals
        .when(status.text(&["compliant"]) == "Compliant")
        == Interval::Watch;
    if is_watching && template.mentions("relatedObjects") {
        let related = status
            .get_mut("relatedObjects")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        for object in related
            .filter_map(|entry| entry.get_mut("object"))
            .filter(|object| object.name() != "-")
        {
            match cx
                .lookups
                .get(Lookup::Object(ObjectId::from_object(object)))
            {
                Ok(Ok(whole)) if !whole.is_null() => *object = without_values(whole),
                Ok(_) => {}
                Err(more) => need.add(more),
            }
        }
    }
    document
        .map_mut(&[])
        .insert("status".into(), need.or(status)?);
    let runtime = Runtime::new(cx, [&policy.name, "message"]);
    let dot = Data::record([
        ("DefaultMessage", default.into()),
        ("Policy", Data::copy_of(&document, &runtime)?),
    ]);
    template.render(&dot, &runtime, &mut Trace::default())
}

impl Update {
    pub fn is_compliant(&self) -> bool {
        self.status.text(&["compliant"]) == "Compliant"
    }

    /// The text of the policy's own `PolicyUpdate` event.
    pub fn summary(&self) -> String {
        let messages: Vec<_> = conditions(&self.status)
            .map(|condition| condition.text(&["message"]))
            .collect();
        cut(
            format!(
                "Policy status is {}: {}",
                self.status.text(&["compliant"]),
                messages.join("; ")
            ),
            MAX_MESSAGE,
        )
    }

    /// The Event for the first owner of `policy`, if one is due. It is to be created before the
    /// status is written.
    pub fn parent_event(&self, policy: &Value, instance: &str, now: Timestamp) -> Option<Value> {
        let message = self.event.as_ref()?;
        let owner = policy.list(&["metadata", "ownerReferences"]).first()?;
        let namespace = policy.namespace();
        let parent = owner.text(&["name"]);
        let seconds = format!("{now:.0}");
        let reference = |of: &Value, name, uid| json!({"apiVersion": of.api_version(), "kind": of.kind(), "namespace": namespace, "name": name, "uid": uid});
        Some(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": format!("{parent}.{:x}", now.as_nanosecond())},
            "involvedObject": reference(owner, parent, owner.text(&["uid"])),
            "related": reference(policy, policy.name(), policy.uid()),
            "reason": format!("policy: {namespace}/{}", policy.name()),
            "action": "ComplianceStateUpdate",
            "type": if self.is_compliant() { "Normal" } else { "Warning" },
            "message": message,
            "count": 1,
            "firstTimestamp": seconds,
            "lastTimestamp": seconds,
            "source": {"component": COMPONENT, "host": instance},
            "reportingComponent": COMPONENT,
            "reportingInstance": instance,
        }))
    }
}
