//! Splits the source of a JMESPath expression into tokens.

use lintel_object::json;
use serde_json::Value;

use super::{Mention, Syntax, SyntaxError};

/// A lexical unit of an expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Name(String),
    QuotedName(String),
    /// `$name`.
    Binding(String),
    /// A `'raw string'`, or JSON between backticks.
    Literal(Value),
    Number(i64),
    /// An operator or punctuation mark from `SYMBOLS`.
    Symbol(&'static str),
    End,
}

/// A token with its position in the source.
pub struct Lexeme {
    pub token: Token,
    /// Counted in bytes, from 1.
    pub column: usize,
}

/// Longer symbols come first, so that the first match is the longest.
const SYMBOLS: [&str; 24] = [
    "[]", "[?", "||", "&&", "==", "!=", "<=", ">=", "[", "]", "{", "}", "(", ")", ".", ",", ":",
    "*", "@", "|", "&", "!", "<", ">",
];

/// Returns the tokens of `source`. The last one is always [`Token::End`].
pub fn tokenize(source: &str, syntax: Syntax) -> Result<Vec<Lexeme>, SyntaxError> {
    let mut lexemes = Vec::new();
    let mut rest = source.trim_start();
    loop {
        let column = source.len() - rest.len() + 1;
        if rest.is_empty() {
            lexemes.push(Lexeme {
                token: Token::End,
                column,
            });
            return Ok(lexemes);
        }

        let (token, tail) =
            next_token(rest, syntax).map_err(|message| SyntaxError { message, column })?;
        lexemes.push(Lexeme { token, column });
        rest = tail.trim_start();
    }
}

/// Returns the first token of `text`, and the text after it.
fn next_token(text: &str, syntax: Syntax) -> Result<(Token, &str), String> {
    for symbol in SYMBOLS {
        if let Some(rest) = text.strip_prefix(symbol) {
            return Ok((Token::Symbol(symbol), rest));
        }
    }

    let mut chars = text.chars();
    let first = chars.next().unwrap_or_default();
    let after_first = chars.as_str();
    match first {
        '"' => {
            let (inner, rest) = split_at_closing(after_first, first)?;
            let name = serde_json::from_str(&format!("\"{inner}\""))
                .map_err(|_| "a bad escape in a quoted name")?;
            Ok((Token::QuotedName(name), rest))
        }
        '`' => {
            let (inner, rest) = split_at_closing(after_first, first)?;
            let value = json::parse(inner.replace("\\`", "`").as_bytes())
                .map_err(|_| "backticks must hold JSON; write a string as 'text'")?;
            Ok((Token::Literal(value), rest))
        }
        '\'' => raw_string(after_first),
        '$' if syntax == Syntax::WithBindings => {
            let (name, rest) = split_name(after_first);
            Ok((Token::Binding(name.into()), rest))
        }
        '-' | '0'..='9' => {
            let rest = after_first.trim_start_matches(|c: char| c.is_ascii_digit());
            let (digits, rest) = text.split_at(text.len() - rest.len());
            let number = digits.parse().map_err(|_| unexpected(first))?;
            Ok((Token::Number(number), rest))
        }
        _ if is_name_char(first) => {
            let (name, rest) = split_name(text);
            Ok((Token::Name(name.into()), rest))
        }
        _ => Err(unexpected(first)),
    }
}

fn is_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()))
}

fn unexpected(character: char) -> String {
    let help = match character {
        '-' | '/' => " (put a key that holds it in double quotes)",
        '=' => " (compare with `==`)",
        _ => "",
    };
    format!("unexpected `{character}`{help}")
}

/// Returns the text before the first unescaped `quote`, still escaped, and the text after it.
fn split_at_closing(text: &str, quote: char) -> Result<(&str, &str), String> {
    let mut is_escaped = false;
    let is_closing = |character: char| {
        let closes = character == quote && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        closes
    };
    text.split_once(is_closing)
        .ok_or_else(|| format!("{quote} is never closed"))
}

/// Reads a `'raw string'`. Its only escape is `\'`, so a doubled backslash stays doubled.
fn raw_string(text: &str) -> Result<(Token, &str), String> {
    let mut is_escaped = false;
    let is_closing = |character: char| {
        let closes = character == '\'' && !is_escaped;
        is_escaped = character == '\\';
        closes
    };
    let (inner, rest) = text.split_once(is_closing).ok_or("' is never closed")?;
    Ok((Token::Literal(inner.replace("\\'", "'").into()), rest))
}

/// Finds the names that may be variables.
///
/// As in Kyverno, that is every name that does not follow a dot and is not a function. In the
/// syntax with bindings, it is only every `$name`.
pub fn find_mentions(lexemes: &[Lexeme], syntax: Syntax) -> Vec<Mention> {
    let token_at = |index: usize| lexemes.get(index).map(|lexeme| &lexeme.token);
    let is_symbol_at = |index: usize, symbol| token_at(index) == Some(&Token::Symbol(symbol));

    let mut mentions = Vec::new();
    for (index, lexeme) in lexemes.iter().enumerate() {
        let follows_dot = index > 0 && is_symbol_at(index - 1, ".");
        let is_function = is_symbol_at(index + 1, "(");
        let name = match &lexeme.token {
            Token::Binding(name) => name,
            Token::Name(name) | Token::QuotedName(name)
                if syntax == Syntax::Standard && !follows_dot && !is_function =>
            {
                name
            }
            _ => continue,
        };
        let key = match token_at(index + 2) {
            Some(Token::Name(key) | Token::QuotedName(key)) if is_symbol_at(index + 1, ".") => {
                key.clone()
            }
            _ => String::new(),
        };
        mentions.push(Mention {
            name: name.clone(),
            key,
        });
    }
    mentions
}
