//! The fields `patches`, `patchesStrategicMerge` and `patchesJson6902`, which apply strategic merge
//! patches and JSON Patch (RFC 6902) operations.

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::kustomize_merge;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId};
use serde_json::Value;

use super::resource_set::{Id, Resource, ResourceSet, display_id};
use super::selection::Selection;
use super::setting::{Setting, first_document, is_inline};
use super::spec::{Patch, PatchOptions, Target};
use super::{parse_objects, stringify_metadata};
use crate::origin::RawDocument;
use crate::{Error, Item, Origin};

/// The size limit for an object after a `copy`, which can double it. This is more than the API
/// server accepts.
const MAX_COPIED_BYTES: usize = 4 << 20;

/// Applies an entry of `patches`.
pub fn apply(patch: &Patch, at: &Setting, set: &mut ResourceSet) -> Result<(), Error> {
    let documents = read_patch(patch, "patch", at)?;
    let targets = patch
        .target
        .as_ref()
        .map(|target| select_targets(target, at, set))
        .transpose()?;

    if let Some(operations) = parse_operations(&documents)? {
        let targets = targets.ok_or_else(|| at.error("a list of operations needs a `target`"))?;
        for &target in &targets {
            // Any operation may rename the object, and references to it then follow.
            set.rename(target, |_| ());
        }
        return apply_json_patch(&operations, &targets, set);
    }

    let mut merge_patches = parse_objects(&documents)?;
    let Some(targets) = targets else {
        for merge_patch in &merge_patches {
            let target = find_named_target(merge_patch, set)?;
            apply_merge_patch(merge_patch, patch.options, target, set)?;
        }
        return Ok(());
    };

    if merge_patches.len() > 1 {
        return Err(at.error("a patch with a `target` must be one document; list each on its own"));
    }
    match merge_patches.pop() {
        Some(merge_patch) => merge_into_each(merge_patch, patch.options, &targets, set),
        None => Ok(()),
    }
}

/// Returns the patches in the entries of `patchesStrategicMerge`, each a path or inline text.
pub fn read_strategic_merges(entries: &[String], at: &Setting) -> Result<Vec<Item>, Error> {
    let mut patches = Vec::new();
    for (entry, at) in at.items(entries) {
        let documents = if is_inline(entry) {
            at.inline_documents(entry)
        } else {
            at.read_documents(entry)?
        };
        patches.extend(parse_objects(&documents)?);
    }
    Ok(patches)
}

/// Applies each of `patches` to the object that it names.
pub fn apply_strategic_merges(
    patches: Vec<Item>,
    at: &Setting,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    if patches.is_empty() {
        return Err(at.error("there is no patch in it; add one, or remove the field"));
    }
    for patch in patches {
        let target = find_named_target(&patch, set)?;
        merge_into_each(patch, PatchOptions::default(), &[target], set)?;
    }
    Ok(())
}

/// Applies an entry of `patchesJson6902`, which has any inline patch in `inline_field`. References
/// do not follow an object that it renames.
pub fn apply_json_6902(
    patch: &Patch,
    inline_field: &str,
    at: &Setting,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let target = patch
        .target
        .as_ref()
        .filter(|target| !target.name.is_empty())
        .ok_or_else(|| at.error("must specify the target name in `target.name`"))?;
    let documents = read_patch(patch, inline_field, at)?;
    let operations = parse_operations(&documents)?
        .filter(|operations| !operations.value.list(&[]).is_empty())
        .ok_or_else(|| at.error("the patch must be a list of one or more operations"))?;
    apply_json_patch(&operations, &select_targets(target, at, set)?, set)
}

fn select_targets(
    target: &Target,
    patch: &Setting,
    set: &ResourceSet,
) -> Result<Vec<usize>, Error> {
    Ok(Selection::compile(target, &patch.key("target"))?.patch_targets(set))
}

/// Returns the documents of a patch, from its file or its inline text.
fn read_patch(patch: &Patch, inline_field: &str, at: &Setting) -> Result<Vec<RawDocument>, Error> {
    match (patch.path.as_str(), patch.patch.trim()) {
        ("", text) if !text.is_empty() => Ok(at.key(inline_field).inline_documents(&patch.patch)),
        (path, "") if !path.is_empty() => at.key("path").read_documents(path),
        _ => Err(at.error(format!(
            "a patch needs exactly one of `path` and `{inline_field}`"
        ))),
    }
}

fn merge_into_each(
    mut patch: Item,
    options: PatchOptions,
    targets: &[usize],
    set: &mut ResourceSet,
) -> Result<(), Error> {
    // kustomize converts these to strings. So here a null sets a label to the string `null` instead
    // of deleting it.
    stringify_metadata(&mut patch.value, "labels");
    stringify_metadata(&mut patch.value, "annotations");
    for &target in targets {
        apply_merge_patch(&patch, options, target, set)?;
    }
    for &target in targets {
        set.check_unique(target, ResourceSet::DUPLICATE_ID)?;
    }
    Ok(())
}

