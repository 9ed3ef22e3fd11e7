//! What every dialect compiles into. The model cannot be malformed, and holds nothing that depends
//! on a request.
//!
//! ```text
//! PolicySet (set.rs) --> Policy (policy.rs) --> Rule (rule.rs) --> RuleBody
//!        |                  |                      |                  '--> Program (cel.rs)
//!        |                  |                      '--> Filters (selection.rs), Constraints
//!        |                  '--> PolicyId (id.rs) --> PolicyKind (kind.rs) --> Semantics
//!        '--> Exception (exception.rs)
//! ```
//!
//! `reads.rs` works out which parts of a request a rule may read, and `object_reads.rs` which fields
//! of its objects. From those, `needs.rs` decides what is parsed. `schedule.rs` has the cron
//! schedules of the policies that delete. `ocm/` has the compiled form of a ConfigurationPolicy, and
//! `images/` that of the checks of images.

pub mod cel;
pub mod constraints;
mod exception;
mod id;
pub mod images;
mod kind;
mod needs;
mod object_reads;
pub mod ocm;
mod policy;
mod reads;
mod rule;
pub mod schedule;
mod selection;
mod semantics;
mod set;

pub use self::exception::{CelException, ExceptedRules, Exception, ExceptionId, PolicyReference};
pub use self::id::PolicyId;
pub use self::kind::{PolicyKind, Scope};
pub use self::policy::{FailurePolicy, Policy, ReportSettings, WebhookSettings, digest};
pub(crate) use self::reads::Analysis;
pub use self::reads::RequestParts;
pub use self::rule::*;
pub use self::selection::{Filter, Filters, Operation, Subject};
pub use self::semantics::*;
pub use self::set::PolicySet;
