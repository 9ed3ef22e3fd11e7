use lintel_object::yaml::parse;
use lintel_object::{Fields, MAX_DEPTH};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::lookup::Lookup;
use crate::{Budget, EvalContext};

fn cx() -> EvalContext {
    let mut cx = EvalContext::at("2030-01-31T12:00:00Z".parse().unwrap());
    cx.budget = Budget::Full;
    cx
}

fn search_with(source: &str, document: &Value, cx: &EvalContext) -> Result<Value, Error> {
    let query = Query::compile(source).map_err(Error::invalid)?;
    let runtime = Runtime::new(cx, "", "");
    query.search(document, &runtime)?.into_owned(&runtime)
}

/// Evaluates over the document that most tests share.
fn search(source: &str) -> Result<Value, Error> {
    let document = json!({
        "a": {"b": 1},
        "none": null,
        "l": [{"k": 2, "t": ["x"]}, {"k": 1, "t": ["u", "z"]}, {}],
        "m": {"b": 2, "a": 1},
    });
    search_with(source, &document, &cx())
}

/// Checks a table in which each line is `EXPRESSION => YAML`, or `EXPRESSION => error`.
fn check(cases: &str) {
    for line in cases.trim().lines() {
        let (source, expected) = line.trim().split_once(" => ").unwrap();
        let actual = search(source);
        if expected == "error" {
            assert!(actual.is_err(), "{source}: {actual:?}");
        } else {
            assert_eq!(actual, Ok(parse(expected).unwrap()), "{source}");
        }
    }
}

#[test]
fn indexes_projections_and_literals_follow_the_grammar() {
    check(
        r#"
        l[-2].t[1] => z
        l[*].k => [2, 1]
        l[].t[] => [x, u, z]
        l[?k > `1`].t | [0] => [x]
        l[?!k] => [{}]
        l[::-1].k => [1, 2]
        l[1:].k => [1]
        l[1:0:-1].k => [1]
        l[::0] => error
        m.* => [1, 2]
        a.[b, q] => [1, null]
        a.{"x y": b} => {x y: 1}
        none.[b] => null
        'a' < 'b' => null
        `[1.0]` == [a.b] => true
        'it\'s \d' => it's \d"#,
    );
}

#[test]
fn a_missing_key_is_an_error_unless_an_operator_turns_it_into_null() {
    for source in ["a.q", "a.q[0]", "a.q.[x]", "(a.q)", "a && a.q"] {
        assert_eq!(search(source), Err(Error::NotFound("q".into())), "{source}");
    }
    check(
        "
        a.q[] => null
        a.q[*].x => null
        a | q => null
        none.q => null
        a.q || 'd' => d
        a.q == `null` => true
        length(a.q) || 'd' => error
        length(a.q)[] => null",
    );
}

#[test]
fn collection_functions_return_the_expected_values() {
    check(
        "
        contains(l[].k, `1`) => true
        contains(l, `{}`) => true
        items(m, 'k', 'v') => [{k: a, v: 1}, {k: b, v: 2}]
        [keys(m), values(m)] => [[a, b], [1, 2]]
        label_match(`{\"a\": 1}`, m) => true
        [length('é'), length(l), length(m)] => [1, 3, 2]
        [lookup(m, 'b'), lookup(l, `-1`), lookup(l, `2`)] => [2, null, {}]
        map(&k, l) => [2, 1, null]
        [max(l[].k), min(l[].t[]), max(`[]`)] => [2, u, null]
        [max_by(l[:2], &k).k, min_by(l[:2], &k).k] => [2, 1]
        merge(m, a) => {a: 1, b: 1}
        merge(m, none) => error
        not_null(a.q, none, 'x') => x
        object_from_lists(['a', 'b'], [`1`]) => {a: 1, b: null}
        [reverse('ab'), reverse(l[].k)] => [ba, [1, 2]]
        sort_by(l[:2], &k)[].k => [1, 2]
        sort(`[1, \"a\"]`) => error
        [to_array('a'), type(l[].k), type(a)] => [[a], array, object]",
    );
}

