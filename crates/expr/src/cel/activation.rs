//! The state that the expressions of one policy share while they evaluate one object: the inputs,
//! and the values of `variables`.

use std::cell::OnceCell;

use serde_json::Value;

use super::eval::{EvalResult, Evaluator};
use super::meter::Meter;
use super::{Expression, ImageCall, Input, Val, Variable};
use crate::lookup::Lookup;
use crate::secrets::Tracked;
use crate::stdlib::within_depth;
use crate::{Error, Kept, Runtime};

/// The cost limit of one expression, as in Kubernetes. The unit here is a step, and Kubernetes
/// charges at least as much for the same expression.
const COST_LIMIT_STEPS: usize = 1_000_000;

/// The policy engine's side of an evaluation: it supplies inputs and lookups.
pub trait Host<'a> {
    fn input(&self, input: Input) -> Result<Val<'a>, Error>;

    /// Whether the expression may read a Secret's value from its inputs.
    fn exposes_secret(&self, _expression: &Expression) -> bool {
        false
    }

    /// The policy's namespace, if it is a namespaced policy.
    fn policy_namespace(&self) -> Option<&'a str>;

    /// Answers a lookup, if the policy is allowed to make it. `namespace` is the namespace that the
    /// lookup is confined to, or empty if it is not confined to one.
    fn look_up(&self, lookup: Lookup, namespace: &str) -> Result<&'a Value, Error>;

    /// Answers a function that asks a registry.
    fn call_registry(&self, call: ImageCall) -> Result<Val<'a>, Error>;

    /// Receives an object from `generator.apply`.
    fn generate(&self, namespace: &str, object: Value) -> Result<(), Error>;

    /// Words the error of a variable as the policy's dialect does.
    fn variable_error(&self, name: &str, error: Error) -> Error;

    /// Called when a variable is first evaluated. The value is passed lazily, because converting it
    /// to JSON is expensive.
    fn trace_variable(&self, name: &str, value: &dyn Fn() -> Result<Value, Error>);
}

