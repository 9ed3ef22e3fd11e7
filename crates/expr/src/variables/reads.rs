//! Finds the parts of a rule's variables that its strings may read.

use lintel_object::UNKNOWN;

use super::{Expression, Form, Part, Template, Text};
use crate::jmespath::Query;
use crate::reads::{Depth, Read};

/// A callback that receives each read.
pub type Visit<'v> = &'v mut dyn FnMut(&Read);

impl Text {
    /// Calls `visit` for every read of every variable, including nested ones.
    pub fn visit_reads(&self, visit: Visit) {
        for part in &self.parts {
            if let Part::Variable(variable) = part {
                variable.form.visit_nested_reads(visit);
                variable.form.visit_query_reads(visit);
            }
        }
    }

    /// Compiles the text as a query, with a placeholder for each variable.
    fn to_placeholder_query(&self) -> Option<Query> {
        let mut source = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(text) => source += text,
                Part::Variable(_) if source.trim_end().ends_with(['[', '`']) => source += "0",
                Part::Variable(_) => source += UNKNOWN,
            }
        }
        Query::compile(&source).ok()
    }
}

impl Form {
    /// Visits the reads of the variables that are nested in the query.
    fn visit_nested_reads(&self, visit: Visit) {
        if let Self::Dynamic(text) = self {
            text.visit_reads(visit);
        }
    }

    /// Visits the reads of the query itself.
    fn visit_query_reads(&self, visit: Visit) {
        match self {
            Self::Static(query) => {
                for read in query.reads() {
                    visit(&read);
                }
            }
            Self::Dynamic(text) => visit_dynamic_query_reads(text, visit),
        }
    }
}

fn visit_dynamic_query_reads(text: &Text, visit: Visit) {
    let Some(query) = text.to_placeholder_query() else {
        // The structure of the query is unknown, so it may read anything.
        visit(&Read {
            path: Vec::new(),
            depth: Depth::Content,
        });
        return;
    };

    for mut read in query.reads() {
        if let Some(unknown) = read.path.iter().position(|key| key.contains(UNKNOWN)) {
            read.path.truncate(unknown);
            read.depth = Depth::Content;
        }
        visit(&read);
    }
}

impl Expression {
    /// Calls `visit` for every read of the rule's variables. If `has_document` is set, the query
    /// searches a separate document, so only its nested variables count.
    pub fn visit_reads(&self, has_document: bool, visit: Visit) {
        self.form.visit_nested_reads(visit);
        if !has_document {
            self.form.visit_query_reads(visit);
        }
    }
}

impl Template {
    /// Calls `visit` for every read of every variable, in keys and in values.
    pub fn visit_reads(&self, visit: Visit) {
        match self {
            Self::Literal(_) => {}
            Self::Text(text) | Self::Unquoted(text) => text.visit_reads(visit),
            Self::List(items) => {
                for item in items {
                    item.visit_reads(visit);
                }
            }
            Self::Map(entries) => {
                for (key, value) in entries {
                    key.visit_reads(visit);
                    value.visit_reads(visit);
                }
            }
        }
    }
}
