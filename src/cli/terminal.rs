//! Output for people: colours, warnings, tables and progress bars. Colours and progress bars appear
//! only on a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// How long work must run before its progress bar appears.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);

/// Colours text for one output stream. `lintel dryrun` has its own `OcmColours` instead.
#[derive(Clone, Copy)]
pub struct Colours {
    is_enabled: bool,
}

impl Colours {
    /// Enables colours if `stream` is a terminal and `NO_COLOR` is unset or empty.
    pub fn detect(stream: &impl IsTerminal) -> Self {
        let is_allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            is_enabled: stream.is_terminal() && is_allowed,
        }
    }

    pub fn disabled_if(self, is_disabled: bool) -> Self {
        Self {
            is_enabled: self.is_enabled && !is_disabled,
        }
    }

    fn paint(self, colour: AnsiColor, text: &str) -> String {
        self.styled(colour.on_default(), text)
    }

    fn styled(self, style: Style, text: &str) -> String {
        let style = if self.is_enabled { style } else { Style::new() };
        format!("{style}{text}{style:#}")
    }

    /// Colours a word such as `pass` or `denied` by its meaning. Other text is left as it is.
    pub fn result(self, word: &str) -> String {
        match word.trim().to_lowercase().as_str() {
            "pass" | "admitted" => self.paint(AnsiColor::Green, word),
            "fail" | "failed" | "error" | "denied" => self.paint(AnsiColor::Red, word),
            "warn" | "warning" => self.paint(AnsiColor::Yellow, word),
            _ => word.into(),
        }
    }

    pub fn bold(self, text: &str) -> String {
        self.styled(Style::new().bold(), text)
    }

    pub fn dimmed(self, text: &str) -> String {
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

pub fn print_error(message: impl Display) {
    print_diagnostic("error", message);
}

pub fn print_warning(message: impl Display) {
    print_diagnostic("warning", message);
}

pub fn print_warnings(warnings: &[impl Display]) {
    for warning in warnings {
        print_warning(warning);
    }
}

/// Writes `message` to standard error, with `level` before each line.
fn print_diagnostic(level: &str, message: impl Display) {
    let mut stderr = io::stderr().lock();
    let level = Colours::detect(&stderr).result(level);
    for line in message.to_string().lines() {
        // If standard error is closed, there is nowhere to report that.
        let _ = writeln!(stderr, "{level}: {line}");
    }
}

/// Trims text and replaces its control characters with spaces, so that text from a manifest stays
/// on one line and cannot move the cursor or change the colour.
pub fn sanitize(text: &str) -> String {
    text.trim().replace(char::is_control, " ")
}

/// Formats a count with its noun, as in `1 object` and `2 objects`.
pub fn pluralize(count: usize, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}

pub fn capitalize(text: &str) -> String {
    let mut characters = text.chars();
    match characters.next() {
        Some(first) => first.to_uppercase().chain(characters).collect(),
        None => String::new(),
    }
}

/// Lays out rows in aligned columns. The first row is the heading.
pub fn format_table(rows: &[Vec<String>], colours: Colours) -> String {
    let rows: Vec<Vec<String>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| sanitize(cell)).collect())
        .collect();

    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }

    let mut table = String::new();
    for row in &rows {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| colours.result(&format!("{cell:width$}")))
            .collect();
        table.push_str(cells.join("  ").trim_end());
        table.push('\n');
    }
    table
}

/// A progress bar on standard error. It appears only on a terminal, after [`PROGRESS_DELAY`], and
/// is cleared when it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(total: usize, unit: &str) -> Self {
        let template = format!("{{bar:40}} {{pos}}/{{len}} {unit}, {{eta}} left");
        let style = ProgressStyle::with_template(&template)
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(Some(total as u64), ProgressDrawTarget::hidden());
        Self(bar.with_style(style))
    }

    /// Replaces one step of the total with `steps`, as when a document turns out to be a List.
    pub fn split_step(&self, steps: usize) {
        self.0.inc_length(steps as u64);
        self.0.dec_length(1);
    }

    pub fn advance(&self) {
        if self.0.is_hidden() && self.0.elapsed() > PROGRESS_DELAY && io::stderr().is_terminal() {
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
