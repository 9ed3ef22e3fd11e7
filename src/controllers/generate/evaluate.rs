//! Evaluating background rules, with the lookups that they need.

use std::sync::Arc;

use lintel_engine::eval::{Engine, Evaluation, Finding, Mode, Request};
use lintel_engine::model::{Phase, Policy, PolicySet, Rule};
use lintel_expr::EvalContext;
use lintel_expr::lookup::Lookup;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use crate::controllers::Context;
use crate::lookups::Authors;

/// A policy, with the set that it is in. The set supplies the policy's exceptions.
#[derive(Clone, Copy)]
pub struct LoadedPolicy<'a> {
    pub set: &'a PolicySet,
    pub policy: &'a Policy,
}

/// The findings of an evaluation, and the data that they are based on.
pub struct Evaluated<'a> {
    pub findings: Vec<Finding<'a>>,
    /// Each successful lookup with its answer, which is null for a missing object.
    lookups: Vec<(Lookup, Arc<Value>)>,
    /// The findings and answers count against the memory budget until this is dropped.
    _cx: EvalContext,
}

impl Evaluated<'_> {
    /// Finds an object among the answers to the lookups, including the items of lists.
    pub fn find_looked_up(&self, uid: &str) -> Option<&Value> {
        self.lookups.iter().find_map(|(_, answer)| {
            let items = answer.list(&[]).iter().chain(answer.list(&["items"]));
            items.chain([&**answer]).find(|object| object.uid() == uid)
        })
    }

    /// Returns the objects that were looked up and do not exist.
    pub fn missing_objects(&self) -> impl Iterator<Item = &ObjectId> {
        self.lookups
            .iter()
            .filter_map(|(lookup, answer)| match lookup {
                Lookup::Object(id) if answer.is_null() => Some(id),
                _ => None,
            })
    }
}

impl<'a> LoadedPolicy<'a> {
    /// Evaluates some of the policy's rules for a request.
    pub async fn evaluate(
        self,
        context: &Context,
        rules: &[&'a Rule],
        request: &Request<'_>,
        mode: Mode,
    ) -> Evaluated<'a> {
        let Self { set, policy } = self;
        let namespace = policy.namespace.as_deref().unwrap_or(request.namespace());
        let mut cx = context.eval_context_in(namespace);
        cx.lookups.keep_managed_fields = rules.iter().any(|rule| rule.reads.managed_fields);

        let mut requested = Vec::new();
        let run_rules = |cx: &EvalContext| {
            let mut evaluation = Evaluation::default();
            let engine = Engine { set, cx, mode };
            match engine.run_policy(
                Phase::Background,
                policy,
                rules.iter().copied(),
                request,
                &mut evaluation,
            ) {
                Ok(()) => Ok(evaluation.findings),
                Err(need) => {
                    requested.extend(need.lookups.iter().cloned());
                    Err(need)
                }
            }
        };
        let authors = self.authors(rules);
        let findings = context
            .resolver
            .resolve_for(authors, &mut cx, run_rules)
            .await;

        let mut lookups = Vec::new();
        for lookup in requested {
            if let Ok(Ok(answer)) = cx.lookups.get(lookup.clone()) {
                lookups.push((lookup, answer.clone()));
            }
        }
        Evaluated {
            findings,
            lookups,
            _cx: cx,
        }
    }

    /// Returns who wrote the expressions that will run. A rule's targets may be in any namespace,
    /// so the confined exceptions of all namespaces count.
    fn authors(self, rules: &[&Rule]) -> Authors {
        let has_tenant_exception = self.set.exceptions.iter().any(|exception| {
            exception.confined_to.is_some()
                && rules.iter().any(|rule| exception.names(self.policy, rule))
        });
        if has_tenant_exception {
            Authors::Tenant
        } else {
            Authors::from_policy(self.policy)
        }
    }
}
