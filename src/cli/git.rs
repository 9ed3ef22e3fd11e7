//! Git URLs among the paths of `apply` and `test`. The user's `git` clones each into a temporary
//! folder, with the user's own configuration and credentials.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;

const HEADING: &str = "Git";
const DEFAULT_BRANCH: &str = "main";
const SCHEMES: [&str; 4] = ["https", "http", "ssh", "file"];

/// A credential helper that reads the environment, which keeps a password out of git's arguments.
const CREDENTIAL_HELPER: &str = r#"credential.helper=!f() { printf 'username=%s\npassword=%s\n' "$LINTEL_GIT_USERNAME" "$LINTEL_GIT_PASSWORD"; }; f"#;

/// The flags that say how Git URLs are read.
#[derive(clap::Args)]
pub struct GitFlags {
    /// The branch or tag of a Git URL. What follows the repository in the URL is then a path in
    /// it, and otherwise the branch [default: main]
    #[arg(short = 'b', long, value_name = "NAME", help_heading = HEADING)]
    git_branch: Option<String>,

    /// The user for a Git URL [default: as git is configured]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    username: Option<String>,

    /// The password or token for a Git URL
    #[arg(long, env = "LINTEL_GIT_PASSWORD", hide_env_values = true)]
    #[arg(value_name = "TEXT", help_heading = HEADING)]
    password: Option<String>,
}

/// A path in one branch of a repository.
#[derive(Debug, PartialEq)]
struct Source {
    repository: String,
    branch: String,
    path: String,
}

impl Source {
    /// Returns `None` if `text` is no URL. As in Kyverno, the repository is `HOST/OWNER/NAME`. It
    /// may also be any longer path that ends in `.git`.
    fn parse(text: &str, branch: Option<&str>) -> anyhow::Result<Option<Self>> {
        let Some((scheme, rest)) = text.split_once("://") else {
            return Ok(None);
        };
        ensure!(
            SCHEMES.contains(&scheme),
            "a Git URL starts with one of {}, not `{scheme}`",
            SCHEMES.join(", ")
        );

        let segments: Vec<_> = rest.trim_end_matches('/').split('/').collect();
        let marked_end = segments
            .iter()
            .skip(1)
            .position(|segment| segment.ends_with(".git"));
        let length = marked_end.map_or(3, |index| index + 2);
        let Some((repository, inside)) = segments.split_at_checked(length) else {
            bail!("write a Git URL as {scheme}://HOST/OWNER/REPOSITORY");
        };
        ensure!(
            !inside.contains(&".."),
            "the path in a Git URL cannot have `..`"
        );

        let inside = inside.join("/").trim_start_matches('/').to_owned();
        let (branch, path) = match branch {
            Some(branch) => (branch.into(), inside),
            None if inside.is_empty() => (DEFAULT_BRANCH.into(), inside),
            None => (inside, String::new()),
        };
        let repository = format!("{scheme}://{}", repository.join("/"));
        Ok(Some(Self {
            repository,
            branch,
            path,
        }))
    }

    /// The URL of the repository, without any user and password in it.
    fn shown_repository(&self) -> String {
        let (scheme, rest) = self.repository.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let host = authority.rsplit('@').next().unwrap_or(authority);
        format!("{scheme}://{host}/{path}")
    }
}

/// The clones that a command has made. Dropping this removes them.
pub struct Clones<'a> {
    flags: &'a GitFlags,
    clones: Vec<(Source, TempDir)>,
}

impl<'a> Clones<'a> {
    pub fn new(flags: &'a GitFlags) -> Self {
        Self {
            flags,
            clones: Vec::new(),
        }
    }

    /// Replaces each Git URL among `paths` with the path in its clone.
    pub fn localize(&mut self, paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
        let mut local = Vec::new();
        for path in paths {
            local.push(
                match Source::parse(&path.to_string_lossy(), self.flags.git_branch.as_deref())? {
                    Some(source) => self.local_path(source)?,
                    None => path.clone(),
                },
            );
        }
        Ok(local)
    }

