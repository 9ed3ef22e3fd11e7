//! Go durations, such as `1h30m`, in nanoseconds.

use std::fmt;

/// One second, in nanoseconds.
pub const SECOND: i64 = 1_000_000_000;
/// Each unit with its length in nanoseconds. Go accepts both the micro sign and the Greek mu.
const UNITS: [(&str, i64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// Go's `time.Duration`: a signed number of nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(pub i64);

impl Duration {
    /// Parses a duration like Go's `time.ParseDuration`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        if rest == "0" {
            return Some(Self(0));
        }
        let is_number_char = |c: char| c.is_ascii_digit() || c == '.';
        let mut total = 0_i64;
        loop {
            let (amount, tail) = rest.split_at(rest.find(|c| !is_number_char(c))?);
            let (unit, tail) = tail.split_at(tail.find(is_number_char).unwrap_or(tail.len()));
            let (_, nanoseconds) = UNITS.iter().find(|(name, _)| *name == unit)?;
            total = total.checked_add(to_nanoseconds(amount, *nanoseconds)?)?;
            rest = tail;
            if rest.is_empty() {
                return Some(Self(if text.starts_with('-') { -total } else { total }));
            }
        }
    }

    pub fn from_seconds(seconds: f64) -> Self {
        Self((seconds * SECOND as f64) as i64)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / SECOND as f64
    }
}

/// Converts a decimal `amount`, such as `1.5`, of a unit that is `unit` nanoseconds long.
fn to_nanoseconds(amount: &str, unit: i64) -> Option<i64> {
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let whole: i64 = if whole.is_empty() {
        0
    } else {
        whole.parse().ok()?
    };
    let fraction: f64 = if fraction.is_empty() {
        0.0
    } else {
        format!("0.{fraction}").parse().ok()?
    };
    whole
        .checked_mul(unit)?
        .checked_add((fraction * unit as f64).round() as i64)
}

/// Formats `amount / 10^places` without trailing zeros.
fn decimal(amount: u64, places: u32) -> String {
    let unit = 10_u64.pow(places);
    let width = places as usize;
    let text = format!("{}.{:0width$}", amount / unit, amount % unit);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let total = self.0.unsigned_abs();
        let minute = 60 * SECOND.unsigned_abs();
        let seconds = decimal(total % minute, 9);
        match (total, total / minute) {
            (0, _) => write!(f, "0s"),
            (..1_000, _) => write!(f, "{sign}{total}ns"),
            (..1_000_000, _) => write!(f, "{sign}{}µs", decimal(total, 3)),
            (..1_000_000_000, _) => write!(f, "{sign}{}ms", decimal(total, 6)),
            (_, 0) => write!(f, "{sign}{seconds}s"),
            (_, minutes @ ..60) => write!(f, "{sign}{minutes}m{seconds}s"),
            (_, minutes) => write!(f, "{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_prints_as_go_does() {
        let cases = [
            ("0", "0s"),
            ("1.5h", "1h30m0s"),
            ("-90s", "-1m30s"),
            (".5s", "500ms"),
            ("1001ns", "1.001µs"),
            ("10s", "10s"),
        ];
        for (text, printed) in cases {
            assert_eq!(Duration::parse(text).unwrap().to_string(), printed);
        }
        for text in [
            "",
            "1",
            "1d",
            "s",
            ".s",
            "1h 2m",
            "1.2.3s",
            "9999999999h",
            "-",
        ] {
            assert_eq!(Duration::parse(text), None, "{text}");
        }
    }
}
