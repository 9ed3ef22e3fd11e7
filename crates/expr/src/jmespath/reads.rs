//! Finds the parts of its variables, or of its document, that a query may read.

use super::tree::Node;
use crate::reads::{Depth, Path, Read, Reads};

pub fn analyze(root: &Node) -> Vec<Read<'_>> {
    let mut reads = Reads::default();
    record_result(root, &[Path::new()], Depth::Content, &mut reads);
    reads.0
}

/// Like [`analyze`], but returns the paths of the result instead of counting them as read.
pub fn trace(root: &Node) -> (Vec<Path<'_>>, Vec<Read<'_>>) {
    let mut reads = Reads::default();
    let paths = result_paths(root, &[Path::new()], &mut reads);
    (paths, reads.0)
}

/// Analyzes `node`, and records that its result is read to `depth`.
fn record_result<'a>(node: &'a Node, current: &[Path<'a>], depth: Depth, reads: &mut Reads<'a>) {
    let paths = result_paths(node, current, reads);
    reads.record(paths, depth);
}

/// Returns the paths of the input values that `node` may return unchanged, given the possible paths
/// of `@`. Values that the node inspects along the way are recorded in `reads`.
fn result_paths<'a>(node: &'a Node, current: &[Path<'a>], reads: &mut Reads<'a>) -> Vec<Path<'a>> {
    match node {
        Node::Current | Node::Index(_) | Node::Slice(_) => current.to_vec(),
        Node::Field(key) => reads.descend(current, key),
        Node::Flatten(list) => result_paths(list, current, reads),
        Node::Subexpression(left, right)
        | Node::Pipe(left, right)
        | Node::Projection(left, right) => {
            let left = result_paths(left, current, reads);
            let right = result_paths(right, &left, reads);
            // In `a.[b]` or `a | 'text'`, the result may depend on `a` without being part of it.
            if right.is_empty() {
                reads.record(left, Depth::Shape);
            }
            right
        }
        Node::Filter {
            list,
            condition,
            each,
        } => {
            let items = result_paths(list, current, reads);
            record_result(condition, &items, Depth::Content, reads);
            reads.record(items.iter().cloned(), Depth::Shape);
            result_paths(each, &items, reads)
        }
        Node::Or(left, right) | Node::And(left, right) => {
            let left = result_paths(left, current, reads);
            reads.record(left.iter().cloned(), Depth::Shape);
            let right = result_paths(right, current, reads);
            reads.union(left, right)
        }
        Node::MultiSelectList(items) => {
            let mut paths = Vec::new();
            for item in items {
                let item_paths = result_paths(item, current, reads);
                paths = reads.union(paths, item_paths);
            }
            paths
        }
        // An `&expression` applies to the items of another argument, which counts as fully read.
        Node::ExpressionReference(_) => Vec::new(),
        _ => {
            let depth = operand_depth(node);
            for child in node.children() {
                record_result(child, current, depth, reads);
            }
            Vec::new()
        }
    }
}

/// How much of its operands a node reads when it computes a new value.
fn operand_depth(node: &Node) -> Depth {
    match node {
        Node::Not(_) => Depth::Shape,
        Node::Call { function, .. } if matches!(function.name(), "length" | "keys" | "type") => {
            Depth::Shape
        }
        _ => Depth::Content,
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
        for (source, expected) in cases {
            let query = Query::compile(source).unwrap();
            let reads = query.reads();
            let touches = reads
                .iter()
                .any(|read| read.touches(&["request", "oldObject"]));
            assert_eq!(touches, expected, "{source}");
        }
    }

    #[test]
    fn alternatives_do_not_multiply() {
        let query = Query::compile(&format!("a{}", " | [b, c]".repeat(100))).unwrap();
        assert!(query.reads().len() < 100);
    }
}
