//! Finds the line of a field. Only errors and failures ask, so parsed values need not carry their
//! positions.

use std::collections::HashSet;

use serde_saphyr::granit_parser::{Event, Parser};

use crate::Step;

/// The shape of a document, and the line of each node. That of a map's entry is the line of its
/// key.
#[derive(Default)]
pub struct Outline {
    line: usize,
    text: String,
    fields: Vec<(String, Outline)>,
    items: Vec<Outline>,
}

/// How far a path leads into a document.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    pub steps: usize,
    /// Counting from 1.
    pub line: usize,
}

impl Outline {
    /// `text` must have been parsed, which bounds its depth.
    pub fn of(text: &str) -> Self {
        let events = Parser::new_from_str(text).map_while(Result::ok);
        Self::next(&mut events.map(|(event, span)| (event, span.start.line()))).unwrap_or_default()
    }

    /// `None` at the end of a map or list.
    fn next<'a>(events: &mut impl Iterator<Item = (Event<'a>, usize)>) -> Option<Self> {
        loop {
            let (event, line) = events.next()?;
            let mut node = Self {
                line,
                ..Self::default()
            };
            match event {
                Event::Scalar(text, ..) => node.text = text.into_owned(),
                Event::Alias(_) => {}
                Event::SequenceStart(..) => {
                    node.items.extend(std::iter::from_fn(|| Self::next(events)))
                }
                Event::MappingStart(..) => {
                    while let Some(key) = Self::next(events) {
                        node.fields.push((
                            key.text,
                            Self {
                                line: key.line,
                                ..Self::next(events)?
                            },
                        ));
                    }
                }
                Event::MappingEnd | Event::SequenceEnd => return None,
                _ => continue,
            }
            return Some(node);
        }
    }

    pub fn follow<'s>(&self, steps: impl IntoIterator<Item = &'s Step>) -> Reach {
        let mut here = self;
        let steps = steps
            .into_iter()
            .map_while(|step| here.child(step).map(|child| here = child))
            .count();
        Reach {
            steps,
            line: here.line.max(1),
        }
    }

    /// Each key that its map has already, with its line.
    pub fn repeated_keys(&self) -> Vec<(&str, usize)> {
        let mut seen = HashSet::new();
        let mut repeated = Vec::new();
        for (key, value) in &self.fields {
            if !seen.insert(key) {
                repeated.push((key.as_str(), value.line));
            }
            repeated.extend(value.repeated_keys());
        }
        repeated.extend(self.items.iter().flat_map(Self::repeated_keys));
        repeated
    }

    fn field(&self, key: &str) -> Option<&Self> {
        self.fields
            .iter()
            .rfind(|(written, _)| written == key)
            .map(|(_, value)| value)
    }

    /// An item goes by its name if it has one, as a patch or a mutation may have moved it.
    fn child(&self, step: &Step) -> Option<&Self> {
        match step {
            Step::Key(key) => self.field(key),
            Step::Item { index, name: None } => self.items.get(*index),
            Step::Item {
                index,
                name: Some(name),
            } => {
                let is_named = |item: &&Self| {
                    item.field("name")
                        .is_some_and(|written| written.text == *name)
                };
                let in_place = self.items.get(*index);
                let is_alias = |item: &&Self| {
                    item.field("name")
                        .is_none_or(|written| written.text.is_empty())
                };
                in_place
                    .filter(is_named)
                    .or_else(|| self.items.iter().find(is_named))
                    .or(in_place.filter(is_alias))
            }
        }
    }
}
