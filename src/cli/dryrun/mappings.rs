//! The kinds that are known without a cluster.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::bail;
use lintel_object::kinds::Gvk;
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, kinds, yaml};
use serde_json::{Value, json};

use super::source;

/// By `apiVersion` and `kind`: the plural, and whether it is namespaced.
pub type Kinds = HashMap<(String, String), (String, bool)>;

pub fn read(file: Option<&Path>) -> anyhow::Result<Kinds> {
    let mut known = Kinds::new();
    let mut add = |group: &str, version: &str, kind: &str, plural: &str, is_namespaced| {
        known.insert(
            (
                Gvk {
                    group,
                    version,
                    kind,
                }
                .api_version(),
                kind.into(),
            ),
            (plural.into(), is_namespaced),
        );
    };
    add(
        "policy.open-cluster-management.io",
        "v1",
        "Policy",
        "policies",
        true,
    );
    add(
        "policy.open-cluster-management.io",
        "v1",
        "ConfigurationPolicy",
        "configurationpolicies",
        true,
    );
    let Some(file) = file else {
        for it in kinds::built_in() {
            let versions: &[_] = match it.group {
                "autoscaling" => &["v1", "v2"],
                "flowcontrol.apiserver.k8s.io" => &["v1", "v1beta3"],
                _ => &["v1"],
            };
            for version in versions.iter() {
                add(it.group, version, it.kind, &it.plural(), it.namespaced);
            }
        }
        return Ok(known);
    };
    for lintel_manifest::Item { value, origin } in
        lintel_manifest::read(&[file], DuplicateKeys::LastWins)?.items
    {
        // Files in the field have these in either case.
        let field = |name| {
            value
                .entries(&[])
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map_or("", |it| it.1.text(&[]))
        };
        let [group, version, kind, plural, scope] =
            ["group", "version", "kind", "plural", "scope"].map(field);
        if [version, kind, plural].contains(&"") || !matches!(scope, "namespace" | "root") {
            let message = "a mapping needs `version`, `kind`, `plural`, and a `scope` of `namespace` or `root`";
            bail!(origin.error_at_line(&FieldError::new(&FieldPath::ROOT, message)));
        }
        add(group, version, kind, plural, scope == "namespace");
    }
    Ok(known)
}

pub fn generate() -> anyhow::Result<()> {
    let (cluster, runtime) = source::join()?;
    let discovery = runtime.block_on(cluster.refresh_discovery())?;
    let mappings = discovery.0.iter().map(|it| {
        let singular = it.kind.to_lowercase();
let scope = if it.namespaced { "namespace" } else { "root" };
        json!({"group": it.group, "version": it.version, "kind": it.kind, "plural": it.plural, "singular": singular, "scope": scope})
    });
    Ok(io::stdout().write_all(yaml::write(&Value::from_iter(mappings)).as_bytes())?)
}
