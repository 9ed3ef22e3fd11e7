//! Limits how much `replacements` and `vars` copy. Each can double a value, so a few lines could
//! otherwise fill the memory.

use serde_json::Value;

/// The memory that the copies of one build may take.
const MAX_COPIED_BYTES: usize = 256 << 20;

/// Roughly what a map takes before it has any entry, and what the record of an edit takes.
const NODE_BYTES: usize = 640;

/// The memory that the copies of a build have taken so far.
#[derive(Default)]
pub struct Budget {
    copied_bytes: usize,
}

impl Budget {
    /// Accounts for writing `value` to one field.
    pub fn charge_copy(&mut self, value: &Value) -> Result<(), String> {
        self.charge_bytes(NODE_BYTES + estimate_bytes(value))
    }

    pub fn charge_bytes(&mut self, bytes: usize) -> Result<(), String> {
        self.copied_bytes = self.copied_bytes.saturating_add(bytes);
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(format!(
                "the replacements and vars of a build may copy {} MiB in all; check for one that copies a field into itself",
                MAX_COPIED_BYTES >> 20
            ));
        }
        Ok(())
    }
}

fn estimate_bytes(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(estimate_bytes).sum(),
        Value::Object(map) => {
            let entries = map
                .iter()
                .map(|(key, value)| key.len() + estimate_bytes(value));
            NODE_BYTES + entries.sum::<usize>()
        }
        _ => 0,
    };
    size_of::<Value>() + content
}
