//! Decides which unquoted scalars are strings, in the same way as Go's YAML libraries.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// Returns the scalars of a document that have no quotes, block indicator or tag. The type of such
/// a scalar is inferred from its text.
pub fn plain_scalars(document: &str) -> impl Iterator<Item = Cow<'_, str>> {
    plain_scalars_with_offsets(document).map(|(text, _)| text)
}

fn plain_scalars_with_offsets(
    document: &str,
) -> impl Iterator<Item = (Cow<'_, str>, Option<usize>)> {
    Parser::new_from_str(document)
        .map_while(Result::ok)
        .filter_map(|(event, span)| match event {
            Event::Scalar(text, ScalarStyle::Plain, _, None) => {
                Some((text, span.start.byte_offset()))
            }
            _ => None,
        })
}

/// Quotes the scalars that Go reads as strings but serde would read as another type. Line numbers
/// do not change.
pub fn quote_strings(document: &str) -> Cow<'_, str> {
    let mut quoted = String::new();
    let mut copied_up_to = 0;
    for (text, offset) in plain_scalars_with_offsets(document) {
        if !is_misread_string(&text) {
            continue;
        }
        let Some(offset) = offset else { continue };
        let end = offset + text.len();
        if let Some(before) = document.get(copied_up_to..offset)
            && document.get(offset..end) == Some(&text)
        {
            quoted.extend([before, "\"", &text, "\""]);
            copied_up_to = end;
        }
    }
    match document.get(copied_up_to..) {
        Some(rest) if copied_up_to > 0 => Cow::Owned(quoted + rest),
        _ => Cow::Borrowed(document),
    }
}

/// Whether Go reads this scalar as a string although it looks like a keyword or a number.
fn is_misread_string(text: &str) -> bool {
    const KEYWORDS: [&str; 7] = ["true", "false", "null", "yes", "no", "on", "off"];
    // Go recognizes `true`, `TRUE` and `True`, but not `tRue`.
    if KEYWORDS
        .iter()
        .any(|keyword| keyword.eq_ignore_ascii_case(text))
    {
        let has_later_capital = text.chars().skip(1).any(char::is_uppercase);
        return has_later_capital && text.contains(char::is_lowercase);
    }
    // JSON has only finite numbers, so `83e4512`, `inf` and `nan` stay strings.
    let digits = text.replace('_', "");
    let is_infinite = digits
        .parse::<f64>()
        .is_ok_and(|number| !number.is_finite());
    let word = text.trim_start_matches(['+', '-']);
    is_infinite || word.eq_ignore_ascii_case(".inf") || word.eq_ignore_ascii_case(".nan")
}
