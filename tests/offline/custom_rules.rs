//! CEL rules, and telling their old faults from new ones.

use serde_json::{Value, json};

use crate::support::services::*;
use crate::{admit, parse_policy};

fn verdict(expression: &str, new: &Value, old: Option<&Value>) -> String {
    admit(&parse_policy(&json!({"customRules": [{"id": "own", "expression": expression}]}).to_string()), new, old)
        .verdict()
}

fn ports(ports: &str) -> Value {
    service("s", "ClusterIP", ports)
}

#[test]
fn rules_see_defaults_and_never_pass_by_failing() {
    for passing in [
        "object.spec.ports.all(p, p.protocol == 'TCP' && p.targetPort == p.port && p.port + 1 == 81)",
        "oldObject == null && request.operation == 'CREATE'",
        "object.metadata.?labels.team.orValue('none').lowerAscii().matches('^n')",
    ] {
        assert_eq!(verdict(passing, &ports("80"), None), "", "{passing}");
    }
    for failing in ["false", "object.spec.absent == 1", "object.metadata.name", "undefined(1)", "1 / 0 == 1"] {
        assert_eq!(verdict(failing, &ports("80"), None), "deny own", "{failing}");
    }
    let many = ports(&(1..1000).map(|port| format!("p{port}:{port} ")).collect::<String>());
    assert_eq!(verdict("object.spec.ports.all(a, object.spec.ports.all(b, true))", &many, None), "deny own");
}

#[test]
fn only_a_new_fault_denies_an_update() {
    for expression in [
        "object.spec.ports.all(p, p.port > 50)",
        "!object.spec.ports.exists(p, p.port <= 50)",
        "object.spec.ports.filter(p, p.port <= 50).size() == 0",
        "object.spec.type != 'ClusterIP' || object.spec.ports.all(p, p.port in [80, 81])",
        "has(object.spec.ports) ? object.spec.ports.all(p, p.port > 50) : true",
    ] {
        for (new, expected) in [
            ("a:1 b:2 c:80 d:81", "warn own"),
            ("x:2", "warn own"),
            ("a:1 b:2 c:3", "deny own"),
            ("a:1 b:3", "deny own"),
            ("a:1 b:2 c:2/UDP", "deny own"),
        ] {
            assert_eq!(
                verdict(expression, &ports(new).labelled("a", "b"), Some(&ports("a:1 b:2 c:80"))),
                expected,
                "{expression} on {new}"
            );
        }
    }
    let many = |first: i32| ports(&(first..first + 1100).map(|port| format!("p{port}:{port} ")).collect::<String>());
    let expression = "object.spec.ports.all(p, p.port > 50)";
    assert_eq!([1, 2].map(|first| verdict(expression, &many(first), Some(&many(1)))), ["warn own", "deny own"]);
    let labels = "'team' in object.metadata.labels && has(object.metadata.labels.owner)";
    let old = ports("80").labelled("owner", "a");
    assert_eq!(verdict(labels, &old.clone().labelled("other", "b"), Some(&old)), "warn own");
    assert_eq!(verdict(labels, &ports("80").labelled("other", "b"), Some(&old)), "deny own");
    let unchanging = "oldObject == null || object.spec.type == oldObject.spec.type";
    assert_eq!(verdict(unchanging, &service("s", "NodePort", "80"), Some(&old)), "deny own");
}
