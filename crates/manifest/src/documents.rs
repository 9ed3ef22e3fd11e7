//! Documents that are read but not yet parsed. Parsed, an object takes twenty times the room of its
//! text, so a caller that is done with each one at once need never hold them all.

use std::path::Path;

use lintel_engine::dialect::classic::check_kind;
use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::yaml::Repeats;
use lintel_object::{FieldError, FieldPath, Fields, json};
use rayon::prelude::*;
use serde_json::Value;

use crate::files::Input;
use crate::origin::Piece;
use crate::{Bundle, Error, Item, Origin, STDIN, files};

#[derive(Default)]
pub struct Documents {
    documents: Vec<Document>,
    warnings: Vec<Error>,
}

enum Document {
    Written(Piece),
    /// The objects of a kustomization depend on each other, so they are all made at once.
    Rendered(Box<Item>),
}

impl Documents {
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut all = Self::default();
        for input in files::inputs(paths)? {
            match input {
                Input::File(file) => all.add(&file.to_string_lossy(), files::text_of(&file)?),
                Input::Kustomization(folder) => {
                    all.documents.extend(
                        crate::render(&folder)?
                            .into_iter()
                            .map(|it| Document::Rendered(it.into())),
                    );
                }
                Input::UnusedComponent(folder) => {
                    all.warnings.push(Error::in_file(
                        &folder,
                        "passed over a Component that no kustomization uses",
                    ));
                }
            }
        }
        Ok(all)
    }

    pub fn add(&mut self, name: &str, text: String) {
        let name = if name == STDIN {
            "standard input"
        } else {
            name
        };
        self.documents
            .extend(Piece::all(name, text).into_iter().map(Document::Written));
    }

    pub fn count(&self) -> usize {
        self.documents.len()
    }

    /// On this thread alone, so that a server starts none for it.
    pub fn items(self, repeats: Repeats) -> Result<Bundle, Error> {
        let items = self
            .documents
            .iter()
            .map(|it| it.items(repeats))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Bundle {
            items: items.into_iter().flatten().collect(),
            warnings: self.warnings,
        })
    }

    /// As for `kubectl`, the last of two equal keys counts. The lost one may be a check, so it
    /// draws a warning.
    pub fn policy_items(self) -> Result<Bundle, Error> {
        let mut all = Bundle {
            items: Vec::new(),
            warnings: self.warnings,
        };
        for document in &self.documents {
            match (document.items(Repeats::Refused), document) {
                (Err(_), Document::Written(piece)) => {
                    all.items.extend(document.items(Repeats::LastWins)?);
                    all.warnings.extend(piece.repeated_keys());
                }
                (items, _) => all.items.extend(items?),
            }
        }
        Ok(all)
    }

    /// What `take` makes of the Kubernetes objects of each document, on every core and in order. A
    /// document with neither `apiVersion` nor `kind` is none, and is passed over.
    pub fn objects<T: Send>(
        &self,
        take: impl Fn(Vec<Item>) -> Vec<T> + Sync,
    ) -> Result<Bundle<T>, Error> {
        let taken = |it: &Document| {
            it.objects()
                .map(|Bundle { items, warnings }| (take(items), warnings))
        };
        let mut all = Bundle {
            items: Vec::new(),
            warnings: self.warnings.clone(),
        };
        for result in self.documents.par_iter().map(taken).collect::<Vec<_>>() {
            let (items, warnings) = result?;
            all.items.extend(items);
            all.warnings.extend(warnings);
        }
        Ok(all)
    }
}

impl Document {
    fn items(&self, repeats: Repeats) -> Result<Vec<Item>, Error> {
        match self {
            Self::Written(piece) => Ok(unpacked(piece.parse(|document| document.parse(repeats))?)),
            Self::Rendered(item) => Ok(vec![Item::clone(item)]),
        }
    }

    fn objects(&self) -> Result<Bundle, Error> {
        let is_object = |item: &Item| {
            ["apiVersion", "kind"]
                .iter()
                .any(|key| item.value.get(key).is_some())
        };
        let (items, others): (Vec<_>, Vec<_>) = self
            .items(Repeats::LastWins)?
            .into_iter()
            .partition(is_object);
        let warning = |Item { value, origin }| {
            let message = format!(
                "passed over {} that has no `apiVersion` or `kind`",
                json::shape(&value)
            );
            origin.explain(&FieldError::new(&FieldPath::ROOT, message))
        };
        items.iter().try_for_each(|item| {
            check_object(&item.value).map_err(|error| item.origin.explain(&error))
        })?;
        Ok(Bundle {
            items,
            warnings: others.into_iter().map(warning).collect(),
        })
    }
}

