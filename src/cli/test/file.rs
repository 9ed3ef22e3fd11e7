//! Reads one test file, loads the inputs that it names, and runs it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::bail;
use lintel_engine::model::PolicySet;
use lintel_manifest::{Error, Item};
use lintel_object::decode::decode;
use lintel_object::kinds::Gvk;
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use serde::Deserialize;
use serde_json::Value;

use super::check::{self, ExpectedObjects, TestRow};
use super::expectation::Expectation;
use super::index::Index;
use crate::cli::offline::{self, Evaluator, OfflineCluster, User, Values};
use crate::cli::terminal::print_warnings;

/// A document of a test file. Its paths are relative to the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Test {
    api_version: String,
    kind: String,
    metadata: Value,
    name: String,
    policies: Vec<PathBuf>,
    resources: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
    target_resources: Vec<PathBuf>,
    param_resources: Vec<PathBuf>,
    cluster_resources: Vec<PathBuf>,
    context: Option<PathBuf>,
    json_payload: Option<PathBuf>,
    /// A Values file. It is ignored if `values` is set.
    variables: Option<PathBuf>,
    values: Option<Values>,
    #[serde(alias = "userInfo")]
    userinfo: Option<PathBuf>,
    results: Vec<Expectation>,
}

/// Runs every test in a file.
pub fn run(file: &Path) -> anyhow::Result<Vec<TestRow>> {
    let documents = lintel_manifest::read(&[file], DuplicateKeys::Reject)?.items;
    if documents.is_empty() {
        let message = "the file holds no test; write one, or delete the file";
        bail!(Error::in_file(file, message));
    }

    let folder = file.parent().unwrap_or(file);
    let mut rows = Vec::new();
    for Item { value, origin } in documents {
        let test = Test::parse(&value).map_err(|error| origin.error_at_line(&error))?;
        rows.extend(test.run(folder)?);
    }
    Ok(rows)
}

impl Test {
    fn parse(document: &Value) -> Result<Self, FieldError> {
        // `checks` are assertions on Kyverno's internal engine responses.
        if !document.at(&["checks"]).is_null() {
            let message = "lintel does not support `checks` in a test";
            return Err(FieldError::new(&FieldPath::from_keys(&["checks"]), message));
        }
        let test: Self = decode(document, &FieldPath::ROOT)?;
        if test.results.is_empty() {
            let message = "the test has no `results`, so it could never fail";
            return Err(FieldError::new(&FieldPath::ROOT, message));
        }
        Ok(test)
    }

    fn run(mut self, folder: &Path) -> anyhow::Result<Vec<TestRow>> {
        let set = self.read_policies(folder)?;
        let in_folder = |file: &Option<PathBuf>| file.as_ref().map(|file| folder.join(file));
        let values = match self.values.take() {
            Some(values) => values,
            None => Values::read(in_folder(&self.variables).as_deref())?,
        };
        let user = User::read(in_folder(&self.userinfo).as_deref())?;
        let mut cluster = self.read_cluster(folder, &values)?;
        let resources = read_distinct_objects(folder, &self.resources)?;
        cluster.crds = resources
            .iter()
            .filter(|object| object.kind() == "CustomResourceDefinition")
            .cloned()
            .collect();

        let evaluator = Evaluator {
            set: &set,
            values: &values,
            user: &user,
            cluster: &cluster,
        };
        let mut results = evaluator.evaluate_all(resources);
        if let Some(file) = &self.json_payload {
            let payload = offline::read_payload(&folder.join(file))?;
            results.push(evaluator.evaluate_payload(&file.to_string_lossy(), &payload));
        }
        self.check_expectations(folder, &Index::new(&set, &results))
    }

    fn read_policies(&self, folder: &Path) -> Result<PolicySet, Error> {
        let paths = join_all(folder, self.policies.iter().chain(&self.exceptions));
        let policies = lintel_manifest::read_policies(&paths)?;
        print_warnings(&policies.warnings);
        Ok(policies.into_set())
    }

    fn read_cluster(&self, folder: &Path, values: &Values) -> Result<OfflineCluster, Error> {
        let mut seen = HashSet::new();
        let clone_sources = self
            .results
            .iter()
            .filter_map(Expectation::clone_source_file)
            .filter(|path| seen.insert(*path));
        let paths = self
            .target_resources
            .iter()
            .chain(&self.param_resources)
            .chain(clone_sources);

        let mut cluster = OfflineCluster::new(values, read_distinct_objects(folder, paths)?);
        for file in self.context.iter().chain(&self.cluster_resources) {
            cluster.load_context_file(&folder.join(file))?;
        }
        Ok(cluster)
    }

    fn check_expectations(&self, folder: &Path, index: &Index) -> anyhow::Result<Vec<TestRow>> {
        // Many expectations may name the same files, which are read only once.
        let mut cache = HashMap::<Vec<&PathBuf>, ExpectedObjects>::new();
        let mut rows = Vec::new();
        for expectation in &self.results {
            let files = expectation.expected_object_files();
            if files.is_empty() {
                rows.extend(check::check(expectation, None, index));
                continue;
            }
            let expected = match cache.entry(files) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let by_id = read_distinct_objects(folder, entry.key().iter().copied())?
                        .into_iter()
                        .map(|object| (ObjectId::from_object(&object), object))
                        .collect();
                    entry.insert(by_id)
                }
            };
            rows.extend(check::check(expectation, Some(expected), index));
        }
        Ok(rows)
    }
}

fn join_all<'a>(folder: &Path, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    paths.into_iter().map(|path| folder.join(path)).collect()
}

/// Reads manifests. As in Kyverno, the first of two objects with the same group, kind, namespace
/// and name wins.
fn read_distinct_objects<'a>(
    folder: &Path,
    paths: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<Vec<Value>, Error> {
    let mut objects = offline::read_objects(&join_all(folder, paths))?;
    let mut seen = HashSet::new();
    objects.retain(|object| {
        let group = Gvk::from_object(object).group;
        let identity = [group, object.kind(), object.namespace(), object.name()];
        seen.insert(identity.map(str::to_owned))
    });
    Ok(objects)
}
