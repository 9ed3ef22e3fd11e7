//! Expressions from text to value.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use lintel_object::{FieldPath, Fields};
use serde_json::{Value, json};

use super::{Activation, Environment, Host, Input, Libraries, Val};
use crate::lookup::Lookup;
use crate::{Budget, Error, EvalContext, Runtime};

struct Bare<'a>(&'a Value);

impl<'a> Host<'a> for Bare<'a> {
    fn input(&self, _: Input) -> Result<Val<'a>, Error> {
        Ok(self.0.into())
    }

    fn home(&self) -> Option<&'a str> {
        None
    }

    fn look_up(&self, lookup: Lookup, _: &str) -> Result<&'a Value, Error> {
        Err(Error::invalid(format!("{lookup:?}")))
    }

    fn generate(&self, _: &str, _: Value) -> Result<(), Error> {
        Err(Error::invalid("nothing is generated here"))
    }

    fn variable_failed(&self, _: &str, error: Error) -> Error {
        error
    }

    fn note_variable(&self, _: &str, _: &dyn Fn() -> Result<Value, Error>) {}
}

/// With the stack that the product's threads have. The variables are named `v0`, `v1` and so on.
fn with_variables(variables: &[String], source: &str) -> Result<Value, String> {
    let run = || {
        let mut environment =
            Environment::new(&[Input::Object, Input::Request], Libraries::ClusterWide);
        let refused = |error| format!("refused: {error}");
        for (index, variable) in variables.iter().enumerate() {
            environment
                .define(&format!("v{index}"), variable, &FieldPath::ROOT)
                .map_err(refused)?;
        }
        let expression = environment
            .compile(source, &FieldPath::ROOT)
            .map_err(refused)?;
        let mut cx = EvalContext::at("2030-01-31T12:34:56Z".parse::<Timestamp>().unwrap());
        cx.budget = Budget::Full;
        let object = json!({"n": 2, "none": null, "tags": {"a": "x"}, "items": [{"id": 1}, {"id": 2, "on": true}]});
        let runtime = Runtime::new(&cx, ["p", "r"]);
        let host = Bare(&object);
        Activation::new(&host, &runtime, &environment.variables)
            .json(&expression)
            .map_err(|error| error.to_string())
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(lintel_object::STACK_SIZE)
            .spawn_scoped(scope, run)
            .unwrap()
            .join()
            .unwrap()
    })
}

fn evaluate(source: &str) -> Result<Value, String> {
    with_variables(&[], source)
}

#[track_caller]
fn all_hold(sources: &[&str]) {
    for source in sources.iter() {
        assert_eq!(evaluate(source), Ok(true.into()), "{source}");
    }
}