/// The items of a List, at any depth, or else the document itself unless it is empty.
pub(super) fn unpacked(Item { value, origin }: Item) -> Vec<Item> {
    let mut items = Vec::new();
    unpack(value, origin, &mut items);
    items
}

fn unpack(mut value: Value, origin: Origin, out: &mut Vec<Item>) {
    let is_list =
        value.kind().ends_with("List") && value.name().is_empty() && value.get("items").is_some();
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for (index, item) in items.into_iter().enumerate() {
                unpack(item, origin.at(&FieldPath::ROOT.index(index)), out);
            }
        }
        _ if is_list => {
            // The API server leaves these out of the items of a PodList and the like.
            let kind = value.kind().trim_end_matches("List").to_owned();
            let shared = [
                ("apiVersion", value.api_version().to_owned()),
                ("kind", kind.clone()),
            ];
            let mut items = value.remove_at(&[], "items").unwrap_or_default();
            for item in items
                .as_array_mut()
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut)
                .filter(|_| !kind.is_empty())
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

/// An object that no rule could recognise would pass them all.
fn check_object(object: &Value) -> Result<(), FieldError> {
    if let Some(field) = ["apiVersion", "kind"]
        .into_iter()
        .find(|field| object.text(&[field]).is_empty())
    {
        let written = object.entries(&[]).map(|(key, _)| key.as_str());
        return Err(
            match lintel_object::closest(field, written).filter(|word| *word != field) {
                Some(word) => FieldError::unknown(&FieldPath::of(&[word]), "field", word, &[field]),
                None => FieldError::new(&FieldPath::ROOT, format!("`{field}` is required")),
            },
        );
    }
    check_characters(object)?;
    check_kind(
        &KindSelector::exactly(Gvk::of(object)),
        &FieldPath::of(&["kind"]),
    )
}

/// Refuses an `apiVersion` or `kind` with a character that none can have, such as a look-alike
/// letter.
pub(super) fn check_characters(object: &Value) -> Result<(), FieldError> {
    for (field, marks) in [("apiVersion", "-./"), ("kind", "-")] {
        let text = object.text(&[field]);
        if let Some(odd) = text
            .chars()
            .find(|it| !it.is_ascii_alphanumeric() && !marks.contains(*it))
        {
            let message = format!(
                "{text:?} cannot have {odd:?} (U+{:04X}) in it",
                u32::from(odd)
            );
            return Err(FieldError::new(&FieldPath::of(&[field]), message)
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
            let values: Vec<_> = parse("f", form.clone(), Repeats::Refused)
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
    fn a_type_that_no_cluster_could_serve_is_refused() {
        let check =
            |version: &str, kind: &str| check_object(&json!({"apiVersion": version, "kind": kind}));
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
        let text = "a: 1\n---\nkind: List\nitems:\n- {}\n- apiVersion: v1\n  kind: configmap\n";
        let item = parse("app.yaml", text.into(), Repeats::LastWins)
            .unwrap()
            .pop()
            .unwrap();
        assert_eq!(
            item.origin
                .explain(&check_object(&item.value).unwrap_err())
                .to_string(),
            "app.yaml:7: kind: unknown kind `configmap`; did you mean `ConfigMap`?"
        );
    }

    #[test]
    fn a_repeated_key_in_a_policy_file_is_a_warning_and_the_last_one_counts() {
        let mut documents = Documents::default();
        documents.add(
            "policy.yaml",
            "a: 1\n---\nrules:\n- name: first\n  name: last\n".into(),
        );
        let Bundle { items, warnings } = documents.policy_items().unwrap();
        assert_eq!(items[1].value, json!({"rules": [{"name": "last"}]}));
        assert_eq!(
            Error::all(&warnings).to_string(),
            "policy.yaml:5: `name` is given twice; as for kubectl, only this last one counts"
        );
    }
}
