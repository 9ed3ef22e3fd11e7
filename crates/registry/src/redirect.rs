//! Follows redirects, without letting them take a credential elsewhere or turn TLS off.

use http::{Method, StatusCode, Uri, header};
use lintel_object::image::oci::Failure;

use crate::names::is_local_or_private;
use crate::refusal::failure;
use crate::transport::{Http, HttpError, Reach, Request, Response, authority, is_https, parse_url};

const MAX_REDIRECTS: usize = 5;

/// The hosts that may be spoken to without TLS.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PlainHttp {
    PrivateOnly,
    Anywhere,
}

impl PlainHttp {
    pub fn allows(self, authority: &str) -> bool {
        self == Self::Anywhere || is_local_or_private(authority)
    }

    /// Checks a URL that the answer from `from` points to.
    pub fn check_step(self, from: &Uri, to: &Uri) -> Result<(), HttpError> {
        if is_https(to) || (!is_https(from) && self.allows(authority(to))) {
            return Ok(());
        }
        Err(HttpError::Exchange(format!(
            "{} points to plain HTTP at {}, which lintel does not follow; serve that over HTTPS",
            authority(from),
            crate::refusal::quote(authority(to)),
        )))
    }
}

/// The last answer of a chain of redirects.
pub struct Followed {
    pub response: Response,
    /// Whether the chain left the host that was asked.
    pub has_left_origin: bool,
}

/// Sends a request. Only a GET is redirected, because a body may hold a credential.
pub async fn follow(
    http: &dyn Http,
    mut request: Request,
    plain: PlainHttp,
) -> Result<Followed, HttpError> {
    let first_host = request.host().to_owned();
    let mut has_left_origin = false;

    for hop in 0..=MAX_REDIRECTS {
        let response = match http.send(request.clone()).await {
            // The first host has been reached, so its caller must not try it again without TLS.
            Err(error) if hop > 0 => return Err(HttpError::Exchange(error.to_string())),
            result => result?,
        };
        let is_redirect = matches!(response.status.as_u16(), 301..=303 | 307 | 308);
        if !is_redirect || request.method != Method::GET {
            return Ok(Followed {
                response,
                has_left_origin,
            });
        }

        let target = resolve(&request.url, response.header(header::LOCATION)).ok_or_else(|| {
            HttpError::Exchange(format!("{} redirects to an invalid URL", request.host()))
        })?;
        plain.check_step(&request.url, &target)?;
        if !is_same_origin(&request.url, &target) {
            has_left_origin = true;
            request.headers.remove(header::AUTHORIZATION);
            request.reach = Reach::Policy;
        }
        request.url = target;
    }
    Err(HttpError::Exchange(format!(
        "{first_host} redirects more than {MAX_REDIRECTS} times"
    )))
}

/// Fetches something public whose content is signed, such as a TUF file or a CRL, so plain HTTP
/// will do. Gives `None` for a 404.
pub async fn download(http: &dyn Http, request: Request) -> Result<Option<Vec<u8>>, Failure> {
    let host = request.host().to_owned();
    let response = follow(http, request, PlainHttp::Anywhere).await?.response;
    match response.status {
        StatusCode::NOT_FOUND => Ok(None),
        status if status.is_success() => Ok(Some(response.body)),
        status => Err(failure(status, format!("{host} answered {status}"))),
    }
}

pub fn is_same_origin(left: &Uri, right: &Uri) -> bool {
    let port = |url: &Uri| {
        url.port_u16()
            .unwrap_or(if is_https(url) { 443 } else { 80 })
    };
    let host = |url: &Uri| url.host().map(str::to_ascii_lowercase);
    left.scheme() == right.scheme() && host(left) == host(right) && port(left) == port(right)
}

/// Resolves the target of a `Location` or a `Link` against the URL that gave it.
pub fn resolve(base: &Uri, target: &str) -> Option<Uri> {
    let scheme = base.scheme_str()?;
    let origin = format!("{scheme}://{}", authority(base));
    let first_part = target.split(['/', '?']).next()?;
    let absolute = if target.is_empty() {
        return None;
    } else if first_part.contains(':') {
        target.to_owned()
    } else if target.starts_with("//") {
        format!("{scheme}:{target}")
    } else if target.starts_with('/') {
        format!("{origin}{target}")
    } else if target.starts_with('?') {
        format!("{origin}{}{target}", base.path())
    } else {
        let (folder, _) = base.path().rsplit_once('/')?;
        format!("{origin}{folder}/{target}")
    };
    parse_url(&absolute).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FakeHttp, finish, reply, with_header};
    use crate::transport::bearer;

    /// Asks for `url`, which redirects to `target`. Gives the second request, if there is one.
    fn redirect(url: &str, target: &'static str) -> Result<Request, HttpError> {
        let http = FakeHttp::new(move |request| match request.url.path() {
            "/a/start" => with_header(reply(307, ""), "location", target),
            _ => reply(200, ""),
        });
        let request = Request::get(url, Reach::Operator).unwrap();
        let request = request.with_header(header::AUTHORIZATION, bearer("t").unwrap());
        finish(follow(&http, request, PlainHttp::PrivateOnly))?;
        Ok(http.requests().pop().unwrap())
    }

    #[test]
    fn credentials_and_the_operators_reach_stay_with_the_first_origin() {
        let cases = [
            ("/b", "https://registry.example/b", true),
            ("b?c=d:e", "https://registry.example/a/b?c=d:e", true),
            (
                "https://registry.example:443/b",
                "https://registry.example:443/b",
                true,
            ),
            (
                "https://registry.example:8443/b",
                "https://registry.example:8443/b",
                false,
            ),
            (
                "//cdn.registry.example/b",
                "https://cdn.registry.example/b",
                false,
            ),
        ];
        for (target, url, is_same) in cases {
            let second = redirect("https://registry.example/a/start", target).unwrap();
            assert_eq!(second.url, url);
            assert_eq!(
                second.headers.contains_key("authorization"),
                is_same,
                "{url}"
            );
            assert_eq!(second.reach == Reach::Operator, is_same, "{url}");
        }
    }

    #[test]
    fn plain_http_is_followed_only_from_plain_http_to_a_private_address() {
        assert!(redirect("http://10.0.0.1/a/start", "http://10.0.0.2/b").is_ok());
        assert!(redirect("https://10.0.0.1/a/start", "http://10.0.0.1/b").is_err());
        assert!(redirect("http://10.0.0.1/a/start", "http://registry.example/b").is_err());
        assert!(redirect("http://10.0.0.1/a/start", "file:///etc/hosts").is_err());
    }

    #[test]
    fn a_loop_of_redirects_ends() {
        let error = redirect("https://registry.example/a/start", "start").err();
        let message = error.unwrap().to_string();
        assert_eq!(message, "registry.example redirects more than 5 times");
    }

    #[test]
    fn a_post_is_not_redirected() {
        let http = FakeHttp::new(|_| with_header(reply(307, ""), "location", "/other"));
        let request = Request::get("https://registry.example", Reach::Policy).unwrap();
        let result = finish(download(&http, request.with_form(&[("a", "b")])));
        assert!(matches!(result, Err(Failure::Unavailable(_))));
        assert_eq!(http.requests().len(), 1);
    }
}
