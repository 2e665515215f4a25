//! A ValidatingAdmissionPolicy's expressions mean the same as custom rules.

use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::install::Install;
use crate::support::services::*;

const VARIABLES: [(&str, &str); 2] =
    [("numbers", "object.spec.ports.map(p, p.port)"), ("highest", "variables.numbers.max()")];

const EXPRESSIONS: [&str; 16] = [
    "object.spec.ports.all(i, p, i == 0 || p.port > 100)",
    "object.metadata.labels.all(k, v, !k.startsWith('tier') || v == 'web')",
    "object.spec.ports.transformList(i, p, p.name).isSorted()",
    "variables.highest < 1000",
    "variables.numbers.sum() > 500 && variables.numbers.min() == 80",
    "variables.numbers.indexOf(443) == 1 && variables.numbers.lastIndexOf(7) == -1",
    "object.metadata.name.find('[0-9]+') == '1'",
    "object.metadata.name.findAll('[a-z]', 2) == ['s', 'v'] && object.metadata.name.findAll('1').size() == 1",
    "isURL(object.metadata.annotations.link)",
    "isURL(object.metadata.annotations.link) && url(object.metadata.annotations.link).getScheme() == 'https'",
    "!isURL(object.metadata.annotations.link) || [url(object.metadata.annotations.link)].all(u, u.getHost() == '[::1]:443' && u.getHostname() == '::1' && u.getPort() == '443')",
    "isURL(object.metadata.annotations.link) && url(object.metadata.annotations.link).getEscapedPath() in ['/a%20b', '']",
    "isURL(object.metadata.annotations.link) && url(object.metadata.annotations.link).getQuery() == {'k': ['a b', '']}",
    "namespaceObject.metadata.labels.env == 'prod' && namespaceObject.metadata.annotations.ports.split(',').exists(p, int(p) == variables.highest)",
    "object.spec.ipFamilyPolicy == 'SingleStack' && object.spec.ipFamilies == ['IPv4'] && object.spec.ports.size() == 2",
    "has(object.status.loadBalancer) && object.spec.sessionAffinity == 'None' && object.spec.ports.size() == 1",
];

/// The verdicts in warnings or findings, such as `rule 3 on sv1`.
fn verdicts(text: &str) -> Vec<String> {
    let mut found: Vec<String> =
        regex::Regex::new(r"rule \d+ on \w+").unwrap().find_iter(text).map(|found| found.as_str().into()).collect();
    found.sort();
    found.dedup();
    found
}

#[test]
fn the_webhook_and_check_agree_with_the_api_servers_own_evaluation() {
    let variables = VARIABLES.map(|(name, expression)| json!({"name": name, "expression": expression}));
    let validations: Vec<Value> = (0..)
        .zip(EXPRESSIONS)
        .map(|(index, expression)| json!({"expression": expression, "messageExpression": format!("'rule {index} on ' + object.metadata.name")}))
        .collect();
    let rule = |(index, validation): (usize, &Value)| {
        validation.clone().with(json!({"id": format!("r{index}"), "level": "warn", "variables": variables}))
    };
    let policy = json!({"customRules": validations.iter().enumerate().map(rule).collect::<Vec<_>>()}).to_string();
    let install = Install::start(&policy);

    // The webhook doesn't see kube-system, and the native policy sees only that.
    let namespace = |name: &str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"env": "prod"}, "annotations": {"ports": "443"}}});
    for name in ["default", "kube-system"] {
        install.merge(&format!("/api/v1/namespaces/{name}"), &namespace(name)).ok();
    }
    let constraints = json!({
        "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
    });
    // Kubernetes has two-variable comprehensions from 1.33.
    let has_two_variables = install.get("/version").ok()["minor"].as_str().unwrap().parse::<u32>().unwrap() >= 33;
    let native = &validations[if has_two_variables { 0 } else { 3 }..];
    let is_native =
        |verdict: &String| has_two_variables || !(0..3).any(|index| verdict.starts_with(&format!("rule {index} ")));
    let group = "/apis/admissionregistration.k8s.io/v1";
    let spec = json!({"matchConstraints": constraints, "variables": variables, "validations": native});
    install
        .post(&format!("{group}/validatingadmissionpolicies"), &json!({"metadata": {"name": "same"}, "spec": spec}))
        .ok();
    let binding = json!({"metadata": {"name": "same"}, "spec": {"policyName": "same", "validationActions": ["Warn"]}});
    install.post(&format!("{group}/validatingadmissionpolicybindings"), &binding).ok();

    let mut failed = std::collections::BTreeMap::<String, usize>::new();
    let cases = [
        ("sv1", "a:80 b:443", "web", "https://user@[::1]:443/a b?k=a+b&k"),
        ("sv22", "z:8080 a:53", "db", "example.test"),
        ("other", "only:80", "web", "/path?x=1"),
        ("bare", "only:443", "web", "http://example.test"),
    ];
    for (name, ports, tier, link) in cases {
        let manifest = |namespace: &str| {
            service(&format!("{namespace}/{name}"), "ClusterIP", ports).labelled("tier", tier).annotated("link", link)
        };
        let warnings = |namespace| install.dry_run(&manifest(namespace)).warnings.join("\n");
        eventually("the native policy is in force", || !warnings("kube-system").is_empty());
        let ours = verdicts(&warnings("default"));
        assert!(!warnings("default").contains("failed to evaluate"), "{}", warnings("default"));
        assert_eq!(
            ours.iter().filter(|verdict| is_native(verdict)).cloned().collect::<Vec<_>>(),
            verdicts(&warnings("kube-system")),
            "{}",
            warnings("kube-system")
        );
        let check = format!("check --policy {} -", install.write("rules.json", &policy).display());
        assert_eq!(
            verdicts(&install.portkeeper(&check, &stream(&[namespace("default"), manifest("default")])).ok().stdout),
            ours
        );
        ours.iter().for_each(|verdict| *failed.entry(verdict.split(' ').nth(1).unwrap().into()).or_default() += 1);
    }
    assert!(failed.len() == EXPRESSIONS.len() && failed.values().all(|count| *count < cases.len()), "{failed:?}");
}
