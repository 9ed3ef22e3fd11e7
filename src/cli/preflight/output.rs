//! Prints the findings of a preflight check.

use std::io::{self, Write};

use serde_json::json;

use super::{Finding, Topic};

/// Applies only to text. The JSON output has every finding.
const MAX_FINDINGS_PER_TOPIC: usize = 25;

/// The outcome of a preflight check.
pub(super) struct Report {
    /// The number of policies that lintel can run.
    pub policies: usize,
    pub compared_results: usize,
    /// Sorted by topic, with blockers first.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn blockers(&self) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.blocks)
            .count()
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let report = json!({
            "ready": self.blockers() == 0,
            "policies": self.policies,
            "comparedResults": self.compared_results,
            "findings": self.findings,
        });
        writeln!(out, "{report:#}")
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for findings in self
            .findings
            .chunk_by(|left, right| left.topic == right.topic)
        {
            write_topic(out, findings)?;
        }
        writeln!(
            out,
            "Policies that lintel can run: {}. Results compared with Kyverno's reports: {}.",
            self.policies, self.compared_results
        )?;
        match self.blockers() {
            0 => writeln!(out, "Ready to switch: yes"),
            count => writeln!(out, "Ready to switch: no. Lines marked `blocks`: {count}"),
        }
    }
}

fn write_topic(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    if let Some(first) = findings.first() {
        writeln!(out, "{}", heading(first.topic))?;
    }
    for finding in findings.iter().take(MAX_FINDINGS_PER_TOPIC) {
        let label = if finding.blocks { "blocks" } else { "note  " };
        let line = format!("{}: {}", finding.subject, finding.message);
        writeln!(out, "  {label}  {}", line.replace(char::is_control, " "))?;
    }
    if findings.len() > MAX_FINDINGS_PER_TOPIC {
        let omitted = findings.len() - MAX_FINDINGS_PER_TOPIC;
        writeln!(out, "  and {omitted} more, which `-o json` lists")?;
    }
    writeln!(out)
}

fn heading(topic: Topic) -> &'static str {
    match topic {
        Topic::Policy => "Policies that lintel would refuse",
        Topic::Permission => "Rights that lintel would lack",
        Topic::Verdict => "Verdicts that differ from Kyverno's reports",
        Topic::Setting => "Settings",
        Topic::Account => "What names Kyverno's service accounts",
        Topic::NativePolicy => "Native policies that Kyverno generated",
    }
}