#[track_caller]
fn all_fail(cases: &[(&str, &str)]) {
    for (source, cause) in cases {
        let error = evaluate(source).expect_err(source);
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn absent_and_null_fields() {
    all_hold(&[
        "has(object.none) && object.?none.orValue(1) == null",
        "!has(object.none.x) && !has(object.n.x) && !object.n.?x.hasValue()",
        "object.?gone.deeper[0].orValue('d') == 'd' && object.tags[?'a'].value() == 'x'",
        "object.items.orValue([]).size() == 2 && object.n.or(optional.none()) == 2",
        "[?object.?gone, 1] == [1] && {?'k': object.?n} == {'k': 2}",
        "object.?n.optMap(n, n + 1) == optional.of(3)",
    ]);
    all_fail(&[
        ("object.gone", "no such key: gone"),
        ("object.items[2]", "index out of bounds: 2"),
    ]);
}

#[test]
fn an_error_counts_only_if_nothing_else_decides() {
    all_hold(&[
        "object.gone || true",
        "!(object.gone && false)",
        "object.items.exists(it, it.on)",
        "cel.bind(x, 1 / 0, true)",
    ]);
    all_fail(&[
        ("object.gone || false", "no such key"),
        ("object.items.all(it, it.on)", "no such key: on"),
        ("object.items.filter(it, it.on)", "no such key: on"),
        ("listObjToMap([{'k': 'a'}], [], 'k', 'v')", "equal length"),
        ("object.n + 1.0", "no such overload: +(int, double)"),
        ("9223372036854775807 + object.n", "overflow"),
    ]);
}

#[test]
fn the_libraries() {
    all_hold(&[
        "object.n == 2.0 && object.n < 3u && object.n != '2' && string(1e6) == '1e+06' && string(3.0) == '3'",
        "object.items.transformMap(i, it, i > 0, it.id) == {1: 2} && object.tags.all(k, v, k + v == 'ax')",
        "object.items.sortBy(it, -it.id)[0].id == 2 && [[1], [2, 1]].flatten().distinct().sum() == 3",
        "'añb'.substring(1).indexOf('b') == 1 && 'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'a1b22'.findAll('[0-9]+')[1] == '22'",
        "'%s %.2f %x'.format([['a'], 1234.5, 255]) == '[\"a\"] 1,234.50 ff'",
        "quantity('1Gi').sub(quantity('512Mi')).isLessThan(quantity('1G')) && quantity('2k').add(1).asInteger() == 2001",
        "semver('v1.02', true).isGreaterThan(semver('1.2.0-rc.1')) && !isSemver('1.2')",
        "url('https://u@[::1]:80/a b?k=1&k=2').getQuery().k == ['1', '2'] && url('https://[::1]:80').getHostname() == '::1'",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && !isIP('::ffff:10.0.0.1') && !isURL('a/b')",
        "format.dns1123Label().validate('A').hasValue() && !format.named('labelValue').value().validate('A').hasValue()",
        "image('nginx').repository() == 'library/nginx' && image('r.example/a:1').identifier() == '1'",
        "parseServiceAccount('system:serviceaccount:a:b').Name == 'b' && parseServiceAccount('ada').Namespace == ''",
        "time.toCron(time.truncate(time.now(), duration('1h'))) == '0 12 31 1 4'",
        "timestamp('2030-01-31T23:00:00-02:00').getDate() == 1 && time.now().getHours('+05:30') == 18",
        "type(json.unmarshal('{\"a\": 1}').a) == double && yaml.parse('a: [x]').a == ['x']",
        "string(base64.decode('aGk')) == 'hi' && sha256('').startsWith('e3b0') && math.round(1.26, 1) == 1.3",
        "random().matches('^[0-9a-z]{8}$') && listObjToMap([{'k': 'a'}], [{'v': 1}], 'k', 'v') == {'a': 1}",
        "'abc'.lastIndexOf('c', 3) == -1 && 'abc'.lastIndexOf('c') == 2 && 'abc'.indexOf('', 3) == 3",
        "['x'].all(image, image.contains('x'))",
    ]);
}

#[test]
fn names_are_checked_before_anything_runs() {
    all_fail(&[
        (
            "true || objet.n",
            "refused: unknown variable `objet`; did you mean `object`?",
        ),
        ("true || 'a'.startswith('b')", "did you mean `.startsWith`?"),
        ("true || resource.get('a')", "did you mean `resource.Get`?"),
        (
            "true || size(1, 2)",
            "`size` takes 1 arguments, but is given 2",
        ),
        ("true || [1].all(x)", "`all` does not take 1 arguments"),
        (
            "true || request.object",
            "unknown field of `request` `object`",
        ),
        (
            "true || variables.later",
            "no variable is defined before this place",
        ),
        (
            "true || 'a'.matches('(')",
            "refused: invalid regular expression",
        ),
        ("JSONPatch{paht: '/a'}", "did you mean `path`?"),
        (
            "generator.Apply('a', [])",
            "this kind of policy cannot call",
        ),
        ("1 +", "refused: bad CEL at 1:4"),
    ]);
}

#[test]
fn text_stays_text_in_an_api_path() {
    all_fail(&[
        (
            "resource.Get('x.io/v1', 'things', 'a', 'b?c#d')",
            "/apis/x.io/v1/namespaces/a/things/b%3Fc%23d",
        ),
        (
            "resource.Get('v1', 'pods', 'a', '../../b/secrets/c')",
            "cannot hold `/`",
        ),
        ("resource.List('v1', 'pods', '..')", "all dots"),
        (
            "resource.List('v1', 'pods', '', {'a': 'b,c'})",
            "a label holds only",
        ),
        (
            "resource.List('v1', 'pods', '', {'a': 'b'})",
            "/api/v1/pods?labelSelector=a%3Db",
        ),
    ]);
}

#[test]
fn work_and_depth_are_bounded() {
    let chain = |first: &str, count, next: &str| {
        let later =
            (1..count).map(|index: usize| next.replace('_', &format!("variables.v{}", index - 1)));
        [first.to_owned()]
            .into_iter()
            .chain(later)
            .collect::<Vec<_>>()
    };
    let wrapped = |open: &str, close: &str, levels| {
        format!("{}1{}", open.repeat(levels), close.repeat(levels))
    };
    let cases = [
        (
            evaluate("lists.range(2000).all(x, lists.range(2000).size() > 0) || true"),
            "cost limit exceeded",
        ),
        (
            evaluate("lists.range(9223372036854775807)"),
            "cost limit exceeded",
        ),
        (
            with_variables(&chain("'ab'", 60, "_ + _"), "variables.v59"),
            "cost limit exceeded",
        ),
        (
            with_variables(&chain("[1]", 60, "[_, _]"), "variables.v59"),
            "cost limit exceeded",
        ),
        (
            with_variables(&chain("1", 600, "_"), "true"),
            "nested more than 512",
        ),
        (
            evaluate(&format!(
                "[1]{}",
                format!(".map(x, {})", wrapped("[", "]", 20).replace('1', "x")).repeat(30)
            )),
            "nested more than 512",
        ),
        (evaluate(&wrapped("(", ")", 5_000)), "Recursion limit"),
        (evaluate(&wrapped("[", "]", 5_000)), "Recursion limit"),
        (evaluate(&wrapped("{1: ", "}", 5_000)), "Recursion limit"),
        (
            evaluate(&wrapped("[1].map(x, ", ")", 5_000)),
            "Recursion limit",
        ),
        (
            evaluate(&" ".repeat(100_001)),
            "over the limit of 100000 bytes",
        ),
    ];
    for (index, (outcome, cause)) in cases.into_iter().enumerate() {
        assert!(
            outcome.as_ref().is_err_and(|error| error.contains(cause)),
            "{index}: {outcome:?}"
        );
    }
    assert_eq!(
        with_variables(&chain("1", 250, "_ + 1"), "variables.v249"),
        Ok(250.into())
    );
    assert_eq!(with_variables(&["1 / 0".into()], "true"), Ok(true.into()));
}

/// A recorded value, as the CEL that gives it.
fn literal(value: &Value) -> String {
    let (kind, inner) = value.entries(&[]).next().unwrap();
    let joined = |write: &dyn Fn(&Value) -> String| {
        inner
            .list(&[])
            .iter()
            .map(write)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let bytes = |bytes: &[u8]| {
        format!(
            "b'{}'",
            String::from_iter(bytes.iter().map(|byte| format!("\\x{byte:02x}")))
        )
    };
    match kind.as_str() {
        "null" => "null".into(),
        "bool" => inner.to_string(),
        "type" => inner.text(&[]).into(),
        "string" => format!("string({})", bytes(inner.text(&[]).as_bytes())),
        "bytes" => bytes(&BASE64_STANDARD.decode(inner.text(&[])).unwrap()),
        "list" => format!("[{}]", joined(&literal)),
        "map" => format!(
            "{{{}}}",
            joined(&|pair| format!("{}: {}", literal(&pair[0]), literal(&pair[1])))
        ),
        number => format!("{number}({inner})"),
    }
}

/// Where Kyverno, and so lintel, departs from the language's own cases.
fn is_known_difference(case: &Value, outcome: &Result<Value, String>) -> bool {
    let source = case.text(&["expr"]);
    let is_error_wanted = case["expected"] == "error";
    let has = |parts: &[&str]| parts.iter().any(|part| source.contains(part));
    let is_refused = outcome
        .as_ref()
        .is_err_and(|error| error.starts_with("refused"));
    // Unknown names are refused at load, and that includes quoted and dotted ones.
    let names_nothing = case["unchecked"] == true
        || has(&["`"])
        || case.entries(&["bindings"]).any(|it| it.0.contains('.'));
    let is_older_format = has(&[
        "%e",
        "%.6e",
        "NaN",
        "Infinity",
        "format([[",
        "format([{",
        "dyn([",
        "%f\".format([2])",
        "[3u]",
    ]);
    is_refused && names_nothing
        || case["section"] == "format"
            && (is_older_format || case.at(&["bindings"]).to_string().contains("%.6e"))
        || is_error_wanted
            && (has(&["ndexOf('a', 30)", "true:3}", "0u: 2}"])
                || case["file"] == "optionals" && has(&["dyn("]))
        || has(&["::ffff:c0a8"])
}

/// The language's own cases, in a file that `CEL_CASES` names.
#[test]
#[ignore = "needs a file of upstream cases; see CONTRIBUTING.md"]
fn recorded_language_cases() {
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(std::env::var("CEL_CASES").unwrap()).unwrap())
            .unwrap();
    let mut differing = Vec::new();
    let mut wrong = Vec::new();
    for case in &cases {
        let bind = |body, (name, value): (&String, &Value)| {
            format!("cel.bind({name}, {}, {body})", literal(value))
        };
        // Some cases bind a keyword, to show that it cannot be.
        let bindings = case
            .entries(&["bindings"])
            .filter(|(name, _)| !["true", "false", "null"].contains(&name.as_str()));
        let source = bindings.fold(format!("{}\n", case.text(&["expr"])), bind);
        let (outcome, holds) = if case["expected"] == "error" {
            let outcome = evaluate(&format!("[{source}].size()"));
            (outcome.clone(), outcome.is_err())
        } else {
            let test = "type(variables.v0) == type(variables.v1) \
                && (variables.v0 == variables.v1 || variables.v0 != variables.v0 && variables.v1 != variables.v1)";
            let outcome = with_variables(&[source, literal(&case["expected"])], test);
            (outcome.clone(), outcome == Ok(true.into()))
        };
        match holds {
            true => {}
            false if is_known_difference(case, &outcome) => {
                differing.push(case["expr"].to_string())
            }
            false => wrong.push(format!(
                "{} wanted {}: {outcome:?}",
                case["expr"], case["expected"]
            )),
        }
    }
    println!(
        "{} cases, {} known differences:\n{}",
        cases.len(),
        differing.len(),
        differing.join("\n")
    );
    assert!(
        !cases.is_empty() && wrong.is_empty(),
        "{}",
        wrong.join("\n")
    );
}
