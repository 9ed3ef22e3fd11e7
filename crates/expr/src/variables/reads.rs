//! The parts of a rule's variables that its strings may read.

use lintel_object::Anchor;
use serde_json::Value;

use super::{Expression, Form, Part, Template, Text};
use crate::jmespath::Query;
use crate::reads::{Depth, Read};

/// Stands for a key that only a request can tell.
const UNKNOWN_KEY: &str = "lintel0unknown0";

pub type Visit<'v> = &'v mut dyn FnMut(&Read);

impl Text {
    pub fn each_read(&self, visit: Visit) {
        for part in &self.0 {
            if let Part::Variable(variable) = part {
                variable.form.each_inner_read(visit);
                variable.form.each_own_read(visit);
            }
        }
    }

    /// The expression that this text becomes, with a stand-in for each variable.
    fn as_query(&self) -> Option<Query> {
        let mut source = String::new();
        for part in &self.0 {
            match part {
                Part::Literal(text) => source += text,
                Part::Variable(_) if source.trim_end().ends_with(['[', '`']) => source += "0",
                Part::Variable(_) => source += UNKNOWN_KEY,
            }
        }
        Query::compile(&source).ok()
    }
}

impl Form {
    /// What the variables inside the expression read.
    fn each_inner_read(&self, visit: Visit) {
        if let Self::Built(text) = self {
            text.each_read(visit);
        }
    }

    fn each_own_read(&self, visit: Visit) {
        let text = match self {
            Self::Fixed(query) => return query.reads().iter().for_each(visit),
            Self::Built(text) => text,
        };
        let Some(query) = text.as_query() else {
            return visit(&Read {
                path: Vec::new(),
                depth: Depth::Content,
            });
        };
        for mut read in query.reads() {
            if let Some(unknown) = read.path.iter().position(|key| key.contains(UNKNOWN_KEY)) {
                read.path.truncate(unknown);
                read.depth = Depth::Content;
            }
            visit(&read);
        }
    }
}

impl Expression {
    /// `has_document` says that the expression searches a value of its own, and not the variables.
    pub fn each_read(&self, has_document: bool, visit: Visit) {
        self.form.each_inner_read(visit);
        if !has_document {
            self.form.each_own_read(visit);
        }
    }
}

impl Template {
    pub fn each_read(&self, visit: Visit) {
        match self {
            Self::Fixed(_) => {}
            Self::Text(text) | Self::Unquoted(text) => text.each_read(visit),
            Self::List(items) => {
                for item in items.iter() {
                    item.each_read(visit);
                }
            }
            Self::Map(entries) => {
                for (key, value) in entries {
                    key.each_read(visit);
                    value.each_read(visit);
                }
            }
        }
    }

    /// Whether it may have a field at `path`, with or without anchors, once its variables are
    /// filled in.
    pub fn may_have(&self, path: &[&str]) -> bool {
        fn has(value: &Value, path: &[&str]) -> bool {
            let Some((first, rest)) = path.split_first() else {
                return true;
            };
            let mut fields = value.as_object().into_iter().flatten();
            fields.any(|(key, below)| Anchor::split(key).1 == *first && has(below, rest))
        }
        let Some((first, rest)) = path.split_first() else {
            return true;
        };
        match self {
            Self::Fixed(value) => has(value, path),
            Self::Text(_) | Self::Unquoted(_) => true,
            Self::List(_) => false,
            Self::Map(entries) => entries.iter().any(|(key, below)| {
                key.fixed().is_none_or(|key| Anchor::split(key).1 == *first) && below.may_have(rest)
            }),
        }
    }
}
