use lintel_object::yaml::parse;
use serde_json::json;

use super::*;
use crate::jmespath::{Mention, Val};
use crate::{EvalContext, Runtime};

/// The keys of one document as variables.
pub struct Plain<'a>(pub Value, pub Runtime<'a>);

impl Variables for Plain<'_> {
    fn prepare(&self, _: &Mention) -> Result<(), Error> {
        Ok(())
    }

    fn get(&self, name: &str) -> Option<Val<'_>> {
        self.0.get(name).map(Val::Ref)
    }

    fn member(&self, _: &str, _: &str) -> Option<&Value> {
        None
    }

    fn all(&self) -> Value {
        self.0.clone()
    }

    fn is_deletion(&self) -> bool {
        self.0["deleting"] == true
    }

    fn runtime(&self) -> &Runtime<'_> {
        &self.1
    }
}

fn site() -> Site<'static> {
    Site::new(FieldPath::ROOT, &|_, _| Ok(())).over("m")
}

fn rendered(template: &Template, variables: Value) -> Result<Value, String> {
    let cx = EvalContext::at(jiff::Timestamp::UNIX_EPOCH);
    template
        .render_owned(&Plain(variables, Runtime::new(&cx, ["", ""])))
        .map_err(|error| error.to_string())
}

fn render(written: Value) -> Result<Value, String> {
    let variables = json!({"n": 1, "k": "a", "m": {"a": [true]}, "none": null, "typed": "{{ n }}"});
    rendered(&Template::compile(&written, &site()).unwrap(), variables)
}

#[test]
fn substitution() {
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
    for (written, wanted) in cases {
        assert_eq!(render(written), Ok(wanted));
    }
}

#[test]
fn a_value_is_never_scanned_for_variables() {
    assert_eq!(render(json!("say {{ typed }}")), Ok(json!("say {{ n }}")));
}

#[test]
fn a_missing_key_is_reported_with_its_place() {
    assert_eq!(
        render(json!({"spec": ["{{ m.b }}"]})).unwrap_err(),
        r#"failed to resolve m.b at path /spec/0: JMESPath query failed: Unknown key "b" in path"#
    );
}

#[test]
fn a_deletion_reads_the_old_object() {
    let template = Template::compile(&json!("{{ request.object.a }}"), &site()).unwrap();
    assert_eq!(
        rendered(
            &template,
            json!({"deleting": true, "request": {"object": null, "oldObject": {"a": 1}}})
        ),
        Ok(json!(1))
    );
}

#[test]
fn values_cannot_change_the_structure_of_yaml_text() {
    let text = "- path: /a/{{ n }}\n  bare: {{ digits }}\n  quoted: '{{ n }}'\n  text: \"{{ sly }}\"\n  map: {{ m }}";
    let sly = "x\"\n- op: remove";
    let variables = json!({"n": 1, "digits": "80", "sly": sly, "m": {"a": "b"}});
    let mut wanted = parse("[{path: /a/1, bare: 80, quoted: '1', map: {a: b}}]").unwrap();
    wanted[0]["text"] = sly.into();
    assert_eq!(
        rendered(&Template::compile_yaml(text, &site()).unwrap(), variables),
        Ok(wanted)
    );
}

#[test]
fn an_unquoted_scalar_takes_the_type_of_its_joined_parts() {
    let text = "port: 300{{ n }}\nquoted: '300{{ n }}'\nblock: >-\n  300{{ n }}\nsly: 1{{ sly }}\nflow: [{{ n }}{{ n }}]";
    let wanted = json!({"port": 30012, "quoted": "30012", "block": "30012", "sly": "1 # a: b", "flow": [1212]});
    let variables = json!({"n": "12", "sly": " # a: b"});
    assert_eq!(
        rendered(&Template::compile_yaml(text, &site()).unwrap(), variables),
        Ok(wanted)
    );
}

fn nested(written: &str, value: Value) -> Result<Value, String> {
    let map = json!({"a": {"b": "deep"}, "a.b": "dotted", "team-a": "dashed", "7": "seven", "x_a": "joined"});
    let variables = json!({"v": value, "m": map, "list": ["first", "second"]});
    rendered(
        &Template::compile(&written.into(), &site()).unwrap(),
        variables,
    )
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
    for (written, value, wanted) in cases {
        assert_eq!(nested(written, value), Ok(wanted), "{written}");
    }
    for (written, value) in [
        ("{{ list[{{ v }}] }}", "*"),
        ("{{ list[{{ v }}] }}", ""),
        ("{{ `[{{ v }}]` }}", "1,2"),
    ] {
        assert!(
            nested(written, value.into()).is_err(),
            "{written} with {value}"
        );
    }
}

#[test]
fn no_text_adds_an_operator_to_an_expression() {
    let pieces = [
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
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..1_000 {
        let text: String = (0..random.usize(..6))
            .filter_map(|_| random.choice(pieces))
            .collect();
        let variables = json!({"v": text, "m": {&text: "own"}, "other": {}, "deleting": true});
        let cases = [
            ("{{ m.{{ v }} }}", json!("own")),
            ("{{ m.\"{{ v }}\" }}", json!("own")),
            ("{{ other.{{ v }} || 'no' }}", json!("no")),
            ("{{ ['{{ v }}', '{{ v }}'] }}", json!([text, text])),
            ("{{ `[\"{{ v }}\", 1]` }}", json!([text, 1])),
        ];
        for (written, wanted) in cases {
            let template = Template::compile(&written.into(), &site()).unwrap();
            assert_eq!(
                rendered(&template, variables.clone()),
                Ok(wanted),
                "{written} with {text:?}"
            );
        }
    }
}
