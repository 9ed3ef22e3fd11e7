use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::jmespath::{Mention, Val};
use crate::{EvalContext, Runtime};

/// Variables that are the top-level keys of one document. `deleting: true` marks a DELETE request.
pub struct JsonVariables<'a> {
    document: Value,
    runtime: Runtime<'a>,
}

impl<'a> JsonVariables<'a> {
    pub fn new(document: Value, cx: &'a EvalContext) -> Self {
        let runtime = Runtime::new(cx, "", "");
        Self { document, runtime }
    }
}

impl Variables for JsonVariables<'_> {
    fn prepare(&self, _: &Mention) -> Result<(), Error> {
        Ok(())
    }

    fn get(&self, name: &str) -> Option<Val<'_>> {
        self.document.get(name).map(Val::Ref)
    }

    fn member(&self, _: &str, _: &str) -> Option<&Value> {
        None
    }

    fn all(&self) -> Value {
        self.document.clone()
    }

    fn is_deletion(&self) -> bool {
        self.document["deleting"] == true
    }

    fn runtime(&self) -> &Runtime<'_> {
        &self.runtime
    }
}

fn site() -> Site<'static> {
    Site::new(FieldPath::ROOT, &|_, _| Ok(())).with_subject("m")
}

fn render_template(template: &Template, variables: Value) -> Result<Value, String> {
    let cx = EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
    template
        .render_owned(&JsonVariables::new(variables, &cx))
        .map_err(|error| error.to_string())
}

fn render(raw: impl Into<Value>, variables: Value) -> Result<Value, String> {
    render_template(&Template::compile(&raw.into(), &site()).unwrap(), variables)
}

fn render_yaml(source: &str, variables: Value) -> Result<Value, String> {
    render_template(&Template::compile_yaml(source, &site()).unwrap(), variables)
}

fn sample_variables() -> Value {
    json!({"n": 1, "k": "a", "m": {"a": [true]}, "none": null, "typed": "{{ n }}"})
}

