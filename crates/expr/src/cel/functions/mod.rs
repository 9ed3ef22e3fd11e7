//! The functions of standard CEL, and of the libraries that cel-go, Kubernetes and Kyverno add.
//!
//! Each file has a table of functions. The compiler resolves a name through [`find`], and the
//! evaluator passes the arguments to [`Function::call`].
//!
//! Errors name the function and the types, but never quote a value, which may be a Secret's.

mod authorizer;
mod conversions;
mod encodings;
mod formats;
mod images;
mod kyverno;
mod lists;
mod lookups;
mod math;
mod measures;
mod network;
mod printf;
mod regex;
mod strings;
mod time;
mod url;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use lintel_object::go::regexp::Regexp;
use serde_json::Value;

pub use self::authorizer::authorizer;
pub use self::images::{ImageCall, is_for_image_policies};
pub use self::lookups::generate_all;
pub use self::url::Url;
use super::eval::{EvalResult, Evaluator};
use super::meter::Meter;
use super::operators::no_overload;
use super::value::{List, Opaque};
use super::{Host, Libraries, Val};
use crate::stdlib::within_depth;
use crate::{Error, Runtime, regexp_cache};

type Body = for<'c, 'a> fn(&Call<'c, 'a>) -> EvalResult<'a>;

/// A function or method that expressions can call.
#[derive(Debug)]
pub struct Function {
    /// The name of a method starts with a dot.
    pub name: &'static str,
    /// How many arguments it takes, not counting a method's receiver.
    arity: RangeInclusive<usize>,
    body: Body,
}

const fn function(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, arity, body }
}

/// Kyverno gives many functions two names. Each pair is the other name, and the one in the tables.
const OTHER_NAMES: [(&str, &str); 18] = [
    ("resource.Get", "resource.get"),
    ("resource.List", "resource.list"),
    ("resource.Post", "resource.post"),
    ("resource.ToGVR", "resource.toGVR"),
    ("generator.Apply", "generator.apply"),
    ("globalContext.Get", "globalContext.get"),
    ("image.GetMetadata", "image.getMetadata"),
    ("http.Get", "http.get"),
    ("http.Post", "http.post"),
    ("http.Client", "http.client"),
    (".Get", ".get"),
    (".Post", ".post"),
    ("md5", "hash.md5"),
    ("sha1", "hash.sha1"),
    ("sha256", "hash.sha256"),
    ("parseServiceAccount", "user.parseServiceAccount"),
    ("random", "random.random"),
    ("listObjToMap", "transform.listObjToMap"),
];

/// The function of this name, with the smallest set of libraries that includes it.
pub fn find(name: &str) -> Option<(Libraries, &'static Function)> {
    let pair = OTHER_NAMES.iter().find(|(other, _)| *other == name);
    let name = pair.map_or(name, |(_, name)| name);
    all().find(|(_, function)| function.name == name)
}

/// Every name that [`find`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    let other_names = OTHER_NAMES.into_iter().map(|(other, _)| other);
    all().map(|(_, function)| function.name).chain(other_names)
}

fn all() -> impl Iterator<Item = (Libraries, &'static Function)> {
    let tables = [
        (Libraries::Kubernetes, conversions::ALL),
        (Libraries::Kubernetes, strings::ALL),
        (Libraries::Kubernetes, lists::ALL),
        (Libraries::Kubernetes, time::ALL),
        (Libraries::Kubernetes, measures::ALL),
        (Libraries::Kubernetes, url::ALL),
        (Libraries::Kubernetes, network::ALL),
        (Libraries::Kubernetes, formats::ALL),
        (Libraries::Kubernetes, authorizer::ALL),
        (Libraries::Kyverno, math::ALL),
        (Libraries::Kyverno, regex::ALL),
        (Libraries::Kyverno, encodings::ALL),
        (Libraries::Kyverno, kyverno::ALL),
        (Libraries::Kyverno, lookups::ALL),
        (Libraries::Kyverno, images::METADATA),
        (Libraries::Kyverno, images::VERIFICATION),
        (Libraries::ClusterWide, lookups::CLUSTER_WIDE),
    ];
    tables
        .into_iter()
        .flat_map(|(libraries, table)| table.iter().map(move |function| (libraries, function)))
}

