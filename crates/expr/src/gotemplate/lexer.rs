//! Splits a template into tokens. Comments, and whitespace that `{{-` or `-}}` trims, are dropped.

use std::ops::Range;

use super::tree::{Constant, SyntaxError};

const WHITESPACE: [char; 4] = [' ', '\t', '\r', '\n'];

/// A lexical unit of a template.
#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// The text between actions.
    Text(&'a str),
    /// `{{`, `}}`, `:=`, or one of `.|(),=`.
    Symbol(&'a str),
    /// A keyword, or the name of a function.
    Word(&'a str),
    /// `.name`, without its dot.
    Field(&'a str),
    /// `$name`, with its dollar sign.
    Variable(&'a str),
    Constant(Constant),
}

/// A token with its byte range in the source.
pub struct Lexeme<'a> {
    pub token: Token<'a>,
    pub range: Range<usize>,
}

pub fn tokenize(source: &str) -> Result<Vec<Lexeme<'_>>, SyntaxError> {
    let mut lexer = Lexer {
        source_len: source.len(),
        rest: source,
        lexemes: Vec::new(),
    };
    while !lexer.rest.is_empty() {
        if let Err(message) = lexer.lex_text_and_action() {
            return Err(SyntaxError {
                offset: lexer.offset(),
                message,
            });
        }
    }
    Ok(lexer.lexemes)
}

struct Lexer<'a> {
    source_len: usize,
    rest: &'a str,
    lexemes: Vec<Lexeme<'a>>,
}

impl<'a> Lexer<'a> {
    fn offset(&self) -> usize {
        self.source_len - self.rest.len()
    }

    /// Adds a token that ends where `rest` starts.
    fn push(&mut self, token: Token<'a>, rest: &'a str) {
        let start = self.offset();
        self.rest = rest;
        let range = start..self.offset();
        self.lexemes.push(Lexeme { token, range });
    }

    /// Reads the text up to the next `{{`, and then that action or comment.
    fn lex_text_and_action(&mut self) -> Result<(), String> {
        let action_start = self.rest.find("{{").unwrap_or(self.rest.len());
        let (text, action) = self.rest.split_at(action_start);
        let after_trim_marker = action
            .strip_prefix("{{-")
            .and_then(|rest| rest.strip_prefix(WHITESPACE));
        let (text, inside) = match after_trim_marker {
            Some(inside) => (text.trim_end_matches(WHITESPACE), Some(inside)),
            None => (text, action.strip_prefix("{{")),
        };
        self.push(Token::Text(text), action);

        let Some(inside) = inside else {
            return Ok(());
        };
        if let Some(comment) = inside.strip_prefix("/*") {
            let (_, after) = comment.split_once("*/").ok_or("unclosed comment")?;
            self.rest = strip_action_end(after).ok_or("comment ends before closing delimiter")?;
            return Ok(());
        }

        self.push(Token::Symbol("{{"), inside);
        loop {
            if let Some(rest) = strip_action_end(self.rest) {
                self.push(Token::Symbol("}}"), rest);
                return Ok(());
            }
            if let Some(rest) = self.rest.strip_prefix(WHITESPACE) {
                self.rest = rest;
            } else {
                let (token, rest) = next_token(self.rest)?;
                self.push(token, rest);
            }
        }
    }
}

/// If `text` starts with `}}` or ` -}}`, returns the text that follows.
fn strip_action_end(text: &str) -> Option<&str> {
    match text.strip_prefix(WHITESPACE) {
        Some(rest) => Some(rest.strip_prefix("-}}")?.trim_start_matches(WHITESPACE)),
        None => text.strip_prefix("}}"),
    }
}

/// Returns the first token inside an action, and the text after it.
fn next_token(text: &str) -> Result<(Token<'_>, &str), String> {
    let mut chars = text.chars();
    let first = chars.next().ok_or("unclosed action")?;
    let tail = chars.as_str();

    match first {
        '"' => {
            let (string, rest) = unquote(tail, '"')?;
            Ok((Token::Constant(Constant::Text(string.into())), rest))
        }
        '`' => {
            let (raw, rest) = tail
                .split_once('`')
                .ok_or("unterminated raw quoted string")?;
            let string = raw.replace('\r', "");
            Ok((Token::Constant(Constant::Text(string.into())), rest))
        }
        '\'' => {
            let (string, rest) = unquote(tail, '\'')?;
            let character: char = string.parse().map_err(|_| "malformed character constant")?;
            let code = u32::from(character).into();
            Ok((Token::Constant(Constant::Int(code)), rest))
        }
        '+' | '-' | '0'..='9' => lex_number(text),
        '.' if tail.starts_with(|c: char| c.is_ascii_digit()) => lex_number(text),
        '.' if tail.starts_with(is_name_char) => {
            let (name, rest) = split_name(tail);
            Ok((Token::Field(name), rest))
        }
        '$' => {
            let (name, _) = split_name(tail);
            let (variable, rest) = text.split_at(1 + name.len());
            Ok((Token::Variable(variable), rest))
        }
        ':' => {
            let rest = tail.strip_prefix('=').ok_or("expected :=")?;
            Ok((Token::Symbol(":="), rest))
        }
        '.' | '|' | '(' | ')' | ',' | '=' => {
            let (symbol, rest) = text.split_at(1);
            Ok((Token::Symbol(symbol), rest))
        }
        _ if is_name_char(first) => {
            let (word, rest) = split_name(text);
            Ok((word_token(word), rest))
        }
        _ => Err(format!(
            "bad character U+{:04X} {first:?}",
            u32::from(first)
        )),
    }
}

fn word_token(word: &str) -> Token<'_> {
    match word {
        "nil" => Token::Constant(Constant::Nil),
        "true" => Token::Constant(Constant::Bool(true)),
        "false" => Token::Constant(Constant::Bool(false)),
        _ => Token::Word(word),
    }
}

