//! Sends a request to a repository, and remembers how it got in.
//!
//! A session belongs to one repository and one credential, so nobody is let in by another's login.

use std::sync::Arc;
use std::time::Duration;

use futures::lock::Mutex;
use http::uri::Scheme;
use http::{HeaderValue, StatusCode, Uri, header};
use lintel_object::image::oci::Failure;

use crate::cache::{Cache, Fingerprint, Lifetime};
use crate::challenge::Challenge;
use crate::client::Client;
use crate::redirect::{Followed, follow};
use crate::token::Authorization;
use crate::transport::{HttpError, Reach, Request, Response, parse_url};

const MAX_SESSIONS: usize = 512;
const SESSION_LIFETIME: Duration = Duration::from_secs(10 * 60);

/// The sessions that all clients share.
pub struct Sessions(Cache<Arc<Mutex<Session>>>);

impl Default for Sessions {
    fn default() -> Self {
        Self(Cache::new(MAX_SESSIONS))
    }
}

#[derive(Clone, Default)]
struct Session {
    /// The scheme over which the registry has answered.
    scheme: Option<Scheme>,
    authorization: Option<Authorization>,
}

/// A GET of a registry's API.
pub struct Get<'a> {
    /// With its query, if it has one.
    pub path: &'a str,
    pub accept: &'static str,
    pub max_bytes: usize,
}

