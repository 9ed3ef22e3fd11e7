//! Times and durations. The local zone is UTC, so that every replica and every laptop renders the
//! same.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, Zoned};
use lintel_object::go::duration::{Duration, SECOND};
use lintel_object::go::time::Time;

use super::{Call, Data, Function, Returned, failed, function, made};
use crate::Error;

const DAY: &str = "2006-01-02";
/// Go's zero time, the start of the year 1.
const ZERO: Timestamp = Timestamp::constant(-62_135_596_800, 0);

pub const ALL: &[Function] = &[
    function("now", "", |call| made(utc(call.runtime.cx.now))),
    function("date", "string any", |call| {
        made(format(&in_zone(call, 1, "UTC"), call.text(0)))
    }),
    function("dateInZone date_in_zone", "string any string", |call| {
        made(format(&in_zone(call, 1, call.text(2)), call.text(0)))
    }),
    function("htmlDate", "any", |call| made(format(&time(call, 0), DAY))),
    function("htmlDateInZone", "any string", |call| {
        made(format(&in_zone(call, 0, call.text(1)), DAY))
    }),
    function("unixEpoch", "time", |call| {
        made(time(call, 0).timestamp().as_second().to_string())
    }),
    function(
        "toDate mustToDate",
        "string string",
        |call| match Time::parse(call.text(0), call.text(1)) {
            Some(Time { instant, offset }) => made(instant.to_zoned(TimeZone::fixed(offset))),
            None if call.is_strict() => failed(format!(
                "the text is no time in the layout {:?}",
                call.text(0)
            )),
            None => made(utc(ZERO)),
        },
    ),
    function(
        "dateModify date_modify mustDateModify must_date_modify",
        "string time",
        |call| match Duration::parse(call.text(0)) {
            Some(Duration(nanoseconds)) => later(&time(call, 1), nanoseconds),
            None if call.is_strict() => failed("time: invalid duration"),
            None => made(call.any(1)),
        },
    ),
    function("ago", "any", |call| {
        made(Duration::from_seconds(age(call).seconds().round()).to_string())
    }),
    function("duration", "any", |call| {
        made(Duration(call.int(0).saturating_mul(SECOND)).to_string())
    }),
    function("durationRound", "any", round),
    function("Time.Format", "time string", |call| {
        made(format(&time(call, 0), call.text(1)))
    }),
    function("Time.String Duration.String", "any", |call| {
        made(call.printed(0)?)
    }),
    function("Time.UTC Time.Local", "time", |call| {
        made(in_zone(call, 0, "UTC"))
    }),
    function("Time.Unix", "time", |call| {
        made(time(call, 0).timestamp().as_second())
    }),
    function("Time.UnixMilli", "time", |call| {
        made(time(call, 0).timestamp().as_millisecond())
    }),
    function("Time.UnixNano", "time", |call| {
        made(time(call, 0).timestamp().as_nanosecond() as i64)
    }),
    function("Time.Year", "time", |call| made(time(call, 0).year())),
    function("Time.Month", "time", |call| {
        made(format(&time(call, 0), "January"))
    }),
    function("Time.Weekday", "time", |call| {
        made(format(&time(call, 0), "Monday"))
    }),
    function("Time.YearDay", "time", |call| {
        made(time(call, 0).day_of_year())
    }),
    function("Time.Day", "time", |call| made(time(call, 0).day())),
    function("Time.Hour", "time", |call| made(time(call, 0).hour())),
    function("Time.Minute", "time", |call| made(time(call, 0).minute())),
    function("Time.Second", "time", |call| made(time(call, 0).second())),
    function("Time.IsZero", "time", |call| {
        made(time(call, 0).timestamp() == ZERO)
    }),
    function("Time.After", "time time", |call| {
        made(time(call, 0) > time(call, 1))
    }),
    function("Time.Before", "time time", |call| {
        made(time(call, 0) < time(call, 1))
    }),
    function("Time.Equal", "time time", |call| {
        made(time(call, 0) == time(call, 1))
    }),
    function("Time.Sub", "time time", |call| {
        made(between(
            time(call, 1).timestamp(),
            time(call, 0).timestamp(),
        ))
    }),
    function("Time.Add", "time any", |call| {
        later(&time(call, 0), call.int(1))
    }),
    function("Time.AddDate", "time int int int", |call| {
        // One unit at a time, as their signs may differ.
        let spans = [
            Span::new().try_years(call.int(1)),
            Span::new().try_months(call.int(2)),
            Span::new().try_days(call.int(3)),
        ];
        made(
            spans
                .into_iter()
                .try_fold(time(call, 0), |time, span| time.checked_add(span?))
                .map_err(Error::invalid)?,
        )
    }),
    function("Duration.Hours", "any", |call| {
        made(Duration(call.int(0)).seconds() / 3_600.0)
    }),
    function("Duration.Minutes", "any", |call| {
        made(Duration(call.int(0)).seconds() / 60.0)
    }),
    function("Duration.Seconds", "any", |call| {
        made(Duration(call.int(0)).seconds())
    }),
];

