//! Keeps one target. Each has a thread of its own, so that one on a hung disk holds up no other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::PATIENCE;
use super::content::Content;
use super::place;
use crate::health::{Reason, Verdict};
use crate::host::disk::errand::Routine;
use crate::host::disk::paths::is_in_memory;
use crate::input;
use crate::publish::{self, Outcome, Place};
use crate::watch::file::config::File;
use crate::watch::{Context, Mode};

/// What the target holds, if that is a good copy.
pub type Kept = Result<Option<Arc<Content>>, Verdict>;

pub struct Target {
    path: PathBuf,
    keeper: Routine<Kept>,
}

impl Target {
    pub fn new(path: PathBuf) -> Self {
        Self { path, keeper: Routine::new(PATIENCE) }
    }

    /// Makes the target hold `good`. With no good copy, it sees whether an earlier run left one there.
    pub async fn keep(
        &mut self,
        good: Option<Arc<Content>>,
        source: &[Place],
        config: &Arc<File>,
        context: &Context,
    ) -> Kept {
        self.keeper.collect();
        if self.keeper.is_idle() {
            let (path, source, config) = (self.path.clone(), source.to_vec(), config.clone());
            let (mode, runtime_dir) = (context.mode, context.runtime_dir.clone());
            self.keeper.start(format!("keep {path:?}"), None, move || match good {
                Some(good) => {
                    place::take(&path, &config, &source, &runtime_dir).map_err(|why| aliased(&path, &why))?;
                    put(&good, &path, &config, mode, &runtime_dir).map(|()| Some(good))
                }
                None => Ok(left_at(&path, &config).map(Arc::new)),
            });
        }
        self.keeper.settle().await;
        let outcome = self.keeper.last.take().filter(|_| self.keeper.is_idle());
        outcome.unwrap_or_else(|| Err("its disk does not answer".into())).unwrap_or_else(|why| {
            Err(failed(format!("cannot publish {}: {why}", self.path.display()), "Read `journalctl -k`"))
        })
    }
}

fn put(good: &Content, path: &Path, config: &File, mode: Mode, runtime_dir: &Path) -> Result<(), Verdict> {
    let name = path.display();
    if good.holds_key && config.mode_is_default {
        let message =
            format!("{name} is not written: the source holds a private key, and everyone could read it");
        return Err(failed(message, "Set `mode`, such as \"0600\""));
    }
    if good.holds_key && !config.allow_disk && !path.parent().is_some_and(is_in_memory) {
        let message =
            format!("{name} is not written: the source holds a private key, which would reach a disk");
        return Err(failed(message, "Put the target on tmpfs, or set allow_disk = true"));
    }
    if mode == Mode::Check {
        let message = format!("{name} is missing, or has another content, owner or mode than it should");
        let is_right = publish::is_right(path, &good.bytes, config.access);
        return is_right
            .then_some(())
            .ok_or_else(|| failed(message, "Start the agent, and see `hostkeel status`"));
    }
    match publish::ensure(runtime_dir, path, &good.bytes, config.access) {
        Ok(Outcome::AlreadyRight) => {}
        Ok(Outcome::Written) => tracing::info!("published {name}"),
        Err(error) if error.cause.kind() == std::io::ErrorKind::NotFound => {
            return Err(failed(
                error.to_string(),
                "Create its directory; the agent makes none outside runtime_dir",
            ));
        }
        Err(error) => {
            return Err(failed(error.to_string(), "See that its directory is writable, and has room"));
        }
    }
    Ok(())
}

/// A symlink, or a file with another owner or mode, is not the agent's work.
fn left_at(path: &Path, config: &File) -> Option<Content> {
    path.symlink_metadata().ok().filter(|inode| inode.is_file())?;
    let content = Content::parse(input::read(path, input::FILE_LIMIT).ok()?).ok()?;
    publish::is_right(path, &content.bytes, config.access).then_some(content)
}

fn aliased(path: &Path, why: &str) -> Verdict {
    let message = format!("{} is not written: by way of a symlink or a mount, {why}", path.display());
    failed(message, "Name another target")
}

fn failed(message: String, hint: &str) -> Verdict {
    Verdict::new(Reason::PublishFailed, message, hint)
}
