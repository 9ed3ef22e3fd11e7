//! Makes the fields that name another object follow it to its new name.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lintel_object::kinds::KindSelector;
use lintel_object::{Fields, json};
use serde_json::Value;

use super::fields::REFERENCES;
use crate::Error;
use crate::kustomize::resource_set::{Id, Resource, ResourceSet, label};

/// Positions in the set, by the namespace that the objects are in now.
type ByNamespace = BTreeMap<String, BTreeSet<usize>>;

/// Keeps a reference from costing a look at every tenant's copy of a base.
#[derive(Default)]
struct Index {
    by_former_name: HashMap<String, ByNamespace>,
    by_original_namespace: HashMap<String, ByNamespace>,
}

impl Index {
    fn of(set: &ResourceSet) -> Self {
        let mut index = Self::default();
        for (at, resource) in set.iter() {
            let add = |map: &mut HashMap<_, ByNamespace>, key: &String| {
                map.entry(key.clone())
                    .or_default()
                    .entry(resource.id().namespace.clone())
                    .or_default()
                    .insert(at);
            };
            for id in resource.former_ids.iter() {
                add(&mut index.by_former_name, &id.name);
            }
            add(
                &mut index.by_original_namespace,
                &resource.original_id().namespace,
            );
        }
        index
    }
}

pub fn follow(set: &mut ResourceSet) -> Result<(), Error> {
    let index = Index::of(set);
    for at in set.positions() {
        let Some(resource) = set.get(at) else {
            continue;
        };
        let fields: Vec<_> = REFERENCES
            .iter()
            .filter(|(_, field)| field.is_in(resource.id().gvk()))
            .collect();
        if fields.is_empty() {
            continue;
        }
        let subject_namespaces = subject_namespaces(resource)?;
        let mut object = resource.value.clone();
        let referrer = Referrer {
            set,
            index: &index,
            resource,
            subject_namespaces,
        };
        let mut fault = None;
        for (kind, field) in fields {
            let role = resource.value.at(&["roleRef"]);
            let is_typed = field.starts_with("roleRef")
                && role.get("apiGroup").and(role.get("kind")).is_some();
            if !is_typed
                || role.kind() == kind.kind && ["", &kind.group].contains(&role.text(&["apiGroup"]))
            {
                field.visit(&mut object, &mut |value| {
                    fault = fault.take().or(referrer.update(value, kind).err())
                });
            }
        }
        fault.map_or(Ok(()), Err)?;
        set.edit(at, |resource| resource.value = object);
    }
    Ok(())
}

/// The namespaces in which a RoleBinding names ServiceAccounts.
fn subject_namespaces(resource: &Resource) -> Result<Vec<String>, Error> {
    let subjects = resource
        .value
        .list(&["subjects"])
        .iter()
        .filter(|_| resource.id().kind == "RoleBinding");
    let written = subjects
        .filter(|it| it.kind() == "ServiceAccount")
        .filter_map(|it| it.get("namespace"));
    let blank = || {
        resource.error(format!(
            "Invalid Input: namespace is blank for resource {}",
            label(&resource.value)
        ))
    };
    written
        .map(|namespace| namespace.as_str().map(str::to_owned).ok_or_else(blank))
        .collect()
}

struct Referrer<'a> {
    set: &'a ResourceSet,
    index: &'a Index,
    resource: &'a Resource,
    subject_namespaces: Vec<String>,
}

