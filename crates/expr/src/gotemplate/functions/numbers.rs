//! Arithmetic and number sequences. Integers wrap around on overflow, as in Go.

use super::{Call, CallResult, Data, Function, fail, function, ok};
use crate::Error;

pub const ALL: &[Function] = &[
    function("atoi", "string", |call| {
        ok(call.text(0).parse::<i64>().unwrap_or(0))
    }),
    function("int int64", "any", |call| ok(call.int(0))),
    function("float64", "any", |call| ok(call.float(0))),
    function("toDecimal", "any", |call| {
        ok(i64::from_str_radix(&call.to_text(0)?, 8).unwrap_or(0))
    }),
    function("add1", "any", |call| ok(call.int(0).wrapping_add(1))),
    function("add", "any...", |call| reduce_ints(call, i64::wrapping_add)),
    function("sub", "any any", |call| {
        reduce_ints(call, i64::wrapping_sub)
    }),
    function("mul", "any any...", |call| {
        reduce_ints(call, i64::wrapping_mul)
    }),
    function("div", "any any", |call| {
        divide_ints(call, i64::wrapping_div)
    }),
    function("mod", "any any", |call| {
        divide_ints(call, i64::wrapping_rem)
    }),
    function("max biggest", "any any...", |call| {
        reduce_ints(call, i64::max)
    }),
    function("min", "any any...", |call| reduce_ints(call, i64::min)),
    function("add1f", "any", |call| {
        ok(round_to_decimal(call.float(0) + 1.0))
    }),
    function("addf", "any...", |call| {
        reduce_floats(call, |left, right| round_to_decimal(left + right))
    }),
    function("subf", "any any...", |call| {
        reduce_floats(call, |left, right| round_to_decimal(left - right))
    }),
    function("mulf", "any any...", |call| {
        reduce_floats(call, |left, right| round_to_decimal(left * right))
    }),
    function("divf", "any any...", divide_floats),
    function("maxf", "any any...", |call| reduce_floats(call, f64::max)),
    function("minf", "any any...", |call| reduce_floats(call, f64::min)),
    function("ceil", "any", |call| ok(call.float(0).ceil())),
    function("floor", "any", |call| ok(call.float(0).floor())),
    function("round", "any int float64...", round),
    function("until", "int", until),
    function("untilStep", "int int int", until_step),
    function("seq", "int...", seq),
];

fn reduce_ints(call: &Call, operation: fn(i64, i64) -> i64) -> CallResult {
    let numbers = call.arguments.iter().map(Data::to_int);
    ok(numbers.reduce(operation).unwrap_or(0))
}

fn reduce_floats(call: &Call, operation: fn(f64, f64) -> f64) -> CallResult {
    let numbers = call.arguments.iter().map(Data::to_float);
    ok(numbers.reduce(operation).unwrap_or(0.0))
}

fn divide_ints(call: &Call, operation: fn(i64, i64) -> i64) -> CallResult {
    match call.int(1) {
        0 => fail("runtime error: integer divide by zero"),
        divisor => ok(operation(call.int(0), divisor)),
    }
}

fn divide_floats(call: &Call) -> CallResult {
    if call
        .arguments_from(1)
        .iter()
        .any(|divisor| divisor.to_float() == 0.0)
    {
        return fail("decimal division by 0");
    }
    reduce_floats(call, |left, right| round_to_decimal(left / right))
}

/// sprig computes in decimal, where 0.1 + 0.2 is 0.3. Rounding to 15 significant digits removes the
/// error of binary floating point.
fn round_to_decimal(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

/// `round NUMBER PLACES [THRESHOLD]` rounds up from the threshold, which defaults to 0.5.
fn round(call: &Call) -> CallResult {
    let scale = 10_f64.powf(call.float(1));
    let scaled = call.float(0) * scale;
    let threshold = call.arguments.get(2).map_or(0.5, Data::to_float);

    let rounded = if scaled.fract() >= threshold {
        scaled.ceil()
    } else {
        scaled.floor()
    };
    ok(rounded / scale)
}

fn until(call: &Call) -> CallResult {
    let stop = call.int(0);
    Ok(Data::list(sequence(call, 0, stop, stop.signum())?))
}

fn until_step(call: &Call) -> CallResult {
    let numbers = sequence(call, call.int(0), call.int(1), call.int(2))?;
    Ok(Data::list(numbers))
}

/// The numbers from `start` up to but excluding `stop`. Empty if `step` does not lead to `stop`.
fn sequence(call: &Call, start: i64, stop: i64, step: i64) -> Result<Vec<i64>, Error> {
    const STEPS_PER_NUMBER: usize = 4;

    let leads_to_stop = step != 0 && (step > 0) == (stop > start);
    let count = if leads_to_stop {
        stop.abs_diff(start).div_ceil(step.unsigned_abs())
    } else {
        0
    };
    let charged_count = usize::try_from(count).unwrap_or(usize::MAX);
    call.runtime
        .spend(charged_count.saturating_mul(STEPS_PER_NUMBER))?;

    let numbers = (0..count as i64).map(|index| start.wrapping_add(index.wrapping_mul(step)));
    Ok(numbers.collect())
}

/// Like the shell's `seq`: `seq LAST`, `seq FIRST LAST` or `seq FIRST STEP LAST`.
fn seq(call: &Call) -> CallResult {
    let (first, step, last) = match call.arguments.len() {
        1 => (1, None, call.int(0)),
        2 => (call.int(0), None, call.int(1)),
        3 => (call.int(0), Some(call.int(1)), call.int(2)),
        _ => return ok(""),
    };

    let direction = if last < first { -1 } else { 1 };
    let stop = last.saturating_add(direction);
    let numbers = sequence(call, first, stop, step.unwrap_or(direction))?;
    let words: Vec<_> = numbers.iter().map(i64::to_string).collect();
    ok(words.join(" "))
}
