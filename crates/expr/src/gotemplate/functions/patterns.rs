//! Functions on regular expressions. The first argument is the pattern, and the second the text.

use std::sync::Arc;

use lintel_object::go::regexp::{Regexp, Replacement};

use super::{Call, CallResult, Data, Function, function, ok};
use crate::{Error, regexp_cache};

pub const ALL: &[Function] = &[
    function("regexMatch mustRegexMatch", "string string", is_match),
    function("regexFind mustRegexFind", "string string", find),
    function(
        "regexFindAll mustRegexFindAll",
        "string string int",
        find_all,
    ),
    function("regexSplit mustRegexSplit", "string string int", split),
    function(
        "regexReplaceAll mustRegexReplaceAll",
        "string string string",
        |call| replace(call, Replacement::ExpandGroups),
    ),
    function(
        "regexReplaceAllLiteral mustRegexReplaceAllLiteral",
        "string string string",
        |call| replace(call, Replacement::Literal),
    ),
    function("regexQuoteMeta", "string", quote_meta),
];

/// Compiles the pattern, and charges for one search of the text.
fn compile(call: &Call) -> Result<Arc<Regexp>, Error> {
    call.runtime.spend(call.text(1).len())?;
    regexp_cache::get_or_compile(call.text(0), call.runtime)
}

/// The third argument as the most results to return. A negative number means no limit.
fn limit(call: &Call) -> usize {
    call.count(2).unwrap_or(usize::MAX)
}

/// An invalid pattern matches nothing, except in `mustRegexMatch`, where it is an error.
fn is_match(call: &Call) -> CallResult {
    match compile(call) {
        Ok(regex) => ok(regex.is_match(call.text(1))),
        Err(error) if error.is_local() && !call.is_must_variant() => ok(false),
        Err(error) => Err(error),
    }
}

fn find(call: &Call) -> CallResult {
    let regex = compile(call)?;
    ok(regex.find_iter(call.text(1)).next().unwrap_or_default())
}

fn find_all(call: &Call) -> CallResult {
    let regex = compile(call)?;
    Ok(Data::list(regex.find_iter(call.text(1)).take(limit(call))))
}

fn split(call: &Call) -> CallResult {
    let regex = compile(call)?;
    Ok(Data::list(regex.split(call.text(1), limit(call))))
}

fn replace(call: &Call, replacement: Replacement) -> CallResult {
    let regex = compile(call)?;
    let text = call.text(1);
    let new = call.text(2);

    call.spend_on_copies(regex.find_iter(text).count(), new.len())?;
    let expands_groups = replacement == Replacement::ExpandGroups;
    if expands_groups {
        // Over all matches, each group reference can copy at most the whole text.
        call.spend_on_copies(new.matches('$').count(), text.len())?;
    }
    ok(regex.replace_all(text, new, replacement))
}

fn quote_meta(call: &Call) -> CallResult {
    let mut out = String::new();
    for character in call.text(0).chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            out.push('\\');
        }
        out.push(character);
    }
    ok(out)
}
