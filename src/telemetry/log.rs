//! The log: one JSON object on each line of standard error.

use std::fmt;

use serde_json::json;
use tracing::{Event, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use super::RequestScope;

/// Starts the log. `filter` is a level, or directives such as `info,kube=debug`.
pub fn start_logging(filter: &str) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_target(false)
        .map_event_format(WithRequest)
        .with_env_filter(EnvFilter::try_new(filter)?)
        .with_writer(std::io::stderr)
        .try_init()
        .map_err(anyhow::Error::from_boxed)
}

/// A JSON format that adds the current request's `uid`, `user` and `trace_id` to each line.
///
/// A `tracing` span with these fields would format them for every request, even one that logs
/// nothing.
struct WithRequest<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithRequest<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let scope = RequestScope::current();
        let Some(identity) = scope.identity.get() else {
            return self.0.format_event(context, writer, event);
        };

        let mut line = String::new();
        self.0
            .format_event(context, Writer::new(&mut line), event)?;
        let open_object = line.trim_end().strip_suffix('}').ok_or(fmt::Error)?;
        let uid = json!(identity.uid);
        let user = json!(identity.user);
        write!(writer, r#"{open_object},"uid":{uid},"user":{user}"#)?;
        if let Some(trace) = scope.trace.get() {
            write!(writer, r#","trace_id":"{}""#, trace.id())?;
        }
        writeln!(writer, "}}")
    }
}
