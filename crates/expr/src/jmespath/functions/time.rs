//! Functions on times, which are passed and returned as RFC 3339 strings.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use lintel_object::go::duration::Duration;
use lintel_object::go::time::{RFC_3339, Time};

use super::{Call, EvalResult, Function, function, ok};
use crate::Error;
use crate::stdlib::time::{cron_schedule, duration_between};

pub const ALL: &[Function] = &[
    function(
        "time_add(string, string) string",
        "A time plus a duration.",
        |call| add_nanoseconds(time_arg(&call, 0)?, duration_arg(&call, 1)?.0),
    ),
    function(
        "time_after(string, string) boolean",
        "Whether the first is later.",
        |call| ok(instant_arg(&call, 0)? > instant_arg(&call, 1)?),
    ),
    function(
        "time_before(string, string) boolean",
        "Whether the first is earlier.",
        |call| ok(instant_arg(&call, 0)? < instant_arg(&call, 1)?),
    ),
    function(
        "time_between(string, string, string) boolean",
        "Whether the first lies strictly between the others.",
        is_between,
    ),
    function(
        "time_diff(string, string) string",
        "The duration from the first to the second.",
        diff,
    ),
    function("time_now() string", "The time of the request, in UTC.", now),
    function(
        "time_now_utc() string",
        "The time of the request, in UTC.",
        now,
    ),
    function(
        "time_parse(string, string) string",
        "A time in a Go layout, or in Unix seconds if that is a number.",
        parse,
    ),
    function(
        "time_since(string, string, string) string",
        "The duration between two times in a layout; '' is now.",
        since,
    ),
    function(
        "time_to_cron(string) string",
        "The cron schedule for a time.",
        |call| ok(cron_schedule(time_arg(&call, 0)?.local())),
    ),
    function(
        "time_truncate(string, string) string",
        "A time rounded down to a multiple of a duration.",
        truncate,
    ),
    function("time_utc(string) string", "The same time in UTC.", |call| {
        ok(format_utc(instant_arg(&call, 0)?))
    }),
];

fn time_arg_in_layout(call: &Call, index: usize, layout: &str) -> Result<Time, Error> {
    Time::parse(layout, call.text(index)?).ok_or_else(|| {
        Error::invalid(format!(
            "argument #{} is not a time like {layout}",
            index + 1
        ))
    })
}

fn time_arg(call: &Call, index: usize) -> Result<Time, Error> {
    time_arg_in_layout(call, index, RFC_3339)
}

fn instant_arg(call: &Call, index: usize) -> Result<Timestamp, Error> {
    Ok(time_arg(call, index)?.instant)
}

fn duration_arg(call: &Call, index: usize) -> Result<Duration, Error> {
    Duration::parse(call.text(index)?)
        .ok_or_else(|| call.argument_error(index, "a duration such as '1h30m'"))
}

fn format_utc(instant: Timestamp) -> String {
    let offset = Offset::UTC;
    Time { instant, offset }.to_string()
}

/// The result keeps the UTC offset of `time`.
fn add_nanoseconds<'a>(time: Time, nanoseconds: i64) -> EvalResult<'a> {
    let instant = time
        .instant
        .checked_add(SignedDuration::from_nanos(nanoseconds))
        .map_err(Error::invalid)?;
    ok(Time { instant, ..time }.to_string())
}

fn now<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    ok(format_utc(call.runtime().cx.now))
}

fn is_between<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let instant = instant_arg(&call, 0)?;
    let start = instant_arg(&call, 1)?;
    let end = instant_arg(&call, 2)?;
    ok(start < instant && instant < end)
}

fn diff<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let start = instant_arg(&call, 0)?;
    let end = instant_arg(&call, 1)?;
    ok(duration_between(start, end).to_string())
}

fn parse<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let layout = call.text(0)?;
    if layout.parse::<i64>().is_err() {
        return ok(time_arg_in_layout(&call, 1, layout)?.to_string());
    }

    // A numeric layout means that the time is in Unix seconds.
    match call.text(1)?.parse().map(Timestamp::from_second) {
        Ok(Ok(instant)) => ok(format_utc(instant)),
        _ => Err(call.argument_error(1, "a count of seconds")),
    }
}

fn since<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    let layout = match call.text(0)? {
        "" => RFC_3339,
        layout => layout,
    };
    let end = if call.text(2)?.is_empty() {
        call.runtime().cx.now
    } else {
        time_arg_in_layout(&call, 2, layout)?.instant
    };
    let start = time_arg_in_layout(&call, 1, layout)?.instant;
    ok(duration_between(start, end).to_string())
}

fn truncate<'a>(call: Call<'_, 'a>) -> EvalResult<'a> {
    /// Go counts multiples from its zero time, the start of the year 1.
    const ZERO_TIME_NANOSECONDS: i128 = -62_135_596_800_000_000_000;

    let time = time_arg(&call, 0)?;
    let unit = duration_arg(&call, 1)?.0.max(1);
    let excess = (time.instant.as_nanosecond() - ZERO_TIME_NANOSECONDS).rem_euclid(unit.into());
    add_nanoseconds(time, -(excess as i64))
}
