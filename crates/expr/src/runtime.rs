//! What the expressions of one rule share: facts, budgets of steps and of memory, and a stream of
//! random numbers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ring::digest;
use serde_json::Value;

use crate::lookup::{Lookup, Need};
use crate::memory::{MAP_BYTES, OverBudget};
use crate::secrets::SecretReads;
use crate::{Budget, EvalContext};

/// A step is about one node of an expression or of copied JSON, or 16 bytes of text.
const FULL_BUDGET: usize = 10_000_000;
/// About a millisecond: what a rule may take on a thread that other requests share.
const BRIEF_BUDGET: usize = 50_000;
/// What a rule may hold on a shared thread, of which there may be many.
const BRIEF_MEMORY: usize = 2 << 20;
/// Any step may have made a value, so each counts as one until [`Runtime::transient`] shows that it
/// is gone.
const BYTES_PER_STEP: usize = size_of::<Value>();

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A key is absent from an object. Parts of JMESPath turn this into null.
    #[error("Unknown key {0:?} in path")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// The same, for a cause that is known to hold nothing of a Secret.
    #[error("{0}")]
    Screened(String),
    #[error("the rule went over its budget of {FULL_BUDGET} steps; narrow its lists, or split it")]
    Exhausted,
    #[error("the rule went over its {} MiB of memory; keep less in its variables, or raise lintel's memory limit", .0 >> 20)]
    OutOfMemory(usize),
    #[error("cannot keep what the rule asks for: {0}")]
    OverBudget(#[from] OverBudget),
    #[error("a lookup has not been made")]
    Need(Need),
}

impl From<Need> for Error {
    fn from(need: Need) -> Self {
        Self::Need(need)
    }
}

impl Error {
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::Invalid(message.to_string())
    }

    /// Whether the fault lies in this expression, so that a fallback may stand in for it.
    pub fn is_local(&self) -> bool {
        matches!(
            self,
            Self::NotFound(_) | Self::Invalid(_) | Self::Screened(_)
        )
    }

    /// Says what was being done, in words that come from the policy alone.
    pub fn during(self, step: impl fmt::Display) -> Self {
        match self {
            Self::Invalid(_) => Self::Invalid(format!("{step}: {self}")),
            Self::NotFound(_) | Self::Screened(_) => Self::Screened(format!("{step}: {self}")),
            _ => self,
        }
    }
}

pub struct Runtime<'a> {
    pub cx: &'a EvalContext,
    pub secrets: SecretReads,
    steps_left: Cell<usize>,
    /// By namespace, for what tenants have written into the rule.
    tenants_steps_left: RefCell<BTreeMap<String, usize>>,
    memory_limit: usize,
    /// Bytes that the work in hand may have allocated.
    allocated: Cell<usize>,
    /// Bytes that outlive that work, such as those of variables.
    kept: Cell<usize>,
    /// Sets this rule's random numbers apart from those of others.
    stream: [&'a str; 2],
    draws: Cell<u64>,
}

