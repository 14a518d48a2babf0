//! Applies the config: at the start, and on each SIGHUP.

use std::path::Path;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::Signal;
use tokio::time::timeout;

use super::services::Services;
use super::{Daemon, own_health, require_tmpfs};
use crate::health::{Reason, Verdict};
use crate::host::unblock;
use crate::report::systemd;
use crate::token::config::Token;
use crate::watch::Config;

/// An outage must not hold up boot. A little under 10 s, which is the promise.
const READY_WITHIN: Duration = Duration::from_millis(9500);

impl Daemon {
    pub(super) async fn follow_config(&self, path: &Path, first: &Config, mut hangups: Signal) {
        let (mut services, refusal) = (Services::default(), self.troubles.entry("reload"));
        services.converge(first, &self.runner, &self.troubles).await;
        refusal.set(first.broken_link.as_ref().map(|link| {
            let message = format!("{} is a broken symlink, so its sections do not run", link.display());
            Verdict::new(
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
            hangups.recv().await;
            let since = NotifyState::monotonic_usec_now();
            systemd::notify(&[NotifyState::Reloading].into_iter().chain(since).collect::<Vec<_>>()).await;
            let loaded = load_again(path, first, had_files).await;
            if let Ok(config) = &loaded {
                had_files = !config.config_files.is_empty();
                services.converge(config, &self.runner, &self.troubles).await;
            }
            refusal.set(loaded.as_ref().err().cloned());
            own_health::post(&self.runner, &self.troubles).await;
            match &loaded {
                Ok(_) => tracing::info!("reloaded the config"),
                // The condition stays the same, so it makes no entry.
                Err(verdict) if was_refused => tracing::warn!("{}", verdict.message),
                Err(_) => {}
            }
            was_refused = loaded.is_err();
        }
    }
}

async fn load_again(path: &Path, first: &Config, had_files: bool) -> Result<Config, Verdict> {
    let refused = |why: &str, hint| {
        Verdict::new(
            Reason::ReloadRefused,
            format!("reload refused, and the old config runs on: {why}"),
            hint,
        )
    };
    let bad =
        |why: String| refused(&why, "Correct it, check it with `hostkeel validate`, and send SIGHUP again");
    let own_path = path.to_owned();
    let config = unblock(move || Config::load(&own_path)).await.map_err(|error| bad(error.to_string()))?;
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
    require_tmpfs(&config).map_err(|error| bad(error.to_string())).map(|()| config)
}
