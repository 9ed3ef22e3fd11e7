//! cel-go's `regex` library, which works with the capture groups of a regular expression.

use lintel_object::go::regexp::{Groups, Regexp};

use super::strings::limit_arg;
use super::{Call, EvalResult, Function, Val, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function("regex.replace", 3..=4, replace),
    function("regex.extract", 2..=2, extract),
    function("regex.extractAll", 2..=2, extract_all),
];

/// `regex.replace(text, pattern, replacement[, count])`.
fn replace<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?;
    let regex = call.regex(1)?;
    let replacement = call.text(2)?;
    let limit = limit_arg(call, 3)?;

    let mut replaced = String::new();
    let mut start = 0;
    for groups in regex.captures_iter(text).take(limit) {
        call.meter().spend(1)?;
        replaced.extend(text.get(start..groups.range.start));
        start = groups.range.end;
        expand(replacement, &groups, &mut replaced, call)?;
    }
    replaced.extend(text.get(start..));
    ok(replaced)
}

/// Appends `replacement` to `out`, with `\0` to `\9` standing for groups.
fn expand(replacement: &str, groups: &Groups, out: &mut String, call: &Call) -> Result<(), Error> {
    call.meter().spend_on_text(replacement.len())?;

    let mut characters = replacement.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            out.push(character);
            continue;
        }
        let escaped = characters.next();
        if escaped == Some('\\') {
            out.push('\\');
            continue;
        }
        let Some(index) = escaped.and_then(|digit| digit.to_digit(10)) else {
            return Err(call.error("in a replacement, `\\` must be followed by a digit or `\\`"));
        };
        let Some(group) = groups.texts.get(index as usize) else {
            return Err(call.error(format_args!("the regular expression has no group {index}")));
        };
        call.meter().spend_on_text(group.len())?;
        *out += group;
    }
    Ok(())
}

fn extract<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let regex = call.regex(1)?;
    let first = extracted(&regex, call)?.next().flatten();
    Ok(Val::optional(first.map(|text| text.to_owned().into())))
}

fn extract_all<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let regex = call.regex(1)?;
    let mut items = Vec::new();
    for text in extracted(&regex, call)? {
        call.meter().spend(1)?;
        items.extend(text.map(|text| Val::from(text.to_owned())));
    }
    Ok(Val::list(items))
}

/// For each match, the text of the only group, or the whole match if there is no group. An empty
/// group gives `None`.
fn extracted<'c>(
    regex: &Regexp,
    call: &Call<'c, '_>,
) -> Result<impl Iterator<Item = Option<&'c str>>, Error> {
    if regex.group_count() > 1 {
        return Err(call.error("the regular expression has more than one capturing group"));
    }
    let matches = regex.captures_iter(call.text(0)?);
    Ok(matches.map(|groups| match *groups.texts {
        [_, ""] | [] => None,
        [.., last] => Some(last),
    }))
}
