//! `lintel build`: what `kustomize build` prints.

use std::io::{self, Write};
use std::path::PathBuf;

use lintel_object::yaml;
use rayon::prelude::*;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder with a kustomization.yaml
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let objects = lintel_manifest::render(&arguments.folder)?;
    let documents: Vec<_> = objects
        .into_par_iter()
        .map(|object| yaml::write(&object.value))
        .collect();
    Ok(io::stdout().write_all(documents.join("---\n").as_bytes())?)
}
