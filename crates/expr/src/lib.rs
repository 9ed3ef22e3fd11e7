//! Expressions, compiled once and evaluated over borrowed JSON.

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
pub mod variables;

pub use self::context::{Budget, EngineConfig, EvalContext, RetainedMemory};
pub use self::runtime::{Error, Kept, Runtime};
