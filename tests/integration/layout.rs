//! The rules of `docs/architecture.md`.

use crate::support::project;

/// Each may use only those before it. The first six do no I/O.
const LAYERS: [&str; 12] = [
    "object",
    "compare",
    "facts",
    "expr",
    "policy",
    "engine",
    "bundle",
    "telemetry",
    "cluster",
    "webhook",
    "background",
    "cli",
];
const IO: [&str; 7] = [
    "std::fs", "std::io", "std::env", "tokio", "kube::", "axum", "tracing",
];

#[test]
fn a_folder_uses_only_those_above_it() {
    let folders = std::fs::read_dir(project("src"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir());
    for folder in folders {
        let layer = LAYERS
            .iter()
            .position(|name| folder.file_name() == *name)
            .expect("a new folder needs its place in LAYERS");
        let later = LAYERS[layer + 1..]
            .iter()
            .map(|name| format!("crate::{name}"));
        let forbidden: Vec<_> = later
            .chain(IO.iter().filter(|_| layer < 6).map(|word| word.to_string()))
            .chain(["crate::{".into()])
            .collect();
        for file in walkdir::WalkDir::new(folder.path())
            .into_iter()
            .map(Result::unwrap)
            .filter(|it| it.path().is_file() && it.file_name() != "tests.rs")
        {
            let source = std::fs::read_to_string(file.path()).unwrap();
            forbidden.iter().for_each(|word| {
                assert!(
                    !source.contains(word),
                    "{} uses {word}",
                    file.path().display()
                )
            });
        }
    }
}
