//! Finds containers that mount a token's file and not its directory. Such a mount never sees the next token.
//!
//! It reads only `/proc/PID/mountinfo` and `comm`, which the unit's sandbox leaves open.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{Task, Tokens};
use crate::duration::{MINUTE, SECOND};
use crate::health::{Fault, Reason};
use crate::host::disk::mountinfo::{parse_device, unescape};
use crate::host::unblock;
use crate::text::name_some;

/// The last scan, which all tokens share.
#[derive(Default)]
pub struct LastScan(Mutex<Option<(Instant, Rc<[Pin]>)>>);

/// A mount of something in runtime_dir, or above it.
#[derive(Debug)]
struct Pin {
    /// What is mounted, as the agent sees it.
    source: PathBuf,
    is_deleted: bool,
    point: PathBuf,
    /// The first process of its mount namespace. Absent for the agent's own namespace.
    process: Option<String>,
}

pub struct PinWatch<'a> {
    task: &'a Task<'a>,
    dir: PathBuf,
}

impl<'a> PinWatch<'a> {
    /// `dir` is the token's directory.
    pub fn new(task: &'a Task<'a>, dir: PathBuf) -> Self {
        Self { task, dir }
    }

    pub async fn look_once(&self) -> Option<Fault> {
        timeout(2 * SECOND, self.look(MINUTE)).await.ok()?
    }

    /// Reports each change. It looks after each answer from the issuer, and by a timer.
    pub async fn follow(&self, report: impl Fn(Option<Fault>)) {
        if !self.task.publishes {
            return;
        }
        let mut token = self.task.tokens.handle(self.task.reporter.subject().name());
        let (mut reported, mut max_age) = (None, SECOND);
        loop {
            // A scan that is a second old then shows all that came before the answer.
            sleep(SECOND).await;
            let verdict = self.look(max_age).await;
            if verdict != reported {
                reported.clone_from(&verdict);
                report(verdict);
            }
            let interval = if reported.is_some() { 5 * SECOND } else { MINUTE / 2 };
            max_age = timeout(interval, token.answered()).await.map_or(interval, |()| SECOND);
        }
    }

    async fn look(&self, max_age: Duration) -> Option<Fault> {
        judge(&self.dir, &recent_scan(self.task.tokens, self.task.runtime_dir, max_age).await)
    }
}

async fn recent_scan(tokens: &Tokens, runtime_dir: &Path, max_age: Duration) -> Rc<[Pin]> {
    let mut last = tokens.last_pin_scan.0.lock().await;
    if let Some((_, pins)) = last.as_ref().filter(|(at, _)| at.elapsed() < max_age) {
        return pins.clone();
    }
    let (began, runtime_dir) = (Instant::now(), runtime_dir.to_owned());
    let pins = unblock(move || scan(&runtime_dir).unwrap_or_default()).await;
    last.insert((began, pins.into())).1.clone()
}

fn judge(dir: &Path, pins: &[Pin]) -> Option<Fault> {
    let is_file = |pin: &Pin| pin.source.parent() == Some(dir);
    let mut pins: Vec<_> =
        pins.iter().filter(|pin| is_file(pin) || pin.is_deleted && dir.starts_with(&pin.source)).collect();
    // For a `subPath`, kubelet mounts the file on the host first. The container's process says more.
    if pins.iter().any(|pin| pin.process.is_some()) {
        pins.retain(|pin| pin.process.is_some());
    }
    let describe = |pin: &&Pin| {
        let what = if is_file(pin) { "the single file" } else { "the deleted directory" };
        let who = pin.process.as_deref().unwrap_or("this host");
        format!("{who} mounts {what} {} at {}", pin.source.display(), pin.point.display())
    };
    let message = name_some(&pins, describe);
    let hint = if is_file(pins.first()?) {
        format!("Mount the directory {} instead, with no subPath, and restart the pod", dir.display())
    } else {
        "Restart the pod, so that it mounts the present directory".into()
    };
    Some(Fault::new(Reason::PinnedFile, format!("{message}; such a mount never sees a new token"), hint))
}

struct Mount {
    /// The path inside its filesystem.
    root: PathBuf,
    is_deleted: bool,
    point: PathBuf,
}

/// It blocks.
fn scan(runtime_dir: &Path) -> Option<Vec<Pin>> {
    let (real_dir, mut seen) = (runtime_dir.canonicalize().ok()?, HashSet::new());
    let device = real_dir.metadata().ok()?.dev();
    let own = mounts("self", device, &mut seen);
    let holder =
        own.iter().filter(|mount| real_dir.starts_with(&mount.point)).max_by_key(|mount| &mount.point)?;
    let inside = holder.root.join(real_dir.strip_prefix(&holder.point).ok()?);
    let pin = |mount: &Mount, process: Option<String>| {
        let source = match mount.root.strip_prefix(&inside) {
            Ok(below) => runtime_dir.join(below).components().collect(),
            Err(_) if inside.starts_with(&mount.root) => runtime_dir.into(),
            Err(_) => return None,
        };
        Some(Pin { source, is_deleted: mount.is_deleted, point: mount.point.clone(), process })
    };
    let mut pins: Vec<_> = own.iter().filter_map(|mount| pin(mount, None)).collect();
    let names =
        fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    for pid in names.filter(|name| name.parse::<u32>().is_ok()) {
        // The host's mounts also show in the namespace of each service, and of each pod that mounts `/`.
        let is_hosts = |mount: &Mount| {
            own.iter().any(|host| {
                host.root == mount.root
                    && host.is_deleted == mount.is_deleted
                    && mount.point.ends_with(host.point.strip_prefix("/").unwrap_or(&host.point))
            })
        };
        for mount in mounts(&pid, device, &mut seen).iter().filter(|mount| !is_hosts(mount)) {
            let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
            pins.extend(pin(mount, Some(format!("{} (pid {pid})", name.trim_end()))));
        }
    }
    Some(pins)
}

/// The mounts of `device` that a process sees; none if an earlier process had the same table.
fn mounts(pid: &str, device: u64, seen: &mut HashSet<Vec<u8>>) -> Vec<Mount> {
    let Ok(file) = File::open(format!("/proc/{pid}/mountinfo")) else { return Vec::new() };
    // The kernel writes only as much of the table as is read.
    let mut lines = BufReader::with_capacity(1024, file).split(b'\n').map_while(Result::ok).peekable();
    // A mount's id is unique on the host, so the first line identifies the namespace.
    if !lines.peek().is_some_and(|first| seen.insert(first.clone())) {
        return Vec::new();
    }
    let parse = |line: Vec<u8>| {
        let mut fields = line.split(|&byte| byte == b' ').skip(2);
        parse_device(str::from_utf8(fields.next()?).ok()?).filter(|found| *found == device)?;
        let (root, point) = (fields.next()?, unescape(fields.next()?));
        let deleted = root.strip_suffix(b"//deleted");
        Some(Mount { root: unescape(deleted.unwrap_or(root)), is_deleted: deleted.is_some(), point })
    };
    lines.filter_map(parse).collect()
}
