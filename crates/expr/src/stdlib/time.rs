//! Time calculations that follow Go and Kyverno.

use jiff::Timestamp;
use jiff::civil::DateTime;
use lintel_object::go::duration::Duration;

/// Returns the cron schedule for a time: its minute, hour, day, month and weekday.
pub fn cron_schedule(time: DateTime) -> String {
    let weekday = time.weekday().to_sunday_zero_offset();
    format!(
        "{} {} {} {} {weekday}",
        time.minute(),
        time.hour(),
        time.day(),
        time.month()
    )
}

/// Returns `end - start`. Like Go's `Time.Sub`, it saturates at the limits of a duration.
pub fn duration_between(start: Timestamp, end: Timestamp) -> Duration {
    let nanoseconds = end.duration_since(start).as_nanos();
    Duration(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}
