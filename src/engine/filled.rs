//! The `portkeeper.io/filled` annotation: which values are ours to withdraw later.
//! The API server gives what a webhook adds no field manager, so nothing else records it.

use std::fmt::Write as _;

use foldhash::HashMap;

use super::Write;
use super::authorship::is_server_side_apply;
use super::matching::pair_all;
use crate::service::{Filled, Mark, Port, PortKey, Service, Target};

pub const ANNOTATION: &str = "portkeeper.io/filled";

#[derive(Default)]
struct Entry<'t> {
    port: bool,
    target: Option<i32>,
    app_protocol: Option<&'t str>,
}

/// Reads `9030/TCP:port,9030/TCP:appProtocol=mysql`, skipping what it doesn't understand.
fn read<'t>(service: &'t Service) -> HashMap<PortKey, Entry<'t>> {
    let mut entries: HashMap<PortKey, Entry> = HashMap::default();
    for item in service.metadata.annotations.get(ANNOTATION).into_iter().flat_map(|text| text.split(',')) {
        let Some((Ok(key), field)) = item.split_once(':').map(|(key, field)| (key.parse(), field)) else { continue };
        let entry = entries.entry(key).or_default();
        match field.split_once('=') {
            None => entry.port |= field == "port",
            Some(("targetPort", value)) => entry.target = value.parse().ok(),
            Some(("appProtocol", value)) => entry.app_protocol = Some(value),
            Some(_) => {}
        }
    }
    entries
}

pub fn describe(ports: &[Port]) -> Option<String> {
    let mut text = String::new();
    let mut marked: Vec<&Port> = ports.iter().filter(|port| port.filled != Filled::default()).collect();
    marked.sort_by_key(|port| port.key());
    for port in marked {
        let key = port.key();
        if port.filled.port != Mark::Author {
            let _ = write!(text, "{key}:port,");
        }
        if port.filled.target != Mark::Author {
            let _ = write!(text, "{key}:targetPort={},", port.target);
        }
        if let Some(value) = port.app_protocol.as_deref().filter(|_| port.filled.app_protocol != Mark::Author) {
            let _ = write!(text, "{key}:appProtocol={value},");
        }
    }
    text.pop().map(|_| text)
}

/// Marks the values that we filled and that are still as we left them.
pub fn recall(ports: &mut [Port], write: &Write) {
    let carried = read(write.service);
    let is_carried = !carried.is_empty();
    let entries = write.old.filter(|_| !is_carried).map_or(carried, read);
    if entries.is_empty() {
        return;
    }
    // An update that carries our annotation was built on the stored Service, and so is a server-side
    // apply, which drops it along with the applier's last one. Anything else was written whole.
    let is_merged = write.old.is_some() && (is_carried || is_server_side_apply(write));
    let mark = if is_merged { Mark::Ours } else { Mark::Uncertain };
    let found = ports.iter().filter(|port| entries.contains_key(&port.key())).count();
    let old_keys: Vec<Option<PortKey>> = match write.old {
        Some(old) if found < entries.len() => {
            pair_all(ports, &old.spec.ports).into_iter().map(|source| Some(old.spec.ports[source?].key())).collect()
        }
        _ => Vec::new(),
    };
    for (index, port) in ports.iter_mut().enumerate() {
        let own = entries.get(&port.key());
        let Some(entry) = own.or_else(|| entries.get(&(*old_keys.get(index)?)?)) else { continue };
        let mark_if = |unchanged: bool| if unchanged { mark } else { Mark::Author };
        port.filled = Filled {
            port: mark_if(own.is_some() && entry.port),
            target: mark_if(entry.target.is_some_and(|number| port.target == Target::Number(number))),
            app_protocol: mark_if(entry.app_protocol.is_some() && entry.app_protocol == port.app_protocol.as_deref()),
        };
    }
}
