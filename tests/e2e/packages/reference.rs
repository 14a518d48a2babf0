//! The man pages and the journal catalog leave nothing out.

use std::process::Command;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::process::{Output, shell};

use super::read;

/// A man page as plain text, with no line broken.
fn man(page: &str) -> String {
    let mut command = Command::new("groff");
    command.args(["-man", "-ww", "-Tascii", "-rLL=2000n", "-P-cbou"]);
    let output = Output::of(command.arg(repository(&format!("packaging/man/{page}"))));
    assert_eq!(output.stderr, "");
    output.success()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).filter(|word| !word.is_empty())
}

/// Holds a command, its options and its subcommands against the man page.
fn assert_described(agent: &Agent, page: &str, command: &[&str]) -> usize {
    let help = agent.cli(&[command, &["--help"]].concat()).success();
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let below: Vec<_> = listed.filter_map(|line| words(line).next()).filter(|name| *name != "help").collect();
    if !below.is_empty() {
        return below.iter().map(|name| assert_described(agent, page, &[command, &[name]].concat())).sum();
    }
    let name = command.join(" ");
    let entry = page.lines().map(str::trim).find(|line| format!("{line} ").starts_with(&format!("{name} ")));
    let entry = entry.unwrap_or_else(|| panic!("hostkeel(8) lacks `{name}`"));
    let options = help.lines().filter(|line| line.trim().starts_with('-'));
    for option in options.filter_map(|line| words(line).find(|word| word.starts_with("--") && word.len() > 2))
    {
        let described = ["--config", "--help"].contains(&option) || words(entry).any(|word| word == option);
        assert!(described, "hostkeel(8) lacks `{name} {option}`");
    }
    1
}

#[test]
fn every_command_and_option_is_in_the_man_page() {
    let page = man("hostkeel.8");
    let (_, commands) = page.split_once("\nCOMMANDS\n").unwrap();
    assert!(assert_described(&Agent::new(""), commands, &[]) >= 14);
}

/// The keys that a file of `agent/src/config` allows.
fn keys(source: &str) -> Vec<&str> {
    let marks = [".allow(&[", "const SETTINGS", "const COMMON:", "const AZURE: &[", "const KEYSTONE: &["];
    let starts = marks.iter().flat_map(|mark| source.match_indices(mark)).map(|(at, _)| &source[at..]);
    let statements = starts.map(|rest| rest.split_once(";\n").unwrap().0);
    statements.flat_map(|statement| statement.split('"').skip(1).step_by(2)).collect()
}

#[test]
fn every_key_is_in_its_section_of_the_man_page() {
    let page = read("packaging/man/hostkeel.toml.5");
    let mut count = 0;
    for file in repository("agent/src/config").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let source = std::fs::read_to_string(&file).unwrap_or_default();
        // Each file's first line names its sections.
        let title = source.lines().next().unwrap_or_default();
        let is_its = |part: &&str| match part.lines().next().unwrap() {
            "Top level" => file.ends_with("mod.rs"),
            heading => title.contains(heading),
        };
        let parts: String = page.split("\n.SS ").skip(1).filter(is_its).collect();
        for key in keys(&source) {
            let described =
                parts.contains(&format!("\\fB{key}\\fR")) || page.contains(&format!(".SS [{key}]"));
            assert!(described, "hostkeel.toml(5) lacks `{key}` of {}", file.display());
            count += 1;
        }
    }
    assert!(count > 70, "only {count} keys were found");
    assert!(man("hostkeel.toml.5").contains("startup_grace = \"0s\""));
}

#[test]
fn the_catalog_explains_every_reason() {
    let source = read("agent/src/health/verdict.rs");
    let variants =
        source.lines().skip_while(|line| *line != "pub enum Reason {").take_while(|line| *line != "}");
    let reasons: Vec<_> = variants.filter_map(|line| line.trim().strip_suffix(',')).collect();
    let catalog = read("systemd/hostkeel.catalog");
    let entries: Vec<_> = catalog.split("\n-- ").skip(1).collect();
    for reason in &reasons {
        let id = shell(&format!("printf hostkeel:{reason} | sha256sum | cut -c-32"));
        let entry = entries.iter().find(|entry| entry.starts_with(&id));
        assert!(
            entry.is_some_and(|entry| entry.contains(&format!("({reason})\n"))),
            "{reason} needs an entry {id}"
        );
    }
    assert_eq!(entries.len(), reasons.len());
}
