//! Strings: trimming, searching, splitting and indenting. Lengths and positions count bytes, as in
//! Go.

use std::collections::HashSet;

use super::printf::quote;
use super::{Call, Data, Function, Returned, failed, function, made};
use crate::Error;

pub const ALL: &[Function] = &[
    function("hello", "", |_| made("Hello!")),
    function("toString", "any", |call| made(call.printed(0)?)),
    function("trim", "string", |call| made(call.text(0).trim())),
    function("trimAll trimall", "string string", |call| {
        let unwanted: HashSet<_> = call.text(0).chars().collect();
        made(call.text(1).trim_matches(|c| unwanted.contains(&c)))
    }),
    function("trimPrefix", "string string", |call| {
        made(
            call.text(1)
                .strip_prefix(call.text(0))
                .unwrap_or(call.text(1)),
        )
    }),
    function("trimSuffix", "string string", |call| {
        made(
            call.text(1)
                .strip_suffix(call.text(0))
                .unwrap_or(call.text(1)),
        )
    }),
    function("nospace", "string", |call| {
        made(call.text(0).replace(char::is_whitespace, ""))
    }),
    function("contains", "string string", |call| {
        made(call.text(1).contains(call.text(0)))
    }),
    function("hasPrefix", "string string", |call| {
        made(call.text(1).starts_with(call.text(0)))
    }),
    function("hasSuffix", "string string", |call| {
        made(call.text(1).ends_with(call.text(0)))
    }),
    function("repeat", "int string", |call| {
        call.afford(call.count(0)?, call.text(1).len())?;
        made(call.text(1).repeat(call.count(0)?))
    }),
    function("replace", "string string string", |call| {
        call.afford(
            call.text(2).matches(call.text(0)).count(),
            call.text(1).len(),
        )?;
        made(call.text(2).replace(call.text(0), call.text(1)))
    }),
    function("trunc", "int string", |call| {
        let count = call.int(0);
        let length = call.text(1).len() as i64;
        let (start, end) = if count < 0 {
            (length.saturating_add(count).max(0), length)
        } else {
            (0, count.min(length))
        };
        made(bytes(call.text(1), start, end)?)
    }),
    function("substr", "int int string", |call| {
        let end = call.int(1);
        let length = call.text(2).len() as i64;
        made(bytes(
            call.text(2),
            call.int(0).max(0),
            if end < 0 { length } else { end.min(length) },
        )?)
    }),
    function("cat", "any...", |call| {
        made(call.each_printed(call.from(0))?.join(" "))
    }),
    function("quote", "any...", |call| each_wrapped(call, quote)),
    function("squote", "any...", |call| {
        each_wrapped(call, |text| format!("'{text}'"))
    }),
    function("plural", "string string int", |call| {
        made(call.text(usize::from(call.int(2) != 1)))
    }),
    function("indent", "int string", |call| made(indent(call)?)),
    function("nindent", "int string", |call| {
        made(format!("\n{}", indent(call)?))
    }),
    function("splitList", "string string", |call| {
        Ok(Data::list(split(call, call.text(1), -1)?))
    }),
    function("split", "string string", |call| {
        Ok(numbered(split(call, call.text(1), -1)?))
    }),
    function("splitn", "string int string", |call| {
        Ok(numbered(split(call, call.text(2), call.int(1))?))
    }),
];

pub const FOR_MANIFESTS: &[Function] = &[
    // The first line stands where the action stood, so it is indented already.
    function("indent", "int string", |call| made(indent(call)?.trim())),
    function("autoindent", "any...", |_| {
        failed("autoindent must come last in its action, after a `|`")
    }),
    function("toBool", "any", |call| {
        made(["1", "t", "T", "true", "TRUE", "True"].contains(&&*call.printed(0)?))
    }),
    function("toInt", "any", |call| made(call.int(0))),
    function("toLiteral", "string", |call| match call.text(0) {
        text if text.contains('\n') => {
            failed("new lines are not allowed in the string passed to the toLiteral function")
        }
        text => made(text),
    }),
];

pub fn bytes(text: &str, start: i64, end: i64) -> Result<String, Error> {
    let range = usize::try_from(start).ok().zip(usize::try_from(end).ok());
    match range.and_then(|(start, end)| text.as_bytes().get(start..end)) {
        Some(bytes) => Ok(String::from_utf8_lossy(bytes).into()),
        None => failed(format!("slice bounds out of range [{start}:{end}]")),
    }
}

fn each_wrapped(call: &Call, wrap: fn(&str) -> String) -> Returned {
    made(
        call.each_printed(call.from(0))?
            .iter()
            .map(|text| wrap(text))
            .collect::<Vec<_>>()
            .join(" "),
    )
}

fn indent(call: &Call) -> Result<String, Error> {
    call.afford(call.text(1).split('\n').count(), call.count(0)?)?;
    let padding = " ".repeat(call.count(0)?);
    Ok(format!(
        "{padding}{}",
        call.text(1).replace('\n', &format!("\n{padding}"))
    ))
}

/// At the first argument, into at most `most` parts unless that is negative.
fn split<'a>(call: &Call, text: &'a str, most: i64) -> Result<Vec<&'a str>, Error> {
    let separator = call.text(0);
    let most = usize::try_from(most).unwrap_or(usize::MAX);
    call.runtime.spend(8 * text.matches(separator).count())?;
    Ok(match separator {
        "" if most > 0 => text
            .splitn(most.saturating_add(1), "")
            .filter(|part| !part.is_empty())
            .collect(),
        _ => text.splitn(most, separator).collect(),
    })
}

fn numbered(parts: Vec<&str>) -> Data {
    Data::map(
        parts
            .into_iter()
            .enumerate()
            .map(|(index, part)| (format!("_{index}"), part)),
    )
}
