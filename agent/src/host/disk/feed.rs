//! One copy of the host's mount table, kept current for all who follow it.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::mountinfo::Table;
use crate::duration::{MINUTE, SECOND};
use crate::host::register;
use crate::host::rest::Debt;

/// The rest that each read owes grows with the table, so that churn costs a bounded share of a core.
const SHORTEST_REST: Duration = Duration::from_millis(20);
const REST_PER_MOUNT: Duration = Duration::from_micros(100);

/// Lets a fault be seen at once, also just after a pod has started with its dozen mounts.
const CREDIT: Duration = Duration::from_secs(10);

thread_local! {
    static READER: RefCell<Weak<Reader>> = RefCell::default();
}

type Latest = Result<Arc<Table>, String>;

pub struct Feed {
    reader: Rc<Reader>,
    latest: watch::Receiver<Latest>,
}

struct Reader {
    latest: watch::Receiver<Latest>,
    doubted: Rc<Notify>,
    task: AbortHandle,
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

    /// Asks for another read. The kernel announces nothing when it stops a filesystem by itself.
    pub fn doubt(&self) {
        self.reader.doubted.notify_one();
    }

    pub async fn changed(&mut self) {
        self.latest.changed().await.expect("the reader of the mount table has panicked");
    }
}

impl Reader {
    fn start() -> Rc<Self> {
        // Opened before the first read, so that no change falls between the two.
        let events = open().and_then(|file| register(file.into(), Interest::PRIORITY)).ok();
        let ((sender, latest), doubted) = (watch::channel(read()), Rc::new(Notify::new()));
        let task = tokio::task::spawn_local(keep_current(events, sender, doubted.clone())).abort_handle();
        Rc::new(Self { latest, doubted, task })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn keep_current(events: Option<AsyncFd<OwnedFd>>, latest: watch::Sender<Latest>, doubted: Rc<Notify>) {
    let mut debt = Debt::new(CREDIT);
    loop {
        let mounts = latest.borrow().as_ref().map_or(0, |table| table.entries().len());
        debt.add(SHORTEST_REST + REST_PER_MOUNT * mounts as u32);
        sleep(debt.due().max(SHORTEST_REST)).await;
        tokio::select! {
            Some(mut ready) = async { events.as_ref()?.ready(Interest::PRIORITY).await.ok() } => ready.clear_ready(),
            () = doubted.notified() => {}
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
    table.map(Arc::new).map_err(|error| format!("cannot read the mount table in /proc: {error}"))
}

/// The agent's own table shows its sandbox, so it serves only where `hidepid` hides the host's.
fn open() -> io::Result<File> {
    File::open("/proc/1/mountinfo").or_else(|_| File::open("/proc/self/mountinfo"))
}
