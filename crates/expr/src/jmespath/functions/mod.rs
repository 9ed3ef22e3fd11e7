//! The functions of the JMESPath standard, and Kyverno's.
//!
//! An error names the function and the argument but never a value, which may be a Secret's.

mod collections;
pub mod encoding;
mod math;
mod network;
pub mod random;
mod text;
pub mod time;
mod version;
pub mod x509;

use std::borrow::Cow;
use std::sync::Arc;

use lintel_object::go::regexp::Regexp;
use lintel_object::json;
use serde_json::{Map, Value};

use super::Val;
use super::eval::Evaluator;
use super::tree::Node;
use crate::{Error, Runtime, regexp_cache};

type Returned<'a> = Result<Val<'a>, Error>;
type Body = for<'c, 'a> fn(Call<'c, 'a>) -> Returned<'a>;

#[derive(Debug)]
pub struct Function {
    /// Also decides how many arguments it takes.
    pub signature: &'static str,
    pub summary: &'static str,
    body: Body,
}

const fn function(signature: &'static str, summary: &'static str, body: Body) -> Function {
    Function {
        signature,
        summary,
        body,
    }
}

pub fn all() -> impl Iterator<Item = &'static Function> + Clone {
    let groups = [
        collections::ALL,
        encoding::ALL,
        math::ALL,
        network::ALL,
        random::ALL,
        text::ALL,
        time::ALL,
        version::ALL,
        x509::ALL,
    ];
    groups.into_iter().flatten()
}

pub fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name() == name)
}

impl Function {
    pub fn name(&self) -> &'static str {
        self.signature
            .split_once('(')
            .map_or(self.signature, |(name, _)| name)
    }

    pub fn call<'a>(&self, call: Call<'_, 'a>) -> Returned<'a> {
        let runtime = call.runtime();
        let wanted = if self.signature.contains("()") {
            0
        } else {
            1 + self.signature.bytes().filter(|b| *b == b',').count()
        };
        let result = match call.values.len() {
            given if given == wanted || given > wanted && self.signature.contains("...") => {
                (self.body)(call)
            }
            given => Err(Error::invalid(format!(
                "got {given} arguments, but the signature is {}",
                self.signature
            ))),
        };
        match result {
            Ok(Val::Own(made)) => runtime.spend_on(&made).map(|()| Val::Own(made)),
            other => other
                .map_err(|error| error.during(format_args!("JMESPath function '{}'", self.name()))),
        }
    }
}

/// One call: its arguments, read by type.
pub struct Call<'c, 'a> {
    pub evaluator: &'c Evaluator<'a>,
    pub nodes: &'a [Node],
    pub values: Vec<Val<'a>>,
}

fn made<'a>(value: impl Into<Value>) -> Returned<'a> {
    Ok(Val::Own(value.into()))
}

impl<'a> Call<'_, 'a> {
    fn runtime(&self) -> &'a Runtime<'a> {
        self.evaluator.runtime
    }

    fn wrong(&self, at: usize, wanted: &str) -> Error {
        let found = self.json(at).map_or("a list", json::type_name);
        Error::invalid(format!(
            "argument #{} must be {wanted}, but is {found}",
            at + 1
        ))
    }

    fn json(&self, at: usize) -> Option<&Value> {
        self.values.get(at)?.json()
    }

    fn take(&mut self, at: usize) -> Val<'a> {
        self.values
            .get_mut(at)
            .map_or(Val::NULL, |value| std::mem::replace(value, Val::NULL))
    }

    fn text(&self, at: usize) -> Result<&str, Error> {
        let text = self
            .json(at)
            .and_then(Value::as_str)
            .ok_or_else(|| self.wrong(at, "a string"))?;
        self.runtime().spend_on_text(text.len()).map(|()| text)
    }

    fn text_or_number(&self, at: usize) -> Result<Cow<'_, str>, Error> {
        match self.json(at) {
            Some(number @ Value::Number(_)) => Ok(json::format_like_go(number)),
            _ => self.text(at).map(Cow::Borrowed),
        }
    }

    fn number(&self, at: usize) -> Result<f64, Error> {
        self.json(at)
            .and_then(Value::as_f64)
            .ok_or_else(|| self.wrong(at, "a number"))
    }

    fn map(&self, at: usize) -> Result<&Map<String, Value>, Error> {
        self.json(at)
            .and_then(Value::as_object)
            .ok_or_else(|| self.wrong(at, "a map"))
    }

    fn list(&mut self, at: usize) -> Result<Vec<Val<'a>>, Error> {
        if !self.values.get(at).is_some_and(Val::is_list) {
            return Err(self.wrong(at, "a list"));
        }
        let items = self.take(at).into_items().unwrap_or_default();
        self.runtime().spend(items.len()).map(|()| items)
    }

    /// Evaluates the `&expression` at `at` for each item.
    fn each(&self, at: usize, items: &[Val<'a>]) -> Result<Vec<Val<'a>>, Error> {
        let Some(Node::Deferred(node)) = self.nodes.get(at) else {
            return Err(self.wrong(at, "an &expression"));
        };
        items
            .iter()
            .map(|item| self.evaluator.soft(node, Some(item)))
            .collect()
    }

    /// The first argument as a regular expression.
    fn regex(&self) -> Result<Arc<Regexp>, Error> {
        regexp_cache::cached(self.text(0)?, self.runtime())
    }
}
