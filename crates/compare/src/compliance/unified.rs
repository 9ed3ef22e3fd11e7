//! Two objects as a unified diff of their YAML. As in Python's difflib, which upstream follows, the
//! longest common block is kept first, even where that takes more edits.

use std::collections::HashMap;
use std::ops::Range;

use lintel_object::{Fields, yaml};
use similar::DiffOp;
use similar::udiff::UnifiedHunkHeader;

const CONTEXT: usize = 5;
/// After this many pairs of lines, what is not yet aligned shows as replaced.
const MAX_WORK: usize = 2_000_000;

/// Empty if they are the same.
pub fn unified_diff(existing: &serde_json::Value, updated: &serde_json::Value) -> String {
    let texts = [existing, updated].map(yaml::write);
    let [old, new] = texts
        .each_ref()
        .map(|text| text.split('\n').collect::<Vec<_>>());
    let mut out = String::new();
    for hunk in similar::group_diff_ops(Matcher::new(&old, &new).edits(), CONTEXT) {
        out += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            out += &format!("{}{}\n", change.tag(), change.value());
        }
    }
    let name = [existing.namespace(), existing.name()].join(if existing.namespace().is_empty() {
        ""
    } else {
        "/"
    });
    if out.is_empty() {
        out
    } else {
        format!("--- {name} : existing\n+++ {name} : updated\n{out}")
    }
}

struct Matcher<'a> {
    old: &'a [&'a str],
    new: &'a [&'a str],
    /// Where each line is in `new`.
    places: HashMap<&'a str, Vec<usize>>,
    work: usize,
}

impl<'a> Matcher<'a> {
    fn new(old: &'a [&'a str], new: &'a [&'a str]) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, line) in new.iter().enumerate() {
            places.entry(*line).or_default().push(at);
        }
        // In a long text, a line that makes up over a hundredth of it starts no block.
        places.retain(|_, places| new.len() < 200 || places.len() <= new.len() / 100 + 1);
        Self {
            old,
            new,
            places,
            work: 0,
        }
    }

    fn edits(mut self) -> Vec<DiffOp> {
        let mut gaps = vec![(0..self.old.len(), 0..self.new.len())];
        let mut edits = Vec::new();
        while let Some((old, new)) = gaps.pop() {
            match self.longest_block(&old, &new) {
                (.., 0) if old.is_empty() && new.is_empty() => {}
                (.., 0) => edits.push(DiffOp::Replace {
                    old_index: old.start,
                    old_len: old.len(),
                    new_index: new.start,
                    new_len: new.len(),
                }),
                (old_index, new_index, len) => {
                    edits.push(DiffOp::Equal {
                        old_index,
                        new_index,
                        len,
                    });
                    gaps.push((old.start..old_index, new.start..new_index));
                    gaps.push((old_index + len..old.end, new_index + len..new.end));
                }
            }
        }
        edits.sort_by_key(|edit| (edit.old_range().start, edit.new_range().start));
        edits
    }

    /// Its start in each, and its length. Of several, the earliest.
    fn longest_block(&mut self, old: &Range<usize>, new: &Range<usize>) -> (usize, usize, usize) {
        // The length of each block that ends at the previous old line, by where it ends in `new`.
        let mut best = (old.start, new.start, 0);
        let mut lengths = HashMap::new();
        for old_at in old.clone() {
            let places = self
                .old
                .get(old_at)
                .and_then(|line| self.places.get(line))
                .map_or(&[][..], Vec::as_slice);
            self.work += 1 + places.len();
            if self.work > MAX_WORK {
                break;
            }
            let previous = std::mem::take(&mut lengths);
            for &new_at in places.iter().filter(|at| new.contains(at)) {
                let length = 1 + previous.get(&new_at).unwrap_or(&0);
                lengths.insert(new_at + 1, length);
                if length > best.2 {
                    best = (old_at + 1 - length, new_at + 1 - length, length);
                }
            }
        }
        let (old_at, new_at, length) = best;
        let is_same = |(old, new): &(usize, usize)| self.old.get(*old) == self.new.get(*new);
        let before = (old.start..old_at)
            .rev()
            .zip((new.start..new_at).rev())
            .take_while(is_same)
            .count();
        let after = (old_at + length..old.end)
            .zip(new_at + length..new.end)
            .take_while(is_same)
            .count();
        (old_at - before, new_at - before, before + length + after)
    }
}
