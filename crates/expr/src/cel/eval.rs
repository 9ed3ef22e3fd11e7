//! Evaluates a compiled expression. Reading fields of the object allocates nothing, with or without
//! the optional syntax `.?`.

use super::activation::Activation;
use super::functions::{self, Call, Function};
use super::meter::Meter;
use super::operators::{self, no_overload};
use super::tree::{Binding, Item, Key, LogicOperator, MapEntry, Node, Operands, Step};
use super::{Input, Val};
use crate::Error;

/// The value of a subexpression, or why it has none.
pub type EvalResult<'a> = Result<Val<'a>, Error>;

/// The memory of a list or map apart from its items, including the spare capacity of a short one.
const CONTAINER_BYTES: usize = 160;

/// The values that enclosing macros bind, as a linked list on the call stack, innermost first.
pub type Locals<'l, 'a> = Option<&'l Local<'l, 'a>>;

/// One value that a macro binds.
pub struct Local<'l, 'a> {
    /// An error is only raised if the local is read.
    pub value: EvalResult<'a>,
    pub outer: Locals<'l, 'a>,
}

/// The state of evaluating one expression. Its methods for loops are in `comprehensions.rs`.
pub struct Evaluator<'e, 'a> {
    pub activation: &'e Activation<'e, 'a>,
    pub meter: Meter<'a>,
}

