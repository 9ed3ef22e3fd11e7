//! Assertion trees, as used in `validate.assert`. A tree is a partial object whose keys and leaves
//! may be `(JMESPath expressions)`.

use std::borrow::Cow;

use lintel_object::{FieldError, FieldPath, json};
use serde_json::Value;

use crate::jmespath::{Mention, Query, Val, Variables};
use crate::secrets::HIDDEN;
use crate::{Error, Runtime};

/// A compiled node of an assertion tree.
#[derive(Debug)]
pub enum Assertion {
    /// The value must equal a literal.
    Equals(Value),
    /// The value must equal the result of the query, which is evaluated over that same value.
    EqualsResult(Query),
    /// The value must be a list with exactly one item for each assertion.
    Items(Vec<Assertion>),
    /// Each key selects a value, which must satisfy the key's assertion.
    Fields(Vec<(Key, Assertion)>),
}

/// A key of an assertion tree: `field` or `(expression)`.
///
/// The prefix `~.` or `~name.` applies the assertion to each item of the selected value. The suffix
/// `->name` binds the selected value to `$name`.
#[derive(Debug)]
pub struct Key {
    source: String,
    selector: Selector,
    /// Set by the `~` prefix: the name, possibly empty, that is bound to each item's index or key.
    for_each: Option<String>,
    /// The name after `->`, or empty.
    binding: String,
}

#[derive(Debug)]
enum Selector {
    Field(String),
    Query(Query),
}

impl Selector {
    /// Text in parentheses is a query. Text between backslashes is escaped, and taken literally.
    fn compile(source: &str, at: &FieldPath) -> Result<Self, FieldError> {
        let between = |open: char, close: char| source.strip_prefix(open)?.strip_suffix(close);
        let Some(expression) = between('(', ')') else {
            let field = between('\\', '\\').unwrap_or(source);
            return Ok(Self::Field(field.into()));
        };

        Query::compile_with_bindings(expression)
            .map(Self::Query)
            .map_err(|error| FieldError::new(at, format!("bad JMESPath `{expression}`: {error}")))
    }
}

impl Key {
    fn compile(source: &str, at: &FieldPath) -> Result<Self, FieldError> {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');

        let prefixed = source
            .strip_prefix('~')
            .and_then(|rest| rest.split_once('.'));
        let (for_each, rest) = match prefixed {
            Some((name, rest)) if is_name(name) => (Some(name.into()), rest),
            _ => (None, source),
        };
        let (selector, binding) = match rest.rsplit_once("->") {
            Some((selector, name)) if is_name(name.trim()) => (selector, name.trim()),
            _ => (rest, ""),
        };

        Ok(Self {
            source: source.into(),
            selector: Selector::compile(selector.trim(), at)?,
            for_each,
            binding: binding.into(),
        })
    }
}

