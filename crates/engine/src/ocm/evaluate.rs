//! One template and one target: render it, and find what it is to be compared with.

use std::borrow::Cow;
use std::collections::BTreeSet;

use lintel_compare::compliance::{Compliance, Template};
use lintel_expr::gotemplate::Trace;
use lintel_expr::lookup::{Lookup, LookupError, Need};
use lintel_expr::{Error, Runtime};
use lintel_object::{Fields, NULL, ObjectId};
use serde_json::Value;

use super::Planner;
use super::outcome::{Note, Outcome, RetryClass, Served, State};
use crate::dialect::ocm::{Given, ObjectTemplate};

const TEMPLATE_ERROR: &str = "Error processing template";

type Reads = BTreeSet<Lookup>;

/// Why a part goes no further.
pub enum Halt {
    Need(Need),
    Fault(Box<Outcome>),
}

impl From<Need> for Halt {
    fn from(need: Need) -> Self {
        Self::Need(need)
    }
}

impl From<Outcome> for Halt {
    fn from(fault: Outcome) -> Self {
        Self::Fault(fault.into())
    }
}

pub fn template_error(trouble: RetryClass, error: Error) -> Halt {
    let message = error.to_string();
    let hint = if message.ends_with(&LookupError::Unwatchable.to_string()) {
        " - this template may require evaluationInterval to be set"
    } else {
        ""
    };
    match error {
        Error::Need(need) => need.into(),
        _ => Outcome::fault(trouble, TEMPLATE_ERROR, message + hint).into(),
    }
}

#[derive(Clone, Copy)]
pub struct TargetEvaluator<'a> {
    pub planner: Planner<'a>,
    pub index: usize,
    pub template: &'a ObjectTemplate,
    pub served: &'a Served,
}

/// A template as it is for one target.
pub struct Wanted<'a> {
    pub template: Cow<'a, Template>,
    pub is_sensitive: bool,
}

impl<'a> TargetEvaluator<'a> {
    /// The namespace's one target, for a template that has no `objectSelector`.
    pub fn unselected(&self, namespace: &str, reads: &mut Reads) -> Result<State, Halt> {
        let object = match self.template.name.literal() {
            Some(name)
                if self.template.manifest.is_some()
                    && self.template.namespace != Given::Templated =>
            {
                Some((
                    name,
                    self.read(Lookup::Object(self.id(namespace, name)), reads)?,
                ))
            }
            name => name.map(|name| (name, &NULL)),
        };
        let Some(wanted) = self.render(namespace, object, reads)? else {
            return Ok(State::Skipped);
        };
        let id = self.address(
            &wanted.template.definition,
            namespace,
            self.template.name.literal(),
        )?;
        if id.name.is_empty() {
            return self.unnamed(id, &wanted, reads).map(State::Judged);
        }
        let found = self.read(Lookup::Object(id.clone()), reads)?;
        Ok(State::Judged(self.compare(
            &id,
            &wanted,
            found,
            self.planner.policy.enforces,
        )?))
    }

