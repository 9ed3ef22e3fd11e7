use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use lintel_object::ObjectId;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::*;
use crate::{Budget, EvalContext};

/// The key that test values are encrypted with. The Secret holds it as the previous key.
const PREVIOUS_KEY: [u8; 24] = [b'a'; 24];

/// Answers a lookup from a fake cluster.
fn answer(lookup: &Lookup) -> Value {
    let item = |name: &str, labels| json!({"metadata": {"name": name, "labels": labels}});
    match lookup {
        Lookup::Kind { kind, .. } if kind == "Widget" => Value::Null,
        Lookup::Kind { .. } => json!({"namespaced": true}),
        Lookup::Object(ObjectId { name, .. }) if name != "absent" => json!({"data": {"k": name}}),
        Lookup::List { .. } => json!([
            item("a", json!({"node-role.kubernetes.io/infra": ""})),
            item("b", json!({"t": "x"})),
        ]),
        Lookup::EncryptionKey(_) => json!({
            "data": {
                "key": BASE64_STANDARD.encode([0; 32]),
                "previousKey": BASE64_STANDARD.encode(PREVIOUS_KEY),
            },
        }),
        _ => Value::Null,
    }
}

struct Resolved<T> {
    result: Result<T, String>,
    /// How many times lookups had to be fetched.
    rounds: usize,
}

/// Repeats `run`, and answers its lookups, until it needs no more.
fn resolve<T>(run: impl Fn(&Runtime) -> Result<T, Error>) -> Resolved<T> {
    let mut cx = EvalContext::at("2030-01-31T12:00:00Z".parse().unwrap());
    cx.budget = Budget::Full;
    cx.config.denied_functions = vec!["hello".into()];

    let mut rounds = 0;
    loop {
        let result = run(&Runtime::new(&cx, "", ""));
        let Err(Error::Need(need)) = result else {
            let result = result.map_err(|error| error.to_string());
            return Resolved { result, rounds };
        };
        for lookup in &need.lookups {
            cx.lookups.insert(lookup.clone(), Ok(answer(lookup).into()));
        }
        rounds += 1;
    }
}

fn render(source: &str) -> Resolved<String> {
    resolve(|runtime| {
        let template =
            GoTemplate::compile(source.into(), Dialect::Definition).map_err(Error::Invalid)?;
        let dot = Data::from(&json!({"a": {"b": [1, 2]}}));
        template.render(&dot, runtime, &mut Trace::default())
    })
}

#[track_caller]
fn assert_renders(source: &str, expected: &str) {
    assert_eq!(render(source).result, Ok(expected.into()), "{source}");
}

#[track_caller]
fn assert_fails(source: &str, error_suffix: &str) {
    let error = render(source).result.expect_err(source);
    assert!(error.ends_with(error_suffix), "{source}: {error}");
}

/// Checks a table in which each line is `TEMPLATE => OUTPUT`.
#[track_caller]
fn assert_all_render(table: &str) {
    for line in table.trim().lines() {
        let (source, expected) = line.trim().split_once(" => ").unwrap();
        assert_renders(source, expected);
    }
}

#[test]
fn literals_fields_and_printing_follow_go() {
    assert_all_render(
        r#"
        a {{- /* c */ -}} b {{ .a.b }} {{ .x.y }} => ab [1 2] <no value>
        {{ "\u00e9\x41" }} {{ 0x10 }} {{ 1e6 }} => éA 16 1e+06
        {{ or 0 "x" (fail "") }} {{ eq .x "a" }} => x false
        {{ printf "%03d|%-3s|%q|%.2f|%d" 7 "a" "b" 1.5 "c" }} => 007|a  |"b"|1.50|%!d(string=c)
        {{ print 1 2 "a" }} => 1 2a
        "#,
    );
}

