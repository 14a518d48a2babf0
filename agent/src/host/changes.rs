//! Reports changes to files, through one inotify instance for the whole agent.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::blocking::{unblock, unblock_on};
use super::{MAX_LINKS, lock};

/// The default reports nothing. Events only wake a loop early: every user has a timer too.
#[derive(Clone, Default)]
pub struct Changes {
    /// Tasks wait for it, and threads do not, so a queue for it costs no threads.
    inotify: Option<Arc<tokio::sync::Mutex<Inotify>>>,
    listeners: Arc<Mutex<Vec<Weak<Listener>>>>,
    /// A directory may no longer need its watch.
    has_unused_dirs: Arc<AtomicBool>,
}

struct Inotify {
    watcher: RecommendedWatcher,
    dirs: BTreeSet<PathBuf>,
}

#[derive(Default)]
struct Listener {
    /// Every name that the paths pass through, and whether its directory is watched for it.
    names: Mutex<BTreeMap<PathBuf, bool>>,
    touched: Notify,
    changed: Notify,
}

pub struct Subscription {
    listener: Arc<Listener>,
    task: AbortHandle,
    has_unused_dirs: Arc<AtomicBool>,
}

impl Changes {
    pub fn start() -> notify::Result<Self> {
        let changes = Self::default();
        let dispatcher = changes.clone();
        // Without the mask, each read of a token would be an event.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(move |event| dispatcher.dispatch(&event), config)?;
        Ok(Self { inotify: Some(Arc::new(Inotify { watcher, dirs: BTreeSet::new() }.into())), ..changes })
    }

    /// Follows `paths` through renames, symlink swaps and directories that are not there yet.
    /// `DIRECTORY/*` stands for every name in a directory.
    /// Signals once as soon as the watches are in place, so that no earlier change is missed.
    pub fn watch(&self, paths: Vec<PathBuf>) -> Subscription {
        let listener = Arc::<Listener>::default();
        lock(&self.listeners).push(Arc::downgrade(&listener));
        let (changes, own, paths) = (self.clone(), listener.clone(), Arc::new(paths));
        let task = tokio::spawn(async move {
            let resolve = async || {
                let (paths, first) = (paths.clone(), paths.first().cloned().unwrap_or_default());
                unblock_on(format!("watch {paths:?}"), &first, move || names_on_the_way(&paths)).await
            };
            while let Some(inotify) = &changes.inotify {
                let names = resolve().await;
                let old = std::mem::replace(&mut *lock(&own.names), names.clone());
                let (changes, old_dirs, dirs) = (changes.clone(), dirs_of(&old), dirs_of(&names));
                let mut inotify = inotify.clone().lock_owned().await;
                unblock(move || changes.arm(&mut inotify, &old_dirs, dirs)).await;
                if resolve().await != names {
                    own.touched.notify_one();
                }
                own.changed.notify_one();
                own.touched.notified().await;
            }
        });
        Subscription { listener, task: task.abort_handle(), has_unused_dirs: self.has_unused_dirs.clone() }
    }

    fn listeners(&self) -> Vec<Arc<Listener>> {
        let mut listeners = lock(&self.listeners);
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.iter().filter_map(Weak::upgrade).collect()
    }

    fn dispatch(&self, event: &notify::Result<notify::Event>) {
        for listener in self.listeners() {
            let names = lock(&listener.names);
            let concerns = |event: &notify::Event| {
                let is_watched = |path: &PathBuf| {
                    names.contains_key(path) || names.contains_key(&path.with_file_name("*"))
                };
                event.need_rescan() || event.paths.iter().any(is_watched)
            };
            if event.as_ref().map_or(true, concerns) {
                // Also at once, since the watches may have to wait for a thread.
                listener.changed.notify_one();
                listener.touched.notify_one();
            }
        }
    }

    fn arm(&self, inotify: &mut Inotify, old_dirs: &BTreeSet<PathBuf>, dirs: BTreeSet<PathBuf>) {
        if self.has_unused_dirs.swap(false, Ordering::Relaxed) || !old_dirs.is_subset(&dirs) {
            let wanted: BTreeSet<_> =
                self.listeners().iter().flat_map(|listener| dirs_of(&lock(&listener.names))).collect();
            for dir in std::mem::replace(&mut inotify.dirs, wanted.clone()).difference(&wanted) {
                // It fails where the directory is gone, and its watch with it.
                let _ = inotify.watcher.unwatch(dir);
            }
        }
        for dir in dirs {
            if let Err(error) = inotify.watcher.watch(&dir, RecursiveMode::NonRecursive) {
                tracing::debug!("cannot watch {}: {error}", dir.display());
            }
            inotify.dirs.insert(dir);
        }
    }
}

impl Subscription {
    /// Cancel-safe: a change is kept until it is awaited.
    pub async fn changed(&self) {
        self.listener.changed.notified().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.task.abort();
        self.has_unused_dirs.store(true, Ordering::Relaxed);
    }
}

fn dirs_of(names: &BTreeMap<PathBuf, bool>) -> BTreeSet<PathBuf> {
    let watched = names.iter().filter(|(_, watched)| **watched);
    watched.filter_map(|(name, _)| Some(name.parent()?.to_owned())).collect()
}

/// Resolves each path as the kernel would. Each symlink, and the name where the walk ends, is watched.
pub fn names_on_the_way(paths: &[PathBuf]) -> BTreeMap<PathBuf, bool> {
    let mut names = BTreeMap::new();
    for path in paths {
        let mut next = Some(path.clone());
        for _ in 0..MAX_LINKS {
            next = next.and_then(|path| walk_to_link(&path, &mut names));
        }
    }
    names
}

/// Walks as far as the first symlink, and gives the path to go on with.
fn walk_to_link(path: &Path, names: &mut BTreeMap<PathBuf, bool>) -> Option<PathBuf> {
    let (mut here, mut rest) = (PathBuf::new(), path.components());
    for component in rest.by_ref() {
        if component == std::path::Component::ParentDir {
            here.pop();
            continue;
        }
        here.push(component);
        names.entry(here.clone()).or_insert(false);
        if !here.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            break;
        }
    }
    names.insert(here.clone(), true);
    Some(here.parent()?.join(here.read_link().ok()?).join(rest))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    async fn sees(subscription: &Subscription, path: &Path, content: &str) {
        let seen = async {
            loop {
                subscription.changed().await;
                if fs::read_to_string(path).is_ok_and(|read| read == content) {
                    break;
                }
            }
        };
        tokio::time::timeout(crate::duration::MINUTE, seen).await.expect(content);
    }

    #[tokio::test]
    async fn a_file_is_followed_from_before_its_directory_through_symlink_swaps() {
        let top = tempfile::tempdir().unwrap();
        let (dir, path) = (top.path().join("a/b"), top.path().join("a/b/file"));
        let subscription = Changes::start().unwrap().watch(vec![path.clone()]);
        subscription.changed().await;

        fs::create_dir_all(&dir).unwrap();
        symlink("..data/file", &path).unwrap();
        for version in ["v1", "v2", "v3"] {
            fs::create_dir(dir.join(version)).unwrap();
            fs::write(dir.join(version).join("file"), version).unwrap();
            symlink(version, dir.join("..new")).unwrap();
            fs::rename(dir.join("..new"), dir.join("..data")).unwrap();
            sees(&subscription, &path, version).await;
        }
        fs::write(dir.join("v3/file"), "in place").unwrap();
        sees(&subscription, &path, "in place").await;
    }
}
