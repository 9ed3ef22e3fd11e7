//! Arithmetic and sequences. Integers wrap around, as in Go.

use super::{Call, Data, Function, Returned, failed, function, made};
use crate::Error;

pub const ALL: &[Function] = &[
    function("atoi", "string", |call| {
        made(call.text(0).parse::<i64>().unwrap_or(0))
    }),
    function("int int64", "any", |call| made(call.int(0))),
    function("float64", "any", |call| made(call.any(0).to_float())),
    function("toDecimal", "any", |call| {
        made(i64::from_str_radix(&call.printed(0)?, 8).unwrap_or(0))
    }),
    function("add1", "any", |call| made(call.int(0).wrapping_add(1))),
    function("add", "any...", |call| integers(call, i64::wrapping_add)),
    function("sub", "any any", |call| integers(call, i64::wrapping_sub)),
    function("mul", "any any...", |call| {
        integers(call, i64::wrapping_mul)
    }),
    function("div mod", "any any", |call| match call.int(1) {
        0 => failed("runtime error: integer divide by zero"),
        _ => integers(
            call,
            if call.name == "div" {
                i64::wrapping_div
            } else {
                i64::wrapping_rem
            },
        ),
    }),
    function("max biggest", "any any...", |call| integers(call, i64::max)),
    function("min", "any any...", |call| integers(call, i64::min)),
    function("add1f", "any", |call| {
        made(decimal(call.any(0).to_float() + 1.0))
    }),
    function("addf", "any...", |call| {
        floats(call, |left, right| decimal(left + right))
    }),
    function("subf", "any any...", |call| {
        floats(call, |left, right| decimal(left - right))
    }),
    function("mulf", "any any...", |call| {
        floats(call, |left, right| decimal(left * right))
    }),
    function("divf", "any any...", |call| {
        if call.from(1).iter().any(|divisor| divisor.to_float() == 0.0) {
            failed("decimal division by 0")
        } else {
            floats(call, |left, right| decimal(left / right))
        }
    }),
    function("maxf", "any any...", |call| floats(call, f64::max)),
    function("minf", "any any...", |call| floats(call, f64::min)),
    function("ceil", "any", |call| made(call.any(0).to_float().ceil())),
    function("floor", "any", |call| made(call.any(0).to_float().floor())),
    function("round", "any int float64...", |call| {
        let scale = 10_f64.powf(call.any(1).to_float());
        let scaled = call.any(0).to_float() * scale;
        let threshold = call.from(2).first().map_or(0.5, Data::to_float);
        made(
            if scaled.fract() >= threshold {
                scaled.ceil()
            } else {
                scaled.floor()
            } / scale,
        )
    }),
    function("until", "int", |call| {
        Ok(Data::list(steps(
            call,
            0,
            call.int(0),
            call.int(0).signum(),
        )?))
    }),
    function("untilStep", "int int int", |call| {
        Ok(Data::list(steps(
            call,
            call.int(0),
            call.int(1),
            call.int(2),
        )?))
    }),
    function("seq", "int...", seq),
];

fn integers(call: &Call, combine: fn(i64, i64) -> i64) -> Returned {
    made(
        call.arguments
            .iter()
            .map(Data::to_int)
            .reduce(combine)
            .unwrap_or(0),
    )
}

fn floats(call: &Call, combine: fn(f64, f64) -> f64) -> Returned {
    made(
        call.arguments
            .iter()
            .map(Data::to_float)
            .reduce(combine)
            .unwrap_or(0.0),
    )
}

/// sprig counts in decimal, where 0.1 and 0.2 make 0.3. Fifteen digits leave out the binary error.
fn decimal(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

/// From `start` up to but without `stop`.
fn steps(call: &Call, start: i64, stop: i64, step: i64) -> Result<Vec<i64>, Error> {
    let is_toward = step != 0 && (step > 0) == (stop > start);
    let count = if is_toward {
        stop.abs_diff(start).div_ceil(step.unsigned_abs())
    } else {
        0
    };
    call.runtime.spend(
        usize::try_from(count)
            .unwrap_or(usize::MAX)
            .saturating_mul(4),
    )?;
    Ok((0..count as i64)
        .map(|index| start.wrapping_add(index.wrapping_mul(step)))
        .collect())
}

/// As the shell's.
fn seq(call: &Call) -> Returned {
    let (first, step, last) = match call.arguments.len() {
        1 => (1, None, call.int(0)),
        2 => (call.int(0), None, call.int(1)),
        3 => (call.int(0), Some(call.int(1)), call.int(2)),
        _ => return made(""),
    };
    let direction = if last < first { -1 } else { 1 };
    let numbers = steps(
        call,
        first,
        last.saturating_add(direction),
        step.unwrap_or(direction),
    )?;
    made(
        numbers
            .iter()
            .map(i64::to_string)
            .collect::<Vec<_>>()
            .join(" "),
    )
}
