//! Results for people: Kyverno's lines, and under each failure what to change.

use std::io::{self, Write};

use lintel_engine::eval::Status;
use lintel_object::Fields;
use serde_json::Value;

use super::{Arguments, Row};
use crate::cli::terminal::{self, Colours, plain};

pub fn resource_path(object: &Value) -> String {
    match object.kind() {
        "" => plain(object.name()),
        kind => plain(&format!("{}/{kind}/{}", object.namespace(), object.name())),
    }
}

pub fn results(
    out: &mut impl Write,
    rows: &[Row],
    arguments: &Arguments,
    colours: Colours,
) -> io::Result<()> {
    if arguments.table {
        return write!(out, "{}", table(rows, arguments.detailed_results, colours));
    }
    let faults: Vec<_> = rows
        .iter()
        .filter(|row| matches!(row.status, Status::Fail | Status::Warn | Status::Error))
        .collect();
    let group = |row: &Row| {
        (
            std::ptr::from_ref(&row.judgement.object),
            std::ptr::from_ref(row.finding.policy),
            row.status,
        )
    };
    for rows in faults.chunk_by(|left, right| group(left) == group(right)) {
        for (row, number) in rows.iter().zip(1..) {
            if number == 1 {
                let outcome = match row.status {
                    Status::Warn => format!("failed as audit {}", colours.result("warning")),
                    Status::Error => format!("is in {}", colours.result("error")),
                    _ => colours.result("failed"),
                };
                writeln!(
                    out,
                    "policy {} -> resource {} {outcome}:",
                    row.finding.policy.name,
                    resource_path(&row.judgement.object)
                )?;
            }
            writeln!(
                out,
                "{number} - {} {}",
                row.finding.report_rule(),
                plain(&row.message())
            )?;
            row.reasons()
                .iter()
                .try_for_each(|reason| writeln!(out, "    {}", plain(reason)))?;
        }
        writeln!(out)?;
    }
    let counts = Status::ALL.map(|status| {
        format!(
            "{}: {}",
            status.name(),
            rows.iter().filter(|row| row.status == status).count()
        )
    });
    // Kyverno's line ends in a space, and scripts match it whole.
    writeln!(out, "\n{} ", counts.join(", "))
}

fn table(rows: &[Row], has_messages: bool, colours: Colours) -> String {
    let heading = ["ID", "POLICY", "RULE", "RESOURCE", "RESULT", "MESSAGE"].map(str::to_owned);
    let line = |(row, id): (&Row, usize)| {
        let (first, rest) = row.status.name().split_at(1);
        let policy = row.finding.policy.title();
        let rule = row.finding.report_rule().to_owned();
        [
            id.to_string(),
            policy,
            rule,
            resource_path(&row.judgement.object),
            first.to_uppercase() + rest,
            row.message(),
        ]
    };
    let lines = [heading].into_iter().chain(rows.iter().zip(1..).map(line));
    terminal::table(
        &lines
            .map(|cells| {
                cells
                    .into_iter()
                    .take(if has_messages { 6 } else { 5 })
                    .collect()
            })
            .collect::<Vec<_>>(),
        colours,
    )
}
