//! The results in a PolicyReport.
//!
//! `scan.rs` evaluates a stored object for the background scan. `results.rs` turns each finding,
//! from a scan or from admission, into a result. `stored.rs` merges new results with those that a
//! report already has. The server writes the report.

mod results;
mod scan;
mod stored;

pub use self::results::{to_result, to_result_with};
pub use self::stored::{ResultKey, find_rule, is_same_result, merge_results, result_key, summary};

/// The `source` of the results of classic policies.
const CLASSIC_SOURCE: &str = "kyverno";
/// The start of the `source` of Kyverno's CEL policies, as in `KyvernoValidatingPolicy`.
const CEL_SOURCE_PREFIX: &str = "Kyverno";
