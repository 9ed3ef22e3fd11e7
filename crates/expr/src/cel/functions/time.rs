//! Timestamps and durations.

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::tz::{Offset, TimeZone};
use lintel_object::go::duration::{Duration, SECOND};

use super::{Call, Evaluated, Function, Val, function, made};
use crate::cel::operators::timestamp;

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

pub const ALL: &[Function] = &[
    function("duration", 1..=1, |call| match *call.value(0)? {
        Val::Duration(nanoseconds) | Val::Int(nanoseconds) => Ok(Val::Duration(nanoseconds)),
        _ => Duration::parse(call.text(0)?)
            .map(|duration| Val::Duration(duration.0))
            .ok_or_else(|| call.failed("the string is not a duration such as 1h30m")),
    }),
    function("timestamp", 1..=1, |call| match *call.value(0)? {
        Val::Timestamp(moment) => timestamp(Some(moment)),
        Val::Int(seconds) => timestamp(EPOCH.checked_add(SignedDuration::from_secs(seconds)).ok()),
        _ => timestamp(Some(
            parse(call.text(0)?).ok_or_else(|| call.failed("the string is not in RFC 3339"))?,
        )),
    }),
    function(".getFullYear", 0..=1, |call| {
        part(call, |local| local.year())
    }),
    function(".getMonth", 0..=1, |call| {
        part(call, |local| (local.month() - 1).into())
    }),
    function(".getDate", 0..=1, |call| {
        part(call, |local| local.day().into())
    }),
    function(".getDayOfMonth", 0..=1, |call| {
        part(call, |local| (local.day() - 1).into())
    }),
    function(".getDayOfYear", 0..=1, |call| {
        part(call, |local| local.day_of_year() - 1)
    }),
    function(".getDayOfWeek", 0..=1, |call| {
        part(call, |local| local.weekday().to_sunday_zero_offset().into())
    }),
    function(".getHours", 0..=1, |call| {
        units(call, 3600 * SECOND, |local| local.hour().into())
    }),
    function(".getMinutes", 0..=1, |call| {
        units(call, 60 * SECOND, |local| local.minute().into())
    }),
    function(".getSeconds", 0..=1, |call| {
        units(call, SECOND, |local| local.second().into())
    }),
    function(".getMilliseconds", 0..=1, |call| {
        units(call, SECOND / 1000, |local| local.millisecond())
    }),
];

pub fn unix_seconds(moment: DateTime) -> i64 {
    moment
        .duration_since(EPOCH)
        .as_nanos()
        .div_euclid(SECOND.into()) as i64
}

pub fn parse(text: &str) -> Option<DateTime> {
    let (local, offset) = match text.strip_suffix('Z') {
        Some(local) => (local, Offset::UTC),
        None => {
            let (local, written) = text.split_at_checked(text.len().checked_sub(6)?)?;
            (
                local,
                offset(written).filter(|_| written.starts_with(['+', '-']))?,
            )
        }
    };
    let (whole, fraction) = local.split_at_checked(19)?;
    let is_whole = whole.get(10..11) == Some("T") && whole.get(16..17) == Some(":");
    let is_plain = is_whole && fraction.chars().all(|c| c == '.' || c.is_ascii_digit());
    local
        .parse::<DateTime>()
        .ok()
        .filter(|_| is_plain)?
        .checked_sub(offset.duration_since(Offset::UTC))
        .ok()
}

/// `+05:30` and the like.
fn offset(text: &str) -> Option<Offset> {
    let (hours, minutes) = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .split_once(':')?;
    let seconds =
        3600 * i32::from(hours.parse::<u8>().ok()?) + 60 * i32::from(minutes.parse::<u8>().ok()?);
    Offset::from_seconds(if text.starts_with('-') {
        -seconds
    } else {
        seconds
    })
    .ok()
}

/// A part of a timestamp, in the time zone that may follow it.
fn part<'a>(call: &Call<'_, 'a>, read: fn(DateTime) -> i16) -> Evaluated<'a> {
    let Val::Timestamp(moment) = *call.value(0)? else {
        return Err(call.misapplied());
    };
    let Some(name) = call.given(1, Call::text)? else {
        return made(i64::from(read(moment)));
    };
    let zone = offset(name)
        .map(TimeZone::fixed)
        .or_else(|| TimeZone::get(name).ok());
    let zone = zone.ok_or_else(|| call.failed("unknown time zone"))?;
    let instant = Offset::UTC
        .to_timestamp(moment)
        .map_err(|_| call.failed("timestamp overflow"))?;
    made(i64::from(read(zone.to_datetime(instant))))
}

/// How many of a unit a duration has, or else that part of a timestamp.
fn units<'a>(call: &Call<'_, 'a>, unit: i64, read: fn(DateTime) -> i16) -> Evaluated<'a> {
    if let [Val::Duration(nanoseconds)] = call.values {
        made(nanoseconds / unit)
    } else {
        part(call, read)
    }
}
