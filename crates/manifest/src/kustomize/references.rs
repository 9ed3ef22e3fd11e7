//! Updates the fields that name another object after that object has been renamed.
//!
//! As in kustomize, the object that holds a reference is the *referrer*, and the object that it
//! names is the *referral*.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lintel_object::{Fields, json};
use serde_json::Value;

use super::configuration::NameReference;
use super::field_spec::{Create, FieldSpec, TypeSelector};
use super::resource_set::{Id, Resource, ResourceSet, display_id};
use crate::Error;

/// Indexes into the resource set, grouped by the current namespace of the object.
type ByNamespace = BTreeMap<String, BTreeSet<usize>>;

/// Lookup tables that avoid a scan of the whole set for each reference. A build may have a copy of
/// one base in each of many namespaces.
#[derive(Default)]
struct Lookup {
    by_former_name: HashMap<String, ByNamespace>,
    by_original_namespace: HashMap<String, ByNamespace>,
}

impl Lookup {
    fn new(set: &ResourceSet) -> Self {
        let mut lookup = Self::default();
        for (index, resource) in set.iter() {
            let add = |table: &mut HashMap<String, ByNamespace>, key: &str| {
                let by_namespace = table.entry(key.into()).or_default();
                let namespace = resource.id().namespace.clone();
                by_namespace.entry(namespace).or_default().insert(index);
            };
            for id in &resource.former_ids {
                add(&mut lookup.by_former_name, &id.name);
            }
            add(
                &mut lookup.by_original_namespace,
                &resource.original_id().namespace,
            );
        }
        lookup
    }
}

/// A field that may name an object of the `target` type.
struct Reference<'a> {
    target: &'a TypeSelector,
    field: &'a FieldSpec,
}

/// Updates the references of every object in the set.
pub fn update_all(name_references: &[NameReference], set: &mut ResourceSet) -> Result<(), Error> {
    let lookup = Lookup::new(set);
    for index in set.indexes() {
        let Some(resource) = set.get(index) else {
            continue;
        };
        let gvk = resource.original_id().gvk();
        let mut references = Vec::new();
        for NameReference { target, referrers } in name_references {
            for field in referrers.iter().filter(|field| field.types.matches(gvk)) {
                references.push(Reference { target, field });
            }
        }
        if references.is_empty() {
            continue;
        }

        let referrer = Referrer {
            set,
            lookup: &lookup,
            resource,
            subject_namespaces: subject_namespaces(resource)?,
        };
        let updated = referrer.updated_object(&references)?;
        set.edit(index, |resource| resource.value = updated);
    }
    Ok(())
}

/// Returns the namespaces of a RoleBinding's ServiceAccount subjects. The result is empty for any
/// other kind.
fn subject_namespaces(resource: &Resource) -> Result<Vec<String>, Error> {
    let mut namespaces = Vec::new();
    if resource.id().kind != "RoleBinding" {
        return Ok(namespaces);
    }
    for subject in resource.value.list(&["subjects"]) {
        if subject.kind() != "ServiceAccount" {
            continue;
        }
        match subject.get("namespace") {
            None => {}
            Some(Value::String(namespace)) => namespaces.push(namespace.clone()),
            Some(_) => {
                let id = display_id(&resource.value);
                let message = format!("Invalid Input: namespace is blank for resource {id}");
                return Err(resource.error(message));
            }
        }
    }
    Ok(namespaces)
}

/// An object whose references are being updated.
struct Referrer<'a> {
    set: &'a ResourceSet,
    lookup: &'a Lookup,
    resource: &'a Resource,
    subject_namespaces: Vec<String>,
}

