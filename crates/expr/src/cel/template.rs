//! The `template` of a GeneratingPolicy: YAML documents, with `(( EXPRESSION ))` in their scalars.
//!
//! The YAML is parsed before any placeholder is filled in, so a value can never add structure by
//! its text.

use lintel_object::yaml::{self, Outline};
use lintel_object::{FieldError, FieldPath, Fields, json};
use serde_json::{Map, Value};

use super::functions::generate_all;
use super::{Activation, Environment, Expression};
use crate::Error;
use crate::stdlib::within_depth;

const OPEN: &str = "((";
const CLOSE: &str = "))";
const MERGE_KEY: &str = "<<";

/// A compiled template, with one entry for each document.
#[derive(Debug)]
pub struct Template(Vec<Part>);

/// A node of a document.
#[derive(Debug)]
enum Part {
    /// A value without placeholders.
    Fixed(Value),
    /// A scalar that is one placeholder, whose value may have any type.
    Placeholder(Placeholder),
    Text(Vec<Piece<Placeholder>>),
    List(Vec<Part>),
    Map(Vec<(String, Part)>),
}

#[derive(Debug)]
struct Placeholder {
    /// Its line in the template, counting from 1.
    line: usize,
    expression: Expression,
}

/// A piece of a scalar.
#[derive(Debug, PartialEq)]
enum Piece<P> {
    Text(String),
    Placeholder(P),
}

impl Template {
    /// Without an environment, the template has no placeholders, and `((` is plain text.
    pub fn compile(
        text: &str,
        mut environment: Option<&mut Environment>,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let mut documents = Vec::new();
        for document in yaml::split(text) {
            let value = document
                .parse_for_kustomize()
                .map_err(|error| line_error(at, error.line, error.message))?;
            if value.is_null() {
                continue;
            }

            let outline = Outline::parse(document.text);
            let line = document.first_line + outline.locate([]).line - 1;
            let part = match environment.as_deref_mut() {
                None => Part::Fixed(value),
                Some(environment) => {
                    let mut compiler = Compiler {
                        environment,
                        at,
                        outline,
                        first_line: document.first_line,
                    };
                    compiler.compile(value, &FieldPath::ROOT)?
                }
            };
            if !matches!(
                part,
                Part::Fixed(Value::Object(_)) | Part::Map(_) | Part::Placeholder(_)
            ) {
                return Err(line_error(at, line, "a document must be an object"));
            }
            documents.push(part);
        }
        if documents.is_empty() {
            return Err(FieldError::new(at, "a template needs at least one object"));
        }
        Ok(Self(documents))
    }

    /// Fills in the placeholders, and passes each object to the host as `generator.apply` does.
    pub fn generate<'a>(&'a self, activation: &Activation<'_, 'a>) -> Result<(), Error> {
        let host = activation.host;
        for document in &self.0 {
            let object = activation
                .runtime
                .transient(|| within_depth(document.render(activation)?))?;
            let namespace = match object.namespace() {
                "" => host.policy_namespace().unwrap_or_default().to_owned(),
                namespace => namespace.to_owned(),
            };
            generate_all(host, &namespace, vec![object])?;
        }
        Ok(())
    }
}

fn line_error(at: &FieldPath, line: usize, message: impl std::fmt::Display) -> FieldError {
    FieldError::new(at, format!("line {line} of the template: {message}"))
}

/// The state of compiling one document.
struct Compiler<'c> {
    environment: &'c mut Environment,
    /// The template's place in its policy.
    at: &'c FieldPath,
    outline: Outline,
    first_line: usize,
}

