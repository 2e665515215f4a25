//! Memory under hostile clients, and over ten minutes of mixed work.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::support::in_parallel;
use crate::support::install::Install;
use crate::support::pki::trusting;
use crate::support::services::{local_balancer, service};
use crate::{inputs, load};

const MINUTES: u64 = 10;

pub fn run() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let install = Install::start("retention: 20s");
    let (replica, body, authority) = (&install.replicas[0], inputs::captured(4), install.authority().certificate);
    let report = |title: &str| {
        let p99 = load::send(&replica.process, &replica.url("mutate"), &body, 400).p99;
        println!(
            "| {title} | {:.1} | {:.1} | {p99:.0} |",
            replica.process.memory("VmRSS"),
            replica.process.memory("VmHWM")
        );
    };
    println!("| | Memory, MiB | Peak, MiB | p99 of ordinary reviews, µs |\n|---|---|---|---|");
    let (start, variations, mut cycle) = (Instant::now(), inputs::variations(100), 0);
    for minute in 1..=MINUTES {
        while start.elapsed() < Duration::from_secs(60 * minute) {
            cycle += 1;
            for service in [local_balancer("again", "80"), service(&format!("once-{cycle}"), "NodePort", "80")] {
                install.delete(&install.create(&service).ok());
            }
            load::send(&replica.process, &replica.url("mutate"), &variations[cycle % variations.len()].1, 20);
            std::thread::sleep(Duration::from_millis(100));
        }
        report(&format!("Minute {minute}"));
    }

    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = Arc::new(
        builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth(),
    );
    let head = "POST /mutate HTTP/1.1\r\nHost: localhost\r\n";
    for (title, sent) in [
        ("1,000 connections, stalled in the headers", format!("{head}X-Padding: {}", "x".repeat(16 << 10))),
        (
            "1,000 connections, stalled in the body",
            format!("{head}Content-Length: 7000000\r\n\r\n{}", " ".repeat(16 << 10)),
        ),
    ] {
        let stall = |_| {
            let connection = rustls::ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap();
            let mut stream = rustls::StreamOwned::new(connection, TcpStream::connect(replica.address).unwrap());
            stream.write_all(sent.as_bytes()).and_then(|()| stream.flush()).map(|()| stream).unwrap()
        };
        let _stalled = in_parallel(1000, 4, stall);
        report(title);
    }
    let (client, large) = (
        trusting(&authority).http1_only().build().unwrap(),
        hyper::body::Bytes::from(body.clone() + &" ".repeat(7 << 20)),
    );
    in_parallel(101, 101, |index| match index {
        100 => report("100 bodies of 7 MiB, during"),
        _ => assert_eq!(client.post(replica.url("mutate")).body(large.clone()).send().unwrap().status(), 200),
    });
    report("100 bodies of 7 MiB, after");
}
