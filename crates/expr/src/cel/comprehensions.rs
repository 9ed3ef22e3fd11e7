//! Evaluates the macros that loop over a list or a map, such as `all`, `filter` and `map`.

use super::Val;
use super::eval::{EvalResult, Evaluator, Local, Locals};
use super::operators::{no_overload, sort_by_key};
use super::tree::{Comprehension, Fold};
use crate::lookup::Need;
use crate::{Budget, Error};

/// The results of a comprehension so far.
#[derive(Default)]
struct Accumulator<'a> {
    items: Vec<Val<'a>>,
    /// The entries of a map, or the sort keys and items of `sortBy`.
    entries: Vec<(Val<'a>, Val<'a>)>,
    /// How many elements satisfied the predicate. For `all`, how many did not.
    matches: usize,
    /// The missing lookups of all elements, so that they are fetched in one round.
    need: Need,
    first_error: Option<Error>,
}

impl<'a> Evaluator<'_, 'a> {
    pub fn comprehension(&self, node: &'a Comprehension, locals: Locals<'_, 'a>) -> EvalResult<'a> {
        match self.eval(&node.range, locals)? {
            Val::List(list) => self.iterate(node, (0..).map(Val::Int).zip(list.iter()), locals),
            Val::Map(map) if node.has_two_variables => self.iterate(node, map.iter(), locals),
            // A single variable is bound to the map's keys.
            Val::Map(map) => {
                self.iterate(node, map.iter().map(|(key, _)| (Val::Null, key)), locals)
            }
            other => Err(Error::invalid(format!(
                "got '{}', expected iterable type",
                other.type_name()
            ))),
        }
    }

    /// Runs the loop over pairs of key and value. A single variable is bound to the value.
    fn iterate(
        &self,
        node: &'a Comprehension,
        elements: impl Iterator<Item = (Val<'a>, Val<'a>)>,
        locals: Locals<'_, 'a>,
    ) -> EvalResult<'a> {
        let mut accumulator = Accumulator::default();
        let short_circuits = matches!(node.fold, Fold::All | Fold::Exists);

        for (key, value) in elements {
            self.meter.spend(1)?;
            let key = Local {
                value: Ok(key),
                outer: locals,
            };
            let value = Local {
                value: Ok(value),
                outer: if node.has_two_variables {
                    Some(&key)
                } else {
                    locals
                },
            };

            match self.accumulate(node, &key, &value, &mut accumulator) {
                Ok(()) if short_circuits && accumulator.matches > 0 => {
                    let result = Val::Bool(node.fold == Fold::Exists);
                    return Ok(accumulator.need.or(result)?);
                }
                Ok(()) => {}
                Err(Error::Need(need)) if need.budget == Budget::Inline => {
                    accumulator.need.add(need)
                }
                // As with `&&` and `||`, a later element may still decide the result.
                Err(error) if error.is_local() && short_circuits => {
                    accumulator.first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        self.finish(node.fold, accumulator)
    }

    /// Evaluates the filter and the body for one element.
    fn accumulate(
        &self,
        node: &'a Comprehension,
        key: &Local<'_, 'a>,
        value: &Local<'_, 'a>,
        accumulator: &mut Accumulator<'a>,
    ) -> Result<(), Error> {
        let locals = Some(value);
        if let Some(filter) = &node.filter
            && !self.eval_bool(filter, locals)?
        {
            return Ok(());
        }

        let body = &node.body;
        match node.fold {
            Fold::All => {
                if !self.eval_bool(body, locals)? {
                    accumulator.matches += 1;
                }
            }
            Fold::Exists | Fold::ExistsOne => {
                if self.eval_bool(body, locals)? {
                    accumulator.matches += 1;
                }
            }
            Fold::Filter => {
                if self.eval_bool(body, locals)? {
                    accumulator.items.push(value.value.clone()?);
                }
            }
            Fold::List => accumulator.items.push(self.eval(body, locals)?),
            Fold::Map => {
                let entry = (key.value.clone()?, self.eval(body, locals)?);
                accumulator.entries.push(entry);
            }
            Fold::SortBy => {
                let sort_key = self.eval(body, locals)?;
                accumulator.entries.push((sort_key, value.value.clone()?));
            }
            Fold::MapEntries => match self.eval(body, locals)? {
                Val::Map(map) => {
                    self.meter.spend(map.len())?;
                    accumulator.entries.extend(map.iter());
                }
                other => return Err(no_overload("transformMapEntry", &[other])),
            },
        }
        Ok(())
    }

    /// Builds the result of a loop that ran to its end.
    fn finish(&self, fold: Fold, accumulator: Accumulator<'a>) -> EvalResult<'a> {
        // The result is incomplete while any lookup is missing.
        accumulator.need.or(())?;

        match fold {
            Fold::All | Fold::Exists => match accumulator.first_error {
                Some(error) => Err(error),
                None => Ok(Val::Bool(fold == Fold::All)),
            },
            Fold::ExistsOne => Ok(Val::Bool(accumulator.matches == 1)),
            Fold::Filter | Fold::List => Val::list(accumulator.items).within_depth(),
            Fold::SortBy => sort_by_key(accumulator.entries, &self.meter),
            Fold::Map | Fold::MapEntries => {
                let count = accumulator.entries.len();
                match Val::map(accumulator.entries) {
                    Val::Map(map) if map.len() < count => {
                        Err(Error::invalid("insert failed: a key already exists"))
                    }
                    map => map.within_depth(),
                }
            }
        }
    }
}
