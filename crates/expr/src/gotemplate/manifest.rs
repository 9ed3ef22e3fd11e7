//! Templates whose source is YAML and whose output is parsed as YAML, with the preprocessing that
//! Open Cluster Management applies to them.

use std::sync::LazyLock;

use lintel_object::{json, yaml};
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Data, Dialect, Encryption, GoTemplate, Trace};
use crate::secrets::hidden_error;
use crate::{Error, Runtime};

/// Matches a map value that is one action with a typed result, together with the quotes or block
/// indicator around it. Those are removed, so that YAML does not read the result as a string.
static TYPED_ACTION: LazyLock<Regex> = LazyLock::new(|| {
    let typed = r"\|\s*(?:toInt|toBool|toLiteral)|copySecretData|copyConfigMapData";
    constant_regex(&format!(
        r":\s+(?:[|>]-?\s+)?'?\s*(\{{\{{.*(?:{typed}).*\}}\}})(?:[ \t]*')?"
    ))
});
/// Matches an action that ends in `| autoindent`, and the spaces before it.
static AUTOINDENT: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#"( *)(['"]?\{\{.*\| *)autoindent( *-?\}\})"#));
/// Matches a YAML alias, such as `*name`.
static ALIAS: LazyLock<Regex> = LazyLock::new(|| constant_regex(r"(?:^|[\s\[{,])\*([\w-]+)"));

#[expect(
    clippy::unwrap_used,
    reason = "the patterns are constants, and are tested"
)]
fn constant_regex(source: &str) -> Regex {
    Regex::new(source).unwrap()
}

/// A templated `objectDefinition` or `object-templates-raw` of a ConfigurationPolicy.
#[derive(Debug)]
pub struct Manifest {
    /// The text that errors quote.
    source: String,
    dialect: Dialect,
    form: Form,
}

#[derive(Debug)]
enum Form {
    /// A syntax error is stored, and reported when the manifest is rendered.
    Compiled(Result<GoTemplate, String>),
    /// Decrypted values become part of the template's text, so it is compiled at each rendering.
    Encrypted {
        text: String,
        encryption: Encryption,
    },
}

impl Manifest {
    /// Whether `text` has any action or encrypted value to render.
    pub fn needs_rendering(text: &str, encryption: Option<&Encryption>) -> bool {
        text.contains("{{") || (encryption.is_some() && Encryption::is_used_in(text))
    }

    /// Compiles an `objectDefinition`. Returns `None` if it has nothing to render.
    pub fn from_definition(definition: &Value, encryption: Option<&Encryption>) -> Option<Self> {
        let source = json::text(definition);
        if !Self::needs_rendering(&source, encryption) {
            return None;
        }
        let text = yaml::write_unfolded(definition);
        Some(Self::new(
            source.into(),
            text,
            Dialect::Definition,
            encryption,
        ))
    }

    /// Compiles `object-templates-raw`. Returns `None` if it has nothing to render.
    pub fn from_raw(text: &str, encryption: Option<&Encryption>) -> Option<Self> {
        if !Self::needs_rendering(text, encryption) {
            return None;
        }
        Some(Self::new(
            text.into(),
            text.into(),
            Dialect::Raw,
            encryption,
        ))
    }

    fn new(
        source: String,
        text: String,
        dialect: Dialect,
        encryption: Option<&Encryption>,
    ) -> Self {
        let form = match encryption {
            Some(encryption) if Encryption::is_used_in(&text) => Form::Encrypted {
                text,
                encryption: encryption.clone(),
            },
            _ => Form::Compiled(compile(&text, dialect)),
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

    /// The decryption settings, if the manifest contains encrypted values.
    pub fn encryption(&self) -> Option<&Encryption> {
        match &self.form {
            Form::Encrypted { encryption, .. } => Some(encryption),
            Form::Compiled(_) => None,
        }
    }

    /// Executes the template with `dot` as `.`, and parses its output as YAML.
    pub fn render(&self, dot: &Data, runtime: &Runtime, trace: &mut Trace) -> Result<Value, Error> {
        let (text, encryption) = match &self.form {
            Form::Compiled(compiled) => return self.render_compiled(compiled, dot, runtime, trace),
            Form::Encrypted { text, encryption } => (text, encryption),
        };

        trace.is_sensitive = true;
        let decrypted = encryption.decrypt_all(text, runtime)?;
        let compiled = compile(&decrypted, self.dialect);
        match self.render_compiled(&compiled, dot, runtime, trace) {
            // Errors quote the template's text, which contains the decrypted values.
            Err(error) if error.is_local() => Err(self.with_context(hidden_error())),
            result => result,
        }
    }

    fn render_compiled(
        &self,
        compiled: &Result<GoTemplate, String>,
        dot: &Data,
        runtime: &Runtime,
        trace: &mut Trace,
    ) -> Result<Value, Error> {
        let template = compiled.as_ref().map_err(|error| {
            let source = &self.source;
            Error::invalid(format!(
                "failed to parse the template JSON string {source}: {error}"
            ))
        })?;
        let output = template
            .render(dot, runtime, trace)
            .map_err(|error| self.with_context(error))?;

        runtime.spend(output.len() / 2)?;
        yaml::first_document(&output)
            .parse_rendered()
            .map_err(|error| {
                // The YAML parser's errors quote the offending text.
                let cause = if trace.is_sensitive {
                    format!(
                        "yaml: line {}: the cause is hidden, as the text holds sensitive data",
                        error.line
                    )
                } else {
                    describe_yaml_error(&output, &error)
                };
                Error::invalid(format!(
                    "failed to convert the resolved template to JSON: {cause}"
                ))
            })
    }

    fn with_context(&self, error: Error) -> Error {
        let source = &self.source;
        error.during(format_args!("failed to resolve the template {source}"))
    }
}

/// Unquotes typed actions, turns `autoindent` into `indent N`, and compiles the result.
fn compile(text: &str, dialect: Dialect) -> Result<GoTemplate, String> {
    let unquoted = TYPED_ACTION.replace_all(text, ": $1");
    let indented = AUTOINDENT.replace_all(&unquoted, |captures: &Captures| {
        let (_, [spaces, before, after]) = captures.extract();
        format!("{spaces}{before}indent {}{after}", spaces.len())
    });
    GoTemplate::compile(indented.into(), dialect)
}

/// Words a syntax error in the YAML `text` as Go's parser does.
pub fn describe_yaml_error(text: &str, error: &yaml::SyntaxError) -> String {
    let line = text
        .lines()
        .nth(error.line.saturating_sub(1))
        .unwrap_or_default();
    if error.message.contains("unknown")
        && let Some(captures) = ALIAS.captures(line)
    {
        let (_, [name]) = captures.extract();
        if !text.contains(&format!("&{name}")) {
            return format!("yaml: unknown anchor '{name}' referenced");
        }
    }
    format!("yaml: line {}: {error}", error.line)
}
