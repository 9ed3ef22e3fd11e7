//! The functions that ask a registry. They only read their arguments: the [`Host`] has the policy's
//! attestors and credentials.
//!
//! [`Host`]: crate::cel::Host

use super::{Call, EvalResult, Function, Val, function};
use crate::Error;

pub const METADATA: &[Function] = &[function("image.getMetadata", 1..=1, metadata)];

pub const VERIFICATION: &[Function] = &[
    function("getImageData", 1..=1, metadata),
    function("verifyImageSignatures", 2..=2, |call| {
        call.host().call_registry(ImageCall::VerifySignatures {
            image: call.text(0)?,
            attestors: attestor_names(call, 1)?,
        })
    }),
    function("verifyAttestationSignatures", 3..=3, |call| {
        call.host().call_registry(ImageCall::VerifyAttestations {
            image: call.text(0)?,
            attestation: call.text(1)?,
            attestors: attestor_names(call, 2)?,
        })
    }),
    function("extractPayload", 2..=2, |call| {
        call.host().call_registry(ImageCall::ExtractPayload {
            image: call.text(0)?,
            attestation: call.text(1)?,
        })
    }),
];

/// A call of one of these functions. Attestors and attestations are given by name.
pub enum ImageCall<'c> {
    Metadata {
        image: &'c str,
    },
    VerifySignatures {
        image: &'c str,
        attestors: Vec<String>,
    },
    VerifyAttestations {
        image: &'c str,
        attestation: &'c str,
        attestors: Vec<String>,
    },
    ExtractPayload {
        image: &'c str,
        attestation: &'c str,
    },
}

pub fn is_for_image_policies(name: &str) -> bool {
    VERIFICATION.iter().any(|function| function.name == name)
}

fn metadata<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let image = call.text(0)?;
    call.host().call_registry(ImageCall::Metadata { image })
}

/// Reads a list of the values of `attestors`, each of which is a map with a `name`.
fn attestor_names(call: &Call, index: usize) -> Result<Vec<String>, Error> {
    let name_of = |attestor: Val| {
        if let Val::Map(fields) = attestor
            && let Some(Val::Text(name)) = fields.field("name")
        {
            return Ok(name.to_string());
        }
        Err(call.error("the list must hold attestors, such as `attestors.NAME`"))
    };
    call.list(index)?.iter().map(name_of).collect()
}