    /// Returns the name under which a file is shown, which for one in a clone is a URL.
    pub fn shown(&self, file: PathBuf) -> PathBuf {
        for (source, folder) in &self.clones {
            if let Ok(inside) = file.strip_prefix(folder) {
                return Path::new(&source.shown_repository()).join(inside);
            }
        }
        file
    }

    fn local_path(&mut self, source: Source) -> anyhow::Result<PathBuf> {
        let shown = source.shown_repository();
        let missing = format!(
            "the branch {} of {shown} has no `{}`",
            source.branch, source.path
        );
        let is_same =
            |other: &Source| other.repository == source.repository && other.branch == source.branch;
        let path = if let Some((_, folder)) = self.clones.iter().find(|(other, _)| is_same(other)) {
            folder.path().join(&source.path)
        } else {
            let folder = self
                .clone_branch(&source)
                .with_context(|| format!("cannot clone the branch {} of {shown}", source.branch))?;
            let path = folder.path().join(&source.path);
            self.clones.push((source, folder));
            path
        };
        ensure!(path.exists(), missing);
        Ok(path)
    }

    /// What git has to say goes straight to standard error.
    fn clone_branch(&self, source: &Source) -> anyhow::Result<TempDir> {
        let folder = TempDir::with_prefix("lintel-git-")?;
        let mut git = Command::new("git");
        if let Some(password) = &self.flags.password {
            git.args(["-c", "credential.helper=", "-c", CREDENTIAL_HELPER])
                .env(
                    "LINTEL_GIT_USERNAME",
                    self.flags.username.as_deref().unwrap_or("git"),
                )
                .env("LINTEL_GIT_PASSWORD", password);
        }
        // Inside a Git hook, these name the user's own repository.
        for variable in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            git.env_remove(variable);
        }
        let status = git
            .args([
                "-c",
                "advice.detachedHead=false",
                "clone",
                "--quiet",
                "--depth=1",
            ])
            .arg(format!("--branch={}", source.branch))
            .args(["--", &source.repository])
            .arg(folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .status()
            .context("cannot run git; install it, or give a local copy")?;
        ensure!(
            status.success(),
            "git failed ({status}); if the URL ends in a path, name the branch with --git-branch"
        );
        Ok(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_url_is_the_branch_unless_a_flag_names_that() {
        let cases = [
            (
                "https://example.com/a/b",
                None,
                ["https://example.com/a/b", "main", ""],
            ),
            (
                "https://example.com/a/b/release/1/",
                None,
                ["https://example.com/a/b", "release/1", ""],
            ),
            (
                "https://example.com/a/b/c/d.yaml",
                Some("v1"),
                ["https://example.com/a/b", "v1", "c/d.yaml"],
            ),
            (
                "ssh://example.com/a/b/c.git//d",
                Some("v1"),
                ["ssh://example.com/a/b/c.git", "v1", "d"],
            ),
        ];
        for (url, branch, expected) in cases {
            let Source {
                repository,
                branch,
                path,
            } = Source::parse(url, branch).unwrap().unwrap();
            assert_eq!([repository, branch, path], expected);
        }
        assert_eq!(Source::parse("policies/a.yaml", None).unwrap(), None);
    }

    #[test]
    fn a_url_cannot_name_a_program_or_leave_its_repository() {
        for url in [
            "ext::sh -c x://a/b/c",
            "https://example.com/a",
            "https://example.com/a/b/../c",
        ] {
            assert!(Source::parse(url, Some("main")).is_err(), "{url}");
        }
    }

    #[test]
    fn credentials_in_a_url_are_not_shown() {
        let source = Source::parse("https://me:p@ss@example.com/a/b", None)
            .unwrap()
            .unwrap();
        assert_eq!(source.shown_repository(), "https://example.com/a/b");
    }
}
