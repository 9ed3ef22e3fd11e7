//! Answers a registry's challenge, if need be with a token from its realm.

use std::time::Duration;

use http::{HeaderValue, Uri, header};
use jiff::Timestamp;
use lintel_object::image::oci::Failure;
use serde::Deserialize;

use crate::cache::Lifetime;
use crate::challenge::Challenge;
use crate::client::Client;
use crate::credential::{Credential, basic};
use crate::redirect::follow;
use crate::transport::{Reach, Request, bearer, form};

/// The lifetime that the distribution specification gives a token that states none.
const DEFAULT_TOKEN_SECONDS: u64 = 60;
/// A token is given up this early, so that it does not expire on its way.
const MARGIN_SECONDS: u64 = 10;
const MAX_AUTHORIZATION_BYTES: usize = 16 << 10;

/// The value of an `Authorization` header, and when it stops working.
#[derive(Clone, PartialEq)]
pub struct Authorization {
    pub header: HeaderValue,
    pub expires: Timestamp,
}

#[derive(Deserialize)]
struct TokenAnswer {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<u64>,
}

impl Client<'_> {
    /// Answers the challenge that `url` gave. Gives `None` if there is nothing to answer it with.
    pub(crate) async fn authorize(
        &self,
        challenge: Challenge,
        url: &Uri,
    ) -> Result<Option<Authorization>, Failure> {
        let lasting = |header| Authorization {
            header,
            expires: Timestamp::MAX,
        };
        let authorization = match (challenge, &self.login.credential) {
            (_, Some(Credential::RegistryToken(token))) => lasting(bearer(token)?),
            (Challenge::Basic, Some(Credential::Password { username, password })) => {
                lasting(basic(username, password)?)
            }
            (Challenge::Basic, _) => return Ok(None),
            (Challenge::Bearer { realm, service }, _) => {
                let request = self.token_request(&realm, &service)?;
                self.plain.check_step(url, &request.url)?;
                self.fetch_token(request).await?
            }
        };
        if authorization.header.len() > MAX_AUTHORIZATION_BYTES {
            return Err(Failure::Unavailable(format!(
                "{}: the login is over the limit of {MAX_AUTHORIZATION_BYTES} bytes",
                self.repository
            )));
        }
        Ok(Some(authorization))
    }

    /// Asks only to pull this repository, whatever scope the challenge names.
    fn token_request(&self, realm: &str, service: &str) -> Result<Request, Failure> {
        let scope = format!("repository:{}:pull", self.repository.name);
        let mut fields = vec![("scope", scope.as_str())];
        if !service.is_empty() {
            fields.push(("service", service));
        }
        let request_to = |url: &str| {
            Request::get(url, Reach::Policy).map_err(|_| {
                let registry = &self.repository.registry;
                Failure::Unavailable(format!("{registry} names a token realm that is not a URL"))
            })
        };

        if let Some(Credential::IdentityToken(token)) = &self.login.credential {
            fields.extend([
                ("grant_type", "refresh_token"),
                ("client_id", "lintel"),
                ("refresh_token", token),
            ]);
            return Ok(request_to(realm)?.with_form(&fields));
        }

        let separator = if realm.contains('?') { '&' } else { '?' };
        let request = request_to(&format!("{realm}{separator}{}", form(&fields)))?;
        Ok(match &self.login.credential {
            Some(Credential::Password { username, password }) => {
                request.with_header(header::AUTHORIZATION, basic(username, password)?)
            }
            _ => request,
        })
    }

    async fn fetch_token(&self, request: Request) -> Result<Authorization, Failure> {
        let realm = format!("the token realm {}", request.host());
        let response = follow(self.http, request, self.plain).await?.response;
        if !response.status.is_success() {
            return Err(self.refusal(&self.repository.to_string(), &response));
        }

        let answer: TokenAnswer = response.json(&realm)?;
        let mut tokens = [answer.token, answer.access_token].into_iter().flatten();
        let token = tokens
            .find(|token| !token.is_empty())
            .ok_or_else(|| Failure::Unavailable(format!("{realm} gave no token")))?;
        let seconds = answer.expires_in.unwrap_or(DEFAULT_TOKEN_SECONDS);
        let usable = Duration::from_secs(seconds.saturating_sub(MARGIN_SECONDS));
        Ok(Authorization {
            header: bearer(&token)?,
            expires: Lifetime::new(self.now, usable).end,
        })
    }
}
