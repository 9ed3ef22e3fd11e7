//! Cleans up after the test process, however it ends.
//!
//! Destructors do not run for statics, such as the pool of control planes, or when the test process
//! is killed. So every child joins one process group, and every scratch folder is below one root. A
//! shell waits for its standard input to close, which happens when the test process is gone, and
//! then kills the group and removes the root.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

const CLEAN_UP: &str = r#"
    read -r
    kill -KILL -- "-$1"
    rm -rf "$2" || { sleep 1; rm -rf "$2"; }
"#;

struct Supervisor {
    /// An idle process that keeps the process group in existence.
    group_leader: Child,
    scratch_root: PathBuf,
    /// Holds the writing end of the shell's standard input.
    _shell: Child,
}

static SUPERVISOR: LazyLock<Supervisor> = LazyLock::new(|| {
    let scratch_root = tempfile::TempDir::with_prefix("lintel-test-")
        .unwrap()
        .keep();
    let group_leader = detached("sleep").arg("86400").spawn().unwrap();
    let shell = detached("bash")
        .args(["-c", CLEAN_UP, "supervisor"])
        .arg(group_leader.id().to_string())
        .arg(&scratch_root)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    Supervisor {
        group_leader,
        scratch_root,
        _shell: shell,
    }
});

/// Returns a command that starts a new process group, so that Ctrl-C does not reach it.
fn detached(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

pub fn process_group() -> i32 {
    SUPERVISOR.group_leader.id().try_into().unwrap()
}

pub fn scratch_root() -> &'static Path {
    &SUPERVISOR.scratch_root
}
