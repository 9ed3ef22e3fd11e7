//! Test results as tables for people, and in formats for tools.

use std::io::{self, Write};

use lintel_object::{Fields, yaml};
use serde_json::{Value, json};

use super::{Arguments, Row, Suite};
use crate::cli::markup::{self, xml};
use crate::cli::terminal::{self, Colours, plain};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Markdown,
    Junit,
}

pub fn write(
    out: &mut impl Write,
    suites: &[Suite],
    arguments: &Arguments,
    colours: Colours,
) -> io::Result<()> {
    let shown = |suite| shown(suite, arguments);
    let all = || suites.iter().flat_map(shown).collect::<Vec<_>>();
    let records = || {
        let mut lines = cells(&all(), arguments).into_iter();
        let heading = lines.next().unwrap_or_default();
        let record = |(line, id): (Vec<String>, usize)| {
            let mut record: Value = heading.iter().zip(line).collect();
            record.map_mut(&[]).insert("ID".into(), json!(id));
            record
        };
        lines.zip(1..).map(record).collect::<Value>()
    };
    match arguments.output_format {
        Some(Format::Json) => writeln!(out, "{:#}", records()),
        Some(Format::Yaml) => write!(out, "{}", yaml::write(&records())),
        Some(Format::Markdown) => markdown(out, &cells(&all(), arguments)),
        Some(Format::Junit) => junit(out, suites),
        None => suites
            .iter()
            .try_for_each(|suite| for_people(out, suite, &shown(suite), arguments, colours)),
    }
}

fn shown<'a>(suite: &'a Suite, arguments: &Arguments) -> Vec<&'a Row> {
    suite
        .rows
        .iter()
        .flatten()
        .filter(|row| !(arguments.fail_only && row.is_ok))
        .collect()
}

/// The heading, and a line for each row.
fn cells(rows: &[&Row], arguments: &Arguments) -> Vec<Vec<String>> {
    let heading = [
        "ID", "POLICY", "RULE", "RESOURCE", "RESULT", "ACTUAL", "REASON", "MESSAGE",
    ]
    .map(str::to_owned);
    let line = |(row, id): (&&Row, usize)| {
        let result = if row.is_ok { "Pass" } else { "Fail" };
        [
            &id.to_string(),
            &row.policy,
            &row.rule,
            &row.resource,
            result,
            row.actual,
            &row.reason,
            &row.message,
        ]
        .map(|cell: &str| cell.to_owned())
    };
    let columns = heading.len() - usize::from(!arguments.detailed_results);
    [heading]
        .into_iter()
        .chain(rows.iter().zip(1..).map(line))
        .map(|line| line.into_iter().take(columns).collect())
        .collect()
}

fn for_people(
    out: &mut impl Write,
    suite: &Suite,
    rows: &[&Row],
    arguments: &Arguments,
    colours: Colours,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    write!(
        out,
        "\n{}\n\n{}",
        suite.file.display(),
        terminal::table(&cells(rows, arguments), colours)
    )?;
    for (row, id) in rows
        .iter()
        .zip(1..)
        .filter(|(row, _)| !(row.is_ok || row.message.is_empty() && row.diff.is_empty()))
    {
        writeln!(
            out,
            "\n{id}: {}",
            plain(if row.diff.is_empty() {
                &row.message
            } else {
                &row.resource
            })
        )?;
        row.diff
            .lines()
            .try_for_each(|line| writeln!(out, "{}", colours.diff_line(line)))?;
    }
    Ok(())
}

fn markdown(out: &mut impl Write, lines: &[Vec<String>]) -> io::Result<()> {
    for (position, line) in lines.iter().enumerate() {
        writeln!(
            out,
            "| {} |",
            line.iter()
                .map(|cell| markup::markdown(cell))
                .collect::<Vec<_>>()
                .join(" | ")
        )?;
        if position == 0 {
            writeln!(out, "|{}", "---|".repeat(line.len()))?;
        }
    }
    Ok(())
}

fn junit(out: &mut impl Write, suites: &[Suite]) -> io::Result<()> {
    let totals = |suites: &[Suite]| {
        let rows = suites.iter().flat_map(|it| it.rows.iter().flatten());
        let errors = suites.iter().filter(|it| it.rows.is_err()).count();
        let failures = rows.clone().filter(|row| !row.is_ok).count();
        format!(
            r#"tests="{}" failures="{failures}" errors="{errors}""#,
            rows.count() + errors
        )
    };
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>",
        totals(suites)
    )?;
    for suite in suites {
        let file = xml(&suite.file.to_string_lossy());
        writeln!(
            out,
            r#" <testsuite name="{file}" {}>"#,
            totals(std::slice::from_ref(suite))
        )?;
        if let Err(error) = &suite.rows {
            writeln!(
                out,
                r#"  <testcase classname="{file}" name="load"><error message="{}"/></testcase>"#,
                xml(&format!("{error:#}"))
            )?;
        }
        for row in suite.rows.iter().flatten() {
            write!(
                out,
                r#"  <testcase classname="{}.{}" name="{}">"#,
                xml(&row.policy),
                xml(&row.rule),
                xml(&row.resource)
            )?;
            if !row.is_ok {
                write!(
                    out,
                    "<failure message=\"{}\">{}\n{}</failure>",
                    xml(&row.reason),
                    xml(&row.message),
                    xml(&row.diff)
                )?;
            }
            writeln!(out, "</testcase>")?;
        }
        writeln!(out, " </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}
