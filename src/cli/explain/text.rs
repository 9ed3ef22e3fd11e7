//! Prints explanations as text: a heading for each rule, and below it the steps that decided.

use std::io::{self, Write};

use lintel_manifest::Location;

use super::explanation::{EXCLUDED, Edit, Explanation, Mismatch, RuleExplanation, Step};
use crate::cli::terminal::{Colours, sanitize};

/// Aligns details with the rule's name, which follows the result column.
const INDENT: &str = "          ";

pub fn write(
    out: &mut impl Write,
    explanations: &[Explanation],
    colours: Colours,
) -> io::Result<()> {
    let mut printer = Printer { out, colours };
    for (index, explanation) in explanations.iter().enumerate() {
        if index > 0 {
            writeln!(printer.out)?;
        }
        printer.write_explanation(explanation)?;
    }
    Ok(())
}

struct Printer<'a, W> {
    out: &'a mut W,
    colours: Colours,
}

impl<W: Write> Printer<'_, W> {
    fn write_explanation(&mut self, explanation: &Explanation) -> io::Result<()> {
        let request = format!("{} {}", explanation.operation, explanation.object);
        let request = self.colours.bold(&sanitize(&request));
        let outcome = if explanation.allowed {
            "admitted"
        } else {
            "denied"
        };
        let outcome = self.colours.result(outcome);
        let location = self.location_suffix(explanation.at.as_ref());
        writeln!(self.out, "{request} would be {outcome}{location}")?;

        let (excluded, applied): (Vec<_>, Vec<_>) = explanation
            .rules
            .iter()
            .partition(|rule| rule.result == EXCLUDED);
        for rule in applied.into_iter().chain(excluded) {
            self.write_rule(rule)?;
        }
        Ok(())
    }

    fn write_rule(&mut self, rule: &RuleExplanation) -> io::Result<()> {
        let result = self.colours.result(&format!("{:8}", rule.result));
        let name = format!("{}/{}", rule.policy, rule.rule);
        let name = self.colours.bold(&sanitize(name.trim_end_matches('/')));
        let consequence = match rule.result {
            _ if rule.denies => " (denies)",
            "fail" | "warn" | "error" => " (does not deny)",
            _ => "",
        };
        let location = self.location_suffix(rule.at.as_ref());
        writeln!(self.out, "\n{result}  {name}{consequence}{location}")?;

        for step in &rule.steps {
            self.write_step(step)?;
        }
        // The message of a passing rule adds nothing to its heading.
        if rule.result != "pass" && !rule.message.is_empty() {
            self.write_line(&rule.message, None)?;
        }
        for mismatch in &rule.differences {
            self.write_mismatch(mismatch)?;
        }
        for edit in &rule.writes {
            self.write_edit(edit)?;
        }
        Ok(())
    }

    fn write_step(&mut self, step: &Step) -> io::Result<()> {
        let prefix = match &step.exception {
            Some(key) => format!("exception {key}: "),
            None => String::new(),
        };
        let outcome = match step.holds {
            Some(true) => " holds",
            Some(false) => " does not hold",
            None => "",
        };
        let text = format!("{prefix}{}{outcome}: {}", step.topic, step.text);
        self.write_line(&text, step.at.as_ref())?;
        if let Some(key) = &step.expression {
            writeln!(self.out, "{INDENT}  its key is {}", sanitize(key))?;
        }
        Ok(())
    }

    fn write_mismatch(&mut self, mismatch: &Mismatch) -> io::Result<()> {
        self.write_line(&mismatch.text, None)?;
        let mut locations = Vec::new();
        if let Some(location) = &mismatch.at {
            locations.push(format!("found at {location}"));
        }
        if let Some(location) = &mismatch.policy_at {
            locations.push(format!("wanted at {location}"));
        }
        if !locations.is_empty() {
            let text = self.colours.dimmed(&sanitize(&locations.join(", ")));
            writeln!(self.out, "{INDENT}  {text}")?;
        }
        Ok(())
    }

    fn write_edit(&mut self, edit: &Edit) -> io::Result<()> {
        let mut heading = format!("{}s {}", edit.verb, edit.object);
        let Some(diff) = &edit.diff else {
            if !edit.paths.is_empty() {
                heading += &format!(" at {}", edit.paths.join(", "));
            }
            return self.write_line(&format!("{heading}, with values that are hidden"), None);
        };

        self.write_line(&format!("{heading}:"), None)?;
        // The line numbers in hunk headers refer to no file. So the first header is dropped, and
        // the others become an ellipsis.
        for line in diff.lines().skip(1) {
            let line = if line.starts_with("@@") { " ..." } else { line };
            writeln!(self.out, "{INDENT}  {}", self.colours.diff_line(line))?;
        }
        Ok(())
    }

    fn write_line(&mut self, text: &str, location: Option<&Location>) -> io::Result<()> {
        let location = self.location_suffix(location);
        writeln!(self.out, "{INDENT}{}{location}", sanitize(text))
    }

    fn location_suffix(&self, location: Option<&Location>) -> String {
        let Some(location) = location else {
            return String::new();
        };
        let text = sanitize(&location.to_string());
        format!("  {}", self.colours.dimmed(&text))
    }
}
