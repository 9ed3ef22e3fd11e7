//! Prints the difference between two objects as a unified diff of their YAML.
//!
//! Upstream uses the algorithm of Python's difflib, which keeps the longest common block first even
//! if that takes more edits. This file reproduces it.

use std::collections::HashMap;
use std::ops::Range;

use lintel_object::{Fields, yaml};
use similar::DiffOp;
use similar::udiff::UnifiedHunkHeader;

const CONTEXT_LINES: usize = 5;
/// After comparing this many pairs of lines, the matcher shows whatever it has not aligned as
/// replaced.
const MAX_COMPARISONS: usize = 2_000_000;

/// Returns the diff from `existing` to `updated`, or an empty string if their YAML is the same.
pub fn unified_diff(existing: &serde_json::Value, updated: &serde_json::Value) -> String {
    let old_text = yaml::write(existing);
    let new_text = yaml::write(updated);
    let old: Vec<_> = old_text.split('\n').collect();
    let new: Vec<_> = new_text.split('\n').collect();

    let mut hunks = String::new();
    for hunk in similar::group_diff_ops(Matcher::new(&old, &new).edits(), CONTEXT_LINES) {
        hunks += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            hunks += &format!("{}{}\n", change.tag(), change.value());
        }
    }
    if hunks.is_empty() {
        return hunks;
    }

    let name = match existing.namespace() {
        "" => existing.name().to_owned(),
        namespace => format!("{namespace}/{}", existing.name()),
    };
    format!("--- {name} : existing\n+++ {name} : updated\n{hunks}")
}

/// The equivalent of difflib's `SequenceMatcher`, over lines.
struct Matcher<'a> {
    old: &'a [&'a str],
    new: &'a [&'a str],
    /// The indexes at which each line occurs in `new`.
    new_indexes: HashMap<&'a str, Vec<usize>>,
    comparisons: usize,
}

/// Consecutive lines that are the same in both texts.
struct Block {
    old_start: usize,
    new_start: usize,
    len: usize,
}

impl<'a> Matcher<'a> {
    fn new(old: &'a [&'a str], new: &'a [&'a str]) -> Self {
        let mut new_indexes = HashMap::<_, Vec<_>>::new();
        for (index, line) in new.iter().enumerate() {
            new_indexes.entry(*line).or_default().push(index);
        }
        // difflib's "autojunk" rule: in a long text, a line that makes up more than 1% of the text
        // is left out of the search for blocks.
        if new.len() >= 200 {
            new_indexes.retain(|_, indexes| indexes.len() <= new.len() / 100 + 1);
        }
        Self {
            old,
            new,
            new_indexes,
            comparisons: 0,
        }
    }

    /// Keeps the longest common block, and then repeats for the lines before and after it.
    fn edits(mut self) -> Vec<DiffOp> {
        let mut unaligned = vec![(0..self.old.len(), 0..self.new.len())];
        let mut edits = Vec::new();
        while let Some((old, new)) = unaligned.pop() {
            let block = self.longest_block(&old, &new);
            let block = self.extend_block(block, &old, &new);
            if block.len > 0 {
                edits.push(DiffOp::Equal {
                    old_index: block.old_start,
                    new_index: block.new_start,
                    len: block.len,
                });
                unaligned.push((old.start..block.old_start, new.start..block.new_start));
                unaligned.push((
                    block.old_start + block.len..old.end,
                    block.new_start + block.len..new.end,
                ));
            } else if !old.is_empty() || !new.is_empty() {
                edits.push(DiffOp::Replace {
                    old_index: old.start,
                    old_len: old.len(),
                    new_index: new.start,
                    new_len: new.len(),
                });
            }
        }
        edits.sort_by_key(|edit| (edit.old_range().start, edit.new_range().start));
        edits
    }

    /// Finds the longest common block within two ranges of lines. The earliest block wins a tie.
    fn longest_block(&mut self, old: &Range<usize>, new: &Range<usize>) -> Block {
        let mut best = Block {
            old_start: old.start,
            new_start: new.start,
            len: 0,
        };
        // The length of each block that ends at the previous old line, keyed by its exclusive end
        // in `new`.
        let mut lengths = HashMap::new();
        for old_index in old.clone() {
            let occurrences = self
                .old
                .get(old_index)
                .and_then(|line| self.new_indexes.get(line))
                .map_or(&[][..], Vec::as_slice);
            self.comparisons += 1 + occurrences.len();
            if self.comparisons > MAX_COMPARISONS {
                break;
            }

            let previous_lengths = std::mem::take(&mut lengths);
            for &new_index in occurrences.iter().filter(|index| new.contains(index)) {
                let len = 1 + previous_lengths.get(&new_index).unwrap_or(&0);
                lengths.insert(new_index + 1, len);
                if len > best.len {
                    best = Block {
                        old_start: old_index + 1 - len,
                        new_start: new_index + 1 - len,
                        len,
                    };
                }
            }
        }
        best
    }

    /// Extends a block in both directions over equal lines, including those that the search left
    /// out.
    fn extend_block(&self, block: Block, old: &Range<usize>, new: &Range<usize>) -> Block {
        let is_same = |(old, new): &(usize, usize)| self.old.get(*old) == self.new.get(*new);
        let before = (old.start..block.old_start)
            .rev()
            .zip((new.start..block.new_start).rev())
            .take_while(is_same)
            .count();
        let after = (block.old_start + block.len..old.end)
            .zip(block.new_start + block.len..new.end)
            .take_while(is_same)
            .count();
        Block {
            old_start: block.old_start - before,
            new_start: block.new_start - before,
            len: before + block.len + after,
        }
    }
}
