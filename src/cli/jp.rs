//! `lintel jp`: JMESPath as policies speak it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use lintel_expr::jmespath::{Query, functions};
use lintel_expr::{Error, Runtime};
use lintel_manifest::STDIN;
use lintel_object::{FieldError, FieldPath, yaml};
use serde_json::Value;

use super::offline::OfflineCluster;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Evaluate expressions over a JSON or YAML document
    Query {
        expressions: Vec<String>,
        /// The document
        #[arg(short, long, value_name = "FILE", default_value = STDIN)]
        input: PathBuf,
        /// Read an expression from a file
        #[arg(short, long, value_name = "FILE")]
        query: Vec<PathBuf>,
        /// Print JSON on one line
        #[arg(short, long)]
        compact: bool,
        /// Print a string without quotes
        #[arg(short, long)]
        unquoted: bool,
    },
    /// List the functions, or explain some
    Function { names: Vec<String> },
    /// Print the syntax trees of expressions
    Parse {
        expressions: Vec<String>,
        /// Read an expression from a file
        #[arg(short, long, value_name = "FILE")]
        file: Vec<PathBuf>,
    },
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match command {
        Command::Query {
            expressions,
            input,
            query,
            compact,
            unquoted,
        } => {
            if expressions.is_empty() && query.is_empty() && input.as_os_str() == STDIN {
                bail!("give an expression, as in `lintel jp query -i pod.yaml metadata.name`");
            }
            let queries = queries(expressions, query)?;
            let text = lintel_manifest::read_text(&input)?;
            let document = yaml::parse(&text)
                .map_err(|error| anyhow::anyhow!("{}:{}: {error}", input.display(), error.line))?;
            for query in queries {
                let text = match search(&query, &document)
                    .with_context(|| format!("cannot evaluate `{}`", query.source()))?
                {
                    Value::String(text) if unquoted => text,
                    value if compact => value.to_string(),
                    value => format!("{value:#}"),
                };
                writeln!(out, "# {}\n{text}", query.source())?;
            }
        }
        Command::Function { names } => {
            let mut all: Vec<_> = functions::all().collect();
            all.sort_by_key(|function| function.name());
            let known: Vec<_> = all.iter().map(|function| function.name()).collect();
            if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
                bail!(FieldError::unknown(
                    &FieldPath::ROOT,
                    "function",
                    name,
                    &known
                ));
            }
            for function in all.iter().filter(|function| {
                names.is_empty() || names.iter().any(|name| name == function.name())
            }) {
                writeln!(
                    out,
                    "Name: {}\n  Signature: {}\n  Note:      {}\n",
                    function.name(),
                    function.signature,
                    function.summary
                )?;
            }
        }
        Command::Parse { expressions, file } => {
            for query in queries(expressions, file)? {
                write!(out, "# {}\n{}", query.source(), query.outline())?;
            }
        }
    }
    Ok(())
}

/// With no expression and no file, one is read from standard input.
fn queries(mut expressions: Vec<String>, mut files: Vec<PathBuf>) -> anyhow::Result<Vec<Query>> {
    files.extend((expressions.is_empty() && files.is_empty()).then(|| STDIN.into()));
    for file in files {
        expressions.push(lintel_manifest::read_text(&file)?.trim().into());
    }
    expressions
        .iter()
        .map(|source| Query::compile(source).with_context(|| format!("bad JMESPath `{source}`")))
        .collect()
}

fn search(query: &Query, document: &Value) -> Result<Value, Error> {
    let world = OfflineCluster::default();
    world.resolve(&mut world.eval_context(), |cx| {
        let runtime = Runtime::new(cx, ["", ""]);
        match query
            .search(document, &runtime)
            .and_then(|found| found.into_owned(&runtime))
        {
            Err(Error::Need(need)) => Err(need),
            result => Ok(result),
        }
    })
}
