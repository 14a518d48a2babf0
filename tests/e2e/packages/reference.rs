//! hostkeel(8) leaves no command or option out.

use std::process::Command;

use hostkeel_tests::agent::{Agent, repository};
use hostkeel_tests::process::Output;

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
