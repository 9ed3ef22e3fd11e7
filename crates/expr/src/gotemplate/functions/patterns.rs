//! Regular expressions.

use std::sync::Arc;

use lintel_object::go::regexp::Regexp;

use super::{Call, Data, Function, Returned, function, made};
use crate::{Error, regexp_cache};

pub const ALL: &[Function] = &[
    function(
        "regexMatch mustRegexMatch",
        "string string",
        |call| match compile(call) {
            Err(error) if error.is_local() && !call.is_strict() => made(false),
            compiled => made(compiled?.is_match(call.text(1))),
        },
    ),
    function("regexFind mustRegexFind", "string string", |call| {
        made(
            compile(call)?
                .find_iter(call.text(1))
                .next()
                .unwrap_or_default(),
        )
    }),
    function(
        "regexFindAll mustRegexFindAll",
        "string string int",
        |call| {
            Ok(Data::list(
                compile(call)?.find_iter(call.text(1)).take(most(call)),
            ))
        },
    ),
    function("regexSplit mustRegexSplit", "string string int", |call| {
        Ok(Data::list(compile(call)?.split(call.text(1), most(call))))
    }),
    function(
        "regexReplaceAll mustRegexReplaceAll",
        "string string string",
        |call| replace(call, true),
    ),
    function(
        "regexReplaceAllLiteral mustRegexReplaceAllLiteral",
        "string string string",
        |call| replace(call, false),
    ),
    function("regexQuoteMeta", "string", |call| {
        let escaped = |c| {
            r"\.+*?()|[]{}^$"
                .contains(c)
                .then_some('\\')
                .into_iter()
                .chain([c])
        };
        made(call.text(0).chars().flat_map(escaped).collect::<String>())
    }),
];

/// The first argument, with a search of the second paid for.
fn compile(call: &Call) -> Result<Arc<Regexp>, Error> {
    call.runtime.spend(call.text(1).len())?;
    regexp_cache::cached(call.text(0), call.runtime)
}

/// A negative count stands for all.
fn most(call: &Call) -> usize {
    call.count(2).unwrap_or(usize::MAX)
}

fn replace(call: &Call, expands: bool) -> Returned {
    let regex = compile(call)?;
    let text = call.text(1);
    let replacement = call.text(2);
    call.afford(regex.find_iter(text).count(), replacement.len())?;
    if expands {
        call.afford(replacement.matches('$').count(), text.len())?;
    }
    made(regex.replace_all(text, replacement, expands))
}
