//! Walks a tree. Reading from the object, with or without `.?`, allocates nothing.

use super::activation::{Activation, Meter};
use super::functions::{self, Call};
use super::operators::{self, no_overload};
use super::tree::{Item, Key, Node, Step};
use super::{Input, Val};
use crate::Error;

pub type Evaluated<'a> = Result<Val<'a>, Error>;

/// What a list or a map takes beside its items, with the spare room of a short one.
const CONTAINER_BYTES: usize = 160;

/// What the macros around a node have bound, innermost first. It lives on the call stack.
pub type Locals<'l, 'a> = Option<&'l Local<'l, 'a>>;

pub struct Local<'l, 'a> {
    /// An error counts only if the name is read.
    pub value: Evaluated<'a>,
    pub outer: Locals<'l, 'a>,
}

pub struct Evaluator<'e, 'a> {
    pub activation: &'e Activation<'e, 'a>,
    pub meter: Meter<'a>,
}

/// The end of a path, with an optional not yet boxed.
enum Reached<'a> {
    Plain(Val<'a>),
    Optional(Option<Val<'a>>),
}

impl<'a> Evaluator<'_, 'a> {
    pub fn eval(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Evaluated<'a> {
        match node {
            Node::Json(json) => Ok(json.into()),
            Node::Uint(number) => Ok(Val::Uint(*number)),
            Node::Bytes(bytes) => self
                .meter
                .spend_on_text(bytes.len())
                .map(|()| Val::Bytes(bytes.as_slice().into())),
            Node::Type(name) => Ok(Val::Type(name)),
            Node::Input(Input::Authorizer) => {
                self.activation
                    .host
                    .input(Input::Request)
                    .and_then(|request| {
                        request
                            .to_json(&self.meter)
                            .map(|request| functions::authorizer(&request))
                    })
            }
            Node::Input(input) => self.activation.host.input(*input),
            Node::Variable(index) => self.activation.variable(*index),
            Node::Local(index) => std::iter::successors(locals, |local| local.outer)
                .nth(*index)
                .map_or_else(
                    || Err(Error::invalid("no such variable")),
                    |local| local.value.clone(),
                ),
            Node::Path(..) => match self.reach(node, locals)? {
                Reached::Plain(value) => Ok(value),
                Reached::Optional(value) => Ok(Val::optional(value)),
            },
            Node::Has(operand, field) => Ok(Val::Bool(match self.reach(operand, locals)? {
                Reached::Plain(Val::Map(map)) | Reached::Optional(Some(Val::Map(map))) => {
                    map.field(field).is_some()
                }
                _ => false,
            })),
            Node::Logic { decisive, operands } => {
                self.logic(*decisive, operands, locals).map(Val::Bool)
            }
            Node::Choice(operands) => {
                let [test, then, otherwise] = &**operands;
                self.eval(
                    if self.truth(test, locals)? {
                        then
                    } else {
                        otherwise
                    },
                    locals,
                )
            }
            Node::Binary(operator, operands) => {
                let [left, right] = &**operands;
                operators::apply(
                    *operator,
                    &self.eval(left, locals)?,
                    &self.eval(right, locals)?,
                    &self.meter,
                )
            }
            Node::Or { unwraps, operands } => self.or(*unwraps, operands, locals),
            Node::MapOptional { flattens, operands } => {
                self.map_optional(*flattens, operands, locals)
            }
            Node::List(items) => self.list(items, locals),
            Node::Map(entries) => self.map(entries, locals),
            Node::Call {
                function,
                arguments,
            } => self.with_values(arguments, locals, |values| {
                function.call(&Call {
                    evaluator: self,
                    function,
                    values,
                })
            }),
            Node::Loop(each) => self.run_loop(each, locals),
            Node::Bind(operands) => {
                let [value, body] = &**operands;
                self.meter.spend(1)?;
                self.eval(
                    body,
                    Some(&Local {
                        value: self.eval(value, locals),
                        outer: locals,
                    }),
                )
            }
        }
    }

    pub fn truth(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Result<bool, Error> {
        match self.eval(node, locals)? {
            Val::Bool(truth) => Ok(truth),
            other => Err(no_overload("condition", &[other])),
        }
    }

    /// Either side decides alone, even if the other is in error.
    fn logic(
        &self,
        decisive: bool,
        [left, right]: &'a [Node; 2],
        locals: Locals<'_, 'a>,
    ) -> Result<bool, Error> {
        self.meter.spend(1)?;
        match self.truth(left, locals) {
            Ok(truth) if truth == decisive => Ok(decisive),
            Ok(_) => self.truth(right, locals),
            Err(error) if !error.is_local() => Err(error),
            Err(error) => match self.truth(right, locals) {
                Ok(truth) if truth == decisive => Ok(decisive),
                Err(other) if !other.is_local() => Err(other),
                _ => Err(error),
            },
        }
    }

    fn reach(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Result<Reached<'a>, Error> {
        let (mut here, steps) = match node {
            Node::Path(start, steps) => (self.eval(start, locals)?, steps.as_slice()),
            _ => match self.eval(node, locals)? {
                Val::Optional(inner) => return Ok(Reached::Optional(inner.as_deref().cloned())),
                value => return Ok(Reached::Plain(value)),
            },
        };
        self.meter.spend(steps.len())?;
        let mut is_lenient = false;
        for Step { key, is_optional } in steps {
            is_lenient |= is_optional;
            if let Val::Optional(inner) = &here {
                let Some(inner) = inner.as_deref().cloned() else {
                    return Ok(Reached::Optional(None));
                };
                (here, is_lenient) = (inner, true);
            }
            let next = match (key, &here) {
                (Key::Field(name), Val::Map(map)) => map.field(name),
                (Key::Field(_), _) => None,
                (Key::Computed(key), _) => {
                    operators::index(&here, &self.eval(key, locals)?, is_lenient, &self.meter)?
                }
            };
            here = match (next, key) {
                (Some(next), _) => next,
                (None, Key::Field(name)) if !is_lenient => {
                    return Err(Error::Screened(format!("no such key: {name}")));
                }
                (None, _) => return Ok(Reached::Optional(None)),
            };
        }
        Ok(if is_lenient {
            Reached::Optional(Some(here))
        } else {
            Reached::Plain(here)
        })
    }

    fn optional(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Result<Option<Val<'a>>, Error> {
        match self.reach(node, locals)? {
            Reached::Optional(value) => Ok(value),
            Reached::Plain(Val::Optional(value)) => Ok(value.as_deref().cloned()),
            Reached::Plain(other) => Err(no_overload("optional", &[other])),
        }
    }

    /// What is no optional stands for itself, as policies often call `orValue` on a plain field.
    fn or(
        &self,
        unwraps: bool,
        [left, right]: &'a [Node; 2],
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        let inner = match self.reach(left, locals)? {
            Reached::Optional(inner) => inner,
            Reached::Plain(Val::Optional(inner)) => inner.as_deref().cloned(),
            Reached::Plain(value) => return Ok(value),
        };
        match inner {
            Some(value) if unwraps => Ok(value),
            None => self.eval(right, locals),
            some => Ok(Val::optional(some)),
        }
    }

    fn map_optional(
        &self,
        flattens: bool,
        [target, body]: &'a [Node; 2],
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        let Some(value) = self.optional(target, locals)? else {
            return Ok(Val::Optional(None));
        };
        let inner = Local {
            value: Ok(value),
            outer: locals,
        };
        let mapped = if flattens {
            self.optional(body, Some(&inner))?
        } else {
            Some(self.eval(body, Some(&inner))?)
        };
        Val::optional(mapped).within_depth()
    }

    fn item(&self, item: &'a Item, locals: Locals<'_, 'a>) -> Result<Option<Val<'a>>, Error> {
        self.meter.spend(1)?;
        if item.is_optional {
            self.optional(&item.value, locals)
        } else {
            self.eval(&item.value, locals).map(Some)
        }
    }

    fn list(&self, items: &'a [Item], locals: Locals<'_, 'a>) -> Evaluated<'a> {
        self.meter.allocate(CONTAINER_BYTES)?;
        let values = items
            .iter()
            .filter_map(|item| self.item(item, locals).transpose());
        Val::list(values.collect::<Result<Vec<_>, _>>()?).within_depth()
    }

    fn map(&self, entries: &'a [(Node, Item)], locals: Locals<'_, 'a>) -> Evaluated<'a> {
        self.meter
            .allocate(CONTAINER_BYTES + entries.len() * size_of::<Val>())?;
        let mut made = Vec::with_capacity(entries.len());
        for (key, item) in entries {
            let key = self.eval(key, locals)?.into_key()?;
            made.extend(self.item(item, locals)?.map(|value| (key, value)));
        }
        Val::map(made).within_depth()
    }

    /// The usual one or two arguments stay on the stack.
    fn with_values(
        &self,
        arguments: &'a [Node],
        locals: Locals<'_, 'a>,
        call: impl FnOnce(&[Val<'a>]) -> Evaluated<'a>,
    ) -> Evaluated<'a> {
        match arguments {
            [only] => call(&[self.eval(only, locals)?]),
            [first, second] => call(&[self.eval(first, locals)?, self.eval(second, locals)?]),
            _ => call(
                &arguments
                    .iter()
                    .map(|it| self.eval(it, locals))
                    .collect::<Result<Vec<_>, _>>()?,
            ),
        }
    }
}
