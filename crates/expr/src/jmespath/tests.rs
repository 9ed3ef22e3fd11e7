use lintel_object::yaml::parse;
use lintel_object::{Fields, MAX_DEPTH};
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
    let runtime = Runtime::new(cx, ["", ""]);
    query.search(document, &runtime)?.into_owned(&runtime)
}

fn search(source: &str) -> Result<Value, Error> {
    let list = json!([{"k": 2, "t": ["x"]}, {"k": 1, "t": ["u", "z"]}, {}]);
    search_with(
        source,
        &json!({"a": {"b": 1}, "none": null, "l": list, "m": {"b": 2, "a": 1}}),
        &cx(),
    )
}

/// Each line is `expression => YAML`, or `expression => error`.
fn check(cases: &str) {
    for (source, wanted) in cases
        .lines()
        .filter_map(|line| line.trim().split_once(" => "))
    {
        assert_eq!(
            search(source).ok(),
            (wanted != "error").then(|| parse(wanted).unwrap()),
            "{source}"
        );
    }
}

#[test]
fn the_grammar() {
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
fn a_missing_key_is_an_error_until_something_absorbs_it() {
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
fn collections() {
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
fn text_and_encodings() {
    check(
        r#"
        [compare('a', 'b') == `-1`, equal_fold('É', 'é'), starts_with('ab', 'a'), ends_with('ab', 'a')] => [true, true, true, false]
        [join('-', l[].t[]), to_upper('a'), to_lower('A')] => [x-u-z, A, a]
        [replace('aaa', 'a', 'b', `2`), replace_all('aaa', 'a', '')] => [bba, '']
        [split('a,b', ','), split('', ','), split('ab', '')] => [[a, b], [''], [a, b]]
        [trim('-a-', '-'), trim_prefix('aab', 'a'), truncate('éab', `2`), truncate('a', `-1`)] => [a, ab, éa, '']
        [regex_match('^\d+$', `12`), pattern_match('a*', 'ab')] => [true, true]
        regex_replace_all('(a)(b)', 'abab', '${2}$1') => baba
        regex_replace_all_literal('a', 'ab', '$1') => $1b
        regex_match('(', 'a') => error
        path_canonicalize('/a/../b/') => /b
        image_normalize('r.example/app') => r.example/app:latest
        base64_decode(base64_encode('é')) => é
        [truncate(md5(''), `6`), truncate(sha1(''), `6`), truncate(sha256(''), `6`)] => [d41d8c, da39a3, e3b0c4]
        [parse_json('[1]'), parse_yaml('a: 1'), to_boolean('TRUE')] => [[1], {a: 1}, true]
        [to_number('1.5'), to_number('x'), to_string(a)] => [1.5, null, '{"b":1}']
        to_upper('a', 'b') => error
        [semver_compare('1.2.3', '>= 1.2.0 <2.0.0'), semver_compare('1.3.0', '1.2.x || >1.3.x')] => [true, false]
        semver_compare('1.2.3', '^1.0.0') => error
        [is_external_url('https://10.0.0.1/a'), is_external_url('http://[::1]'), is_external_url('https://192.0.2.1')] => [false, false, true]"#,
    );
}

#[test]
fn arithmetic() {
    check(
        "
        [add(`1`, `2`), add('1Gi', '512Mi'), subtract('1h', '90s')] => [3, 1536Mi, 58m30s]
        add('1', `1`) => error
        [multiply('250m', `2`), multiply(`2`, '1h')] => [500m, 2h0m0s]
        [divide('1Gi', '256Mi'), divide('10', `4`), divide(`1`, `4`)] => [4, '2', 0.25]
        divide(`1`, `0`) => error
        [modulo(`7`, `4`), modulo('1h', '25s')] => [3, 0s]
        modulo(`1.5`, `1`) => error
        [sum(['1Ki', '1Ki']), avg(l[].k), round(`2.345`, `1`), abs(`-1`), ceil(`1.1`), floor(`1.9`)] => [2Ki, 1.5, 2.3, 1, 2, 1]
        sum(`[]`) => error",
    );
}

#[test]
fn times() {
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
        [time_after(time_now(), '2030-01-01T00:00:00Z'), time_before(time_now(), time_now())] => [true, false]
        time_diff('2030-02-30T00:00:00Z', time_now()) => error",
    );
}

#[test]
fn random_text_is_the_same_in_every_round_of_a_request() {
    let source = "random('key-[a-f]{24}')";
    let request = cx();
    let first = search_with(source, &Value::Null, &request).unwrap();
    assert!(
        regex::Regex::new("^key-[a-f]{24}$")
            .unwrap()
            .is_match(first.text(&[])),
        "{first}"
    );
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
    let pem = rcgen::generate_simple_self_signed(["shop.example".into()])
        .unwrap()
        .cert
        .pem();
    let fields = search_with(
        "x509_decode(@).[DNSNames, IsCA, NotBefore]",
        &pem.into(),
        &cx(),
    );
    assert_eq!(
        fields,
        Ok(json!([["shop.example"], false, "1975-01-01T00:00:00Z"]))
    );
}

#[test]
fn syntax_errors_point_the_way() {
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
    let work = std::thread::Builder::new()
        .stack_size(lintel_object::STACK_SIZE)
        .spawn(|| {
            for deep in [
                "(".repeat(100_000),
                "a.".repeat(100_000) + "a",
                "!".repeat(100_000),
                "a.[".repeat(100_000),
            ] {
                assert!(
                    Query::compile(&deep)
                        .unwrap_err()
                        .to_string()
                        .contains("levels deep")
                );
            }
            assert_eq!(search(&("!".repeat(MAX_DEPTH - 2) + "a")), Ok(json!(true)));
            assert_eq!(
                search(&format!("'x'{}", " | [@, @]".repeat(60))),
                Err(Error::Exhausted)
            );
            assert_eq!(
                search(&format!("'xx'{}", " | replace_all(@, 'x', @)".repeat(9))),
                Err(Error::Exhausted)
            );
        });
    work.unwrap().join().unwrap();
}

#[test]
fn no_expression_panics() {
    let pieces = "a l m . [ ] [] [? ( ) { } , : * @ | || && ! == < & ` `1` ' 'é' \" -1 0 9999999999999999999 -9223372036854775808";
    let mut pieces: Vec<String> = pieces.split(' ').map(str::to_owned).collect();
    let values = [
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
    let mut random = fastrand::Rng::with_seed(7);
    for function in functions::all().cycle().take(10_000) {
        let arguments: Vec<_> = function
            .signature
            .split(',')
            .map(|_| random.choice(values).unwrap())
            .collect();
        let _any_result = search(&format!("{}({})", function.name(), arguments.join(", ")));
    }
    pieces.extend(
        functions::all()
            .take(5)
            .map(|function| format!("{}(", function.name())),
    );
    for _ in 0..20_000 {
        let source: String = (0..random.usize(1..8))
            .map(|_| random.choice(&pieces).unwrap().as_str())
            .collect();
        assert!(!matches!(search(&source), Err(Error::Need(_))), "{source}");
    }
}

#[test]
fn a_path_ends_at_a_missing_key_before_its_function() {
    let document = serde_json::json!({"items": [{"labels": {"a": 1}}, {}], "bare": [{}]});
    let cx = crate::EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
    let runtime = Runtime::new(&cx, ["", ""]);
    let cases = [
        ("items[].labels.keys(@)[]", "[a]"),
        ("bare[].labels.keys(@)[]", "[]"),
        ("items[?labels.length(@) > `0`].labels.a", "[1]"),
        ("gone.keys(@) || 'none'", "none"),
        ("gone | to_string(@)", "'null'"),
    ];
    for (source, wanted) in cases {
        let query = Query::compile(source).unwrap();
        let found = query
            .search(&document, &runtime)
            .and_then(|found| found.into_owned(&runtime));
        assert_eq!(found, Ok(parse(wanted).unwrap()), "{source}");
    }
}
