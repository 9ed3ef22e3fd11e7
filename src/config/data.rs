//! Reads the values of a ConfigMap.

use std::fmt::Display;

use lintel_object::Fields;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The `data` of a ConfigMap. A missing key reads as empty.
pub struct ConfigMapData<'a>(pub &'a Value);

impl ConfigMapData<'_> {
    pub fn text(&self, key: &str) -> &str {
        self.0.text(&[key]).trim()
    }

    /// Reads a comma-separated list.
    pub fn list(&self, key: &str) -> Vec<String> {
        self.text(key)
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// Parses a value. Returns the default if it is blank, or with a warning if it is invalid.
    pub fn parse<T: Default, E: Display>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
        warnings: &mut Vec<String>,
    ) -> T {
        if self.text(key).is_empty() {
            return T::default();
        }
        parse(self.text(key)).unwrap_or_else(|error| {
            warnings.push(format!("{key} is ignored: {error}"));
            T::default()
        })
    }

    /// Like [`Self::parse`], for JSON.
    pub fn json<T: DeserializeOwned + Default>(&self, key: &str, warnings: &mut Vec<String>) -> T {
        // The value is parsed untrimmed, so that the line and column in an error are right.
        let untrimmed = self.0.text(&[key]);
        self.parse(key, |_| serde_json::from_str(untrimmed), warnings)
    }
}