impl Function {
    /// Checks the number of arguments of a call. `count` includes a method's receiver.
    pub fn check_argument_count(&self, count: usize) -> Result<(), String> {
        let is_method = self.name.starts_with('.');
        let given = if is_method {
            count.saturating_sub(1)
        } else {
            count
        };
        if self.arity.contains(&given) {
            return Ok(());
        }

        let expected = match (*self.arity.start(), *self.arity.end()) {
            (min, max) if min == max => min.to_string(),
            (min, usize::MAX) => format!("at least {min}"),
            (min, max) => format!("{min} to {max}"),
        };
        Err(format!(
            "`{}` takes {expected} arguments, but is given {given}",
            self.name
        ))
    }

    pub fn call<'a>(&self, call: &Call<'_, 'a>) -> EvalResult<'a> {
        call.meter().spend(1)?;
        (self.body)(call)
    }
}

/// The arguments of one call, with accessors that check their types.
///
/// Reading a string or a list charges for one pass over it.
pub struct Call<'c, 'a> {
    pub evaluator: &'c Evaluator<'c, 'a>,
    pub function: &'c Function,
    /// For a method, the receiver comes first.
    pub values: &'c [Val<'a>],
}

/// Wraps a value as a function's result.
fn ok<'a>(value: impl Into<Val<'a>>) -> EvalResult<'a> {
    Ok(value.into())
}

fn index_or_minus_one<'a>(index: Option<usize>) -> EvalResult<'a> {
    ok(index.map_or(-1, |index| index as i64))
}

impl<'c, 'a> Call<'c, 'a> {
    fn meter(&self) -> &Meter<'a> {
        &self.evaluator.meter
    }

    fn runtime(&self) -> &'a Runtime<'a> {
        self.evaluator.activation.runtime
    }

    fn host(&self) -> &dyn Host<'a> {
        self.evaluator.activation.host
    }

    /// The error for arguments of the wrong types.
    fn no_overload(&self) -> Error {
        no_overload(self.function.name.trim_matches(['.', '_']), self.values)
    }

    /// An error that starts with the function's name.
    fn error(&self, cause: impl Display) -> Error {
        let name = self.function.name.trim_start_matches('.');
        Error::invalid(format!("{name}: {cause}"))
    }

    /// Returns `value` as the function's result, or fails with `cause` if it is `None`.
    fn require(&self, value: Option<impl Into<Val<'a>>>, cause: &str) -> EvalResult<'a> {
        value.map(Into::into).ok_or_else(|| self.error(cause))
    }

    /// Copies JSON into a result as Go decodes it, and charges the rule for the copy.
    fn copy_go_json(&self, json: &Value) -> EvalResult<'a> {
        self.runtime().spend_on(json)?;
        Ok(Val::from_go_json(json))
    }

    fn value(&self, index: usize) -> Result<&'c Val<'a>, Error> {
        self.values.get(index).ok_or_else(|| self.no_overload())
    }

    fn text(&self, index: usize) -> Result<&'c str, Error> {
        let Val::Text(text) = self.value(index)? else {
            return Err(self.no_overload());
        };
        self.meter().spend_on_text(text.len())?;
        Ok(text)
    }

    fn int(&self, index: usize) -> Result<i64, Error> {
        match self.value(index)? {
            Val::Int(number) => Ok(*number),
            _ => Err(self.no_overload()),
        }
    }

    fn double(&self, index: usize) -> Result<f64, Error> {
        match self.value(index)? {
            Val::Double(number) => Ok(*number),
            _ => Err(self.no_overload()),
        }
    }

    fn list(&self, index: usize) -> Result<&'c List<'a>, Error> {
        let Val::List(list) = self.value(index)? else {
            return Err(self.no_overload());
        };
        self.meter().spend(list.len())?;
        Ok(list)
    }

    fn opaque(&self, index: usize) -> Result<&'c Opaque, Error> {
        match self.value(index)? {
            Val::Opaque(opaque) => Ok(opaque),
            _ => Err(self.no_overload()),
        }
    }

    fn json(&self, index: usize) -> Result<Value, Error> {
        within_depth(self.value(index)?.to_json(self.meter())?)
    }

    fn regex(&self, index: usize) -> Result<Arc<Regexp>, Error> {
        regexp_cache::get_or_compile(self.text(index)?, self.runtime())
    }

    /// Reads an argument with the accessor `read`. Returns `None` if the argument was omitted.
    fn optional<T>(
        &self,
        index: usize,
        read: fn(&Self, usize) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        if index >= self.values.len() {
            return Ok(None);
        }
        read(self, index).map(Some)
    }
}
