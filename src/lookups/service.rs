//! HTTP calls to services other than the API server.
//!
//! A call follows no redirect, and never carries lintel's token for the API server. It connects
//! only to addresses that [`Destinations`] allows.

use std::path::PathBuf;
use std::time::Duration;

use axum::body::Body;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use lintel_expr::lookup::ServiceCall;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tower::BoxError;

use super::Error;
use super::destinations::{Caller, Destinations};
use super::route::{Route, resolve_host, tls_config};
use crate::k8s::api::JSON;
use crate::k8s::{Cause, crypto_provider};

/// The operator's settings for calls to services.
#[derive(Clone, Debug, Default)]
pub struct Outbound {
    pub destinations: Destinations,
    /// The limit on a whole call, with the reading of its answer.
    pub timeout: Option<Duration>,
    /// The file with the bearer token for `apiCall.service`.
    pub token_file: Option<PathBuf>,
}

impl Outbound {
    /// Sends a call, and returns the response with its body unread. For `apiCall.service`, a status
    /// outside 2xx is an error.
    pub(super) async fn call(
        &self,
        call: &ServiceCall,
        caller: Caller,
    ) -> Result<Response<Body>, Error> {
        let url: Uri = call.url.parse().map_err(Error::build_request)?;
        let host = url.host().ok_or(Error::NoHost)?.trim_matches(['[', ']']);
        self.destinations.check_url(&url, caller)?;
        let check = |address| self.destinations.check_address(address, caller);
        let route = Route::find(&url, check).await?;

        let mut request = build_request(call, &url)?;
        if call.may_send_token
            && !has_header(call, header::AUTHORIZATION)
            && let Some(token) = self.read_token()
        {
            request.headers_mut().insert(header::AUTHORIZATION, token);
        }

        let is_plain_http = url.scheme_str() == Some("http");
        let tls = if call.ca_bundle.is_empty() && !is_plain_http {
            HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(crypto_provider())
                .map_err(Error::configure_tls)?
        } else {
            let roots = roots_from_pem(&call.ca_bundle)?;
            HttpsConnectorBuilder::new().with_tls_config(tls_config(roots)?)
        };
        let transport =
            tower::service_fn(move |destination| Box::pin(route.clone().connect(destination)));
        let connector = tls.https_or_http().enable_http1().wrap_connector(transport);
        let client = Client::builder(TokioExecutor::new()).build(connector);

        let response = client
            .request(request)
            .await
            .map_err(|error| Error::SendRequest(Cause::new(error)))?;
        if caller == Caller::ApiCall && !response.status().is_success() {
            return Err(Error::ServiceStatus {
                host: host.into(),
                status: response.status(),
            });
        }
        Ok(response.map(Body::new))
    }

    /// Reads the token for each call, because the kubelet replaces it before it expires. Without
    /// one the call is still sent, as most services do not check it.
    fn read_token(&self) -> Option<HeaderValue> {
        let file = self.token_file.as_ref()?;
        let read = || -> Result<_, BoxError> {
            let token = std::fs::read_to_string(file)?;
            let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))?;
            value.set_sensitive(true);
            Ok(value)
        };
        let warn = |error: &BoxError| {
            tracing::warn!(%error, file = %file.display(), "cannot read --api-call-token");
        };
        read().inspect_err(warn).ok()
    }
}

fn build_request(call: &ServiceCall, url: &Uri) -> Result<Request<String>, Error> {
    let method = match call.body {
        Some(_) => Method::POST,
        None => Method::GET,
    };
    let mut request = Request::builder().method(method).uri(url);

    if !has_header(call, header::CONTENT_TYPE) {
        request = request.header(header::CONTENT_TYPE, JSON);
    }
    for (name, value) in &call.headers {
        // An empty Authorization header only says that the call is to go without lintel's token.
        if !(value.is_empty() && header::AUTHORIZATION == name.as_str()) {
            request = request.header(name, value);
        }
    }

    let body = call.body.clone().unwrap_or_default();
    request.body(body).map_err(Error::build_request)
}

fn has_header(call: &ServiceCall, wanted: header::HeaderName) -> bool {
    call.headers.iter().any(|(name, _)| wanted == name.as_str())
}

/// Returns the IP addresses of a host as a JSON array of strings.
pub async fn ip_addresses(host: &str) -> Result<Value, Error> {
    let addresses = resolve_host(host, 0).await?;
    Ok(addresses
        .iter()
        .map(|address| address.ip().to_string())
        .collect())
}

fn roots_from_pem(ca_bundle: &str) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(ca_bundle.as_bytes()) {
        let certificate = certificate.map_err(Error::configure_tls)?;
        roots.add(certificate).map_err(Error::configure_tls)?;
    }
    Ok(roots)
}
