//! What the expressions of one rule share: facts, a step budget and a stream of random numbers.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use ring::digest;
use serde_json::Value;

use crate::facts::{Facts, Lookup, Need};

/// A step is about one node of an expression or of copied JSON, or 16 bytes of text.
const FULL_BUDGET: usize = 10_000_000;
/// About a millisecond: what a rule may take on a thread that other requests share.
const BRIEF_BUDGET: usize = 50_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// A key is absent from an object. Parts of JMESPath turn this into null.
    #[error("Unknown key {0:?} in path")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error("the rule went over its budget of {FULL_BUDGET} steps; narrow its lists, or split it")]
    Exhausted,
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
        matches!(self, Self::NotFound(_) | Self::Invalid(_))
    }

    /// Says what was being done.
    pub fn during(self, step: impl fmt::Display) -> Self {
        if self.is_local() { Self::Invalid(format!("{step}: {self}")) } else { self }
    }
}

pub struct Runtime<'a> {
    pub facts: &'a Facts,
    steps_left: Cell<usize>,
    /// Sets this rule's random numbers apart from those of others.
    stream: [&'a str; 2],
    draws: Cell<u64>,
}

impl<'a> Runtime<'a> {
    pub fn new(facts: &'a Facts, stream: [&'a str; 2]) -> Self {
        let steps_left = Cell::new(if facts.patient { FULL_BUDGET } else { BRIEF_BUDGET });
        Self { facts, steps_left, stream, draws: Cell::new(0) }
    }

    pub fn spend(&self, steps: usize) -> Result<(), Error> {
        let left = self.steps_left.get().checked_sub(steps);
        self.steps_left.set(left.unwrap_or(0));
        match left {
            Some(_) => Ok(()),
            None if self.facts.patient => Err(Error::Exhausted),
            None => Err(Need { time: true, ..Need::default() }.into()),
        }
    }

    pub fn spend_on_text(&self, bytes: usize) -> Result<(), Error> {
        self.spend(bytes / 16)
    }

    /// Pays for a walk over `value`, or a copy of it.
    pub fn spend_on(&self, value: &Value) -> Result<(), Error> {
        self.spend(weight(value))
    }

    pub fn look_up(&self, lookup: Lookup) -> Result<&'a Arc<Value>, Error> {
        self.facts.get(lookup)?.as_ref().map_err(Error::invalid)
    }

    /// A random number from `0..bound`.
    pub fn draw(&self, bound: u32) -> Result<u32, Error> {
        let seed = self.facts.seed().ok_or_else(|| Error::invalid("the system has no source of randomness"))?;
        let count = self.draws.replace(self.draws.get() + 1).to_le_bytes();
        let [policy, rule] = self.stream.map(str::as_bytes);
        let hash = digest::digest(&digest::SHA256, &[&seed, &count[..], policy, b"\0", rule].concat());
        let number = hash.as_ref().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        Ok((number % u64::from(bound.max(1))) as u32)
    }
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 16,
        Value::Array(items) => items.iter().map(weight).sum(),
        // A map's smallest allocation is as large as several values.
        Value::Object(map) => 8 + map.iter().map(|(key, value)| key.len() / 16 + weight(value)).sum::<usize>(),
        _ => 0,
    }
}
