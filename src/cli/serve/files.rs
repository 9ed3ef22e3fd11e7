//! The files that the server takes up again when they change. A bad change leaves the last good state in force.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum_server::tls_rustls::RustlsConfig;
use tokio::sync::watch;

use super::Arguments;
use crate::bundle::{self, Fingerprint, Policies};
use crate::object::yaml::Repeats;
use crate::policy::{Body, PolicySet};
use crate::telemetry::{Change, Metrics};
use crate::webhook::certificates::{self, Identity};

const EMBEDDED: [(&str, &str); 2] = [
    ("pod-security-baseline.yaml", include_str!("../../../policies/pod-security-baseline.yaml")),
    ("label-admitted-pods.yaml", include_str!("../../../policies/label-admitted-pods.yaml")),
];
const POLL: Duration = Duration::from_millis(500);

/// Calls `reload` whenever the files differ from `loaded` and have then stayed the same for one poll, so that a
/// file is not read while it is being written.
async fn follow(
    what: &str,
    paths: &[PathBuf],
    mut loaded: Fingerprint,
    metrics: &Metrics,
    reload: impl Fn() -> anyhow::Result<()>,
) {
    let mut previous = loaded.clone();
    loop {
        tokio::time::sleep(POLL).await;
        let current = Fingerprint::of(paths);
        if current != loaded && current == previous {
            loaded = current.clone();
            let result = tokio::task::block_in_place(&reload);
            metrics.reloads.with_label_values(&[what, if result.is_ok() { "ok" } else { "error" }]).inc();
            match result {
                Ok(()) => tracing::info!("reloaded the {what}"),
                Err(error) => tracing::error!(
                    error = format!("{error:#}"),
                    "cannot reload the {what}; the last good ones stay in force"
                ),
            }
        }
        previous = current;
    }
}

pub struct PolicyFiles {
    paths: Vec<PathBuf>,
    loaded: Fingerprint,
    current: watch::Sender<Arc<PolicySet>>,
    metrics: Arc<Metrics>,
}

impl PolicyFiles {
    pub fn load(arguments: &Arguments, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let paths = arguments.policies.clone();
        let files = Self { loaded: Fingerprint::of(&paths), paths, current: watch::Sender::default(), metrics };
        let mut embedded = Policies::default();
        if arguments.uses_default_policies() {
            EMBEDDED
                .iter()
                .try_for_each(|(name, text)| embedded.add(&bundle::parse(name, (*text).into(), Repeats::Refused)?))?;
            files.publish(embedded);
        } else {
            files.reload()?;
        }
        Ok(files)
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<PolicySet>> {
        self.current.subscribe()
    }

    pub async fn follow(self) {
        follow("policies", &self.paths, self.loaded.clone(), &self.metrics, || self.reload()).await;
    }

    fn reload(&self) -> anyhow::Result<()> {
        let policies = bundle::read_policies(&self.paths)?;
        if policies.policies.is_empty() {
            bail!("there is no policy in {:?}; name files or folders that hold some with --policies", self.paths);
        }
        self.publish(policies);
        Ok(())
    }

    fn publish(&self, policies: Policies) {
        policies.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let set = Arc::new(policies.into_set());
        let before = self.current.send_replace(set.clone());
        let mut gone: HashMap<_, _> = before.policies().iter().map(|policy| (&policy.key, policy)).collect();
        for policy in set.policies() {
            match gone.remove(&policy.key) {
                Some(old) if old.digest == policy.digest => continue,
                old => self.metrics.count_change(policy, if old.is_some() { Change::Updated } else { Change::Created }),
            }
            for (rule, limit) in policy.rules.iter().filter_map(|rule| Some((rule, limit(&rule.body)?))) {
                tracing::warn!(policy = policy.key, rule = rule.name, "{limit}");
            }
        }
        gone.values().for_each(|policy| self.metrics.count_change(policy, Change::Deleted));
        self.metrics.describe(&set);
        tracing::info!(policies = set.policies().len(), exceptions = set.exceptions.len(), "loaded the policies");
    }
}

/// What a rule asks for that the server does not do.
fn limit(body: &Body) -> Option<&'static str> {
    match body {
        Body::Generate(it) if it.covers_existing => {
            Some("`generateExisting` is not supported: the rule runs only for new requests")
        }
        Body::Generate(it) if it.synchronizes => {
            Some("`synchronize` acts only when the trigger changes: nothing is watched or deleted")
        }
        Body::MutateExisting(it) if it.runs_on_policy_update => {
            Some("`mutateExistingOnPolicyUpdate` is not supported: the rule runs only for new requests")
        }
        Body::Configure(_) => {
            Some("a ConfigurationPolicy acts only at admission: stored objects are not checked, created or deleted")
        }
        _ => None,
    }
}

pub struct TlsFiles {
    folder: PathBuf,
    client_ca: Option<PathBuf>,
    loaded: Fingerprint,
    config: RustlsConfig,
    ca_bundle: watch::Sender<String>,
    metrics: Arc<Metrics>,
}

impl TlsFiles {
    pub fn load(arguments: &Arguments, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let called_as =
            arguments.webhook_url.as_ref().and_then(|url| url.host()).map(|host| host.trim_matches(['[', ']']));
        let bound =
            Some(arguments.listen.ip()).filter(|address| !address.is_unspecified()).map(|address| address.to_string());
        let hosts = std::collections::BTreeSet::from_iter(
            ["localhost", "127.0.0.1", "::1"].into_iter().chain(called_as).chain(bound.as_deref()),
        );
        let (folder, client_ca) = (arguments.cert_dir.clone(), arguments.client_ca.clone());
        let identity =
            Identity::read_or_make(&folder, &Vec::from_iter(hosts.into_iter().map(str::to_owned)), called_as)?;
        let config = RustlsConfig::from_config(
            identity.serving.server_config(None).with_context(|| folder.display().to_string())?,
        );
        let loaded = Fingerprint::of(&Self::paths(&folder, &client_ca));
        let files = Self { folder, client_ca, loaded, config, ca_bundle: watch::Sender::default(), metrics };
        files.reload().map(|()| files)
    }

    fn paths(folder: &std::path::Path, client_ca: &Option<PathBuf>) -> Vec<PathBuf> {
        certificates::FILES.iter().map(|file| folder.join(file)).chain(client_ca.clone()).collect()
    }

    pub fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<String> {
        self.ca_bundle.subscribe()
    }

    pub async fn follow(self) {
        follow("certificates", &Self::paths(&self.folder, &self.client_ca), self.loaded.clone(), &self.metrics, || {
            self.reload()
        })
        .await;
    }

    fn reload(&self) -> anyhow::Result<()> {
        let Identity { serving, ca_bundle } = Identity::read(&self.folder)?;
        let client_ca = self
            .client_ca
            .as_ref()
            .map(|file| std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display())));
        self.config.reload_from_config(serving.server_config(client_ca.transpose()?.as_deref())?);
        for (name, expiry) in
            [("serving", &serving.certificate), ("ca", &ca_bundle)].map(|(name, pem)| (name, certificates::expiry(pem)))
        {
            self.metrics
                .certificate_expiry
                .with_label_values(&[name])
                .set(expiry.map_or(0.0, |expiry| expiry.as_second() as f64));
        }
        self.ca_bundle.send_replace(ca_bundle);
        Ok(())
    }
}
