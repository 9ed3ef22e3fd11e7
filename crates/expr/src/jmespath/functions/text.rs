//! Strings.

use lintel_object::image::Image;
use lintel_object::{clean_path, glob};
use serde_json::Value;

use super::{Call, Function, Returned, function, made};
use crate::Error;

pub const ALL: &[Function] = &[
    function(
        "compare(string, string) number",
        "-1, 0 or 1, by byte order.",
        |call| made(call.text(0)?.cmp(call.text(1)?) as i8),
    ),
    function(
        "ends_with(string, string) boolean",
        "Whether it has the suffix.",
        |call| made(call.text(0)?.ends_with(call.text(1)?)),
    ),
    function(
        "equal_fold(string, string) boolean",
        "Whether they are equal but for case.",
        |call| made(call.text(0)?.to_lowercase() == call.text(1)?.to_lowercase()),
    ),
    function(
        "image_normalize(string) string",
        "An image with its registry and tag filled in.",
        |call| {
            let image = Image::parse(
                call.text(0)?,
                call.runtime().cx.config.default_registry.as_deref(),
            );
            made(
                image
                    .ok_or_else(|| call.wrong(0, "an image reference"))?
                    .reference(),
            )
        },
    ),
    function(
        "join(string, array) string",
        "Strings with a separator between them.",
        join,
    ),
    function(
        "path_canonicalize(string) string",
        "A path without `.`, `..` or `//`.",
        |call| {
            let path = call.text(0)?;
            made(if path.is_empty() {
                String::new()
            } else {
                clean_path(path)
            })
        },
    ),
    function(
        "pattern_match(string, string|number) boolean",
        "Whether the wildcard matches the text.",
        |call| made(glob::matches(call.text(0)?, &call.text_or_number(1)?)),
    ),
    function(
        "regex_match(string, string|number) boolean",
        "Whether the expression matches anywhere.",
        |call| made(call.regex()?.is_match(&call.text_or_number(1)?)),
    ),
    function(
        "regex_replace_all(string, string|number, string|number) string",
        "Replaces each match in the second with the third, expanding $1.",
        |call| regex_replace(&call, true),
    ),
    function(
        "regex_replace_all_literal(string, string|number, string|number) string",
        "Replaces each match in the second with the third.",
        |call| regex_replace(&call, false),
    ),
    function(
        "replace(string, string, string, number) string",
        "Replaces so many times; always, if negative.",
        |call| {
            let count = call.number(3)?;
            replace(
                &call,
                if count < 0.0 {
                    usize::MAX
                } else {
                    count as usize
                },
            )
        },
    ),
    function(
        "replace_all(string, string, string) string",
        "Replaces the second with the third.",
        |call| replace(&call, usize::MAX),
    ),
    function(
        "split(string, string) array",
        "The parts between separators.",
        split,
    ),
    function(
        "starts_with(string, string) boolean",
        "Whether it has the prefix.",
        |call| made(call.text(0)?.starts_with(call.text(1)?)),
    ),
    function("to_lower(string) string", "In lower case.", |call| {
        made(call.text(0)?.to_lowercase())
    }),
    function("to_upper(string) string", "In upper case.", |call| {
        made(call.text(0)?.to_uppercase())
    }),
    function(
        "trim(string, string) string",
        "Without any of those characters at either end.",
        |call| {
            let characters = call.text(1)?;
            made(call.text(0)?.trim_matches(|c| characters.contains(c)))
        },
    ),
    function(
        "trim_prefix(string, string) string",
        "Without the prefix, if it has it.",
        |call| {
            let text = call.text(0)?;
            made(text.strip_prefix(call.text(1)?).unwrap_or(text))
        },
    ),
    function(
        "truncate(string, number) string",
        "The first so many characters.",
        |call| {
            made(
                call.text(0)?
                    .chars()
                    .take(call.number(1)? as usize)
                    .collect::<String>(),
            )
        },
    ),
];

// The functions below can multiply the size of their input, so they pay before they build.

fn join<'a>(mut call: Call<'_, 'a>) -> Returned<'a> {
    let items = call.list(1)?;
    let parts: Option<Vec<&str>> = items.iter().map(|item| item.json()?.as_str()).collect();
    let parts = parts.ok_or_else(|| Error::invalid("the list must hold only strings"))?;
    let separator = call.text(0)?;
    call.runtime()
        .spend_on_text(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    made(parts.join(separator))
}

fn split<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    let text = call.text(0)?;
    let separator = call.text(1)?;
    call.runtime().spend(text.matches(separator).count())?;
    // An empty separator cuts between characters, not before the first or after the last.
    made(
        text.split(separator)
            .filter(|part| !(part.is_empty() && separator.is_empty()))
            .collect::<Value>(),
    )
}

fn replace<'a>(call: &Call<'_, 'a>, most: usize) -> Returned<'a> {
    let text = call.text(0)?;
    let old = call.text(1)?;
    let new = call.text(2)?;
    call.runtime().spend_on_text(
        text.matches(old)
            .take(most)
            .count()
            .saturating_mul(new.len()),
    )?;
    made(text.replacen(old, new, most))
}

fn regex_replace<'a>(call: &Call<'_, 'a>, expands: bool) -> Returned<'a> {
    let regex = call.regex()?;
    let text = call.text_or_number(1)?;
    let new = call.text_or_number(2)?;
    let groups = if expands { new.matches('$').count() } else { 0 };
    let growth = regex
        .find_iter(&text)
        .count()
        .saturating_mul(new.len() + 16)
        .saturating_add(groups.saturating_mul(text.len()));
    call.runtime().spend_on_text(growth)?;
    made(regex.replace_all(&text, &new, expands))
}
