//! TLS certificates, and graceful shutdown.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::pod_review;
use crate::support::{Folder, Server, assert_contains_all, run, wait_until};

#[test]
fn certificates_are_reloaded_and_clients_can_be_required_to_have_one() {
    let client = rcgen::generate_simple_self_signed(["api-server".into()]).unwrap();
    let folder = Folder::with_files(&[
        ("client.crt", &client.cert.pem()),
        ("client.key", &client.signing_key.serialize_pem()),
    ]);
    let server = Server::start(&folder, "--client-ca client.crt");
    let call_with_certificate = || {
        let mut curl = server.curl("/healthz");
        run(
            curl.args(["--cert", "client.crt", "--key", "client.key"]),
            "",
        )
    };
    run(&mut server.curl("/healthz"), "").failure();
    call_with_certificate().success();

    // A new certificate without its key leaves the old pair in use.
    let renewed = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    folder.write("certs/tls.crt", &renewed.cert.pem());
    wait_until("the reload to fail", || {
        !server
            .log_entries("cannot reload the certificates")
            .is_empty()
    });
    call_with_certificate().success();

    folder.write("certs/tls.key", &renewed.signing_key.serialize_pem());
    folder.write("certs/ca.crt", &renewed.cert.pem());
    wait_until("the new certificate to be served", || {
        call_with_certificate().is_success()
    });
}

fn connect(folder: &Folder, server: &Server) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    let ca = CertificateDer::from_pem_file(folder.path("certs/ca.crt")).unwrap();
    roots.add(ca).unwrap();
    #[allow(deprecated, reason = "ring is the provider that lintel is built with")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let session = ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(session, TcpStream::connect(&server.address).unwrap())
}

#[test]
fn a_graceful_stop_finishes_the_request_in_flight() {
    const CONTINUE: &str = "HTTP/1.1 100 Continue\r\n\r\n";
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    let body = pod_review().to_string();

    // The interim response shows that the server has begun to handle the request.
    let mut stream = connect(&folder, &server);
    write!(
        stream,
        "POST /validate HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\n\
         content-length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    stream.read_exact(&mut [0; CONTINUE.len()]).unwrap();

    server.terminate();
    wait_until("the listener to close", || {
        TcpStream::connect(&server.address).is_err()
    });
    stream.write_all(body.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert_contains_all(&response, &["200 OK", r#""allowed":true"#]);
    server.assert_clean_exit();
}
