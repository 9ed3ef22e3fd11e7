//! Walks from a policy down to its targets: the namespaces and objects of each template.

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_expr::gotemplate::{Encryption, Trace};
use lintel_expr::lookup::{KEY_SECRET, Lookup, LookupError, Need};
use lintel_expr::{EvalContext, Runtime};
use lintel_object::{Fields, NULL, ObjectId};
use serde_json::Value;

use super::evaluate::{Halt, Reads, TargetEvaluator};
use super::outcome::{ApiResource, Entry, RetryClass, State};
use super::{Part, Report};
use crate::dialect::ocm::render_templates;
use crate::model::ocm::{
    ConfigurationPolicy, MetadataField, NamedObject, ObjectTemplate, Templates,
};

/// The settings of an evaluation that do not come from the policy.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether long diffs are kept whole instead of truncated.
    pub full_diffs: bool,
    /// Whether terminating namespaces are left out, unless the policy sets `terminatingInclusion`.
    pub drops_terminating: bool,
}

/// The evaluator of one policy, against the answers to lookups that `cx` holds.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub policy: &'a ConfigurationPolicy,
    pub cx: &'a EvalContext,
    pub options: Options,
}

/// The results of one part and its descendants, with the writes that would make them compliant.
pub struct Plan {
    pub(super) part: Part,
    /// The digest of the policy that was evaluated.
    pub(super) digest: u64,
    pub(super) templates: Arc<[ObjectTemplate]>,
    /// Boxed, because a map has room for eleven, and most plans are for a single object.
    pub(super) entries: BTreeMap<Part, Box<Entry>>,
}

impl Planner<'_> {
    /// Plans `part`, or an ancestor if `report` lacks the results that planning `part` alone needs.
    /// If `report` is for another version of the policy, the whole policy is planned.
    pub fn plan(self, part: &Part, report: &Report) -> Result<Plan, Need> {
        let part = report.plannable_part(part, self.policy);
        let mut walk = Walk {
            planner: self,
            entries: BTreeMap::new(),
            need: Need::default(),
        };

        let templates = match part.template {
            None => walk.plan_policy(),
            Some(index) => {
                if let Some(template) = report.templates.get(index) {
                    walk.replan(&part, index, template, report.api_resource(index));
                }
                report.templates.clone()
            }
        };
        walk.need.or(Plan {
            part,
            digest: self.policy.digest,
            templates,
            entries: walk.entries,
        })
    }

    /// Returns the policy's object templates, rendering raw text if there is any.
    fn object_templates(self, reads: &mut Reads) -> Result<Arc<[ObjectTemplate]>, Halt> {
        let Self { policy, cx, .. } = self;
        if let Some(error) = &policy.error {
            return Err(Halt::error(
                RetryClass::Invalid,
                error.reason,
                &error.message,
            ));
        }
        if let Some(encryption) = policy.templates.encryption() {
            self.require_encryption_key(encryption, reads)?;
        }

        let runtime = Runtime::new(cx, &policy.name, "");
        let mut trace = Trace::default();
        let rendered = render_templates(&policy.templates, &runtime, &mut trace);
        reads.extend(trace.reads);
        let retry = match policy.templates {
            Templates::Invalid(_) => RetryClass::Invalid,
            Templates::Listed(_) | Templates::Raw(_) => RetryClass::Template,
        };
        rendered.map_err(|error| Halt::from_template_error(retry, error))
    }

    fn require_encryption_key(
        self,
        encryption: &Encryption,
        reads: &mut Reads,
    ) -> Result<(), Halt> {
        reads.push(encryption.key_lookup());
        let cause = match self.cx.lookups.get(encryption.key_lookup())? {
            Ok(secret) if secret.is_null() => format!("secrets {KEY_SECRET:?} not found"),
            Ok(_) => return Ok(()),
            Err(error) => error.to_string(),
        };
        let secret = format!("{}/{KEY_SECRET}", encryption.namespace);
        Err(Halt::error(
            RetryClass::Read,
            "Template encryption configuration error",
            format!("failed to get the encryption key from Secret {secret}: {cause}"),
        ))
    }

    fn evaluator<'t>(
        &'t self,
        index: usize,
        template: &'t ObjectTemplate,
        resource: &'t ApiResource,
    ) -> TargetEvaluator<'t> {
        TargetEvaluator {
            planner: *self,
            index,
            template,
            resource,
        }
    }

    /// Looks up the template's kind. Returns `None` if the kind is not served, but the template
    /// calls `skipObject` anyway.
    fn discover(
        self,
        index: usize,
        template: &ObjectTemplate,
        reads: &mut Reads,
    ) -> Result<Option<ApiResource>, Halt> {
        self.validate_definition(index, template)?;

        let api_version = template.api_version();
        let kind = template.kind();
        let lookup = Lookup::Kind {
            api_version: api_version.into(),
            kind: kind.into(),
        };
        let discovered = match self.cx.lookups.get(lookup)? {
            Ok(discovered) => discovered,
            Err(error) => {
                return Err(Halt::error(
                    RetryClass::Read,
                    "K8s error",
                    error.to_string(),
                ));
            }
        };
        if !discovered.is_null() {
            return Ok(Some(ApiResource {
                plural: discovered.text(&["plural"]).into(),
                is_namespaced: discovered.at(&["namespaced"]) == true,
            }));
        }

        // The template is rendered only to see whether it calls `skipObject`.
        let placeholder = ApiResource::default();
        let evaluator = self.evaluator(index, template, &placeholder);
        let namespace = template.namespace.as_literal().unwrap_or_default();
        let target = template.name.as_literal().map(|name| NamedObject {
            name,
            object: &NULL,
        });
        match evaluator.render(namespace, target, reads) {
            Ok(None) => Ok(None),
            Err(need @ Halt::Need(_)) => Err(need),
            Ok(Some(_)) | Err(Halt::Error(_)) => {
                let message = format!(
                    "couldn't find mapping resource with kind {kind} in API version \
                     {api_version}, please check if you have CRD deployed"
                );
                Err(Halt::error(RetryClass::UnknownKind, "K8s error", message))
            }
        }
    }

    fn validate_definition(self, index: usize, template: &ObjectTemplate) -> Result<(), Halt> {
        let namespace = template.source.definition.at(&["metadata", "namespace"]);
        let message = if template.api_version().is_empty() || template.kind().is_empty() {
            format!(
                "The kind and apiVersion fields are required on the object template at index \
                 {index} in policy {}",
                self.policy.name
            )
        } else if !matches!(namespace, Value::Null | Value::String(_)) {
            "Error parsing the namespace from the object definition".into()
        } else {
            return Ok(());
        };
        let reason = "K8s decode object definition error";
        Err(Halt::error(RetryClass::Invalid, reason, message))
    }
}

