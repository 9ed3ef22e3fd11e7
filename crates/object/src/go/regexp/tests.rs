use super::*;

#[test]
fn means_what_go_means() {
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
    assert!(regexp.size() < 2 << 20, "{}", regexp.size());
    assert!(regexp.is_match("Zürich 東京 𝐀٣") && regexp.is_match(&"é".repeat(1_000)));
    assert!(!regexp.is_match("5 €") && !regexp.is_match(&"é".repeat(1_001)));
    assert!(compile(r"^\pL{1,30}$").unwrap().size() < 2 * MAX_SCRATCH);
}

#[test]
fn a_pattern_past_a_limit_is_refused_before_it_is_compiled() {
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

#[test]
fn it_finds_what_the_regex_crate_finds() {
    let parts = [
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
    let characters = [
        'a',
        '1',
        ' ',
        'é',
        'α',
        'β',
        'Σ',
        'ς',
        'ἀ',
        '٣',
        '€',
        '東',
        '\u{D7FF}',
        '\u{E000}',
        '𝟘',
        char::MAX,
    ];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..100 {
        let source: String = (0..random.usize(1..5))
            .filter_map(|_| random.choice(parts))
            .collect();
        let ours = compile(&source).unwrap();
        let theirs = regex::Regex::new(&source).unwrap();
        for _ in 0..10 {
            let text: String = (0..random.usize(..8))
                .filter_map(|_| random.choice(characters))
                .collect();
            assert_eq!(
                ours.is_match(&text),
                theirs.is_match(&text),
                "{source} on {text}"
            );
            assert!(
                ours.find_iter(&text)
                    .eq(theirs.find_iter(&text).map(|it| it.as_str())),
                "{source} on {text}"
            );
            assert_eq!(
                ours.split(&text, 3),
                Vec::from_iter(theirs.splitn(&text, 3)),
                "{source} on {text}"
            );
            let replaced = theirs.replace_all(&text, "<$0,$1>");
            assert_eq!(
                ours.replace_all(&text, "<$0,$1>", true),
                replaced,
                "{source} on {text}"
            );
        }
    }
}
