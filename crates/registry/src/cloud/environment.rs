//! The variables and files that give lintel its cloud identities.

use std::collections::HashMap;
use std::io;

pub trait Environment: Send + Sync {
    fn variables(&self) -> HashMap<String, String>;

    fn read_file(&self, path: &str) -> io::Result<Vec<u8>>;

    /// An empty variable counts as unset.
    fn variable(&self, name: &str) -> Option<String> {
        let value = self.variables().remove(name);
        value.filter(|value| !value.is_empty())
    }
}

pub struct ProcessEnvironment;

impl Environment for ProcessEnvironment {
    fn variables(&self) -> HashMap<String, String> {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    fn read_file(&self, path: &str) -> io::Result<Vec<u8>> {
        std::fs::read(path)
    }
}
