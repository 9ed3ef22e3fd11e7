//! Kubernetes Events about policies and the resources that they evaluate, in Kyverno's words.
//!
//! Events are best effort. They wait in a bounded queue for one background task, and are dropped
//! when that queue is full.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1 as events_v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use lintel_engine::dialect::EXCEPTION_KIND;
use lintel_engine::eval::{Finding, Passed, Request, Skipped, Verdict};
use lintel_engine::model::{ExceptionApi, Phase, Policy};
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::config::settings::Settings;
use crate::k8s::Cluster;
use crate::telemetry::RequestScope;
use crate::update_requests::confirmation::resource_id;

const QUEUE_CAPACITY: usize = 1_000;
/// A scan records events only while the queue has this much room. A first scan finds many
/// violations at once, and must not crowd out the events of admission requests.
const MIN_ROOM_FOR_SCAN: usize = QUEUE_CAPACITY * 9 / 10;
/// This allows at most 50 writes a second, so a flood of denials does not flood the API server.
const WRITE_INTERVAL: Duration = Duration::from_millis(20);
const MAX_NOTE_BYTES: usize = 1024;

pub const POLICY_APPLIED: &str = "PolicyApplied";
pub const POLICY_ERROR: &str = "PolicyError";
const POLICY_SKIPPED: &str = "PolicySkipped";
const POLICY_VIOLATION: &str = "PolicyViolation";

const RESOURCE_BLOCKED: &str = "Resource Blocked";
pub const RESOURCE_MUTATED: &str = "Resource Mutated";
const RESOURCE_PASSED: &str = "Resource Passed";
pub const RESOURCE_GENERATED: &str = "Resource Generated";
pub const RESOURCE_CLEANED_UP: &str = "Resource Cleaned Up";
/// The actions that `successEventActions` may name.
pub const SUCCESS_ACTIONS: [&str; 4] = [
    RESOURCE_MUTATED,
    RESOURCE_PASSED,
    RESOURCE_GENERATED,
    RESOURCE_CLEANED_UP,
];

/// A queue of events, with the background task that writes them to the cluster.
pub struct EventRecorder {
    cluster: Arc<Cluster>,
    queue: mpsc::Sender<QueuedEvent>,
    release: String,
    /// The `reportingInstance` of this replica.
    pub instance: String,
}

struct QueuedEvent {
    object: events_v1::Event,
    /// The request that caused the event, if one did.
    scope: RequestScope,
}

/// The situation in which findings were made.
#[derive(Clone, Copy, PartialEq)]
pub enum FindingSource {
    /// An admission request that was denied.
    Denied,
    /// An admission request that was allowed.
    Admitted,
    /// A background scan.
    Scanned,
}

/// The fields of an Event that a caller chooses.
pub struct Event<'a> {
    pub reason: &'static str,
    pub action: &'static str,
    pub regarding: &'a ObjectReference,
    pub related: Option<&'a ObjectReference>,
    pub note: String,
}

/// The `type` of an Event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventType {
    Normal,
    Warning,
}

impl EventRecorder {
    pub fn start(cluster: Arc<Cluster>, release: &str, instance: &str) -> Self {
        let (queue, receiver) = mpsc::channel(QUEUE_CAPACITY);
        tokio::spawn(write_events(cluster.clone(), receiver));
        Self {
            cluster,
            queue,
            release: release.into(),
            instance: instance.into(),
        }
    }

    /// Records the events for the findings on one resource. A policy's findings must be adjacent.
    pub fn record(
        &self,
        findings: &[Finding],
        request: &Request,
        occasion: FindingSource,
        settings: &Settings,
    ) {
        let may_cause_event = |finding: &Finding| {
            settings.generates_success_events || !matches!(finding.verdict, Verdict::Pass(_))
        };
        // An event about an Event would cause another one, without end.
        if request.kind.kind == "Event" || !findings.iter().any(may_cause_event) {
            return;
        }
        if occasion == FindingSource::Scanned && self.queue.capacity() < MIN_ROOM_FOR_SCAN {
            count_dropped_event(&self.cluster);
            return;
        }

        let component = match occasion {
            FindingSource::Scanned => "scan",
            FindingSource::Denied | FindingSource::Admitted => "admission",
        };
        let emit = |event: Event| self.emit(component, &event, settings);
        let resource = reference(resource_id(request), request.subject().uid());
        for findings in findings.chunk_by(|left, right| std::ptr::eq(left.policy, right.policy)) {
            let Some(first) = findings.first() else {
                continue;
            };
            // A policy from a file has no object that an event could refer to.
            if first.policy.uid.is_empty() {
                continue;
            }
            let events = PolicyEvents::new(first.policy, &resource, occasion, &emit);
            for finding in findings {
                events.emit_for_finding(finding);
            }
            if settings.generates_success_events
                && occasion != FindingSource::Denied
                && is_success(findings)
            {
                events.emit_success(first.rule.phase());
            }
        }
    }

