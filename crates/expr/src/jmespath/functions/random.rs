//! The `random` function.

use super::{Call, EvalResult, Function, function, ok};
use crate::stdlib::random::string_matching;

pub const ALL: &[Function] = &[function(
    "random(string) string",
    "A random string that matches the expression.",
    random,
)];

fn random<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    match string_matching(call.text(0)?, call.runtime())? {
        Some(text) => ok(text),
        None => Err(call.argument_error(0, "a regular expression")),
    }
}
