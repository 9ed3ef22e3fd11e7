//! Template text into tokens. Comments and trimmed space end here.

use std::ops::Range;

use super::tree::{Constant, SyntaxError};

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Text(&'a str),
    /// `{{`, `}}`, `:=`, or one of `.|(),=`.
    Sign(&'a str),
    Word(&'a str),
    Field(&'a str),
    Variable(&'a str),
    Constant(Constant),
}

pub type Tokens<'a> = Vec<(Token<'a>, Range<usize>)>;

pub fn tokens(source: &str) -> Result<Tokens<'_>, SyntaxError> {
    let mut lexer = Lexer {
        length: source.len(),
        rest: source,
        tokens: Vec::new(),
    };
    while !lexer.rest.is_empty() {
        lexer.text_and_action().map_err(|message| SyntaxError {
            at: lexer.at(),
            message,
        })?;
    }
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    length: usize,
    rest: &'a str,
    tokens: Tokens<'a>,
}

impl<'a> Lexer<'a> {
    fn at(&self) -> usize {
        self.length - self.rest.len()
    }

    fn push(&mut self, token: Token<'a>, rest: &'a str) {
        let start = self.at();
        self.rest = rest;
        self.tokens.push((token, start..self.at()));
    }

    fn text_and_action(&mut self) -> Result<(), String> {
        let (text, action) = self
            .rest
            .split_at(self.rest.find("{{").unwrap_or(self.rest.len()));
        let trimmed = action
            .strip_prefix("{{-")
            .and_then(|inside| inside.strip_prefix(SPACE));
        self.push(
            Token::Text(if trimmed.is_some() {
                text.trim_end_matches(SPACE)
            } else {
                text
            }),
            action,
        );
        let Some(inside) = trimmed.or(action.strip_prefix("{{")) else {
            return Ok(());
        };
        if let Some(comment) = inside.strip_prefix("/*") {
            let (_, after) = comment.split_once("*/").ok_or("unclosed comment")?;
            self.rest = after_close(after).ok_or("comment ends before closing delimiter")?;
            return Ok(());
        }
        self.push(Token::Sign("{{"), inside);
        loop {
            if let Some(rest) = after_close(self.rest) {
                self.push(Token::Sign("}}"), rest);
                return Ok(());
            }
            match self.rest.strip_prefix(SPACE) {
                Some(rest) => self.rest = rest,
                None => token(self.rest).map(|(token, rest)| self.push(token, rest))?,
            }
        }
    }
}

/// The text after the end of an action, if `rest` starts with one.
fn after_close(rest: &str) -> Option<&str> {
    let trimming = rest
        .strip_prefix(SPACE)
        .and_then(|rest| rest.strip_prefix("-}}"));
    trimming
        .map(|text| text.trim_start_matches(SPACE))
        .or(rest.strip_prefix("}}"))
}

fn token(text: &str) -> Result<(Token<'_>, &str), String> {
    let mut chars = text.chars();
    let first = chars.next().ok_or("unclosed action")?;
    let tail = chars.as_str();
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let name = |skip| {
        text.split_at(text.len() - text.split_at(skip).1.trim_start_matches(is_in_name).len())
    };
    let constant = |constant, rest| (Token::Constant(constant), rest);
    Ok(match first {
        '"' => {
            unquote(tail, '"').map(|(text, rest)| constant(Constant::Text(text.into()), rest))?
        }
        '`' => {
            let (raw, rest) = tail
                .split_once('`')
                .ok_or("unterminated raw quoted string")?;
            constant(Constant::Text(raw.replace('\r', "").into()), rest)
        }
        '\'' => {
            let (text, rest) = unquote(tail, '\'')?;
            let only = text
                .parse::<char>()
                .map_err(|_| "malformed character constant")?;
            constant(Constant::Int(u32::from(only).into()), rest)
        }
        '+' | '-' | '0'..='9' => number(text)?,
        '.' if tail.starts_with(|c: char| c.is_ascii_digit()) => number(text)?,
        '.' if tail.starts_with(is_in_name) => (Token::Field(name(1).0.split_at(1).1), name(1).1),
        '$' => (Token::Variable(name(1).0), name(1).1),
        ':' => (
            Token::Sign(":="),
            tail.strip_prefix('=').ok_or("expected :=")?,
        ),
        '.' | '|' | '(' | ')' | ',' | '=' => (Token::Sign(text.split_at(1).0), tail),
        _ if is_in_name(first) => match name(0) {
            ("nil", rest) => constant(Constant::Nil, rest),
            (word @ ("true" | "false"), rest) => constant(Constant::Bool(word == "true"), rest),
            (word, rest) => (Token::Word(word), rest),
        },
        _ => {
            return Err(format!(
                "bad character U+{:04X} {first:?}",
                u32::from(first)
            ));
        }
    })
}

fn number(text: &str) -> Result<(Token<'_>, &str), String> {
    // A sign may come first, or after an exponent's letter.
    let mut previous = 'e';
    let is_past = |c: char| {
        let may_sign = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
        !(c.is_ascii_alphanumeric() || matches!(c, '.' | '_') || may_sign && matches!(c, '+' | '-'))
    };
    let (written, rest) = text.split_at(text.find(is_past).unwrap_or(text.len()));
    let float = || {
        written
            .replace('_', "")
            .parse()
            .ok()
            .filter(|_| written.contains(['.', 'e', 'E']))
    };
    let number = integer(written)
        .map(Constant::Int)
        .or_else(|| float().map(Constant::Float));
    Ok((
        Token::Constant(number.ok_or_else(|| format!("bad number syntax: {written:?}"))?),
        rest,
    ))
}

/// An integer as Go source has it: `-12`, `0x1F`, `0644`, `1_000`.
pub fn integer(written: &str) -> Option<i64> {
    let (sign, digits) = written.split_at(usize::from(written.starts_with(['+', '-'])));
    let digits = digits.replace('_', "").to_ascii_lowercase();
    let prefixed = |(prefix, radix)| {
        Some((
            digits
                .strip_prefix(prefix)
                .filter(|rest| !rest.is_empty())?,
            radix,
        ))
    };
    let (digits, radix) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(prefixed)
        .unwrap_or((&digits, 10));
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}

/// Reads up to the closing `quote`, and gives what follows it too.
fn unquote(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let mut bytes = Vec::new();
    let mut rest = text;
    loop {
        let mut chars = rest.chars();
        let next = chars
            .next()
            .filter(|c| *c != '\n')
            .ok_or("unterminated quoted string")?;
        rest = chars.as_str();
        match next {
            _ if next == quote => return Ok((String::from_utf8_lossy(&bytes).into(), rest)),
            '\\' => rest = escape(rest, &mut bytes).ok_or("invalid syntax")?,
            _ => bytes.extend(next.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}

fn escape<'a>(text: &'a str, out: &mut Vec<u8>) -> Option<&'a str> {
    let (letter, tail) = text.split_at_checked(1)?;
    if let Some(index) = "abfnrtv\\\"'".find(letter) {
        out.extend(b"\x07\x08\x0c\n\r\t\x0b\\\"'".get(index));
        return Some(tail);
    }
    let ((digits, rest), radix) = match letter {
        "x" => (tail.split_at_checked(2)?, 16),
        "u" => (tail.split_at_checked(4)?, 16),
        "U" => (tail.split_at_checked(8)?, 16),
        _ => (text.split_at_checked(3)?, 8),
    };
    let code = u32::from_str_radix(digits, radix).ok()?;
    if digits.len() < 4 {
        out.push(code.try_into().ok()?);
    } else {
        out.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
    }
    Some(rest)
}
