//! Runs the user's `kustomize` on a tree that needs Helm, a plugin or the network.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::options::{KustomizeCommand, LoadRestrictor};
use super::parse_objects;
use crate::origin::RawDocument;
use crate::{Error, Item, Location, Origin};

/// The most that the program may print.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

/// Renders `folder` with `command`. kustomize does not say which line an object came from, so each
/// gets `cause`, the line that lintel could not render.
pub fn render(
    folder: &Path,
    command: &KustomizeCommand,
    load_restrictor: LoadRestrictor,
    cause: &Location,
) -> Result<Vec<Item>, Error> {
    let output =
        run(folder, command, load_restrictor).map_err(|error| Error::in_file(folder, error))?;
    let name = format!("the output of kustomize for {}", folder.display());
    let overlay: Arc<str> = folder.to_string_lossy().into();
    let origin = Origin::from_location(cause).rendered_by(&overlay);

    let mut objects = parse_objects(&RawDocument::split(&name, output))?;
    for object in &mut objects {
        object.origin = origin.clone();
    }
    Ok(objects)
}

/// Returns what the program prints. Its warnings and errors go straight to standard error.
fn run(
    folder: &Path,
    command: &KustomizeCommand,
    load_restrictor: LoadRestrictor,
) -> Result<String, String> {
    let program = command.program.display();
    let mut process = Command::new(&command.program);
    // kustomize cannot take a path that starts with `./` or `/` for a flag or a URL.
    process.arg("build").arg(Path::new(".").join(folder));
    if load_restrictor == LoadRestrictor::None {
        process.arg("--load-restrictor=LoadRestrictionsNone");
    }
    let mut child = process
        .args(&command.arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| {
            format!(
                "cannot run {program}: {error}; install it, or name it with \
                 --run-kustomize=PROGRAM"
            )
        })?;

    let output = read_output(child.stdout.take());
    if output.is_err() {
        // This fails only if the program has already ended.
        child.kill().ok();
    }
    let status = child.wait();
    let output = output.map_err(|error| format!("cannot read the output of {program}: {error}"))?;
    match status {
        Ok(status) if status.success() => Ok(output),
        Ok(status) => Err(format!("`{program} build` failed ({status})")),
        Err(error) => Err(format!("cannot wait for {program}: {error}")),
    }
}

fn read_output(pipe: Option<impl Read>) -> Result<String, String> {
    let mut pipe = pipe.ok_or("it has none")?.take(MAX_OUTPUT_BYTES + 1);
    let mut output = String::new();
    let result = pipe.read_to_string(&mut output);
    if pipe.limit() == 0 {
        return Err(format!("it is more than {MAX_OUTPUT_BYTES} bytes"));
    }
    result.map_err(|error| error.to_string())?;
    Ok(output)
}
