//! Mutate-existing rules, which patch stored objects (the targets) when a request triggers them.
//!
//! This file finds the `targets` of a classic rule, and `cel.rs` finds those of a MutatingPolicy.
//! Both patch each target, and turn it into a [`Write`] here. A controller applies the writes.

pub mod cel;

use lintel_expr::Error;
use lintel_expr::memory::footprint;
use lintel_object::{Fields, ObjectId, glob};
use serde_json::{Value, json};

use super::spares::Draft;
use crate::eval::scope::{Binding, Scope};
use crate::eval::{
    PartialErrors, RuleResult, Write, WriteKind, conditions, mutate, mutation_annotations, objects,
};
use crate::model::{MutateExisting, Patch, Target};

/// Adds one write for each target, including the targets that need no change.
pub fn evaluate(mutation: &MutateExisting, scope: &Scope, writes: &mut Vec<Write>) -> RuleResult {
    let mut errors = PartialErrors::default();
    for target in &mutation.targets {
        let Some(id) = errors.record(objects::render_id(&target.address, scope))? else {
            continue;
        };
        for object in errors
            .record(find_objects(target, &id, scope))?
            .unwrap_or_default()
        {
            let result = scope
                .runtime()
                .transient(|| patch_target(&mutation.patch, target, &id, object, scope));
            if let Some(write) = errors.record(result)? {
                writes.push(write);
            }
        }
    }
    errors.finish()?;

    let first_changed = writes.iter().find(|write| write.kind != WriteKind::None);
    Ok(Some(mutate::verdict(
        first_changed.map(|write| &write.object),
    )))
}

/// The stored objects that one entry of `targets` selects. `id` is its rendered address.
fn find_objects<'a>(
    target: &Target,
    id: &ObjectId,
    scope: &Scope<'a>,
) -> Result<Vec<&'a Value>, Error> {
    let selector = target.selector.as_ref();
    let is_exact = |name: &str| !name.is_empty() && !glob::has_wildcard(name);
    if is_exact(&id.name)
        && (is_exact(&id.namespace) || (objects::is_cluster_scoped(id) && selector.is_none()))
    {
        return Ok(vec![objects::get(id, scope)?]);
    }
    let Some((parent_kind, _)) = id.kind.split_once('/') else {
        return objects::list(id, selector, scope);
    };

    // A subresource cannot be listed, so list the parents and read the subresource of each.
    let parents = ObjectId {
        kind: parent_kind.into(),
        ..id.clone()
    };
    let mut subresources = Vec::new();
    let mut errors = PartialErrors::default();
    for parent in objects::list(&parents, selector, scope)? {
        let id = ObjectId::new(&id.api_version, &id.kind, parent.namespace(), parent.name());
        if let Some(subresource) = errors.record(objects::get(&id, scope))? {
            subresources.push(subresource);
        }
    }
    errors.finish()?;
    Ok(subresources)
}

fn patch_target(
    patch: &Patch,
    target: &Target,
    id: &ObjectId,
    original: &Value,
    scope: &Scope,
) -> Result<Write, Error> {
    let target_scope = scope.child(Binding::Target(original), &target.guard.context);
    if conditions::check_preconditions(&target.guard.preconditions, &target_scope)?.is_some() {
        return Ok(unchanged_write(original, scope));
    }
    let patched = mutate::patch_copy(original, &mut Draft::default(), &target_scope, |object| {
        mutate::apply(patch, object, &target_scope)
    })?;
    match patched {
        Some(patched) => update_write(id, original, patched, scope),
        None => Ok(unchanged_write(original, scope)),
    }
}

fn unchanged_write(target: &Value, scope: &Scope) -> Write {
    // Only the command line prints an unchanged target. The server, which has a memory account, may
    // have thousands of them, so it keeps only their identity.
    let object = if scope.cx().memory.account().is_some() {
        json!({
            "apiVersion": target.api_version(),
            "kind": target.kind(),
            "metadata": {
                "namespace": target.namespace(),
                "name": target.name(),
                "uid": target.uid(),
            },
        })
    } else {
        target.clone()
    };
    Write {
        kind: WriteKind::None,
        object,
        properties: Vec::new(),
    }
}

/// `id` gives the `apiVersion`, kind and subresource to write through.
fn update_write(
    id: &ObjectId,
    original: &Value,
    mut patched: Value,
    scope: &Scope,
) -> Result<Write, Error> {
    let original_id = ObjectId::from_object(original);
    if ObjectId::from_object(&patched) != original_id {
        return Err(Error::invalid(format!(
            "the patch would turn {original_id} into another object"
        )));
    }

    // The update must carry the `resourceVersion` that was read, even if the patch changed it.
    // Otherwise it would overwrite later changes.
    let resource_version = original.resource_version();
    if !resource_version.is_empty() {
        let metadata = patched.map_mut(&["metadata"]);
        metadata.insert("resourceVersion".into(), resource_version.into());
    }

    let (kind, subresource) = objects::split_subresource(&id.kind);
    if subresource.is_empty() {
        mutation_annotations::record(scope.run, original, &mut patched);
    }
    scope.cx().memory.retain(footprint(&patched))?;
    Ok(Write {
        kind: WriteKind::Update {
            api_version: id.api_version.clone(),
            kind: kind.into(),
            subresource: subresource.into(),
        },
        object: patched,
        properties: Vec::new(),
    })
}
