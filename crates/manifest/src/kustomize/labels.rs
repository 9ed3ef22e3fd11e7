//! The transformers that add labels and annotations.

use lintel_object::{Fields, json};
use serde_json::Value;

use super::configuration::{Configuration, merge_field_specs};
use super::field_spec::{Create, FieldSpec, visit_all};
use super::fields;
use super::resource_set::ResourceSet;
use super::setting::Setting;
use super::spec::{Labels, Pairs};
use crate::Error;

/// Applies an entry of `labels`.
pub fn apply(
    labels: &Labels,
    configuration: &Configuration,
    at: &Setting,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    let fields = label_fields(labels, configuration).map_err(|error| at.error(error))?;
    add_pairs(&labels.pairs, &fields, &at.key("pairs"), set)
}

fn label_fields(labels: &Labels, configuration: &Configuration) -> Result<Vec<FieldSpec>, String> {
    let mut fields = labels.fields.clone();
    merge_field_specs(&mut fields, &configuration.labels)?;
    if labels.include_selectors {
        merge_field_specs(&mut fields, &configuration.common_labels)?;
        return Ok(fields);
    }
    if labels.include_templates {
        merge_field_specs(&mut fields, &configuration.template_labels)?;
    }
    merge_field_specs(&mut fields, &[fields::metadata_labels()])?;
    Ok(fields)
}

/// Adds `pairs`, which are written at `at`, to the maps at `fields` in every object.
pub fn add_pairs(
    pairs: &Pairs,
    fields: &[FieldSpec],
    at: &Setting,
    set: &mut ResourceSet,
) -> Result<(), Error> {
    if pairs.is_empty() {
        return Ok(());
    }
    let insert_pairs = |value: &mut Value| match value {
        Value::Object(map) => {
            for (key, text) in pairs {
                map.insert(key.clone(), text.as_str().into());
            }
            Ok(())
        }
        Value::Null => Ok(()),
        other => Err(format!("wanted a map, found {}", json::type_name(other))),
    };
    let source = at.origin();
    for resource in set.iter_mut() {
        if resource.has_internal_annotations() {
            resource.value.map_mut(&["metadata", "annotations"]);
        }
        for path in visit_all(fields, resource, Create::Map, insert_pairs)? {
            resource.origin.record_edit(path, source.clone());
        }
    }
    Ok(())
}
