//! How the rest of the agent gets at a token.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::{Notify, oneshot, watch};
use tokio::time::Instant;

use super::Token;
use super::worker::LONGEST_ROUND;
use crate::health::{Reason, Verdict};
use crate::host::clock::Uptime;
use crate::remote;

/// Where each token's worker and its users meet. A slot outlives a reload of its section.
#[derive(Clone, Default)]
pub struct Tokens(Rc<RefCell<BTreeMap<String, Rc<Slot>>>>);

#[derive(Default)]
pub(super) struct Slot {
    pub held: watch::Sender<Held>,
    pub requests: RefCell<Vec<Request>>,
    pub requested: Notify,
    pub wanted: Notify,
    /// When the worker last went round its loop; `None` while there is no worker.
    pub pulse: Cell<Option<Instant>>,
}

#[derive(Clone, Default)]
pub(super) struct Held {
    /// The newest token, live or not.
    pub token: Option<Rc<Token>>,
    /// Whether the worker has adopted a token or made its first attempt.
    pub tried: bool,
}

pub(super) struct Request {
    pub insist: bool,
    /// Whether the token changed, or why there is no answer.
    pub reply: oneshot::Sender<Result<bool, String>>,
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
        }
    }

    /// Resolves once someone has taken a handle.
    pub async fn wanted(&self, name: &str) {
        self.slot(name).wanted.notified().await;
    }

    /// Whether every worker still goes round its loop.
    pub fn make_progress(&self) -> bool {
        self.0
            .borrow()
            .values()
            .filter_map(|slot| slot.pulse.get())
            .all(|pulse| pulse.elapsed() < LONGEST_ROUND)
    }

    pub(super) fn slot(&self, name: &str) -> Rc<Slot> {
        self.0.borrow_mut().entry(name.into()).or_default().clone()
    }
}

pub struct Handle {
    name: String,
    slot: Rc<Slot>,
    changes: watch::Receiver<Held>,
    fresh_one_refused: Cell<bool>,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("token:{0} has no live token")]
    NoToken(String),
    #[error(transparent)]
    Remote(#[from] remote::Error),
}

impl CallError {
    /// The verdict of a check that could not run. `hint` is for a failure of the service.
    pub fn check_failed(&self, hint: &str) -> Verdict {
        let verdict = |hint: &str| Verdict::new(Reason::CheckFailed, self.to_string(), hint);
        match self {
            Self::NoToken(name) => verdict(&format!("See `hostkeel status token:{name}`")).may_yet_arrive(),
            Self::Remote(remote::Error::Absent(_)) => {
                verdict("Check the path in the config").may_yet_arrive()
            }
            Self::Remote(_) => verdict(hint),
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

    /// Waits until the worker has adopted a token or made its first attempt.
    pub async fn tried(&self) {
        let _ = self.slot.held.subscribe().wait_for(|held| held.tried).await;
    }

    /// Resolves after each answer from the issuer that held a token. Cancel-safe.
    pub async fn answered(&mut self) {
        let _ = self.changes.changed().await;
    }

    /// Asks the issuer now, unless it has told us to wait. True if the token changed.
    pub async fn refresh(&self) -> Result<bool, String> {
        self.request(false).await
    }

    /// Asks the issuer now, whatever it has told us: this is the operator's `refresh`.
    pub async fn insist(&self) -> Result<bool, String> {
        self.request(true).await
    }

    async fn request(&self, insist: bool) -> Result<bool, String> {
        let (reply, answer) = oneshot::channel();
        self.slot.requests.borrow_mut().push(Request { insist, reply });
        self.slot.requested.notify_one();
        answer.await.unwrap_or_else(|_| Err("its worker was stopped".into()))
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
