//! API mappings, which stand in for discovery when there is no cluster.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::bail;
use lintel_engine::model::{PolicyKind, Scope};
use lintel_manifest::Item;
use lintel_object::kinds::Gvk;
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, kinds, yaml};
use serde_json::{Value, json};

use super::source::Connection;

/// The known kinds, by `apiVersion` and `kind`.
#[derive(Default)]
pub struct Mappings(HashMap<(String, String), Mapping>);

/// The resource that serves a kind.
pub struct Mapping {
    pub plural: String,
    pub is_namespaced: bool,
}

impl Mappings {
    /// Loads the mappings from a file, or else the built-in ones. OCM's own kinds are always known.
    pub fn load(file: Option<&Path>) -> anyhow::Result<Self> {
        let mut mappings = Self::default();
        mappings.add_ocm_kinds();
        match file {
            Some(file) => mappings.add_file(file)?,
            None => mappings.add_built_in_kinds(),
        }
        Ok(mappings)
    }

    pub fn get(&self, api_version: &str, kind: &str) -> Option<&Mapping> {
        self.0.get(&(api_version.into(), kind.into()))
    }

    fn insert(&mut self, gvk: Gvk, mapping: Mapping) {
        self.0.insert((gvk.api_version(), gvk.kind.into()), mapping);
    }

    fn add_ocm_kinds(&mut self) {
        let configuration = PolicyKind::Configuration(Scope::Namespaced);
        let own_kinds = [
            ("Policy", "policies"),
            (configuration.name(), configuration.plural()),
        ];
        for (kind, plural) in own_kinds {
            let mapping = Mapping {
                plural: plural.into(),
                is_namespaced: true,
            };
            self.insert(Gvk::new(configuration.api_version(), kind), mapping);
        }
    }

    fn add_built_in_kinds(&mut self) {
        for known in kinds::built_in() {
            let versions: &[_] = match known.group {
                "autoscaling" => &["v1", "v2"],
                "flowcontrol.apiserver.k8s.io" => &["v1", "v1beta3"],
                _ => &["v1"],
            };
            for version in versions {
                let gvk = Gvk {
                    group: known.group,
                    version,
                    kind: known.kind,
                };
                let mapping = Mapping {
                    plural: known.plural(),
                    is_namespaced: known.namespaced,
                };
                self.insert(gvk, mapping);
            }
        }
    }

    fn add_file(&mut self, file: &Path) -> anyhow::Result<()> {
        let entries = lintel_manifest::read(&[file], DuplicateKeys::LastWins)?.items;
        for Item { value, origin } in entries {
            let field = |name| text_ignoring_case(&value, name);
            let gvk = Gvk {
                group: field("group"),
                version: field("version"),
                kind: field("kind"),
            };
            let plural = field("plural");
            let scope = field("scope");
            let is_complete = !gvk.version.is_empty() && !gvk.kind.is_empty() && !plural.is_empty();
            if !is_complete || !matches!(scope, "namespace" | "root") {
                let message = "a mapping needs `version`, `kind`, `plural`, \
                               and a `scope` of `namespace` or `root`";
                bail!(origin.error_at_line(&FieldError::new(&FieldPath::ROOT, message)));
            }
            let mapping = Mapping {
                plural: plural.into(),
                is_namespaced: scope == "namespace",
            };
            self.insert(gvk, mapping);
        }
        Ok(())
    }
}

/// Existing mappings files spell their keys both as `kind` and as `Kind`.
fn text_ignoring_case<'a>(entry: &'a Value, name: &str) -> &'a str {
    let field = entry
        .entries(&[])
        .find(|(key, _)| key.eq_ignore_ascii_case(name));
    field.map_or("", |(_, value)| value.text(&[]))
}

/// `lintel dryrun generate`.
pub fn print_cluster_mappings() -> anyhow::Result<()> {
    let connection = Connection::open()?;
    let discovery = connection
        .runtime
        .block_on(connection.cluster.refresh_discovery())?;
    let mut mappings = Vec::new();
    for resource in &discovery.resources {
        mappings.push(json!({
            "group": resource.group,
            "version": resource.version,
            "kind": resource.kind,
            "plural": resource.plural,
            "singular": resource.kind.to_lowercase(),
            "scope": if resource.namespaced { "namespace" } else { "root" },
        }));
    }
    io::stdout().write_all(yaml::write(&mappings.into()).as_bytes())?;
    Ok(())
}
