//! Times, as RFC 3339 strings.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use lintel_object::go::duration::Duration;
use lintel_object::go::time::{RFC_3339, Time};

use super::{Call, Function, Returned, function, made};
use crate::Error;

pub const ALL: &[Function] = &[
    function(
        "time_add(string, string) string",
        "A time plus a duration.",
        |call| shifted(time(&call, 0)?, duration(&call, 1)?),
    ),
    function(
        "time_after(string, string) boolean",
        "Whether the first is later.",
        |call| made(instant(&call, 0)? > instant(&call, 1)?),
    ),
    function(
        "time_before(string, string) boolean",
        "Whether the first is earlier.",
        |call| made(instant(&call, 0)? < instant(&call, 1)?),
    ),
    function(
        "time_between(string, string, string) boolean",
        "Whether the first lies strictly between the others.",
        |call| {
            let [moment, from, to] = [instant(&call, 0)?, instant(&call, 1)?, instant(&call, 2)?];
            made(from < moment && moment < to)
        },
    ),
    function(
        "time_diff(string, string) string",
        "The duration from the first to the second.",
        |call| between(instant(&call, 0)?, instant(&call, 1)?),
    ),
    function(
        "time_now() string",
        "The time of the request, in UTC.",
        |call| utc(call.runtime().cx.now),
    ),
    function(
        "time_now_utc() string",
        "The time of the request, in UTC.",
        |call| utc(call.runtime().cx.now),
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
        |call| made(schedule_for(time(&call, 0)?.local())),
    ),
    function(
        "time_truncate(string, string) string",
        "A time rounded down to a multiple of a duration.",
        truncate,
    ),
    function("time_utc(string) string", "The same time in UTC.", |call| {
        utc(instant(&call, 0)?)
    }),
];

fn time_in(call: &Call, layout: &str, at: usize) -> Result<Time, Error> {
    Time::parse(layout, call.text(at)?)
        .ok_or_else(|| Error::invalid(format!("argument #{} is not a time like {layout}", at + 1)))
}

fn time(call: &Call, at: usize) -> Result<Time, Error> {
    time_in(call, RFC_3339, at)
}

fn instant(call: &Call, at: usize) -> Result<Timestamp, Error> {
    time(call, at).map(|time| time.instant)
}

fn duration(call: &Call, at: usize) -> Result<i64, Error> {
    Duration::parse(call.text(at)?)
        .map(|duration| duration.0)
        .ok_or_else(|| call.wrong(at, "a duration such as '1h30m'"))
}

fn utc<'a>(instant: Timestamp) -> Returned<'a> {
    made(
        Time {
            instant,
            offset: Offset::UTC,
        }
        .to_string(),
    )
}

fn shifted<'a>(time: Time, nanoseconds: i64) -> Returned<'a> {
    let instant = time
        .instant
        .checked_add(SignedDuration::from_nanos(nanoseconds))
        .map_err(Error::invalid)?;
    made(Time { instant, ..time }.to_string())
}

fn between<'a>(from: Timestamp, to: Timestamp) -> Returned<'a> {
    let nanoseconds = to
        .duration_since(from)
        .as_nanos()
        .clamp(i64::MIN.into(), i64::MAX.into());
    made(Duration(nanoseconds as i64).to_string())
}

fn parse<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    let layout = call.text(0)?;
    if layout.parse::<i64>().is_err() {
        return made(time_in(&call, layout, 1)?.to_string());
    }
    let instant = call
        .text(1)?
        .parse()
        .ok()
        .and_then(|seconds| Timestamp::from_second(seconds).ok());
    utc(instant.ok_or_else(|| call.wrong(1, "a count of seconds"))?)
}

fn since<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    let layout = Some(call.text(0)?)
        .filter(|layout| !layout.is_empty())
        .unwrap_or(RFC_3339);
    let to = if call.text(2)?.is_empty() {
        call.runtime().cx.now
    } else {
        time_in(&call, layout, 2)?.instant
    };
    between(time_in(&call, layout, 1)?.instant, to)
}

pub fn schedule_for(local: jiff::civil::DateTime) -> String {
    let weekday = local.weekday().to_sunday_zero_offset();
    format!(
        "{} {} {} {} {weekday}",
        local.minute(),
        local.hour(),
        local.day(),
        local.month()
    )
}

fn truncate<'a>(call: Call<'_, 'a>) -> Returned<'a> {
    /// Go counts multiples from the year 1.
    const YEAR_ONE: i128 = -62_135_596_800_000_000_000;
    let time = time(&call, 0)?;
    let unit = duration(&call, 1)?.max(1);
    shifted(
        time,
        -((time.instant.as_nanosecond() - YEAR_ONE).rem_euclid(unit.into()) as i64),
    )
}
