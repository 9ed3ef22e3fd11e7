//! Generate rules: the objects that a trigger calls for, with the labels that Kyverno gives them.

use lintel_expr::Error;
use lintel_expr::variables::within_depth;
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId, json};
use serde_json::Value;

use super::scope::Scope;
use super::{PartialErrors, Passed, RuleResult, Verdict, Write, WriteKind, conditions, targets};
use crate::model::{Content, Exception, Generation, Output, Outputs};

const LINEAGE_PREFIXES: [&str; 3] = [
    "generate.kyverno.io/policy-",
    "generate.kyverno.io/trigger-",
    "generate.kyverno.io/source-",
];

pub fn run(
    generation: &Generation,
    exceptions: &[&Exception],
    scope: &Scope,
    writes: &mut Vec<Write>,
) -> RuleResult {
    let mut errors = PartialErrors::default();
    let keep = |writes: &mut Vec<Write>, objects: Vec<Value>| {
        writes.extend(objects.into_iter().map(|object| Write {
            change: WriteKind::Generate,
            object,
        }))
    };
    match &generation.outputs {
        Outputs::Cel(program) => {
            return super::cel::generate::run(program, exceptions, scope, Some(writes));
        }
        Outputs::One(output) => keep(writes, objects(output, scope)?),
        Outputs::ForEach(loops) => {
            for each in loops {
                let elements = conditions::elements(each, scope)
                    .map_err(|error| conditions::list_failed(each, error));
                for (index, element) in errors.note(elements)?.unwrap_or_default() {
                    let made = conditions::with_element(each, (index, &element), scope, |inner| {
                        objects(&each.body, inner)
                    });
                    keep(writes, errors.note(made)?.flatten().unwrap_or_default());
                }
            }
        }
    }
    errors
        .finish()
        .map(|()| Some(Verdict::Pass(Passed::Planned)))
}

fn objects(output: &Output, scope: &Scope) -> Result<Vec<Value>, Error> {
    let id = targets::resolve(&output.address, scope)?;
    let source_namespace = |written: String| {
        let namespace = Some(written)
            .filter(|it| !it.is_empty())
            .or_else(|| scope.run.policy.namespace.clone())
            .unwrap_or_default();
        scope.confine(&namespace, "the source").map(|()| namespace)
    };
    match &output.content {
        Content::Data(data) => {
            let body = within_depth(data.render_owned(scope)?)?;
            if !body.is_object() {
                return Err(Error::invalid(format!(
                    "`data` must be a map, but is {}",
                    json::type_name(&body)
                )));
            }
            Ok(vec![addressed(body, &id, scope)])
        }
        Content::Clone { namespace, name } => {
            let source = ObjectId {
                namespace: source_namespace(namespace.render(scope)?)?,
                name: name.render(scope)?,
                ..id.clone()
            };
            if source == id {
                return Ok(Vec::new());
            }
            let source = targets::fetch(&source, scope)
                .map_err(|error| error.during("failed to read the source"))?;
            scope.run.runtime.spend_on(source)?;
            Ok(vec![clone_of(source, &id, scope)])
        }
        Content::CloneList {
            namespace,
            kinds,
            selector,
        } => {
            let namespace = source_namespace(namespace.render(scope)?)?;
            let mut clones = Vec::new();
            for written in kinds.iter().filter(|_| namespace != id.namespace) {
                let written = written.render(scope)?;
                let (api_version, kind) = written.rsplit_once('/').unwrap_or(("", &written));
                for source in targets::list(
                    &ObjectId::new(api_version, kind, &namespace, ""),
                    selector.as_ref(),
                    scope,
                )? {
                    scope.run.runtime.spend_on(source)?;
                    clones.push(clone_of(
                        source,
                        &ObjectId {
                            namespace: id.namespace.clone(),
                            ..ObjectId::from_object(source)
                        },
                        scope,
                    ));
                }
            }
            Ok(clones)
        }
    }
}

pub fn clone_of(source: &Value, id: &ObjectId, scope: &Scope) -> Value {
    const SET_BY_THE_SERVER: [&str; 8] = [
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "generation",
        "managedFields",
        "selfLink",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ];
    let mut clone = source.clone();
    // An owner in another namespace counts as gone, and the clone would be collected.
    let is_moved = source.namespace() != id.namespace;
    clone.map_mut(&["metadata"]).retain(|field, _| {
        !(SET_BY_THE_SERVER.contains(&field.as_str()) || is_moved && field == "ownerReferences")
    });
    let mut clone = addressed(clone, id, scope);
    label_origin(&mut clone, "source", Gvk::from_object(source), source);
    clone
}

pub fn addressed(mut object: Value, id: &ObjectId, scope: &Scope) -> Value {
    let policy = scope.run.policy;
    let trigger = scope.request.subject();
    object.map_mut(&[]).extend(
        [("apiVersion", &id.api_version), ("kind", &id.kind)]
            .map(|(key, value)| (key.into(), value.as_str().into())),
    );
    let metadata = object.map_mut(&["metadata"]);
    metadata.insert("name".into(), id.name.as_str().into());
    match id.namespace.as_str() {
        "" => metadata.remove("namespace"),
        namespace => metadata.insert("namespace".into(), namespace.into()),
    };
    let labels = object.map_mut(&["metadata", "labels"]);
    // Labels that were copied from a trigger or a source would tie this object to one of their
    // author's choice.
    labels.retain(|name, _| {
        !LINEAGE_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
    });
    labels.insert("app.kubernetes.io/managed-by".into(), "kyverno".into());
    label(&mut object, "policy-name", &policy.name);
    label(
        &mut object,
        "policy-namespace",
        policy.namespace.as_deref().unwrap_or_default(),
    );
    label(&mut object, "rule-name", &scope.run.rule.name);
    label_origin(&mut object, "trigger", Gvk::from_object(trigger), trigger);
    object
}

fn label_origin(
    object: &mut Value,
    role: &str,
    Gvk {
        group,
        version,
        kind,
    }: Gvk,
    origin: &Value,
) {
    for (part, value) in [
        ("group", group),
        ("version", version),
        ("kind", kind),
        ("namespace", origin.namespace()),
        ("uid", origin.uid()),
    ] {
        label(object, &format!("{role}-{part}"), value);
    }
}

pub fn label(object: &mut Value, name: &str, value: &str) {
    object
        .map_mut(&["metadata", "labels"])
        .insert(format!("generate.kyverno.io/{name}"), value.into());
}
