//! `{{ }}` variables in a policy's strings.
//!
//! Only what the policy itself writes is a variable. Text from a request or a lookup is never
//! scanned again, and never becomes a part of an expression's syntax.

mod query;
mod reads;
mod scan;
mod template;
#[cfg(test)]
pub mod tests;

use std::borrow::Cow;

use lintel_object::{FieldError, FieldPath, MAX_DEPTH, Step, json};
use serde_json::Value;

use self::scan::Piece;
pub use self::template::Template;
use crate::Error;
use crate::jmespath::{Query, Variables};
use crate::secrets::{HIDDEN, Tracked, hidden_error};

/// Where in a policy something is being compiled.
#[derive(Clone)]
pub struct Site<'a> {
    /// The field that holds the string or template.
    pub field: FieldPath,
    /// The way down from there.
    below: FieldPath,
    /// An expression for what the template is laid over, which gives `{{ @ }}` its meaning.
    subject: Option<&'a str>,
    /// Has the last word on each variable.
    vet: &'a dyn Fn(&Query, &FieldPath) -> Result<(), FieldError>,
}

impl<'a> Site<'a> {
    pub fn new(
        field: FieldPath,
        vet: &'a dyn Fn(&Query, &FieldPath) -> Result<(), FieldError>,
    ) -> Self {
        Self {
            field,
            below: FieldPath::ROOT,
            subject: None,
            vet,
        }
    }

    pub fn over(self, subject: &'a str) -> Self {
        Self {
            subject: Some(subject),
            ..self
        }
    }

    fn at(&self, below: FieldPath) -> Self {
        Self {
            below,
            ..self.clone()
        }
    }

    fn error(&self, message: impl std::fmt::Display) -> FieldError {
        FieldError::new(&self.field.join(&self.below), message)
    }

    fn query(&self, source: &str) -> Result<Query, FieldError> {
        Query::compile(source)
            .map_err(|error| self.error(format!("bad JMESPath `{source}`: {error}")))
    }

    /// The expression for the subject's value at this place.
    fn here(&self) -> Option<String> {
        let step = |step: &Step| match step {
            Step::Key(key) => format!(".{}", Value::from(lintel_object::Anchor::split(key).1)),
            Step::Item { index, .. } => format!("[{index}]"),
        };
        Some(format!(
            "{}{}",
            self.subject?,
            self.below.steps().iter().map(step).collect::<String>()
        ))
    }
}

/// A string with variables in it.
#[derive(Debug, Default)]
pub struct Text(Vec<Part>);

#[derive(Debug)]
enum Part {
    Literal(String),
    Variable(Box<Variable>),
}

impl Text {
    pub fn compile(written: &str, site: &Site) -> Result<Self, FieldError> {
        Self::from_pieces(
            &scan::pieces(written).map_err(|error| site.error(error))?,
            site,
        )
    }

    fn from_pieces(pieces: &[Piece], site: &Site) -> Result<Self, FieldError> {
        let part = |piece: &Piece| match piece {
            Piece::Literal(text) => Ok(Part::Literal(text.clone())),
            Piece::Variable(inner) => {
                Variable::compile(inner, site).map(|variable| Part::Variable(variable.into()))
            }
        };
        pieces.iter().map(part).collect::<Result<_, _>>().map(Self)
    }

