//! Holds documents as text, and parses them on demand.
//!
//! A parsed object takes about twenty times as much memory as its text. A caller that processes one
//! object at a time therefore never needs to hold all of them parsed.

use std::path::Path;

use lintel_engine::dialect::classic::check_kind;
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::yaml::DuplicateKeys;
use lintel_object::{FieldError, FieldPath, Fields, json};
use rayon::prelude::*;
use serde_json::Value;

use crate::files::Input;
use crate::origin::RawDocument;
use crate::{Bundle, Error, Item, KustomizeOptions, Origin, STDIN, files};

/// The documents of some files and kustomizations, in order.
#[derive(Default)]
pub struct Documents {
    documents: Vec<Document>,
    warnings: Vec<Error>,
}

enum Document {
    Raw(RawDocument),
    /// An object from a kustomization. These depend on each other, so they are all rendered up
    /// front.
    Rendered(Box<Item>),
}

impl Documents {
    /// Reads the files, and renders the kustomizations, at or below `paths`.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        Self::read_with(paths, &KustomizeOptions::default())
    }

    /// Like [`Self::read`], but renders the kustomizations as `options` say.
    pub fn read_with(
        paths: &[impl AsRef<Path>],
        options: &KustomizeOptions,
    ) -> Result<Self, Error> {
        let mut all = Self::default();
        for input in files::find_inputs(paths)? {
            all.add_input(input, options)?;
        }
        Ok(all)
    }

    /// Like [`Self::read_with`], but leaves out each file, kustomization and document that cannot
    /// be read as objects, and returns their errors.
    pub fn read_valid_objects(
        paths: &[impl AsRef<Path>],
        options: &KustomizeOptions,
    ) -> Result<(Self, Vec<Error>), Error> {
        let mut all = Self::default();
        let mut errors = Vec::new();
        for input in files::find_inputs(paths)? {
            errors.extend(all.add_input(input, options).err());
        }
        let check = |document: Document| document.objects().map(|_| document);
        let checked: Vec<_> = std::mem::take(&mut all.documents)
            .into_par_iter()
            .map(check)
            .collect();
        for result in checked {
            match result {
                Ok(document) => all.documents.push(document),
                Err(error) => errors.push(error),
            }
        }
        Ok((all, errors))
    }

    fn add_input(&mut self, input: Input, options: &KustomizeOptions) -> Result<(), Error> {
        match input {
            Input::File(file) => self.add(&file.to_string_lossy(), files::read_text(&file)?),
            Input::Kustomization(folder) => {
                for item in crate::render(&folder, options)? {
                    self.documents.push(Document::Rendered(item.into()));
                }
            }
            Input::UnusedComponent(folder) => {
                let message = "passed over a Component that no kustomization uses";
                self.warnings.push(Error::in_file(&folder, message));
            }
        }
        Ok(())
    }

    /// Adds the documents in `text`. `name` is the file name for error messages.
    pub fn add(&mut self, name: &str, text: String) {
        let name = if name == STDIN {
            "standard input"
        } else {
            name
        };
        self.documents.extend(
            RawDocument::split(name, text)
                .into_iter()
                .map(Document::Raw),
        );
    }

    pub fn count(&self) -> usize {
        self.documents.len()
    }

    /// Parses every document on the current thread, so that the server does not start a thread pool
    /// to load its files.
    pub fn into_items(self, duplicates: DuplicateKeys) -> Result<Bundle, Error> {
        let mut items = Vec::new();
        for document in &self.documents {
            items.extend(document.items(duplicates)?);
        }
        Ok(Bundle {
            items,
            warnings: self.warnings,
        })
    }

    /// Parses documents that hold policies. The last of two duplicate keys wins, as in `kubectl`.
    /// That can silently disable a check, so it produces a warning.
    pub fn into_policy_items(self) -> Result<Bundle, Error> {
        let mut all = Bundle {
            items: Vec::new(),
            warnings: self.warnings,
        };
        for document in &self.documents {
            match (document.items(DuplicateKeys::Reject), document) {
                // If the document parses when duplicates are allowed, they caused the error.
                (Err(_), Document::Raw(raw)) => {
                    all.items.extend(document.items(DuplicateKeys::LastWins)?);
                    all.warnings.extend(raw.duplicate_key_warnings());
                }
                (items, _) => all.items.extend(items?),
            }
        }
        Ok(all)
    }

    /// Parses the documents in parallel, passes the Kubernetes objects of each to `process`, and
    /// returns the results in document order. A document with neither `apiVersion` nor `kind` is
    /// skipped with a warning.
    pub fn map_objects<T: Send>(
        &self,
        process: impl Fn(Vec<Item>) -> Vec<T> + Sync,
    ) -> Result<Bundle<T>, Error> {
        let process_document = |document: &Document| -> Result<Bundle<T>, Error> {
            let Bundle { items, warnings } = document.objects()?;
            Ok(Bundle {
                items: process(items),
                warnings,
            })
        };
        let results: Vec<_> = self.documents.par_iter().map(process_document).collect();

        let mut all = Bundle {
            items: Vec::new(),
            warnings: self.warnings.clone(),
        };
        for result in results {
            let bundle = result?;
            all.items.extend(bundle.items);
            all.warnings.extend(bundle.warnings);
        }
        Ok(all)
    }
}

