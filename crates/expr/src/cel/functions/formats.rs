//! Kubernetes' `format` library. `validate` returns `optional.none()` for a valid string, and a
//! list of messages otherwise.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Call, EvalResult, Function, Opaque, Url, Val, function, ok, time};

struct Format {
    name: &'static str,
    is_valid: fn(&str) -> bool,
    message: &'static str,
}

const DNS1123_LABEL: &str = "must be at most 63 lower case letters, digits or '-', \
                             and start and end with a letter or digit";
const DNS1035_LABEL: &str = "must be at most 63 lower case letters, digits or '-', \
                             start with a letter and not end with '-'";
const SUBDOMAIN: &str = "must be at most 253 characters: lower case RFC 1123 labels joined by '.'";
const QUALIFIED_NAME: &str =
    "must be a name of at most 63 characters, with an optional DNS prefix and '/'";
const LABEL_VALUE: &str = "must be empty, or a name of at most 63 characters";

/// Defines `FORMATS`, and a function table with one `format.NAME()` for each format.
macro_rules! formats {
    ($($name:literal: $is_valid:expr, $message:expr;)*) => {
        const FORMATS: &[Format] = &[
            $(Format { name: $name, is_valid: $is_valid, message: $message },)*
        ];

        pub const ALL: &[Function] = &[
            function("format.named", 1..=1, named),
            function(".validate", 1..=1, validate),
            $(function(concat!("format.", $name), 0..=0, |_| ok(Opaque::Format($name))),)*
        ];
    };
}

formats! {
    "dns1123Label": is_dns1123_label, DNS1123_LABEL;
    "dns1035Label": is_dns1035_label, DNS1035_LABEL;
    "dns1123Subdomain": is_subdomain, SUBDOMAIN;
    "dns1123LabelPrefix": |text| is_dns1123_label(&mask_trailing_dash(text)), DNS1123_LABEL;
    "dns1035LabelPrefix": |text| is_dns1035_label(&mask_trailing_dash(text)), DNS1035_LABEL;
    "dns1123SubdomainPrefix": |text| is_subdomain(&mask_trailing_dash(text)), SUBDOMAIN;
    "qualifiedName": is_qualified_name, QUALIFIED_NAME;
    "labelValue": |text| text.is_empty() || is_name(text), LABEL_VALUE;
    "uri": |text| Url::parse(text).is_some(), "invalid URI";
    "uuid": is_uuid, "does not match the UUID format";
    "byte": |text| BASE64_STANDARD.decode(text).is_ok(), "invalid base64";
    "date": |text| time::parse_rfc3339(&format!("{text}T00:00:00Z")).is_some(), "invalid date";
    "datetime": |text| time::parse_rfc3339(&text.to_uppercase()).is_some(), "invalid datetime";
}

fn find_format(name: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| format.name == name)
}

fn named<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let format = find_format(call.text(0)?);
    Ok(Val::optional(
        format.map(|format| Opaque::Format(format.name).into()),
    ))
}

fn validate<'a>(call: &Call<'_, 'a>) -> EvalResult<'a> {
    let receiver = call.opaque(0)?;
    let text = call.text(1)?;
    let Opaque::Format(name) = receiver else {
        return Err(call.no_overload());
    };

    let messages = match find_format(name) {
        Some(format) if !(format.is_valid)(text) => Some(Val::list([format.message.into()])),
        _ => None,
    };
    Ok(Val::optional(messages))
}

/// A name prefix may end in a dash, so that dash is replaced by a letter before validation.
fn mask_trailing_dash(prefix: &str) -> String {
    match prefix.strip_suffix('-') {
        Some(stem) if !stem.is_empty() => format!("{stem}a"),
        _ => prefix.into(),
    }
}

/// Whether `text` is alphanumeric, apart from `inner` characters that are not at either end.
fn is_alphanumeric_with(text: &str, inner: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|c| is_alphanumeric(c) || inner.contains(c))
}

fn is_dns1123_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_subdomain(text)
}

fn is_dns1035_label(text: &str) -> bool {
    is_dns1123_label(text) && text.starts_with(char::is_alphabetic)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(char::is_uppercase)
        && text
            .split('.')
            .all(|label| is_alphanumeric_with(label, "-"))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_alphanumeric_with(text, "-_.")
}

fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name(name),
        None => is_name(text),
    }
}

fn is_uuid(text: &str) -> bool {
    let lengths: Vec<_> = text.split('-').map(str::len).collect();
    matches!(*lengths, [8, 4, 4, 4, 12] | [32])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
