//! Finds the line of a field by parsing the document again. Lines are needed only to report errors
//! and violations, so parsed values do not carry them.

use std::collections::HashSet;

use serde_saphyr::granit_parser::{Event, Parser};

use crate::Step;

/// The structure of a YAML node, with line numbers.
#[derive(Default)]
pub struct Outline {
    /// For the value of a map entry, this is the line of the key.
    line: usize,
    /// The text of a scalar.
    text: String,
    /// The entries of a map, including duplicates.
    fields: Vec<(String, Outline)>,
    /// The items of a list.
    items: Vec<Outline>,
}

/// The deepest node on a path that exists in a document.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location {
    /// The number of steps of the path that exist.
    pub steps: usize,
    /// The line of the node, counting from 1.
    pub line: usize,
}

impl Outline {
    /// Builds the outline of a document. This recurses without a limit, so `text` must already have
    /// been parsed successfully, which bounds its depth.
    pub fn parse(text: &str) -> Self {
        let mut events = Parser::new_from_str(text)
            .map_while(Result::ok)
            .map(|(event, span)| (event, span.start.line()));
        Self::read_node(&mut events).unwrap_or_default()
    }

    /// Reads the next node from events paired with their lines. Returns `None` at the end of a map
    /// or list.
    fn read_node<'a>(events: &mut impl Iterator<Item = (Event<'a>, usize)>) -> Option<Self> {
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
                    while let Some(item) = Self::read_node(events) {
                        node.items.push(item);
                    }
                }
                Event::MappingStart(..) => {
                    while let Some(key) = Self::read_node(events) {
                        let mut value = Self::read_node(events)?;
                        value.line = key.line;
                        node.fields.push((key.text, value));
                    }
                }
                Event::MappingEnd | Event::SequenceEnd => return None,
                _ => continue,
            }
            return Some(node);
        }
    }

    /// Follows a path as far as it exists in the document.
    pub fn locate<'s>(&self, steps: impl IntoIterator<Item = &'s Step>) -> Location {
        let mut node = self;
        let mut followed = 0;
        for step in steps {
            let Some(child) = node.child(step) else { break };
            node = child;
            followed += 1;
        }
        Location {
            steps: followed,
            line: node.line.max(1),
        }
    }

    /// Returns each key that repeats an earlier key of the same map, with its line.
    pub fn duplicate_keys(&self) -> Vec<(&str, usize)> {
        let mut seen = HashSet::new();
        let mut duplicates = Vec::new();
        for (key, value) in &self.fields {
            if !seen.insert(key) {
                duplicates.push((key.as_str(), value.line));
            }
            duplicates.extend(value.duplicate_keys());
        }
        duplicates.extend(self.items.iter().flat_map(Self::duplicate_keys));
        duplicates
    }

    fn field(&self, key: &str) -> Option<&Self> {
        self.fields
            .iter()
            .rfind(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    fn child(&self, step: &Step) -> Option<&Self> {
        match step {
            Step::Key(key) => self.field(key),
            Step::Item { index, name: None } => self.items.get(*index),
            Step::Item {
                index,
                name: Some(name),
            } => self.named_item(*index, name),
        }
    }

    /// Finds a list item by name, because a patch or mutation may have changed its index.
    fn named_item(&self, index: usize, name: &str) -> Option<&Self> {
        let at_index = self.items.get(index);
        if at_index.is_some_and(|item| item.name() == Some(name)) {
            return at_index;
        }
        if let Some(item) = self.items.iter().find(|item| item.name() == Some(name)) {
            return Some(item);
        }
        // The outline has no name for an item if the item or its name is a YAML alias.
        at_index.filter(|item| item.name().is_none_or(str::is_empty))
    }

    fn name(&self) -> Option<&str> {
        self.field("name").map(|name| name.text.as_str())
    }
}