#[test]
fn variables_are_substituted_in_strings_and_keys() {
    let cases = [
        (json!("{{ m.a }}"), json!([true])),
        (json!("{{none}}"), json!(null)),
        (
            json!("{{k}}{{n}} {{ m }} {{ none }}"),
            json!(r#"a1 {"a":[true]} null"#),
        ),
        (json!("{{ m.{{ k }} }}"), json!([true])),
        (json!("{{ {x: '{{ k }}'} }}"), json!({"x": "a"})),
        (
            json!(r"\{{ n }} {{- n }} { {{ n }} }"),
            json!("{{ n }} 1 { 1 }"),
        ),
        (json!(r"\{{ .{{ k }} }}"), json!("{{ .a }}")),
        (json!({"{{ k }}": ["{{ n }}"]}), json!({"a": [1]})),
        (json!({"+(a)": ["is {{@}}"]}), json!({"+(a)": ["is true"]})),
    ];
    for (raw, expected) in cases {
        assert_eq!(render(raw, sample_variables()), Ok(expected));
    }
}

#[test]
fn a_value_is_never_scanned_for_variables() {
    assert_eq!(
        render("say {{ typed }}", sample_variables()),
        Ok(json!("say {{ n }}"))
    );
}

#[test]
fn a_missing_key_is_reported_with_its_path() {
    assert_eq!(
        render(json!({"spec": ["{{ m.b }}"]}), sample_variables()).unwrap_err(),
        r#"failed to resolve m.b at path /spec/0: JMESPath query failed: Unknown key "b" in path"#
    );
}

#[test]
fn a_deletion_reads_the_old_object() {
    let variables = json!({"deleting": true, "request": {"object": null, "oldObject": {"a": 1}}});
    assert_eq!(render("{{ request.object.a }}", variables), Ok(json!(1)));
}

#[test]
fn values_cannot_change_the_structure_of_yaml_text() {
    let source = r#"
- path: /a/{{ n }}
  bare: {{ digits }}
  quoted: '{{ n }}'
  text: "{{ injection }}"
  map: {{ m }}
"#;
    let injection = "x\"\n- op: remove";
    let variables = json!({"n": 1, "digits": "80", "injection": injection, "m": {"a": "b"}});
    let expected = json!([
        {"path": "/a/1", "bare": 80, "quoted": "1", "text": injection, "map": {"a": "b"}}
    ]);
    assert_eq!(render_yaml(source, variables), Ok(expected));
}

#[test]
fn an_unquoted_scalar_takes_the_type_of_its_joined_parts() {
    let source = "
port: 300{{ n }}
quoted: '300{{ n }}'
block: >-
  300{{ n }}
comment: 1{{ injection }}
flow: [{{ n }}{{ n }}]
";
    let variables = json!({"n": "12", "injection": " # a: b"});
    let expected = json!({
        "port": 30012,
        "quoted": "30012",
        "block": "30012",
        "comment": "1 # a: b",
        "flow": [1212],
    });
    assert_eq!(render_yaml(source, variables), Ok(expected));
}

/// Renders `source` with `value` as the variable `v`.
fn render_nested(source: &str, value: Value) -> Result<Value, String> {
    let variables = json!({
        "v": value,
        "m": {
            "a": {"b": "deep"},
            "a.b": "dotted",
            "team-a": "dashed",
            "7": "seven",
            "x_a": "joined",
        },
        "list": ["first", "second"],
    });
    render(source, variables)
}

#[test]
fn a_value_inside_an_expression_is_a_key_an_index_or_a_literal() {
    let cases = [
        ("{{ m.{{ v }} }}", json!("team-a"), json!("dashed")),
        ("{{ m.{{ v }} }}", json!("a.b"), json!("dotted")),
        ("{{ m.{{ v }} }}", json!(7), json!("seven")),
        ("{{ m.x_{{ v }} }}", json!("a"), json!("joined")),
        ("{{ m.{{ v }}.b }}", json!("a"), json!("deep")),
        ("{{ m.\"team-{{ v }}\" }}", json!("a"), json!("dashed")),
        ("{{ list[{{ v }}] }}", json!("1"), json!("second")),
        ("{{ list[-{{ v }}] }}", json!(2), json!("first")),
        ("{{ list[:{{ v }}] }}", json!(-1), json!(["first"])),
        ("{{ length({{ v }}) }}", json!(["`", 2]), json!(2)),
        ("{{ add(`{{ v }}`, `1{{ v }}`) }}", json!("5"), json!(20)),
        ("{{ `{{ v }}` }}", json!({"`": "\"`"}), json!({"`": "\"`"})),
        (
            r"{{ join('\'', ['\d{{ v }}', 'b']) }}",
            json!("a"),
            json!(r"\da'b"),
        ),
    ];
    for (source, value, expected) in cases {
        assert_eq!(render_nested(source, value), Ok(expected), "{source}");
    }

    let rejected = [
        ("{{ list[{{ v }}] }}", "*"),
        ("{{ list[{{ v }}] }}", ""),
        ("{{ `[{{ v }}]` }}", "1,2"),
    ];
    for (source, value) in rejected {
        assert!(
            render_nested(source, value.into()).is_err(),
            "{source} with {value}"
        );
    }
}

const SYNTAX_FRAGMENTS: &[&str] = &[
    "'",
    "\"",
    "`",
    "\\",
    " || ",
    "'yes'",
    "]",
    "[",
    "*",
    "@",
    ",",
    " ",
    "\n",
    "é",
    "0",
    "request.object",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_value_never_adds_an_operator_to_an_expression(
        fragments in prop::collection::vec(select(SYNTAX_FRAGMENTS), 0..6),
    ) {
        let text = fragments.concat();
        let variables = json!({"v": text, "m": {&text: "own"}, "other": {}, "deleting": true});
        let cases = [
            ("{{ m.{{ v }} }}", json!("own")),
            ("{{ m.\"{{ v }}\" }}", json!("own")),
            ("{{ other.{{ v }} || 'no' }}", json!("no")),
            ("{{ ['{{ v }}', '{{ v }}'] }}", json!([text, text])),
            ("{{ `[\"{{ v }}\", 1]` }}", json!([text, 1])),
        ];
        for (source, expected) in cases {
            prop_assert_eq!(render(source, variables.clone()), Ok(expected), "{}", source);
        }
    }
}
