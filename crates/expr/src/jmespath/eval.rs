//! Evaluates a compiled JMESPath expression.
//!
//! A missing key is the error `NotFound`. It propagates through `.`, but most other operators turn
//! it into null.

use lintel_object::json;
use serde_json::{Map, Value};

use super::functions::{Call, Function};
use super::tree::{Comparator, Node, Slice};
use super::{Val, Variables};
use crate::{Error, Runtime};

/// The value of a subexpression, or why it has none.
pub type EvalResult<'a> = Result<Val<'a>, Error>;

/// The current value (`@`), or `None` at the top level, where names refer to variables.
type Current<'c, 'a> = Option<&'c Val<'a>>;

/// What the caller does with the error for a missing key.
#[derive(Clone, Copy)]
enum OnMissingKey {
    Report,
    /// The error becomes null, so the key's name need not be copied into it.
    Discard,
}

/// The context of one evaluation.
pub struct Evaluator<'a> {
    pub runtime: &'a Runtime<'a>,
    variables: Option<&'a dyn Variables>,
}

impl<'a> Evaluator<'a> {
    pub fn new(runtime: &'a Runtime<'a>, variables: Option<&'a dyn Variables>) -> Self {
        Self { runtime, variables }
    }

    /// Evaluates `node`. A missing key is an error.
    pub fn eval(&self, node: &'a Node, current: Current<'_, 'a>) -> EvalResult<'a> {
        self.eval_node(node, current, OnMissingKey::Report)
    }

    /// Evaluates `node`. A missing key ends its path and gives null, so a function later in that
    /// path is not called.
    pub fn eval_or_null(&self, node: &'a Node, current: Current<'_, 'a>) -> EvalResult<'a> {
        match self.eval_node(node, current, OnMissingKey::Discard) {
            Err(Error::NotFound(_)) => Ok(Val::NULL),
            other => other,
        }
    }

    /// Turns any error of the expression itself into null, as Kyverno does on the left of `[]`,
    /// `[?…]` and `.*`.
    fn eval_ignoring_errors(&self, node: &'a Node, current: Current<'_, 'a>) -> EvalResult<'a> {
        match self.eval_or_null(node, current) {
            Err(error) if error.is_local() => Ok(Val::NULL),
            other => other,
        }
    }

    fn eval_node(
        &self,
        node: &'a Node,
        current: Current<'_, 'a>,
        on_missing: OnMissingKey,
    ) -> EvalResult<'a> {
        self.runtime.spend(1)?;

        match node {
            Node::Current => self.copy_current(current),
            Node::Literal(value) => Ok(Val::Ref(value)),
            Node::Field(key) => match (self.field(key, current)?, on_missing) {
                (Some(value), _) => Ok(value),
                (None, OnMissingKey::Report) => Err(Error::NotFound(key.clone())),
                (None, OnMissingKey::Discard) => Err(Error::NotFound(String::new())),
            },
            Node::Binding(name) => self
                .field(name, None)?
                .ok_or_else(|| Error::invalid(format!("variable not defined: ${name}"))),
            Node::Index(index) => self.index(*index, current),
            Node::Slice(slice) => self.slice(slice, current),
            Node::Subexpression(left, right) => {
                if let Some(value) = self.variable_member(left, right, current) {
                    return Ok(Val::Ref(value));
                }
                let left = self.eval_node(left, current, on_missing)?;
                self.eval_node(right, Some(&left), on_missing)
            }
            Node::Pipe(left, right) => {
                let left = self.eval_or_null(left, current)?;
                self.eval_or_null(right, Some(&left))
            }
            Node::Or(left, right) => match self.eval_or_null(left, current)? {
                value if value.is_truthy() => Ok(value),
                _ => self.eval_or_null(right, current),
            },
            Node::And(left, right) => match self.eval_or_null(left, current)? {
                value if value.is_truthy() => self.eval_node(right, current, on_missing),
                value => Ok(value),
            },
            Node::Not(inner) => {
                let is_truthy = self.eval_or_null(inner, current)?.is_truthy();
                Ok(Val::Own(Value::Bool(!is_truthy)))
            }
            Node::Compare(comparator, left, right) => {
                let left = self.eval_or_null(left, current)?;
                let right = self.eval_or_null(right, current)?;
                self.compare(*comparator, left, right)
            }
            Node::Flatten(inner) => self.flatten(self.eval_ignoring_errors(inner, current)?),
            Node::Values(inner) => Ok(self.eval_ignoring_errors(inner, current)?.into_values()),
            Node::Projection(list, each) => {
                self.project(self.eval_or_null(list, current)?, None, each)
            }
            Node::Filter {
                list,
                condition,
                each,
            } => {
                let list = self.eval_ignoring_errors(list, current)?;
                self.project(list, Some(condition), each)
            }
            Node::MultiSelectList(items) => self.multi_select_list(items, current),
            Node::MultiSelectHash(entries) => self.multi_select_hash(entries, current),
            Node::Call {
                function,
                arguments,
            } => self.call(function, arguments, current),
            Node::ExpressionReference(_) => Err(Error::invalid(
                "`&` is only for the arguments of functions such as sort_by",
            )),
        }
    }

    fn copy_current(&self, current: Current<'_, 'a>) -> EvalResult<'a> {
        match current {
            Some(value) => value.copy(self.runtime),
            None => self.charge_for(self.variables.map_or(Value::Null, Variables::all)),
        }
    }

    /// Charges the rule for a value that was just built or cloned.
    fn charge_for(&self, value: Value) -> EvalResult<'a> {
        self.runtime.spend_on(&value)?;
        Ok(Val::Own(value))
    }

