//! Expresses a `musthave` template as individual additions and changes. Applying them leaves all
//! other fields, and the order of lists, as they are.

use lintel_object::{Fields, NULL, Step, Trail};
use serde_json::Value;

use super::equivalence::Equivalence;
use super::merge::Pairing;
use super::{Template, decode_secret_data};
use crate::{Difference, Expected};

/// Returns one difference for each scalar or list item that `object` lacks. At this granularity, a
/// caller can tell which violations an update introduces.
pub fn musthave_differences(template: &Template, object: &Value) -> Vec<Difference> {
    let mut out = Vec::new();
    for (key, desired) in template.compared_fields() {
        let at = Trail::Root.key(key);
        match key.as_str() {
            "status" => {}
            "metadata" => {
                let metadata = template.comparable_metadata(object);
                for (field, desired) in metadata.desired.entries(&[]) {
                    if desired.as_object().is_some_and(|map| !map.is_empty()) {
                        compare_values(desired, metadata.live.get(field), &at.key(field), &mut out);
                    }
                }
            }
            "stringData" if object.is_secret() => {
                let data = decode_secret_data(object).ok();
                compare_values(desired, data.as_ref(), &at, &mut out);
            }
            _ => compare_values(desired, object.get(key), &at, &mut out),
        }
    }
    out
}

fn compare_values(desired: &Value, actual: Option<&Value>, at: &Trail, out: &mut Vec<Difference>) {
    let live = actual.unwrap_or(&NULL);
    match desired {
        Value::Object(map) if !map.is_empty() => {
            for (key, desired) in map {
                compare_values(desired, live.get(key), &at.key(key), out);
            }
        }
        Value::Object(_) | Value::Null if live.is_object() => {}
        Value::Array(items) => compare_lists(items, live.list(&[]), at, out),
        _ if Equivalence::strict().fields_match(desired, live) => {}
        Value::Null => out.push(Difference::new(at.path(), Expected::Absent, actual)),
        _ => out.push(Difference::new(
            at.path(),
            Expected::Value(desired.clone()),
            actual,
        )),
    }
}

/// Reports each missing item at the index that it would be appended at.
fn compare_lists(desired: &[Value], live: &[Value], at: &Trail, out: &mut Vec<Difference>) {
    let pairing = Pairing::new(desired, live, &mut Equivalence::strict());
    let mut next_index = live.len();
    for (item, partner) in desired.iter().zip(pairing.partners) {
        match partner {
            Some(partner) if item.is_object() => {
                compare_values(
                    item,
                    Some(partner.value),
                    &at.item(partner.index, partner.value),
                    out,
                );
            }
            // Only maps are paired by name. Any other paired item is already equivalent.
            Some(_) => {}
            None => {
                let path = at.item(next_index, item).path();
                out.push(Difference::new(path, Expected::Value(item.clone()), None));
                next_index += 1;
            }
        }
    }
}

/// Changes `object` to remove one difference from a template for which [`Template::is_additive`] is
/// true.
pub fn repair(object: &mut Value, difference: &Difference) {
    set_at(object, difference.path.steps(), &difference.expected);
}

/// Sets or removes the value at `steps`, creating missing parents. An index past the end of a list
/// appends to it.
fn set_at(current: &mut Value, steps: &[Step], desired: &Expected) {
    match (steps, desired) {
        ([], Expected::Value(value)) => *current = value.clone(),
        ([], _) => {}
        ([Step::Key(key)], Expected::Absent) => {
            current.remove_at(&[], key);
        }
        ([Step::Key(key), rest @ ..], _) => {
            let child = current.map_mut(&[]).entry(key).or_insert(Value::Null);
            set_at(child, rest, desired);
        }
        ([Step::Item { index, .. }, rest @ ..], _) => {
            if let Some(item) = current.get_mut(index) {
                set_at(item, rest, desired);
                return;
            }
            let mut item = Value::Null;
            set_at(&mut item, rest, desired);
            if item.is_null() {
                return;
            }
            match current {
                Value::Array(items) => items.push(item),
                _ => *current = Value::Array(vec![item]),
            }
        }
    }
}
