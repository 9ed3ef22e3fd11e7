//! Times read by a Go layout, which is the moment `Mon Jan 2 15:04:05 MST 2006` written the wanted
//! way.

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
/// Longer elements before those that they start with.
const ELEMENTS: [&str; 26] = [
    "January", "Jan", "Monday", "Mon", "MST", "2006", "01", "02", "03", "04", "05", "06", "15",
    "_2", "1", "2", "3", "4", "5", "PM", "pm", "Z07:00", "Z0700", "-07:00", "-0700", "-07",
];

#[derive(Clone, Copy)]
pub struct Time {
    pub instant: Timestamp,
    pub offset: Offset,
}

impl Time {
    pub fn parse(mut layout: &str, text: &str) -> Option<Self> {
        let mut reader = Reader {
            rest: text,
            date: [0, 1, 1],
            clock: [0; 4],
            offset: 0,
            is_afternoon: None,
        };
        while !layout.is_empty() {
            layout = match ELEMENTS
                .iter()
                .find_map(|element| Some((element, layout.strip_prefix(element)?)))
            {
                Some((&element, rest)) => {
                    reader.element(element)?;
                    // A fraction is read with the seconds, whether or not the layout shows one.
                    let fraction = rest
                        .strip_prefix(['.', ','])
                        .filter(|tail| element.ends_with('5') && tail.starts_with(['0', '9']));
                    fraction.map_or(rest, |tail| tail.trim_start_matches(['0', '9']))
                }
                None => {
                    let literal = layout.chars().next()?;
                    reader.rest = reader.rest.strip_prefix(literal)?;
                    layout.strip_prefix(literal)?
                }
            };
        }
        reader.finish()
    }

    pub fn local(self) -> DateTime {
        self.offset.to_datetime(self.instant)
    }
}

/// RFC 3339, in whole seconds.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.local())?;
        match self.offset.seconds() / 60 {
            0 => f.write_str("Z"),
            minutes => {
                write!(
                    f,
                    "{}{:02}:{:02}",
                    if minutes < 0 { '-' } else { '+' },
                    minutes.abs() / 60,
                    minutes.abs() % 60
                )
            }
        }
    }
}

struct Reader<'a> {
    rest: &'a str,
    /// Year, month, day.
    date: [i32; 3],
    /// Hour, minute, second, nanosecond.
    clock: [i32; 4],
    offset: i32,
    is_afternoon: Option<bool>,
}

impl Reader<'_> {
    fn element(&mut self, element: &str) -> Option<()> {
        match element {
            "2006" => self.date[0] = self.digits(4, 4)?,
            "06" => {
                self.date[0] = self
                    .digits(2, 2)
                    .map(|year| year + if year >= 69 { 1900 } else { 2000 })?
            }
            "January" | "Jan" => self.date[1] = self.word(&MONTHS, element.len() == 3)? + 1,
            "01" | "1" => self.date[1] = self.digits(element.len(), 2)?,
            "Monday" | "Mon" => drop(self.word(&DAYS, element.len() == 3)?),
            "02" | "2" => self.date[2] = self.digits(element.len(), 2)?,
            "_2" => {
                self.rest = self.rest.trim_start_matches(' ');
                self.date[2] = self.digits(1, 2)?;
            }
            "15" | "3" => self.clock[0] = self.digits(1, 2)?,
            "03" => self.clock[0] = self.digits(2, 2)?,
            "04" | "4" => self.clock[1] = self.digits(element.len(), 2)?,
            "05" | "5" => {
                (self.clock[2], self.clock[3]) = (self.digits(element.len(), 2)?, self.fraction())
            }
            "PM" | "pm" => self.is_afternoon = Some(self.word(&["AM", "PM"], false)? == 1),
            // Go, too, takes a zone's name that it does not know for UTC.
            "MST" => {
                self.rest = self
                    .rest
                    .strip_prefix(char::is_uppercase)?
                    .trim_start_matches(char::is_uppercase)
            }
            zone if zone.starts_with('Z') && self.rest.starts_with('Z') => {
                self.rest = self.rest.strip_prefix('Z')?
            }
            zone => self.offset = self.zone(zone)?,
        }
        Some(())
    }

    fn digits(&mut self, fewest: usize, most: usize) -> Option<i32> {
        let count = self
            .rest
            .bytes()
            .take(most)
            .take_while(u8::is_ascii_digit)
            .count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        digits.parse().ok().filter(|_| count >= fewest)
    }

    fn word(&mut self, words: &[&str], is_short: bool) -> Option<i32> {
        words.iter().zip(0..).find_map(|(word, index)| {
            let word = word.get(..3).filter(|_| is_short).unwrap_or(word);
            let (found, rest) = self.rest.split_at_checked(word.len())?;
            found
                .eq_ignore_ascii_case(word)
                .then(|| self.rest = rest)
                .map(|()| index)
        })
    }

    fn fraction(&mut self) -> i32 {
        let Some(tail) = self
            .rest
            .strip_prefix(['.', ','])
            .filter(|tail| tail.starts_with(|c: char| c.is_ascii_digit()))
        else {
            return 0;
        };
        let (digits, rest) = tail.split_at(tail.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        format!("{digits:0<9.9}").parse().unwrap_or(0)
    }

    fn zone(&mut self, element: &str) -> Option<i32> {
        let sign = 1 - 2 * self.word(&["+", "-"], false)?;
        let hours = self.digits(2, 2)?;
        if element.contains(':') {
            self.word(&[":"], false)?;
        }
        let minutes = if element.len() > 3 {
            self.digits(2, 2)?
        } else {
            0
        };
        Some(sign * (hours * 60 + minutes) * 60)
    }

    fn finish(self) -> Option<Time> {
        let [year, month, day] = self.date;
        let [hour, minute, second, nanosecond] = self.clock;
        let hour = self.is_afternoon.map_or(hour, |is_afternoon| {
            hour % 12 + if is_afternoon { 12 } else { 0 }
        });
        // Each was read from at most two digits, or four for the year.
        let local = DateTime::new(
            year as i16,
            month as i8,
            day as i8,
            hour as i8,
            minute as i8,
            second as i8,
            nanosecond,
        )
        .ok()?;
        let offset = Offset::from_seconds(self.offset).ok()?;
        self.rest.is_empty().then_some(Time {
            instant: offset.to_timestamp(local).ok()?,
            offset,
        })
    }
}
