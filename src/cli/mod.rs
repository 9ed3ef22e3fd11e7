//! The command line: one subcommand a file or folder. Data goes to standard output, all else to
//! standard error.

mod apply;
mod build;
mod dryrun;
mod explain;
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

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use lintel_object::STACK_SIZE;

use crate::server;

/// Admits, corrects and generates Kubernetes objects by policy.
#[derive(Parser)]
#[command(name = "lintel", version, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook and its workers
    Serve(Box<server::Arguments>),
    /// Apply policies to manifests, or to what is in a cluster
    Apply(Box<apply::Arguments>),
    /// Check that policies give the results that test files expect
    Test(test::Arguments),
    /// Show what a ConfigurationPolicy would find, and change
    Dryrun(Box<dryrun::Arguments>),
    /// Say why each rule passed, failed or did nothing for an object
    Explain(Box<explain::Arguments>),
    /// Show what a change of policies would newly deny, allow, change, generate or delete
    Impact(Box<impact::Arguments>),
    /// Render a kustomization
    Build(build::Arguments),
    /// Try JMESPath expressions
    #[command(subcommand)]
    Jp(jp::Command),
    /// Tell whether a cluster that runs Kyverno can switch to lintel
    Preflight(preflight::Arguments),
    /// Unlock a cluster: pause lintel and remove its webhooks
    Recover(recover::Arguments),
    /// Release lintel's finalizers and webhooks, before its chart is removed
    Uninstall(uninstall::Arguments),
    /// Print a completion script for a shell
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let command = Arguments::parse().command;
    let thread = std::thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(|| dispatch(command));
    let outcome = thread.map_err(anyhow::Error::from).and_then(|thread| {
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error
            .downcast_ref::<io::Error>()
            .is_none_or(|error| error.kind() != ErrorKind::BrokenPipe)
        {
            terminal::complain("error", format_args!("{error:#}"));
        }
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    // The server reads a few policy files, and should not keep a thread for each core of its node
    // to do that.
    let threads = if matches!(command, Command::Serve(_)) {
        1
    } else {
        0
    };
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_SIZE)
        .build_global()?;
    match command {
        Command::Serve(arguments) => runtime()?
            .block_on(server::run(*arguments))
            .map(|()| ExitCode::SUCCESS),
        Command::Recover(arguments) => runtime()?
            .block_on(recover::run(arguments))
            .map(|()| ExitCode::SUCCESS),
        Command::Uninstall(arguments) => runtime()?
            .block_on(uninstall::run(arguments))
            .map(|()| ExitCode::SUCCESS),
        Command::Preflight(arguments) => runtime()?.block_on(preflight::run(arguments)),
        Command::Apply(arguments) => apply::run(&arguments),
        Command::Test(arguments) => test::run(&arguments),
        Command::Dryrun(arguments) => dryrun::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Impact(arguments) => impact::run(&arguments),
        Command::Build(arguments) => build::run(&arguments).map(|()| ExitCode::SUCCESS),
        Command::Jp(command) => jp::run(command).map(|()| ExitCode::SUCCESS),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lintel", &mut script);
            Ok(io::stdout()
                .write_all(&script)
                .map(|()| ExitCode::SUCCESS)?)
        }
    }
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    /// More threads than this add memory, and no throughput that an API server could use.
    const MAX_THREADS: usize = 8;
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Arguments::command().debug_assert();
    }
}