/// One pass over a part and its descendants, which collects their entries.
struct Walk<'a> {
    planner: Planner<'a>,
    entries: BTreeMap<Part, Box<Entry>>,
    /// The unanswered lookups of all parts, so that one round can fetch them together.
    need: Need,
}

impl Walk<'_> {
    /// Adds the entry of `part`, with the state or error that `evaluate` returns. No entry is added
    /// if `evaluate` needs a lookup, or returns `None` because the part is not selected.
    fn add_entry(
        &mut self,
        part: &Part,
        evaluate: impl FnOnce(&mut Self, &mut Entry) -> Result<Option<State>, Halt>,
    ) {
        let mut entry = Entry::default();
        entry.state = match evaluate(self, &mut entry) {
            Ok(Some(state)) => state,
            Ok(None) => return,
            Err(Halt::Error(outcome)) => State::Evaluated(*outcome),
            Err(Halt::Need(need)) => {
                self.need.add(need);
                return;
            }
        };
        entry.reads.sort();
        entry.reads.dedup();
        entry.reads.shrink_to_fit();
        self.entries.insert(part.clone(), entry.into());
    }

    /// Plans every template, and returns the templates. There are none after a policy-wide error.
    fn plan_policy(&mut self) -> Arc<[ObjectTemplate]> {
        let mut templates: Arc<[ObjectTemplate]> = Arc::default();
        self.add_entry(&Part::POLICY, |walk, entry| {
            templates = walk.planner.object_templates(&mut entry.reads)?;
            Ok(Some(State::Parent))
        });
        for (index, template) in templates.iter().enumerate() {
            self.plan_template(index, template);
        }
        templates
    }

    /// Plans `part`, which is the template at `index` or one of its descendants. `resource` is the
    /// result of an earlier discovery, without which the whole template is planned.
    fn replan(
        &mut self,
        part: &Part,
        index: usize,
        template: &ObjectTemplate,
        resource: Option<&ApiResource>,
    ) {
        let (Some(resource), Some(namespace)) = (resource, &part.namespace) else {
            self.plan_template(index, template);
            return;
        };

        let planner = self.planner;
        let evaluator = planner.evaluator(index, template, resource);
        self.add_entry(part, |walk, entry| {
            if let Some(name) = &part.name {
                evaluator.evaluate_if_selected(namespace, name, &mut entry.reads)
            } else if is_namespace_selected(&evaluator, namespace)? {
                walk.plan_namespace(&evaluator, namespace, entry).map(Some)
            } else {
                Ok(None)
            }
        });
    }

    fn plan_template(&mut self, index: usize, template: &ObjectTemplate) {
        let planner = self.planner;
        let part = Part::template(index);
        self.add_entry(&part, |walk, entry| {
            let Some(resource) = planner.discover(index, template, &mut entry.reads)? else {
                return Ok(Some(State::Skipped));
            };
            let evaluator = planner.evaluator(index, template, &resource);
            for namespace in select_namespaces(&evaluator, entry)? {
                walk.add_entry(&part.child(namespace), |walk, entry| {
                    walk.plan_namespace(&evaluator, namespace, entry).map(Some)
                });
            }
            Ok(Some(State::Served(resource)))
        });
    }

    /// Plans a template in one namespace: its single target, or each object that its
    /// `objectSelector` matches.
    fn plan_namespace(
        &mut self,
        evaluator: &TargetEvaluator,
        namespace: &str,
        entry: &mut Entry,
    ) -> Result<State, Halt> {
        let index = evaluator.index;
        let selector = match &evaluator.template.selector {
            None => return evaluator.evaluate_without_selector(namespace, &mut entry.reads),
            Some(Err(error)) => return Err(invalid_object_selector(index, &error.message)),
            Some(Ok(selector)) => selector,
        };

        let list = evaluator.list_lookup(namespace);
        entry.reads.push(list.clone());
        let objects = match self.planner.cx.lookups.get(list)? {
            Ok(objects) => objects.list(&[]),
            Err(error) => return Err(object_list_error(index, error)),
        };
        // In a list across all namespaces, a name does not identify one object.
        if !evaluator.is_namespace_missing(namespace) {
            entry.child_list = Some(evaluator.list_lookup(namespace));
        }

        let part = Part::template(index).child(namespace);
        for object in objects {
            if selector.matches(object.labels()) {
                self.add_entry(&part.child(object.name()), |_, entry| {
                    let state = evaluator.evaluate_selected(namespace, object, &mut entry.reads)?;
                    Ok(Some(state))
                });
            }
        }
        Ok(State::Parent)
    }
}

