//! JSON documents with variables in their strings and keys.

use std::borrow::Cow;
use std::collections::HashSet;

use lintel_object::{FieldError, json, yaml};
use serde_json::{Map, Value};

use super::scan::{self, Piece};
use super::{Site, Text};
use crate::Error;
use crate::jmespath::Variables;

/// Surrounds the number of a variable while YAML text is parsed.
const PLACEHOLDER: &str = "lintel0variable0";

/// A compiled JSON document that may contain variables.
#[derive(Debug)]
pub enum Template {
    /// A value without any variables.
    Literal(Value),
    Text(Text),
    /// An unquoted YAML scalar with variables. Its type is decided after substitution.
    Unquoted(Text),
    List(Vec<Template>),
    Map(Vec<(Text, Template)>),
}

/// A function that compiles one string of a document.
type CompileString<'a> = &'a dyn Fn(&str, &Site) -> Result<Template, FieldError>;

impl Template {
    pub fn compile(raw: &Value, site: &Site) -> Result<Self, FieldError> {
        Self::build(raw, site, &|text, site| {
            Text::compile(text, site).map(Self::Text)
        })
    }

    /// Compiles YAML text that contains variables.
    ///
    /// Kyverno substitutes the variables and then parses. Here the text is parsed first, with
    /// placeholders for the variables, so that no value can change the document's structure.
    pub fn compile_yaml(source: &str, site: &Site) -> Result<Self, FieldError> {
        let mut skeleton = String::new();
        let mut variables = Vec::new();
        for piece in scan::split(source).map_err(|error| site.error(error))? {
            if let Piece::Literal(text) = &piece {
                skeleton += text;
            } else {
                skeleton += &format!("{PLACEHOLDER}{}{PLACEHOLDER}", variables.len());
                variables.push(piece);
            }
        }

        let parsed = yaml::parse(&skeleton).map_err(|error| {
            site.error(format!("not YAML, at its line {}: {error}", error.line))
        })?;
        let unquoted: HashSet<_> = yaml::plain_scalars(&skeleton).collect();

        Self::build(&parsed, site, &|text, site| {
            let mut pieces = expand_placeholders(text, &variables);
            if text.contains(PLACEHOLDER) {
                if unquoted.contains(text) {
                    return Text::from_pieces(&pieces, site).map(Self::Unquoted);
                }
                // The empty literal makes a lone variable render as a string, whatever its type.
                pieces.push(Piece::Literal(String::new()));
            }
            Text::from_pieces(&pieces, site).map(Self::Text)
        })
    }

    fn build(raw: &Value, site: &Site, compile_string: CompileString) -> Result<Self, FieldError> {
        let template = match raw {
            Value::String(text) => compile_string(text, site)?,
            Value::Array(items) => {
                let mut templates = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let site = site.with_relative_path(site.relative_path.index(index));
                    templates.push(Self::build(item, &site, compile_string)?);
                }
                Self::List(templates)
            }
            Value::Object(map) => {
                let mut entries = Vec::new();
                for (key, value) in map {
                    let site = site.with_relative_path(site.relative_path.key(key));
                    let (Self::Text(key) | Self::Unquoted(key)) = compile_string(key, &site)?
                    else {
                        return Err(site.error("not a key"));
                    };
                    entries.push((key, Self::build(value, &site, compile_string)?));
                }
                Self::Map(entries)
            }
            scalar => Self::Literal(scalar.clone()),
        };
        Ok(template.fold_constants().map_or(template, Self::Literal))
    }

    /// Returns the whole value if no direct child has variables.
    fn fold_constants(&self) -> Option<Value> {
        match self {
            Self::Text(text) => text.as_literal().map(Value::from),
            Self::List(items) => items
                .iter()
                .map(|item| item.as_literal().cloned())
                .collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, value)| Some((key.as_literal()?, value.as_literal()?.clone())))
                .collect(),
            Self::Literal(_) | Self::Unquoted(_) => None,
        }
    }

    /// Returns the value if it has no variables.
    pub fn as_literal(&self) -> Option<&Value> {
        match self {
            Self::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the value with every variable replaced by `placeholder`, so that its shape can be
    /// checked when the policy loads.
    pub fn with_placeholders(&self, placeholder: &str) -> Value {
        match self {
            Self::Literal(value) => value.clone(),
            Self::Text(text) | Self::Unquoted(text) => text.with_placeholders(placeholder).into(),
            Self::List(items) => items
                .iter()
                .map(|item| item.with_placeholders(placeholder))
                .collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, value)| {
                    (
                        key.with_placeholders(placeholder),
                        value.with_placeholders(placeholder),
                    )
                })
                .collect(),
        }
    }

    /// Substitutes the variables. The result is borrowed where nothing had to be built.
    pub fn render<'a>(&'a self, variables: &'a dyn Variables) -> Result<Cow<'a, Value>, Error> {
        match self {
            Self::Literal(value) => Ok(Cow::Borrowed(value)),
            Self::Text(text) => text.render_value(variables),
            Self::Unquoted(text) => render_unquoted(text, variables),
            Self::List(items) => {
                let items = items.iter().map(|item| item.render_owned(variables));
                Ok(Cow::Owned(items.collect::<Result<_, _>>()?))
            }
            Self::Map(entries) => {
                let mut map = Map::new();
                for (key, value) in entries {
                    let key = key.render_value(variables)?;
                    let Some(key) = key.as_str() else {
                        let shape = json::type_name(&key);
                        return Err(Error::invalid(format!(
                            "a key must be a string, but is {shape}"
                        )));
                    };
                    map.insert(key.into(), value.render_owned(variables)?);
                }
                Ok(Cow::Owned(map.into()))
            }
        }
    }

    /// Substitutes the variables, and charges for copying a borrowed result.
    pub fn render_owned(&self, variables: &dyn Variables) -> Result<Value, Error> {
        let rendered = self.render(variables)?;
        if let Cow::Borrowed(value) = rendered {
            variables.runtime().spend_on(value)?;
        }
        Ok(rendered.into_owned())
    }
}

/// Splits a parsed YAML string into its literal text and the variables behind its placeholders.
fn expand_placeholders(text: &str, variables: &[Piece]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    // Literal text and variable numbers alternate.
    for (position, part) in text.split(PLACEHOLDER).enumerate() {
        if position % 2 == 0 {
            if !part.is_empty() {
                pieces.push(Piece::Literal(part.into()));
            }
        } else if let Ok(number) = part.parse::<usize>()
            && let Some(variable) = variables.get(number)
        {
            pieces.push(variable.clone());
        }
    }
    pieces
}

fn render_unquoted<'a>(
    text: &'a Text,
    variables: &'a dyn Variables,
) -> Result<Cow<'a, Value>, Error> {
    if !text.is_single_variable() {
        return Ok(Cow::Owned(parse_joined_scalar(text.render(variables)?)));
    }

    // A lone variable that gives a string is parsed as YAML, if that is possible.
    let value = text.render_value(variables)?;
    variables
        .runtime()
        .spend(value.as_str().map_or(0, str::len))?;
    match value.as_str().map(yaml::parse) {
        Some(Ok(parsed)) => Ok(Cow::Owned(parsed)),
        _ => Ok(value),
    }
}

/// Types a scalar that was joined from several parts. It may become a number or a boolean, but a
/// substituted value can never start a list, a map or a comment.
fn parse_joined_scalar(text: String) -> Value {
    let is_word = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    if is_word && let Ok(typed @ (Value::Number(_) | Value::Bool(_))) = yaml::parse(&text) {
        return typed;
    }
    text.into()
}
