//! JSON with variables in its strings and keys.

use std::borrow::Cow;
use std::collections::HashSet;

use lintel_object::{FieldError, json, yaml};
use serde_json::{Map, Value};

use super::scan::{self, Piece};
use super::{Part, Site, Text};
use crate::Error;
use crate::jmespath::Variables;

#[derive(Debug)]
pub enum Template {
    Fixed(Value),
    Text(Text),
    /// A scalar of YAML text with variables and no quotes: it takes the type that it reads as once
    /// they are filled in.
    Unquoted(Text),
    List(Vec<Template>),
    Map(Vec<(Text, Template)>),
}

/// Compiles one string of a document.
type Leaf<'a> = &'a dyn Fn(&str, &Site) -> Result<Template, FieldError>;

impl Template {
    pub fn compile(written: &Value, site: &Site) -> Result<Self, FieldError> {
        Self::build(written, site, &|text, site| {
            Text::compile(text, site).map(Self::Text)
        })
    }

    /// Compiles YAML text with variables in it. Kyverno fills them in and then parses. Here the
    /// text is parsed first, around stand-in words, so that no value can change its structure.
    pub fn compile_yaml(written: &str, site: &Site) -> Result<Self, FieldError> {
        const STAND_IN: &str = "lintel0variable0";
        let mut skeleton = String::new();
        let mut holes = Vec::new();
        for piece in scan::pieces(written).map_err(|error| site.error(error))? {
            if let Piece::Literal(text) = &piece {
                skeleton += text;
            } else {
                skeleton += &format!("{STAND_IN}{}{STAND_IN}", holes.len());
                holes.push(piece);
            }
        }
        let parsed = yaml::parse(&skeleton).map_err(|error| {
            site.error(format!("not YAML, at its line {}: {error}", error.line))
        })?;
        let unquoted: HashSet<_> = yaml::plain_scalars(&skeleton).collect();
        let hole = |number: &str| holes.get(number.parse::<usize>().ok()?);
        Self::build(&parsed, site, &|text, site| {
            let parts: Vec<&str> = text.split(STAND_IN).collect();
            let piece = |(position, part): (usize, &&str)| match position % 2 {
                0 => (!part.is_empty()).then(|| Piece::Literal((*part).into())),
                _ => hole(part).cloned(),
            };
            let mut pieces: Vec<_> = parts.iter().enumerate().filter_map(piece).collect();
            if parts.len() > 1 && unquoted.contains(text) {
                return Text::from_pieces(&pieces, site).map(Self::Unquoted);
            }
            // With an empty literal beside it, a lone variable gives a string whatever its type.
            pieces.extend((parts.len() > 1).then(|| Piece::Literal(String::new())));
            Text::from_pieces(&pieces, site).map(Self::Text)
        })
    }

    fn build(written: &Value, site: &Site, leaf: Leaf) -> Result<Self, FieldError> {
        let template = match written {
            Value::String(text) => leaf(text, site)?,
            Value::Array(items) => {
                let item =
                    |(index, item)| Self::build(item, &site.at(site.below.index(index)), leaf);
                Self::List(
                    items
                        .iter()
                        .enumerate()
                        .map(item)
                        .collect::<Result<_, _>>()?,
                )
            }
            Value::Object(map) => {
                let entry = |(key, value): (&String, _)| {
                    let site = site.at(site.below.key(key));
                    let (Self::Text(key) | Self::Unquoted(key)) = leaf(key, &site)? else {
                        return Err(site.error("not a key"));
                    };
                    Ok((key, Self::build(value, &site, leaf)?))
                };
                Self::Map(map.iter().map(entry).collect::<Result<_, _>>()?)
            }
            scalar => Self::Fixed(scalar.clone()),
        };
        Ok(template.folded().map_or(template, Self::Fixed))
    }

    /// The value, if the parts one level down are all fixed.
    fn folded(&self) -> Option<Value> {
        match self {
            Self::Text(text) => text.fixed().map(Value::from),
            Self::List(items) => items.iter().map(|item| item.fixed().cloned()).collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, value)| Some((key.fixed()?, value.fixed()?.clone())))
                .collect(),
            Self::Fixed(_) | Self::Unquoted(_) => None,
        }
    }

    pub fn fixed(&self) -> Option<&Value> {
        if let Self::Fixed(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// The value with `filler` for every variable, to check its shape when the policy loads.
    pub fn sketch(&self, filler: &str) -> Value {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Text(leaf) | Self::Unquoted(leaf) => leaf.sketch(filler).into(),
            Self::List(items) => items.iter().map(|item| item.sketch(filler)).collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.sketch(filler), value.sketch(filler)))
                .collect(),
        }
    }

    pub fn render<'a>(&'a self, variables: &'a dyn Variables) -> Result<Cow<'a, Value>, Error> {
        Ok(match self {
            Self::Fixed(value) => Cow::Borrowed(value),
            Self::Text(text) => text.value(variables)?,
            Self::Unquoted(text) if !matches!(*text.0, [Part::Variable(_)]) => {
                Cow::Owned(scalar(text.render(variables)?))
            }
            Self::Unquoted(text) => {
                let value = text.value(variables)?;
                variables
                    .runtime()
                    .spend(value.as_str().map_or(0, str::len))?;
                value
                    .as_str()
                    .and_then(|text| yaml::parse(text).ok())
                    .map_or(value, Cow::Owned)
            }
            Self::List(items) => Cow::Owned(
                items
                    .iter()
                    .map(|item| item.render_owned(variables))
                    .collect::<Result<_, _>>()?,
            ),
            Self::Map(entries) => {
                let mut map = Map::new();
                for (key, value) in entries {
                    let key = key.value(variables)?;
                    let key = key.as_str().ok_or_else(|| {
                        Error::invalid(format!(
                            "a key must be a string, but is {}",
                            json::type_name(&key)
                        ))
                    })?;
                    map.insert(key.into(), value.render_owned(variables)?);
                }
                Cow::Owned(map.into())
            }
        })
    }

    pub fn render_owned(&self, variables: &dyn Variables) -> Result<Value, Error> {
        match self.render(variables)? {
            Cow::Borrowed(value) => variables.runtime().spend_on(value).map(|()| value.clone()),
            Cow::Owned(value) => Ok(value),
        }
    }
}

/// Text that is joined from parts may be a number or a boolean, but a value in it opens no list,
/// map or comment.
fn scalar(text: String) -> Value {
    let is_word = text
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it));
    match is_word.then(|| yaml::parse(&text)) {
        Some(Ok(typed @ (Value::Number(_) | Value::Bool(_)))) => typed,
        _ => text.into(),
    }
}
