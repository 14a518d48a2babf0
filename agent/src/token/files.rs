//! A token's files in runtime_dir: those that are published, and the agent's own record.

use std::fs::remove_file;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{anyhow, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Published, Token};
use crate::config::Access;
use crate::host::clock::{Uptime, boot_id};
use crate::host::publish;
use crate::host::store;
use crate::input;
use crate::token::config::{self as config, Format};

/// What a restart adopts. It is kept apart from the published files, which their owner can edit.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    /// See [`super::issuer::Issuer::identity`].
    pub identity: Option<String>,
    /// Of the credentials that got the token.
    #[serde(alias = "proof_mark")]
    pub fingerprint: Option<u16>,
    pub token: Rc<Token>,
    /// Whether `on_change` has yet to succeed for this token.
    #[serde(alias = "hook_owed")]
    pub hook_is_due: bool,
}

impl Record {
    pub fn end_at(&mut self, now: Uptime) {
        let token = Rc::make_mut(&mut self.token);
        token.deadline = token.deadline.min(now);
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    boot_id: String,
    #[serde(flatten)]
    record: R,
}

pub struct Files {
    runtime_dir: PathBuf,
    name: String,
}

impl Files {
    pub fn new(runtime_dir: &Path, name: &str) -> Self {
        Self { runtime_dir: runtime_dir.into(), name: name.into() }
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.runtime_dir.join("tokens").join(&self.name)
    }

    pub(super) fn path(&self, format: Format) -> PathBuf {
        self.dir().join(format.file_name())
    }

    fn record_path(&self) -> PathBuf {
        store::private_dir(&self.runtime_dir).join(format!("{}.token", self.name))
    }

    /// It tells other users what only the record could: that the published token is of no use.
    fn dead_mark(&self) -> PathBuf {
        self.runtime_dir.join("tokens").join(format!(".{}.dead", self.name))
    }

    /// The file is empty, so it fits on a full tmpfs.
    fn mark_dead(&self) {
        let _ = publish::ensure(&self.runtime_dir, &self.dead_mark(), b"", Access::own(0o644));
    }

    /// Every path at which a change calls for [`Self::publish`].
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        Format::ALL.map(|format| self.path(format)).into_iter().chain([self.record_path()]).collect()
    }

    pub(super) fn record(&self) -> Option<Record> {
        let path = self.record_path();
        let mut stored = store::decode(&path, &input::read(&path, input::FILE_LIMIT).ok()?).ok()?;
        add_origin(&mut stored)?;
        let stored: Stored<Record> = serde_json::from_value(stored).ok()?;
        (stored.boot_id == boot_id()).then_some(stored.record)
    }

    /// Makes the files right. The directory is made even with no token, so that a pod can mount it.
    pub(super) fn publish(
        &self,
        config: &config::Token,
        record: Option<&Record>,
    ) -> Result<(), publish::Error> {
        let dir = publish::Dir::make(&self.runtime_dir, &Path::new("tokens").join(&self.name));
        let dir = dir.map_err(|cause| publish::Error { path: self.dir(), cause })?;
        let Some(record) = record else { return Ok(()) };
        let (published, mut result) = (Published::new(&record.token), Ok(()));
        for format in Format::ALL {
            match published.render(&self.name, format).filter(|_| config.formats.contains(&format)) {
                Some(text) => {
                    let outcome = publish::ensure(
                        &self.runtime_dir,
                        &self.path(format),
                        text.as_bytes(),
                        config.access,
                    );
                    result = result.and(outcome.map(drop));
                }
                // A format that is no longer asked for would hold an ever older token.
                None => drop(dir.unlink(format.file_name().as_ref())),
            }
        }
        // After a failure, the files may still hold an earlier token.
        let is_foreign = result.is_err() && self.record().is_some_and(|old| old.identity != record.identity);
        self.store(record);
        if is_foreign || !record.token.is_live(Uptime::now()) {
            self.mark_dead();
        } else if result.is_ok() {
            let _ = remove_file(self.dead_mark());
        }
        result
    }

    /// For the token of another config, so that no command hands it out. Its files stay for those who read
    /// them, as far as `config` allows.
    pub(super) fn disown(&self, config: &config::Token, mut record: Record) {
        record.end_at(Uptime::now());
        self.store(&record);
        self.mark_dead();
        for format in Format::ALL {
            let path = self.path(format);
            let has_access = path.symlink_metadata().is_ok_and(|file| Access::of(&file) == config.access);
            if !has_access || !config.formats.contains(&format) {
                let _ = remove_file(path);
            }
        }
    }

    /// Without the record a restart merely asks the issuer again, but an old one could pass a dead token as live.
    fn store(&self, record: &Record) {
        let (path, Ok(bytes)) = (self.record_path(), store::encode(&Stored { boot_id: boot_id(), record }))
        else {
            return;
        };
        if !input::read(&path, input::FILE_LIMIT).is_ok_and(|old| old == bytes)
            && let Err(error) = store::write_private(&path, &bytes)
        {
            tracing::debug!("{error}");
            let is_still_true =
                |old: Record| old.identity == record.identity && record.token.is_live(Uptime::now());
            if !self.record().is_some_and(is_still_true) {
                let _ = remove_file(path);
            }
        }
    }

    /// For a section that has left the config. The directory stays, since a pod may have it mounted.
    pub fn withdraw(&self) {
        for path in self.paths().into_iter().chain([self.dead_mark()]) {
            let _ = remove_file(path);
        }
    }

    pub fn has_just_died(&self) -> bool {
        self.record().is_some_and(|record| record.token.has_just_died(Uptime::now()))
    }

    /// The live token, for a command. Other users than the agent's cannot read the record.
    pub fn live(&self) -> anyhow::Result<Published> {
        let (published, is_live) = match self.record() {
            Some(Record { token, .. }) => (Published::new(&token), token.is_live(Uptime::now())),
            None => {
                let path = self.path(Format::Json);
                let published = serde_json::from_slice::<Published>(&input::read(&path, input::FILE_LIMIT)?);
                let published = published.map_err(|_| anyhow!("{} is damaged", path.display()))?;
                let is_live = Timestamp::now() < published.expires_at && !self.dead_mark().exists();
                (published, is_live)
            }
        };
        ensure!(is_live, "the last one has expired, was revoked, or is for another config");
        Ok(published)
    }
}

/// A record of the first release has `resource` or `cloud` in place of `origin`.
fn add_origin(record: &mut Value) -> Option<()> {
    let resource = record.get("resource").cloned().unwrap_or_default();
    let token = record.get_mut("token")?.as_object_mut()?;
    let Some(cloud) = token.remove("cloud") else { return Some(()) };
    if let Some(end) = cloud["credential_expires_at"].as_str() {
        token.insert("credential_end".into(), json!({"at": end}));
    }
    let origin =
        if cloud.is_null() { json!({"imds": {"resource": resource}}) } else { json!({"keystone": cloud}) };
    token.insert("origin".into(), origin);
    Some(())
}
