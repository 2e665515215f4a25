//! CEL rules, and telling their old faults from new ones.

use portkeeper::document::Source;
use portkeeper::policy::Policy;
use serde_json::{Value, json};

use crate::support::assert_contains;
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
    for failing in ["false", "object.spec.absent == 1", "object.metadata.name", "1 / 0 == 1"] {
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
    let many =
        |first: i32| ports(&(first + 1..first + 1100).map(|port| format!("p{port}:{port} ")).collect::<String>());
    let expression = "object.spec.ports.all(p, p.port > 50)";
    assert_eq!([2, 0].map(|first| verdict(expression, &many(first), Some(&many(1)))), ["warn own", "deny own"]);
    let labels = "'team' in object.metadata.labels && has(object.metadata.labels.owner)";
    let old = ports("80").labelled("owner", "a");
    assert_eq!(verdict(labels, &old.clone().labelled("other", "b"), Some(&old)), "warn own");
    assert_eq!(verdict(labels, &ports("80").labelled("other", "b"), Some(&old)), "deny own");
    let unchanging = "oldObject == null || object.spec.type == oldObject.spec.type";
    assert_eq!(verdict(unchanging, &service("s", "NodePort", "80"), Some(&old)), "deny own");
}

fn load_error(rule: Value) -> String {
    let policy = serde_json::to_string_pretty(&json!({"customRules": [rule.with(json!({"id": "own"}))]})).unwrap();
    Policy::parse(&Source::new("policy.json", &policy)).err().expect("it loads").to_string()
}

#[test]
fn what_cannot_resolve_is_a_load_error_with_its_line_and_the_nearest_name() {
    for (expression, problem) in [
        ("object.metadata.name.startWith('x')", r#"unknown function "startWith"; did you mean "startsWith"?"#),
        ("{'a': [sise(object.spec.ports)]} == {}", r#"did you mean "size"?"#),
        ("object.metadata.name.isSortd()", r#"did you mean "isSorted"?"#),
        ("object.metadata.name.startsWith()", "startsWith doesn't take these arguments"),
        ("startsWith(object.metadata.name, 'x')", "startsWith doesn't take these arguments"),
        ("object.spec.ports.all(p.port > 1)", "all doesn't take these arguments"),
        ("set.contains([1], [1])", r#"did you mean "sets.contains"?"#),
        ("oldobject == null", r#"did you mean "oldObject"?"#),
        ("object.spec.ports.all(port, prot.port > 1)", r#"did you mean "port"?"#),
        ("!has(object.spec.externalIps)", r#"unknown field "externalIps"; did you mean "externalIPs"?"#),
        (
            "object.spec.?ports.orValue([]).size() > 0 && object.spec.ports.all(p, p.nodeport > 1)",
            r#"did you mean "nodePort"?"#,
        ),
        ("request.userinfo.username == ''", r#"did you mean "userInfo"?"#),
        ("object.metadata.name.matches('(')", r#""(" is not a regular expression"#),
        ("variables.absent", r#"unknown variable "absent""#),
        ("Service{a: 1} == 1", r#"there is no type "Service""#),
    ] {
        let error = load_error(json!({"expression": expression}));
        assert_contains(&error, "policy.json:4: customRules[0].expression: ");
        assert_contains(&error, problem);
    }
    let later = json!([{"name": "a", "expression": "variables.b"}, {"name": "b", "expression": "1"}]);
    assert_contains(
        &load_error(json!({"expression": "true", "variables": later})),
        "variables[0].expression: unknown variable",
    );
    assert_contains(
        &load_error(json!({"expression": "true", "messageExpression": "objekt"})),
        "messageExpression: unknown variable",
    );
    let double = |index: usize| json!({"name": format!("v{}", index + 1), "expression": format!("variables.v{index} + variables.v{index}")});
    let doubling: Vec<Value> =
        [json!({"name": "v0", "expression": "1"})].into_iter().chain((0..40).map(double)).collect();
    assert_contains(&load_error(json!({"expression": "true", "variables": doubling})), "too large");

    for sound in [
        "type(object.spec.ports[0].port) == int && sets.contains([1, 2], [1]) && lists.range(2) == [0, 1]",
        "!has(object.spec.fieldOfTheFuture) && !has(object.metadata.labels) && ip.isCanonical('192.0.2.1')",
        "[{'nam': 1}].all(object, object.nam == 1) && object.spec.ports.sortBy(p, p.port).exists_one(p, p.port == 80)",
    ] {
        assert_eq!(verdict(sound, &ports("80"), None), "", "{sound}");
    }
}

#[test]
fn a_fault_in_the_request_is_never_an_old_one() {
    let old = ports("a:1");
    for (expression, expected) in [
        ("request.userInfo.username == 'admin'", "deny own"),
        ("object.spec.type != 'ClusterIP' || 'admin' == request.userInfo.username", "deny own"),
        ("request.operation == 'UPDATE' ? object.spec.ports.size() > 1 : true", "deny own"),
        ("[request.userInfo.username].all(user, user == 'admin')", "deny own"),
        ("object.spec.ports.exists(p, p.name == request['userInfo'].username)", "deny own"),
        // The writer is fine here, and the namespace is the Service's own.
        ("request.userInfo.username == 'tester' && object.spec.ports.all(p, p.port > 50)", "warn own"),
        ("request.namespace == 'lab' || object.spec.ports.all(p, p.port > 50)", "warn own"),
    ] {
        assert_eq!(verdict(expression, &old.clone().labelled("a", "b"), Some(&old)), expected, "{expression}");
    }
}

#[test]
fn one_budget_covers_every_rule_and_the_search_for_old_faults() {
    let many = |count: i32| ports(&(1..=count).map(|port| format!("p{port}:{port} ")).collect::<String>());
    let pairs = "object.spec.ports.all(a, object.spec.ports.all(b, a.port + b.port > 0))";
    let rules = ["a", "b", "c"].map(|id| json!({"id": id, "expression": pairs}));
    let admitted = admit(&parse_policy(&json!({"customRules": rules}).to_string()), &many(400), None);
    assert_eq!(admitted.verdict(), "deny c");
    assert_contains(&admitted.findings[0].problem, "the custom rules take over 400000 steps");

    // There are too many faults to tell apart, so only an update that leaves the ports alone has no new one.
    let failing = "object.spec.ports.all(a, object.spec.ports.all(b, a.port + b.port < 0))";
    assert_eq!(verdict(failing, &many(500).labelled("a", "b"), Some(&many(500))), "warn own");
    assert_eq!(verdict(failing, &many(499), Some(&many(500))), "deny own");
    assert_eq!(verdict(failing, &many(19), Some(&many(20))), "warn own");
}