#[test]
fn control_flow_and_scopes_follow_go() {
    assert_all_render(
        r#"
        {{ $x := 1 }}{{ with .a }}{{ $x = len .b }}{{ $x := 9 }}{{ end }}{{ $x }} => 2
        {{ range .x }}{{ else }}none{{ end }} => none
        {{ define "t" }}<{{ . }}>{{ end }}{{ template "t" 1 }} => <1>
        "#,
    );
    assert_renders(
        "{{ range $i, $n := until 9 }}\
           {{ if eq $n 1 }}{{ continue }}{{ else if gt $i 2 }}{{ break }}{{ end }}\
           {{ . }}\
         {{ end }}",
        "02",
    );
}

#[test]
fn errors_are_worded_as_in_go() {
    assert_fails(
        "{{ index .x 0 }}",
        r#"tmpl:1:3: executing "tmpl" at <index .x 0>: error calling index: index of untyped nil"#,
    );
    assert_fails(
        "{{ upper 1 }}",
        "wrong type for value; expected string; got int",
    );
    assert_fails("{{ nope }}", r#"tmpl:1: function "nope" not defined"#);
    assert_fails("{{ if 1 }}", "unexpected EOF");
}

#[test]
fn functions_follow_sprig() {
    assert_all_render(
        r#"
        {{ "a-b" | replace "-" " " | title | quote }} => "A B"
        {{ trunc -2 "abc" }} {{ (split "." "a.b")._1 }} => bc b
        {{ snakecase "HTTPServer" }} => http_server
        {{ abbrevboth 5 10 "1234 5678 9123" }} => ...5678...
        {{ wrapWith 3 "|" "ab cdef" }} => ab|cde|f
        {{ add 1 "2" }} {{ addf 0.1 0.2 }} {{ round 1.255 1 }} => 3 0.3 1.3
        {{ seq 3 1 }} {{ without (uniq (list 1 1 2 3)) 2 }} => 3 2 1 [1 3]
        {{ dig "a" "z" "no" . }} {{ (fromYaml "k: [v]").k }} => no [v]
        {{ b64dec "!" }} => illegal base64 data at input byte 0
        {{ regexReplaceAll "(a)." "ab ac" "${1}!" }} => a! a!
        {{ encryptAES "k" "text" | decryptAES "k" }} {{ len uuidv4 }} => text 36
        {{ now | dateModify "-1.5h" | date "Jan 2 2006 15:04Z07:00" }} => Jan 31 2030 10:30Z
        {{ (toDate "2006" "2031").After now }} => true
        {{ semverCompare "^1.2 || 3 - 4" "v4.9.1" }} => true
        {{ semverCompare ">= 1.2" "1.3.0-rc" }} {{ (semver "4.16").Minor }} => false 16
        {{ dir "/a/b.c" }} {{ (urlParse "https://h:1/p?q").hostname }} => /a h
        {{ urlJoin (urlParse "s://u@h/p#f") }} => s://u@h/p#f
        "#,
    );
    assert_renders(
        r#"{{ $d := dict "a" 1 }}{{ $_ := set $d "b" "<" -}}
           {{ merge $d (dict "a" 2 "c" 3) | toJson }}"#,
        r#"{"a":1,"b":"\u003c","c":3}"#,
    );
}

#[test]
fn denied_and_unsupported_functions_fail() {
    assert_fails(
        r#"{{ env "HOME" }}"#,
        "function 'env' is considered a security risk",
    );
    assert_fails("{{ hello }}", "function 'hello' is not allowed");
    assert_fails(
        r#"{{ bcrypt "a" }}"#,
        "lintel does not support bcrypt; keep the value in a Secret, and use fromSecret",
    );
}

#[test]
fn lookup_functions_read_the_cluster() {
    assert_all_render(
        r#"
        {{ fromSecret "n" "s" "k" }} {{ copyConfigMapData "n" "c" }} => s {"k":"c"}
        {{ lookup "v1" "Pod" "n" "absent" }} => map[]
        {{ hasNodesWithExactRoles "infra" }} => true
        "#,
    );
    assert_renders(
        r#"{{ range (lookup "v1" "Pod" "" "" "t in (x, z)" "!u").items -}}
             {{ .metadata.name -}}
           {{ end }}"#,
        "b",
    );
    assert_fails(
        r#"{{ fromConfigMap "n" "absent" "k" }}"#,
        r#"configmaps "absent" not found"#,
    );
    assert_fails(
        r#"{{ lookup "v1" "Widget" "" "" }}"#,
        "one or more API resources are not installed on the API server",
    );
}

#[test]
fn independent_lookups_are_fetched_in_one_round() {
    let source = r#"{{ range 300 }}{{ if fromConfigMap "n" (toString .) "k" }}x{{ end }}{{ end }}"#;
    let resolved = render(source);
    assert_eq!(resolved.result, Ok("x".repeat(300)));
    assert_eq!(resolved.rounds, 1);
}

#[test]
fn work_and_nesting_are_bounded() {
    const TOO_DEEP: &str = "nested more than 512 levels deep";
    const OVER_BUDGET: &str = "narrow its lists, or split it";

    let test = || {
        assert_fails(&["{{ ", &"(".repeat(9_000), "}}"].concat(), TOO_DEEP);
        assert_fails(r#"{{ repeat 9999999999 "ab" }}"#, OVER_BUDGET);
        assert_fails("{{ until 9999999999 }}", OVER_BUDGET);
        assert_fails(
            r#"{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}"#,
            "exceeded maximum template depth (512)",
        );
        assert_fails(
            r#"{{ $d := dict }}{{ set $d "a" (list $d) }}"#,
            "a map cannot hold itself",
        );
        assert_fails(
            "{{ $l := list }}{{ range 99999 }}{{ $l = list $l }}{{ end }}{{ $l }}",
            TOO_DEEP,
        );
    };

    let thread = std::thread::Builder::new().stack_size(lintel_object::STACK_SIZE);
    thread.spawn(test).unwrap().join().unwrap();
}

#[test]
fn random_syntax_never_panics() {
    const FRAGMENTS: &[&str] = &[
        "{{",
        "}}",
        "{{",
        "}}",
        "-",
        ".",
        ".a",
        "$x",
        ":=",
        "(",
        ")",
        "|",
        "\"é\"",
        "\"%[2]*d\"",
        "'",
        "\\",
        "-1",
        "9",
        "if",
        "end",
        "range",
        "printf",
        "slice",
        "trunc",
        "wrap",
        "dig",
    ];
    let mut runner = TestRunner::new(Config {
        cases: 5_000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    });

    let rendered_count = std::cell::Cell::new(0);
    let actions = proptest::collection::vec(select(FRAGMENTS), 1..6);
    let property = |fragments: Vec<&str>| {
        let source = ["{{ ", &fragments.join(" "), " }}"].concat();
        if render(&source).result.is_ok() {
            rendered_count.set(rendered_count.get() + 1);
        }
        Ok(())
    };
    runner.run(&actions, property).unwrap();

    // Enough inputs must get past the parser for the test to cover execution.
    assert!(rendered_count.get() > 100);
}

#[test]
fn a_manifest_gets_types_indentation_and_decrypted_values() {
    let iv = [1; 16];
    let cipher = cbc::Encryptor::<aes::Aes192>::new(&PREVIOUS_KEY.into(), &iv.into());
    let ciphertext = BASE64_STANDARD.encode(cipher.encrypt_padded_vec::<Pkcs7>(b"hunter2"));
    let definition = json!({
        "a": "{{ 1 }}",
        "b": "{{ 1 | toInt }}",
        "c": "{{ \"x\\nz\" | autoindent }}\n",
        "d": format!("$ocm_encrypted:{ciphertext}"),
    });
    let render_with_iv = |iv: &[u8]| {
        let encryption = Encryption {
            namespace: "n".into(),
            iv: iv.into(),
        };
        let manifest = Manifest::from_definition(&definition, Some(&encryption)).unwrap();
        resolve(|runtime| manifest.render(&Data::Nil, runtime, &mut Trace::default())).result
    };

    assert_eq!(
        render_with_iv(&iv),
        Ok(json!({"a": "1", "b": 1, "c": "x\nz\n", "d": "hunter2"}))
    );
    let error = render_with_iv(&[1; 3]).unwrap_err();
    assert!(error.ends_with("is not a valid initialization vector"));
}
