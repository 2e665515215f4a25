//! The TLS configuration that new connections get.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::authority::Validity;
use crate::sync::lock;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

#[derive(Default)]
pub struct Tls(Mutex<Parts>);

#[derive(Default)]
struct Parts {
    certificate: Option<(Arc<CertifiedKey>, Validity)>,
    verifier: Option<Arc<dyn ClientCertVerifier>>,
    config: Option<Arc<ServerConfig>>,
}

fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().context("broken PEM")?;
    ensure!(!chain.is_empty(), "no PEM certificate in it");
    Ok(chain)
}

impl Tls {
    pub fn acceptor(&self) -> Option<TlsAcceptor> {
        lock(&self.0).config.clone().map(TlsAcceptor::from)
    }

    pub fn has_certificate(&self) -> bool {
        lock(&self.0).certificate.is_some()
    }

    pub fn expiry(&self) -> Option<SystemTime> {
        lock(&self.0).certificate.as_ref().map(|(_, validity)| validity.expires)
    }

    pub fn set_certificate(&self, chain: &str, key: &str) -> anyhow::Result<()> {
        let chain = certificates(chain)?;
        let validity = Validity::of(&chain[0])?;
        ensure!(!validity.is_expired(), "the certificate has expired");
        // The parser's own error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .ok()
            .context("no unencrypted PEM private key in the key file")?;
        let pair = CertifiedKey::from_der(chain, key, &PROVIDER)?;
        self.update(|parts| parts.certificate = Some((Arc::new(pair), validity)))
    }

    pub fn set_client_ca(&self, pem: &str) -> anyhow::Result<()> {
        let mut roots = RootCertStore::empty();
        certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
        let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), PROVIDER.clone()).build()?;
        self.update(|parts| parts.verifier = Some(verifier))
    }

    fn update(&self, change: impl FnOnce(&mut Parts)) -> anyhow::Result<()> {
        let mut parts = lock(&self.0);
        change(&mut parts);
        let Some((pair, _)) = parts.certificate.clone() else { return Ok(()) };
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(parts.verifier.clone().unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(pair)));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        parts.config = Some(Arc::new(config));
        Ok(())
    }
}
