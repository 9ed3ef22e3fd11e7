//! Functions for random values. The values come from the evaluation's seed, so they are the same
//! each time a template is run again after a lookup.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Call, CallResult, Function, fail, function, ok};
use crate::Error;

const STEPS_PER_DRAW: usize = 20;

pub const ALL: &[Function] = &[
    function("randAlphaNum", "int", |call| {
        random_text(call, char::is_ascii_alphanumeric)
    }),
    function("randAlpha", "int", |call| {
        random_text(call, char::is_ascii_alphabetic)
    }),
    function("randNumeric", "int", |call| {
        random_text(call, char::is_ascii_digit)
    }),
    function("randAscii", "int", |call| random_text(call, |_| true)),
    function("randBytes", "int", |call| {
        ok(BASE64_STANDARD.encode(bytes(call, call.count(0)?)?))
    }),
    function("randInt", "int int", random_int),
    function("shuffle", "string", shuffle),
    function("uuidv4", "", uuid_v4),
];

/// Returns a random number from `0..bound`, and charges for it.
fn draw(call: &Call, bound: usize) -> Result<usize, Error> {
    call.runtime.spend(STEPS_PER_DRAW)?;
    let bound = u32::try_from(bound).unwrap_or(u32::MAX);
    Ok(call.runtime.draw(bound)? as usize)
}

pub fn bytes(call: &Call, count: usize) -> Result<Vec<u8>, Error> {
    (0..count).map(|_| Ok(draw(call, 256)? as u8)).collect()
}

/// Draws as many printable ASCII characters as the first argument says.
fn random_text(call: &Call, is_allowed: fn(&char) -> bool) -> CallResult {
    let alphabet: Vec<_> = (' '..='~').filter(is_allowed).collect();

    let mut text = String::new();
    for _ in 0..call.int(0) {
        let index = draw(call, alphabet.len())?;
        text.push(alphabet.get(index).copied().unwrap_or(' '));
    }
    ok(text)
}

/// `randInt MIN MAX`, which excludes `MAX`.
fn random_int(call: &Call) -> CallResult {
    let min = call.int(0);
    let max = call.int(1);
    if max <= min {
        return fail("the upper bound must be above the lower");
    }

    let mut number = 0_u64;
    for byte in bytes(call, 8)? {
        number = (number << 8) | u64::from(byte);
    }
    ok(min.wrapping_add_unsigned(number % max.abs_diff(min)))
}

fn shuffle(call: &Call) -> CallResult {
    let mut remaining: Vec<_> = call.text(0).chars().collect();
    let mut shuffled = String::new();
    while !remaining.is_empty() {
        let index = draw(call, remaining.len())?;
        shuffled.push(remaining.swap_remove(index));
    }
    ok(shuffled)
}

fn uuid_v4(call: &Call) -> CallResult {
    let mut uuid = String::new();
    // `x` is any hexadecimal digit, and `y` is the variant: 8, 9, a or b.
    for placeholder in "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".chars() {
        match placeholder {
            'x' => uuid += &format!("{:x}", draw(call, 16)?),
            'y' => uuid += &format!("{:x}", 8 + draw(call, 4)?),
            literal => uuid.push(literal),
        }
    }
    ok(uuid)
}
