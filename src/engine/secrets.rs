//! Keeps a Secret's values out of messages, even where a policy's own text asks for them.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Finding, Request, Skipped, Verdict};
use crate::object::Fields;

/// A shorter value would match ordinary words.
const SHORTEST: usize = 4;

pub fn hide(finding: &mut Finding, request: &Request) {
    if !request.subject().is_secret() {
        return;
    }
    let messages = match &mut finding.verdict {
        Verdict::Fail(failure) => failure.messages.as_mut_slice(),
        Verdict::Error(message) | Verdict::Skip(Skipped::Preconditions(message)) => std::slice::from_mut(message),
        _ => &mut [],
    };
    let mut texts = messages.iter_mut().chain(finding.properties.iter_mut().map(|(_, text)| text)).peekable();
    if texts.peek().is_none() {
        return;
    }
    let secrets = [request.object, request.old_object];
    let written =
        secrets.into_iter().flat_map(|secret| secret.entries(&["data"]).chain(secret.entries(&["stringData"])));
    let with_decoded = |(_, value): (_, &serde_json::Value)| {
        let decoded = BASE64_STANDARD.decode(value.text(&[])).unwrap_or_default();
        [value.text(&[]).to_owned(), String::from_utf8_lossy(&decoded).trim().to_owned()]
    };
    let mut values: Vec<_> = written.flat_map(with_decoded).filter(|value| value.len() >= SHORTEST).collect();
    // The longest first, so that one which holds another is hidden whole.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    for text in texts {
        for value in &values {
            *text = text.replace(value, "(hidden)");
        }
    }
}
