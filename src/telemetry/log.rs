//! The log: one JSON object on each line of standard error.
//!
//! Each rule that fails writes a line, so this is a large part of a denial's cost. The format of
//! `tracing_subscriber` takes three times as long, and cannot add the request's fields without a
//! span, which would format them for every request.

use std::fmt;
use std::io::Write;

use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use super::RequestScope;

const TYPICAL_LINE_BYTES: usize = 1_024;

/// Starts the log. `filter` is a level, or directives such as `info,kube=debug`.
pub fn start_logging(filter: &str) -> anyhow::Result<()> {
    let subscriber = tracing_subscriber::registry().with(JsonLines);
    Ok(subscriber.with(EnvFilter::try_new(filter)?).try_init()?)
}

struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(Vec::with_capacity(TYPICAL_LINE_BYTES));
        let now = jiff::Timestamp::now();
        let _infallible = write!(line.0, r#"{{"timestamp":"{now:.6}""#);
        line.add("level", event.metadata().level().as_str());
        event.record(&mut line);
        RequestScope::with_current(|scope| line.add_request(scope));
        line.0.extend(b"}\n");
        // There is nowhere else to report that the log cannot be written.
        let _lost = std::io::stderr().write_all(&line.0);
    }
}

/// A JSON object that has at least one field, and is not closed yet.
struct Line(Vec<u8>);

impl Line {
    /// `name` is from lintel's or a library's source, so it needs no escapes.
    fn add(&mut self, name: &str, value: impl Serialize) {
        for part in [",\"", name, "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
        let _infallible = serde_json::to_writer(&mut self.0, &value);
    }

    fn add_request(&mut self, scope: &RequestScope) {
        let Some(identity) = scope.identity.get() else {
            return;
        };
        self.add("uid", identity.uid.as_str());
        self.add("user", identity.user.as_str());
        if let Some(trace) = scope.trace.get() {
            self.add("trace_id", trace.id().to_string().as_str());
        }
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field.name(), value);
    }
}
