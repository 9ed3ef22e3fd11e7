//! Tests that compile and evaluate whole expressions.

use lintel_object::FieldPath;
use serde_json::{Value, json};

use super::{Activation, Environment, Host, ImageCall, Input, Libraries, Val};
use crate::lookup::Lookup;
use crate::{Budget, Error, EvalContext, Runtime};

/// A host that returns one object for every input. Each lookup fails with its own description.
struct TestHost<'a>(&'a Value);

impl<'a> Host<'a> for TestHost<'a> {
    fn input(&self, _: Input) -> Result<Val<'a>, Error> {
        Ok(self.0.into())
    }

    fn policy_namespace(&self) -> Option<&'a str> {
        None
    }

    fn look_up(&self, lookup: Lookup, _: &str) -> Result<&'a Value, Error> {
        Err(Error::invalid(format!("{lookup:?}")))
    }

    fn call_registry(&self, _: ImageCall) -> Result<Val<'a>, Error> {
        Err(Error::invalid("there is no registry"))
    }

    fn generate(&self, _: &str, _: Value) -> Result<(), Error> {
        Err(Error::invalid("nothing is generated here"))
    }

    fn variable_error(&self, _: &str, error: Error) -> Error {
        error
    }

    fn trace_variable(&self, _: &str, _: &dyn Fn() -> Result<Value, Error>) {}
}

/// Evaluates `source` after defining `variables` as `v0`, `v1` and so on. A compile error starts
/// with `refused: `.
pub(super) fn evaluate_with(variables: &[String], source: &str) -> Result<Value, String> {
    // Deep expressions need the stack size that the server's threads have.
    let thread = std::thread::Builder::new().stack_size(lintel_object::STACK_SIZE);
    std::thread::scope(|scope| {
        let handle = thread.spawn_scoped(scope, || compile_and_evaluate(variables, source));
        handle.unwrap().join().unwrap()
    })
}

fn compile_and_evaluate(variables: &[String], source: &str) -> Result<Value, String> {
    let mut environment =
        Environment::new(&[Input::Object, Input::Request], Libraries::ClusterWide);
    let refused = |error| format!("refused: {error}");
    for (index, variable) in variables.iter().enumerate() {
        environment
            .define_variable(&format!("v{index}"), variable, &FieldPath::ROOT)
            .map_err(refused)?;
    }
    let expression = environment
        .compile(source, &FieldPath::ROOT)
        .map_err(refused)?;

    let mut cx = EvalContext::at("2030-01-31T12:34:56Z".parse().unwrap());
    cx.budget = Budget::Full;
    let object = json!({
        "n": 2,
        "none": null,
        "tags": {"a": "x"},
        "items": [{"id": 1}, {"id": 2, "on": true}],
    });
    let runtime = Runtime::new(&cx, "p", "r");
    let host = TestHost(&object);
    Activation::new(&host, &runtime, &environment.variables)
        .evaluate_json(&expression)
        .map_err(|error| error.to_string())
}

pub(super) fn evaluate(source: &str) -> Result<Value, String> {
    evaluate_with(&[], source)
}

#[track_caller]
fn assert_all_true(sources: &[&str]) {
    for source in sources {
        assert_eq!(evaluate(source), Ok(true.into()), "{source}");
    }
}

