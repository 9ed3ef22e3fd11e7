//! The least that a webhook can do with axum and rustls: read the review's UID, and allow it.
//! `benches/compare` measures lintel's fixed cost against this.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::path::PathBuf;

use axum::Router;
use axum::body::Bytes;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use clap::Parser;
use http::{StatusCode, header};
use serde::Deserialize;

/// lintel's allocator, so that it is not what the comparison measures.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    address: SocketAddr,
    cert_file: PathBuf,
    key_file: PathBuf,
}

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
}

async fn allow(body: Bytes) -> Result<impl IntoResponse, StatusCode> {
    let review: Review = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let reply = serde_json::json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {"uid": review.request.uid, "allowed": true},
    });
    let headers = [(header::CONTENT_TYPE, "application/json")];
    Ok((headers, reply.to_string()))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let arguments = Arguments::parse();
    let tls = RustlsConfig::from_pem_file(arguments.cert_file, arguments.key_file).await?;
    let router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/validate", post(allow));
    axum_server::bind_rustls(arguments.address, tls)
        .map(|tls| tls.acceptor(NoDelayAcceptor::new()))
        .serve(router.into_make_service())
        .await
}
