//! The functions that templates can call: those of Go, sprig and Open Cluster Management (OCM).
//!
//! Each file has a table of functions. The parser resolves a name with [`find`]. The executor then
//! calls [`Function::call`], which checks the arguments against the declared parameter types.

mod builtin;
mod cluster;
mod encoding;
mod lists;
mod maps;
mod numbers;
mod paths;
mod patterns;
mod printf;
mod random;
mod text;
mod time;
mod time_layout;
mod version;
mod words;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

pub use self::time_layout::format_time;
pub use self::version::Version;
use super::data::{Data, Entries};
use super::{Dialect, Trace};
use crate::{Error, Runtime};

type CallResult = Result<Data, Error>;

/// An entry in a table of functions.
#[derive(Debug)]
pub struct Function {
    /// The name and its aliases, separated by spaces. A method is named `Type.Method`, and gets its
    /// receiver as the first argument.
    names: &'static str,
    /// The parameter types, separated by spaces. The last may end in `...`, to make it variadic.
    ///
    /// The types are `string`, `int`, `float64`, `bool`, `list`, `map`, `time`, `version`, `any`
    /// and `shared`. `shared` is like `any`, but the function only passes the value along, so its
    /// size is not charged for.
    parameters: &'static str,
    body: fn(&Call) -> CallResult,
}

const fn function(
    names: &'static str,
    parameters: &'static str,
    body: fn(&Call) -> CallResult,
) -> Function {
    Function {
        names,
        parameters,
        body,
    }
}

/// A function, with the one of its names that a template calls it by.
#[derive(Clone, Copy, Debug)]
pub struct NamedFunction {
    pub name: &'static str,
    pub function: &'static Function,
}

type Registry = HashMap<&'static str, NamedFunction>;

fn index_by_name(tables: &[&'static [Function]]) -> Registry {
    let mut registry = Registry::new();
    for function in tables.iter().copied().flatten() {
        for name in function.names.split(' ') {
            registry.insert(name, NamedFunction { name, function });
        }
    }
    registry
}

/// The functions of Go and sprig, which every template has.
static COMMON_FUNCTIONS: LazyLock<Registry> = LazyLock::new(|| {
    index_by_name(&[
        builtin::ALL,
        encoding::ALL,
        lists::ALL,
        maps::ALL,
        numbers::ALL,
        paths::ALL,
        patterns::ALL,
        random::ALL,
        text::ALL,
        time::ALL,
        version::ALL,
        words::ALL,
    ])
});

/// The functions that OCM adds for manifests. They override sprig's functions of the same name.
static OCM_FUNCTIONS: LazyLock<Registry> =
    LazyLock::new(|| index_by_name(&[cluster::ALL, encoding::OCM, text::OCM]));

pub fn find(name: &str, dialect: Dialect) -> Option<NamedFunction> {
    let allows_ocm_function = match dialect {
        Dialect::Definition => true,
        Dialect::Raw => name != "skipObject",
        Dialect::Message => false,
    };
    if allows_ocm_function && let Some(function) = OCM_FUNCTIONS.get(name) {
        return Some(*function);
    }
    COMMON_FUNCTIONS.get(name).copied()
}

pub fn find_method(receiver: &Data, name: &str) -> Option<NamedFunction> {
    let type_name = match receiver {
        Data::Time(_) => "Time",
        Data::Duration(_) => "Duration",
        Data::Version(_) => "Version",
        _ => return None,
    };
    COMMON_FUNCTIONS
        .get(format!("{type_name}.{name}").as_str())
        .copied()
}

impl Function {
    /// Checks the arguments and the denylist, runs the function, and charges for a string result.
    pub fn call(&self, call: &Call) -> CallResult {
        self.check_arguments(call)?;

        let denylist = &call.runtime.cx.config.denied_functions;
        let result = if denylist.iter().any(|denied| denied == call.name) {
            Err(denied_error(call, "is not allowed"))
        } else {
            (self.body)(call)
        };
        let value =
            result.map_err(|error| error.during(format_args!("error calling {}", call.name)))?;

        if let Data::Text(text) = &value {
            call.runtime.spend_on_text(text.len())?;
        }
        Ok(value)
    }

    /// Checks the number and types of the arguments, and charges for one pass over each.
    fn check_arguments(&self, call: &Call) -> Result<(), Error> {
        let mut types = self.parameters.split_terminator(' ');
        let is_variadic = self.parameters.ends_with("...");
        let required = types.clone().count() - usize::from(is_variadic);
        let given = call.arguments.len();
        if given < required || (given > required && !is_variadic) {
            let name = call.name;
            let at_least = if is_variadic { "at least " } else { "" };
            return Err(Error::invalid(format!(
                "wrong number of args for {name}: want {at_least}{required} got {given}"
            )));
        }

        let mut expected = "";
        for argument in &call.arguments {
            // A variadic parameter's type applies to all remaining arguments.
            if let Some(parameter) = types.next() {
                expected = parameter.trim_end_matches('.');
            }
            call.runtime.spend(argument_steps(expected, argument)?)?;
        }
        Ok(())
    }
}

/// Returns the cost of passing `argument`, or an error if it does not have the `expected` type.
fn argument_steps(expected: &str, argument: &Data) -> Result<usize, Error> {
    match (expected, argument) {
        ("any" | "string", Data::Text(text)) => Ok(1 + text.len() / 16),
        ("any" | "list", Data::List(items)) => Ok(1 + items.0.len()),
        ("any" | "shared", _)
        | ("map", Data::Map(_) | Data::Nil)
        | ("int", Data::Int(_))
        | ("float64", Data::Int(_) | Data::Float(_))
        | ("bool", Data::Bool(_))
        | ("time", Data::Time(_))
        | ("version", Data::Version(_)) => Ok(1),
        (_, Data::Nil) => fail(format!("invalid value; expected {expected}")),
        _ => {
            let actual = argument.type_name();
            fail(format!(
                "wrong type for value; expected {expected}; got {actual}"
            ))
        }
    }
}

/// The arguments and context of one function call.
///
/// The argument types have already been checked, so the accessors do not fail. They return an empty
/// value for an argument that is missing or has another type.
pub struct Call<'a> {
    /// The name that the function was called by.
    pub name: &'a str,
    pub arguments: Vec<Data>,
    pub runtime: &'a Runtime<'a>,
    pub trace: &'a RefCell<Trace>,
}

