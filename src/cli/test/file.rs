//! Reads one test file, loads the inputs that it names, and runs it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use lintel_engine::model::{Operation, PolicySet};
use lintel_manifest::{Documents, Error, Item, KustomizeOptions, Origin, Policies};
use lintel_object::decode::decode;
use lintel_object::kinds::Gvk;
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use serde::Deserialize;
use serde_json::Value;

use super::check::{self, ExpectedObjects, TestRow};
use super::expectation::Expectation;
use super::index::Index;
use crate::cli::offline::{
    self, ApiCallResponse, Evaluator, GlobalEntryMock, OfflineCluster, Registries, Responses,
    UnmatchedByCleanup, User, Values,
};
use crate::cli::terminal::print_warnings;
use crate::cli::unsupported::FOR_AUTHORIZATION_SERVER;

/// The fields of Kyverno's tests that lintel refuses, with the reason.
const UNSUPPORTED_FIELDS: [(&str, &str); 3] = [
    (
        "checks",
        "they are about Kyverno's internals, so write `results`",
    ),
    ("envoyPayloads", FOR_AUTHORIZATION_SERVER),
    ("httpPayloads", FOR_AUTHORIZATION_SERVER),
];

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
    json_payloads: Vec<PathBuf>,
    /// It counts only without `json_payloads`.
    json_payload: Option<PathBuf>,
    api_call_responses: Vec<ApiCallResponse>,
    global_context_entries: Vec<GlobalEntryMock>,
    /// A Values file. It is ignored if `values` is set.
    variables: Option<PathBuf>,
    values: Option<Values>,
    #[serde(alias = "userInfo")]
    userinfo: Option<PathBuf>,
    results: Vec<Expectation>,
}

/// Where a test is, and how the files that it names are read.
struct Place<'a> {
    folder: &'a Path,
    origin: &'a Origin,
    options: &'a KustomizeOptions,
    registries: Option<&'a Arc<Registries>>,
}

/// Runs every test in a file.
pub fn run(
    file: &Path,
    options: &KustomizeOptions,
    registries: Option<&Arc<Registries>>,
) -> anyhow::Result<Vec<TestRow>> {
    let documents = lintel_manifest::read(&[file], DuplicateKeys::Reject)?.items;
    if documents.is_empty() {
        let message = "the file holds no test; write one, or delete the file";
        bail!(Error::in_file(file, message));
    }

    let folder = file.parent().unwrap_or(file);
    let mut rows = Vec::new();
    for Item { value, origin } in &documents {
        let test = Test::parse(value).map_err(|error| origin.error_at_line(&error))?;
        rows.extend(test.run(&Place {
            folder,
            origin,
            options,
            registries,
        })?);
    }
    Ok(rows)
}

impl Test {
    fn parse(document: &Value) -> Result<Self, FieldError> {
        for (field, reason) in UNSUPPORTED_FIELDS {
            if !document.at(&[field]).is_null() {
                let message = format!("lintel does not support `{field}` in a test");
                return Err(FieldError::new(&FieldPath::from_keys(&[field]), message).help(reason));
            }
        }
        let mut test: Self = decode(document, &FieldPath::ROOT)?;
        if test.results.is_empty() {
            let message = "the test has no `results`, so it could never fail";
            return Err(FieldError::new(&FieldPath::ROOT, message));
        }
        if let Some(index) = test
            .results
            .iter()
            .position(|result| result.operation == Some(Operation::Connect))
        {
            let at = FieldPath::from_keys(&["results"])
                .index(index)
                .key("operation");
            return Err(FieldError::new(&at, "write CREATE, UPDATE or DELETE"));
        }
        if test.json_payloads.is_empty() {
            test.json_payloads.extend(test.json_payload.take());
        }
        Ok(test)
    }

    fn run(mut self, place: &Place) -> anyhow::Result<Vec<TestRow>> {
        let set = self.read_policies(place)?;
        let in_folder = |file: &Option<PathBuf>| file.as_ref().map(|file| place.folder.join(file));
        let values = match self.values.take() {
            Some(values) => values,
            None => Values::read(in_folder(&self.variables).as_deref())?,
        };
        let user = User::read(in_folder(&self.userinfo).as_deref())?;
        let resources = place.read_distinct_objects(&self.resources)?;
        let cluster = self.read_cluster(place, &values, &resources)?;

        let mut evaluator = Evaluator::new(&set, &values, &user, &cluster);
        evaluator.unmatched_by_cleanup = UnmatchedByCleanup::Fails;
        let operations: BTreeSet<_> = self.results.iter().map(|result| result.operation).collect();
        let mut results = HashMap::new();
        for operation in operations {
            evaluator.operation = operation;
            let mut evaluated = evaluator.evaluate_all(resources.clone());
            for file in &self.json_payloads {
                let payload = offline::read_payload(&place.folder.join(file))?;
                evaluated.push(evaluator.evaluate_payload(&file.to_string_lossy(), payload));
            }
            results.insert(operation, evaluated);
        }
        print_warnings(&cluster.unknown_plurals(&set));

        let indexes = results
            .iter()
            .map(|(operation, results)| (*operation, Index::new(&set, results)));
        self.check_expectations(place, &indexes.collect())
    }

