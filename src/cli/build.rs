//! `lintel build`: prints the same objects as `kustomize build`.

use std::io::{self, Write};
use std::path::PathBuf;

use lintel_object::yaml;
use rayon::prelude::*;

/// The flags of `lintel build`.
#[derive(clap::Args)]
pub struct Arguments {
    /// A folder that contains a kustomization.yaml
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let objects = lintel_manifest::render(&arguments.folder)?;
    let documents: Vec<_> = objects
        .into_par_iter()
        .map(|object| yaml::write(&object.value))
        .collect();
    io::stdout().write_all(documents.join("---\n").as_bytes())?;
    Ok(())
}
