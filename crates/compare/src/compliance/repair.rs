//! `musthave` as a list of additions and changes that leaves everything else, and the order of
//! lists, alone.

use lintel_object::{Fields, NULL, Step, Trail};
use serde_json::Value;

use super::equivalence::Equivalence;
use super::merge::Pairing;
use super::{Template, decoded_data};
use crate::{Difference, Wanted};

/// One difference for each leaf or list item, so that two objects' shortfalls can be told apart.
pub fn shortfalls(template: &Template, found: &Value) -> Vec<Difference> {
    let mut out = Vec::new();
    for (key, wanted) in template.compared() {
        let at = Trail::Root.key(key);
        match key.as_str() {
            "status" => {}
            "metadata" => {
                let (wanted, live) = template.comparable_metadata(found);
                let filled = wanted
                    .entries(&[])
                    .filter(|(_, map)| map.entries(&[]).next().is_some());
                for (field, wanted) in filled {
                    walk(wanted, live.get(field), &at.key(field), &mut out)
                }
            }
            "stringData" if found.is_secret() => {
                walk(wanted, decoded_data(found).ok().as_ref(), &at, &mut out)
            }
            _ => walk(wanted, found.get(key), &at, &mut out),
        }
    }
    out
}

fn walk(wanted: &Value, found: Option<&Value>, at: &Trail, out: &mut Vec<Difference>) {
    let live = found.unwrap_or(&NULL);
    match wanted {
        Value::Object(map) if !map.is_empty() => {
            for (key, wanted) in map.iter() {
                walk(wanted, live.get(key), &at.key(key), out);
            }
        }
        Value::Object(_) | Value::Null if live.is_object() => {}
        Value::Array(items) => {
            let mut length = live.list(&[]).len();
            for (item, partner) in items
                .iter()
                .zip(Pairing::of(items, live.list(&[]), &mut Equivalence::strict()).partners)
            {
                if let Some((index, live)) = partner {
                    // A scalar that is paired is equivalent already.
                    if item.is_object() {
                        walk(item, Some(live), &at.item(index, live), out);
                    }
                } else {
                    out.push(Difference::new(
                        at.item(length, item).path(),
                        Wanted::Value(item.clone()),
                        None,
                    ));
                    length += 1;
                }
            }
        }
        _ if Equivalence::strict().field(wanted, live) => {}
        Value::Null => out.push(Difference::new(at.path(), Wanted::Absent, found)),
        _ => out.push(Difference::new(
            at.path(),
            Wanted::Value(wanted.clone()),
            found,
        )),
    }
}

/// Makes good one of the differences of an additive template.
pub fn repair(object: &mut Value, difference: &Difference) {
    fn set(here: &mut Value, steps: &[Step], wanted: &Wanted) {
        match (steps, wanted) {
            ([], Wanted::Value(value)) => *here = value.clone(),
            ([], _) => {}
            ([Step::Key(key)], Wanted::Absent) => drop(here.remove_at(&[], key)),
            ([Step::Key(key), rest @ ..], _) => set(
                here.map_mut(&[]).entry(key).or_insert(Value::Null),
                rest,
                wanted,
            ),
            ([Step::Item { index, .. }, rest @ ..], _) => {
                let mut item = Value::Null;
                set(here.get_mut(index).unwrap_or(&mut item), rest, wanted);
                match here {
                    _ if item.is_null() => {}
                    Value::Array(items) => items.push(item),
                    _ => *here = vec![item].into(),
                }
            }
        }
    }
    set(object, difference.path.steps(), &difference.wanted);
}
