//! Go's regular expressions on the `regex` crate. The two differ in what `\w` and the like match, and in
//! which characters stand for themselves.

use regex::{Regex, RegexBuilder};

const LARGEST_PROGRAM: usize = 1 << 20;

pub fn compile(source: &str) -> Result<Regex, String> {
    RegexBuilder::new(&translate(source)).size_limit(LARGEST_PROGRAM).build().map_err(|error| {
        // The lines before the last repeat the expression, which may come from a Secret.
        let text = error.to_string();
        format!("invalid regular expression: {}", text.lines().last().unwrap_or_default().trim_start_matches("error: "))
    })
}

pub fn translate(source: &str) -> String {
    let (mut out, mut rest) = (String::new(), source);
    // Where the members of the open class begin in `out`.
    let mut class: Option<usize> = None;
    while let Some(next) = take_char(&mut rest) {
        match (next, class) {
            ('\\', _) => escape(&mut rest, &mut out),
            ('[', None) => {
                out += if rest.starts_with('^') { "[^" } else { "[" };
                rest = rest.strip_prefix('^').unwrap_or(rest);
                class = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with(':') && rest.contains(":]") => {
                copy_through(']', next, &mut rest, &mut out)
            }
            (']', Some(start)) if start < out.len() => {
                out.push(']');
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', next]),
            ('-', Some(_)) if out.ends_with('-') || rest.starts_with('-') && out.ends_with(['[', ']']) => out += r"\-",
            ('{', None) if is_repeat_count(rest) => copy_through('}', next, &mut rest, &mut out),
            ('{' | '}', None) => out.extend(['\\', next]),
            _ => out.push(next),
        }
    }
    out
}

fn take_char(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let next = chars.next()?;
    *rest = chars.as_str();
    Some(next)
}

fn copy_through(end: char, first: char, rest: &mut &str, out: &mut String) {
    let (copied, tail) = rest.split_at(rest.find(end).map_or(0, |at| at + 1));
    out.push(first);
    out.push_str(copied);
    *rest = tail;
}

fn is_repeat_count(rest: &str) -> bool {
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    rest.starts_with(|c: char| c.is_ascii_digit()) && after.starts_with('}')
}

fn escape(rest: &mut &str, out: &mut String) {
    match take_char(rest) {
        Some('d') => *out += "[0-9]",
        Some('D') => *out += "[^0-9]",
        Some('w') => *out += "[0-9A-Za-z_]",
        Some('W') => *out += "[^0-9A-Za-z_]",
        Some('s') => *out += r"[\t\n\f\r ]",
        Some('S') => *out += r"[^\t\n\f\r ]",
        Some('b') => *out += r"(?-u:\b)",
        Some('B') => *out += r"(?-u:\B)",
        Some(sign @ ('<' | '>')) => out.push(sign),
        Some('Q') => {
            let (literal, tail) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *out += &regex::escape(literal);
            *rest = tail;
        }
        Some(letter @ ('p' | 'P' | 'x')) if rest.starts_with('{') => {
            out.push('\\');
            copy_through('}', letter, rest, out);
        }
        other => out.extend(['\\'].into_iter().chain(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn means_what_go_means() {
        let cases = [
            (r"^\w+$", "naïve", false),
            (r"^[\d.]{2,3}$", "1.5", true),
            (r"^\d$", "٣", false),
            (r"^{a}$", "{a}", true),
            (r"^\<a\>$", "<a>", true),
            (r"^[[a&&b]+$", "[&", true),
            (r"^[]a]$", "]", true),
            (r"^[[:alpha:]]\p{Greek}$", "aβ", true),
            (r"^\Qa.b\E$", "axb", false),
        ];
        for (source, text, matches) in cases {
            assert_eq!(compile(source).unwrap().is_match(text), matches, "{source} on {text}");
        }
        assert_eq!(compile("(secret").unwrap_err(), "invalid regular expression: unclosed group");
    }
}
