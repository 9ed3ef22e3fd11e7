//! An account for people: a heading for each rule, and below it what decided.

use std::io::{self, Write};

use lintel_manifest::Location;

use super::account::{Account, EXCLUDED, Edit, RuleAccount, Step};
use crate::cli::terminal::{Colours, plain};

const INDENT: &str = "          ";

pub fn write(out: &mut impl Write, accounts: &[Account], colours: Colours) -> io::Result<()> {
    let mut page = Page { out, colours };
    for (position, account) in accounts.iter().enumerate() {
        let heading = colours.strong(&plain(&format!("{} {}", account.operation, account.object)));
        let gap = if position > 0 { "\n" } else { "" };
        let outcome = if account.allowed {
            "admitted"
        } else {
            "denied"
        };
        writeln!(
            page.out,
            "{gap}{heading} would be {}{}",
            colours.result(outcome),
            page.place(&account.at)
        )?;
        // Those that had something to say come first.
        let (silent, others): (Vec<_>, Vec<_>) = account
            .rules
            .iter()
            .partition(|rule| rule.result == EXCLUDED);
        others
            .into_iter()
            .chain(silent)
            .try_for_each(|rule| page.rule(rule))?;
    }
    Ok(())
}

struct Page<'a, W> {
    out: &'a mut W,
    colours: Colours,
}

impl<W: Write> Page<'_, W> {
    fn place(&self, place: &Option<Location>) -> String {
        place
            .as_ref()
            .map(|place| format!("  {}", self.colours.faint(&plain(&place.to_string()))))
            .unwrap_or_default()
    }

    fn line(&mut self, text: &str, place: &Option<Location>) -> io::Result<()> {
        writeln!(self.out, "{INDENT}{}{}", plain(text), self.place(place))
    }

    fn rule(&mut self, rule: &RuleAccount) -> io::Result<()> {
        let name = plain(format!("{}/{}", rule.policy, rule.rule).trim_end_matches('/'));
        let weight = match rule.result {
            _ if rule.denies => " (denies)",
            "fail" | "warn" | "error" => " (does not deny)",
            _ => "",
        };
        let result = self.colours.result(&format!("{:8}", rule.result));
        writeln!(
            self.out,
            "\n{result}  {}{weight}{}",
            self.colours.strong(&name),
            self.place(&rule.at)
        )?;
        rule.steps.iter().try_for_each(|step| self.step(step))?;
        // That of a rule which passes says no more than its heading.
        if rule.result != "pass" && !rule.message.is_empty() {
            self.line(&rule.message, &None)?;
        }
        for difference in &rule.differences {
            self.line(&difference.text, &None)?;
            let places = [
                ("found at", &difference.at),
                ("wanted at", &difference.policy_at),
            ];
            let places: Vec<_> = places
                .iter()
                .filter_map(|(words, at)| Some(format!("{words} {}", at.as_ref()?)))
                .collect();
            if !places.is_empty() {
                writeln!(
                    self.out,
                    "{INDENT}  {}",
                    self.colours.faint(&plain(&places.join(", ")))
                )?;
            }
        }
        rule.writes.iter().try_for_each(|edit| self.edit(edit))
    }

    fn step(&mut self, step: &Step) -> io::Result<()> {
        let exception = step
            .exception
            .as_ref()
            .map(|key| format!("exception {key}: "))
            .unwrap_or_default();
        let outcome = step
            .holds
            .map_or("", |holds| if holds { " holds" } else { " does not hold" });
        self.line(
            &format!("{exception}{}{outcome}: {}", step.topic, step.text),
            &step.at,
        )?;
        step.expression
            .iter()
            .try_for_each(|key| writeln!(self.out, "{INDENT}  its key is {}", plain(key)))
    }

    fn edit(&mut self, edit: &Edit) -> io::Result<()> {
        let heading = format!("{}s {}", edit.verb, edit.object);
        let Some(diff) = &edit.diff else {
            let paths = if edit.paths.is_empty() {
                String::new()
            } else {
                format!(" at {}", edit.paths.join(", "))
            };
            return self.line(
                &format!("{heading}{paths}, with values that are hidden"),
                &None,
            );
        };
        self.line(&format!("{heading}:"), &None)?;
        // The line numbers are those of no file.
        for line in diff
            .lines()
            .skip(1)
            .map(|line| if line.starts_with("@@") { " ..." } else { line })
        {
            writeln!(self.out, "{INDENT}  {}", self.colours.diff_line(line))?;
        }
        Ok(())
    }
}
