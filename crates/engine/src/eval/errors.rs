//! Ways to continue after an error.
//!
//! A *local* error ([`Error::is_local`]) belongs to one expression, such as a missing key, and a
//! rule may recover from it. The other errors are a pending lookup and an exhausted budget, which
//! must always reach the engine.

use lintel_expr::lookup::Need;
use lintel_expr::{Budget, Error, Runtime};

/// Turns a local error into `None`, and passes any other error on.
pub fn ignore_local_error<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_local() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Whether an error comes only from the policy's text and the object, so that it would occur again.
/// `failed_lookups` is the runtime's count from before the expression was evaluated.
pub fn is_repeatable(error: &Error, failed_lookups: usize, runtime: &Runtime) -> bool {
    error.is_local() && runtime.failed_lookups() == failed_lookups
}

/// A collector for the errors of the independent parts of a rule, such as the elements of a
/// `foreach`.
///
/// An error in one part does not stop the other parts, and the lookups of all parts are fetched in
/// one round.
#[derive(Default)]
pub(crate) struct PartialErrors {
    need: Need,
    first_error: Option<Error>,
}

impl PartialErrors {
    /// Stores a local error or a pending lookup, and returns `None` for it. An exhausted budget
    /// ends the whole rule, so it is returned as an error.
    pub(crate) fn record<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Error::Need(need)) if need.budget == Budget::Inline => {
                self.need.add(need);
                Ok(None)
            }
            Err(error) if error.is_local() => {
                self.first_error.get_or_insert(error);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Fails with the pending lookups if there are any, and otherwise with the first stored error.
    pub(crate) fn finish(self) -> Result<(), Error> {
        self.need.or(())?;
        match self.first_error {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
