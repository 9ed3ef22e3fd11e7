//! The parts of its variables, or of its document, that a query may read.

use super::tree::Node;
use crate::reads::{Depth, Path, Read, Reads};

pub fn of(root: &Node) -> Vec<Read<'_>> {
    let mut reads = Reads::default();
    read(root, &[Path::new()], Depth::Content, &mut reads);
    reads.0
}

fn read<'a>(node: &'a Node, current: &[Path<'a>], depth: Depth, reads: &mut Reads<'a>) {
    let paths = follow(node, current, reads);
    reads.note(paths, depth);
}

/// The paths of the values that `node` may pass on as they are. What it looks into on the way goes
/// to `reads`.
fn follow<'a>(node: &'a Node, current: &[Path<'a>], reads: &mut Reads<'a>) -> Vec<Path<'a>> {
    match node {
        Node::Current | Node::Index(_) | Node::Slice(_) => current.to_vec(),
        Node::Field(key) => reads.below(current, key),
        Node::Flatten(list) => follow(list, current, reads),
        Node::Child(left, right) | Node::Pipe(left, right) | Node::Project(left, right) => {
            let left = follow(left, current, reads);
            let right = follow(right, &left, reads);
            // With `a.[b]` or `a | 'text'`, the result may depend on `a` and yet be no part of it.
            if right.is_empty() {
                reads.note(left, Depth::Outline);
            }
            right
        }
        Node::Filter { list, test, then } => {
            let items = follow(list, current, reads);
            read(test, &items, Depth::Content, reads);
            reads.note(items.iter().cloned(), Depth::Outline);
            follow(then, &items, reads)
        }
        Node::Or(left, right) | Node::And(left, right) => {
            let left = follow(left, current, reads);
            reads.note(left.iter().cloned(), Depth::Outline);
            let right = follow(right, current, reads);
            reads.either(left, right)
        }
        Node::List(items) => {
            let mut paths = Vec::new();
            for item in items {
                let more = follow(item, current, reads);
                paths = reads.either(paths, more);
            }
            paths
        }
        // The expression of `sort_by` and the like is about the items of another argument, which is
        // read whole.
        Node::Deferred(_) => Vec::new(),
        _ => {
            let is_outline = match node {
                Node::Call { function, .. } => {
                    matches!(function.name(), "length" | "keys" | "type")
                }
                _ => matches!(node, Node::Not(_)),
            };
            for child in node.children() {
                read(
                    child,
                    current,
                    if is_outline {
                        Depth::Outline
                    } else {
                        Depth::Content
                    },
                    reads,
                );
            }
            Vec::new()
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::jmespath::Query;

    #[test]
    fn a_query_touches_only_what_could_change_its_result() {
        let cases = [
            ("request.oldObject.spec", true),
            ("request | oldObject", true),
            ("request.\"old\\u004fbject\"", true),
            ("[request, other][].oldObject.spec", true),
            ("(absent || request).oldObject", true),
            ("request", true),
            ("@", true),
            ("request.*.spec", true),
            ("keys(request)", true),
            ("lookup(request, 'x')", true),
            ("{r: request}.r.object", true),
            ("request.oldObject && 'update'", true),
            ("[request][?oldObject].name", true),
            ("request.object.oldObject", false),
            (
                "request.object.spec.containers[?name == 'oldObject'].image",
                false,
            ),
            ("sort_by(request.object.list, &oldObject)", false),
            ("other.request.oldObject", false),
        ];
        for (source, wanted) in cases {
            let query = Query::compile(source).unwrap();
            assert_eq!(
                query
                    .reads()
                    .iter()
                    .any(|read| read.touches(&["request", "oldObject"])),
                wanted,
                "{source}"
            );
        }
    }

    #[test]
    fn alternatives_do_not_multiply() {
        let query = Query::compile(&format!("a{}", " | [b, c]".repeat(100))).unwrap();
        assert!(query.reads().len() < 100);
    }
}
