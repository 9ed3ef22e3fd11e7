//! The Values and UserInfo files of Kyverno's CLI, which say what a cluster would have known.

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

/// Values by dotted path.
type Dotted = BTreeMap<String, Value>;

/// Reads the one document of a file, whose `apiVersion`, `kind` and `metadata` may be left out.
pub fn read<T: DeserializeOwned + Default>(
    file: Option<impl AsRef<Path>>,
) -> Result<T, lintel_manifest::Error> {
    let Some(Item { mut value, origin }) =
        lintel_manifest::read(file.as_slice(), DuplicateKeys::LastWins)?
            .items
            .into_iter()
            .next()
    else {
        return Ok(T::default());
    };
    if let Some(map) = value.as_object_mut() {
        map.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
    }
    decode(&value, &FieldPath::ROOT).map_err(|error| origin.error_at_line(&error))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Values {
    pub global_values: Dotted,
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
    #[serde(deserialize_with = "by_name")]
    resources: HashMap<String, Vec<Dotted>>,
}

/// Each object looks for its own values, and a file may have some for every one.
fn by_name<'de, D: Deserializer<'de>>(list: D) -> Result<HashMap<String, Vec<Dotted>>, D::Error> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for NamedValues { name, values, .. } in Vec::deserialize(list)? {
        by_name.entry(name).or_default().push(values);
    }
    Ok(by_name)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct NamedValues {
    name: String,
    values: Dotted,
    foreach_values: BTreeMap<String, Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NamespaceLabels {
    name: String,
    labels: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Subresource {
    subresource: Value,
    parent_resource: Value,
}

impl Values {
    pub fn read(file: Option<impl AsRef<Path>>) -> Result<Self, lintel_manifest::Error> {
        read(file)
    }

    pub fn for_policy(&self, policy: &Policy, object_name: &str) -> Overrides {
        let mut given = Overrides::default();
        for (path, value) in self.global_values.iter() {
            set_dotted(&mut given.all_rules, path, value);
        }
        for values in self
            .policies
            .iter()
            .filter(|it| it.name == policy.name || it.name == policy.title())
        {
            let own = values
                .resources
                .get(object_name)
                .into_iter()
                .flatten()
                .flatten();
            for (path, value) in own {
                set_dotted(&mut given.all_rules, path, value);
            }
            for rule in &values.rules {
                // Kyverno gives every element the first of `foreachValues`, and tests are written
                // to that.
                let firsts = rule
                    .foreach_values
                    .iter()
                    .filter_map(|(path, list)| Some((path, list.first()?)));
                let variables = given
                    .by_rule
                    .entry(rule.name.clone())
                    .or_insert_with(|| Map::new().into());
                for (path, value) in rule.values.iter().chain(firsts) {
                    set_dotted(variables, path, value);
                }
            }
        }
        given
    }

    /// Those that are given whole, and then those of which only the labels are.
    pub fn namespaces(&self) -> Vec<Value> {
        let labelled = self
            .namespace_selector
            .iter()
            .map(|it| json!({"metadata": {"name": it.name, "labels": it.labels}}));
        self.namespaces.iter().cloned().chain(labelled).collect()
    }

    pub fn namespace_labels(&self) -> HashMap<String, Value> {
        let whole = self
            .namespaces
            .iter()
            .map(|namespace| (namespace.name().into(), namespace.labels().clone()));
        whole
            .chain(
                self.namespace_selector
                    .iter()
                    .map(|it| (it.name.clone(), it.labels.clone())),
            )
            .collect()
    }

    /// The kind that rules must name for `object`, and the subresource that it stands for, if any.
    pub fn parent_of<'a>(&'a self, object: &'a Value) -> (Gvk<'a>, &'a str) {
        let gvk = |it: &'a Value| Gvk {
            group: it.text(&["group"]),
            version: it.text(&["version"]),
            kind: it.kind(),
        };
        let found = self
            .subresources
            .iter()
            .rfind(|it| gvk(&it.subresource) == Gvk::from_object(object));
        let name = |it: &'a Subresource| {
            it.subresource
                .text(&["name"])
                .split_once('/')
                .map_or("", |(_, name)| name)
        };
        found.map_or((Gvk::from_object(object), ""), |it| {
            (gvk(&it.parent_resource), name(it))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct User {
    user_info: Option<Map<String, Value>>,
    roles: Vec<String>,
    cluster_roles: Vec<String>,
}

impl User {
    pub fn read(file: Option<impl AsRef<Path>>) -> Result<Self, lintel_manifest::Error> {
        read(file)
    }

    /// Its fields of a request: none, if nobody is named.
    pub fn fields(&self) -> Vec<(String, Value)> {
        let is_nobody =
            self.user_info.is_none() && self.roles.is_empty() && self.cluster_roles.is_empty();
        let fields = || {
            [
                (
                    "userInfo",
                    json!(self.user_info.clone().unwrap_or_default()),
                ),
                ("roles", json!(self.roles)),
                ("clusterRoles", json!(self.cluster_roles)),
            ]
        };
        if is_nobody {
            Vec::new()
        } else {
            fields().map(|(key, value)| (key.into(), value)).into()
        }
    }
}