impl Referrer<'_> {
    /// Returns a copy of the object with `references` updated.
    fn updated_object(&self, references: &[Reference]) -> Result<Value, Error> {
        let mut object = self.resource.value.clone();
        for Reference { target, field } in references {
            if field.path.ends_with("roleRef/name") && !self.role_ref_can_name(target) {
                continue;
            }
            field
                .visit_path(&mut object, Create::Nothing, &mut |value, _| {
                    self.update_value(value, target)
                })
                .map_err(|error| self.resource.origin.error_at_line(&error))?;
        }
        Ok(object)
    }

    /// A `roleRef` that has both `apiGroup` and `kind` can name only that kind. Otherwise it can
    /// name either a Role or a ClusterRole.
    fn role_ref_can_name(&self, target: &TypeSelector) -> bool {
        let role_ref = self.resource.value.at(&["roleRef"]);
        if role_ref.get("apiGroup").is_none() || role_ref.get("kind").is_none() {
            return true;
        }
        let group = role_ref.text(&["apiGroup"]);
        let agrees = |written: &str, wanted: &str| {
            written.is_empty() || wanted.is_empty() || written == wanted
        };
        agrees(role_ref.kind(), &target.kind) && agrees(group, &target.group)
    }

    /// Updates one reference, which is a name, a map with a `name` and an optional `namespace`, or a list of those.
    fn update_value(&self, reference: &mut Value, target: &TypeSelector) -> Result<(), String> {
        match reference {
            Value::String(name) => {
                let candidates = self.find_candidates(name, None, target);
                let same_name =
                    |left: &Resource, right: &Resource| left.id().name == right.id().name;
                if let Some(referral) = self.pick_referral(&candidates, name, target, same_name)? {
                    name.clone_from(&referral.id().name);
                }
            }
            Value::Object(map) => {
                let Some(name) = map.get("name").and_then(Value::as_str) else {
                    return Ok(());
                };
                let namespace = map.get("namespace").map(json::text);
                let candidates = self.find_candidates(name, namespace.as_deref(), target);
                let same_name_and_namespace = |left: &Resource, right: &Resource| {
                    left.id().name == right.id().name
                        && left.value.namespace() == right.value.namespace()
                };
                let Some(referral) =
                    self.pick_referral(&candidates, name, target, same_name_and_namespace)?
                else {
                    return Ok(());
                };
                for field in ["name", "namespace"] {
                    let text = referral.value.text(&["metadata", field]);
                    if !text.is_empty() {
                        map.insert(field.into(), text.into());
                    }
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.update_value(item, target)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the objects of the `target` kind that were once called `name`, and that this
    /// referrer can mean.
    fn find_candidates(
        &self,
        name: &str,
        namespace: Option<&str>,
        target: &TypeSelector,
    ) -> Vec<&Resource> {
        let own_namespace = &self.resource.id().namespace;
        // Only a ServiceAccount can be referenced from another namespace.
        let is_in_scope = |id: &Id| {
            own_namespace.is_empty()
                || id.namespace.is_empty()
                || id.namespace == *own_namespace
                || id.kind == "ServiceAccount"
        };
        let has_target_kind = |id: &Id| target.matches(id.gvk());
        let mut candidates: Vec<_> = self
            .visible(self.lookup.by_former_name.get(name))
            .filter(|other| other.former_ids.iter().any(has_target_kind) && is_in_scope(other.id()))
            .collect();

        if let Some(namespace) = namespace {
            // If any visible object was originally in this namespace, the reference means an
            // original namespace. Otherwise it means a current one.
            let originals = self.lookup.by_original_namespace.get(namespace);
            let is_original = self.visible(originals).next().is_some();
            candidates.retain(|other| {
                let id = if is_original {
                    other.original_id()
                } else {
                    other.id()
                };
                !namespace.is_empty() && id.namespace == namespace
            });
        }

        // Prefer the candidates that got their prefixes and suffixes from the same overlays.
        for empty_list in [EmptyList::MatchesAny, EmptyList::MatchesEmpty] {
            if candidates.len() > 1 {
                candidates.retain(|other| {
                    share_outer_affixes(&other.prefixes, &self.resource.prefixes, empty_list)
                        && share_outer_affixes(&other.suffixes, &self.resource.suffixes, empty_list)
                });
            }
        }
        candidates
    }

    /// Returns the first candidate. Fails if another candidate would give the reference a different
    /// value, according to `is_equivalent`.
    fn pick_referral<'r>(
        &self,
        candidates: &[&'r Resource],
        name: &str,
        target: &TypeSelector,
        is_equivalent: impl Fn(&Resource, &Resource) -> bool,
    ) -> Result<Option<&'r Resource>, String> {
        let Some(&first) = candidates.first() else {
            return Ok(None);
        };
        let Some(other) = candidates.iter().find(|other| !is_equivalent(first, other)) else {
            return Ok(Some(first));
        };
        Err(format!(
            "found multiple possible referrals for {} {name}: {} at {}, and {} at {}; \
             write the name that is meant",
            target.kind,
            display_id(&first.value),
            first.origin,
            display_id(&other.value),
            other.origin
        ))
    }

    /// Returns the objects in `table` that this referrer can name. A cluster-scoped referrer can
    /// name all of them. Any other can name cluster-scoped objects, and objects in its own
    /// namespace or in that of one of its subjects.
    fn visible<'a>(
        &'a self,
        table: Option<&'a ByNamespace>,
    ) -> Box<dyn Iterator<Item = &'a Resource> + 'a> {
        let Some(table) = table else {
            return Box::new(std::iter::empty());
        };
        let get = |index: &usize| self.set.get(*index);
        let own_namespace = self.resource.id().namespace.as_str();
        if own_namespace.is_empty() {
            return Box::new(table.values().flatten().filter_map(get));
        }

        let mut namespaces = BTreeSet::from(["", own_namespace]);
        namespaces.extend(self.subject_namespaces.iter().map(String::as_str));
        let objects = namespaces
            .into_iter()
            .filter_map(|namespace| table.get(namespace))
            .flatten()
            .filter_map(get);
        // A subject in `default` does not match an object that leaves its namespace out, even
        // though that object's ID has `default`.
        Box::new(objects.filter(move |other| {
            let namespace = other.id().namespace.as_str();
            namespace.is_empty()
                || namespace == own_namespace
                || namespace == other.value.namespace()
        }))
    }
}

/// How [`share_outer_affixes`] treats an object that has no prefixes, or no suffixes.
#[derive(Clone, Copy, PartialEq)]
enum EmptyList {
    MatchesAny,
    MatchesEmpty,
}

/// Whether one list of prefixes or suffixes ends with the other, which suggests that the two
/// objects went through the same outer overlays.
fn share_outer_affixes(left: &[String], right: &[String], empty_list: EmptyList) -> bool {
    match (left, right) {
        ([], []) => true,
        ([], _) | (_, []) => empty_list == EmptyList::MatchesAny,
        _ => left.ends_with(right) || right.ends_with(left),
    }
}
