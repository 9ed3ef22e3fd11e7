//! Kyverno's events about policies and the objects that they judge. They are a courtesy: under load
//! they are dropped.

use std::sync::Arc;
use std::time::Duration;

use lintel_engine::eval::{Finding, Passed, Request, Skipped, Verdict};
use lintel_engine::model::{Phase, Policy};
use lintel_object::Fields;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::config::settings::Settings;
use crate::k8s::Cluster;
use crate::k8s::leader::micro_time;

const BACKLOG: usize = 1_000;
/// At most 50 a second, so that a flood of denials does not become a flood of writes.
const SPACING: Duration = Duration::from_millis(20);
const MAX_NOTE: usize = 1024;

pub struct EventRecorder {
    cluster: Arc<Cluster>,
    backlog: mpsc::Sender<Value>,
    release: String,
    pub instance: String,
}

/// Where the findings come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Denied,
    Admitted,
    Scanned,
}

pub struct Event<'a> {
    pub reason: &'static str,
    pub action: &'static str,
    pub regarding: &'a Value,
    pub related: Option<&'a Value>,
    pub note: String,
}

impl EventRecorder {
    pub fn start(cluster: Arc<Cluster>, release: &str, instance: &str) -> Self {
        let (backlog, mut events) = mpsc::channel::<Value>(BACKLOG);
        let writer = cluster.clone();
        tokio::spawn(async move {
            while let Some(event) = events.recv().await {
                if let Err(error) = writer.create(&event).await {
                    tracing::debug!(%error, "cannot record an event");
                    writer.metrics.drops.with_label_values(&["events"]).inc();
                }
                tokio::time::sleep(SPACING).await;
            }
        });
        Self {
            cluster,
            backlog,
            release: release.into(),
            instance: instance.into(),
        }
    }

    pub fn record(
        &self,
        findings: &[Finding],
        request: &Request,
        occasion: Occasion,
        settings: &Settings,
    ) {
        let is_noteworthy = |finding: &Finding| {
            settings.generates_success_events || !matches!(finding.verdict, Verdict::Pass(_))
        };
        // An event about an event would cause the next one.
        if request.kind.kind == "Event" || !findings.iter().any(is_noteworthy) {
            return;
        }
        // A first scan finds much at once, and must leave room for what is happening now.
        if occasion == Occasion::Scanned && self.backlog.capacity() < BACKLOG * 9 / 10 {
            return self
                .cluster
                .metrics
                .drops
                .with_label_values(&["events"])
                .inc();
        }
        let namespace = if request.is_namespace() {
            ""
        } else {
            request.namespace()
        };
        let object = reference(
            &request.kind.api_version(),
            request.kind.kind,
            namespace,
            request.name(),
            request.subject().uid(),
        );
        // Policies from files are nowhere that an event could point to.
        for findings in findings
            .chunk_by(|left, right| std::ptr::eq(left.policy, right.policy))
            .filter(|it| it.iter().all(|it| !it.policy.uid.is_empty()))
        {
            let emit = |event: Event| {
                self.emit(
                    if occasion == Occasion::Scanned {
                        "scan"
                    } else {
                        "admission"
                    },
                    &event,
                    settings,
                )
            };
            of_policy(
                findings,
                &object,
                occasion,
                settings.generates_success_events,
                &emit,
            );
        }
    }

    /// `part` is the part of lintel that speaks, as Kyverno names it.
    pub fn emit(&self, part: &str, event: &Event, settings: &Settings) {
        self.emit_as(
            part,
            event,
            matches!(event.reason, "PolicyViolation" | "PolicyError"),
            settings,
        );
    }

    pub fn emit_as(&self, part: &str, event: &Event, is_warning: bool, settings: &Settings) {
        let is_wanted = !settings.features.is_shadow
            && !settings
                .features
                .omitted_events
                .iter()
                .any(|reason| reason == event.reason)
            && (event.reason != "PolicyApplied" || settings.generates_success_events);
        if is_wanted
            && self
                .backlog
                .try_send(self.object(part, event, is_warning))
                .is_err()
        {
            self.cluster
                .metrics
                .drops
                .with_label_values(&["events"])
                .inc();
        }
    }

