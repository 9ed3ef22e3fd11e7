//! Cost accounting for one expression.

use std::cell::Cell;

use crate::{Error, Runtime};

/// Charges the work of one expression against its own cost limit, and against the rule's budget.
pub struct Meter<'a> {
    runtime: Option<&'a Runtime<'a>>,
    steps_left: Cell<usize>,
}

impl<'a> Meter<'a> {
    pub fn new(runtime: &'a Runtime<'a>, max_steps: usize) -> Self {
        Self {
            runtime: Some(runtime),
            steps_left: Cell::new(max_steps),
        }
    }

    /// A meter that charges no rule. It is for tracing and explaining, which must not change a
    /// rule's outcome.
    pub fn detached(max_steps: usize) -> Self {
        Self {
            runtime: None,
            steps_left: Cell::new(max_steps),
        }
    }

    pub fn spend(&self, steps: usize) -> Result<(), Error> {
        let Some(left) = self.steps_left.get().checked_sub(steps) else {
            self.steps_left.set(0);
            return Err(Error::invalid(
                "operation cancelled: actual cost limit exceeded",
            ));
        };
        self.steps_left.set(left);
        self.runtime.map_or(Ok(()), |runtime| runtime.spend(steps))
    }

    /// Charges for memory that steps do not account for. Kubernetes has no such cost, so it only
    /// counts against the rule's budget.
    pub fn allocate(&self, bytes: usize) -> Result<(), Error> {
        self.runtime
            .map_or(Ok(()), |runtime| runtime.allocate(bytes))
    }

    /// Charges one step for every 16 bytes.
    pub fn spend_on_text(&self, bytes: usize) -> Result<(), Error> {
        self.spend(bytes / 16)
    }
}
