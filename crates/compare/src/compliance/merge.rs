//! The `musthave` merge: maps are united, and lists are multisets from which nothing is removed.

use std::collections::HashMap;

use lintel_object::Fields;
use serde_json::Value;

use super::equivalence::Equivalence;

pub fn merge(wanted: &Value, live: &Value, equivalence: &mut Equivalence) -> Value {
    match (wanted, live) {
        (Value::Object(wanted), Value::Object(live)) => {
            let mut merged = live.clone();
            for (key, wanted) in wanted {
                equivalence.absent_key |= !live.contains_key(key);
                let value = live
                    .get(key)
                    .map_or_else(|| wanted.clone(), |live| merge(wanted, live, equivalence));
                merged.insert(key.clone(), value);
            }
            merged.into()
        }
        (Value::Array(wanted), Value::Array(live)) => merge_lists(wanted, live, equivalence).into(),
        (Value::Null, Value::Object(_)) => live.clone(),
        _ => wanted.clone(),
    }
}

/// The wanted items in their order, then the live ones that are left.
pub fn merge_lists(wanted: &[Value], live: &[Value], equivalence: &mut Equivalence) -> Vec<Value> {
    let Pairing { partners, unpaired } = Pairing::of(wanted, live, equivalence);
    let merged = wanted
        .iter()
        .zip(partners)
        .map(|(wanted, partner)| match partner {
            Some((_, live)) => merge(wanted, live, equivalence),
            None => wanted.clone(),
        });
    merged.chain(unpaired.into_iter().cloned()).collect()
}

pub struct Pairing<'a> {
    /// For each wanted item, the live one that stands for it, with its index.
    pub partners: Vec<Option<(usize, &'a Value)>>,
    unpaired: Vec<&'a Value>,
}

impl<'a> Pairing<'a> {
    /// Greedy, as upstream: each group of identical live items takes the first wanted items that
    /// fit it.
    pub fn of(wanted: &[Value], live: &'a [Value], equivalence: &mut Equivalence) -> Self {
        let mut first_seen = HashMap::new();
        let mut grouped: Vec<_> = live
            .iter()
            .enumerate()
            .map(|(at, item)| (*first_seen.entry(item).or_insert(at), at, item))
            .collect();
        grouped.sort_by_key(|(group, ..)| *group);
        let mut pairing = Self {
            partners: vec![None; wanted.len()],
            unpaired: Vec::new(),
        };
        let absent_before = equivalence.absent_key;
        for (_, at, item) in grouped {
            let mut open = wanted
                .iter()
                .zip(&mut pairing.partners)
                .filter(|(_, partner)| partner.is_none());
            match open.find(|(wanted, _)| fits(wanted, item, equivalence)) {
                Some((_, partner)) => *partner = Some((at, item)),
                None => pairing.unpaired.push(item),
            }
        }
        equivalence.absent_key |= absent_before;
        pairing
    }
}

/// As upstream, whether a key is absent is taken from the last trial, even one that fails.
fn fits(wanted: &Value, live: &Value, equivalence: &mut Equivalence) -> bool {
    equivalence.absent_key = false;
    let name = wanted.text(&["name"]);
    !name.is_empty() && name == live.text(&["name"]) || {
        let merged = merge(wanted, live, equivalence);
        equivalence.top_level(&merged, live)
    }
}
