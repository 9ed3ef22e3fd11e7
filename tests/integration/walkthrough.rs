//! The commands of `docs/draft-to-enforce.md` print what it says they do.

use std::process::Command;

use crate::support::{LINTEL, project, run};

#[test]
fn the_page_shows_real_output() {
    let page = std::fs::read_to_string(project("docs/draft-to-enforce.md")).unwrap();
    let blocks = page
        .split("```console\n$ lintel ")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0);
    let mut codes = Vec::new();
    for (arguments, shown) in blocks.map(|block| block.split_once('\n').unwrap()) {
        let ran = run(
            Command::new(LINTEL)
                .args(arguments.split(' '))
                .current_dir(project("examples/rollout")),
            "",
        );
        assert_eq!(
            (ran.stdout.trim(), ran.stderr.as_str()),
            (shown.trim(), ""),
            "lintel {arguments}"
        );
        codes.push(ran.code);
    }
    assert_eq!(codes, [1, 0, 0, 0, 3]);
}
