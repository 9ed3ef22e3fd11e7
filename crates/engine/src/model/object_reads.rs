//! Works out which fields of the request's objects a validate rule reads, so that the others need
//! not be parsed. In doubt, all count as read.

use lintel_compare::pattern::Pattern;
use lintel_expr::jmespath::Query;
use lintel_expr::reads::{Depth, Read};
use lintel_object::partial::Selection;

/// The most places that the elements of nested loops are followed to.
const MAX_ELEMENT_PATHS: usize = 64;

/// The map keys that lead from an object to a value.
type ObjectPath = Vec<String>;

/// The reads of one rule so far. They do not tell the object from the old object.
pub struct ObjectReads {
    pub selection: Selection,
    /// Where the elements of the enclosing loops may be.
    element_paths: Vec<ObjectPath>,
}

/// The state to go back to at the end of a loop.
pub struct OuterLoops(usize);

impl Default for ObjectReads {
    fn default() -> Self {
        Self {
            selection: Selection::PRESENCE,
            element_paths: Vec::new(),
        }
    }
}

impl ObjectReads {
    pub fn record_all(&mut self) {
        self.selection = Selection::Whole;
    }

    /// Records one path that an expression reads from the rule's variables.
    pub fn record(&mut self, read: &Read) {
        let parts = match read.depth {
            Depth::Shape => Selection::KEYS,
            Depth::Content => Selection::Whole,
        };
        for path in self.resolve(&read.path) {
            self.selection.add(&path, &parts);
        }
    }

    /// In a loop, a pattern may be applied to the object or to any enclosing element.
    pub fn record_pattern(&mut self, pattern: &Pattern) {
        let parts = pattern.selection();
        self.selection.merge(&parts);
        for path in &self.element_paths {
            self.selection.add(path, &parts);
        }
    }

    pub fn enter_loop(&mut self, list: &Query) -> OuterLoops {
        let outer = OuterLoops(self.element_paths.len());
        let (results, reads) = list.results_and_reads();
        for read in &reads {
            self.record(read);
        }
        let paths: Vec<_> = results.iter().flat_map(|path| self.resolve(path)).collect();
        for path in &paths {
            self.selection.add(path, &Selection::PRESENCE);
        }
        if outer.0 + paths.len() > MAX_ELEMENT_PATHS {
            self.record_all();
        } else {
            self.element_paths.extend(paths);
        }
        outer
    }

    pub fn leave_loop(&mut self, outer: OuterLoops) {
        self.element_paths.truncate(outer.0);
    }

    /// The places in an object that a path from the rule's variables may stand for.
    fn resolve(&mut self, path: &[&str]) -> Vec<ObjectPath> {
        let owned = |keys: &[&str]| keys.iter().copied().map(str::to_owned).collect();
        match path {
            ["request", "object" | "oldObject", rest @ ..] => vec![owned(rest)],
            [] | ["request"] | ["images", ..] => {
                self.record_all();
                Vec::new()
            }
            [name, rest @ ..]
                if name.starts_with("element") && !name.starts_with("elementIndex") =>
            {
                let elements = self.element_paths.iter();
                elements
                    .map(|element| [element.clone(), owned(rest)].concat())
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}
