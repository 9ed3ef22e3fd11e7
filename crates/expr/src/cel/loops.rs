//! The macros that go through a list or a map.

use super::Val;
use super::eval::{Evaluated, Evaluator, Local, Locals};
use super::operators::{no_overload, sorted};
use super::tree::{Fold, Loop};
use crate::lookup::Need;
use crate::{Budget, Error};

/// What a loop has gathered so far.
#[derive(Default)]
struct Gathered<'a> {
    items: Vec<Val<'a>>,
    entries: Vec<(Val<'a>, Val<'a>)>,
    matches: usize,
    /// The lookups of all elements are asked for in one round.
    need: Need,
    first_error: Option<Error>,
}

impl<'a> Evaluator<'_, 'a> {
    pub fn run_loop(&self, each: &'a Loop, locals: Locals<'_, 'a>) -> Evaluated<'a> {
        match self.eval(&each.range, locals)? {
            Val::List(list) => self.fold(each, (0..).map(Val::Int).zip(list.iter()), locals),
            Val::Map(map) if each.binds_two => self.fold(each, map.iter(), locals),
            Val::Map(map) => self.fold(each, map.iter().map(|(key, _)| (Val::Null, key)), locals),
            other => Err(Error::invalid(format!(
                "got '{}', expected iterable type",
                other.type_name()
            ))),
        }
    }

    fn fold(
        &self,
        each: &'a Loop,
        elements: impl Iterator<Item = (Val<'a>, Val<'a>)>,
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        let mut gathered = Gathered::default();
        let is_quantifier = matches!(each.fold, Fold::All | Fold::Exists);
        for (key, value) in elements {
            self.meter.spend(1)?;
            let first = Local {
                value: Ok(key),
                outer: locals,
            };
            let second = Local {
                value: Ok(value),
                outer: if each.binds_two { Some(&first) } else { locals },
            };
            match self.step(each, [&first, &second], &mut gathered) {
                Ok(()) if is_quantifier && gathered.matches > 0 => {
                    return Ok(gathered.need.or(Val::Bool(each.fold == Fold::Exists))?);
                }
                Ok(()) => {}
                Err(Error::Need(need)) if need.budget == Budget::Inline => gathered.need.add(need),
                // As with `&&` and `||`, a later element may still decide.
                Err(error) if error.is_local() && is_quantifier => {
                    gathered.first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        let Gathered {
            items,
            entries,
            matches,
            need,
            first_error,
        } = gathered;
        need.or(())?;
        match each.fold {
            Fold::All | Fold::Exists => {
                first_error.map_or(Ok(Val::Bool(each.fold == Fold::All)), Err)
            }
            Fold::ExistsOne => Ok(Val::Bool(matches == 1)),
            Fold::Filter | Fold::List => Val::list(items).within_depth(),
            Fold::SortBy => sorted(entries, &self.meter),
            Fold::Map | Fold::MapEntries => {
                let count = entries.len();
                match Val::map(entries) {
                    Val::Map(map) if map.len() < count => {
                        Err(Error::invalid("insert failed: a key already exists"))
                    }
                    map => map.within_depth(),
                }
            }
        }
    }

    fn step(
        &self,
        each: &'a Loop,
        [key, value]: [&Local<'_, 'a>; 2],
        so_far: &mut Gathered<'a>,
    ) -> Result<(), Error> {
        let locals = Some(value);
        let body = &each.body;
        if !each
            .filter
            .as_ref()
            .map_or(Ok(true), |filter| self.truth(filter, locals))?
        {
            return Ok(());
        }
        match each.fold {
            Fold::All => so_far.matches += usize::from(!self.truth(body, locals)?),
            Fold::Exists | Fold::ExistsOne => {
                so_far.matches += usize::from(self.truth(body, locals)?)
            }
            Fold::Filter => so_far
                .items
                .extend(self.truth(body, locals)?.then_some(value.value.clone()?)),
            Fold::List => so_far.items.push(self.eval(body, locals)?),
            Fold::Map => so_far
                .entries
                .push((key.value.clone()?, self.eval(body, locals)?)),
            Fold::SortBy => so_far
                .entries
                .push((self.eval(body, locals)?, value.value.clone()?)),
            Fold::MapEntries => match self.eval(body, locals)? {
                Val::Map(map) => self
                    .meter
                    .spend(map.len())
                    .map(|()| so_far.entries.extend(map.iter()))?,
                other => return Err(no_overload("transformMapEntry", &[other])),
            },
        }
        Ok(())
    }
}
