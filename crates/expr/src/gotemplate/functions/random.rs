//! Random values. They come from the seed of the evaluation, so each of its rounds draws the same.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Call, Function, Returned, failed, function, made};
use crate::Error;

/// What one draw costs, in steps.
const DRAWING: usize = 20;

pub const ALL: &[Function] = &[
    function("randAlphaNum", "int", |call| {
        text(call, char::is_ascii_alphanumeric)
    }),
    function("randAlpha", "int", |call| {
        text(call, char::is_ascii_alphabetic)
    }),
    function("randNumeric", "int", |call| {
        text(call, char::is_ascii_digit)
    }),
    function("randAscii", "int", |call| text(call, |_| true)),
    function("randBytes", "int", |call| {
        made(BASE64_STANDARD.encode(bytes(call, call.count(0)?)?))
    }),
    function("randInt", "int int", |call| {
        if call.int(1) <= call.int(0) {
            return failed("the upper bound must be above the lower");
        }
        let drawn = bytes(call, 8)?
            .into_iter()
            .fold(0, |number, byte| number << 8 | u64::from(byte));
        made(
            call.int(0)
                .wrapping_add_unsigned(drawn % call.int(1).abs_diff(call.int(0))),
        )
    }),
    function("shuffle", "string", |call| {
        let mut left: Vec<_> = call.text(0).chars().collect();
        let drawn = (1..=left.len())
            .rev()
            .map(|count| draw(call, count).map(|index| left.swap_remove(index)));
        made(drawn.collect::<Result<String, _>>()?)
    }),
    function("uuidv4", "", |call| {
        let digit = |pattern| match pattern {
            'x' => draw(call, 16).map(|digit| format!("{digit:x}")),
            'y' => draw(call, 4).map(|digit| format!("{:x}", digit + 8)),
            fixed => Ok(String::from(fixed)),
        };
        made(
            "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx"
                .chars()
                .map(digit)
                .collect::<Result<String, _>>()?,
        )
    }),
];

fn draw(call: &Call, bound: usize) -> Result<usize, Error> {
    call.runtime.spend(DRAWING)?;
    call.runtime
        .draw(u32::try_from(bound).unwrap_or(u32::MAX))
        .map(|number| number as usize)
}

pub fn bytes(call: &Call, count: usize) -> Result<Vec<u8>, Error> {
    (0..count)
        .map(|_| draw(call, 256).map(|byte| byte as u8))
        .collect()
}

fn text(call: &Call, is_allowed: fn(&char) -> bool) -> Returned {
    let alphabet: Vec<_> = (' '..='~').filter(is_allowed).collect();
    let drawn = (0..call.int(0))
        .map(|_| draw(call, alphabet.len()).map(|at| alphabet.get(at).unwrap_or(&' ')));
    made(drawn.collect::<Result<String, _>>()?)
}
