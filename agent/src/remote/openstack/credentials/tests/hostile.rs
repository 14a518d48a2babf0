//! Broken and oversized files get a quick refusal that quotes nothing.

use super::*;

#[test]
fn a_broken_file_is_refused_without_quoting_it() {
    let yaml = |line| format!("clouds:\n  c:\n    auth:\n      password: {line}\n");
    for (text, cause) in [
        (yaml("MARKER: x"), "line 4 is not valid YAML"),
        (yaml("*MARKER"), "line 4 is not valid YAML"),
        (yaml("!MARKER"), "line 4 is not valid YAML"),
        (yaml("@MARKER"), "line 4 is not valid YAML"),
        (yaml("{MARKER}"), "put it in quotes"),
        ("[Global]\nMARKER\n".into(), "line 2 is not `name = value`"),
        ("MARKER".into(), "holds no OpenStack credentials"),
        ("{\"aadClientSecret\": \"MARKER\"}".into(), "holds no OpenStack credentials"),
        ("# MARKER\n".into(), "it is empty"),
    ] {
        Node::new(text).assert_refused(cause);
    }
    cloud("user_id: u").with("secure.yaml", "a: 'MARKER").assert_refused("secure.yaml: line 1");
}

#[test]
fn size_and_nesting_have_limits() {
    let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let chain: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for (text, cause) in [
        (format!("clouds: &a0 x\n{bomb}"), "limit of 8 MiB"),
        (format!("clouds: &a0 x\n{chain}"), "limit of 32"),
        (format!("clouds: {}{}", "[".repeat(99), "]".repeat(99)), "limit of 32"),
        (format!("clouds:\n{}", "- ".repeat(100_000)), "line 2"),
        (format!("OS_A=x\n{}", "OS_A=$OS_A$OS_A\n".repeat(99)), "limit of 4 MiB"),
        (format!("OS_A={}", "${A:-\"$(".repeat(100_000)), "limit of 32"),
        (format!("OS_A=1\n{}", "if true; then\n".repeat(99)), "limit of 32"),
        (format!("OS_A={}", "$A".repeat(100_000)), "limit of 4096"),
        ("#".repeat(2 << 20), "limit of 1024 KiB"),
    ] {
        Node::new(text).assert_refused(cause);
    }
}

#[test]
fn no_damage_causes_a_panic_or_reveals_the_password() {
    let (mut random, mut node) = (fastrand::Rng::with_seed(1), Node::new(""));
    let punctuation: Vec<char> = "\"'`\\$(){}[]<>&|;#=:*!~-é\0\n\t ".chars().collect();
    for sample in formats::SAMPLES.into_iter().cycle().take(2000) {
        let mut text: Vec<char> = sample.replace("p#", "MARKER").chars().collect();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..text.len());
            text.splice(at..at + random.usize(0..2), random.choice(&punctuation).copied());
        }
        node = node.with("file", String::from_iter(&text));
        let said = node.try_load().map_or_else(|error| error.to_string(), |read| read.warnings.concat());
        assert!(!said.contains("MARKER"), "{said}");
    }
}
