use lintel_object::ObjectId;
use serde_json::{Value, json};

use super::*;
use crate::{Budget, EvalContext};

fn answer(lookup: &Lookup) -> Value {
    let item = |name: &str, labels| json!({"metadata": {"name": name, "labels": labels}});
    match lookup {
        Lookup::Kind { kind, .. } if kind == "Widget" => Value::Null,
        Lookup::Kind { .. } => json!({"namespaced": true}),
        Lookup::Object(ObjectId { name, .. }) if name != "absent" => json!({"data": {"k": name}}),
        Lookup::List { .. } => {
            json!([
                item("a", json!({"node-role.kubernetes.io/infra": ""})),
                item("b", json!({"t": "x"}))
            ])
        }
        Lookup::EncryptionKey(_) => {
            json!({"data": {"key": "A".repeat(43) + "=", "previousKey": "YWFh".repeat(8)}})
        }
        _ => Value::Null,
    }
}

/// The result, and how many rounds of lookups it took.
fn settle<T>(run: impl Fn(&Runtime) -> Result<T, Error>) -> (Result<T, String>, usize) {
    let mut cx = EvalContext::at("2030-01-31T12:00:00Z".parse().unwrap());
    let mut rounds = 0;
    cx.budget = Budget::Full;
    cx.config.denied_functions = vec!["hello".into()];
    loop {
        match run(&Runtime::new(&cx, ["", ""])) {
            Err(Error::Need(need)) => {
                for it in need.lookups.iter() {
                    cx.lookups.insert(it.clone(), Ok(answer(it).into()));
                }
            }
            done => return (done.map_err(|error| error.to_string()), rounds),
        }
        rounds += 1;
    }
}

fn rendered(source: &str) -> (Result<String, String>, usize) {
    settle(|runtime| {
        let template =
            GoTemplate::compile(source.into(), Dialect::Definition).map_err(Error::Invalid)?;
        template.render(
            &Data::from(&json!({"a": {"b": [1, 2]}})),
            runtime,
            &mut Trace::default(),
        )
    })
}

