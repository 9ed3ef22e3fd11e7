//! Kubernetes' named formats. `validate` gives none, or a list of what is wrong.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Call, Evaluated, Function, Opaque, Url, Val, function, made, time};

struct Format {
    name: &'static str,
    fits: fn(&str) -> bool,
    demand: &'static str,
}

const LABEL: &str = "must be at most 63 lower case letters, digits or '-', and start and end with a letter or digit";
const OLD_LABEL: &str = "must be at most 63 lower case letters, digits or '-', start with a letter and not end with '-'";
const SUBDOMAIN: &str = "must be at most 253 characters: lower case RFC 1123 labels joined by '.'";

macro_rules! formats {
    ($($name:literal: $fits:expr, $demand:expr;)*) => {
        const FORMATS: &[Format] = &[$(Format { name: $name, fits: $fits, demand: $demand },)*];

        pub const ALL: &[Function] = &[
            function("format.named", 1..=1, named),
            function(".validate", 1..=1, validate),
            $(function(concat!("format.", $name), 0..=0, |_| made(Opaque::Format($name))),)*
        ];
    };
}

formats! {
    "dns1123Label": is_label, LABEL;
    "dns1035Label": is_old_label, OLD_LABEL;
    "dns1123Subdomain": is_subdomain, SUBDOMAIN;
    "dns1123LabelPrefix": |text| is_label(&completed(text)), LABEL;
    "dns1035LabelPrefix": |text| is_old_label(&completed(text)), OLD_LABEL;
    "dns1123SubdomainPrefix": |text| is_subdomain(&completed(text)), SUBDOMAIN;
    "qualifiedName": is_qualified_name, "must be a name of at most 63 characters, with an optional DNS prefix and '/'";
    "labelValue": |text| text.is_empty() || is_name(text), "must be empty, or a name of at most 63 characters";
    "uri": |text| Url::parse(text).is_some(), "invalid URI";
    "uuid": is_uuid, "does not match the UUID format";
    "byte": |text| BASE64_STANDARD.decode(text).is_ok(), "invalid base64";
    "date": |text| time::parse(&format!("{text}T00:00:00Z")).is_some(), "invalid date";
    "datetime": |text| time::parse(&text.to_uppercase()).is_some(), "invalid datetime";
}

fn named<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let name = call.text(0)?;
    Ok(Val::optional(
        FORMATS
            .iter()
            .find(|it| it.name == name)
            .map(|it| Opaque::Format(it.name).into()),
    ))
}

fn validate<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let (Opaque::Format(name), text) = (call.opaque(0)?, call.text(1)?) else {
        return Err(call.misapplied());
    };
    let unmet = FORMATS
        .iter()
        .find(|format| format.name == *name && !(format.fits)(text));
    Ok(Val::optional(
        unmet.map(|format| Val::list([format.demand.into()])),
    ))
}

/// A prefix may end in a dash.
fn completed(prefix: &str) -> String {
    prefix
        .strip_suffix('-')
        .filter(|stem| !stem.is_empty())
        .map_or_else(|| prefix.into(), |stem| format!("{stem}a"))
}

/// Letters and digits, with some other characters allowed inside.
fn is_word(text: &str, inside: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || inside.contains(c))
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}

fn is_old_label(text: &str) -> bool {
    is_label(text) && text.starts_with(char::is_alphabetic)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(char::is_uppercase)
        && text.split('.').all(|label| is_word(label, "-"))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-_.")
}

fn is_qualified_name(text: &str) -> bool {
    text.split_once('/').map_or_else(
        || is_name(text),
        |(prefix, name)| is_subdomain(prefix) && is_name(name),
    )
}

fn is_uuid(text: &str) -> bool {
    let lengths: Vec<_> = text.split('-').map(str::len).collect();
    matches!(*lengths, [8, 4, 4, 4, 12] | [32])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