fn utc(instant: Timestamp) -> Zoned {
    instant.to_zoned(TimeZone::UTC)
}

/// As in sprig, an integer is a Unix time, and anything else that is no time is now.
fn time(call: &Call, index: usize) -> Zoned {
    match call.any(index) {
        Data::Time(time) => Zoned::clone(&time),
        Data::Int(seconds) => utc(Timestamp::from_second(seconds).unwrap_or(ZERO)),
        _ => utc(call.runtime.cx.now),
    }
}

fn in_zone(call: &Call, index: usize, zone: &str) -> Zoned {
    let zone = Some(zone)
        .filter(|zone| *zone != "UTC")
        .and_then(|zone| TimeZone::get(zone).ok());
    time(call, index).with_time_zone(zone.unwrap_or(TimeZone::UTC))
}

fn later(time: &Zoned, nanoseconds: i64) -> Returned {
    made(
        time.checked_add(SignedDuration::from_nanos(nanoseconds))
            .map_err(Error::invalid)?,
    )
}

fn between(start: Timestamp, end: Timestamp) -> Duration {
    Duration(
        end.duration_since(start)
            .as_nanos()
            .clamp(i64::MIN.into(), i64::MAX.into()) as i64,
    )
}

fn age(call: &Call) -> Duration {
    between(time(call, 0).timestamp(), call.runtime.cx.now)
}

/// The largest unit alone: `2h10m` is `2h`.
fn round(call: &Call) -> Returned {
    const UNITS: [(u64, &str); 6] = [
        (365 * 86_400, "y"),
        (30 * 86_400, "mo"),
        (86_400, "d"),
        (3_600, "h"),
        (60, "m"),
        (1, "s"),
    ];
    let nanoseconds = match call.any(0) {
        Data::Text(text) => Duration::parse(&text).map_or(0, |duration| duration.0),
        Data::Time(_) => age(call).0,
        other => other.to_int(),
    };
    let mut units = UNITS
        .into_iter()
        .map(|(seconds, name)| (seconds * SECOND.unsigned_abs(), name));
    let length = nanoseconds.unsigned_abs();
    made(
        units
            .find(|(unit, _)| length > *unit)
            .map_or("0s".into(), |(unit, name)| {
                format!("{}{name}", length / unit)
            }),
    )
}

/// Writes `time` by a Go layout.
pub fn format(time: &Zoned, mut layout: &str) -> String {
    let mut out = String::new();
    while !layout.is_empty() {
        let (first, rest) = layout.split_at(layout.ceil_char_boundary(1));
        let (written, rest) = fraction(time, layout)
            .or_else(|| element(time, layout))
            .unwrap_or((first.into(), rest));
        out += &written;
        layout = rest;
    }
    out
}

fn element<'a>(time: &Zoned, layout: &'a str) -> Option<(String, &'a str)> {
    // Longer elements before those that they start with.
    const AS_STRFTIME: &str = "January=%B Jan=%b Monday=%A Mon=%a MST=%Z 2006=%Y _2006=_%Y 002=%j 01=%m 02=%d 03=%I \
        04=%M 05=%S 06=%y 15=%H _2=%e 1=%-m 2=%-d 3=%-I 4=%-M 5=%-S PM=%p pm=%P Z07:00=%:z Z0700=%z Z07=%:::z \
        -07:00=%:z -0700=%z -07=%:::z";
    let mut elements = AS_STRFTIME
        .split(' ')
        .filter_map(|pair| pair.split_once('='));
    let (directive, rest) =
        elements.find_map(|(element, it)| Some((it, layout.strip_prefix(element)?)))?;
    let is_zulu = layout.starts_with('Z') && time.offset().is_zero();
    Some((
        if is_zulu {
            "Z".into()
        } else {
            jiff::fmt::strtime::format(directive, time).unwrap_or_default()
        },
        rest,
    ))
}

/// `.000` is three digits of the second, and `.999` is those without trailing zeros.
fn fraction<'a>(time: &Zoned, layout: &'a str) -> Option<(String, &'a str)> {
    let tail = layout.strip_prefix(['.', ','])?;
    let rest = tail.trim_start_matches(
        tail.chars()
            .next()
            .filter(|digit| matches!(digit, '0' | '9'))?,
    );
    let digits = format!("{:09}", time.subsec_nanosecond());
    let written: String = layout
        .chars()
        .take(1)
        .chain(digits.chars().take(tail.len() - rest.len()))
        .collect();
    let trimmed = written
        .trim_end_matches('0')
        .trim_end_matches(['.', ','])
        .to_owned();
    (!rest.starts_with(|c: char| c.is_ascii_digit())).then_some((
        if tail.starts_with('9') {
            trimmed
        } else {
            written
        },
        rest,
    ))
}
