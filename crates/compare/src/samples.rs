//! Seeded random JSON for property tests. The vocabulary is small, so that two samples overlap.

use fastrand::Rng;
use serde_json::{Value, json};

pub fn value(random: &mut Rng, depth: usize) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => json!(random.u8(..3)),
        1 => json!(random.choice(["a", "b", "c"])),
        2 => json!(random.bool()),
        3 => (0..random.usize(..5))
            .map(|_| value(random, depth - 1))
            .collect(),
        _ => map(random, depth - 1),
    }
}

pub fn map(random: &mut Rng, depth: usize) -> Value {
    (0..random.usize(..4))
        .map(|_| {
            (
                random.choice(["name", "x", "y", "a/b~"]).unwrap(),
                value(random, depth),
            )
        })
        .collect()
}
