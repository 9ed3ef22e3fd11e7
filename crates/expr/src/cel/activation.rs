//! What the expressions of one policy share while they judge one object: its inputs, and its
//! variables.

use std::cell::{Cell, OnceCell};

use serde_json::Value;

use super::eval::Evaluator;
use super::{Expression, Input, Val, Variable};
use crate::lookup::Lookup;
use crate::secrets::Tracked;
use crate::variables::within_depth;
use crate::{Error, Kept, Runtime};

/// What one expression may cost, as in Kubernetes. A unit here is a step, and Kubernetes counts at
/// least as many.
const COST_LIMIT: usize = 1_000_000;

/// The engine, as expressions see it.
pub trait Host<'a> {
    fn input(&self, input: Input) -> Result<Val<'a>, Error>;

    /// Whether the expression may read a value of a Secret from its inputs.
    fn exposes_secret(&self, _expression: &Expression) -> bool {
        false
    }

    /// The namespace of a namespaced policy.
    fn home(&self) -> Option<&'a str>;

    /// Under the trust rules. The lookup stays within `namespace`, unless that is empty.
    fn look_up(&self, lookup: Lookup, namespace: &str) -> Result<&'a Value, Error>;

    fn generate(&self, namespace: &str, object: Value) -> Result<(), Error>;

    /// The error in the words of the policy's dialect.
    fn variable_failed(&self, name: &str, error: Error) -> Error;

    /// Told of each variable when it is first read. Showing a value costs, so it is only offered.
    fn note_variable(&self, name: &str, value: &dyn Fn() -> Result<Value, Error>);
}

pub struct Activation<'h, 'a> {
    pub(super) host: &'h dyn Host<'a>,
    pub(super) runtime: &'a Runtime<'a>,
    variables: &'a [Variable],
    known: Vec<OnceCell<Tracked<Result<Val<'a>, Error>>>>,
    /// The bytes of the variables that are known.
    kept: Kept<'a>,
    cost_limit: usize,
}

impl<'h, 'a> Activation<'h, 'a> {
    pub fn new(
        host: &'h dyn Host<'a>,
        runtime: &'a Runtime<'a>,
        variables: &'a [Variable],
    ) -> Self {
        let known = variables.iter().map(|_| OnceCell::new()).collect();
        Self {
            host,
            runtime,
            variables,
            known,
            kept: Kept::new(runtime),
            cost_limit: COST_LIMIT,
        }
    }

    /// Only the rule's own budget then counts.
    pub fn without_cost_limit(mut self) -> Self {
        self.cost_limit = usize::MAX;
        self
    }

    pub fn truth(&self, expression: &'a Expression) -> Result<bool, Error> {
        match self.runtime.transient(|| self.evaluate(expression))? {
            Val::Bool(truth) => Ok(truth),
            other => Err(Error::invalid(format!(
                "the expression must give a bool, but gives {}",
                other.type_name()
            ))),
        }
    }

    /// The text of a message, or `None` if it is derived from a Secret. Null counts as the empty
    /// string.
    pub fn message(&self, expression: &'a Expression) -> Result<Option<String>, Error> {
        let Tracked { value, is_secret } = self.runtime.secrets.track(|| self.evaluate(expression));
        match value? {
            Val::Text(text) => Ok((!is_secret).then(|| text.to_string())),
            Val::Null => Ok(Some(String::new())),
            other => Err(Error::invalid(format!(
                "the expression must give a string, but gives {}",
                other.type_name()
            ))),
        }
    }

    pub fn json(&self, expression: &'a Expression) -> Result<Value, Error> {
        within_depth(self.evaluate(expression)?.to_json(&self.meter())?)
    }

    pub(super) fn evaluate(&self, expression: &'a Expression) -> Result<Val<'a>, Error> {
        self.runtime.secrets.screen(|| {
            self.runtime
                .secrets
                .note_if(self.host.exposes_secret(expression));
            let evaluator = Evaluator {
                activation: self,
                meter: self.meter(),
            };
            let value = evaluator.eval(&expression.root, None)?;
            // `||` and the like pass over errors, but must not pass over this one.
            evaluator.meter.spend(1).map(|()| value)
        })
    }

    pub(super) fn variable(&self, index: usize) -> Result<Val<'a>, Error> {
        let (Variable { name, expression }, cell) = self
            .variables
            .get(index)
            .zip(self.known.get(index))
            .ok_or_else(|| Error::invalid("no such variable"))?;
        let load = || {
            let (value, allocated) = self.runtime.measure(|| self.evaluate(expression));
            if value.as_ref().is_ok_and(Val::is_allocated) {
                self.kept.add(allocated, self.runtime)?;
            }
            let copy = |value: Val| {
                value.to_json(&Meter {
                    runtime: None,
                    left: Cell::new(COST_LIMIT),
                })
            };
            self.host
                .note_variable(name, &|| value.clone().and_then(copy));
            value.map_err(|error| self.host.variable_failed(name, error))
        };
        let known = cell.get_or_init(|| self.runtime.secrets.track(load));
        self.runtime.secrets.note_if(known.is_secret);
        known.value.clone()
    }

    fn meter(&self) -> Meter<'a> {
        Meter {
            runtime: Some(self.runtime),
            left: Cell::new(self.cost_limit),
        }
    }
}

/// Counts the work of one expression, against its own limit and against the rule's budget.
pub struct Meter<'a> {
    /// `None` for work that only explains, and must not change the outcome.
    runtime: Option<&'a Runtime<'a>>,
    left: Cell<usize>,
}

impl Meter<'_> {
    pub fn spend(&self, steps: usize) -> Result<(), Error> {
        let left = self.left.get().checked_sub(steps);
        self.left.set(left.unwrap_or(0));
        left.ok_or_else(|| Error::invalid("operation cancelled: actual cost limit exceeded"))?;
        self.runtime.map_or(Ok(()), |runtime| runtime.spend(steps))
    }

    /// Counts memory beyond what its steps stand for. Kubernetes charges nothing for it, so only
    /// the rule does.
    pub fn allocate(&self, bytes: usize) -> Result<(), Error> {
        self.runtime
            .map_or(Ok(()), |runtime| runtime.allocate(bytes))
    }

    pub fn spend_on_text(&self, bytes: usize) -> Result<(), Error> {
        self.spend(bytes / 16)
    }
}
