//! `[backup.NAME]`: lists a store, and judges the age of its newest backup.

pub mod config;
mod judge;
mod tally;

use std::rc::Rc;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use self::tally::Tally;
use super::{Context, Watcher};
use crate::health::{Gauge, Reason, Reporter};
use crate::host::clock::Uptime;
use crate::remote::{self, objects};
use crate::token::{CallError, Handle, Token};
use crate::watch::backup::config::Backup;

pub(super) struct BackupWatcher {
    config: Backup,
    handle: Option<Handle>,
    next_look: Instant,
    /// Not even an operator's command makes it list before this.
    throttled_until: Instant,
    /// Listings that have failed in a row.
    failures: u32,
    /// Set while another token could help. It holds the one that did not, if there was one.
    wants_token: Option<Option<Rc<Token>>>,
}

impl BackupWatcher {
    pub fn new(config: Backup, context: Rc<Context>) -> Self {
        let handle = config.token.as_ref().map(|name| context.tokens.handle(name));
        Self {
            config,
            handle,
            next_look: Instant::now(),
            throttled_until: Instant::now(),
            failures: 0,
            wants_token: None,
        }
    }

    async fn list(&self, token: Option<&Token>) -> Result<Tally, remote::Error> {
        let (mut tally, now) = (Tally::default(), Timestamp::now());
        let count = |object: &_| tally.add(object, self.config.pattern.as_ref(), now);
        objects::visit(&self.config.location, "", token.map(Token::access), count).await?;
        Ok(tally)
    }

    async fn list_with(&self, handle: &Handle) -> Result<Tally, CallError> {
        let mut has_died = false;
        let list = async |token: &Token| {
            let listed = self.list(Some(token)).await;
            has_died = !token.is_live(Uptime::now());
            listed
        };
        match handle.call(list).await {
            // That says nothing of the rights that a live token has.
            Err(CallError::Remote(error)) if error.is_refusal() && has_died => {
                Err(remote::Error::Failed(format!("the token ran out during the listing ({error})")).into())
            }
            seen => seen,
        }
    }

    async fn other_token(&mut self) {
        let (Some(handle), Some(tried)) = (&mut self.handle, &self.wants_token) else {
            return std::future::pending().await;
        };
        while handle.current().is_none_or(|token| tried.as_ref().is_some_and(|tried| tried.is_same(&token))) {
            handle.answered().await;
        }
    }
}

impl Watcher for BackupWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        if Instant::now() < self.throttled_until {
            return;
        }
        let seen = match &self.handle {
            Some(handle) => self.list_with(handle).await,
            None => self.list(None).await.map_err(CallError::from),
        };
        let now = Timestamp::now();
        let verdict = judge::judge(&self.config, &seen, now);
        // After a failure the last figure stays, so that an alert on its age still fires.
        if let Ok(tally) = &seen {
            let newest = tally.newest.as_ref().map(|newest| newest.modified.as_second() as f64);
            reporter.gauge(Gauge::NewestBackup, newest);
        }
        self.failures =
            if verdict.reason == Reason::CheckFailed { self.failures.saturating_add(1) } else { 0 };
        if let Err(CallError::Remote(error)) = &seen {
            self.throttled_until = Instant::now() + error.retry_after().unwrap_or_default();
        }
        self.next_look = Instant::now() + judge::pause(&self.config, &seen, self.failures, now);
        let lacks_token = verdict.reason == Reason::Denied || matches!(seen, Err(CallError::NoToken(_)));
        self.wants_token = self.handle.as_ref().filter(|_| lacks_token).map(Handle::current);
        reporter.post(verdict);
    }

    async fn wait(&mut self) {
        tokio::select! {
            () = sleep_until(self.next_look) => {}
            () = self.other_token(), if Instant::now() >= self.throttled_until => {}
        }
    }
}
