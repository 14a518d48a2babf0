//! openrc and .env files: the values that bash would give, without running anything.
//!
//! What only a running shell could know stays unknown, and is an error only if the login needs it.

mod flow;
mod variables;
mod words;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::bail;

use self::flow::{Flow, Maybe};
use self::variables::{MAX_EXPANDED, Variables};
use self::words::{MAX_DEPTH, Script, Word};
use super::settings::{Settings, Value, without_os_prefix};

pub fn read(text: &str, environment: &BTreeMap<String, String>, dir: &Path) -> anyhow::Result<Settings> {
    let (mut script, mut flow, mut variables) = (Script::new(text), Flow::new(), Variables::new(environment));
    while let Some(command) = script.next_command()? {
        let is_keyword = |word: &&Word| word.bare().is_some_and(|word| flow.keyword(word));
        let words = &command.words[command.words.iter().take_while(is_keyword).count()..];
        (variables.line, variables.runs) = (command.line, flow.runs());
        match words.first().and_then(Word::bare) {
            Some("return" | "exit") if flow.runs() == Maybe::Yes => return Ok(variables.settings(dir)),
            // `function NAME {`
            Some(_) if words.len() == 2 && words[1].bare() == Some("{") => drop(flow.keyword("{")),
            _ => {}
        }
        flow.finish((!words.is_empty()).then(|| run(words, &mut variables)), command.separator);
        if flow.depth() > MAX_DEPTH {
            bail!("line {} nests deeper than the limit of {MAX_DEPTH}", command.line);
        }
        if variables.expanded > MAX_EXPANDED {
            bail!("at line {} it expands beyond the limit of {} MiB", command.line, MAX_EXPANDED >> 20);
        }
    }
    if flow.depth() > 0 {
        bail!("it ends inside an `if`, a loop or a bracket");
    }
    Ok(variables.settings(dir))
}

/// Carries out what a command does to variables, and tells whether it succeeds.
fn run(words: &[Word], variables: &mut Variables) -> Maybe {
    let negations = words.iter().take_while(|word| word.bare() == Some("!")).count();
    let words = &words[negations..];
    let (assignments, call) = words.split_at(words.iter().take_while(|word| word.assigns.is_some()).count());
    for word in assignments {
        let value = variables.expand(&word.parts);
        match &word.assigns {
            _ if call.is_empty() => variables.assign(word, value, false),
            // To bash the value is that command's alone; to other readers of .env it goes on.
            Some(name) if without_os_prefix(name).is_some() && call[0].bare() != Some("openstack") => {
                variables.set(
                    name,
                    Some(variables.unknown("has a space in or before it; put it in single quotes")),
                );
            }
            _ => {}
        }
    }
    let outcome = if call.is_empty() { Maybe::Yes } else { builtin(call, variables) };
    if negations % 2 == 1 { !outcome } else { outcome }
}

fn builtin(words: &[Word], variables: &mut Variables) -> Maybe {
    let values: Vec<Value> = words.iter().map(|word| variables.expand(&word.parts)).collect();
    let names = || values[1..].iter().filter_map(|value| value.text.as_deref());
    match words[0].bare().unwrap_or_default().to_ascii_lowercase().as_str() {
        "export" | "declare" | "typeset" | "readonly" => {
            for (at, (word, value)) in words.iter().zip(values).enumerate() {
                variables.assign(word, value, words.get(at + 1).is_some_and(|next| next.assigns.is_none()));
            }
        }
        "unset" if !names().any(|name| name == "-f") => names().for_each(|name| variables.set(name, None)),
        "read" => {
            let typed = variables.unknown("is typed at a prompt");
            names().for_each(|name| variables.set(name, Some(typed.clone())));
            return Maybe::Unknown;
        }
        ":" | "true" | "echo" => {}
        "false" => return Maybe::No,
        command @ ("test" | "[" | "[[") => {
            // An unquoted word that comes to nothing is dropped, except inside `[[`.
            let is_kept = |(word, value): &(&Word, &Value)| {
                command == "[[" || word.is_quoted || value.text.as_deref() != Some("")
            };
            let kept = words.iter().zip(&values).skip(1).filter(is_kept);
            let arguments: Option<Vec<_>> = kept.map(|(_, value)| value.text.as_deref()).collect();
            return match (command, arguments.as_deref()) {
                ("test", Some(arguments)) | (_, Some([arguments @ .., "]" | "]]"])) => flow::test(arguments),
                _ => Maybe::Unknown,
            };
        }
        _ => return Maybe::Unknown,
    }
    Maybe::Yes
}
