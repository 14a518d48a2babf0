//! Reads the node when its files change, and remembers what was found.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::found::Found;
use super::{Effective, FoundSection, Layout, fit};
use crate::config::{Error, Fragments};
use crate::duration::{MINUTE, SECOND};
use crate::health::{Fault, Reason};
use crate::host::blocking::unblock_alone;
use crate::host::changes::{Changes, Subscription};
use crate::host::clock::shared_wait;
use crate::host::disk::feed::Feed;
use crate::host::store::Store;
use crate::watch::Config;

const STORED_AS: &str = "found";

/// How long a command, or the daemon once its tokens run, waits for the node's files.
const READ_LIMIT: Duration = Duration::from_secs(10);

/// Files that are being written are read once they have rested for this long, or else after `MAX_UNREST`.
const REST: Duration = SECOND;
const MAX_UNREST: Duration = Duration::from_secs(5);

/// The config in effect, for a command. It stores nothing.
pub async fn load(path: &Path) -> Result<Effective, Error> {
    let mut node = Follower::new(Fragments::load(path)?)?;
    node.look(READ_LIMIT).await;
    let mut effective = node.checked()?;
    effective.drift.extend(node.hang());
    Ok(effective)
}

/// The written config alone. It reads none of the node's files, so no hung disk delays it.
pub fn load_written(path: &Path) -> Result<Config, Error> {
    Ok(Effective::checked(&Fragments::load(path)?, &Found::default())?.config)
}

pub struct Follower {
    pub written: Fragments,
    /// Whether the last look ended in time.
    pub is_current: bool,
    watches_host: bool,
    store: Store,
    found: Found,
    /// What the store holds, once it has answered.
    stored: Option<Vec<FoundSection>>,
    /// The files that the last look depended on.
    files: Vec<PathBuf>,
}

impl Follower {
    pub fn new(written: Fragments) -> Result<Self, Error> {
        let settings = Effective::merge(&written, &Found::default())?.0.config.settings;
        let store = Store::new(&settings);
        // This copy is in memory, so a restart on a hung disk loses no section.
        let sections = store.load_for_boot(STORED_AS).unwrap_or_default();
        Ok(Self {
            written,
            is_current: false,
            watches_host: settings.watch_host,
            store,
            found: Found { sections, ..Found::default() },
            stored: None,
            files: Vec::new(),
        })
    }

    /// For another written config, with all that was found so far.
    pub fn with_config(&self, written: Fragments) -> Result<Self, Error> {
        Ok(Self {
            found: self.found.clone(),
            stored: self.stored.clone(),
            store: self.store.clone(),
            ..Self::new(written)?
        })
    }

    /// The daemon's own store moves what is saved to the disk, and reports a damaged file.
    pub fn use_store(&mut self, store: Store) {
        self.store = store;
    }

    /// Reads the node. If that takes longer than `limit`, what was found earlier stays. Cancel-safe.
    pub async fn look(&mut self, limit: Duration) {
        if !self.watches_host {
            self.is_current = true;
            self.found = Found::default();
            self.stored = None;
            return;
        }
        let read = unblock_alone("read the node".into(), || Layout::read(Path::new("/")));
        let (layout, loaded) = tokio::join!(timeout(limit, read), timeout(limit, self.load_once()));
        if let Ok(Some(sections)) = loaded {
            self.found.sections = sections.clone();
            self.stored = Some(sections);
        }
        self.is_current = layout.is_ok();
        let Ok(layout) = layout else { return };
        let is_disabled = |section: &FoundSection| fit::is_disabled(&self.written.merged, section);
        self.found = Found::new(&layout, &self.found.sections, is_disabled);
        let is_virtual = |path: &PathBuf| path.starts_with("/proc") || path.starts_with("/sys");
        self.files = layout.files.looked_for.into_iter().filter(|path| !is_virtual(path)).collect();
    }

    async fn load_once(&self) -> Option<Vec<FoundSection>> {
        if self.stored.is_some() {
            return None;
        }
        match self.store.load(STORED_AS).await {
            Ok(sections) => Some(sections.unwrap_or_default()),
            // The node gives nearly all of it again.
            Err(error) if error.kind() == ErrorKind::InvalidData => Some(self.found.sections.clone()),
            Err(_) => None,
        }
    }

    /// A fault if the last look did not end in time.
    pub fn hang(&self) -> Option<Fault> {
        let message = "this node's files do not answer, so only the sections found earlier are watched";
        let hint = "Run `hostkeel status mount` to find the disk that hangs";
        (!self.is_current).then(|| Fault::new(Reason::CheckFailed, message, hint))
    }

    /// See [`Effective::checked`].
    pub fn checked(&self) -> Result<Effective, Error> {
        Effective::checked(&self.written, &self.found)
    }

    /// For a config that was accepted earlier: a change of the node never makes it fail.
    pub fn effective(&self) -> Result<Effective, Error> {
        Ok(Effective::merge(&self.written, &self.found)?.0)
    }

    /// Stores what was found, but never over a file that could not be read yet.
    pub async fn remember(&mut self) {
        let sections = &self.found.sections;
        if self.watches_host && !sections.is_empty() {
            self.store.save_for_boot(STORED_AS, sections);
        }
        let is_outdated = self.stored.as_ref().is_some_and(|stored| stored != sections);
        if is_outdated && self.store.save_soon(STORED_AS, sections).await.is_ok() {
            self.stored = Some(sections.clone());
        }
    }

    /// Resolves once what is found has changed, or the files have stopped or begun to answer. Cancel-safe.
    pub async fn changed(&mut self, changes: &Changes) {
        if !self.watches_host {
            return std::future::pending().await;
        }
        let before = (self.found.clone(), self.is_current);
        let mut watch: Option<Watch> = None;
        loop {
            // A new watch signals once it is in place, so no change since the last look is missed.
            watch = watch.filter(|watch| watch.files == self.files);
            let watch = watch.get_or_insert_with(|| Watch::new(changes, self.files.clone()));
            let is_complete = self.is_current && self.stored.is_some();
            let _ =
                timeout(if is_complete { shared_wait(MINUTE) } else { MAX_UNREST }, watch.changed()).await;
            let rest = async { while timeout(REST, watch.subscription.changed()).await.is_ok() {} };
            let _ = timeout(MAX_UNREST, rest).await;
            self.look(READ_LIMIT).await;
            if self.found != before.0 || self.is_current != before.1 || !self.is_current {
                return;
            }
        }
    }
}

/// inotify says nothing of a mount, so the mount table is followed too.
struct Watch {
    files: Vec<PathBuf>,
    subscription: Subscription,
    mounts: Feed,
    holders: Vec<Option<u32>>,
    changes: Changes,
}

impl Watch {
    fn new(changes: &Changes, files: Vec<PathBuf>) -> Self {
        let mut watch = Self {
            subscription: changes.watch(files.clone()),
            files,
            mounts: Feed::follow(),
            holders: Vec::new(),
            changes: changes.clone(),
        };
        watch.holders = watch.holders();
        watch
    }

    /// The mount that each file is on.
    fn holders(&mut self) -> Vec<Option<u32>> {
        let table = self.mounts.table().ok();
        self.files.iter().map(|file| Some(table.as_ref()?.holder(file)?.id)).collect()
    }

    async fn changed(&mut self) {
        loop {
            tokio::select! {
                () = self.subscription.changed() => return,
                () = self.mounts.changed() => {}
            }
            // Pods mount and unmount all the time.
            sleep(REST).await;
            if self.holders() != self.holders {
                *self = Self::new(&self.changes.clone(), self.files.clone());
                return;
            }
        }
    }
}
