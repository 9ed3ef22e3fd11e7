//! The flags that name an installed lintel.

use std::path::PathBuf;

use crate::cluster::installation::Installation;
use crate::cluster::{Access, Cluster};
use crate::telemetry::Metrics;

#[derive(clap::Args)]
#[group(skip)]
pub struct Release {
    /// The namespace that lintel is installed in
    #[arg(short, long, value_name = "NAME", default_value = "lintel")]
    namespace: String,

    /// The name of its Helm release [default: that of the namespace]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,

    /// The kubeconfig to use [default: the one that kubectl would]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Use the cluster that this Pod runs in
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    in_cluster: bool,
}

impl Release {
    pub async fn find(self) -> anyhow::Result<(Installation, Cluster)> {
        let Self { namespace, release, kubeconfig, context, in_cluster } = self;
        let installation = Installation { release: release.unwrap_or_else(|| namespace.clone()), namespace };
        let access =
            if in_cluster { Access::InCluster } else { Access::Kubeconfig { file: kubeconfig.as_deref(), context } };
        let cluster = Cluster::connect(access, Metrics::new()?.into()).await?;
        for id in [installation.settings(), installation.pause()].into_iter().chain(installation.all_webhooks()) {
            if cluster.get(&id).await?.is_some() {
                return Ok((installation.clone(), cluster));
            }
        }
        let Installation { release, namespace } = installation;
        anyhow::bail!("there is no release {release} in namespace {namespace}; name it with --namespace and --release")
    }
}
