//! Bounds what a finding holds, as it outlives its rule and the rule's own limits.

use lintel_compare::{Difference, Expected};
use lintel_expr::EvalContext;
use lintel_expr::memory::footprint;
use lintel_object::json::abbreviate;
use serde_json::Value;

use super::{Failure, Finding, Passed, Skipped, Verdict, WriteKind};

/// In bytes.
const MAX_MESSAGE: usize = 16 << 10;
/// What is left of a message when the request has no memory for more.
const SHORT_MESSAGE: usize = 100;
/// A difference shows only the start of a value, so it need not hold one that is larger than this.
const MAX_VALUE: usize = 16 << 10;
/// Of one rule.
pub const MAX_DIFFERENCES: usize = 100;

/// Cuts the finding's texts, and counts the rest against the request's memory. `growth` is what a
/// mutation has added to the object. Gives whether the finding still stands: if there is no room
/// for its effects, it becomes an error.
pub fn keep(finding: &mut Finding, growth: usize, cx: &EvalContext) -> bool {
    // The targets of a mutate-existing rule were counted one by one.
    let generated = finding
        .writes
        .iter()
        .filter(|write| write.change == WriteKind::Generate);
    let writes: usize = generated.map(|write| footprint(&write.object)).sum();
    if let Err(cause) = cx.memory.retain(writes + growth) {
        finding.verdict = Verdict::Error(format!("cannot keep what the rule has made: {cause}"));
        finding.writes = Vec::new();
        return false;
    }
    let explanation = cut_texts(finding, MAX_MESSAGE)
        + differences(&finding.verdict)
            .iter()
            .map(size)
            .sum::<usize>();
    // A failure must stay one, as an error may be ignored.
    if cx.memory.retain(explanation).is_err() {
        if let Verdict::Fail(Failure {
            messages,
            differences,
            ..
        }) = &mut finding.verdict
        {
            messages.truncate(1);
            *differences = Vec::new();
        } else if let Verdict::Skip(Skipped::Anchor(unmet)) = &mut finding.verdict {
            *unmet = Vec::new();
        }
        cut_texts(finding, SHORT_MESSAGE);
    }
    true
}

fn differences(verdict: &Verdict) -> &[Difference] {
    match verdict {
        Verdict::Fail(Failure { differences, .. })
        | Verdict::Skip(Skipped::Anchor(differences)) => differences,
        _ => &[],
    }
}

fn size(difference: &Difference) -> usize {
    let wanted = match &difference.expected {
        Expected::Value(value) | Expected::Not(_, value) => footprint(value),
        Expected::Absent | Expected::Present | Expected::Described(_) => 0,
    };
    size_of::<Difference>()
        + size_of_val(difference.path.steps())
        + wanted
        + difference.actual.iter().map(footprint).sum::<usize>()
}

/// Gives the bytes that are left.
fn cut_texts(finding: &mut Finding, longest: usize) -> usize {
    let messages = match &mut finding.verdict {
        Verdict::Fail(failure) => failure.messages.as_mut_slice(),
        Verdict::Error(message)
        | Verdict::Skip(Skipped::Preconditions(message))
        | Verdict::Pass(Passed::Mutated(message)) => std::slice::from_mut(message),
        _ => &mut [],
    };
    let mut bytes = 0;
    for text in messages
        .iter_mut()
        .chain(finding.properties.iter_mut().map(|(_, text)| text))
    {
        cut(text, longest);
        bytes += text.len();
    }
    bytes
}

pub fn cut(text: &mut String, longest: usize) {
    if text.len() > longest {
        text.truncate(text.floor_char_boundary(longest));
        text.push('…');
        text.shrink_to_fit();
    }
}

/// The same difference, with only the start of each large value.
pub fn abridge(mut difference: Difference) -> Difference {
    let wanted = match &mut difference.expected {
        Expected::Value(value) | Expected::Not(_, value) => Some(value),
        Expected::Absent | Expected::Present | Expected::Described(_) => None,
    };
    for value in wanted
        .into_iter()
        .chain(&mut difference.actual)
        .filter(|value| footprint(value) > MAX_VALUE)
    {
        match value {
            Value::String(text) => cut(text, MAX_VALUE),
            _ => *value = abbreviate(value).into(),
        }
    }
    difference
}