impl Compiler<'_> {
    fn line(&self, path: &FieldPath) -> usize {
        self.first_line + self.outline.locate(path.steps()).line - 1
    }

    fn error(&self, path: &FieldPath, message: &str) -> FieldError {
        line_error(self.at, self.line(path), message)
    }

    /// `path` is the place of `value` in the document.
    fn compile(&mut self, value: Value, path: &FieldPath) -> Result<Part, FieldError> {
        match value {
            Value::String(text) => self.scalar(&text, path),
            Value::Array(items) => {
                let mut parts = Vec::new();
                for (index, item) in items.into_iter().enumerate() {
                    parts.push(self.compile(item, &path.index(index))?);
                }
                Ok(Part::List(parts))
            }
            Value::Object(map) => self.map(map, path),
            fixed => Ok(Part::Fixed(fixed)),
        }
    }

    fn map(&mut self, map: Map<String, Value>, path: &FieldPath) -> Result<Part, FieldError> {
        let mut entries = Vec::new();
        for (key, value) in map {
            let path = path.key(&key);
            let key = match split(&key).as_deref() {
                Ok([]) => String::new(),
                Ok([Piece::Text(text)]) => text.clone(),
                _ => {
                    let error = self.error(&path, "a key cannot hold a placeholder");
                    return Err(error.help("make the whole map one placeholder"));
                }
            };
            entries.push((key, self.compile(value, &path)?));
        }

        let merge_key = path.key(MERGE_KEY);
        let has_merge_key = self.outline.locate(merge_key.steps()).steps > path.steps().len();
        if has_merge_key && entries.iter().any(|(_, part)| part.has_placeholder()) {
            return Err(self.error(&merge_key, "a map with a placeholder cannot use `<<`"));
        }
        Ok(Part::Map(entries))
    }

    fn scalar(&mut self, text: &str, path: &FieldPath) -> Result<Part, FieldError> {
        let mut pieces = Vec::new();
        for piece in split(text).map_err(|message| self.error(path, message))? {
            pieces.push(match piece {
                Piece::Text(text) => Piece::Text(text),
                Piece::Placeholder(source) => Piece::Placeholder(self.placeholder(source, path)?),
            });
        }
        Ok(match <[_; 1]>::try_from(pieces) {
            Ok([Piece::Text(text)]) => Part::Fixed(text.into()),
            Ok([Piece::Placeholder(placeholder)]) => Part::Placeholder(placeholder),
            Err(pieces) if pieces.is_empty() => Part::Fixed("".into()),
            Err(pieces) => Part::Text(pieces),
        })
    }

    fn placeholder(&mut self, source: &str, path: &FieldPath) -> Result<Placeholder, FieldError> {
        let line = self.line(path);
        match self.environment.compile(source, self.at) {
            Ok(expression) => Ok(Placeholder { line, expression }),
            Err(error) => Err(FieldError {
                message: line_error(self.at, line, error.message).message,
                ..error
            }),
        }
    }
}

/// Splits a scalar into text and the sources of its placeholders. `\((` is a plain `((`.
fn split(scalar: &str) -> Result<Vec<Piece<&str>>, &'static str> {
    let mut pieces = Vec::new();
    let mut text = String::new();
    let mut rest = scalar;
    while let Some((before, after)) = rest.split_once(OPEN) {
        if let Some(before) = before.strip_suffix('\\') {
            text += before;
            text += OPEN;
            rest = after;
            continue;
        }

        let end = placeholder_end(after).ok_or("a placeholder is not closed with `))`")?;
        let (source, after) = after.split_at(end);
        if source.trim().is_empty() {
            return Err("a placeholder is empty");
        }
        text += before;
        if !text.is_empty() {
            pieces.push(Piece::Text(std::mem::take(&mut text)));
        }
        pieces.push(Piece::Placeholder(source.trim()));
        rest = after.strip_prefix(CLOSE).unwrap_or(after);
    }
    text += rest;
    if !text.is_empty() {
        pieces.push(Piece::Text(text));
    }
    Ok(pieces)
}

/// The offset of the first `))` that is outside the brackets and strings of an expression.
fn placeholder_end(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut depth = 0_usize;
    let mut offset = 0;
    loop {
        match bytes.get(offset..)? {
            [] => return None,
            [b')', b')', ..] if depth == 0 => return Some(offset),
            [b'(' | b'[' | b'{', ..] => depth += 1,
            [b')' | b']' | b'}', ..] => depth = depth.saturating_sub(1),
            [b'"' | b'\'', ..] => {
                offset = string_end(bytes, offset)?;
                continue;
            }
            _ => {}
        }
        offset += 1;
    }
}

