//! Documents that are read but not yet parsed. Parsed, an object takes twenty times the room of its text, so a
//! caller that is done with each one at once need never hold them all.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;

use super::origin::Source;
use super::{Bundle, Error, Item, Origin, STDIN, files};
use crate::object::kinds::{Gvk, KindSelector};
use crate::object::yaml::{self, Repeats};
use crate::object::{FieldError, FieldPath, Fields, json};
use crate::policy::kyverno::check_kind;

#[derive(Default)]
pub struct Documents {
    pieces: Vec<Piece>,
    warnings: Vec<Error>,
}

struct Piece {
    source: Arc<Source>,
    bytes: Range<usize>,
    first_line: usize,
}

impl Documents {
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut documents = Self::default();
        for file in files::files_in(paths)? {
            if file.file_stem().is_some_and(|stem| stem == "kustomization") {
                let message = "lintel does not render kustomizations; any files beside this one are read as they are";
                documents.warnings.push(Error::in_file(&file, message));
            } else {
                documents.add(&file.to_string_lossy(), files::text_of(&file)?);
            }
        }
        Ok(documents)
    }

    pub fn add(&mut self, name: &str, text: String) {
        let source = Arc::new(Source { name: if name == STDIN { "standard input".into() } else { name.into() }, text });
        let stream = source.text.trim_start_matches('\u{FEFF}');
        let mut end = source.text.len() - stream.len();
        for yaml::Document { text, first_line } in yaml::split(stream) {
            end += text.len();
            self.pieces.push(Piece { source: source.clone(), bytes: end - text.len()..end, first_line });
        }
    }

    pub fn count(&self) -> usize {
        self.pieces.len()
    }

    /// On this thread alone, so that a server starts none for it.
    pub fn items(self, repeats: Repeats) -> Result<Bundle, Error> {
        let items = self.pieces.iter().map(|piece| piece.items(repeats)).collect::<Result<Vec<_>, _>>()?;
        Ok(Bundle { items: items.into_iter().flatten().collect(), warnings: self.warnings })
    }

    /// What `take` makes of the Kubernetes objects of each document, on every core and in order. A document with
    /// neither `apiVersion` nor `kind` is none, and is passed over.
    pub fn objects<T: Send>(&self, take: impl Fn(Vec<Item>) -> Vec<T> + Sync) -> Result<Bundle<T>, Error> {
        let taken = |piece: &Piece| piece.objects().map(|Bundle { items, warnings }| (take(items), warnings));
        let mut all = Bundle { items: Vec::new(), warnings: self.warnings.clone() };
        for result in self.pieces.par_iter().map(taken).collect::<Vec<_>>() {
            let (items, warnings) = result?;
            all.items.extend(items);
            all.warnings.extend(warnings);
        }
        Ok(all)
    }
}

impl Piece {
    fn items(&self, repeats: Repeats) -> Result<Vec<Item>, Error> {
        let Self { source, first_line, .. } = self;
        let document =
            yaml::Document { text: source.text.get(self.bytes.clone()).unwrap_or_default(), first_line: *first_line };
        let value = document.parse(repeats).map_err(|error| source.error(error.line, error.message))?;
        let mut items = Vec::new();
        unpack(value, Origin::new(source, *first_line), &mut items);
        Ok(items)
    }

    fn objects(&self) -> Result<Bundle, Error> {
        let is_object = |item: &Item| ["apiVersion", "kind"].iter().any(|key| item.value.get(key).is_some());
        let (items, others): (Vec<_>, Vec<_>) = self.items(Repeats::LastWins)?.into_iter().partition(is_object);
        let warning = |Item { value, origin }| {
            let message = format!("passed over {} that has no `apiVersion` or `kind`", json::shape(&value));
            origin.explain(&FieldError::new(&FieldPath::ROOT, message))
        };
        items.iter().try_for_each(|item| check_object(&item.value).map_err(|error| item.origin.explain(&error)))?;
        Ok(Bundle { items, warnings: others.into_iter().map(warning).collect() })
    }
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
    use crate::bundle::parse;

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
