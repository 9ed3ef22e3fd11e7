//! Files and folders into objects that know where they came from.

mod files;
mod origin;
mod policies;

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

pub use self::files::{Fingerprint, STDIN, text_of};
use self::origin::Source;
pub use self::origin::{Error, Origin};
pub use self::policies::{Policies, read_policies};
use crate::object::kinds::{Gvk, KindSelector};
use crate::object::yaml::{self, Repeats};
use crate::object::{FieldError, FieldPath, Fields, json};
use crate::policy::kyverno::check_kind;

/// A file shorter than this is not worth starting threads for.
const LONG_FILE: usize = 256 << 10;

pub struct Item {
    pub value: Value,
    pub origin: Origin,
}

/// What was read, and what was passed over that the user should hear of.
#[derive(Default)]
pub struct Bundle {
    pub items: Vec<Item>,
    pub warnings: Vec<Error>,
}

/// Every document of the files and folders, in order. Empty ones are dropped and Lists unpacked.
pub fn read(paths: &[impl AsRef<Path>], repeats: Repeats) -> Result<Bundle, Error> {
    let mut bundle = Bundle::default();
    for file in files::files_in(paths)? {
        if file.file_stem().is_some_and(|stem| stem == "kustomization") {
            let message = "lintel does not render kustomizations; any files beside this one are read as they are";
            bundle.warnings.push(Error::in_file(&file, message));
        } else {
            bundle.items.extend(parse(&file.to_string_lossy(), files::text_of(&file)?, repeats)?);
        }
    }
    Ok(bundle)
}

pub fn parse(name: &str, text: String, repeats: Repeats) -> Result<Vec<Item>, Error> {
    let source = Arc::new(Source { name: if name == STDIN { "standard input".into() } else { name.into() }, text });
    let documents = yaml::split(source.text.trim_start_matches('\u{FEFF}'));
    let items_of = |document: &yaml::Document| {
        let value = document.parse(repeats).map_err(|error| source.error(error.line, error.message))?;
        let mut items = Vec::new();
        unpack(value, Origin::new(&source, document.first_line), &mut items);
        Ok(items)
    };
    let parsed: Vec<Result<_, Error>> = if source.text.len() < LONG_FILE {
        documents.iter().map(items_of).collect()
    } else {
        documents.par_iter().map(items_of).collect()
    };
    Ok(parsed.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn unpack(mut value: Value, origin: Origin, out: &mut Vec<Item>) {
    let is_list = value.kind().ends_with("List") && value.name().is_empty() && value.get("items").is_some();
    match value {
        Value::Null => {}
        Value::Array(items) => items
            .into_iter()
            .enumerate()
            .for_each(|(index, item)| unpack(item, origin.at(&FieldPath::ROOT.index(index)), out)),
        _ if is_list => {
            // The API server leaves these out of the items of a PodList and the like.
            let kind = value.kind().trim_end_matches("List").to_owned();
            let shared = [("apiVersion", value.api_version().to_owned()), ("kind", kind.clone())];
            let mut items = value.remove_at(&[], "items").unwrap_or_default();
            for item in
                items.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut).filter(|_| !kind.is_empty())
            {
                for (key, text) in &shared {
                    item.entry(*key).or_insert_with(|| text.as_str().into());
                }
            }
            unpack(items, origin.at(&FieldPath::of(&["items"])), out);
        }
        _ => out.push(Item { value, origin }),
    }
}

/// Reads Kubernetes objects. A document with neither `apiVersion` nor `kind` is none, and is passed over.
pub fn read_objects(paths: &[impl AsRef<Path>]) -> Result<Bundle, Error> {
    let Bundle { items, mut warnings } = read(paths, Repeats::LastWins)?;
    let (items, others): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| ["apiVersion", "kind"].iter().any(|key| item.value.get(key).is_some()));
    for Item { value, origin } in others {
        let message = format!("passed over {} that has no `apiVersion` or `kind`", json::shape(&value));
        warnings.push(origin.explain(&FieldError::new(&FieldPath::ROOT, message)));
    }
    items.iter().try_for_each(|item| check_object(&item.value).map_err(|error| item.origin.explain(&error)))?;
    Ok(Bundle { items, warnings })
}

/// An object that no rule could recognise would pass them all.
fn check_object(object: &Value) -> Result<(), FieldError> {
    if let Some(field) = ["apiVersion", "kind"].into_iter().find(|field| object.text(&[field]).is_empty()) {
        let written = object.entries(&[]).map(|(key, _)| key.as_str());
        return Err(match crate::object::closest(field, written).filter(|word| *word != field) {
            Some(word) => FieldError::unknown(&FieldPath::of(&[word]), "field", word, &[field]),
            None => FieldError::new(&FieldPath::ROOT, format!("`{field}` is required")),
        });
    }
    check_kind(&KindSelector::exactly(Gvk::of(object)), &FieldPath::of(&["kind"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_as_people_have_them_give_the_same_objects() {
        let pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n";
        let forms = [
            format!("\u{FEFF}---\n# Source: empty.yaml\n---\n{pod}---\n"),
            format!("%YAML 1.1\n---\n{pod}...\n"),
            pod.replace('\n', "\r\n"),
            "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Pod\",\n\t\"metadata\": {\"name\": \"a\"}}".into(),
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {<<: &m {name: a}}}\n".into(),
            "{apiVersion: v1, kind: PodList, metadata: {}, items: [{metadata: {name: a}}]}".into(),
        ];
        for form in forms {
            let values: Vec<_> =
                parse("f", form.clone(), Repeats::Refused).unwrap().into_iter().map(|item| item.value).collect();
            assert_eq!(values, [json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}})], "{form}");
        }
    }

    #[test]
    fn an_error_shows_its_line_even_inside_a_list() {
        let text = "a: 1\n---\nkind: List\nitems:\n- {}\n- apiVersion: v1\n  kind: configmap\n";
        let item = parse("app.yaml", text.into(), Repeats::LastWins).unwrap().pop().unwrap();
        assert_eq!(
            item.origin.explain(&check_object(&item.value).unwrap_err()).to_string(),
            "app.yaml:7: kind: unknown kind `configmap`; did you mean `ConfigMap`?"
        );
    }
}
