//! Reading a policy, and choosing a scope.

use portkeeper::document::Source;
use portkeeper::policy::{Level, Policy, Rule};
use portkeeper::service::{Namespace, Service};
use serde_json::json;

use crate::parse_policy;
use crate::support::assert_contains;

#[test]
fn a_fault_is_named_with_its_line() {
    for (text, expected) in [
        ("mode: warn\nretension: 1d", r#":2: retension: unknown key "retension"; did you mean "retention"?"#),
        (
            "rules:\n  no-ports: deny\n  externalips: deny",
            r#":3: rules.externalips: unknown rule "externalips"; did you mean "external-ips"?"#,
        ),
        ("rules:\n  no-ports: block", ":2: rules.no-ports: \"block\" is not a level"),
        ("mode: enforcing", r#"did you mean "enforce"?"#),
        ("mode: warn\nmode: observe", ":2: "),
        ("mode: warn\n---\nmode: observe", ":3: a second YAML document"),
        ("\nretention: 7", ":2: retention"),
        ("retention: 9999999999y", "up to 100 years"),
        ("\nnodePortRange: 5-1", ":2: nodePortRange: \"5-1\" is not a range"),
        ("allowedExternalIPs:\n- 192.0.2.0/24\n- 192.0.2.0/33", ":3: allowedExternalIPs[1]"),
        ("allowedTypes: [Nodeport]", r#"did you mean "NodePort"?"#),
        (
            "scopes:\n- name: a\n  match:\n    namespaceRegex: '('",
            ":4: scopes[0].match.namespaceRegex: not a regular expression",
        ),
        ("scopes:\n- name: a\n  match:\n    namespace: b", r#":4: scopes[0].match.namespace: unknown key"#),
        ("scopes:\n- name: a\n- name: a", ":3: scopes[1].name"),
        ("namespacePools: 1-5\nscopes:\n- name: namespace/a", ":3: scopes[0].name"),
        ("scopes:\n- name: 'a\"b'", ":2: scopes[0].name"),
        (
            "scopes:\n- name: a\n  profile: starrocks-f",
            r#":3: scopes[0].profile: unknown profile "starrocks-f"; did you mean "starrocks-fe"?"#,
        ),
        (
            "scopes:\n- {name: a, nodePortPool: 1-5}\n- {name: b, nodePortPool: 5-9}",
            ":3: scopes[1].nodePortPool: 5-9 overlaps 1-5",
        ),
        (
            "namespacePools: 1-5\nscopes: [{nodePortPool: [7-8, 5-5]}]",
            ":2: scopes[0].nodePortPool: 5-5,7-8 overlaps namespacePools",
        ),
        ("\nnamespacePools: [1-5, 7]", ":2: namespacePools: \"7\" is not a range"),
        ("exceptions:\n- {rule: no-port, namespace: a, reason: r}", ":2: exceptions[0].rule: unknown rule"),
        ("exceptions:\n- {rule: no-ports, namespace: a}", ":2: exceptions[0]: missing field `reason`"),
        ("exceptions:\n- {rule: no-ports, namespace: 'a*', reason: r}", ":2: exceptions[0].namespace"),
        ("exceptions:\n- {rule: no-ports, namespace: a, reason: r, until: 2027-02-30}", "is not a date"),
        ("nodePortRange: 3-9\nscopes: [{name: a, nodePortPool: 1-5}]", "not within nodePortRange"),
        ("scopes: [{name: a, match: {objectSelector: {matchExpressions: [{key: a, operator: In}]}}}]", "needs values"),
        ("customRules:\n- id: a\n  expression: 1 +", ":3: customRules[0].expression: not valid CEL"),
        (
            "customRules:\n- id: a\n  expression: objet.spec.type == 'a'",
            r#"unknown variable "objet"; did you mean "object"?"#,
        ),
        ("customRules:\n- {id: no-ports, expression: 'true'}", "there is already a rule"),
        (
            "profiles:\n  own:\n    listeners:\n    - {port: 1}\n    - {port: 1, name: b}",
            ":5: profiles.own.listeners[1]",
        ),
        ("appProtocols: [{value: my sql}]", "not a valid appProtocol"),
        (
            &format!("customRules: [{{id: a, expression: '{}1{}'}}]", "(".repeat(2000), ")".repeat(2000)),
            "not valid CEL",
        ),
        (&format!("customRules: [{{id: a, expression: '{}1'}}]", "1+".repeat(2000)), "not valid CEL"),
        (
            &format!("customRules: [{{id: a, expression: '{}{}'}}]", "object", ".a".repeat(2000)),
            "customRules[0].expression",
        ),
    ] {
        assert_contains(&Policy::parse(&Source::new("policy.yaml", text)).err().expect(text).to_string(), expected);
    }
}

#[test]
fn off_may_be_a_word_or_what_yaml_tools_make_of_it() {
    for text in [
        "rules: {external-ips: off}",
        "rules: {external-ips: false}",
        r#"{"rules": {"external-ips": "off"}, "scopes": null}"#,
    ] {
        assert_eq!(parse_policy(text).base.level(Rule::ExternalIps), Level::Off);
    }
}

#[test]
fn a_word_that_looks_like_a_number_stays_as_typed() {
    for word in ["12e4567", "0X50", "1_0.5", "0xFFFFFFFFFFFFFFFFFF"] {
        let policy = parse_policy(&format!("scopes:\n- name: {word}\n  match: {{objectSelector: {{}}}}"));
        assert_eq!(policy.select(&Service::default().metadata, None).settings.scope.as_deref(), Some(word));
    }
}

#[test]
fn the_first_matching_scope_wins() {
    let policy = parse_policy(
        "
rules: {external-ips: deny}
scopes:
- {name: all-of, match: {namespaceRegex: ^a, objectSelector: {matchLabels: {x: '1'}}}, rules: {no-ports: warn}}
- {name: by-name, match: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: named}}}}
- {name: exists, match: {objectSelector: {matchExpressions: [{key: y, operator: Exists}, {key: x, operator: NotIn, values: ['2']}]}}}
- {name: team, match: {namespaceSelector: {matchExpressions: [{key: team, operator: DoesNotExist}]}}}
- {match: {objectSelector: {}}}",
    );
    let team = Namespace::new("b", [("team".into(), "a".into())], []);
    for (namespace, labels, namespace_labels, scope, undecided) in [
        ("ab", json!({"x": "1", "y": ""}), None, "all-of", None),
        ("ba", json!({"x": "1", "y": ""}), None, "exists", None),
        ("named", json!({"y": ""}), None, "by-name", None),
        ("b", json!({"y": ""}), None, "exists", None),
        ("b", json!({"x": "2", "y": ""}), Some(&team), "scope-5", None),
        ("b", json!({}), Some(&Namespace::default()), "team", None),
        ("b", json!({}), None, "scope-5", Some("team")),
    ] {
        let json = json!({"metadata": {"namespace": namespace, "labels": labels}}).to_string();
        let selection = policy.select(&Service::from_json(&json).unwrap().metadata, namespace_labels);
        assert_eq!((selection.settings.scope.as_deref(), selection.undecided), (Some(scope), undecided), "{json}");
        assert_eq!(selection.settings.level(Rule::ExternalIps), Level::Deny);
    }
}
