//! Evaluates one template for one target: renders it, and reads the object to compare it with.

use std::borrow::Cow;

use lintel_compare::compliance::{Compliance, Template};
use lintel_expr::gotemplate::Trace;
use lintel_expr::lookup::{Lookup, LookupError, Need};
use lintel_expr::{Error, Runtime};
use lintel_object::{Fields, NULL, ObjectId};
use serde_json::Value;

use super::Planner;
use super::compare::Remediation;
use super::message::missing_namespace_message;
use super::outcome::{ApiResource, Observation, Outcome, RetryClass, State};
use crate::model::ocm::{MetadataField, NamedObject, ObjectTemplate};

const TEMPLATE_ERROR_REASON: &str = "Error processing template";

/// The lookups that a part's result depends on.
pub type Reads = Vec<Lookup>;

/// The reason why the evaluation of a part stopped early.
pub enum Halt {
    /// Lookups must be answered first.
    Need(Need),
    /// The part failed, and this outcome reports the error.
    Error(Box<Outcome>),
}

impl From<Need> for Halt {
    fn from(need: Need) -> Self {
        Self::Need(need)
    }
}

impl Halt {
    pub fn error(retry: RetryClass, reason: &'static str, message: impl Into<String>) -> Self {
        Self::Error(Box::new(Outcome::error(retry, reason, message)))
    }

    pub fn from_template_error(retry: RetryClass, error: Error) -> Self {
        if let Error::Need(need) = error {
            return Self::Need(need);
        }
        let mut message = error.to_string();
        if message.ends_with(&LookupError::Unwatchable.to_string()) {
            message += " - this template may require evaluationInterval to be set";
        }
        Self::error(retry, TEMPLATE_ERROR_REASON, message)
    }
}

/// The evaluator of one object template's targets.
#[derive(Clone, Copy)]
pub struct TargetEvaluator<'a> {
    pub planner: Planner<'a>,
    /// The template's index in the policy.
    pub index: usize,
    pub template: &'a ObjectTemplate,
    pub resource: &'a ApiResource,
}

/// An object template, rendered for one target.
pub struct Desired<'a> {
    pub template: Cow<'a, Template>,
    /// Whether rendering read a Secret or decrypted a value.
    pub is_sensitive: bool,
}

impl Desired<'_> {
    pub fn is_must_not_have(&self) -> bool {
        self.template.compliance == Compliance::MustNotHave
    }

    pub fn may_contain_secret(&self) -> bool {
        self.is_sensitive || self.template.definition.is_secret()
    }

    pub fn has_status(&self) -> bool {
        self.template.definition.get("status").is_some()
    }
}

impl<'a> TargetEvaluator<'a> {
    /// Evaluates the single target that a template without an `objectSelector` has in `namespace`.
    pub fn evaluate_without_selector(
        &self,
        namespace: &str,
        reads: &mut Reads,
    ) -> Result<State, Halt> {
        let literal_name = self.template.name.as_literal();
        let mut target = None;
        if let Some(name) = literal_name {
            // `.Object` is read only if there is a Go template, and the object's ID is known.
            let has_object = self.template.manifest.is_some()
                && self.template.namespace != MetadataField::Templated;
            let object = if has_object {
                self.read(Lookup::Object(self.object_id(namespace, name)), reads)?
            } else {
                &NULL
            };
            target = Some(NamedObject { name, object });
        }
        let Some(desired) = self.render(namespace, target, reads)? else {
            return Ok(State::Skipped);
        };

        let id = self.resolve_id(&desired.template.definition, namespace, literal_name)?;
        let outcome = if id.name.is_empty() {
            self.evaluate_unnamed(&id, &desired, reads)?
        } else {
            let actual = self.read(Lookup::Object(id.clone()), reads)?;
            self.compare(&id, &desired, actual, self.remediation())?
        };
        Ok(State::Evaluated(outcome))
    }

