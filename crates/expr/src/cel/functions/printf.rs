//! `format`, in the version that Kubernetes has: it groups digits and quotes the strings inside a
//! list.

use super::conversions::text_of;
use super::{Call, Val};
use crate::Error;

const MAX_PRECISION: usize = 1_000;

pub fn format(call: &Call) -> Result<String, Error> {
    let mut rest = call.text(0)?;
    let mut arguments = call.list(1)?.iter();
    let mut out = String::new();
    while let Some((before, clause)) = rest.split_once('%') {
        out += before;
        let (precision, clause) = match clause.strip_prefix('.') {
            Some(clause) => {
                let (digits, clause) =
                    clause.split_at(clause.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
                let precision = digits
                    .parse()
                    .ok()
                    .filter(|digits| *digits <= MAX_PRECISION);
                let fault = || {
                    call.failed(format_args!(
                        "a precision is a number up to {MAX_PRECISION}"
                    ))
                };
                (precision.ok_or_else(fault)?, clause)
            }
            None => (6, clause),
        };
        let mut characters = clause.chars();
        let verb = characters
            .next()
            .ok_or_else(|| call.failed("the string ends in `%`"))?;
        rest = characters.as_str();
        if verb == '%' {
            out.push('%');
            continue;
        }
        let argument = arguments
            .next()
            .ok_or_else(|| call.failed("there are more clauses than arguments"))?;
        let text = formatted(verb, precision, &argument, call)?;
        call.meter().spend_on_text(text.len())?;
        out += &text;
    }
    Ok(out + rest)
}

fn formatted(verb: char, precision: usize, argument: &Val, call: &Call) -> Result<String, Error> {
    let signed = |number: i128| {
        let sign = if number < 0 { "-" } else { "" };
        let size = number.unsigned_abs();
        match verb {
            'b' => format!("{sign}{size:b}"),
            'o' => format!("{sign}{size:o}"),
            'x' => format!("{sign}{size:x}"),
            'X' => format!("{sign}{size:X}"),
            _ => number.to_string(),
        }
    };
    let in_hex = |bytes: &[u8]| {
        if verb == 'x' {
            hex::encode(bytes)
        } else {
            hex::encode_upper(bytes)
        }
    };
    Ok(match (verb, argument) {
        ('s', Val::List(_) | Val::Map(_) | Val::Null | Val::Type(_)) => literal(argument, call)?,
        ('s', _) => text_of(argument, call)?,
        ('d' | 'b' | 'o' | 'x' | 'X', &Val::Int(number)) => signed(number.into()),
        ('d' | 'b' | 'o' | 'x' | 'X', &Val::Uint(number)) => signed(number.into()),
        ('b', &Val::Bool(truth)) => signed(truth.into()),
        ('x' | 'X', Val::Text(text)) => in_hex(text.as_bytes()),
        ('x' | 'X', Val::Bytes(bytes)) => in_hex(bytes),
        ('f' | 'e', &Val::Double(number)) if number.is_nan() => "NaN".into(),
        ('f' | 'e', &Val::Double(number)) if number.is_infinite() => {
            if number > 0.0 { "∞" } else { "-∞" }.into()
        }
        ('f', &Val::Double(number)) => grouped(number, precision),
        ('e', &Val::Double(number)) => raised(number),
        _ => {
            return Err(call.failed(format_args!(
                "`%{verb}` cannot format {}",
                argument.type_name()
            )));
        }
    })
}

fn grouped(number: f64, precision: usize) -> String {
    let plain = format!("{:.precision$}", number.abs());
    let (whole, fraction) = plain.split_at(plain.find('.').unwrap_or(plain.len()));
    let groups: Vec<_> = whole
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    format!(
        "{}{}{fraction}",
        if number < 0.0 { "-" } else { "" },
        groups.join(",")
    )
}

/// Kubernetes pays no heed to a precision here.
fn raised(number: f64) -> String {
    let plain = format!("{number:.6e}");
    let (digits, exponent) = plain.split_once('e').unwrap_or_default();
    let (sign, exponent) = exponent
        .strip_prefix('-')
        .map_or(("", exponent), |size| ("⁻", size));
    let lift = |digit: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize);
    format!(
        "{digits}×10{sign}{}",
        String::from_iter(format!("{exponent:0>2}").chars().filter_map(lift))
    )
}

/// A value as it would be written in CEL.
fn literal(value: &Val, call: &Call) -> Result<String, Error> {
    let text = match value {
        Val::Null => "null".into(),
        Val::Type(name) => (*name).into(),
        Val::List(list) => {
            let items: Result<Vec<_>, _> = list.iter().map(|item| literal(&item, call)).collect();
            format!("[{}]", items?.join(", "))
        }
        Val::Map(map) => {
            let entry = |(key, value)| {
                Ok(format!(
                    "{}:{}",
                    literal(&key, call)?,
                    literal(&value, call)?
                ))
            };
            let mut entries: Vec<_> = map.iter().map(entry).collect::<Result<_, Error>>()?;
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        Val::Double(number) if number.is_finite() => format!("{number:.6}"),
        Val::Double(_) | Val::Text(_) => quoted(&text_of(value, call)?),
        Val::Bytes(_) => format!("b{}", quoted(&text_of(value, call)?)),
        Val::Duration(_) => format!("duration({})", quoted(&text_of(value, call)?)),
        Val::Timestamp(_) => format!("timestamp({})", quoted(&text_of(value, call)?)),
        _ => text_of(value, call)?,
    };
    call.meter().spend(1 + text.len() / 16).map(|()| text)
}

pub fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for character in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\""
            .chars()
            .zip("abfnrtv\\\"".chars())
            .find(|(raw, _)| *raw == character)
        {
            Some((_, letter)) => out.extend(['\\', letter]),
            None => out.push(character),
        }
    }
    out + "\""
}