impl Client<'_> {
    /// Gives the registry's answer, after logging in if it asks for that.
    pub(crate) async fn get(&self, get: &Get<'_>) -> Result<Response, Failure> {
        let key = Fingerprint::of((self.repository, &self.login.credential, self.plain));
        let lifetime = Lifetime::new(self.now, SESSION_LIFETIME);
        let shared = self
            .sessions
            .0
            .get_or_insert_with(key, lifetime, Arc::default);
        let known = shared.lock().await.clone();

        let sent = known
            .authorization
            .as_ref()
            .filter(|sent| self.is_current(sent));
        let (scheme, first) = match known.scheme {
            Some(scheme) => (scheme.clone(), self.send(&scheme, get, sent).await?),
            None => {
                let (scheme, first) = self.find_scheme(get).await?;
                shared.lock().await.scheme.get_or_insert(scheme.clone());
                (scheme, first)
            }
        };
        // The challenge of a host that a redirect led to gets no answer.
        if first.response.status != StatusCode::UNAUTHORIZED || first.has_left_origin {
            return Ok(first.response);
        }
        let Some(challenge) = Challenge::from_response(&first.response) else {
            return Ok(first.response);
        };

        // The lock is held while a token is fetched, so that parallel requests wait for that one.
        let mut session = shared.lock().await;
        let is_renewed = session.authorization != known.authorization;
        if !is_renewed {
            session.authorization = self.authorize(challenge, &self.url(&scheme, "/")?).await?;
        }
        let scheme = session.scheme.clone().unwrap_or(scheme);
        let Some(authorization) = session.authorization.clone() else {
            return Ok(first.response);
        };
        drop(session);
        Ok(self
            .send(&scheme, get, Some(&authorization))
            .await?
            .response)
    }

    fn is_current(&self, authorization: &Authorization) -> bool {
        self.now < authorization.expires
    }

    /// Tries HTTPS, and then plain HTTP if that is allowed and no TLS connection can be made.
    async fn find_scheme(&self, get: &Get<'_>) -> Result<(Scheme, Followed), HttpError> {
        let tls_error = match self.send(&Scheme::HTTPS, get, None).await {
            Err(error @ (HttpError::Connect(_) | HttpError::Certificate(_)))
                if self.plain.allows(&self.repository.registry) =>
            {
                error
            }
            result => return Ok((Scheme::HTTPS, result?)),
        };
        // A TLS port hangs up on plain HTTP or answers 400, which would hide the real trouble.
        match (self.send(&Scheme::HTTP, get, None).await, &tls_error) {
            (Ok(plain), _) if plain.response.status == StatusCode::BAD_REQUEST => Err(tls_error),
            (Err(HttpError::Connect(_)), _) | (Err(_), HttpError::Certificate(_)) => Err(tls_error),
            (result, _) => Ok((Scheme::HTTP, result?)),
        }
    }

    async fn send(
        &self,
        scheme: &Scheme,
        get: &Get<'_>,
        authorization: Option<&Authorization>,
    ) -> Result<Followed, HttpError> {
        let url = format!("{scheme}://{}{}", self.repository.registry, get.path);
        let mut request = Request::get(&url, Reach::Policy)
            .map_err(|error| HttpError::Exchange(error.to_string()))?
            .with_header(header::ACCEPT, HeaderValue::from_static(get.accept))
            .with_limit(get.max_bytes);
        if let Some(authorization) = authorization {
            request = request.with_header(header::AUTHORIZATION, authorization.header.clone());
        }
        follow(self.http, request, self.plain).await
    }

    pub(crate) fn url(&self, scheme: &Scheme, path: &str) -> Result<Uri, Failure> {
        parse_url(&format!("{scheme}://{}{path}", self.repository.registry))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::credential::Credential;
    use crate::testing::{FakeHttp, Setup, at, finish, reply, sent_header, with_header};

    const READER: &str = "Basic cmVhZGVyOnB3";

    fn challenge(text: &str) -> Response {
        with_header(reply(401, ""), "www-authenticate", text)
    }

    /// A registry whose realm gives `reader` a token that opens it, and others one that does not.
    fn token_registry(realm: &'static str) -> FakeHttp {
        FakeHttp::new(move |request| {
            let token = |name| reply(200, json!({"token": name, "expires_in": 300}).to_string());
            match (request.url.path(), sent_header(request, "authorization")) {
                ("/token", READER) => token("reader"),
                ("/token", _) if request.body.ends_with(b"refresh_token=fresh") => token("reader"),
                ("/token", _) => token("guest"),
                (_, "Bearer reader") => reply(200, "{}"),
                _ => challenge(&format!(
                    r#"Bearer realm="{realm}",service="s",scope="all""#
                )),
            }
        })
    }

    fn pull(setup: &Setup, http: &FakeHttp) -> Result<(), Failure> {
        finish(setup.client(http).image("1")).map(drop)
    }

    #[test]
    fn a_token_is_asked_for_once_and_used_until_it_expires() {
        let http = token_registry("https://auth.example/token");
        let mut setup = Setup::new("registry.example").with_password();
        pull(&setup, &http).unwrap();
        pull(&setup, &http).unwrap();
        let manifest = "https://registry.example/v2/team/app/manifests/1";
        let token = "https://auth.example/token?scope=repository%3Ateam%2Fapp%3Apull&service=s";
        assert_eq!(http.urls(), [manifest, token, manifest, manifest]);

        setup.now = at(295);
        pull(&setup, &http).unwrap();
        assert_eq!(http.urls()[4..], [manifest, token, manifest]);
    }

    #[test]
    fn a_token_serves_only_the_credential_that_got_it() {
        let http = token_registry("https://auth.example/token");
        let mut setup = Setup::new("registry.example").with_password();
        pull(&setup, &http).unwrap();

        setup.login.credential = Some(Credential::password("reader", "guess"));
        assert!(matches!(pull(&setup, &http), Err(Failure::Refused(_))));

        setup.login.credential = None;
        setup.login.passed_over = vec![Failure::Refused("Secret shop/pull does not exist".into())];
        let expected = "registry.example/team/app:1: UNAUTHORIZED (lintel has no credentials for \
                        this registry; Secret shop/pull does not exist)";
        assert_eq!(pull(&setup, &http), Err(Failure::Refused(expected.into())));
    }

    #[test]
    fn a_401_is_no_refusal_if_a_login_was_lost_to_an_outage() {
        let http = token_registry("https://auth.example/token");
        let mut setup = Setup::new("registry.example");
        setup.login.passed_over = vec![Failure::Unavailable("the cloud is down".into())];
        assert!(matches!(pull(&setup, &http), Err(Failure::Unavailable(_))));
    }

    #[test]
    fn dockers_two_kinds_of_token_log_in() {
        let http = token_registry("https://auth.example/token");
        let mut setup = Setup::new("registry.example");
        setup.login.credential = Some(Credential::IdentityToken("fresh".into()));
        assert_eq!(pull(&setup, &http), Ok(()));
        setup.login.credential = Some(Credential::RegistryToken("reader".into()));
        assert_eq!(pull(&setup, &http), Ok(()));
    }

    #[test]
    fn a_password_is_sent_only_once_the_registry_has_asked_for_it() {
        let http = FakeHttp::new(|request| match sent_header(request, "authorization") {
            READER => reply(200, "{}"),
            _ => challenge("Basic"),
        });
        let setup = Setup::new("registry.example").with_password();
        pull(&setup, &http).unwrap();
        pull(&setup, &http).unwrap();
        assert_eq!(http.headers("authorization"), ["", READER, READER]);
    }

    #[test]
    fn a_password_goes_neither_to_a_plain_realm_nor_to_where_a_redirect_leads() {
        let setup = Setup::new("registry.example").with_password();
        let http = token_registry("http://10.0.0.1/token");
        assert!(matches!(pull(&setup, &http), Err(Failure::Unavailable(_))));
        assert_eq!(http.headers("authorization"), [""]);

        let http = FakeHttp::new(|request| match request.host() {
            "registry.example" => with_header(reply(302, ""), "location", "//other.example/a"),
            _ => challenge(r#"Bearer realm="https://other.example/token""#),
        });
        assert!(matches!(pull(&setup, &http), Err(Failure::Refused(_))));
        assert_eq!(http.headers("authorization"), ["", ""]);
    }

    #[test]
    fn plain_http_is_tried_only_where_it_is_allowed_and_is_then_remembered() {
        let schemes = |registry, allows_insecure| {
            let http = FakeHttp::new(|_| reply(200, "{}"))
                .failing_tls(HttpError::Connect("no TLS".into()));
            let mut setup = Setup::new(registry);
            setup.allows_insecure = allows_insecure;
            let is_pulled = pull(&setup, &http).and(pull(&setup, &http)).is_ok();
            let requests = http.requests();
            let schemes = requests.iter().filter_map(|sent| sent.url.scheme_str());
            (is_pulled, schemes.collect::<Vec<_>>().join(" "))
        };
        let plain = (true, "https http http".to_owned());
        assert_eq!(schemes("10.0.0.1:5000", false), plain);
        assert_eq!(schemes("registry.example", true), plain);
        let refused = (false, "https https".to_owned());
        assert_eq!(schemes("registry.example", false), refused);
    }

    #[test]
    fn a_failed_try_without_tls_does_not_hide_an_untrusted_certificate() {
        let rejects: fn(&Request) -> Response = |_| reply(400, "");
        let fails = |_: &Request| with_header(reply(302, ""), "location", "");
        for answer in [rejects, fails] {
            let http =
                FakeHttp::new(answer).failing_tls(HttpError::Certificate("untrusted".into()));
            let result = pull(&Setup::new("10.0.0.1:5000"), &http);
            assert_eq!(result, Err(Failure::Unavailable("untrusted".into())));
        }
    }
}
