//! Functions that trim, search, split and indent strings.
//!
//! Lengths and positions count bytes, as in Go. The string to work on is the last argument, so that
//! it can be piped in.

use std::collections::HashSet;

use super::printf::quote;
use super::{Call, CallResult, Data, Function, fail, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function("hello", "", |_| ok("Hello!")),
    function("toString", "any", |call| ok(call.to_text(0)?)),
    function("trim", "string", |call| ok(call.text(0).trim())),
    function("trimAll trimall", "string string", trim_all),
    function("trimPrefix", "string string", trim_prefix),
    function("trimSuffix", "string string", trim_suffix),
    function("nospace", "string", |call| {
        ok(call.text(0).replace(char::is_whitespace, ""))
    }),
    function("contains", "string string", |call| {
        ok(call.text(1).contains(call.text(0)))
    }),
    function("hasPrefix", "string string", |call| {
        ok(call.text(1).starts_with(call.text(0)))
    }),
    function("hasSuffix", "string string", |call| {
        ok(call.text(1).ends_with(call.text(0)))
    }),
    function("repeat", "int string", repeat),
    function("replace", "string string string", replace),
    function("trunc", "int string", truncate),
    function("substr", "int int string", substring),
    function("cat", "any...", |call| {
        ok(call.non_nil_to_text(&call.arguments)?.join(" "))
    }),
    function("quote", "any...", |call| quote_each(call, quote)),
    function("squote", "any...", |call| {
        quote_each(call, |text| format!("'{text}'"))
    }),
    function("plural", "string string int", plural),
    function("indent", "int string", |call| ok(indent(call)?)),
    function("nindent", "int string", |call| {
        ok(format!("\n{}", indent(call)?))
    }),
    function("splitList", "string string", |call| {
        Ok(Data::list(split(call, call.text(1), usize::MAX)?))
    }),
    function("split", "string string", |call| {
        Ok(numbered_map(split(call, call.text(1), usize::MAX)?))
    }),
    function("splitn", "string int string", split_n),
];

/// The functions that Open Cluster Management adds or overrides.
pub const OCM: &[Function] = &[
    // The first line starts where the action was, so it is indented already.
    function("indent", "int string", |call| ok(indent(call)?.trim())),
    // A correct use is rewritten to `indent` before the template is parsed.
    function("autoindent", "any...", |_| {
        fail("autoindent must come last in its action, after a `|`")
    }),
    function("toBool", "any", to_bool),
    function("toInt", "any", |call| ok(call.int(0))),
    function("toLiteral", "string", to_literal),
];

fn trim_all(call: &Call) -> CallResult {
    let characters: HashSet<_> = call.text(0).chars().collect();
    ok(call.text(1).trim_matches(|c| characters.contains(&c)))
}

fn trim_prefix(call: &Call) -> CallResult {
    let text = call.text(1);
    ok(text.strip_prefix(call.text(0)).unwrap_or(text))
}

fn trim_suffix(call: &Call) -> CallResult {
    let text = call.text(1);
    ok(text.strip_suffix(call.text(0)).unwrap_or(text))
}

fn repeat(call: &Call) -> CallResult {
    let count = call.count(0)?;
    let text = call.text(1);
    call.spend_on_copies(count, text.len())?;
    ok(text.repeat(count))
}

fn replace(call: &Call) -> CallResult {
    let old = call.text(0);
    let new = call.text(1);
    let text = call.text(2);
    call.spend_on_copies(text.matches(old).count(), new.len())?;
    ok(text.replace(old, new))
}

/// Keeps the first `count` bytes, or the last ones if `count` is negative.
fn truncate(call: &Call) -> CallResult {
    let count = call.int(0);
    let text = call.text(1);
    let length = text.len() as i64;
    if count < 0 {
        let start = length.saturating_add(count).max(0);
        ok(byte_slice(text, start, length)?)
    } else {
        ok(byte_slice(text, 0, count.min(length))?)
    }
}

/// `substr START END TEXT`. A negative end means the end of the text.
fn substring(call: &Call) -> CallResult {
    let text = call.text(2);
    let length = text.len() as i64;
    let start = call.int(0).max(0);
    let end = match call.int(1) {
        ..0 => length,
        end => end.min(length),
    };
    ok(byte_slice(text, start, end)?)
}

/// Go's `text[start:end]`. The remains of a character that is cut in two become U+FFFD.
pub fn byte_slice(text: &str, start: i64, end: i64) -> Result<String, Error> {
    if let (Ok(start), Ok(end)) = (usize::try_from(start), usize::try_from(end))
        && let Some(bytes) = text.as_bytes().get(start..end)
    {
        return Ok(String::from_utf8_lossy(bytes).into());
    }
    fail(format!("slice bounds out of range [{start}:{end}]"))
}

/// Quotes each argument that is not nil, and joins them with spaces.
fn quote_each(call: &Call, quote: fn(&str) -> String) -> CallResult {
    let texts = call.non_nil_to_text(&call.arguments)?;
    let quoted: Vec<_> = texts.iter().map(|text| quote(text)).collect();
    ok(quoted.join(" "))
}

/// `plural ONE MANY COUNT`.
fn plural(call: &Call) -> CallResult {
    match call.int(2) {
        1 => ok(call.text(0)),
        _ => ok(call.text(1)),
    }
}

fn indent(call: &Call) -> Result<String, Error> {
    let width = call.count(0)?;
    let text = call.text(1);
    call.spend_on_copies(text.split('\n').count(), width)?;

    let padding = " ".repeat(width);
    let indented = text.replace('\n', &format!("\n{padding}"));
    Ok(padding + &indented)
}

/// `splitn SEPARATOR LIMIT TEXT`. A negative limit means no limit.
fn split_n(call: &Call) -> CallResult {
    let limit = usize::try_from(call.int(1)).unwrap_or(usize::MAX);
    Ok(numbered_map(split(call, call.text(2), limit)?))
}

/// Splits `text` into at most `limit` parts. The separator is the call's first argument.
fn split<'a>(call: &Call, text: &'a str, limit: usize) -> Result<Vec<&'a str>, Error> {
    let separator = call.text(0);
    call.runtime.spend(8 * text.matches(separator).count())?;

    if separator.is_empty() && limit > 0 {
        // Unlike Go, Rust yields an empty part before the first character and after the last.
        let parts = text.splitn(limit.saturating_add(1), "");
        return Ok(parts.filter(|part| !part.is_empty()).collect());
    }
    Ok(text.splitn(limit, separator).collect())
}

/// sprig's `split` returns a map with the keys `_0`, `_1` and so on.
fn numbered_map(parts: Vec<&str>) -> Data {
    let entries = parts.into_iter().enumerate();
    Data::map(entries.map(|(index, part)| (format!("_{index}"), part)))
}

fn to_bool(call: &Call) -> CallResult {
    let text = call.to_text(0)?;
    ok(matches!(&*text, "1" | "t" | "T" | "true" | "TRUE" | "True"))
}

fn to_literal(call: &Call) -> CallResult {
    let text = call.text(0);
    if text.contains('\n') {
        return fail("new lines are not allowed in the string passed to the toLiteral function");
    }
    ok(text)
}
