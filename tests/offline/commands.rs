//! `test`, `rules`, `schema` and `completions`, and the docs that come from them.

use crate::cli;
use crate::support::{assert_contains, read};

#[test]
fn generated_docs_are_current() {
    assert_eq!(cli("rules --markdown", "").ok().stdout, read("docs/rules.md"), "run scripts/generate");
    assert_eq!(cli("schema", "").ok().stdout, read("docs/policy.schema.json"), "run scripts/generate");
}

#[test]
fn the_readme_shows_real_output() {
    assert_contains(&read("README.md"), &cli("check examples/broken.yaml", "").exits(1).stdout);
}

#[test]
fn rules_are_explained() {
    cli("rules", "").ok().says("node-port-shared");
    cli("rules external-ips", "").ok().says("default: warn").says("CVE-2020-8554");
    cli("rules external-ip", "").exits(2).says(r#"did you mean "external-ips"?"#);
    cli("completions zsh", "").ok().says("--admin-listen");
}

#[test]
fn policy_tests_compare_findings_both_ways() {
    cli("test examples/policy-tests --policy examples/policy-strict.yaml", "").ok().says("2 passed, 0 failed");
    let case = |header: &str| cli("test -", format!("{header}\n{}", read("examples/broken.yaml")));
    case("# expect: deny app-protocol-transport, warn app-protocol-typo").ok();
    case("# expect: deny app-protocol-transport").exits(1).says("unexpected at line 12: warn [app-protocol-typo]");
    case("# expect: warn no-ports").exits(1).says("missing: warn no-ports");
    case("# expect: deny no-port").exits(2).says("<stdin>:1: unknown rule");
    case("").exits(2).says("the case expects nothing");
    cli("test src/engine", "").exits(2).says("found no cases");
}