    /// The string, if it has no variables.
    pub fn fixed(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    /// The string with `filler` for every variable.
    pub fn sketch(&self, filler: &str) -> String {
        self.0
            .iter()
            .map(|part| {
                if let Part::Literal(text) = part {
                    text
                } else {
                    filler
                }
            })
            .collect()
    }

    /// Strings go in bare, and other values as JSON.
    pub fn render(&self, variables: &dyn Variables) -> Result<String, Error> {
        self.render_with(variables, |text, value| *text += value)
    }

    /// The same for text that people read, in which nothing that is derived from a Secret shows.
    pub fn render_message(&self, variables: &dyn Variables) -> Result<String, Error> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Literal(literal) => text += literal,
                Part::Variable(variable) => {
                    let Tracked { value, is_secret } = variables
                        .runtime()
                        .secrets
                        .track(|| variable.evaluate(variables));
                    let value = value?;
                    variables.runtime().spend_on(&value)?;
                    text += &if is_secret {
                        HIDDEN.into()
                    } else {
                        json::text(&value)
                    };
                }
            }
        }
        Ok(text)
    }

    /// Lets `append` put each variable's value after the text so far.
    pub fn render_with(
        &self,
        variables: &dyn Variables,
        append: impl Fn(&mut String, &str),
    ) -> Result<String, Error> {
        let mut text = String::new();
        for part in &self.0 {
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

    /// A string that is one variable and nothing else takes the type of its value.
    pub fn value<'a>(&'a self, variables: &'a dyn Variables) -> Result<Cow<'a, Value>, Error> {
        match self.0.as_slice() {
            [Part::Variable(only)] => only.evaluate(variables),
            _ => self.render(variables).map(|text| Cow::Owned(text.into())),
        }
    }
}

/// A JMESPath expression whose own text may hold variables.
#[derive(Debug)]
pub struct Expression {
    pub written: String,
    form: Form,
}

#[derive(Debug)]
enum Form {
    Fixed(Query),
    /// Compiled each time, once the variables are filled in.
    Built(Text),
}

impl Expression {
    pub fn compile(written: &str, site: &Site) -> Result<Self, FieldError> {
        let text = Text::compile(written, site)?;
        let form = text
            .fixed()
            .map(|source| site.query(source))
            .map_or(Ok(Form::Built(text)), |query| query.map(Form::Fixed))?;
        Ok(Self {
            written: written.into(),
            form,
        })
    }

    /// Fills in its variables and hands the query to `run`, whose error is the inner one. `None` if
    /// it is one variable that gives no text.
    pub fn with_query<T>(
        &self,
        variables: &dyn Variables,
        run: impl FnOnce(&Query) -> Result<T, Error>,
    ) -> Result<Option<Result<T, Error>>, Error> {
        match &self.form {
            Form::Fixed(query) => Ok(Some(run(query))),
            Form::Built(text)
                if matches!(*text.0, [Part::Variable(_)])
                    && !text.value(variables)?.is_string() =>
            {
                Ok(None)
            }
            Form::Built(text) => with_built(text, variables, str::to_owned, run).map(Some),
        }
    }
}

/// Compiles the text once its variables are filled in, and hands the query to `run`, whose error is
/// the inner one.
fn with_built<T>(
    text: &Text,
    variables: &dyn Variables,
    rewrite: impl Fn(&str) -> String,
    run: impl FnOnce(&Query) -> Result<T, Error>,
) -> Result<Result<T, Error>, Error> {
    let Tracked {
        value: source,
        is_secret,
    } = variables
        .runtime()
        .secrets
        .track(|| query::fill(text, variables, rewrite));
    // Errors quote the query, which is no longer the policy's text alone.
    let screened = |error: Error| {
        if is_secret && error.is_local() {
            hidden_error()
        } else {
            error
        }
    };
    let query = built(&source?, variables).map_err(screened)?;
    Ok(run(&query).map_err(screened))
}

fn built(source: &str, variables: &dyn Variables) -> Result<Query, Error> {
    variables.runtime().spend(source.len())?;
    Query::compile(source).map_err(|error| {
        Error::invalid(format!(
            "bad JMESPath once its variables are filled in: {error}"
        ))
    })
}

#[derive(Debug)]
struct Variable {
    form: Form,
    /// The same for a DELETE, if that differs.
    on_deletion: Option<Query>,
    /// What an error says first.
    failure: String,
}

fn for_deletion(source: &str) -> String {
    source.replace("request.object", "request.oldObject")
}

impl Variable {
    fn compile(inner: &[Piece], site: &Site) -> Result<Self, FieldError> {
        let written = scan::written(inner);
        let failure = format!(
            "failed to resolve {} at path {}",
            written.trim(),
            site.below.to_kyverno_path().trim_end_matches('/')
        );
        if !matches!(inner, [] | [Piece::Literal(_)]) {
            return Ok(Self {
                form: Form::Built(Text::from_pieces(inner, site)?),
                on_deletion: None,
                failure,
            });
        }
        let source = site
            .here()
            .filter(|_| written.trim() == "@")
            .unwrap_or_else(|| written.trim().into());
        let query = site.query(&source)?;
        (site.vet)(&query, &site.field.join(&site.below))?;
        let on_deletion = Some(for_deletion(&source))
            .filter(|other| *other != source)
            .map(|other| site.query(&other))
            .transpose()?;
        Ok(Self {
            form: Form::Fixed(query),
            on_deletion,
            failure,
        })
    }

    fn evaluate<'a>(&'a self, variables: &'a dyn Variables) -> Result<Cow<'a, Value>, Error> {
        let runtime = variables.runtime();
        let found = match &self.form {
            Form::Fixed(query) => {
                let query = self
                    .on_deletion
                    .as_ref()
                    .filter(|_| variables.is_deletion())
                    .unwrap_or(query);
                query
                    .evaluate(variables)
                    .and_then(|value| value.into_json(runtime))
            }
            Form::Built(text) => {
                let rewrite = if variables.is_deletion() {
                    for_deletion
                } else {
                    str::to_owned
                };
                let run = |query: &Query| {
                    query
                        .evaluate(variables)?
                        .into_owned(runtime)
                        .map(Cow::Owned)
                };
                with_built(text, variables, rewrite, run).flatten()
            }
        };
        found.map_err(|error| query_failed(error).during(&self.failure))
    }
}

/// Kyverno's words for a missing key.
pub fn query_failed(error: Error) -> Error {
    if matches!(error, Error::NotFound(_)) {
        error.during("JMESPath query failed")
    } else {
        error
    }
}

/// Keeps values that rules build from growing deeper than values that they read.
pub fn within_depth(value: Value) -> Result<Value, Error> {
    if json::depth(&value) > MAX_DEPTH {
        return Err(Error::invalid(format!(
            "the value is nested more than {MAX_DEPTH} levels deep"
        )));
    }
    Ok(value)
}
