//! Which scalars without quotes are strings, as Go's YAML libraries decide that.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// The scalars of a document that have no quotes, block indicator or tag, and so take their type
/// from their text.
pub fn plain(document: &str) -> impl Iterator<Item = Cow<'_, str>> {
    plain_with_offsets(document).map(|(text, _)| text)
}

fn plain_with_offsets(document: &str) -> impl Iterator<Item = (Cow<'_, str>, Option<usize>)> {
    Parser::new_from_str(document)
        .map_while(Result::ok)
        .filter_map(|(event, span)| match event {
            Event::Scalar(text, ScalarStyle::Plain, _, None) => {
                Some((text, span.start.byte_offset()))
            }
            _ => None,
        })
}

/// Quotes the scalars that are strings in Go and that serde would read as something else. No line
/// moves.
pub fn quote_strings(document: &str) -> Cow<'_, str> {
    let mut quoted = String::new();
    let mut copied = 0;
    for (text, offset) in plain_with_offsets(document) {
        let Some(offset) = offset.filter(|_| only_resembles_another_type(&text)) else {
            continue;
        };
        let end = offset + text.len();
        if let Some(before) = document.get(copied..offset)
            && document.get(offset..end) == Some(&text)
        {
            quoted.extend([before, "\"", &text, "\""]);
            copied = end;
        }
    }
    match document.get(copied..) {
        Some(rest) if copied > 0 => Cow::Owned(quoted + rest),
        _ => Cow::Borrowed(document),
    }
}

fn only_resembles_another_type(text: &str) -> bool {
    const KEYWORDS: [&str; 7] = ["true", "false", "null", "yes", "no", "on", "off"];
    // A keyword counts only in lower case, in upper case, or with a capital.
    if KEYWORDS
        .iter()
        .any(|keyword| keyword.eq_ignore_ascii_case(text))
    {
        let has_later_capital = text.chars().skip(1).any(char::is_uppercase);
        return has_later_capital && text.contains(char::is_lowercase);
    }
    // JSON has no such numbers: `83e4512` overflows, and `inf` and `nan` are words.
    let digits = text.replace('_', "");
    let is_infinite = digits
        .parse::<f64>()
        .is_ok_and(|number| !number.is_finite());
    let word = text.trim_start_matches(['+', '-']);
    is_infinite || word.eq_ignore_ascii_case(".inf") || word.eq_ignore_ascii_case(".nan")
}
