//! Evaluates the inputs of `apply`: JSON payloads, a cluster's objects, or manifests.
//!
//! Objects are evaluated in parallel while they are read. To save memory, each is reduced to its
//! identity afterwards, unless the output needs all of it.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::ensure;
use lintel_engine::model::{PolicyKind, PolicySet};
use lintel_manifest::{Documents, Item, Location, Origin};
use lintel_object::{FieldPath, Fields};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::Arguments;
use crate::cli::offline::{
    self, ClusterScoped, Environment, Evaluator, LiveCluster, ObjectResult, OfflineCluster,
    UnmatchedByCleanup,
};
use crate::cli::terminal::{Progress, print_warning, print_warnings};

/// The result for one object, and where its violations are.
pub struct EvaluatedObject<'a> {
    pub result: ObjectResult<'a>,
    /// The file and line of each field that a failure names, and of the object itself at the root
    /// path. It is empty if nothing failed, or if the object is not from a file.
    pub locations: HashMap<FieldPath, Location>,
}

/// Lets lookups find the manifests, and fills the GlobalContextEntries among them.
pub fn add_manifests_to_lookups(
    manifests: &Documents,
    set: &PolicySet,
    cluster: &mut OfflineCluster,
) -> anyhow::Result<()> {
    if !offline::may_look_up_objects(set) {
        return Ok(());
    }
    let items = manifests.map_objects(|items| items)?.items;
    let (entries, objects): (Vec<_>, _) = items
        .into_iter()
        .partition(|item| offline::is_filled_entry(&item.value));
    cluster.add_inputs(
        objects
            .into_iter()
            .map(|item| offline::prepare_for_apply(item.value)),
    );
    for Item { value, origin } in entries {
        cluster
            .fill_global_entry(&value)
            .map_err(|error| origin.error_at_line(&error))?;
    }
    Ok(())
}

pub fn evaluate_inputs<'a>(
    arguments: &Arguments,
    set: &'a PolicySet,
    environment: &'a Environment,
    manifests: &Documents,
) -> anyhow::Result<Vec<EvaluatedObject<'a>>> {
    let mut evaluator = environment.evaluator(set);
    // Beside other policies, a cleanup policy would fail nearly every object, and a folder with all
    // the policies of a cluster could then check nothing.
    let mut kinds = set.policies().iter().map(|policy| policy.id.kind());
    if kinds.all(|kind| matches!(kind, PolicyKind::Cleanup(_))) {
        evaluator.unmatched_by_cleanup = UnmatchedByCleanup::Fails;
    }

    if !arguments.json.is_empty() {
        evaluate_payloads(&evaluator, &arguments.json)
    } else if let Some(live) = &environment.live {
        evaluate_cluster(&evaluator, arguments, live)
    } else {
        evaluate_manifests(&evaluator, arguments, manifests)
    }
}

fn evaluate_payloads<'a>(
    evaluator: &Evaluator<'a>,
    files: &[PathBuf],
) -> anyhow::Result<Vec<EvaluatedObject<'a>>> {
    let policies = evaluator.set.policies();
    ensure!(
        policies.iter().any(|policy| policy.is_for_json_payloads),
        "no policy is for JSON; set `spec.evaluation.mode: JSON` in a ValidatingPolicy or a MutatingPolicy"
    );
    let mut evaluated = Vec::new();
    for file in files {
        let payload = offline::read_payload(file)?;
        evaluated.push(EvaluatedObject {
            result: evaluator.evaluate_payload(&file.to_string_lossy(), payload),
            locations: HashMap::new(),
        });
    }
    Ok(evaluated)
}

fn evaluate_cluster<'a>(
    evaluator: &Evaluator<'a>,
    arguments: &Arguments,
    live: &LiveCluster,
) -> anyhow::Result<Vec<EvaluatedObject<'a>>> {
    let names = &arguments.resource;
    let is_selected = |object: &Value| {
        names.is_empty() || names.iter().any(|name| name.as_os_str() == object.name())
    };
    let cluster_scoped = if arguments.cluster_wide_resources {
        ClusterScoped::Always
    } else {
        ClusterScoped::UnlessNamespaceIsSet
    };

    let mut evaluated = Vec::new();
    let on_page = |page: Vec<Value>| {
        let results = page
            .into_par_iter()
            .filter(is_selected)
            .map(|object| evaluate_object(evaluator, arguments, object, None));
        evaluated.par_extend(results);
    };
    live.for_each_page(&[evaluator.set], cluster_scoped, evaluator.cluster, on_page)?;
    Ok(evaluated)
}

fn evaluate_manifests<'a>(
    evaluator: &Evaluator<'a>,
    arguments: &Arguments,
    manifests: &Documents,
) -> anyhow::Result<Vec<EvaluatedObject<'a>>> {
    let progress = Progress::new(manifests.count(), "objects");
    let evaluated = manifests.map_objects(|mut items| {
        items.retain(|item| !offline::is_filled_entry(&item.value));
        progress.split_step(items.len());
        items
            .into_par_iter()
            .map(|item| evaluate_manifest(evaluator, arguments, item))
            .inspect(|_| progress.advance())
            .collect()
    })?;
    // Clears the bar before any warning is printed.
    drop(progress);

    print_warnings(&evaluated.warnings);
    if evaluated.items.is_empty() {
        print_warning(format_args!(
            "there is no object in {:?}",
            arguments.resource
        ));
    }
    Ok(evaluated.items)
}

fn evaluate_manifest<'a>(
    evaluator: &Evaluator<'a>,
    arguments: &Arguments,
    item: Item,
) -> EvaluatedObject<'a> {
    let with_nulls = arguments.outputs_all_objects().then(|| item.value.clone());
    let object = offline::prepare_for_apply(item.value);
    let mut evaluated = evaluate_object(evaluator, arguments, object, Some(&item.origin));
    if let Some(manifest) = with_nulls {
        offline::nulls::restore(&manifest, evaluated.result.patched_mut());
    }
    evaluated
}

fn evaluate_object<'a>(
    evaluator: &Evaluator<'a>,
    arguments: &Arguments,
    object: Value,
    origin: Option<&Origin>,
) -> EvaluatedObject<'a> {
    let mut result = evaluator.evaluate(object);
    if result.stages.is_empty() && !arguments.needs_whole_objects() {
        result.object = identity_only(&result.object);
    }
    let locations = match origin {
        Some(origin) => locate_violations(&result, origin),
        None => HashMap::new(),
    };
    EvaluatedObject { result, locations }
}

fn locate_violations(result: &ObjectResult, origin: &Origin) -> HashMap<FieldPath, Location> {
    let mut locations = HashMap::new();
    for finding in &result.findings {
        if !finding.is_failure_or_error() {
            continue;
        }
        for (difference, _) in finding.differences() {
            locations.insert(difference.path.clone(), origin.locate(&difference.path));
        }
        locations.insert(FieldPath::ROOT, origin.locate(&FieldPath::ROOT));
    }
    locations
}

/// Copies only the fields by which results refer to an object.
fn identity_only(object: &Value) -> Value {
    json!({
        "apiVersion": object.api_version(),
        "kind": object.kind(),
        "metadata": {
            "name": object.name(),
            "namespace": object.namespace(),
            "uid": object.uid(),
        },
    })
}
