//! Kyverno's `{{ }}` variables in the strings of a policy.
//!
//! Only the policy's own text can contain variables. Text from a request or a lookup is never
//! scanned for variables, and never becomes part of an expression's syntax.
//!
//! `scan.rs` splits a string into literals and variables, and this file compiles them into a
//! [`Text`]. `template.rs` does the same for every string of a JSON document. When variables are
//! nested inside a JMESPath expression, `query.rs` substitutes their values at evaluation time.
//! `reads.rs` reports which paths the variables may read.

mod query;
mod reads;
mod scan;
mod template;
#[cfg(test)]
pub mod tests;

use std::borrow::Cow;

use lintel_object::{Anchor, FieldError, FieldPath, Step, json};
use serde_json::Value;

use self::scan::Piece;
pub use self::template::Template;
use crate::Error;
use crate::jmespath::{Query, Variables};
use crate::secrets::{HIDDEN, Tracked, hidden_error};

/// A caller's check of a compiled variable, which can reject it.
type Validator<'a> = &'a dyn Fn(&Query, &FieldPath) -> Result<(), FieldError>;

/// The location in a policy of a string that is being compiled.
#[derive(Clone)]
pub struct Site<'a> {
    /// The policy field that holds the string or template.
    pub field: FieldPath,
    /// The path from `field` down to the string.
    relative_path: FieldPath,
    /// An expression for the object that the template applies to. `{{ @ }}` means the value at
    /// `relative_path` in that object.
    subject: Option<&'a str>,
    validate: Validator<'a>,
}

impl<'a> Site<'a> {
    pub fn new(field: FieldPath, validate: Validator<'a>) -> Self {
        Self {
            field,
            relative_path: FieldPath::ROOT,
            subject: None,
            validate,
        }
    }

    /// Sets the expression that `{{ @ }}` is resolved against, such as `request.object`.
    pub fn with_subject(self, subject: &'a str) -> Self {
        Self {
            subject: Some(subject),
            ..self
        }
    }

    fn with_relative_path(&self, relative_path: FieldPath) -> Self {
        Self {
            relative_path,
            ..self.clone()
        }
    }

    fn full_path(&self) -> FieldPath {
        self.field.join(&self.relative_path)
    }

    fn error(&self, message: impl std::fmt::Display) -> FieldError {
        FieldError::new(&self.full_path(), message)
    }

    fn compile_query(&self, source: &str) -> Result<Query, FieldError> {
        Query::compile(source)
            .map_err(|error| self.error(format!("bad JMESPath `{source}`: {error}")))
    }

    /// The expression that `{{ @ }}` expands to here, if there is a subject.
    fn current_value_expression(&self) -> Option<String> {
        let mut source = self.subject?.to_owned();
        for step in self.relative_path.steps() {
            source += &match step {
                Step::Key(key) => format!(".{}", Value::from(Anchor::split(key).1)),
                Step::Item { index, .. } => format!("[{index}]"),
            };
        }
        Some(source)
    }
}

/// A compiled string that may contain variables.
#[derive(Debug, Default)]
pub struct Text {
    parts: Vec<Part>,
}

#[derive(Debug)]
enum Part {
    Literal(String),
    Variable(Box<Variable>),
}

impl Text {
    pub fn compile(source: &str, site: &Site) -> Result<Self, FieldError> {
        let pieces = scan::split(source).map_err(|error| site.error(error))?;
        Self::from_pieces(&pieces, site)
    }

    /// A string in which `{{` means nothing.
    pub fn literal(text: &str) -> Self {
        Self {
            parts: vec![Part::Literal(text.into())],
        }
    }

    fn from_pieces(pieces: &[Piece], site: &Site) -> Result<Self, FieldError> {
        let mut parts = Vec::new();
        for piece in pieces {
            parts.push(match piece {
                Piece::Literal(text) => Part::Literal(text.clone()),
                Piece::Variable(inner) => Part::Variable(Variable::compile(inner, site)?.into()),
            });
        }
        Ok(Self { parts })
    }

