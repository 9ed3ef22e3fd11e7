//! Kyverno's label that says when an object is to go.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::Fields;
use crate::go::duration::Duration;

pub const LABEL: &str = "cleanup.kyverno.io/ttl";

/// `None` without a label that can be read.
pub fn expiry(object: &Value) -> Option<Timestamp> {
    parse(
        object.labels().get(LABEL)?.as_str()?,
        object.text(&["metadata", "creationTimestamp"]).parse().ok(),
    )
}

/// A moment in UTC, a day, or a duration from the object's creation.
pub fn parse(ttl: &str, created: Option<Timestamp>) -> Option<Timestamp> {
    let moment = DateTime::strptime("%Y-%m-%dT%H%M%SZ", ttl);
    if let Ok(moment) = moment.or_else(|_| Date::strptime("%F", ttl).map(DateTime::from)) {
        return Offset::UTC.to_timestamp(moment).ok();
    }
    let mut rest = Some(ttl).filter(|it| !it.is_empty())?;
    let mut lifetime = SignedDuration::ZERO;
    for (unit, hours) in [('w', 7 * 24), ('d', 24)] {
        if let Some((count, after)) = rest.split_once(unit) {
            let part = SignedDuration::from_nanos(Duration::parse(&format!("{count}h"))?.0);
            (rest, lifetime) = (after, lifetime + part.checked_mul(hours)?);
        }
    }
    let nanoseconds = if rest.is_empty() {
        0
    } else {
        Duration::parse(rest)?.0
    };
    created?
        .checked_add(lifetime + SignedDuration::from_nanos(nanoseconds))
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_a_lifetime_a_moment_or_a_day() {
        let ends = |ttl| parse(ttl, "2030-01-01T00:00:00Z".parse().ok()).map(|end| end.to_string());
        for (ttl, end) in [
            ("90s", "2030-01-01T00:01:30Z"),
            ("1.5d", "2030-01-02T12:00:00Z"),
            ("1w1d1h", "2030-01-09T01:00:00Z"),
            ("2031-02-03", "2031-02-03T00:00:00Z"),
            ("2031-02-03T235900Z", "2031-02-03T23:59:00Z"),
        ] {
            assert_eq!(ends(ttl).as_deref(), Some(end), "{ttl}");
        }
        for junk in [
            "",
            "d",
            "10",
            "soon",
            "20300101",
            "2031-02-30",
            "99999999999w",
        ] {
            assert_eq!(ends(junk), None, "{junk}");
        }
    }
}
