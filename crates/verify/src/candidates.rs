//! Runs the checks of several signatures, a few at a time.

use futures::{StreamExt, stream};
use lintel_object::image::oci::Failure;

use crate::rejection::{Rejection, Rejections};
use crate::{Verified, earlier, limits};

/// Returns the first check to pass, and adds those that failed before it to `rejections`.
pub async fn first_to_pass<T>(
    checks: Vec<impl Future<Output = Result<T, Rejection>>>,
    rejections: &mut Rejections,
) -> Option<T> {
    let mut results = stream::iter(checks).buffer_unordered(limits::CONCURRENT_CHECKS);
    while let Some(result) = results.next().await {
        match result {
            Ok(passed) => return Some(passed),
            Err(rejection) => rejections.add(rejection),
        }
    }
    None
}

/// What an attestation turned out to be.
pub enum Attestation {
    Wanted(Verified<Vec<u8>>),
    /// It claims this other type, so its signature was not checked.
    OtherType(String),
}

pub struct Statements {
    pub verified: Verified<Vec<Vec<u8>>>,
    pub other_types: Vec<String>,
}

/// Returns the statements of all the checks that pass, in order. Fails if one could not be
/// checked, because that may be the statement that breaks a condition.
pub async fn all_statements(
    checks: Vec<impl Future<Output = Result<Attestation, Rejection>>>,
    rejections: &mut Rejections,
) -> Result<Statements, Failure> {
    rejections.ensure_definite()?;
    let mut verified = Verified {
        value: Vec::new(),
        valid_until: None,
    };
    let mut other_types = Vec::new();
    let mut bytes = 0;
    let mut results = stream::iter(checks).buffered(limits::CONCURRENT_CHECKS);
    while let Some(result) = results.next().await {
        match result {
            Ok(Attestation::Wanted(statement)) => {
                bytes += statement.value.len();
                limits::check(bytes, limits::STATEMENTS_BYTES, "bytes of attestations")?;
                verified.valid_until = earlier(verified.valid_until, statement.valid_until);
                verified.value.push(statement.value);
            }
            Ok(Attestation::OtherType(name)) => other_types.push(name),
            Err(rejection) => rejections.add(rejection),
        }
        rejections.ensure_definite()?;
    }
    Ok(Statements {
        verified,
        other_types,
    })
}

/// The message for an image with no attestation of a type. The misspelling is Kyverno's, and
/// people search for it.
pub fn type_not_found(predicate_type: &str) -> String {
    format!("attestions not found for predicate type {predicate_type}")
}