    /// Returns the string if it has no variables.
    pub fn as_literal(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    fn is_single_variable(&self) -> bool {
        matches!(self.parts.as_slice(), [Part::Variable(_)])
    }

    /// Returns the string with every variable replaced by `placeholder`.
    pub fn with_placeholders(&self, placeholder: &str) -> String {
        self.parts
            .iter()
            .map(|part| match part {
                Part::Literal(text) => text,
                Part::Variable(_) => placeholder,
            })
            .collect()
    }

    /// Substitutes the variables. Strings are inserted without quotes, and other values as JSON.
    pub fn render(&self, variables: &dyn Variables) -> Result<String, Error> {
        self.render_with(variables, |text, value| *text += value)
    }

    /// Renders a message for people to read. Values that are derived from a Secret are hidden.
    pub fn render_message(&self, variables: &dyn Variables) -> Result<String, Error> {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(literal) => text += literal,
                Part::Variable(variable) => {
                    let runtime = variables.runtime();
                    let Tracked { value, is_secret } =
                        runtime.secrets.track(|| variable.evaluate(variables));
                    let value = value?;
                    runtime.spend_on(&value)?;
                    if is_secret {
                        text += HIDDEN;
                    } else {
                        text += &json::text(&value);
                    }
                }
            }
        }
        Ok(text)
    }

    /// Renders the string, and calls `append` to add each variable's value to the text so far.
    pub fn render_with(
        &self,
        variables: &dyn Variables,
        append: impl Fn(&mut String, &str),
    ) -> Result<String, Error> {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(literal) => text += literal,
                Part::Variable(variable) => {
                    let value = variable.evaluate(variables)?;
                    variables.runtime().spend_on(&value)?;
                    append(&mut text, &json::text(&value));
                }
            }
        }
        Ok(text)
    }

    /// Renders to a JSON value. A string that is exactly one variable keeps that variable's type.
    pub fn render_value<'a>(
        &'a self,
        variables: &'a dyn Variables,
    ) -> Result<Cow<'a, Value>, Error> {
        match self.parts.as_slice() {
            [Part::Variable(variable)] => variable.evaluate(variables),
            _ => Ok(Cow::Owned(self.render(variables)?.into())),
        }
    }
}

/// A JMESPath expression whose source may contain variables.
#[derive(Debug)]
pub struct Expression {
    pub source: String,
    form: Form,
}

#[derive(Debug)]
enum Form {
    /// Compiled once, with the policy.
    Static(Query),
    /// Compiled at each evaluation, after its variables are substituted.
    Dynamic(Text),
}

impl Expression {
    pub fn compile(source: &str, site: &Site) -> Result<Self, FieldError> {
        let text = Text::compile(source, site)?;
        let form = match text.as_literal() {
            Some(query) => Form::Static(site.compile_query(query)?),
            None => Form::Dynamic(text),
        };
        Ok(Self {
            source: source.into(),
            form,
        })
    }

    /// Substitutes the variables, and calls `run` with the resulting query.
    ///
    /// The outer error comes from building the query, and the inner one from `run`. Returns `None`
    /// if the expression is a single variable whose value is not a string.
    pub fn with_query<T>(
        &self,
        variables: &dyn Variables,
        run: impl FnOnce(&Query) -> Result<T, Error>,
    ) -> Result<Option<Result<T, Error>>, Error> {
        match &self.form {
            Form::Static(query) => Ok(Some(run(query))),
            Form::Dynamic(text) => {
                if text.is_single_variable() && !text.render_value(variables)?.is_string() {
                    return Ok(None);
                }
                with_dynamic_query(text, variables, str::to_owned, run).map(Some)
            }
        }
    }
}

