//! The expression languages of policies. An expression is compiled once, when its policy loads, and
//! is evaluated over borrowed JSON without any I/O.
//!
//! ```text
//! variables/ ({{ }}) --+
//! assertion.rs --------+--> jmespath/ --+
//!                           cel/ -------+--> runtime.rs --> lookup/
//!                           gotemplate/ +
//! ```
//!
//! - `jmespath/`, `cel/` and `gotemplate/` each compile and evaluate one language. None imports
//!   another: they share `stdlib/` and `regexp_cache.rs`.
//! - `runtime.rs` charges every evaluation against the step and memory budgets of its rule.
//! - `context.rs` holds what all rules of a request share: the clock, the settings and the answers
//!   to lookups. `overrides.rs` holds the values that a test gives in their place.
//! - `lookup/` supplies cluster data. If a lookup has no answer yet, evaluation stops, and the
//!   caller fetches the data and evaluates again.
//! - `reads.rs` describes which paths an expression may read. `secrets.rs` uses that to keep the
//!   values of Secrets out of messages.
//! - `memory.rs` shares the memory of the process between concurrent requests.

#![cfg_attr(
    test,
    allow(clippy::disallowed_methods, reason = "tests may read files")
)]

pub mod assertion;
pub mod cel;
mod context;
pub mod gotemplate;
pub mod jmespath;
pub mod lookup;
pub mod memory;
pub mod overrides;
pub mod reads;
mod regexp_cache;
mod runtime;
pub mod secrets;
mod stdlib;
pub mod variables;

pub use self::context::{Budget, EngineConfig, EvalContext, RetainedMemory};
pub use self::runtime::{Error, Kept, Runtime};
pub use self::stdlib::within_depth;