impl Call<'_> {
    fn value(&self, index: usize) -> Data {
        self.arguments.get(index).cloned().unwrap_or_default()
    }

    /// The arguments from `index` on.
    fn arguments_from(&self, index: usize) -> &[Data] {
        self.arguments.get(index..).unwrap_or_default()
    }

    fn text(&self, index: usize) -> &str {
        match self.arguments.get(index) {
            Some(Data::Text(text)) => text,
            _ => "",
        }
    }

    fn texts_from(&self, index: usize) -> impl Iterator<Item = &str> + Clone {
        (index..self.arguments.len()).map(|index| self.text(index))
    }

    fn int(&self, index: usize) -> i64 {
        self.value(index).to_int()
    }

    fn float(&self, index: usize) -> f64 {
        self.value(index).to_float()
    }

    /// Returns an integer argument, or an error if it is negative.
    fn count(&self, index: usize) -> Result<usize, Error> {
        usize::try_from(self.int(index)).map_err(|_| Error::invalid("the count is negative"))
    }

    fn list(&self, index: usize) -> &[Data] {
        match self.arguments.get(index) {
            Some(Data::List(items)) => &items.0,
            _ => &[],
        }
    }

    fn map(&self, index: usize) -> Rc<Entries> {
        match self.value(index) {
            Data::Map(map) => map,
            _ => Rc::default(),
        }
    }

    /// Formats an argument of any type like Go's `%v`.
    fn to_text(&self, index: usize) -> Result<Arc<str>, Error> {
        self.value(index).to_text(self.runtime)
    }

    /// Formats each of `items` like Go's `%v`, and skips nil.
    fn non_nil_to_text(&self, items: &[Data]) -> Result<Vec<Arc<str>>, Error> {
        items
            .iter()
            .filter(|item| !matches!(item, Data::Nil))
            .map(|item| item.to_text(self.runtime))
            .collect()
    }

    /// Charges for `count` copies of `bytes` of text. Call this before building them.
    fn spend_on_copies(&self, count: usize, bytes: usize) -> Result<(), Error> {
        self.runtime.spend_on_text(count.saturating_mul(bytes))
    }

    /// Whether the name is a variant such as `mustFromJson`, which fails where the plain function
    /// returns a default.
    fn is_must_variant(&self) -> bool {
        self.name.starts_with("must")
    }
}

/// Wraps a value as a function's result.
fn ok(data: impl Into<Data>) -> CallResult {
    Ok(data.into())
}

fn fail<T>(message: impl std::fmt::Display) -> Result<T, Error> {
    Err(Error::invalid(message))
}

fn denied_error(call: &Call, reason: &str) -> Error {
    Error::invalid(format!(
        "use of denylisted template function: function '{}' {reason}",
        call.name
    ))
}