    /// Queues an event, as a warning if it is about a violation or an error. `component` is
    /// Kyverno's name for the reporting component, such as `admission`.
    pub fn emit(&self, component: &str, event: &Event, settings: &Settings) {
        let event_type = match event.reason {
            POLICY_VIOLATION | POLICY_ERROR => EventType::Warning,
            _ => EventType::Normal,
        };
        self.emit_as(component, event, event_type, settings);
    }

    /// Like [`Self::emit`], but the caller chooses the event's type.
    pub fn emit_as(
        &self,
        component: &str,
        event: &Event,
        event_type: EventType,
        settings: &Settings,
    ) {
        if !is_enabled(event, settings) {
            return;
        }
        let event_type = match event_type {
            EventType::Normal => "Normal",
            EventType::Warning => "Warning",
        };
        let queued = QueuedEvent {
            object: self.to_object(component, event, event_type),
            scope: RequestScope::current(),
        };
        if self.queue.try_send(queued).is_err() {
            count_dropped_event(&self.cluster);
        }
    }

    fn to_object(&self, component: &str, event: &Event, event_type: &str) -> events_v1::Event {
        let namespace = match event.regarding.namespace.as_deref() {
            None | Some("") => "default",
            Some(namespace) => namespace,
        };
        let note_end = event.note.floor_char_boundary(MAX_NOTE_BYTES);
        events_v1::Event {
            metadata: ObjectMeta {
                namespace: Some(namespace.into()),
                generate_name: Some(format!("{}-", self.release)),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(format!("{}-{component}", self.release)),
            reporting_instance: Some(self.instance.clone()),
            type_: Some(event_type.into()),
            reason: Some(event.reason.into()),
            action: Some(event.action.into()),
            regarding: Some(event.regarding.clone()),
            related: event.related.cloned(),
            note: event.note.get(..note_end).map(str::to_owned),
            ..events_v1::Event::default()
        }
    }
}

async fn write_events(cluster: Arc<Cluster>, mut queue: mpsc::Receiver<QueuedEvent>) {
    while let Some(QueuedEvent { object, scope }) = queue.recv().await {
        scope.run(write_event(&cluster, &object)).await;
        tokio::time::sleep(WRITE_INTERVAL).await;
    }
}

async fn write_event(cluster: &Cluster, event: &events_v1::Event) {
    if let Err(error) = cluster.create(&json!(event)).await {
        tracing::debug!(%error, "cannot record an event");
        count_dropped_event(cluster);
    }
}

fn count_dropped_event(cluster: &Cluster) {
    cluster.metrics.drops.with_label_values(&["events"]).inc();
}

fn is_enabled(event: &Event, settings: &Settings) -> bool {
    let reason = event.reason;
    let features = &settings.features;
    !features.is_shadow
        && !features
            .omitted_events
            .iter()
            .any(|omitted| omitted == reason)
        && (reason != POLICY_APPLIED || settings.records_success(event.action))
}

/// Whether a rule passed and none failed. Triggering a background rule does not count as a pass.
fn is_success(findings: &[Finding]) -> bool {
    let mut has_passed = false;
    for finding in findings {
        match finding.verdict {
            Verdict::Fail(_) | Verdict::Error(_) => return false,
            Verdict::Pass(Passed::Triggered) | Verdict::Skip(_) => {}
            Verdict::Pass(_) => has_passed = true,
        }
    }
    has_passed
}

fn reference(id: ObjectId, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some(id.api_version),
        kind: Some(id.kind),
        namespace: Some(id.namespace),
        name: Some(id.name),
        uid: Some(uid.into()),
        ..ObjectReference::default()
    }
}

pub fn reference_to(object: &Value) -> ObjectReference {
    reference(ObjectId::from_object(object), object.uid())
}

pub fn reference_to_policy(policy: &Policy) -> ObjectReference {
    let id = ObjectId::new(
        &policy.api_version,
        policy.id.kind().name(),
        policy.id.namespace().unwrap_or_default(),
        policy.id.name(),
    );
    reference(id, &policy.uid)
}

