//! The assertion trees of `validate.assert`: a partial object whose keys and leaves may be
//! `(expressions)`.

use std::borrow::Cow;

use lintel_object::{FieldError, FieldPath, json};
use serde_json::Value;

use crate::jmespath::{Mention, Query, Val, Variables};
use crate::secrets::HIDDEN;
use crate::{Error, Runtime};

#[derive(Debug)]
pub enum Assertion {
    Equals(Value),
    EqualsResult(Query),
    Items(Vec<Assertion>),
    Fields(Vec<(Key, Assertion)>),
}

/// `key` or `(expression)`, with `~.` before it for "each item of", and `->name` after it to bind
/// the value.
#[derive(Debug)]
pub struct Key {
    written: String,
    selects: Selector,
    /// The name, which may be empty, that is bound to each item's index or key.
    each: Option<String>,
    binding: String,
}

#[derive(Debug)]
enum Selector {
    Field(String),
    Result(Query),
}

fn selector(written: &str, at: &FieldPath) -> Result<Selector, FieldError> {
    let between = |open: char, close: char| written.strip_prefix(open)?.strip_suffix(close);
    let Some(source) = between('(', ')') else {
        return Ok(Selector::Field(
            between('\\', '\\').unwrap_or(written).into(),
        ));
    };
    let query = Query::compile_with_bindings(source);
    query
        .map(Selector::Result)
        .map_err(|error| FieldError::new(at, format!("bad JMESPath `{source}`: {error}")))
}

impl Key {
    fn compile(written: &str, at: &FieldPath) -> Result<Self, FieldError> {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let each = written
            .strip_prefix('~')
            .and_then(|rest| rest.split_once('.'))
            .filter(|(name, _)| is_name(name));
        let rest = each.map_or(written, |(_, rest)| rest);
        let (rest, binding) = rest
            .rsplit_once("->")
            .filter(|(_, name)| is_name(name.trim()))
            .unwrap_or((rest, ""));
        let each = each.map(|(name, _)| name.into());
        let binding = binding.trim().into();
        Ok(Self {
            written: written.into(),
            selects: selector(rest.trim(), at)?,
            each,
            binding,
        })
    }
}

impl Assertion {
    pub fn compile(written: &Value, at: &FieldPath) -> Result<Self, FieldError> {
        Ok(match written {
            Value::String(text) => match selector(text, at)? {
                Selector::Field(text) => Self::Equals(text.into()),
                Selector::Result(query) => Self::EqualsResult(query),
            },
            Value::Array(items) => {
                let item = |(index, item)| Self::compile(item, &at.index(index));
                Self::Items(
                    items
                        .iter()
                        .enumerate()
                        .map(item)
                        .collect::<Result<_, _>>()?,
                )
            }
            Value::Object(map) => {
                let field = |(key, value): (&String, _)| {
                    Ok((
                        Key::compile(key, &at.key(key))?,
                        Self::compile(value, &at.key(key))?,
                    ))
                };
                Self::Fields(map.iter().map(field).collect::<Result<_, _>>()?)
            }
            scalar => Self::Equals(scalar.clone()),
        })
    }

    /// Whether it may read `path` of the object that it is checked against.
    pub fn reads(&self, path: &[&str]) -> bool {
        let Some((first, rest)) = path.split_first() else {
            return true;
        };
        let touches = |query: &Query| query.reads().iter().any(|read| read.touches(path));
        match self {
            Self::Equals(_) | Self::Items(_) => false,
            // The result is compared with the whole value.
            Self::EqualsResult(_) => true,
            Self::Fields(fields) => fields.iter().any(|(key, below)| match &key.selects {
                Selector::Field(name) if key.each.is_none() && key.binding.is_empty() => {
                    name == first && below.reads(rest)
                }
                Selector::Field(name) => name == first,
                Selector::Result(query) => touches(query),
            }),
        }
    }

    /// A sentence for each mismatch, in Kyverno's words.
    pub fn mismatches(
        &self,
        found: &Value,
        shows_values: bool,
        variables: &dyn Variables,
    ) -> Result<Vec<String>, Error> {
        let mut out = Mismatches {
            sentences: Vec::new(),
            shows_values,
        };
        self.check(found, "", variables, &mut out)
            .map(|()| out.sentences)
    }

