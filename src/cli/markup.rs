//! Escapes text from users' files for Markdown and XML output.

use super::terminal::sanitize;

const MARKDOWN_SPECIAL_CHARACTERS: &str = "\\|`*_[]<>&~";

/// GitHub and similar sites link `#1` and URLs, and notify `@someone`, even after a backslash. A
/// zero-width space after the first character stops that.
const AUTOLINK_TRIGGERS: [&str; 4] = ["#", "@", "://", "www."];

/// Returns one line that is safe in a table cell, and renders no link, mention or HTML tag.
pub fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in sanitize(text).chars() {
        if MARKDOWN_SPECIAL_CHARACTERS.contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    for trigger in AUTOLINK_TRIGGERS {
        let (first, rest) = trigger.split_at(1);
        escaped = escaped.replace(trigger, &format!("{first}&#8203;{rest}"));
    }
    escaped
}

/// Also drops every control character but the newline, since XML cannot hold most of them even when
/// they are escaped.
pub fn escape_xml(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\n' => escaped.push('\n'),
            '\u{FFFE}' | '\u{FFFF}' => {}
            _ if character.is_control() => {}
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_markdown_has_no_markup_or_autolinks() {
        assert_eq!(escape_markdown("a|b\n[x](y) <i>"), r"a\|b \[x\](y) \<i\>");
        assert_eq!(
            escape_markdown("@ada #1 http://h"),
            "@&#8203;ada #&#8203;1 http:&#8203;//h"
        );
    }
}
