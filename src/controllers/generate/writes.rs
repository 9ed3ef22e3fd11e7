//! The thin half of reconciling: one planned write, made only if the cluster differs from it.

use lintel_compare::compliance::{Compliance, Template};
use lintel_compare::{Difference, diff};
use lintel_engine::eval::{Write, WriteKind};
use lintel_object::kinds::Gvk;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::Triggers;
use super::labels::{Evidence, Lineage};
use super::plan::Run;
use super::provenance::Provenance;
use crate::events::{Event, policy_reference, reference_to};
use crate::k8s::{Error, GENERATE_MANAGER, WriteOperation};

/// Kubernetes' own controllers keep their state under these, and would only put them back.
const KEPT_ANNOTATIONS: [&str; 5] = [
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.kubernetes.io/",
];
/// An apply that names this version creates an absent object, and conflicts with any that someone
/// has made meanwhile.
const NO_VERSION: &str = "1";

impl Triggers {
    pub(super) async fn update(
        &self,
        run: &Run<'_>,
        Write { change, object }: &Write,
    ) -> Result<ObjectId, Error> {
        let mut id = ObjectId::from_object(object);
        if let WriteKind::Update {
            api_version,
            kind,
            subresource,
        } = change
        {
            (id.api_version, id.kind) = (
                api_version.clone(),
                [kind.as_str(), subresource]
                    .join("/")
                    .trim_end_matches('/')
                    .into(),
            );
        }
        self.announce(
            run,
            "update",
            &self.context.cluster.replace(&id, object).await?,
        );
        Ok(ObjectId::from_object(object))
    }

    pub(super) async fn generate(
        &self,
        run: &Run<'_>,
        mut wanted: Value,
        provenance: Provenance,
        source_version: u64,
    ) -> Result<ObjectId, Error> {
        let (cluster, Some(generation)) = (&self.context.cluster, run.rule.generation()) else {
            return Ok(ObjectId::from_object(&wanted));
        };
        let resource = cluster.resource(Gvk::from_object(&wanted)).await?;
        if !resource.namespaced && run.policy.namespace.is_some() {
            return Err(Error::other(
                "a Policy cannot generate outside its namespace; use a ClusterPolicy",
            ));
        } else if !resource.namespaced {
            wanted.remove_at(&["metadata"], "namespace");
        }
        // A variable such as `elementIndex` gives a number, where the API server takes only text.
        for field in ["labels", "annotations"] {
            let map = wanted
                .pointer_mut(&format!("/metadata/{field}"))
                .and_then(Value::as_object_mut);
            let values = map.into_iter().flat_map(|map| map.values_mut());
            for it in values.filter(|it| it.is_number() || it.is_boolean()) {
                *it = it.to_string().into();
            }
        }
        let id = ObjectId::from_object(&wanted);
        let found = cluster.get(&id).await?;
        // A request may have had it written from a later state of the trigger than the one that
        // this run saw.
        if run.evidence() == Evidence::Labels && self.index.lock().is_generated(&id) {
            return Ok(id);
        }
        let how = match &found {
            Some(_) if !generation.synchronize => return Ok(id),
            _ if generation.uses_server_side_apply => WriteOperation::Apply(GENERATE_MANAGER),
            None => WriteOperation::Create,
            Some(found) => {
                keep_bookkeeping(&mut wanted, found);
                WriteOperation::Replace
            }
        };
        if how != WriteOperation::Create {
            let evaluated = found.as_ref().map_or(NO_VERSION, Value::resource_version);
            wanted
                .map_mut(&["metadata"])
                .insert("resourceVersion".into(), evaluated.into());
        }
        let disputed = match &found {
            Some(found) => self.differing_fields(how, &id, &wanted, found).await?,
            None => vec!["its existence".into()],
        };
        self.note_marks(run.policy, run.rule, Some((&resource, &id)))
            .await?;
        let stored = match found {
            Some(found) if disputed.is_empty() => found,
            _ if run.drifted.contains(&id) && !self.fights.allows(&id) => {
                let fields = disputed.join(", ");
                return Err(Error::Other(format!(
                    "something else keeps changing {fields}, so lintel puts it back ever less often"
                )));
            }
            _ => {
                self.generated
                    .remember(&id, found.as_ref().map(Value::uid), provenance);
                let written = cluster.put(how, &id, &wanted, false).await;
                if written.is_err() {
                    self.generated.forget(&id);
                }
                match written {
                    Err(error) if error.is_namespace_terminating() => return Ok(id),
                    stored => stored.inspect(|it| {
                        self.announce(run, if found.is_some() { "update" } else { "create" }, it)
                    })?,
                }
            }
        };
        self.generated.remember(&id, Some(stored.uid()), provenance);
        if generation.synchronize
            && let Some(lineage) = Lineage::of(&wanted)
        {
            self.index
                .lock()
                .mark_synced(&stored, lineage, run.evidence(), source_version);
        }
        Ok(id)
    }

