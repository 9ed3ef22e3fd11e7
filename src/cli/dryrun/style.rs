//! Upstream's colours, to the byte: scripts compare its output, and it colours a pipe too.

#[derive(Clone, Copy)]
pub struct Colours(pub bool);

impl Colours {
    fn paint(self, code: u8, text: &str) -> String {
        if self.0 {
            format!("\x1b[{code}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    /// Green or red.
    pub fn verdict(self, is_good: bool, text: &str) -> String {
        self.paint(if is_good { 32 } else { 31 }, text)
    }

    pub fn bold(self, text: &str) -> String {
        self.paint(1, text)
    }

    pub fn diff_line(self, line: &str) -> String {
        let is_heading = line.starts_with("---") || line.starts_with("+++");
        if line.starts_with(['+', '-']) && !is_heading {
            self.verdict(line.starts_with('+'), line)
        } else {
            line.into()
        }
    }
}
