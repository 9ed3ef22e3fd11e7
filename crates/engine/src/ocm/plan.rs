//! From a policy down to its targets: which namespaces and objects each template is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lintel_expr::gotemplate::Trace;
use lintel_expr::lookup::{KEY_SECRET, Lookup, LookupError, Need};
use lintel_expr::{EvalContext, Runtime};
use lintel_object::{Fields, NULL, ObjectId};
use serde_json::Value;

use super::evaluate::{Halt, TargetEvaluator, template_error};
use super::outcome::{Entry, Outcome, RetryClass, Served, State};
use super::{Part, Report};
use crate::dialect::ocm::{ConfigurationPolicy, Given, ObjectTemplate, Templates};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Otherwise a long diff is cut short.
    pub full_diffs: bool,
    /// Whether terminating namespaces are left out, where a policy does not say.
    pub drops_terminating: bool,
}

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub policy: &'a ConfigurationPolicy,
    pub cx: &'a EvalContext,
    pub options: Options,
}

/// All that there is to say about one part, and the writes that would make it comply.
pub struct Plan {
    pub(super) part: Part,
    pub(super) digest: u64,
    pub(super) templates: Arc<[ObjectTemplate]>,
    pub(super) entries: BTreeMap<Part, Entry>,
}

impl Planner<'_> {
    /// Plans `part`, or the least around it that will do: all, if `kept` is not of this version of
    /// the policy.
    pub fn plan(self, part: &Part, kept: &Report) -> Result<Plan, Need> {
        let part = kept.least_around(part, self.policy);
        let mut walk = Walk {
            planner: self,
            focus: &part,
            entries: BTreeMap::new(),
            need: Need::default(),
        };
        let mut templates = kept.templates.clone();
        match part.template {
            None => {
                templates = Arc::default();
                walk.enter(&Part::POLICY, |walk, entry| {
                    walk.policy(entry, &mut templates)
                });
                for (index, template) in templates.iter().enumerate() {
                    walk.template(index, template, None);
                }
            }
            Some(index) => {
                let served = kept.served(index).filter(|_| part.namespace.is_some());
                if let Some(template) = templates.get(index) {
                    walk.template(index, template, served);
                }
            }
        }
        let Walk { entries, need, .. } = walk;
        need.or(Plan {
            part,
            digest: self.policy.digest,
            templates,
            entries,
        })
    }
}

struct Walk<'a> {
    planner: Planner<'a>,
    focus: &'a Part,
    entries: BTreeMap<Part, Entry>,
    /// Of all parts, so that one round fetches for all of them.
    need: Need,
}

impl<'a> Walk<'a> {
    /// Makes the entry of `part`. There is none if `fill` finds that the part is not selected.
    fn enter(
        &mut self,
        part: &Part,
        fill: impl FnOnce(&mut Self, &mut Entry) -> Result<Option<State>, Halt>,
    ) {
        let mut entry = Entry::default();
        entry.state = match fill(self, &mut entry) {
            Ok(Some(state)) => state,
            Ok(None) => return,
            Err(Halt::Fault(outcome)) => State::Judged(*outcome),
            Err(Halt::Need(need)) => return self.need.add(need),
        };
        self.entries.insert(part.clone(), entry);
    }

    fn policy(
        &self,
        entry: &mut Entry,
        templates: &mut Arc<[ObjectTemplate]>,
    ) -> Result<Option<State>, Halt> {
        let Planner { policy, cx, .. } = self.planner;
        if let Some(obstacle) = &policy.obstacle {
            return Err(
                Outcome::fault(RetryClass::Invalid, obstacle.reason, &obstacle.message).into(),
            );
        }
        if let Some(encryption) = policy.templates.encryption() {
            entry.reads.insert(encryption.lookup());
            let cause = match cx.lookups.get(encryption.lookup())? {
                Ok(secret) => secret
                    .is_null()
                    .then(|| format!("secrets {KEY_SECRET:?} not found")),
                Err(error) => Some(error.to_string()),
            };
            if let Some(cause) = cause {
                let secret = format!("{}/{KEY_SECRET}", encryption.namespace);
                let message =
                    format!("failed to get the encryption key from Secret {secret}: {cause}");
                return Err(Outcome::fault(
                    RetryClass::Read,
                    "Template encryption configuration error",
                    message,
                )
                .into());
            }
        }
        let mut trace = Trace::default();
        let rendered = policy
            .templates
            .render(&Runtime::new(cx, [&policy.name, ""]), &mut trace);
        entry.reads.append(&mut trace.reads);
        let trouble = if matches!(policy.templates, Templates::Unreadable(_)) {
            RetryClass::Invalid
        } else {
            RetryClass::Template
        };
        *templates = rendered.map_err(|error| template_error(trouble, error))?;
        Ok(Some(State::Parent))
    }

