//! A token's files in runtime_dir: those that are published, and the agent's own record.

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Published, Token};
use crate::config::Access;
use crate::host::clock::{Uptime, boot_id};
use crate::host::publish;
use crate::host::store;
use crate::input;
use crate::token::config::{self as config, Format, Issuer};

/// What a restart adopts. It is kept apart from the published files, which their owner can edit.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub boot_id: String,
    /// See [`super::issuer::Issuer::identity`].
    pub identity: Option<String>,
    /// See [`super::issuer::Issuer::proof_mark`].
    pub proof_mark: Option<u16>,
    /// Of an Azure token.
    pub resource: Option<String>,
    pub token: Token,
    /// Whether `on_change` has yet to run, or to succeed, for this token.
    pub hook_owed: bool,
}

pub struct Files {
    runtime_dir: PathBuf,
    name: String,
}

impl Files {
    pub fn new(runtime_dir: &Path, name: &str) -> Self {
        Self { runtime_dir: runtime_dir.into(), name: name.into() }
    }

    fn below(&self) -> PathBuf {
        Path::new("tokens").join(&self.name)
    }

    pub(super) fn path(&self, format: Format) -> PathBuf {
        self.runtime_dir.join(self.below()).join(format.file_name())
    }

    fn record_path(&self) -> PathBuf {
        store::private_dir(&self.runtime_dir).join(format!("{}.token", self.name))
    }

    /// It tells other users what only the record could: that the published token is of no use.
    fn dead_mark(&self) -> PathBuf {
        self.runtime_dir.join("tokens").join(format!(".{}.dead", self.name))
    }

    fn mark(&self, is_dead: bool) {
        // Where this fails, they still go by the token's expiry.
        if is_dead {
            let _ = publish::ensure(&self.runtime_dir, &self.dead_mark(), b"", Access::own(0o644));
        } else {
            let _ = std::fs::remove_file(self.dead_mark());
        }
    }

    /// Every path at which a change calls for [`Self::publish`].
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        Format::ALL.map(|format| self.path(format)).into_iter().chain([self.record_path()]).collect()
    }

    pub(super) fn record(&self) -> Option<Record> {
        let path = self.record_path();
        let record: Record = store::decode(&path, &input::read(&path, input::FILE_LIMIT).ok()?).ok()?;
        (record.boot_id == boot_id()).then_some(record)
    }

    /// Makes the files right. The directory is made even with no token, so that a pod can mount it.
    pub(super) fn publish(
        &self,
        config: &config::Token,
        token: Option<&Token>,
    ) -> Result<(), publish::Error> {
        let dir = publish::Dir::make(&self.runtime_dir, &self.below());
        let dir = dir.map_err(|cause| publish::Error { path: self.runtime_dir.join(self.below()), cause })?;
        let Some(token) = token else { return Ok(()) };
        let (published, mut result) = (Published::new(token, resource(config)), Ok(()));
        for format in Format::ALL {
            match published.render(&self.name, format).filter(|_| config.formats.contains(&format)) {
                Some(content) => {
                    let outcome = publish::ensure(
                        &self.runtime_dir,
                        &self.path(format),
                        content.as_bytes(),
                        config.access,
                    );
                    result = result.and(outcome.map(drop));
                }
                // A format that is no longer asked for would hold an ever older token.
                None => drop(dir.unlink(format.file_name().as_ref())),
            }
        }
        let is_dead = !token.is_live(Uptime::now());
        // After a failure, the files may still hold the token that the mark is about.
        if is_dead || result.is_ok() {
            self.mark(is_dead);
        }
        result
    }

    /// For the token of another config. Its files stay for those who read them, as far as `config` allows.
    pub(super) fn disown(&self, config: &config::Token) {
        self.mark(true);
        for format in Format::ALL {
            let path = self.path(format);
            let has_access = path.symlink_metadata().is_ok_and(|file| Access::of(&file) == config.access);
            if !has_access || !config.formats.contains(&format) {
                let _ = std::fs::remove_file(path);
            }
        }
    }

    pub(super) fn remember(&self, record: &Record) -> io::Result<()> {
        let (path, bytes) = (self.record_path(), store::encode(record)?);
        if input::read(&path, input::FILE_LIMIT).is_ok_and(|old| old == bytes) {
            return Ok(());
        }
        store::write_private(&path, &bytes)
    }

    /// For a section that has left the config. The directory stays, since a pod may have it mounted.
    pub fn withdraw(&self) {
        for path in self.paths() {
            let _ = std::fs::remove_file(path);
        }
        self.mark(false);
    }

    pub fn has_just_died(&self) -> bool {
        self.record().is_some_and(|record| record.token.has_just_died(Uptime::now()))
    }

    /// The live token, for a command. Other users than the agent's cannot read the record.
    pub fn live(&self) -> Result<Published, String> {
        let (published, is_live) = match self.record() {
            Some(Record { token, resource, .. }) => {
                (Published::new(&token, resource.as_deref()), token.is_live(Uptime::now()))
            }
            None => {
                let path = self.path(Format::Json);
                let bytes = input::read(&path, input::FILE_LIMIT).map_err(|error| error.to_string())?;
                let published: Published =
                    serde_json::from_slice(&bytes).map_err(|_| format!("{} is damaged", path.display()))?;
                let is_live = Timestamp::now() < published.expires_at && !self.dead_mark().exists();
                (published, is_live)
            }
        };
        if is_live {
            Ok(published)
        } else {
            Err("the last one has expired, was revoked, or is for another config".into())
        }
    }
}

pub(super) fn resource(config: &config::Token) -> Option<&str> {
    match &config.issuer {
        Issuer::Azure(azure) => Some(&azure.resource),
        Issuer::Keystone(_) => None,
    }
}
