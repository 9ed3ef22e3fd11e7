//! The `patches` field: selects the target objects, and applies a strategic merge patch or JSON
//! Patch (RFC 6902) operations to them.

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::kustomize_merge;
use lintel_object::decode::decode;
use lintel_object::go::regexp;
use lintel_object::go::regexp::Regexp;
use lintel_object::selector::Selector;
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId, json};
use serde_json::Value;

use super::folder::Folder;
use super::resource_set::{Id, Resource, ResourceSet, display_id};
use super::spec::{Patch, PatchOptions, Target};
use super::{parse_objects, stringify_metadata};
use crate::origin::RawDocument;
use crate::{Error, Item, Origin};

/// The size limit for an object after a `copy`, which can double it. This is more than the API
/// server accepts.
const MAX_COPIED_BYTES: usize = 4 << 20;

/// Applies the entry of `patches` that is at `at` in the folder's kustomization.
pub fn apply(
    folder: &Folder,
    patch: &Patch,
    at: &FieldPath,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let documents = read_patch(folder, patch, at)?;
    let targets = patch
        .target
        .as_ref()
        .map(|target| select_targets(target, &at.key("target"), set))
        .transpose()
        .map_err(|error| folder.origin.error_at_line(&error))?;

    if let Some(operations) = parse_operations(&documents)? {
        let targets =
            targets.ok_or_else(|| folder.error(at, "a list of operations needs a `target`"))?;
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
        let message = "a patch with a `target` must be one document; list each on its own";
        return Err(folder.error(at, message));
    }
    if let Some(merge_patch) = merge_patches.first_mut() {
        // kustomize converts these to strings. So with a `target`, a null sets a label to the
        // string `null` instead of deleting it.
        stringify_metadata(&mut merge_patch.value, "labels");
        stringify_metadata(&mut merge_patch.value, "annotations");
        for &target in &targets {
            apply_merge_patch(merge_patch, patch.options, target, set)?;
        }
    }
    for &target in &targets {
        set.check_unique(target, ResourceSet::DUPLICATE_ID)?;
    }
    Ok(())
}

/// Returns the documents of a patch, from its file or its inline text.
fn read_patch(folder: &Folder, patch: &Patch, at: &FieldPath) -> Result<Vec<RawDocument>, Error> {
    let has_path = !patch.path.is_empty();
    let is_inline = !patch.patch.trim().is_empty();
    if has_path == is_inline {
        return Err(folder.error(at, "a patch needs exactly one of `path` and `patch`"));
    }
    if has_path {
        return folder.read_documents(&patch.path, &at.key("path"));
    }

    let mut start = folder.origin.locate(&at.key("patch"));
    if patch.patch.contains('\n') {
        // A block scalar starts on the line after its key.
        start.line += 1;
    }
    Ok(RawDocument::split_embedded(&start, patch.patch.clone()))
}

/// Returns the first document that is not empty if it is a list, which makes the patch a JSON
/// Patch.
fn parse_operations(documents: &[RawDocument]) -> Result<Option<Item>, Error> {
    for document in documents {
        let item = document.parse(DuplicateKeys::Reject)?;
        if !item.value.is_null() {
            return Ok(item.value.is_array().then_some(item));
        }
    }
    Ok(None)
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
        set.rename(target, |resource| {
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

/// A compiled field of a `target`, such as its `name`.
enum TextMatcher<'a> {
    Any,
    /// Text without metacharacters. It needs no regular expression, and a name can be looked up in
    /// the set's index.
    Literal(&'a str),
    Regexp(Box<Regexp>),
}

impl<'a> TextMatcher<'a> {
    fn compile(pattern: &'a str, at: &FieldPath) -> Result<Self, FieldError> {
        if pattern.is_empty() {
            return Ok(Self::Any);
        }
        if pattern
            .chars()
            .all(|c| c.is_alphanumeric() || "-_:".contains(c))
        {
            return Ok(Self::Literal(pattern));
        }
        let regexp = regexp::compile(&format!("^(?:{pattern})$"))
            .map_err(|error| FieldError::new(at, error))?;
        Ok(Self::Regexp(regexp.into()))
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Literal(literal) => *literal == text,
            Self::Regexp(regexp) => regexp.is_match(text),
        }
    }
}

/// Returns the indexes of the objects that `target` selects. The name and the namespace may each
/// match either the object's original ID or its current one.
fn select_targets(
    target: &Target,
    at: &FieldPath,
    set: &ResourceSet,
) -> Result<Vec<usize>, FieldError> {
    let compile = |pattern, field| TextMatcher::compile(pattern, &at.key(field));
    let group = compile(&target.group, "group")?;
    let version = compile(&target.version, "version")?;
    let kind = compile(&target.kind, "kind")?;
    let name = compile(&target.name, "name")?;
    let namespace = compile(&target.namespace, "namespace")?;

    let parse_selector =
        |text, field| Selector::parse(text).map_err(|error| FieldError::new(&at.key(field), error));
    let labels = parse_selector(&target.label_selector, "labelSelector")?;
    let annotations = parse_selector(&target.annotation_selector, "annotationSelector")?;

    let is_selected = |resource: &Resource| {
        let ids = [resource.original_id(), resource.id()];
        let gvk = resource.id().gvk();
        kind.matches(gvk.kind)
            && group.matches(gvk.group)
            && version.matches(gvk.version)
            && ids.iter().any(|id| name.matches(&id.name))
            && ids.iter().any(|id| namespace.matches(&id.namespace))
            && selector_matches(&labels, &resource.value, "labels")
            && selector_matches(&annotations, &resource.value, "annotations")
    };
    let candidates = match name {
        TextMatcher::Literal(name) => set.find_by_any_name(name),
        _ => set.iter().collect(),
    };
    Ok(candidates
        .into_iter()
        .filter(|(_, resource)| is_selected(resource))
        .map(|(index, _)| index)
        .collect())
}

/// Matches a selector against `metadata.<field>`, with every value converted to a string.
fn selector_matches(selector: &Selector, object: &Value, field: &str) -> bool {
    if selector.is_empty() {
        return true;
    }
    let strings: Value = object
        .entries(&["metadata", field])
        .map(|(key, value)| (key, json::text(value)))
        .collect();
    selector.matches(&strings)
}
