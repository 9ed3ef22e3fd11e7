use proptest::prelude::*;

use super::*;
use crate::testing::{seeded, text_from};

#[test]
fn follows_go_syntax() {
    let cases = [
        (r"^\w+$", "naïve", false),
        (r"^[\d.]{2,3}$", "1.5", true),
        (r"^\d$", "٣", false),
        (r"^{a}$", "{a}", true),
        (r"^\<a\>$", "<a>", true),
        (r"^[[a&&b]+$", "[&", true),
        (r"^[]a]$", "]", true),
        (r"^[[:alpha:]]\p{Greek}$", "aβ", true),
        (r"^\Qa.b\E$", "axb", false),
    ];
    for (source, text, matches) in cases {
        assert_eq!(
            compile(source).unwrap().is_match(text),
            matches,
            "{source} on {text}"
        );
    }
    assert_eq!(
        check("(secret").unwrap_err(),
        "invalid regular expression: unclosed group"
    );
}

#[test]
fn a_unicode_class_stays_small_up_to_gos_highest_count() {
    let regexp = compile(r"^[\p{L}\p{N}_.:/=+@ -]{1,1000}$").unwrap();
    assert!(regexp.size_bytes() < 2 << 20, "{}", regexp.size_bytes());
    assert!(regexp.is_match("Zürich 東京 𝐀٣") && regexp.is_match(&"é".repeat(1_000)));
    assert!(!regexp.is_match("5 €") && !regexp.is_match(&"é".repeat(1_001)));
    assert!(compile(r"^\pL{1,30}$").unwrap().size_bytes() < 2 * MAX_SCRATCH_BYTES);
}

#[test]
fn a_pattern_over_a_limit_is_rejected_before_it_is_compiled() {
    let cases = [
        ("((a{1000}){1000}){1000}".to_owned(), "too large"),
        ("(?:.{1000}){5}".to_owned(), "too large"),
        ("(a)".repeat(2_000), "too large"),
        (r"\pL".repeat(257), "more than 256 Unicode classes"),
        ("a".repeat(40_000), "longer than 32768 bytes"),
    ];
    for (source, cause) in cases {
        assert!(check(&source).unwrap_err().contains(cause), "{source:.30}");
    }
}

#[test]
fn a_pattern_just_within_the_limits_compiles() {
    for source in [".{0,1000}.{0,700}", "(?:[a-z]{0,1000}){24}"] {
        assert_eq!(check(source), Ok(()), "{source}");
        assert!(compile(source).is_ok(), "{source}");
    }
}

const PATTERN_PIECES: &[&str] = &[
    r"\p{Greek}",
    r"(\p{Nd})",
    r"(\P{Greek}+)",
    "é",
    "β",
    ".",
    "[^é]",
    "(?i:σ)",
    "a*",
    "|",
    "$",
    "[α-γ]?",
];

/// Characters of every UTF-8 length, including the neighbours of the surrogate range.
const CHARACTERS: &[&str] = &[
    "a",
    "1",
    " ",
    "é",
    "α",
    "β",
    "Σ",
    "ς",
    "ἀ",
    "٣",
    "€",
    "東",
    "\u{D7FF}",
    "\u{E000}",
    "𝟘",
    "\u{10FFFF}",
];

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn agrees_with_the_regex_crate(
        source in text_from(PATTERN_PIECES, 1..5),
        texts in prop::collection::vec(text_from(CHARACTERS, 0..8), 10),
    ) {
        let regexp = compile(&source).unwrap();
        let reference = regex::Regex::new(&source).unwrap();
        for text in &texts {
            prop_assert_eq!(regexp.is_match(text), reference.is_match(text));

            let matches: Vec<_> = reference.find_iter(text).map(|found| found.as_str()).collect();
            prop_assert_eq!(regexp.find_iter(text).collect::<Vec<_>>(), matches);

            let pieces: Vec<_> = reference.splitn(text, 3).collect();
            prop_assert_eq!(regexp.split(text, 3), pieces);

            let replaced = reference.replace_all(text, "<$0,$1>");
            let mode = super::Replacement::ExpandGroups;
            prop_assert_eq!(regexp.replace_all(text, "<$0,$1>", mode), replaced);
        }
    }
}
