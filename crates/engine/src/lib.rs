//! Compiles policies and evaluates them, without I/O.
//!
//! ```text
//! document --dialect/--> model/ --+--eval/--> findings, a patch, writes --report/--> results
//!                                 |    '--trace/--> why each rule decided as it did
//!                                 '--ocm/--> a ConfigurationPolicy's status and writes
//! ```
//!
//! - `dialect/` has one front end for each family of policy kinds. Whatever can be rejected is
//!   rejected there, with its place in the document.
//! - `model/` is what they all compile into: a `PolicySet` of policies and their rules.
//! - `eval/` evaluates the rules against one request. The webhook, the controllers and the command
//!   line all use it.
//! - `ocm/` plans a ConfigurationPolicy against the objects in a cluster.
//!
//! Data from outside the request is asked for through [`lintel_expr::lookup`].

#![cfg_attr(
    test,
    allow(clippy::disallowed_methods, reason = "tests may read files")
)]

pub mod dialect;
pub mod eval;
#[cfg(test)]
mod fuzz;
pub mod model;
pub mod ocm;
pub mod report;
pub mod trace;
