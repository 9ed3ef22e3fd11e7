//! The command line. Each subcommand has its own file or folder.
//!
//! ```text
//! apply/, test/, explain/, impact/ --> offline/      evaluate manifests outside admission
//! recover.rs, uninstall.rs         --> release.rs    find an installed lintel
//! apply/, test/                    --> git.rs        clone the paths that are Git URLs
//! serve/                           --> server        only the flags are here
//! build.rs, create.rs, jp.rs, dryrun/, preflight/    stand alone
//! ```
//!
//! `terminal.rs` and `markup.rs` format output. Data goes to standard output, and everything else
//! goes to standard error.

mod apply;
mod build;
mod create;
mod dryrun;
mod explain;
mod git;
mod impact;
mod jp;
mod markup;
mod offline;
mod preflight;
mod recover;
mod release;
pub mod serve;
mod terminal;
mod test;
mod uninstall;
mod unsupported;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use lintel_object::STACK_SIZE;

use crate::server;

/// More threads would use more memory, for throughput that no API server could use.
const MAX_RUNTIME_THREADS: usize = 8;

/// Validates, mutates and generates Kubernetes objects according to policies.
#[derive(Parser)]
#[command(name = "lintel", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook and its controllers
    Serve(Box<server::Arguments>),
    /// Apply policies to manifests, or to the objects in a cluster
    Apply(Box<apply::Arguments>),
    /// Check that policies give the results that test files expect
    Test(Box<test::Arguments>),
    /// Show what a ConfigurationPolicy would report and change
    Dryrun(Box<dryrun::Arguments>),
    /// Explain why each rule passed, failed or did not apply to an object
    Explain(Box<explain::Arguments>),
    /// Show what a policy change would newly deny, allow, mutate, generate or delete
    Impact(Box<impact::Arguments>),
    /// Render a kustomization
    Build(build::Arguments),
    /// Print the skeleton of a test, a values file, an exception and more
    Create(Box<create::Arguments>),
    /// Evaluate and inspect JMESPath expressions
    #[command(subcommand)]
    Jp(jp::Command),
    /// Check whether a cluster that runs Kyverno can switch to lintel
    Preflight(preflight::Arguments),
    /// Unblock a cluster: pause lintel and remove its webhooks
    Recover(recover::Arguments),
    /// Remove lintel's finalizers and webhooks, before its chart is uninstalled
    Uninstall(uninstall::Arguments),
    /// Print a shell completion script
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
    /// Print the version
    Version,
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let error = match run_with_large_stack(Cli::parse().command) {
        Ok(code) => return code,
        Err(error) => error,
    };
    // A reader such as `head` closes the pipe once it has enough, which needs no message.
    let is_broken_pipe = error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe);
    if !is_broken_pipe {
        terminal::print_error(format_args!("{error:#}"));
    }
    ExitCode::FAILURE
}

fn run_with_large_stack(command: Command) -> anyhow::Result<ExitCode> {
    std::thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(|| dispatch(command))?
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    let mut pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE);
    // The server uses rayon only to read a few policy files, so it needs no thread for each core.
    if matches!(command, Command::Serve(_)) {
        pool = pool.num_threads(1);
    }
    pool.build_global()?;

    match command {
        // These commands choose their own exit code.
        Command::Apply(arguments) => return apply::run(&arguments),
        Command::Test(arguments) => return test::run(&arguments),
        Command::Dryrun(arguments) => return dryrun::run(&arguments),
        Command::Impact(arguments) => return impact::run(&arguments),
        Command::Preflight(arguments) => return new_runtime()?.block_on(preflight::run(arguments)),

        Command::Serve(arguments) => new_runtime()?.block_on(server::run(*arguments))?,
        Command::Recover(arguments) => new_runtime()?.block_on(recover::run(arguments))?,
        Command::Uninstall(arguments) => new_runtime()?.block_on(uninstall::run(arguments))?,
        Command::Explain(arguments) => explain::run(&arguments)?,
        Command::Build(arguments) => build::run(&arguments)?,
        Command::Create(arguments) => create::run(&arguments)?,
        Command::Version => writeln!(io::stdout(), "Version: {}", env!("CARGO_PKG_VERSION"))?,
        Command::Jp(command) => jp::run(command)?,
        Command::Completion { shell } => print_completion(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completion(shell: clap_complete::Shell) -> io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "lintel", &mut script);
    io::stdout().write_all(&script)
}

fn new_runtime() -> io::Result<tokio::runtime::Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_RUNTIME_THREADS))
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }
}
