//! Compiles policies and evaluates them, without I/O.

pub mod dialect;
pub mod eval;
#[cfg(test)]
mod fuzz;
pub mod model;
pub mod ocm;
pub mod report;
pub mod trace;
