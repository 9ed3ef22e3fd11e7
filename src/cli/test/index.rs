//! What a test's run gave, by the names that its results use, so that no result has to search all
//! of it.

use std::collections::HashMap;

use lintel_engine::eval::{Finding, Write};
use lintel_engine::model::{Policy, PolicySet};
use lintel_object::Fields;
use serde_json::Value;

use crate::cli::offline::ObjectResult;

pub struct Index<'a> {
    pub set: &'a PolicySet,
    pub judgements: &'a [ObjectResult<'a>],
    pub policies_by_title: ByName<&'a Policy>,
    pub policies_by_name: ByName<&'a Policy>,
    pub objects: ByName<&'a ObjectResult<'a>>,
    /// What generate and mutate-existing rules would write.
    pub writes: ByName<(&'a Finding<'a>, &'a Write)>,
}

pub struct ByName<T>(HashMap<String, Vec<T>>);

impl<'a> Index<'a> {
    pub fn new(set: &'a PolicySet, judgements: &'a [ObjectResult<'a>]) -> Self {
        let mut index = Self {
            set,
            judgements,
            policies_by_title: ByName(HashMap::new()),
            policies_by_name: ByName(HashMap::new()),
            objects: ByName(HashMap::new()),
            writes: ByName(HashMap::new()),
        };
        for policy in set.policies() {
            index.policies_by_title.add(policy.title(), policy);
            index.policies_by_name.add(policy.name.clone(), policy);
        }
        for judgement in judgements {
            index.objects.add_for_object(&judgement.object, judgement);
            for finding in &judgement.findings {
                for write in &finding.writes {
                    index.writes.add_for_object(&write.object, (finding, write));
                }
            }
        }
        index
    }
}

impl<T: Copy> ByName<T> {
    pub fn get(&self, name: &str) -> &[T] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, name: String, item: T) {
        self.0.entry(name).or_default().push(item);
    }

    /// A result names an object as `name` or as `namespace/name`.
    fn add_for_object(&mut self, object: &Value, item: T) {
        self.add(object.name().into(), item);
        self.add(format!("{}/{}", object.namespace(), object.name()), item);
    }
}
