//! A controller in miniature, over objects in memory.

mod behaviour;

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_expr::lookup::{Answer, Lookup, Need};
use lintel_expr::{Budget, EvalContext};
use lintel_object::{Fields, ObjectId, json, yaml};
use serde_json::{Value, json};

use super::outcome::{Note, Outcome};
use super::write::{Refusal, Write};
use super::*;
use crate::dialect::ocm::{ConfigurationPolicy, compile_stored};

/// The condition for a recorded upstream case.
fn fold_recorded(case: &Value) -> Value {
    let outcome = |result: &Value| {
        let reason = result.text(&["reason"]).to_owned().leak();
        let known = [
            Note::AsSpecified,
            Note::Created,
            Note::Updated,
            Note::Deleted,
            Note::Missing,
            Note::Mismatch,
        ];
        let note = known
            .into_iter()
            .chain([Note::Absent, Note::Present])
            .find(|note| note.words().0 == reason);
        let note = note.unwrap_or(Note::Other {
            reason,
            message: result.text(&["message"]).into(),
        });
        let matches = result
            .list(&["names"])
            .iter()
            .map(|name| name.text(&[]).into())
            .collect();
        Outcome {
            matches,
            ..Outcome::of(
                &ObjectId::new("", "", result.text(&["namespace"]), ""),
                note,
            )
        }
    };
    let outcomes: Vec<_> = case.list(&["results"]).iter().map(outcome).collect();
    let folded = message::fold(
        case.text(&["resource"]),
        outcomes.iter().map(|it| (it, &it.steps[0])),
    );
    json!({"compliant": folded.is_compliant, "reason": folded.reason, "message": folded.message})
}

#[derive(Default)]
struct Rig {
    document: Value,
    report: Report,
    objects: BTreeMap<ObjectId, Value>,
    is_down: bool,
    refusal: Option<Refusal>,
    lookups: usize,
    uids: usize,
}

fn pod(namespace: &str, name: &str) -> ObjectId {
    ObjectId::new("v1", "Pod", namespace, name)
}

impl Rig {
    /// A policy that enforces one template for Pods, in the namespaces `n0`, `n1` and so on.
    fn new(namespaces: usize, template: &str) -> Self {
        let mut own = json!({"complianceType": "musthave", "objectDefinition": {"apiVersion": "v1", "kind": "Pod"}});
        json::overlay(&mut own, &yaml::parse(template).unwrap());
        let spec = json!({"remediationAction": "enforce", "namespaceSelector": {"include": ["n*"]}, "object-templates": [own]});
        let metadata =
            json!({"name": "p", "namespace": "home", "ownerReferences": [{"name": "parent"}]});
        let mut rig = Self {
            document: json!({"apiVersion": "", "kind": "", "metadata": metadata, "spec": spec}),
            ..Self::default()
        };
        for at in 0..namespaces {
            drop(rig.put(
                &ObjectId::new("v1", "Namespace", "", &format!("n{at}")),
                "{}",
            ))
        }
        rig
    }

    fn edit(&mut self, spec: &str) {
        json::overlay(&mut self.document["spec"], &yaml::parse(spec).unwrap());
    }

