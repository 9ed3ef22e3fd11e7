//! The Values and UserInfo files of Kyverno's CLI, which supply data that a cluster would have.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use lintel_engine::model::Policy;
use lintel_expr::overrides::{Overrides, set_dotted};
use lintel_manifest::Item;
use lintel_object::decode::decode;
use lintel_object::kinds::Gvk;
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldPath, Fields};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

/// Values of variables, by dotted path such as `request.operation`.
type Variables = BTreeMap<String, Value>;

/// Decodes the first document of a file, ignoring its `apiVersion`, `kind` and `metadata`. Returns
/// the default if there is no file, or the file is empty.
pub fn read_first_document<T: DeserializeOwned + Default>(
    file: Option<&Path>,
) -> Result<T, lintel_manifest::Error> {
    let items = lintel_manifest::read(file.as_slice(), DuplicateKeys::LastWins)?.items;
    let Some(Item { mut value, origin }) = items.into_iter().next() else {
        return Ok(T::default());
    };
    if let Some(map) = value.as_object_mut() {
        map.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
    }
    decode(&value, &FieldPath::ROOT).map_err(|error| origin.error_at_line(&error))
}

/// A Values file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Values {
    pub global_values: Variables,
    policies: Vec<PolicyValues>,
    namespace_selector: Vec<NamespaceLabels>,
    namespaces: Vec<Value>,
    subresources: Vec<Subresource>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyValues {
    name: String,
    rules: Vec<NamedValues>,
    /// A list in the file. It is indexed by object name, because it may have an entry for every
    /// object, and each object looks up its own.
    #[serde(deserialize_with = "index_by_name")]
    resources: HashMap<String, Vec<Variables>>,
}

fn index_by_name<'de, D: Deserializer<'de>>(
    list: D,
) -> Result<HashMap<String, Vec<Variables>>, D::Error> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for NamedValues { name, values, .. } in Vec::deserialize(list)? {
        by_name.entry(name).or_default().push(values);
    }
    Ok(by_name)
}

/// The values for one rule, or for one object.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct NamedValues {
    name: String,
    values: Variables,
    foreach_values: BTreeMap<String, Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NamespaceLabels {
    name: String,
    labels: Value,
}

/// Declares that objects of one kind, such as Scale, are a subresource of another kind. Both fields
/// have the form of an APIResource.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Subresource {
    subresource: Value,
    parent_resource: Value,
}

impl Values {
    pub fn read(file: Option<&Path>) -> Result<Self, lintel_manifest::Error> {
        read_first_document(file)
    }

    /// The variables for one policy and one object. An object's values override the global ones.
    pub fn overrides_for(&self, policy: &Policy, object_name: &str) -> Overrides {
        let mut overrides = Overrides::default();
        set_all(&mut overrides.all_rules, &self.global_values);

        for values in &self.policies {
            if values.name != policy.id.name() && values.name != policy.id.qualified_name() {
                continue;
            }
            for variables in values.resources.get(object_name).into_iter().flatten() {
                set_all(&mut overrides.all_rules, variables);
            }
            for rule in &values.rules {
                let rule_variables = overrides
                    .by_rule
                    .entry(rule.name.clone())
                    .or_insert_with(|| Map::new().into());
                set_all(rule_variables, &rule.values);
                // Kyverno gives every element the first of the `foreachValues`, and existing tests
                // rely on that.
                for (path, list) in &rule.foreach_values {
                    if let Some(first) = list.first() {
                        set_dotted(rule_variables, path, first);
                    }
                }
            }
        }
        overrides
    }

    /// The entries of `namespaces`, followed by a minimal Namespace for each entry of
    /// `namespaceSelector`.
    pub fn namespaces(&self) -> Vec<Value> {
        let mut namespaces = self.namespaces.clone();
        for NamespaceLabels { name, labels } in &self.namespace_selector {
            namespaces.push(json!({"metadata": {"name": name, "labels": labels}}));
        }
        namespaces
    }

    /// Labels by namespace name. `namespaceSelector` takes precedence over `namespaces`.
    pub fn namespace_labels(&self) -> HashMap<String, Value> {
        let mut by_name = HashMap::new();
        for namespace in &self.namespaces {
            by_name.insert(namespace.name().into(), namespace.labels().clone());
        }
        for NamespaceLabels { name, labels } in &self.namespace_selector {
            by_name.insert(name.clone(), labels.clone());
        }
        by_name
    }

    /// The kind and subresource by which rules match `object`. For a declared subresource, that is
    /// the parent's kind. For any other object, the subresource is empty.
    pub fn kind_and_subresource<'a>(&'a self, object: &'a Value) -> (Gvk<'a>, &'a str) {
        let gvk = Gvk::from_object(object);
        let declared = self
            .subresources
            .iter()
            .rfind(|entry| api_resource_gvk(&entry.subresource) == gvk);
        let Some(entry) = declared else {
            return (gvk, "");
        };
        // The name has the form `deployments/scale`.
        let name = entry.subresource.text(&["name"]);
        let (_, subresource) = name.split_once('/').unwrap_or_default();
        (api_resource_gvk(&entry.parent_resource), subresource)
    }
}

fn set_all(target: &mut Value, variables: &Variables) {
    for (path, value) in variables {
        set_dotted(target, path, value);
    }
}

fn api_resource_gvk(resource: &Value) -> Gvk<'_> {
    Gvk {
        group: resource.text(&["group"]),
        version: resource.text(&["version"]),
        kind: resource.kind(),
    }
}

/// A UserInfo file: the requesting user and their roles.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct User {
    user_info: Option<Map<String, Value>>,
    roles: Vec<String>,
    cluster_roles: Vec<String>,
}

impl User {
    pub fn read(file: Option<&Path>) -> Result<Self, lintel_manifest::Error> {
        read_first_document(file)
    }

    /// The fields to add to a request. There are none if the file names no user and no role.
    pub fn request_fields(&self) -> Vec<(String, Value)> {
        if self.user_info.is_none() && self.roles.is_empty() && self.cluster_roles.is_empty() {
            return Vec::new();
        }
        let user_info = self.user_info.clone().unwrap_or_default();
        vec![
            ("userInfo".into(), user_info.into()),
            ("roles".into(), json!(self.roles)),
            ("clusterRoles".into(), json!(self.cluster_roles)),
        ]
    }
}
