//! Keeps one token's files, condition and hook in step with what its worker holds.

use std::cell::{Cell, RefCell};

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::Token;
use super::files::{self, Files, Record};
use super::judge::{Seen, judge};
use crate::act::{hook, pause};
use crate::duration::SECOND;
use crate::health::{Gauge, Reason, Reporter};
use crate::host::changes::Changes;
use crate::host::clock::{Uptime, boot_id};
use crate::host::store::Store;
use crate::token::config::{self as config, Format};

pub(super) struct Keeper {
    pub config: config::Token,
    pub files: Files,
    pub seen: RefCell<Seen>,
    /// Whose token it is, for the record.
    pub identity: RefCell<Option<String>>,
    /// Of the credentials that got it, for the record.
    pub proof_mark: Cell<Option<u16>>,
    /// Set for a new token, until the hook starts.
    pub hook_owed: Cell<bool>,
    pub reporter: Reporter,
    /// False in `check`.
    pub publishes: bool,
    hook_due: Notify,
    updated: Notify,
    /// When the condition needs writing again.
    due: Cell<Instant>,
}

impl Keeper {
    pub fn new(config: config::Token, files: Files, reporter: Reporter, publishes: bool) -> Self {
        let (seen, identity, proof_mark, hook_owed) = Default::default();
        Self {
            config,
            files,
            seen,
            identity,
            proof_mark,
            hook_owed,
            reporter,
            publishes,
            hook_due: Notify::new(),
            updated: Notify::new(),
            due: Cell::new(Instant::now()),
        }
    }

    /// Publishes and reports what the worker has just learnt.
    pub fn update(&self) {
        self.converge();
        self.updated.notify_one();
    }

    fn converge(&self) {
        if self.publishes {
            self.publish();
        }
        let (seen, now) = (self.seen.borrow(), Uptime::now());
        let verdict = judge(&seen, now);
        let is_ok = verdict.as_ref().is_some_and(|verdict| verdict.reason == Reason::Ok);
        verdict.into_iter().for_each(|verdict| self.reporter.post(verdict));
        let expiry = seen.token.as_ref().map(|token| token.expires_at.as_second() as f64);
        self.reporter.gauge(Gauge::TokenExpiry, expiry);
        let rest = match &seen.token {
            // The message counts down, in ever finer units.
            Some(token) if is_ok => ((token.deadline - now) / 120).clamp(SECOND, 30 * SECOND),
            _ => SECOND,
        };
        self.due.set(Instant::now() + rest);
    }

    fn publish(&self) {
        let mut seen = self.seen.borrow_mut();
        seen.publish_error =
            self.files.publish(&self.config, seen.token.as_deref()).err().map(|error| error.to_string());
        if let Some(token) = &seen.token {
            self.remember(&Record {
                boot_id: boot_id(),
                identity: self.identity.borrow().clone(),
                proof_mark: self.proof_mark.get(),
                resource: files::resource(&self.config).map(String::from),
                token: Token::clone(token),
                hook_owed: self.config.on_change.is_some()
                    && (self.hook_owed.get() || seen.hook_error.is_some()),
            });
        }
        if seen.publish_error.is_none() && self.hook_owed.get() {
            self.hook_due.notify_one();
        }
    }

    /// Marks a token from another config as dead, so that no command hands it out as ours.
    pub fn disown(&self, mut record: Record) {
        if self.publishes {
            record.token.deadline = record.token.deadline.min(Uptime::now());
            self.remember(&record);
            self.files.disown(&self.config);
        }
    }

    fn remember(&self, record: &Record) {
        // Without the record a restart merely asks the issuer again.
        if let Err(error) = self.files.remember(record) {
            tracing::debug!("{error}");
        }
    }

    /// Runs beside the worker, so that a slow issuer never delays a repair.
    pub async fn keep(&self, changes: &Changes) {
        let damage = changes.watch(self.files.paths());
        self.converge();
        loop {
            tokio::select! {
                biased;
                // That has only moved the timer.
                () = self.updated.notified() => {}
                () = damage.changed() => self.converge(),
                () = sleep_until(self.due.get()) => self.converge(),
            }
            if self.seen.borrow().publish_error.is_some() {
                // A failed write is itself an event.
                sleep(SECOND / 4).await;
            }
        }
    }

    pub async fn run_hooks(&self, store: &Store) {
        let Some(on_change) = &self.config.on_change else { return };
        let variables = [
            ("HOSTKEEL_SUBJECT", self.reporter.subject().to_string()),
            ("HOSTKEEL_TOKEN_FILE", self.files.path(Format::Token).display().to_string()),
        ];
        loop {
            self.hook_due.notified().await;
            pause::wait_out(store).await;
            // One run serves every token that came meanwhile.
            if self.seen.borrow().publish_error.is_some() || !self.hook_owed.take() {
                continue;
            }
            self.update();
            let outcome = hook::run(on_change, &variables, hook::AtExit::Kill).await;
            self.seen.borrow_mut().hook_error = outcome.err().map(|error| error.to_string());
            self.update();
        }
    }
}
