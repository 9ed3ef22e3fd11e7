//! The flags that give `apply`, `explain` and `impact` the data of a cluster, or connect to one.

use std::path::PathBuf;
use std::sync::Arc;

use lintel_engine::model::PolicySet;
use lintel_expr::lookup::Lookup;
use lintel_manifest::{Documents, Policies};
use lintel_object::selector::NAMESPACE_NAME_LABEL;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{Evaluator, LiveCluster, OfflineCluster, Registries, User, Values, read_objects};
use crate::cli::build::KustomizeFlags;

/// The flags from which an [`Environment`] is built.
#[derive(clap::Args)]
pub struct EnvironmentFlags {
    /// PolicyException files, folders or kustomizations
    #[arg(
        short,
        long,
        alias = "exceptions",
        value_name = "PATH",
        value_delimiter = ','
    )]
    pub exception: Vec<PathBuf>,

    /// Objects for mutate-existing rules to change, and for generate rules to clone
    #[arg(
        long,
        alias = "target-resources",
        value_name = "PATH",
        value_delimiter = ','
    )]
    target_resource: Vec<PathBuf>,

    /// Objects that CEL policies use as `params`
    #[arg(
        long,
        alias = "parameter-resources",
        value_name = "PATH",
        value_delimiter = ','
    )]
    parameter_resource: Vec<PathBuf>,

    /// CustomResourceDefinitions, which give the plurals of custom kinds, and tell apply
    /// configurations how to merge their lists
    #[arg(
        long,
        alias = "crd-path",
        value_name = "PATH",
        value_delimiter = ',',
        conflicts_with_all = ["cluster", "kubeconfig"]
    )]
    crd_paths: Vec<PathBuf>,

    /// A Context file with the objects and images that CEL policies look up
    #[arg(long, value_name = "FILE")]
    context_file: Option<PathBuf>,

    /// A Values file with variables, lookup results and namespace labels
    #[arg(short = 'f', long, value_name = "FILE")]
    values_file: Option<PathBuf>,

    /// Set a variable
    #[arg(
        short,
        long,
        value_name = "NAME=VALUE",
        value_delimiter = ',',
        value_parser = parse_assignment
    )]
    set: Vec<(String, String)>,

    /// A UserInfo file with the requesting user and their roles
    #[arg(short, long, value_name = "FILE")]
    userinfo: Option<PathBuf>,

    /// Read objects and lookup results from the current cluster. Nothing is changed
    #[arg(short, long)]
    pub cluster: bool,

    /// Read images and their signatures from registries, with your Docker logins
    #[arg(long)]
    registry: bool,

    /// With --cluster, read only the objects in this namespace
    #[arg(
        short,
        long,
        value_name = "NAME",
        default_value = "",
        hide_default_value = true
    )]
    pub namespace: String,

    /// With --cluster, the kubeconfig to use
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// With --cluster, the kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    #[command(flatten)]
    pub kustomize: KustomizeFlags,
}

impl EnvironmentFlags {
    /// Reads files and folders, and renders kustomizations as the flags say.
    pub fn read_documents(&self, paths: &[PathBuf]) -> Result<Documents, lintel_manifest::Error> {
        Documents::read_with(paths, &self.kustomize.options())
    }

    pub fn read_policies(&self, paths: &[PathBuf]) -> Result<Policies, lintel_manifest::Error> {
        Policies::compile(self.read_documents(paths)?)
    }
}

fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.trim().into(), value.trim().into()))
}

/// Everything that an evaluation needs, apart from the policies and the object.
pub struct Environment {
    values: Values,
    pub user: User,
    pub cluster: OfflineCluster,
    /// Set with `--cluster`. It is the last field so that it is dropped last: it owns the runtime
    /// that the lookups of `cluster` run on.
    pub live: Option<LiveCluster>,
}

impl Environment {
    pub fn new(flags: &EnvironmentFlags) -> anyhow::Result<Self> {
        let mut values = Values::read(flags.values_file.as_deref())?;
        let user = User::read(flags.userinfo.as_deref())?;
        for (name, value) in &flags.set {
            values
                .global_values
                .insert(name.clone(), value.as_str().into());
        }

        let options = flags.kustomize.options();
        let object_paths = [flags.target_resource.as_slice(), &flags.parameter_resource].concat();
        let mut cluster = OfflineCluster::new(&values, read_objects(&object_paths, &options)?);
        cluster.crds = read_objects(&flags.crd_paths, &options)?;
        if let Some(file) = &flags.context_file {
            cluster.load_context_file(file, &options)?;
        }

        let live = if flags.cluster {
            Some(LiveCluster::connect(flags, &mut cluster)?)
        } else {
            None
        };
        if flags.registry {
            let client = live.as_ref().map(|live| live.cluster.clone());
            cluster.registries = Some(Registries::new(client)?);
        }
        Ok(Self {
            values,
            user,
            cluster,
            live,
        })
    }

    pub fn evaluator<'a>(&'a self, set: &'a PolicySet) -> Evaluator<'a> {
        Evaluator::new(set, &self.values, &self.user, &self.cluster)
    }

    /// Makes the Namespaces among `objects` available to lookups. Labels from a Values file take
    /// precedence over theirs.
    pub fn add_namespaces<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) {
        for object in objects {
            if object.kind() != "Namespace" {
                continue;
            }
            let name = object.name();
            // The API server sets this label on every Namespace.
            let mut labels = object.labels().clone();
            labels
                .map_mut(&[])
                .insert(NAMESPACE_NAME_LABEL.into(), name.into());
            self.cluster.namespaces.push(object.clone());
            self.cluster
                .namespace_labels
                .entry(name.into())
                .or_insert(labels);
        }
    }

    /// Gets an object from the cluster or from `--target-resource`. It is null if there is none.
    pub fn existing_object(&self, id: &ObjectId) -> Value {
        let lookup = Lookup::Object(id.clone());
        let found = self
            .cluster
            .lookup_or_null(&lookup, &mut self.cluster.eval_context());
        Arc::unwrap_or_clone(found)
    }
}
