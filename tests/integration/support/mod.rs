//! Running lintel and the programs around it.

mod control_plane;
mod gate;
mod installed;
mod relay;
mod server;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub use self::control_plane::ControlPlane;
pub use self::gate::Gate;
pub use self::installed::{Installed, helm};
pub use self::relay::{Fault, Relay};
pub use self::server::{Server, review};

pub const LINTEL: &str = env!("CARGO_BIN_EXE_lintel");
/// Generous, as it only bounds how long a failure takes.
const PATIENCE: Duration = Duration::from_secs(90);

/// A path in the repository.
pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Standard error, of a run that must have failed.
    #[track_caller]
    pub fn refused(self) -> String {
        assert_ne!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stderr
    }
}

pub fn run(command: &mut Command, stdin: &str) -> Ran {
    // Most of the tests' time goes to Kubernetes' own programs, which are a seventh faster with
    // more memory.
    command.env("GOGC", "400");
    let spawned = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let mut pipe = child.stdin.take().unwrap();
    let stdin = stdin.to_owned();
    std::thread::spawn(move || pipe.write_all(stdin.as_bytes()));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// A program that `scripts/tools` finds or installs.
pub fn tool(program: &str) -> Command {
    let path = run(Command::new(project("scripts/tools")).arg(program), "").ok();
    let mut command = Command::new(program);
    command.env("PATH", path.trim());
    command
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        // An attempt is often a kubectl, and must leave the cores to what it waits for.
        std::thread::sleep(
            (began.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(1)),
        );
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts.iter() {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

pub fn yaml(text: &str) -> serde_json::Value {
    serde_saphyr::from_str(text).unwrap()
}

/// A ClusterPolicy with one rule, named `r`, for one kind.
pub fn policy(name: &str, settings: &str, kind: &str, rule: &str) -> String {
    let rules =
        format!("[{{name: r, match: {{any: [{{resources: {{kinds: [{kind}]}}}}]}}, {rule}}}]");
    format!(
        "---\napiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {{name: {name}}}\nspec: {{rules: {rules}, {settings}}}\n"
    )
}

/// A scratch folder that commands run in.
pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in files.iter() {
            folder.write(name, text);
        }
        folder
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs lintel with arguments that are split at spaces. `EXAMPLES` stands for the project's
    /// examples.
    pub fn lintel(&self, arguments: &str, stdin: &str) -> Ran {
        run(&mut self.command(arguments), stdin)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(LINTEL);
        command.current_dir(self.root()).args(
            arguments
                .split_whitespace()
                .map(|word| word.replace("EXAMPLES", &project("examples"))),
        );
        command
    }
}

pub fn free_address() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
}

pub fn fetch(url: &str) -> Ran {
    run(tool("curl").args(["-sS", "--fail", url]), "")
}

/// The sum of the series of a metric that have all of `labels`, each written as `name="value"`.
pub fn sum_of(metrics: &str, name: &str, labels: &[&str]) -> f64 {
    let is_meant = |line: &&str| {
        line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|it| line.contains(it))
    };
    metrics
        .lines()
        .filter(is_meant)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

/// Runs `step` over and over while `work` runs, and gives how often that was.
pub fn meanwhile(step: impl Fn() + Sync, work: impl FnOnce()) -> usize {
    let (running, stopped) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let step = &step;
        let is_running = move || stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty);
        let steps = scope.spawn(move || std::iter::from_fn(|| is_running().then(step)).count());
        // Moved here, so that a panic of `work` stops the steps too.
        let running = running;
        work();
        drop(running);
        steps.join().unwrap()
    })
}

/// A policy, and a request that it denies and one that it admits.
pub struct TeamRule;

impl TeamRule {
    pub const DENIED: &str = "create configmap nameless --dry-run=server";
    pub const ADMITTED: &str = "create configmap team-a --dry-run=server";

    pub fn policy() -> String {
        policy(
            "teams",
            "",
            "ConfigMap",
            "validate: {failureAction: Enforce, pattern: {metadata: {name: team-* | kube-*}}}",
        )
    }

    #[track_caller]
    pub fn assert_in_force(cluster: &ControlPlane) {
        assert_has(
            &cluster.kubectl(Self::DENIED).refused(),
            &["was blocked due to the following policies"],
        );
        cluster.kubectl(Self::ADMITTED).ok();
    }
}

/// The CRD of the namespaced kind `example.com/v1` Widget.
pub const WIDGETS: &str =
    "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
    spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
        versions: [{name: v1, served: true, storage: true,
            schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";
