//! The line of each part of a document, to keep in the place of its much larger tree.

use std::ops::Range;

use super::Node;

pub struct Lines {
    /// The root, and then the children of each in turn.
    parts: Box<[Part]>,
    keys: Box<str>,
}

/// A file is far smaller than these numbers can count.
struct Part {
    line: u32,
    is_list: bool,
    key: Range<u32>,
    children: Range<u32>,
}

fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Lines {
    pub fn of(root: &Node) -> Self {
        let (mut nodes, mut parts, mut keys) =
            (Vec::with_capacity(64), Vec::with_capacity(64), String::with_capacity(512));
        nodes.push(("", root));
        while let Some(&(key, node)) = nodes.get(parts.len()) {
            let (first_byte, first_child) = (keys.len() as u32, nodes.len() as u32);
            keys.push_str(key);
            nodes.extend(node.items().unwrap_or_default().iter().map(|item| ("", item)));
            nodes.extend(node.entries());
            parts.push(Part {
                line: node.line as u32,
                is_list: node.items().is_some(),
                key: first_byte..keys.len() as u32,
                children: first_child..nodes.len() as u32,
            });
        }
        Self { parts: parts.into(), keys: keys.into() }
    }

    /// The line of a path such as `spec.ports[1].name`, or of as much of it as exists.
    pub fn line_of(&self, mut path: &str) -> u64 {
        let mut part = &self.parts[0];
        while let Some(step) = self.step(part, path.trim_prefix('.')) {
            (part, path) = step;
        }
        part.line.into()
    }

    fn step<'p>(&self, parent: &Part, path: &'p str) -> Option<(&Part, &'p str)> {
        let (children, key_of) = (&self.parts[indices(&parent.children)], |part: &Part| &self.keys[indices(&part.key)]);
        if let Some(inner) = path.strip_prefix('[') {
            let (key, rest) = inner.split_once(']')?;
            let child = match parent.is_list {
                true => children.get(key.parse::<usize>().ok()?),
                false => children.iter().find(|child| key_of(child) == key),
            };
            return Some((child?, rest));
        }
        // Keys may hold dots, so the shortest remainder decides.
        let entries = children.iter().filter(|_| !parent.is_list);
        entries
            .filter_map(|child| Some((child, path.strip_prefix(key_of(child))?)))
            .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
            .min_by_key(|(_, rest)| rest.len())
    }
}
