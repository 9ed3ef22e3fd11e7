//! The flags by which `apply`, `explain` and `impact` learn what a cluster would know, or join one.

use std::path::PathBuf;

use lintel_engine::model::PolicySet;
use lintel_expr::lookup::Lookup;
use lintel_object::{Fields, ObjectId};
use serde_json::Value;

use super::{Evaluator, Live, OfflineCluster, User, Values};

#[derive(clap::Args)]
pub struct Flags {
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

    /// Objects for the `params` of policies in CEL
    #[arg(
        long,
        alias = "parameter-resources",
        value_name = "PATH",
        value_delimiter = ','
    )]
    parameter_resource: Vec<PathBuf>,

    /// CustomResourceDefinitions, which say how an apply configuration merges the lists of their
    /// kinds
    #[arg(
        long,
        alias = "crd-paths",
        value_name = "PATH",
        value_delimiter = ',',
        conflicts_with = "cluster"
    )]
    crd_path: Vec<PathBuf>,

    /// A Context file: the objects and images that policies in CEL look up
    #[arg(long, value_name = "FILE")]
    context_file: Option<PathBuf>,

    /// A Values file: variables, lookups and namespace labels
    #[arg(short = 'f', long, value_name = "FILE")]
    values_file: Option<PathBuf>,

    /// Give a variable a value
    #[arg(short, long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = assignment)]
    set: Vec<(String, String)>,

    /// A UserInfo file: who is asking
    #[arg(short, long, value_name = "FILE")]
    userinfo: Option<PathBuf>,

    /// Read objects from the current cluster, and look things up there. Nothing is changed
    #[arg(short, long)]
    pub cluster: bool,

    /// With --cluster, only the objects of this namespace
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

    /// With --cluster, the context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().into(), value.trim().into()))
        .ok_or("write NAME=VALUE")
}

pub struct Environment {
    values: Values,
    pub user: User,
    pub world: OfflineCluster,
    /// Last, as the world's lookups run on its runtime.
    pub live: Option<Live>,
}

impl Environment {
    pub fn new(flags: &Flags) -> anyhow::Result<Self> {
        let mut values = Values::read(flags.values_file.as_ref())?;
        let user = User::read(flags.userinfo.as_ref())?;
        values.global_values.extend(
            flags
                .set
                .iter()
                .map(|(name, value)| (name.clone(), value.as_str().into())),
        );
        let objects = super::objects(lintel_manifest::read_objects(
            &[&flags.target_resource[..], &flags.parameter_resource].concat(),
        )?);
        let mut world = OfflineCluster::new(&values, objects);
        world.definitions = super::objects(lintel_manifest::read_objects(&flags.crd_path)?);
        flags
            .context_file
            .iter()
            .try_for_each(|file| world.learn(file))?;
        let live = flags
            .cluster
            .then(|| Live::join(flags, &mut world))
            .transpose()?;
        Ok(Self {
            values,
            user,
            world,
            live,
        })
    }

    pub fn evaluator<'a>(&'a self, set: &'a PolicySet) -> Evaluator<'a> {
        Evaluator {
            set,
            values: &self.values,
            user: &self.user,
            world: &self.world,
        }
    }

    /// Has the Namespaces among some manifests give their labels, unless values do.
    pub fn learn_namespaces<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) {
        for namespace in objects.into_iter().filter(|it| it.kind() == "Namespace") {
            let mut labels = namespace.labels().clone();
            labels.map_mut(&[]).insert(
                "kubernetes.io/metadata.name".into(),
                namespace.name().into(),
            );
            self.world.namespaces.push(namespace.clone());
            self.world
                .namespace_labels
                .entry(namespace.name().into())
                .or_insert(labels);
        }
    }

    /// An object of the cluster or of `--target-resource`, or null.
    pub fn stored(&self, id: &ObjectId) -> Value {
        let found = self.world.resolve(&mut self.world.eval_context(), |cx| {
            cx.lookups.get(Lookup::Object(id.clone())).cloned()
        });
        found
            .map(std::sync::Arc::unwrap_or_clone)
            .unwrap_or_default()
    }
}
