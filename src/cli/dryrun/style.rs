//! The colours of OCM's `dryrun`.

const BOLD: u8 = 1;
const RED: u8 = 31;
const GREEN: u8 = 32;

/// Colours text with exactly OCM's escape sequences, because scripts compare the output. Unlike
/// `terminal::Colours`, it also colours output to a pipe.
#[derive(Clone, Copy)]
pub struct OcmColours {
    pub is_enabled: bool,
}

impl OcmColours {
    fn paint(self, code: u8, text: &str) -> String {
        if self.is_enabled {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    pub fn green(self, text: &str) -> String {
        self.paint(GREEN, text)
    }

    pub fn red(self, text: &str) -> String {
        self.paint(RED, text)
    }

    pub fn bold(self, text: &str) -> String {
        self.paint(BOLD, text)
    }

    pub fn diff_line(self, line: &str) -> String {
        let is_heading = line.starts_with("---") || line.starts_with("+++");
        match line.chars().next() {
            Some('+') if !is_heading => self.green(line),
            Some('-') if !is_heading => self.red(line),
            _ => line.into(),
        }
    }
}
