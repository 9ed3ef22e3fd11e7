//! `lintel jp` and `lintel completion`.

use insta::assert_snapshot;

use crate::support::{Folder, assert_contains};

#[test]
fn query_prints_the_expression_and_its_result() {
    let folder = Folder::new();
    let compact = folder.lintel("jp query -c spec.containers[].name -i EXAMPLES/bad-pod.yaml");
    assert_eq!(
        compact.success(),
        "# spec.containers[].name\n[\"app\",\"proxy\"]\n"
    );

    let unquoted = folder.lintel_with_stdin("jp query -u to_upper(a)", "a: b");
    assert_eq!(unquoted.success(), "# to_upper(a)\nB\n");
}

#[test]
fn querying_a_missing_key_is_an_error() {
    let output = Folder::new().lintel_with_stdin("jp query missing", "a: b");
    assert_contains(&output.failure(), r#"Unknown key "missing" in path"#);
}

#[test]
fn function_prints_the_signature() {
    assert_snapshot!(Folder::new().lintel("jp function truncate").success());
}

#[test]
fn parse_prints_the_syntax_tree() {
    let printed = Folder::new().lintel("jp parse a|b").success();
    assert_eq!(printed, "# a|b\nPipe\n  Field \"a\"\n  Field \"b\"\n");
}

#[test]
fn the_completion_script_has_the_flags() {
    assert_contains(
        &Folder::new().lintel("completion bash").success(),
        "--policy-report",
    );
}
