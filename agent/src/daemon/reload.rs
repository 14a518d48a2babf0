//! Applies the config: at the start, on each SIGHUP, and when the node changes.

use std::path::Path;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::Signal;
use tokio::time::timeout;

use super::services::Services;
use super::{Daemon, own_health, require_tmpfs};
use crate::config::Fragments;
use crate::health::{Fault, Reason, Trouble};
use crate::host::unblock;
use crate::node::{Effective, Follower};
use crate::report::systemd;
use crate::text::name_some;
use crate::token::config::Token;
use crate::watch::Config;

/// An outage must not hold up boot. A little under 10 s, which is the promise.
const READY_WITHIN: Duration = Duration::from_millis(9500);

/// How long a start or a reload waits for the node's files. Then it goes on with the sections found earlier.
pub const NODE_LIMIT: Duration = Duration::from_secs(1);

impl Daemon {
    pub(super) async fn follow_config(
        &self,
        path: &Path,
        mut node: Follower,
        effective: &Effective,
        mut hangups: Signal,
    ) {
        let (mut services, refusal) = (Services::default(), self.troubles.entry("reload"));
        let (drift, unread) = (self.troubles.entry("drift"), self.troubles.entry("node files"));
        let first = &effective.config;
        node.use_store(self.runner.context.store.clone());
        self.apply(effective, &mut node, &mut services, &drift).await;
        refusal.set(first.broken_link.as_ref().map(|link| {
            let message = format!("{} is a broken symlink, so its sections do not run", link.display());
            Fault::new(
                Reason::ReloadRefused,
                message,
                "Correct the link, and run `systemctl reload hostkeel`",
            )
        }));
        let (mut was_refused, mut had_files) = (first.broken_link.is_some(), !first.config_files.is_empty());
        let first_attempts = async {
            for (name, _) in first.all::<Token>() {
                self.runner.context.tokens.handle(name).tried().await;
            }
        };
        let _ = timeout(READY_WITHIN, first_attempts).await;
        loop {
            systemd::notify(&[NotifyState::Ready]).await;
            loop {
                tokio::select! {
                    biased;
                    _ = hangups.recv() => break,
                    () = node.changed(&self.runner.context.changes) => {}
                }
                unread.set(node.hang());
                if node.is_current {
                    tracing::info!("following a change of this node; `hostkeel config` shows the sections");
                }
                if let Ok(effective) = node.effective() {
                    self.apply(&effective, &mut node, &mut services, &drift).await;
                }
            }
            let since = NotifyState::monotonic_usec_now();
            systemd::notify(&[NotifyState::Reloading].into_iter().chain(since).collect::<Vec<_>>()).await;
            let loaded = match load_again(path, &node, first, had_files).await {
                Ok((reloaded, effective)) => {
                    node = reloaded;
                    had_files = !effective.config.config_files.is_empty();
                    unread.set(None);
                    self.apply(&effective, &mut node, &mut services, &drift).await;
                    Ok(())
                }
                Err(fault) => Err(fault),
            };
            refusal.set(loaded.as_ref().err().cloned());
            own_health::post(&self.runner, &self.troubles).await;
            match &loaded {
                Ok(()) => tracing::info!("reloaded the config"),
                // The condition stays the same, so it makes no entry.
                Err(fault) if was_refused => tracing::warn!("{}", fault.message),
                Err(_) => {}
            }
            was_refused = loaded.is_err();
        }
    }

    async fn apply(
        &self,
        effective: &Effective,
        node: &mut Follower,
        services: &mut Services,
        drift: &Trouble,
    ) {
        services.converge(&effective.config, &self.runner, &self.troubles).await;
        let message = name_some(&effective.drift, |fault| fault.message.clone());
        drift.set(effective.drift.first().map(|first| Fault { message, ..first.clone() }));
        node.remember().await;
    }
}

async fn load_again(
    path: &Path,
    node: &Follower,
    first: &Config,
    had_files: bool,
) -> Result<(Follower, Effective), Fault> {
    let refused = |why: &str, hint| {
        Fault::new(Reason::ReloadRefused, format!("reload refused, and the old config runs on: {why}"), hint)
    };
    let bad =
        |why: String| refused(&why, "Correct it, check it with `hostkeel validate`, and send SIGHUP again");
    let own_path = path.to_owned();
    let written = unblock(move || Fragments::load(&own_path)).await;
    let mut node =
        written.and_then(|written| node.with_config(written)).map_err(|error| bad(error.to_string()))?;
    node.look(NODE_LIMIT).await;
    let effective = node.checked().map_err(|error| bad(error.to_string()))?;
    let config = &effective.config;
    if let Some(link) = &config.broken_link {
        return Err(bad(format!("{} is a broken symlink", link.display())));
    }
    if had_files && config.config_files.is_empty() {
        let why = format!("{} is gone", path.display());
        return Err(refused(&why, "Restore it; to run with no sections, leave an empty file"));
    }
    if (&config.runtime_dir, &config.state_dir) != (&first.runtime_dir, &first.state_dir) {
        return Err(refused(
            "a new runtime_dir or state_dir needs a restart",
            "Run `systemctl restart hostkeel`",
        ));
    }
    require_tmpfs(config).map_err(|error| bad(error.to_string()))?;
    Ok((node, effective))
}