/// Each case is an expression, and a part of its error.
#[track_caller]
fn assert_all_fail(cases: &[(&str, &str)]) {
    for (source, cause) in cases {
        let error = evaluate(source).expect_err(source);
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[track_caller]
fn assert_fails_with(result: Result<Value, String>, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn an_absent_field_differs_from_a_null_one() {
    assert_all_true(&[
        "has(object.none) && object.?none.orValue(1) == null",
        "!has(object.none.x) && !has(object.n.x) && !object.n.?x.hasValue()",
        "object.?gone.deeper[0].orValue('d') == 'd' && object.tags[?'a'].value() == 'x'",
        "object.items.orValue([]).size() == 2 && object.n.or(optional.none()) == 2",
        "[?object.?gone, 1] == [1] && {?'k': object.?n} == {'k': 2}",
        "object.?n.optMap(n, n + 1) == optional.of(3)",
    ]);
    assert_all_fail(&[
        ("object.gone", "no such key: gone"),
        ("object.items[2]", "index out of bounds: 2"),
    ]);
}

#[test]
fn an_error_is_absorbed_if_another_operand_decides_the_result() {
    assert_all_true(&[
        "object.gone || true",
        "!(object.gone && false)",
        "object.items.exists(item, item.on)",
        "cel.bind(x, 1 / 0, true)",
    ]);
    assert_all_fail(&[
        ("object.gone || false", "no such key"),
        ("object.items.all(item, item.on)", "no such key: on"),
        ("object.items.filter(item, item.on)", "no such key: on"),
        ("listObjToMap([{'k': 'a'}], [], 'k', 'v')", "equal length"),
        ("object.n + 1.0", "no such overload: +(int, double)"),
        ("9223372036854775807 + object.n", "overflow"),
    ]);
}

#[test]
fn standard_and_kubernetes_functions_return_the_expected_values() {
    assert_all_true(&[
        "object.n == 2.0 && object.n < 3u && object.n != '2'",
        "string(1e6) == '1e+06' && string(3.0) == '3'",
        "object.items.transformMap(i, item, i > 0, item.id) == {1: 2}",
        "object.tags.all(k, v, k + v == 'ax')",
        "object.items.sortBy(item, -item.id)[0].id == 2",
        "[[1], [2, 1]].flatten().distinct().sum() == 3",
        "'añb'.substring(1).indexOf('b') == 1",
        "'abc'.lastIndexOf('c', 3) == -1 && 'abc'.lastIndexOf('c') == 2",
        "'abc'.indexOf('', 3) == 3",
        "'a,b,c'.split(',', 2) == ['a', 'b,c']",
        "'a1b22'.findAll('[0-9]+')[1] == '22'",
        "'%s %.2f %x'.format([['a'], 1234.5, 255]) == '[\"a\"] 1,234.50 ff'",
        "quantity('1Gi').sub(quantity('512Mi')).isLessThan(quantity('1G'))",
        "quantity('2k').add(1).asInteger() == 2001",
        "semver('v1.02', true).isGreaterThan(semver('1.2.0-rc.1')) && !isSemver('1.2')",
        "url('https://u@[::1]:80/a b?k=1&k=2').getQuery().k == ['1', '2']",
        "url('https://[::1]:80').getHostname() == '::1'",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && !isIP('::ffff:10.0.0.1') && !isURL('a/b')",
        "format.dns1123Label().validate('A').hasValue()",
        "!format.named('labelValue').value().validate('A').hasValue()",
        "timestamp('2030-01-31T23:00:00-02:00').getDate() == 1",
    ]);
}

#[test]
fn kyverno_functions_return_the_expected_values() {
    assert_all_true(&[
        "image('nginx').repository() == 'library/nginx'",
        "image('r.example/a:1').identifier() == '1'",
        "parseServiceAccount('system:serviceaccount:a:b').Name == 'b'",
        "parseServiceAccount('ada').Namespace == ''",
        "time.toCron(time.truncate(time.now(), duration('1h'))) == '0 12 31 1 4'",
        "time.now().getHours('+05:30') == 18",
        "type(json.unmarshal('{\"a\": 1}').a) == double && yaml.parse('a: [x]').a == ['x']",
        "string(base64.decode('aGk')) == 'hi' && sha256('').startsWith('e3b0')",
        "math.round(1.26, 1) == 1.3",
        "random().matches('^[0-9a-z]{8}$')",
        "listObjToMap([{'k': 'a'}], [{'v': 1}], 'k', 'v') == {'a': 1}",
    ]);
}

#[test]
fn a_function_has_the_same_result_under_each_of_its_names() {
    assert_all_true(&[
        "hash.md5('a') == md5('a') && hash.sha1('a') == sha1('a') && hash.sha256('a') == sha256('a')",
        "user.parseServiceAccount('system:serviceaccount:a:b').Namespace == 'a'",
        "random.random('[a]{3}') == 'aaa'",
        "transform.listObjToMap([{'k': 'a'}], [{'v': 1}], 'k', 'v') == {'a': 1}",
    ]);
    for (old, new, arguments) in [
        ("resource.Get", "resource.get", "('v1', 'pods', 'a', 'b')"),
        ("resource.List", "resource.list", "('v1', 'pods', 'a')"),
        ("globalContext.Get", "globalContext.get", "('a', '')"),
        ("http.Get", "http.get", "('https://a.example')"),
        (
            "http.Client('').Post",
            "http.client('').post",
            "('https://a.example', {})",
        ),
    ] {
        let [old, new] = [old, new].map(|name| evaluate(&format!("{name}{arguments}")));
        assert_eq!(old, new);
        assert!(!new.unwrap_err().starts_with("refused"), "{arguments}");
    }
}

#[test]
fn regex_json_and_gzip_return_the_expected_values() {
    assert_all_true(&[
        r"regex.replace('a-b a-c', '(a)-(.)', r'\2\1 $1') == 'ba $1 ca $1'",
        "regex.replace('aaa', 'a', 'b', 2) == 'bba' && regex.replace('aa', 'a', 'b', -1) == 'bb'",
        "regex.extract('k=v', '=(.)').value() == 'v' && !regex.extract('k=', '=(.*)').hasValue()",
        "regex.extractAll('a1 b22', '[0-9]+') == ['1', '22']",
        r#"json.marshal({'b': '<', 'a': [1]}) == r'{"a":[1],"b":"\u003c"}'"#,
        "json.unmarshal(json.encode(object.tags)) == object.tags",
        "gzip.decompress(gzip.compress('añ')) == 'añ' && gzip.compress('a') == gzip.compress('a')",
    ]);
    assert_all_fail(&[
        (r"regex.replace('a', 'a', r'\1')", "group"),
        ("regex.extract('ab', '(a)(b)')", "group"),
        ("gzip.decompress(b'plain')", "gzip"),
    ]);
}

#[test]
fn decompression_stops_at_its_limit() {
    // Compressed texts may be joined, so each variable doubles the kibibyte of the first.
    let mut variables = vec![format!("gzip.compress('{}')", "a".repeat(1024))];
    variables.extend((0..14).map(|index| format!("variables.v{index} + variables.v{index}")));
    let size = |index| {
        evaluate_with(
            &variables,
            &format!("gzip.decompress(variables.v{index}).size()"),
        )
    };
    assert_eq!(size(10), Ok((1 << 20).into()));
    assert_fails_with(size(14), "over the limit of 8388608 bytes");
}

#[test]
fn a_local_shadows_a_library_of_the_same_name() {
    assert_all_true(&["['x'].all(image, image.contains('x'))"]);
}

#[test]
fn names_are_checked_at_compile_time() {
    assert_all_fail(&[
        (
            "true || objet.n",
            "refused: unknown variable `objet`; did you mean `object`?",
        ),
        ("true || 'a'.startswith('b')", "did you mean `.startsWith`?"),
        (
            "true || resource.lsit('a')",
            "did you mean `resource.list`?",
        ),
        (
            "true || size(1, 2)",
            "`size` takes 1 arguments, but is given 2",
        ),
        ("true || [1].all(x)", "`all` does not take 1 arguments"),
        ("true || request.objet", "did you mean `object`?"),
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
fn arguments_cannot_change_the_structure_of_an_api_path() {
    assert_all_fail(&[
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
            "resource.get('apps/v1', 'deployments/scale', 'a', 'b')",
            "/apis/apps/v1/namespaces/a/deployments/b/scale",
        ),
        (
            "resource.get('v1', 'pods/../../secrets', 'a', 'b')",
            "cannot hold `/`",
        ),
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

/// Builds `count` variables. Each after the first is `next`, with `PREVIOUS` as the one before it.
fn variable_chain(first: &str, next: &str, count: usize) -> Vec<String> {
    let mut variables = vec![first.to_owned()];
    for previous in 0..count - 1 {
        variables.push(next.replace("PREVIOUS", &format!("variables.v{previous}")));
    }
    variables
}

fn nest(open: &str, inner: &str, close: &str, levels: usize) -> String {
    format!("{}{inner}{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn the_cost_of_an_expression_is_bounded() {
    const EXCEEDED: &str = "cost limit exceeded";
    assert_all_fail(&[
        (
            "lists.range(2000).all(x, lists.range(2000).size() > 0) || true",
            EXCEEDED,
        ),
        ("lists.range(9223372036854775807)", EXCEEDED),
    ]);

    let strings = variable_chain("'ab'", "PREVIOUS + PREVIOUS", 60);
    assert_fails_with(evaluate_with(&strings, "variables.v59"), EXCEEDED);
    let lists = variable_chain("[1]", "[PREVIOUS, PREVIOUS]", 60);
    assert_fails_with(evaluate_with(&lists, "variables.v59"), EXCEEDED);
}

#[test]
fn the_depth_of_variables_and_values_is_bounded() {
    let allowed = variable_chain("1", "PREVIOUS + 1", 250);
    assert_eq!(evaluate_with(&allowed, "variables.v249"), Ok(250.into()));
    let too_deep = variable_chain("1", "PREVIOUS", 600);
    assert_fails_with(evaluate_with(&too_deep, "true"), "nested more than 512");

    let wrap_in_lists = format!(".map(x, {})", nest("[", "x", "]", 20));
    let source = format!("[1]{}", wrap_in_lists.repeat(30));
    assert_fails_with(evaluate(&source), "nested more than 512");
}

#[test]
fn the_depth_and_size_of_the_source_are_bounded() {
    for (open, close) in [("(", ")"), ("[", "]"), ("{1: ", "}"), ("[1].map(x, ", ")")] {
        assert_fails_with(evaluate(&nest(open, "1", close, 5_000)), "Recursion limit");
    }
    assert_fails_with(
        evaluate(&" ".repeat(100_001)),
        "over the limit of 100000 bytes",
    );
}

#[test]
fn an_unread_variable_is_not_evaluated() {
    assert_eq!(evaluate_with(&["1 / 0".into()], "true"), Ok(true.into()));
}
