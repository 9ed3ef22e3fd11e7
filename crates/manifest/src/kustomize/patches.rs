//! `patches`: strategic merges and RFC 6902 operations, and which objects they are for.

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::kustomize_merge;
use lintel_object::decode::decode;
use lintel_object::go::regexp;
use lintel_object::go::regexp::Regexp;
use lintel_object::selector::Selector;
use lintel_object::yaml::Repeats;
use lintel_object::{FieldError, FieldPath, Fields, ObjectId, json};
use serde_json::Value;

use super::folder::Folder;
use super::spec::{Patch, PatchOptions, Target};
use super::{as_texts, objects};
use crate::kustomize::resource_set::{Id, Resource, ResourceSet, label};
use crate::origin::Piece;
use crate::{Error, Item};

/// Each `copy` may double an object. This is more than an API server takes.
const MAX_COPIED: usize = 4 << 20;

pub fn apply(
    folder: &Folder,
    patch: &Patch,
    at: &FieldPath,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let pieces = match (patch.path.as_str(), patch.patch.trim()) {
        (path, "") if !path.is_empty() => folder.documents(path, &at.key("path"))?,
        ("", text) if !text.is_empty() => {
            let mut start = folder.origin.place_of(&at.key("patch"));
            start.line += usize::from(patch.patch.contains('\n'));
            Piece::all_from(&start, patch.patch.clone())
        }
        _ => return Err(folder.error(at, "a patch needs exactly one of `path` and `patch`")),
    };
    let selected = patch
        .target
        .as_ref()
        .map(|target| select(target, &at.key("target"), set));
    let selected = selected
        .transpose()
        .map_err(|error| folder.origin.explain(&error))?;
    let mut documents = pieces
        .iter()
        .map(|piece| piece.parse(|document| document.parse(Repeats::Refused)));
    let first = documents
        .find(|parsed| !parsed.as_ref().is_ok_and(|item| item.value.is_null()))
        .transpose()?;
    match (first.filter(|item| item.value.is_array()), selected) {
        (Some(_), None) => Err(folder.error(at, "a list of operations needs a `target`")),
        (Some(operations), Some(selected)) => operate(&operations, &selected, set),
        (None, None) => objects(&pieces)?
            .iter()
            .try_for_each(|it| merge(it, patch.options, only_target(it, set)?, set)),
        (None, Some(selected)) => {
            let mut patches = objects(&pieces)?;
            if patches.len() > 1 {
                return Err(folder.error(
                    at,
                    "a patch with a `target` must be one document; list each on its own",
                ));
            }
            for targeted in &mut patches {
                // kustomize does this, so under a `target` a null sets the text `null` and deletes
                // no label.
                for map in ["labels", "annotations"] {
                    as_texts(&mut targeted.value, map);
                }
                selected
                    .iter()
                    .try_for_each(|at| merge(targeted, patch.options, *at, set))?;
            }
            selected
                .iter()
                .try_for_each(|at| set.check_unique(*at, ResourceSet::TAKEN))
        }
    }
}

fn only_target(Item { value, origin }: &Item, set: &ResourceSet) -> Result<usize, Error> {
    let id = Id::of(value);
    let (count, help) = match *set.with_any_id(&id).collect::<Vec<_>>() {
        [(at, _)] => return Ok(at),
        [] => match set
            .named(&id.name)
            .iter()
            .find(|(_, near)| near.id().kind == id.kind)
        {
            Some((_, near)) => ("no", format!("there is {}", label(&near.value))),
            None => ("no", "check its `kind` and name".into()),
        },
        _ => ("multiple", "give it a `target`".into()),
    };
    let message = format!(
        "{count} matches for Id {}; failed to find unique target for patch",
        label(value)
    );
    Err(origin.explain(&FieldError::new(&FieldPath::ROOT, message).help(help)))
}

fn merge(
    patch: &Item,
    options: PatchOptions,
    at: usize,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let change = |Resource { value, origin, .. }: &mut Resource| {
        let id = ObjectId::of(value);
        if let Err(fault) = kustomize_merge(value, patch.value.clone()) {
            return Some(format!("cannot patch {id}: {fault}"));
        }
        origin.edit(FieldPath::ROOT, patch.origin.clone());
        let kept = [
            (&[][..], "apiVersion", id.api_version, true),
            (&[], "kind", id.kind, !options.allow_kind_change),
            (&["metadata"], "name", id.name, !options.allow_name_change),
            (&["metadata"], "namespace", id.namespace, true),
        ];
        let is_deleted = value.is_null();
        for (keys, field, text, _) in kept
            .into_iter()
            .filter(|(.., is_kept)| *is_kept && !is_deleted)
        {
            let map = value.map_mut(keys);
            drop(if text.is_empty() {
                map.remove(field)
            } else {
                map.insert(field.into(), text.into())
            });
        }
        None
    };
    let may_rename = options.allow_name_change || options.allow_kind_change;
    let fault = if may_rename {
        set.rename(at, change)
    } else {
        set.edit(at, change)
    };
    fault.map_or(Ok(()), |fault| {
        Err(patch
            .origin
            .explain(&FieldError::new(&FieldPath::ROOT, fault)))
    })
}