impl<'a> Runtime<'a> {
    pub fn new(cx: &'a EvalContext, stream: [&'a str; 2]) -> Self {
        let full_memory = || {
            cx.memory
                .account()
                .map_or(usize::MAX, |account| account.budget.per_rule())
        };
        Self {
            cx,
            secrets: SecretReads::default(),
            steps_left: Cell::new(step_budget(cx)),
            tenants_steps_left: RefCell::default(),
            memory_limit: if cx.budget == Budget::Full {
                full_memory()
            } else {
                BRIEF_MEMORY
            },
            allocated: Cell::new(0),
            kept: Cell::new(0),
            stream,
            draws: Cell::new(0),
        }
    }

    /// Runs a tenant's expressions on a budget of that namespace. Going over it is an error of
    /// those expressions alone, so the rule still has its steps for the objects of other
    /// namespaces.
    pub fn on_budget_of<T>(
        &self,
        namespace: &str,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let tenants_left = self.tenants_steps_left.borrow().get(namespace).copied();
        let own_left = self
            .steps_left
            .replace(tenants_left.unwrap_or_else(|| step_budget(self.cx)));
        let result = self.transient(work);
        self.tenants_steps_left
            .borrow_mut()
            .insert(namespace.into(), self.steps_left.replace(own_left));
        result.map_err(|error| match error {
            Error::Exhausted | Error::OutOfMemory(_) => Error::Screened(error.to_string()),
            _ => error,
        })
    }

    pub fn spend(&self, steps: usize) -> Result<(), Error> {
        self.work(steps)?;
        self.allocate(steps * BYTES_PER_STEP)
    }

    /// Pays for steps that are known to allocate nothing.
    pub fn work(&self, steps: usize) -> Result<(), Error> {
        let left = self.steps_left.get().checked_sub(steps);
        self.steps_left.set(left.unwrap_or(0));
        left.map(drop)
            .ok_or_else(|| self.over_limit(Error::Exhausted))
    }

    /// Counts memory that steps do not account for.
    pub fn allocate(&self, bytes: usize) -> Result<(), Error> {
        self.allocated
            .set(self.allocated.get().saturating_add(bytes));
        if self.allocated.get().saturating_add(self.kept.get()) > self.memory_limit {
            return Err(self.over_limit(Error::OutOfMemory(self.memory_limit)));
        }
        Ok(())
    }

    fn over_limit(&self, error: Error) -> Error {
        if self.cx.budget == Budget::Full {
            error
        } else {
            Need {
                budget: Budget::Full,
                ..Need::default()
            }
            .into()
        }
    }

    /// Runs work whose values are gone when it ends, but for those that it has counted with
    /// [`Self::keep`].
    pub fn transient<T>(&self, work: impl FnOnce() -> T) -> T {
        self.measure(work).0
    }

    /// The same, with the bytes that the work may have allocated.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, usize) {
        let before = self.allocated.get();
        let result = work();
        (
            result,
            self.allocated.replace(before).saturating_sub(before),
        )
    }

    /// Counts bytes until the rule ends. [`Kept`] is for those that go sooner.
    pub fn keep(&self, bytes: usize) -> Result<(), Error> {
        self.kept.set(self.kept.get() + bytes);
        self.allocate(0)
    }

    pub fn spend_on_text(&self, bytes: usize) -> Result<(), Error> {
        self.spend(bytes / 16)
    }

    /// Pays for a walk over `value` that copies none of it.
    pub fn walk(&self, value: &Value) -> Result<(), Error> {
        self.work(weight(value, &mut 0))
    }

    /// Pays for a copy of `value`.
    pub fn spend_on(&self, value: &Value) -> Result<(), Error> {
        let mut maps = 0;
        self.spend(weight(value, &mut maps))?;
        self.allocate(maps * (MAP_BYTES - STEPS_PER_MAP * BYTES_PER_STEP))
    }

    pub fn look_up(&self, lookup: Lookup) -> Result<&'a Arc<Value>, Error> {
        let footprint = lookup.footprint();
        let found = match self.cx.lookups.get(lookup) {
            Ok(answer) => answer.as_ref().map_err(Error::invalid)?,
            Err(need) => {
                self.keep(footprint)?;
                self.cx.memory.retain(footprint)?;
                return Err(need.into());
            }
        };
        self.secrets.offer(found);
        Ok(found)
    }

    /// A random number from `0..bound`.
    pub fn draw(&self, bound: u32) -> Result<u32, Error> {
        let seed = self
            .cx
            .seed()
            .ok_or_else(|| Error::invalid("the system has no source of randomness"))?;
        let count = self.draws.replace(self.draws.get() + 1).to_le_bytes();
        let [policy, rule] = self.stream.map(str::as_bytes);
        let hash = digest::digest(
            &digest::SHA256,
            &[&seed, &count[..], policy, b"\0", rule].concat(),
        );
        let number = hash
            .as_ref()
            .first_chunk()
            .map_or(0, |bytes| u64::from_le_bytes(*bytes));
        Ok((number % u64::from(bound.max(1))) as u32)
    }
}

fn step_budget(cx: &EvalContext) -> usize {
    if cx.budget == Budget::Full {
        FULL_BUDGET
    } else {
        BRIEF_BUDGET
    }
}

/// Bytes that count against a rule until this is dropped.
pub struct Kept<'a> {
    total: &'a Cell<usize>,
    own: Cell<usize>,
}

impl<'a> Kept<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        Self {
            total: &runtime.kept,
            own: Cell::new(0),
        }
    }

    pub fn add(&self, bytes: usize, runtime: &Runtime) -> Result<(), Error> {
        self.own.set(self.own.get() + bytes);
        runtime.keep(bytes)
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.own.get());
    }
}

/// A map's smallest allocation is as large as several values.
const STEPS_PER_MAP: usize = 8;

/// Also counts the maps that hold anything.
fn weight(value: &Value, maps: &mut usize) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 16,
        Value::Array(items) => items.iter().map(|item| weight(item, maps)).sum(),
        Value::Object(map) => {
            *maps += usize::from(!map.is_empty());
            STEPS_PER_MAP
                + map
                    .iter()
                    .map(|(key, value)| key.len() / 16 + weight(value, maps))
                    .sum::<usize>()
        }
        _ => 0,
    }
}
