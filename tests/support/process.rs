//! Runs programs and collects their output.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use super::{repo_path, supervisor, unindent};

pub const LINTEL: &str = env!("CARGO_BIN_EXE_lintel");

/// The result of a finished command.
#[derive(Debug)]
#[must_use]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn is_success(&self) -> bool {
        self.code == 0
    }

    /// Asserts that the command succeeded, and returns its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that the command failed, and returns its standard error.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_ne!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stderr
    }

    /// Like [`failure`](Self::failure), but on one line, because a denial folds long messages.
    #[track_caller]
    pub fn denial(self) -> String {
        let stderr = self.failure();
        stderr.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// Returns a command whose process, and all its descendants, end with the test process.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .process_group(supervisor::process_group())
        .stdin(Stdio::null());
    // Most CPU time goes to Kubernetes' own programs, many of which run at once. They use less with
    // one thread each and with fewer garbage collections.
    command
        .env("GOMAXPROCS", "1")
        .env("GOGC", "400")
        .env("GOMEMLIMIT", "640MiB");
    command
}

/// Runs a command to its end. `stdin` may be an indented raw string: see [`unindent`].
pub fn run(command: &mut Command, stdin: &str) -> Output {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));

    let mut pipe = child.stdin.take().unwrap();
    let stdin = unindent(stdin);
    std::thread::spawn(move || pipe.write_all(stdin.as_bytes()));

    let output = child.wait_with_output().unwrap();
    Output {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Returns a `PATH` that has the space-separated programs. `scripts/tools` installs missing ones.
pub fn tools_path(programs: &'static str) -> String {
    static PATHS: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());

    if let Some(path) = PATHS.lock().unwrap().get(programs) {
        return path.clone();
    }
    let mut script = command(repo_path("scripts/tools"));
    let printed = run(script.args(programs.split(' ')), "").success();
    let path = printed.trim().to_owned();
    PATHS.lock().unwrap().insert(programs, path.clone());
    path
}

/// Returns a command for a program that `scripts/tools` finds or installs.
pub fn tool(program: &'static str) -> Command {
    let mut command = command(program);
    command.env("PATH", tools_path(program));
    command
}

/// Runs Helm in the repository's root. The arguments are split at spaces.
pub fn helm(arguments: &str) -> Output {
    let mut helm = tool("helm");
    helm.current_dir(repo_path("."))
        .args(arguments.split_whitespace());
    run(&mut helm, "")
}

/// Sends a signal, such as `TERM`, to a process that the test started.
pub fn kill(signal: &str, pid: u32) {
    let line = format!("kill -{signal} {pid}");
    run(command("sh").args(["-c", &line]), "").success();
}
