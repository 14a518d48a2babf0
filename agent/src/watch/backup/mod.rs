//! `[backup.NAME]`: lists a store, judges the age of its newest backup, and can verify that backup.

mod age;
pub mod config;
mod heads;
mod judge;
mod names;
mod new_server;
pub mod snapshot;
mod source;
pub mod tally;
mod url;
pub mod verify;

use std::rc::Rc;

use futures_util::future::OptionFuture;

use self::config::Backup;
use self::heads::Heads;
use self::judge::{Content, Seen};
use self::source::Source;
use self::verify::Verifier;
use super::{CannotLook, Context, Driver, Now, Schedule, Watcher};
use crate::health::Findings;
use crate::token::{CallError, Handle};

pub(super) struct BackupWatcher {
    config: Backup,
    source: Source,
    /// Tells of a new token after a listing that lacked a good one.
    token: Option<Handle>,
    heads: Heads,
    verifier: Option<Box<Verifier>>,
}

impl BackupWatcher {
    pub fn new(config: Backup, context: Rc<Context>, driver: &mut Driver) -> Self {
        Self {
            source: Source::new(&config, &context),
            token: config.token.as_ref().map(|name| context.tokens.handle(name)),
            heads: Heads::default(),
            verifier: config.verify.then(|| Box::new(Verifier::new(&config, context, driver))),
            config,
        }
    }
}

impl Watcher for BackupWatcher {
    type Seen = Seen;

    fn schedule(&self) -> Schedule {
        Schedule::every(self.config.every)
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        let verified = self.verifier.as_ref().and_then(|verifier| verifier.latest_name());
        let listing = self.source.list(self.config.pattern.as_ref(), verified.as_deref()).await;
        if let Some(token) = &mut self.token {
            token.note_outcome(listing.as_ref().err());
        }
        let may_be_new = verified.is_none()
            && match &listing {
                Ok(tally) => tally.newest().is_none(),
                Err(error) => judge::is_absent_directory(&self.config.location, error),
            };
        if may_be_new && let Some(age) = new_server::age(&self.config).await {
            let tally = listing.unwrap_or_default();
            return Ok(Seen { tally, content: Content::Unchecked, new_server_age: Some(age) });
        }
        let mut tally = listing.map_err(|error: CallError| CannotLook {
            fault: judge::cannot_list(&self.config.location, &error).into(),
            retry_after: error.retry_after(),
        })?;
        let content = match &mut self.verifier {
            Some(verifier) => Box::pin(verifier.look(&self.config, &tally, &mut self.heads)).await,
            None => Box::pin(self.heads.look(&self.source, &mut tally)).await,
        };
        Ok(Seen { tally, content, new_server_age: None })
    }

    fn judge(&self, seen: &Seen, now: &Now) -> Findings {
        judge::judge(&self.config, seen, now.wall)
    }

    async fn changed(&mut self) {
        tokio::select! {
            Some(()) = OptionFuture::from(self.token.as_mut().map(Handle::awaited_token)) => {}
            Some(()) = OptionFuture::from(self.verifier.as_mut().map(|verifier| verifier.changed())) => {}
            else => std::future::pending().await,
        }
    }
}
