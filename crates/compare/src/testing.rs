//! Strategies for property tests.
//!
//! They draw from only a few keys and scalars, so that two generated values usually overlap.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

/// Includes a key that must be escaped in a JSON Pointer, and `name`, which identifies list items.
pub const KEYS: &[&str] = &["name", "x", "y", "a/b~"];

/// A configuration that runs the same `cases` inputs every time.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Generates non-null values with at most `depth` levels of lists and maps.
pub fn json_value(keys: &'static [&'static str], depth: usize) -> BoxedStrategy<Value> {
    let scalar = prop_oneof![
        (0..3_u8).prop_map(Value::from),
        select(&["a", "b", "c"][..]).prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
    ];
    if depth == 0 {
        return scalar.boxed();
    }
    let list = prop::collection::vec(json_value(keys, depth - 1), 0..5).prop_map(Value::from);
    prop_oneof![3 => scalar, 1 => list, 2 => json_map(keys, depth - 1)].boxed()
}

/// Generates maps whose values come from [`json_value`].
pub fn json_map(keys: &'static [&'static str], depth: usize) -> BoxedStrategy<Value> {
    prop::collection::vec((select(keys), json_value(keys, depth)), 0..4)
        .prop_map(|entries| entries.into_iter().collect())
        .boxed()
}
