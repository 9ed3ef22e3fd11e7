//! One test file: what it names, and running that.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::bail;
use serde::Deserialize;
use serde_json::Value;

use super::check::{self, Row};
use crate::bundle::{self, Item};
use crate::cli::offline::{self, Judge, User, Values, World};
use crate::engine::Status;
use crate::object::decode::decode;
use crate::object::kinds::Gvk;
use crate::object::yaml::Repeats;
use crate::object::{FieldError, FieldPath, Fields};

/// Fields that only policies in CEL use, and Kyverno's assertions on its own responses.
const UNSUPPORTED: [&str; 5] = ["checks", "jsonPayload", "paramResources", "clusterResources", "context"];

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
    #[serde(default, rename = "isValidatingAdmissionPolicy")]
    _is_native: bool,
}

impl Expectation {
    /// Each as `name` or `namespace/name`.
    pub fn names(&self) -> Vec<String> {
        let qualified = |namespace: &str, name: &str| {
            if namespace.is_empty() || name.contains('/') { name.into() } else { format!("{namespace}/{name}") }
        };
        let listed = self
            .resources
            .iter()
            .chain(&self.resource)
            .map(|name| qualified(self.namespace.as_deref().unwrap_or_default(), name));
        listed
            .chain(self.resource_specs.iter().map(|spec| qualified(spec.text(&["namespace"]), spec.text(&["name"]))))
            .collect()
    }
}

pub fn run(file: &Path) -> anyhow::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for Item { value, origin } in bundle::read(&[file], Repeats::Refused)?.items {
        if let Some(field) = UNSUPPORTED.iter().find(|field| !value.at(&[field]).is_null()) {
            bail!(origin.explain(&FieldError::new(
                &FieldPath::of(&[field]),
                format!("lintel does not support `{field}` in a test")
            )));
        }
        let test: Test = decode(&value, &FieldPath::ROOT).map_err(|error| origin.explain(&error))?;
        if test.results.is_empty() {
            bail!(
                origin.explain(&FieldError::new(&FieldPath::ROOT, "the test has no `results`, so it could never fail"))
            );
        }
        rows.extend(test.run(file.parent().unwrap_or(file))?);
    }
    Ok(rows)
}

impl Test {
    fn run(self, folder: &Path) -> anyhow::Result<Vec<Row>> {
        let beside =
            |paths: &mut dyn Iterator<Item = &PathBuf>| paths.map(|path| folder.join(path)).collect::<Vec<_>>();
        let read = |paths: &mut dyn Iterator<Item = &PathBuf>| {
            bundle::read_objects(&beside(paths)).map(|bundle| distinct(offline::objects(bundle)))
        };
        let set = bundle::read_policies(&beside(&mut self.policies.iter().chain(&self.exceptions)))?.into_set();
        let values = self.values.map_or_else(|| Values::read(self.variables.map(|file| folder.join(file))), Ok)?;
        let user = User::read(self.userinfo.map(|file| folder.join(file)))?;
        let sources = self
            .results
            .iter()
            .filter_map(|it| it.clone_source_resource.as_ref())
            .filter(|path| !path.as_os_str().is_empty());
        let world = World {
            namespace_labels: values.namespace_labels(),
            objects: read(&mut self.target_resources.iter().chain(sources))?,
            cluster: None,
        };
        let judgements =
            Judge { set: &set, values: &values, user: &user, world: &world }.all(read(&mut self.resources.iter())?);
        let mut rows = Vec::new();
        for expectation in &self.results {
            let files = expectation
                .patched_resources
                .iter()
                .chain(&expectation.generated_resource)
                .filter(|path| !path.as_os_str().is_empty());
            let files: Vec<_> = files.collect();
            let wanted = (!files.is_empty()).then(|| read(&mut files.into_iter())).transpose()?;
            rows.extend(check::rows(expectation, wanted.as_deref(), &set, &judgements));
        }
        Ok(rows)
    }
}

/// As in Kyverno, the first of two objects with one id is the one that counts.
fn distinct(mut objects: Vec<Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    objects.retain(|it| seen.insert([Gvk::of(it).group, it.kind(), it.namespace(), it.name()].map(str::to_owned)));
    objects
}
