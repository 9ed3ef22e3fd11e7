//! Substitutes variables into the source of a JMESPath expression, without allowing injection.
//!
//! The policy's own text decides the structure of the expression. Depending on the position of its
//! variable, a value becomes a key, an index, a string or a JSON value, but never an operator.

use lintel_object::json;
use serde_json::Value;

use super::{Part, Text};
use crate::Error;
use crate::jmespath::Variables;

/// Returns the source of the expression with its variables substituted. `rewrite` is applied only
/// to the policy's own text.
pub fn substitute(
    text: &Text,
    variables: &dyn Variables,
    rewrite: impl Fn(&str) -> String,
) -> Result<String, Error> {
    let mut builder = SourceBuilder::default();
    for part in &text.parts {
        match part {
            Part::Literal(code) => builder.push_code(&rewrite(code)),
            Part::Variable(variable) => {
                let value = variable.evaluate(variables)?;
                variables.runtime().spend_on(&value)?;
                builder.push_value(&value)?;
            }
        }
    }
    builder.end_word();

    // An unclosed quote is passed on, so that the parser reports the syntax error.
    Ok(builder.output + &builder.token)
}

/// The lexical context at the end of the source built so far.
#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    BetweenTokens,
    /// In an unquoted name or number. `has_value` is set if a variable supplied part of it.
    Word { has_value: bool },
    /// Between double quotes.
    QuotedName,
    /// Between single quotes.
    RawString,
    /// Between backticks.
    JsonLiteral { is_in_string: bool },
}

#[derive(Default)]
struct SourceBuilder {
    /// The finished tokens.
    output: String,
    /// The unfinished token, including its opening quote.
    token: String,
    position: Position,
}

impl SourceBuilder {
    /// Appends text from the policy, which may open and close tokens.
    fn push_code(&mut self, code: &str) {
        let mut characters = code.chars().peekable();
        while let Some(character) = characters.next() {
            match (self.position, character) {
                (Position::Word { .. } | Position::BetweenTokens, _) => {
                    self.push_unquoted(character);
                }
                (Position::RawString, '\\') => {
                    let unescaped = characters.next_if_eq(&'\'').unwrap_or('\\');
                    self.token.push(unescaped);
                }
                (Position::RawString, '\'') => {
                    // A raw string cannot end in a backslash, so it is emitted as a JSON literal.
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

    /// Appends a variable's value, escaped so that it cannot end the current token.
    fn push_value(&mut self, value: &Value) -> Result<(), Error> {
        let text = json::text(value);
        match self.position {
            Position::BetweenTokens if value.is_array() || value.is_object() => {
                self.output += &json_literal(value);
            }
            Position::BetweenTokens | Position::Word { .. } => {
                self.token += &text;
                self.position = Position::Word { has_value: true };
            }
            Position::RawString => self.token += &text,
            Position::QuotedName | Position::JsonLiteral { is_in_string: true } => {
                let quoted = escape_backticks(&Value::from(text).to_string());
                self.token += quoted.get(1..quoted.len() - 1).unwrap_or_default();
            }
            Position::JsonLiteral {
                is_in_string: false,
            } => {
                let is_digits = text.chars().all(|c| c.is_ascii_digit());
                if !is_digits && json::parse(text.as_bytes()).is_err() {
                    return Err(Error::invalid(
                        "a variable between backticks must give one JSON value; \
                         for text, write '{{ ... }}'",
                    ));
                }
                self.token += &escape_backticks(&text);
            }
        }
        Ok(())
    }

    /// Ends an unquoted word. A word that contains a value is quoted, so that it is a single key
    /// whatever its characters, unless it is a list index.
    fn end_word(&mut self) {
        let Position::Word { has_value } = self.position else {
            return;
        };
        let is_index =
            self.token.parse::<i64>().is_ok() && self.output.trim_end().ends_with(['[', ':', '-']);
        if has_value && !is_index {
            self.token = Value::from(self.token.as_str()).to_string();
        }
        self.end_token();
    }

    fn end_token(&mut self) {
        self.output += &self.token;
        self.token.clear();
        self.position = Position::BetweenTokens;
    }
}

fn json_literal(value: &Value) -> String {
    format!("`{}`", escape_backticks(&value.to_string()))
}

/// In JSON a backtick can only occur inside a string, where the `\u` escape is equivalent.
fn escape_backticks(json: &str) -> String {
    json.replace('`', "\\u0060")
}
