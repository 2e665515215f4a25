//! The certificate of a `serve` that has no cluster and was given no files.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use super::authority::{Authority, Validity};

const LIFETIME: Duration = Duration::from_secs(825 * 86_400);

/// Returns the certificate and key in `folder`, generating them if there are none or they have expired.
pub fn ensure(folder: &Path, namespace: &str) -> anyhow::Result<(PathBuf, PathBuf)> {
    let (certificate, key) = (folder.join("tls.crt"), folder.join("tls.key"));
    let is_expired =
        fs::read_to_string(&certificate).is_ok_and(|pem| Validity::of_pem(&pem).is_ok_and(Validity::is_expired));
    if is_expired || !(certificate.exists() || key.exists()) {
        let ca = Authority::generate(LIFETIME)?;
        let leaf = Authority::parse(&ca.certificate, &ca.key)?.issue(namespace, LIFETIME)?;
        let write = |path: &Path, mode, text: &str| {
            OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(text.as_bytes())
        };
        // The CA's key is thrown away, so trusting ca.crt means trusting this one certificate.
        fs::create_dir_all(folder)
            .and_then(|()| write(&key, 0o600, &leaf.key))
            .and_then(|()| write(&certificate, 0o644, &format!("{}{}", leaf.certificate, ca.certificate)))
            .and_then(|()| write(&folder.join("ca.crt"), 0o644, &ca.certificate))
            .with_context(|| {
                format!("can't write a certificate to {}; pass --tls-cert and --tls-key", folder.display())
            })?;
        tracing::info!(ca = %folder.join("ca.crt").display(), "generated a certificate");
    }
    Ok((certificate, key))
}
