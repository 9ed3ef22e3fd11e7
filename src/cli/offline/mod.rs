//! Evaluates objects outside admission, for `apply`, `test`, `explain` and `impact`.
//!
//! ```text
//! flags --environment.rs--+--> Values, User (values.rs) -------+
//!                         +--> OfflineCluster (cluster.rs) ----+--> Evaluator (evaluator.rs)
//!                                 ^  files (context.rs, inputs.rs)      |
//!                                 |  mocks (responses.rs, global.rs)    |
//!                                 |  registries (registries.rs)         |
//!                                 '  or a real cluster (live.rs)        v
//! manifests --prepare_*, nulls.rs--> objects ---------------------> ObjectResult
//! ```

mod cluster;
mod context;
mod environment;
mod evaluator;
mod global;
mod image_results;
mod inputs;
mod live;
pub mod nulls;
mod plurals;
mod registries;
mod responses;
mod values;

use std::path::PathBuf;

use lintel_manifest::{Bundle, Documents, KustomizeOptions, STDIN};
use lintel_object::Fields;
use lintel_object::kinds::{Gvk, KindSelector, is_cluster_scoped};
use serde_json::Value;

pub use self::cluster::OfflineCluster;
pub use self::context::{read_payload, with_whole_numbers};
pub use self::environment::{Environment, EnvironmentFlags};
pub use self::evaluator::{Evaluator, ObjectResult, UnmatchedByCleanup};
pub use self::global::{GlobalEntryMock, is_filled_entry, search};
pub use self::inputs::may_look_up_objects;
pub use self::live::{ClusterScoped, LiveCluster};
pub use self::registries::Registries;
pub use self::responses::{ApiCallResponse, Responses};
pub use self::values::{User, Values};
use super::terminal::print_warnings;

/// Reads manifests, prints any warnings, and [prepares](prepare_for_apply) each object.
pub fn read_objects(
    paths: &[PathBuf],
    options: &KustomizeOptions,
) -> Result<Vec<Value>, lintel_manifest::Error> {
    let documents = Documents::read_with(paths, options)?;
    let Bundle { items, warnings } = documents.map_objects(|objects| objects)?;
    print_warnings(&warnings);
    Ok(items
        .into_iter()
        .map(|item| prepare_for_apply(item.value))
        .collect())
}

/// Fails if more than one of the lists names standard input, which can be read only once.
pub fn reject_shared_stdin(path_lists: &[&[PathBuf]]) -> anyhow::Result<()> {
    let readers = path_lists
        .iter()
        .filter(|paths| paths.iter().any(|path| path.as_os_str() == STDIN))
        .count();
    anyhow::ensure!(
        readers < 2,
        "policies and manifests cannot both come from standard input"
    );
    Ok(())
}

/// Prepares a manifest for `apply` and `test`. It removes nulls and, as Kyverno's CLI does, puts an
/// object without a namespace in `default` even if its kind is cluster-scoped.
pub fn prepare_for_apply(mut object: Value) -> Value {
    nulls::remove(&mut object);
    if object.namespace().is_empty() {
        set_namespace(&mut object, "default");
    }
    object
}

/// Prepares a manifest as `kubectl --namespace` would send it. It removes nulls, and sets a missing
/// namespace unless the kind is cluster-scoped.
pub fn prepare_like_kubectl(mut object: Value, namespace: &str) -> Value {
    nulls::remove(&mut object);
    if object.namespace().is_empty()
        && !is_cluster_scoped(&KindSelector::from_gvk(Gvk::from_object(&object)))
    {
        set_namespace(&mut object, namespace_or_default(namespace));
    }
    object
}

pub fn namespace_or_default(namespace: &str) -> &str {
    if namespace.is_empty() {
        "default"
    } else {
        namespace
    }
}

fn set_namespace(object: &mut Value, namespace: &str) {
    object
        .map_mut(&["metadata"])
        .insert("namespace".into(), namespace.into());
}
