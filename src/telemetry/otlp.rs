//! Sends spans to an OpenTelemetry collector, as OTLP over gRPC.
//!
//! Spans wait in a bounded queue for a thread of their own, and are dropped when that queue is
//! full. So a collector that is slow or gone delays no request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider as _;
use opentelemetry_otlp::tonic_types::transport::{Certificate, ClientTlsConfig};
use opentelemetry_otlp::{WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider, SpanData, SpanExporter,
};
use prometheus::IntCounter;

use super::Metrics;
use super::spans::Tracer;

const MAX_QUEUED_SPANS: usize = 2_048;
const EXPORT_INTERVAL: Duration = Duration::from_secs(1);
/// How long shutdown waits for the last spans to be sent.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Where spans are sent.
pub struct Collector {
    /// `HOST:PORT`.
    pub authority: String,
    /// The CAs of the collector's certificate, as PEM. Without them the connection has no TLS.
    pub ca_bundle: Option<Vec<u8>>,
}

/// The queue of spans, with the thread that sends them.
pub struct TraceExport(SdkTracerProvider);

impl TraceExport {
    /// Starts the thread. It connects only once there is a span to send.
    pub fn start(collector: Collector, release: &str, metrics: &Metrics) -> anyhow::Result<Self> {
        let builder = opentelemetry_otlp::SpanExporter::builder().with_tonic();
        let builder = match collector.ca_bundle {
            None => builder.with_endpoint(format!("http://{}", collector.authority)),
            Some(pem) => builder
                .with_endpoint(format!("https://{}", collector.authority))
                .with_tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem))),
        };
        let exporter = ReportingExporter {
            exporter: builder.build()?,
            lost_spans: metrics.drops.with_label_values(&["traces"]),
            is_failing: AtomicBool::new(false),
        };

        let batches = BatchConfigBuilder::default()
            .with_max_queue_size(MAX_QUEUED_SPANS)
            .with_scheduled_delay(EXPORT_INTERVAL)
            .build();
        let processor = BatchSpanProcessor::builder(exporter)
            .with_batch_config(batches)
            .build();
        // The detector comes last, so that OTEL_RESOURCE_ATTRIBUTES can rename the service.
        let resource = Resource::builder()
            .with_service_name(release.to_owned())
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_detector(Box::new(EnvResourceDetector::new()))
            .build();
        let provider = SdkTracerProvider::builder()
            .with_span_processor(processor)
            .with_resource(resource)
            .build();
        Ok(Self(provider))
    }

    pub fn tracer(&self) -> Tracer {
        self.0.tracer("lintel")
    }

    /// Sends the spans that are still queued, if the collector takes them soon.
    pub fn finish(self) {
        let result = tokio::task::block_in_place(|| self.0.shutdown_with_timeout(FLUSH_TIMEOUT));
        if let Err(error) = result {
            tracing::warn!(%error, "cannot send the last spans");
        }
    }
}

/// An exporter that counts the spans that it loses, and logs once for each outage.
#[derive(Debug)]
struct ReportingExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    lost_spans: IntCounter,
    is_failing: AtomicBool,
}

impl SpanExporter for ReportingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len() as u64;
        let result = self.exporter.export(batch).await;

        let was_failing = self.is_failing.swap(result.is_err(), Ordering::Relaxed);
        if let Err(error) = &result {
            if !was_failing {
                tracing::warn!(%error, "cannot send spans; check the collector at --tracing-address");
            }
            self.lost_spans.inc_by(count);
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