impl Referrer<'_> {
    /// `reference` is a name, or a map with a name and perhaps a namespace.
    fn update(&self, reference: &mut Value, kind: &KindSelector) -> Result<(), Error> {
        match reference {
            Value::String(name) => {
                if let Some(found) = self.referral(name, None, kind, false)? {
                    name.clone_from(&found.id().name);
                }
            }
            Value::Object(map) => {
                let Some(name) = map.get("name").and_then(Value::as_str) else {
                    return Ok(());
                };
                let namespace = map.get("namespace").map(json::text);
                if let Some(found) = self.referral(name, namespace.as_deref(), kind, true)? {
                    let parts = [
                        ("name", found.value.name()),
                        ("namespace", found.value.namespace()),
                    ];
                    map.extend(
                        parts
                            .iter()
                            .filter(|(_, it)| !it.is_empty())
                            .map(|&(key, it)| (key.into(), it.into())),
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Those of some objects that the referrer may name: all if it is cluster-scoped, and otherwise
    /// those that are cluster-scoped, of its own namespace, or of one of its subjects'.
    fn visible<'a>(&'a self, among: Option<&'a ByNamespace>) -> impl Iterator<Item = &'a Resource> {
        let own = self.resource.id().namespace.as_str();
        let near: BTreeSet<_> = ["", own]
            .into_iter()
            .chain(self.subject_namespaces.iter().map(String::as_str))
            .collect();
        let everywhere = among
            .filter(|_| own.is_empty())
            .into_iter()
            .flat_map(BTreeMap::values);
        let nearby = near
            .into_iter()
            .filter(|_| !own.is_empty())
            .filter_map(move |namespace| among?.get(namespace));
        // A subject's `default` does not stand for a namespace that is left out.
        let is_meant = move |other: &&Resource| {
            own.is_empty()
                || ["", own, other.value.namespace()].contains(&other.id().namespace.as_str())
        };
        everywhere
            .chain(nearby)
            .flatten()
            .filter_map(|at| self.set.get(*at))
            .filter(is_meant)
    }

    /// The object that was once called `name`.
    fn referral(
        &self,
        name: &str,
        namespace: Option<&str>,
        kind: &KindSelector,
        takes_namespace: bool,
    ) -> Result<Option<&Resource>, Error> {
        let own = &self.resource.id().namespace;
        let is_near = |id: &Id| {
            own.is_empty() || ["", own].contains(&&*id.namespace) || id.kind == "ServiceAccount"
        };
        let was_it = |other: &&Resource| {
            other
                .former_ids
                .iter()
                .any(|id| id.kind == kind.kind && kind.names_kind(id.gvk()))
                && is_near(other.id())
        };
        let mut found: Vec<_> = self
            .visible(self.index.by_former_name.get(name))
            .filter(was_it)
            .collect();
        if let Some(namespace) = namespace {
            // The namespace is one that objects were written in, if any was, and otherwise where
            // they are now.
            let is_original = self
                .visible(self.index.by_original_namespace.get(namespace))
                .next()
                .is_some();
            let id = if is_original {
                Resource::original_id
            } else {
                Resource::id
            };
            found.retain(|other| !namespace.is_empty() && id(other).namespace == namespace);
        }
        for allows_none in [true, false] {
            if found.len() > 1 {
                found.retain(|other| {
                    let pairs = [
                        (&other.prefixes, &self.resource.prefixes),
                        (&other.suffixes, &self.resource.suffixes),
                    ];
                    pairs
                        .iter()
                        .all(|(theirs, ours)| end_alike(theirs, ours, allows_none))
                });
            }
        }
        let differ = |one: &Resource, other: &Resource| {
            one.id().name != other.id().name
                || takes_namespace && one.value.namespace() != other.value.namespace()
        };
        match found.first().and_then(|first| Some((first, found.iter().find(|other| differ(first, other))?))) {
            Some((one, other)) => Err(self.resource.error(format!(
                "found multiple possible referrals for {} {name}: {} at {}, and {} at {}; write the name that is meant",
                kind.kind,
                label(&one.value),
                one.origin,
                label(&other.value),
                other.origin
            ))),
            None => Ok(found.first().copied()),
        }
    }
}

/// Whether two objects went through the same outer layers.
fn end_alike(left: &[String], right: &[String], allows_none: bool) -> bool {
    match (left, right) {
        ([], []) => true,
        ([], _) | (_, []) => allows_none,
        _ => left.ends_with(right) || right.ends_with(left),
    }
}
