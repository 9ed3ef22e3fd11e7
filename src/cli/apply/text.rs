//! The results as text: Kyverno's lines, with the fields to fix listed under each failure.

use std::io::{self, Write};
use std::ptr;

use lintel_engine::eval::Status;

use super::Arguments;
use super::rows::{ResultRow, count_status, resource_path};
use crate::cli::terminal::{Colours, capitalize, format_table, sanitize};

pub fn write(
    out: &mut impl Write,
    rows: &[ResultRow],
    arguments: &Arguments,
    colours: Colours,
) -> io::Result<()> {
    if arguments.table {
        let cells = table_cells(rows, arguments);
        return write!(out, "{}", format_table(&cells, colours));
    }

    let violations: Vec<_> = rows
        .iter()
        .filter(|row| matches!(row.status, Status::Fail | Status::Warn | Status::Error))
        .collect();
    for group in violations.chunk_by(|left, right| share_heading(left, right)) {
        write_group(out, group, colours)?;
    }

    let counts: Vec<_> = Status::ALL
        .into_iter()
        .map(|status| format!("{}: {}", status.name(), count_status(rows, status)))
        .collect();
    // Kyverno's summary ends in a space, and scripts match the whole line.
    writeln!(out, "\n{} ", counts.join(", "))
}

fn share_heading(left: &ResultRow, right: &ResultRow) -> bool {
    ptr::eq(left.object(), right.object())
        && ptr::eq(left.finding.policy, right.finding.policy)
        && left.status == right.status
}

/// Writes rows that have the same object, policy and status.
fn write_group(out: &mut impl Write, rows: &[&ResultRow], colours: Colours) -> io::Result<()> {
    if let Some(first) = rows.first() {
        let outcome = match first.status {
            Status::Warn => format!("failed as audit {}", colours.result("warning")),
            Status::Error => format!("is in {}", colours.result("error")),
            _ => colours.result("failed"),
        };
        let policy = first.finding.policy.id.name();
        let resource = resource_path(first.object());
        writeln!(out, "policy {policy} -> resource {resource} {outcome}:")?;
    }
    for (number, row) in (1..).zip(rows) {
        let rule = row.finding.report_rule();
        writeln!(out, "{number} - {rule} {}", sanitize(&row.message()))?;
        for reason in row.reasons() {
            writeln!(out, "    {}", sanitize(&reason))?;
        }
    }
    writeln!(out)
}

fn table_cells(rows: &[ResultRow], arguments: &Arguments) -> Vec<Vec<String>> {
    let mut heading = vec!["ID", "POLICY", "RULE", "RESOURCE", "RESULT"];
    if arguments.detailed_results {
        heading.push("MESSAGE");
    }

    let mut table = vec![heading.into_iter().map(str::to_owned).collect()];
    for (id, row) in (1_usize..).zip(rows) {
        let mut cells = vec![
            id.to_string(),
            row.finding.policy.id.qualified_name(),
            row.finding.report_rule().to_owned(),
            resource_path(row.object()),
            capitalize(row.status.name()),
        ];
        if arguments.detailed_results {
            cells.push(row.message());
        }
        table.push(cells);
    }
    table
}
