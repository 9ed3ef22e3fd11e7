//! Git URLs as the paths of `apply` and `test`.

use crate::fixtures::BARE_POD;
use crate::support::{
    AUDIT_EVERYTHING, Folder, assert_contains, assert_lacks, one_rule_policy, run, tool, tools_path,
};

const TEST: &str = r#"
    policies: [../policies/p.yaml]
    resources: [pod.yaml]
    results:
      - {policy: on-main, rule: r, resources: [web], result: fail}
"#;

fn git(folder: &Folder, arguments: &str) {
    let mut git = tool("git");
    git.current_dir(folder.path("rules.git"))
        .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
        .args(["-c", "commit.gpgSign=false"])
        .args(arguments.split(' '));
    run(&mut git, "").success();
}

/// Returns a folder with the repository `rules.git`, whose policy is named after each branch.
fn repository() -> Folder {
    let folder = Folder::with_files(&[
        ("pod.yaml", BARE_POD),
        ("rules.git/tests/pod.yaml", BARE_POD),
        ("rules.git/tests/kyverno-test.yaml", TEST),
    ]);
    git(&folder, "init --quiet");
    for branch in ["main", "next"] {
        let policy = one_rule_policy(&format!("on-{branch}"), "Pod", AUDIT_EVERYTHING);
        folder.write("rules.git/policies/p.yaml", &policy);
        git(&folder, &format!("checkout --quiet -B {branch}"));
        git(&folder, "add .");
        git(&folder, "commit --quiet --message=policy");
    }
    folder
}

/// Runs lintel with `URL` as the URL of the repository, and checks that no clone is left behind.
fn lintel(folder: &Folder, arguments: &str) -> String {
    let url = format!("file://{}", folder.path("rules.git").display());
    let temporary = Folder::new();
    let mut lintel = folder.lintel_command(&arguments.replace("URL", &url));
    lintel
        .env("PATH", tools_path("git"))
        .env("TMPDIR", temporary.root());
    let output = run(&mut lintel, "");

    assert_eq!(std::fs::read_dir(temporary.root()).unwrap().count(), 0);
    let text = output.stdout + &output.stderr;
    assert_lacks(&text, "lintel-git-");
    text.replace(&url, "URL")
}

#[test]
fn a_url_names_a_branch_or_a_path_in_one() {
    let folder = repository();
    for (source, policy) in [
        ("URL", "on-main"),
        ("URL/next", "on-next"),
        ("URL/policies/p.yaml --git-branch next", "on-next"),
    ] {
        let output = lintel(&folder, &format!("apply {source} -r pod.yaml"));
        assert_contains(&output, &format!("policy {policy} ->"));
    }
}

#[test]
fn tests_run_from_a_repository_and_are_shown_by_their_url() {
    let output = lintel(&repository(), "test URL/tests -b main");
    assert_contains(&output, "URL/tests/kyverno-test.yaml");
    assert_contains(&output, "1 tests passed and 0 tests failed");
}

#[test]
fn a_missing_branch_or_path_is_named() {
    let folder = repository();
    assert_contains(
        &lintel(&folder, "apply URL/policies -r pod.yaml"),
        "name the branch with --git-branch",
    );
    assert_contains(
        &lintel(&folder, "apply URL/gone -b main -r pod.yaml"),
        "the branch main of URL has no `gone`",
    );
}