    /// With `served`, the focus is below the template, whose own entry stands.
    fn template(&mut self, index: usize, template: &ObjectTemplate, served: Option<&Served>) {
        let part = Part::template(index);
        let focus = self.focus;
        if let Some((served, namespace)) = served.zip(focus.namespace.as_deref()) {
            let judge = TargetEvaluator {
                planner: self.planner,
                index,
                template,
                served,
            };
            return match &focus.name {
                Some(name) => self.enter(focus, |_, entry| {
                    judge.picked_by_name(namespace, name, &mut entry.reads)
                }),
                None => self.enter(focus, |walk, entry| {
                    if walk.is_selected(&judge, namespace)? {
                        walk.namespace(&judge, namespace, entry)
                    } else {
                        Ok(None)
                    }
                }),
            };
        }
        self.enter(&part, |walk, entry| {
            let Some(served) = walk.served(index, template, &mut entry.reads)? else {
                return Ok(Some(State::Skipped));
            };
            let judge = TargetEvaluator {
                planner: walk.planner,
                index,
                template,
                served: &served,
            };
            for namespace in walk.namespaces(&judge, entry)? {
                walk.enter(&part.child(namespace), |walk, entry| {
                    walk.namespace(&judge, namespace, entry)
                });
            }
            Ok(Some(State::Served(served)))
        });
    }

    /// `None` if the kind is not served and the template skips itself anyway.
    fn served(
        &self,
        index: usize,
        template: &ObjectTemplate,
        reads: &mut BTreeSet<Lookup>,
    ) -> Result<Option<Served>, Halt> {
        let Planner { policy, cx, .. } = self.planner;
        let api_version = template.api_version();
        let kind = template.kind();
        let undecodable = |message| {
            Err(Outcome::fault(
                RetryClass::Invalid,
                "K8s decode object definition error",
                message,
            )
            .into())
        };
        if api_version.is_empty() || kind.is_empty() {
            return undecodable(format!(
                "The kind and apiVersion fields are required on the object template at index {index} in policy {}",
                policy.name
            ));
        }
        if !matches!(
            template.written.definition.at(&["metadata", "namespace"]),
            Value::Null | Value::String(_)
        ) {
            return undecodable("Error parsing the namespace from the object definition".into());
        }
        let answer = cx.lookups.get(Lookup::Kind {
            api_version: api_version.into(),
            kind: kind.into(),
        })?;
        let found = answer
            .as_ref()
            .map_err(|error| Outcome::fault(RetryClass::Read, "K8s error", error.to_string()))?;
        if !found.is_null() {
            return Ok(Some(Served {
                plural: found.text(&["plural"]).into(),
                is_namespaced: found.at(&["namespaced"]) == true,
            }));
        }
        let judge = TargetEvaluator {
            planner: self.planner,
            index,
            template,
            served: &Served::default(),
        };
        let object = template.name.literal().map(|name| (name, &NULL));
        match judge.render(
            template.namespace.literal().unwrap_or_default(),
            object,
            reads,
        ) {
            Ok(None) => Ok(None),
            Err(need @ Halt::Need(_)) => Err(need),
            _ => {
                let message = format!(
                    "couldn't find mapping resource with kind {kind} in API version {api_version}, please check if you \
                     have CRD deployed"
                );
                Err(Outcome::fault(RetryClass::UnknownKind, "K8s error", message).into())
            }
        }
    }

