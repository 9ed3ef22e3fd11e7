//! The certificate of the metrics port, for `--metrics-tls-secret`.

use std::sync::Arc;

use axum_server::tls_rustls::RustlsConfig;
use lintel_object::ObjectId;

use super::DAY;
use super::certificate::CertAndKey;
use super::secret::SecretData;
use crate::k8s::Cluster;
use crate::server::reload;
use crate::telemetry::Metrics;

/// Returns a configuration with a certificate that nobody trusts.
///
/// The metrics port also has the probes, which must be answered before the cluster can be reached.
/// The kubelet does not verify their certificate.
pub fn provisional_config() -> anyhow::Result<RustlsConfig> {
    let certificate = CertAndKey::new_ca(DAY)?.issue(&["localhost".into()], DAY)?;
    Ok(RustlsConfig::from_config(certificate.server_config(None)?))
}

/// Keeps the certificate of a Secret in `config`. An unusable one is logged and counted.
pub async fn follow_secret(
    config: RustlsConfig,
    id: ObjectId,
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
) {
    let mut secret = cluster.reflect(id.clone()).await;
    loop {
        let serving = SecretData::from_secret(&secret.object()).identity.serving;
        let result = match serving.server_config(None) {
            Ok(server_config) => {
                config.reload_from_config(server_config);
                Ok(())
            }
            Err(error) => Err(error.context(id.to_string())),
        };
        reload::record_result("metrics certificates", result, &metrics);
        secret.changed().await;
    }
}
