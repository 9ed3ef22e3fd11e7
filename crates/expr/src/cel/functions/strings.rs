//! Functions on strings and regular expressions. Indexes count characters, not bytes.

use super::{Call, EvalResult, Function, Val, function, index_or_minus_one, ok, printf};
use crate::Error;

pub const ALL: &[Function] = &[
    function(".contains", 1..=1, |call| {
        ok(call.text(0)?.contains(call.text(1)?))
    }),
    function(".startsWith", 1..=1, |call| {
        ok(call.text(0)?.starts_with(call.text(1)?))
    }),
    function(".endsWith", 1..=1, |call| {
        ok(call.text(0)?.ends_with(call.text(1)?))
    }),
    function("matches", 2..=2, matches),
    function(".matches", 1..=1, matches),
    function(".find", 1..=1, find),
    function(".findAll", 1..=2, find_all),
    function(".lowerAscii", 0..=0, |call| {
        ok(call.text(0)?.to_ascii_lowercase())
    }),
    function(".upperAscii", 0..=0, |call| {
        ok(call.text(0)?.to_ascii_uppercase())
    }),
    function(".trim", 0..=0, |call| ok(call.text(0)?.trim().to_owned())),
    function(".charAt", 1..=1, char_at),
    function(".substring", 1..=2, substring),
    function(".split", 1..=2, split),
    function(".replace", 2..=3, replace),
    function(".join", 0..=1, join),
    function(".format", 1..=1, |call| ok(printf::format(call)?)),
    function("strings.quote", 1..=1, |call| {
        ok(printf::quote(call.text(0)?))
    }),
    function("jsonpatch.escapeKey", 1..=1, |call| {
        ok(call.text(0)?.replace('~', "~0").replace('/', "~1"))
    }),
];

fn matches<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    ok(call.regex(1)?.is_match(call.text(0)?))
}

fn find<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let regex = call.regex(1)?;
    let first = regex.find_iter(call.text(0)?).next();
    ok(first.unwrap_or_default().to_owned())
}

fn find_all<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let regex = call.regex(1)?;
    let text = call.text(0)?;
    let limit = limit_arg(call, 2)?;
    string_list(regex.find_iter(text).take(limit), call)
}

/// Reads an optional count. If it is omitted or negative, there is no limit.
pub fn limit_arg(call: &Call, index: usize) -> Result<usize, Error> {
    let count = call.optional(index, Call::int)?.unwrap_or(-1);
    Ok(usize::try_from(count).unwrap_or(usize::MAX))
}

/// Collects strings into a list, and charges a step for each.
fn string_list<'t, 'a>(parts: impl Iterator<Item = &'t str>, call: &Call) -> EvalResult<'a> {
    let mut items = Vec::new();
    for part in parts {
        call.meter().spend(1)?;
        items.push(Val::from(part.to_owned()));
    }
    Ok(Val::list(items))
}

/// Converts a character index to a byte offset. The index may be just past the last character.
fn byte_offset(text: &str, index: i64) -> Option<usize> {
    text.char_indices()
        .map(|(offset, _)| offset)
        .chain([text.len()])
        .nth(index.try_into().ok()?)
}

/// Splits the receiver before the character at `index`.
fn split_receiver_at<'c>(call: &Call<'c, '_>, index: i64) -> Result<(&'c str, &'c str), Error> {
    let text = call.text(0)?;
    let offset = byte_offset(text, index).ok_or_else(|| index_out_of_range(call, index))?;
    Ok(text.split_at(offset))
}

fn index_out_of_range(call: &Call, index: i64) -> Error {
    call.error(format_args!("index out of range: {index}"))
}

fn char_at<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let (_, rest) = split_receiver_at(call, call.int(1)?)?;
    ok(rest.chars().take(1).collect::<String>())
}

fn substring<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let (before_start, _) = split_receiver_at(call, call.int(1)?)?;
    let before_end = match call.optional(2, Call::int)? {
        Some(end) => split_receiver_at(call, end)?.0,
        None => call.text(0)?,
    };
    let part = before_end.get(before_start.len()..);
    call.require(part.map(str::to_owned), "the start is after the end")
}

fn split<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?;
    let separator = call.text(1)?;
    let limit = limit_arg(call, 2)?;
    if !separator.is_empty() {
        return string_list(text.splitn(limit, separator), call);
    }

    // An empty separator splits into characters. At the limit, the last part takes the remainder.
    let parts = text
        .char_indices()
        .zip(1..=limit)
        .filter_map(|((start, character), number)| {
            let end = if number == limit {
                text.len()
            } else {
                start + character.len_utf8()
            };
            text.get(start..end)
        });
    string_list(parts, call)
}

fn replace<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?;
    let old = call.text(1)?;
    let new = call.text(2)?;
    let limit = limit_arg(call, 3)?;

    let matches = text.matches(old).take(limit).count();
    call.meter()
        .spend_on_text(matches.saturating_mul(new.len()))?;
    ok(text.replacen(old, new, limit))
}

fn join<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let separator = call.optional(1, Call::text)?.unwrap_or_default();

    let mut joined = String::new();
    for (index, item) in call.list(0)?.iter().enumerate() {
        let Val::Text(text) = item else {
            return Err(call.error("every item must be a string"));
        };
        call.meter().spend_on_text(separator.len() + text.len())?;
        if index > 0 {
            joined += separator;
        }
        joined += &text;
    }
    ok(joined)
}

/// The direction of a search in a string.
#[derive(Clone, Copy)]
pub enum Direction {
    Forward,
    Backward,
}

/// `indexOf` and `lastIndexOf` for strings. As in Kubernetes, a start past the end finds nothing.
pub fn search<'a>(call: &Call<'_, 'a>, direction: Direction) -> EvalResult<'a> {
    let text = call.text(0)?;
    let needle = call.text(1)?;
    let start = match (call.optional(2, Call::int)?, direction) {
        (Some(index @ ..0), _) => return Err(index_out_of_range(call, index)),
        (Some(index), _) => {
            byte_offset(text, index).filter(|offset| *offset < text.len() || needle.is_empty())
        }
        (None, Direction::Forward) => Some(0),
        (None, Direction::Backward) => Some(text.len()),
    };
    index_or_minus_one(start.and_then(|start| find_from(text, needle, start, direction)))
}

/// Searches from the byte offset `start`, and returns the character index of the match.
fn find_from(text: &str, needle: &str, start: usize, direction: Direction) -> Option<usize> {
    let offset = match direction {
        Direction::Forward => start + text.get(start..)?.find(needle)?,
        Direction::Backward => {
            let end = text.floor_char_boundary(start + needle.len());
            text.get(..end)?.rfind(needle)?
        }
    };
    Some(text.get(..offset)?.chars().count())
}
