//! The functions of standard CEL, and of the libraries that cel-go, Kubernetes and Kyverno add.
//!
//! An error names the function and the types but never a value, which may be a Secret's.

mod authorizer;
mod conversions;
mod formats;
mod kyverno;
mod lists;
mod lookups;
mod math;
mod measures;
mod network;
mod printf;
mod strings;
mod time;

use std::ops::RangeInclusive;
use std::sync::Arc;

use lintel_object::go::regexp::Regexp;

pub use self::authorizer::authorizer;
pub use self::network::Url;
use super::activation::Meter;
use super::eval::{Evaluated, Evaluator};
use super::operators::no_overload;
use super::value::{List, Opaque};
use super::{Host, Libraries, Val};
use crate::{Error, Runtime, regexp_cache};

type Body = for<'c, 'a> fn(&Call<'c, 'a>) -> Evaluated<'a>;

#[derive(Debug)]
pub struct Function {
    /// A method's starts with a dot.
    pub name: &'static str,
    /// How many arguments it takes, without a method's receiver.
    counts: RangeInclusive<usize>,
    body: Body,
}

const fn function(name: &'static str, counts: RangeInclusive<usize>, body: Body) -> Function {
    Function { name, counts, body }
}

/// Each with the least that an environment must have for it.
pub fn all() -> impl Iterator<Item = (Libraries, &'static Function)> {
    let everywhere = [
        conversions::ALL,
        strings::ALL,
        lists::ALL,
        time::ALL,
        measures::ALL,
        network::ALL,
        formats::ALL,
        authorizer::ALL,
    ];
    let everywhere = everywhere
        .into_iter()
        .flatten()
        .map(|it| (Libraries::Kubernetes, it));
    let added = [math::ALL, kyverno::ALL, lookups::ALL]
        .into_iter()
        .flatten()
        .map(|it| (Libraries::Kyverno, it));
    everywhere.chain(added).chain(
        lookups::CLUSTER_WIDE
            .iter()
            .map(|it| (Libraries::ClusterWide, it)),
    )
}

impl Function {
    pub fn check_count(&self, with_receiver: usize) -> Result<(), String> {
        let given = with_receiver.saturating_sub(usize::from(self.name.starts_with('.')));
        let wanted = match (*self.counts.start(), *self.counts.end()) {
            _ if self.counts.contains(&given) => return Ok(()),
            (least, most) if least == most => least.to_string(),
            (least, usize::MAX) => format!("at least {least}"),
            (least, most) => format!("{least} to {most}"),
        };
        Err(format!(
            "`{}` takes {wanted} arguments, but is given {given}",
            self.name
        ))
    }

    pub fn call<'a>(&self, call: &Call<'_, 'a>) -> Evaluated<'a> {
        call.meter().spend(1)?;
        (self.body)(call)
    }
}

/// One call: its arguments, read by type. Reading a string or a list pays for one pass over it.
pub struct Call<'c, 'a> {
    pub evaluator: &'c Evaluator<'c, 'a>,
    pub function: &'c Function,
    /// A method's receiver is the first.
    pub values: &'c [Val<'a>],
}

fn made<'a>(value: impl Into<Val<'a>>) -> Evaluated<'a> {
    Ok(value.into())
}

/// A position, or -1 for none.
fn place<'a>(index: Option<usize>) -> Evaluated<'a> {
    made(index.map_or(-1, |index| index as i64))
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

    fn misapplied(&self) -> Error {
        no_overload(self.function.name.trim_matches(['.', '_']), self.values)
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::invalid(format!(
            "{}: {cause}",
            self.function.name.trim_start_matches('.')
        ))
    }

    fn value(&self, at: usize) -> Result<&'c Val<'a>, Error> {
        self.values.get(at).ok_or_else(|| self.misapplied())
    }

    fn text(&self, at: usize) -> Result<&'c str, Error> {
        let Val::Text(text) = self.value(at)? else {
            return Err(self.misapplied());
        };
        self.meter().spend_on_text(text.len()).map(|()| &**text)
    }

    fn int(&self, at: usize) -> Result<i64, Error> {
        if let Val::Int(number) = self.value(at)? {
            Ok(*number)
        } else {
            Err(self.misapplied())
        }
    }

    fn double(&self, at: usize) -> Result<f64, Error> {
        if let Val::Double(number) = self.value(at)? {
            Ok(*number)
        } else {
            Err(self.misapplied())
        }
    }

    fn list(&self, at: usize) -> Result<&'c List<'a>, Error> {
        let Val::List(list) = self.value(at)? else {
            return Err(self.misapplied());
        };
        self.meter().spend(list.len()).map(|()| list)
    }

    fn opaque(&self, at: usize) -> Result<&'c Opaque, Error> {
        if let Val::Opaque(opaque) = self.value(at)? {
            Ok(opaque)
        } else {
            Err(self.misapplied())
        }
    }

    fn json(&self, at: usize) -> Result<serde_json::Value, Error> {
        crate::variables::within_depth(self.value(at)?.to_json(self.meter())?)
    }

    /// An argument that may be left out.
    fn given<T>(
        &self,
        at: usize,
        read: fn(&Self, usize) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        (at < self.values.len()).then(|| read(self, at)).transpose()
    }

    /// The second argument as a regular expression.
    fn regex(&self) -> Result<Arc<Regexp>, Error> {
        regexp_cache::cached(self.text(1)?, self.runtime())
    }
}
