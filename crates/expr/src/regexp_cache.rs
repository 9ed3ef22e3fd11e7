//! A process-wide cache of compiled regular expressions.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use lintel_object::go::regexp::{Regexp, compile};

use crate::{Error, Runtime};

/// Enough for about 400 ordinary patterns.
const CAPACITY_BYTES: usize = 32 << 20;
/// The fixed cost of compiling. The sizes of the source and of the program are charged on top.
const COMPILE_STEPS: usize = 2_000;

static CACHE: LazyLock<RwLock<Cache>> = LazyLock::new(RwLock::default);

#[derive(Default)]
struct Cache {
    by_source: HashMap<String, Arc<Regexp>>,
    bytes: usize,
}

/// Returns the compiled form of `source`. On a cache miss, the rule is charged for compiling it.
pub fn get_or_compile(source: &str, runtime: &Runtime) -> Result<Arc<Regexp>, Error> {
    if let Some(cached) = CACHE
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .by_source
        .get(source)
    {
        return Ok(cached.clone());
    }

    runtime.spend(COMPILE_STEPS + 16 * source.len())?;
    let compiled = Arc::new(compile(source).map_err(Error::Invalid)?);
    CACHE
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(source, compiled.clone());
    runtime.spend_on_text(compiled.program_size_bytes())?;
    Ok(compiled)
}

impl Cache {
    /// Clears a full cache first. Patterns that are still in use are recompiled on demand.
    fn insert(&mut self, source: &str, compiled: Arc<Regexp>) {
        let bytes = source.len() + compiled.size_bytes();
        if self.bytes + bytes > CAPACITY_BYTES {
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
        let mut cache = Cache::default();
        for number in 0..2_000 {
            cache.insert(&number.to_string(), compiled.clone());
            assert!(cache.by_source.len() * compiled.size_bytes() <= CAPACITY_BYTES);
            assert!(cache.by_source.contains_key(&number.to_string()));
        }
    }
}
