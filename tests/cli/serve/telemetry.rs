//! Log lines and traces.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use super::pod_review;
use crate::support::{
    DENY_EVERYTHING, Folder, Server, assert_contains_all, assert_lacks, free_address,
    one_rule_policy, run, unindent, wait_for, wait_until,
};

/// A gRPC message starts with a flag for compression and its length.
const GRPC_PREFIX_BYTES: usize = 5;

/// An OTLP collector on the loopback address, which keeps what it is sent.
struct Collector {
    address: SocketAddr,
    spans: Arc<Mutex<Vec<Span>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    fn start() -> Self {
        let spans = Arc::<Mutex<Vec<Span>>>::default();
        let received = spans.clone();
        let export = move |body: Bytes| async move {
            let request = ExportTraceServiceRequest::decode(&body[GRPC_PREFIX_BYTES..]).unwrap();
            let resources = request.resource_spans.into_iter();
            let scopes = resources.flat_map(|resource| resource.scope_spans);
            let mut received = received.lock().unwrap();
            received.extend(scopes.flat_map(|scope| scope.spans));
            [("content-type", "application/grpc"), ("grpc-status", "0")]
        };

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"));
        let listener = listener.unwrap();
        let address = listener.local_addr().unwrap();
        let router = Router::new().fallback(export);
        runtime.spawn(axum::serve(listener, router).into_future());
        Self {
            address,
            spans,
            _runtime: runtime,
        }
    }

    fn span(&self, name: &str) -> Span {
        wait_for(name, || {
            let spans = self.spans.lock().unwrap();
            spans.iter().find(|span| span.name == name).cloned()
        })
    }
}

fn folder_with_policy() -> Folder {
    let rule = format!("{}  message: top-secret\n", unindent(DENY_EVERYTHING));
    Folder::with_files(&[("p.yaml", &one_rule_policy("p", "Pod", &rule))])
}

fn traced_server(folder: &Folder, collector: SocketAddr) -> Server<'_> {
    let (host, port) = (collector.ip(), collector.port());
    let tracing = format!("--enable-tracing --tracing-address {host} --tracing-port {port}");
    Server::start(folder, &format!("--policies p.yaml {tracing}"))
}

/// Sends a review as the API server does, in the trace whose bytes are all `trace`.
fn review_in_trace(server: &Server, trace: &str, flags: &str) {
    let parent = format!(
        "traceparent: 00-{}-{}-{flags}",
        trace.repeat(16),
        "22".repeat(8)
    );
    let mut curl = server.curl("/validate");
    curl.args(["--data-binary", "@-", "--header", &parent]);
    run(&mut curl, &pod_review().to_string()).success();
}

#[test]
fn a_review_continues_the_api_servers_trace_if_that_is_sampled() {
    let collector = Collector::start();
    let folder = folder_with_policy();
    let server = traced_server(&folder, collector.address);
    review_in_trace(&server, "33", "00");
    review_in_trace(&server, "11", "01");

    let review = collector.span("ADMISSION CREATE Pod");
    assert_eq!(review.trace_id, [0x11; 16]);
    assert_eq!(review.parent_span_id, [0x22; 8]);
    let rule = collector.span("RULE p/r");
    assert_eq!(rule.parent_span_id, review.span_id);

    let spans = collector.spans.lock().unwrap();
    assert_eq!(spans.len(), 2);
    let everything = format!("{spans:?}");
    assert_contains_all(&everything, &["\"u-1\"", "\"ada\"", "\"fail\""]);
    assert_lacks(&everything, "top-secret");
}

#[test]
fn reviews_are_answered_while_the_collector_is_down() {
    let folder = folder_with_policy();
    let server = traced_server(&folder, free_address());
    assert!(!server.allows("/validate", &pod_review()));

    wait_until("the loss to be counted", || {
        server.metric("kyverno_controller_drop_total", &["traces"]) == 2.0
    });
    assert_eq!(server.log_entries("cannot send spans").len(), 1);
}

#[test]
fn every_log_line_about_a_request_has_its_uid_and_user() {
    let folder = folder_with_policy();
    let server = Server::start(&folder, "--policies p.yaml --log debug");
    let at_startup = server.log_entries("").len();
    assert!(!server.allows("/validate", &pod_review()));

    let mut entries = server.log_entries("").split_off(at_startup);
    // The TLS library logs about connections, and not about requests.
    entries.retain(|entry| entry.get("log.target").is_none());
    assert!(!entries.is_empty());
    for entry in entries {
        assert_eq!([&entry["uid"], &entry["user"]], ["u-1", "ada"], "{entry}");
    }
}
