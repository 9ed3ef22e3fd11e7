//! The cron schedule and the propagation policy of a policy that deletes.

use chrono::DateTime;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use lintel_object::{FieldError, FieldPath};
use serde::Deserialize;

/// A cron schedule of five fields, in UTC.
#[derive(Debug)]
pub struct Schedule {
    cron: Cron,
    /// Kyverno validates a schedule with one library and runs it with a stricter one, so it accepts
    /// some schedules that it never runs.
    is_run_by_kyverno: bool,
}

/// `deletionPropagationPolicy`: what happens to the dependents of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Propagation {
    Foreground,
    Background,
    Orphan,
}

impl Propagation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Foreground => "Foreground",
            Self::Background => "Background",
            Self::Orphan => "Orphan",
        }
    }
}

impl Schedule {
    pub fn parse(source: &str, at: &FieldPath) -> Result<Self, FieldError> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true);
        let invalid = |cause: &dyn std::fmt::Display| {
            FieldError::new(
                at,
                format!("schedule spec in the cleanupPolicy is not in proper cron format: {cause}"),
            )
            .help("write five fields in UTC, such as `0 3 * * *`")
        };
        let (expression, is_run_by_kyverno) = expand(source);
        let cron = parser
            .build()
            .parse(&expression)
            .map_err(|error| invalid(&error))?;
        let schedule = Self {
            cron,
            is_run_by_kyverno,
        };
        if schedule.after(Timestamp::UNIX_EPOCH).is_none() {
            return Err(invalid(&"that day never comes"));
        }
        Ok(schedule)
    }

    /// Fails if Kyverno would never run this schedule. After a switch from Kyverno, lintel would
    /// otherwise start to delete objects that have always been kept.
    pub fn check_against_kyverno(&self) -> Result<(), FieldError> {
        if self.is_run_by_kyverno {
            return Ok(());
        }
        let at = FieldPath::from_keys(&["spec", "schedule"]);
        Err(
            FieldError::new(&at, "Kyverno cannot run this schedule as written").help(
                "delete the policy, or write five plain fields such as `0 0 * * *`, with no \
             step as large as its field",
            ),
        )
    }

    /// The first scheduled time after `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self
            .cron
            .find_next_occurrence(&DateTime::from_timestamp(time.as_second(), 0)?, false)
            .ok()?;
        Timestamp::from_second(next.timestamp()).ok()
    }
}

/// Expands ranges and steps into plain lists, which all cron libraries read alike. It also returns
/// whether Kyverno can run the schedule. A field that Kyverno cannot parse is left as it is.
fn expand(source: &str) -> (String, bool) {
    let words: Vec<_> = source.split_whitespace().collect();
    if words.len() != FIELDS.len() {
        return (source.trim().into(), MACROS.contains(&source.trim()));
    }
    let mut fields = Vec::new();
    let mut is_run_by_kyverno = true;
    for (word, field) in words.into_iter().zip(FIELDS) {
        let expanded = field.expand(&word.to_lowercase());
        is_run_by_kyverno &= expanded.is_some();
        fields.push(expanded.unwrap_or_else(|| word.into()));
    }
    (fields.join(" "), is_run_by_kyverno)
}

const MACROS: [&str; 6] = [
    "@yearly",
    "@annually",
    "@monthly",
    "@weekly",
    "@daily",
    "@hourly",
];
const FIELDS: [Field; 5] = [
    Field::Minute,
    Field::Hour,
    Field::Day,
    Field::Month,
    Field::Weekday,
];
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

impl Field {
    fn range(self) -> (usize, usize) {
        match self {
            Self::Minute => (0, 59),
            Self::Hour => (0, 23),
            Self::Day => (1, 31),
            Self::Month => (1, 12),
            Self::Weekday => (0, 6),
        }
    }

    fn expand(self, word: &str) -> Option<String> {
        let mut entries = Vec::new();
        let mut has_wildcard = false;
        for entry in word.split(',').filter(|entry| !entry.is_empty()) {
            if matches!(entry, "*" | "?") {
                has_wildcard = true;
            } else if let Some(values) = self.values(entry) {
                entries.extend(values.map(|value| value.to_string()));
            } else {
                entries.push(self.special_day(entry)?);
            }
        }
        if has_wildcard {
            Some("*".into())
        } else {
            (!entries.is_empty()).then(|| entries.join(","))
        }
    }