    fn read_policies(&self, place: &Place) -> Result<PolicySet, Error> {
        let paths = place.join_all(self.policies.iter().chain(&self.exceptions));
        let documents = Documents::read_with(&paths, place.options)?;
        let policies = if self.json_payloads.is_empty() {
            Policies::compile(documents)?
        } else {
            Policies::for_payloads(documents)?
        };
        print_warnings(&policies.warnings);
        Ok(policies.into_set())
    }

    fn read_cluster(
        &self,
        place: &Place,
        values: &Values,
        resources: &[Value],
    ) -> Result<OfflineCluster, Error> {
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

        let mut cluster = OfflineCluster::new(values, place.read_distinct_objects(paths)?);
        for file in self.context.iter().chain(&self.cluster_resources) {
            cluster.load_context_file(&place.folder.join(file), place.options)?;
        }
        let crds = resources
            .iter()
            .filter(|object| object.kind() == "CustomResourceDefinition");
        cluster.crds = crds.cloned().collect();
        if !self.cluster_resources.is_empty() {
            cluster.add_inputs(resources.iter().cloned());
        }
        cluster.registries = place.registries.cloned();
        self.add_mocks(place, &mut cluster)?;
        Ok(cluster)
    }

    fn add_mocks(&self, place: &Place, cluster: &mut OfflineCluster) -> Result<(), Error> {
        let located = |error: FieldError| place.origin.error_at_line(&error);
        let at = FieldPath::from_keys(&["apiCallResponses"]);
        cluster.responses = Some(Responses::new(&self.api_call_responses, &at).map_err(located)?);

        for (index, mock) in self.global_context_entries.iter().enumerate() {
            let at = FieldPath::from_keys(&["globalContextEntries"]).index(index);
            let paths = place.join_all(mock.resource_files.iter().flatten());
            let items = Documents::read_with(&paths, place.options)?
                .map_objects(|items| items)?
                .items;
            let from_files = items.into_iter().map(|item| item.value).collect();
            cluster
                .global_entries
                .add_mock(mock, from_files, &at)
                .map_err(located)?;
        }
        Ok(())
    }

    /// `indexes` has the results for each `operation` that an expectation has.
    fn check_expectations(
        &self,
        place: &Place,
        indexes: &HashMap<Option<Operation>, Index>,
    ) -> anyhow::Result<Vec<TestRow>> {
        // Many expectations may name the same files, which are read only once.
        let mut cache = HashMap::<Vec<&PathBuf>, ExpectedObjects>::new();
        let mut rows = Vec::new();
        for expectation in &self.results {
            let expected = match cache.entry(expectation.expected_object_files()) {
                Entry::Occupied(entry) => Some(&*entry.into_mut()),
                Entry::Vacant(entry) if entry.key().is_empty() => None,
                Entry::Vacant(entry) => {
                    let expected = self.read_expected(place, entry.key())?;
                    Some(&*entry.insert(expected))
                }
            };
            if let Some(index) = indexes.get(&expectation.operation) {
                rows.extend(check::check(expectation, expected, index));
            }
        }
        Ok(rows)
    }

    fn read_expected(&self, place: &Place, files: &[&PathBuf]) -> anyhow::Result<ExpectedObjects> {
        let mut expected = ExpectedObjects::default();
        if !self.json_payloads.is_empty() {
            let documents = lintel_manifest::read(
                &place.join_all(files.iter().copied()),
                DuplicateKeys::LastWins,
            )?;
            expected.payload = documents.items.into_iter().next().map(|item| item.value);
        }
        if self.json_payloads.is_empty() || !self.resources.is_empty() {
            for object in place.read_distinct_objects(files.iter().copied())? {
                expected
                    .by_id
                    .insert(ObjectId::from_object(&object), object);
            }
        }
        Ok(expected)
    }
}

impl Place<'_> {
    fn join_all<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> Vec<PathBuf> {
        paths
            .into_iter()
            .map(|path| self.folder.join(path))
            .collect()
    }

    /// Reads manifests. As in Kyverno, the first of two objects with the same group, kind, namespace
    /// and name wins.
    fn read_distinct_objects<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p PathBuf>,
    ) -> Result<Vec<Value>, Error> {
        let mut objects = offline::read_objects(&self.join_all(paths), self.options)?;
        let mut seen = HashSet::new();
        objects.retain(|object| {
            let group = Gvk::from_object(object).group;
            let identity = [group, object.kind(), object.namespace(), object.name()];
            seen.insert(identity.map(str::to_owned))
        });
        Ok(objects)
    }
}
