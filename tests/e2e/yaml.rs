//! A manifest means to portkeeper what it means to kubectl.

use std::process::Command;

use portkeeper::document::{Dialect, Source};
use serde_json::{Value, json};

use crate::support::process::run;

const SPELLINGS: &str = r#"80 | +80 | 80.0 | 8e1 | .5 | 5. | 1.10 | 1.2.3 | 1:30 | 1_000 | 1_0.5 | 1e3 | 1234e56 | 0e123
    010 | -010 | 080 | 08080 | -09 | 012345678901 | "080" | '080' | !!str 080 | 080 a | 080a | 0x50 | 0X50 | 0o17 | 0b11
    12e4567 | -1E999 | "12e4567" | ".inf" | 1e999.inf | 18446744073709551616 | -123456789012345678901234567890
    0123456789012345678901234567890123456701 | 0xFFFFFFFFFFFFFFFFFF | -0xFFFFFFFFFFFFFFFFFF | 0o7777777777777777777777777
    yes | Yes | YES | yEs | y | N | on | oN | OFF | tRue | "yes" | !!bool "yes" | ~ | Null | nUll | inf | nan | -inf
    2027-01-08 | 2027-01-08T10:00:00Z | !!timestamp 2027-01-08 | !!int "80" | !!float 80 | !!binary aGk=
    {y: a} | {off: a} | {"on": a} | {010: a} | {a: 1, a: 2} | {<<: {a: 080}, b: 2} | {é: 080,"ü" : 12e4567} | {a: 080}
    {080: a} | {12e4567: a} | {yEs: a} | {"080": a} | [080, 12e4567, yEs, "080"] | [&a 080, *a] | {a: &b 12e4567, b: *b}
    !!str &c 080 | &d !!str 080 | [a!, 080] | {"a !b": 080} | [!!str a, 080] | !<tag:yaml.org,2002:str> 080"#;

/// kubectl prints large numbers in its own way.
fn rounded(value: &Value) -> Value {
    value.as_f64().map_or_else(|| value.clone(), |number| json!(number))
}

fn assert_read_alike(values: &[String]) {
    let yaml = format!("apiVersion: example.com/v1\nkind: Sample\nmetadata: {{name: a}}\nvalues:\n{}", values.concat());
    let theirs = run(Command::new("kubectl").args("label --local -f - a=b -o json".split(' ')), &yaml).ok().json();
    let ours = json!(Source::new("sample.yaml", &yaml).documents(Dialect::Manifest).unwrap()[0]);
    for (index, value) in values.iter().enumerate() {
        let [ours, theirs] = [&ours, &theirs].map(|object| rounded(&object["values"][index]["v"]));
        assert_eq!(ours, theirs, "{value:?}");
    }
}

#[test]
fn values_are_read_as_kubectl_reads_them() {
    let spellings: Vec<&str> = SPELLINGS.split(['|', '\n']).map(str::trim).collect();
    let blocks = ["- v: |-\n    @\n", "- v: |-\r\n    @\r\n", "- v: >- # a\n    @\n\n", "- v: |\n    @\n"];
    for layout in ["- v: @\n", "- {v: @}\r\n", "- v: # é\n    @ # é\n"].iter().chain(&blocks) {
        assert_read_alike(&spellings.iter().map(|spelling| layout.replace('@', spelling)).collect::<Vec<_>>());
        // At the end of a file that has no last line break.
        assert_read_alike(&[layout.replace('@', "080").trim_end().to_owned()]);
    }
}
