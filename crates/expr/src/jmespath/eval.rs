//! The evaluator.

use lintel_object::json;
use serde_json::Value;

use super::functions::Call;
use super::tree::Node;
use super::{Val, Variables};
use crate::{Error, Runtime};

type Evaluated<'a> = Result<Val<'a>, Error>;

/// The current value, or `None` at the top level, where names are variables.
type Current<'c, 'a> = Option<&'c Val<'a>>;

pub struct Evaluator<'a> {
    pub runtime: &'a Runtime<'a>,
    variables: Option<&'a dyn Variables>,
}

impl<'a> Evaluator<'a> {
    pub fn new(runtime: &'a Runtime<'a>, variables: Option<&'a dyn Variables>) -> Self {
        Self { runtime, variables }
    }

    pub fn eval(&self, node: &'a Node, current: Current<'_, 'a>) -> Evaluated<'a> {
        self.walk(node, current, false)
    }

    /// A path ends at a missing key and gives null, so a function later in that path is not called.
    pub fn soft(&self, node: &'a Node, current: Current<'_, 'a>) -> Evaluated<'a> {
        match self.walk(node, current, true) {
            Err(Error::NotFound(_)) => Ok(Val::NULL),
            other => other,
        }
    }

    /// Takes any fault of the expression for null, as Kyverno does to the left of `[]`, `[?…]` and
    /// `.*`.
    fn forgiving(&self, node: &'a Node, current: Current<'_, 'a>) -> Evaluated<'a> {
        self.soft(node, current).or_else(|error| {
            if error.is_local() {
                Ok(Val::NULL)
            } else {
                Err(error)
            }
        })
    }

    fn walk(&self, node: &'a Node, current: Current<'_, 'a>, is_soft: bool) -> Evaluated<'a> {
        self.runtime.spend(1)?;
        // Nobody reads the name where the error turns into null, so it is not copied there.
        let missing = |key: &str| {
            Err(Error::NotFound(if is_soft {
                String::new()
            } else {
                key.into()
            }))
        };
        match node {
            Node::Current => self.current(current),
            Node::Literal(value) => Ok(Val::Ref(value)),
            Node::Field(key) => self.field(key, current)?.map_or_else(|| missing(key), Ok),
            Node::Binding(name) => self
                .field(name, None)?
                .ok_or_else(|| Error::invalid(format!("variable not defined: ${name}"))),
            Node::Index(index) => self.index(*index, current),
            Node::Slice(parts) => self.slice(*parts, current),
            Node::Child(left, right) => match self.member(left, right, current) {
                Some(value) => Ok(Val::Ref(value)),
                None => self.walk(right, Some(&self.walk(left, current, is_soft)?), is_soft),
            },
            Node::Pipe(left, right) => self.soft(right, Some(&self.soft(left, current)?)),
            Node::Or(left, right) => match self.soft(left, current)? {
                value if value.is_truthy() => Ok(value),
                _ => self.soft(right, current),
            },
            Node::And(left, right) => match self.soft(left, current)? {
                value if value.is_truthy() => self.walk(right, current, is_soft),
                value => Ok(value),
            },
            Node::Not(inner) => Ok(Val::Own((!self.soft(inner, current)?.is_truthy()).into())),
            Node::Compare(sign, left, right) => {
                self.compare(sign, self.soft(left, current)?, self.soft(right, current)?)
            }
            Node::Flatten(inner) => self.flatten(self.forgiving(inner, current)?),
            Node::Values(inner) => Ok(values(self.forgiving(inner, current)?)),
            Node::Project(list, then) => self.project(self.soft(list, current)?, None, then),
            Node::Filter { list, test, then } => {
                self.project(self.forgiving(list, current)?, Some(test), then)
            }
            Node::List(_) | Node::Hash(_) if current.is_some_and(Val::is_null) => Ok(Val::NULL),
            Node::List(items) => items
                .iter()
                .map(|item| self.soft(item, current))
                .collect::<Result<_, _>>()
                .map(Val::List),
            Node::Hash(entries) => self.hash(entries, current),
            Node::Call {
                function,
                arguments,
            } => {
                let value = |argument: &'a Node| match argument {
                    Node::Deferred(_) => Ok(Val::NULL),
                    _ => self.soft(argument, current),
                };
                let values = arguments.iter().map(value).collect::<Result<_, _>>()?;
                function.call(Call {
                    evaluator: self,
                    nodes: arguments,
                    values,
                })
            }
            Node::Deferred(_) => Err(Error::invalid(
                "`&` is only for the arguments of functions such as sort_by",
            )),
        }
    }

    fn current(&self, current: Current<'_, 'a>) -> Evaluated<'a> {
        match (current, self.variables) {
            (Some(value), _) => value.copy(self.runtime),
            (None, variables) => self.paid(variables.map_or(Value::Null, Variables::all)),
        }
    }

    fn paid(&self, value: Value) -> Evaluated<'a> {
        self.runtime.spend_on(&value).map(|()| Val::Own(value))
    }

    fn member(&self, left: &Node, right: &Node, current: Current<'_, 'a>) -> Option<&'a Value> {
        match (left, right, current) {
            (Node::Field(name), Node::Field(key), None) => self.variables?.member(name, key),
            _ => None,
        }
    }