impl Document {
    fn items(&self, duplicates: DuplicateKeys) -> Result<Vec<Item>, Error> {
        match self {
            Self::Raw(raw) => Ok(flatten_lists(raw.parse(duplicates)?)),
            Self::Rendered(item) => Ok(vec![Item::clone(item)]),
        }
    }

    fn objects(&self) -> Result<Bundle, Error> {
        let mut items = Vec::new();
        let mut warnings = Vec::new();
        for item in self.items(DuplicateKeys::LastWins)? {
            if item.value.get("apiVersion").is_none() && item.value.get("kind").is_none() {
                let type_name = json::type_name(&item.value);
                let message = format!("passed over {type_name} that has no `apiVersion` or `kind`");
                warnings.push(item.origin.root_error(message));
            } else {
                validate_type(&item.value).map_err(|error| item.origin.error_at_line(&error))?;
                items.push(item);
            }
        }
        Ok(Bundle { items, warnings })
    }
}

/// Replaces a List or an array with its items, at any depth, and drops nulls. Any other document is
/// returned as it is.
pub(super) fn flatten_lists(document: Item) -> Vec<Item> {
    let mut items = Vec::new();
    flatten_into(document.value, document.origin, &mut items);
    items
}

fn flatten_into(value: Value, origin: Origin, out: &mut Vec<Item>) {
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for (index, item) in items.into_iter().enumerate() {
                flatten_into(item, origin.at(&FieldPath::ROOT.index(index)), out);
            }
        }
        _ if is_list(&value) => {
            flatten_into(
                into_list_items(value),
                origin.at(&FieldPath::from_keys(&["items"])),
                out,
            );
        }
        _ => out.push(Item { value, origin }),
    }
}

fn is_list(value: &Value) -> bool {
    value.kind().ends_with("List") && value.name().is_empty() && value.get("items").is_some()
}

/// Returns the `items` of a List. The API server leaves `apiVersion` and `kind` out of the items of
/// a typed list such as a PodList, so they are filled in.
fn into_list_items(mut list: Value) -> Value {
    let mut items = list.remove_at(&[], "items").unwrap_or_default();
    let kind = list.kind().trim_end_matches("List");
    if !kind.is_empty()
        && let Value::Array(items) = &mut items
    {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.entry("apiVersion")
                .or_insert_with(|| list.api_version().into());
            item.entry("kind").or_insert_with(|| kind.into());
        }
    }
    items
}

/// Validates `apiVersion` and `kind`. An object with a mistake in either would match no rule, and
/// so would silently pass every policy.
fn validate_type(object: &Value) -> Result<(), FieldError> {
    for field in ["apiVersion", "kind"] {
        if object.text(&[field]).is_empty() {
            return Err(missing_field_error(object, field));
        }
    }
    validate_type_characters(object)?;
    check_kind(
        &KindSelector::from_gvk(Gvk::from_object(object)),
        &FieldPath::from_keys(&["kind"]),
    )
}

