//! The files of `from_files`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use ring::digest::{self, SHA256};

use super::config::{Object, ObjectKind};
use crate::host::settle;
use crate::input;
use crate::watch::file::content::{Content, looks_like_credentials};

/// Only PEM shows whether it is whole. Any file must also have stayed the same for this long.
pub const QUIET_TIME: Duration = Duration::from_secs(3);

/// Kubernetes takes no more in one object.
const MAX_BYTES: usize = 1 << 20;

pub struct Source {
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Sources {
    /// By key. Only those that can be used.
    pub files: BTreeMap<String, Source>,
    /// Why another one cannot.
    pub error: Option<String>,
    /// Whether one has changed so lately that its writer may not have finished.
    pub is_changing: bool,
}

impl Source {
    /// Blocks.
    pub fn read(path: &Path, kind: ObjectKind) -> anyhow::Result<Self> {
        let bytes = input::read(path, input::FILE_LIMIT)?;
        let content = Content::parse(bytes).map_err(|why| anyhow!("{} {why}", path.display()))?;
        ensure!(
            kind == ObjectKind::Secret || !looks_like_credentials(&content.bytes),
            "{} holds a private key or a password, which does not belong in a ConfigMap",
            path.display()
        );
        Ok(Self { bytes: content.bytes })
    }
}

impl Sources {
    pub async fn read(config: &Object) -> Self {
        let (mut sources, mut total) = (Self::default(), 0);
        for (key, path) in &config.from_files {
            let (own_path, kind) = (path.clone(), config.kind);
            let read = move || anyhow::Ok((Source::read(&own_path, kind)?, settle::change_time(&own_path)));
            match settle::read(vec![path.clone()], read).await {
                Ok((source, _)) if total + source.bytes.len() > MAX_BYTES => {
                    sources.error = Some("the files are over the limit of 1 MiB in all".into());
                }
                Ok((source, changed)) => {
                    total += source.bytes.len();
                    sources.is_changing |=
                        changed.is_some_and(|at| at.elapsed().is_ok_and(|age| age < QUIET_TIME));
                    sources.files.insert(key.clone(), source);
                }
                Err(error) => sources.error = Some(error.to_string()),
            }
        }
        sources
    }

    /// Tells whether the files are the same as at another look.
    pub fn fingerprint(&self) -> Vec<u8> {
        let mut all = digest::Context::new(&SHA256);
        for (key, source) in &self.files {
            all.update(key.as_bytes());
            all.update(digest::digest(&SHA256, &source.bytes).as_ref());
        }
        all.finish().as_ref().into()
    }
}
