//! Gives a mutate rule a copy of the object without copying all of it.
//!
//! A rule reads the object as the rules before it left it, and patches a copy. Once that copy has
//! replaced the object, the earlier version is kept as a spare. It differs from the current one
//! only in the parts that later rules have changed, so copying those parts makes it the next copy.

use lintel_compare::merge::Extent;
use serde_json::Value;

/// The copy that one rule may patch.
#[derive(Default)]
pub struct Draft {
    /// Equal to the request's object, or `None` if the rule must make its own copy.
    pub object: Option<Value>,
    /// How many bytes classic mutate rules have added to the object so far.
    pub added_bytes: usize,
}

/// How many changes had been made when a version of the object was current.
#[derive(Clone, Copy)]
pub struct Version(usize);

/// The earlier versions of one request's object. There are at most two.
#[derive(Default)]
pub struct Spares<'p> {
    pub draft: Draft,
    /// The extent of each change so far.
    changes: Vec<&'p Extent>,
    retired: Vec<(Version, Value)>,
}

impl<'p> Spares<'p> {
    pub fn version(&self) -> Version {
        Version(self.changes.len())
    }

    /// Makes a spare the draft for the next rule, unless the last rule has left its own.
    pub fn prepare_draft(&mut self, current: &Value) {
        if self.draft.object.is_none()
            && let Some((Version(seen), mut spare)) = self.retired.pop()
        {
            for extent in self.changes.iter().skip(seen) {
                extent.copy(&mut spare, current);
            }
            self.draft.object = Some(spare);
        }
    }

    /// Records that a rule has changed the object within `extent`.
    pub fn record_change(&mut self, extent: &'p Extent) {
        // A rule that made its own copy has left the draft behind.
        let unused = self.draft.object.take();
        self.retire(unused, self.version());
        self.changes.push(extent);
    }

    /// Keeps an object that was current at `version`.
    pub fn retire(&mut self, object: Option<Value>, version: Version) {
        const MAX_RETIRED: usize = 2;
        if self.retired.len() < MAX_RETIRED {
            self.retired.extend(object.map(|object| (version, object)));
        }
    }

    /// Forgets all copies. After a rollback, they may hold changes that were discarded.
    pub fn clear(&mut self) {
        self.draft.object = None;
        self.retired.clear();
    }
}
