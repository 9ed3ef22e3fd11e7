//! Rekor, the transparency log of signatures.
//!
//! ```text
//! a layer or a bundle --.             .--body.rs--> it describes this very signature
//!                       +--> Entry ---+
//! Rekor --lookup.rs-----'             '-----------> a trusted log has promised or proved to hold it
//! ```

mod body;
mod lookup;

use jiff::Timestamp;
use sigstore_types::{Checkpoint, Sha256Hash};

pub(super) use self::body::hash_name;
pub(super) use self::lookup::look_up;
use super::signature::{Form, Signature};
use super::signer::Signed;
use crate::encoding::to_base64;
use crate::trust::Log;

/// Witnesses add their signatures to a checkpoint, after the log's own.
const CHECKPOINT_SIGNATURES: usize = 32;

pub struct Entry {
    pub body: Vec<u8>,
    pub log_id: Vec<u8>,
    pub promise: Option<Promise>,
    pub proof: Option<Proof>,
}

/// Rekor v1's signed entry timestamp, which is all that vouches for an entry's time.
pub struct Promise {
    pub integrated_time: u64,
    pub log_index: u64,
    pub signature: Vec<u8>,
}

/// An inclusion proof.
pub struct Proof {
    /// The place in this tree. In a log with shards, it is not the entry's `logIndex`.
    pub index: u64,
    pub tree_size: u64,
    pub root_hash: Vec<u8>,
    pub hashes: Vec<Vec<u8>>,
    pub checkpoint: String,
}

/// Checks that one of the entries holds, and returns the earliest time that a log vouches for.
pub(super) fn verify(
    entries: &[Entry],
    signature: &Signature,
    signed: &Signed<'_>,
    logs: &[Log],
) -> Result<Option<Timestamp>, String> {
    let mut times = Vec::new();
    let mut cause = String::new();
    for entry in entries {
        let result = body::check(&entry.body, &signature.content, signed);
        match result.and_then(|()| entry.verify(signature.form, logs)) {
            Ok(time) => times.push(time),
            Err(error) => cause = error,
        }
    }
    if times.is_empty() {
        return Err(cause);
    }
    Ok(times.into_iter().flatten().min())
}

impl Entry {
    fn verify(&self, form: Form, logs: &[Log]) -> Result<Option<Timestamp>, String> {
        let logs: Vec<&Log> = logs
            .iter()
            .filter(|log| log.answers_to(&self.log_id))
            .collect();
        if logs.is_empty() {
            let id = hex::encode(&self.log_id);
            return Err(format!(
                "the transparency log {id} is not in the trusted root"
            ));
        }
        match &self.proof {
            // Every entry outside a bundle has a promise, which is enough there.
            None if form == Form::Bundle => {
                return Err("the log entry has no inclusion proof".into());
            }
            None => {}
            Some(proof) => {
                proof.check_inclusion(&self.body)?;
                if form == Form::Bundle || !proof.checkpoint.is_empty() {
                    proof.check_checkpoint(&logs)?;
                }
            }
        }
        match &self.promise {
            Some(promise) => self.check_promise(promise, &logs).map(Some),
            None if form == Form::Bundle => Ok(None),
            None => Err("the log entry has no signed entry timestamp".into()),
        }
    }

    fn check_promise(&self, promise: &Promise, logs: &[&Log]) -> Result<Timestamp, String> {
        let seconds = i64::try_from(promise.integrated_time).ok();
        let time = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
        let time = time.ok_or("the log entry's time is out of range")?;
        // This is canonical JSON: the keys are sorted, and no value needs an escape.
        let signed = format!(
            r#"{{"body":"{}","integratedTime":{},"logID":"{}","logIndex":{}}}"#,
            to_base64(&self.body),
            promise.integrated_time,
            hex::encode(&self.log_id),
            promise.log_index,
        );
        let mut signers = logs
            .iter()
            .filter(|log| log.has_signed(signed.as_bytes(), &promise.signature))
            .peekable();
        if signers.peek().is_none() {
            return Err("no trusted transparency log signed the log entry".into());
        }
        if !signers.any(|log| log.period.contains(time)) {
            return Err(format!(
                "the transparency log's key was not valid at {time}"
            ));
        }
        Ok(time)
    }
}

impl Proof {
    fn check_inclusion(&self, body: &[u8]) -> Result<(), String> {
        let invalid = |cause: &dyn std::fmt::Display| format!("invalid inclusion proof: {cause}");
        let hash = |bytes: &Vec<u8>| {
            Sha256Hash::try_from(bytes.as_slice()).map_err(|error| invalid(&error))
        };
        let hashes = self
            .hashes
            .iter()
            .map(hash)
            .collect::<Result<Vec<_>, _>>()?;
        let leaf = sigstore_merkle::hash_leaf(body);
        let root = hash(&self.root_hash)?;
        sigstore_merkle::verify_inclusion_proof(&leaf, self.index, self.tree_size, &hashes, &root)
            .map_err(|error| invalid(&error))
    }

    fn check_checkpoint(&self, logs: &[&Log]) -> Result<(), String> {
        let checkpoint = Checkpoint::from_text(&self.checkpoint)
            .map_err(|error| format!("the inclusion proof has no usable checkpoint: {error}"))?;
        if checkpoint.tree_size() != self.tree_size
            || *checkpoint.root_hash().as_bytes() != *self.root_hash
        {
            return Err("the checkpoint is for another tree than the inclusion proof".into());
        }
        let note = checkpoint.signed_data();
        for line in checkpoint.signatures().iter().take(CHECKPOINT_SIGNATURES) {
            if logs
                .iter()
                .any(|log| log.has_signed(note, line.signature.as_bytes()))
            {
                return Ok(());
            }
        }
        Err("no trusted transparency log signed the checkpoint".into())
    }
}
