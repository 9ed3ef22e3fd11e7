//! The functions of templates. Each declares its Go parameter types, which are checked before it
//! runs.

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
mod version;
mod words;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

pub use self::maps::copy;
pub use self::time::format as format_time;
pub use self::version::Version;
use super::data::{Data, Entries};
use super::{Dialect, Trace};
use crate::{Error, Runtime};

type Returned = Result<Data, Error>;
type Named = (&'static str, &'static Function);

#[derive(Debug)]
pub struct Function {
    /// Separated by spaces. A method's name starts with its receiver's type, and it gets the
    /// receiver first.
    names: &'static str,
    /// Separated by spaces. The last may end in `...`. A `shared` one is only passed along, so its
    /// size costs nothing.
    parameters: &'static str,
    run: fn(&Call) -> Returned,
}

const fn function(
    names: &'static str,
    parameters: &'static str,
    run: fn(&Call) -> Returned,
) -> Function {
    Function {
        names,
        parameters,
        run,
    }
}

fn index(groups: &[&'static [Function]]) -> HashMap<&'static str, &'static Function> {
    groups
        .iter()
        .copied()
        .flatten()
        .flat_map(|it| it.names.split(' ').map(move |name| (name, it)))
        .collect()
}

static COMMON: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
    index(&[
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
/// They go before sprig's of the same name.
static FOR_MANIFESTS: LazyLock<HashMap<&str, &Function>> =
    LazyLock::new(|| index(&[cluster::ALL, encoding::FOR_MANIFESTS, text::FOR_MANIFESTS]));

pub fn find(name: &str, dialect: Dialect) -> Option<Named> {
    let has_more =
        dialect == Dialect::Definition || dialect == Dialect::Raw && name != "skipObject";
    let found = FOR_MANIFESTS
        .get_key_value(name)
        .filter(|_| has_more)
        .or_else(|| COMMON.get_key_value(name));
    found.map(|(name, function)| (*name, *function))
}

pub fn method(receiver: &Data, name: &str) -> Option<Named> {
    let owner = match receiver {
        Data::Time(_) => "Time",
        Data::Duration(_) => "Duration",
        Data::Version(_) => "Version",
        _ => return None,
    };
    find(&format!("{owner}.{name}"), Dialect::Message)
}

impl Function {
    pub fn call(&self, call: &Call) -> Returned {
        self.check(call)?;
        let result = if call
            .runtime
            .cx
            .config
            .denied_functions
            .iter()
            .any(|denied| denied == call.name)
        {
            Err(denied(call, "is not allowed"))
        } else {
            (self.run)(call)
        };
        let result =
            result.map_err(|error| error.during(format_args!("error calling {}", call.name)))?;
        if let Data::Text(text) = &result {
            call.runtime.spend_on_text(text.len())?;
        }
        Ok(result)
    }

    /// Also pays for one pass over the texts and lists that are given.
    fn check(&self, call: &Call) -> Result<(), Error> {
        let types = self.parameters.split_terminator(' ');
        let is_variadic = self.parameters.ends_with("...");
        let wanted = types.clone().count() - usize::from(is_variadic);
        let given = call.arguments.len();
        if given < wanted || given > wanted && !is_variadic {
            let name = call.name;
            let at_least = if is_variadic { "at least " } else { "" };
            return Err(Error::invalid(format!(
                "wrong number of args for {name}: want {at_least}{wanted} got {given}"
            )));
        }
        let repeated = types.clone().next_back().into_iter().cycle();
        for (data, wanted) in call.arguments.iter().zip(types.chain(repeated)) {
            call.runtime
                .spend(match (wanted.trim_end_matches('.'), data) {
                    ("shared", _) | ("map", Data::Map(_) | Data::Nil) => 1,
                    ("any" | "string", Data::Text(text)) => 1 + text.len() / 16,
                    ("any" | "list", Data::List(items)) => 1 + items.0.len(),
                    ("any", _)
                    | ("int" | "float64", Data::Int(_))
                    | ("float64", Data::Float(_)) => 1,
                    ("bool", Data::Bool(_))
                    | ("time", Data::Time(_))
                    | ("version", Data::Version(_)) => 1,
                    (wanted, Data::Nil) => {
                        return Err(Error::invalid(format!("invalid value; expected {wanted}")));
                    }
                    (wanted, _) => {
                        let found = data.type_name();
                        return Err(Error::invalid(format!(
                            "wrong type for value; expected {wanted}; got {found}"
                        )));
                    }
                })?;
        }
        Ok(())
    }
}

pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: Vec<Data>,
    pub runtime: &'a Runtime<'a>,
    pub trace: &'a RefCell<Trace>,
}

/// The types were checked, so these need not fail.
impl Call<'_> {
    fn any(&self, index: usize) -> Data {
        self.arguments.get(index).cloned().unwrap_or_default()
    }

    fn from(&self, index: usize) -> &[Data] {
        self.arguments.get(index..).unwrap_or_default()
    }

    fn text(&self, index: usize) -> &str {
        if let Some(Data::Text(text)) = self.arguments.get(index) {
            text
        } else {
            ""
        }
    }

    fn texts_from(&self, index: usize) -> impl Iterator<Item = &str> + Clone {
        (index..self.arguments.len()).map(|index| self.text(index))
    }

    fn int(&self, index: usize) -> i64 {
        self.any(index).to_int()
    }

    /// An integer that may not be negative.
    fn count(&self, index: usize) -> Result<usize, Error> {
        usize::try_from(self.int(index)).map_err(|_| Error::invalid("the count is negative"))
    }

    fn list(&self, index: usize) -> &[Data] {
        if let Some(Data::List(items)) = self.arguments.get(index) {
            &items.0
        } else {
            &[]
        }
    }

    fn map(&self, index: usize) -> Rc<Entries> {
        if let Data::Map(map) = self.any(index) {
            map
        } else {
            Rc::default()
        }
    }

    fn printed(&self, index: usize) -> Result<Arc<str>, Error> {
        self.any(index).printed(self.runtime)
    }

    /// Each of `items` but nil, as text.
    fn each_printed(&self, items: &[Data]) -> Result<Vec<Arc<str>>, Error> {
        items
            .iter()
            .filter(|item| !matches!(item, Data::Nil))
            .map(|item| item.printed(self.runtime))
            .collect()
    }

    /// Pays for `count` copies of some text before they are made.
    fn afford(&self, count: usize, bytes: usize) -> Result<(), Error> {
        self.runtime.spend_on_text(count.saturating_mul(bytes))
    }

    /// Whether it was called by a name such as `mustFromJson`, which fails where the plain one
    /// shrugs.
    fn is_strict(&self) -> bool {
        self.name.starts_with("must")
    }
}

fn made(data: impl Into<Data>) -> Returned {
    Ok(data.into())
}

fn failed<T>(message: impl std::fmt::Display) -> Result<T, Error> {
    Err(Error::invalid(message))
}

fn denied(call: &Call, why: &str) -> Error {
    Error::invalid(format!(
        "use of denylisted template function: function '{}' {why}",
        call.name
    ))
}
