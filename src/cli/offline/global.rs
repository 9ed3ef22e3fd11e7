//! GlobalContextEntries without a cluster: a test's `globalContextEntries`, and the entries among
//! the manifests of `apply`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use lintel_engine::dialect::GLOBAL_ENTRY_KIND;
use lintel_engine::dialect::classic::{self, check_global_entry};
use lintel_expr::jmespath::Query;
use lintel_expr::lookup::{Answer, Lookup, LookupError};
use lintel_expr::{Error, Runtime};
use lintel_object::kinds::Gvk;
use lintel_object::{FieldError, FieldPath, Fields};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::OfflineCluster;

/// The entries that lookups can find, by name.
#[derive(Default)]
pub struct GlobalEntries(HashMap<String, Entry>);

struct Entry {
    data: Arc<Value>,
    projections: HashMap<String, Arc<Value>>,
}

/// An entry of a test's `globalContextEntries`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GlobalEntryMock {
    name: String,
    data: Option<Map<String, Value>>,
    resources: Option<Vec<Map<String, Value>>>,
    pub resource_files: Option<Vec<PathBuf>>,
    field_path: String,
    projections: Vec<ProjectionMock>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectionMock {
    name: String,
    path: String,
}

impl GlobalEntryMock {
    /// The entry's value. `from_files` are the manifests in its `resourceFiles`.
    fn value(&self, from_files: Vec<Value>, at: &FieldPath) -> Result<Value, FieldError> {
        let mut value = match (&self.data, &self.resources, &self.resource_files) {
            (Some(data), None, None) => json!(data),
            (None, Some(resources), None) => json!(resources),
            (None, None, Some(_)) => from_files.into(),
            _ => {
                let message = "set exactly one of `data`, `resources` and `resourceFiles`";
                return Err(FieldError::new(at, message));
            }
        };
        if !self.field_path.is_empty() {
            value = project(&self.field_path, &value, &at.key("fieldPath"))?;
        }
        if self.projections.is_empty() {
            return Ok(value);
        }

        let mut by_name = Map::new();
        for (index, ProjectionMock { name, path }) in self.projections.iter().enumerate() {
            let at = at.key("projections").index(index);
            let projected = project(path, &value, &at.key("path"))?;
            if name.is_empty() || by_name.insert(name.clone(), projected).is_some() {
                return Err(FieldError::new(&at, "each projection needs its own `name`"));
            }
        }
        Ok(by_name.into())
    }
}

impl GlobalEntries {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds an entry whose projections are the keys of its value. `from_files` are the manifests in
    /// its `resourceFiles`, and `at` is its path in the test.
    pub fn add_mock(
        &mut self,
        mock: &GlobalEntryMock,
        from_files: Vec<Value>,
        at: &FieldPath,
    ) -> Result<(), FieldError> {
        if mock.name.is_empty() || self.0.contains_key(&mock.name) {
            return Err(FieldError::new(at, "each entry needs its own `name`"));
        }
        let data = mock.value(from_files, at)?;
        let projections = data
            .entries(&[])
            .map(|(name, value)| (name.clone(), value.clone().into()))
            .collect();
        let entry = Entry {
            data: data.into(),
            projections,
        };
        self.0.insert(mock.name.clone(), entry);
        Ok(())
    }

    /// Returns `None` unless the lookup is about one of these entries.
    pub(super) fn answer(&self, lookup: &Lookup) -> Option<Answer> {
        match lookup {
            Lookup::Global(name) => self.data(name),
            // CEL asks for the object to tell a missing entry from a missing projection.
            Lookup::Object(id) if id.kind == GLOBAL_ENTRY_KIND && self.0.contains_key(&id.name) => {
                let object = json!({
                    "apiVersion": id.api_version,
                    "kind": id.kind,
                    "metadata": {"name": id.name},
                });
                Some(Ok(object.into()))
            }
            _ => None,
        }
    }

    /// `name` is `ENTRY` or `ENTRY.PROJECTION`.
    fn data(&self, name: &str) -> Option<Answer> {
        if let Some(entry) = self.0.get(name) {
            return Some(Ok(entry.data.clone()));
        }
        let (name, projection) = name.split_once('.')?;
        let found = self.0.get(name)?.projections.get(projection).cloned();
        Some(found.ok_or_else(|| {
            LookupError::Failed(format!(
                "{GLOBAL_ENTRY_KIND} {name} has no projection `{projection}`"
            ))
        }))
    }
}

/// Whether a manifest is a GlobalContextEntry that the other manifests fill.
pub fn is_filled_entry(object: &Value) -> bool {
    object.kind() == GLOBAL_ENTRY_KIND
        && Gvk::from_object(object).group == classic::GROUP
        && !object.at(&["spec", "kubernetesResource"]).is_null()
}

impl OfflineCluster {
    /// Adds a GlobalContextEntry, with the objects so far that its `kubernetesResource` names.
    pub fn fill_global_entry(&mut self, document: &Value) -> Result<(), FieldError> {
        check_global_entry(document)?;
        let source = document.at(&["spec", "kubernetesResource"]);
        let group_version = Gvk {
            group: source.text(&["group"]),
            version: source.text(&["version"]),
            kind: "",
        };
        let api_version = group_version.api_version();
        let plural = source.text(&["resource"]);
        let objects = self.resource(&api_version, plural, source.text(&["namespace"]));
        let data: Value = objects.cloned().collect();

        let mut projections = HashMap::new();
        let at = FieldPath::from_keys(&["spec", "projections"]);
        for (index, projection) in document.list(&["spec", "projections"]).iter().enumerate() {
            let at = at.index(index).key("jmesPath");
            let projected = project(projection.text(&["jmesPath"]), &data, &at)?;
            projections.insert(projection.text(&["name"]).into(), projected.into());
        }
        let entry = Entry {
            data: data.into(),
            projections,
        };
        self.global_entries.0.insert(document.name().into(), entry);
        Ok(())
    }
}

fn project(jmes_path: &str, data: &Value, at: &FieldPath) -> Result<Value, FieldError> {
    let query = Query::compile(jmes_path).map_err(|error| FieldError::new(at, error))?;
    search(&query, data).map_err(|error| FieldError::new(at, error))
}

/// Evaluates a query outside any rule.
pub fn search(query: &Query, document: &Value) -> Result<Value, Error> {
    let cluster = OfflineCluster::default();
    cluster.resolve(&mut cluster.eval_context(), |cx| {
        let runtime = Runtime::new(cx, "", "");
        let result = query
            .search(document, &runtime)
            .and_then(|found| found.into_owned(&runtime));
        match result {
            Err(Error::Need(need)) => Err(need),
            result => Ok(result),
        }
    })
}