/// Returns the namespaces of a template, and records the lookup in the template's `entry`. An empty
/// name means that the kind is cluster-scoped, or that only rendering gives the namespace.
fn select_namespaces<'a>(
    evaluator: &TargetEvaluator<'a>,
    entry: &mut Entry,
) -> Result<Vec<&'a str>, Halt> {
    let planner = evaluator.planner;
    let template = evaluator.template;
    if !evaluator.resource.is_namespaced {
        return Ok(vec![""]);
    }
    if let Some(literal) = template.namespace.as_literal() {
        return Ok(vec![literal]);
    }
    let filter = match &planner.policy.namespaces {
        Ok(filter) => filter,
        Err(error) => return Err(namespace_error(RetryClass::Selector, &error.message)),
    };

    let is_templated = template.namespace == MetadataField::Templated;
    let mut names = Vec::new();
    if !filter.is_empty() {
        let list = Lookup::List {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            namespace: String::new(),
        };
        entry.reads.push(list.clone());
        for namespace in read_namespaces(planner.cx, list.clone())?.list(&[]) {
            if filter.selects(namespace, planner.options.drops_terminating) {
                names.push(namespace.name());
            }
        }
        // With a templated namespace, the whole template changes when the first namespace is
        // selected or the last one goes away. So its children cannot be planned one by one.
        if !is_templated {
            entry.child_list = Some(list);
        }
    }

    if names.is_empty() && is_templated {
        names.push("");
    }
    Ok(names)
}

/// Whether a template targets one namespace, decided without listing all namespaces.
fn is_namespace_selected(evaluator: &TargetEvaluator, name: &str) -> Result<bool, Halt> {
    let planner = evaluator.planner;
    let uses_filter =
        evaluator.resource.is_namespaced && evaluator.template.namespace == MetadataField::Unset;
    let filter = match &planner.policy.namespaces {
        Ok(filter) if uses_filter => filter,
        _ => return Ok(true),
    };
    if !filter.matches_name(name) {
        return Ok(false);
    }

    let lookup = Lookup::Object(ObjectId::new("v1", "Namespace", "", name));
    let namespace = read_namespaces(planner.cx, lookup)?;
    Ok(!namespace.is_null() && filter.selects(namespace, planner.options.drops_terminating))
}

fn read_namespaces(cx: &EvalContext, lookup: Lookup) -> Result<&Value, Halt> {
    match cx.lookups.get(lookup)? {
        Ok(answer) => Ok(answer),
        Err(error) => Err(namespace_error(RetryClass::Read, &error.to_string())),
    }
}

fn namespace_error(retry: RetryClass, cause: &str) -> Halt {
    let message = format!("Error filtering namespaces with provided namespaceSelector: {cause}");
    Halt::error(retry, "namespaceSelector error", message)
}

fn invalid_object_selector(index: usize, cause: &str) -> Halt {
    let message = format!(
        "Error parsing provided objectSelector in the object-template at index [{index}]: {cause}"
    );
    Halt::error(RetryClass::Selector, "objectSelector error", message)
}

fn object_list_error(index: usize, error: &LookupError) -> Halt {
    let hint = if *error == LookupError::Unwatchable {
        ", it may require evaluationInterval to be set"
    } else {
        ""
    };
    let message = format!(
        "Error listing resources with provided objectSelector in the object-template at index \
         [{index}]{hint}: {error}"
    );
    Halt::error(RetryClass::Read, "objectSelector error", message)
}