/// The values of `variables`, kept from one activation for the next ones, whose inputs may differ.
pub struct SavedVariables(Vec<OnceCell<Tracked<EvalResult<'static>>>>);

impl SavedVariables {
    pub fn new(variables: &[Variable]) -> Self {
        Self(variables.iter().map(|_| OnceCell::new()).collect())
    }
}

/// The context in which a policy's expressions are evaluated for one object.
///
/// Each variable is evaluated when it is first read, and its result is then cached.
pub struct Activation<'h, 'a> {
    pub(super) host: &'h dyn Host<'a>,
    pub(super) runtime: &'a Runtime<'a>,
    pub(super) variables: &'a [Variable],
    saved: Option<&'h SavedVariables>,
    /// One cell for each of `variables`.
    cache: Vec<OnceCell<Tracked<EvalResult<'a>>>>,
    /// The memory that the cached values hold.
    cache_memory: Kept<'a>,
    cost_limit: usize,
}

impl<'h, 'a> Activation<'h, 'a> {
    pub fn new(
        host: &'h dyn Host<'a>,
        runtime: &'a Runtime<'a>,
        variables: &'a [Variable],
    ) -> Self {
        Self {
            host,
            runtime,
            variables,
            saved: None,
            cache: variables.iter().map(|_| OnceCell::new()).collect(),
            cache_memory: Kept::new(runtime),
            cost_limit: COST_LIMIT_STEPS,
        }
    }

    /// Removes the cost limit of each expression. The rule's budget still applies.
    pub fn without_cost_limit(mut self) -> Self {
        self.cost_limit = usize::MAX;
        self
    }

    /// Takes each variable that `saved` has from there, instead of evaluating it.
    pub fn with_saved(mut self, saved: &'h SavedVariables) -> Self {
        self.saved = Some(saved);
        self
    }

    /// Copies the variables that have been evaluated to those of [`Self::with_saved`].
    pub fn save_variables(&self) -> Result<(), Error> {
        let Some(SavedVariables(cells)) = self.saved else {
            return Ok(());
        };
        let meter = Meter::new(self.runtime, usize::MAX);
        for (cached, cell) in self.cache.iter().zip(cells) {
            let Some(Tracked { value, is_secret }) = cached.get() else {
                continue;
            };
            let value = match value {
                Ok(value) => {
                    let (copy, bytes) = self.runtime.measure(|| value.deep_copy(&meter));
                    self.runtime.keep(bytes)?;
                    Ok(copy?)
                }
                Err(error) => Err(error.clone()),
            };
            let is_secret = *is_secret;
            cell.get_or_init(|| Tracked { value, is_secret });
        }
        Ok(())
    }

    /// Evaluates an expression that must give a bool.
    pub fn evaluate_bool(&self, expression: &'a Expression) -> Result<bool, Error> {
        match self.runtime.transient(|| self.evaluate(expression))? {
            Val::Bool(value) => Ok(value),
            other => Err(Error::invalid(format!(
                "the expression must give a bool, but gives {}",
                other.type_name()
            ))),
        }
    }

    /// Evaluates a message expression. Returns `None` if the text is derived from a Secret. Null
    /// counts as the empty string.
    pub fn evaluate_message(&self, expression: &'a Expression) -> Result<Option<String>, Error> {
        let Tracked { value, is_secret } = self.runtime.secrets.track(|| self.evaluate(expression));
        match value? {
            Val::Text(_) if is_secret => Ok(None),
            Val::Text(text) => Ok(Some(text.to_string())),
            Val::Null => Ok(Some(String::new())),
            other => Err(Error::invalid(format!(
                "the expression must give a string, but gives {}",
                other.type_name()
            ))),
        }
    }

    /// Evaluates an expression, and converts its result to JSON.
    pub fn evaluate_json(&self, expression: &'a Expression) -> Result<Value, Error> {
        within_depth(self.evaluate(expression)?.to_json(&self.new_meter())?)
    }

    fn evaluate(&self, expression: &'a Expression) -> EvalResult<'a> {
        let secrets = &self.runtime.secrets;
        secrets.redact_errors(|| {
            secrets.record_read_if(self.host.exposes_secret(expression));
            let evaluator = Evaluator {
                activation: self,
                meter: self.new_meter(),
            };
            let value = evaluator.eval(&expression.root, None)?;

            // Operators such as `||` can absorb the error for an exceeded cost limit. This last
            // step raises it again.
            evaluator.meter.spend(1)?;
            Ok(value)
        })
    }

    /// Returns the value of the variable at `index`, and evaluates it if this is the first read.
    pub(super) fn variable(&self, index: usize) -> EvalResult<'a> {
        let (Some(variable), Some(cell)) = (self.variables.get(index), self.cache.get(index))
        else {
            return Err(Error::invalid("no such variable"));
        };

        let secrets = &self.runtime.secrets;
        if let Some(saved) = self.saved.and_then(|saved| saved.0.get(index)?.get()) {
            secrets.record_read_if(saved.is_secret);
            return saved.value.clone();
        }
        let cached = cell.get_or_init(|| secrets.track(|| self.evaluate_variable(variable)));
        secrets.record_read_if(cached.is_secret);
        cached.value.clone()
    }

    fn evaluate_variable(&self, variable: &'a Variable) -> EvalResult<'a> {
        let (result, allocated) = self.runtime.measure(|| self.evaluate(&variable.expression));
        if result.as_ref().is_ok_and(Val::owns_memory) {
            self.cache_memory.add(allocated, self.runtime)?;
        }

        let to_json = || result.clone()?.to_json(&Meter::detached(COST_LIMIT_STEPS));
        self.host.trace_variable(&variable.name, &to_json);
        result.map_err(|error| self.host.variable_error(&variable.name, error))
    }

    fn new_meter(&self) -> Meter<'a> {
        Meter::new(self.runtime, self.cost_limit)
    }
}