    /// A fast path for `variable.key` at the top level, which avoids building the whole variable.
    fn variable_member(
        &self,
        left: &Node,
        right: &Node,
        current: Current<'_, 'a>,
    ) -> Option<&'a Value> {
        match (left, right, current) {
            (Node::Field(name), Node::Field(key), None) => self.variables?.member(name, key),
            _ => None,
        }
    }

    /// Returns `None` if an object lacks the key. Any key of a value that is not an object is null.
    fn field(&self, key: &str, current: Current<'_, 'a>) -> Result<Option<Val<'a>>, Error> {
        match current {
            None => match self.variables.and_then(|variables| variables.get(key)) {
                Some(Val::Own(built)) => self.charge_for(built).map(Some),
                other => Ok(other),
            },
            Some(Val::Ref(Value::Object(map))) => Ok(map.get(key).map(Val::Ref)),
            Some(Val::Own(Value::Object(map))) => match map.get(key) {
                Some(value) => self.charge_for(value.clone()).map(Some),
                None => Ok(None),
            },
            Some(_) => Ok(Some(Val::NULL)),
        }
    }

    fn index(&self, index: i64, current: Current<'_, 'a>) -> EvalResult<'a> {
        let item = match current {
            Some(Val::Ref(Value::Array(items))) => {
                item_at(items, index).map(|item| Ok(Val::Ref(item)))
            }
            Some(Val::Own(Value::Array(items))) => {
                item_at(items, index).map(|item| self.charge_for(item.clone()))
            }
            Some(Val::List(items)) => item_at(items, index).map(|item| item.copy(self.runtime)),
            _ => None,
        };
        item.unwrap_or(Ok(Val::NULL))
    }

    fn slice(&self, slice: &Slice, current: Current<'_, 'a>) -> EvalResult<'a> {
        let Ok(mut items) = self.copy_current(current)?.into_items() else {
            return Ok(Val::NULL);
        };
        self.runtime.spend(items.len())?;

        let step = slice.step.unwrap_or(1);
        if step == 0 {
            return Err(Error::invalid("a slice's step cannot be 0"));
        }

        // A negative step goes forwards through the reversed list, with mirrored bounds.
        if step < 0 {
            items.reverse();
        }
        let length = items.len() as i64;
        let position = |bound: i64| {
            let mut index = if bound < 0 { bound + length } else { bound };
            if step < 0 {
                index = (length - 1).saturating_sub(index);
            }
            index.clamp(0, length) as usize
        };
        let start = slice.start.map_or(0, position);
        let stop = slice.stop.map_or(items.len(), position);
        let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);

        let selected = items.into_iter().take(stop).skip(start).step_by(stride);
        Ok(Val::List(selected.collect()))
    }

    /// Any values can be compared for equality. Ordering anything but numbers gives null.
    fn compare(&self, comparator: Comparator, left: Val<'a>, right: Val<'a>) -> EvalResult<'a> {
        let left = left.into_json(self.runtime)?;
        let right = right.into_json(self.runtime)?;

        let order = |holds: fn(&f64, &f64) -> bool| match (left.as_f64(), right.as_f64()) {
            (Some(left), Some(right)) => Value::Bool(holds(&left, &right)),
            _ => Value::Null,
        };
        Ok(Val::Own(match comparator {
            Comparator::Equal => Value::Bool(self.equal(&left, &right)?),
            Comparator::NotEqual => Value::Bool(!self.equal(&left, &right)?),
            Comparator::Less => order(f64::lt),
            Comparator::LessOrEqual => order(f64::le),
            Comparator::Greater => order(f64::gt),
            Comparator::GreaterOrEqual => order(f64::ge),
        }))
    }

    fn equal(&self, left: &Value, right: &Value) -> Result<bool, Error> {
        // Either operand bounds the work, so a scalar is charged for if there is one.
        let charged = if left.is_object() || left.is_array() {
            right
        } else {
            left
        };
        self.runtime.walk(charged)?;
        Ok(json::equal(left, right))
    }

    fn flatten(&self, list: Val<'a>) -> EvalResult<'a> {
        let Ok(items) = list.into_items() else {
            return Ok(Val::NULL);
        };

        let mut flat = Vec::with_capacity(items.len());
        for item in items {
            let before = flat.len();
            match item.into_items() {
                Ok(inner) => flat.extend(inner),
                Err(single) => flat.push(single),
            }
            self.runtime.spend(flat.len() - before)?;
        }
        Ok(Val::List(flat))
    }

    /// Evaluates `each` for the items that satisfy `condition`, and drops null results.
    fn project(
        &self,
        list: Val<'a>,
        condition: Option<&'a Node>,
        each: &'a Node,
    ) -> EvalResult<'a> {
        let Ok(items) = list.into_items() else {
            return Ok(Val::NULL);
        };
        self.runtime.spend(items.len())?;

        let mut results = Vec::with_capacity(items.len());
        for item in items {
            if let Some(condition) = condition
                && !self.eval_or_null(condition, Some(&item))?.is_truthy()
            {
                continue;
            }
            let result = match each {
                Node::Current => item,
                _ => self.eval_or_null(each, Some(&item))?,
            };
            if !result.is_null() {
                results.push(result);
            }
        }
        Ok(Val::List(results))
    }

    fn multi_select_list(&self, items: &'a [Node], current: Current<'_, 'a>) -> EvalResult<'a> {
        if current.is_some_and(Val::is_null) {
            return Ok(Val::NULL);
        }
        let values = items.iter().map(|item| self.eval_or_null(item, current));
        Ok(Val::List(values.collect::<Result<_, _>>()?))
    }

    fn multi_select_hash(
        &self,
        entries: &'a [(String, Node)],
        current: Current<'_, 'a>,
    ) -> EvalResult<'a> {
        const STEPS_PER_MAP: usize = 8;

        if current.is_some_and(Val::is_null) {
            return Ok(Val::NULL);
        }
        self.runtime.spend(STEPS_PER_MAP)?;

        let mut map = Map::new();
        for (key, node) in entries {
            let value = self.eval_or_null(node, current)?.into_owned(self.runtime)?;
            map.insert(key.clone(), value);
        }
        Ok(Val::Own(map.into()))
    }

    fn call(
        &self,
        function: &Function,
        arguments: &'a [Node],
        current: Current<'_, 'a>,
    ) -> EvalResult<'a> {
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            values.push(match argument {
                // The function evaluates an `&expression` itself.
                Node::ExpressionReference(_) => Val::NULL,
                _ => self.eval_or_null(argument, current)?,
            });
        }
        function.call(Call {
            evaluator: self,
            nodes: arguments,
            values,
        })
    }
}

/// A negative index counts from the end.
fn item_at<T>(items: &[T], index: i64) -> Option<&T> {
    let index = if index < 0 {
        index + items.len() as i64
    } else {
        index
    };
    items.get(usize::try_from(index).ok()?)
}
