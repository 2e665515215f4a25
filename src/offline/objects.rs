//! Sorts the documents of one input as they are read, and keeps only what will be judged.

use crate::document::{Lines, Node};
use crate::service::{Namespace, POOL_ANNOTATION};
use crate::text::quoted;
use crate::wiring::Kind;

#[derive(Default)]
pub struct Objects {
    pub documents: usize,
    /// Each as JSON.
    pub services: Vec<(String, Lines)>,
    /// A Service waits for values, in a way that YAML can read. Annotations may hold braces of their own.
    pub has_placeholders: bool,
    /// Each with the line of its claim to a pool.
    pub namespaces: Vec<(Namespace, u64)>,
    /// Referrers and workloads, each with its line and as JSON.
    pub others: Vec<(&'static Kind, u64, String)>,
    /// The first line that makes the input unreadable, and why.
    pub fault: Option<(u64, String)>,
}

impl Extend<Node> for Objects {
    fn extend<I: IntoIterator<Item = Node>>(&mut self, documents: I) {
        for document in documents.into_iter().filter(|document| !document.is_null()) {
            self.documents += 1;
            if document.is_map() || document.items().is_some() {
                self.add(document, None);
            } else {
                self.refuse(document.line, "not a Kubernetes manifest, but plain text".into());
            }
        }
    }
}

impl Objects {
    pub fn joined(parts: Vec<Self>) -> Self {
        let join = |mut all: Self, mut next: Self| {
            all.documents += next.documents;
            all.has_placeholders |= next.has_placeholders;
            all.services.append(&mut next.services);
            all.namespaces.append(&mut next.namespaces);
            all.others.append(&mut next.others);
            Self { fault: all.fault.or(next.fault), ..all }
        };
        parts.into_iter().reduce(join).unwrap_or_default()
    }

    fn refuse(&mut self, line: u64, reason: String) {
        self.fault.get_or_insert((line, reason));
    }

    /// The items of a `ServiceList` have no version and kind of their own, so these are `implied`.
    fn add(&mut self, mut node: Node, implied: Option<(&str, &str)>) {
        if let Some((api_version, kind)) = implied.filter(|_| node.get("kind").is_none()) {
            node.add_text("apiVersion", api_version);
            node.add_text("kind", kind);
        }
        let text = |key| node.get(key).and_then(Node::as_str).unwrap_or_default().to_owned();
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        if let Some(kind) = Kind::find(&api_version, &kind) {
            return self.others.push((kind, node.line, node.to_json()));
        }
        match (&*api_version, &*kind) {
            ("v1", "Service") if !is_named(&node) => {
                self.refuse(Lines::of(&node).line_of("metadata"), "the Service has no name".into())
            }
            ("v1", "Service") => {
                let is_open = |text: &str| text.contains("{{") || text.contains("${");
                self.has_placeholders |= node.get("spec").is_some_and(|spec| spec.has_text(&is_open));
                self.services.push((node.to_json(), Lines::of(&node)));
            }
            ("v1", "Namespace") => self.namespaces.extend(
                namespace(&node)
                    .map(|one| (one, Lines::of(&node).line_of(&format!("metadata.annotations[{POOL_ANNOTATION}]")))),
            ),
            // Only a group with a dot in it can define its own kind of Service.
            (version, kind) if resembles_service(kind) && !version.contains('.') => self.refuse(
                Lines::of(&node).line_of("kind"),
                format!("expected apiVersion v1 with kind Service, not {} with {}", quoted(version), quoted(kind)),
            ),
            ("v1", "") if node.get("spec").is_some() => {
                self.refuse(Lines::of(&node).line_of("apiVersion"), "the object has no kind".into())
            }
            (version, kind) => {
                let implied = kind.strip_suffix("List").filter(|kind| !kind.is_empty()).map(|kind| (version, kind));
                let list = if kind.ends_with("List") { node.into_field("items") } else { Some(node) };
                list.map_or_default(Node::into_items).into_iter().for_each(|item| self.add(item, implied));
            }
        }
    }
}

fn namespace(node: &Node) -> Option<Namespace> {
    let field = |key| node.get("metadata")?.get(key);
    let text = |value: &Node| match value.as_str() {
        None if !value.is_null() => serde_json::json!(value).to_string(),
        text => text.unwrap_or_default().to_owned(),
    };
    let texts = |key| {
        let entries = field(key).into_iter().flat_map(Node::entries);
        entries.map(|(key, value)| (key.to_string(), text(value)))
    };
    Some(Namespace::new(field("name")?.as_str()?, texts("labels"), texts("annotations")))
}

fn is_named(service: &Node) -> bool {
    let is_given = |key| {
        service
            .get("metadata")
            .and_then(|metadata| metadata.get(key))
            .is_some_and(|name| !name.is_null() && name.as_str() != Some(""))
    };
    is_given("name") || is_given("generateName")
}

/// A misspelt kind must not pass for some other kind, unchecked.
fn resembles_service(kind: &str) -> bool {
    !kind.is_ascii() || strsim::osa_distance(&kind.trim().to_ascii_lowercase(), "service") <= 1
}
