//! Counts the attestors of a classic rule that have verified something.

use std::borrow::Cow;
use std::sync::Arc;

use lintel_expr::Error;
use lintel_object::image::attestor::{Attestor, Signer};

use super::{Unverified, Verification, trace};
use crate::eval::PartialErrors;
use crate::eval::scope::Scope;
use crate::model::images::{AttestorEntry, AttestorSet, AttestorSets};

/// Verifies one thing with one attestor.
pub type Verify<'v> = &'v mut dyn FnMut(&Arc<Attestor>) -> Result<Verification, Error>;

/// A set that too few of its entries hold for.
pub struct UnmetSet {
    pub verified: usize,
    pub required: usize,
    /// Each entry that did not hold, with its path and its cause.
    pub why: Unverified,
}

/// Returns the first set that certainly does not hold, or else the first that may not. `path` is
/// what stands before `.attestors` in messages.
pub fn first_unmet(
    sets: &AttestorSets,
    path: &str,
    scope: &Scope,
    verify: Verify,
) -> Result<Option<UnmetSet>, Error> {
    let mut errors = PartialErrors::default();
    let mut unmet = Vec::new();
    for (index, set) in render(sets, scope)?.iter().enumerate() {
        let path = format!("{path}.attestors[{index}]");
        unmet.extend(
            errors
                .record(check_set(set, &path, scope, verify))?
                .flatten(),
        );
    }
    errors.finish()?;
    Ok(unmet.into_iter().min_by_key(|set| !set.why.is_certain))
}

fn render<'s>(sets: &'s AttestorSets, scope: &Scope) -> Result<Cow<'s, [AttestorSet]>, Error> {
    let (template, settings) = match sets {
        AttestorSets::Fixed(sets) => return Ok(sets.into()),
        AttestorSets::Variable(template, settings) => (template, settings),
    };
    let decoded = scope.runtime().secrets.redact_errors(|| {
        let raw = template.render_owned(scope)?;
        AttestorSet::decode_all(&raw, settings).map_err(Error::invalid)
    });
    let sets = decoded.map_err(|error| error.during("failed to substitute variables"))?;
    Ok(sets.into())
}

/// The lookups of all entries are asked for together, although the first few may be enough.
fn check_set(
    set: &AttestorSet,
    path: &str,
    scope: &Scope,
    verify: Verify,
) -> Result<Option<UnmetSet>, Error> {
    let mut errors = PartialErrors::default();
    let mut verified = 0;
    let mut unverified = Vec::new();
    for (index, entry) in set.entries.iter().enumerate() {
        let path = format!("{path}.entries[{index}]");
        match errors.record(check_entry(entry, &path, scope, verify))? {
            Some(Ok(())) => verified += 1,
            Some(Err(why)) => unverified.push(why),
            None => {}
        }
        if verified >= set.count {
            return Ok(None);
        }
    }
    errors.finish()?;

    let uncertain = unverified.iter().filter(|why| !why.is_certain).count();
    let causes: Vec<_> = unverified.into_iter().map(|why| why.cause).collect();
    Ok(Some(UnmetSet {
        verified,
        required: set.count,
        why: Unverified {
            is_certain: verified + uncertain < set.count,
            cause: causes.join("; "),
        },
    }))
}

fn check_entry(
    entry: &AttestorEntry,
    path: &str,
    scope: &Scope,
    verify: Verify,
) -> Result<Verification, Error> {
    let attestor = match entry {
        AttestorEntry::Attestor(attestor) => attestor,
        AttestorEntry::Set(set) => {
            let unmet = check_set(set, &format!("{path}.attestor"), scope, verify)?;
            return Ok(unmet.map_or(Ok(()), |set| Err(set.why)));
        }
    };
    let field = field_of(attestor);
    let result = verify(attestor)?;
    let result = result.map_err(|why| why.reworded(|cause| format!("{path}{field}: {cause}")));
    trace(scope, Some(result.is_ok()), || match &result {
        Ok(()) => format!("{path}{field}: verified"),
        Err(why) => why.cause.clone(),
    });
    Ok(result)
}

fn field_of(attestor: &Attestor) -> &'static str {
    let Attestor::Cosign(cosign) = attestor else {
        return "";
    };
    match cosign.signer {
        Signer::Key { .. } => ".keys",
        Signer::Certificate { .. } => ".certificates",
        Signer::Keyless(_) => ".keyless",
    }
}
