//! Names and reads the stored objects that generate and mutate-existing rules refer to.

use lintel_expr::Error;
use lintel_expr::lookup::Lookup;
use lintel_expr::variables::Template;
use lintel_object::decode::decode;
use lintel_object::kinds::{self, Gvk, KindSelector};
use lintel_object::selector::Selector;
use lintel_object::{FieldPath, Fields, ObjectId, glob};
use serde_json::Value;

use super::scope::Scope;
use crate::model::ObjectRef;

/// Substitutes the variables in a reference. For a namespaced policy, the namespace defaults to the
/// policy's own, and any other is an error.
pub fn render_id(reference: &ObjectRef, scope: &Scope) -> Result<ObjectId, Error> {
    // All four are rendered, and charged to the rule, before the first error is returned.
    let api_version = reference.api_version.render(scope);
    let kind = reference.kind.render(scope);
    let namespace = reference.namespace.render(scope);
    let name = reference.name.render(scope);
    let mut id = ObjectId {
        api_version: api_version?,
        kind: kind?,
        namespace: namespace?,
        name: name?,
    };

    if id.namespace.is_empty()
        && let Some(own) = &scope.policy().namespace
    {
        id.namespace.clone_from(own);
    }
    let namespace = if is_cluster_scoped(&id) {
        ""
    } else {
        &id.namespace
    };
    scope.check_namespace(namespace, &id.to_string())?;
    Ok(id)
}

/// Splits `Kind/subresource`. The subresource is empty if there is none.
pub fn split_subresource(kind: &str) -> (&str, &str) {
    kind.split_once('/').unwrap_or((kind, ""))
}

/// Whether the object's kind is known to be cluster-scoped.
pub fn is_cluster_scoped(id: &ObjectId) -> bool {
    let (kind, _) = split_subresource(&id.kind);
    kinds::is_cluster_scoped(&KindSelector::from_gvk(Gvk::new(&id.api_version, kind)))
}

/// Reads one object. It must exist and, for a namespaced policy, be in the policy's namespace.
pub fn get<'a>(id: &ObjectId, scope: &Scope<'a>) -> Result<&'a Value, Error> {
    let object = scope.runtime().look_up(Lookup::Object(id.clone()))?;
    if object.is_null() {
        return Err(Error::invalid(format!("{id} does not exist")));
    }
    scope.check_namespace(object.namespace(), &id.to_string())?;
    Ok(object)
}

/// Lists the objects of `pattern`'s kind whose labels match `selector`. The namespace and name of
/// `pattern` may have wildcards, and an empty one matches everything.
pub fn list<'a>(
    pattern: &ObjectId,
    selector: Option<&Template>,
    scope: &Scope<'a>,
) -> Result<Vec<&'a Value>, Error> {
    let selector: Selector = match selector {
        Some(template) => {
            let rendered = template.render(scope)?;
            decode(&rendered, &FieldPath::from_keys(&["selector"])).map_err(Error::invalid)?
        }
        None => Selector::default(),
    };

    let namespace = if glob::has_wildcard(&pattern.namespace) {
        String::new()
    } else {
        pattern.namespace.clone()
    };
    let candidates = scope.runtime().look_up(Lookup::List {
        api_version: pattern.api_version.clone(),
        kind: pattern.kind.clone(),
        namespace,
    })?;

    let matches = |pattern: &str, name: &str| pattern.is_empty() || glob::matches(pattern, name);
    let selected = candidates.list(&[]).iter().filter(|object| {
        matches(&pattern.namespace, object.namespace())
            && matches(&pattern.name, object.name())
            && selector.matches(object.labels())
    });
    Ok(selected.collect())
}