/// Points at a misspelling of `field` if the object has one.
fn missing_field_error(object: &Value, field: &str) -> FieldError {
    let keys = object.entries(&[]).map(|(key, _)| key.as_str());
    match lintel_object::closest(field, keys) {
        Some(typo) if typo != field => {
            FieldError::unknown(&FieldPath::from_keys(&[typo]), "field", typo, &[field])
        }
        _ => FieldError::new(&FieldPath::ROOT, format!("`{field}` is required")),
    }
}

/// Rejects an `apiVersion` or `kind` that contains an invalid character, such as a Unicode
/// look-alike of a letter.
pub(super) fn validate_type_characters(object: &Value) -> Result<(), FieldError> {
    for (field, punctuation) in [("apiVersion", "-./"), ("kind", "-")] {
        let text = object.text(&[field]);
        let is_invalid = |c: &char| !c.is_ascii_alphanumeric() && !punctuation.contains(*c);
        if let Some(invalid) = text.chars().find(is_invalid) {
            let code_point = u32::from(invalid);
            let message = format!("{text:?} cannot have {invalid:?} (U+{code_point:04X}) in it");
            return Err(FieldError::new(&FieldPath::from_keys(&[field]), message)
                .help("type it again in plain ASCII"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::parse;

    #[test]
    fn all_common_file_formats_give_the_same_object() {
        let pod = r"apiVersion: v1
kind: Pod
metadata:
  name: a
";
        let json_with_tabs = r#"{
    "apiVersion": "v1", "kind": "Pod",
    "metadata": {"name": "a"}}"#
            .replace("    ", "\t");
        let list_with_merge_key = r"
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {<<: &m {name: a}}
";
        let typed_list = r"
apiVersion: v1
kind: PodList
metadata: {}
items:
- metadata:
    name: a
";
        let forms = [
            format!("\u{FEFF}---\n# Source: empty.yaml\n---\n{pod}---\n"),
            format!("%YAML 1.1\n---\n{pod}...\n"),
            pod.replace('\n', "\r\n"),
            json_with_tabs,
            list_with_merge_key.into(),
            typed_list.into(),
        ];
        for form in forms {
            let values: Vec<_> = parse("f", form.clone(), DuplicateKeys::Reject)
                .unwrap()
                .into_iter()
                .map(|item| item.value)
                .collect();
            assert_eq!(
                values,
                [json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}})],
                "{form}"
            );
        }
    }

    #[test]
    fn invalid_characters_in_a_kind_or_api_version_are_rejected() {
        let check = |version: &str, kind: &str| {
            validate_type(&json!({"apiVersion": version, "kind": kind}))
        };
        assert!(check("my-group.example.com/v1beta1", "Wid-get2").is_ok());
        for (version, kind, code) in [
            ("v1", "Pod.", "U+002E"),
            ("v1", "\u{FF30}od", "U+FF30"),
            ("v1\u{A0}", "Pod", "U+00A0"),
        ] {
            assert!(
                check(version, kind).unwrap_err().to_string().contains(code),
                "{version} {kind}"
            );
        }
    }

    #[test]
    fn an_error_shows_its_line_even_inside_a_list() {
        let text = r"a: 1
---
kind: List
items:
- {}
- apiVersion: v1
  kind: configmap
";
        let item = parse("app.yaml", text.into(), DuplicateKeys::LastWins)
            .unwrap()
            .pop()
            .unwrap();
        assert_eq!(
            item.origin
                .error_at_line(&validate_type(&item.value).unwrap_err())
                .to_string(),
            "app.yaml:7: kind: unknown kind `configmap`; did you mean `ConfigMap`?"
        );
    }

    #[test]
    fn a_repeated_key_in_a_policy_file_is_a_warning_and_the_last_one_counts() {
        let text = r"a: 1
---
rules:
- name: first
  name: last
";
        let mut documents = Documents::default();
        documents.add("policy.yaml", text.into());
        let Bundle { items, warnings } = documents.into_policy_items().unwrap();
        assert_eq!(items[1].value, json!({"rules": [{"name": "last"}]}));
        assert_eq!(
            Error::join(&warnings).to_string(),
            "policy.yaml:5: `name` is given twice; as for kubectl, only this last one counts"
        );
    }
}
