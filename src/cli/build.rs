//! `lintel build`: prints the same objects as `kustomize build`. The flags for kustomizations are
//! shared with the other commands that read them.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use lintel_manifest::{KustomizeCommand, KustomizeOptions, LoadRestrictor};
use lintel_object::yaml;
use rayon::prelude::*;

const HEADING: &str = "Kustomizations";
const PROGRAM: &str = "kustomize";

/// The flags of `lintel build`.
#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that contains a kustomization.yaml
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,

    #[command(flatten)]
    kustomize: KustomizeFlags,
}

/// The flags that say how kustomizations are rendered.
#[derive(clap::Args)]
pub struct KustomizeFlags {
    /// Whether a kustomization may read files outside its own folder
    #[arg(long, value_name = "RULE", default_value = "LoadRestrictionsRootOnly")]
    #[arg(help_heading = HEADING)]
    load_restrictor: LoadRestrictions,

    /// Run your kustomize on a kustomization that needs a remote base, Helm or a plugin
    #[arg(long, value_name = "PROGRAM", help_heading = HEADING)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = PROGRAM)]
    run_kustomize: Option<PathBuf>,

    /// Let your kustomize render Helm charts; implies --run-kustomize
    #[arg(long, help_heading = HEADING)]
    enable_helm: bool,

    /// An argument for your kustomize, such as --enable-alpha-plugins; implies --run-kustomize
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = HEADING)]
    kustomize_arg: Vec<OsString>,
}

/// The values of `--load-restrictor`, as kustomize spells them.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LoadRestrictions {
    #[value(name = "LoadRestrictionsRootOnly")]
    RootOnly,
    #[value(name = "LoadRestrictionsNone")]
    None,
}

impl LoadRestrictions {
    /// Returns options with this restriction, under which no program runs.
    pub fn options(self) -> KustomizeOptions {
        let load_restrictor = match self {
            Self::RootOnly => LoadRestrictor::RootOnly,
            Self::None => LoadRestrictor::None,
        };
        KustomizeOptions {
            load_restrictor,
            command: None,
        }
    }
}

impl KustomizeFlags {
    pub fn options(&self) -> KustomizeOptions {
        let mut arguments = self.kustomize_arg.clone();
        if self.enable_helm {
            arguments.push("--enable-helm".into());
        }
        let implied = (!arguments.is_empty()).then(|| PROGRAM.into());
        let program = self.run_kustomize.clone().or(implied);
        KustomizeOptions {
            command: program.map(|program| KustomizeCommand { program, arguments }),
            ..self.load_restrictor.options()
        }
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let objects = lintel_manifest::render(&arguments.folder, &arguments.kustomize.options())?;
    let documents: Vec<_> = objects
        .into_par_iter()
        .map(|object| yaml::write(&object.value))
        .collect();
    io::stdout().write_all(documents.join("---\n").as_bytes())?;
    Ok(())
}
