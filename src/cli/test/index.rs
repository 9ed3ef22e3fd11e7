//! Indexes a test's policies and results by name, so that each expectation finds its own without a
//! linear search.

use std::collections::HashMap;

use lintel_engine::eval::{Finding, Write};
use lintel_engine::model::{Policy, PolicySet};
use lintel_object::Fields;
use serde_json::Value;

use crate::cli::offline::ObjectResult;

/// The policies and results of one test.
pub struct Index<'a> {
    pub set: &'a PolicySet,
    pub results: &'a [ObjectResult<'a>],
    pub policies_by_qualified_name: ByName<&'a Policy>,
    pub policies_by_name: ByName<&'a Policy>,
    pub results_by_object: ByName<&'a ObjectResult<'a>>,
    /// The objects that generate and mutate-existing rules would write.
    pub writes_by_object: ByName<(&'a Finding<'a>, &'a Write)>,
}

/// A map in which several items may have the same name.
pub struct ByName<T>(HashMap<String, Vec<T>>);

impl<'a> Index<'a> {
    pub fn new(set: &'a PolicySet, results: &'a [ObjectResult<'a>]) -> Self {
        let mut policies_by_qualified_name = ByName::new();
        let mut policies_by_name = ByName::new();
        for policy in set.policies() {
            policies_by_qualified_name.add(policy.id.qualified_name(), policy.as_ref());
            policies_by_name.add(policy.id.name().into(), policy.as_ref());
        }

        let mut results_by_object = ByName::new();
        let mut writes_by_object = ByName::new();
        for result in results {
            results_by_object.add_for_object(&result.object, result);
            for finding in &result.findings {
                for write in &finding.writes {
                    writes_by_object.add_for_object(&write.object, (finding, write));
                }
            }
        }
        Self {
            set,
            results,
            policies_by_qualified_name,
            policies_by_name,
            results_by_object,
            writes_by_object,
        }
    }
}

impl<T: Copy> ByName<T> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn get(&self, name: &str) -> &[T] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, name: String, item: T) {
        self.0.entry(name).or_default().push(item);
    }

    /// Adds `item` under both `name` and `namespace/name`, since an expectation may use either.
    fn add_for_object(&mut self, object: &Value, item: T) {
        self.add(object.name().into(), item);
        self.add(format!("{}/{}", object.namespace(), object.name()), item);
    }
}