fn operate(
    Item { value, origin }: &Item,
    selected: &[usize],
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let operations: Vec<Operation> =
        decode(value, &FieldPath::ROOT).map_err(|error| origin.explain(&error))?;
    let change = |resource: &mut Resource| {
        // kustomize keeps its own notes there, so people's patches count on the map.
        resource.value.map_mut(&["metadata", "annotations"]);
        for (index, operation) in operations.iter().enumerate() {
            let at = FieldPath::ROOT.index(index);
            let applied = operation
                .clone()
                .apply_strictly(&mut resource.value)
                .and_then(|()| match operation.op {
                    Verb::Copy if resource.value.to_string().len() > MAX_COPIED => {
                        Err(format!("the copies make it larger than {MAX_COPIED} bytes"))
                    }
                    _ => Ok(()),
                });
            if let Err(fault) = applied {
                let id = resource.id();
                return Some(FieldError::new(
                    &at,
                    format!("cannot patch {} {}: {fault}", id.kind, id.name),
                ));
            }
            let writes = !matches!(operation.op, Verb::Remove | Verb::Test);
            if let Some(path) = operation.destination(&resource.value).filter(|_| writes) {
                resource.origin.edit(path, origin.at(&at.key("value")));
            }
        }
        None
    };
    selected
        .iter()
        .find_map(|at| set.rename(*at, change))
        .map_or(Ok(()), |fault| Err(origin.explain(&fault)))
}

/// One part of a target. A plain word needs no regular expression, and can be looked up.
enum Part<'a> {
    Any,
    Word(&'a str),
    Expression(Box<Regexp>),
}

impl<'a> Part<'a> {
    fn new(written: &'a str, at: FieldPath) -> Result<Self, FieldError> {
        match written {
            "" => Ok(Self::Any),
            _ if written
                .chars()
                .all(|c| c.is_alphanumeric() || "-_:".contains(c)) =>
            {
                Ok(Self::Word(written))
            }
            _ => regexp::compile(&format!("^(?:{written})$"))
                .map(|regexp| Self::Expression(regexp.into()))
                .map_err(|it| FieldError::new(&at, it)),
        }
    }

    fn fits(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Word(word) => *word == text,
            Self::Expression(expression) => expression.is_match(text),
        }
    }
}

fn select(target: &Target, at: &FieldPath, set: &ResourceSet) -> Result<Vec<usize>, FieldError> {
    let part = |written, field| Part::new(written, at.key(field));
    let group = part(&target.group, "group")?;
    let version = part(&target.version, "version")?;
    let kind = part(&target.kind, "kind")?;
    let name = part(&target.name, "name")?;
    let namespace = part(&target.namespace, "namespace")?;
    let selector =
        |text, field| Selector::parse(text).map_err(|error| FieldError::new(&at.key(field), error));
    let selectors = [
        ("labels", selector(&target.label_selector, "labelSelector")?),
        (
            "annotations",
            selector(&target.annotation_selector, "annotationSelector")?,
        ),
    ];
    let is_selected = |(_, resource): &(usize, &Resource)| {
        let ids = [resource.original_id(), resource.id()];
        let gvk = resource.id().gvk();
        let holds = |(map, selector): &(&str, Selector)| {
            let texts = resource
                .value
                .entries(&["metadata", map])
                .map(|(key, it)| (key, json::text(it)));
            selector.is_empty() || selector.matches(&Value::from_iter(texts))
        };
        kind.fits(gvk.kind)
            && group.fits(gvk.group)
            && version.fits(gvk.version)
            && ids.iter().any(|id| name.fits(&id.name))
            && ids.iter().any(|id| namespace.fits(&id.namespace))
            && selectors.iter().all(holds)
    };
    let candidates = if let Part::Word(name) = name {
        set.named(name)
    } else {
        set.iter().collect()
    };
    Ok(candidates
        .into_iter()
        .filter(is_selected)
        .map(|(at, _)| at)
        .collect())
}
