//! The `musthave` merge. Maps are merged by key, and lists are merged as multisets from which no
//! item is removed.

use std::collections::HashMap;

use lintel_object::Fields;
use serde_json::Value;

use super::equivalence::Equivalence;

/// Returns `live` with `desired` merged into it.
pub fn merge(desired: &Value, live: &Value, equivalence: &mut Equivalence) -> Value {
    match (desired, live) {
        (Value::Object(desired), Value::Object(live)) => {
            let mut merged = live.clone();
            for (key, desired) in desired {
                let value = match live.get(key) {
                    Some(live) => merge(desired, live, equivalence),
                    None => {
                        equivalence.absent_key = true;
                        desired.clone()
                    }
                };
                merged.insert(key.clone(), value);
            }
            merged.into()
        }
        (Value::Array(desired), Value::Array(live)) => {
            merge_lists(desired, live, equivalence).into()
        }
        (Value::Null, Value::Object(_)) => live.clone(),
        _ => desired.clone(),
    }
}

/// Returns the desired items in their order, followed by the live items that match none of them.
fn merge_lists(desired: &[Value], live: &[Value], equivalence: &mut Equivalence) -> Vec<Value> {
    let Pairing { partners, unpaired } = Pairing::new(desired, live, equivalence);
    let merged = desired
        .iter()
        .zip(partners)
        .map(|(desired, partner)| match partner {
            Some(partner) => merge(desired, partner.value, equivalence),
            None => desired.clone(),
        });
    merged.chain(unpaired.into_iter().cloned()).collect()
}

/// An assignment of the items of a live list to the items of a desired list.
pub struct Pairing<'a> {
    /// For each desired item, the live item that it is merged with.
    pub partners: Vec<Option<LiveItem<'a>>>,
    unpaired: Vec<&'a Value>,
}

/// An item of a live list.
#[derive(Clone, Copy)]
pub struct LiveItem<'a> {
    pub index: usize,
    pub value: &'a Value,
}

impl<'a> Pairing<'a> {
    /// Pairs items greedily, as upstream does: each live item takes the first unpaired desired item
    /// that matches it.
    pub fn new(desired: &[Value], live: &'a [Value], equivalence: &mut Equivalence) -> Self {
        let mut partners = vec![None; desired.len()];
        let mut unpaired = Vec::new();
        let had_absent_key = equivalence.absent_key;
        for item in group_identical(live) {
            let slot = desired
                .iter()
                .zip(&mut partners)
                .find(|(desired, partner)| {
                    partner.is_none() && can_pair(desired, item.value, equivalence)
                });
            match slot {
                Some((_, partner)) => *partner = Some(item),
                None => unpaired.push(item.value),
            }
        }
        equivalence.absent_key |= had_absent_key;
        Self { partners, unpaired }
    }
}

/// Reorders a list so that identical items directly follow their first occurrence.
fn group_identical(items: &[Value]) -> impl Iterator<Item = LiveItem<'_>> {
    let mut first_indexes = HashMap::new();
    let mut grouped = Vec::with_capacity(items.len());
    for (index, value) in items.iter().enumerate() {
        let first_index = *first_indexes.entry(value).or_insert(index);
        grouped.push((first_index, LiveItem { index, value }));
    }
    grouped.sort_by_key(|(first_index, _)| *first_index);
    grouped.into_iter().map(|(_, item)| item)
}

/// Whether two items have the same `name`, or the live item already satisfies the desired one.
fn can_pair(desired: &Value, live: &Value, equivalence: &mut Equivalence) -> bool {
    // Upstream keeps this flag from the last pair that it tries, even if that pair does not match.
    equivalence.absent_key = false;

    let name = desired.text(&["name"]);
    if !name.is_empty() && name == live.text(&["name"]) {
        return true;
    }
    let merged = merge(desired, live, equivalence);
    equivalence.values_match(&merged, live)
}