#[test]
fn string_and_encoding_functions_return_the_expected_values() {
    check(
        r#"
        compare('a', 'b') == `-1` => true
        equal_fold('É', 'é') => true
        [starts_with('ab', 'a'), ends_with('ab', 'a')] => [true, false]
        [join('-', l[].t[]), to_upper('a'), to_lower('A')] => [x-u-z, A, a]
        [replace('aaa', 'a', 'b', `2`), replace_all('aaa', 'a', '')] => [bba, '']
        [split('a,b', ','), split('', ','), split('ab', '')] => [[a, b], [''], [a, b]]
        [trim('-a-', '-'), trim_prefix('aab', 'a')] => [a, ab]
        [truncate('éab', `2`), truncate('a', `-1`)] => [éa, '']
        [regex_match('^\d+$', `12`), pattern_match('a*', 'ab')] => [true, true]
        regex_replace_all('(a)(b)', 'abab', '${2}$1') => baba
        regex_replace_all_literal('a', 'ab', '$1') => $1b
        regex_match('(', 'a') => error
        path_canonicalize('/a/../b/') => /b
        image_normalize('r.example/app') => r.example/app:latest
        base64_decode(base64_encode('é')) => é
        truncate(md5(''), `6`) => d41d8c
        truncate(sha1(''), `6`) => da39a3
        truncate(sha256(''), `6`) => e3b0c4
        [parse_json('[1]'), parse_yaml('a: 1'), to_boolean('TRUE')] => [[1], {a: 1}, true]
        [to_number('1.5'), to_number('x'), to_string(a)] => [1.5, null, '{"b":1}']
        to_upper('a', 'b') => error
        semver_compare('1.2.3', '>= 1.2.0 <2.0.0') => true
        semver_compare('1.3.0', '1.2.x || >1.3.x') => false
        semver_compare('1.2.3', '^1.0.0') => error
        is_external_url('https://10.0.0.1/a') => false
        is_external_url('http://[::1]') => false
        is_external_url('https://192.0.2.1') => true"#,
    );
}

#[test]
fn arithmetic_works_on_numbers_quantities_and_durations() {
    check(
        "
        [add(`1`, `2`), add('1Gi', '512Mi'), subtract('1h', '90s')] => [3, 1536Mi, 58m30s]
        add('1', `1`) => error
        [multiply('250m', `2`), multiply(`2`, '1h')] => [500m, 2h0m0s]
        [divide('1Gi', '256Mi'), divide('10', `4`), divide(`1`, `4`)] => [4, '2', 0.25]
        divide(`1`, `0`) => error
        [modulo(`7`, `4`), modulo('1h', '25s')] => [3, 0s]
        modulo(`1.5`, `1`) => error
        [sum(['1Ki', '1Ki']), avg(l[].k)] => [2Ki, 1.5]
        [round(`2.345`, `1`), abs(`-1`), ceil(`1.1`), floor(`1.9`)] => [2.3, 1, 2, 1]
        sum(`[]`) => error",
    );
}

#[test]
fn time_functions_return_the_expected_values() {
    check(
        "
        time_add(time_now_utc(), '36h') => '2030-02-02T00:00:00Z'
        time_since('', '2030-01-30T11:59:59Z', '') => 24h0m1s
        time_utc('2030-01-01T01:30:00.5+02:00') => '2029-12-31T23:30:00Z'
        time_truncate('2030-01-01T01:47:00-03:30', '1h') => '2030-01-01T01:30:00-03:30'
        time_parse('Mon Jan _2 3:04PM MST 06', 'Sun Feb  3 1:05PM UTC 30') => '2030-02-03T13:05:00Z'
        time_parse('2006', '86400') => '1970-01-02T00:00:00Z'
        time_to_cron('2030-02-03T13:05:00+01:00') => 5 13 3 2 0
        time_between(time_now(), '2030-01-01T00:00:00Z', time_now()) => false
        time_after(time_now(), '2030-01-01T00:00:00Z') => true
        time_before(time_now(), time_now()) => false
        time_diff('2030-02-30T00:00:00Z', time_now()) => error",
    );
}

#[test]
fn random_text_is_the_same_in_every_round_of_a_request() {
    let source = "random('key-[a-f]{24}')";
    let request = cx();
    let first = search_with(source, &Value::Null, &request).unwrap();
    let pattern = regex::Regex::new("^key-[a-f]{24}$").unwrap();
    assert!(pattern.is_match(first.text(&[])), "{first}");

    assert_eq!(search_with(source, &Value::Null, &request).unwrap(), first);
    assert_ne!(search_with(source, &Value::Null, &cx()).unwrap(), first);
}