    /// The values of an entry such as `5`, `1-5`, `*/2`, `1/2` or `1-5/2`.
    fn values(self, entry: &str) -> Option<impl Iterator<Item = usize>> {
        let (min, max) = self.range();
        let (span, step) = match entry.split_once('/') {
            Some((span, step)) => (
                span,
                Some(number(step).filter(|step| (1..=max).contains(step))?),
            ),
            None => (entry, None),
        };
        // Kyverno reads 7 as 0 even at the end of a range, which is not what its author meant.
        let bound = |word| match (self, word) {
            (Self::Weekday, "7") => None,
            _ => self.value(word),
        };
        let (first, last) = match (span.split_once('-'), step) {
            (Some((first, last)), _) => (bound(first)?, bound(last)?),
            (None, Some(_)) if span == "*" => (min, max),
            (None, Some(_)) => (bound(span)?, max),
            (None, None) => (self.value(span)?, self.value(span)?),
        };
        (first <= last).then(|| (first..=last).step_by(step.unwrap_or(1)))
    }

    fn value(self, word: &str) -> Option<usize> {
        let (min, max) = self.range();
        let names = match self {
            Self::Month => MONTHS,
            Self::Weekday if matches!(word, "7" | "00" | "07") => return Some(0),
            // Kyverno reads every other weekday with a leading zero as Sunday too.
            Self::Weekday if word.len() == 2 => return None,
            Self::Weekday => WEEKDAYS,
            _ => "",
        };
        let named = names
            .split_whitespace()
            .position(|name| name == word || name.get(..3) == Some(word));
        named
            .map(|index| min + index)
            .or(number(word))
            .filter(|value| (min..=max).contains(value))
    }

    /// Normalises an entry for the last day (`L`), the nearest workday (`15W`), or the last or nth
    /// weekday of the month (`5L`, `5#2`).
    fn special_day(self, entry: &str) -> Option<String> {
        match (self, entry.split_once('#')) {
            (Self::Day, _) if matches!(entry, "l" | "lw") => Some(entry.to_uppercase()),
            (Self::Day, _) => Some(format!("{}W", self.value(entry.strip_suffix('w')?)?)),
            (Self::Weekday, Some((day, nth @ ("1" | "2" | "3" | "4" | "5")))) => {
                Some(format!("{}#{nth}", self.value(day)?))
            }
            (Self::Weekday, _) => Some(format!("{}#L", self.value(entry.strip_suffix('l')?)?)),
            _ => None,
        }
    }
}

fn number(word: &str) -> Option<usize> {
    if word.len() > 2 || !word.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    word.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_of_weekdays_ends_on_saturday() {
        let friday = "2030-01-04T12:00:00Z".parse().unwrap();
        for source in ["0 0 * * 1/2", "0 0 * * MON/2", "0 */24 * * 1/2"] {
            let next = Schedule::parse(source, &FieldPath::ROOT)
                .unwrap()
                .after(friday)
                .unwrap();
            assert_eq!(next.to_string(), "2030-01-07T00:00:00Z", "{source}");
        }
    }

    #[test]
    fn schedules_that_kyverno_stores_but_cannot_run_are_told_apart() {
        let is_run = |source| {
            Schedule::parse(source, &FieldPath::ROOT)
                .unwrap()
                .check_against_kyverno()
                .is_ok()
        };
        for source in [
            "0 */23 * * *",
            "*/59 * */31 */12 */6",
            "@daily",
            "0 0 L jan-March 7",
            "05 0 ? * fri#2",
        ] {
            assert!(is_run(source), "{source}");
        }
        for source in [
            "0 */24 * * *",
            "*/60 * * * *",
            "0 0 * * */7",
            "@midnight",
            "0 0 * * 5-7",
            "0 0 * * 01",
        ] {
            assert!(!is_run(source), "{source}");
        }
    }

    #[test]
    fn a_schedule_needs_five_fields_and_a_date_that_exists() {
        let next = |source| {
            let schedule = Schedule::parse(source, &FieldPath::ROOT).ok()?;
            schedule
                .after("2030-01-01T03:00:00.5Z".parse().unwrap())
                .map(|time| time.to_string())
        };
        for (source, expected) in [
            ("0 3 * * *", "2030-01-02T03:00:00Z"),
            ("*/1 * * * *", "2030-01-01T03:01:00Z"),
            ("5/15 * * * *", "2030-01-01T03:05:00Z"),
            (" @weekly", "2030-01-06T00:00:00Z"),
            ("0 0 * * 3/2", "2030-01-02T00:00:00Z"),
            ("0 0 * * 5/2", "2030-01-04T00:00:00Z"),
            // With both a day of the month and of the week, either will do.
            ("0 0 15 * FRI", "2030-01-04T00:00:00Z"),
        ] {
            assert_eq!(next(source).as_deref(), Some(expected), "{source}");
        }
        for source in [
            "",
            "soon",
            "* * * *",
            "* * * * * *",
            "61 * * * *",
            "0 0 30 2 *",
            "*/0 * * * *",
            "é * * * *",
        ] {
            assert_eq!(next(source), None, "{source}");
        }
    }
}
