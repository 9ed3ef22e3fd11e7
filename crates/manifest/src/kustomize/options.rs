//! The choices that a user makes on the command line about how kustomizations are rendered.

use std::ffi::OsString;
use std::path::PathBuf;

/// How kustomizations are rendered. By default they read only their own files, and no program runs.
#[derive(Clone, Default)]
pub struct KustomizeOptions {
    pub load_restrictor: LoadRestrictor,
    /// The program that renders the trees that lintel cannot. If `None`, they are refused.
    pub command: Option<KustomizeCommand>,
}

/// Which files a kustomization may read.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum LoadRestrictor {
    /// Only those in or below its folder, so that a base cannot read the files of whoever uses it.
    #[default]
    RootOnly,
    None,
}

/// The user's `kustomize`.
#[derive(Clone)]
pub struct KustomizeCommand {
    pub program: PathBuf,
    /// Further arguments for `kustomize build`, such as `--enable-helm`.
    pub arguments: Vec<OsString>,
}
