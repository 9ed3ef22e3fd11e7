//! Go's `Sprintf`. As in Go, a verb that does not fit its argument is not an error: the output gets
//! a marker such as `%!d(string=a)` instead.

use super::{Call, CallResult, Data, ok};
use crate::Error;
use crate::gotemplate::data::format_float;

/// The greatest width or precision. Go has the same limit.
const MAX_WIDTH: usize = 1_000_000;
/// A float has no more digits than this, and Rust's formatting limits the precision.
const MAX_FLOAT_DIGITS: usize = 1_100;

pub fn printf(call: &Call) -> CallResult {
    let mut scanner = Scanner {
        call,
        rest: call.text(0),
        next_argument: 1,
        is_reordered: false,
    };

    let mut out = String::new();
    while let Some((text, tail)) = scanner.rest.split_once('%') {
        out += text;
        scanner.rest = tail;
        let options = scanner.options();
        let verb = scanner.verb();
        call.runtime
            .spend(1 + (options.width + options.precision.unwrap_or(0)) / 16)?;

        match verb {
            None => out += "%!(NOVERB)",
            Some('%') => out.push('%'),
            Some(verb) => match scanner.take_argument() {
                Some(argument) => out += &options.format(verb, argument, call)?,
                None => out += &format!("%!{verb}(MISSING)"),
            },
        }
    }
    out += scanner.rest;

    let unused = call.arguments_from(scanner.next_argument);
    if !scanner.is_reordered && !unused.is_empty() {
        let unused: Result<Vec<_>, _> = unused.iter().map(|value| describe(value, call)).collect();
        out += &format!("%!(EXTRA {})", unused?.join(", "));
    }
    ok(out)
}

/// The position in the format string and in the arguments.
struct Scanner<'a> {
    call: &'a Call<'a>,
    rest: &'a str,
    /// An index into the call's arguments, of which the format string itself is the first.
    next_argument: usize,
    /// Whether any directive had an explicit index, as in `%[2]d`.
    is_reordered: bool,
}

impl<'a> Scanner<'a> {
    /// Reads everything between a `%` and its verb.
    fn options(&mut self) -> Options<'a> {
        let flags = self.take_while(|c| "+-# 0".contains(c));
        let width = self.number();
        let precision = if self.accept('.') {
            Some(self.number())
        } else {
            None
        };

        if let Some(bracketed) = self.rest.strip_prefix('[')
            && let Some((index, rest)) = bracketed.split_once(']')
        {
            self.next_argument = index.parse().unwrap_or(0);
            self.is_reordered = true;
            self.rest = rest;
        }
        Options {
            flags,
            width,
            precision,
        }
    }

    fn verb(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let verb = chars.next();
        self.rest = chars.as_str();
        verb
    }

    /// Reads a width or a precision: digits, or a `*` that takes it from the next argument.
    fn number(&mut self) -> usize {
        let number = if self.accept('*') {
            let index = self.next_argument;
            self.next_argument = index.saturating_add(1);
            self.call.count(index).unwrap_or(0)
        } else {
            self.take_while(|c| c.is_ascii_digit()).parse().unwrap_or(0)
        };
        number.min(MAX_WIDTH)
    }

    fn accept(&mut self, character: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(character) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn take_while(&mut self, predicate: fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !predicate(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn take_argument(&mut self) -> Option<&'a Data> {
        // Only an invalid explicit index leads to 0, which would be the format string.
        if self.next_argument == 0 {
            return None;
        }
        let argument = self.call.arguments.get(self.next_argument)?;
        self.next_argument += 1;
        Some(argument)
    }
}

/// Formats a value as `type=value`, for the markers that report a mistake.
fn describe(value: &Data, call: &Call) -> Result<String, Error> {
    Ok(match value {
        Data::Nil => "<nil>".into(),
        _ => format!("{}={}", value.type_name(), value.to_text(call.runtime)?),
    })
}

/// The flags, width and precision of one directive.
struct Options<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
}