    /// What a write would change. Only the API server can tell its defaults from what someone
    /// added, so it is asked.
    async fn differing_fields(
        &self,
        how: WriteOperation,
        id: &ObjectId,
        wanted: &Value,
        found: &Value,
    ) -> Result<Vec<String>, Error> {
        let paths = |differences: Vec<Difference>| {
            differences
                .iter()
                .map(|it| it.path.to_string())
                .collect::<Vec<_>>()
        };
        let definition = content(wanted);
        let live = content(found);
        if definition == live {
            return Ok(Vec::new());
        }
        match self.context.cluster.put(how, id, wanted, true).await {
            Ok(trial) => Ok(paths(diff(&live, &content(&trial)))),
            // Fields that the server filled in may be ones that cannot be taken out again.
            Err(error) if error.is_invalid() => {
                let template = Template {
                    definition,
                    compliance: Compliance::MustHave,
                    metadata_compliance: Compliance::MustHave,
                };
                template.differences(found).map(paths).map_err(Error::Other)
            }
            Err(error) => Err(error),
        }
    }

    fn announce(&self, Run { policy, rule, .. }: &Run, verb: &str, object: &Value) {
        tracing::info!(policy = policy.key, rule = rule.name, object = %ObjectId::from_object(object), verb, "wrote an object");
        self.context.metrics.count_write(&policy.key, verb);
        if policy.uid.is_empty() {
            return;
        }
        let reason = "PolicyApplied";
        let part = rule.body.rule_type();
        let written = &reference_to(object);
        let (action, note) = match rule.generation() {
            Some(_) => ("Resource Generated", "resource generated".into()),
            None => ("Resource Mutated", "resource mutated".into()),
        };
        self.context.emit(
            part,
            &Event {
                reason,
                action,
                regarding: &policy_reference(policy),
                related: Some(written),
                note,
            },
        );
        if verb == "create" {
            let kind = object.kind();
            let name = object.name();
            let note = format!(
                "Created {kind} {name} as a result of applying policy {}/{}",
                policy.name, rule.name
            );
            self.context.emit(
                part,
                &Event {
                    reason,
                    action: "None",
                    regarding: written,
                    related: None,
                    note,
                },
            );
        }
    }
}

/// A replacement takes away what others added, but not what keeps the object safe or tracks its
/// state.
fn keep_bookkeeping(wanted: &mut Value, found: &Value) {
    for field in ["finalizers", "ownerReferences"]
        .into_iter()
        .filter(|field| !found.list(&["metadata", field]).is_empty())
    {
        wanted
            .map_mut(&["metadata"])
            .entry(field)
            .or_insert_with(|| found.at(&["metadata", field]).clone());
    }
    let annotations = found.entries(&["metadata", "annotations"]);
    for (key, value) in
        annotations.filter(|(key, _)| KEPT_ANNOTATIONS.iter().any(|kept| key.starts_with(kept)))
    {
        wanted
            .map_mut(&["metadata", "annotations"])
            .insert(key.clone(), value.clone());
    }
}

/// All that a write can set.
fn content(object: &Value) -> Value {
    let mut content = object.clone();
    content.remove_at(&[], "status");
    let is_written = |field: &str| {
        matches!(
            field,
            "labels" | "annotations" | "finalizers" | "ownerReferences"
        )
    };
    content
        .map_mut(&["metadata"])
        .retain(|field, _| is_written(field));
    content
}
