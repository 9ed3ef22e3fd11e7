//! Finds the fields of an object that made an expression false.
//!
//! The expression is evaluated again, from its result down: through `!`, `&&`, `||`, variables and
//! the elements of `all` and `exists`, to the checks that came out wrong. A value is reported only
//! if it lies in the object, so nothing that was looked up is ever shown.

mod place;
mod wanted;

use std::collections::HashSet;

use lintel_object::{FieldPath, Trail};
use serde_json::Value;

use self::place::Place;
pub use self::wanted::Wanted;
use self::wanted::{comparison, text_test};
use super::eval::{Evaluator, Local, Locals};
use super::meter::Meter;
use super::operators::Operator;
use super::tree::{Comprehension, Fold, Key, Node, Step};
use super::value::{List, Map, Text};
use super::{Activation, Expression, Val};

/// An explanation ends with what it has found when it has taken this many steps.
const MAX_STEPS: usize = 200_000;
const MAX_FIELDS: usize = 64;

/// A field that a failed check read.
#[derive(Debug, PartialEq)]
pub struct Seen<'a> {
    pub path: FieldPath,
    /// `None` if the object lacks the field.
    pub value: Option<&'a Value>,
    pub wanted: Wanted,
}

/// Whether a path may name a map key that the expression computed. It may come from a lookup.
#[derive(Clone, Copy, PartialEq)]
pub enum ComputedKeys {
    Shown,
    Hidden,
}

impl<'a> Activation<'_, 'a> {
    /// The fields of `object` because of which `expression` is false. It requests no lookup, and
    /// leaves out whatever cannot be evaluated.
    pub fn explain(
        &self,
        expression: &'a Expression,
        object: &'a Value,
        computed_keys: ComputedKeys,
    ) -> Vec<Seen<'a>> {
        let mut explainer = Explainer {
            evaluator: Evaluator {
                activation: self,
                meter: Meter::detached(MAX_STEPS),
            },
            object,
            computed_keys,
            places: Vec::new(),
            element_depth: 0,
            in_elements: Vec::new(),
            elsewhere: Vec::new(),
        };
        self.runtime
            .transient(|| explainer.explain(&expression.root, true, None));

        // Beside a loop, the other checks mostly say when the policy does not apply.
        if explainer.in_elements.is_empty() {
            most_specific(explainer.elsewhere)
        } else {
            most_specific(explainer.in_elements)
        }
    }
}

/// Keeps the last check of each field, and drops a field if another lies inside it. So of
/// `!has(a) || !has(a.b) || a.b == 1`, only the comparison is left.
fn most_specific(all: Vec<Seen>) -> Vec<Seen> {
    let mut covered = HashSet::new();
    for seen in &all {
        let mut path = seen.path.clone();
        while !path.is_root() {
            path = path.parent();
            covered.insert(path.clone());
        }
    }
    let mut kept: Vec<_> = all.into_iter().rev().collect();
    kept.retain(|seen| covered.insert(seen.path.clone()));
    kept.reverse();
    kept
}

struct Explainer<'e, 'a> {
    evaluator: Evaluator<'e, 'a>,
    object: &'a Value,
    computed_keys: ComputedKeys,
    /// The place of each local, innermost last.
    places: Vec<Option<Place<'a>>>,
    /// How many loops enclose the check that is being explained.
    element_depth: usize,
    in_elements: Vec<Seen<'a>>,
    elsewhere: Vec<Seen<'a>>,
}

