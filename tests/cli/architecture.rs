//! `docs/architecture.md` leads a reader through the code by file name.

use std::path::Path;

use crate::support::repo_path;

#[test]
fn every_path_that_the_page_names_exists() {
    let page = std::fs::read_to_string(repo_path("docs/architecture.md")).unwrap();
    let paths: Vec<_> = page
        .split('`')
        .filter(|code| code.starts_with("src/") || code.starts_with("crates/"))
        .collect();
    assert!(!paths.is_empty());
    for path in paths {
        assert!(Path::new(&repo_path(path)).exists(), "{path} is missing");
    }
}
