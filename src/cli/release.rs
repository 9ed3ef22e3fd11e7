//! The flags that name an installed lintel.

use std::path::PathBuf;

use anyhow::{Context, bail};
use lintel_object::Fields;
use lintel_object::kinds::Gvk;

use crate::config::installation::Installation;
use crate::k8s::{Cluster, ClusterAccess, Error, Pages};
use crate::telemetry::Metrics;

#[derive(clap::Args)]
#[group(skip)]
pub struct Release {
    /// The namespace that lintel is installed in [default: that of the only release, else lintel]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// The name of its Helm release [default: the only one, else that of the namespace]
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
    pub async fn find(&self) -> anyhow::Result<(Installation, Cluster)> {
        let access = if self.in_cluster {
            ClusterAccess::InCluster
        } else {
            ClusterAccess::Kubeconfig {
                file: self.kubeconfig.as_deref(),
                context: self.context.clone(),
            }
        };
        let cluster = Cluster::connect(access, Metrics::new()?.into()).await?;
        let installed = match installed(&cluster).await {
            // Whoever may not search can still name a release.
            Err(error) if error.is_forbidden() => Vec::new(),
            installed => installed.context("cannot look for lintel's releases")?,
        };
        let installation = self.choose(installed)?;
        for id in [
            installation.settings_config_map(),
            installation.pause_config_map(),
        ]
        .into_iter()
        .chain(installation.all_webhook_configs())
        {
            if cluster.get(&id).await?.is_some() {
                return Ok((installation.clone(), cluster));
            }
        }
        let Installation { release, namespace } = installation;
        bail!(
            "there is no release {release} in namespace {namespace}; name it with --namespace and --release"
        )
    }

    /// The only release that the flags fit. Otherwise the default names, which a lintel without the
    /// chart has too.
    fn choose(&self, mut installed: Vec<Installation>) -> anyhow::Result<Installation> {
        installed.retain(|it| {
            self.namespace
                .as_ref()
                .is_none_or(|namespace| *namespace == it.namespace)
        });
        installed.retain(|it| {
            self.release
                .as_ref()
                .is_none_or(|release| *release == it.release)
        });
        let namespace = self.namespace.clone().unwrap_or_else(|| "lintel".into());
        let release = self.release.clone().unwrap_or_else(|| namespace.clone());
        if installed.is_empty()
            || installed
                .iter()
                .any(|it| it.namespace == namespace && it.release == release)
        {
            return Ok(Installation { release, namespace });
        }
        if let [only] = installed.as_slice() {
            return Ok(only.clone());
        }
        let choices: Vec<_> = installed.iter().map(flags_for).collect();
        bail!(
            "there are several releases; name one with {}",
            choices.join(", or ")
        )
    }

    /// The command that undoes a pause, in the same cluster.
    pub fn resume_command(&self, installation: &Installation) -> String {
        let mut command = format!("lintel recover --resume {}", flags_for(installation));
        if let Some(file) = &self.kubeconfig {
            command += &format!(" --kubeconfig {}", quoted(&file.to_string_lossy()));
        }
        if let Some(context) = &self.context {
            command += &format!(" --context {}", quoted(context));
        }
        if self.in_cluster {
            command += " --in-cluster";
        }
        command
    }
}

/// Each release of the chart has a ClusterRoleBinding `RELEASE:webhook`, for a ServiceAccount in
/// its namespace.
async fn installed(cluster: &Cluster) -> Result<Vec<Installation>, Error> {
    let bindings = cluster
        .resource(Gvk::new(
            "rbac.authorization.k8s.io/v1",
            "ClusterRoleBinding",
        ))
        .await?;
    let mut pages =
        Pages::new(&bindings, "").with_label_selector("app.kubernetes.io/name=lintel".into());
    let mut installed = Vec::new();
    while let Some(page) = pages.next(cluster).await? {
        for binding in page {
            if let Some(release) = binding.name().strip_suffix(":webhook")
                && let Some(account) = binding.list(&["subjects"]).first()
            {
                installed.push(Installation {
                    release: release.into(),
                    namespace: account.text(&["namespace"]).into(),
                });
            }
        }
    }
    Ok(installed)
}

fn flags_for(Installation { release, namespace }: &Installation) -> String {
    format!(
        "--namespace {} --release {}",
        quoted(namespace),
        quoted(release)
    )
}

/// As one word of a shell command.
fn quoted(text: &str) -> String {
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c))
    {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(namespace: Option<&str>) -> Release {
        let context = Some("it's mine".into());
        Release {
            namespace: namespace.map(Into::into),
            release: None,
            kubeconfig: None,
            context,
            in_cluster: false,
        }
    }

    fn named(name: &str) -> Installation {
        let (namespace, release) = name.split_once('/').unwrap();
        Installation {
            release: release.into(),
            namespace: namespace.into(),
        }
    }

    #[test]
    fn the_only_release_that_fits_is_chosen() {
        let chosen = |namespace, installed: &[&str]| {
            let chosen = flags(namespace).choose(installed.iter().copied().map(named).collect());
            chosen.map_or_else(
                |error| error.to_string(),
                |it| format!("{}/{}", it.namespace, it.release),
            )
        };
        assert_eq!(chosen(None, &["kyverno/kyverno"]), "kyverno/kyverno");
        assert_eq!(
            chosen(Some("policy"), &["kyverno/kyverno", "policy/guard"]),
            "policy/guard"
        );
        assert_eq!(
            chosen(None, &["kyverno/kyverno", "lintel/lintel"]),
            "lintel/lintel"
        );
        assert_eq!(chosen(Some("other"), &["kyverno/kyverno"]), "other/other");
        assert_eq!(
            chosen(None, &["a/b", "c/d"]),
            "there are several releases; name one with --namespace a --release b, or --namespace c --release d"
        );
    }

    #[test]
    fn the_command_to_resume_names_the_release_and_the_cluster() {
        assert_eq!(
            flags(None).resume_command(&named("policy/guard")),
            r"lintel recover --resume --namespace policy --release guard --context 'it'\''s mine'"
        );
    }
}
