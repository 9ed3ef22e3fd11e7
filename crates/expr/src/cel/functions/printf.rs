//! The string method `format`, in the version that Kubernetes has. That version groups the digits
//! of `%f`, and quotes the strings inside a list.

use super::conversions::scalar_to_string;
use super::{Call, Val};
use crate::Error;

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 1_000;

pub fn format(call: &Call) -> Result<String, Error> {
    let mut rest = call.text(0)?;
    let mut arguments = call.list(1)?.iter();

    let mut out = String::new();
    while let Some((text, clause)) = rest.split_once('%') {
        out += text;
        let (precision, clause) = parse_precision(clause, call)?;
        let mut characters = clause.chars();
        let verb = characters
            .next()
            .ok_or_else(|| call.error("the string ends in `%`"))?;
        rest = characters.as_str();
        if verb == '%' {
            out.push('%');
            continue;
        }

        let Some(argument) = arguments.next() else {
            return Err(call.error("there are more clauses than arguments"));
        };
        let formatted = format_argument(verb, precision, &argument, call)?;
        call.meter().spend_on_text(formatted.len())?;
        out += &formatted;
    }
    Ok(out + rest)
}

/// Reads an optional `.DIGITS`, and returns the precision and the rest of the clause.
fn parse_precision<'t>(clause: &'t str, call: &Call) -> Result<(usize, &'t str), Error> {
    let Some(clause) = clause.strip_prefix('.') else {
        return Ok((DEFAULT_PRECISION, clause));
    };
    let (digits, rest) = clause.split_at(clause.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    match digits.parse() {
        Ok(precision) if precision <= MAX_PRECISION => Ok((precision, rest)),
        _ => Err(call.error(format_args!(
            "a precision is a number up to {MAX_PRECISION}"
        ))),
    }
}

fn format_argument(
    verb: char,
    precision: usize,
    argument: &Val,
    call: &Call,
) -> Result<String, Error> {
    Ok(match (verb, argument) {
        ('s', Val::List(_) | Val::Map(_) | Val::Null | Val::Type(_)) => {
            format_literal(argument, call)?
        }
        ('s', _) => scalar_to_string(argument, call)?,
        ('d' | 'b' | 'o' | 'x' | 'X', &Val::Int(number)) => format_integer(verb, number.into()),
        ('d' | 'b' | 'o' | 'x' | 'X', &Val::Uint(number)) => format_integer(verb, number.into()),
        ('b', &Val::Bool(value)) => format_integer(verb, value.into()),
        ('x', Val::Text(text)) => hex::encode(text.as_bytes()),
        ('X', Val::Text(text)) => hex::encode_upper(text.as_bytes()),
        ('x', Val::Bytes(bytes)) => hex::encode(bytes),
        ('X', Val::Bytes(bytes)) => hex::encode_upper(bytes),
        ('f' | 'e', &Val::Double(number)) if number.is_nan() => "NaN".into(),
        ('f' | 'e', &Val::Double(f64::INFINITY)) => "∞".into(),
        ('f' | 'e', &Val::Double(f64::NEG_INFINITY)) => "-∞".into(),
        ('f', &Val::Double(number)) => format_fixed(number, precision),
        ('e', &Val::Double(number)) => format_scientific(number),
        _ => {
            let type_name = argument.type_name();
            return Err(call.error(format_args!("`%{verb}` cannot format {type_name}")));
        }
    })
}

fn format_integer(verb: char, number: i128) -> String {
    let sign = if number < 0 { "-" } else { "" };
    let magnitude = number.unsigned_abs();
    match verb {
        'b' => format!("{sign}{magnitude:b}"),
        'o' => format!("{sign}{magnitude:o}"),
        'x' => format!("{sign}{magnitude:x}"),
        'X' => format!("{sign}{magnitude:X}"),
        _ => number.to_string(),
    }
}

/// Formats with thousands separators, as in `1,234.50`.
fn format_fixed(number: f64, precision: usize) -> String {
    let sign = if number < 0.0 { "-" } else { "" };
    let digits = format!("{:.precision$}", number.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let groups: Vec<_> = whole
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    format!("{sign}{}{fraction}", groups.join(","))
}

/// Formats as in `1.234500×10⁰³`. Kubernetes ignores the clause's precision here.
fn format_scientific(number: f64) -> String {
    let plain = format!("{number:.6e}");
    let (mantissa, exponent) = plain.split_once('e').unwrap_or_default();
    let (sign, digits) = match exponent.strip_prefix('-') {
        Some(digits) => ("⁻", digits),
        None => ("", exponent),
    };
    let exponent: String = format!("{digits:0>2}")
        .chars()
        .filter_map(superscript)
        .collect();
    format!("{mantissa}×10{sign}{exponent}")
}

fn superscript(digit: char) -> Option<char> {
    "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize)
}

/// Formats a value as it would be written in CEL.
fn format_literal(value: &Val, call: &Call) -> Result<String, Error> {
    let quoted = || scalar_to_string(value, call).map(|text| quote(&text));
    let text = match value {
        Val::Null => "null".into(),
        Val::Type(name) => (*name).into(),
        Val::List(list) => {
            let items: Result<Vec<_>, _> = list
                .iter()
                .map(|item| format_literal(&item, call))
                .collect();
            format!("[{}]", items?.join(", "))
        }
        Val::Map(map) => {
            let mut entries = Vec::new();
            for (key, value) in map.iter() {
                let key = format_literal(&key, call)?;
                let value = format_literal(&value, call)?;
                entries.push(format!("{key}:{value}"));
            }
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        Val::Double(number) if number.is_finite() => format!("{number:.6}"),
        Val::Double(_) | Val::Text(_) => quoted()?,
        Val::Bytes(_) => format!("b{}", quoted()?),
        Val::Duration(_) => format!("duration({})", quoted()?),
        Val::Timestamp(_) => format!("timestamp({})", quoted()?),
        _ => scalar_to_string(value, call)?,
    };
    call.meter().spend(1 + text.len() / 16)?;
    Ok(text)
}

/// Returns `text` as a CEL string literal.
pub fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for character in text.chars() {
        match character {
            '\x07' => out += "\\a",
            '\x08' => out += "\\b",
            '\x0c' => out += "\\f",
            '\n' => out += "\\n",
            '\r' => out += "\\r",
            '\t' => out += "\\t",
            '\x0b' => out += "\\v",
            '\\' => out += "\\\\",
            '"' => out += "\\\"",
            _ => out.push(character),
        }
    }
    out + "\""
}
