//! Open Cluster Management's functions that read the cluster, and `skipObject`.

use std::collections::BTreeSet;

use lintel_object::decode::decode;
use lintel_object::selector::Selector;
use lintel_object::{FieldPath, Fields, NULL, ObjectId};
use serde_json::{Value, json};

use super::{Call, CallResult, Data, Function, fail, function, ok};
use crate::lookup::Lookup;
use crate::secrets::Secrecy;
use crate::{Budget, Error};

pub const ALL: &[Function] = &[
    function("lookup", "string string string string string...", |call| {
        or_pending(call, lookup)
    }),
    function("fromSecret", "string string string", |call| {
        or_pending(call, |call| value(call, "Secret"))
    }),
    function("fromConfigMap", "string string string", |call| {
        or_pending(call, |call| value(call, "ConfigMap"))
    }),
    function("copySecretData", "string string", |call| {
        or_pending(call, |call| all_data(call, "Secret"))
    }),
    function("copyConfigMapData", "string string", |call| {
        or_pending(call, |call| all_data(call, "ConfigMap"))
    }),
    function("fromClusterClaim lookupClusterClaim", "string", |call| {
        or_pending(call, cluster_claim)
    }),
    function("getNodesWithExactRoles", "string...", |call| {
        or_pending(call, |call| items(call, nodes(call)?))
    }),
    function("hasNodesWithExactRoles", "string...", |call| {
        or_pending(call, |call| ok(!nodes(call)?.is_empty()))
    }),
    function("getHostByName", "string", |call| {
        or_pending(call, |call| {
            ok(read(call, Lookup::Host(call.text(0).into()))?
                .get(0)
                .unwrap_or(&NULL)
                .text(&[]))
        })
    }),
    function("skipObject", "any...", skip_object),
];

/// Records the lookups that `run` needs and returns a placeholder, so that the template goes on and
/// its other lookups are fetched in the same round.
fn or_pending(call: &Call, run: fn(&Call) -> CallResult) -> CallResult {
    let need = match run(call) {
        Err(Error::Need(need)) if need.budget == Budget::Inline => need,
        done => return done,
    };
    let needed = &mut call.trace.borrow_mut().need;
    // After a placeholder, the namespace argument may be empty only because a block was skipped.
    // A list across all namespaces is too expensive to fetch on such a guess.
    let is_cluster_wide =
        |lookup: &Lookup| matches!(lookup, Lookup::List { namespace, .. } if namespace.is_empty());
    if needed.lookups.is_empty() || !need.lookups.iter().any(is_cluster_wide) {
        needed.add(need);
    }
    Ok(Data::Pending)
}

fn read<'a>(call: &Call<'a>, lookup: Lookup) -> Result<&'a Value, Error> {
    call.runtime.spend(20)?;
    let mut trace = call.trace.borrow_mut();
    trace.is_sensitive |= match &lookup {
        Lookup::Object(ObjectId { kind, .. }) | Lookup::List { kind, .. } => kind == "Secret",
        _ => false,
    };
    trace.reads.insert(lookup.clone());
    let found = call.runtime.look_up(lookup)?;
    call.runtime
        .secrets
        .record_read_if(Secrecy::from_value(found) != Secrecy::None);
    Ok(found)
}

fn is_namespaced(call: &Call, api_version: &str, kind: &str) -> Result<bool, Error> {
    match read(
        call,
        Lookup::Kind {
            api_version: api_version.into(),
            kind: kind.into(),
        },
    )? {
        Value::Null => fail("one or more API resources are not installed on the API server"),
        served => Ok(served.at(&["namespaced"]) == true),
    }
}

fn lookup(call: &Call) -> CallResult {
    let api_version = call.text(0);
    let kind = call.text(1);
    let namespace = call.text(2);
    let name = call.text(3);
    if api_version.is_empty() || kind.is_empty() {
        return fail("the apiVersion and kind are required");
    }
    let is_namespaced = is_namespaced(call, api_version, kind)?;
    let namespace = if is_namespaced { namespace } else { "" };
    if name.is_empty() {
        let selector = selector(&call.texts_from(4).collect::<Vec<_>>().join(","))?;
        let all = list(call, api_version, kind, namespace)?;
        return items(
            call,
            all.iter()
                .filter(|item| selector.matches(item.labels()))
                .collect(),
        );
    }
    let found = if is_namespaced && namespace.is_empty() {
        &NULL
    } else {
        read(
            call,
            Lookup::Object(ObjectId::new(api_version, kind, namespace, name)),
        )?
    };
    if found.is_null() {
        ok(&json!({}))
    } else {
        Data::copy_from_json(found, call.runtime)
    }
}

fn list<'a>(
    call: &Call<'a>,
    api_version: &str,
    kind: &str,
    namespace: &str,
) -> Result<&'a [Value], Error> {
    let lookup = Lookup::List {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: namespace.into(),
    };
    let all = read(call, lookup)?.list(&[]);
    call.runtime.spend(4 * all.len())?;
    Ok(all)
}

