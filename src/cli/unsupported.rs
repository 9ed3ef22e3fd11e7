//! Flags of Kyverno's `apply` and `test` that lintel does not support.

use anyhow::bail;

/// Hidden flags that are parsed only so that the error can name them, and not call them typos.
#[derive(clap::Args)]
pub struct UnsupportedFlags {
    #[arg(short = 'b', long, hide = true)]
    git_branch: Option<String>,
    #[arg(long, hide = true)]
    registry: bool,
    #[arg(long, hide = true)]
    generate_exceptions: bool,
}

impl UnsupportedFlags {
    /// Fails if any of the flags is set.
    pub fn reject(&self) -> anyhow::Result<()> {
        if self.git_branch.is_some() {
            bail!("lintel does not support --git-branch; clone the repository first");
        }
        if self.registry {
            bail!("lintel does not support --registry; give image data as values");
        }
        if self.generate_exceptions {
            bail!("lintel does not support --generate-exceptions");
        }
        Ok(())
    }
}
