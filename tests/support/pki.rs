//! Certificates for tests, and clients and servers that use them.

use std::sync::Arc;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use reqwest::blocking::{Client, ClientBuilder};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

fn parameters(name: &str, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned(), "*.portkeeper-system.svc".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    params
}

impl Pair {
    pub fn authority() -> Self {
        let key = KeyPair::generate().unwrap();
        Self { certificate: parameters("test root", true).self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn issue(&self) -> Self {
        self.sign(KeyPair::generate().unwrap(), false)
    }

    pub fn sign(&self, key: KeyPair, is_ca: bool) -> Self {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key).unwrap()).unwrap();
        let params = parameters(if is_ca { "test intermediate" } else { "test leaf" }, is_ca);
        Self { certificate: params.signed_by(&key, &issuer).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn server_config(&self) -> Arc<rustls::ServerConfig> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes()).unwrap()];
        let builder =
            rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Arc::new(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap()).unwrap())
    }
}

/// A client that trusts only the certificates in `bundle`.
pub fn trusting(bundle: &str) -> ClientBuilder {
    let roots = reqwest::Certificate::from_pem_bundle(bundle.as_bytes()).unwrap();
    Client::builder().no_proxy().timeout(Duration::from_secs(60)).tls_certs_only(roots)
}
