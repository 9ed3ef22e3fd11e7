//! Reads the `WWW-Authenticate` header of a 401.

use http::header::WWW_AUTHENTICATE;

use crate::transport::Response;

#[derive(Debug, PartialEq)]
pub enum Challenge {
    Basic,
    Bearer { realm: String, service: String },
}

impl Challenge {
    /// Prefers `Bearer`, which also works without credentials.
    pub fn from_response(response: &Response) -> Option<Self> {
        let headers = response.headers.get_all(WWW_AUTHENTICATE).iter();
        let texts: Vec<_> = headers.filter_map(|value| value.to_str().ok()).collect();
        Self::parse(&texts.join(","))
    }

    fn parse(header: &str) -> Option<Self> {
        let mut scheme = String::new();
        let mut offers_basic = false;
        let mut realm = None;
        let mut service = String::new();

        for item in split_outside_quotes(header) {
            let (names, value) = item.split_once('=').unwrap_or((&item, ""));
            // An item is `Scheme`, `Scheme name=value`, or `name=value` of the scheme before it.
            let mut words = names.split_whitespace().rev();
            let name = if item.contains('=') {
                words.next()
            } else {
                None
            };
            if let Some(word) = words.next() {
                scheme = word.to_ascii_lowercase();
            }

            let name = name.unwrap_or_default().to_ascii_lowercase();
            match (scheme.as_str(), name.as_str()) {
                ("basic", _) => offers_basic = true,
                ("bearer", "realm") => realm = Some(value.trim().to_owned()),
                ("bearer", "service") => value.trim().clone_into(&mut service),
                _ => {}
            }
        }
        match realm {
            Some(realm) => Some(Self::Bearer { realm, service }),
            None => offers_basic.then_some(Self::Basic),
        }
    }
}

/// Splits at commas, and removes quotes and their escapes.
fn split_outside_quotes(header: &str) -> Vec<String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut is_quoted = false;
    let mut chars = header.chars();
    while let Some(char) = chars.next() {
        match char {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => item.extend(chars.next()),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(char),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_in_each_spelling() {
        let bearer = |service: &str| {
            Some(Challenge::Bearer {
                realm: "https://registry.example/token?a=b".into(),
                service: service.into(),
            })
        };
        let cases = [
            (
                r#"Bearer realm="https://registry.example/token?a=b",service="a, \"b\"""#,
                bearer(r#"a, "b""#),
            ),
            (
                r#"bearer scope="a:pull,push", REALM=https://registry.example/token?a=b"#,
                bearer(""),
            ),
            (
                r#"Bearer realm="https://registry.example/token?a=b", Basic realm="other""#,
                bearer(""),
            ),
            (r#"Basic realm="Registry Realm""#, Some(Challenge::Basic)),
            ("Negotiate, Basic", Some(Challenge::Basic)),
            ("Bearer", None),
            ("", None),
        ];
        for (header, expected) in cases {
            assert_eq!(Challenge::parse(header), expected, "{header}");
        }
    }
}
