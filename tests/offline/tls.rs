//! Certificates from files.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rcgen::KeyPair;

use crate::support::eventually;
use crate::support::install::encode;
use crate::support::pki::{Pair, trusting};
use crate::support::process::{portkeeper, run};
use crate::support::replica::Replica;

fn write(folder: &Path, pair: &Pair) -> [String; 2] {
    [("tls-cert", &pair.certificate), ("tls-key", &pair.key)].map(|(flag, text)| {
        std::fs::write(folder.join(flag), text).unwrap();
        format!("--{flag}={}", folder.join(flag).display())
    })
}

fn is_trusted(replica: &Replica, authority: &Pair) -> bool {
    trusting(&authority.certificate).build().unwrap().get(replica.url("mutate")).send().is_ok()
}

/// The key in its algorithm's own form, which is the last element of its PKCS #8 form.
fn traditional(key: &KeyPair, label: &str) -> String {
    let (_, pkcs8) = x509_parser::der_parser::parse_der(key.serialized_der()).unwrap();
    let inner = pkcs8.as_sequence().unwrap()[2].as_slice().unwrap();
    format!("-----BEGIN {label} PRIVATE KEY-----\n{}\n-----END {label} PRIVATE KEY-----\n", encode(inner))
}

#[test]
fn chains_and_the_usual_keys_are_served_and_reloaded() {
    let (folder, first) = (tempfile::tempdir().unwrap(), Pair::authority());
    let flags = write(folder.path(), &first.issue());
    let replica = Replica::standalone(&[&flags[0], &flags[1]]);
    assert!(is_trusted(&replica, &first));

    let mut current = first;
    for (algorithm, label) in [
        (&rcgen::PKCS_RSA_SHA256, None),
        (&rcgen::PKCS_RSA_SHA256, Some("RSA")),
        (&rcgen::PKCS_ECDSA_P384_SHA384, Some("EC")),
    ] {
        current = Pair::authority();
        let (intermediate, key) =
            (current.sign(KeyPair::generate().unwrap(), true), KeyPair::generate_for(algorithm).unwrap());
        let pem = label.map_or_else(|| key.serialize_pem(), |label| traditional(&key, label));
        let chain = format!("\u{feff}{}{}", intermediate.sign(key, false).certificate, intermediate.certificate)
            .replace('\n', "\r\n");
        write(folder.path(), &Pair { certificate: chain, key: pem });
        eventually("the new certificate is served", || is_trusted(&replica, &current));
    }

    let mismatched = Pair { key: Pair::authority().key, ..Pair::authority().issue() };
    write(folder.path(), &mismatched);
    eventually("the reload fails", || replica.metric(r#"reload_failing{file="certificate"}"#) == 1.0);
    assert!(is_trusted(&replica, &current));
    assert!(!replica.process.log().contains(mismatched.key.lines().nth(1).unwrap()));
    run(portkeeper().args(["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]).args(&flags), "")
        .exits(2)
        .says("tls-key");
}

#[test]
fn a_generated_key_is_private_and_a_client_certificate_can_be_required() {
    let (folder, authority) = (tempfile::tempdir().unwrap(), Pair::authority());
    write(folder.path(), &authority);
    let mut replica = Replica::standalone(&["--client-ca", folder.path().join("tls-cert").to_str().unwrap()]);
    assert_eq!(
        std::fs::metadata(replica.folder.path().join("certs/tls.key")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let is_answered = |client: Pair| {
        let identity = reqwest::Identity::from_pem(format!("{}{}", client.key, client.certificate).as_bytes()).unwrap();
        trusting(&replica.generated_ca()).identity(identity).build().unwrap().get(replica.url("mutate")).send().is_ok()
    };
    assert!(is_answered(authority.issue()));
    assert!(!is_answered(Pair::authority().issue()));
    replica.process.signal("TERM");
    assert_eq!(replica.process.wait(), Some(0));
}
