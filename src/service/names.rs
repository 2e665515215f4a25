//! The syntax of Kubernetes names.

fn has_shape(text: &str, limit: usize, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= limit
        && bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_lower_or_digit(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// An RFC 1123 label: the name of a port, a Service or a namespace.
pub fn is_dns_label(text: &str) -> bool {
    has_shape(text, 63, is_lower_or_digit, b"-")
}

/// The name of a container port.
pub fn is_container_port_name(text: &str) -> bool {
    has_shape(text, 15, is_lower_or_digit, b"-")
        && !text.contains("--")
        && text.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// A label key, an annotation key or an appProtocol.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    prefix.len() <= 253
        && prefix.split('.').all(|part| has_shape(part, 253, is_lower_or_digit, b"-"))
        && has_shape(name, 63, u8::is_ascii_alphanumeric, b"-_.")
}
