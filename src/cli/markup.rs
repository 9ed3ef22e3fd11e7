//! Keeps what users wrote as text, whatever it is put into.

use super::terminal::plain;

/// On one line, fit for a table cell, and with no link, mention or tag.
pub fn markdown(text: &str) -> String {
    let escaped = |c: char| {
        "\\|`*_[]<>&~"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    let text: String = plain(text).chars().flat_map(escaped).collect();
    // A backslash does not stop a forge from notifying `@someone`, or from linking `#1` or an
    // address.
    ["#", "@", "://", "www."].iter().fold(text, |text, mark| {
        let (first, rest) = mark.split_at(1);
        text.replace(mark, &format!("{first}&#8203;{rest}"))
    })
}

/// XML cannot hold most control characters, even escaped.
pub fn xml(text: &str) -> String {
    let legal: String = text
        .chars()
        .filter(|c| *c == '\n' || !(c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}')))
        .collect();
    legal
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_holds_no_markup() {
        assert_eq!(markdown("a|b\n[x](y) <i>"), r"a\|b \[x\](y) \<i\>");
        assert_eq!(
            markdown("@ada #1 http://h"),
            "@&#8203;ada #&#8203;1 http:&#8203;//h"
        );
    }
}
