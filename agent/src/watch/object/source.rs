//! The files of `from_files`, and whether a repair may write them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;
use ring::digest::{self, SHA256};

use super::config::{Object, ObjectKind};
use super::judge::Refusal;
use super::public::{self, NotPublic};
use crate::host::publish::Protected;
use crate::host::settle;
use crate::input;
use crate::watch::file::content::Content;
use crate::watch::file::fitness::{self, Unfit};

/// Only PEM shows whether it is whole. Any file must also have stayed the same for this long.
pub const QUIET_TIME: Duration = Duration::from_secs(3);

pub const HINT: &str = "Restore the file, or correct `from_files`";

/// Kubernetes takes no more in one object.
const MAX_BYTES: usize = 1 << 20;

pub struct Source {
    pub content: Content,
    /// Why it must not be written to any object.
    pub refusal: Option<Refusal>,
}

#[derive(Default)]
pub struct Sources {
    /// By key. Only those that can be read, and are whole.
    pub files: BTreeMap<String, Source>,
    /// Why another one is not.
    pub error: Option<String>,
    /// Whether one has changed so lately that its writer may not have finished.
    pub is_changing: bool,
}

impl Source {
    /// Blocks. Without `protected`, the agent's own secrets are not looked for.
    pub fn read(path: &Path, config: &Object, protected: Option<&Protected>) -> anyhow::Result<Self> {
        let bytes = input::read(path, input::FILE_LIMIT)?;
        let content = Content::parse(bytes).map_err(|why| anyhow!("{} {why}", path.display()))?;
        let refusal = config.repair.then(|| refusal(path, &content, config, protected)).flatten();
        Ok(Self { content, refusal })
    }
}

fn refusal(
    path: &Path,
    content: &Content,
    config: &Object,
    protected: Option<&Protected>,
) -> Option<Refusal> {
    let is_web_page = path.extension().is_some_and(|end| end == "html" || end == "htm");
    let defect = fitness::defect(content, Timestamp::now());
    if let Some(why) = defect.filter(|why| !(is_web_page && *why == Unfit::ErrorPage)) {
        return Some(Refusal { why: format!("{} {why}", path.display()), hint: HINT });
    }
    if config.kind == ObjectKind::Secret {
        return None;
    }
    let secret_files = || protected.map(Protected::read_secrets).unwrap_or_default();
    let why = match public::check(&content.bytes, config.is_public, secret_files) {
        Err(NotPublic::Credentials) => NotPublic::Credentials,
        _ if protected.is_some_and(|protected| protected.is_secret_or_config(path)) => NotPublic::KnownSecret,
        checked => checked.err()?,
    };
    let hint = match why {
        NotPublic::NotDeclared => "If everyone in the cluster may read that file, set `public = true`",
        NotPublic::Credentials | NotPublic::KnownSecret => "Correct `from_files`, or use a Secret",
    };
    Some(Refusal { why: format!("{} {why}", path.display()), hint })
}

impl Sources {
    pub async fn read(config: &Arc<Object>, protected: Arc<Protected>) -> Self {
        let mut sources = Self::default();
        let mut total = 0;
        for (key, path) in &config.from_files {
            let (own_path, config, protected) = (path.clone(), config.clone(), protected.clone());
            let read = move || {
                let source = Source::read(&own_path, &config, Some(&protected))?;
                anyhow::Ok((source, settle::change_time(&own_path)))
            };
            match settle::read(vec![path.clone()], read).await {
                Ok((source, _)) if total + source.content.bytes.len() > MAX_BYTES => {
                    sources.error = Some("the files are over the limit of 1 MiB in all".into());
                }
                Ok((source, changed)) => {
                    total += source.content.bytes.len();
                    sources.is_changing |=
                        changed.is_some_and(|at| at.elapsed().is_ok_and(|age| age < QUIET_TIME));
                    sources.files.insert(key.clone(), source);
                }
                Err(error) => sources.error = Some(error.to_string()),
            }
        }
        sources
    }

    /// Why no object may be written from these files. Keys belong together, so one file holds back all.
    pub fn refusal(&self) -> Option<Refusal> {
        let unreadable = self.error.clone().map(|why| Refusal { why, hint: HINT });
        unreadable.or_else(|| self.files.values().find_map(|source| source.refusal.clone()))
    }

    /// Tells whether the files are the same as at another look.
    pub fn fingerprint(&self) -> Vec<u8> {
        let mut all = digest::Context::new(&SHA256);
        for (key, source) in &self.files {
            all.update(key.as_bytes());
            all.update(digest::digest(&SHA256, &source.content.bytes).as_ref());
        }
        all.finish().as_ref().into()
    }
}
