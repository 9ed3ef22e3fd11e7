//! The flags of `lintel serve`. Each is also an environment variable.

use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::path::PathBuf;

use http::Uri;
use ipnet::IpNet;

use crate::cluster::Access;
use crate::cluster::lookups::Outbound;
use crate::webhook::registration::Registration;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cluster").args(["kubeconfig", "in_cluster"]))]
pub struct Arguments {
    /// Policy files or folders, reloaded when they change [default: with no cluster, the embedded ones]
    #[arg(long, env = "LINTEL_POLICIES", value_name = "PATH", value_delimiter = ',')]
    pub policies: Vec<PathBuf>,

    /// Where to answer reviews, over HTTPS
    #[arg(long, env = "LINTEL_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:9443")]
    pub listen: SocketAddr,

    /// Where to serve /metrics and the probes, over HTTP
    #[arg(long, env = "LINTEL_METRICS_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8000")]
    pub metrics_listen: SocketAddr,

    /// The folder of tls.crt, tls.key and ca.crt: made if absent, reloaded when they change
    #[arg(long, env = "LINTEL_CERT_DIR", value_name = "DIR", default_value = "certs")]
    pub cert_dir: PathBuf,

    /// Answer only callers with a certificate from this CA
    #[arg(long, env = "LINTEL_CLIENT_CA", value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// Join the cluster of this kubeconfig. lintel never joins one unasked
    #[arg(long, env = "LINTEL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Join the cluster that this Pod runs in
    #[arg(long, env = "LINTEL_IN_CLUSTER")]
    in_cluster: bool,

    /// Have the API server call this address, until lintel stops
    #[arg(long, env = "LINTEL_WEBHOOK_URL", value_name = "URL", requires = "cluster", value_parser = https_url)]
    pub webhook_url: Option<Uri>,

    /// Where UpdateRequests are stored. No policy applies there
    #[arg(long, env = "LINTEL_NAMESPACE", value_name = "NAME", default_value = "lintel")]
    pub namespace: String,

    /// The size of the worker pool
    #[arg(long, env = "LINTEL_WORKERS", value_name = "COUNT", default_value = "8")]
    pub workers: NonZeroU8,

    /// Let `apiCall.service` reach only these networks [default: all but loopback and cloud metadata]
    #[arg(long, env = "LINTEL_ALLOW_CALLS_TO", value_name = "CIDR", value_delimiter = ',')]
    allow_calls_to: Vec<IpNet>,

    /// Never let `apiCall.service` reach these networks
    #[arg(long, env = "LINTEL_BLOCK_CALLS_TO", value_name = "CIDR", value_delimiter = ',')]
    block_calls_to: Vec<IpNet>,

    /// error, warn, info or debug
    #[arg(long, env = "LINTEL_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: String,
}

fn https_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.parse().ok().filter(|url: &Uri| url.scheme_str() == Some("https") && url.query().is_none());
    url.ok_or("the API server calls only a URL like https://HOST:PORT")
}

impl Arguments {
    pub fn access(&self) -> Option<Access<'_>> {
        let from_file = self.kubeconfig.as_deref().map(|file| Access::Kubeconfig { file: Some(file), context: None });
        from_file.or(self.in_cluster.then_some(Access::InCluster))
    }

    /// A cluster never gets policies that nobody asked for.
    pub fn uses_default_policies(&self) -> bool {
        self.policies.is_empty() && self.access().is_none()
    }

    pub fn registration(&self) -> Option<Registration> {
        Some(Registration {
            release: "lintel".into(),
            namespace: self.namespace.clone(),
            url: self.webhook_url.as_ref()?.to_string(),
        })
    }

    pub fn outbound(&self) -> Outbound {
        Outbound { allowed: self.allow_calls_to.clone(), blocked: self.block_calls_to.clone() }
    }
}
