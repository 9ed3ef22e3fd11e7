//! The files in `examples/`, and the page that walks through some of them.

use serde_json::Value;

use crate::support::{
    Folder, LINTEL, assert_contains, command, elements, read_repo_file, repo_path, run,
};

#[test]
fn the_example_test_passes() {
    let printed = Folder::new()
        .lintel("test EXAMPLES -t policy=tidy-pods")
        .success();
    assert_contains(&printed, "Test Summary: 3 tests passed and 0 tests failed");
}

#[test]
fn every_conformance_case_passes_and_is_listed() {
    let readme = read_repo_file("examples/cases/README.md");
    let mut case_count = 0;
    for entry in std::fs::read_dir(repo_path("examples/cases")).unwrap() {
        let entry = entry.unwrap();
        if !entry.path().is_dir() {
            continue;
        }
        let name = entry.file_name().into_string().unwrap();
        assert_contains(&readme, &format!("]({name})"));

        let arguments = format!("test EXAMPLES/cases/{name} --require-tests -o json");
        let rows: Value =
            serde_json::from_str(&Folder::new().lintel(&arguments).success()).unwrap();
        assert!(!elements(&rows).is_empty(), "{name} checks nothing");
        case_count += 1;
    }
    assert!(case_count > 0, "no case ran");
}

#[test]
fn the_draft_to_enforce_page_shows_real_output() {
    let page = read_repo_file("docs/draft-to-enforce.md");
    let mut exit_codes = Vec::new();
    for after_prompt in page.split("```console\n$ lintel ").skip(1) {
        let (block, _) = after_prompt.split_once("```").unwrap();
        let (arguments, documented_output) = block.split_once('\n').unwrap();

        let mut lintel = command(LINTEL);
        lintel.current_dir(repo_path("examples/rollout"));
        let output = run(lintel.args(arguments.split(' ')), "");
        assert_eq!(
            output.stdout.trim(),
            documented_output.trim(),
            "lintel {arguments}"
        );
        assert_eq!(output.stderr, "", "lintel {arguments}");
        exit_codes.push(output.code);
    }
    assert_eq!(exit_codes, [1, 0, 0, 0, 3]);
}
