//! Kyverno's TTL label, which says when an object should be deleted.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::Fields;
use crate::go::duration::Duration;

pub const LABEL: &str = "cleanup.kyverno.io/ttl";

/// Returns the time at which `object` expires, or `None` if it has no valid TTL label.
pub fn expiry(object: &Value) -> Option<Timestamp> {
    parse(
        object.labels().get(LABEL)?.as_str()?,
        object.text(&["metadata", "creationTimestamp"]).parse().ok(),
    )
}

/// Converts the label's value to an expiry time. The value is a UTC time, a date, or a duration
/// counted from `created`.
pub fn parse(ttl: &str, created: Option<Timestamp>) -> Option<Timestamp> {
    let absolute = DateTime::strptime("%Y-%m-%dT%H%M%SZ", ttl)
        .or_else(|_| Date::strptime("%F", ttl).map(DateTime::from));
    if let Ok(time) = absolute {
        return Offset::UTC.to_timestamp(time).ok();
    }
    let lifetime = parse_lifetime(ttl)?;
    created?.checked_add(lifetime).ok()
}

/// Parses a Go duration that may start with weeks and days, such as `1w2d3h`.
fn parse_lifetime(text: &str) -> Option<SignedDuration> {
    if text.is_empty() {
        return None;
    }
    let mut rest = text;
    let mut lifetime = SignedDuration::ZERO;
    for (unit, hours_per_unit) in [('w', 7 * 24), ('d', 24)] {
        if let Some((count, tail)) = rest.split_once(unit) {
            // Go has no such units, so the count is parsed as hours and then scaled.
            let hours = SignedDuration::from_nanos(Duration::parse(&format!("{count}h"))?.0);
            lifetime += hours.checked_mul(hours_per_unit)?;
            rest = tail;
        }
    }
    if !rest.is_empty() {
        lifetime += SignedDuration::from_nanos(Duration::parse(rest)?.0);
    }
    Some(lifetime)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ttl_is_a_duration_a_time_or_a_date() {
        let expiry_of =
            |ttl| parse(ttl, "2030-01-01T00:00:00Z".parse().ok()).map(|end| end.to_string());
        for (ttl, end) in [
            ("90s", "2030-01-01T00:01:30Z"),
            ("1.5d", "2030-01-02T12:00:00Z"),
            ("1w1d1h", "2030-01-09T01:00:00Z"),
            ("2031-02-03", "2031-02-03T00:00:00Z"),
            ("2031-02-03T235900Z", "2031-02-03T23:59:00Z"),
        ] {
            assert_eq!(expiry_of(ttl).as_deref(), Some(end), "{ttl}");
        }
        for invalid in [
            "",
            "d",
            "10",
            "soon",
            "20300101",
            "2031-02-30",
            "99999999999w",
        ] {
            assert_eq!(expiry_of(invalid), None, "{invalid}");
        }
    }
}