    /// `None` if an object lacks the key. The key of anything else is null.
    fn field(&self, key: &str, current: Current<'_, 'a>) -> Result<Option<Val<'a>>, Error> {
        match current {
            None => match self.variables.and_then(|variables| variables.get(key)) {
                Some(Val::Own(built)) => self.paid(built).map(Some),
                other => Ok(other),
            },
            Some(Val::Ref(Value::Object(map))) => Ok(map.get(key).map(Val::Ref)),
            Some(Val::Own(Value::Object(map))) => map
                .get(key)
                .map(|value| self.paid(value.clone()))
                .transpose(),
            Some(_) => Ok(Some(Val::NULL)),
        }
    }

    fn index(&self, index: i64, current: Current<'_, 'a>) -> Evaluated<'a> {
        fn pick<T>(items: &[T], index: i64) -> Option<&T> {
            items.get(
                usize::try_from(if index < 0 {
                    index + items.len() as i64
                } else {
                    index
                })
                .ok()?,
            )
        }
        let item = match current {
            Some(Val::Ref(Value::Array(items))) => {
                pick(items, index).map(|item| Ok(Val::Ref(item)))
            }
            Some(Val::Own(Value::Array(items))) => {
                pick(items, index).map(|item| self.paid(item.clone()))
            }
            Some(Val::List(items)) => pick(items, index).map(|item| item.copy(self.runtime)),
            _ => None,
        };
        item.unwrap_or(Ok(Val::NULL))
    }

    fn slice(
        &self,
        [start, stop, step]: [Option<i64>; 3],
        current: Current<'_, 'a>,
    ) -> Evaluated<'a> {
        let Ok(mut items) = self.current(current)?.into_items() else {
            return Ok(Val::NULL);
        };
        self.runtime.spend(items.len())?;
        let length = items.len() as i64;
        let step = step.unwrap_or(1);
        // Going backwards is going forwards through the reversed list.
        let bound = |written: Option<i64>, default: i64| {
            let index = written.map(|index| if index < 0 { index + length } else { index });
            index
                .map_or(default, |index| {
                    if step < 0 {
                        (length - 1).saturating_sub(index)
                    } else {
                        index
                    }
                })
                .clamp(0, length) as usize
        };
        match step {
            0 => return Err(Error::invalid("a slice's step cannot be 0")),
            ..0 => items.reverse(),
            _ => {}
        }
        let range = items
            .into_iter()
            .take(bound(stop, length))
            .skip(bound(start, 0));
        Ok(Val::List(
            range
                .step_by(usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX))
                .collect(),
        ))
    }

    fn compare(&self, sign: &str, left: Val<'a>, right: Val<'a>) -> Evaluated<'a> {
        let left = left.into_json(self.runtime)?;
        let right = right.into_json(self.runtime)?;
        let numbers = left.as_f64().zip(right.as_f64());
        if matches!(sign, "==" | "!=") {
            self.runtime.walk(if left.is_object() || left.is_array() {
                &right
            } else {
                &left
            })?;
        }
        Ok(Val::Own(match sign {
            "==" => json::equal(&left, &right).into(),
            "!=" => (!json::equal(&left, &right)).into(),
            "<" => numbers.map(|(left, right)| left < right).into(),
            "<=" => numbers.map(|(left, right)| left <= right).into(),
            ">" => numbers.map(|(left, right)| left > right).into(),
            _ => numbers.map(|(left, right)| left >= right).into(),
        }))
    }

    fn flatten(&self, list: Val<'a>) -> Evaluated<'a> {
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

    fn project(&self, list: Val<'a>, test: Option<&'a Node>, then: &'a Node) -> Evaluated<'a> {
        let Ok(items) = list.into_items() else {
            return Ok(Val::NULL);
        };
        self.runtime.spend(items.len())?;
        let mut results = Vec::with_capacity(items.len());
        for item in items {
            if test.map_or(Ok(true), |test| {
                self.soft(test, Some(&item))
                    .map(|verdict| verdict.is_truthy())
            })? {
                let result = if matches!(then, Node::Current) {
                    item
                } else {
                    self.soft(then, Some(&item))?
                };
                results.extend(Some(result).filter(|result| !result.is_null()));
            }
        }
        Ok(Val::List(results))
    }

    fn hash(&self, entries: &'a [(String, Node)], current: Current<'_, 'a>) -> Evaluated<'a> {
        self.runtime.spend(8)?;
        let entry = |(key, node): &'a (String, Node)| {
            Ok((
                key.clone(),
                self.soft(node, current)?.into_owned(self.runtime)?,
            ))
        };
        entries
            .iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Val::Own)
    }
}

/// The values of an object, by key. Null for anything else.
pub fn values(object: Val<'_>) -> Val<'_> {
    match object {
        Val::Ref(Value::Object(map)) => Val::List(map.values().map(Val::Ref).collect()),
        Val::Own(Value::Object(map)) => Val::List(map.into_values().map(Val::Own).collect()),
        _ => Val::NULL,
    }
}
