//! Kubernetes objects as plain JSON, and the small formats that appear inside them.
//!
//! Every other lintel crate builds on this one. It does no I/O.
//!
//! ```text
//! bytes --json.rs, yaml/--> Value --decode.rs--> typed structs, or a FieldError (error.rs)
//!                             |
//!                             +-- fields.rs        reads and writes nested fields
//!                             +-- path.rs          names the position of a field
//!                             +-- id.rs, kinds.rs  identify the object and its kind
//! ```
//!
//! `partial/` parses an AdmissionReview or a list without the parts that nothing reads.
//!
//! The formats inside objects and policies each have a file: `quantity.rs`, `selector.rs`,
//! `image/`, `glob.rs`, `anchor.rs`, `ttl.rs`, and `go/` for Go's durations, times, paths and
//! regular expressions.

mod anchor;
pub mod decode;
mod error;
mod fields;
pub mod glob;
pub mod go;
mod hash;
mod id;
pub mod image;
pub mod json;
pub mod kinds;
pub mod partial;
mod path;
pub mod quantity;
pub mod selector;
#[cfg(test)]
mod testing;
pub mod ttl;
pub mod yaml;

pub use self::anchor::Anchor;
pub use self::error::{FieldError, closest};
pub use self::fields::{Fields, NULL};
pub use self::go::path::clean_path;
pub use self::hash::{digest, short_hash};
pub use self::id::{ObjectId, Revision};
pub use self::path::{Address, FieldPath, Step, Trail};

/// The maximum nesting depth of a request, file or expression. Recursive functions rely on this
/// limit to stay within the stack.
pub const MAX_DEPTH: usize = 512;

/// Stands for the variables in an *outline*: what is known of a policy's value without a request.
pub const UNKNOWN: &str = "lintel0unknown0";

/// The thread stack size, in bytes, that recursion to [`MAX_DEPTH`] needs, even in a debug build.
/// Only the pages that are used take memory.
pub const STACK_SIZE: usize = 32 << 20;
