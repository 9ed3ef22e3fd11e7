//! The flags for metrics and traces.

use std::net::Ipv6Addr;

use http::uri::Authority;

use super::switch::GoStyleSwitch;

#[derive(clap::Args)]
#[command(next_help_heading = "Metrics and traces")]
pub struct TelemetryArguments {
    /// The ConfigMap with the settings for metrics [default: RELEASE-metrics]
    #[arg(
        long,
        env = "LINTEL_METRICS_CONFIG",
        value_name = "NAME",
        requires = "cluster"
    )]
    pub metrics_config: Option<String>,

    /// Serve --metrics-listen over HTTPS, with the certificate in this Secret
    #[arg(
        long,
        alias = "metricsTLSSecretName",
        env = "LINTEL_METRICS_TLS_SECRET",
        value_name = "NAME",
        requires = "cluster"
    )]
    pub metrics_tls_secret: Option<String>,

    /// Send traces of admission requests to an OpenTelemetry collector, as OTLP over gRPC
    #[arg(
        long,
        alias = "enableTracing",
        env = "LINTEL_ENABLE_TRACING",
        go_style_switch()
    )]
    enable_tracing: bool,

    /// The collector's host name or address
    #[arg(
        long,
        alias = "tracingAddress",
        env = "LINTEL_TRACING_ADDRESS",
        value_name = "HOST",
        default_value = "localhost",
        value_parser = parse_host
    )]
    tracing_address: String,

    /// The collector's port
    #[arg(
        long,
        alias = "tracingPort",
        env = "LINTEL_TRACING_PORT",
        value_name = "PORT",
        default_value_t = 4317
    )]
    tracing_port: u16,

    /// Reach the collector over TLS, and trust the key ca.pem or ca.crt of this Secret
    #[arg(
        long,
        alias = "tracingCreds",
        env = "LINTEL_TRACING_CREDS",
        value_name = "NAME",
        requires = "cluster"
    )]
    tracing_creds: Option<String>,
}

impl TelemetryArguments {
    /// The collector's `HOST:PORT`, or `None` if tracing is off.
    pub fn collector_authority(&self) -> Option<String> {
        self.enable_tracing
            .then(|| format!("{}:{}", self.tracing_address, self.tracing_port))
    }

    /// The name of the Secret with the collector's CA. As in Kyverno, an empty name means none.
    pub fn collector_ca_secret(&self) -> Option<&str> {
        self.tracing_creds
            .as_deref()
            .filter(|name| !name.is_empty())
    }
}

/// Returns a host as it is written in a URL.
fn parse_host(text: &str) -> Result<String, &'static str> {
    if text.parse::<Ipv6Addr>().is_ok() {
        return Ok(format!("[{text}]"));
    }
    match text.parse::<Authority>() {
        Ok(authority) if authority.host() == text => Ok(text.into()),
        _ => Err("write only a host name or address; its port is --tracing-port"),
    }
}
