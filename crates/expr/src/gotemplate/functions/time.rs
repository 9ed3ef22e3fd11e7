//! Functions and methods on times and durations.
//!
//! The local time zone is always UTC, so that every replica and every laptop renders the same text.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, Zoned};
use lintel_object::go::duration::{Duration, SECOND};
use lintel_object::go::time::Time;

use super::{Call, CallResult, Data, Function, fail, format_time, function, ok};
use crate::Error;
use crate::stdlib::time::duration_between;

const HTML_DATE_LAYOUT: &str = "2006-01-02";
/// Go's zero time, the start of the year 1.
const ZERO_TIME: Timestamp = Timestamp::constant(-62_135_596_800, 0);

pub const ALL: &[Function] = &[
    function("now", "", |call| ok(utc(call.runtime.cx.now))),
    function("date", "string any", |call| {
        ok(format_time(&in_zone(call, 1, "UTC"), call.text(0)))
    }),
    function("dateInZone date_in_zone", "string any string", |call| {
        ok(format_time(&in_zone(call, 1, call.text(2)), call.text(0)))
    }),
    function("htmlDate", "any", |call| {
        ok(format_time(&time_arg(call, 0), HTML_DATE_LAYOUT))
    }),
    function("htmlDateInZone", "any string", html_date_in_zone),
    function("unixEpoch", "time", |call| {
        ok(instant_arg(call, 0).as_second().to_string())
    }),
    function("toDate mustToDate", "string string", to_date),
    function(
        "dateModify date_modify mustDateModify must_date_modify",
        "string time",
        date_modify,
    ),
    function("ago", "any", |call| {
        ok(Duration::from_seconds(age(call).seconds().round()).to_string())
    }),
    function("duration", "any", |call| {
        ok(Duration(call.int(0).saturating_mul(SECOND)).to_string())
    }),
    function("durationRound", "any", duration_round),
    function("Time.Format", "time string", |call| {
        ok(format_time(&time_arg(call, 0), call.text(1)))
    }),
    function("Time.String Duration.String", "any", |call| {
        ok(call.to_text(0)?)
    }),
    function("Time.UTC Time.Local", "time", |call| {
        ok(in_zone(call, 0, "UTC"))
    }),
    function("Time.Unix", "time", |call| {
        ok(instant_arg(call, 0).as_second())
    }),
    function("Time.UnixMilli", "time", |call| {
        ok(instant_arg(call, 0).as_millisecond())
    }),
    function("Time.UnixNano", "time", |call| {
        ok(instant_arg(call, 0).as_nanosecond() as i64)
    }),
    function("Time.Year", "time", |call| ok(time_arg(call, 0).year())),
    function("Time.Month", "time", |call| {
        ok(format_time(&time_arg(call, 0), "January"))
    }),
    function("Time.Weekday", "time", |call| {
        ok(format_time(&time_arg(call, 0), "Monday"))
    }),
    function("Time.YearDay", "time", |call| {
        ok(time_arg(call, 0).day_of_year())
    }),
    function("Time.Day", "time", |call| ok(time_arg(call, 0).day())),
    function("Time.Hour", "time", |call| ok(time_arg(call, 0).hour())),
    function("Time.Minute", "time", |call| ok(time_arg(call, 0).minute())),
    function("Time.Second", "time", |call| ok(time_arg(call, 0).second())),
    function("Time.IsZero", "time", |call| {
        ok(instant_arg(call, 0) == ZERO_TIME)
    }),
    function("Time.After", "time time", |call| {
        ok(time_arg(call, 0) > time_arg(call, 1))
    }),
    function("Time.Before", "time time", |call| {
        ok(time_arg(call, 0) < time_arg(call, 1))
    }),
    function("Time.Equal", "time time", |call| {
        ok(time_arg(call, 0) == time_arg(call, 1))
    }),
    function("Time.Sub", "time time", |call| {
        ok(duration_between(instant_arg(call, 1), instant_arg(call, 0)))
    }),
    function("Time.Add", "time any", |call| {
        add_nanoseconds(&time_arg(call, 0), call.int(1))
    }),
    function("Time.AddDate", "time int int int", add_date),
    function("Duration.Hours", "any", |call| {
        ok(Duration(call.int(0)).seconds() / 3_600.0)
    }),
    function("Duration.Minutes", "any", |call| {
        ok(Duration(call.int(0)).seconds() / 60.0)
    }),
    function("Duration.Seconds", "any", |call| {
        ok(Duration(call.int(0)).seconds())
    }),
];

