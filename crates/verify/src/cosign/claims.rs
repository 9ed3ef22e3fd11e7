//! What the signed content says about an image.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::signature::Content;
use crate::encoding::{self, ValueCount};
use crate::limits;
use crate::rejection::Rejection;

const STATEMENT: &str = "in-toto statement";

type Annotations = Map<String, Value>;

/// Checks that the content is about `digest`, and has the wanted annotations.
pub fn check(
    content: &Content,
    digest: &str,
    wanted: &BTreeMap<String, String>,
) -> Result<(), Rejection> {
    let annotations = match content {
        Content::SimpleSigning(json) => of_payload(json, digest)?,
        Content::Envelope(envelope) => of_statement(envelope.statement(), digest)?,
        Content::Artifact(_) => Annotations::new(),
    };
    for (key, expected) in wanted {
        let found = annotations.get(key);
        if found.and_then(Value::as_str) != Some(expected) {
            let found = found.map(lintel_object::json::text);
            return Err(Rejection::annotation(key, expected, found.as_deref()));
        }
    }
    Ok(())
}

pub fn predicate_type(statement: &[u8]) -> Result<String, String> {
    let statement: Statement<IgnoredAny> = encoding::large_json(statement, STATEMENT)?;
    Ok(statement.predicate_type)
}

/// The repository in `critical.identity` is not compared, so that an image can be mirrored.
fn of_payload(json: &[u8], digest: &str) -> Result<Annotations, String> {
    let payload: SimpleSigning = encoding::json(json, "signed payload")?;
    let signed = payload.critical.image.digest;
    if signed != digest {
        return Err(format!("the signature is for another digest, {signed}"));
    }
    Ok(payload.optional.unwrap_or_default())
}

fn of_statement(json: &[u8], digest: &str) -> Result<Annotations, Rejection> {
    // The predicate may be of any size, so the subjects are measured on their own.
    let measured: Statement<ValueCount> = encoding::large_json(json, STATEMENT)?;
    limits::check(
        measured.subject.0,
        limits::SUBJECT_VALUES,
        "values in a statement's subjects",
    )?;
    let statement: Statement<Vec<StatementSubject>> = encoding::large_json(json, STATEMENT)?;
    let (algorithm, hex) = digest.split_once(':').unwrap_or_default();
    let mut subjects = statement.subject.into_iter();
    let subject = subjects.find(|subject| {
        subject
            .digest
            .get(algorithm)
            .is_some_and(|signed| signed == hex)
    });
    let subject = subject.ok_or("no subject of the statement has the image's digest")?;
    Ok(subject.annotations.unwrap_or_default())
}

#[derive(Deserialize)]
struct SimpleSigning {
    #[serde(alias = "Critical")]
    critical: Critical,
    #[serde(alias = "Optional")]
    optional: Option<Annotations>,
}

#[derive(Deserialize)]
struct Critical {
    #[serde(alias = "Image")]
    image: SignedImage,
}

#[derive(Deserialize)]
struct SignedImage {
    /// The first releases of cosign wrote capitals, and Go's JSON still reads them.
    #[serde(rename = "docker-manifest-digest", alias = "Docker-manifest-digest")]
    digest: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<Subjects> {
    predicate_type: String,
    subject: Subjects,
}

#[derive(Deserialize)]
struct StatementSubject {
    #[serde(default)]
    digest: BTreeMap<String, String>,
    annotations: Option<Annotations>,
}