impl Assertion {
    pub fn compile(raw: &Value, at: &FieldPath) -> Result<Self, FieldError> {
        match raw {
            Value::String(text) => match Selector::compile(text, at)? {
                Selector::Field(text) => Ok(Self::Equals(text.into())),
                Selector::Query(query) => Ok(Self::EqualsResult(query)),
            },
            Value::Array(items) => {
                let mut assertions = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    assertions.push(Self::compile(item, &at.index(index))?);
                }
                Ok(Self::Items(assertions))
            }
            Value::Object(map) => {
                let mut fields = Vec::new();
                for (key, value) in map {
                    let at = at.key(key);
                    fields.push((Key::compile(key, &at)?, Self::compile(value, &at)?));
                }
                Ok(Self::Fields(fields))
            }
            scalar => Ok(Self::Equals(scalar.clone())),
        }
    }

    /// Whether the assertion may read `path` in the object that it is checked against.
    pub fn reads(&self, path: &[&str]) -> bool {
        let Some((first, rest)) = path.split_first() else {
            return true;
        };
        match self {
            Self::Equals(_) | Self::Items(_) => false,
            // The result is compared with the whole value.
            Self::EqualsResult(_) => true,
            Self::Fields(fields) => fields.iter().any(|(key, child)| match &key.selector {
                Selector::Field(name) if key.for_each.is_none() && key.binding.is_empty() => {
                    name == first && child.reads(rest)
                }
                Selector::Field(name) => name == first,
                Selector::Query(query) => query.reads().iter().any(|read| read.touches(path)),
            }),
        }
    }

    /// Checks `actual` and returns one message for each mismatch, worded as in Kyverno.
    pub fn mismatches(
        &self,
        actual: &Value,
        shows_values: bool,
        variables: &dyn Variables,
    ) -> Result<Vec<String>, Error> {
        let mut out = Mismatches {
            messages: Vec::new(),
            shows_values,
        };
        self.check(actual, "", variables, &mut out)?;
        Ok(out.messages)
    }

    fn check(
        &self,
        actual: &Value,
        at: &str,
        variables: &dyn Variables,
        out: &mut Mismatches,
    ) -> Result<(), Error> {
        // The path is charged for, because each node may add a message that contains it.
        variables.runtime().spend(1 + at.len() / 16)?;

        match (self, actual) {
            (Self::Equals(expected), _) => {
                if !json::equal(expected, actual) {
                    let reason = format!("Expected value: {}", out.display(expected));
                    out.add_invalid(at, actual, &reason);
                }
            }
            (Self::EqualsResult(query), _) => {
                let expected = query
                    .search_with_bindings(actual, variables)?
                    .into_owned(variables.runtime())?;
                Self::Equals(expected).check(actual, at, variables, out)?;
            }
            (Self::Items(assertions), Value::Array(items)) if assertions.len() == items.len() => {
                for (index, (assertion, item)) in assertions.iter().zip(items).enumerate() {
                    assertion.check(item, &format!("{at}[{index}]"), variables, out)?;
                }
            }
            (Self::Items(_), Value::Array(_)) => {
                out.add_invalid(at, actual, "lengths of slices don't match");
            }
            (Self::Items(_), _) => out.add_invalid(at, actual, "expected a slice"),
            (Self::Fields(fields), Value::Null) if fields.is_empty() => {
                out.add_invalid(at, actual, "invalid value: null");
            }
            (Self::Fields(fields), _) => {
                for (key, assertion) in fields {
                    let at = if at.is_empty() {
                        key.source.clone()
                    } else {
                        format!("{at}.{}", key.source)
                    };
                    assertion.check_field(key, actual, &at, variables, out)?;
                }
            }
        }
        Ok(())
    }

    /// Checks the value that `key` selects from `parent`.
    fn check_field(
        &self,
        key: &Key,
        parent: &Value,
        at: &str,
        variables: &dyn Variables,
        out: &mut Mismatches,
    ) -> Result<(), Error> {
        let selected = match &key.selector {
            Selector::Field(name) => parent.get(name).map(Cow::Borrowed),
            Selector::Query(query) => {
                let result = query.search_with_bindings(parent, variables)?;
                Some(result.into_json(variables.runtime())?)
            }
        };
        let Some(actual) = selected else {
            out.messages.push(format!(
                "{at}: Required value: field not found in the input object"
            ));
            return Ok(());
        };

        let variables = &WithBinding {
            name: &key.binding,
            value: &actual,
            outer: variables,
        };
        match &key.for_each {
            Some(index_name) => self.check_each(&actual, index_name, at, variables, out),
            None => self.check(&actual, at, variables, out),
        }
    }

    /// Checks each item of a list or map, with its index or key bound to `index_name`.
    fn check_each(
        &self,
        collection: &Value,
        index_name: &str,
        at: &str,
        variables: &dyn Variables,
        out: &mut Mismatches,
    ) -> Result<(), Error> {
        let items: Vec<(Value, &Value)> = match collection {
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.into(), item))
                .collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| (key.as_str().into(), value))
                .collect(),
            other => {
                return Err(Error::invalid(format!(
                    "{at}: wanted a list or a map, found {}",
                    json::type_name(other)
                )));
            }
        };

        for (index, item) in &items {
            // The keys of a map that was decoded from a Secret's value are part of that value.
            let label = if index.is_string() && variables.runtime().secrets.is_reachable() {
                HIDDEN.into()
            } else {
                json::text(index)
            };
            let variables = WithBinding {
                name: index_name,
                value: index,
                outer: variables,
            };
            self.check(item, &format!("{at}[{label}]"), &variables, out)?;
        }
        Ok(())
    }
}

/// The messages collected during one check.
struct Mismatches {
    messages: Vec<String>,
    shows_values: bool,
}

impl Mismatches {
    fn display(&self, value: &Value) -> String {
        if self.shows_values {
            json::abbreviate(value)
        } else {
            HIDDEN.into()
        }
    }

    fn add_invalid(&mut self, at: &str, actual: &Value, reason: &str) {
        let message = format!("{at}: Invalid value: {}: {reason}", self.display(actual));
        self.messages.push(message);
    }
}

/// The outer variables plus one binding.
struct WithBinding<'a> {
    name: &'a str,
    value: &'a Value,
    outer: &'a dyn Variables,
}

impl Variables for WithBinding<'_> {
    fn prepare(&self, mention: &Mention) -> Result<(), Error> {
        if mention.name == self.name {
            Ok(())
        } else {
            self.outer.prepare(mention)
        }
    }

    fn get(&self, name: &str) -> Option<Val<'_>> {
        if name == self.name && !name.is_empty() {
            Some(Val::Ref(self.value))
        } else {
            self.outer.get(name)
        }
    }

    fn member(&self, _: &str, _: &str) -> Option<&Value> {
        None
    }

    fn all(&self) -> Value {
        self.outer.all()
    }

    fn is_deletion(&self) -> bool {
        self.outer.is_deletion()
    }

    fn runtime(&self) -> &Runtime<'_> {
        self.outer.runtime()
    }
}

#[cfg(test)]
mod tests {
    use lintel_object::yaml::parse;
    use serde_json::json;

    use super::*;
    use crate::EvalContext;
    use crate::variables::tests::JsonVariables;

    #[test]
    fn each_mismatch_is_reported() {
        let tree = "
name: ($want)
(length(l)): 3
gone: 1
~i.l->all:
  (k == $i && length($all) == `2`): true
";
        let assertion = Assertion::compile(&parse(tree).unwrap(), &FieldPath::ROOT).unwrap();
        let cx = EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
        let variables = JsonVariables::new(json!({"want": "b"}), &cx);
        let object = json!({"name": "a", "l": [{"k": 0}, {}]});

        assert_eq!(
            assertion.mismatches(&object, true, &variables).unwrap(),
            [
                "(length(l)): Invalid value: 2: Expected value: 3",
                "gone: Required value: field not found in the input object",
                r#"name: Invalid value: "a": Expected value: "b""#,
                "~i.l->all[1].(k == $i && length($all) == `2`): Invalid value: false: \
                 Expected value: true",
            ]
        );
    }
}
