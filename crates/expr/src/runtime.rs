//! What the expressions of one rule share: the request's [`EvalContext`], a budget of steps, a
//! budget of memory, and a stream of random numbers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ring::digest;
use serde_json::Value;

use crate::lookup::{Answer, Lookup, Need};
use crate::memory::{MAP_BYTES, OverBudget};
use crate::secrets::SecretReads;
use crate::{Budget, EvalContext};

/// The steps of [`Budget::Full`]. A step is about one node of an expression or of copied JSON, or
/// 16 bytes of text.
const FULL_STEPS: usize = 10_000_000;
/// The steps of [`Budget::Inline`], which take about a millisecond.
const INLINE_STEPS: usize = 50_000;
/// The memory of [`Budget::Inline`]. It is small because many rules may run inline at once.
const INLINE_MEMORY_BYTES: usize = 2 << 20;
/// Any step may allocate a value, so each is charged as one until the surrounding
/// [`Runtime::transient`] ends.
const BYTES_PER_STEP: usize = size_of::<Value>();

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A key is absent from an object. Parts of JMESPath turn this into null.
    #[error("Unknown key {0:?} in path")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// Like `Invalid`, for a message that is known to contain no value of a Secret.
    #[error("{0}")]
    Screened(String),
    #[error("the rule went over its budget of {FULL_STEPS} steps; narrow its lists, or split it")]
    Exhausted,
    #[error(
        "the rule went over its {} MiB of memory; keep less in its variables, or raise lintel's \
         memory limit",
        .0 >> 20
    )]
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

    /// Whether the expression itself caused the error, so that a default or an `||` may replace its
    /// value. A missing lookup or an exhausted budget must reach the caller instead.
    pub fn is_local(&self) -> bool {
        matches!(
            self,
            Self::NotFound(_) | Self::Invalid(_) | Self::Screened(_)
        )
    }

    /// Prefixes the message with the step that failed. `step` must contain only text of the policy,
    /// because it is not redacted.
    pub fn during(self, step: impl fmt::Display) -> Self {
        match self {
            Self::Invalid(_) => Self::Invalid(format!("{step}: {self}")),
            Self::NotFound(_) | Self::Screened(_) => Self::Screened(format!("{step}: {self}")),
            _ => self,
        }
    }
}

/// The budgets and other state of one rule while it is evaluated.
pub struct Runtime<'a> {
    pub cx: &'a EvalContext,
    pub secrets: SecretReads,
    steps_left: Cell<usize>,
    /// The steps left for each namespace's confined exceptions. See [`Self::on_budget_of`].
    tenants_steps_left: RefCell<BTreeMap<String, usize>>,
    memory_limit: usize,
    /// Bytes that the current expression may have allocated.
    allocated: Cell<usize>,
    /// Bytes that outlive their expression, such as those of variables.
    kept: Cell<usize>,
    /// The policy and the rule, which keep its random numbers distinct from other rules'.
    policy: &'a str,
    rule: &'a str,
    draws: Cell<u64>,
    failed_lookups: Cell<usize>,
}

impl<'a> Runtime<'a> {
    pub fn new(cx: &'a EvalContext, policy: &'a str, rule: &'a str) -> Self {
        let full_memory = || {
            cx.memory
                .account()
                .map_or(usize::MAX, |account| account.budget.max_rule_bytes())
        };
        Self {
            cx,
            secrets: SecretReads::default(),
            steps_left: Cell::new(step_budget(cx)),
            tenants_steps_left: RefCell::default(),
            memory_limit: if cx.budget == Budget::Full {
                full_memory()
            } else {
                INLINE_MEMORY_BYTES
            },
            allocated: Cell::new(0),
            kept: Cell::new(0),
            policy,
            rule,
            draws: Cell::new(0),
            failed_lookups: Cell::new(0),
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

    /// Charges steps, and the memory that they may allocate.
    pub fn spend(&self, steps: usize) -> Result<(), Error> {
        self.work(steps)?;
        self.allocate(steps * BYTES_PER_STEP)
    }

    /// Pays for steps that are known to allocate nothing.
    pub fn work(&self, steps: usize) -> Result<(), Error> {
        let left = self.steps_left.get().checked_sub(steps);
        self.steps_left.set(left.unwrap_or(0));
        match left {
            Some(_) => Ok(()),
            None => Err(self.over_limit(Error::Exhausted)),
        }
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

    /// A rule that exceeds the inline budget is not in error: it asks for the full budget.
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

    /// Runs `work`, and then releases the memory that it was charged, except for what it passed to
    /// [`Self::keep`].
    pub fn transient<T>(&self, work: impl FnOnce() -> T) -> T {
        self.measure(work).0
    }

    /// Like [`Self::transient`], and also returns the bytes that `work` was charged.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, usize) {
        let before = self.allocated.get();
        let result = work();
        (
            result,
            self.allocated.replace(before).saturating_sub(before),
        )
    }

    /// Counts bytes until the rule ends. Use [`Kept`] for bytes that are freed sooner.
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

    /// The answer to a lookup, or [`Error::Need`] if it has not been fetched yet.
    pub fn look_up(&self, lookup: Lookup) -> Result<&'a Arc<Value>, Error> {
        let found = self
            .answer(lookup)?
            .as_ref()
            .inspect_err(|_| self.record_failed_lookup())
            .map_err(Error::invalid)?;
        self.secrets.register_input(found);
        Ok(found)
    }

    /// Like [`Self::look_up`], for a caller that tells the failures of a lookup apart.
    pub fn answer(&self, lookup: Lookup) -> Result<&'a Answer, Error> {
        let footprint = lookup.footprint();
        self.cx.lookups.get(lookup).or_else(|need| {
            self.keep(footprint)?;
            self.cx.memory.retain(footprint)?;
            Err(need.into())
        })
    }

    /// How many lookups of this rule have failed. Code that passes over errors checks this, because
    /// a failed lookup must never count as "does not match".
    pub fn failed_lookups(&self) -> usize {
        self.failed_lookups.get()
    }

    pub fn record_failed_lookup(&self) {
        self.failed_lookups.update(|count| count + 1);
    }

    /// A random number from `0..bound`.
    pub fn draw(&self, bound: u32) -> Result<u32, Error> {
        let seed = self
            .cx
            .seed()
            .ok_or_else(|| Error::invalid("the system has no source of randomness"))?;
        let count = self.draws.replace(self.draws.get() + 1).to_le_bytes();
        let policy = self.policy.as_bytes();
        let rule = self.rule.as_bytes();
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
        FULL_STEPS
    } else {
        INLINE_STEPS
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

/// The steps that a walk over `value` takes. It adds the number of non-empty maps to `maps`.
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
