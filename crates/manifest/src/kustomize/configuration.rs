//! The `configurations` field, which tells the transformers about the fields of custom kinds.

use std::sync::LazyLock;

use lintel_object::decode::Strictness;
use serde::Deserialize;

use super::field_spec::{FieldSpec, TypeSelector};
use super::fields;
use super::folder::Folder;
use super::setting::Setting;
use crate::Error;

/// The longest list of field specs. Merging two lists compares every pair.
const MAX_FIELD_SPECS: usize = 5_000;

static DEFAULTS: LazyLock<Configuration> = LazyLock::new(|| fields::defaults().sorted());

/// The fields that each transformer acts on.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Configuration {
    pub name_prefix: Vec<FieldSpec>,
    pub name_suffix: Vec<FieldSpec>,
    pub namespace: Vec<FieldSpec>,
    /// For `commonLabels`, and for `labels` with `includeSelectors`.
    pub common_labels: Vec<FieldSpec>,
    /// For every entry of `labels`.
    pub labels: Vec<FieldSpec>,
    /// For `labels` with `includeTemplates`.
    pub template_labels: Vec<FieldSpec>,
    pub common_annotations: Vec<FieldSpec>,
    pub name_reference: Vec<NameReference>,
    pub var_reference: Vec<FieldSpec>,
    pub images: Vec<FieldSpec>,
    pub replicas: Vec<FieldSpec>,
}

/// The fields that name an object of the `target` type.
#[derive(Clone, Deserialize)]
#[serde(from = "WrittenNameReference")]
pub struct NameReference {
    pub target: TypeSelector,
    pub referrers: Vec<FieldSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct WrittenNameReference {
    group: String,
    version: String,
    kind: String,
    field_specs: Vec<FieldSpec>,
}

impl From<WrittenNameReference> for NameReference {
    fn from(written: WrittenNameReference) -> Self {
        let WrittenNameReference {
            group,
            version,
            kind,
            field_specs,
        } = written;
        Self {
            target: TypeSelector {
                group,
                version,
                kind,
            },
            referrers: field_specs,
        }
    }
}

impl Configuration {
    fn lists_mut(&mut self) -> [&mut Vec<FieldSpec>; 10] {
        [
            &mut self.name_prefix,
            &mut self.name_suffix,
            &mut self.namespace,
            &mut self.common_labels,
            &mut self.labels,
            &mut self.template_labels,
            &mut self.common_annotations,
            &mut self.var_reference,
            &mut self.images,
            &mut self.replicas,
        ]
    }

    /// Puts narrow field specs before wide ones, which decides the result of a later merge.
    fn sorted(mut self) -> Self {
        for list in self.lists_mut() {
            list.sort_by_cached_key(|field| field.types.sort_key());
        }
        self.name_reference
            .sort_by_cached_key(|reference| reference.target.sort_key());
        self
    }

    fn merged(mut self, mut other: Self) -> Result<Self, String> {
        for (list, incoming) in self.lists_mut().into_iter().zip(other.lists_mut()) {
            merge_field_specs(list, incoming)?;
        }
        for incoming in other.name_reference {
            let references = &mut self.name_reference;
            match references
                .iter_mut()
                .find(|known| known.target == incoming.target)
            {
                Some(known) => merge_field_specs(&mut known.referrers, &incoming.referrers)?,
                None => references.push(incoming),
            }
            check_count(references.len())?;
        }
        Ok(self.sorted())
    }
}

/// Adds the `incoming` field specs to `list`. As in kustomize, one is dropped if the list has the
/// same path for the same types, or even for only some of them.
pub fn merge_field_specs(list: &mut Vec<FieldSpec>, incoming: &[FieldSpec]) -> Result<(), String> {
    for field in incoming {
        let is_covered = |known: &&FieldSpec| {
            known.path == field.path && field.types.matches(known.types.as_gvk())
        };
        match list.iter().find(is_covered) {
            Some(known) if known.create != field.create => {
                return Err(format!(
                    "conflicting fieldspecs for `{}`; give them the same `create`",
                    field.path
                ));
            }
            Some(_) => {}
            None => list.push(field.clone()),
        }
        check_count(list.len())?;
    }
    Ok(())
}

fn check_count(count: usize) -> Result<(), String> {
    if count > MAX_FIELD_SPECS {
        return Err(format!(
            "a list of field specs may have {MAX_FIELD_SPECS} entries"
        ));
    }
    Ok(())
}

/// The configuration that a folder has from its bases, its components and its own files.
#[derive(Default)]
pub enum GatheredConfiguration {
    #[default]
    Empty,
    /// Most builds have only these, and then nothing is copied or merged.
    Defaults,
    Extended(Box<Configuration>),
}

impl GatheredConfiguration {
    pub fn fields(&self) -> &Configuration {
        match self {
            Self::Empty | Self::Defaults => &DEFAULTS,
            Self::Extended(configuration) => configuration,
        }
    }

    /// Adds the defaults and the `configurations` of a folder.
    pub fn add_folder(&mut self, folder: &Folder) -> Result<(), Error> {
        let at = folder.setting("configurations");
        let own = match folder.spec.configurations.as_slice() {
            [] => Self::Defaults,
            entries => Self::Extended(read_configurations(entries, &at)?.into()),
        };
        self.append(own).map_err(|error| at.error(error))
    }

    pub fn append(&mut self, other: Self) -> Result<(), String> {
        *self = match (std::mem::take(self), other) {
            (Self::Empty | Self::Defaults, Self::Defaults) => Self::Defaults,
            (own, other) => {
                let merged = own
                    .into_configuration()
                    .merged(other.into_configuration())?;
                Self::Extended(merged.into())
            }
        };
        Ok(())
    }

    fn into_configuration(self) -> Configuration {
        match self {
            Self::Empty => Configuration::default(),
            Self::Defaults => DEFAULTS.clone(),
            Self::Extended(configuration) => *configuration,
        }
    }
}

/// Returns the defaults, extended by the files that `entries` name.
fn read_configurations(entries: &[String], at: &Setting) -> Result<Configuration, Error> {
    let mut all = Configuration::default();
    for (entry, at) in at.items(entries) {
        let Some(document) = at.read_first_document(entry)? else {
            continue;
        };
        let root = Setting::root(at.folder, &document.origin);
        let configuration: Configuration = root.decode(&document.value, Strictness::AnyCase)?;
        all = all
            .merged(configuration.sorted())
            .map_err(|error| at.error(error))?;
    }
    DEFAULTS
        .clone()
        .merged(all)
        .map_err(|error| at.error(error))
}