    fn check(
        &self,
        found: &Value,
        at: &str,
        variables: &dyn Variables,
        out: &mut Mismatches,
    ) -> Result<(), Error> {
        // Each step may add a sentence that names its place.
        variables.runtime().spend(1 + at.len() / 16)?;
        let shows_values = out.shows_values;
        let shown = |value: &Value| {
            if shows_values {
                lintel_object::json::abbreviate(value)
            } else {
                HIDDEN.into()
            }
        };
        let mut invalid = |why: &str| {
            out.sentences
                .push(format!("{at}: Invalid value: {}: {why}", shown(found)))
        };
        match (self, found) {
            (Self::Equals(wanted), _) if json::equal(wanted, found) => {}
            (Self::Equals(wanted), _) => invalid(&format!("Expected value: {}", shown(wanted))),
            (Self::EqualsResult(query), _) => {
                let wanted = query
                    .search_with_bindings(found, variables)?
                    .into_owned(variables.runtime())?;
                Self::Equals(wanted).check(found, at, variables, out)?;
            }
            (Self::Items(wanted), Value::Array(items)) if wanted.len() == items.len() => {
                for (index, (wanted, item)) in wanted.iter().zip(items).enumerate() {
                    wanted.check(item, &format!("{at}[{index}]"), variables, out)?;
                }
            }
            (Self::Items(_), Value::Array(_)) => invalid("lengths of slices don't match"),
            (Self::Items(_), _) => invalid("expected a slice"),
            (Self::Fields(fields), Value::Null) if fields.is_empty() => {
                invalid("invalid value: null")
            }
            (Self::Fields(fields), _) => {
                for (key, wanted) in fields {
                    let at = if at.is_empty() {
                        key.written.clone()
                    } else {
                        format!("{at}.{}", key.written)
                    };
                    wanted.check_field(key, found, &at, variables, out)?;
                }
            }
        }
        Ok(())
    }

    fn check_field(
        &self,
        key: &Key,
        parent: &Value,
        at: &str,
        variables: &dyn Variables,
        out: &mut Mismatches,
    ) -> Result<(), Error> {
        let selected = match &key.selects {
            Selector::Field(name) => parent.get(name).map(Cow::Borrowed),
            Selector::Result(query) => Some(
                query
                    .search_with_bindings(parent, variables)?
                    .into_json(variables.runtime())?,
            ),
        };
        let Some(found) = selected else {
            out.sentences.push(format!(
                "{at}: Required value: field not found in the input object"
            ));
            return Ok(());
        };
        let variables = &Bound {
            name: &key.binding,
            value: &found,
            outer: variables,
        };
        let Some(name) = &key.each else {
            return self.check(&found, at, variables, out);
        };
        let members: Vec<(Value, &Value)> = match &*found {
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
        members.iter().try_for_each(|(place, member)| {
            // The keys of a map that was decoded from a Secret's value are part of that value.
            let is_hidden = place.is_string() && variables.runtime().secrets.is_in_reach();
            let at = format!(
                "{at}[{}]",
                if is_hidden {
                    HIDDEN.into()
                } else {
                    json::text(place)
                }
            );
            self.check(
                member,
                &at,
                &Bound {
                    name,
                    value: place,
                    outer: variables,
                },
                out,
            )
        })
    }
}

struct Mismatches {
    sentences: Vec<String>,
    shows_values: bool,
}

/// The outer variables and one more.
struct Bound<'a> {
    name: &'a str,
    value: &'a Value,
    outer: &'a dyn Variables,
}

impl Variables for Bound<'_> {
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
    use crate::variables::tests::Plain;

    #[test]
    fn each_mismatch_is_reported() {
        let tree = "{name: ($want), (length(l)): 3, gone: 1, '~i.l->all': {(k == $i && length($all) == `2`): true}}";
        let assertion = Assertion::compile(&parse(tree).unwrap(), &FieldPath::ROOT).unwrap();
        let cx = EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
        let variables = Plain(json!({"want": "b"}), Runtime::new(&cx, ["", ""]));
        assert_eq!(
            assertion
                .mismatches(&json!({"name": "a", "l": [{"k": 0}, {}]}), true, &variables)
                .unwrap(),
            [
                "(length(l)): Invalid value: 2: Expected value: 3",
                "gone: Required value: field not found in the input object",
                r#"name: Invalid value: "a": Expected value: "b""#,
                "~i.l->all[1].(k == $i && length($all) == `2`): Invalid value: false: Expected value: true",
            ]
        );
    }
}
