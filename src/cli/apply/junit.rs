//! The results as JUnit XML, with a suite for each policy and a case for each rule and object.

use std::collections::BTreeMap;
use std::io::{self, Write};

use lintel_engine::eval::Status;
use lintel_engine::model::PolicyId;
use lintel_object::FieldPath;

use super::rows::{ResultRow, count_status, resource_path};
use crate::cli::markup::escape_xml;

pub fn write(out: &mut impl Write, rows: &[ResultRow]) -> io::Result<()> {
    let all_rows: Vec<_> = rows.iter().collect();
    let mut suites = BTreeMap::<&PolicyId, Vec<&ResultRow>>::new();
    for row in rows {
        suites.entry(&row.finding.policy.id).or_default().push(row);
    }

    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    let counts = count_attributes(&all_rows);
    writeln!(out, r#"<testsuites name="lintel" {counts}>"#)?;
    for (policy, rows) in suites {
        let name = escape_xml(policy.storage_key());
        let counts = count_attributes(&rows);
        writeln!(out, r#" <testsuite name="{name}" {counts}>"#)?;
        for row in rows {
            write_case(out, row)?;
        }
        writeln!(out, " </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn count_attributes(rows: &[&ResultRow]) -> String {
    let count = |status| count_status(rows.iter().copied(), status);
    format!(
        r#"tests="{}" failures="{}" errors="{}" skipped="{}""#,
        rows.len(),
        count(Status::Fail),
        count(Status::Error),
        count(Status::Skip)
    )
}

fn write_case(out: &mut impl Write, row: &ResultRow) -> io::Result<()> {
    let finding = row.finding;
    let class = escape_xml(&format!("{}.{}", finding.policy.id, finding.rule.name));
    let name = escape_xml(&resource_path(row.object()));
    write!(out, r#"  <testcase classname="{class}" name="{name}""#)?;
    if finding.is_failure_or_error()
        && let Some(location) = row.location(&FieldPath::ROOT)
    {
        let file = escape_xml(&location.file);
        write!(out, r#" file="{file}" line="{}""#, location.line)?;
    }

    let message = || escape_xml(&row.message());
    let reasons = || escape_xml(&row.reasons().join("\n"));
    let body = match row.status {
        Status::Pass => return writeln!(out, "/>"),
        Status::Skip => format!(r#"<skipped message="{}"/>"#, message()),
        // JUnit has no element for warnings, and a warning must not fail the run.
        Status::Warn => format!("<system-out>{}\n{}</system-out>", message(), reasons()),
        Status::Fail => format!(
            r#"<failure message="{}">{}</failure>"#,
            message(),
            reasons()
        ),
        Status::Error => format!(r#"<error message="{}">{}</error>"#, message(), reasons()),
    };
    writeln!(out, ">{body}</testcase>")
}
