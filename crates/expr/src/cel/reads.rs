//! The parts of its inputs that an expression may read. A path starts with the name of an input.
//!
//! An entry of `variables` is an expression of its own, and all that it gives counts as read there.

use serde_json::Value;

use super::tree::{Fold, Key, Node};
use crate::reads::{Depth, Path, Read, Reads};

pub fn of(root: &Node) -> Vec<Read<'_>> {
    let mut analysis = Analysis::default();
    analysis.read(root, Depth::Content);
    analysis.reads.0
}

#[derive(Default)]
struct Analysis<'a> {
    reads: Reads<'a>,
    /// The paths of what macros have bound, innermost last.
    locals: Vec<Vec<Path<'a>>>,
}

impl<'a> Analysis<'a> {
    fn read(&mut self, node: &'a Node, depth: Depth) {
        let paths = self.follow(node);
        self.reads.note(paths, depth);
    }

    fn read_all(
        &mut self,
        nodes: impl IntoIterator<Item = &'a Node>,
        depth: Depth,
    ) -> Vec<Path<'a>> {
        for node in nodes {
            self.read(node, depth);
        }
        Vec::new()
    }

    /// The paths of the values that `node` may pass on as they are. What it looks into on the way
    /// is noted.
    fn follow(&mut self, node: &'a Node) -> Vec<Path<'a>> {
        match node {
            Node::Json(_) | Node::Uint(_) | Node::Bytes(_) | Node::Type(_) | Node::Variable(_) => {
                Vec::new()
            }
            Node::Input(input) => vec![vec![input.name()]],
            Node::Local(index) => self
                .locals
                .iter()
                .rev()
                .nth(*index)
                .cloned()
                .unwrap_or_default(),
            Node::Path(start, steps) => {
                let mut paths = self.follow(start);
                for step in steps {
                    match &step.key {
                        Key::Field(name) => paths = self.reads.below(&paths, name),
                        Key::Computed(Node::Json(Value::Number(_))) => {}
                        Key::Computed(key) => {
                            self.read(key, Depth::Content);
                            self.reads.note(paths.drain(..), Depth::Content);
                        }
                    }
                }
                paths
            }
            Node::Has(owner, field) => {
                let owner = self.follow(owner);
                let field = self.reads.below(&owner, field);
                self.reads.note(field, Depth::Outline);
                Vec::new()
            }
            Node::Choice(operands) => {
                let [test, then, otherwise] = &**operands;
                self.read(test, Depth::Content);
                self.either(then, otherwise)
            }
            Node::Or { operands, .. } => {
                let [value, fallback] = &**operands;
                self.either(value, fallback)
            }
            Node::Bind(operands) | Node::MapOptional { operands, .. } => {
                let [value, body] = &**operands;
                let bound = self.follow(value);
                self.reads.note(bound.iter().cloned(), Depth::Outline);
                self.locals.push(bound);
                let paths = self.follow(body);
                self.locals.pop();
                paths
            }
            Node::Loop(each) => {
                let range = self.follow(&each.range);
                let outer = self.locals.len();
                if each.binds_two {
                    // Over a map, the second name stands for the value of any key.
                    self.reads.note(range.iter().cloned(), Depth::Content);
                    self.locals.extend([Vec::new(), Vec::new()]);
                } else {
                    self.reads.note(range.iter().cloned(), Depth::Outline);
                    self.locals.push(range.clone());
                }
                self.read_all(each.filter.iter().chain([&each.body]), Depth::Content);
                self.locals.truncate(outer);
                if matches!(each.fold, Fold::Filter | Fold::SortBy) {
                    range
                } else {
                    Vec::new()
                }
            }
            Node::Call {
                function,
                arguments,
                ..
            } if matches!(function.name, "size" | ".size") => {
                self.read_all(arguments, Depth::Outline)
            }
            Node::Call { arguments, .. } => self.read_all(arguments, Depth::Content),
            Node::Logic { operands, .. } | Node::Binary(_, operands) => {
                self.read_all(&**operands, Depth::Content)
            }
            Node::List(items) => {
                self.read_all(items.iter().map(|item| &item.value), Depth::Content)
            }
            Node::Map(entries) => self.read_all(
                entries.iter().flat_map(|(key, item)| [key, &item.value]),
                Depth::Content,
            ),
        }
    }

    fn either(&mut self, first: &'a Node, second: &'a Node) -> Vec<Path<'a>> {
        let first = self.follow(first);
        let second = self.follow(second);
        self.reads.either(first, second)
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
        for (source, wanted) in cases {
            let mut environment =
                Environment::new(&[Input::Object, Input::OldObject], Libraries::Kubernetes);
            let expression = environment.compile(source, &FieldPath::ROOT).unwrap();
            assert_eq!(
                expression
                    .reads()
                    .iter()
                    .any(|read| read.touches(&["object", "status"])),
                wanted,
                "{source}"
            );
        }
    }
}