/// Returns the first document that is not empty if it is a list, which makes the patch a JSON
/// Patch.
fn parse_operations(documents: &[RawDocument]) -> Result<Option<Item>, Error> {
    Ok(first_document(documents)?.filter(|item| item.value.is_array()))
}

/// Finds the one object that a strategic merge patch without a `target` names.
fn find_named_target(patch: &Item, set: &ResourceSet) -> Result<usize, Error> {
    let id = Id::from_object(&patch.value);
    let matches: Vec<_> = set.find_by_any_id(&id).collect();
    let (count, help) = match matches.as_slice() {
        [(index, _)] => return Ok(*index),
        [] => {
            let same_name = set.find_by_any_name(&id.name);
            let help = match same_name
                .iter()
                .find(|(_, other)| other.id().kind == id.kind)
            {
                Some((_, similar)) => format!("there is {}", display_id(&similar.value)),
                None => "check its `kind` and name".into(),
            };
            ("no", help)
        }
        _ => ("multiple", "give it a `target`".into()),
    };
    let message = format!(
        "{count} matches for Id {}; failed to find unique target for patch",
        display_id(&patch.value)
    );
    Err(patch
        .origin
        .error_at_line(&FieldError::new(&FieldPath::ROOT, message).help(help)))
}

fn apply_merge_patch(
    patch: &Item,
    options: PatchOptions,
    target: usize,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let change = |resource: &mut Resource| {
        let id = ObjectId::from_object(&resource.value);
        kustomize_merge(&mut resource.value, patch.value.clone()).map_err(|cause| {
            patch
                .origin
                .root_error(format!("cannot patch {id}: {cause}"))
        })?;
        resource
            .origin
            .record_edit(FieldPath::ROOT, patch.origin.clone());
        // The object is null if the patch deleted it.
        if !resource.value.is_null() {
            restore_identity(&mut resource.value, id, options);
        }
        Ok(())
    };
    let result = if options.allow_name_change || options.allow_kind_change {
        set.rename(target, change)
    } else {
        set.edit(target, change)
    };
    result.unwrap_or(Ok(()))
}

/// Undoes a patch's changes to the fields that identify an object, unless `options` allow them.
fn restore_identity(object: &mut Value, id: ObjectId, options: PatchOptions) {
    let mut restore = |parent: &[&str], field: &str, original: String| {
        let map = object.map_mut(parent);
        if original.is_empty() {
            map.remove(field);
        } else {
            map.insert(field.into(), original.into());
        }
    };
    restore(&[], "apiVersion", id.api_version);
    if !options.allow_kind_change {
        restore(&[], "kind", id.kind);
    }
    if !options.allow_name_change {
        restore(&["metadata"], "name", id.name);
    }
    restore(&["metadata"], "namespace", id.namespace);
}

fn apply_json_patch(patch: &Item, targets: &[usize], set: &mut ResourceSet) -> Result<(), Error> {
    let with_location = |error: FieldError| patch.origin.error_at_line(&error);
    let operations: Vec<Operation> =
        decode(&patch.value, &FieldPath::ROOT).map_err(with_location)?;
    for &target in targets {
        set.edit(target, |resource| {
            apply_operations(&operations, &patch.origin, resource)
        })
        .transpose()
        .map_err(with_location)?;
    }
    Ok(())
}

/// Applies operations to one object. `origin` is that of the list of operations, and the path of an
/// error is an index into that list.
fn apply_operations(
    operations: &[Operation],
    origin: &Origin,
    resource: &mut Resource,
) -> Result<(), FieldError> {
    // kustomize keeps its internal state in annotations, so the map always exists there. Users'
    // patches rely on that.
    resource.value.map_mut(&["metadata", "annotations"]);

    for (index, operation) in operations.iter().enumerate() {
        let at = FieldPath::ROOT.index(index);
        if let Err(cause) = apply_operation(operation, &mut resource.value) {
            let id = resource.id();
            let message = format!("cannot patch {} {}: {cause}", id.kind, id.name);
            return Err(FieldError::new(&at, message));
        }
        if !matches!(operation.op, Verb::Remove | Verb::Test)
            && let Some(path) = operation.destination(&resource.value)
        {
            resource
                .origin
                .record_edit(path, origin.at(&at.key("value")));
        }
    }
    Ok(())
}

fn apply_operation(operation: &Operation, object: &mut Value) -> Result<(), String> {
    operation.clone().apply_like_kustomize(object)?;
    if operation.op == Verb::Copy && object.to_string().len() > MAX_COPIED_BYTES {
        return Err(format!(
            "the copies make it larger than {MAX_COPIED_BYTES} bytes"
        ));
    }
    Ok(())
}
