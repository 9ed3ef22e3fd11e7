//! Helpers for property tests.

use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// A configuration that runs the same `cases` inputs every time.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Generates strings by concatenating `count` random choices from `pieces`.
pub fn text_from(
    pieces: &'static [&'static str],
    count: Range<usize>,
) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), count).prop_map(|chosen| chosen.concat())
}
