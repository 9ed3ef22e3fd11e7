//! Everything that rules do with container images.
//!
//! ```text
//! verifyImages           classic.rs --> entry.rs --> attestations.rs --> attestors.rs --+
//! validate.manifests     manifests.rs (manifest_diff.rs) --------------> attestors.rs --+
//! ImageValidatingPolicy  cel.rs --> cel_functions.rs -----------------------------------+
//! imageRegistry, image.getMetadata   metadata.rs ---------------------------------------+
//!                                                                   registry.rs <-------'
//! ```
//!
//! `extract.rs` finds an object's images, and `changes.rs` writes digests and annotations into it.
//! `updates.rs` has the requests that must be left as they are.
//!
//! A rule that pins images runs twice for a request. The mutating webhook resolves each tag once,
//! verifies that digest and pins it. The validating webhook verifies the final object again, which
//! the cache answers, so nothing that the object says about itself has to be believed.

mod attestations;
mod attestors;
pub mod cel;
mod cel_functions;
mod changes;
pub mod classic;
mod entry;
pub mod extract;
mod manifest_diff;
pub mod manifests;
pub mod metadata;
mod registry;
mod updates;

use lintel_expr::Error;
use lintel_expr::secrets::HIDDEN;
use lintel_object::Fields;

pub use self::cel_functions::ImageFunctions;
pub use self::changes::ImageChanges;
use super::scope::Scope;
use super::{Effects, Failure, RuleResult, Verdict};
use crate::model::Check;
use crate::trace::{Site, Topic};

/// The step of a rule in [`Phase::VerifyImages`](crate::model::Phase::VerifyImages).
pub fn verify_and_pin(check: &Check, scope: &Scope, effects: &mut Effects) -> RuleResult {
    match check {
        _ if updates::only_releases_object(scope) => Ok(None),
        Check::Images(entries) => classic::verify_and_pin(entries, scope, effects),
        Check::ImagesInCel(program) => cel::pin(program, scope, effects),
        _ => Ok(None),
    }
}

/// The result of a check that a registry takes part in.
type Verification<T = ()> = Result<T, Unverified>;

/// Why something is not verified.
#[derive(Clone, Debug)]
struct Unverified {
    /// False if lintel could not find out, as in an outage.
    is_certain: bool,
    cause: String,
}

impl Unverified {
    fn certain(cause: impl ToString) -> Self {
        Self {
            is_certain: true,
            cause: cause.to_string(),
        }
    }

    fn uncertain(cause: impl ToString) -> Self {
        Self {
            is_certain: false,
            cause: cause.to_string(),
        }
    }

    fn reworded(self, word: impl FnOnce(&str) -> String) -> Self {
        Self {
            cause: word(&self.cause),
            ..self
        }
    }
}

/// Turns the error of an expression into a result, so that it cannot hide the failure of another
/// image.
fn contain_error<T>(result: Result<Verification<T>, Error>) -> Result<Verification<T>, Error> {
    match result {
        Err(error) if error.is_local() => Ok(Err(Unverified::uncertain(error))),
        other => other,
    }
}

/// The verdict for some unverified images, or `None` if there are none.
///
/// A certain failure wins over an error. Otherwise `failurePolicy: Ignore` would admit an unsigned
/// image beside any image whose registry is down.
fn worst_verdict(unverified: Vec<Unverified>, scope: &Scope) -> Option<Verdict> {
    let is_certain = unverified.iter().map(|one| one.is_certain).max()?;
    let mut causes: Vec<_> = unverified
        .into_iter()
        .filter(|one| one.is_certain == is_certain)
        .map(|one| one.cause)
        .collect();
    causes.dedup();
    // The images of a Secret are among its values.
    let message = if scope.request.subject().is_secret() {
        format!("unverified image {HIDDEN}")
    } else {
        causes.join("; ")
    };
    Some(if is_certain {
        Verdict::Fail(Failure::new(message, scope.disclosure()))
    } else {
        Verdict::Error(message)
    })
}

fn trace(scope: &Scope, holds: Option<bool>, text: impl FnOnce() -> String) {
    if let Some(tracer) = scope.tracer()
        && !tracer.is_confidential()
    {
        tracer.record(Topic::Image, holds, Site::Rule, text());
    }
}
