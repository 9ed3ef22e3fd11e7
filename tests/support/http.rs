//! HTTP servers that run inside the test process, and a private CA for them.

use std::net::{SocketAddr, TcpListener};
use std::sync::LazyLock;

use axum::Router;
use axum_server::tls_rustls::RustlsConfig;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A certificate authority that nothing trusts until a test says so.
pub struct PrivateCa(CertifiedIssuer<'static, KeyPair>);

impl PrivateCa {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    fn loopback_config(&self) -> RustlsConfig {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap();
        let config = RustlsConfig::from_pem(certificate.pem().into(), key.serialize_pem().into());
        RUNTIME.block_on(config).unwrap()
    }
}

/// Serves on a loopback port until the test process ends. With a CA, it speaks TLS.
pub fn serve(router: Router, ca: Option<&PrivateCa>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let tls = ca.map(PrivateCa::loopback_config);
    let service = router.into_make_service();
    RUNTIME.spawn(async move {
        match tls {
            Some(tls) => {
                axum_server::from_tcp_rustls(listener, tls)?
                    .serve(service)
                    .await
            }
            None => axum_server::from_tcp(listener)?.serve(service).await,
        }
    });
    address
}
