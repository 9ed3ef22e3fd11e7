//! The standard JMESPath functions, and those that Kyverno adds.
//!
//! Each file has a table of functions. The parser looks a name up with [`find`], and the evaluator
//! passes the arguments to [`Function::call`].
//!
//! Errors name the function and the argument, but never quote a value, which may be a Secret's.

mod collections;
mod encoding;
mod math;
mod network;
mod random;
mod text;
mod time;
mod version;
mod x509;

use std::borrow::Cow;
use std::sync::Arc;

use lintel_object::go::regexp::Regexp;
use lintel_object::json;
use serde_json::{Map, Value};

use super::Val;
use super::eval::{EvalResult, Evaluator};
use super::tree::Node;
use crate::{Error, Runtime, regexp_cache};

type Body = for<'c, 'a> fn(Call<'c, 'a>) -> EvalResult<'a>;

/// A function that queries can call.
#[derive(Debug)]
pub struct Function {
    /// Such as `join(string, array) string`. The name and the number of arguments are read from it.
    pub signature: &'static str,
    /// The description that `lintel jp function` prints.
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
    let tables = [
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
    tables.into_iter().flatten()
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

    /// Checks the number of arguments, runs the function, and charges for a result that it built.
    pub fn call<'a>(&self, call: Call<'_, 'a>) -> EvalResult<'a> {
        let runtime = call.runtime();
        let value = self
            .check_argument_count(call.values.len())
            .and_then(|()| (self.body)(call))
            .map_err(|error| error.during(format_args!("JMESPath function '{}'", self.name())))?;

        if let Val::Own(built) = &value {
            runtime.spend_on(built)?;
        }
        Ok(value)
    }

    fn check_argument_count(&self, given: usize) -> Result<(), Error> {
        let expected = if self.signature.contains("()") {
            0
        } else {
            1 + self.signature.bytes().filter(|byte| *byte == b',').count()
        };
        if given == expected || (given > expected && self.signature.contains("...")) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "got {given} arguments, but the signature is {}",
            self.signature
        )))
    }
}

/// The arguments of one function call, with accessors that check their types.
///
/// Reading a string or a list charges for one pass over it.
pub struct Call<'c, 'a> {
    pub evaluator: &'c Evaluator<'a>,
    /// The unevaluated arguments, for functions that take an `&expression`.
    pub nodes: &'a [Node],
    pub values: Vec<Val<'a>>,
}

/// Wraps a computed value as a function's result.
fn ok<'a>(value: impl Into<Value>) -> EvalResult<'a> {
    Ok(Val::Own(value.into()))
}

impl<'a> Call<'_, 'a> {
    fn runtime(&self) -> &'a Runtime<'a> {
        self.evaluator.runtime
    }

    fn argument_error(&self, index: usize, expected: &str) -> Error {
        let actual = self.json(index).map_or("a list", json::type_name);
        Error::invalid(format!(
            "argument #{} must be {expected}, but is {actual}",
            index + 1
        ))
    }

    /// Returns an argument as JSON, or `None` if it is a list that the query assembled.
    fn json(&self, index: usize) -> Option<&Value> {
        self.values.get(index)?.json()
    }

    /// Moves an argument out, and leaves null in its place.
    fn take(&mut self, index: usize) -> Val<'a> {
        match self.values.get_mut(index) {
            Some(value) => std::mem::replace(value, Val::NULL),
            None => Val::NULL,
        }
    }

    fn text(&self, index: usize) -> Result<&str, Error> {
        let Some(Value::String(text)) = self.json(index) else {
            return Err(self.argument_error(index, "a string"));
        };
        self.runtime().spend_on_text(text.len())?;
        Ok(text)
    }

    fn text_or_number(&self, index: usize) -> Result<Cow<'_, str>, Error> {
        match self.json(index) {
            Some(number @ Value::Number(_)) => Ok(json::format_like_go(number)),
            _ => self.text(index).map(Cow::Borrowed),
        }
    }

    fn number(&self, index: usize) -> Result<f64, Error> {
        self.json(index)
            .and_then(Value::as_f64)
            .ok_or_else(|| self.argument_error(index, "a number"))
    }

    fn map(&self, index: usize) -> Result<&Map<String, Value>, Error> {
        self.json(index)
            .and_then(Value::as_object)
            .ok_or_else(|| self.argument_error(index, "a map"))
    }

    /// Moves the items of a list argument out.
    fn list(&mut self, index: usize) -> Result<Vec<Val<'a>>, Error> {
        if !self.values.get(index).is_some_and(Val::is_list) {
            return Err(self.argument_error(index, "a list"));
        }
        let items = self.take(index).into_items().unwrap_or_default();
        self.runtime().spend(items.len())?;
        Ok(items)
    }

    fn regex(&self, index: usize) -> Result<Arc<Regexp>, Error> {
        regexp_cache::get_or_compile(self.text(index)?, self.runtime())
    }

    /// Evaluates the `&expression` argument at `index` for each item.
    fn eval_for_each(&self, index: usize, items: &[Val<'a>]) -> Result<Vec<Val<'a>>, Error> {
        let Some(Node::ExpressionReference(node)) = self.nodes.get(index) else {
            return Err(self.argument_error(index, "an &expression"));
        };
        items
            .iter()
            .map(|item| self.evaluator.eval_or_null(node, Some(item)))
            .collect()
    }
}