fn items(call: &Call, objects: Vec<&Value>) -> CallResult {
    let copies: Result<Vec<_>, _> = objects
        .into_iter()
        .map(|object| Data::copy_from_json(object, call.runtime))
        .collect();
    Ok(Data::map([("items", Data::list(copies?))]))
}

/// Parses a selector in the syntax of `kubectl -l`.
fn selector(text: &str) -> Result<Selector, Error> {
    let mut is_in_set = false;
    let terms = text.split(|c| {
        is_in_set = c == '(' || is_in_set && c != ')';
        c == ',' && !is_in_set
    });
    let requirements: Option<Value> = terms
        .map(str::trim)
        .filter(|term| !term.is_empty())
        .map(requirement)
        .collect();
    let selector = requirements
        .and_then(|all| decode(&json!({"matchExpressions": all}), &FieldPath::ROOT).ok());
    selector.ok_or_else(|| Error::invalid(format!("unable to parse the label selector {text:?}")))
}

fn requirement(term: &str) -> Option<Value> {
    let is_in_key = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let bare = term.strip_prefix('!').map_or(term, str::trim_start);
    let (key, rest) = bare.split_at(bare.find(|c| !is_in_key(c)).unwrap_or(bare.len()));
    let after = |sign| rest.trim_start().strip_prefix(sign).map(str::trim);
    let set = |word| after(word)?.strip_prefix('(')?.strip_suffix(')');
    let (operator, values) = if rest.is_empty() {
        (
            if bare == term {
                "Exists"
            } else {
                "DoesNotExist"
            },
            "",
        )
    } else if bare != term {
        return None;
    } else {
        match after("!=").or(set("notin")) {
            Some(values) => ("NotIn", values),
            None => ("In", after("==").or(after("=")).or(set("in"))?),
        }
    };
    let values: Vec<_> = values.split(',').map(str::trim).collect();
    let is_valid = !key.is_empty() && values.iter().all(|value| value.chars().all(is_in_key));
    is_valid.then(|| json!({"key": key, "operator": operator, "values": values}))
}

/// The `data` of the Secret or ConfigMap that the first two arguments name.
fn data<'a>(call: &Call<'a>, kind: &str) -> Result<&'a Value, Error> {
    let namespace = call.text(0);
    let name = call.text(1);
    let word = kind.to_lowercase();
    if call.texts_from(0).any(str::is_empty) {
        let parts = if call.arguments.len() == 3 {
            "namespace, name, and key"
        } else {
            "namespace and name"
        };
        return fail(format!("the input is invalid: {parts} must be specified"));
    }
    let found = read(
        call,
        Lookup::Object(ObjectId::new("v1", kind, namespace, name)),
    );
    let found = found.and_then(|object| {
        if object.is_null() {
            fail(format!("{word}s {name:?} not found"))
        } else {
            Ok(object)
        }
    });
    Ok(found
        .map_err(|error| error.during(format!("failed to get the {word} {name} from {namespace}")))?
        .at(&["data"]))
}

fn value(call: &Call, kind: &str) -> CallResult {
    ok(data(call, kind)?.text(&[call.text(2)]))
}

fn all_data(call: &Call, kind: &str) -> CallResult {
    ok(data(call, kind)?.to_string())
}

fn cluster_claim(call: &Call) -> CallResult {
    let id = ObjectId::new(
        "cluster.open-cluster-management.io/v1alpha1",
        "ClusterClaim",
        "",
        call.text(0),
    );
    if id.name.is_empty() {
        return fail("a claim name must be provided");
    }
    is_namespaced(call, &id.api_version, &id.kind)?;
    match read(call, Lookup::Object(id))? {
        Value::Null if call.name == "fromClusterClaim" => fail(format!(
            "clusterclaims.cluster.open-cluster-management.io {:?} not found",
            call.text(0)
        )),
        claim => ok(claim.text(&["spec", "value"])),
    }
}

/// The Nodes that have all the given roles, and no other role except `worker`.
fn nodes<'a>(call: &Call<'a>) -> Result<Vec<&'a Value>, Error> {
    let wanted: BTreeSet<_> = call
        .texts_from(0)
        .map(str::trim)
        .filter(|role| !role.is_empty())
        .collect();
    if wanted.is_empty() {
        return fail("the input is invalid: at least one name must be specified");
    }
    let fits = |node: &&Value| {
        let roles = node
            .labels()
            .entries(&[])
            .filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"));
        roles
            .filter(|role| *role != "worker" || wanted.contains(role))
            .eq(wanted.iter().copied())
    };
    Ok(list(call, "v1", "Node", "")?.iter().filter(fits).collect())
}

fn skip_object(call: &Call) -> CallResult {
    call.trace.borrow_mut().is_skipped |= match call.arguments_from(0) {
        [] => true,
        [Data::Bool(skips)] => *skips,
        [_] => {
            return fail(format!(
                "expected boolean but received '{}'",
                call.to_text(0)?
            ));
        }
        more => {
            return fail(format!(
                "expected one optional boolean argument but received {} arguments",
                more.len()
            ));
        }
    };
    ok("")
}