/// A result in which an optional is not boxed. This saves an allocation for `a.?b.orValue(c)`.
enum Unboxed<'a> {
    Plain(Val<'a>),
    Optional(Option<Val<'a>>),
}

impl<'a> Evaluator<'_, 'a> {
    pub fn eval(&self, node: &'a Node, locals: Locals<'_, 'a>) -> EvalResult<'a> {
        match node {
            Node::Json(json) => Ok(json.into()),
            Node::Uint(number) => Ok(Val::Uint(*number)),
            Node::Bytes(bytes) => {
                self.meter.spend_on_text(bytes.len())?;
                Ok(Val::Bytes(bytes.as_slice().into()))
            }
            Node::Type(name) => Ok(Val::Type(name)),
            Node::Input(Input::Authorizer) => self.authorizer(),
            Node::Input(input) => self.activation.host.input(*input),
            Node::Variable(index) => self.activation.variable(*index),
            Node::Local(index) => read_local(locals, *index),
            Node::Path(start, steps) => self.eval_path(start, steps, locals),
            Node::Has(operand, field) => self.has(operand, field, locals).map(Val::Bool),
            Node::Logic(operator, operands) => {
                self.logic(*operator, operands, locals).map(Val::Bool)
            }
            Node::Conditional(conditional) => {
                if self.eval_bool(&conditional.condition, locals)? {
                    self.eval(&conditional.then, locals)
                } else {
                    self.eval(&conditional.otherwise, locals)
                }
            }
            Node::Binary(operator, operands) => {
                let left = self.eval(&operands.left, locals)?;
                let right = self.eval(&operands.right, locals)?;
                operators::apply(*operator, &left, &right, &self.meter)
            }
            Node::OptionalOr(operands) => {
                self.optional_or(operands, locals, |value| Val::optional(Some(value)))
            }
            Node::OptionalOrValue(operands) => self.optional_or(operands, locals, |value| value),
            Node::OptMap(binding) => self.map_optional(binding, locals, |locals| {
                self.eval(&binding.body, locals).map(Some)
            }),
            Node::OptFlatMap(binding) => self.map_optional(binding, locals, |locals| {
                self.eval_optional(&binding.body, locals)
            }),
            Node::Bind(binding) => self.bind(binding, locals),
            Node::List(items) => self.list(items, locals),
            Node::Map(entries) => self.map(entries, locals),
            Node::Call {
                function,
                arguments,
            } => self.call(function, arguments, locals),
            Node::Comprehension(comprehension) => self.comprehension(comprehension, locals),
        }
    }

    pub fn eval_bool(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Result<bool, Error> {
        match self.eval(node, locals)? {
            Val::Bool(value) => Ok(value),
            other => Err(no_overload("condition", &[other])),
        }
    }

    pub fn eval_path(
        &self,
        start: &'a Node,
        steps: &'a [Step],
        locals: Locals<'_, 'a>,
    ) -> EvalResult<'a> {
        match self.follow_path(start, steps, locals)? {
            Unboxed::Plain(value) => Ok(value),
            Unboxed::Optional(value) => Ok(Val::optional(value)),
        }
    }

    /// Evaluates a node that must give an optional, and returns its content.
    fn eval_optional(
        &self,
        node: &'a Node,
        locals: Locals<'_, 'a>,
    ) -> Result<Option<Val<'a>>, Error> {
        match self.eval_unboxed(node, locals)? {
            Unboxed::Optional(value) => Ok(value),
            Unboxed::Plain(Val::Optional(value)) => Ok(value.as_deref().cloned()),
            Unboxed::Plain(other) => Err(no_overload("optional", &[other])),
        }
    }

    fn eval_unboxed(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Result<Unboxed<'a>, Error> {
        if let Node::Path(start, steps) = node {
            return self.follow_path(start, steps, locals);
        }
        match self.eval(node, locals)? {
            Val::Optional(inner) => Ok(Unboxed::Optional(inner.as_deref().cloned())),
            value => Ok(Unboxed::Plain(value)),
        }
    }

    /// Selects fields and indexes. From the first optional step or value on, a missing key gives
    /// `optional.none()` instead of an error, and the result is an optional.
    fn follow_path(
        &self,
        start: &'a Node,
        steps: &'a [Step],
        locals: Locals<'_, 'a>,
    ) -> Result<Unboxed<'a>, Error> {
        let mut current = self.eval(start, locals)?;
        self.meter.spend(steps.len())?;

        let mut is_optional = false;
        for step in steps {
            is_optional |= step.is_optional;
            if let Val::Optional(inner) = &current {
                let Some(inner) = inner.as_deref().cloned() else {
                    return Ok(Unboxed::Optional(None));
                };
                current = inner;
                is_optional = true;
            }

            let next = match (&step.key, &current) {
                (Key::Field(name), Val::Map(map)) => map.field(name),
                (Key::Field(_), _) => None,
                (Key::Computed(key), _) => {
                    let key = self.eval(key, locals)?;
                    operators::index(&current, &key, is_optional, &self.meter)?
                }
            };
            current = match (next, &step.key) {
                (Some(next), _) => next,
                // The name comes from the policy, so the error cannot quote a Secret.
                (None, Key::Field(name)) if !is_optional => {
                    return Err(Error::Screened(format!("no such key: {name}")));
                }
                (None, _) => return Ok(Unboxed::Optional(None)),
            };
        }

        if is_optional {
            Ok(Unboxed::Optional(Some(current)))
        } else {
            Ok(Unboxed::Plain(current))
        }
    }

    fn authorizer(&self) -> EvalResult<'a> {
        let request = self.activation.host.input(Input::Request)?;
        Ok(functions::authorizer(&request.to_json(&self.meter)?))
    }

    fn has(&self, operand: &'a Node, field: &str, locals: Locals<'_, 'a>) -> Result<bool, Error> {
        match self.eval_unboxed(operand, locals)? {
            Unboxed::Plain(Val::Map(map)) | Unboxed::Optional(Some(Val::Map(map))) => {
                Ok(map.field(field).is_some())
            }
            _ => Ok(false),
        }
    }

    /// CEL's `&&` and `||` are commutative: either side can decide the result, even if the other
    /// side fails.
    fn logic(
        &self,
        operator: LogicOperator,
        operands: &'a Operands,
        locals: Locals<'_, 'a>,
    ) -> Result<bool, Error> {
        self.meter.spend(1)?;

        // `true` decides an `||`, and `false` decides an `&&`.
        let decisive = operator == LogicOperator::Or;
        match self.eval_bool(&operands.left, locals) {
            Ok(left) if left == decisive => Ok(decisive),
            Ok(_) => self.eval_bool(&operands.right, locals),
            Err(error) if !error.is_local() => Err(error),
            Err(left_error) => match self.eval_bool(&operands.right, locals) {
                Ok(right) if right == decisive => Ok(decisive),
                Err(error) if !error.is_local() => Err(error),
                _ => Err(left_error),
            },
        }
    }

    /// Evaluates `or` and `orValue`. `wrap` builds the result from the content of the left side.
    ///
    /// A left side that is not an optional is returned unchanged, because policies often call
    /// `orValue` on a plain field.
    fn optional_or(
        &self,
        operands: &'a Operands,
        locals: Locals<'_, 'a>,
        wrap: impl FnOnce(Val<'a>) -> Val<'a>,
    ) -> EvalResult<'a> {
        let content = match self.eval_unboxed(&operands.left, locals)? {
            Unboxed::Optional(content) => content,
            Unboxed::Plain(Val::Optional(content)) => content.as_deref().cloned(),
            Unboxed::Plain(value) => return Ok(value),
        };
        match content {
            Some(value) => Ok(wrap(value)),
            None => self.eval(&operands.right, locals),
        }
    }

    /// Evaluates `optMap` and `optFlatMap`. `eval_body` returns the content of the result.
    fn map_optional(
        &self,
        binding: &'a Binding,
        locals: Locals<'_, 'a>,
        eval_body: impl FnOnce(Locals<'_, 'a>) -> Result<Option<Val<'a>>, Error>,
    ) -> EvalResult<'a> {
        let Some(value) = self.eval_optional(&binding.value, locals)? else {
            return Ok(Val::Optional(None));
        };
        let local = Local {
            value: Ok(value),
            outer: locals,
        };
        Val::optional(eval_body(Some(&local))?).within_depth()
    }

    fn bind(&self, binding: &'a Binding, locals: Locals<'_, 'a>) -> EvalResult<'a> {
        self.meter.spend(1)?;
        let local = Local {
            value: self.eval(&binding.value, locals),
            outer: locals,
        };
        self.eval(&binding.body, Some(&local))
    }

    /// Returns `None` for an optional item without a value, which is left out of its list or map.
    fn item(&self, item: &'a Item, locals: Locals<'_, 'a>) -> Result<Option<Val<'a>>, Error> {
        self.meter.spend(1)?;
        if item.is_optional {
            self.eval_optional(&item.value, locals)
        } else {
            self.eval(&item.value, locals).map(Some)
        }
    }

    fn list(&self, items: &'a [Item], locals: Locals<'_, 'a>) -> EvalResult<'a> {
        self.meter.allocate(CONTAINER_BYTES)?;

        let mut values = Vec::new();
        for item in items {
            if let Some(value) = self.item(item, locals)? {
                values.push(value);
            }
        }
        Val::list(values).within_depth()
    }

    fn map(&self, entries: &'a [MapEntry], locals: Locals<'_, 'a>) -> EvalResult<'a> {
        self.meter
            .allocate(CONTAINER_BYTES + entries.len() * size_of::<Val>())?;

        let mut pairs = Vec::with_capacity(entries.len());
        for entry in entries {
            let key = self.eval(&entry.key, locals)?.into_key()?;
            if let Some(value) = self.item(&entry.item, locals)? {
                pairs.push((key, value));
            }
        }
        Val::map(pairs).within_depth()
    }

    fn call(
        &self,
        function: &Function,
        arguments: &'a [Node],
        locals: Locals<'_, 'a>,
    ) -> EvalResult<'a> {
        let invoke = |values: &[Val<'a>]| {
            function.call(&Call {
                evaluator: self,
                function,
                values,
            })
        };

        // Most calls have one or two arguments, which stay on the stack.
        match arguments {
            [only] => invoke(&[self.eval(only, locals)?]),
            [first, second] => invoke(&[self.eval(first, locals)?, self.eval(second, locals)?]),
            _ => {
                let values = arguments.iter().map(|node| self.eval(node, locals));
                invoke(&values.collect::<Result<Vec<_>, _>>()?)
            }
        }
    }
}

fn read_local<'a>(locals: Locals<'_, 'a>, index: usize) -> EvalResult<'a> {
    match std::iter::successors(locals, |local| local.outer).nth(index) {
        Some(local) => local.value.clone(),
        None => Err(Error::invalid("no such variable")),
    }
}
