//! Parses times with Go layouts. A layout shows the format by example, using the reference time
//! `Mon Jan 2 15:04:05 MST 2006`.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

pub const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
/// The placeholders of a layout. The first match is used, so an element must come before any
/// element that is a prefix of it.
const ELEMENTS: [&str; 26] = [
    "January", "Jan", "Monday", "Mon", "MST", "2006", "01", "02", "03", "04", "05", "06", "15",
    "_2", "1", "2", "3", "4", "5", "PM", "pm", "Z07:00", "Z0700", "-07:00", "-0700", "-07",
];

/// An instant, with the UTC offset that it is displayed in.
#[derive(Clone, Copy)]
pub struct Time {
    pub instant: Timestamp,
    pub offset: Offset,
}

impl Time {
    /// Parses `text` like Go's `time.Parse`.
    pub fn parse(mut layout: &str, text: &str) -> Option<Self> {
        let mut parser = Parser {
            rest: text,
            month: 1,
            day: 1,
            ..Parser::default()
        };
        while let Some(next) = layout.chars().next() {
            if let Some((element, rest)) = split_element(layout) {
                parser.read_element(element)?;
                layout = rest;
            } else {
                parser.rest = parser.rest.strip_prefix(next)?;
                layout = layout.strip_prefix(next)?;
            }
        }
        parser.finish()
    }

    /// Returns the date and wall-clock time at this time's offset.
    pub fn local(self) -> DateTime {
        self.offset.to_datetime(self.instant)
    }
}

/// Prints RFC 3339, in whole seconds.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.local())?;
        let minutes = self.offset.seconds() / 60;
        if minutes == 0 {
            return f.write_str("Z");
        }
        let sign = if minutes < 0 { '-' } else { '+' };
        write!(
            f,
            "{sign}{:02}:{:02}",
            minutes.abs() / 60,
            minutes.abs() % 60
        )
    }
}

/// Splits off the element that `layout` starts with, if any.
fn split_element(layout: &str) -> Option<(&'static str, &str)> {
    let (element, rest) = ELEMENTS
        .into_iter()
        .find_map(|element| Some((element, layout.strip_prefix(element)?)))?;

    // A fraction is always parsed with the seconds, so skip a `.000` or `.999` in the layout.
    if element.ends_with('5')
        && let Some(fraction) = rest.strip_prefix(['.', ','])
        && fraction.starts_with(['0', '9'])
    {
        return Some((element, fraction.trim_start_matches(['0', '9'])));
    }
    Some((element, rest))
}

/// The text that remains to be parsed, and the fields that have been read so far.
#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: i32,
    nanosecond: i32,
    offset_seconds: i32,
    /// `None` unless the layout has AM or PM.
    is_pm: Option<bool>,
}

impl Parser<'_> {
    /// Consumes the text for one layout element. Returns `None` if the text does not match.
    fn read_element(&mut self, element: &str) -> Option<()> {
        match element {
            "2006" => self.year = self.read_number(4, 4)?,
            "06" => {
                let year = self.read_number(2, 2)?;
                self.year = year + if year >= 69 { 1900 } else { 2000 };
            }
            "January" => self.month = self.read_word(MONTHS)? + 1,
            "Jan" => self.month = self.read_word(MONTHS.map(abbreviate))? + 1,
            "01" | "1" => self.month = self.read_number(element.len(), 2)?,
            "Monday" => {
                self.read_word(DAYS)?;
            }
            "Mon" => {
                self.read_word(DAYS.map(abbreviate))?;
            }
            "02" | "2" => self.day = self.read_number(element.len(), 2)?,
            "_2" => {
                self.rest = self.rest.trim_start_matches(' ');
                self.day = self.read_number(1, 2)?;
            }
            "15" | "3" => self.hour = self.read_number(1, 2)?,
            "03" => self.hour = self.read_number(2, 2)?,
            "04" | "4" => self.minute = self.read_number(element.len(), 2)?,
            "05" | "5" => {
                self.second = self.read_number(element.len(), 2)?;
                self.nanosecond = self.read_nanoseconds();
            }
            "PM" | "pm" => self.is_pm = Some(self.read_word(["AM", "PM"])? == 1),
            // The zone's name is skipped. Go also treats an unknown zone name as UTC.
            "MST" => {
                let rest = self.rest.strip_prefix(char::is_uppercase)?;
                self.rest = rest.trim_start_matches(char::is_uppercase);
            }
            zone if zone.starts_with('Z') && self.rest.starts_with('Z') => {
                self.rest = self.rest.strip_prefix('Z')?;
            }
            zone => self.offset_seconds = self.read_offset_seconds(zone)?,
        }
        Some(())
    }

    fn read_number(&mut self, min_digits: usize, max_digits: usize) -> Option<i32> {
        let count = self
            .rest
            .bytes()
            .take(max_digits)
            .take_while(u8::is_ascii_digit)
            .count();
        if count < min_digits {
            return None;
        }
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        digits.parse().ok()
    }

    /// Consumes one of `words`, ignoring case, and returns its index.
    fn read_word(&mut self, words: impl IntoIterator<Item = &'static str>) -> Option<i32> {
        for (index, word) in (0..).zip(words) {
            if let Some((start, rest)) = self.rest.split_at_checked(word.len())
                && start.eq_ignore_ascii_case(word)
            {
                self.rest = rest;
                return Some(index);
            }
        }
        None
    }

    /// Consumes a fraction of a second, if there is one.
    fn read_nanoseconds(&mut self) -> i32 {
        let Some(fraction) = self.rest.strip_prefix(['.', ',']) else {
            return 0;
        };
        let count = fraction.bytes().take_while(u8::is_ascii_digit).count();
        if count == 0 {
            return 0;
        }
        let (digits, rest) = fraction.split_at(count);
        self.rest = rest;
        // Pad or truncate to nine digits.
        format!("{digits:0<9.9}").parse().unwrap_or(0)
    }

    fn read_offset_seconds(&mut self, element: &str) -> Option<i32> {
        let is_negative = self.read_word(["+", "-"])? == 1;
        let hours = self.read_number(2, 2)?;
        if element.contains(':') {
            self.read_word([":"])?;
        }
        let minutes = if element == "-07" {
            0
        } else {
            self.read_number(2, 2)?
        };
        let seconds = (hours * 60 + minutes) * 60;
        Some(if is_negative { -seconds } else { seconds })
    }

    /// Returns `None` if text is left over or a field is out of range.
    fn finish(self) -> Option<Time> {
        if !self.rest.is_empty() {
            return None;
        }
        let hour = match self.is_pm {
            None => self.hour,
            Some(false) => self.hour % 12,
            Some(true) => self.hour % 12 + 12,
        };
        // The casts are lossless: the year has at most four digits, and the others at most two.
        let local = DateTime::new(
            self.year as i16,
            self.month as i8,
            self.day as i8,
            hour as i8,
            self.minute as i8,
            self.second as i8,
            self.nanosecond,
        )
        .ok()?;
        let offset = Offset::from_seconds(self.offset_seconds).ok()?;
        Some(Time {
            instant: offset.to_timestamp(local).ok()?,
            offset,
        })
    }
}

/// Shortens the name of a month or weekday to three letters.
fn abbreviate(name: &str) -> &str {
    name.get(..3).unwrap_or(name)
}