/// Each line is `TEMPLATE => OUTPUT`, or `TEMPLATE =! END OF THE ERROR`.
fn check(table: &str) {
    let is_wrong = |line: &&str| match (line.split_once(" => "), line.split_once(" =! ")) {
        (Some((source, output)), _) => {
            rendered(source).0.inspect(|it| println!("{it}")) != Ok(output.into())
        }
        (_, failure) => !rendered(failure.unwrap().0)
            .0
            .is_err_and(|error| error.ends_with(failure.unwrap().1)),
    };
    assert_eq!(
        table
            .lines()
            .map(str::trim)
            .filter(is_wrong)
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn the_language_is_gos() {
    check(
        r#"a {{- /* c */ -}} b {{ .a.b }} {{ .x.y }} {{ "\u00e9\x41" }} {{ 0x10 }} {{ 1e6 }} => ab [1 2] <no value> éA 16 1e+06
        {{ range $i, $n := until 9 }}{{ if eq $n 1 }}{{ continue }}{{ else if gt $i 2 }}{{ break }}{{ end }}{{ . }}{{ end }} => 02
        {{ $x := 1 }}{{ with .a }}{{ $x = len .b }}{{ $x := 9 }}{{ end }}{{ $x }}{{ range .x }}{{ else }}none{{ end }} => 2none
        {{ define "t" }}<{{ . }}>{{ end }}{{ template "t" 1 }} {{ or 0 "x" (fail "") }} {{ eq .x "a" }} => <1> x false
        {{ printf "%03d|%-3s|%q|%.2f|%d" 7 "a" "b" 1.5 "c" }} {{ print 1 2 "a" }} => 007|a  |"b"|1.50|%!d(string=c) 1 2a
        {{ index .x 0 }} =! tmpl:1:3: executing "tmpl" at <index .x 0>: error calling index: index of untyped nil
        {{ upper 1 }} =! wrong type for value; expected string; got int
        {{ nope }} =! tmpl:1: function "nope" not defined
        {{ if 1 }} =! unexpected EOF"#,
    );
}

#[test]
fn the_functions_are_sprigs() {
    check(
        r#"{{ "a-b" | replace "-" " " | title | quote }} {{ trunc -2 "abc" }} {{ (split "." "a.b")._1 }} => "A B" bc b
        {{ snakecase "HTTPServer" }} {{ abbrevboth 5 10 "1234 5678 9123" }} {{ wrapWith 3 "|" "ab cdef" }} => http_server ...5678... ab|cde|f
        {{ add 1 "2" }} {{ addf 0.1 0.2 }} {{ round 1.255 1 }} {{ seq 3 1 }} {{ without (uniq (list 1 1 2 3)) 2 }} => 3 0.3 1.3 3 2 1 [1 3]
        {{ $d := dict "a" 1 }}{{ $_ := set $d "b" "<" }}{{ merge $d (dict "a" 2 "c" 3) | toJson }} => {"a":1,"b":"\u003c","c":3}
        {{ dig "a" "z" "no" . }} {{ (fromYaml "k: [v]").k }} {{ b64dec "!" }} => no [v] illegal base64 data at input byte 0
        {{ regexReplaceAll "(a)." "ab ac" "${1}!" }} {{ encryptAES "k" "text" | decryptAES "k" }} {{ len uuidv4 }} => a! a! text 36
        {{ now | dateModify "-1.5h" | date "Jan 2 2006 15:04Z07:00" }} {{ (toDate "2006" "2031").After now }} => Jan 31 2030 10:30Z true
        {{ semverCompare "^1.2 || 3 - 4" "v4.9.1" }} {{ semverCompare ">= 1.2" "1.3.0-rc" }} {{ (semver "4.16").Minor }} => true false 16
        {{ dir "/a/b.c" }} {{ (urlParse "https://h:1/p?q").hostname }} {{ urlJoin (urlParse "s://u@h/p#f") }} => /a h s://u@h/p#f
        {{ env "HOME" }} =! function 'env' is considered a security risk
        {{ hello }} =! function 'hello' is not allowed
        {{ bcrypt "a" }} =! lintel does not support bcrypt; keep the value in a Secret, and use fromSecret"#,
    );
}

#[test]
fn lookups_read_facts_in_few_rounds() {
    check(
        r#"{{ fromSecret "n" "s" "k" }} {{ copyConfigMapData "n" "c" }} {{ lookup "v1" "Pod" "n" "absent" }} => s {"k":"c"} map[]
        {{ range (lookup "v1" "Pod" "" "" "t in (x, z)" "!u").items }}{{ .metadata.name }}{{ end }} {{ hasNodesWithExactRoles "infra" }} => b true
        {{ fromConfigMap "n" "absent" "k" }} =! configmaps "absent" not found
        {{ lookup "v1" "Widget" "" "" }} =! one or more API resources are not installed on the API server"#,
    );
    let source = r#"{{ range 300 }}{{ if fromConfigMap "n" (toString .) "k" }}x{{ end }}{{ end }}"#;
    assert_eq!(rendered(source), (Ok("x".repeat(300)), 1));
}

#[test]
fn work_and_nesting_are_bounded() {
    let table = format!(
        r#"{{{{ {} =! nested more than 512 levels deep
        {}"#,
        "(".repeat(9_000) + "}}",
        r#"{{ repeat 9999999999 "ab" }} =! narrow its lists, or split it
        {{ until 9999999999 }} =! narrow its lists, or split it
        {{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }} =! exceeded maximum template depth (512)
        {{ $d := dict }}{{ set $d "a" (list $d) }} =! a map cannot hold itself
        {{ $l := list }}{{ range 99999 }}{{ $l = list $l }}{{ end }}{{ $l }} =! nested more than 512 levels deep"#
    );
    std::thread::Builder::new()
        .stack_size(lintel_object::STACK_SIZE)
        .spawn(move || check(&table))
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn no_text_causes_a_panic() {
    let pieces: Vec<_> = r#"{{ }} {{ }} - . .a $x := ( ) | "é" "%[2]*d" ' \ -1 9 if end range printf slice trunc wrap dig"#.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut source = || {
        (0..random.usize(1..6))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert!(
        (0..5_000)
            .filter(|_| rendered(&format!("{{{{ {} }}}}", source())).0.is_ok())
            .count()
            > 100
    );
}

#[test]
fn a_manifest_gets_types_indentation_and_decrypted_values() {
    use aes::cipher::block_padding::Pkcs7;
    use aes::cipher::{BlockModeEncrypt, KeyIvInit};
    use base64::prelude::{BASE64_STANDARD, Engine};
    let cipher = cbc::Encryptor::<aes::Aes192>::new(&[b'a'; 24].into(), &[1; 16].into());
    let hidden = format!(
        "$ocm_encrypted:{}",
        BASE64_STANDARD.encode(cipher.encrypt_padded_vec::<Pkcs7>(b"hunter2"))
    );
    let definition = json!({"a": "{{ 1 }}", "b": "{{ 1 | toInt }}", "c": "{{ \"x\\nz\" | autoindent }}\n", "d": hidden});
    let render = |iv| {
        let manifest = Manifest::of_definition(
            &definition,
            Some(&Encryption {
                namespace: "n".into(),
                iv,
            }),
        )
        .unwrap();
        settle(|runtime| manifest.render(&Data::Nil, runtime, &mut Trace::default())).0
    };
    assert_eq!(
        render(vec![1; 16]),
        Ok(json!({"a": "1", "b": 1, "c": "x\nz\n", "d": "hunter2"}))
    );
    assert!(
        render(vec![1; 3])
            .unwrap_err()
            .ends_with("is not a valid initialization vector")
    );
}