    fn namespaces<'t>(
        &self,
        judge: &TargetEvaluator<'t>,
        entry: &mut Entry,
    ) -> Result<Vec<&'t str>, Halt>
    where
        'a: 't,
    {
        let Planner {
            policy,
            cx,
            options,
        } = self.planner;
        let given = &judge.template.namespace;
        if !judge.served.is_namespaced {
            return Ok(vec![""]);
        }
        if let Some(literal) = given.literal() {
            return Ok(vec![literal]);
        }
        let selector = policy
            .namespaces
            .as_ref()
            .map_err(|error| selection_fault(RetryClass::Selector, &error.message))?;
        let mut names = Vec::new();
        if !selector.is_empty() {
            let lookup = Lookup::List {
                api_version: "v1".into(),
                kind: "Namespace".into(),
                namespace: String::new(),
            };
            entry.reads.insert(lookup.clone());
            let all = cx
                .lookups
                .get(lookup.clone())?
                .as_ref()
                .map_err(|error| selection_fault(RetryClass::Read, &error.to_string()))?;
            names.extend(
                all.list(&[])
                    .iter()
                    .filter(|it| selector.selects(it, options.drops_terminating))
                    .map(Value::name),
            );
            // With a templated namespace, the first one to be selected or the last to go changes
            // the whole template.
            if *given != Given::Templated {
                entry.picks_from = Some(lookup);
            }
        }
        Ok(if names.is_empty() && *given == Given::Templated {
            vec![""]
        } else {
            names
        })
    }

    fn is_selected(&self, judge: &TargetEvaluator, namespace: &str) -> Result<bool, Halt> {
        let Planner {
            policy,
            cx,
            options,
        } = self.planner;
        let selector = match &policy.namespaces {
            Ok(selector) if judge.served.is_namespaced && judge.template.namespace == Given::No => {
                selector
            }
            _ => return Ok(true),
        };
        if !selector.allows(namespace) {
            return Ok(false);
        }
        let answer = cx.lookups.get(Lookup::Object(ObjectId::new(
            "v1",
            "Namespace",
            "",
            namespace,
        )))?;
        let found = answer
            .as_ref()
            .map_err(|error| selection_fault(RetryClass::Read, &error.to_string()))?;
        Ok(!found.is_null() && selector.selects(found, options.drops_terminating))
    }

    fn namespace(
        &mut self,
        judge: &TargetEvaluator,
        namespace: &str,
        entry: &mut Entry,
    ) -> Result<Option<State>, Halt> {
        let TargetEvaluator {
            index, template, ..
        } = *judge;
        let Some(selector) = &template.selector else {
            return judge.unselected(namespace, &mut entry.reads).map(Some);
        };
        let fault = |trouble, verb, hint, cause: &str| {
            let message = format!(
                "Error {verb} provided objectSelector in the object-template at index [{index}]{hint}: {cause}"
            );
            Outcome::fault(trouble, "objectSelector error", message)
        };
        let selector = selector
            .as_ref()
            .map_err(|error| fault(RetryClass::Selector, "parsing", "", &error.message))?;
        entry.reads.insert(judge.list(namespace));
        let all = self
            .planner
            .cx
            .lookups
            .get(judge.list(namespace))?
            .as_ref()
            .map_err(|error| {
                let hint = if *error == LookupError::Unwatchable {
                    ", it may require evaluationInterval to be set"
                } else {
                    ""
                };
                fault(
                    RetryClass::Read,
                    "listing resources with",
                    hint,
                    &error.to_string(),
                )
            })?;
        // In a list across namespaces, a name does not tell one object.
        entry.picks_from = (!judge.lacks(namespace)).then(|| judge.list(namespace));
        let part = Part::template(index).child(namespace);
        for object in all
            .list(&[])
            .iter()
            .filter(|object| selector.matches(object.labels()))
        {
            self.enter(&part.child(object.name()), |_, entry| {
                judge.picked(namespace, object, &mut entry.reads).map(Some)
            });
        }
        Ok(Some(State::Parent))
    }
}

fn selection_fault(trouble: RetryClass, cause: &str) -> Outcome {
    let message = format!("Error filtering namespaces with provided namespaceSelector: {cause}");
    Outcome::fault(trouble, "namespaceSelector error", message)
}