impl Options<'_> {
    fn format(&self, verb: char, value: &Data, call: &Call) -> Result<String, Error> {
        let prints_as_string = !matches!(
            value,
            Data::Nil | Data::Bool(_) | Data::Int(_) | Data::Float(_)
        );
        let text = match (verb, value) {
            ('T', _) => value.type_name(),
            ('d' | 'v' | 'x' | 'X' | 'o' | 'b', Data::Int(number)) => {
                return Ok(self.format_integer(verb, *number));
            }
            ('f' | 'F' | 'e' | 'E' | 'g' | 'v', Data::Float(number)) => {
                return Ok(self.format_float(verb, *number));
            }
            ('c', Data::Int(code)) => {
                let character = u32::try_from(*code).ok().and_then(char::from_u32);
                character.unwrap_or(char::REPLACEMENT_CHARACTER).into()
            }
            ('U', Data::Int(code)) => format!("U+{code:04X}"),
            ('x', Data::Text(text)) => hex::encode(&**text),
            ('X', Data::Text(text)) => hex::encode_upper(&**text),
            ('q', Data::List(items)) => {
                let items = call.non_nil_to_text(&items.0)?;
                let quoted: Vec<_> = items.iter().map(|item| quote(item)).collect();
                format!("[{}]", quoted.join(" "))
            }
            ('q', _) if prints_as_string => quote(&value.to_text(call.runtime)?),
            ('v', Data::Text(text)) if self.flags.contains('#') => quote(text),
            ('t', Data::Bool(value)) => value.to_string(),
            _ if verb == 'v' || (verb == 's' && prints_as_string) => {
                let max_chars = self.precision.unwrap_or(usize::MAX);
                value
                    .to_text(call.runtime)?
                    .chars()
                    .take(max_chars)
                    .collect()
            }
            _ => return Ok(format!("%!{verb}({})", describe(value, call)?)),
        };
        Ok(self.pad("", &text))
    }

    fn format_integer(&self, verb: char, number: i64) -> String {
        let magnitude = number.unsigned_abs();
        let (radix_prefix, digits) = match verb {
            'x' => ("0x", format!("{magnitude:x}")),
            'X' => ("0X", format!("{magnitude:X}")),
            'o' => ("0", format!("{magnitude:o}")),
            'b' => ("0b", format!("{magnitude:b}")),
            _ => ("", magnitude.to_string()),
        };
        let prefix = if self.flags.contains('#') {
            radix_prefix
        } else {
            ""
        };
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));

        let sign = if number < 0 {
            "-"
        } else {
            self.positive_sign(verb)
        };
        self.pad(sign, &[prefix, &zeros, &digits].concat())
    }

    fn format_float(&self, verb: char, number: f64) -> String {
        let magnitude = number.abs();
        let precision = self.precision.unwrap_or(6).min(MAX_FLOAT_DIGITS);
        let scientific = |decimals: usize| format!("{magnitude:.decimals$e}");
        let digits = match verb {
            'f' | 'F' => format!("{magnitude:.precision$}"),
            'e' | 'E' => with_go_exponent(&scientific(precision), verb),
            // For `%g` and `%v`, the precision is the number of significant digits.
            _ if self.precision.is_some() => {
                let rounded = scientific(precision.saturating_sub(1)).parse();
                format_float(rounded.unwrap_or(magnitude))
            }
            _ => format_float(magnitude),
        };

        let sign = if number < 0.0 {
            "-"
        } else {
            self.positive_sign(verb)
        };
        self.pad(sign, &digits)
    }

    /// The text before a number that is not negative.
    fn positive_sign(&self, verb: char) -> &'static str {
        match verb {
            'v' => "",
            _ if self.flags.contains('+') => "+",
            _ if self.flags.contains(' ') => " ",
            _ => "",
        }
    }

    /// Pads to the width. Zeros go between the sign and the text.
    fn pad(&self, sign: &str, text: &str) -> String {
        let missing = self.width.saturating_sub(sign.len() + text.chars().count());
        if self.flags.contains('-') {
            [sign, text, &" ".repeat(missing)].concat()
        } else if self.flags.contains('0') {
            [sign, &"0".repeat(missing), text].concat()
        } else {
            [&" ".repeat(missing), sign, text].concat()
        }
    }
}

/// Rewrites Rust's `1.5e3` as Go's `1.5e+03`.
fn with_go_exponent(scientific: &str, letter: char) -> String {
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    format!("{mantissa}{letter}{exponent:+03}")
}

/// Formats like Go's `%q`.
pub fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for character in text.chars() {
        let code = u32::from(character);
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            _ if character.is_ascii_control() => out += &format!("\\x{code:02x}"),
            _ if character.is_control() => out += &format!("\\u{code:04x}"),
            _ => out.push(character),
        }
    }
    out + "\""
}
