//! Verifies the signatures and attestations of images, without I/O of its own.

mod source;

use jiff::Timestamp;
use lintel_object::image::attestor::{Attestor, SignedManifest};
use lintel_object::image::oci::{Failure, Repository};

pub use self::source::{Download, Source};

#[derive(Clone, Debug, PartialEq)]
pub struct Verified<T> {
    pub value: T,
    pub valid_until: Option<Timestamp>,
}

#[derive(Debug)]
pub struct TrustedRoot;

fn unbuilt<T>() -> Result<T, Failure> {
    Err(Failure::Unavailable("verification is not built".into()))
}

impl TrustedRoot {
    pub fn from_json(_: &[u8]) -> Result<Self, Failure> {
        unbuilt()
    }
}

pub async fn verify_signatures(
    _: &impl Source,
    _: &Repository,
    _: &str,
    _: &Attestor,
) -> Result<Verified<()>, Failure> {
    unbuilt()
}

pub async fn verify_attestations(
    _: &impl Source,
    _: &Repository,
    _: &str,
    _: Option<&Attestor>,
    _: &str,
) -> Result<Verified<Vec<Vec<u8>>>, Failure> {
    unbuilt()
}

pub async fn verify_manifest(
    _: &impl Source,
    _: &SignedManifest,
    _: &Attestor,
) -> Result<Vec<String>, Failure> {
    unbuilt()
}

pub async fn fetch_trusted_root(
    _: &impl Download,
    _: &str,
    _: &str,
    _: Timestamp,
) -> Result<TrustedRoot, Failure> {
    unbuilt()
}
