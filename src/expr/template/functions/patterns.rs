//! Regular expressions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex::Regex;

use super::{Call, Data, Function, Returned, function, made};
use crate::expr::{Error, regexp};

/// What compiling an expression costs, in steps.
const COMPILING: usize = 2_000;

pub const ALL: &[Function] = &[
    function("regexMatch mustRegexMatch", "string string", |call| match compile(call) {
        Err(error) if error.is_local() && !call.is_strict() => made(false),
        compiled => made(compiled?.is_match(call.text(1))),
    }),
    function("regexFind mustRegexFind", "string string", |call| {
        made(compile(call)?.find(call.text(1)).map_or("", |found| found.as_str()))
    }),
    function("regexFindAll mustRegexFindAll", "string string int", |call| {
        Ok(Data::list(compile(call)?.find_iter(call.text(1)).take(most(call)).map(|found| found.as_str())))
    }),
    function("regexSplit mustRegexSplit", "string string int", |call| {
        Ok(Data::list(compile(call)?.splitn(call.text(1), most(call))))
    }),
    function("regexReplaceAll mustRegexReplaceAll", "string string string", |call| replace(call, true)),
    function("regexReplaceAllLiteral mustRegexReplaceAllLiteral", "string string string", |call| replace(call, false)),
    function("regexQuoteMeta", "string", |call| {
        let escaped = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        made(call.text(0).chars().flat_map(escaped).collect::<String>())
    }),
];

/// The expressions of one run, so that a loop compiles each once.
#[derive(Debug, Default)]
pub struct Compiled(RefCell<HashMap<String, Rc<Regex>>>);

/// The first argument, with a search of the second paid for.
fn compile(call: &Call) -> Result<Rc<Regex>, Error> {
    call.runtime.spend(call.text(1).len())?;
    let mut known = call.patterns.0.borrow_mut();
    if let Some(regex) = known.get(call.text(0)) {
        return Ok(regex.clone());
    }
    call.runtime.spend(COMPILING + 16 * call.text(0).len())?;
    let regex = Rc::new(regexp::compile(call.text(0)).map_err(Error::Invalid)?);
    // Each may hold a megabyte.
    if known.len() < 32 {
        known.insert(call.text(0).into(), regex.clone());
    }
    Ok(regex)
}

/// A negative count stands for all.
fn most(call: &Call) -> usize {
    call.count(2).unwrap_or(usize::MAX)
}

fn replace(call: &Call, expands: bool) -> Returned {
    let (regex, text, replacement) = (compile(call)?, call.text(1), call.text(2));
    call.afford(regex.find_iter(text).count(), replacement.len())?;
    if !expands {
        return made(&*regex.replace_all(text, regex::NoExpand(replacement)));
    }
    call.afford(replacement.matches('$').count(), text.len())?;
    made(&*regex.replace_all(text, replacement))
}
