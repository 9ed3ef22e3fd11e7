//! Functions on timestamps and durations.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::tz::{Offset, TimeZone};
use lintel_object::go::duration::{Duration, SECOND};

use super::{Call, EvalResult, Function, Val, function, ok};
use crate::cel::operators::checked_timestamp;

const UNIX_EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

pub const ALL: &[Function] = &[
    function("duration", 1..=1, to_duration),
    function("timestamp", 1..=1, to_timestamp),
    // In CEL, `getDate` counts from 1, but months and the `getDayOf` methods count from 0.
    function(".getFullYear", 0..=1, |call| {
        timestamp_field(call, |time| time.year())
    }),
    function(".getMonth", 0..=1, |call| {
        timestamp_field(call, |time| (time.month() - 1).into())
    }),
    function(".getDate", 0..=1, |call| {
        timestamp_field(call, |time| time.day().into())
    }),
    function(".getDayOfMonth", 0..=1, |call| {
        timestamp_field(call, |time| (time.day() - 1).into())
    }),
    function(".getDayOfYear", 0..=1, |call| {
        timestamp_field(call, |time| time.day_of_year() - 1)
    }),
    function(".getDayOfWeek", 0..=1, |call| {
        timestamp_field(call, |time| time.weekday().to_sunday_zero_offset().into())
    }),
    function(".getHours", 0..=1, |call| {
        total_or_field(call, 3600 * SECOND, |time| time.hour().into())
    }),
    function(".getMinutes", 0..=1, |call| {
        total_or_field(call, 60 * SECOND, |time| time.minute().into())
    }),
    function(".getSeconds", 0..=1, |call| {
        total_or_field(call, SECOND, |time| time.second().into())
    }),
    function(".getMilliseconds", 0..=1, |call| {
        total_or_field(call, SECOND / 1000, |time| time.millisecond())
    }),
];

fn to_duration<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    if let Val::Duration(nanoseconds) | Val::Int(nanoseconds) = *call.value(0)? {
        return Ok(Val::Duration(nanoseconds));
    }
    match Duration::parse(call.text(0)?) {
        Some(Duration(nanoseconds)) => Ok(Val::Duration(nanoseconds)),
        None => Err(call.error("the string is not a duration such as 1h30m")),
    }
}

fn to_timestamp<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let time = match *call.value(0)? {
        Val::Timestamp(time) => Some(time),
        Val::Int(seconds) => UNIX_EPOCH
            .checked_add(SignedDuration::from_secs(seconds))
            .ok(),
        _ => match parse_rfc3339(call.text(0)?) {
            Some(time) => Some(time),
            None => return Err(call.error("the string is not in RFC 3339")),
        },
    };
    checked_timestamp(time)
}

pub fn unix_seconds(time: DateTime) -> i64 {
    let nanoseconds = time.duration_since(UNIX_EPOCH).as_nanos();
    nanoseconds.div_euclid(SECOND.into()) as i64
}

/// Parses an RFC 3339 timestamp, and converts it to UTC.
pub fn parse_rfc3339(text: &str) -> Option<DateTime> {
    let (local, offset) = match text.strip_suffix('Z') {
        Some(local) => (local, Offset::UTC),
        None => {
            let (local, offset) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
            if !offset.starts_with(['+', '-']) {
                return None;
            }
            (local, parse_offset(offset)?)
        }
    };

    // jiff accepts more forms than RFC 3339 does, so the layout is checked first.
    let (whole, fraction) = local.split_at_checked("2006-01-02T15:04:05".len())?;
    let is_rfc3339 = whole.get(10..11) == Some("T")
        && whole.get(16..17) == Some(":")
        && fraction.chars().all(|c| c == '.' || c.is_ascii_digit());
    if !is_rfc3339 {
        return None;
    }

    let local: DateTime = local.parse().ok()?;
    local.checked_sub(offset.duration_since(Offset::UTC)).ok()
}

/// Parses a UTC offset such as `+05:30`. The sign is optional.
fn parse_offset(text: &str) -> Option<Offset> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (hours, minutes) = unsigned.split_once(':')?;
    let hours = i32::from(hours.parse::<u8>().ok()?);
    let minutes = i32::from(minutes.parse::<u8>().ok()?);

    let sign = if text.starts_with('-') { -1 } else { 1 };
    Offset::from_seconds(sign * (3600 * hours + 60 * minutes)).ok()
}

/// Returns a field of the receiver, in UTC or in the time zone that the optional argument names.
fn timestamp_field<'a>(call: &Call<'_, 'a>, field: fn(DateTime) -> i16) -> EvalResult<'a> {
    let Val::Timestamp(time) = *call.value(0)? else {
        return Err(call.no_overload());
    };
    let Some(zone_name) = call.optional(1, Call::text)? else {
        return ok(i64::from(field(time)));
    };

    let zone = match parse_offset(zone_name) {
        Some(offset) => TimeZone::fixed(offset),
        None => TimeZone::get(zone_name).map_err(|_| call.error("unknown time zone"))?,
    };
    let instant = Offset::UTC
        .to_timestamp(time)
        .map_err(|_| call.error("timestamp overflow"))?;
    ok(i64::from(field(zone.to_datetime(instant))))
}

/// For a duration, returns its length in whole units. For a timestamp, returns `field`.
fn total_or_field<'a>(
    call: &Call<'_, 'a>,
    unit_nanoseconds: i64,
    field: fn(DateTime) -> i16,
) -> EvalResult<'a> {
    match call.values {
        [Val::Duration(nanoseconds)] => ok(nanoseconds / unit_nanoseconds),
        _ => timestamp_field(call, field),
    }
}
