//! Formats times with Go's layouts, such as `2006-01-02T15:04:05Z07:00`.

use jiff::Zoned;

/// The elements of a layout, with their `strftime` equivalents. An element comes before any shorter
/// one that it starts with.
const ELEMENTS: &[(&str, &str)] = &[
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("2006", "%Y"),
    ("_2006", "_%Y"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("_2", "%e"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("Z07:00", "%:z"),
    ("Z0700", "%z"),
    ("Z07", "%:::z"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    ("-07", "%:::z"),
];

pub fn format_time(time: &Zoned, mut layout: &str) -> String {
    let mut out = String::new();
    while !layout.is_empty() {
        let formatted = format_fraction(time, layout).or_else(|| format_element(time, layout));
        if let Some((text, rest)) = formatted {
            out += &text;
            layout = rest;
        } else {
            let (literal, rest) = layout.split_at(layout.ceil_char_boundary(1));
            out += literal;
            layout = rest;
        }
    }
    out
}

/// Formats the element that `layout` starts with, and returns it with the rest of the layout.
fn format_element<'a>(time: &Zoned, layout: &'a str) -> Option<(String, &'a str)> {
    let (directive, rest) = ELEMENTS
        .iter()
        .find_map(|(element, directive)| Some((*directive, layout.strip_prefix(element)?)))?;

    if layout.starts_with('Z') && time.offset().is_zero() {
        return Some(("Z".into(), rest));
    }
    let text = jiff::fmt::strtime::format(directive, time).unwrap_or_default();
    Some((text, rest))
}

/// Formats the fraction of a second that `layout` starts with, and returns it with the rest of the
/// layout. `.000` gives three digits, and `.999` gives the same without trailing zeros.
fn format_fraction<'a>(time: &Zoned, layout: &'a str) -> Option<(String, &'a str)> {
    let (separator @ ("." | ","), tail) = layout.split_at_checked(1)? else {
        return None;
    };
    let digit @ ('0' | '9') = tail.chars().next()? else {
        return None;
    };
    let rest = tail.trim_start_matches(digit);
    if rest.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }

    let mut digits = format!("{:09}", time.subsec_nanosecond());
    digits.truncate(tail.len() - rest.len());
    let digits = if digit == '9' {
        digits.trim_end_matches('0')
    } else {
        &digits
    };
    if digits.is_empty() {
        return Some((String::new(), rest));
    }
    Some(([separator, digits].concat(), rest))
}
