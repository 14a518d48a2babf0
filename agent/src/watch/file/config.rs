//! `[file.NAME]`

use std::path::{Component, Path, PathBuf};

use crate::config::table::Table;
use crate::config::value::NewFile;
use crate::config::{Access, Config, Error, Section};

/// Each target has a thread of its own while it is written.
const MOST_TARGETS: usize = 32;

/// The agent's own parts of runtime_dir.
const RESERVED: [&str; 3] = ["tokens", "private", "control.sock"];

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub source: PathBuf,
    pub targets: Vec<PathBuf>,
    pub access: Access,
    /// The default mode lets everyone read, which nobody means for a private key.
    pub mode_is_default: bool,
    pub allow_disk: bool,
}

pub fn parse(table: &Table, config: &Config) -> Result<File, Error> {
    table.allow(&["source", "targets", "owner", "group", "mode"])?;
    let file = File {
        source: table.required("source")?,
        targets: table.required::<Vec<_>>("targets")?.into_iter().map(|NewFile(path)| path).collect(),
        access: Access::parse(table, 0o644)?,
        mode_is_default: !table.keys().any(|key| key == "mode"),
        allow_disk: config.allow_disk,
    };
    if !(1..=MOST_TARGETS).contains(&file.targets.len()) {
        return Err(table.error("targets", format_args!("must name from 1 to {MOST_TARGETS} files")));
    }
    for target in &file.targets {
        if let Some(why) = objection(target, &file, config) {
            return Err(table.error("targets", format_args!("{} {why}", target.display())));
        }
    }
    Ok(file)
}

fn objection(target: &Path, file: &File, config: &Config) -> Option<String> {
    let (plain_target, runtime_dir) = (plain(target), plain(&config.runtime_dir));
    let is_it = |other: &&PathBuf| plain(other) == plain_target;
    if plain(&file.source) == plain_target {
        return Some("is the source itself".into());
    }
    if file.targets.iter().filter(is_it).count() > 1 {
        return Some("is named twice".into());
    }
    if is_the_agents_own(&plain_target, &runtime_dir) {
        return Some(format!("is the agent's own; use a name in {}", runtime_dir.join("files").display()));
    }
    config.sections.iter().find_map(|(subject, section)| match section {
        Section::File(other) if other.targets.iter().any(|other| is_it(&other)) => {
            Some(format!("is a target of [file.{}] too", subject.name()))
        }
        _ => None,
    })
}

pub fn is_the_agents_own(path: &Path, runtime_dir: &Path) -> bool {
    runtime_dir.starts_with(path) || RESERVED.iter().any(|name| path.starts_with(runtime_dir.join(name)))
}

/// Without `..`, so that two spellings of one path compare equal.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_that_would_be_fought_over_is_refused() {
        for (targets, complaint) in [
            ("[]", "from 1 to 32"),
            ("['/etc/x/../b']", "is the source itself"),
            ("['/c', '//c']", "is named twice"),
            ("['/etc/ssl/certs/']", "must name a file"),
            ("['/etc/ssl/certs/.']", "must name a file"),
            ("['/taken']", "a target of [file.a] too"),
            ("['/run/hostkeel']", "is the agent's own"),
            ("['/run/hostkeel/tokens/t/token']", "is the agent's own"),
            ("['/run/hostkeel/files/../private/x']", "is the agent's own"),
        ] {
            let text = format!(
                "[file.a]\nsource = 'a'\ntargets = '/taken'\n[file.b]\nsource = 'b'\ntargets = {targets}"
            );
            let error = Config::parse(Path::new("/etc/c.toml"), &text).unwrap_err().to_string();
            assert!(error.starts_with("/etc/c.toml:6: ") && error.contains(complaint), "{error}");
        }
    }
}