#[test]
fn a_host_name_is_a_lookup() {
    let source = "is_external_url('https://db.example:5432')";
    let mut cx = cx();
    assert!(matches!(
        search_with(source, &Value::Null, &cx),
        Err(Error::Need(_))
    ));
    cx.lookups.insert(
        Lookup::Host("db.example".into()),
        Ok(json!(["192.168.0.7"]).into()),
    );
    assert_eq!(search_with(source, &Value::Null, &cx), Ok(json!(false)));
}

#[test]
fn certificates_decode() {
    let certified = rcgen::generate_simple_self_signed(["shop.example".into()]).unwrap();
    let pem = Value::from(certified.cert.pem());
    assert_eq!(
        search_with("x509_decode(@).[DNSNames, IsCA, NotBefore]", &pem, &cx()),
        Ok(json!([["shop.example"], false, "1975-01-01T00:00:00Z"]))
    );
}

#[test]
fn syntax_errors_give_a_column_and_a_hint() {
    let error = |source: &str| Query::compile(source).unwrap_err().to_string();
    assert_eq!(
        error("a.my-label"),
        "unexpected `-` (put a key that holds it in double quotes) at column 5"
    );
    assert_eq!(
        error("lenght(a)"),
        "unknown function `lenght` (did you mean `length`?) at column 7"
    );
    assert_eq!(error("a ||"), "the expression ends too early at column 5");
}

#[test]
fn size_and_depth_are_bounded() {
    let test = || {
        for source in [
            "(".repeat(100_000),
            "a.".repeat(100_000) + "a",
            "!".repeat(100_000),
            "a.[".repeat(100_000),
        ] {
            let error = Query::compile(&source).unwrap_err();
            assert!(error.to_string().contains("levels deep"));
        }
        assert_eq!(search(&("!".repeat(MAX_DEPTH - 2) + "a")), Ok(json!(true)));

        let doubling = format!("'x'{}", " | [@, @]".repeat(60));
        assert_eq!(search(&doubling), Err(Error::Exhausted));
        let squaring = format!("'xx'{}", " | replace_all(@, 'x', @)".repeat(9));
        assert_eq!(search(&squaring), Err(Error::Exhausted));
    };

    let thread = std::thread::Builder::new().stack_size(lintel_object::STACK_SIZE);
    thread.spawn(test).unwrap().join().unwrap();
}

/// Arguments of every type, including extreme ones.
const ARGUMENTS: &[&str] = &[
    "a",
    "l",
    "none",
    "l[].k",
    "&k",
    "''",
    "'é'",
    "'1Gi'",
    "'9e999'",
    "'-1h'",
    "`0`",
    "`-1`",
    "`1e308`",
    "time_now()",
];

/// Fragments of syntax, separated by spaces.
const FRAGMENTS: &str = "a l m . [ ] [] [? ( ) { } , : * @ | || && ! == < & ` `1` ' 'é' \" -1 0 \
    9999999999999999999 -9223372036854775808 contains( items( keys( label_match( length(";

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn no_function_panics_on_any_arguments(
        arguments in prop::collection::vec(select(ARGUMENTS), 4),
    ) {
        for function in functions::all() {
            let count = function.signature.split(',').count();
            let source = format!("{}({})", function.name(), arguments[..count].join(", "));
            if let Err(error) = search(&source) {
                prop_assert!(!error.to_string().is_empty(), "{}", source);
            }
        }
    }
}

proptest! {
    #![proptest_config(config(10_000))]

    #[test]
    fn random_syntax_never_panics_or_needs_a_lookup(
        fragments in prop::collection::vec(select(FRAGMENTS.split(' ').collect::<Vec<_>>()), 1..8),
    ) {
        let source = fragments.concat();
        prop_assert!(!matches!(search(&source), Err(Error::Need(_))), "{}", source);
    }
}

#[test]
fn a_path_ends_at_a_missing_key_before_its_function() {
    let document = json!({"items": [{"labels": {"a": 1}}, {}], "bare": [{}]});
    let cases = [
        ("items[].labels.keys(@)[]", json!(["a"])),
        ("bare[].labels.keys(@)[]", json!([])),
        ("items[?labels.length(@) > `0`].labels.a", json!([1])),
        ("gone.keys(@) || 'none'", json!("none")),
        ("gone | to_string(@)", json!("null")),
    ];
    for (source, expected) in cases {
        assert_eq!(
            search_with(source, &document, &cx()),
            Ok(expected),
            "{source}"
        );
    }
}
