//! Bounds the memory that findings retain.
//!
//! While a rule runs, its `Runtime` limits the memory that it uses. That limit ends with the rule,
//! but the rule's finding lives until the whole request is answered, and a request can have
//! hundreds of findings. So each finding is charged to the request's memory budget, in two parts:
//!
//! - Its *effects* are the generated objects and the bytes that a mutation added. They cannot be
//!   shortened, so the rule ends in an error if they do not fit.
//! - Its *explanation* is its messages, properties and differences. If they do not fit, they are
//!   shortened and the verdict stays the same. A failure must not become an error, because
//!   `failurePolicy: Ignore` would then admit the request.

use lintel_compare::{Difference, Expected};
use lintel_expr::EvalContext;
use lintel_expr::memory::{OverBudget, footprint};
use lintel_object::json::abbreviate;
use serde_json::Value;

use super::{Finding, Passed, Skipped, Verdict, Write, WriteKind};

const MAX_MESSAGE_BYTES: usize = 16 << 10;
/// The limit for a message once the request's memory budget is used up.
const MAX_SHORT_MESSAGE_BYTES: usize = 100;
/// A difference shows only the start of a value, so it does not need to hold more than this.
const MAX_VALUE_BYTES: usize = 16 << 10;
/// The most differences that one rule collects.
pub const MAX_DIFFERENCES: usize = 100;

/// Charges generated objects, and the bytes that a mutation added, to the request's memory budget.
pub fn charge_effects(
    writes: &[Write],
    added_bytes: usize,
    cx: &EvalContext,
) -> Result<(), OverBudget> {
    // A mutate-existing rule has already charged each of its targets.
    let generated_bytes: usize = writes
        .iter()
        .filter(|write| write.kind == WriteKind::Generate)
        .map(|write| footprint(&write.object))
        .sum();
    cx.memory.retain(generated_bytes + added_bytes)
}

/// Charges the finding's explanation to the request's memory budget, and shortens it as needed.
pub fn charge_explanation(finding: &mut Finding, cx: &EvalContext) {
    let text_bytes = truncate_texts(finding, MAX_MESSAGE_BYTES);
    let difference_bytes: usize = differences(&finding.verdict)
        .iter()
        .map(difference_footprint)
        .sum();
    if cx.memory.retain(text_bytes + difference_bytes).is_ok() {
        return;
    }

    match &mut finding.verdict {
        Verdict::Fail(failure) => {
            failure.messages.truncate(1);
            failure.differences = Vec::new();
        }
        Verdict::Skip(Skipped::Anchor(unmet)) => *unmet = Vec::new(),
        _ => {}
    }
    truncate_texts(finding, MAX_SHORT_MESSAGE_BYTES);
}

fn differences(verdict: &Verdict) -> &[Difference] {
    match verdict {
        Verdict::Fail(failure) => &failure.differences,
        Verdict::Skip(Skipped::Anchor(unmet)) => unmet,
        _ => &[],
    }
}

fn difference_footprint(difference: &Difference) -> usize {
    let expected_bytes = match &difference.expected {
        Expected::Value(value) | Expected::Not(_, value) => footprint(value),
        Expected::Absent | Expected::Present | Expected::Described(_) | Expected::Unknown => 0,
    };
    let actual_bytes = difference.actual.as_ref().map_or(0, footprint);
    size_of::<Difference>() + size_of_val(difference.path.steps()) + expected_bytes + actual_bytes
}

/// Truncates each message and property of the finding, and returns their total size afterwards.
fn truncate_texts(finding: &mut Finding, max_bytes: usize) -> usize {
    let messages = match &mut finding.verdict {
        Verdict::Fail(failure) => failure.messages.as_mut_slice(),
        Verdict::Error(message)
        | Verdict::Skip(Skipped::Preconditions(message) | Skipped::Images(message))
        | Verdict::Pass(Passed::Mutated(message) | Passed::Verified(message)) => {
            std::slice::from_mut(message)
        }
        _ => &mut [],
    };
    let properties = finding.properties.iter_mut().map(|(_, text)| text);

    let mut total_bytes = 0;
    for text in messages.iter_mut().chain(properties) {
        truncate(text, max_bytes);
        total_bytes += text.len();
    }
    total_bytes
}

fn truncate(text: &mut String, max_bytes: usize) {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push('…');
        text.shrink_to_fit();
    }
}

/// Replaces each large value in a difference with its start.
pub fn truncate_values(mut difference: Difference) -> Difference {
    match &mut difference.expected {
        Expected::Value(value) | Expected::Not(_, value) => truncate_value(value),
        Expected::Absent | Expected::Present | Expected::Described(_) | Expected::Unknown => {}
    }
    if let Some(actual) = &mut difference.actual {
        truncate_value(actual);
    }
    difference
}

fn truncate_value(value: &mut Value) {
    if footprint(value) <= MAX_VALUE_BYTES {
        return;
    }
    match value {
        Value::String(text) => truncate(text, MAX_VALUE_BYTES),
        _ => *value = abbreviate(value).into(),
    }
}
