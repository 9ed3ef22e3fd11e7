//! Finds an installed lintel, for `recover` and `uninstall`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use lintel_object::Fields;
use lintel_object::kinds::Gvk;
use serde_json::{Value, json};

use crate::config::installation::{Installation, new_managed_object};
use crate::k8s::{Cluster, ClusterAccess, Error, Pages};
use crate::telemetry::Metrics;

/// The flags that select a cluster, and a Helm release of lintel in it.
#[derive(clap::Args)]
#[group(skip)]
pub struct ReleaseFlags {
    /// The namespace that lintel is installed in [default: that of the only release, or lintel]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// The name of lintel's Helm release [default: the only release, or the namespace's name]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,

    /// The kubeconfig to use [default: the same as kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Use the cluster that this Pod runs in
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    in_cluster: bool,
}

impl ReleaseFlags {
    /// Connects to the cluster and selects the release. It fails if none of the release's
    /// ConfigMaps and webhook configurations exists.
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
        let installed = match list_installations(&cluster).await {
            // A user who may not list ClusterRoleBindings can still name the release with flags.
            Err(error) if error.is_forbidden() => Vec::new(),
            installed => installed.context("cannot look for lintel's releases")?,
        };
        let installation = self.choose(installed)?;

        let mut own_objects = vec![
            installation.settings_config_map(),
            installation.pause_config_map(),
        ];
        own_objects.extend(installation.all_webhook_configs());
        for id in own_objects {
            if cluster.get(&id).await?.is_some() {
                return Ok((installation, cluster));
            }
        }
        let Installation { release, namespace } = installation;
        bail!(
            "there is no release {release} in namespace {namespace}; \
             name it with --namespace and --release"
        )
    }

    /// Chooses among the releases that match the flags. One with the default names wins. The
    /// default names are also used if none matches, since a lintel that runs without the chart has
    /// them too.
    fn choose(&self, mut installed: Vec<Installation>) -> anyhow::Result<Installation> {
        if let Some(namespace) = &self.namespace {
            installed.retain(|installation| installation.namespace == *namespace);
        }
        if let Some(release) = &self.release {
            installed.retain(|installation| installation.release == *release);
        }

        let namespace = self.namespace.clone().unwrap_or_else(|| "lintel".into());
        let release = self.release.clone().unwrap_or_else(|| namespace.clone());
        let has_default = installed.iter().any(|installation| {
            installation.namespace == namespace && installation.release == release
        });
        if has_default || installed.is_empty() {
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

    /// The shell command that ends a pause in the same cluster.
    pub fn resume_command(&self, installation: &Installation) -> String {
        let mut command = format!("lintel recover --resume {}", flags_for(installation));
        if let Some(file) = &self.kubeconfig {
            command += &format!(" --kubeconfig {}", shell_quote(&file.to_string_lossy()));
        }
        if let Some(context) = &self.context {
            command += &format!(" --context {}", shell_quote(context));
        }
        if self.in_cluster {
            command += " --in-cluster";
        }
        command
    }
}

/// Builds the ConfigMap that pauses running replicas.
pub fn pause_config_map(
    installation: &Installation,
    mode: &str,
    owner: Option<&OwnerReference>,
) -> Value {
    let mut config_map = new_managed_object(&installation.pause_config_map(), owner);
    config_map
        .map_mut(&[])
        .insert("data".into(), json!({"mode": mode}));
    config_map
}

/// Lists the releases of lintel's chart. Each has a ClusterRoleBinding named `RELEASE:webhook`,
/// whose subject is a ServiceAccount in the release's namespace.
async fn list_installations(cluster: &Cluster) -> Result<Vec<Installation>, Error> {
    let gvk = Gvk::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding");
    let bindings = cluster.resource(gvk).await?;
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

fn flags_for(installation: &Installation) -> String {
    format!(
        "--namespace {} --release {}",
        shell_quote(&installation.namespace),
        shell_quote(&installation.release)
    )
}

/// Quotes `text` if a shell would not otherwise read it as one literal word.
fn shell_quote(text: &str) -> String {
    let is_safe =
        |character: char| character.is_ascii_alphanumeric() || "-_./:@".contains(character);
    if !text.is_empty() && text.chars().all(is_safe) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(namespace: Option<&str>) -> ReleaseFlags {
        ReleaseFlags {
            namespace: namespace.map(Into::into),
            release: None,
            kubeconfig: None,
            context: Some("it's mine".into()),
            in_cluster: false,
        }
    }

    /// Parses `namespace/release`.
    fn installation(name: &str) -> Installation {
        let (namespace, release) = name.split_once('/').unwrap();
        Installation {
            release: release.into(),
            namespace: namespace.into(),
        }
    }

    /// Returns the chosen release as `namespace/release`, or the error message.
    fn choose(namespace: Option<&str>, installed: &[&str]) -> String {
        let installed = installed.iter().copied().map(installation).collect();
        match flags(namespace).choose(installed) {
            Ok(chosen) => format!("{}/{}", chosen.namespace, chosen.release),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_only_release_that_matches_the_flags_is_chosen() {
        assert_eq!(choose(None, &["kyverno/kyverno"]), "kyverno/kyverno");
        assert_eq!(
            choose(Some("policy"), &["kyverno/kyverno", "policy/guard"]),
            "policy/guard"
        );
        assert_eq!(
            choose(None, &["kyverno/kyverno", "lintel/lintel"]),
            "lintel/lintel"
        );
        assert_eq!(choose(Some("other"), &["kyverno/kyverno"]), "other/other");
        assert_eq!(
            choose(None, &["a/b", "c/d"]),
            "there are several releases; name one with --namespace a --release b, \
             or --namespace c --release d"
        );
    }

    #[test]
    fn the_resume_command_names_the_release_and_the_cluster() {
        assert_eq!(
            flags(None).resume_command(&installation("policy/guard")),
            r"lintel recover --resume --namespace policy --release guard --context 'it'\''s mine'"
        );
    }
}