    fn object(
        &self,
        part: &str,
        Event {
            reason,
            action,
            regarding,
            related,
            note,
        }: &Event,
        is_warning: bool,
    ) -> Value {
        let namespace = Some(regarding.text(&["namespace"]))
            .filter(|it| !it.is_empty())
            .unwrap_or("default");
        json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "generateName": format!("{}-", self.release)},
            "eventTime": micro_time(),
            "reportingController": format!("{}-{part}", self.release),
            "reportingInstance": self.instance,
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "action": action,
            "regarding": regarding,
            "related": related,
            "note": note.get(..note.floor_char_boundary(MAX_NOTE)),
        })
    }
}

fn reference(api_version: &str, kind: &str, namespace: &str, name: &str, uid: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid})
}

pub fn reference_to(object: &Value) -> Value {
    reference(
        object.api_version(),
        object.kind(),
        object.namespace(),
        object.name(),
        object.uid(),
    )
}

pub fn policy_reference(policy: &Policy) -> Value {
    let namespace = policy
        .key
        .split_once('/')
        .map_or("", |(namespace, _)| namespace);
    reference(
        &policy.api_version,
        &policy.kind,
        namespace,
        &policy.name,
        &policy.uid,
    )
}

/// The events for the findings of one policy.
fn of_policy(
    findings: &[Finding],
    object: &Value,
    occasion: Occasion,
    reports_success: bool,
    emit: &dyn Fn(Event),
) {
    let Some(Finding {
        policy,
        rule: first_rule,
        ..
    }) = findings.first()
    else {
        return;
    };
    let regarding = &policy_reference(policy);
    let related = Some(object);
    let action = "Resource Passed";
    let path = [object.text(&["namespace"]), object.text(&["name"])].join("/");
    let kind = object.kind();
    let path = path.trim_start_matches('/');
    for finding in findings {
        let rule = &finding.rule.name;
        let status = finding.verdict.status().name();
        match &finding.verdict {
            Verdict::Fail(_) | Verdict::Error(_) => {
                let reason = "PolicyViolation";
                let message = finding.message();
                let (action, blocked) = if occasion == Occasion::Denied {
                    ("Resource Blocked", " (blocked)")
                } else {
                    (action, "")
                };
                emit(Event {
                    reason,
                    action,
                    regarding,
                    related,
                    note: format!("{kind} {path}: [{rule}] {status}{blocked}; {message}"),
                });
                if occasion != Occasion::Denied {
                    emit(Event {
                        reason,
                        action,
                        regarding: object,
                        related: None,
                        note: format!("policy {}/{rule} {status}: {message}", policy.name),
                    });
                }
            }
            Verdict::Skip(Skipped::Exceptions(keys)) => {
                let reason = "PolicySkipped";
                let skipped = format!("resource {kind}/{path} was skipped from");
                emit(Event {
                    reason,
                    action,
                    regarding,
                    related,
                    note: format!(
                        "{skipped} rule {rule} due to policy exceptions {}",
                        keys.join(", ")
                    ),
                });
                for (namespace, name) in keys.iter().filter_map(|key| key.split_once('/')) {
                    let regarding = &reference(
                        if policy.dialect.is_cel() {
                            &policy.api_version
                        } else {
                            "kyverno.io/v2"
                        },
                        "PolicyException",
                        namespace,
                        name,
                        "",
                    );
                    emit(Event {
                        reason,
                        action,
                        regarding,
                        related,
                        note: format!("{skipped} policy rule {}/{rule}", policy.key),
                    });
                }
            }
            _ => {}
        }
    }
    let has = |is_it: fn(&Verdict) -> bool| findings.iter().any(|finding| is_it(&finding.verdict));
    let is_success = has(|it| matches!(it, Verdict::Pass(passed) if *passed != Passed::Triggered))
        && !has(|it| matches!(it, Verdict::Fail(_) | Verdict::Error(_)));
    if reports_success && is_success && occasion != Occasion::Denied {
        let (action, what) = if first_rule.phase() == Phase::Mutate {
            ("Resource Mutated", " is successfully mutated")
        } else {
            (action, ": pass")
        };
        emit(Event {
            reason: "PolicyApplied",
            action,
            regarding,
            related,
            note: format!("{kind} {path}{what}"),
        });
    }
}
