//! The results as JUnit XML: a suite for each policy, and a case for each rule and object.

use std::collections::BTreeMap;
use std::io::{self, Write};

use lintel_engine::eval::Status;
use lintel_object::FieldPath;

use super::Row;
use super::text::resource_path;
use crate::cli::markup::xml;

pub fn write(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let mut suites = BTreeMap::<&str, Vec<&Row>>::new();
    for row in rows.iter() {
        suites.entry(&row.finding.policy.key).or_default().push(row);
    }
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        r#"<testsuites name="lintel" {}>"#,
        totals(&Vec::from_iter(rows))
    )?;
    for (policy, rows) in suites {
        writeln!(
            out,
            r#" <testsuite name="{}" {}>"#,
            xml(policy),
            totals(&rows)
        )?;
        rows.into_iter().try_for_each(|row| case(out, row))?;
        writeln!(out, " </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn totals(rows: &[&Row]) -> String {
    let [failures, errors, skipped] = [Status::Fail, Status::Error, Status::Skip]
        .map(|status| rows.iter().filter(|row| row.status == status).count());
    format!(
        r#"tests="{}" failures="{failures}" errors="{errors}" skipped="{skipped}""#,
        rows.len()
    )
}

fn case(out: &mut impl Write, row: &Row) -> io::Result<()> {
    let class = xml(&format!(
        "{}.{}",
        row.finding.policy.key, row.finding.rule.name
    ));
    write!(
        out,
        r#"  <testcase classname="{class}" name="{}""#,
        xml(&resource_path(&row.judgement.object))
    )?;
    if let Some(place) = row
        .places
        .get(&FieldPath::ROOT)
        .filter(|_| row.finding.is_failure_or_error())
    {
        write!(out, r#" file="{}" line="{}""#, xml(&place.file), place.line)?;
    }
    let message = || xml(&row.message());
    let reasons = || xml(&row.reasons().join("\n"));
    match row.status {
        Status::Pass => return writeln!(out, "/>"),
        Status::Skip => write!(out, r#"><skipped message="{}"/>"#, message())?,
        // JUnit has no warnings, and one must not fail the run.
        Status::Warn => write!(
            out,
            "><system-out>{}\n{}</system-out>",
            message(),
            reasons()
        )?,
        Status::Fail => write!(
            out,
            r#"><failure message="{}">{}</failure>"#,
            message(),
            reasons()
        )?,
        Status::Error => write!(
            out,
            r#"><error message="{}">{}</error>"#,
            message(),
            reasons()
        )?,
    }
    writeln!(out, "</testcase>")
}
