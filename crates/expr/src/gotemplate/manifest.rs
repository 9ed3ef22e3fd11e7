//! A template whose text is YAML and whose output is read as YAML, with the liberties that upstream
//! takes on the way.

use std::sync::LazyLock;

use lintel_object::{json, yaml};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Data, Dialect, Encryption, GoTemplate, Trace};
use crate::secrets::hidden_error;
use crate::{Error, Runtime};

/// A map value that is one action with a typed result, and the quotes or block indicator around it.
static TYPED: LazyLock<Regex> = LazyLock::new(|| {
    let typed = r"\|\s*(?:toInt|toBool|toLiteral)|copySecretData|copyConfigMapData";
    fixed(&format!(
        r":\s+(?:[|>]-?\s+)?'?\s*(\{{\{{.*(?:{typed}).*\}}\}})(?:[ \t]*')?"
    ))
});
static AUTOINDENT: LazyLock<Regex> =
    LazyLock::new(|| fixed(r#"( *)(['"]?\{\{.*\| *)autoindent( *-?\}\})"#));
static ALIAS: LazyLock<Regex> = LazyLock::new(|| fixed(r"(?:^|[\s\[{,])\*([\w-]+)"));

#[expect(clippy::unwrap_used, reason = "the expressions are fixed, and tested")]
fn fixed(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

#[derive(Debug)]
pub struct Manifest {
    /// How errors quote it.
    source: String,
    dialect: Dialect,
    form: Form,
}

#[derive(Debug)]
enum Form {
    Compiled(Result<GoTemplate, String>),
    /// A decrypted value becomes part of the template's text, so this is compiled only when it is
    /// rendered.
    Encrypted(String, Encryption),
}

impl Manifest {
    /// Whether `text` would change by being rendered.
    pub fn is_needed_for(text: &str, encryption: Option<&Encryption>) -> bool {
        text.contains("{{") || encryption.is_some() && Encryption::is_used_in(text)
    }

    pub fn of_definition(definition: &Value, encryption: Option<&Encryption>) -> Option<Self> {
        let source = json::text(definition);
        Self::is_needed_for(&source, encryption).then(|| {
            Self::new(
                source.into(),
                yaml::write_unfolded(definition),
                Dialect::Definition,
                encryption,
            )
        })
    }

    pub fn of_raw(text: &str, encryption: Option<&Encryption>) -> Option<Self> {
        Self::is_needed_for(text, encryption)
            .then(|| Self::new(text.into(), text.into(), Dialect::Raw, encryption))
    }

    fn new(
        source: String,
        text: String,
        dialect: Dialect,
        encryption: Option<&Encryption>,
    ) -> Self {
        let form = match encryption.filter(|_| Encryption::is_used_in(&text)) {
            Some(encryption) => Form::Encrypted(text, encryption.clone()),
            None => Form::Compiled(compile(&text, dialect)),
        };
        Self {
            source,
            dialect,
            form,
        }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn encryption(&self) -> Option<&Encryption> {
        match &self.form {
            Form::Encrypted(_, encryption) => Some(encryption),
            Form::Compiled(_) => None,
        }
    }

    pub fn render(&self, dot: &Data, runtime: &Runtime, trace: &mut Trace) -> Result<Value, Error> {
        let (text, encryption) = match &self.form {
            Form::Compiled(compiled) => return self.resolve(compiled, dot, runtime, trace),
            Form::Encrypted(text, encryption) => (text, encryption),
        };
        trace.is_sensitive = true;
        let text = encryption.reveal(text, runtime)?;
        // The decrypted values are part of the text that errors quote.
        self.resolve(&compile(&text, self.dialect), dot, runtime, trace)
            .map_err(|error| match error {
                error if error.is_local() => hidden_error().during(format_args!(
                    "failed to resolve the template {}",
                    self.source
                )),
                other => other,
            })
    }

    fn resolve(
        &self,
        compiled: &Result<GoTemplate, String>,
        dot: &Data,
        runtime: &Runtime,
        trace: &mut Trace,
    ) -> Result<Value, Error> {
        let source = &self.source;
        let template = compiled.as_ref().map_err(|fault| {
            Error::invalid(format!(
                "failed to parse the template JSON string {source}: {fault}"
            ))
        })?;
        let text = template.render(dot, runtime, trace).map_err(|error| {
            error.during(format_args!("failed to resolve the template {source}"))
        })?;
        runtime.spend(text.len() / 2)?;
        yaml::first_document(&text)
            .parse_rendered()
            .map_err(|error| {
                // The parser quotes what it stumbles over.
                let fault = if trace.is_sensitive {
                    format!(
                        "yaml: line {}: the cause is hidden, as the text holds sensitive data",
                        error.line
                    )
                } else {
                    yaml_fault(&text, &error)
                };
                Error::invalid(format!(
                    "failed to convert the resolved template to JSON: {fault}"
                ))
            })
    }
}

fn compile(text: &str, dialect: Dialect) -> Result<GoTemplate, String> {
    let unquoted = TYPED.replace_all(text, ": $1");
    let indented = AUTOINDENT.replace_all(&unquoted, |found: &Captures| {
        let (_, [spaces, before, after]) = found.extract();
        format!("{spaces}{before}indent {}{after}", spaces.len())
    });
    GoTemplate::compile(indented.into(), dialect)
}

/// A syntax error of `text` in the form that Go's parser gives it.
pub fn yaml_fault(text: &str, error: &yaml::SyntaxError) -> String {
    let line = text
        .lines()
        .nth(error.line.saturating_sub(1))
        .unwrap_or_default();
    let alias = ALIAS
        .captures(line)
        .filter(|_| error.message.contains("unknown"));
    match alias.map(|found| found.extract().1) {
        Some([name]) if !text.contains(&format!("&{name}")) => {
            format!("yaml: unknown anchor '{name}' referenced")
        }
        _ => format!("yaml: line {}: {error}", error.line),
    }
}
