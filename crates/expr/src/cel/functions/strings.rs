//! Strings and regular expressions. Positions count characters.

use super::{Call, Evaluated, Function, Val, function, made, place, printf};
use crate::Error;

pub const ALL: &[Function] = &[
    function(".contains", 1..=1, |call| {
        made(call.text(0)?.contains(call.text(1)?))
    }),
    function(".startsWith", 1..=1, |call| {
        made(call.text(0)?.starts_with(call.text(1)?))
    }),
    function(".endsWith", 1..=1, |call| {
        made(call.text(0)?.ends_with(call.text(1)?))
    }),
    function("matches", 2..=2, |call| {
        made(call.regex()?.is_match(call.text(0)?))
    }),
    function(".matches", 1..=1, |call| {
        made(call.regex()?.is_match(call.text(0)?))
    }),
    function(".find", 1..=1, |call| {
        made(
            call.regex()?
                .find_iter(call.text(0)?)
                .next()
                .unwrap_or_default()
                .to_owned(),
        )
    }),
    function(".findAll", 1..=2, |call| {
        pieces(
            call.regex()?.find_iter(call.text(0)?).take(limit(call, 2)?),
            call,
        )
    }),
    function(".lowerAscii", 0..=0, |call| {
        made(call.text(0)?.to_ascii_lowercase())
    }),
    function(".upperAscii", 0..=0, |call| {
        made(call.text(0)?.to_ascii_uppercase())
    }),
    function(".trim", 0..=0, |call| made(call.text(0)?.trim().to_owned())),
    function(".charAt", 1..=1, |call| {
        made(String::from_iter(
            split_at(call, call.int(1)?)?.1.chars().next(),
        ))
    }),
    function(".substring", 1..=2, substring),
    function(".split", 1..=2, split),
    function(".replace", 2..=3, replace),
    function(".join", 0..=1, join),
    function(".format", 1..=1, |call| made(printf::format(call)?)),
    function("strings.quote", 1..=1, |call| {
        made(printf::quoted(call.text(0)?))
    }),
    function("jsonpatch.escapeKey", 1..=1, |call| {
        made(call.text(0)?.replace('~', "~0").replace('/', "~1"))
    }),
];

/// A count that may be left out. A negative one is no limit.
fn limit(call: &Call, at: usize) -> Result<usize, Error> {
    Ok(call
        .given(at, Call::int)?
        .and_then(|count| count.try_into().ok())
        .unwrap_or(usize::MAX))
}

fn pieces<'p, 'a>(pieces: impl Iterator<Item = &'p str>, call: &Call) -> Evaluated<'a> {
    let paid = pieces.map(|piece| call.meter().spend(1).map(|()| Val::from(piece.to_owned())));
    Ok(Val::list(paid.collect::<Result<Vec<_>, _>>()?))
}

fn byte_offset(text: &str, index: i64) -> Option<usize> {
    text.char_indices()
        .map(|(offset, _)| offset)
        .chain([text.len()])
        .nth(index.try_into().ok()?)
}

fn split_at<'c>(call: &Call<'c, '_>, index: i64) -> Result<(&'c str, &'c str), Error> {
    let text = call.text(0)?;
    Ok(text.split_at(
        byte_offset(text, index)
            .ok_or_else(|| call.failed(format_args!("index out of range: {index}")))?,
    ))
}

fn substring<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let start = split_at(call, call.int(1)?)?.0.len();
    let head = call
        .given(2, Call::int)?
        .map_or_else(|| call.text(0), |end| Ok(split_at(call, end)?.0))?;
    made(
        head.get(start..)
            .ok_or_else(|| call.failed("the start is after the end"))?
            .to_owned(),
    )
}

fn split<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.text(0)?;
    let separator = call.text(1)?;
    let most = limit(call, 2)?;
    if !separator.is_empty() {
        return pieces(text.splitn(most, separator), call);
    }
    let characters =
        text.char_indices()
            .zip(1..=most)
            .filter_map(|((offset, character), number)| {
                text.get(
                    offset..if number == most {
                        text.len()
                    } else {
                        offset + character.len_utf8()
                    },
                )
            });
    pieces(characters, call)
}

fn replace<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.text(0)?;
    let old = call.text(1)?;
    let new = call.text(2)?;
    let most = limit(call, 3)?;
    call.meter().spend_on_text(
        text.matches(old)
            .take(most)
            .count()
            .saturating_mul(new.len()),
    )?;
    made(text.replacen(old, new, most))
}

fn join<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let separator = call.given(1, Call::text)?.unwrap_or_default();
    let mut joined = String::new();
    for (index, item) in call.list(0)?.iter().enumerate() {
        let Val::Text(text) = item else {
            return Err(call.failed("every item must be a string"));
        };
        call.meter().spend_on_text(separator.len() + text.len())?;
        joined.extend([if index == 0 { "" } else { separator }, &text]);
    }
    made(joined)
}

/// `indexOf` and `lastIndexOf`. As in Kubernetes, an offset past the end finds nothing.
pub fn search<'a>(call: &Call<'_, 'a>, is_backwards: bool) -> Evaluated<'a> {
    let text = call.text(0)?;
    let wanted = call.text(1)?;
    let offset = match call.given(2, Call::int)? {
        Some(index @ ..0) => return Err(call.failed(format_args!("index out of range: {index}"))),
        Some(index) => {
            byte_offset(text, index).filter(|offset| *offset < text.len() || wanted.is_empty())
        }
        None => Some(if is_backwards { text.len() } else { 0 }),
    };
    let found = offset.and_then(|offset| {
        if is_backwards {
            text.get(..text.floor_char_boundary(offset + wanted.len()))?
                .rfind(wanted)
        } else {
            Some(offset + text.get(offset..)?.find(wanted)?)
        }
    });
    place(found.and_then(|offset| Some(text.get(..offset)?.chars().count())))
}
