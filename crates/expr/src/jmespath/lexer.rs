//! Text into tokens.

use lintel_object::json;
use serde_json::Value;

use super::{Mention, SyntaxError};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(String),
    QuotedName(String),
    Binding(String),
    Literal(Value),
    Number(i64),
    Sign(&'static str),
    End,
}

/// A token and its column, counting from 1.
pub type Placed = (Token, usize);

/// Longer signs first.
const SIGNS: [&str; 24] = [
    "[]", "[?", "||", "&&", "==", "!=", "<=", ">=", "[", "]", "{", "}", "(", ")", ".", ",", ":",
    "*", "@", "|", "&", "!", "<", ">",
];

pub fn tokens(source: &str, has_bindings: bool) -> Result<Vec<Placed>, SyntaxError> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    loop {
        let column = source.len() - rest.len() + 1;
        if rest.is_empty() {
            tokens.push((Token::End, column));
            return Ok(tokens);
        }
        let (token, tail) =
            next(rest, has_bindings).map_err(|message| SyntaxError { message, column })?;
        tokens.push((token, column));
        rest = tail.trim_start();
    }
}

fn next(text: &str, has_bindings: bool) -> Result<(Token, &str), String> {
    if let Some((sign, rest)) = SIGNS
        .iter()
        .find_map(|sign| Some((sign, text.strip_prefix(sign)?)))
    {
        return Ok((Token::Sign(sign), rest));
    }
    let mut chars = text.chars();
    let first = chars.next().unwrap_or_default();
    let after = chars.as_str();
    let run = |from: usize, belongs: fn(char) -> bool| {
        text.split_at(
            text.char_indices()
                .skip(from)
                .find(|(_, c)| !belongs(*c))
                .map_or(text.len(), |(at, _)| at),
        )
    };
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match first {
        '"' => {
            let (inner, rest) = delimited(after, first)?;
            let name = serde_json::from_str(&format!("\"{inner}\""))
                .map_err(|_| "a bad escape in a quoted name")?;
            Ok((Token::QuotedName(name), rest))
        }
        '`' => {
            let (inner, rest) = delimited(after, first)?;
            let value = json::parse(inner.replace("\\`", "`").as_bytes());
            Ok((
                Token::Literal(
                    value.map_err(|_| "backticks must hold JSON; write a string as 'text'")?,
                ),
                rest,
            ))
        }
        '\'' => raw_string(after),
        '$' if has_bindings => {
            let (name, rest) = run(1, in_name);
            Ok((Token::Binding(name.trim_start_matches('$').into()), rest))
        }
        '-' | '0'..='9' => {
            let (digits, rest) = run(1, |c| c.is_ascii_digit());
            Ok((
                Token::Number(digits.parse().map_err(|_| unexpected(first))?),
                rest,
            ))
        }
        _ if in_name(first) => {
            let (name, rest) = run(0, in_name);
            Ok((Token::Name(name.into()), rest))
        }
        _ => Err(unexpected(first)),
    }
}

fn unexpected(character: char) -> String {
    let help = match character {
        '-' | '/' => " (put a key that holds it in double quotes)",
        '=' => " (compare with `==`)",
        _ => "",
    };
    format!("unexpected `{character}`{help}")
}

/// The text up to the closing `quote`, escapes untouched, and what follows.
fn delimited(text: &str, quote: char) -> Result<(&str, &str), String> {
    let mut escaped = false;
    let closing = |c: char| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    };
    text.split_once(closing)
        .ok_or_else(|| format!("{quote} is never closed"))
}

/// Only `\'` is an escape here, so a backslash before another one stays as written.
fn raw_string(text: &str) -> Result<(Token, &str), String> {
    let mut previous = '\'';
    let closing = |c: char| std::mem::replace(&mut previous, c) != '\\' && c == '\'';
    let (inner, rest) = text.split_once(closing).ok_or("' is never closed")?;
    Ok((Token::Literal(inner.replace("\\'", "'").into()), rest))
}

/// As in Kyverno, any name that does not follow a dot counts.
pub fn mentions(tokens: &[Placed], has_bindings: bool) -> Vec<Mention> {
    let token = |at: usize| tokens.get(at).map(|(token, _)| token);
    let name = |at: usize| match token(at) {
        Some(Token::Name(name) | Token::QuotedName(name)) => Some(name.clone()),
        _ => None,
    };
    let is_dot = |at: usize| token(at) == Some(&Token::Sign("."));
    let mention = |at: usize| {
        let name = match token(at)? {
            Token::Binding(name) => name.clone(),
            _ if has_bindings
                || is_dot(at.wrapping_sub(1))
                || token(at + 1) == Some(&Token::Sign("(")) =>
            {
                return None;
            }
            _ => name(at)?,
        };
        Some((name, at))
    };
    let with_key = |(root, at)| Mention {
        name: root,
        key: name(at + 2).filter(|_| is_dot(at + 1)).unwrap_or_default(),
    };
    (0..tokens.len())
        .filter_map(mention)
        .map(with_key)
        .collect()
}