/// The builder of the events for one policy's findings on one resource.
struct PolicyEvents<'a> {
    policy: &'a Policy,
    policy_reference: ObjectReference,
    resource: &'a ObjectReference,
    resource_kind: &'a str,
    /// `name` or `namespace/name`.
    resource_path: String,
    occasion: FindingSource,
    emit: &'a dyn Fn(Event),
}

impl<'a> PolicyEvents<'a> {
    fn new(
        policy: &'a Policy,
        resource: &'a ObjectReference,
        occasion: FindingSource,
        emit: &'a dyn Fn(Event),
    ) -> Self {
        let namespace = resource.namespace.as_deref().unwrap_or_default();
        let name = resource.name.as_deref().unwrap_or_default();
        let mut resource_path = format!("{namespace}/{name}");
        while resource_path.starts_with('/') {
            resource_path.remove(0);
        }
        Self {
            policy,
            policy_reference: reference_to_policy(policy),
            resource,
            resource_kind: resource.kind.as_deref().unwrap_or_default(),
            resource_path,
            occasion,
            emit,
        }
    }

    fn emit_for_finding(&self, finding: &Finding) {
        match &finding.verdict {
            Verdict::Fail(_) | Verdict::Error(_) => self.emit_violation(finding),
            Verdict::Skip(Skipped::Exceptions(exceptions)) => {
                self.emit_skipped(&finding.rule.name, exceptions);
            }
            Verdict::Pass(_) | Verdict::Skip(_) => {}
        }
    }

    /// Emits an event on the policy, and unless the request was denied, one on the resource.
    fn emit_violation(&self, finding: &Finding) {
        let kind = self.resource_kind;
        let path = &self.resource_path;
        let rule = &finding.rule.name;
        let status = finding.verdict.status().name();
        let message = finding.message();

        if self.occasion == FindingSource::Denied {
            let note = format!("{kind} {path}: [{rule}] {status} (blocked); {message}");
            self.emit_on_policy(POLICY_VIOLATION, RESOURCE_BLOCKED, note);
            return;
        }
        let note = format!("{kind} {path}: [{rule}] {status}; {message}");
        self.emit_on_policy(POLICY_VIOLATION, RESOURCE_PASSED, note);
        let policy = self.policy.id.name();
        (self.emit)(Event {
            reason: POLICY_VIOLATION,
            action: RESOURCE_PASSED,
            regarding: self.resource,
            related: None,
            note: format!("policy {policy}/{rule} {status}: {message}"),
        });
    }

    /// Emits an event on the policy, and one on each exception that is given as `namespace/name`.
    fn emit_skipped(&self, rule: &str, exceptions: &[String]) {
        let kind = self.resource_kind;
        let path = &self.resource_path;
        let skipped = format!("resource {kind}/{path} was skipped from");
        let names = exceptions.join(", ");
        let note = format!("{skipped} rule {rule} due to policy exceptions {names}");
        self.emit_on_policy(POLICY_SKIPPED, RESOURCE_PASSED, note);

        let api_version = match self.policy.semantics().exceptions {
            ExceptionApi::Cel => &self.policy.api_version,
            ExceptionApi::Classic => "kyverno.io/v2",
        };
        for (namespace, name) in exceptions.iter().filter_map(|key| key.split_once('/')) {
            let id = ObjectId::new(api_version, EXCEPTION_KIND, namespace, name);
            (self.emit)(Event {
                reason: POLICY_SKIPPED,
                action: RESOURCE_PASSED,
                regarding: &reference(id, ""),
                related: Some(self.resource),
                note: format!("{skipped} policy rule {}/{rule}", self.policy.id),
            });
        }
    }

    fn emit_success(&self, phase: Phase) {
        let kind = self.resource_kind;
        let path = &self.resource_path;
        if phase == Phase::Mutate {
            let note = format!("{kind} {path} is successfully mutated");
            self.emit_on_policy(POLICY_APPLIED, RESOURCE_MUTATED, note);
        } else {
            let note = format!("{kind} {path}: pass");
            self.emit_on_policy(POLICY_APPLIED, RESOURCE_PASSED, note);
        }
    }

    fn emit_on_policy(&self, reason: &'static str, action: &'static str, note: String) {
        (self.emit)(Event {
            reason,
            action,
            regarding: &self.policy_reference,
            related: Some(self.resource),
            note,
        });
    }
}
