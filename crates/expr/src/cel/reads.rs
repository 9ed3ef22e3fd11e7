//! Finds the parts of its inputs that an expression may read. A path starts with an input's name.
//!
//! An entry of `variables` is analyzed as an expression of its own, and its whole result counts as
//! read there. A reference to a variable therefore adds no reads.

use lintel_object::UNKNOWN;
use serde_json::Value;

use super::operators::Operator;
use super::tree::{Binding, Comprehension, Fold, Key, Node, Step};
use crate::reads::{Depth, Path, Read, Reads};

pub fn analyze(root: &Node) -> Vec<Read<'_>> {
    let mut analysis = Analysis::default();
    analysis.record_result(root, Depth::Content);
    analysis.reads.0
}

pub fn outline(node: &Node) -> Value {
    match node {
        Node::Json(value) => value.clone(),
        Node::List(items) => items.iter().map(|item| outline(&item.value)).collect(),
        Node::Map(entries) => {
            let fields = entries.iter().map(|entry| match outline(&entry.key) {
                Value::String(key) => (key, outline(&entry.item.value)),
                _ => (UNKNOWN.into(), UNKNOWN.into()),
            });
            fields.collect()
        }
        Node::Comprehension(node) if node.fold == Fold::List => vec![outline(&node.body)].into(),
        Node::Binary(Operator::Add, operands) => match outline(&operands.left) {
            Value::String(start) => (start + UNKNOWN).into(),
            _ => UNKNOWN.into(),
        },
        _ => UNKNOWN.into(),
    }
}

#[derive(Default)]
struct Analysis<'a> {
    reads: Reads<'a>,
    /// The possible paths of each value that an enclosing macro binds, innermost last.
    locals: Vec<Vec<Path<'a>>>,
}

impl<'a> Analysis<'a> {
    /// Analyzes `node`, and records that its result is read to `depth`.
    fn record_result(&mut self, node: &'a Node, depth: Depth) {
        let paths = self.result_paths(node);
        self.reads.record(paths, depth);
    }

    /// Analyzes a node that computes a new value from `operands`. Such a value has no paths.
    fn computed_from(
        &mut self,
        operands: impl IntoIterator<Item = &'a Node>,
        depth: Depth,
    ) -> Vec<Path<'a>> {
        for operand in operands {
            self.record_result(operand, depth);
        }
        Vec::new()
    }

    /// Returns the paths of the input values that `node` may return unchanged. Values that the node
    /// inspects along the way are recorded as read.
    fn result_paths(&mut self, node: &'a Node) -> Vec<Path<'a>> {
        match node {
            Node::Json(_) | Node::Uint(_) | Node::Bytes(_) | Node::Type(_) | Node::Variable(_) => {
                Vec::new()
            }
            Node::Input(input) => vec![vec![input.name()]],
            Node::Local(index) => {
                let paths = self.locals.iter().rev().nth(*index);
                paths.cloned().unwrap_or_default()
            }
            Node::Path(start, steps) => self.select(start, steps),
            Node::Has(operand, field) => {
                let parents = self.result_paths(operand);
                let fields = self.reads.descend(&parents, field);
                self.reads.record(fields, Depth::Shape);
                Vec::new()
            }
            Node::Conditional(conditional) => {
                self.record_result(&conditional.condition, Depth::Content);
                self.either(&conditional.then, &conditional.otherwise)
            }
            Node::OptionalOr(operands) | Node::OptionalOrValue(operands) => {
                self.either(&operands.left, &operands.right)
            }
            Node::Bind(binding) | Node::OptMap(binding) | Node::OptFlatMap(binding) => {
                self.binding(binding)
            }
            Node::Comprehension(comprehension) => self.comprehension(comprehension),
            Node::Call {
                function,
                arguments,
            } => match function.name {
                "size" | ".size" => self.computed_from(arguments, Depth::Shape),
                _ => self.computed_from(arguments, Depth::Content),
            },
            Node::Logic(_, operands) | Node::Binary(_, operands) => {
                self.computed_from([&operands.left, &operands.right], Depth::Content)
            }
            Node::List(items) => {
                self.computed_from(items.iter().map(|item| &item.value), Depth::Content)
            }
            Node::Map(entries) => {
                let operands = entries
                    .iter()
                    .flat_map(|entry| [&entry.key, &entry.item.value]);
                self.computed_from(operands, Depth::Content)
            }
        }
    }

    fn select(&mut self, start: &'a Node, steps: &'a [Step]) -> Vec<Path<'a>> {
        let mut paths = self.result_paths(start);
        for step in steps {
            match &step.key {
                Key::Field(name) => paths = self.reads.descend(&paths, name),
                // List indexes are not part of a path.
                Key::Computed(Node::Json(Value::Number(_))) => {}
                // The key could be any key, so the whole container counts as read.
                Key::Computed(key) => {
                    self.record_result(key, Depth::Content);
                    self.reads.record(paths.drain(..), Depth::Content);
                }
            }
        }
        paths
    }

    fn binding(&mut self, binding: &'a Binding) -> Vec<Path<'a>> {
        let bound = self.result_paths(&binding.value);
        self.reads.record(bound.iter().cloned(), Depth::Shape);

        self.locals.push(bound);
        let paths = self.result_paths(&binding.body);
        self.locals.pop();
        paths
    }

    fn comprehension(&mut self, node: &'a Comprehension) -> Vec<Path<'a>> {
        let range = self.result_paths(&node.range);
        let outer_count = self.locals.len();
        if node.has_two_variables {
            // Over a map, the second variable could be the value of any key.
            self.reads.record(range.iter().cloned(), Depth::Content);
            self.locals.extend([Vec::new(), Vec::new()]);
        } else {
            self.reads.record(range.iter().cloned(), Depth::Shape);
            self.locals.push(range.clone());
        }

        if let Some(filter) = &node.filter {
            self.record_result(filter, Depth::Content);
        }
        self.record_result(&node.body, Depth::Content);
        self.locals.truncate(outer_count);

        match node.fold {
            Fold::Filter | Fold::SortBy => range,
            _ => Vec::new(),
        }
    }

    fn either(&mut self, first: &'a Node, second: &'a Node) -> Vec<Path<'a>> {
        let first = self.result_paths(first);
        let second = self.result_paths(second);
        self.reads.union(first, second)
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::FieldPath;

    use crate::cel::{Environment, Input, Libraries};

    #[test]
    fn an_expression_touches_only_what_could_change_its_result() {
        let cases = [
            ("object.status.phase == 'Running'", true),
            ("has(object.status)", true),
            ("object['status'].?phase.orValue('') == ''", true),
            ("object[object.spec.field] == 1", true),
            ("cel.bind(o, object, o.status.ready)", true),
            ("[object].all(o, o.status.ready)", true),
            ("object.all(key, value, has(value.phase))", true),
            ("object.exists(key, key == 'status')", true),
            ("(true ? object : oldObject).status.ready", true),
            ("object.spec.status == 'status'", false),
            ("oldObject.status.ready", false),
            (
                "object.spec.containers.filter(c, c.status).map(c, c.name) == []",
                false,
            ),
            (
                "has(object.spec) && size(object.spec.containers) > 0",
                false,
            ),
        ];
        for (source, expected) in cases {
            let mut environment =
                Environment::new(&[Input::Object, Input::OldObject], Libraries::Kubernetes);
            let expression = environment.compile(source, &FieldPath::ROOT).unwrap();
            let reads = expression.reads();
            let touches = reads.iter().any(|read| read.touches(&["object", "status"]));
            assert_eq!(touches, expected, "{source}");
        }
    }
}
