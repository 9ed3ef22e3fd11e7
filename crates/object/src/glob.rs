//! Wildcards: `*` for any run of characters and `?` for one, over the whole string.

use std::borrow::Cow;

use regex::Regex;

pub fn has_wildcard(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'*' | b'?'))
}

pub fn matches(glob: &str, text: &str) -> bool {
    if !has_wildcard(glob) {
        return glob == text;
    }
    // Each piece between stars takes its leftmost place, so nothing is ever tried twice.
    let mut pieces = glob.split('*');
    let Some(rest) = pieces.next().and_then(|first| strip_start(first, text)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    pieces.try_fold(rest, after).is_some_and(|rest| {
        let mut tail = rest.chars().rev();
        last.chars().rev().all(|wanted| {
            tail.next()
                .is_some_and(|found| wanted == '?' || wanted == found)
        })
    })
}

pub fn any_matches(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| matches(glob, text))
}

fn strip_start<'a>(piece: &str, text: &'a str) -> Option<&'a str> {
    let mut rest = text.chars();
    let fits = piece.chars().all(|wanted| {
        rest.next()
            .is_some_and(|found| wanted == '?' || wanted == found)
    });
    fits.then_some(rest.as_str())
}

fn after<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    if piece.contains('?') {
        text.char_indices()
            .find_map(|(start, _)| strip_start(piece, text.get(start..)?))
    } else {
        text.split_once(piece).map(|(_, rest)| rest)
    }
}

/// Compiles a glob in Go's `filepath.Match` syntax, which adds `[a-z]`, `[^a]` and `\`.
pub fn with_classes(glob: &str) -> Option<Regex> {
    let mut source = String::from("^");
    let mut in_class = false;
    let mut rest = glob.chars();
    while let Some(next) = rest.next() {
        let translated: Cow<str> = match (next, in_class) {
            ('*', false) => "[^/]*".into(),
            ('?', false) => "[^/]".into(),
            ('[', false) | (']', true) => {
                in_class = !in_class;
                next.to_string().into()
            }
            ('^' | '-', true) => next.to_string().into(),
            ('\\', _) => regex::escape(&rest.next()?.to_string()).into(),
            _ => regex::escape(&next.to_string()).into(),
        };
        source += &translated;
    }
    Regex::new(&(source + "$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(glob: &[char], text: &[char]) -> bool {
        match (glob, text) {
            ([], _) => text.is_empty(),
            (['*', rest @ ..], _) => {
                (0..=text.len()).any(|skip| by_definition(rest, &text[skip..]))
            }
            ([wanted, rest @ ..], [found, tail @ ..]) => {
                (*wanted == '?' || wanted == found) && by_definition(rest, tail)
            }
            _ => false,
        }
    }

    #[test]
    fn agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = |letters: &[char]| {
            (0..random.usize(..7))
                .map(|_| random.choice(letters).copied().unwrap())
                .collect()
        };
        for _ in 0..20_000 {
            let glob: Vec<char> = word(&['a', 'é', '*', '?']);
            let text: Vec<char> = word(&['a', 'é', '/']);
            let glob_text = String::from_iter(&glob);
            let text_text = String::from_iter(&text);
            assert_eq!(
                matches(&glob_text, &text_text),
                by_definition(&glob, &text),
                "{glob_text} on {text_text}"
            );
        }
    }

    #[test]
    fn classes_and_escapes() {
        let glob = with_classes(r"team-[a-c][^0]\*").unwrap();
        assert!(glob.is_match("team-b1*"));
        assert!(!glob.is_match("team-b0*") && !glob.is_match("team-b1x"));
        assert!(with_classes("open[").is_none());
    }
}
