//! Prints test results as tables, JSON, YAML, Markdown or JUnit XML.

use std::io::{self, Write};
use std::slice;

use lintel_object::yaml;
use serde_json::{Map, Value};

use super::{Arguments, Suite, TestRow, Totals};
use crate::cli::markup::{escape_markdown, escape_xml};
use crate::cli::terminal::{Colours, format_table, sanitize};

/// The values of `--output-format`. Without the flag, each test file gets a table.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TestFormat {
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
    let Some(format) = arguments.output_format else {
        for suite in suites {
            write_table(out, suite, arguments, colours)?;
        }
        return Ok(());
    };
    let rows = visible_rows(suites, arguments);
    match format {
        TestFormat::Json => writeln!(out, "{:#}", records(&rows, arguments)),
        TestFormat::Yaml => write!(out, "{}", yaml::write(&records(&rows, arguments))),
        TestFormat::Markdown => write_markdown(out, &table_cells(&rows, arguments)),
        TestFormat::Junit => write_junit(out, suites),
    }
}

fn visible_rows<'a>(suites: &'a [Suite], arguments: &Arguments) -> Vec<&'a TestRow> {
    suites
        .iter()
        .flat_map(Suite::rows)
        .filter(|row| !(arguments.fail_only && row.is_ok))
        .collect()
}

fn column_names(arguments: &Arguments) -> Vec<String> {
    let mut names = vec![
        "ID", "POLICY", "RULE", "RESOURCE", "RESULT", "ACTUAL", "REASON",
    ];
    if arguments.detailed_results {
        names.push("MESSAGE");
    }
    names.into_iter().map(str::to_owned).collect()
}

fn row_cells(id: usize, row: &TestRow, arguments: &Arguments) -> Vec<String> {
    let result = if row.is_ok { "Pass" } else { "Fail" };
    let mut cells = vec![
        id.to_string(),
        row.policy.clone(),
        row.rule.clone(),
        row.resource.clone(),
        result.into(),
        row.actual.into(),
        row.reason.clone(),
    ];
    if arguments.detailed_results {
        cells.push(row.message.clone());
    }
    cells
}

/// The heading, followed by a line for each row.
fn table_cells(rows: &[&TestRow], arguments: &Arguments) -> Vec<Vec<String>> {
    let mut table = vec![column_names(arguments)];
    for (id, row) in (1..).zip(rows) {
        table.push(row_cells(id, row, arguments));
    }
    table
}

/// A map for each row, by column name. `ID` is a number, and all other values are strings.
fn records(rows: &[&TestRow], arguments: &Arguments) -> Value {
    let columns = column_names(arguments);
    let mut records = Vec::new();
    for (id, row) in (1..).zip(rows) {
        let mut record = Map::new();
        for (column, cell) in columns.iter().zip(row_cells(id, row, arguments)) {
            record.insert(column.clone(), cell.into());
        }
        record.insert("ID".into(), id.into());
        records.push(Value::Object(record));
    }
    Value::Array(records)
}

/// Writes the table of one test file, followed by the message or diff of each failure.
fn write_table(
    out: &mut impl Write,
    suite: &Suite,
    arguments: &Arguments,
    colours: Colours,
) -> io::Result<()> {
    let rows = visible_rows(slice::from_ref(suite), arguments);
    if rows.is_empty() {
        return Ok(());
    }
    let table = format_table(&table_cells(&rows, arguments), colours);
    write!(out, "\n{}\n\n{table}", suite.file.display())?;

    for (id, row) in (1..).zip(rows) {
        if row.is_ok {
            continue;
        }
        if !row.diff.is_empty() {
            writeln!(out, "\n{id}: {}", sanitize(&row.resource))?;
            for line in row.diff.lines() {
                writeln!(out, "{}", colours.diff_line(line))?;
            }
        } else if !row.message.is_empty() {
            writeln!(out, "\n{id}: {}", sanitize(&row.message))?;
        }
    }
    Ok(())
}

fn write_markdown(out: &mut impl Write, table: &[Vec<String>]) -> io::Result<()> {
    for (index, line) in table.iter().enumerate() {
        let cells: Vec<_> = line.iter().map(|cell| escape_markdown(cell)).collect();
        writeln!(out, "| {} |", cells.join(" | "))?;
        if index == 0 {
            writeln!(out, "|{}", "---|".repeat(line.len()))?;
        }
    }
    Ok(())
}

/// Lists every row, even with `--fail-only`. A file that could not be run is a case named `load`.
fn write_junit(out: &mut impl Write, suites: &[Suite]) -> io::Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {}>", count_attributes(suites))?;
    for suite in suites {
        let file = escape_xml(&suite.file.to_string_lossy());
        let counts = count_attributes(slice::from_ref(suite));
        writeln!(out, r#" <testsuite name="{file}" {counts}>"#)?;
        if let Err(error) = &suite.outcome {
            let message = escape_xml(&format!("{error:#}"));
            write!(out, r#"  <testcase classname="{file}" name="load">"#)?;
            writeln!(out, r#"<error message="{message}"/></testcase>"#)?;
        }
        for row in suite.rows() {
            write_junit_case(out, row)?;
        }
        writeln!(out, " </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn count_attributes(suites: &[Suite]) -> String {
    let Totals {
        passed,
        failed,
        errors,
    } = Totals::count(suites);
    let tests = passed + failed + errors;
    format!(r#"tests="{tests}" failures="{failed}" errors="{errors}""#)
}

fn write_junit_case(out: &mut impl Write, row: &TestRow) -> io::Result<()> {
    let class = escape_xml(&format!("{}.{}", row.policy, row.rule));
    let name = escape_xml(&row.resource);
    write!(out, r#"  <testcase classname="{class}" name="{name}">"#)?;
    if !row.is_ok {
        let reason = escape_xml(&row.reason);
        let body = escape_xml(&format!("{}\n{}", row.message, row.diff));
        write!(out, r#"<failure message="{reason}">{body}</failure>"#)?;
    }
    writeln!(out, "</testcase>")
}
