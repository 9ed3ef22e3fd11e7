//! The conditions in the status of a policy.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use lintel_object::Fields;
use serde_json::{Value, json};

/// The status, reason and message of a condition.
#[derive(Clone, Debug, PartialEq)]
pub struct ConditionState {
    pub is_true: bool,
    pub reason: &'static str,
    pub message: String,
}

impl ConditionState {
    pub fn succeeded(message: &str) -> Self {
        Self {
            is_true: true,
            reason: "Succeeded",
            message: message.into(),
        }
    }

    pub fn failed(message: String) -> Self {
        Self {
            is_true: false,
            reason: "Failed",
            message,
        }
    }

    /// Returns the value of the condition's `status` field.
    pub fn status(&self) -> &'static str {
        if self.is_true { "True" } else { "False" }
    }

    /// Returns the condition as JSON.
    ///
    /// `unchanged_since` is the stored `lastTransitionTime`, if the stored condition has the same
    /// status. It is copied without being parsed, so that an unchanged condition compares equal to
    /// the stored one and causes no write.
    pub fn into_json(
        self,
        condition_type: &str,
        observed_generation: Option<i64>,
        unchanged_since: Option<Value>,
        now: Timestamp,
    ) -> Value {
        let mut condition = json!(Condition {
            type_: condition_type.into(),
            status: self.status().into(),
            reason: self.reason.into(),
            message: self.message,
            observed_generation,
            last_transition_time: Time(now),
        });
        if let Some(time) = unchanged_since {
            condition
                .map_mut(&[])
                .insert("lastTransitionTime".into(), time);
        }
        condition
    }
}
