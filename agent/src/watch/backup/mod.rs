//! `[backup.NAME]`: lists a store, judges the age of its newest backup, and can verify that backup.

pub mod config;
mod judge;
mod names;
pub mod snapshot;
mod tally;
mod url;
pub mod verify;

use std::rc::Rc;

use futures_util::future::OptionFuture;
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use self::tally::Tally;
use self::verify::Verifier;
use super::{Context, OldWatcher};
use crate::health::{Gauge, Reason, Reporter, Verdict};
use crate::host::clock::Uptime;
use crate::remote;
use crate::remote::objects::{Location, Store};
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
    verifier: Option<Box<Verifier>>,
}

/// Calls a store, with the live token if it needs one.
async fn with_token<T>(
    location: &Location,
    handle: Option<&Handle>,
    call: impl AsyncFn(&Store) -> Result<T, remote::Error>,
) -> Result<T, CallError> {
    let mut has_died = false;
    let mut call = async |token: Option<&Token>| {
        let result = call(&Store::new(location, token.map(Token::access)).await?).await;
        has_died = token.is_some_and(|token| !token.is_live(Uptime::now()));
        result
    };
    let result = match handle {
        Some(handle) => handle.call(async |token| call(Some(token)).await).await,
        None => call(None).await.map_err(CallError::from),
    };
    match result {
        // That says nothing of the rights that a live token has.
        Err(CallError::Remote(error)) if error.is_refusal() && has_died => {
            Err(remote::Error::Failed(format!("the token ran out during the call ({error})")).into())
        }
        result => result,
    }
}

impl BackupWatcher {
    pub fn new(config: Backup, context: Rc<Context>) -> Self {
        let handle = config.token.as_ref().map(|name| context.tokens.handle(name));
        Self {
            verifier: config.verify.then(|| Box::new(Verifier::new(&config, context))),
            config,
            handle,
            next_look: Instant::now(),
            throttled_until: Instant::now(),
            failures: 0,
            wants_token: None,
        }
    }

    /// `None` if the content is not to be checked, or there is none.
    async fn verify(&mut self, tally: &Tally, reporter: &Reporter) -> Option<Verdict> {
        let verifier = self.verifier.as_mut().filter(|_| tally.newest().is_some())?;
        Some(match &tally.snapshots()[..] {
            [] => judge::no_snapshot(&self.config.location),
            snapshots => Box::pin(verifier.examine(&self.config, snapshots, reporter)).await,
        })
    }
}

async fn other_token(handle: &mut Option<Handle>, tried: &Option<Option<Rc<Token>>>) {
    let (Some(handle), Some(tried)) = (handle, tried) else {
        return std::future::pending().await;
    };
    while handle.current().is_none_or(|token| tried.as_ref().is_some_and(|tried| tried.is_same(&token))) {
        handle.answered().await;
    }
}

impl OldWatcher for BackupWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        if Instant::now() < self.throttled_until {
            return;
        }
        let list = async |store: &Store| Tally::of(store, self.config.pattern.as_ref()).await;
        let seen = with_token(&self.config.location, self.handle.as_ref(), list).await;
        let now = Timestamp::now();
        let verdict = judge::judge(&self.config, &seen, now);
        // After a failure the last figure stays, so that an alert on its age still fires.
        if let Ok(tally) = &seen {
            let newest = tally.newest().map(|newest| newest.modified.as_second() as f64);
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
        let content = match &seen {
            Ok(tally) => self.verify(tally, reporter).await,
            Err(_) => None,
        };
        reporter.post(judge::with_content(verdict, content));
    }

    async fn wait(&mut self) {
        tokio::select! {
            () = sleep_until(self.next_look) => {}
            () = other_token(&mut self.handle, &self.wants_token), if Instant::now() >= self.throttled_until => {}
            Some(()) = OptionFuture::from(self.verifier.as_mut().map(|verifier| verifier.wait())) => {}
        }
    }
}