    fn put(&mut self, id: &ObjectId, fields: &str) -> Value {
        self.uids += 1;
        let metadata =
            json!({"name": id.name, "namespace": id.namespace, "uid": format!("u{}", self.uids)});
        let new = json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata});
        let object = self.objects.entry(id.clone()).or_insert(new);
        json::overlay(object, &yaml::parse(fields).unwrap());
        object.clone()
    }

    fn policy(&self) -> Arc<ConfigurationPolicy> {
        compile_stored(&self.document)
            .unwrap()
            .configuration
            .unwrap()
    }

    /// This server leaves out `spec.paused: false`, and lets nobody change `spec.fixed`.
    fn answer(&self, lookup: &Lookup) -> Answer {
        Ok(Arc::new(match lookup {
            Lookup::Kind { .. } => json!({"plural": "pods", "namespaced": true}),
            _ if self.is_down => return Err(lintel_expr::lookup::LookupError::failed("away")),
            Lookup::Object(id) => self.objects.get(id).cloned().unwrap_or_default(),
            Lookup::List {
                kind, namespace, ..
            } => self
                .objects
                .values()
                .filter(|it| it.kind() == kind && it.namespace() == namespace)
                .cloned()
                .collect(),
            Lookup::DryRun { id, object } => {
                match json::parse(object.replace(r#","paused":false"#, "").as_bytes()).unwrap() {
                    sent if sent["spec"]["fixed"] == self.objects[id]["spec"]["fixed"] => sent,
                    _ => json!({"apiVersion": "v1", "kind": "Status", "code": 422}),
                }
            }
            other => panic!("{other:?}"),
        }))
    }

    fn settle<T>(&mut self, run: impl Fn(Planner, &Self) -> Result<T, Need>) -> T {
        let policy = self.policy();
        let mut cx = EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
        cx.budget = Budget::Full;
        loop {
            match run(
                Planner {
                    policy: &policy,
                    cx: &cx,
                    options: Options::default(),
                },
                self,
            ) {
                Ok(done) => return done,
                Err(need) => {
                    for it in need.lookups.iter() {
                        self.lookups += 1;
                        cx.lookups.insert(it.clone(), self.answer(it));
                    }
                }
            }
        }
    }

    fn evaluate(&mut self, part: &Part) -> Vec<Update> {
        let mut plan = self.settle(|planner, rig| planner.plan(part, &rig.report));
        for pending in plan.writes() {
            assert_eq!(pending.template, 0);
            if self.refusal.is_none()
                && matches!(pending.write, Write::Delete { .. } | Write::Recreate { .. })
            {
                self.objects.remove(&pending.id);
            }
            let result = match (&pending.write, self.refusal.clone()) {
                (_, Some(refusal)) => Err(refusal),
                (Write::Delete { .. }, _) => Ok(Value::Null),
                (
                    Write::Create(object) | Write::Update(object) | Write::Recreate { object, .. },
                    _,
                ) => Ok(self.put(&pending.id, &object.to_string())),
            };
            pending.finish(result);
        }
        self.report.merge(plan);
        for removal in self.report.detached(&self.policy()) {
            self.objects.remove(&removal.id);
            self.report.release(&removal.id);
        }
        let updates = self.settle(|planner, rig| planner.updates(&rig.report, &rig.document));
        self.document["status"] = updates.last().unwrap().status.clone();
        self.report.mark_published();
        updates
    }

    /// The events of evaluating all of the policy.
    fn events(&mut self) -> Vec<String> {
        self.evaluate(&Part::POLICY)
            .into_iter()
            .filter_map(|update| update.event)
            .collect()
    }

    /// The events that a change to one object leads to.
    fn events_after(&mut self, id: &ObjectId) -> Vec<String> {
        self.report
            .affected(id)
            .iter()
            .flat_map(|part| self.evaluate(part))
            .filter_map(|update| update.event)
            .collect()
    }

    fn related(&self) -> &[Value] {
        self.document.list(&["status", "relatedObjects"])
    }
}

/// Messages recorded from the upstream controller, in a file that `OCM_COMPARE_CASES` names.
#[test]
#[ignore = "needs a file of upstream cases; see CONTRIBUTING.md"]
fn recorded_upstream_messages() {
    let file = std::fs::read(std::env::var("OCM_COMPARE_CASES").unwrap()).unwrap();
    let recorded = lintel_object::json::parse(&file).unwrap();
    let cases = recorded.list(&["cases"]).iter();
    let cases: Vec<_> = cases.filter(|case| case["op"] == "message").collect();
    assert!(!cases.is_empty());
    for case in cases {
        let folded = fold_recorded(case);
        for (key, expected) in case.entries(&["expect"]) {
            assert_eq!(folded[key], *expected, "{} {key}", case["id"]);
        }
    }
}
