//! ConfigurationPolicies: at admission, and over stored objects as a pure plan.
//!
//! ```text
//! Planner::plan(part) -> Plan -> the caller makes its writes -> Report::merge -> Report::updates, Report::detached
//!          ^                                                         |
//!          +---------------- Report::affected(changed object) <------+
//! ```
//!
//! A [`Report`] keeps an entry for each [`Part`] of a policy, with the lookups that it made. So a
//! changed object leads to the few parts that read it, and only those are planned again.

mod admission;
mod compare;
mod evaluate;
mod events;
mod message;
mod outcome;
mod part;
mod plan;
pub mod related;
mod report;
mod status;
#[cfg(test)]
pub mod tests;
pub mod write;

pub(super) use self::admission::run;
pub use self::outcome::RetryClass;
pub use self::part::Part;
pub use self::plan::{Options, Plan, Planner};
pub use self::report::Report;
pub use self::status::Update;
