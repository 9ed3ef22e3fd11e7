//! When a policy deletes, and how.

use chrono::DateTime;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use serde::Deserialize;

use crate::object::{FieldError, FieldPath};

#[derive(Debug)]
pub struct Schedule(Cron);

/// What becomes of the objects that a deleted one owns.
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
    pub fn parse(written: &str, at: &FieldPath) -> Result<Self, FieldError> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let fault = |cause: &dyn std::fmt::Display| {
            FieldError::new(at, format!("schedule spec in the cleanupPolicy is not in proper cron format: {cause}"))
                .help("write five fields in UTC, such as `0 3 * * *`")
        };
        let schedule = Self(parser.build().parse(written.trim()).map_err(|error| fault(&error))?);
        schedule.after(Timestamp::UNIX_EPOCH).map(|_| schedule).ok_or_else(|| fault(&"that day never comes"))
    }

    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.0.find_next_occurrence(&DateTime::from_timestamp(time.as_second(), 0)?, false).ok()?;
        Timestamp::from_second(next.timestamp()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_five_fields_and_must_come_due() {
        let next = |written| {
            let schedule = Schedule::parse(written, &FieldPath::ROOT).ok()?;
            schedule.after("2030-01-01T03:00:00.5Z".parse().unwrap()).map(|time| time.to_string())
        };
        for (written, wanted) in [
            ("0 3 * * *", "2030-01-02T03:00:00Z"),
            ("*/1 * * * *", "2030-01-01T03:01:00Z"),
            ("5/15 * * * *", "2030-01-01T03:05:00Z"),
            (" @weekly", "2030-01-06T00:00:00Z"),
            // With both a day of the month and of the week, either will do.
            ("0 0 15 * FRI", "2030-01-04T00:00:00Z"),
        ] {
            assert_eq!(next(written).as_deref(), Some(wanted), "{written}");
        }
        for written in ["", "soon", "* * * *", "* * * * * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "é * * * *"] {
            assert_eq!(next(written), None, "{written}");
        }
    }
}
