//! `[file.NAME]`

use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Access, BadKey, FileMode, FilePath, GroupId, NewFile, UserId, bad_key, require};
use crate::host::publish::is_reserved;
use crate::remote;
use crate::watch::{Config, Context, Driver, Kind, Section};

const MAX_TARGETS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub source: PathBuf,
    pub targets: Vec<PathBuf>,
    pub access: Access,
    /// The default mode lets everyone read, which nobody means for a private key.
    pub mode_is_default: bool,
    pub allow_disk: bool,
}

/// Keeps copies of a file, and warns before a certificate in it expires.
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// The file to copy.
    source: FilePath,
    /// The copies, up to 32. Missing directories are made only under `runtime_dir`.
    targets: Vec<NewFile>,
    /// The owner of the files, by name or number. The default is the agent's user.
    owner: Option<UserId>,
    /// The group of the files, by name or number. The default is the agent's group.
    group: Option<GroupId>,
    /// The mode of the files. The default is `"0644"`, but a private key is copied only once this is given.
    mode: Option<FileMode>,
}

impl Kind for File {
    const NAME: &'static str = "file";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let file = Self {
            source: keys.source.0,
            targets: keys.targets.into_iter().map(|target| target.0).collect(),
            access: Access::new(keys.owner, keys.group, keys.mode.unwrap_or(FileMode(0o644))),
            mode_is_default: keys.mode.is_none(),
            allow_disk: config.allow_disk,
        };
        let fits = (1..=MAX_TARGETS).contains(&file.targets.len());
        require(fits, "targets", format_args!("must name from 1 to {MAX_TARGETS} files"))?;
        for target in &file.targets {
            if let Some(why) = objection(target, &file, config) {
                return Err(bad_key("targets", format_args!("{} {why}", target.display())));
            }
        }
        Ok(file)
    }
}

impl Section for File {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        driver.drive(super::FileWatcher::new(self.clone(), context))
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        Ok(Vec::new())
    }
}

fn objection(target: &Path, file: &File, config: &Config) -> Option<String> {
    let (plain_target, runtime_dir) = (plain(target), plain(&config.runtime_dir));
    let is_it = |other: &&PathBuf| other.file_name() == target.file_name() && plain(other) == plain_target;
    if plain(&file.source) == plain_target {
        return Some("is the source itself".into());
    }
    if file.targets.iter().filter(is_it).count() > 1 {
        return Some("is named twice".into());
    }
    if is_reserved(&plain_target, &runtime_dir) {
        return Some(format!("is the agent's own; use a name in {}", runtime_dir.join("files").display()));
    }
    let (name, _) =
        config.all::<File>().find(|(_, other)| other.targets.iter().any(|other| is_it(&other)))?;
    Some(format!("is a target of [file.{name}] too"))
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
    fn a_target_with_two_writers_is_refused() {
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
