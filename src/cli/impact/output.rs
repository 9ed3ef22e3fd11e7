//! Prints the report as text for a terminal, or as Markdown for a pull request comment.

use std::io::{self, Write};

use lintel_manifest::Location;

use super::exceptions::StaleException;
use super::tally::{Group, Report, WorkloadRow};
use crate::cli::markup::escape_markdown;
use crate::cli::terminal::{Colours, capitalize, pluralize, sanitize};

/// GitHub rejects a comment of more than 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;
const MAX_MARKDOWN_ROWS_PER_GROUP: usize = 25;

pub fn write_text(out: &mut impl Write, report: &Report, colours: Colours) -> io::Result<()> {
    for group in &report.groups {
        writeln!(out, "{}", colours.bold(&sanitize(&heading(group))))?;
        for rows in group
            .workloads
            .chunk_by(|left, right| left.namespace == right.namespace)
        {
            write_namespace(out, rows)?;
        }
        if let Some(line) = omitted_objects(group, group.workloads.len()) {
            writeln!(out, "  {line}")?;
        }
        writeln!(out)?;
    }

    if !report.stale_exceptions.is_empty() {
        writeln!(out, "{}", colours.bold("Exceptions that lift nothing"))?;
        for stale in &report.stale_exceptions {
            writeln!(out, "  {}", sanitize(&describe_stale(stale)))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(report))
}

/// Writes rows that have the same namespace.
fn write_namespace(out: &mut impl Write, rows: &[WorkloadRow]) -> io::Result<()> {
    match rows.first().map_or("", |row| &row.namespace) {
        "" => writeln!(out, "  cluster-wide")?,
        namespace => writeln!(out, "  namespace {}", sanitize(namespace))?,
    }
    for row in rows {
        writeln!(out, "    {}", sanitize(&workload_label(row)))?;
        for line in detail_lines(row) {
            writeln!(out, "      {}", sanitize(&line))?;
        }
    }
    Ok(())
}

/// Writes as many whole lines as fit in a comment.
pub fn write_markdown(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut total_bytes = 0;
    for line in markdown_lines(report) {
        total_bytes += line.len() + 1;
        if total_bytes > MAX_MARKDOWN_BYTES {
            return writeln!(
                out,
                "\nThe rest would not fit a comment. The text and JSON outputs have it."
            );
        }
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn markdown_lines(report: &Report) -> Vec<String> {
    let mut lines = vec!["### Policy impact".into(), String::new(), summary(report)];
    for group in &report.groups {
        lines.push(format!(
            "\n#### {}\n\n| Namespace | Workload | What |\n|---|---|---|",
            escape_markdown(&heading(group))
        ));
        for row in group.workloads.iter().take(MAX_MARKDOWN_ROWS_PER_GROUP) {
            let details: Vec<_> = detail_lines(row)
                .iter()
                .map(|line| escape_markdown(line))
                .collect();
            lines.push(format!(
                "| {} | {} | {} |",
                escape_markdown(&row.namespace),
                escape_markdown(&workload_label(row)),
                details.join("<br>")
            ));
        }
        if let Some(line) = omitted_objects(group, MAX_MARKDOWN_ROWS_PER_GROUP) {
            lines.push(format!("| | {line} | |"));
        }
    }

    if !report.stale_exceptions.is_empty() {
        lines.push("\n#### Exceptions that lift nothing\n".into());
    }
    for stale in &report.stale_exceptions {
        lines.push(format!("- {}", escape_markdown(&describe_stale(stale))));
    }
    lines
}

fn summary(report: &Report) -> String {
    let counts: Vec<_> = report
        .summary
        .iter()
        .map(|(effect, count)| format!("{count} {}", effect.description()))
        .collect();
    let counts = if counts.is_empty() {
        "no effect".into()
    } else {
        counts.join(", ")
    };
    format!("{} judged: {counts}.", pluralize(report.objects, "object"))
}

fn heading(group: &Group) -> String {
    let effect = capitalize(group.effect.description());
    let objects = pluralize(group.objects, "object");
    format!("{effect}: policy {}, {objects}", group.policy)
}

fn workload_label(row: &WorkloadRow) -> String {
    let mut label = format!("{} {}", row.kind, row.name);
    if row.objects > 1 {
        label += &format!(" ({} objects)", row.objects);
    }
    label
}

fn detail_lines(row: &WorkloadRow) -> Vec<String> {
    let mut lines: Vec<_> = row
        .details
        .iter()
        .map(|detail| with_location(&detail.text, detail.at.as_ref()))
        .collect();
    if row.more_details > 0 {
        lines.push(format!("and {} more", row.more_details));
    }
    lines
}

fn describe_stale(stale: &StaleException) -> String {
    let text = format!("{}: {}", stale.exception, stale.reason);
    with_location(&text, stale.at.as_ref())
}

fn with_location(text: &str, location: Option<&Location>) -> String {
    match location {
        Some(location) => format!("{text} ({location})"),
        None => text.into(),
    }
}

/// A line that counts the objects of a group that are not in its first `shown_rows` rows.
fn omitted_objects(group: &Group, shown_rows: usize) -> Option<String> {
    let rows = group.workloads.iter().take(shown_rows);
    let shown: usize = rows.map(|row| row.objects).sum();
    let omitted = group.objects - shown;
    (omitted > 0).then(|| format!("and {}", pluralize(omitted, "more object")))
}
