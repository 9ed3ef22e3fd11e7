//! Evaluates ConfigurationPolicies, without I/O.
//!
//! `admission.rs` evaluates one admission request. The other files serve the controller and
//! `lintel dryrun`, which evaluate a policy against the objects in a cluster:
//!
//! ```text
//! Part (part.rs)
//!   --> plan.rs      finds the namespaces and objects that each template targets
//!   --> evaluate.rs  renders the template for one target
//!   --> compare.rs   compares it with the object, which gives an Outcome (outcome.rs)
//!   --> write.rs     gives the caller the writes to make, and takes their results
//!   --> report.rs    merges the Plan into the policy's Report
//!         +--> related.rs  decides which objects to prune
//!         '--> status.rs   builds the status, with message.rs, related_status.rs and events.rs
//! ```
//!
//! A [`Report`] keeps an entry for each [`Part`] of a policy, with the lookups that it made. When a
//! watched object changes, only the parts that read that object are planned again.

mod admission;
mod compare;
mod evaluate;
mod events;
mod message;
mod outcome;
mod part;
mod plan;
pub mod related;
mod related_status;
mod report;
mod status;
#[cfg(test)]
mod tests;
pub mod write;

pub(super) use self::admission::evaluate_admission;
pub use self::outcome::RetryClass;
pub use self::part::Part;
pub use self::plan::{Options, Plan, Planner};
pub use self::related::NO_NAME;
pub use self::report::Report;
pub use self::status::{PreviousStatus, StatusUpdate, related_digest};
