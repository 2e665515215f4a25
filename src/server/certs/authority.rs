//! Makes a certificate authority, and server certificates under it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::cluster::registration::NAME;

/// Certificates start this much early, for clocks that differ.
const BACKDATING: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Validity {
    pub issued: SystemTime,
    pub expires: SystemTime,
}

impl Validity {
    pub fn of(der: &[u8]) -> anyhow::Result<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).context("not an X.509 certificate")?;
        let time = |time: x509_parser::time::ASN1Time| {
            UNIX_EPOCH + Duration::from_secs(time.timestamp().try_into().unwrap_or(0))
        };
        Ok(Self {
            issued: time(certificate.validity().not_before) + BACKDATING,
            expires: time(certificate.validity().not_after),
        })
    }

    pub fn of_pem(pem: &str) -> anyhow::Result<Self> {
        Self::of(&CertificateDer::from_pem_slice(pem.as_bytes())?)
    }

    pub fn is_expired(self) -> bool {
        self.expires <= SystemTime::now()
    }

    pub fn lifetime(self) -> Duration {
        self.expires.duration_since(self.issued).unwrap_or_default()
    }

    /// With a third of its life left.
    pub fn renewal(self) -> SystemTime {
        self.expires - self.lifetime() / 3
    }
}

/// A certificate and its key, in PEM.
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct Authority {
    pub certificate: String,
    pub validity: Validity,
    issuer: Issuer<'static, KeyPair>,
}

fn parameters(common_name: &str, names: Vec<String>, expires: SystemTime) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = (SystemTime::now() - BACKDATING).into();
    params.not_after = expires.into();
    Ok(params)
}

impl Authority {
    pub fn generate(lifetime: Duration) -> anyhow::Result<Pair> {
        // Authorities that overlap in a bundle must differ in name.
        let name = format!("portkeeper CA {:08x}", fastrand::u32(..));
        let mut params = parameters(&name, Vec::new(), SystemTime::now() + lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub fn parse(certificate: &str, key: &str) -> anyhow::Result<Self> {
        let (der, key) = (CertificateDer::from_pem_slice(certificate.as_bytes())?, KeyPair::from_pem(key)?);
        let (_, parsed) = x509_parser::parse_x509_certificate(&der)?;
        ensure!(parsed.is_ca() && parsed.public_key().raw == key.subject_public_key_info(), "not a CA with its key");
        Ok(Self {
            certificate: certificate.to_owned(),
            validity: Validity::of(&der)?,
            issuer: Issuer::from_ca_cert_der(&der, key)?,
        })
    }

    /// A certificate for the webhook's Service in `namespace`, and for loopback.
    pub fn issue(&self, namespace: &str, lifetime: Duration) -> anyhow::Result<Pair> {
        let service = format!("{NAME}.{namespace}.svc");
        let names = [&*service, "localhost", "127.0.0.1", "::1"].map(str::to_owned).to_vec();
        let mut params = parameters(NAME, names, self.validity.expires.min(SystemTime::now() + lifetime))?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Pair { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

/// The certificates in a PEM bundle that haven't expired, each as its own PEM text.
pub fn unexpired(bundle: &str) -> impl Iterator<Item = String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let blocks =
        bundle.split(BEGIN).skip(1).filter_map(|rest| Some(format!("{BEGIN}{}{END}\n", rest.split_once(END)?.0)));
    blocks.filter(|pem| Validity::of_pem(pem).is_ok_and(|validity| !validity.is_expired()))
}
