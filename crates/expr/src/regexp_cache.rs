//! The compiled patterns of the whole process.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use lintel_object::go::regexp::{Regexp, compile};

use crate::{Error, Runtime};

/// In bytes. It holds about 400 ordinary patterns.
const CAPACITY: usize = 32 << 20;
/// What compiling costs in steps, beside a share for the size of the text and of the result.
const COMPILING: usize = 2_000;

#[derive(Default)]
struct Patterns {
    by_source: HashMap<String, Arc<Regexp>>,
    bytes: usize,
}

/// The compiled form of `source`. The rule pays if it has to be compiled.
pub fn cached(source: &str, runtime: &Runtime) -> Result<Arc<Regexp>, Error> {
    static PATTERNS: LazyLock<RwLock<Patterns>> = LazyLock::new(RwLock::default);
    if let Some(known) = PATTERNS
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .by_source
        .get(source)
    {
        return Ok(known.clone());
    }
    runtime.spend(COMPILING + 16 * source.len())?;
    let compiled = Arc::new(compile(source).map_err(Error::Invalid)?);
    PATTERNS
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(source, compiled.clone());
    runtime.spend_on_text(compiled.program_size_bytes())?;
    Ok(compiled)
}

impl Patterns {
    /// A full cache starts again empty. The patterns that are in use come back with their next
    /// request.
    fn insert(&mut self, source: &str, compiled: Arc<Regexp>) {
        let bytes = source.len() + compiled.size_bytes();
        if self.bytes + bytes > CAPACITY {
            *self = Self::default();
        }
        if self.by_source.insert(source.into(), compiled).is_none() {
            self.bytes += bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_patterns_stays_within_the_capacity() {
        let compiled = Arc::new(compile("[a-z]{2000}").unwrap());
        let mut patterns = Patterns::default();
        for number in 0..2_000 {
            patterns.insert(&number.to_string(), compiled.clone());
            assert!(patterns.by_source.len() * compiled.size_bytes() <= CAPACITY);
            assert!(patterns.by_source.contains_key(&number.to_string()));
        }
    }
}
