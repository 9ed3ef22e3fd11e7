//! Tests that drive the planner as the controller does, against objects in memory.

mod evaluation;
mod pruning;
mod recorded;

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_expr::lookup::{Answer, Lookup, LookupError, Need};
use lintel_expr::{Budget, EvalContext};
use lintel_object::{Fields, ObjectId, json, yaml};
use serde_json::{Value, json};

use super::write::{PendingWrite, Write, WriteError};
use super::{Options, Part, Planner, Report, StatusUpdate};
use crate::dialect::ocm::compile_stored;
use crate::model::ocm::ConfigurationPolicy;

/// The policy of every test. Each test adds to its one template.
const POLICY: &str = r#"
apiVersion: policy.open-cluster-management.io/v1
kind: ConfigurationPolicy
metadata:
  name: p
  namespace: home
  ownerReferences:
    - name: parent
spec:
  remediationAction: enforce
  namespaceSelector:
    include: ["n*"]
  object-templates:
    - complianceType: musthave
      objectDefinition:
        apiVersion: v1
        kind: Pod
"#;

/// A template that requires a Pod named `web`.
const WEB_POD: &str = "
objectDefinition:
  metadata:
    name: web
  spec:
    a: 1
    paused: false
";

/// A template that forbids every Pod with `a: 1`.
const FORBIDDEN_PODS: &str = "
complianceType: mustnothave
objectSelector: {}
objectDefinition:
  spec:
    a: 1
";

fn pod(namespace: &str, name: &str) -> ObjectId {
    ObjectId::new("v1", "Pod", namespace, name)
}

fn namespace(name: &str) -> ObjectId {
    ObjectId::new("v1", "Namespace", "", name)
}

/// A controller for one policy, together with the API server that it talks to.
#[derive(Default)]
struct FakeController {
    document: Value,
    report: Report,
    objects: BTreeMap<ObjectId, Value>,
    /// Whether every read fails, apart from discovery.
    is_unavailable: bool,
    /// If this is set, every write fails with it.
    write_error: Option<WriteError>,
    lookup_count: usize,
    /// Each `put` takes the next number for a UID, whether or not the object is new.
    put_count: usize,
}

impl FakeController {
    /// Merges `template` into the template of [`POLICY`], and creates the namespaces `n0`, `n1` and
    /// so on.
    fn new(namespace_count: usize, template: &str) -> Self {
        let mut controller = Self {
            document: yaml::parse(POLICY).unwrap(),
            ..Self::default()
        };
        controller.edit_template(template);
        for index in 0..namespace_count {
            controller.create(&namespace(&format!("n{index}")));
        }
        controller
    }

    fn edit_spec(&mut self, changes: &str) {
        json::overlay(&mut self.document["spec"], &yaml::parse(changes).unwrap());
    }

    fn edit_template(&mut self, changes: &str) {
        let template = &mut self.document["spec"]["object-templates"][0];
        json::overlay(template, &yaml::parse(changes).unwrap());
    }

    fn policy(&self) -> Arc<ConfigurationPolicy> {
        let policy = compile_stored(&self.document).unwrap();
        policy.configuration.unwrap()
    }

    fn create(&mut self, id: &ObjectId) {
        self.put(id, &json!({}));
    }

    /// Merges `fields` into an object, which is created if it does not exist.
    fn put(&mut self, id: &ObjectId, fields: &Value) -> Value {
        self.put_count += 1;
        let new_object = json!({
            "apiVersion": id.api_version,
            "kind": id.kind,
            "metadata": {
                "name": id.name,
                "namespace": id.namespace,
                "uid": format!("u{}", self.put_count),
            },
        });
        let object = self.objects.entry(id.clone()).or_insert(new_object);
        json::overlay(object, fields);
        object.clone()
    }

