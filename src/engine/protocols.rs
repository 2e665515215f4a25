//! What port names and appProtocols say about the traffic.

/// Protocols that one port can serve together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Http,
    Other(&'static str),
}

pub struct Protocol {
    pub name: &'static str,
    /// `None` for names such as `tcp` and `tls`, which agree with everything.
    pub family: Option<Family>,
    pub tcp_only: bool,
    pub is_database: bool,
}

const fn neutral(name: &'static str) -> Protocol {
    Protocol { name, family: None, tcp_only: false, is_database: false }
}

const fn http(name: &'static str, tcp_only: bool) -> Protocol {
    Protocol { name, family: Some(Family::Http), tcp_only, is_database: false }
}

const fn messaging(name: &'static str, family: &'static str, tcp_only: bool) -> Protocol {
    Protocol { name, family: Some(Family::Other(family)), tcp_only, is_database: false }
}

const fn database(name: &'static str, family: &'static str) -> Protocol {
    Protocol { name, family: Some(Family::Other(family)), tcp_only: true, is_database: true }
}

pub const KNOWN: &[Protocol] = &[
    database("mysql", "mysql"),
    http("http", false),
    http("https", false),
    neutral("tcp"),
    neutral("udp"),
    neutral("sctp"),
    neutral("tls"),
    http("http1", true),
    http("http2", true),
    http("http3", false),
    http("h2c", true),
    http("grpc", true),
    http("grpcs", true),
    http("grpc-web", true),
    http("ws", true),
    http("wss", true),
    http("kubernetes.io/h2c", true),
    http("kubernetes.io/ws", true),
    http("kubernetes.io/wss", true),
    database("mariadb", "mysql"),
    database("mysqlx", "mysqlx"),
    database("mssql", "mssql"),
    database("postgres", "postgres"),
    database("postgresql", "postgres"),
    database("redis", "redis"),
    database("rediss", "redis"),
    database("mongo", "mongo"),
    database("mongodb", "mongo"),
    messaging("kafka", "kafka", true),
    messaging("amqp", "amqp", false),
    messaging("amqps", "amqp", false),
    messaging("mqtt", "mqtt", false),
    messaging("mqtts", "mqtt", false),
];

pub fn lookup(name: &str) -> Option<&'static Protocol> {
    KNOWN.iter().find(|protocol| protocol.name.eq_ignore_ascii_case(name))
}

pub fn family(name: &str) -> Option<Family> {
    lookup(name)?.family
}

/// Whether both are known, and one port can't serve both.
pub fn conflict(a: &str, b: &str) -> bool {
    a != b && family(a).zip(family(b)).is_some_and(|(a, b)| a != b)
}

/// The protocol that a port name clearly declares. `http-db` declares HTTP, but `mysql-metrics`
/// only says whose metrics they are.
pub fn declared_by(port_name: &str) -> Option<&'static Protocol> {
    let prefix = port_name.split('-').next()?;
    lookup(prefix).filter(|protocol| protocol.family == Some(Family::Http) || prefix == port_name)
}

/// Whether any word of a port name speaks against filling `value`.
pub fn speaks_against(port_name: &str, value: &str) -> bool {
    let wanted = family(value);
    // Meshes route a `tls-` port by its handshake, which an appProtocol would override.
    let is_other = |protocol: &Protocol| match protocol.family {
        Some(family) => wanted != Some(family),
        None => protocol.name != "tcp" && protocol.name != value,
    };
    port_name.split('-').filter_map(lookup).any(is_other)
}
