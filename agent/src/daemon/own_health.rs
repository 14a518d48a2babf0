//! `agent:self`

use std::time::Duration;

use jiff::Timestamp;

use super::Runner;
use crate::act::pause::{self, Pause};
use crate::config::Subject;
use crate::duration::SECOND;
use crate::health::{Reason, Troubles, Verdict};

/// Never returns.
pub async fn keep(runner: &Runner, troubles: &Troubles) {
    let (mut changes, mut wake) = (troubles.subscribe(), runner.wake.subscribe());
    loop {
        let pause = post(runner, troubles).await;
        let left =
            pause.and_then(|pause| Duration::try_from(pause.until?.duration_since(Timestamp::now())).ok());
        tokio::select! {
            _ = changes.changed() => {}
            _ = wake.changed() => {}
            () = tokio::time::sleep(left.unwrap_or(Duration::MAX).min(60 * SECOND)) => {}
        }
    }
}

pub async fn post(runner: &Runner, troubles: &Troubles) -> Option<Pause> {
    let pause = pause::current(&runner.context.store).await.ok().flatten();
    let verdicts: Vec<_> = troubles.subscribe().borrow().values().cloned().collect();
    runner.board.reporter(Subject::agent()).post(judge(verdicts, pause));
    pause
}

fn judge(troubles: Vec<Verdict>, pause: Option<Pause>) -> Verdict {
    let paused = pause.map(|pause| {
        let until = pause.until.map_or("`hostkeel resume`".into(), |until| format!("{until:.0}"));
        Verdict::new(
            Reason::Paused,
            format!("hooks and restarts are held back until {until}"),
            "Run `hostkeel resume` when the work is done",
        )
    });
    let worst = Verdict::worst(troubles.into_iter().chain(paused));
    worst.unwrap_or_else(|| Verdict::ok(concat!("hostkeel ", env!("CARGO_PKG_VERSION"))))
}