fn utc(instant: Timestamp) -> Zoned {
    instant.to_zoned(TimeZone::UTC)
}

/// As in sprig, an integer is a Unix time, and any other value that is not a time means now.
fn time_arg(call: &Call, index: usize) -> Zoned {
    match call.value(index) {
        Data::Time(time) => Zoned::clone(&time),
        Data::Int(seconds) => utc(Timestamp::from_second(seconds).unwrap_or(ZERO_TIME)),
        _ => utc(call.runtime.cx.now),
    }
}

fn instant_arg(call: &Call, index: usize) -> Timestamp {
    time_arg(call, index).timestamp()
}

/// Converts a time argument to the named zone, or to UTC if that zone is unknown.
fn in_zone(call: &Call, index: usize, zone_name: &str) -> Zoned {
    let zone = match zone_name {
        "UTC" => TimeZone::UTC,
        name => TimeZone::get(name).unwrap_or(TimeZone::UTC),
    };
    time_arg(call, index).with_time_zone(zone)
}

fn html_date_in_zone(call: &Call) -> CallResult {
    let time = in_zone(call, 0, call.text(1));
    ok(format_time(&time, HTML_DATE_LAYOUT))
}

fn to_date(call: &Call) -> CallResult {
    let layout = call.text(0);
    match Time::parse(layout, call.text(1)) {
        Some(Time { instant, offset }) => ok(instant.to_zoned(TimeZone::fixed(offset))),
        None if call.is_must_variant() => {
            fail(format!("the text is no time in the layout {layout:?}"))
        }
        None => ok(utc(ZERO_TIME)),
    }
}

fn date_modify(call: &Call) -> CallResult {
    match Duration::parse(call.text(0)) {
        Some(Duration(nanoseconds)) => add_nanoseconds(&time_arg(call, 1), nanoseconds),
        None if call.is_must_variant() => fail("time: invalid duration"),
        None => Ok(call.value(1)),
    }
}

fn add_nanoseconds(time: &Zoned, nanoseconds: i64) -> CallResult {
    let result = time.checked_add(SignedDuration::from_nanos(nanoseconds));
    ok(result.map_err(Error::invalid)?)
}

/// The years, months and days are added one after another, because their signs may differ.
fn add_date(call: &Call) -> CallResult {
    let spans = [
        Span::new().try_years(call.int(1)),
        Span::new().try_months(call.int(2)),
        Span::new().try_days(call.int(3)),
    ];

    let mut time = time_arg(call, 0);
    for span in spans {
        let span = span.map_err(Error::invalid)?;
        time = time.checked_add(span).map_err(Error::invalid)?;
    }
    ok(time)
}

/// The duration from the first argument until now.
fn age(call: &Call) -> Duration {
    duration_between(instant_arg(call, 0), call.runtime.cx.now)
}

/// Keeps only the largest unit of a duration: `2h10m` becomes `2h`.
fn duration_round(call: &Call) -> CallResult {
    const SECONDS_PER_UNIT: [(u64, &str); 6] = [
        (365 * 86_400, "y"),
        (30 * 86_400, "mo"),
        (86_400, "d"),
        (3_600, "h"),
        (60, "m"),
        (1, "s"),
    ];

    let nanoseconds = match call.value(0) {
        Data::Text(text) => Duration::parse(&text).map_or(0, |duration| duration.0),
        Data::Time(_) => age(call).0,
        other => other.to_int(),
    };
    let length = nanoseconds.unsigned_abs();
    for (seconds, suffix) in SECONDS_PER_UNIT {
        let unit = seconds * SECOND.unsigned_abs();
        if length > unit {
            return ok(format!("{}{suffix}", length / unit));
        }
    }
    ok("0s")
}
