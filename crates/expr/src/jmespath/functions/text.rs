//! Functions on strings.
//!
//! `join`, `split` and the replacements can multiply the size of their input, so they charge for
//! their output before they build it.

use lintel_object::go::regexp::Replacement;
use lintel_object::image::Image;
use lintel_object::{clean_path, glob};
use serde_json::Value;

use super::{Call, EvalResult, Function, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function(
        "compare(string, string) number",
        "-1, 0 or 1, by byte order.",
        |call| ok(call.text(0)?.cmp(call.text(1)?) as i8),
    ),
    function(
        "ends_with(string, string) boolean",
        "Whether it has the suffix.",
        |call| ok(call.text(0)?.ends_with(call.text(1)?)),
    ),
    function(
        "equal_fold(string, string) boolean",
        "Whether they are equal but for case.",
        |call| ok(call.text(0)?.to_lowercase() == call.text(1)?.to_lowercase()),
    ),
    function(
        "image_normalize(string) string",
        "An image with its registry and tag filled in.",
        image_normalize,
    ),
    function(
        "join(string, array) string",
        "Strings with a separator between them.",
        join,
    ),
    function(
        "path_canonicalize(string) string",
        "A path without `.`, `..` or `//`.",
        path_canonicalize,
    ),
    function(
        "pattern_match(string, string|number) boolean",
        "Whether the wildcard matches the text.",
        |call| ok(glob::matches(call.text(0)?, &call.text_or_number(1)?)),
    ),
    function(
        "regex_match(string, string|number) boolean",
        "Whether the expression matches anywhere.",
        |call| ok(call.regex(0)?.is_match(&call.text_or_number(1)?)),
    ),
    function(
        "regex_replace_all(string, string|number, string|number) string",
        "Replaces each match in the second with the third, expanding $1.",
        |call| regex_replace(&call, Replacement::ExpandGroups),
    ),
    function(
        "regex_replace_all_literal(string, string|number, string|number) string",
        "Replaces each match in the second with the third.",
        |call| regex_replace(&call, Replacement::Literal),
    ),
    function(
        "replace(string, string, string, number) string",
        "Replaces so many times; always, if negative.",
        replace,
    ),
    function(
        "replace_all(string, string, string) string",
        "Replaces the second with the third.",
        |call| replace_up_to(&call, usize::MAX),
    ),
    function(
        "split(string, string) array",
        "The parts between separators.",
        split,
    ),
    function(
        "starts_with(string, string) boolean",
        "Whether it has the prefix.",
        |call| ok(call.text(0)?.starts_with(call.text(1)?)),
    ),
    function("to_lower(string) string", "In lower case.", |call| {
        ok(call.text(0)?.to_lowercase())
    }),
    function("to_upper(string) string", "In upper case.", |call| {
        ok(call.text(0)?.to_uppercase())
    }),
    function(
        "trim(string, string) string",
        "Without any of those characters at either end.",
        trim,
    ),
    function(
        "trim_prefix(string, string) string",
        "Without the prefix, if it has it.",
        trim_prefix,
    ),
    function(
        "truncate(string, number) string",
        "The first so many characters.",
        truncate,
    ),
];

fn image_normalize<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let default_registry = call.runtime().cx.config.default_registry.as_deref();
    match Image::parse(call.text(0)?, default_registry) {
        Some(image) => ok(image.reference()),
        None => Err(call.argument_error(0, "an image reference")),
    }
}

fn path_canonicalize<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    match call.text(0)? {
        "" => ok(""),
        path => ok(clean_path(path)),
    }
}

fn trim<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let characters = call.text(1)?;
    ok(call.text(0)?.trim_matches(|c| characters.contains(c)))
}

fn trim_prefix<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?;
    let prefix = call.text(1)?;
    ok(text.strip_prefix(prefix).unwrap_or(text))
}

fn truncate<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?;
    let length = call.number(1)? as usize;
    ok(text.chars().take(length).collect::<String>())
}

fn join<'a>(mut call: Call<'_, 'a>) -> EvalResult<'a> {
    let items = call.list(1)?;
    let parts: Option<Vec<&str>> = items.iter().map(|item| item.json()?.as_str()).collect();
    let parts = parts.ok_or_else(|| Error::invalid("the list must hold only strings"))?;
    let separator = call.text(0)?;

    let bytes = parts.iter().map(|part| part.len() + separator.len()).sum();
    call.runtime().spend_on_text(bytes)?;
    ok(parts.join(separator))
}

fn split<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let text = call.text(0)?;
    let separator = call.text(1)?;
    call.runtime().spend(text.matches(separator).count())?;

    // An empty separator splits between characters, but not before the first or after the last.
    let parts = text
        .split(separator)
        .filter(|part| !(part.is_empty() && separator.is_empty()));
    ok(parts.collect::<Value>())
}

fn replace<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let count = call.number(3)?;
    let limit = if count < 0.0 {
        usize::MAX
    } else {
        count as usize
    };
    replace_up_to(&call, limit)
}

fn replace_up_to<'a>(call: &Call<'_, 'a>, limit: usize) -> EvalResult<'a> {
    let text = call.text(0)?;
    let old = call.text(1)?;
    let new = call.text(2)?;

    let matches = text.matches(old).take(limit).count();
    call.runtime()
        .spend_on_text(matches.saturating_mul(new.len()))?;
    ok(text.replacen(old, new, limit))
}

fn regex_replace<'a>(call: &Call<'_, 'a>, replacement: Replacement) -> EvalResult<'a> {
    let regex = call.regex(0)?;
    let text = call.text_or_number(1)?;
    let new = call.text_or_number(2)?;

    // Over all matches, each group reference can copy at most the whole text.
    let expands_groups = replacement == Replacement::ExpandGroups;
    let references = if expands_groups {
        new.matches('$').count()
    } else {
        0
    };
    let matches = regex.find_iter(&text).count();
    let growth = matches
        .saturating_mul(new.len() + 16)
        .saturating_add(references.saturating_mul(text.len()));
    call.runtime().spend_on_text(growth)?;

    ok(regex.replace_all(&text, &new, replacement))
}
