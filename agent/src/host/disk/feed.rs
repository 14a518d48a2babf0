//! One copy of the host's mount table, kept current for all who follow it.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::mountinfo::Table;
use crate::duration::{MINUTE, SECOND};
use crate::host::clock::Ticker;
use crate::host::rate_limiter::RateLimiter;
use crate::host::register;

/// Re-reading the table is rate-limited by its size, so that churn costs a bounded share of a core.
const MIN_READ_INTERVAL: Duration = Duration::from_millis(20);
const READ_INTERVAL_PER_MOUNT: Duration = Duration::from_micros(600);

/// Lets a fault be seen at once, also just after a pod has started with its dozen mounts.
const BURST: Duration = Duration::from_secs(10);

/// How often followers are told to read their own signs while the table is out of date.
const OUTDATED_INTERVAL: Duration = Duration::from_millis(40);

/// How often followers read their signs. A fault that leaves one must show within 2 s.
pub const POLL_INTERVAL: Duration = Duration::from_millis(1850);

thread_local! {
    static READER: RefCell<Weak<Reader>> = RefCell::default();
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot read the mount table in /proc: {0}")]
pub struct Unreadable(String);

type Latest = Result<Arc<Table>, Unreadable>;

pub struct Feed {
    reader: Rc<Reader>,
    latest: watch::Receiver<Latest>,
}

struct Reader {
    latest: watch::Receiver<Latest>,
    signals: Rc<Signals>,
    task: AbortHandle,
}

#[derive(Default)]
struct Signals {
    read_now: Notify,
    outdated: Notify,
    round: watch::Sender<u64>,
}

impl Feed {
    pub fn follow() -> Self {
        let reader = READER.with_borrow(Weak::upgrade).unwrap_or_else(Reader::start);
        READER.set(Rc::downgrade(&reader));
        Self { latest: reader.latest.clone(), reader }
    }

    pub fn table(&mut self) -> Latest {
        self.latest.borrow_and_update().clone()
    }

    /// Asks for a read, whatever the rate limit. The kernel announces nothing when it stops a filesystem by itself.
    pub fn read_now(&self) {
        self.reader.signals.read_now.notify_one();
    }

    pub async fn changed(&self) {
        self.latest.clone().changed().await.expect("the reader of the mount table has panicked");
    }

    /// Goes up each [`POLL_INTERVAL`]. All followers poll in the same rounds, so that the agent wakes once for them.
    pub fn round(&self) -> u64 {
        *self.reader.signals.round.borrow()
    }

    pub async fn round_after(&self, last: Option<u64>) {
        let _ = self.reader.signals.round.subscribe().wait_for(|round| Some(*round) != last).await;
    }

    /// Resolves often while the table has changed and the rate limit holds its read back.
    pub async fn outdated(&self) {
        self.reader.signals.outdated.notified().await;
    }
}

impl Reader {
    fn start() -> Rc<Self> {
        // Opened before the first read, so that no change falls between the two.
        let events = open().and_then(|file| register(file.into(), Interest::PRIORITY)).ok();
        let ((sender, latest), signals) = (watch::channel(read()), Rc::<Signals>::default());
        let work = join(keep_current(events, sender, signals.clone()), count_rounds(signals.clone()));
        let task = tokio::task::spawn_local(work).abort_handle();
        Rc::new(Self { latest, signals, task })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn count_rounds(signals: Rc<Signals>) {
    let ticker = Ticker::new(POLL_INTERVAL);
    loop {
        if async { ticker.as_ref().ok()?.next().await.ok() }.await.is_none() {
            sleep(POLL_INTERVAL).await;
        }
        signals.round.send_modify(|round| *round += 1);
    }
}

async fn keep_current(events: Option<AsyncFd<OwnedFd>>, latest: watch::Sender<Latest>, signals: Rc<Signals>) {
    let mut limiter = RateLimiter::new(BURST);
    loop {
        let mounts = latest.borrow().as_ref().map_or(0, |table| table.entries().len());
        limiter.add(MIN_READ_INTERVAL + READ_INTERVAL_PER_MOUNT * mounts as u32);
        sleep(MIN_READ_INTERVAL).await;
        let changed = async {
            let mut ready = events.as_ref()?.ready(Interest::PRIORITY).await.ok()?;
            while !limiter.delay().is_zero() {
                signals.outdated.notify_waiters();
                sleep(limiter.delay().min(OUTDATED_INTERVAL)).await;
            }
            ready.clear_ready();
            Some(())
        };
        tokio::select! {
            Some(()) = changed => {}
            () = signals.read_now.notified() => {}
            () = sleep(if events.is_some() && mounts > 0 { 5 * MINUTE } else { SECOND }) => {}
        }
        let new = read();
        if *latest.borrow() != new {
            latest.send_modify(|old| *old = new);
        }
    }
}

pub fn read() -> Latest {
    let table = open().and_then(|file| Table::parse(BufReader::new(file)));
    table.map(Arc::new).map_err(|error| Unreadable(error.to_string()))
}

/// The agent's own table shows its sandbox, so it serves only where `hidepid` hides the host's.
fn open() -> io::Result<File> {
    File::open("/proc/1/mountinfo").or_else(|_| File::open("/proc/self/mountinfo"))
}