fn is_name_char(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()))
}

fn lex_number(text: &str) -> Result<(Token<'_>, &str), String> {
    // A sign may come first, or after the letter of an exponent.
    let mut allows_sign = true;
    let ends_number = |character: char| {
        let is_sign = allows_sign && matches!(character, '+' | '-');
        allows_sign = matches!(character, 'e' | 'E');
        !(character.is_ascii_alphanumeric() || matches!(character, '.' | '_') || is_sign)
    };
    let (literal, rest) = text.split_at(text.find(ends_number).unwrap_or(text.len()));

    if let Some(integer) = parse_integer(literal) {
        return Ok((Token::Constant(Constant::Int(integer)), rest));
    }
    if literal.contains(['.', 'e', 'E'])
        && let Ok(float) = literal.replace('_', "").parse()
    {
        return Ok((Token::Constant(Constant::Float(float)), rest));
    }
    Err(format!("bad number syntax: {literal:?}"))
}

/// Parses an integer literal of Go, such as `-12`, `0x1F`, `0644` or `1_000`.
pub fn parse_integer(literal: &str) -> Option<i64> {
    let sign_len = if literal.starts_with(['+', '-']) {
        1
    } else {
        0
    };
    let (sign, unsigned) = literal.split_at(sign_len);
    let unsigned = unsigned.replace('_', "").to_ascii_lowercase();
    let (digits, radix) = split_radix(&unsigned);
    i64::from_str_radix(&format!("{sign}{digits}"), radix).ok()
}

fn split_radix(literal: &str) -> (&str, u32) {
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)] {
        if let Some(digits) = literal.strip_prefix(prefix)
            && !digits.is_empty()
        {
            return (digits, radix);
        }
    }
    (literal, 10)
}

/// Reads up to the closing `quote`. Returns the unescaped string, and the text after the quote.
fn unquote(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let mut bytes = Vec::new();
    let mut chars = text.chars();
    loop {
        match chars.next() {
            None | Some('\n') => return Err("unterminated quoted string"),
            Some(character) if character == quote => {
                return Ok((String::from_utf8_lossy(&bytes).into(), chars.as_str()));
            }
            Some('\\') => {
                let rest = unescape(chars.as_str(), &mut bytes).ok_or("invalid syntax")?;
                chars = rest.chars();
            }
            Some(character) => push_utf8(&mut bytes, character),
        }
    }
}

/// Decodes the escape sequence that follows a backslash into `out`, and returns the text after it.
fn unescape<'a>(text: &'a str, out: &mut Vec<u8>) -> Option<&'a str> {
    let (letter, tail) = text.split_at_checked(1)?;
    let (byte, rest) = match letter {
        "a" => (0x07, tail),
        "b" => (0x08, tail),
        "f" => (0x0c, tail),
        "n" => (b'\n', tail),
        "r" => (b'\r', tail),
        "t" => (b'\t', tail),
        "v" => (0x0b, tail),
        "\\" => (b'\\', tail),
        "\"" => (b'"', tail),
        "'" => (b'\'', tail),
        "x" => {
            let (digits, rest) = tail.split_at_checked(2)?;
            (u8::from_str_radix(digits, 16).ok()?, rest)
        }
        "u" | "U" => {
            let (digits, rest) = tail.split_at_checked(if letter == "u" { 4 } else { 8 })?;
            push_utf8(out, char::from_u32(u32::from_str_radix(digits, 16).ok()?)?);
            return Some(rest);
        }
        _ => {
            let (digits, rest) = text.split_at_checked(3)?;
            (u8::from_str_radix(digits, 8).ok()?, rest)
        }
    };
    out.push(byte);
    Some(rest)
}

fn push_utf8(out: &mut Vec<u8>, character: char) {
    out.extend(character.encode_utf8(&mut [0; 4]).bytes());
}
