//! Mutate-existing rules: which stored objects a trigger changes, and how.

use lintel_expr::Error;
use lintel_expr::lookup::Lookup;
use lintel_expr::memory::footprint;
use lintel_expr::variables::Template;
use lintel_object::decode::decode;
use lintel_object::kinds::{Gvk, KindSelector, is_cluster_scoped};
use lintel_object::selector::Selector;
use lintel_object::{FieldPath, Fields, ObjectId, glob};
use serde_json::{Value, json};

use super::scope::{Binding, Scope};
use super::{
    PartialErrors, RuleResult, Write, WriteKind, conditions, mutate, mutation_annotations,
};
use crate::model::{MutateExisting, ObjectRef, Patch, Target};

pub fn run(mutation: &MutateExisting, scope: &Scope, writes: &mut Vec<Write>) -> RuleResult {
    let mut errors = PartialErrors::default();
    for target in &mutation.targets {
        let Some((id, objects)) = errors.note(find(target, scope))? else {
            continue;
        };
        for object in objects {
            let updated = scope
                .run
                .runtime
                .transient(|| update(&mutation.patch, target, &id, object, scope));
            writes.extend(errors.note(updated)?);
        }
    }
    errors.finish()?;
    let changed = writes.iter().find(|write| write.change != WriteKind::None);
    Ok(Some(mutate::verdict(changed.map(|write| &write.object))))
}

fn update(
    patch: &Patch,
    target: &Target,
    id: &ObjectId,
    found: &Value,
    scope: &Scope,
) -> Result<Write, Error> {
    let inner = scope.child(Binding::Target(found), &target.guard.context);
    let is_wanted = conditions::unmet(&target.guard.preconditions, &inner)?.is_none();
    write(
        id,
        found,
        scope,
        is_wanted
            .then(|| mutate::patched(patch, found, false, &inner))
            .transpose()?
            .flatten(),
    )
}

/// `patched` is `None` for a target that stays as it is.
pub fn write(
    id: &ObjectId,
    found: &Value,
    scope: &Scope,
    patched: Option<Value>,
) -> Result<Write, Error> {
    let Some(mut object) = patched else {
        // Only the command line prints such a target. A worker may have thousands.
        let object = if scope.cx().memory.account().is_some() {
            identity(found)
        } else {
            found.clone()
        };
        return Ok(Write {
            change: WriteKind::None,
            object,
        });
    };
    if ObjectId::from_object(&object) != ObjectId::from_object(found) {
        return Err(Error::invalid(format!(
            "the patch would turn {} into another object",
            ObjectId::from_object(found)
        )));
    }
    // Without the version that was read, the write would overwrite whatever has changed since.
    if !found.resource_version().is_empty() {
        object
            .map_mut(&["metadata"])
            .insert("resourceVersion".into(), found.resource_version().into());
    }
    let (kind, subresource) = id.kind.split_once('/').unwrap_or((&id.kind, ""));
    if subresource.is_empty() {
        mutation_annotations::note(
            scope.run.policy,
            scope.run.rule,
            scope.cx(),
            found,
            &mut object,
        );
    }
    scope.cx().memory.retain(footprint(&object))?;
    Ok(Write {
        change: WriteKind::Update {
            api_version: id.api_version.clone(),
            kind: kind.into(),
            subresource: subresource.into(),
        },
        object,
    })
}

fn identity(object: &Value) -> Value {
    let metadata =
        json!({"namespace": object.namespace(), "name": object.name(), "uid": object.uid()});
    json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata})
}

/// The address with its variables filled in. A Policy's is in its own namespace.
pub fn resolve(address: &ObjectRef, scope: &Scope) -> Result<ObjectId, Error> {
    let [api_version, kind, namespace, name] = [
        &address.api_version,
        &address.kind,
        &address.namespace,
        &address.name,
    ]
    .map(|it| it.render(scope));
    let mut id = ObjectId {
        api_version: api_version?,
        kind: kind?,
        namespace: namespace?,
        name: name?,
    };
    if let Some(own) = scope
        .run
        .policy
        .namespace
        .as_ref()
        .filter(|_| id.namespace.is_empty())
    {
        id.namespace.clone_from(own);
    }
    scope.confine(
        if is_global(&id) { "" } else { &id.namespace },
        &id.to_string(),
    )?;
    Ok(id)
}

pub fn is_global(id: &ObjectId) -> bool {
    let kind = id
        .kind
        .split_once('/')
        .map_or(id.kind.as_str(), |(kind, _)| kind);
    is_cluster_scoped(&KindSelector::from_gvk(Gvk::new(&id.api_version, kind)))
}

/// The object, which must exist, and for a Policy must be of its namespace.
pub fn fetch<'a>(id: &ObjectId, scope: &Scope<'a>) -> Result<&'a Value, Error> {
    let found = scope.run.runtime.look_up(Lookup::Object(id.clone()))?;
    if found.is_null() {
        return Err(Error::invalid(format!("{id} does not exist")));
    }
    scope
        .confine(found.namespace(), &id.to_string())
        .map(|()| &**found)
}

/// The objects of `id`'s kind whose namespace and name fit its wildcards, and whose labels fit
/// `selector`.
pub fn list<'a>(
    id: &ObjectId,
    selector: Option<&Template>,
    scope: &Scope<'a>,
) -> Result<Vec<&'a Value>, Error> {
    let selector = selector.map(|it| {
        decode(&*it.render(scope)?, &FieldPath::from_keys(&["selector"])).map_err(Error::invalid)
    });
    let selector: Selector = selector.transpose()?.unwrap_or_default();
    let namespace = if glob::has_wildcard(&id.namespace) {
        String::new()
    } else {
        id.namespace.clone()
    };
    let all = scope.run.runtime.look_up(Lookup::List {
        api_version: id.api_version.clone(),
        kind: id.kind.clone(),
        namespace,
    })?;
    let fits = |wanted: &str, found: &str| wanted.is_empty() || glob::matches(wanted, found);
    let is_selected = |it: &&Value| {
        fits(&id.namespace, it.namespace())
            && fits(&id.name, it.name())
            && selector.matches(it.labels())
    };
    Ok(all.list(&[]).iter().filter(is_selected).collect())
}

fn find<'a>(target: &Target, scope: &Scope<'a>) -> Result<(ObjectId, Vec<&'a Value>), Error> {
    let id = resolve(&target.address, scope)?;
    let is_exact = |part: &str| !part.is_empty() && !glob::has_wildcard(part);
    if is_exact(&id.name)
        && (is_exact(&id.namespace) || is_global(&id) && target.selector.is_none())
    {
        return fetch(&id, scope).map(|object| (id, vec![object]));
    }
    let Some((kind, _)) = id.kind.split_once('/') else {
        return list(&id, target.selector.as_ref(), scope).map(|objects| (id, objects));
    };
    let mut objects = Vec::new();
    let mut errors = PartialErrors::default();
    for parent in list(
        &ObjectId {
            kind: kind.into(),
            ..id.clone()
        },
        target.selector.as_ref(),
        scope,
    )? {
        objects.extend(errors.note(fetch(
            &ObjectId::new(&id.api_version, &id.kind, parent.namespace(), parent.name()),
            scope,
        ))?);
    }
    errors.finish().map(|()| (id, objects))
}
