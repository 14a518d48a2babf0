//! How the rest of the agent gets at a token.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::{Mutex, Notify, oneshot, watch};
use tokio::time::Instant;

use super::Token;
use super::pinned::LastScan;
use crate::health::{Fault, Reason};
use crate::host::clock::Uptime;
use crate::remote;

/// A task that takes longer than this over one round with its issuer is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(300);

/// What each token's task shares with its users. A slot outlives a reload of its section.
#[derive(Clone, Default)]
pub struct Tokens {
    slots: Rc<RefCell<BTreeMap<String, Rc<Slot>>>>,
    pub(super) last_pin_scan: Rc<LastScan>,
}

#[derive(Default)]
pub(super) struct Slot {
    pub held: watch::Sender<Held>,
    pub requests: RefCell<Vec<Request>>,
    pub requested: Notify,
    wanted: Notify,
    /// When the task last began a round with its issuer; `None` while there is no task.
    pub last_round: Cell<Option<Instant>>,
    /// Held while `on_change` runs.
    pub hook_lock: Arc<Mutex<()>>,
}

#[derive(Default)]
pub(super) struct Held {
    /// The newest token, live or not.
    pub token: Option<Rc<Token>>,
    pub has_tried: bool,
}

#[derive(Default)]
pub(super) struct Request {
    /// Asks even an issuer that has told us to wait.
    pub force: bool,
    /// Whether the token changed, or why there is no answer.
    pub reply: Option<oneshot::Sender<anyhow::Result<bool>>>,
}

impl Slot {
    /// Wakes the token's users after the first attempt, and after each answer that held a token.
    pub fn share(&self, new: Held) {
        let progress = |held: &Held| (held.has_tried, held.token.as_ref().map(|token| token.last_seen));
        self.held.send_if_modified(|held| progress(&std::mem::replace(held, new)) != progress(held));
    }
}

impl Tokens {
    pub fn handle(&self, name: &str) -> Handle {
        let slot = self.slot(name);
        slot.wanted.notify_one();
        Handle {
            name: name.into(),
            changes: slot.held.subscribe(),
            slot,
            fresh_one_refused: Cell::new(false),
            awaited: Awaited::Nothing,
        }
    }

    /// Resolves once someone has taken a handle.
    pub async fn wanted(&self, name: &str) {
        self.slot(name).wanted.notified().await;
    }

    /// Whether no token's task is stuck.
    pub fn make_progress(&self) -> bool {
        self.slots
            .borrow()
            .values()
            .filter_map(|slot| slot.last_round.get())
            .all(|at| at.elapsed() < STUCK_AFTER)
    }

    pub(super) fn slot(&self, name: &str) -> Rc<Slot> {
        self.slots.borrow_mut().entry(name.into()).or_default().clone()
    }
}

pub struct Handle {
    name: String,
    slot: Rc<Slot>,
    changes: watch::Receiver<Held>,
    fresh_one_refused: Cell<bool>,
    awaited: Awaited,
}

/// Which token would make a failed call worth another try.
enum Awaited {
    Nothing,
    Any,
    OtherThan(Rc<Token>),
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("token:{0} has no live token")]
    NoToken(String),
    #[error(transparent)]
    Remote(#[from] remote::Error),
}

impl CallError {
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Remote(error) => error.retry_after(),
            Self::NoToken(_) => None,
        }
    }

    /// The fault of a check that could not run. `hint` is for a failure of the service.
    pub fn check_failed(&self, hint: &str) -> Fault {
        let fault = |hint: &str| Fault::new(Reason::CheckFailed, self.to_string(), hint);
        match self {
            Self::NoToken(name) => fault(&format!("See `hostkeel status token:{name}`")).may_yet_arrive(),
            Self::Remote(remote::Error::Absent(_)) => fault("Check the path in the config").may_yet_arrive(),
            Self::Remote(remote::Error::Catalog(_)) => fault(
                "Check `region` and `interface` in the token's section, and the project that it logs in to",
            ),
            Self::Remote(_) => fault(hint),
        }
    }
}

impl Handle {
    /// The newest token, even if it is dead.
    pub fn newest(&self) -> Option<Rc<Token>> {
        self.slot.held.borrow().token.clone()
    }

    pub fn current(&self) -> Option<Rc<Token>> {
        self.newest().filter(|token| token.is_live(Uptime::now()))
    }

    /// Waits until the token's task has adopted a token or made its first attempt.
    pub async fn tried(&self) {
        let _ = self.slot.held.subscribe().wait_for(|held| held.has_tried).await;
    }

    /// Resolves after each answer from the issuer that held a token. Cancel-safe.
    pub async fn answered(&mut self) {
        let _ = self.changes.changed().await;
    }

    /// Tells [`Self::awaited_token`] how the last call went.
    pub fn note_outcome(&mut self, failure: Option<&CallError>) {
        self.awaited = match failure {
            Some(CallError::NoToken(_)) => Awaited::Any,
            Some(CallError::Remote(error)) if error.is_refusal() => {
                self.current().map_or(Awaited::Any, Awaited::OtherThan)
            }
            _ => Awaited::Nothing,
        };
    }

    /// Resolves once there is a token with which the last call, if it failed, might succeed. Cancel-safe.
    pub async fn awaited_token(&mut self) {
        loop {
            match (&self.awaited, self.current()) {
                (Awaited::Nothing, _) => std::future::pending().await,
                (Awaited::Any, Some(_)) => return,
                (Awaited::OtherThan(refused), Some(token)) if !token.is_same(refused) => return,
                _ => self.answered().await,
            }
        }
    }

    /// Asks the issuer now, unless it has told us to wait. True if the token changed.
    pub async fn refresh(&self) -> anyhow::Result<bool> {
        self.request(false).await
    }

    /// Asks the issuer now, whatever it has told us: this is the operator's `refresh`.
    pub async fn force_refresh(&self) -> anyhow::Result<bool> {
        self.request(true).await
    }

    async fn request(&self, force: bool) -> anyhow::Result<bool> {
        let (reply, answer) = oneshot::channel();
        self.slot.requests.borrow_mut().push(Request { force, reply: Some(reply) });
        self.slot.requested.notify_one();
        answer.await.ok().context("its section has changed, or the agent is stopping")?
    }

    /// Makes a call with the live token. After a 401 or 403 it gets a new token and calls once more.
    /// If that one is refused too, it asks for no more until a call has succeeded.
    pub async fn call<T>(
        &self,
        mut call: impl AsyncFnMut(&Token) -> Result<T, remote::Error>,
    ) -> Result<T, CallError> {
        self.tried().await;
        if self.newest().is_some_and(|token| token.has_just_died(Uptime::now())) {
            let _ = self.refresh().await;
        }
        let token = self.current().ok_or_else(|| CallError::NoToken(self.name.clone()))?;
        let mut result = call(&token).await;
        if result.as_ref().is_err_and(remote::Error::is_refusal) {
            let other = || self.current().filter(|current| !current.is_same(&token));
            if other().is_none() && !self.fresh_one_refused.replace(true) {
                let _ = self.refresh().await;
            }
            if let Some(fresh) = other() {
                result = call(&fresh).await;
            }
        }
        if result.is_ok() {
            self.fresh_one_refused.set(false);
        }
        Ok(result?)
    }
}
