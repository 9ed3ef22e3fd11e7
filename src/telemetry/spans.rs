//! The spans of a traced request: one for the review, and under it one for each rule and lookup.
//!
//! A span holds names and results. It holds no message, URL or value, as those may come from a
//! Secret. The attributes have Kyverno's names where it has them.
//!
//! Each function but [`start_review`] does nothing unless the current request is traced.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use http::{HeaderMap, StatusCode};
use lintel_engine::eval::{Finding, Request, Verdict};
use lintel_expr::lookup::Lookup;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{
    Span, SpanBuilder, SpanKind, Status, TraceContextExt, TraceId, Tracer as _,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
pub use opentelemetry_sdk::trace::SdkTracer as Tracer;

use super::RequestScope;
use super::scope::shorten;

/// The length of `tracestate` that W3C Trace Context asks a receiver to keep. Each span of a trace
/// holds a copy.
const MAX_HEADER_BYTES: usize = 512;

/// The span of a review, and the tracer for its children.
pub(super) struct Trace {
    tracer: Tracer,
    context: Context,
}

impl Trace {
    pub fn id(&self) -> TraceId {
        self.context.span().span_context().trace_id()
    }

    /// Records a child span that is already over.
    fn add_child(&self, builder: SpanBuilder, end: SystemTime, status: Status) {
        let mut span = self.tracer.build_with_context(builder, &self.context);
        span.set_status(status);
        span.end_with_timestamp(end);
    }
}

/// Starts the span of the current request, as a child of the API server's if `headers` name one.
/// A request that the API server did not sample is not traced.
pub fn start_review(tracer: &Tracer, headers: &HeaderMap, path: &str, arrived_at: Instant) {
    let parent = TraceContextPropagator::new().extract(&TraceHeaders(headers));
    let builder = SpanBuilder::from_name("ADMISSION")
        .with_kind(SpanKind::Server)
        .with_start_time(before(SystemTime::now(), arrived_at.elapsed()))
        .with_attributes([text("url.path", path)]);
    let span = tracer.build_with_context(builder, &parent);
    if !span.is_recording() {
        return;
    }

    let trace = Trace {
        tracer: tracer.clone(),
        context: parent.with_span(span),
    };
    RequestScope::with_current(|scope| {
        scope.trace.get_or_init(|| Arc::new(trace));
    });
}

/// Adds what a request is about to its span.
pub fn record_request<'a>(request: impl FnOnce() -> Option<Request<'a>>) {
    with_trace(|trace| {
        let Some(request) = request() else {
            return;
        };
        let operation = request.operation.name();
        let span = trace.context.span();
        span.update_name(format!(
            "ADMISSION {operation} {}",
            shorten(request.kind.kind)
        ));
        span.set_attributes([
            text("admission.request.operation", operation),
            text("admission.request.kind.group", request.kind.group),
            text("admission.request.kind.kind", request.kind.kind),
            text("admission.request.subresource", request.subresource),
            text("admission.request.namespace", request.namespace()),
            text("admission.request.name", request.name()),
            KeyValue::new("admission.request.dryrun", request.is_dry_run()),
        ]);
    });
}

/// Adds the decision to a request's span.
pub fn record_decision(is_allowed: bool) {
    with_trace(|trace| {
        let attribute = KeyValue::new("admission.response.allowed", is_allowed);
        trace.context.span().set_attribute(attribute);
    });
}

/// Ends the span of the current request. An audit may still add children to it.
pub fn end_review(status: StatusCode) {
    RequestScope::with_current(|scope| {
        let Some(trace) = scope.trace.get() else {
            return;
        };
        let span = trace.context.span();
        if let Some(identity) = scope.identity.get() {
            span.set_attribute(text("admission.request.uid", &identity.uid));
            span.set_attribute(text("admission.request.user.name", &identity.user));
        }
        let code = i64::from(status.as_u16());
        span.set_attribute(KeyValue::new("http.response.status_code", code));
        if !status.is_success() {
            span.set_status(Status::error("the review was refused"));
        }
        span.end();
    });
}

/// Records a span for each rule of an evaluation that has just ended.
///
/// The engine measures only how long a rule took, so the spans are laid end to end, up to now.
pub fn record_rules(findings: &[Finding]) {
    with_trace(|trace| {
        let mut end = SystemTime::now();
        for finding in findings.iter().rev() {
            let start = before(end, finding.duration);
            let status = match finding.verdict {
                Verdict::Error(_) => Status::error("the rule could not be evaluated"),
                _ => Status::Unset,
            };
            trace.add_child(rule_span(finding).with_start_time(start), end, status);
            end = start;
        }
    });
}

fn rule_span(finding: &Finding) -> SpanBuilder {
    let policy = &finding.policy.id;
    let rule = shorten(&finding.rule.name);
    let name = match rule {
        "" => format!("RULE {policy}"),
        _ => format!("RULE {policy}/{rule}"),
    };
    SpanBuilder::from_name(name).with_attributes([
        text("kyverno.policy.kind", policy.kind().name()),
        text(
            "kyverno.policy.namespace",
            policy.namespace().unwrap_or_default(),
        ),
        text("kyverno.policy.name", policy.name()),
        text("kyverno.rule.name", rule),
        text("kyverno.rule.result", finding.status().name()),
    ])
}

/// Records the span of a lookup that has just ended.
pub fn record_lookup<T, E>(lookup: &Lookup, result: &Result<T, E>, duration: Duration) {
    with_trace(|trace| {
        let end = SystemTime::now();
        let builder = SpanBuilder::from_name(format!("LOOKUP {}", lookup.kind()))
            .with_start_time(before(end, duration));
        let status = match result {
            Ok(_) => Status::Unset,
            Err(_) => Status::error("the lookup failed"),
        };
        trace.add_child(builder, end, status);
    });
}

fn with_trace(record: impl FnOnce(&Trace)) {
    RequestScope::with_current(|scope| {
        if let Some(trace) = scope.trace.get() {
            record(trace);
        }
    });
}

fn text(key: &'static str, value: &str) -> KeyValue {
    KeyValue::new(key, shorten(value).to_owned())
}

fn before(time: SystemTime, duration: Duration) -> SystemTime {
    time.checked_sub(duration).unwrap_or(time)
}

/// The headers of a request, without those that are too long to keep in every span.
struct TraceHeaders<'a>(&'a HeaderMap);

impl Extractor for TraceHeaders<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name)?.to_str().ok()?;
        (value.len() <= MAX_HEADER_BYTES).then_some(value)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}
