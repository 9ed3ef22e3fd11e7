//! Evaluates compiled rules against a request, and returns verdicts, the patched object, and the
//! objects to write.
//!
//! The webhook, the controllers and the command line all use this evaluator. It does no I/O: when
//! a rule needs cluster data that has not been fetched, evaluation returns a
//! [`Need`](lintel_expr::lookup::Need), and the caller fetches the data and evaluates again.
//!
//! ```text
//! request.rs   the Request
//! engine.rs    for each policy and rule that is indexed under the request's kind:
//! rule.rs        1. matching.rs     does the rule select the request?
//!                2. conditions.rs   do its preconditions hold?
//!                3. exceptions.rs   does a PolicyException apply?
//!                4. validate/, mutate/, generate/ or cleanup/ evaluates its body
//!                5. retained.rs     bounds the size of the result
//! finding.rs   one Finding for each rule that applied
//! ```
//!
//! JMESPath expressions read their variables from `scope/`, which loads them with `context/`.
//! Each rule type has its CEL form in its own `cel.rs`, and those share `cel/`. Rule types also
//! share `foreach.rs`, `objects.rs` and `errors.rs`. `images/` has all that concerns images.
//!
//! This is the hot path of every admission request. A rule that passes builds no message and no
//! field path.

mod cel;
mod cleanup;
mod conditions;
mod context;
mod engine;
mod errors;
mod exceptions;
mod finding;
mod foreach;
mod generate;
mod images;
pub(crate) mod matching;
mod mutate;
pub mod mutation_annotations;
mod objects;
mod request;
mod retained;
mod rule;
pub(crate) mod scope;
#[cfg(test)]
mod tests;
mod validate;

pub use self::cleanup::CleanupVerdict;
pub use self::engine::{Engine, Evaluation, Mode};
pub(crate) use self::errors::PartialErrors;
pub use self::finding::{Failure, Finding, Passed, Skipped, Status, Verdict, Write, WriteKind};
pub use self::request::{Request, synthetic_request};
pub(crate) use self::rule::{Effects, RuleResult};
