//! How things look to a person: colour, tables and progress. None of it shows in a pipe.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

#[derive(Clone, Copy)]
pub struct Colours(bool);

impl Colours {
    pub fn of(stream: &impl IsTerminal, is_declined: bool) -> Self {
        Self(
            stream.is_terminal()
                && !is_declined
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        )
    }

    fn paint(self, colour: AnsiColor, text: impl Display) -> String {
        self.styled(colour.on_default(), text)
    }

    fn styled(self, style: Style, text: impl Display) -> String {
        let style = if self.0 { style } else { Style::new() };
        format!("{style}{text}{style:#}")
    }

    /// Colours a result by its meaning.
    pub fn result(self, word: &str) -> String {
        match word.trim().to_lowercase().as_str() {
            "pass" | "admitted" => self.paint(AnsiColor::Green, word),
            "fail" | "failed" | "error" | "denied" => self.paint(AnsiColor::Red, word),
            "warn" | "warning" => self.paint(AnsiColor::Yellow, word),
            _ => word.into(),
        }
    }

    pub fn strong(self, text: &str) -> String {
        self.styled(Style::new().bold(), text)
    }

    pub fn faint(self, text: &str) -> String {
        self.styled(Style::new().dimmed(), text)
    }

    pub fn diff_line(self, line: &str) -> String {
        match line.chars().next() {
            Some('+') => self.paint(AnsiColor::Green, line),
            Some('-') => self.paint(AnsiColor::Red, line),
            _ => line.into(),
        }
    }
}

/// Writes each line of `message` to standard error, as an `error` or a `warning`.
pub fn complain(level: &str, message: impl Display) {
    let mut out = io::stderr().lock();
    let level = Colours::of(&out, false).result(level);
    for line in message.to_string().lines() {
        let _nowhere_left_to_report = writeln!(out, "{level}: {line}");
    }
}

/// Text from a manifest on one line, unable to move the cursor or change the colour.
pub fn plain(text: &str) -> String {
    text.trim()
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}

/// As in `1 object` and `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first row is the heading.
pub fn table(rows: &[Vec<String>], colours: Colours) -> String {
    let rows: Vec<Vec<String>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| plain(cell)).collect())
        .collect();
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| colours.result(&format!("{cell:width$}")))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A bar on standard error that appears only on a terminal, and only once the work has proved long.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(total: usize, unit: &str) -> Self {
        let style = ProgressStyle::with_template(&format!(
            "{{bar:40}} {{pos}}/{{len}} {unit}, {{eta}} left"
        ));
        let bar = ProgressBar::with_draw_target(Some(total as u64), ProgressDrawTarget::hidden());
        Self(bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
    }

    /// What was counted as one step has turned out to be this many.
    pub fn split_step(&self, steps: usize) {
        self.0.inc_length(steps as u64);
        self.0.dec_length(1);
    }

    pub fn advance(&self) {
        if self.0.is_hidden()
            && self.0.elapsed() > Duration::from_millis(500)
            && io::stderr().is_terminal()
        {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
