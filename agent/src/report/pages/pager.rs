//! One `[notify]` in the daemon. Its own condition says whether the pages arrive.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::time::{Instant, sleep};

use super::alert::{Alert, Notice, Origin};
use super::origin::OriginSource;
use super::outbox::{Outbox, Receiver};
use super::sender::Sender;
use crate::config::{Paging, Subject};
use crate::duration::SECOND;
use crate::health::{Board, Fault, Findings, Reason, Reporter};
use crate::host::store::Store;
use crate::remote::webhook::Failure;
use crate::watch::Config;
use crate::watch::notify::{Format, Notify};

pub struct Pager {
    pub outbox: Outbox,
    reporter: Reporter,
    store: Store,
    started: Instant,
    rules: RefCell<Paging>,
    origin: RefCell<Rc<OriginSource>>,
    delivered: Cell<u64>,
}

/// A pager with one version of its section.
struct Running<'a> {
    pager: &'a Pager,
    sender: Sender,
}

impl Pager {
    pub fn new(name: &str, board: &Rc<Board>, store: &Store) -> Self {
        let subject = Subject::new("notify", name);
        let own_failure = (subject.clone(), Reason::NotifyFailed);
        Self {
            outbox: Outbox::new(format!("notify-{name}"), own_failure, board.clone(), store.clone()),
            reporter: board.reporter(subject),
            store: store.clone(),
            started: Instant::now(),
            rules: RefCell::default(),
            origin: RefCell::default(),
            delivered: Cell::new(0),
        }
    }

    /// Takes the keys that hold for every `[notify]`.
    pub fn configure(&self, config: &Config) {
        self.rules.replace(config.paging.clone());
        self.origin.replace_with(|earlier| Rc::new(OriginSource::new(config, Some(earlier))));
    }

    pub async fn run(&self, section: Notify) {
        self.outbox.run(&Running { pager: self, sender: Sender::new(section) }).await;
    }
}

impl Receiver for Running<'_> {
    const IS_FOR_PEOPLE: bool = true;

    fn rules(&self) -> Paging {
        self.pager.rules.borrow().clone()
    }

    async fn origin(&self) -> Origin {
        let source = self.pager.origin.borrow().clone();
        loop {
            let origin = source.get(&self.pager.store).await;
            // At the very first start, etcd's watcher needs a moment to find the cluster's UID.
            if !origin.cluster.is_empty() || !source.has_etcd() || self.pager.started.elapsed() > 2 * SECOND {
                return origin;
            }
            sleep(SECOND / 10).await;
        }
    }

    fn joins_pages(&self) -> bool {
        matches!(self.sender.format, Format::Json | Format::Teams)
    }

    async fn prepare(&self) -> Option<String> {
        let Sender { caller, format, .. } = &self.sender;
        // `report` tells of a failure.
        let _ = caller.read_files().await;
        caller.endpoint().ok().map(|endpoint| format!("{format:?} {}", endpoint.fingerprint()))
    }

    async fn deliver(&self, notice: &Notice) -> Result<(), Failure> {
        self.sender.send(notice, &self.rules()).await?.check()?;
        self.pager.delivered.update(|count| count + 1);
        Ok(())
    }

    async fn remind(&self, alerts: Vec<Alert>) -> Result<(), Failure> {
        self.sender.remind(&alerts, &self.rules()).await
    }

    fn report(&self, failure: Option<&str>, waiting: usize) {
        let summary = match self.pager.delivered.get() {
            0 => "no page was sent since the start".into(),
            count => format!("pages delivered since the start: {count}"),
        };
        let caller = &self.sender.caller;
        let fault = match (failure, caller.read_error()) {
            (Some(failure), _) => {
                let waiting =
                    if waiting == 0 { String::new() } else { format!("; pages that wait: {waiting}") };
                let name = self.pager.reporter.subject().name();
                let hint = format!(
                    "`hostkeel notify test {name}` shows the receiver's answer; the agent keeps trying"
                );
                Some(Fault::new(Reason::NotifyFailed, format!("{failure}{waiting}"), hint))
            }
            (None, Some(error)) => {
                let hint = match caller.endpoint() {
                    Ok(_) => "Correct the file; pages go by what was read before, until the agent restarts",
                    Err(_) => "Correct the file; the agent keeps trying",
                };
                Some(Fault::new(Reason::NotifyFailed, error.to_string(), hint))
            }
            (None, None) => None,
        };
        self.pager.reporter.post(Findings::new(summary).with(fault));
    }
}