    fn answer(&self, lookup: &Lookup) -> Answer {
        let answer = match lookup {
            Lookup::Kind { .. } => json!({"plural": "pods", "namespaced": true}),
            _ if self.is_unavailable => return Err(LookupError::failed("away")),
            Lookup::Object(id) => self.objects.get(id).cloned().unwrap_or_default(),
            Lookup::List {
                kind, namespace, ..
            } => self
                .objects
                .values()
                .filter(|object| object.kind() == kind && object.namespace() == namespace)
                .cloned()
                .collect(),
            Lookup::DryRun { id, object } => self.dry_run(id, object),
            other => panic!("unexpected lookup: {other:?}"),
        };
        Ok(Arc::new(answer))
    }

    /// This API server omits `spec.paused: false`, and `spec.fixed` is immutable.
    fn dry_run(&self, id: &ObjectId, object: &str) -> Value {
        let mut object = json::parse(object.as_bytes()).unwrap();
        if object["spec"]["fixed"] != self.objects[id]["spec"]["fixed"] {
            return json!({"apiVersion": "v1", "kind": "Status", "code": 422});
        }
        if object["spec"]["paused"] == false {
            object.remove_at(&["spec"], "paused");
        }
        object
    }

    fn write(&mut self, pending: &PendingWrite) -> Result<Value, WriteError> {
        if let Some(error) = &self.write_error {
            return Err(error.clone());
        }
        match &pending.write {
            Write::Create(object) | Write::Update(object) => Ok(self.put(&pending.id, object)),
            Write::Recreate { object, .. } => {
                self.objects.remove(&pending.id);
                Ok(self.put(&pending.id, object))
            }
            Write::Delete { .. } => {
                self.objects.remove(&pending.id);
                Ok(Value::Null)
            }
        }
    }

    /// Repeats `attempt` until all of its lookups have been answered.
    fn resolve<T>(&mut self, attempt: impl Fn(Planner, &Self) -> Result<T, Need>) -> T {
        let policy = self.policy();
        let mut cx = EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
        cx.budget = Budget::Full;
        loop {
            let planner = Planner {
                policy: &policy,
                cx: &cx,
                options: Options::default(),
            };
            let need = match attempt(planner, self) {
                Ok(result) => return result,
                Err(need) => need,
            };
            for lookup in &need.lookups {
                self.lookup_count += 1;
                cx.lookups.insert(lookup.clone(), self.answer(lookup));
            }
        }
    }

    /// Plans `part`, makes the writes, and merges the plan into the report.
    fn enforce(&mut self, part: &Part) {
        let mut plan = self.resolve(|planner, this| planner.plan(part, &this.report));
        for pending in plan.take_writes() {
            assert_eq!(pending.template_index, 0);
            let result = self.write(&pending);
            pending.finish(result);
        }
        self.report.merge(plan);
    }

    /// Enforces `part`, prunes, and stores the new status.
    fn reconcile(&mut self, part: &Part) -> Vec<StatusUpdate> {
        self.enforce(part);
        for removal in self.report.removals_for_detached(&self.policy()) {
            self.objects.remove(&removal.id);
            self.report.release(&removal.id);
        }

        let updates =
            self.resolve(|planner, this| planner.status_updates(&this.report, &this.document));
        self.document["status"] = updates.last().unwrap().status.clone();
        self.report.mark_published();
        updates
    }

    /// Reconciles the whole policy, and returns the messages of its events.
    fn reconcile_policy(&mut self) -> Vec<String> {
        let updates = self.reconcile(&Part::POLICY);
        updates
            .into_iter()
            .filter_map(|update| update.event)
            .collect()
    }

    /// Reconciles the parts that a change to one object affects, and returns the events' messages.
    fn reconcile_change(&mut self, id: &ObjectId) -> Vec<String> {
        self.report
            .affected_parts(id)
            .iter()
            .flat_map(|part| self.reconcile(part))
            .filter_map(|update| update.event)
            .collect()
    }

    fn related_objects(&self) -> &[Value] {
        self.document.list(&["status", "relatedObjects"])
    }
}
