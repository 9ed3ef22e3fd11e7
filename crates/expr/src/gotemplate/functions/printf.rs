//! Go's `Sprintf`. As there, a verb that does not fit its operand is told of in the output, and is
//! no error.

use super::{Call, Data, Returned, made};
use crate::Error;
use crate::gotemplate::data::shortest;

/// Go's limit too.
const WIDEST: usize = 1_000_000;

struct Directive<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    verb: char,
}

pub fn printf(call: &Call) -> Returned {
    let mut out = String::new();
    let mut rest = call.text(0);
    let mut next = 1;
    let mut is_reordered = false;
    while let Some((text, tail)) = rest.split_once('%') {
        out += text;
        rest = tail;
        let flags = take(&mut rest, |c| "+-# 0".contains(c));
        let width = number(&mut rest, call, &mut next);
        let precision = rest.strip_prefix('.').map(|tail| {
            rest = tail;
            number(&mut rest, call, &mut next)
        });
        if let Some((position, tail)) = rest.strip_prefix('[').and_then(|tail| tail.split_once(']'))
        {
            (next, rest, is_reordered) = (position.parse().unwrap_or(0), tail, true);
        }
        let mut chars = rest.chars();
        let verb = chars.next();
        rest = chars.as_str();
        call.runtime
            .spend(1 + (width + precision.unwrap_or(0)) / 16)?;
        match (verb, call.arguments.get(next).filter(|_| next > 0)) {
            (None, _) => out += "%!(NOVERB)",
            (Some('%'), _) => out.push('%'),
            (Some(verb), None) => out += &format!("%!{verb}(MISSING)"),
            (Some(verb), Some(data)) => {
                out += &Directive {
                    flags,
                    width,
                    precision,
                    verb,
                }
                .apply(data, call)?;
                next += 1;
            }
        }
    }
    out += rest;
    if !is_reordered && !call.from(next).is_empty() {
        let extra: Result<Vec<_>, _> = call
            .from(next)
            .iter()
            .map(|data| typed(data, call))
            .collect();
        out += &format!("%!(EXTRA {})", extra?.join(", "));
    }
    made(out)
}

fn take<'a>(rest: &mut &'a str, belongs: fn(char) -> bool) -> &'a str {
    let (taken, tail) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
    *rest = tail;
    taken
}

/// Digits, or a `*` that stands for the next operand.
fn number(rest: &mut &str, call: &Call, next: &mut usize) -> usize {
    let Some(tail) = rest.strip_prefix('*') else {
        return take(rest, |c| c.is_ascii_digit())
            .parse()
            .unwrap_or(0)
            .min(WIDEST);
    };
    *rest = tail;
    call.count(std::mem::replace(next, next.saturating_add(1)))
        .unwrap_or(0)
        .min(WIDEST)
}

fn typed(data: &Data, call: &Call) -> Result<String, Error> {
    Ok(match data {
        Data::Nil => "<nil>".into(),
        _ => format!("{}={}", data.type_name(), data.printed(call.runtime)?),
    })
}

impl Directive<'_> {
    fn apply(&self, data: &Data, call: &Call) -> Result<String, Error> {
        // Rust's formatting takes no greater precision, and a float has no more digits.
        let digits = self.precision.unwrap_or(6).min(1_100);
        let is_stringer = !matches!(
            data,
            Data::Nil | Data::Bool(_) | Data::Int(_) | Data::Float(_)
        );
        let text = match (self.verb, data) {
            ('T', _) => data.type_name(),
            ('d' | 'v' | 'x' | 'X' | 'o' | 'b', Data::Int(number)) => {
                return Ok(self.integer(*number));
            }
            ('c', Data::Int(code)) => u32::try_from(*code)
                .ok()
                .and_then(char::from_u32)
                .unwrap_or('\u{FFFD}')
                .into(),
            ('U', Data::Int(code)) => format!("U+{code:04X}"),
            ('f' | 'F' | 'e' | 'E' | 'g' | 'v', Data::Float(number)) => {
                let size = number.abs();
                let rounded = |digits: usize| format!("{size:.digits$e}");
                let written = match self.verb {
                    'f' | 'F' => format!("{size:.digits$}"),
                    'e' | 'E' => exponent_as_in_go(&rounded(digits), self.verb),
                    _ if self.precision.is_some() => {
                        shortest(rounded(digits.max(1) - 1).parse().unwrap_or(size))
                    }
                    _ => shortest(size),
                };
                return Ok(self.signed(*number < 0.0, &written));
            }
            ('x', Data::Text(text)) => hex::encode(&**text),
            ('X', Data::Text(text)) => hex::encode_upper(&**text),
            ('q', Data::List(items)) => {
                let quoted: Vec<_> = call
                    .each_printed(&items.0)?
                    .iter()
                    .map(|item| quote(item))
                    .collect();
                format!("[{}]", quoted.join(" "))
            }
            ('q', _) if is_stringer => quote(&data.printed(call.runtime)?),
            ('v', Data::Text(text)) if self.flags.contains('#') => quote(text),
            ('t', Data::Bool(truth)) => truth.to_string(),
            (verb, _) if verb == 'v' || verb == 's' && is_stringer => data
                .printed(call.runtime)?
                .chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect(),
            (verb, _) => return Ok(format!("%!{verb}({})", typed(data, call)?)),
        };
        Ok(self.padded("", &text))
    }

    fn integer(&self, number: i64) -> String {
        let size = number.unsigned_abs();
        let (prefix, digits) = match self.verb {
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            'o' => ("0", format!("{size:o}")),
            'b' => ("0b", format!("{size:b}")),
            _ => ("", size.to_string()),
        };
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        self.signed(
            number < 0,
            &[
                if self.flags.contains('#') { prefix } else { "" },
                &zeros,
                &digits,
            ]
            .concat(),
        )
    }

    fn signed(&self, is_negative: bool, digits: &str) -> String {
        let positive = ["+", " "]
            .into_iter()
            .find(|flag| self.verb != 'v' && self.flags.contains(flag));
        self.padded(
            if is_negative {
                "-"
            } else {
                positive.unwrap_or_default()
            },
            digits,
        )
    }

    fn padded(&self, sign: &str, text: &str) -> String {
        let filler =
            |with: &str| with.repeat(self.width.saturating_sub(sign.len() + text.chars().count()));
        if self.flags.contains('-') {
            [sign, text, &filler(" ")].concat()
        } else if self.flags.contains('0') {
            [sign, &filler("0"), text].concat()
        } else {
            [&filler(" "), sign, text].concat()
        }
    }
}

fn exponent_as_in_go(written: &str, letter: char) -> String {
    let (digits, exponent) = written.split_once('e').unwrap_or((written, "0"));
    format!(
        "{digits}{letter}{:+03}",
        exponent.parse::<i32>().unwrap_or(0)
    )
}

/// Go's `%q`.
pub fn quote(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