/// The offset after the CEL string whose first quote is at `start`.
fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let (before, string) = bytes.split_at_checked(start)?;
    let is_raw = matches!(before, [.., b'r' | b'R']);
    let quotes = match string {
        [a, b, c, ..] if a == b && b == c => string.get(..3)?,
        _ => string.get(..1)?,
    };
    let mut offset = quotes.len();
    loop {
        match string.get(offset..)? {
            [] => return None,
            [b'\\', ..] if !is_raw => offset += 2,
            rest if rest.starts_with(quotes) => return Some(start + offset + quotes.len()),
            _ => offset += 1,
        }
    }
}

impl Part {
    fn has_placeholder(&self) -> bool {
        match self {
            Self::Fixed(_) => false,
            Self::Placeholder(_) | Self::Text(_) => true,
            Self::List(items) => items.iter().any(Self::has_placeholder),
            Self::Map(entries) => entries.iter().any(|(_, part)| part.has_placeholder()),
        }
    }

    fn render<'a>(&'a self, activation: &Activation<'_, 'a>) -> Result<Value, Error> {
        match self {
            Self::Fixed(value) => {
                activation.runtime.spend_on(value)?;
                Ok(value.clone())
            }
            Self::Placeholder(placeholder) => placeholder.evaluate(activation),
            Self::Text(pieces) => {
                let mut text = String::new();
                for piece in pieces {
                    match piece {
                        Piece::Text(piece) => text += piece,
                        Piece::Placeholder(placeholder) => {
                            text += &placeholder.evaluate_text(activation)?
                        }
                    }
                }
                Ok(text.into())
            }
            Self::List(items) => items.iter().map(|item| item.render(activation)).collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, part)| Ok((key.as_str(), part.render(activation)?)))
                .collect(),
        }
    }
}

impl Placeholder {
    fn evaluate<'a>(&'a self, activation: &Activation<'_, 'a>) -> Result<Value, Error> {
        activation
            .evaluate_json(&self.expression)
            .map_err(|error| self.locate(error))
    }

    fn evaluate_text<'a>(&'a self, activation: &Activation<'_, 'a>) -> Result<String, Error> {
        match self.evaluate(activation)? {
            Value::String(text) => Ok(text),
            scalar @ (Value::Bool(_) | Value::Number(_)) => Ok(scalar.to_string()),
            other => Err(self.locate(Error::Screened(format!(
                "a placeholder inside text must give a string, number or bool, but gives {}",
                json::type_name(&other)
            )))),
        }
    }

    fn locate(&self, error: Error) -> Error {
        error.during(format_args!("line {} of the template", self.line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_ends_outside_its_own_brackets_and_strings() {
        for source in [
            "f(g(x))",
            "(a + b)",
            "'))'",
            r#""\"))""#,
            r"r'\'",
            "'''it's ))'''",
            "''",
            "{'a': [f(1)]}",
        ] {
            let scalar = format!("é(({source}))-))");
            let expected = [
                Piece::Text("é".into()),
                Piece::Placeholder(source),
                Piece::Text("-))".into()),
            ];
            assert_eq!(split(&scalar).unwrap(), expected, "{scalar}");
        }
    }

    #[test]
    fn an_escaped_placeholder_is_text() {
        let expected = [Piece::Text("$((1 + 2)) ".into()), Piece::Placeholder("a")];
        assert_eq!(split(r"$\((1 + 2)) (( a ))").unwrap(), expected);
    }

    #[test]
    fn an_empty_or_unclosed_placeholder_is_refused() {
        for scalar in ["(( ))", "(( a", "(( f(a))", "(( 'a))", r"(( 'a\"] {
            assert!(split(scalar).is_err(), "{scalar}");
        }
    }
}