    /// One object of a selector's list, without the list. `None` if it is not selected.
    pub fn picked_by_name(
        &self,
        namespace: &str,
        name: &str,
        reads: &mut Reads,
    ) -> Result<Option<State>, Halt> {
        // Its parent watches the list, and so this object.
        let found = self.read(Lookup::Object(self.id(namespace, name)), &mut Reads::new())?;
        match &self.template.selector {
            Some(Ok(selector)) if !found.is_null() && selector.matches(found.labels()) => {
                self.picked(namespace, found, reads).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub fn picked(
        &self,
        namespace: &str,
        object: &Value,
        reads: &mut Reads,
    ) -> Result<State, Halt> {
        let Some(wanted) = self.render(namespace, Some((object.name(), object)), reads)? else {
            return Ok(State::Skipped);
        };
        let id = self.address(&wanted.template.definition, namespace, Some(object.name()))?;
        let found = if self.lacks(namespace) {
            self.read(Lookup::Object(id.clone()), reads)?
        } else {
            object
        };
        let is_by_body = wanted.template.compliance == Compliance::MustNotHave
            && self.template.name == Given::No;
        if is_by_body && !wanted.template.matches(found) {
            return Ok(State::Spared(id));
        }
        Ok(State::Judged(self.compare(
            &id,
            &wanted,
            found,
            self.planner.policy.enforces,
        )?))
    }

    /// At least one object must match, or none may. This is never enforced.
    fn unnamed(&self, id: ObjectId, wanted: &Wanted, reads: &mut Reads) -> Result<Outcome, Halt> {
        let all = self.read(self.list(&id.namespace), reads)?.list(&[]);
        let matching: Vec<_> = all
            .iter()
            .filter(|object| wanted.template.matches(object))
            .collect();
        let note = match (
            matching.as_slice(),
            wanted.template.compliance == Compliance::MustNotHave,
        ) {
            // As upstream, a lone match is judged again by the strict rules.
            ([only], _) => {
                return Ok(self.compare(
                    &self.id(&id.namespace, only.name()),
                    wanted,
                    only,
                    false,
                )?);
            }
            ([], true) => Note::Absent,
            (_, true) => Note::Present,
            ([], false) if all.is_empty() => Note::Missing,
            ([], false) => Note::Mismatch,
            (_, false) => Note::AsSpecified,
        };
        let mut matches: Vec<_> = matching
            .iter()
            .map(|object| object.name().to_owned())
            .collect();
        matches.sort();
        Ok(Outcome {
            matches,
            ..Outcome::of(&id, note)
        })
    }

    /// `None` if the template skips the target.
    pub fn render(
        &self,
        namespace: &str,
        object: Option<(&str, &Value)>,
        reads: &mut Reads,
    ) -> Result<Option<Wanted<'a>>, Halt> {
        let target = format!(
            "{}/{namespace}/{}",
            self.index,
            object.map_or("", |(name, _)| name)
        );
        let runtime = Runtime::new(self.planner.cx, [&self.planner.policy.name, &target]);
        let mut trace = Trace::default();
        let rendered = self.template.render(
            Some(namespace).filter(|it| !it.is_empty()),
            object,
            &runtime,
            &mut trace,
        );
        reads.append(&mut trace.reads);
        let template = rendered.map_err(|error| template_error(RetryClass::Template, error))?;
        Ok(template.map(|template| Wanted {
            template,
            is_sensitive: trace.is_sensitive,
        }))
    }

    /// The object that a rendered definition is about. It may not stray from the namespace and name
    /// that were chosen.
    fn address(
        &self,
        definition: &Value,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<ObjectId, Halt> {
        let fault = |message: String| {
            Halt::from(Outcome::fault(RetryClass::Invalid, TEMPLATE_ERROR, message))
        };
        let agreed = |rendered: &str, chosen: &str, field, selector| match rendered.trim() {
            rendered if chosen.is_empty() => Ok(rendered.to_owned()),
            rendered if rendered.is_empty() || rendered == chosen => Ok(chosen.to_owned()),
            _ => Err(fault(format!(
                "The object definition's {field} must match the result from the {selector} selector after template \
                 resolution"
            ))),
        };
        // To take it for no name would widen the template to every object of its kind.
        if !matches!(
            definition.at(&["metadata", "name"]),
            Value::Null | Value::String(_)
        ) {
            return Err(fault(
                "The object definition's name must be a string; put it in quotes".into(),
            ));
        }
        let rendered = if self.served.is_namespaced {
            definition.namespace()
        } else {
            ""
        };
        let namespace = agreed(rendered, namespace, "namespace", "namespace")?;
        let name = agreed(
            definition.name(),
            name.unwrap_or_default(),
            "name",
            "object",
        )?;
        if self.lacks(&namespace) {
            return Err(fault(without_namespace(
                &name,
                self.template.kind(),
                "after template resolution",
            )));
        }
        Ok(self.id(&namespace, &name))
    }

    /// Whether the kind needs a namespace and this is none.
    pub fn lacks(&self, namespace: &str) -> bool {
        self.served.is_namespaced && namespace.is_empty()
    }

    fn id(&self, namespace: &str, name: &str) -> ObjectId {
        ObjectId::new(
            self.template.api_version(),
            self.template.kind(),
            namespace,
            name,
        )
    }

    pub fn list(&self, namespace: &str) -> Lookup {
        let ObjectId {
            api_version,
            kind,
            namespace,
            ..
        } = self.id(namespace, "");
        Lookup::List {
            api_version,
            kind,
            namespace,
        }
    }

    fn read(&self, lookup: Lookup, reads: &mut Reads) -> Result<&'a Value, Halt> {
        let index = self.index;
        reads.insert(lookup.clone());
        let (reason, message) = match self.planner.cx.lookups.get(lookup)? {
            Ok(found) => return Ok(found),
            Err(error) if *error == LookupError::Unwatchable => (
                "unwatchable resource",
                format!(
                    "Error with object-template at index [{index}], it may require evaluationInterval to be set: {error}"
                ),
            ),
            Err(error) => (
                "api error",
                format!(
                    "Error retrieving an object for object-template at index [{index}]: {error}"
                ),
            ),
        };
        Err(Outcome::fault(RetryClass::Read, reason, message).into())
    }
}

pub fn without_namespace(name: &str, kind: &str, source: &str) -> String {
    let space = if name.is_empty() { "" } else { " " };
    format!("namespaced object {name}{space}of kind {kind} has no namespace specified {source}")
}
