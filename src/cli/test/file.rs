//! One test file: what it names, and running that.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::bail;
use lintel_engine::eval::Status;
use lintel_manifest::Item;
use lintel_object::decode::decode;
use lintel_object::kinds::Gvk;
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use serde::Deserialize;
use serde_json::Value;

use super::check::{self, Row, Wanted};
use super::index::Index;
use crate::cli::offline::{self, Evaluator, OfflineCluster, User, Values};
use crate::cli::terminal::complain;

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
    variables: Option<PathBuf>,
    values: Option<Values>,
    #[serde(alias = "userInfo")]
    userinfo: Option<PathBuf>,
    results: Vec<Expectation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Expectation {
    pub policy: String,
    #[serde(default)]
    pub rule: String,
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    resources: Vec<String>,
    #[serde(default)]
    resource_specs: Vec<Value>,
    #[serde(alias = "status")]
    pub result: Status,
    #[serde(alias = "patchedResource")]
    pub patched_resources: Option<PathBuf>,
    pub generated_resource: Option<PathBuf>,
    clone_source_resource: Option<PathBuf>,
    /// Older files name one resource, and its namespace apart.
    resource: Option<String>,
    namespace: Option<String>,
    #[serde(default)]
    is_validating_policy: bool,
    #[serde(default)]
    is_mutating_policy: bool,
    #[serde(default)]
    is_generating_policy: bool,
    #[serde(default)]
    is_deleting_policy: bool,
    #[serde(default)]
    is_validating_admission_policy: bool,
    #[serde(default)]
    is_mutating_admission_policy: bool,
}

impl Expectation {
    /// The kind that a flag names, which picks among policies of one name.
    pub fn policy_kind(&self) -> Option<&'static str> {
        let flags = [
            (self.is_validating_policy, "ValidatingPolicy"),
            (self.is_mutating_policy, "MutatingPolicy"),
            (self.is_generating_policy, "GeneratingPolicy"),
            (self.is_deleting_policy, "DeletingPolicy"),
            (
                self.is_validating_admission_policy,
                "ValidatingAdmissionPolicy",
            ),
            (self.is_mutating_admission_policy, "MutatingAdmissionPolicy"),
        ];
        flags
            .into_iter()
            .find(|(is_set, _)| *is_set)
            .map(|(_, kind)| kind)
    }

    /// Each as `name` or `namespace/name`.
    pub fn names(&self) -> Vec<String> {
        let qualified = |namespace: &str, name: &str| {
            if namespace.is_empty() || name.contains('/') {
                name.into()
            } else {
                format!("{namespace}/{name}")
            }
        };
        let listed = self
            .resources
            .iter()
            .chain(&self.resource)
            .map(|name| qualified(self.namespace.as_deref().unwrap_or_default(), name));
        listed
            .chain(
                self.resource_specs
                    .iter()
                    .map(|spec| qualified(spec.text(&["namespace"]), spec.text(&["name"]))),
            )
            .collect()
    }
}

pub fn run(file: &Path) -> anyhow::Result<Vec<Row>> {
    let tests = lintel_manifest::read(&[file], DuplicateKeys::Reject)?.items;
    if tests.is_empty() {
        bail!(lintel_manifest::Error::in_file(
            file,
            "the file holds no test; write one, or delete the file"
        ));
    }
    let mut rows = Vec::new();
    for Item { value, origin } in tests {
        // These assert on Kyverno's own responses.
        if !value.at(&["checks"]).is_null() {
            bail!(origin.error_at_line(&FieldError::new(
                &FieldPath::from_keys(&["checks"]),
                "lintel does not support `checks` in a test"
            )));
        }
        let test: Test =
            decode(&value, &FieldPath::ROOT).map_err(|error| origin.error_at_line(&error))?;
        if test.results.is_empty() {
            bail!(origin.error_at_line(&FieldError::new(
                &FieldPath::ROOT,
                "the test has no `results`, so it could never fail"
            )));
        }
        rows.extend(test.run(file.parent().unwrap_or(file))?);
    }
    Ok(rows)
}

impl Test {
    fn run(self, folder: &Path) -> anyhow::Result<Vec<Row>> {
        let beside = |paths: &mut dyn Iterator<Item = &PathBuf>| {
            paths.map(|path| folder.join(path)).collect::<Vec<_>>()
        };
        let read = |paths: &mut dyn Iterator<Item = &PathBuf>| {
            lintel_manifest::read_objects(&beside(paths))
                .map(|bundle| distinct(offline::objects(bundle)))
        };
        let policies = lintel_manifest::read_policies(&beside(
            &mut self.policies.iter().chain(&self.exceptions),
        ))?;
        for warning in policies.warnings.iter() {
            complain("warning", warning);
        }
        let set = policies.into_set();
        let values = self.values.map_or_else(
            || Values::read(self.variables.map(|file| folder.join(file))),
            Ok,
        )?;
        let user = User::read(self.userinfo.map(|file| folder.join(file)))?;
        let mut seen_sources = HashSet::new();
        let sources = self
            .results
            .iter()
            .filter_map(|it| it.clone_source_resource.as_ref())
            .filter(|path| !path.as_os_str().is_empty() && seen_sources.insert(*path));
        let mut world = OfflineCluster::new(
            &values,
            read(
                &mut self
                    .target_resources
                    .iter()
                    .chain(&self.param_resources)
                    .chain(sources),
            )?,
        );
        beside(&mut self.context.iter().chain(&self.cluster_resources))
            .iter()
            .try_for_each(|file| world.learn(file))?;
        let resources = read(&mut self.resources.iter())?;
        world.definitions = resources
            .iter()
            .filter(|it| it.kind() == "CustomResourceDefinition")
            .cloned()
            .collect();
        let judge = Evaluator {
            set: &set,
            values: &values,
            user: &user,
            world: &world,
        };
        let mut judgements = judge.all(resources);
        if let Some(file) = &self.json_payload {
            judgements.push(judge.payload(
                &file.to_string_lossy(),
                &offline::read_payload(&folder.join(file))?,
            ));
        }
        let index = Index::new(&set, &judgements);
        // Many results may share one file of wanted objects.
        let mut wanted_by_files = HashMap::<Vec<&PathBuf>, Wanted>::new();
        let mut rows = Vec::new();
        for expectation in &self.results {
            let files = expectation
                .patched_resources
                .iter()
                .chain(&expectation.generated_resource)
                .filter(|path| !path.as_os_str().is_empty());
            let wanted = match wanted_by_files.entry(files.collect()) {
                entry if entry.key().is_empty() => None,
                Entry::Occupied(known) => Some(&*known.into_mut()),
                Entry::Vacant(unread) => {
                    let objects = read(&mut unread.key().iter().copied())?;
                    Some(
                        &*unread.insert(
                            objects
                                .into_iter()
                                .map(|it| (ObjectId::from_object(&it), it))
                                .collect(),
                        ),
                    )
                }
            };
            rows.extend(check::rows(expectation, wanted, &index));
        }
        Ok(rows)
    }
}

/// As in Kyverno, the first of two objects with one id is the one that counts.
fn distinct(mut objects: Vec<Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    objects.retain(|it| {
        seen.insert(
            [
                Gvk::from_object(it).group,
                it.kind(),
                it.namespace(),
                it.name(),
            ]
            .map(str::to_owned),
        )
    });
    objects
}