impl<'a> Explainer<'_, 'a> {
    /// Explains `node`, which is known not to be `wanted`.
    fn explain(&mut self, node: &'a Node, wanted: bool, locals: Locals<'_, 'a>) {
        match node {
            Node::Logic(_, operands) => {
                self.explain_if_wrong(&operands.left, wanted, locals);
                self.explain_if_wrong(&operands.right, wanted, locals);
            }
            Node::Call {
                function,
                arguments,
            } if function.name == "!_" => {
                for operand in arguments {
                    self.explain(operand, !wanted, locals);
                }
            }
            Node::Conditional(conditional) => {
                let Ok(holds) = self.evaluator.eval_bool(&conditional.condition, locals) else {
                    return;
                };
                match if holds {
                    &conditional.then
                } else {
                    &conditional.otherwise
                } {
                    Node::Json(_) => self.explain(&conditional.condition, !holds, locals),
                    branch => self.explain(branch, wanted, locals),
                }
            }
            Node::Variable(index) => {
                if let Some(definition) = self.definition(*index) {
                    self.explain(definition, wanted, None);
                }
            }
            Node::Bind(binding) => {
                let local = Local {
                    value: self.evaluator.eval(&binding.value, locals),
                    outer: locals,
                };
                self.places.push(self.place(&binding.value, locals));
                self.explain(&binding.body, wanted, Some(&local));
                self.places.pop();
            }
            Node::Comprehension(comprehension) => self.explain_loop(comprehension, wanted, locals),
            check => self.explain_check(check, wanted, locals),
        }
    }

    fn explain_if_wrong(&mut self, node: &'a Node, wanted: bool, locals: Locals<'_, 'a>) {
        if self.evaluator.eval_bool(node, locals) == Ok(!wanted) {
            self.explain(node, wanted, locals);
        }
    }

    fn definition(&self, variable: usize) -> Option<&'a Node> {
        let variable = self.evaluator.activation.variables.get(variable)?;
        Some(&variable.expression.root)
    }

    /// Explains each element for which the loop's predicate is not `wanted`.
    fn explain_loop(&mut self, node: &'a Comprehension, wanted: bool, locals: Locals<'_, 'a>) {
        let range_place = self.place(&node.range, locals);
        let range = match self.evaluator.eval(&node.range, locals) {
            Ok(range) if matches!(node.fold, Fold::All | Fold::Exists) => range,
            _ => return self.report(range_place, Wanted::Unknown),
        };
        let elements: Box<dyn Iterator<Item = (Val, Val)>> = match &range {
            Val::List(list) if !list.is_empty() => Box::new((0..).map(Val::Int).zip(list.iter())),
            Val::Map(map) if !map.is_empty() => Box::new(map.iter()),
            _ => return self.report(range_place, Wanted::Unknown),
        };

        // Over a map, a single variable is the key.
        let binds_key = matches!(range, Val::Map(_)) && !node.has_two_variables;
        for (key, value) in elements {
            if self.evaluator.meter.spend(1).is_err() || self.in_elements.len() >= MAX_FIELDS {
                return;
            }
            let key_local = Local {
                value: Ok(key.clone()),
                outer: locals,
            };
            let local = Local {
                value: Ok(if binds_key { &key } else { &value }.clone()),
                outer: if node.has_two_variables {
                    Some(&key_local)
                } else {
                    locals
                },
            };
            if self.evaluator.eval_bool(&node.body, Some(&local)) != Ok(!wanted) {
                continue;
            }

            let place = self.element_place(range_place.as_ref(), &key, &value);
            let key_place = place.clone().map(Place::inexact);
            let outer_count = self.places.len();
            if node.has_two_variables {
                self.places.push(key_place.clone());
            }
            self.places
                .push(if binds_key { key_place } else { place.clone() });
            self.explain_element(&node.body, wanted, Some(&local), place);
            self.places.truncate(outer_count);
        }
    }

    fn element_place(
        &self,
        range: Option<&Place<'a>>,
        key: &Val,
        value: &Val<'a>,
    ) -> Option<Place<'a>> {
        match (range, key) {
            (Some(range), Val::Int(index)) if range.is_exact && range.value.is_some() => {
                Some(range.item(usize::try_from(*index).ok()?))
            }
            (Some(range), Val::Text(key)) if range.is_exact && range.value.is_some() => {
                Some(range.field(key))
            }
            _ => self.locate(value),
        }
    }

    /// The element is named even if the failed checks read nothing of it.
    fn explain_element(
        &mut self,
        body: &'a Node,
        wanted: bool,
        locals: Locals<'_, 'a>,
        element: Option<Place<'a>>,
    ) {
        self.element_depth += 1;
        self.report(element, Wanted::Unknown);
        self.explain(body, wanted, locals);
        self.element_depth -= 1;
    }

    /// Explains a comparison, a call or a field that is a bool.
    fn explain_check(&mut self, check: &'a Node, wanted: bool, locals: Locals<'_, 'a>) {
        match self.simple_check(check, wanted, locals) {
            Some((place, requirement)) => self.report(Some(place), requirement),
            None => self.report_reads(check, locals),
        }
    }

    /// Recognizes a check of one field against a literal.
    fn simple_check(
        &self,
        check: &'a Node,
        wanted: bool,
        locals: Locals<'_, 'a>,
    ) -> Option<(Place<'a>, Wanted)> {
        let presence = if wanted {
            Wanted::Present
        } else {
            Wanted::Absent
        };
        let (operand, requirement) = match check {
            Node::Has(operand, field) => {
                return Some((self.exact_place(operand, locals)?.field(field), presence));
            }
            Node::Binary(operator, operands) => match (&operands.left, &operands.right) {
                (field, Node::Json(literal)) => (field, comparison(*operator, literal, wanted)?),
                (key, map) if *operator == Operator::In => {
                    let map = self.exact_place(map, locals)?;
                    if map.value.is_some_and(|value| !value.is_object()) {
                        return None;
                    }
                    return Some((self.computed_step(map, key, locals), presence));
                }
                _ => return None,
            },
            Node::Call {
                function,
                arguments,
            } => match (function.name, arguments.as_slice()) {
                (".hasValue", [field]) => (field, presence),
                (name, [field, Node::Json(literal)]) => (field, text_test(name, literal, wanted)?),
                _ => return None,
            },
            field => (field, Wanted::Described(wanted.to_string())),
        };
        Some((self.place(operand, locals)?, requirement))
    }

    /// Reports each field that `node` reads.
    fn report_reads(&mut self, node: &'a Node, locals: Locals<'_, 'a>) {
        if self.evaluator.meter.spend(1).is_err() {
            return;
        }
        match node {
            Node::Logic(_, operands) | Node::Binary(_, operands) => {
                self.report_reads(&operands.left, locals);
                self.report_reads(&operands.right, locals);
            }
            Node::Call { arguments, .. } => {
                for argument in arguments {
                    self.report_reads(argument, locals);
                }
            }
            Node::List(items) => {
                for item in items {
                    self.report_reads(&item.value, locals);
                }
            }
            Node::Comprehension(comprehension) => self.report_reads(&comprehension.range, locals),
            Node::Has(operand, field) => {
                let parent = self.exact_place(operand, locals);
                self.report(parent.map(|parent| parent.field(field)), Wanted::Unknown);
            }
            Node::Variable(index) => {
                if let Some(definition) = self.definition(*index) {
                    self.report_reads(definition, None);
                }
            }
            _ => match (self.place(node, locals), node) {
                (None, Node::Path(start, _)) => self.report_reads(start, locals),
                (place, _) => self.report(place, Wanted::Unknown),
            },
        }
    }

    fn report(&mut self, place: Option<Place<'a>>, wanted: Wanted) {
        let Some(place) = place.filter(|place| !place.path.is_root()) else {
            return;
        };
        let found = if self.element_depth > 0 {
            &mut self.in_elements
        } else {
            &mut self.elsewhere
        };
        let wanted = if place.is_exact {
            wanted
        } else {
            Wanted::Unknown
        };
        // A requirement says more than a mere read of the same field.
        let is_known = found.iter().any(|seen| seen.path == place.path);
        if found.len() < 2 * MAX_FIELDS && !(is_known && wanted == Wanted::Unknown) {
            found.push(Seen {
                path: place.path,
                value: place.value,
                wanted,
            });
        }
    }

    fn exact_place(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Option<Place<'a>> {
        self.place(node, locals).filter(|place| place.is_exact)
    }

    /// The field of the object that `node` gives, if it gives one.
    fn place(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Option<Place<'a>> {
        self.evaluator.meter.spend(1).ok()?;
        match node {
            Node::Json(_) => None,
            Node::Local(index) => self.places.iter().rev().nth(*index)?.clone(),
            Node::Variable(index) => self.place(self.definition(*index)?, None),
            Node::OptionalOrValue(operands) => self.place(&operands.left, locals),
            Node::Path(start, steps) => self.follow(start, steps, locals),
            Node::Call {
                function,
                arguments,
            } if matches!(function.name, "dyn" | ".value") => {
                self.place(arguments.first()?, locals)
            }
            _ => self.locate(&self.evaluator.eval(node, locals).ok()?),
        }
    }

    fn follow(
        &self,
        start: &'a Node,
        mut steps: &'a [Step],
        locals: Locals<'_, 'a>,
    ) -> Option<Place<'a>> {
        let mut place = match self.place(start, locals) {
            Some(place) => place,
            // The path may enter the object one step later, as `request.object` does.
            None => {
                let (first, rest) = steps.split_first()?;
                steps = rest;
                let entered = self
                    .evaluator
                    .eval_path(start, std::slice::from_ref(first), locals);
                self.locate(&entered.ok()?)?
            }
        };
        for step in steps {
            place = match &step.key {
                _ if !place.is_exact => break,
                Key::Field(name) => place.field(name),
                Key::Computed(key) => self.computed_step(place, key, locals),
            };
        }
        Some(place)
    }

    /// The place of `parent[key]`. If the key may not be shown, the parent stands for it.
    fn computed_step(&self, parent: Place<'a>, key: &'a Node, locals: Locals<'_, 'a>) -> Place<'a> {
        let is_shown = self.computed_keys == ComputedKeys::Shown
            || matches!(key, Node::Json(_))
            || self.place(key, locals).is_some_and(|place| !place.is_exact);
        match self.evaluator.eval(key, locals) {
            Ok(Val::Text(key)) if is_shown => parent.field(&key),
            Ok(Val::Int(index @ 0..)) if is_shown => parent.item(index as usize),
            _ => parent.inexact(),
        }
    }

    /// Finds a borrowed map, list or string in the object, by its address.
    fn locate(&self, value: &Val<'a>) -> Option<Place<'a>> {
        match value {
            Val::Optional(Some(inner)) => self.locate(inner),
            Val::Map(Map::Json(_)) | Val::List(List::Json(_)) | Val::Text(Text::Borrowed(_)) => {
                self.search(self.object, value, &Trail::Root)
            }
            _ => None,
        }
    }

    fn search(&self, current: &'a Value, wanted: &Val, trail: &Trail) -> Option<Place<'a>> {
        self.evaluator.meter.spend(1).ok()?;
        // Empty strings and lists have no address of their own.
        let is_same = match (current, wanted) {
            (Value::Object(own), Val::Map(Map::Json(map))) => std::ptr::eq(own, *map),
            (Value::Array(own), Val::List(List::Json(items))) => {
                !own.is_empty() && std::ptr::eq(own.as_slice(), *items)
            }
            (Value::String(own), Val::Text(Text::Borrowed(text))) => {
                !own.is_empty() && std::ptr::eq(own.as_str(), *text)
            }
            _ => false,
        };
        match current {
            _ if is_same => Some(Place {
                path: trail.path(),
                value: Some(current),
                is_exact: true,
            }),
            Value::Object(map) => map
                .iter()
                .find_map(|(key, value)| self.search(value, wanted, &trail.key(key))),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .find_map(|(index, item)| self.search(item, wanted, &trail.item(index, item))),
            _ => None,
        }
    }
}