/// Substitutes the variables of `text`, compiles the result, and calls `run` with that query.
///
/// `rewrite` is applied to the policy's own text. The inner error comes from `run`.
fn with_dynamic_query<T>(
    text: &Text,
    variables: &dyn Variables,
    rewrite: impl Fn(&str) -> String,
    run: impl FnOnce(&Query) -> Result<T, Error>,
) -> Result<Result<T, Error>, Error> {
    let secrets = &variables.runtime().secrets;
    let source = secrets.track(|| query::substitute(text, variables, rewrite));

    // Errors quote the query, which contains the substituted values.
    let is_secret = source.is_secret;
    let redact = |error: Error| {
        if is_secret && error.is_local() {
            hidden_error()
        } else {
            error
        }
    };

    let query = compile_dynamic_query(&source.value?, variables).map_err(redact)?;
    Ok(run(&query).map_err(redact))
}

fn compile_dynamic_query(source: &str, variables: &dyn Variables) -> Result<Query, Error> {
    variables.runtime().spend(source.len())?;
    Query::compile(source).map_err(|error| {
        Error::invalid(format!(
            "bad JMESPath once its variables are filled in: {error}"
        ))
    })
}

/// One `{{ }}` in a string.
#[derive(Debug)]
struct Variable {
    form: Form,
    /// The query to use for a DELETE request, if it differs from the static one.
    on_deletion: Option<Query>,
    error_prefix: String,
}

/// A DELETE request has no object, so variables read the old object instead.
fn rewrite_for_deletion(source: &str) -> String {
    source.replace("request.object", "request.oldObject")
}

impl Variable {
    /// Compiles the pieces between a pair of double braces.
    fn compile(inner: &[Piece], site: &Site) -> Result<Self, FieldError> {
        let raw = scan::to_source(inner);
        let raw = raw.trim();
        let error_prefix = format!(
            "failed to resolve {raw} at path {}",
            site.relative_path.to_kyverno_path().trim_end_matches('/')
        );

        let has_nested_variables = !matches!(inner, [] | [Piece::Literal(_)]);
        if has_nested_variables {
            return Ok(Self {
                form: Form::Dynamic(Text::from_pieces(inner, site)?),
                on_deletion: None,
                error_prefix,
            });
        }

        let source = match site.current_value_expression() {
            Some(expansion) if raw == "@" => expansion,
            _ => raw.into(),
        };
        let query = site.compile_query(&source)?;
        (site.validate)(&query, &site.full_path())?;

        let deletion_source = rewrite_for_deletion(&source);
        let on_deletion = if deletion_source == source {
            None
        } else {
            Some(site.compile_query(&deletion_source)?)
        };
        Ok(Self {
            form: Form::Static(query),
            on_deletion,
            error_prefix,
        })
    }

    fn evaluate<'a>(&'a self, variables: &'a dyn Variables) -> Result<Cow<'a, Value>, Error> {
        let runtime = variables.runtime();
        let result = match &self.form {
            Form::Static(query) => {
                let query = match &self.on_deletion {
                    Some(on_deletion) if variables.is_deletion() => on_deletion,
                    _ => query,
                };
                query
                    .evaluate(variables)
                    .and_then(|value| value.into_json(runtime))
            }
            Form::Dynamic(text) => {
                let rewrite = if variables.is_deletion() {
                    rewrite_for_deletion
                } else {
                    str::to_owned
                };
                let run = |query: &Query| query.evaluate(variables)?.into_owned(runtime);
                with_dynamic_query(text, variables, rewrite, run)
                    .flatten()
                    .map(Cow::Owned)
            }
        };
        result.map_err(|error| prefix_missing_key(error).during(&self.error_prefix))
    }
}

/// Adds Kyverno's prefix to the error for a missing key. Other errors are returned unchanged.
pub fn prefix_missing_key(error: Error) -> Error {
    if matches!(error, Error::NotFound(_)) {
        error.during("JMESPath query failed")
    } else {
        error
    }
}
