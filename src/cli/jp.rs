//! `lintel jp`: JMESPath, with the functions that policies can use.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use lintel_expr::jmespath::{Query, functions};
use lintel_manifest::STDIN;
use lintel_object::{FieldError, FieldPath, yaml};
use serde_json::Value;

use super::offline::search;

/// The subcommands of `lintel jp`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Evaluate expressions against a JSON or YAML document
    Query(QueryArguments),
    /// Describe the named functions, or all of them
    Function { names: Vec<String> },
    /// Print the syntax trees of expressions
    Parse {
        expressions: Vec<String>,
        /// Read an expression from a file
        #[arg(short, long, value_name = "FILE")]
        file: Vec<PathBuf>,
    },
}

/// The flags of `lintel jp query`.
#[derive(clap::Args)]
pub struct QueryArguments {
    expressions: Vec<String>,
    /// The document to query
    #[arg(short, long, value_name = "FILE", default_value = STDIN)]
    input: PathBuf,
    /// Read an expression from a file
    #[arg(short, long, value_name = "FILE")]
    query: Vec<PathBuf>,
    /// Print JSON on one line
    #[arg(short, long)]
    compact: bool,
    /// Print a string result without quotes
    #[arg(short, long)]
    unquoted: bool,
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match command {
        Command::Query(arguments) => run_queries(&mut out, arguments),
        Command::Function { names } => describe_functions(&mut out, &names),
        Command::Parse { expressions, file } => {
            for query in compile_queries(expressions, file)? {
                write!(out, "# {}\n{}", query.source(), query.format_tree())?;
            }
            Ok(())
        }
    }
}

fn run_queries(out: &mut impl Write, arguments: QueryArguments) -> anyhow::Result<()> {
    let input = &arguments.input;
    let has_expression = !arguments.expressions.is_empty() || !arguments.query.is_empty();
    if !has_expression && input.as_os_str() == STDIN {
        bail!("give an expression, as in `lintel jp query -i pod.yaml metadata.name`");
    }
    let queries = compile_queries(arguments.expressions, arguments.query)?;
    let document = yaml::parse(&lintel_manifest::read_text(input)?)
        .map_err(|error| anyhow!("{}:{}: {error}", input.display(), error.line))?;

    for query in queries {
        let result = search(&query, &document)
            .with_context(|| format!("cannot evaluate `{}`", query.source()))?;
        let text = match result {
            Value::String(text) if arguments.unquoted => text,
            value if arguments.compact => value.to_string(),
            value => format!("{value:#}"),
        };
        writeln!(out, "# {}\n{text}", query.source())?;
    }
    Ok(())
}

fn describe_functions(out: &mut impl Write, names: &[String]) -> anyhow::Result<()> {
    let mut functions: Vec<_> = functions::all().collect();
    functions.sort_by_key(|function| function.name());
    let known: Vec<_> = functions.iter().map(|function| function.name()).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!(FieldError::unknown(
            &FieldPath::ROOT,
            "function",
            name,
            &known
        ));
    }

    for function in functions {
        if names.is_empty() || names.iter().any(|name| name == function.name()) {
            writeln!(
                out,
                "Name: {}\n  Signature: {}\n  Note:      {}\n",
                function.name(),
                function.signature,
                function.summary
            )?;
        }
    }
    Ok(())
}

/// Compiles the expressions, and one more from each file. If there are neither, it reads one
/// expression from standard input.
fn compile_queries(
    mut expressions: Vec<String>,
    mut files: Vec<PathBuf>,
) -> anyhow::Result<Vec<Query>> {
    if expressions.is_empty() && files.is_empty() {
        files.push(STDIN.into());
    }
    for file in files {
        expressions.push(lintel_manifest::read_text(&file)?.trim().into());
    }
    expressions
        .iter()
        .map(|source| Query::compile(source).with_context(|| format!("bad JMESPath `{source}`")))
        .collect()
}
