//! The report for a terminal, and for a pull request.

use std::io::{self, Write};

use lintel_manifest::Location;

use super::tally::{Group, Report, Row};
use crate::cli::markup::markdown as escaped;
use crate::cli::terminal::{Colours, counted, plain};

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_MARKDOWN: usize = 60_000;
const MAX_MARKDOWN_ROWS: usize = 25;

fn summary(report: &Report) -> String {
    let counts: Vec<_> = report
        .summary
        .iter()
        .map(|(effect, count)| format!("{count} {}", effect.words()))
        .collect();
    let counts = if counts.is_empty() {
        "no effect".into()
    } else {
        counts.join(", ")
    };
    format!("{} judged: {counts}.", counted(report.objects, "object"))
}

fn heading(group: &Group) -> String {
    let (first, rest) = group.effect.words().split_at(1);
    format!(
        "{}{rest}: policy {}, {}",
        first.to_uppercase(),
        group.policy,
        counted(group.objects, "object")
    )
}

fn workload(row: &Row) -> String {
    let count = if row.objects > 1 {
        format!(" ({} objects)", row.objects)
    } else {
        String::new()
    };
    format!("{} {}{count}", row.kind, row.name)
}

fn details(row: &Row) -> impl Iterator<Item = String> {
    let lines = row
        .details
        .iter()
        .map(|detail| placed(&detail.text, &detail.at));
    lines.chain((row.more_details > 0).then(|| format!("and {} more", row.more_details)))
}

fn placed(text: &str, place: &Option<Location>) -> String {
    place
        .as_ref()
        .map_or_else(|| text.into(), |place| format!("{text} ({place})"))
}

/// What to say of the objects of a group beyond those of the rows that are shown.
fn remainder(group: &Group, shown: usize) -> Option<String> {
    let left = group.objects
        - group
            .workloads
            .iter()
            .take(shown)
            .map(|row| row.objects)
            .sum::<usize>();
    (left > 0).then(|| format!("and {}", counted(left, "more object")))
}

pub fn text(out: &mut impl Write, report: &Report, colours: Colours) -> io::Result<()> {
    for group in &report.groups {
        writeln!(out, "{}", colours.strong(&plain(&heading(group))))?;
        for rows in group
            .workloads
            .chunk_by(|left, right| left.namespace == right.namespace)
        {
            match rows.first().map_or("", |row| &row.namespace) {
                "" => writeln!(out, "  cluster-wide")?,
                namespace => writeln!(out, "  namespace {}", plain(namespace))?,
            }
            for row in rows {
                writeln!(out, "    {}", plain(&workload(row)))?;
                details(row).try_for_each(|line| writeln!(out, "      {}", plain(&line)))?;
            }
        }
        remainder(group, usize::MAX)
            .iter()
            .try_for_each(|line| writeln!(out, "  {line}"))?;
        writeln!(out)?;
    }
    if !report.stale_exceptions.is_empty() {
        writeln!(out, "{}", colours.strong("Exceptions that lift nothing"))?;
        for stale in &report.stale_exceptions {
            writeln!(
                out,
                "  {}",
                plain(&placed(
                    &format!("{}: {}", stale.exception, stale.reason),
                    &stale.at
                ))
            )?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(report))
}

pub fn markdown(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut lines = vec!["### Policy impact".into(), String::new(), summary(report)];
    for group in &report.groups {
        lines.push(format!(
            "\n#### {}\n\n| Namespace | Workload | What |\n|---|---|---|",
            escaped(&heading(group))
        ));
        for row in group.workloads.iter().take(MAX_MARKDOWN_ROWS) {
            let details = details(row)
                .map(|line| escaped(&line))
                .collect::<Vec<_>>()
                .join("<br>");
            lines.push(format!(
                "| {} | {} | {details} |",
                escaped(&row.namespace),
                escaped(&workload(row))
            ));
        }
        lines.extend(remainder(group, MAX_MARKDOWN_ROWS).map(|line| format!("| | {line} | |")));
    }
    if !report.stale_exceptions.is_empty() {
        lines.push("\n#### Exceptions that lift nothing\n".into());
    }
    for stale in &report.stale_exceptions {
        lines.push(format!(
            "- {}",
            escaped(&placed(
                &format!("{}: {}", stale.exception, stale.reason),
                &stale.at
            ))
        ));
    }
    let mut room = MAX_MARKDOWN;
    for line in lines {
        let Some(left) = room.checked_sub(line.len() + 1) else {
            return writeln!(
                out,
                "\nThe rest would not fit a comment. The text and JSON outputs have it."
            );
        };
        room = left;
        writeln!(out, "{line}")?;
    }
    Ok(())
}
