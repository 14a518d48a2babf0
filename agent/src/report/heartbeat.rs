//! `[heartbeat]`

use tokio::time::{Instant, sleep_until};

use crate::config::Heartbeat;
use crate::duration::SECOND;
use crate::health::{Reason, Trouble, Verdict};
use crate::remote::webhook::Webhook;
use crate::token::Tokens;

/// One lost ping raises nothing.
const FAILURES_BEFORE_WARNING: u32 = 2;

/// Never returns.
pub async fn run(config: Heartbeat, tokens: &Tokens, trouble: Trouble) {
    let webhook = Webhook::of_heartbeat(&config).expect("the config was checked");
    let mut failures = 0;
    loop {
        let started = Instant::now();
        if tokens.make_progress() {
            let ping = async { webhook.call(webhook.url().await?, None).await };
            let error = ping.await.err();
            failures = if error.is_some() { failures + 1 } else { 0 };
            trouble.set(error.filter(|_| failures >= FAILURES_BEFORE_WARNING).map(|error| {
                Verdict::new(
                    Reason::NotifyFailed,
                    format!("the heartbeat is not delivered: {error}"),
                    "Check the URL in [heartbeat]",
                )
            }));
        }
        // A quick second try keeps one lost ping from tripping the switch.
        sleep_until(started + if failures == 1 { config.every.0.min(5 * SECOND) } else { config.every.0 })
            .await;
    }
}
