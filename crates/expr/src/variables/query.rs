//! Variables inside the text of a JMESPath expression.
//!
//! The policy's own text decides the structure of the expression. A value becomes a key, an index,
//! a string or a JSON value, depending on where its variable stands, and never an operator.

use lintel_object::json;
use serde_json::Value;

use super::{Part, Text};
use crate::Error;
use crate::jmespath::Variables;

/// The expression with its variables filled in. `rewrite` is applied to the policy's own text
/// alone.
pub fn fill(
    text: &Text,
    variables: &dyn Variables,
    rewrite: impl Fn(&str) -> String,
) -> Result<String, Error> {
    let mut source = Source::default();
    for part in &text.0 {
        match part {
            Part::Literal(code) => source.push_code(&rewrite(code)),
            Part::Variable(variable) => {
                let value = variable.evaluate(variables)?;
                variables.runtime().spend_on(&value)?;
                source.push_value(&value)?;
            }
        }
    }
    source.end_word();
    // A quote that is still open makes a syntax error, which the parser words.
    Ok(source.done + &source.token)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    /// Outside all quotes. `has_value` says that a variable gave a part of the name or number being
    /// read.
    Word {
        has_value: bool,
    },
    #[default]
    BetweenTokens,
    QuotedName,
    RawString,
    JsonLiteral {
        is_in_string: bool,
    },
}

#[derive(Default)]
struct Source {
    done: String,
    /// The token being read, from its opening quote on.
    token: String,
    position: Position,
}

impl Source {
    fn push_code(&mut self, code: &str) {
        let mut characters = code.chars().peekable();
        while let Some(character) = characters.next() {
            match (self.position, character) {
                (Position::Word { .. } | Position::BetweenTokens, _) => {
                    self.push_unquoted(character)
                }
                (Position::RawString, '\\') => self
                    .token
                    .push(characters.next_if_eq(&'\'').unwrap_or('\\')),
                (Position::RawString, '\'') => {
                    // A raw string cannot end in a backslash, so it is written as a JSON literal.
                    let content = Value::from(self.token.get(1..).unwrap_or_default());
                    self.token = json_literal(&content);
                    self.end_token();
                }
                (Position::QuotedName | Position::JsonLiteral { .. }, '\\') => {
                    self.token.push('\\');
                    self.token.extend(characters.next());
                }
                (Position::QuotedName, '"') | (Position::JsonLiteral { .. }, '`') => {
                    self.token.push(character);
                    self.end_token();
                }
                (Position::JsonLiteral { is_in_string }, '"') => {
                    self.token.push(character);
                    self.position = Position::JsonLiteral {
                        is_in_string: !is_in_string,
                    };
                }
                _ => self.token.push(character),
            }
        }
    }

    fn push_unquoted(&mut self, character: char) {
        if character.is_ascii_alphanumeric() || character == '_' {
            if self.position == Position::BetweenTokens {
                self.position = Position::Word { has_value: false };
            }
            self.token.push(character);
            return;
        }
        self.end_word();
        self.token.push(character);
        match character {
            '"' => self.position = Position::QuotedName,
            '\'' => self.position = Position::RawString,
            '`' => {
                self.position = Position::JsonLiteral {
                    is_in_string: false,
                }
            }
            _ => self.end_token(),
        }
    }

    fn push_value(&mut self, value: &Value) -> Result<(), Error> {
        let text = json::text(value);
        match self.position {
            Position::BetweenTokens if value.is_array() || value.is_object() => {
                self.done += &json_literal(value)
            }
            Position::BetweenTokens | Position::Word { .. } => {
                self.token += &text;
                self.position = Position::Word { has_value: true };
            }
            Position::RawString => self.token += &text,
            Position::QuotedName | Position::JsonLiteral { is_in_string: true } => {
                let quoted = without_backticks(&Value::from(text).to_string());
                self.token += quoted.get(1..quoted.len() - 1).unwrap_or_default();
            }
            Position::JsonLiteral {
                is_in_string: false,
            } => {
                let is_digits = text.chars().all(|it| it.is_ascii_digit());
                if !is_digits && json::parse(text.as_bytes()).is_err() {
                    return Err(Error::invalid(
                        "a variable between backticks must give one JSON value; for text, write '{{ ... }}'",
                    ));
                }
                self.token += &without_backticks(&text);
            }
        }
        Ok(())
    }

    /// A word that holds a value is one key, whatever its characters, unless it is an index.
    fn end_word(&mut self) {
        let Position::Word { has_value } = self.position else {
            return;
        };
        let is_index =
            self.token.parse::<i64>().is_ok() && self.done.trim_end().ends_with(['[', ':', '-']);
        if has_value && !is_index {
            self.token = Value::from(self.token.as_str()).to_string();
        }
        self.end_token();
    }

    fn end_token(&mut self) {
        self.done += &self.token;
        self.token.clear();
        self.position = Position::BetweenTokens;
    }
}

fn json_literal(value: &Value) -> String {
    format!("`{}`", without_backticks(&value.to_string()))
}

/// In JSON a backtick can only be inside a string, where an escape means the same.
fn without_backticks(json: &str) -> String {
    json.replace('`', "\\u0060")
}