    /// Evaluates one object of a template with an `objectSelector`, without listing the others.
    /// Returns `None` if the object does not exist, or the selector does not match it.
    pub fn evaluate_if_selected(
        &self,
        namespace: &str,
        name: &str,
        reads: &mut Reads,
    ) -> Result<Option<State>, Halt> {
        // This read is not recorded, because the parent part already watches the whole list.
        let lookup = Lookup::Object(self.object_id(namespace, name));
        let object = self.read(lookup, &mut Reads::new())?;
        match &self.template.selector {
            Some(Ok(selector)) if !object.is_null() && selector.matches(object.labels()) => {
                self.evaluate_selected(namespace, object, reads).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Evaluates an object that the `objectSelector` matches.
    pub fn evaluate_selected(
        &self,
        namespace: &str,
        object: &Value,
        reads: &mut Reads,
    ) -> Result<State, Halt> {
        let target = NamedObject::from_object(object);
        let Some(desired) = self.render(namespace, Some(target), reads)? else {
            return Ok(State::Skipped);
        };
        let id = self.resolve_id(&desired.template.definition, namespace, Some(target.name))?;
        // An object from a list across all namespaces need not be in the rendered namespace.
        let actual = if self.is_namespace_missing(namespace) {
            self.read(Lookup::Object(id.clone()), reads)?
        } else {
            object
        };

        let forbids_only_matching =
            desired.is_must_not_have() && self.template.name == MetadataField::Unset;
        if forbids_only_matching && !desired.template.matches(actual) {
            return Ok(State::NotForbidden(id));
        }
        let outcome = self.compare(&id, &desired, actual, self.remediation())?;
        Ok(State::Evaluated(outcome))
    }

    /// Evaluates a template with neither a name nor a selector. At least one object must match it,
    /// or none for `mustnothave`. Such a template is never enforced.
    fn evaluate_unnamed(
        &self,
        id: &ObjectId,
        desired: &Desired,
        reads: &mut Reads,
    ) -> Result<Outcome, Halt> {
        let objects = self.read(self.list_lookup(&id.namespace), reads)?.list(&[]);
        let matching: Vec<_> = objects
            .iter()
            .filter(|object| desired.template.matches(object))
            .collect();
        // Upstream compares a single match again, by the stricter rules for a named object.
        if let [only] = matching.as_slice() {
            let id = self.object_id(&id.namespace, only.name());
            return Ok(self.compare(&id, desired, only, Remediation::Inform)?);
        }

        let has_matches = !matching.is_empty();
        let observation = match (desired.is_must_not_have(), has_matches) {
            (true, true) => Observation::Present,
            (true, false) => Observation::Absent,
            (false, true) => Observation::AsSpecified,
            (false, false) if objects.is_empty() => Observation::Missing,
            (false, false) => Observation::Mismatch,
        };
        let mut matching_names: Vec<_> = matching
            .iter()
            .map(|object| object.name().to_owned())
            .collect();
        matching_names.sort();
        Ok(Outcome {
            matching_names,
            ..Outcome::new(id, observation)
        })
    }

    /// Renders the template for one target. Returns `None` if it calls `skipObject`.
    pub fn render(
        &self,
        namespace: &str,
        target: Option<NamedObject>,
        reads: &mut Reads,
    ) -> Result<Option<Desired<'a>>, Halt> {
        // Each target gets its own stream of random numbers.
        let name = target.map_or("", |target| target.name);
        let stream = format!("{}/{namespace}/{name}", self.index);
        let runtime = Runtime::new(self.planner.cx, &self.planner.policy.name, &stream);

        let namespace = (!namespace.is_empty()).then_some(namespace);
        let mut trace = Trace::default();
        let rendered = self
            .template
            .render(namespace, target, &runtime, &mut trace);
        reads.extend(trace.reads);

        let template =
            rendered.map_err(|error| Halt::from_template_error(RetryClass::Template, error))?;
        Ok(template.map(|template| Desired {
            template,
            is_sensitive: trace.is_sensitive,
        }))
    }

    /// Returns the ID of the object that a rendered definition describes. The definition must not
    /// contradict a namespace or name that was selected before rendering.
    fn resolve_id(
        &self,
        definition: &Value,
        selected_namespace: &str,
        selected_name: Option<&str>,
    ) -> Result<ObjectId, Halt> {
        // Treating such a name as unset would apply the template to every object of its kind.
        let raw_name = definition.at(&["metadata", "name"]);
        if !matches!(raw_name, Value::Null | Value::String(_)) {
            return Err(invalid_definition(
                "The object definition's name must be a string; put it in quotes",
            ));
        }

        let rendered_namespace = if self.resource.is_namespaced {
            definition.namespace()
        } else {
            ""
        };
        let Some(namespace) = merge_field(rendered_namespace, selected_namespace) else {
            return Err(invalid_definition(
                "The object definition's namespace must match the result from the namespace \
                 selector after template resolution",
            ));
        };
        let Some(name) = merge_field(definition.name(), selected_name.unwrap_or_default()) else {
            return Err(invalid_definition(
                "The object definition's name must match the result from the object selector \
                 after template resolution",
            ));
        };

        if self.is_namespace_missing(namespace) {
            let kind = self.template.kind();
            let message = missing_namespace_message(name, kind, "after template resolution");
            return Err(invalid_definition(message));
        }
        Ok(self.object_id(namespace, name))
    }

    /// Whether the kind is namespaced, but `namespace` is empty.
    pub fn is_namespace_missing(&self, namespace: &str) -> bool {
        self.resource.is_namespaced && namespace.is_empty()
    }

    fn remediation(&self) -> Remediation {
        if self.planner.policy.enforces {
            Remediation::Enforce
        } else {
            Remediation::Inform
        }
    }

    fn object_id(&self, namespace: &str, name: &str) -> ObjectId {
        let template = self.template;
        ObjectId::new(template.api_version(), template.kind(), namespace, name)
    }

    /// The lookup that lists the template's kind in `namespace`.
    pub fn list_lookup(&self, namespace: &str) -> Lookup {
        Lookup::List {
            api_version: self.template.api_version().into(),
            kind: self.template.kind().into(),
            namespace: namespace.into(),
        }
    }

    /// Returns the answer to `lookup`, and records the lookup in `reads`.
    fn read(&self, lookup: Lookup, reads: &mut Reads) -> Result<&'a Value, Halt> {
        reads.push(lookup.clone());
        let error = match self.planner.cx.lookups.get(lookup)? {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };

        let index = self.index;
        if *error == LookupError::Unwatchable {
            let message = format!(
                "Error with object-template at index [{index}], it may require \
                 evaluationInterval to be set: {error}"
            );
            return Err(Halt::error(
                RetryClass::Read,
                "unwatchable resource",
                message,
            ));
        }
        let message =
            format!("Error retrieving an object for object-template at index [{index}]: {error}");
        Err(Halt::error(RetryClass::Read, "api error", message))
    }
}

/// Combines a rendered name or namespace with the selected one. Either may be empty. Returns `None`
/// if both are set and they differ.
fn merge_field<'a>(rendered: &'a str, selected: &'a str) -> Option<&'a str> {
    let rendered = rendered.trim();
    if selected.is_empty() {
        Some(rendered)
    } else if rendered.is_empty() || rendered == selected {
        Some(selected)
    } else {
        None
    }
}

fn invalid_definition(message: impl Into<String>) -> Halt {
    Halt::error(RetryClass::Invalid, TEMPLATE_ERROR_REASON, message)
}
